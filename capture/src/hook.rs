//! Recording what a host tells its hook, and blocking the calls that the ledger does not allow.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use deedbook_proto::{
    error::{Error, Result},
    hash,
    stream::Draft,
    v1::{Kind, details::Body},
};
use deedbook_query::gate::CALL_LABEL;
use deedbook_sdk::{
    Wait, clock,
    drafts::{Binding, proposal_of, step_of},
};
use serde_json::Value;

use crate::{
    deliver::Target,
    hosts,
    import::{
        self, BLOCKED, Event,
        hooks::{self, Host},
    },
};

/// How long the ledger may take to rule on a call, beyond the wait for an approval.
pub const LEDGER_TIMEOUT: Duration = Duration::from_secs(15);

/// One host's hook.
#[derive(Clone)]
pub struct Hook {
    /// The program that runs it.
    pub host: Host,
    /// The file of an importer's key. A local ledger makes its own.
    pub key: Option<PathBuf>,
    /// Where the agent acts.
    pub environment: String,
}

impl Hook {
    /// Turns what the host said into the events that importing its transcript would give.
    pub fn events(&self, payload: &Value) -> Result<Vec<Event>> {
        let transcript = hosts::transcript(self.host, payload);
        let mut events = hooks::events(self.host, payload, clock::now(), transcript.as_deref())?;
        for Event(draft) in &mut events {
            draft.header.environment.clone_from(&self.environment);
        }
        Ok(events)
    }

    /// Makes one event of the ids that can be found in a payload which cannot be parsed.
    pub fn ids_of_unreadable(&self, payload: &str) -> Vec<Event> {
        let events = self.events(&hooks::ids_in(payload)).unwrap_or_default();
        Vec::from_iter(hooks::ids_only(&events, "its input cannot be read"))
    }

    /// The events of a call that is blocked before the ledger can be asked.
    pub fn blocked(&self, payload: &Value, cause: &Error) -> Result<Vec<Event>> {
        let mut events = self.events(payload)?;
        events.extend(self.denial(payload, cause)?);
        Ok(events)
    }

    /// Whether the host is about to make a call, which its hook can still block.
    pub fn is_before_call(&self, payload: &Value) -> bool {
        payload["hook_event_name"] == hosts::event_before_call(self.host)
    }

    /// Puts a call to the ledger, and spools it with the ruling. Any error must block the call.
    pub fn enforce(&self, target: &Target, payload: &Value, timeout: Duration) -> Result<()> {
        let mut lead_up = self.events(payload)?;
        let position = lead_up.iter().position(|Event(draft)| draft.header.kind() == Kind::Command);
        let position = position.ok_or_else(|| Error::invalid("it names no call"))?;
        let Event(mut command) = lead_up.remove(position);
        let binding = bind_files(&mut command);
        add_to_plan(&mut command, &mut lead_up);
        target.spool_events(self.key.as_deref(), lead_up)?;

        let mut ruling = self.ask_in_time(target, command.clone(), binding, timeout);
        let mut ending = Vec::new();
        match &mut ruling {
            Ok(allowed) => {
                command.header.approvals.clone_from(&allowed.header.approvals);
                command.header.time = allowed.header.time;
                if let Some((own, asked)) = step_of(&mut command).zip(step_of(allowed)) {
                    own.digests.clone_from(&asked.digests);
                }
            }
            // The agent's next try is another call, so this one has ended.
            Err(error) => ending = self.denial(payload, error)?,
        }
        ending.insert(0, Event(command));
        target.spool_events(self.key.as_deref(), ending)?;
        ruling.map(drop)
    }

    fn denial(&self, payload: &Value, cause: &Error) -> Result<Vec<Event>> {
        let mut denial = payload.clone();
        denial["hook_event_name"] = "PermissionDenied".into();
        denial["reason"] = format!("{BLOCKED}: {cause}").into();
        let mut events = self.events(&denial)?;
        events.retain(|Event(draft)| draft.header.kind() == Kind::Result);
        Ok(events)
    }

    /// Asks on a thread of its own, so that a ledger which hangs is recorded as a block too.
    fn ask_in_time(
        &self,
        target: &Target,
        command: Draft,
        binding: Binding,
        timeout: Duration,
    ) -> Result<Draft> {
        let (sender, ruling) = mpsc::channel();
        let target = target.clone();
        let key = self.key.clone();
        thread::spawn(move || {
            let _ = sender.send(ask(&target, key.as_deref(), command, binding, timeout));
        });
        let ruling = ruling.recv_timeout(timeout.saturating_add(LEDGER_TIMEOUT));
        ruling.unwrap_or_else(|_| Err(Error::unavailable("the ledger gave no answer in time")))
    }
}

/// Returns the command as it was last described, if it may run.
fn ask(
    target: &Target,
    key: Option<&Path>,
    mut command: Draft,
    binding: Binding,
    timeout: Duration,
) -> Result<Draft> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(target.deliver(None, LEDGER_TIMEOUT))?;
    let key = runtime.block_on(target.importer_key(key))?;
    let mut session = target.session(target.sink_per_call(), key.clone());
    runtime.block_on(import::use_stored_ids(&mut session, &mut command.header))?;
    let recorder = target.recorder(key)?;
    // They are digests of events, and not yet of records.
    command.header.source.clear();
    command.header.context.clear();
    command.header.proposal.clear();
    command.details.labels.insert(CALL_LABEL.to_owned(), command.header.action.clone());
    let mut first = Some(binding);
    Wait::up_to(timeout).retry(|| {
        // A file may change during the wait.
        let binding = first.take().unwrap_or_else(|| bind_files(&mut command));
        recorder.authorize(command.clone(), &binding)
    })
}

/// Puts the digests of the files that a call names in its step, in place of earlier ones.
///
/// Hidden values need no binding here, as the plan and the command come from one payload.
fn bind_files(command: &mut Draft) -> Binding {
    let Some(step) = step_of(command) else { return Binding::default() };
    let binding = Binding::default().with_files(step, Path::new(&step.cwd));
    step.digests = binding.plain_digests().clone();
    binding
}

/// Makes the command a step of its proposal. From a transcript, that holds only the reasoning.
fn add_to_plan(command: &mut Draft, lead_up: &mut Vec<Event>) {
    let mut plan = proposal_of(command);
    let reasoning =
        lead_up.iter_mut().find(|Event(draft)| draft.header.source == command.header.proposal);
    if let Some(Event(reasoning)) = reasoning
        && let Some(Body::Proposal(theirs)) = &mut reasoning.details.body
        && let Some(Body::Proposal(ours)) = &mut plan.details.body
    {
        return theirs.steps.append(&mut ours.steps);
    }
    plan.header.source =
        hash::source(&["plan", &hex::encode(&command.header.source)]).to_vec().into();
    command.header.proposal.clone_from(&plan.header.source);
    lead_up.push(Event(plan));
}
