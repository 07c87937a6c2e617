//! Records of what an importer could not take, by which later answers know that they may lack it.

use std::{borrow::Cow, collections::VecDeque};

use deedbook_proto::v1::{ContextDetails, Details, Header, Kind, details::Body};
use deedbook_query::index::SKIPPED_INPUT;
use deedbook_sdk::redact;
use serde_json::Value;

use super::{
    event::{self, Event, Place},
    name::{
        Name,
        Piece::{Id, Words},
    },
};

/// How many of one file's skipped lines are stored with their text.
const LINES_MAX: usize = 20;
const RUNS_MAX: usize = 4096;

/// The lines of one file that could not be read.
///
/// A line is stored in the run that began last. It may belong to any other run of the file, so each
/// of those gets a record too.
#[derive(Default)]
pub(super) struct Skipped {
    count: usize,
    /// Causes and texts from before the first run.
    waiting: Vec<(String, String)>,
    latest_run: Option<Place>,
    /// Earlier runs, until a line is skipped.
    sound_runs: VecDeque<Place>,
}

impl Skipped {
    pub fn has_any(&self) -> bool {
        self.count > 0
    }

    pub fn note_time(&mut self, time: i64) {
        if let Some(run) = &mut self.latest_run {
            run.time = time;
        }
    }

    pub fn add_run(&mut self, at: &Place, events: &mut Vec<Event>) {
        if self.has_any() && self.waiting.is_empty() {
            events.push(of_file(at));
        }
        events.extend(self.waiting.drain(..).map(|(cause, text)| of_line(at, &cause, &text)));
        if let Some(earlier) = self.latest_run.replace(at.clone())
            && !self.has_any()
        {
            if self.sound_runs.len() == RUNS_MAX {
                self.sound_runs.pop_front();
            }
            self.sound_runs.push_back(earlier);
        }
    }

    pub fn add_line(&mut self, cause: String, text: &str, events: &mut Vec<Event>) {
        self.count += 1;
        events.extend(self.sound_runs.drain(..).map(|at| of_file(&at)));
        match &self.latest_run {
            _ if self.count > LINES_MAX => {}
            Some(at) => events.push(of_line(at, &cause, text)),
            None => self.waiting.push((cause, text.to_owned())),
        }
    }

    /// Records the lines of a file that has shown no run, without their text. Nothing ties them to
    /// the mended file, so that would bring back what was erased of them.
    pub fn store_without_run(&mut self, format: &'static str, events: &mut Vec<Event>) {
        let at = Place::new(format, format, "");
        for (cause, text) in self.waiting.drain(..) {
            events.push(record(name_of(&at, &text), &at.header(), &describe(&cause), ""));
        }
    }
}

fn name_of(at: &Place, text: &str) -> Name {
    at.name(&[Id("skipped"), Words(text)])
}

fn describe(cause: &str) -> String {
    format!("input that could not be imported, {cause}")
}

fn of_line(at: &Place, cause: &str, text: &str) -> Event {
    record(name_of(at, text), &at.header(), &describe(cause), &redact_strings(text))
}

/// Redacts what lies between each two quotes of damaged JSON, with its escapes undone. Many rules
/// go by lines and tabs, and would miss a secret as it is spelled there.
fn redact_strings(json: &str) -> String {
    let mut redacted = String::with_capacity(json.len());
    let mut start = 0;
    let mut plain = String::new();
    let mut characters = json.char_indices().chain([(json.len(), '"')]);
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' if at + 1 < json.len() => match characters.next() {
                Some((_, 'n')) => plain.push('\n'),
                Some((_, 'r')) => plain.push('\r'),
                Some((_, 't')) => plain.push('\t'),
                Some((_, same @ ('"' | '\\' | '/'))) => plain.push(same),
                Some((_, other)) => plain.extend(['\\', other]),
                None => {}
            },
            '"' => {
                match redact::json(&plain) {
                    Cow::Borrowed(_) => redacted.push_str(&json[start..at]),
                    Cow::Owned(changed) => {
                        let quoted = Value::from(changed).to_string();
                        redacted.push_str(&quoted[1..quoted.len() - 1]);
                    }
                }
                redacted.push_str(json.get(at..=at).unwrap_or_default());
                start = at + 1;
                plain.clear();
            }
            _ => plain.push(character),
        }
    }
    redacted
}

fn of_file(at: &Place) -> Event {
    let from = "a line of this run's file could not be imported, and may belong to it";
    record(at.digest(&["skipped in its file"]), &at.header(), from, "")
}

/// Makes the context record that stands for skipped input.
pub(super) fn record(name: Name, ids: &Header, from: &str, text: &str) -> Event {
    let mut details = Details::default();
    let source = event::name(&mut details, "source", from);
    let text = event::text(&mut details, "text", text);
    details.body =
        Some(Body::Context(ContextDetails { source, text, ..ContextDetails::default() }));
    let header = Header { check: SKIPPED_INPUT.into(), ..ids.clone() };
    Event::new(name, &header, Kind::Context, details)
}
