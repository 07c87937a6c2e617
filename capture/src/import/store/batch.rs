//! Events on their way to the ledger, some of which may be redacted already.

use deedbook_proto::{error::Result, stream::Draft, v1::Kind};
use deedbook_sdk::redact::Redactor;

use crate::import::event::Event;

/// Events to store.
pub(in crate::import) struct Events {
    pub(super) all: Vec<Event>,
    /// The content of the calls and the results among them has been redacted.
    are_calls_redacted: bool,
}

/// Calls and results hold most of the text, and nothing is added to them once they are read.
fn is_of_call(draft: &Draft) -> bool {
    matches!(draft.header.kind(), Kind::Command | Kind::Result)
}

impl From<Vec<Event>> for Events {
    fn from(all: Vec<Event>) -> Self {
        Self { all, are_calls_redacted: false }
    }
}

impl Events {
    /// Does most of the redaction now, so that the one thread which stores has less to do.
    pub fn redacted_early(mut all: Vec<Event>) -> Result<Self> {
        let redactor = Redactor::of_process()?;
        for Event(draft) in all.iter_mut().filter(|Event(draft)| is_of_call(draft)) {
            redactor.content(draft);
        }
        Ok(Self { all, are_calls_redacted: true })
    }

    pub(super) fn is_redacted(&self, Event(draft): &Event) -> bool {
        self.are_calls_redacted && is_of_call(draft)
    }

    /// The records of the runs themselves.
    pub fn of_runs(&mut self) -> impl Iterator<Item = &mut Draft> {
        let drafts = self.all.iter_mut().map(|Event(draft)| draft);
        drafts.filter(|draft| draft.header.kind() == Kind::Run)
    }
}
