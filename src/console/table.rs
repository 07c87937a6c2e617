//! Cells and tables: the few shapes that most pages are made of.

use deedbook_proto::Word;
use deedbook_query::{ContentState, Effect, Question, governance::Grade};
use jiff::Timestamp;

use super::{link::Link, text};

#[derive(Clone, Default)]
pub(super) struct Cell {
    pub text: String,
    pub link: Option<Link>,
    /// CSS classes. Never recorded text.
    pub look: String,
    pub hint: Option<&'static str>,
    /// A second, quieter line.
    pub below: Option<String>,
}

impl Cell {
    pub fn new(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn maybe(text: Option<&str>) -> Self {
        text.filter(|text| !text.is_empty()).map_or(Self::new("–").look("quiet"), Self::new)
    }

    pub fn badge(word: &str) -> Self {
        Self::toned(word, text::tone(word))
    }

    pub fn toned(text: impl ToString, tone: &'static str) -> Self {
        Self::new(text).look("badge").look(tone)
    }

    pub fn time(time: &Timestamp) -> Self {
        Self::new(text::when(time)).look("time")
    }

    pub fn count(count: u64) -> Self {
        Self::new(text::number(&count)).look(if count == 0 { "quiet" } else { "count" })
    }

    /// A count that should be zero.
    pub fn trouble(count: u64, word: &str) -> Self {
        if count == 0 {
            Self::count(0)
        } else {
            Self::toned(text::number(&count), text::tone(word))
        }
    }

    pub fn grade(grade: Grade) -> Self {
        let hint = match grade {
            Grade::Attested => "Signed by a party other than the agent",
            Grade::Claimed => "The agent's own word",
            Grade::Imported => "Unsigned at its source",
        };
        Self { hint: Some(hint), ..Self::new(grade.word()).look("grade").look(grade.word()) }
    }

    pub fn effect(effect: Effect) -> Self {
        match effect {
            Effect::Touched => Self::toned("touched", "accent"),
            Effect::Maybe => Self::toned("perhaps touched", "warn"),
            Effect::Unknown => Self::toned("outcome unknown", "warn"),
            Effect::Tried => Self::toned("only tried", "stop"),
            Effect::Planned => Self::toned("only planned", "plain"),
        }
    }

    pub fn record(index: u64) -> Self {
        Self::new(format!("#{index}")).to(Link::record(index))
    }

    /// What a record says, or why it says nothing.
    pub fn summary(summary: Option<&str>, content: ContentState, otherwise: &str) -> Self {
        match (summary, content) {
            (Some(summary), _) => Self::new(summary),
            (None, ContentState::Present) => Self::new(otherwise).look("quiet"),
            (None, state) => Self::new(format!("content {}", state.word())).look("quiet"),
        }
    }

    pub fn look(mut self, look: &'static str) -> Self {
        self.look = format!("{} {look}", self.look).trim().to_owned();
        self
    }

    pub fn to(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    pub fn below(self, text: impl Into<Option<String>>) -> Self {
        Self { below: text.into().filter(|text| !text.is_empty()), ..self }
    }
}

/// A question whose rows make a table.
pub(super) trait Listed: Question {
    const HEADINGS: &[&str];
    /// What to say when there is no row.
    const NONE: &str;

    fn cells(&self) -> Vec<Cell>;
}

pub(super) struct Table {
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<Cell>>,
    pub none: &'static str,
}

impl Table {
    pub fn of<'a, Row: Listed>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let rows = rows.into_iter().map(Row::cells).collect();
        Self { headings: Row::HEADINGS, rows, none: Row::NONE }
    }
}
