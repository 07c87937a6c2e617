//! Letting a command go ahead only on the ledger's word, and waiting for an approval.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use deedbook_proto::{
    error::{Error, ErrorKind, Result},
    stream::Draft,
    v1::{
        Authorization, Details, Header, Kind, Outcome, ProposalDetails, Ruling, Step, details::Body,
    },
};
use deedbook_query::{ActionRef, gate::ENFORCE_CHECK};
use deedbook_sdk::clock;
use itertools::Itertools;

use super::{excerpt::short, recorder::draft};

const PAUSE_MIN: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(1);

/// The ledger's answer to one command.
pub struct Ruled {
    command: Draft,
    answer: Authorization,
}

fn step_of(command: &Draft) -> Option<&Step> {
    match &command.details.body {
        Some(Body::Command(command)) => command.step.as_ref(),
        _ => None,
    }
}

/// A plan of this one command, as an approval is always of a plan.
pub fn proposal_of(command: &Draft) -> Draft {
    let steps = step_of(command).cloned().into_iter().collect();
    let body = Body::Proposal(ProposalDetails { steps, ..ProposalDetails::default() });
    let mut proposal = draft(&command.header, Kind::Proposal, Some(body), Details::default());
    proposal.header.proposal.clear();
    proposal
}

impl Ruled {
    pub(super) fn new(command: Draft, answer: Authorization) -> Self {
        Self { command, answer }
    }

    /// Asks again while an approval would do, for up to `patience`. `goes_on` may end the wait,
    /// and gets words for the user when it starts.
    pub fn within(
        patience: Duration,
        mut ask: impl FnMut() -> Result<Self>,
        mut goes_on: impl FnMut(Option<String>) -> bool,
    ) -> Result<Self> {
        let (started, mut pause, mut ruled) = (Instant::now(), PAUSE_MIN, ask()?);
        let mut notice =
            Some(format!("waiting, as {}: {}", ruled.reasons(), ruled.how_to_approve()));
        while ruled.needs_approval() && started.elapsed() < patience && goes_on(notice.take()) {
            sleep(pause.min(patience.saturating_sub(started.elapsed())));
            pause = PAUSE_MAX.min(pause * 2);
            if !goes_on(None) {
                break;
            }
            match ask() {
                // A server may restart during a long wait.
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                answered => ruled = answered?,
            }
        }
        Ok(ruled)
    }

    fn needs_approval(&self) -> bool {
        self.answer.ruling() == Ruling::NeedsApproval
    }

    fn reasons(&self) -> String {
        self.answer.objections.iter().map(|it| format!("{} ({})", it.message, it.code)).join("; ")
    }

    fn how_to_approve(&self) -> String {
        let reference = ActionRef::of(&self.command.header).to_string();
        let quoted = shlex::try_quote(&reference).unwrap_or_default();
        format!("an approver can run `deedbook approve {quoted} --key FILE`")
    }

    /// The command with what it must cite, if it may run. Else `keep` gets the record of the refusal.
    pub fn into_command(self, keep: impl FnOnce(Draft)) -> Result<Draft> {
        if self.answer.ruling() == Ruling::Allow {
            let header = Header { time: clock::now(), ..self.command.header };
            return Ok(Draft { header, ..self.command });
        }
        let proposal = self.answer.citations.clone().unwrap_or_default().proposal;
        let verdict =
            if self.needs_approval() { "it needs approval" } else { "the ledger denies it" };
        let note = format!("{verdict}: {}", self.reasons());
        let asked = step_of(&self.command).map(|Step { argv, script, tool, arguments, .. }| {
            [tool, script, arguments].into_iter().chain(argv).filter(|it| !it.is_empty()).join(" ")
        });
        let labels = [("asked".to_owned(), short(&asked.unwrap_or_default()))].into();
        // A result `denied` would stay if a second try ran.
        let (check, outcome) = (ENFORCE_CHECK.to_owned(), Outcome::Skipped.into());
        let header = Header { proposal, check, outcome, expires: 0, ..self.command.header.clone() };
        keep(draft(
            &header,
            Kind::Validation,
            None,
            Details { note: note.clone(), labels, ..Details::default() },
        ));
        let error = Error::new(ErrorKind::Forbidden, note);
        Err(if self.needs_approval() { error.then(self.how_to_approve()) } else { error })
    }
}
