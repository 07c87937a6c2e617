//! Whether an answer is whole: what it may be missing, and why.

use std::borrow::Cow;

use deedbook_proto::Word;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// Why an answer may be missing something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// Part of the ledger cannot be read.
    Damage,
    /// A bundle leaves out content that bears on the question.
    Withheld,
    /// The ledger has lost history, and withholds content that may have been erased in it.
    Unreconciled,
    /// Content was erased.
    Erased,
    /// A text was too long, and was cut when it was recorded.
    CutText,
    /// An importer skipped a line, or a hook could keep only an event's ids.
    SkippedInput,
    /// A command could not be read in full.
    OpaqueCommand,
    /// An imported call has no time of its own.
    Undated,
    /// The records do not hold what a check needs.
    Unchecked,
    /// Records never reached the ledger, or lie outside the reader's scope.
    AbsentRecords,
    /// The answer stops at one of its own limits.
    Limit,
    /// A cause that a later release gave, and this one does not know.
    #[serde(other)]
    Other,
}

impl Word for Cause {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Damage, "damage"),
        (Self::Withheld, "withheld"),
        (Self::Unreconciled, "unreconciled"),
        (Self::Erased, "erased"),
        (Self::CutText, "cut-text"),
        (Self::SkippedInput, "skipped-input"),
        (Self::OpaqueCommand, "opaque-command"),
        (Self::Undated, "undated"),
        (Self::Unchecked, "unchecked"),
        (Self::AbsentRecords, "absent-records"),
        (Self::Limit, "limit"),
        (Self::Other, "other"),
    ];
}

impl Cause {
    /// Whether the ledger holds, or should hold, what the answer could not look at.
    fn is_inconclusive(self) -> bool {
        matches!(self, Self::Damage | Self::Withheld | Self::Unreconciled)
    }
}

/// One thing that an answer may be missing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Gap {
    /// Why it is missing.
    pub cause: Cause,
    /// What is missing, as a sentence for people.
    pub message: String,
    /// Whether this gap makes the answer inconclusive: neither a "yes" nor a "no".
    pub inconclusive: bool,
}

impl Gap {
    pub(crate) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), inconclusive: cause.is_inconclusive() }
    }

    /// For erased content that may have been a match, which makes the answer inconclusive.
    pub(crate) fn hidden_by_erasure(message: impl Into<String>) -> Self {
        Self { inconclusive: true, ..Self::new(Cause::Erased, message) }
    }
}

/// What an answer may be missing and why, with any other notes for its reader.
///
/// Every surface shows this value, and derives its exit status or its refusal from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Fields", into = "Fields")]
pub struct Completeness {
    gaps: Vec<Gap>,
    /// Sentences that tell of no gap, such as where else to look.
    hints: Vec<String>,
}

impl Completeness {
    /// For work that met this damage and no other gap.
    pub fn of_damage(damage: impl IntoIterator<Item = String>) -> Self {
        let mut completeness = Self::default();
        completeness.add_all(Cause::Damage, damage);
        completeness
    }

    /// Whether nothing is known to be missing.
    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Whether the answer can be acted on. If not, rows may be missing or wrong, and a command
    /// exits with status 3.
    pub fn is_conclusive(&self) -> bool {
        self.gaps.iter().all(|gap| !gap.inconclusive)
    }

    /// What may be missing.
    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// Whether any gap has this cause.
    pub fn has(&self, cause: Cause) -> bool {
        self.gaps.iter().any(|gap| gap.cause == cause)
    }

    /// One sentence for each place that could not be read.
    pub fn damage(&self) -> Vec<String> {
        let damage = self.gaps.iter().filter(|gap| gap.cause == Cause::Damage);
        damage.map(|gap| gap.message.clone()).collect()
    }

    /// Every sentence other than those of damage.
    pub fn notes(&self) -> Vec<String> {
        let others = self.gaps.iter().filter(|gap| gap.cause != Cause::Damage);
        self.hints.iter().chain(others.map(|gap| &gap.message)).cloned().collect()
    }

