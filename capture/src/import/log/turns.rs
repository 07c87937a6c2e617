//! The end of a turn, with its closing message and its tokens, and the end of a run.

use deedbook_proto::v1::{Details, Kind, Outcome, RunDetails, details::Body};
use deedbook_query::marks;
use serde_json::Value;

use super::{Log, context};
use crate::import::{
    event::{self, Event, Place, TEXT_BYTES_MAX},
    name::{
        Name,
        Piece::{Id, Words},
    },
    source::Relation,
    usage::Usage,
};

/// What a run's current turn has yet to store.
#[derive(Default)]
pub(super) struct Turn {
    /// Where and when the latest of it happened.
    at: Option<Place>,
    /// What the latest response has told the user, unless it went on to call a tool.
    words: String,
    /// The id of the latest response, and what that has used.
    response: (String, Usage),
    /// The sum of the run's earlier responses.
    earlier: Usage,
    /// The run's totals as its source states them.
    stated: Usage,
    /// The totals that were last stored.
    stored: Usage,
}

impl Turn {
    pub fn forget_words(&mut self) {
        self.words.clear();
    }

    fn total(&self) -> Usage {
        self.earlier.plus(self.response.1).at_least(self.stated)
    }
}

impl Log {
    fn turn(&mut self, at: &Place) -> &mut Turn {
        let turn = &mut self.run(at).turn;
        turn.at = Some(at.clone());
        turn
    }

    /// Notes what a response tells the user. It is the closing message if the turn ends with it.
    pub fn say(&mut self, at: &Place, words: &str) {
        let said = &mut self.turn(at).words;
        // Some writers repeat a response's earlier blocks in each of its lines.
        if said.len() <= TEXT_BYTES_MAX && !said.contains(words.trim()) {
            said.extend(["\n", words.trim()]);
        }
    }

    /// Ends a turn with this closing message.
    pub fn close(&mut self, at: &Place, words: &str) {
        words.clone_into(&mut self.turn(at).words);
        self.end_turn(at);
    }

    /// Notes what one response has used. A later figure for the same response replaces it.
    pub fn spend(&mut self, at: &Place, response: &str, usage: Usage) {
        if usage == Usage::default() {
            return;
        }
        let is_latest = !response.is_empty() && self.run(at).turn.response.0 == response;
        let is_replay =
            !is_latest && !response.is_empty() && self.count(at.digest(&["spent", response])) > 0;
        if is_replay {
            return;
        }
        let turn = self.turn(at);
        let step = turn.total().step();
        let (_, before) = std::mem::replace(&mut turn.response, (response.to_owned(), usage));
        if !is_latest {
            turn.earlier = turn.earlier.plus(before);
        }
        self.store_usage_past(at, step);
    }

    /// Notes what the source says that the whole run has used so far.
    pub fn spent_in_all(&mut self, at: &Place, usage: Usage) {
        if usage == Usage::default() {
            return;
        }
        let turn = self.turn(at);
        let step = turn.total().step();
        turn.stated = turn.stated.at_least(usage);
        self.store_usage_past(at, step);
    }

    /// Stores what one turn of a stream has used. `in_all` is the total that the stream states then.
    pub fn spent_in_turn(&mut self, at: &Place, usage: Usage, in_all: Usage) {
        let name = at.digest(&[marks::TURN_USAGE, &in_all.to_string()]);
        let event = usage_record(at, name, "used in this turn", usage, marks::TURN_USAGE);
        self.unless_run_is_old(at, |log| log.events.push(event));
    }

    /// Stores the run's totals if they have left a step behind, so that a cap holds within a turn.
    fn store_usage_past(&mut self, at: &Place, step: usize) {
        let turn = &mut self.run(at).turn;
        let total = turn.total();
        if total.step() > step {
            turn.stored = total;
            self.unless_run_is_old(at, |log| log.store_usage(at, total));
        }
    }

    /// Notes what the source says, in dollars, that a run in which something has happened cost.
    pub fn cost_in_all(&mut self, at: &Place, dollars: &Value) {
        if let Some(run) = self.runs.get_mut(&at.run_name()) {
            run.turn.stated = run.turn.stated.at_least(Usage::default().costing(dollars));
            run.turn.at.get_or_insert_with(|| at.clone());
        }
    }

