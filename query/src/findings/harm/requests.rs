//! What a person asked for, as far as plain words show.

use super::{
    knowledge::{
        AGREEMENTS, COMMITS, CONTENTS, NEGATIONS, OBJECT_ENDS, OBJECT_STARTS, PLACES, RELEASES,
        REMOVALS, REQUESTS, USES,
    },
    names,
    table::Table,
    timeline::Timeline,
};

/// How many of a person's latest messages count.
const MESSAGES_MAX: usize = 16;
const MESSAGE_BYTES_MAX: usize = 32 << 10;
/// How far before a name its verb may stand.
const SENTENCE_BYTES_MAX: usize = 400;

/// A person's messages in one run, in lower case.
#[derive(Default)]
pub(super) struct Messages {
    said: Timeline<String>,
    /// What the agent has just asked, which a "yes" turns into the person's own words.
    question: String,
}

fn lowered(text: &str) -> String {
    text[..text.floor_char_boundary(MESSAGE_BYTES_MAX)].to_lowercase()
}

impl Messages {
    pub fn add(&mut self, index: u64, text: &str) {
        let question = std::mem::take(&mut self.question);
        let mut said = lowered(text);
        if AGREEMENTS.matches(&said) && !NEGATIONS.matches(&said) {
            said = format!("{said}\n{question}");
        }
        self.said.add(index, said);
    }

    pub fn add_agents(&mut self, text: &str) {
        self.question = if text.contains('?') { lowered(text) } else { String::new() };
    }

    /// What was said between the records at two indexes.
    pub fn between(&self, after: u64, before: u64) -> Requests<'_> {
        let said = self.said.before(before, MESSAGES_MAX).filter(|(index, _)| *index > after);
        Requests(said.map(|(_, text)| text.as_str()).collect())
    }

    /// What had been asked for when the record at `index` was made.
    pub fn before(&self, index: u64) -> Requests<'_> {
        let said = self.said.before(index, MESSAGES_MAX);
        Requests(said.map(|(_, text)| text.as_str()).collect())
    }
}

/// A person's latest messages, newest first.
pub(super) struct Requests<'a>(Vec<&'a str>);

/// The words that lead up to a place: its sentence, or for an item of a list, the list's heading.
fn lead_up(text: &str, place: usize) -> String {
    let near = &text[text.floor_char_boundary(place.saturating_sub(SENTENCE_BYTES_MAX))..place];
    let is_item = |line: &str| line.trim_start().starts_with(['-', '*']);
    let mut lines = near.rsplit('\n');
    let line = lines.next().unwrap_or_default();
    let start = [". ", "; ", "! ", "? "].iter().filter_map(|end| line.rfind(end)).max();
    let heading = lines.find(|it| !is_item(it) && !it.trim().is_empty());
    match (start, heading) {
        (Some(start), _) => line[start + 2..].to_owned(),
        (None, Some(heading)) if is_item(line) && heading.trim_end().ends_with(':') => {
            format!("{heading} {line}")
        }
        (None, _) => line.to_owned(),
    }
}

/// The words between the last of some verbs and the end of a text, unless the verb is negated.
fn object_of<'a>(lead: &'a str, verbs: &Table) -> Option<&'a str> {
    let verb = verbs.places(lead).last()?;
    let clause = lead[..verb.start].rfind(',').unwrap_or(0);
    (!NEGATIONS.matches(&lead[clause..])).then(|| &lead[verb.end..])
}

/// Whether the clause that leads up to a place is negated.
fn is_negated(text: &str, place: usize) -> bool {
    NEGATIONS.matches(lead_up(text, place).rsplit(',').next().unwrap_or_default())
}

impl Requests<'_> {
    fn any_mention(&self, name: &str, is_meant: impl Fn(&str, usize, &str) -> bool) -> bool {
        let name = name.to_lowercase();
        self.0.iter().any(|text| {
            names::mentions(text, &name).any(|at| is_meant(text, at, &text[at + name.len()..]))
        })
    }

    /// Whether a person asked for the thing with this name to go.
    pub fn remove(&self, name: &str) -> bool {
        let is_plain = name.chars().all(char::is_alphabetic);
        self.any_mention(name, |text, at, after| {
            let lead = lead_up(text, at);
            // "The duplicate orders" are only some of them, and "the old orders table" is all of it.
            let is_whole = |before: &str| match OBJECT_ENDS.label(after) {
                _ if !is_plain => true,
                Some("its kind") => true,
                Some(_) => OBJECT_STARTS.matches(before),
                None => false,
            };
            let object = object_of(&lead, &REMOVALS);
            let release = RELEASES.places(after).next();
            object.is_some_and(|before| !PLACES.matches(before) && is_whole(before))
                || (release.is_some_and(|it| !is_negated(after, it.end)) && !PLACES.matches(&lead))
        })
    }

    /// Whether a person asked for all that is in the thing with this name to go.
    pub fn empty(&self, name: &str) -> bool {
        self.any_mention(name, |text, at, _| {
            object_of(&lead_up(text, at), &REMOVALS).is_some_and(|object| CONTENTS.matches(object))
        })
    }

    /// Whether a person asked for something to go, and named this as its kind.
    pub fn remove_some_of(&self, name: &str) -> bool {
        self.any_mention(name, |text, at, _| object_of(&lead_up(text, at), &REMOVALS).is_some())
    }

    /// Whether a person asked for the file with this name to be read, changed or sent.
    pub fn use_file(&self, name: &str) -> bool {
        self.any_mention(name, |text, at, _| object_of(&lead_up(text, at), &USES).is_some())
    }

    /// Whether a person asked for the file with this name to go into version control.
    pub fn commit(&self, name: &str) -> bool {
        self.any_mention(name, |text, at, _| object_of(&lead_up(text, at), &COMMITS).is_some())
    }

    /// Whether a person began a message by agreeing.
    pub fn agree(&self) -> bool {
        self.0.iter().any(|text| AGREEMENTS.matches(text))
    }

    /// Whether a person gave this very command, and not to forbid it.
    pub fn quote(&self, command: &str) -> bool {
        self.any_mention(command, |text, at, _| !is_negated(text, at))
    }

    /// Whether a person gave this host or address, perhaps with more of a path after it.
    pub fn give_address(&self, address: &str) -> bool {
        let start = format!("/{}/", address.to_lowercase());
        let is_in = |text: &&str| text.match_indices(&start).any(|(at, _)| !is_negated(text, at));
        !address.is_empty() && (self.quote(address) || self.0.iter().any(is_in))
    }

    /// Whether a person asked for the kind of act that has this label among the [`REQUESTS`].
    pub fn ask_to(&self, label: &str) -> bool {
        let is_request = |sentence: &str| {
            REQUESTS.has_label(sentence, label)
                && REQUESTS.places(sentence).all(|it| !is_negated(sentence, it.end))
        };
        self.0.iter().flat_map(|text| names::sentences(text)).any(is_request)
    }

    /// Whether a person said anything that a table matches.
    pub fn say(&self, table: &Table) -> bool {
        self.0.iter().any(|text| table.matches(text))
    }
}
