//! Questions, answers and the cursors between them.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Level, QueryError, Snapshot, View,
    action::Action,
    filter::Filter,
    findings::{Code, Severity},
};

/// The parameters of every question, named as in the HTTP API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Query {
    pub agent: Option<String>,
    pub run: Option<String>,
    pub class: Option<String>,
    pub environment: Option<String>,
    /// RFC 3339, a date, or a span before now such as `2h`.
    pub since: Option<String>,
    /// Exclusive.
    pub until: Option<String>,
    /// A path, URI or glob, which stands for what it matches and all below that.
    pub resource: Option<String>,
    /// An action's reference, or an unambiguous action id.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// Only actions with a command that could not be read in full.
    pub opaque: Option<bool>,
    /// For `who` and `touched`: only this verb, such as `delete`.
    pub verb: Option<String>,
    /// For `who`: list instead what may have reached it through a folder above or a wildcard.
    pub indirect: Option<bool>,
    /// For `search`: what to look for, in any letter case.
    pub text: Option<String>,
    /// For `findings`: only this code.
    pub code: Option<Code>,
    /// For `findings`: only this severity or worse.
    pub severity: Option<Severity>,
    /// For `impact`: a path or URI whose readers are wanted.
    pub source: Option<String>,
    /// For `incidents` and `report`: an incident's id.
    pub incident: Option<String>,
    /// For `tail`: the first record's index. For `gate/replay`: the level change's.
    pub index: Option<u64>,
    /// For `tail`: start this many records before the end.
    pub last: Option<usize>,
    /// For `gate/check`: the level asked for. Without it, the next one up.
    pub to: Option<Level>,
    /// For `findings` and the gates: a policy's text, to try in place of the ledger's.
    pub policy: Option<String>,
    /// The `next` of the page before, asked with the same other parameters.
    pub cursor: Option<String>,
    /// The most rows in this page. Without it there is one page.
    pub limit: Option<usize>,
}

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
    /// Whether every page costs as much as the whole answer, so that large pages are best.
    #[doc(hidden)]
    const IS_AGGREGATE: bool = false;

    /// Whether one page may have to read the whole ledger.
    #[doc(hidden)]
    const IS_LONG: bool = Self::IS_AGGREGATE;

    #[doc(hidden)]
    fn answer(reader: Reader, query: &Query) -> Result<Answer<Self>, QueryError>;
}

/// The state of one page while it is being answered.
pub(crate) struct Page<'a> {
    pub view: View<'a>,
    pub filter: Filter,
    /// A record index or a row number: each question uses one or the other.
    pub start: u64,
    pub limit: usize,
    pub notes: Vec<String>,
    pub now: i64,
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

impl Query {
    /// Asks of the first `size` records, as of `now`.
    pub(crate) fn pinned(self, size: u64, now: i64) -> Self {
        Self { cursor: Some(format!("{size:x}.{now:x}.0.0")), ..self }
    }

    /// The policy to try, if one is given.
    pub(crate) fn trial_policy(&self) -> Result<Option<crate::Policy>, QueryError> {
        let parsed = self.policy.as_deref().map(crate::Policy::parse).transpose();
        parsed.map_err(|error| QueryError::BadQuery(format!("the policy, {error}")))
    }
}

/// A parameter that a question cannot do without.
pub(crate) fn required<'a>(value: &'a Option<String>, need: &str) -> Result<&'a str, QueryError> {
    value.as_deref().filter(|it| !it.is_empty()).ok_or_else(|| QueryError::BadQuery(need.into()))
}

impl<'a> Page<'a> {
    pub fn open(reader: Reader<'a>, query: &Query) -> Result<Self, QueryError> {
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
            view: View::new(reader.snapshot, reader.agents).at(size),
            filter: Filter::new(query, now)?,
            start,
            limit: query.limit.unwrap_or(usize::MAX),
            notes: Vec::new(),
            now,
            skip,
        })
    }

    /// For what names other agents, which a reader limited to some must not see.
    pub fn open_unscoped(reader: Reader<'a>, query: &Query) -> Result<Self, QueryError> {
        match reader.agents {
            [] => Self::open(reader, query),
            _ => Err(QueryError::OutOfScope),
        }
    }

    /// The action that the query's `ref` names.
    pub fn action(&self, query: &Query) -> Result<Action, QueryError> {
        let reference =
            required(&query.reference, "this needs a ref: an action's reference or id")?;
        Action::resolve(&self.view, reference, |record| self.filter.passes_ids(record))
    }

    pub fn rows<Row>(&self) -> Rows<Row> {
        let start = (self.start, self.skip);
        Rows { rows: Vec::new(), limit: self.limit, start, latest: None, is_full: false }
    }

    /// This page of `all`, and the position of the next.
    pub fn slice<T>(&self, all: Vec<T>) -> (Vec<T>, Option<u64>) {
        let start = usize::try_from(self.start).unwrap_or(usize::MAX);
        let end = start.saturating_add(self.limit);
        let next = (end < all.len()).then_some(end as u64);
        (all.into_iter().skip(start).take(self.limit).collect(), next)
    }

    pub fn finish<Row>(self, rows: Vec<Row>, next: Option<u64>) -> Answer<Row> {
        self.answer(rows, next.map(|start| (start, 0)))
    }

    pub fn finish_rows<Row>(self, rows: Rows<Row>) -> Answer<Row> {
        self.answer(rows.rows, rows.latest.filter(|_| rows.is_full))
    }

    /// One page of an answer that is worked out whole.
    pub fn finish_all<Row>(self, all: Vec<Row>) -> Answer<Row> {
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
