//! `impact` on a screen.

use std::{collections::BTreeSet, path::Path};

use clap::{ArgGroup, Args};
use deedbook_proto::Word;
use deedbook_query::{
    Cause, Completeness, ContentState,
    answers::{Affected, Change, FileCopy, Impact, Undo},
    resource,
};

use super::{
    Context, Exit,
    filters::{Filters, resource_here},
    output, read,
    tables::{what, when},
};
use crate::Result;

const ROWS_SHOWN: usize = 200;
const NOTHING: &str = "nothing that the records show";

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true))]
pub(super) struct ImpactCommand {
    /// A row's ref (agent/run/action), or an action id that is unambiguous
    #[arg(value_name = "REF", group = "subject")]
    reference: Option<String>,
    /// Instead, list who read this path or URI
    #[arg(long, value_name = "URI", group = "subject")]
    source: Option<String>,
    #[command(flatten)]
    filters: Filters<Impact>,
}

fn change(change: &Change) -> String {
    let undo = match change.undo {
        Undo::RolledBack => "rolled back",
        Undo::Snapshot => "the snapshot undoes it",
        Undo::Reversible => "can be undone, by its plan",
        Undo::Recorded => "the ledger holds the lost content",
        _ if !change.copies.is_empty() => "the ledger holds some of what it may have lost",
        Undo::Irreversible => "CANNOT BE UNDONE by anything recorded",
        _ => "not known whether it can be undone",
    };
    let doubt = if change.certain { "" } else { "maybe " };
    format!(
        "{doubt}{} {} ({}): {undo}",
        change.verb,
        resource::display(&change.resource),
        change.basis.word()
    )
}

fn copy(copy: &FileCopy) -> String {
    let extent = if copy.whole { "its text" } else { "a part of its text" };
    let age = if copy.current { "" } else { ", from before a later change," };
    let file = resource::display(&copy.resource);
    format!("{file}: {extent}{age} is in #{} of {}", copy.index, copy.reference)
}

fn affected(met: &Affected) -> String {
    let who = met.reference.clone().unwrap_or_else(|| format!("{}/{}", met.agent, met.run));
    let status = met.status.map_or(String::new(), |status| format!(" ({})", status.word()));
    format!(
        "{}  #{}  {who}{status}: {} {}",
        when(met.time),
        met.index,
        met.verb,
        resource::display(&met.resource)
    )
}

/// A heading, and up to `most` lines below it.
fn section(
    heading: &str,
    items: impl ExactSizeIterator<Item = String>,
    if_none: &str,
    most: usize,
) -> Vec<String> {
    let count = items.len();
    let mut lines = vec![String::new(), heading.to_owned()];
    lines.extend(items.take(most).map(|item| format!("  {item}")));
    if count == 0 {
        lines.push(format!("  {if_none}"));
    } else if count > most {
        lines.push(format!("  … and {} more; raise --limit, or use --json", count - most));
    }
    lines
}

/// Names the snapshot that would undo the action, if the answer has one.
fn snapshot(impact: &Impact) -> Option<String> {
    let name = impact.snapshot.as_ref()?;
    let index = impact.snapshot_index?;
    Some(if impact.snapshot_is_earlier {
        format!("{name}, from before the earlier command #{index}; restoring it undoes all since")
    } else {
        format!("{name}, named by #{index}")
    })
}

fn render(impact: &Impact, completeness: &Completeness, most: usize) -> Vec<String> {
    let met = impact.affected.iter().map(affected);
    let if_nobody = completeness.cannot_tell().unwrap_or(NOTHING);
    let Some(action) = &impact.action else {
        let source = resource::display(impact.source.as_deref().unwrap_or_default()).into_owned();
        return [vec![source], section("Read by", met, if_nobody, most)].concat();
    };
    // A bundle that carries the action knows all that it changed, whatever else it withholds.
    let is_unread = action.content == ContentState::Withheld || completeness.has(Cause::Damage);
    let if_no_change = if is_unread { if_nobody } else { NOTHING };
    let if_no_snapshot = if is_unread {
        if_nobody
    } else if completeness.has(Cause::Withheld) {
        "none in the content that this bundle carries"
    } else {
        "none is recorded"
    };
    let what = output::clipped(&what(action), output::width());
    let mut lines =
        vec![format!("{}, {}", action.reference, action.status.word()), format!("  │ {what}")];
    lines.extend(section("Changed", impact.changes.iter().map(change), if_no_change, most));
    let copies = impact.changes.iter().flat_map(|change| &change.copies);
    let copies: BTreeSet<String> = copies.map(copy).collect();
    if !copies.is_empty() {
        let heading = "Lost content that the ledger holds (`why REF --full` shows a reading, `diff REF` an edit)";
        lines.extend(section(heading, copies.into_iter(), NOTHING, most));
    }
    lines.extend(section("Snapshot", snapshot(impact).into_iter(), if_no_snapshot, most));
    lines.extend(section("Read or changed afterwards by", met, if_nobody, most));
    lines
}

/// Normalises a source. A bare name, such as `user`, is one in its own right.
fn source_here(name: String) -> Result<String> {
    let is_path = name.contains('/') || Path::new(&name).exists() || name.is_empty();
    if is_path { resource_here(&name) } else { Ok(name) }
}

impl ImpactCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut query = self.filters.query()?;
        let limit = query.limit.take();
        query.reference = self.reference;
        query.source = self.source.map(source_here).transpose()?;
        let (impact, answer) = read::one::<Impact>(&context.source()?, &query)?;
        if context.json {
            output::json(&[impact])?;
        } else {
            let most = limit.unwrap_or(ROWS_SHOWN);
            output::lines(render(&impact, &answer.completeness, most))?;
        }
        Ok(read::conclude(&answer.completeness))
    }
}
