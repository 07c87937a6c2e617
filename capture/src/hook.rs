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
    v1::{ActionId, Details, Header, Kind, Lookup, Outcome, Step, details::Body},
};
use deedbook_query::{
    gate::{CALL_LABEL, GUARD_ASKS},
    origin::{ASKED_CHECK, Recording},
};
use deedbook_sdk::{
    Refusal, Session, Wait, clock,
    drafts::{Binding, proposal_of, step_of},
};
use serde_json::Value;

pub use crate::work_tree::Comparison;
use crate::{
    blocked::Tries,
    deliver::Target,
    follow::Followed,
    hosts::{self, Profile, answerers},
    import::{
        self, BLOCKED, Event, Memory,
        hooks::{self, Host, Listener},
    },
    machine_name, observe,
    origin::{Origin, Presence},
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
    /// The ledger's reserve on this machine, beside which one hook leaves notes for the next.
    pub reserve: Option<PathBuf>,
    /// Whose agent it is, and on which machine.
    pub origin: Origin,
    /// Whether the host's calls are to be put to the ledger, by this hook or by another event's.
    pub recording: Recording,
}

/// What comes of one event of a host.
pub struct Heard {
    /// The events that importing its transcript would give.
    pub events: Vec<Event>,
    /// Gives the events of what a call has changed in its work tree.
    pub comparison: Comparison,
    /// The transcript to follow, if the host may yet write more about it.
    pub followed: Option<Followed>,
}

/// The ledger's yes to a call.
struct Allowed {
    /// The command as it was last described.
    command: Draft,
    /// The action of an earlier try, if it is that one's approval which was spent.
    earlier_try: Option<String>,
}

impl Hook {
    /// What is known of its host.
    pub fn profile(&self) -> &'static Profile {
        hosts::profile(self.host)
    }

    /// Turns what the host said into the events that importing its transcript would give.
    pub fn events(&self, payload: &Value) -> Result<Vec<Event>> {
        let Heard { mut events, comparison, .. } = self.hear(payload)?;
        events.extend(comparison.finish());
        Ok(events)
    }

    /// The same, with what is still to be done about them.
    pub fn hear(&self, payload: &Value) -> Result<Heard> {
        let transcript = self.profile().transcript(payload);
        let cwd = Path::new(payload["cwd"].as_str().unwrap_or_default());
        let mut listener = Listener {
            environment: self.environment.clone(),
            is_enforcing: self.recording == Recording::Enforcing,
            may_another_answer: payload["hook_event_name"] == answerers::REQUEST_EVENT
                && answerers::may_another_answer(self.profile(), cwd),
            memory: self.memory(),
            ..Listener::new(self.host)
        };
        let mut heard = listener.hear(payload, clock::now(), transcript.as_deref())?;
        self.stamp(&mut heard.events);
        let event = payload["hook_event_name"].as_str().unwrap_or_default();
        let is_between_turns = self.profile().events_between_turns.contains(&event);
        let is_before_call = self.is_before_call(payload);
        machine_name::remember(&self.origin, &mut self.memory());
        let comparison = Comparison::start(&heard.events, is_before_call, self.memory());
        observe::announce(&heard.events, is_before_call, is_between_turns);
        let followed = heard.to_follow.map(|path| Followed { path, run: heard.run });
        Ok(Heard { events: heard.events, comparison, followed })
    }

    /// What earlier hooks have left for later ones.
    pub fn memory(&self) -> Memory {
        Memory::beside(self.reserve.as_deref())
    }

    /// Adds what the hook knows, and its host does not say.
    pub fn stamp(&self, events: &mut [Event]) {
        for Event(draft) in events {
            draft.header.environment.clone_from(&self.environment);
            if draft.header.kind() == Kind::Run && draft.header.outcome() == Outcome::Started {
                self.recording.check().clone_into(&mut draft.header.check);
                self.origin.stamp(draft, Presence::Live);
            }
        }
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
        payload["hook_event_name"] == self.profile().event_before_call
    }

    /// Puts a call to the ledger, and spools it with the ruling. Any error must block the call.
    ///
    /// Returns what to print, if the host is to ask the person before it goes on.
    pub fn enforce(
        &self,
        target: &Target,
        payload: &Value,
        timeout: Duration,
    ) -> Result<Option<Value>> {
        let mut lead_up = self.events(payload)?;
        let position = lead_up.iter().position(|Event(draft)| draft.header.kind() == Kind::Command);
        let position = position.ok_or_else(|| Error::invalid("it names no call"))?;
        let Event(mut command) = lead_up.remove(position);
        let binding = bind_files(&mut command, Binding::with_single_files);
        add_to_plan(&mut command, &mut lead_up);
        target.spool_events(self.key.as_deref(), lead_up)?;

        let tries = Tries::of(&target.home, &command);
        let question =
            Question { command: command.clone(), binding, tries: tries.actions(), timeout };
        let mut ruling = self.ask_in_time(target, question);
        let prompt = ruling.as_ref().err().filter(|_| timeout.is_zero());
        let prompt = prompt.and_then(|error| self.prompt_for(payload, error));
        let mut ending = Vec::new();
        match &mut ruling {
            Err(_) if prompt.is_some() => ending.push(record_of_asking(&command, None)),
            Ok(Allowed { command: allowed, earlier_try }) => {
                match earlier_try {
                    Some(action) => tries.remove(action),
                    None => command.header.approvals.clone_from(&allowed.header.approvals),
                }
                command.header.time = allowed.header.time;
                if let Some((own, asked)) = step_of(&mut command).zip(step_of(allowed)) {
                    own.digests.clone_from(&asked.digests);
                }
                ending.push(record_of_asking(&command, earlier_try.as_deref()));
            }
            // The agent's next try is another call, so this one has ended.
            Err(error) => {
                if Refusal::behind(error).is_some_and(|refusal| refusal.needs_approval) {
                    tries.add(&command.header.action);
                }
                ending = self.denial(payload, error)?;
            }
        }
        ending.insert(0, Event(command));
        target.spool_events(self.key.as_deref(), ending)?;
        if prompt.is_some() { Ok(prompt) } else { ruling.map(|_| None) }
    }

    /// Hands the question to the person in the session, if only a guard asks and the host can.
    fn prompt_for(&self, payload: &Value, error: &Error) -> Option<Value> {
        let [objection] = &Refusal::behind(error)?.objections[..] else { return None };
        let ask_person = self.profile().ask_person.filter(|_| objection.code == GUARD_ASKS)?;
        ask_person(payload, &format!("Deedbook: {}", objection.message))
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
    fn ask_in_time(&self, target: &Target, question: Question) -> Result<Allowed> {
        let (sender, ruling) = mpsc::channel();
        let target = target.clone();
        let key = self.key.clone();
        let timeout = question.timeout.saturating_add(LEDGER_TIMEOUT);
        thread::spawn(move || {
            let _ = sender.send(ask(&target, key.as_deref(), question));
        });
        let ruling = ruling.recv_timeout(timeout);
        ruling.unwrap_or_else(|_| Err(Error::unavailable("the ledger gave no answer in time")))
    }
}

