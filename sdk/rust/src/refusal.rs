//! The ledger's no to a command, and waiting for an approval to change it.

use std::{
    error::Error as StdError,
    fmt,
    thread::sleep,
    time::{Duration, Instant},
};

use deedbook_proto::{
    error::{Error, ErrorKind, Result},
    v1::{Authorization, Objection, Ruling},
};
use itertools::Itertools;

const PAUSE_MIN: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(1);

/// Why the ledger does not let a command run. The ledger has recorded it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The action, as an approver names it.
    pub reference: String,
    /// Each reason, with a code such as `frozen` or `unapproved`.
    pub objections: Vec<Objection>,
    /// Whether an approval would be enough.
    pub needs_approval: bool,
}

impl Refusal {
    pub(crate) fn new(reference: String, answer: Authorization) -> Self {
        let needs_approval = answer.ruling() == Ruling::NeedsApproval;
        Self { reference, objections: answer.objections, needs_approval }
    }

    /// Finds the refusal behind an error. Any other error means that the ledger gave no ruling.
    pub fn behind(error: &Error) -> Option<&Self> {
        error.source()?.downcast_ref()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict =
            if self.needs_approval { "it needs approval" } else { "the ledger denies it" };
        let reasons = self.objections.iter().map(|it| format!("{} ({})", it.message, it.code));
        write!(f, "{verdict}: {}", reasons.format("; "))
    }
}

impl StdError for Refusal {}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::from_source(ErrorKind::Forbidden, refusal)
    }
}

/// How long to wait for an approval, and what to do meanwhile.
pub struct Wait<'a> {
    timeout: Duration,
    on_start: Box<dyn FnMut(&Refusal) + 'a>,
    is_cancelled: Box<dyn FnMut() -> bool + 'a>,
}

impl<'a> Wait<'a> {
    /// Waits up to `timeout`. With zero, the ledger is asked once.
    pub fn up_to(timeout: Duration) -> Self {
        Self { timeout, on_start: Box::new(|_| {}), is_cancelled: Box::new(|| false) }
    }

    /// Calls `notify` once the wait begins, which is the time to tell an approver.
    pub fn on_start(self, notify: impl FnMut(&Refusal) + 'a) -> Self {
        Self { on_start: Box::new(notify), ..self }
    }

    /// Ends the wait early once `is_cancelled` says so. It is asked at least once a second.
    pub fn unless(self, is_cancelled: impl FnMut() -> bool + 'a) -> Self {
        Self { is_cancelled: Box::new(is_cancelled), ..self }
    }

    /// Calls `ask` until an approval is not what it lacks, or the wait ends.
    pub fn retry<T>(mut self, mut ask: impl FnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let mut outcome = ask();
        if let Some(refusal) = awaiting_approval(&outcome)
            && !self.timeout.is_zero()
        {
            (self.on_start)(refusal);
        }
        let mut pause = PAUSE_MIN;
        while awaiting_approval(&outcome).is_some() && started.elapsed() < self.timeout {
            sleep(pause.min(self.timeout.saturating_sub(started.elapsed())));
            pause = PAUSE_MAX.min(pause * 2);
            if (self.is_cancelled)() {
                break;
            }
            match ask() {
                // A server may restart during a long wait.
                Err(error) if error.kind() == ErrorKind::Unavailable => {}
                answered => outcome = answered,
            }
        }
        outcome
    }
}

fn awaiting_approval<T>(outcome: &Result<T>) -> Option<&Refusal> {
    Refusal::behind(outcome.as_ref().err()?).filter(|refusal| refusal.needs_approval)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn refused(ruling: Ruling) -> Result<()> {
        let answer = Authorization { ruling: ruling.into(), ..Authorization::default() };
        Err(Refusal::new("a/r/d".into(), answer).into())
    }

    #[test]
    fn a_wait_outlasts_an_outage_and_is_announced_once() {
        let outage = Err(Error::unavailable("down"));
        let mut answers = [refused(Ruling::NeedsApproval), outage, Ok(())].into_iter();
        let mut announced = Vec::new();
        let wait = Wait::up_to(LONG).on_start(|it| announced.push(it.reference.clone()));
        assert_eq!(wait.retry(|| answers.next().unwrap()), Ok(()));
        assert_eq!(announced, ["a/r/d"]);
    }

    #[test]
    fn a_denial_or_a_cancelled_wait_is_not_asked_about_again() {
        for (ruling, is_cancelled) in [(Ruling::Deny, false), (Ruling::NeedsApproval, true)] {
            let mut answers = [refused(ruling)].into_iter();
            let wait = Wait::up_to(LONG).unless(|| is_cancelled);
            let error = wait.retry(|| answers.next().unwrap()).unwrap_err();
            assert_eq!(Refusal::behind(&error).unwrap().needs_approval, is_cancelled);
        }
    }
}