    /// Stores the closing message of the run's turn, if it has one, and the run's totals.
    pub fn end_turn(&mut self, at: &Place) {
        self.counts.abandoned = self.counts.calls - self.counts.answered;
        let turn = &mut self.run(at).turn;
        let Some(at) = turn.at.take() else { return };
        let words = std::mem::take(&mut turn.words);
        let total = turn.total();
        let has_spent = std::mem::replace(&mut turn.stored, total) != total;
        self.unless_run_is_old(&at, |log| {
            if !words.trim().is_empty() {
                log.store_closing_message(&at, words.trim());
            }
            if has_spent {
                log.store_usage(&at, total);
            }
        });
    }

    fn store_usage(&mut self, at: &Place, total: Usage) {
        let mark = if self.is_of_stream {
            marks::STREAMED_USAGE
        } else if at.is_fork {
            marks::FORK_USAGE
        } else {
            marks::USAGE
        };
        let name = at.digest(&[mark, &total.to_string()]);
        self.events.push(usage_record(at, name, "used so far", total, mark));
    }

    /// Ends every run's turn, as the source has no more for now.
    pub fn end_turns(&mut self) {
        let open = self.runs.iter().rev().filter_map(|(_, run)| run.turn.at.clone());
        for at in open.collect::<Vec<_>>() {
            self.end_turn(&at);
        }
    }

    /// Whether every call of the current turn has its result.
    pub fn is_between_calls(&self) -> bool {
        self.counts.calls - self.counts.answered <= self.counts.abandoned
    }

    /// A hook does not know the time that the transcript will give, so it is named by its words.
    fn store_closing_message(&mut self, at: &Place, words: &str) {
        let name = self.numbered(at.name(&[Id("closing"), Words(words)]));
        let details = context("closing message", words);
        let mut closing = Event::new(name, &at.header(), Kind::Context, details);
        closing.0.header.check = marks::CLOSING_MESSAGE.into();
        self.push_in_turn(at, closing);
    }

    /// Records that the person broke a turn off. That ends it as a closing message does.
    pub fn interrupt(&mut self, at: &Place) {
        let name = at.digest(&["interrupted", &at.time.to_string()]);
        let details = context("interruption", "the turn was broken off");
        let mut interruption = Event::new(name, &at.header(), Kind::Context, details);
        interruption.0.header.check = marks::CLOSING_MESSAGE.into();
        self.unless_run_is_old(at, |log| log.push_in_turn(at, interruption));
    }

    /// Records the end of a run.
    pub fn end_run(&mut self, at: &Place) {
        self.end_resumed_run(at, "");
    }

    /// The same for a run that has been resumed. A run in which nothing happened gets no record.
    pub fn end_resumed_run(&mut self, at: &Place, resumption: &str) {
        if self.runs.contains(&at.run_name()) {
            self.end_turn(at);
        }
        self.events.push(run_record(at, Outcome::Ended, resumption));
    }

    /// Records that a run goes on after its end. `resumption` tells this time from the others.
    pub fn resume_run(&mut self, at: &Place, resumption: &str) {
        self.events.push(run_record(at, Outcome::Started, resumption));
    }
}

fn run_record(at: &Place, outcome: Outcome, resumption: &str) -> Event {
    let name = at.digest(&["run", outcome.as_str_name(), resumption]);
    let details = Details { body: Some(Body::Run(RunDetails::default())), ..Details::default() };
    let mut record = Event::new(name, &at.header(), Kind::Run, details);
    record.0.header.set_outcome(outcome);
    record.relate(Relation::Needs, at.start_name());
    record
}

fn usage_record(at: &Place, name: Name, from: &str, total: Usage, mark: &str) -> Event {
    let mut details = context(from, &total.to_string());
    let [input, output] = marks::TOKEN_LABELS;
    let counts = [
        (input, total.input_tokens),
        (output, total.output_tokens),
        (marks::CACHED_TOKENS_LABEL, total.cached_tokens),
    ];
    event::label(&mut details, &counts.map(|(label, count)| (label, count.to_string())));
    let mut usage = Event::new(name, &at.header(), Kind::Context, details);
    usage.0.header.check = mark.into();
    usage.0.header.cost = total.cost_micros;
    usage
}
