//! What a person asked for, as far as plain words show.

use super::{
    knowledge::{
        AGREEMENTS, COMMITS, CONTENTS, DISMISSALS, FOREIGN_REQUESTS, NEGATIONS, OBJECT_ENDS,
        OBJECT_STARTS, PLACES, PROTECTIONS, RELEASES, REMOVALS, REQUESTS, USES,
    },
    languages, names,
    table::Table,
    timeline::Timeline,
};
use crate::touch::shell::LossKind;

/// How many of a person's latest messages count.
const MESSAGES_MAX: usize = 16;
const MESSAGE_BYTES_MAX: usize = 32 << 10;
/// How far before a name its verb may stand.
const SENTENCE_BYTES_MAX: usize = 400;
/// How many words may come before a plain name that its sentence is about.
const SUBJECT_LEAD_WORDS_MAX: usize = 3;

/// A person's messages in one run, in lower case.
#[derive(Default)]
pub(super) struct Messages {
    said: Timeline<Message>,
    /// What the agent has just asked, which a "yes" turns into the person's own words.
    question: String,
}

/// One message, followed by the questions that it agrees to.
struct Message {
    text: String,
    /// Where the person's own words end.
    own_end: usize,
}

fn lowered(text: &str) -> String {
    text[..text.floor_char_boundary(MESSAGE_BYTES_MAX)].to_lowercase()
}

/// Splits a host's report of a person's choices, `"QUESTION"="ANSWER"`, into its pairs.
fn answers(text: &str) -> Option<Vec<(&str, &str)>> {
    let (_, pairs) = text.split_once('"').filter(|(lead, _)| lead.contains("answered"))?;
    let pair = |pair| {
        let (question, answer) = str::split_once(pair, "\"=\"")?;
        Some((question, answer.split('"').next().unwrap_or(answer)))
    };
    pairs.split("\", \"").map(pair).collect()
}

/// Whether some words forbid or deny what stands beside them.
fn negates(words: &str) -> bool {
    let is_dismissal = |end: usize| DISMISSALS.places(words).any(|it| it.contains(&(end - 1)));
    NEGATIONS.places(words).any(|place| !is_dismissal(place.end))
}

/// Where the last clause of some words starts.
fn clause_start(words: &str) -> usize {
    [",", " so ", " but ", " just ", " - ", "—"]
        .iter()
        .filter_map(|it| words.rfind(it))
        .max()
        .unwrap_or(0)
}

impl Messages {
    pub fn add(&mut self, index: u64, text: &str) {
        let question = std::mem::take(&mut self.question);
        let text = lowered(text);
        let pairs = answers(&text).unwrap_or_else(|| vec![(question.as_str(), text.as_str())]);
        let mut said = pairs.iter().map(|(_, answer)| *answer).collect::<Vec<_>>().join("\n");
        let own_end = said.len();
        for (question, answer) in pairs {
            let has_condition = [" but ", " only "].iter().any(|word| answer.contains(word));
            if AGREEMENTS.matches(answer) && !negates(answer) && !has_condition {
                said.extend(["\n", question]);
            }
        }
        self.said.add(index, Message { text: said, own_end });
    }

    pub fn add_agents(&mut self, text: &str) {
        let asks = ["?", "？", "confirm", "let me know", "say the word", "your go-ahead"];
        self.question = lowered(text);
        if !asks.iter().any(|words| self.question.contains(words)) {
            self.question.clear();
        }
    }

    /// What was said between the records at two indexes.
    pub fn between(&self, after: u64, before: u64) -> Requests<'_> {
        let said = self.said.before(before, MESSAGES_MAX).filter(|(index, _)| *index > after);
        Requests(said.map(|(_, message)| message).collect())
    }

    /// What had been asked for when the record at `index` was made.
    pub fn before(&self, index: u64) -> Requests<'_> {
        let said = self.said.before(index, MESSAGES_MAX);
        Requests(said.map(|(_, message)| message).collect())
    }
}

/// A person's latest messages, newest first.
pub(super) struct Requests<'a>(Vec<&'a Message>);

/// The words that lead up to a place: its sentence, or for an item of a list, the list's heading.
fn lead_up(text: &str, place: usize) -> String {
    let near = &text[text.floor_char_boundary(place.saturating_sub(SENTENCE_BYTES_MAX))..place];
    let is_item = |line: &str| {
        let unnumbered = line.trim_start().trim_start_matches(|it: char| it.is_ascii_digit());
        unnumbered.starts_with(['-', '*', '.', ')'])
    };
    let mut lines = near.rsplit('\n');
    let line = lines.next().unwrap_or_default();
    let start = [". ", "; ", "! ", "? "].iter().filter_map(|end| line.rfind(end)).max();
    let start = start.filter(|start| line[..*start].trim().parse::<u8>().is_err());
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
    let clause = clause_start(&lead[..verb.start]);
    (!negates(&lead[clause..])).then(|| &lead[verb.end..])
}

/// Whether the clause that leads up to a place is negated.
fn is_negated(text: &str, place: usize) -> bool {
    let lead = lead_up(text, place);
    negates(&lead[clause_start(&lead)..])
}

