//! The model that every format feeds: runs, what they were told, their calls and how those ended.
//! It remembers only the latest of each, so its memory does not grow with a file.

use std::{collections::VecDeque, num::NonZeroUsize};

use deedbook_proto::{
    Word,
    stream::Draft,
    v1::{
        CommandDetails, ContextDetails, Details, Flag, Header, Kind, Outcome, ProposalDetails,
        ResultDetails, RunDetails, Verb, details::Body,
    },
};
use itertools::Itertools;
use lru::LruCache;

use super::{
    call::Call,
    ending::{Decision, Ending},
    event::{self, Event, Place, TEXT_BYTES_MAX},
    name::{
        self, Name,
        Piece::{Id, Words},
    },
    skipped::Skipped,
};

/// How many of the latest reads a command cites, and how many instructions.
const CITED_MAX: usize = 6;
const RUNS_MAX: usize = 256;
const CALLS_MAX: usize = 8192;
const DIGESTS_MAX: usize = 65_536;
const EARLY_RESULTS_MAX: usize = 64;
const THOUGHTS_MAX: usize = 64;

/// A map that drops what was used longest ago, and takes memory only as it fills.
pub(super) fn latest<K: std::hash::Hash + Eq, V>(most: usize) -> LruCache<K, V> {
    let mut map = LruCache::unbounded();
    map.resize(NonZeroUsize::new(most).unwrap_or(NonZeroUsize::MIN));
    map
}

/// What led up to the next call of one run.
#[derive(Default)]
struct Run {
    /// Its start has a goal, or is sent and can take none.
    is_goal_settled: bool,
    prompt: Option<Name>,
    compaction: Option<Name>,
    instructions: VecDeque<Name>,
    recent_reads: VecDeque<Name>,
    reasoning: Vec<String>,
}

struct KnownCall {
    source: Name,
    run: Name,
    header: Header,
    informs: bool,
    file: Option<Name>,
    is_answered: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub calls: u64,
    pub answered: u64,
    pub undated: u64,
    pub nested: u64,
    /// Results that are no longer waiting for their calls.
    stray: u64,
}

pub(super) struct Log {
    pub events: Vec<Event>,
    pub counts: Counts,
    skipped: Skipped,
    runs: LruCache<Name, Run>,
    /// The start of a run in which nothing has happened yet.
    announced: Option<Event>,
    /// The latest call with each id.
    calls: LruCache<String, KnownCall>,
    /// Files that were read or written, with the last call that read each.
    files: LruCache<Name, Option<Name>>,
    /// How often each digest has come.
    seen: LruCache<Name, u32>,
    /// Results whose calls have not come yet.
    early: VecDeque<(String, Place, Ending)>,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            counts: Counts::default(),
            skipped: Skipped::default(),
            runs: latest(RUNS_MAX),
            announced: None,
            calls: latest(CALLS_MAX),
            files: latest(CALLS_MAX),
            seen: latest(DIGESTS_MAX),
            early: VecDeque::new(),
        }
    }
}

fn keep_latest(sources: &mut VecDeque<Name>, source: Name) {
    if sources.len() == CITED_MAX {
        sources.pop_front();
    }
    sources.push_back(source);
}

fn start_of(at: &Place, labels: &[(&str, &str)]) -> Event {
    let mut details =
        Details { body: Some(Body::Run(RunDetails::default())), ..Details::default() };
    event::label(&mut details, &[("cwd", &at.cwd)]);
    event::label(&mut details, labels);
    let mut started = Event::new(at.digest(&["run"]), &at.header(), Kind::Run, details);
    started.0.header.set_outcome(Outcome::Started);
    started
}

impl Log {
    /// How often this digest has come before.
    pub fn count(&mut self, digest: Name) -> u32 {
        let count = self.seen.get_or_insert_mut(digest, || 0);
        *count = count.saturating_add(1);
        *count - 1
    }

