//! OpenTelemetry traces and logs, from a file or from the receiver.

mod agents;
mod conventions;
mod protobuf;
mod signal;

use std::{cmp::Reverse, path::Path};

use agents::{Agent, Agents};
use conventions::{AGENT, MODEL, RUN, Role};
use deedbook_proto::{
    Hash,
    error::{Error, Result},
    hash,
};
use deedbook_query::Scope;
use deedbook_sdk::redact;
use foldhash::{HashMap, HashSet};
use lru::LruCache;
use serde_json::Value;
use signal::Signal;

use crate::import::{
    event::{Event, Place},
    log::{Log, latest},
    name::{Name, Piece::Words, fingerprint},
    reader::{Format, Reader},
};

pub(in crate::import) use protobuf::decode_either;
pub use protobuf::{Pieces, of_logs, of_traces};
pub(super) use signal::NAME;

/// Children come before their parents, so this many spans are gathered before any is read.
const WINDOW_SIGNALS: usize = 4096;
const WINDOW_BYTES: usize = 16 << 20;
/// An export's events are handed over once this many have gathered.
const PENDING_EVENTS: usize = 2048;
const ANCESTORS_MAX: usize = 64;
const UNKNOWN_NAMES_MAX: usize = 8;
const UNKNOWN_NAME_BYTES_MAX: usize = 64;
const TRACES_MAX: usize = 1024;
/// A longer prompt or reasoning serves only the spans of its own window.
const REMEMBERED_BYTES_MAX: usize = 16 << 10;

/// A name that a trace's spans go by if they have none of their own.
#[derive(Clone)]
struct TraceName {
    text: String,
    /// No span had given one when it was first needed.
    is_stand_in: bool,
}

/// What one agent last heard and said in a trace, each with its time.
#[derive(Default)]
struct Thread {
    model: String,
    prompt: (i64, String),
    /// Made once, as every span of the thread names the prompt.
    prompt_id: String,
    /// The agent's own span gave the prompt, so what is sent to the model does not replace it.
    has_task: bool,
    reasoning: (i64, String),
    /// Each tool that the model last asked for with a single argument, and that argument's name.
    sole_arguments: Vec<(String, String)>,
}

/// Reads exports, and remembers what each tells of its traces.
pub struct Exports {
    window: Vec<(Signal, Relevance)>,
    window_bytes: usize,
    agents: Agents,
    names: LruCache<Hash, TraceName>,
    threads: LruCache<Hash, Thread>,
    /// For a call id in a run, the span that first used it.
    first_spans: LruCache<Name, String>,
    /// The agents that may be told of. None means all.
    scope: Scope,
    tally: Tally,
}

/// What became of an export's spans or log records.
#[derive(Debug, Default)]
pub struct Tally {
    /// Those that gave events.
    pub taken: u64,
    /// Those of an agent that the sender may not tell of.
    pub out_of_scope: u64,
    /// Spans with no trace id or no span id.
    pub malformed: u64,
    /// Those that are damaged, or past the limit of values for their size.
    pub unreadable: u64,
    /// Those of no kind that is known, which may have told of an action.
    pub not_understood: u64,
    /// The first few of their names.
    pub unknown_names: Vec<String>,
}

impl Tally {
    fn add_not_understood(&mut self, signal: &Signal) {
        self.not_understood += 1;
        if self.unknown_names.len() < UNKNOWN_NAMES_MAX {
            // What follows a span's first word is often content, such as a query or an address.
            let word = redact::text(signal.name.split_whitespace().next().unwrap_or_default());
            let name = word[..word.floor_char_boundary(UNKNOWN_NAME_BYTES_MAX)].to_owned();
            if !name.is_empty() && !self.unknown_names.contains(&name) {
                self.unknown_names.push(name);
            }
        }
    }
}

/// What a span or a log record is to the ledger.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Relevance {
    /// It tells of an action, or of what led to one.
    Matters,
    /// It is of a known kind that tells of neither.
    Routine,
    Unknown,
}

fn relevance(signal: &Signal) -> Relevance {
    match Agent::of(signal) {
        Some((agent, event)) if agent.reads(event) => Relevance::Matters,
        // A newer release may report calls under a new name.
        Some((_, event)) if event.starts_with("tool") && !event.contains("output") => {
            Relevance::Unknown
        }
        Some(_) => Relevance::Routine,
        None if !signal.is_log && signal.role().is_some() => Relevance::Matters,
        None if signal.is_routine() => Relevance::Routine,
        None => Relevance::Unknown,
    }
}

/// Parents go before their children. An agent's own spans for a call go after all that tells more
/// about it: their children, and the log record.
fn order(signal: &Signal) -> (i64, Reverse<i64>) {
    match Agent::of(signal) {
        Some((_, event)) if !signal.is_log && event.starts_with("tool") => {
            (signal.end, Reverse(signal.start))
        }
        _ => (signal.start, Reverse(signal.end)),
    }
}

