//! What a hook tells the observer above it, so that effects can be given to tool calls.

use std::{
    fs,
    path::{Path, PathBuf},
};

use deedbook_proto::{
    stream::Draft,
    v1::{Header, Kind, details::Body},
};
use serde::{Deserialize, Serialize};

use crate::import::Event;

/// An action, with the labels that its records have.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ids {
    agent: String,
    run: String,
    action: String,
    pub class: String,
    environment: String,
}

impl Ids {
    pub fn of(header: &Header) -> Self {
        let Header { agent, run, action, class, environment, .. } = header.clone();
        Self { agent, run, action, class, environment }
    }

    pub fn header(&self) -> Header {
        let Self { agent, run, action, class, environment } = self.clone();
        Header { agent, run, action, class, environment, ..Header::default() }
    }

    pub fn is_same_action(&self, other: &Self) -> bool {
        self.agent == other.agent && self.run == other.run && self.action == other.action
    }
}

/// A tool call that the host is about to make.
#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub ids: Ids,
    /// Its shell command, if it has one.
    pub command: String,
    /// The files that it names, where the kernel will find them.
    pub files: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Announcement {
    pub begun: Option<Call>,
    pub ended: Vec<Ids>,
    /// A turn begins or ends, so a call that has not run by now never will.
    pub is_between_turns: bool,
}

fn call_of(Draft { header, details, .. }: &Draft) -> Option<Call> {
    let Some(Body::Command(command)) = &details.body else { return None };
    let step = command.step.as_ref()?;
    let folder = Path::new(if details.cwd.is_empty() { &step.cwd } else { &details.cwd });
    let paths =
        details.resources.iter().map(|it| it.uri.strip_prefix("file://").unwrap_or(&it.uri));
    Some(Call {
        ids: Ids::of(header),
        command: if step.script.is_empty() { step.argv.join(" ") } else { step.script.clone() },
        files: paths.map(|path| without_links(&folder.join(path))).collect(),
    })
}

/// Resolves as much of a path as exists.
fn without_links(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|start| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// Whether this process is traced by an observer, which is this very program.
pub(crate) fn is_observed() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")).unwrap_or("0");
    let program_of = |process: &str| fs::read_link(format!("/proc/{process}/exe")).ok();
    program_of(tracer.trim()).is_some_and(|tracer| Some(tracer) == program_of("self"))
}

/// Tells the observer, if there is one, of the calls that a hook's events begin and end.
pub(crate) fn announce(events: &[Event], is_before_call: bool, is_between_turns: bool) {
    let of_kind = |kind| {
        let drafts = events.iter().map(|Event(draft)| draft);
        drafts.filter(move |draft| draft.header.kind() == kind)
    };
    let command = of_kind(Kind::Command).next_back().filter(|_| is_before_call);
    let announcement = Announcement {
        begun: command.and_then(call_of),
        ended: of_kind(Kind::Result).map(|result| Ids::of(&result.header)).collect(),
        is_between_turns,
    };
    if let Ok(message) = serde_json::to_vec(&announcement) {
        deedbook_observe::announce(&message);
    }
}
