//! Calls, the decisions on them, and their results.

use deedbook_proto::{
    Word,
    v1::{
        CommandDetails, Details, Flag, Header, Kind, Outcome, ProposalDetails, ResultDetails, Verb,
        details::Body,
    },
};
use deedbook_query::marks;
use itertools::Itertools;

use super::{
    Log,
    call_names::{CallNames, disown_copy, tie_to_script},
    context, keep_latest,
};
use crate::import::{
    call::{Call, Teller},
    ending::{Decision, Ending},
    event::{self, Event, Place},
    name::Name,
    patches,
    source::Relation,
};

const EARLY_RESULTS_MAX: usize = 64;
/// A longer script is not repeated beside each call that it makes.
const SCRIPT_BYTES_MAX: usize = 4 << 10;

pub(super) struct KnownCall {
    names: CallNames,
    run: Name,
    header: Header,
    informs: bool,
    untrusted_source: Option<String>,
    file: Option<Name>,
    is_answered: bool,
}

fn command_details(at: &Place, call: &Call) -> Details {
    let (step, mut details) = call.describe(at);
    if at.is_time_borrowed && at.header().time != 0 {
        event::label(&mut details, &[deedbook_query::index::BORROWED_TIME]);
    }
    details.body =
        Some(Body::Command(CommandDetails { step: Some(step), ..CommandDetails::default() }));
    details
}

impl Log {
    /// Whether the run has read or written this file.
    pub fn knows_file(&self, at: &Place, name: &str) -> bool {
        self.files.contains(&at.digest(&["file", name]))
    }

    /// What the records of the latest call with this id share.
    pub fn header_of(&self, id: &str) -> Option<&Header> {
        self.calls.peek(&event::id(id)).map(|call| &call.header)
    }

    pub fn class_of(&self, id: &str) -> &str {
        self.header_of(id).map_or("", |header| &header.class)
    }

    /// Records a call with its reasoning and what it had read. Returns whether it is no copy.
    pub fn call(&mut self, at: &Place, call: &Call) -> bool {
        let id = event::id(&call.id);
        let first_source = call.source(at);
        let source = self.numbered(first_source);
        if source.current != first_source.current && !call.may_recur() {
            return false;
        }
        let names = CallNames::of(source, call, at);
        let action = match self.count(at.digest(&["action", &id])) {
            0 => id.clone(),
            earlier => event::id(&format!("{id}.{}", earlier + 1)),
        };
        let mut header = Header { action, class: call.class.into(), ..at.header() };
        let file = call.resources.first().map(|(name, _)| at.digest(&["file", name]));
        let mut command = Event::new(
            names.command(Outcome::Unspecified),
            &header,
            Kind::Command,
            command_details(at, call),
        );
        command.0.header.check = call.relay_mark.unwrap_or_default().into();
        if call.is_persons {
            self.run(at);
            command.0.header.check = marks::BY_PERSON.into();
        } else {
            self.explain(at, call, &names, file, &mut command);
        }
        self.events.push(command);
        self.counts.calls += 1;
        self.counts.undated += u64::from(header.time == 0 || at.is_time_borrowed);
        header.model_epoch.clear();
        if let Some((tie, caller)) = tie_to_script(call).zip(call.caller.as_ref())
            && !names.lacks_id()
        {
            let text = if caller.text.len() <= SCRIPT_BYTES_MAX { &caller.text[..] } else { "" };
            let details = context("the script that made this call", text);
            self.events.push(names.joined(tie, &header, Kind::Context, details));
        }
        if call.teller == Some(Teller::Codex) && !at.may_be_copy {
            self.events.push(disown_copy(source, &header));
        }
        let known = KnownCall {
            names,
            run: at.run_name(),
            header,
            informs: call.informs(),
            untrusted_source: call.untrusted_source(),
            file,
            is_answered: false,
        };
        self.calls.put(id.clone(), known);
        if let Some(position) = self.early.iter().position(|(early, ..)| *early == id)
            && let Some((_, at, ending)) = self.early.remove(position)
        {
            self.result(&at, &id, ending);
        }
        true
    }