    /// The same name the first time, and another for each time after.
    fn numbered(&mut self, name: Name) -> Name {
        // Each digest is counted by itself, as texts may agree under one scheme and not the other.
        let mut number = |digest| match self.count(Name { current: digest, former: digest }) {
            0 => digest,
            earlier => name::derived(&digest, &[&earlier.to_string()]),
        };
        let current = number(name.current);
        let former = if name.former == name.current { current } else { number(name.former) };
        Name { current, former }
    }

    /// Starts the run, unless it has started. Anything else that happens in a run does so too.
    pub fn start(&mut self, at: &Place, labels: &[(&str, &str)]) {
        let source = at.digest(&["run"]);
        if !self.runs.contains(&source) {
            let announced = self.announced.take_if(|start| source.is_in(&start.0.header.source));
            let Event(mut start) = announced.unwrap_or_else(|| start_of(at, labels));
            start.header.model_epoch = event::id(&at.model);
            self.events.push(Event(start));
            self.runs.put(source, Run::default());
            self.skipped.add_run(at, &mut self.events);
        }
        self.skipped.note_time(at.time);
    }

    /// Notes a run's header, which may be written long before the first prompt. The run's start
    /// waits, so that it can still take that prompt as its goal.
    pub fn announce(&mut self, at: &Place, labels: &[(&str, &str)]) {
        self.announced = Some(start_of(at, labels));
    }

    fn run(&mut self, at: &Place) -> &mut Run {
        self.start(at, &[]);
        self.runs.get_or_insert_mut(at.digest(&["run"]), Run::default)
    }

    /// An event that has not been sent, and so can still take what a later line tells.
    fn unsent(&mut self, source: &Name) -> Option<&mut Draft> {
        self.events.iter_mut().map(|event| &mut event.0).rfind(|it| source.is_in(&it.header.source))
    }

    /// Records that a line could not be read, and so may have held a call.
    pub fn skip_line(&mut self, cause: String, text: &str) {
        self.skipped.add_line(cause, text, &mut self.events);
    }

    /// Records the skipped lines of a file that has shown no run.
    pub fn store_skipped(&mut self, format: &'static str) {
        self.skipped.store_without_run(format, &mut self.events);
    }

    /// Marks a part of the source as unread: what came before it may not have led to what follows.
    pub fn skip(&mut self) {
        for (_, run) in &mut self.runs {
            *run = Run::default();
        }
    }

    fn told(&mut self, source: Name, at: &Place, flag: Flag, from: &str, words: &str) -> Name {
        self.run(at);
        let mut details = Details::default();
        let from = event::name(&mut details, "source", from);
        let text = event::text(&mut details, "text", words);
        details.body =
            Some(Body::Context(ContextDetails { source: from, text, ..ContextDetails::default() }));
        let mut told = Event::new(source, &at.header(), Kind::Context, details);
        told.0.header.set(flag);
        self.events.push(told);
        source
    }

    fn tell(&mut self, at: &Place, flag: Flag, from: &str, words: &str) -> Name {
        let source = at.name(&[Id("context"), Words(from), Words(words), Id(&at.time.to_string())]);
        let source = if at.time == 0 { self.numbered(source) } else { source };
        self.told(source, at, flag, from, words)
    }

    /// A hook does not know the time that the transcript will give, so a prompt is named by its words.
    pub fn prompt(&mut self, at: &Place, words: &str) {
        let source = self.numbered(at.name(&[Id("prompt"), Words(words.trim())]));
        self.prompt_named(source, at, words);
    }

    /// Records a prompt, for a source that repeats its prompts and knows which are the same.
    pub fn prompt_named(&mut self, source: Name, at: &Place, words: &str) {
        let words = words.trim();
        if words.is_empty() || self.run(at).prompt == Some(source) {
            return;
        }
        let from = if at.parent_run.is_empty() { "user" } else { "parent agent" };
        self.told(source, at, Flag::Prompt, from, words);
        let run = self.run(at);
        run.prompt = Some(source);
        run.instructions.clear();
        run.reasoning.clear();
        // A bare slash command, such as /clear, is seldom what the session is for.
        let is_weak = |goal: &str| goal.is_empty() || goal.starts_with('/') && !goal.contains(' ');
        if !std::mem::replace(&mut run.is_goal_settled, true)
            && let Some(Draft { details, .. }) = self.unsent(&at.digest(&["run"]))
            && let Some(Body::Run(mut run)) = details.body.take()
        {
            if is_weak(&run.goal) {
                run.goal = event::text(details, "goal", words);
            }
            details.body = Some(Body::Run(run));
            self.run(at).is_goal_settled = !is_weak(words);
        }
    }

