//! The model that every format feeds: runs, what they were told, their calls and how those ended.
//! It remembers only the latest of each, so its memory does not grow with a file.

mod call_names;
mod calls;
mod pairing;
mod turns;

use std::{collections::VecDeque, num::NonZeroUsize};

use deedbook_proto::{
    stream::Draft,
    v1::{ContextDetails, Details, Flag, Kind, Outcome, RunDetails, details::Body},
};
use deedbook_query::{
    marks,
    origin::{REPOSITORY_LABEL, repository_name},
};
use lru::LruCache;

use self::{call_names::TELEMETRY, calls::KnownCall, turns::Turn};
use super::{
    ending::Ending,
    event::{self, Event, Place, TEXT_BYTES_MAX},
    name::{
        self, Name,
        Piece::{Id, Words},
    },
    skipped::Skipped,
    source::Relation,
};

/// How many of the latest reads a command cites, and how many instructions.
const CITED_MAX: usize = 6;
const RUNS_MAX: usize = 256;
const CALLS_MAX: usize = 8192;
const DIGESTS_MAX: usize = 65_536;
const THOUGHTS_MAX: usize = 64;
const STARTED_WITHOUT_GOAL: &str = "started without a goal";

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
    /// The latest thing that it read from a place that anybody may write.
    untrusted: Option<Name>,
    reasoning: Vec<String>,
    turn: Turn,
    /// What the turn is called in every run that repeats it.
    turn_name: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub calls: u64,
    pub answered: u64,
    pub undated: u64,
    pub nested: u64,
    /// Results that are no longer waiting for their calls.
    stray: u64,
    /// Calls of earlier turns that had no result by the end of theirs.
    abandoned: u64,
}

