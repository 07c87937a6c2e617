//! One run of an agent.

use std::env;

use bytes::Bytes;
use deedbook_proto::{
    error::{Error, ErrorKind, Result},
    v1::{ContextDetails, Details, Flag, Header, Kind, Outcome, RunDetails, details::Body},
};

use crate::{
    action::Action,
    excerpt::Excerpt,
    invocation::Invocation,
    origin::{self, Checkout, MACHINE_LABEL, fitted},
    recorder::{Recorder, draft},
};

const CONTEXT_CITED_MAX: usize = 64;

/// One run of an agent, in which it takes actions. It comes from [`Recorder::run`].
pub struct Run {
    recorder: Recorder,
    ids: Header,
    /// The hashes of the latest context records.
    context: Vec<Bytes>,
}

/// Who can write to a source that an agent reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Only the agent's owner.
    Trusted,
    /// Anybody. A policy may then demand a person's approval.
    Untrusted,
}

impl Recorder {
    /// Names a run, and records nothing yet. It may be one that another party started.
    pub fn run(&self, agent: &str, id: &str) -> Run {
        let ids = Header { agent: agent.to_owned(), run: id.to_owned(), ..Header::default() };
        Run { recorder: self.clone(), ids, context: Vec::new() }
    }
}

impl Run {
    /// Says where its actions happen, such as `prod`. An executor must know that by itself, and
    /// never take it from the agent: with the class, it picks the policy's rule.
    pub fn in_environment(mut self, environment: &str) -> Self {
        environment.clone_into(&mut self.ids.environment);
        self
    }

    /// Names the model, with its version, that decides on its actions.
    pub fn with_model(mut self, model: &str) -> Self {
        model.clone_into(&mut self.ids.model_epoch);
        self
    }

    /// Records the run's start, what it is for, and this [person](origin::person) and
    /// [machine](origin::machine).
    pub fn start(&self, goal: &str) -> Result<()> {
        let mut details = Details::default();
        if let Some(machine) = origin::machine() {
            details.labels.insert(MACHINE_LABEL.to_owned(), fitted(machine));
        }
        let checkout = env::current_dir().ok().and_then(|folder| Checkout::around(&folder));
        let run = RunDetails {
            on_behalf_of: fitted(origin::person(checkout.as_ref()).unwrap_or_default()),
            goal: Excerpt::of(goal).into_text(&mut details, "goal"),
            model: self.ids.model_epoch.clone(),
            ..RunDetails::default()
        };
        let mut record = draft(&self.ids, Kind::Run, Some(Body::Run(run)), details);
        record.header.set_outcome(Outcome::Started);
        self.recorder.keep(record).map(drop)
    }

    /// Records something that the agent read. Later actions cite the latest 64 of these.
    pub fn context(&mut self, source: &str, text: &str, trust: Trust) -> Result<()> {
        let mut details = Details::default();
        let context = ContextDetails {
            source: source.to_owned(),
            text: Excerpt::of(text).into_text(&mut details, "text"),
            ..ContextDetails::default()
        };
        let mut record = draft(&self.ids, Kind::Context, Some(Body::Context(context)), details);
        record.header.set(match trust {
            Trust::Trusted => Flag::Trusted,
            Trust::Untrusted => Flag::Untrusted,
        });
        self.context.push(self.recorder.keep(record)?);
        self.context.drain(..self.context.len().saturating_sub(CONTEXT_CITED_MAX));
        Ok(())
    }

    /// Names an action of a class such as `deploy`, and records nothing yet.
    pub fn action(&self, class: &str, id: &str, invocation: Invocation) -> Action {
        let ids = Header { class: class.to_owned(), action: id.to_owned(), ..self.ids.clone() };
        Action::new(self.recorder.clone(), ids, self.context.clone(), invocation)
    }

    /// Records the run's end, which also ends its unspent approvals, and delivers the spool.
    ///
    /// It fails unless the ledger has every record of this recorder. The others stay in the spool.
    pub fn end(self) -> Result<()> {
        let body = Some(Body::Run(RunDetails::default()));
        let mut record = draft(&self.ids, Kind::Run, body, Details::default());
        record.header.set_outcome(Outcome::Ended);
        record.header.set(Flag::Last);
        self.recorder.keep(record)?;
        let mut delivery = self.recorder.deliver();
        if self.recorder.is_delivered() {
            return Ok(());
        }
        let refusal = delivery.refused.pop().map(|(file, error)| error.at(file));
        Err(delivery.held_up_by.or(refusal).unwrap_or_else(|| {
            Error::new(ErrorKind::Forbidden, "the ledger refused records, which the spool keeps")
        }))
    }
}