    /// Records what the agent was told besides the prompt. It holds until the next prompt.
    pub fn instruct(&mut self, at: &Place, flag: Flag, from: &str, words: &str) {
        if !words.is_empty() {
            let source = self.tell(at, flag, from, words);
            keep_latest(&mut self.run(at).instructions, source);
        }
    }

    /// Records something that reached the agent by no call of its own.
    pub fn retrieved(&mut self, at: &Place, from: &str, words: &str) {
        let source = self.tell(at, Flag::Unspecified, from, words);
        keep_latest(&mut self.run(at).recent_reads, source);
    }

    /// Records that the agent's context was cut down to a summary.
    pub fn compaction(&mut self, at: &Place, summary: &str) {
        let source = self.tell(at, Flag::Compaction, "compaction", summary);
        let run = self.run(at);
        run.compaction = Some(source);
        run.recent_reads.clear();
    }

    /// Begins another response of the model, so its earlier reasoning explains no further call.
    pub fn respond(&mut self, at: &Place) {
        let is_first = !at.model.is_empty() && self.count(at.digest(&["response"])) == 0;
        self.run(at).reasoning.clear();
        if is_first && let Some(started) = self.unsent(&at.digest(&["run"])) {
            started.header.model_epoch = event::id(&at.model);
        }
    }

