//! `diff`: the edits of an action or a run, as unified diffs.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::{Word, v1::Verb};
use foldhash::HashMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        action::Action,
        completeness::Cause,
        filter::Filter,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        replay::{REDACTION_MARKER, Replay, comparison_in},
        unrecorded::Cuts,
        view::View,
    },
    error::QueryError,
    model::{action::ActionRef, index::Term, patch::Patch, scan::Scan},
    text::counted,
    time,
    touch::resource,
};

/// What one edit did to one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct DiffRow {
    /// The action's whole reference: `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: String,
    /// When the action began.
    pub time: Timestamp,
    /// The file, as a normalised URI.
    pub resource: String,
    /// `create`, `update` or `delete`.
    pub verb: String,
    /// The folder that the diff's paths start from: the run's, if the file is within that.
    pub folder: String,
    /// A unified diff.
    pub diff: String,
    /// False if a part is redacted, or the records do not show what the file held.
    pub exact: bool,
}

/// Shows each file that was created and then edited as created with its last text. Git would
/// leave it behind if it took both changes back from one patch.
fn fold_into_creations(replay: &Replay, edits: &mut Vec<(&Action, Patch)>) {
    give_last_names(edits);
    let mut counts: HashMap<String, usize> = HashMap::default();
    for (_, patch) in edits.iter() {
        *counts.entry(patch.path().to_owned()).or_default() += 1;
    }
    let mut folded = BTreeSet::new();
    edits.retain_mut(|(_, patch)| {
        let uri = patch.path().to_owned();
        if folded.contains(&uri) {
            return false;
        }
        // Only a file's first change takes its count.
        if counts.remove(&uri) > Some(1) && patch.verb() == Verb::Create {
            match replay.files.get(&uri).filter(|held| held.is_exact) {
                Some(held) => {
                    *patch = Patch::between(&uri, None, Some(&held.excerpt.text));
                    folded.insert(uri);
                }
                None => patch.is_exact = false,
            }
        }
        true
    });
}

/// Puts each change to a file that was created and then moved under the name that it ends with.
fn give_last_names(edits: &mut [(&Action, Patch)]) {
    // For each file that was created, by its present name, the positions of its changes.
    let mut created: HashMap<String, Vec<usize>> = HashMap::default();
    for (position, (_, patch)) in edits.iter().enumerate() {
        let earlier = patch.from.as_ref().map_or(Some(Vec::new()), |from| created.remove(from));
        if let Some((mut positions, to)) = earlier.zip(patch.to.clone()) {
            positions.push(position);
            created.insert(to, positions);
        }
    }
    for (name, positions) in created {
        for position in positions {
            let patch = &mut edits[position].1;
            patch.from = patch.from.as_ref().map(|_| name.clone());
            patch.to = Some(name.clone());
        }
    }
}