    /// Records the reasoning behind a command, and has the command cite that and what was read.
    fn explain(
        &mut self,
        at: &Place,
        call: &Call,
        names: &CallNames,
        file: Option<Name>,
        Event(command): &mut Event,
    ) {
        let earlier_read = file.and_then(|file| *self.files.get(&file)?);
        let rationale = match &call.caller {
            Some(caller) => caller.rationale.clone(),
            None => self.reasoning(at),
        };
        let run = self.run(at);
        run.turn.forget_words();
        let cited = (run.prompt.iter())
            .chain(&run.instructions)
            .chain(&run.compaction)
            .chain(&earlier_read)
            .chain(&run.recent_reads)
            .chain(&run.untrusted);
        let context = cited.unique().map(|name| name.to_bytes()).collect();
        if !rationale.is_empty() {
            let mut details = Details::default();
            let rationale = event::text(&mut details, "rationale", &rationale);
            details.body =
                Some(Body::Proposal(ProposalDetails { rationale, ..ProposalDetails::default() }));
            let proposal = names.record(&["proposal"], &command.header, Kind::Proposal, details);
            command.header.proposal = proposal.0.header.source.clone();
            self.events.push(proposal);
        }
        command.header.context = context;
    }

    /// Records that a call ran in another form than the one that is on record.
    pub fn ran_instead(&mut self, at: &Place, call: &Call) {
        let Some(known) = self.calls.get(&event::id(&call.id)) else { return };
        let header = Header {
            time: at.header().time,
            class: call.class.into(),
            check: marks::AS_RUN.into(),
            ..known.header.clone()
        };
        let mut details = command_details(at, call);
        event::label(&mut details, &[("rewritten", "another hook changed the call, and this ran")]);
        self.events.push(known.names.record(&["as run"], &header, Kind::Command, details));
    }

    /// Records a call and its end, for a source that reports them together.
    pub fn finished_call(&mut self, at: &Place, call: &Call, ended_at: i64, ending: Ending) {
        if self.call(at, call) {
            self.result(&Place { time: ended_at, ..at.clone() }, &call.id, ending);
        }
    }

    /// Records how a call ended. Parallel calls can put a result before its call: it then waits.
    pub fn result(&mut self, at: &Place, id: &str, ending: Ending) {
        let id = event::id(id);
        let ending = ending.or_blocked();
        let Some(call) = self.calls.get_mut(&id) else {
            return self.wait_for_call(at, id, ending);
        };
        self.counts.answered += u64::from(!std::mem::replace(&mut call.is_answered, true));
        let names = call.names.clone();
        let header = Header { time: at.header().time, ..call.header.clone() };
        let mut run = self.runs.get_mut(&call.run);
        if let (Some(run), Outcome::Succeeded | Outcome::Unspecified) = (&mut run, ending.outcome) {
            match (call.file, &header.class[..]) {
                (Some(file), "read") => drop(self.files.put(file, Some(names.cited()))),
                (Some(file), "edit") => drop(self.files.get_or_insert(file, || None)),
                _ => {}
            }
            if call.informs && !run.recent_reads.contains(&names.cited()) {
                keep_latest(&mut run.recent_reads, names.cited());
            }
        }
        let has_answered = !matches!(ending.outcome, Outcome::Denied | Outcome::Running)
            && ending.mark != marks::NOT_STARTED;
        if let Some(from) = call.untrusted_source.as_ref().filter(|_| has_answered) {
            self.events.push(untrusted(&names, &header, from, &ending));
            if let Some(run) = run {
                run.untrusted = Some(names.own.derived(&["untrusted"]));
            }
        }
        if let Some(verb @ (Verb::Create | Verb::Update)) = ending.verb
            && let Some(command) = self.unsent(&names.own)
        {
            for file in &mut command.details.resources {
                file.set_verb(verb);
            }
        }
        if names.may_be_paired()
            && let Some(command) = self.unsent(&names.own)
        {
            command.header.source = names.command(ending.outcome).to_bytes();
        }
        self.end(&names, &header, ending);
    }

    fn wait_for_call(&mut self, at: &Place, id: String, ending: Ending) {
        if !id.is_empty() {
            self.early.push_back((id, at.clone(), ending));
        }
        if self.early.len() > EARLY_RESULTS_MAX
            && let Some(oldest) = self.early.pop_front()
        {
            self.counts.stray += 1;
            self.stray(oldest);
        }
    }

    /// Records how work ended that an earlier call left running, if the ledger has that call.
    pub fn late_result(&mut self, at: &Place, id: &str, ending: Ending) {
        self.unless_run_is_old(at, |log| match log.header_of(id) {
            Some(_) => log.result(at, id, ending),
            None => log.end_if_stored(at, &Call { id: id.to_owned(), ..Call::default() }, ending),
        });
    }