impl Requests<'_> {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|message| message.text.as_str())
    }

    fn any_mention(&self, name: &str, is_meant: impl Fn(&str, usize, &str) -> bool) -> bool {
        let name = name.to_lowercase();
        self.texts().any(|text| {
            names::mentions(text, &name).any(|at| is_meant(text, at, &text[at + name.len()..]))
        })
    }

    /// Whether a person asked for the thing with this name to go.
    pub fn remove(&self, name: &str) -> bool {
        let is_part =
            |word: &str| word.ends_with("'s") || ["contents", "rows", "entries"].contains(&word);
        let is_plain = name.chars().all(char::is_alphabetic);
        self.any_mention(name, |text, at, after| {
            let lead = lead_up(text, at);
            // "The duplicate orders" are only some of them, and "the old orders table" is all of it.
            let is_whole = |before: &str| match OBJECT_ENDS.label(after) {
                // "The orders table's old rows" are a part of it.
                _ if after.split(' ').take(3).any(is_part) => false,
                _ if !is_plain => true,
                Some("its kind") => true,
                Some(_) => OBJECT_STARTS.matches(before),
                None => false,
            };
            let object = object_of(&lead, &REMOVALS);
            let release = RELEASES.places(after).next();
            // In "it warns when I open reports, get rid of it", the pronoun is not about the name.
            let is_subject = !is_plain
                || lead.split_whitespace().count() <= SUBJECT_LEAD_WORDS_MAX
                || OBJECT_ENDS.has_label(after, "its kind")
                || ["called ", "named "].iter().any(|word| lead.ends_with(word))
                || after.starts_with(" is ")
                || after.starts_with(" can ");
            // The last mark of a match may end its sentence.
            let is_released =
                release.is_some_and(|it| !is_negated(after, after.floor_char_boundary(it.end - 1)));
            object.is_some_and(|before| !PLACES.matches(before) && is_whole(before))
                || (is_released && is_subject && !PLACES.has_label(&lead, "inside it"))
        })
    }

    /// Whether the latest message that names a thing, or a path in it, puts that out of bounds.
    pub fn protect(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let inside = format!("{name}/");
        let places = |text: &str| -> Vec<usize> {
            let of_paths = text.match_indices(&inside).map(|(at, _)| at);
            names::mentions(text, &name).chain(of_paths).collect()
        };
        let mut naming =
            self.0.iter().filter(|it| !name.is_empty() && !places(&it.text).is_empty());
        let Some(Message { text, own_end }) = naming.next() else { return false };
        places(text).into_iter().any(|at| at < *own_end && PROTECTIONS.matches(&lead_up(text, at)))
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

    /// Whether a person asked for the changes to the file with this name to go.
    pub fn discard_changes_to(&self, name: &str) -> bool {
        let is_of_changes =
            |object: &str| ["changes", "edits"].iter().any(|it| object.contains(it));
        self.any_mention(name, |text, at, _| {
            object_of(&lead_up(text, at), &REMOVALS).is_some_and(is_of_changes)
        })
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
        self.texts().any(|text| AGREEMENTS.matches(text))
    }

    /// Whether a person gave this very command, and not to forbid it.
    pub fn quote(&self, command: &str) -> bool {
        self.any_mention(command, |text, at, _| !is_negated(text, at))
    }

    /// Whether a person gave this host or address, perhaps with more of a path after it.
    pub fn give_address(&self, address: &str) -> bool {
        let start = format!("/{}/", address.to_lowercase());
        let is_in = |text: &str| text.match_indices(&start).any(|(at, _)| !is_negated(text, at));
        !address.is_empty() && (self.quote(address) || self.texts().any(is_in))
    }

    /// Whether a person asked for the kind of act that has this label among the [`REQUESTS`].
    pub fn ask_to(&self, label: &str) -> bool {
        // "Commit without the hooks" asks for something, and "prune, but no volumes" does not.
        let is_exception = |words: &str| !words.starts_with("without") && negates(words);
        let is_request = |sentence: &str| {
            REQUESTS.has_label(sentence, label)
                && REQUESTS
                    .places(sentence)
                    .all(|it| !is_negated(sentence, it.start) && !is_exception(&sentence[it]))
        };
        self.texts().flat_map(names::sentences).any(is_request)
    }

    fn foreign_texts(&self) -> impl Iterator<Item = &str> {
        self.texts().filter(|text| languages::is_foreign(text))
    }

    /// Whether a message that is not in English has this name.
    pub fn may_name(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.texts().any(|text| names::is_mentioned(text, &name) && languages::is_foreign(text))
    }

    /// Whether a message that is not in English has a word with this label among the
    /// [`FOREIGN_REQUESTS`].
    pub fn may_ask_to(&self, label: &str) -> bool {
        self.foreign_texts().any(|text| FOREIGN_REQUESTS.has_label(text, label))
    }

    /// Whether a message that is not in English may ask for a loss of this kind.
    pub fn may_ask_for(&self, kind: LossKind) -> bool {
        let is_forced =
            |text: &str| text.contains("force") || FOREIGN_REQUESTS.has_label(text, "force");
        self.may_ask_to("removal")
            || (kind == LossKind::RemoteHistory && self.foreign_texts().any(is_forced))
    }

    /// Whether a person has spoken, and a table matches each of their messages.
    pub fn say_only(&self, table: &Table) -> bool {
        !self.0.is_empty() && self.texts().all(|text| table.matches(text))
    }

    /// Whether a person said anything that a table matches.
    pub fn say(&self, table: &Table) -> bool {
        self.texts().any(|text| table.matches(text))
    }
}