/// Lists the actions of a run and of the runs that it started, in the order of time.
fn actions_of(view: &View, filter: &Filter) -> Result<Vec<Action>, QueryError> {
    let mut actions = Vec::new();
    let mut met = BTreeSet::from_iter(filter.run.clone());
    let mut waiting = vec![filter.clone()];
    while let Some(filter) = waiting.pop() {
        filter.walk(view, 0, |_, action| {
            actions.push(action);
            Ok(ControlFlow::Continue(()))
        })?;
        let parent = filter.run.as_deref().unwrap_or_default();
        view.scan(Scan::terms(&[Term::parent_run(parent)]), |record| {
            let header = record.header;
            let is_of_agent = filter.agent.as_ref().is_none_or(|agent| *agent == header.agent);
            if header.parent_run == parent && is_of_agent && met.insert(header.run.clone()) {
                let mut of_child = filter.clone();
                of_child.run = Some(header.run);
                waiting.push(of_child);
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    actions.sort_by_key(|action| action.summary.time());
    Ok(actions)
}

/// Finds the folder in which an action's run began, as a URI.
fn folder_of_run(view: &View, ids: &ActionRef) -> Result<Option<String>, QueryError> {
    let terms = [Term::run(&ids.run), Term::run_record()];
    let starts = view.collect(Scan::terms(&terms), 1, |record| ids.shares_run(&record.header))?;
    let Some(start) = starts.first() else { return Ok(None) };
    Ok(view.details(start)?.0.labels.get("cwd").map(|cwd| resource::normalise(cwd, "")))
}

impl DiffRow {
    fn new(action: &Action, patch: Patch, of_run: Option<&str>) -> Self {
        let uri = patch.path();
        let own_folder = uri.rsplit_once('/').map_or(uri, |(folder, _)| folder);
        let folder = of_run.filter(|it| resource::is_within(uri, it)).unwrap_or(own_folder);
        let folder = resource::display(folder).into_owned();
        let diff = patch.to_text(|side, uri| {
            let path = resource::display(uri);
            let within = path.strip_prefix(&folder).unwrap_or(&path);
            quoted(&format!("{side}/{}", within.trim_start_matches('/')))
        });
        Self {
            reference: action.reference.to_string(),
            time: time::timestamp(action.summary.time()),
            resource: uri.to_owned(),
            verb: patch.verb().word().to_owned(),
            folder,
            exact: patch.is_exact && !diff.contains(REDACTION_MARKER),
            diff,
        }
    }
}

/// Spells a path as a diff's header must.
fn quoted(path: &str) -> String {
    let is_special = |byte: u8| byte.is_ascii_control() || b"\"\\".contains(&byte);
    if !path.bytes().any(is_special) {
        // A tab tells `patch` where a name with spaces ends.
        return if path.contains(' ') { format!("{path}\t") } else { path.to_owned() };
    }
    let escape = |character: char| match u8::try_from(character) {
        Ok(byte) if is_special(byte) => format!("\\{byte:03o}"),
        _ => character.to_string(),
    };
    format!("\"{}\"", path.chars().map(escape).collect::<String>())
}

impl Question for DiffRow {
    const NAME: &'static str = "diff";
    const SUMMARY: &'static str = "The edits of an action or a run, as unified diffs";
    const CUTS: Cuts = Cuts::OfCommands;
    const PARAMETERS: Parameters = Parameters::PAGING.with(&[
        Parameter::Reference,
        Parameter::Resource,
        Parameter::Agent,
        Parameter::Run,
    ]);
    const IS_AGGREGATE: bool = true;
    const READS_CONTENT: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let view = &page.view;
        let mut filter = page.filter.clone();
        let within = filter.within.take();
        let mut only = None;
        if query.reference.is_some() {
            let ids = page.action(query)?.reference;
            filter.agent = Some(ids.agent.clone());
            filter.run = Some(ids.run.clone());
            only = Some(ids);
        } else if filter.run.is_none() {
            return Err(QueryError::BadQuery("this needs a ref or a run".into()));
        }
        let actions = actions_of(view, &filter)?;
        let of_run = actions.iter().find(|it| Some(&it.reference.run) == filter.run.as_ref());
        let folder = match of_run.or(actions.first()) {
            Some(action) => folder_of_run(view, &action.reference)?,
            None => None,
        };
        let mut replay = Replay::new(view);
        let mut edits = Vec::new();
        let mut without_diff = 0;
        let mut compared = 0;
        for action in &actions {
            let is_asked = only.as_ref().is_none_or(|ids| *ids == action.reference);
            let patches = replay.follow(action)?;
            without_diff += u64::from(is_asked && patches.is_none());
            compared += u64::from(is_asked && comparison_in(action).is_some());
            let mut patches = patches.unwrap_or_default();
            patches.retain(|patch| {
                let has_changed = !patch.hunks.is_empty() || patch.from != patch.to;
                is_asked && has_changed && within.as_ref().is_none_or(|it| it.matches(patch.path()))
            });
            edits.extend(patches.into_iter().map(|patch| (action, patch)));
        }
        if only.is_none() {
            fold_into_creations(&replay, &mut edits);
        }
        let rows =
            edits.into_iter().map(|(action, patch)| Self::new(action, patch, folder.as_deref()));
        let rows: Vec<Self> = rows.collect();
        if without_diff > 0 {
            let message = format!(
                "{} changed files, or may have, and left no diff; `touched` lists what is known",
                counted(without_diff, "action")
            );
            page.completeness.add(Cause::OpaqueCommand, message);
        }
        if compared > 0 {
            let message = format!(
                "the work tree was compared around {}: another process may have made those \
                 changes, and files that are large, binary or ignored by git have no diff",
                counted(compared, "action")
            );
            page.completeness.add(Cause::OpaqueCommand, message);
        }
        let inexact = rows.iter().filter(|row| !row.exact).count() as u64;
        if inexact > 0 {
            let message = format!(
                "{} may not apply: a part is redacted, or the records do not show the whole file",
                counted(inexact, "diff")
            );
            page.completeness.add(Cause::Unchecked, message);
        }
        Ok(page.finish_all(rows))
    }
}