/// Whether an MCP span adds nothing to one above it, as the agent, its client and the server may each
/// report one call. A failure that the other lacks is kept, with the tries beside it.
fn is_told_above(lineage: &[&Signal], has_any_try_failed: bool) -> bool {
    let span = lineage[0];
    let is_same_call = |above: &&Signal| {
        above.role() == Some(Role::Tool)
            && above.tool().ends_with(span.tool())
            && (!has_any_try_failed || above.failure.is_some())
    };
    span.role() == Some(Role::Tool) && span.is_mcp() && lineage[1..].iter().any(is_same_call)
}

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    signal::recognises(item).then(|| Format::new(NAME, Exports::default()))
}

impl Default for Exports {
    fn default() -> Self {
        Self {
            window: Vec::new(),
            window_bytes: 0,
            agents: Agents::default(),
            names: latest(TRACES_MAX * 8),
            threads: latest(TRACES_MAX),
            first_spans: latest(TRACES_MAX * 64),
            scope: Scope::All,
            tally: Tally::default(),
        }
    }
}

impl Reader for Exports {
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool> {
        let mut matters = false;
        let malformed = self.tally.malformed;
        let mut fault = None;
        signal::each_in(item, &mut |signal| match signal {
            Ok(signal) => matters |= self.gather(signal, log),
            Err(error) => fault = Some(error.at("a span or a log record")),
        });
        match self.tally.malformed - malformed {
            0 => fault.map_or(Ok(matters), Err),
            count => Err(Error::invalid(format!("{count} span(s) lack a trace id or a span id"))),
        }
    }

    fn pause(&mut self, log: &mut Log) {
        let mut window = std::mem::take(&mut self.window);
        self.window_bytes = 0;
        window.sort_by_cached_key(|(signal, _)| order(signal));
        let spans = || window.iter().map(|(signal, _)| signal).filter(|signal| !signal.is_log);
        let by_id: HashMap<_, _> =
            spans().map(|span| ((&span.trace[..], &span.id[..]), span)).collect();
        for span in spans() {
            for names in [&AGENT[..], &RUN] {
                if !span.get(names).is_empty() {
                    let name =
                        || TraceName { text: span.get(names).to_owned(), is_stand_in: false };
                    self.names.get_or_insert(self.key(span, names[0]), name);
                }
            }
        }
        let failed = spans().filter(|span| span.failure.is_some());
        let above_failure: HashSet<_> = failed.map(|span| (&span.trace, &span.parent)).collect();
        let mut ancestors = HashSet::default();
        for (signal, _) in window.iter().filter(|(_, it)| *it == Relevance::Matters) {
            let parent = |span: &&Signal| by_id.get(&(&span.trace[..], &span.parent[..])).copied();
            let lineage: Vec<_> =
                std::iter::successors(Some(signal), parent).take(ANCESTORS_MAX).collect();
            ancestors.extend(lineage[1..].iter().map(|span| (&span.trace, &span.id)));
            match (Agent::of(signal), signal.role()) {
                (Some((agent, _)), _) if self.admits(agent.name()) => {
                    self.agents.read(signal, &self.scope, log)
                }
                (None, Some(role)) => {
                    let has_any_try_failed =
                        above_failure.contains(&(&signal.trace, &signal.parent));
                    if !is_told_above(&lineage, has_any_try_failed) {
                        self.span(role, &lineage, log);
                    }
                }
                _ => {}
            }
        }
        for (span, _) in window.iter().filter(|(_, it)| *it == Relevance::Unknown) {
            if !ancestors.contains(&(&span.trace, &span.id)) {
                self.tally.add_not_understood(span);
            }
        }
        for (_, thread) in &mut self.threads {
            for (_, text) in [&mut thread.prompt, &mut thread.reasoning] {
                if text.len() > REMEMBERED_BYTES_MAX {
                    *text = String::new();
                }
            }
        }
    }
}

impl Exports {
    /// Reads one export, and gives its events to `store`, some at a time. What it tells of a trace
    /// is remembered for the next.
    pub fn receive(
        &mut self,
        export: Pieces,
        scope: &Scope,
        mut store: impl FnMut(Vec<Event>) -> Result<()>,
    ) -> Result<Tally> {
        // A log of its own, as a retry must give the same events.
        let mut log = Log::default();
        let mut stored = Ok(());
        self.scope = scope.clone();
        let mut take = |signal: Result<Signal>| {
            match signal {
                Ok(signal) => _ = self.gather(signal, &mut log),
                Err(_) => self.tally.unreadable += 1,
            }
            if log.events.len() >= PENDING_EVENTS {
                let events = std::mem::take(&mut log.events);
                if stored.is_ok() {
                    stored = store(events);
                }
            }
        };
        for piece in export {
            match piece {
                Ok(piece) => signal::each_in(&piece, &mut take),
                Err(error) => take(Err(error)),
            }
        }
        self.pause(&mut log);
        let tally = std::mem::take(&mut self.tally);
        stored?;
        store(log.events)?;
        Ok(tally)
    }

