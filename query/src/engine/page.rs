//! Questions, answers and the cursors between them.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    engine::{
        action::Action,
        filter::Filter,
        parameters::Parameters,
        query::{Query, required},
        snapshot::Snapshot,
        view::View,
    },
    error::QueryError,
};

/// One page of an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Row}Page")]
#[non_exhaustive]
pub struct Answer<Row> {
    pub rows: Vec<Row>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
    /// How many records the ledger had. Every page of one answer sees the same records.
    pub ledger_size: u64,
    /// What the records themselves cannot tell.
    pub notes: Vec<String>,
    /// What could not be read. If there is any, rows may be missing or wrong.
    pub damage: Vec<String>,
    /// The question is about content that a bundle withholds, so an empty answer is not a "no".
    /// A ledger withholds nothing, so this never travels over HTTP.
    #[serde(skip)]
    pub is_partial: bool,
}

/// Who asks, and when.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub snapshot: &'a dyn Snapshot,
    /// The agents that the reader may see. None means all.
    pub agents: &'a [String],
    /// Microseconds since 1970.
    pub now: i64,
}

/// A row type, and the question that it answers.
pub trait Question: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// Its command, and its route under `/v1/`.
    const NAME: &'static str;
    /// What it answers, in a few words.
    const SUMMARY: &'static str;
    /// The parameters that it takes.
    const PARAMETERS: Parameters;
    /// Whether every page costs as much as the whole answer, so that large pages are best.
    const IS_AGGREGATE: bool = false;
    /// Whether one page may have to read the whole ledger.
    const IS_LONG: bool = Self::IS_AGGREGATE;

    /// Computes the rows of a page that [`Question::answer`] has opened. Other crates cannot name
    /// `Page`, so they can neither call nor implement this.
    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError>;

    /// Answers with one page.
    fn answer(reader: Reader, query: &Query) -> Result<Answer<Self>, QueryError> {
        Self::compute(Page::open(reader, query)?, query)
    }
}

/// The state of one page while it is being answered.
pub struct Page<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) view: View<'a>,
    pub(crate) filter: Filter,
    /// A record index or a row number: each question uses one or the other.
    pub(crate) start: u64,
    pub(crate) limit: usize,
    pub(crate) notes: Vec<String>,
    pub(crate) now: i64,
    /// How many rows at `start` the earlier pages gave.
    skip: u64,
}

/// The rows of one page, where a position may yield several. Positions must not decrease.
pub(crate) struct Rows<Row> {
    rows: Vec<Row>,
    limit: usize,
    start: (u64, u64),
    latest: Option<(u64, u64)>,
    is_full: bool,
}

impl<Row> Rows<Row> {
    pub fn offer(&mut self, position: u64, rows: impl IntoIterator<Item = Row>) -> ControlFlow<()> {
        for row in rows {
            if self.is_full {
                break;
            }
            let before = self.latest.filter(|(latest, _)| *latest == position);
            let place = (position, before.map_or(0, |(_, nth)| nth + 1));
            (self.latest, self.is_full) = (Some(place), self.rows.len() == self.limit);
            if place >= self.start && !self.is_full {
                self.rows.push(row);
            }
        }
        if self.is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl<'a> Page<'a> {
    pub(crate) fn open(reader: Reader<'a>, query: &Query) -> Result<Self, QueryError> {
        let bad = |message: &str| QueryError::BadQuery(message.to_owned());
        // A cursor pins the size and the time, so that neither arrivals nor `since=2h` move rows.
        let [size, now, start, skip] = match &query.cursor {
            Some(cursor) => parse_cursor(cursor)
                .ok_or_else(|| bad("the cursor is not one that this ledger gave out"))?,
            None => [reader.snapshot.size(), reader.now as u64, 0, 0],
        };
        let now = now as i64;
        if size > reader.snapshot.size() {
            return Err(bad("the cursor is for a larger ledger than this one"));
        }
        if query.limit == Some(0) {
            return Err(bad("limit must be at least 1"));
        }
        Ok(Self {
            reader,
            view: View::new(reader.snapshot, reader.agents).at(size),
            filter: Filter::new(query, now)?,
            start,
            limit: query.limit.unwrap_or(usize::MAX),
            notes: Vec::new(),
            now,
            skip,
        })
    }

    /// Refuses a reader who is limited to some agents, for an answer that names others.
    pub(crate) fn require_all_agents(&self) -> Result<(), QueryError> {
        if self.reader.agents.is_empty() { Ok(()) } else { Err(QueryError::OutOfScope) }
    }

    /// The action that the query's `ref` names.
    pub(crate) fn action(&self, query: &Query) -> Result<Action, QueryError> {
        let reference =
            required(&query.reference, "this needs a ref: an action's reference or id")?;
        Action::resolve(&self.view, reference, |record| self.filter.passes_ids(record))
    }

    pub(crate) fn rows<Row>(&self) -> Rows<Row> {
        let start = (self.start, self.skip);
        Rows { rows: Vec::new(), limit: self.limit, start, latest: None, is_full: false }
    }

    /// This page of `all`, and the position of the next.
    pub(crate) fn slice<T>(&self, all: Vec<T>) -> (Vec<T>, Option<u64>) {
        let start = usize::try_from(self.start).unwrap_or(usize::MAX);
        let end = start.saturating_add(self.limit);
        let next = (end < all.len()).then_some(end as u64);
        (all.into_iter().skip(start).take(self.limit).collect(), next)
    }

    pub(crate) fn finish<Row>(self, rows: Vec<Row>, next: Option<u64>) -> Answer<Row> {
        self.answer(rows, next.map(|start| (start, 0)))
    }

    pub(crate) fn finish_rows<Row>(self, rows: Rows<Row>) -> Answer<Row> {
        self.answer(rows.rows, rows.latest.filter(|_| rows.is_full))
    }

    /// One page of an answer that is worked out whole.
    pub(crate) fn finish_all<Row>(self, all: Vec<Row>) -> Answer<Row> {
        let (rows, next) = self.slice(all);
        self.finish(rows, next)
    }

    fn answer<Row>(self, rows: Vec<Row>, next: Option<(u64, u64)>) -> Answer<Row> {
        let (size, now) = (self.view.size(), self.now);
        Answer {
            rows,
            next: next.map(|(start, skip)| format!("{size:x}.{now:x}.{start:x}.{skip:x}")),
            ledger_size: size,
            notes: [self.notes, self.view.erasure_notes()].concat(),
            damage: self.view.damage(),
            is_partial: false,
        }
    }
}

fn parse_cursor(cursor: &str) -> Option<[u64; 4]> {
    let numbers = cursor.splitn(5, '.').map(|number| u64::from_str_radix(number, 16).ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}