    /// What to say in place of "nothing found", unless the answer is conclusive.
    pub fn cannot_tell(&self) -> Option<&'static str> {
        if self.has(Cause::Damage) {
            Some("Cannot tell: part of the ledger cannot be read.")
        } else if self.has(Cause::Unreconciled) {
            Some("Cannot tell: this ledger withholds content until it is reconciled.")
        } else if self.has(Cause::Withheld) {
            Some("Cannot tell: this bundle withholds content that bears on it.")
        } else if self.gaps.iter().any(|gap| gap.cause == Cause::Erased && gap.inconclusive) {
            Some("Cannot tell: erased content may have matched.")
        } else if !self.is_conclusive() {
            Some("Cannot tell: see the notes.")
        } else {
            None
        }
    }

    /// Adds a note that tells of no gap, unless it is there already.
    pub fn hint(&mut self, message: impl Into<String>) {
        let message = message.into();
        if !self.hints.contains(&message) {
            self.hints.push(message);
        }
    }

    /// Adds what another page or another answer may be missing. Nothing is listed twice.
    pub fn merge(&mut self, other: Self) {
        self.extend(other.gaps);
        for hint in other.hints {
            self.hint(hint);
        }
    }

    /// Only the damage, for an answer that serves as background to another.
    pub fn only_damage(&self) -> Self {
        Self::of_damage(self.damage())
    }

    pub(crate) fn add(&mut self, cause: Cause, message: impl Into<String>) {
        self.extend([Gap::new(cause, message)]);
    }

    pub(crate) fn add_all(&mut self, cause: Cause, messages: impl IntoIterator<Item = String>) {
        self.extend(messages.into_iter().map(|message| Gap::new(cause, message)));
    }

    pub(crate) fn extend(&mut self, gaps: impl IntoIterator<Item = Gap>) {
        for gap in gaps {
            if !self.gaps.contains(&gap) {
                self.gaps.push(gap);
            }
        }
    }
}

/// The fields that a page has in JSON. A server of the first release sends only the first two.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Fields {
    /// Sentences for people: hints, and every gap other than damage.
    notes: Vec<String>,
    /// What could not be read. If there is any, rows may be missing or wrong.
    damage: Vec<String>,
    /// What this page may be missing, and why. It is whole if there are none.
    #[serde(default)]
    gaps: Vec<Gap>,
}

impl From<Completeness> for Fields {
    fn from(completeness: Completeness) -> Self {
        Self { notes: completeness.notes(), damage: completeness.damage(), gaps: completeness.gaps }
    }
}

impl From<Fields> for Completeness {
    fn from(Fields { mut notes, damage, gaps }: Fields) -> Self {
        notes.retain(|note| gaps.iter().all(|gap| gap.message != *note));
        let mut completeness = Self { gaps, hints: notes };
        completeness.add_all(Cause::Damage, damage);
        completeness
    }
}

impl JsonSchema for Completeness {
    fn schema_name() -> Cow<'static, str> {
        "Completeness".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Fields::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_damage_and_withheld_content_make_an_answer_inconclusive() {
        for (cause, word) in Cause::WORDS {
            let mut completeness = Completeness::default();
            completeness.hint("look elsewhere");
            assert!(completeness.is_whole());
            completeness.add(*cause, "something");
            assert!(!completeness.is_whole());
            let is_inconclusive = ["damage", "withheld", "unreconciled"].contains(word);
            assert_eq!(completeness.is_conclusive(), !is_inconclusive, "{word}");
            assert_eq!(completeness.cannot_tell().is_some(), is_inconclusive, "{word}");
            assert_eq!(json!(cause), *word);
        }
    }

    #[test]
    fn json_keeps_notes_and_damage_and_reads_back_the_same() {
        let mut completeness = Completeness::of_damage(["torn".to_owned()]);
        completeness.add(Cause::Erased, "gone");
        completeness.hint("try this");
        completeness.merge(completeness.clone());
        let json = json!(completeness);
        assert_eq!(json["notes"], json!(["try this", "gone"]));
        assert_eq!(json["damage"], json!(["torn"]));
        assert_eq!(serde_json::from_value::<Completeness>(json).unwrap(), completeness);
    }

    #[test]
    fn servers_of_other_releases_can_make_an_answer_inconclusive() {
        let gap = json!({"cause": "new", "message": "m", "inconclusive": true});
        for json in [
            json!({"notes": [], "damage": ["torn"]}),
            json!({"notes": ["m"], "damage": [], "gaps": [gap]}),
        ] {
            assert!(!serde_json::from_value::<Completeness>(json).unwrap().is_conclusive());
        }
    }
}