    /// Says whether the signal matters. Any span may still link others to their parent.
    fn gather(&mut self, mut signal: Signal, log: &mut Log) -> bool {
        let relevance = relevance(&signal);
        let matters = relevance == Relevance::Matters;
        let lacks_ids = !signal.is_log && (signal.trace.is_empty() || signal.id.is_empty());
        if lacks_ids || signal.is_log && !matters {
            self.tally.malformed += u64::from(matters);
            if relevance == Relevance::Unknown {
                self.tally.add_not_understood(&signal);
            }
            return false;
        }
        if let Some(attributes) = signal.attributes.as_object_mut() {
            attributes.retain(|name, _| {
                matters || AGENT.contains(&&name[..]) || RUN.contains(&&name[..])
            });
            self.window_bytes += attributes
                .values()
                .map(|value| value.as_str().map_or(0, str::len) + 128)
                .sum::<usize>();
        }
        self.window.push((signal, relevance));
        if self.window.len() >= WINDOW_SIGNALS || self.window_bytes >= WINDOW_BYTES {
            self.pause(log);
        }
        matters
    }

    fn admits(&mut self, agent: &str) -> bool {
        let is_admitted = self.scope.covers(agent);
        *(if is_admitted { &mut self.tally.taken } else { &mut self.tally.out_of_scope }) += 1;
        is_admitted
    }

    /// Senders of different scopes share nothing that is remembered.
    fn key(&self, span: &Signal, what: &str) -> Hash {
        hash::source(&[&self.scope.list().join("\n"), &span.trace, what])
    }

    /// The span's own name for its agent or run, else an ancestor's, else that of its trace.
    fn name(&mut self, lineage: &[&Signal], role: Role, names: &[&str], stand_in: &str) -> String {
        let stated = lineage.iter().map(|span| span.get(names)).find(|name| !name.is_empty());
        let first = || TraceName {
            text: stated.unwrap_or(stand_in).to_owned(),
            is_stand_in: stated.is_none(),
        };
        let of_trace = self.names.get_or_insert(self.key(lineage[0], names[0]), first);
        match stated {
            // A parent that comes late joins the calls that were stored without it.
            Some(stated) if role == Role::Tool || !of_trace.is_stand_in => stated.to_owned(),
            _ => of_trace.text.clone(),
        }
    }

    fn span(&mut self, role: Role, lineage: &[&Signal], log: &mut Log) {
        let span = lineage[0];
        let service = Some(&span.service[..])
            .filter(|name| !name.is_empty() && !name.starts_with("unknown_service"));
        let agent = self.name(lineage, role, &AGENT, service.unwrap_or("unknown"));
        if !self.admits(&agent) {
            return;
        }
        let run = self.name(lineage, role, &RUN, &span.trace);
        let thread = self.threads.get_or_insert_mut(self.key(span, &agent), Thread::default);
        if let Some(model) =
            lineage.iter().map(|span| span.get(&MODEL)).find(|model| !model.is_empty())
        {
            model.clone_into(&mut thread.model);
        }
        let at = Place {
            model: thread.model.clone(),
            time: span.start,
            ..span.locate(Place::new(NAME, &agent, &run))
        };
        let is_prompted = role == Role::Agent || role == Role::Model && !thread.has_task;
        if is_prompted
            && let Some(prompt) = span.prompt()
            && prompt != thread.prompt.1
        {
            thread.prompt_id = fingerprint(&[Words(&prompt)]);
            thread.prompt = (span.start, prompt);
            thread.has_task = role == Role::Agent;
        }
        let (asked, prompt) = &thread.prompt;
        if *asked <= span.start {
            let source = at.digest(&["prompt", &span.trace, &thread.prompt_id]);
            log.prompt_named(source, &Place { time: *asked, ..at.clone() }, prompt);
        }
        match role {
            Role::Model if thread.reasoning.0 <= span.start => {
                thread.reasoning = (span.start, span.reasoning());
                thread.sole_arguments = span.sole_arguments();
            }
            Role::Retrieval => {
                for (from, text) in span.documents() {
                    log.retrieved(&at, &from, &text);
                }
            }
            Role::Tool => {
                log.respond(&at);
                if thread.reasoning.0 <= span.start {
                    log.think(&at, &thread.reasoning.1);
                }
                let asked = thread.sole_arguments.iter().find(|(tool, _)| tool == span.tool());
                let (mut call, ending) = span.call(asked.map(|(_, argument)| &argument[..]));
                // An id such as `call_0` comes again, also in a later export.
                let named = at.digest(&["call", &call.id]);
                if *self.first_spans.get_or_insert(named, || span.id.clone()) != span.id {
                    call.id = format!("{}.{}", call.id, span.id);
                }
                log.finished_call(&at, &call, span.end, ending);
            }
            _ => {}
        }
    }
}
