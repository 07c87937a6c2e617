//! `impact` on a screen.

use std::path::Path;

use clap::{ArgGroup, Args};
use deedbook_proto::Word;
use deedbook_query::{
    ContentState,
    answers::{Affected, Change, Impact, Undo},
    resource,
};

use super::{
    Context, Exit, output,
    read::{self, Filters, resource_here},
    tables::{what, when},
};
use crate::Result;

const ROWS_SHOWN: usize = 200;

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
    filters: Filters,
}

fn change(change: &Change) -> String {
    let undo = match change.undo {
        Undo::RolledBack => "rolled back",
        Undo::Snapshot => "the snapshot undoes it",
        Undo::Reversible => "can be undone, by its plan",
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

fn section<T>(
    (heading, is_partial): (&str, bool),
    items: &[T],
    most: usize,
    line: fn(&T) -> String,
) -> Vec<String> {
    let more = items.len().saturating_sub(most);
    let if_none = if is_partial { read::CANNOT_TELL } else { "nothing that the records show" };
    let ending = [
        (items.is_empty(), if_none.into()),
        (more > 0, format!("… and {more} more; raise --limit, or use --json")),
    ];
    let lines = items
        .iter()
        .take(most)
        .map(line)
        .chain(ending.into_iter().filter(|it| it.0).map(|it| it.1));
    [String::new(), heading.into()]
        .into_iter()
        .chain(lines.map(|line| format!("  {line}")))
        .collect()
}

fn render(impact: &Impact, is_partial: bool, most: usize) -> Vec<String> {
    let Some(action) = &impact.action else {
        let source = resource::display(impact.source.as_deref().unwrap_or_default()).into_owned();
        return [vec![source], section(("Read by", is_partial), &impact.affected, most, affected)]
            .concat();
    };
    let what = output::clipped(&what(action), output::width());
    let mut lines =
        vec![format!("{}, {}", action.reference, action.status.word()), format!("  │ {what}")];
    let is_withheld = action.content == ContentState::Withheld;
    lines.extend(section(("Changed", is_withheld), &impact.changes, most, change));
    let snapshot = match (&impact.snapshot, impact.snapshot_index) {
        (Some(name), Some(index)) if impact.snapshot_is_earlier => {
            format!(
                "{name}, from before the earlier command #{index}; restoring it undoes all since"
            )
        }
        (Some(name), Some(index)) => format!("{name}, named by #{index}"),
        _ if is_withheld => read::CANNOT_TELL.into(),
        _ if is_partial => "none in the content that this bundle carries".into(),
        _ => "none is recorded".into(),
    };
    lines.extend([String::new(), "Snapshot".into(), format!("  {snapshot}")]);
    lines.extend(section(
        ("Read or changed afterwards by", is_partial),
        &impact.affected,
        most,
        affected,
    ));
    lines
}

impl ImpactCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // A bare name, such as `user`, is a source in its own right.
        let source =
            |name: String| match name.contains('/') || Path::new(&name).exists() || name.is_empty()
            {
                true => resource_here(&name),
                false => Ok(name),
            };
        let mut query = self.filters.query();
        (query.reference, query.source) = (self.reference, self.source.map(source).transpose()?);
        let (impact, answer) = read::one::<Impact>(&context.source()?, &query)?;
        let cannot_tell = answer.is_partial && impact.affected.is_empty();
        match context.json {
            true => drop(output::json(&[impact])?),
            false => {
                let most = self.filters.limit.map_or(ROWS_SHOWN, Into::into);
                output::lines(render(&impact, answer.is_partial, most))?
            }
        }
        Ok(read::caveats_unless(cannot_tell, &answer.notes, &answer.damage))
    }
}
