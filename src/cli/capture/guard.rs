//! A hook that blocks the calls which the ledger does not allow.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
    time::Duration,
};

use deedbook_capture::{
    deliver::Target,
    enforce::{Ruled, proposal_of},
    import::{BLOCKED, Event, hooks::Host},
    recorder::Recorder,
};
use deedbook_proto::{
    hash,
    stream::Draft,
    v1::{Header, Kind, Role, details::Body},
};
use deedbook_sdk::keys::Identity;
use serde_json::Value;
use signal_hook::low_level;

use super::{deliver, hook::Settings, open_target, signer};
use crate::{
    Error, Result,
    cli::{Context, Exit, context::block_on, output},
};

const BLOCK: u8 = 2;
/// How long the ledger may take, beyond the wait for an approval.
const LEDGER_PATIENCE: Duration = Duration::from_secs(15);

/// The timeout to give a host. It runs a call whose hook it had to stop, so the hook stops first.
pub(super) fn host_timeout(wait: Duration) -> Duration {
    wait.saturating_add(2 * LEDGER_PATIENCE)
}

pub(super) fn block(error: Error) -> Exit {
    output::report(&error.at(BLOCKED));
    Exit::Status(BLOCK)
}

pub(super) struct Guard<'a> {
    pub context: &'a Context,
    pub settings: &'a Settings,
    pub host: Host,
    pub wait: Duration,
}

impl Guard<'_> {
    /// Whatever goes wrong blocks the call.
    pub fn decide(&self, payload: &Value) -> Exit {
        let deadline = self.wait.saturating_add(LEDGER_PATIENCE);
        thread::spawn(move || {
            thread::sleep(deadline);
            block(Error::unavailable("the ledger is slow to answer"));
            low_level::exit(BLOCK.into())
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| self.record(payload)));
        outcome
            .unwrap_or_else(|_| Err(Error::unavailable("the hook failed")))
            .map_or_else(block, |()| Exit::Yes)
    }

    fn record(&self, payload: &Value) -> Result<()> {
        let (target, key) = (open_target(self.context)?, self.settings.key.as_deref());
        let mut lead_up = self.settings.events(self.host, payload)?;
        let position = lead_up.iter().position(|Event(draft)| draft.header.kind() == Kind::Command);
        let Event(mut command) =
            lead_up.remove(position.ok_or_else(|| Error::invalid("it names no call"))?);
        plan(&mut command, &mut lead_up);
        target.spool_events(key, lead_up)?;
        let (mut ending, ruled) = (Vec::new(), self.ask(&target, &command));
        match &ruled {
            Ok(allowed) => {
                (command.header.approvals, command.header.time) =
                    (allowed.approvals.clone(), allowed.time)
            }
            // The agent's next try is another call, so this one has ended.
            Err(error) => {
                let mut denial = payload.clone();
                denial["hook_event_name"] = "PermissionDenied".into();
                denial["reason"] = format!("{BLOCKED}: {error}").into();
                ending = self.settings.events(self.host, &denial)?;
                ending.retain(|Event(draft)| draft.header.kind() == Kind::Result);
            }
        }
        ending.insert(0, Event(command));
        target.spool_events(key, ending)?;
        // Without one, the events go with the next call.
        let _ = deliver::start_courier(self.context, &target);
        ruled.map(drop)
    }

    /// Returns the header of the command, if it may run.
    fn ask(&self, target: &Target, command: &Draft) -> Result<Header> {
        block_on(target.deliver(None, LEDGER_PATIENCE))?;
        let key = match &self.settings.key {
            Some(path) => Identity::load(path)?,
            None => signer(self.context, target, &None, Role::Importer)?,
        };
        let (mut recorder, mut intent) = (Recorder::new(target, key)?, command.clone());
        // They are digests of events, and not yet of records.
        (intent.header.context, intent.header.proposal) = Default::default();
        let ruled = Ruled::within(self.wait, || recorder.authorize(intent.clone()), |_| true)?;
        // No approval can help this call now, so the agent is not told how one is given.
        ruled.into_command(drop).map(|command| command.header).map_err(Error::invalid_from)
    }
}

/// Makes the command a step of its proposal. From a transcript, that holds only the reasoning.
fn plan(command: &mut Draft, lead_up: &mut Vec<Event>) {
    let mut plan = proposal_of(command);
    let reasoning =
        lead_up.iter_mut().find(|Event(draft)| draft.header.source == command.header.proposal);
    if let Some(Event(reasoning)) = reasoning
        && let (Some(Body::Proposal(theirs)), Some(Body::Proposal(ours))) =
            (&mut reasoning.details.body, &mut plan.details.body)
    {
        return theirs.steps.append(&mut ours.steps);
    }
    plan.header.source =
        hash::source(&["plan", &hex::encode(&command.header.source)]).to_vec().into();
    command.header.proposal.clone_from(&plan.header.source);
    lead_up.push(Event(plan));
}