    /// Adds to the reasoning of the response's calls.
    pub fn think(&mut self, at: &Place, words: &str) {
        let words = words.trim();
        let reasoning = &mut self.run(at).reasoning;
        // Some writers repeat a response's earlier blocks in each of its lines.
        if !words.is_empty() && reasoning.iter().all(|known| known != words) {
            let held: usize = reasoning.iter().map(String::len).sum();
            if reasoning.len() == THOUGHTS_MAX || held > TEXT_BYTES_MAX {
                reasoning.remove(0);
            }
            reasoning.push(words.to_owned());
        }
    }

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
        let action = match self.count(at.digest(&["action", &id])) {
            0 => id.clone(),
            earlier => event::id(&format!("{id}.{}", earlier + 1)),
        };
        let mut header = Header { action, class: call.class.into(), ..at.header() };
        let file = call.resources.first().map(|(name, _)| at.digest(&["file", name]));
        let earlier_read = file.and_then(|file| *self.files.get(&file)?);
        let run = self.run(at);
        let context = run
            .prompt
            .iter()
            .chain(&run.instructions)
            .chain(&run.compaction)
            .chain(&earlier_read)
            .chain(&run.recent_reads);
        let context = context.unique().map(|name| name.to_bytes()).collect();
        let rationale = run.reasoning.join("\n\n");
        let proposal = source.derived(&["proposal"]);
        if !rationale.is_empty() {
            let mut details = Details::default();
            let rationale = event::text(&mut details, "rationale", &rationale);
            details.body =
                Some(Body::Proposal(ProposalDetails { rationale, ..ProposalDetails::default() }));
            self.events.push(Event::new(proposal, &header, Kind::Proposal, details));
        }
        let (step, mut details) = call.describe(at);
        if at.is_time_borrowed && header.time != 0 {
            event::label(&mut details, &[deedbook_query::index::BORROWED_TIME]);
        }
        details.body =
            Some(Body::Command(CommandDetails { step: Some(step), ..CommandDetails::default() }));
        let mut command = Event::new(source, &header, Kind::Command, details);
        command.0.header.context = context;
        if !rationale.is_empty() {
            command.0.header.proposal = proposal.to_bytes();
        }
        self.events.push(command);
        self.counts.calls += 1;
        self.counts.undated += u64::from(header.time == 0 || at.is_time_borrowed);
        header.model_epoch.clear();
        let run = at.digest(&["run"]);
        let informs = call.informs();
        self.calls
            .put(id.clone(), KnownCall { source, run, header, informs, file, is_answered: false });
        if let Some(position) = self.early.iter().position(|(early, ..)| *early == id)
            && let Some((_, at, ending)) = self.early.remove(position)
        {
            self.result(&at, &id, ending);
        }
        true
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
            if !id.is_empty() {
                self.early.push_back((id, at.clone(), ending));
            }
            if self.early.len() > EARLY_RESULTS_MAX
                && let Some(oldest) = self.early.pop_front()
            {
                self.counts.stray += 1;
                self.stray(oldest);
            }
            return;
        };
        self.counts.answered += u64::from(!std::mem::replace(&mut call.is_answered, true));
        let source = call.source;
        let header = Header { time: at.header().time, ..call.header.clone() };
        if let (Some(run), Outcome::Succeeded | Outcome::Unspecified) =
            (self.runs.get_mut(&call.run), ending.outcome)
        {
            match (call.file, &header.class[..]) {
                (Some(file), "read") => drop(self.files.put(file, Some(source))),
                (Some(file), "edit") => drop(self.files.get_or_insert(file, || None)),
                _ => {}
            }
            if call.informs && !run.recent_reads.contains(&source) {
                keep_latest(&mut run.recent_reads, source);
            }
        }
        if let Some(verb @ (Verb::Create | Verb::Update)) = ending.verb
            && let Some(command) = self.unsent(&source)
        {
            for file in &mut command.details.resources {
                file.set_verb(verb);
            }
        }
        self.end(&source, &header, ending);
    }

    /// Adds a result. A call has one for each outcome, whoever tells of it and in whichever words.
    fn end(&mut self, call: &Name, header: &Header, ending: Ending) {
        if let Some(decision) = &ending.decision {
            self.approval(call, header, decision);
        }
        let mut details = Details::default();
        let output = event::text(&mut details, "output", &ending.output);
        event::label(&mut details, &ending.labels);
        details.body = Some(Body::Result(ResultDetails { exit_code: ending.exit_code, output }));
        let source = call.derived(&["result", ending.outcome.word()]);
        let mut result = Event::new(source, header, Kind::Result, details);
        result.0.header.set_outcome(ending.outcome);
        if ending.was_blocked() {
            result.0.header.check = deedbook_query::gate::ENFORCE_CHECK.into();
        }
        self.events.push(result);
    }

    fn approval(&mut self, call: &Name, header: &Header, decision: &Decision) {
        let mut details = Details::default();
        details.note = event::name(&mut details, "note", &decision.note);
        let source = call.derived(&[decision.outcome.word()]);
        let Event(mut draft) = Event::new(source, header, Kind::Approval, details);
        draft.header.set_outcome(decision.outcome);
        draft.header.proposal = call.derived(&["proposal"]).to_bytes();
        if decision.is_automatic {
            draft.header.set(Flag::Automatic);
        } else {
            // No source names the person, and the importer's key must not pass for them.
            draft.details.person = "the agent's user".into();
        }
        self.events.push(Event(draft));
    }

    /// Records a decision that is reported by itself, perhaps on a call that never runs.
    pub fn decide(&mut self, at: &Place, call: &Call, decision: &Decision) {
        self.run(at);
        let header =
            Header { action: event::id(&call.id), class: call.class.into(), ..at.header() };
        self.approval(&call.source(at), &header, decision);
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
        let header = Header { action: id.clone(), ..at.header() };
        let from = format!("the result of {id}, a call that the file does not hold");
        let call = Call { id, ..Call::default() }.source(&at);
        if self.skipped.has_any() {
            return self.end(&call, &header, ending);
        }
        self.told(call.derived(&["stray"]), &at, Flag::Unspecified, &from, &ending.output);
        ending.decision = None;
        self.end(&call, &Header { context: vec![call.to_bytes()], ..header }, ending);
    }
}
