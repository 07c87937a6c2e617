//! Comparing a repository's work tree before and after each call whose effects cannot be read.

mod age;
mod git;
mod snapshot;
mod survey;

use std::{
    env,
    path::Path,
    thread::{self, JoinHandle},
};

use deedbook_proto::{
    hash,
    stream::Draft,
    v1::{Details, Header, Kind, Outcome, details::Body},
};
use deedbook_query::{is_opaque, marks};

use self::{
    git::Git,
    snapshot::{Difference, Snapshot},
};
use crate::{
    import::{Event, Memory, attach_patches},
    observe::{is_observed, resource_lists},
};

/// With any value in this variable, hooks compare nothing.
const OFF_VARIABLE: &str = "DEEDBOOK_NO_COMPARISON";
const SNAPSHOT_NOTE: &str = "work tree";
const GIVEN_UP_NOTE: &str = "work tree given up";
const DOUBT: &str = "the work tree changed during the call, perhaps by another process";

fn note_key(header: &Header) -> [&str; 4] {
    [SNAPSHOT_NOTE, &header.agent, &header.run, &header.action]
}

/// Looks at a work tree on a thread of its own, so that a hook can spool its events meanwhile.
#[must_use = "the call must not begin before the work tree has been looked at"]
#[derive(Default)]
pub struct Comparison(Option<JoinHandle<Vec<Event>>>);

impl Comparison {
    /// Starts to find what has changed since each call began that `events` end. If the host is about
    /// to make the last call among them, and that is opaque and not observed, it also remembers the
    /// work tree.
    pub(crate) fn start(events: &[Event], is_before_call: bool, mut memory: Memory) -> Self {
        if env::var_os(OFF_VARIABLE).is_some_and(|value| !value.is_empty()) {
            return Self::default();
        }
        let of_kind = |kind| {
            let drafts = events.iter().map(|Event(draft)| draft);
            drafts.filter(move |draft| draft.header.kind() == kind)
        };
        let mut ended = Vec::new();
        for result in of_kind(Kind::Result).filter(|it| it.header.outcome() != Outcome::Running) {
            let note = memory.take(&note_key(&result.header));
            let before = note.and_then(|note| serde_json::from_str::<Snapshot>(&note).ok());
            if let Some(before) = before.filter(|_| result.header.outcome() != Outcome::Denied) {
                ended.push((result.header.clone(), before));
            }
        }
        let next = of_kind(Kind::Command).next_back().filter(|command| {
            is_before_call && is_opaque(&command.header, &command.details) && !is_observed()
        });
        let next = next.cloned();
        if ended.is_empty() && next.is_none() {
            return Self::default();
        }
        Self(Some(thread::spawn(move || {
            let mut records = Vec::new();
            for (result, before) in ended {
                records.extend(records_of(
                    &result,
                    &before.differences(&mut memory).unwrap_or_default(),
                ));
            }
            if let Some(command) = next {
                remember(&command, &mut memory);
            }
            records
        })))
    }

    /// Waits for it, and returns the records of what has changed.
    pub fn finish(self) -> Vec<Event> {
        self.0.and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}

fn remember(command: &Draft, memory: &mut Memory) {
    let Some(Body::Command(body)) = &command.details.body else { return };
    let folder = body.step.as_ref().map(|step| &step.cwd).filter(|cwd| !cwd.is_empty());
    let Some(git) = Git::around(Path::new(folder.unwrap_or(&command.details.cwd))) else { return };
    // Git that has failed or been too slow is not waited for again at each call of the run.
    let given_up = [GIVEN_UP_NOTE, &command.header.run, &git.top.to_string_lossy()];
    if memory.read(&given_up).is_some() {
        return;
    }
    match Snapshot::take(&git, memory).and_then(|snapshot| serde_json::to_string(&snapshot).ok()) {
        Some(note) => memory.write(&note_key(&command.header), &note),
        None => memory.write(&given_up, ""),
    }
}

fn records_of(result: &Header, differences: &[Difference]) -> Vec<Event> {
    let patches: Vec<_> = differences.iter().filter_map(|it| it.patch.clone()).collect();
    let mut lists = Vec::new();
    for (mark, is_committed) in [(marks::COMPARED, false), (marks::COMPARED_COMMITTED, true)] {
        let marked = differences.iter().filter(|it| it.was_committed == is_committed);
        let changes = marked.map(|it| (it.path.clone(), vec![it.verb])).collect();
        let filled = resource_lists(changes).into_iter().filter(|list| !list.is_empty());
        lists.extend(filled.map(|list| (mark, list)));
    }
    let mut records = Vec::new();
    for (number, (mark, resources)) in lists.into_iter().enumerate() {
        let subject = [marks::COMPARED, &result.run, &result.action, &number.to_string()];
        let header = Header {
            kind: Kind::Validation.into(),
            outcome: Outcome::Pass.into(),
            check: mark.into(),
            source: hash::source(&subject).to_vec().into(),
            agent: result.agent.clone(),
            run: result.run.clone(),
            action: result.action.clone(),
            class: result.class.clone(),
            environment: result.environment.clone(),
            time: result.time,
            ..Header::default()
        };
        let details = Details { resources, note: DOUBT.into(), ..Details::default() };
        let mut record = Draft { header, details, ..Draft::default() };
        if number == 0 {
            attach_patches(&mut record, &patches);
        }
        records.push(Event(record));
    }
    records
}