    /// Adds a result. A call has one for each outcome, whoever tells of it and in whichever words.
    fn end(&mut self, names: &CallNames, header: &Header, ending: Ending) {
        let before = self.events.len();
        if let Some(decision) = &ending.decision {
            self.events.push(approval(names, header, decision));
        }
        let mut details = Details::default();
        let output = event::text(&mut details, "output", &ending.output);
        event::label(&mut details, &ending.labels);
        details.body = Some(Body::Result(ResultDetails { exit_code: ending.exit_code, output }));
        let parts = ["result", ending.outcome.word()];
        let mut result = names.record(&parts, header, Kind::Result, details);
        result.0.header.set_outcome(ending.outcome);
        patches::attach(&mut result.0, &ending.patches);
        result.0.header.check = match ending.was_blocked() {
            true => deedbook_query::gate::ENFORCE_CHECK.into(),
            false => ending.mark.into(),
        };
        // A result that shows no outcome adds nothing to one that does.
        if ending.outcome == Outcome::Unspecified {
            for outcome in [Outcome::Succeeded, Outcome::Failed] {
                names.unless_stored(&mut result, &["result", outcome.word()]);
            }
        }
        self.events.push(result);
        if let Some(former) = ending.former_outcome {
            for event in &mut self.events[before..] {
                names.unless_stored(event, &["result", former.word()]);
            }
        }
    }

    /// Records a decision that is reported by itself, perhaps on a call that never runs.
    pub fn decide(&mut self, at: &Place, call: &Call, decision: &Decision) {
        self.run(at);
        let header =
            Header { action: event::id(&call.id), class: call.class.into(), ..at.header() };
        let names = CallNames::of(call.source(at), call, at);
        self.events.push(approval(&names, &header, decision));
    }

    /// Records a decision on the latest call with this id.
    pub fn decide_on(&mut self, at: &Place, id: &str, decision: &Decision) {
        if let Some(call) = self.calls.get(&event::id(id)) {
            let header = Header { time: at.header().time, ..call.header.clone() };
            self.events.push(approval(&call.names, &header, decision));
        }
    }

    /// Stores the results whose calls have not come, and counts them. They go on waiting, as the
    /// file may grow.
    pub fn store_strays(&mut self) -> u64 {
        for result in self.early.clone() {
            self.stray(result);
        }
        self.counts.stray + self.early.len() as u64
    }

    /// With its call on a damaged line, a result still shows that something ran. In a sound file,
    /// such as an excerpt, it is context, and also a result if another file gave the call.
    fn stray(&mut self, (id, at, mut ending): (String, Place, Ending)) {
        let from = format!("the result of {id}, a call that the file does not hold");
        let call = Call { id, ..Call::default() };
        if self.skipped.has_any() {
            let header = Header { action: call.id.clone(), ..at.header() };
            return self.end(&CallNames::of(call.source(&at), &call, &at), &header, ending);
        }
        let name = call.source(&at).derived(&["stray"]);
        self.told(name, &at, Flag::Unspecified, &from, &ending.output);
        ending.decision = None;
        self.end_if_stored(&at, &call, ending);
    }

    /// Adds the result of a call that this log has not seen, for a ledger that has the call.
    fn end_if_stored(&mut self, at: &Place, call: &Call, ending: Ending) {
        let header = Header { action: event::id(&call.id), ..at.header() };
        let name = call.source(at);
        self.end(&CallNames::of(name, call, at), &header, ending);
        if let Some(result) = self.events.last_mut() {
            result.relate(Relation::Needs, name);
        }
    }
}

/// What a call brought in from a place that anybody may write.
///
/// It is stored with the call's result or not at all, as an older result may have been erased.
fn untrusted(names: &CallNames, header: &Header, from: &str, ending: &Ending) -> Event {
    let details = context(from, &ending.output);
    let mut read = names.record(&["untrusted"], header, Kind::Context, details);
    names.unless_stored(&mut read, &["result", ending.outcome.word()]);
    read.0.header.set(Flag::Untrusted);
    read
}

fn approval(names: &CallNames, header: &Header, decision: &Decision) -> Event {
    let mut details = Details::default();
    details.note = event::name(&mut details, "note", &decision.note);
    let Event(mut draft) =
        names.record(&[decision.outcome.word()], header, Kind::Approval, details);
    draft.header.set_outcome(decision.outcome);
    draft.header.proposal = names.cited().derived(&["proposal"]).to_bytes();
    if decision.is_automatic {
        draft.header.set(Flag::Automatic);
    } else {
        // No source names the person, and the importer's key must not pass for them.
        draft.details.person = "the agent's user".into();
    }
    let mut approval = Event(draft);
    if let Some(needed) = decision.needs {
        approval.relate(Relation::Needs, needed);
    }
    approval
}