pub(super) struct Log {
    pub events: Vec<Event>,
    pub counts: Counts,
    /// The source is what an agent printed as it ran, and not its transcript.
    pub is_of_stream: bool,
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
            is_of_stream: false,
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

/// The details of a context record.
fn context(from: &str, words: &str) -> Details {
    let mut details = Details::default();
    let source = event::name(&mut details, "source", from);
    let text = event::text(&mut details, "text", words);
    details.body =
        Some(Body::Context(ContextDetails { source, text, ..ContextDetails::default() }));
    details
}

fn mark(at: &Place, name: Name) -> Event {
    let mut mark = Event::new(name, &at.header(), Kind::Context, context("", ""));
    mark.0.header.check = marks::PAIRING.into();
    mark
}

fn start_of(at: &Place, labels: &[(&str, &str)]) -> Event {
    let mut details = Details::default();
    let on_behalf_of = event::name(&mut details, "on_behalf_of", &at.person);
    details.body = Some(Body::Run(RunDetails { on_behalf_of, ..RunDetails::default() }));
    event::label(&mut details, &[("cwd", &at.cwd)]);
    event::label(&mut details, labels);
    event::label(&mut details, &at.origin);
    // A repository's address may hold a credential.
    if let Some(address) = details.labels.get_mut(REPOSITORY_LABEL) {
        *address = repository_name(address);
    }
    let mut started = Event::new(at.start_name(), &at.header(), Kind::Run, details);
    started.relate(Relation::Alias, at.run_name());
    started.0.header.set_outcome(Outcome::Started);
    if at.format == TELEMETRY {
        started.0.header.check = marks::TELEMETRY.into();
    }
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
    pub fn numbered(&mut self, name: Name) -> Name {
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
        let source = at.run_name();
        if !self.runs.contains(&source) {
            let announced = self.announced.take_if(|it| at.start_name().is_in(&it.0.header.source));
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
        self.runs.get_or_insert_mut(at.run_name(), Run::default)
    }

    /// An event that has not been sent, and so can still take what a later line tells.
    fn unsent(&mut self, source: &Name) -> Option<&mut Draft> {
        self.events.iter_mut().map(|event| &mut event.0).rfind(|it| source.is_in(&it.header.source))
    }

    /// Keeps the events that `tell` makes out of a run that the first release began.
    ///
    /// That release stored them in another form or not at all, so they could be stored twice, or
    /// bring back words that have been erased since.
    pub fn unless_run_is_old(&mut self, at: &Place, tell: impl FnOnce(&mut Self)) {
        self.run(at);
        let before = self.events.len();
        tell(self);
        for event in &mut self.events[before..] {
            event.relate(Relation::Needs, at.start_name());
        }
    }

    /// Stores an empty record, by whose name later imports know that something has been stored.
    pub fn mark(&mut self, at: &Place, name: Name) {
        self.run(at);
        self.events.push(mark(at, name));
    }

    /// Names the turn that the next prompt begins. What is said in it is stored in one run only,
    /// so that a copy in a fork cannot bring back words that have been erased.
    pub fn identify_turn(&mut self, at: &Place, name: Name) {
        self.end_turn(at);
        self.unless_run_is_old(at, |log| log.mark(at, name));
        self.run(at).turn_name = Some(name);
    }

    fn push_in_turn(&mut self, at: &Place, mut event: Event) {
        if let Some(turn) = self.run(at).turn_name {
            event.relate(Relation::InTurn, turn);
        }
        self.events.push(event);
    }

    /// Notes that a run may be about to start with no prompt. A later source then adds its goal.
    pub fn start_without_goal(&mut self, at: &Place) {
        if self.runs.contains(&at.run_name()) {
            return;
        }
        let mut mark = mark(at, at.digest(&[STARTED_WITHOUT_GOAL]));
        mark.relate(Relation::Alias, at.start_name());
        mark.relate(Relation::Alias, at.run_name());
        self.events.push(mark);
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
        let mut told = Event::new(source, &at.header(), Kind::Context, context(from, words));
        told.0.header.set(flag);
        self.push_in_turn(at, told);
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

    /// Records a prompt that no person typed. `from` says what sent it.
    pub fn machine_prompt(&mut self, at: &Place, from: &str, words: &str) {
        let source = self.numbered(at.name(&[Id("prompt"), Words(words.trim())]));
        self.begin_turn(source, at, from, words);
        if let Some(prompt) = self.unsent(&source) {
            prompt.header.set(Flag::Untrusted);
        }
    }

    /// Records a prompt, for a source that repeats its prompts and knows which are the same.
    pub fn prompt_named(&mut self, source: Name, at: &Place, words: &str) {
        let from = if at.parent_run.is_empty() { "user" } else { "parent agent" };
        self.begin_turn(source, at, from, words);
    }

    fn begin_turn(&mut self, source: Name, at: &Place, from: &str, words: &str) {
        let words = words.trim();
        if words.is_empty() || self.run(at).prompt == Some(source) {
            return;
        }
        self.end_turn(at);
        self.told(source, at, Flag::Prompt, from, words);
        let run = self.run(at);
        run.prompt = Some(source);
        run.instructions.clear();
        run.reasoning.clear();
        if !std::mem::replace(&mut run.is_goal_settled, true) {
            self.set_goal(at, words);
        }
    }

    /// Makes a prompt the goal of the run's start, unless that has been sent.
    fn set_goal(&mut self, at: &Place, words: &str) {
        // A bare slash command, such as /clear, is seldom what the session is for.
        let is_weak = |goal: &str| goal.is_empty() || goal.starts_with('/') && !goal.contains(' ');
        let turn = self.run(at).turn_name;
        let is_start = |Event(it): &Event| at.start_name().is_in(&it.header.source);
        let Some(position) = self.events.iter().position(is_start) else { return };
        let mut start = self.events[position].clone();
        let details = &mut start.0.details;
        let goal = event::text(details, "goal", words);
        match &mut details.body {
            Some(Body::Run(run)) if is_weak(&run.goal) => run.goal = goal,
            _ => return,
        }
        self.run(at).is_goal_settled = !is_weak(words);
        if let Some(turn) = turn {
            // If the prompt is a copy, the start that has no goal is stored instead.
            start.relate(Relation::InTurn, turn);
            self.events.insert(position, start.clone());
        } else {
            self.events[position] = start.clone();
        }
        if (turn.is_some() || at.format == TELEMETRY) && !is_weak(words) {
            start.0.header.source = at.digest(&["run", "goal"]).to_bytes();
            start.0.header.set_outcome(Outcome::Unspecified);
            start.relate(Relation::Needs, at.digest(&[STARTED_WITHOUT_GOAL]));
            self.push_in_turn(at, start);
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
        let run = self.run(at);
        run.reasoning.clear();
        run.turn.forget_words();
        if is_first {
            let is_start = |it: &&mut Event| at.start_name().is_in(&it.0.header.source);
            for Event(start) in self.events.iter_mut().filter(is_start) {
                start.header.model_epoch = event::id(&at.model);
            }
        }
    }

    /// The name of the prompt that the run is working on.
    pub fn latest_prompt(&self, at: &Place) -> Option<Name> {
        self.runs.peek(&at.run_name())?.prompt
    }

    /// The reasoning of the latest response.
    pub fn reasoning(&mut self, at: &Place) -> String {
        self.run(at).reasoning.join("\n\n")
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
}