/// A call to put to the ledger.
struct Question {
    command: Draft,
    /// It has no folders, which matter only once somebody has approved the call.
    binding: Binding,
    /// The actions in which the same call was blocked before.
    tries: Vec<String>,
    /// How long to wait for an approval.
    timeout: Duration,
}

fn ask(target: &Target, key: Option<&Path>, question: Question) -> Result<Allowed> {
    let Question { mut command, binding, mut tries, timeout } = question;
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
    // A hook that was killed while it waited has left no note of its try.
    if !timeout.is_zero() && !tries.contains(&command.header.action) {
        tries.push(command.header.action.clone());
    }
    for action in runtime.block_on(decided(&mut session, &command.header, tries))? {
        let mut repeat = command.clone();
        let binding = bind_files(&mut repeat, Binding::with_files);
        repeat.header.action.clone_from(&action);
        // If that decision does not allow it, the call is judged by itself.
        if let Ok(command) = recorder.authorize(repeat, &binding) {
            return Ok(Allowed { command, earlier_try: Some(action) });
        }
    }
    let mut first = Some(binding);
    let command = Wait::up_to(timeout).retry(|| {
        // A file may change during the wait.
        let binding = first.take().unwrap_or_else(|| bind_files(&mut command, Binding::with_files));
        recorder.authorize(command.clone(), &binding)
    })?;
    Ok(Allowed { command, earlier_try: None })
}

/// Those of a call's earlier tries on which somebody has decided.
async fn decided(session: &mut Session, call: &Header, tries: Vec<String>) -> Result<Vec<String>> {
    if tries.is_empty() {
        return Ok(tries);
    }
    let id = |action: &String| ActionId {
        agent: call.agent.clone(),
        run: call.run.clone(),
        action: action.clone(),
    };
    let lookup = Lookup { actions: tries.iter().map(id).collect(), ..Lookup::default() };
    let answers = session.lookup(lookup).await?.actions;
    let decided = tries.into_iter().zip(answers).filter(|(_, cited)| !cited.approvals.is_empty());
    Ok(decided.map(|(action, _)| action).collect())
}

/// Makes the record that a call was put to the ledger, and allowed.
///
/// It is apart from the command, which an import of the transcript may have stored first.
fn record_of_asking(command: &Draft, earlier_try: Option<&str>) -> Event {
    let source = hash::source(&[ASKED_CHECK, &hex::encode(&command.header.source)]);
    let header = Header {
        kind: Kind::Validation.into(),
        outcome: Outcome::Pass.into(),
        check: ASKED_CHECK.to_owned(),
        source: source.to_vec().into(),
        approvals: Vec::new(),
        context: Vec::new(),
        ..command.header.clone()
    };
    let note = earlier_try.map(|action| format!("it was approved as {action}, an earlier try"));
    let details = Details { note: note.unwrap_or_default(), ..Details::default() };
    Event(Draft { header, details, ..Draft::default() })
}

/// Puts the digests of the files that a call names in its step, in place of earlier ones.
///
/// Hidden values need no binding here, as the plan and the command come from one payload.
fn bind_files(command: &mut Draft, add: fn(Binding, &Step, &Path) -> Binding) -> Binding {
    let Some(step) = step_of(command) else { return Binding::default() };
    let binding = add(Binding::default(), step, Path::new(&step.cwd));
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
