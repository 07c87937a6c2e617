//! Questions, the pages of their answers, and the cursors between pages.

use std::{borrow::Cow, fmt, ops::ControlFlow};

use deedbook_proto::canonical_id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    engine::{
        action::Action,
        completeness::{Cause, Completeness, Gap},
        filter::Filter,
        parameters::{Parameter, Parameters},
        query::{Query, required},
        snapshot::Snapshot,
        unrecorded::{Cuts, Subject},
        view::View,
    },
    error::QueryError,
    model::{index::Term, record::Record, scan::Scan, scope::Scope},
};

/// One page of an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Row}Page")]
#[non_exhaustive]
pub struct Answer<Row> {
    /// The rows of this page.
    pub rows: Vec<Row>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
    /// How many records the ledger had. Every page of one answer sees the same records.
    pub ledger_size: u64,
    /// What the rows may be missing, and why.
    #[serde(flatten)]
    pub completeness: Completeness,
}

/// Who asks, of which records, and when.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// The records.
    pub snapshot: &'a dyn Snapshot,
    /// The agents that the reader may see.
    pub scope: &'a Scope,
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
    /// Whether content decides which rows there are, so that a bundle which withholds some cannot
    /// answer in full. That also holds of any question that is filtered by content.
    const READS_CONTENT: bool = false;
    /// Which cut texts could change its rows. A filter by resource adds those of commands.
    const CUTS: Cuts = Cuts::None;

    /// Computes the rows of a page that [`Question::answer`] has opened. Other crates cannot name
    /// `Page`, so they can neither call nor implement this.
    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError>;

    /// Answers with one page, or refuses a parameter that the question does not take.
    fn answer(reader: Reader, query: &Query) -> Result<Answer<Self>, QueryError> {
        Self::PARAMETERS.check(Self::NAME, query)?;
        let query = &with_canonical_ids(reader, query)?;
        let mut answer = Self::compute(Page::open(reader, query)?, query)?;
        let is_about_agents = [Parameter::Agent, Parameter::Reference]
            .into_iter()
            .any(|it| Self::PARAMETERS.takes(it));
        if is_about_agents {
            answer.completeness.extend(Page::open(reader, query)?.unrecorded(query, Self::CUTS)?);
        }
        Ok(answer)
    }
}

/// Spells the query's ids as producers do. One that the first release stored as it is stays so.
fn with_canonical_ids(reader: Reader, query: &Query) -> Result<Query, QueryError> {
    let view = View::new(reader.snapshot, reader.scope);
    let mut query = query.clone();
    let ids = [
        (&mut query.agent, Term::agent as fn(&str) -> Term),
        (&mut query.run, Term::run),
        (&mut query.class, Term::class),
        (&mut query.environment, Term::environment),
    ];
    for (id, term) in ids {
        let given = id.clone().unwrap_or_default();
        let is_of_id = |record: &Record| {
            let header = &record.header;
            [&header.agent, &header.run, &header.class, &header.environment].contains(&&given)
        };
        if let Some(id) = id
            && let Cow::Owned(canonical) = canonical_id(id)
            && view.collect(Scan::terms(&[term(id)]), 1, is_of_id)?.is_empty()
        {
            *id = canonical;
        }
    }
    Ok(query)
}

/// Where a row stands in an answer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// A record index or a row number: each question uses one or the other.
    position: u64,
    /// How many rows at that position come before it.
    nth: u64,
}

/// Where a page starts. It pins the ledger's size and the time, so that neither new records nor
/// `since=2h` move rows between pages.
pub(crate) struct Cursor {
    size: u64,
    now: i64,
    start: Place,
}

impl Cursor {
    /// The first page of an answer about the first `size` records, as of `now`.
    pub fn first(size: u64, now: i64) -> Self {
        Self { size, now, start: Place::default() }
    }

    fn parse(text: &str) -> Option<Self> {
        let numbers = text.splitn(5, '.').map(|number| u64::from_str_radix(number, 16).ok());
        let [size, now, position, nth] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { size, now: now as i64, start: Place { position, nth } })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, now, start: Place { position, nth } } = self;
        write!(f, "{size:x}.{now:x}.{position:x}.{nth:x}")
    }
}

/// The state of one page while it is being answered.
pub struct Page<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) view: View<'a>,
    pub(crate) filter: Filter,
    /// The position of the page's first row.
    pub(crate) start: u64,
    pub(crate) limit: usize,
    /// Damage and erasures that the view meets are added when the page is finished.
    pub(crate) completeness: Completeness,
    pub(crate) now: i64,
    /// How many rows at `start` the earlier pages gave.
    skip: u64,
}

/// Collects the rows of one page, where a position may yield several.
pub(crate) struct Rows<Row> {
    rows: Vec<Row>,
    limit: usize,
    start: Place,
    /// The place of the last row offered. Once the page is full, the next page starts there.
    latest: Option<Place>,
    is_full: bool,
}

impl<Row> Rows<Row> {
    /// Keeps those of `rows` that belong on this page, and breaks once it is full. Positions must
    /// not decrease from one call to the next.
    pub fn offer(&mut self, position: u64, rows: impl IntoIterator<Item = Row>) -> ControlFlow<()> {
        for row in rows {
            if self.is_full {
                break;
            }
            let nth = match self.latest {
                Some(latest) if latest.position == position => latest.nth + 1,
                _ => 0,
            };
            let place = Place { position, nth };
            self.latest = Some(place);
            self.is_full = self.rows.len() == self.limit;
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
        let cursor = match &query.cursor {
            Some(text) => Cursor::parse(text)
                .ok_or_else(|| bad("the cursor is not one that this ledger gave out"))?,
            None => Cursor::first(reader.snapshot.size(), reader.now),
        };
        if cursor.size > reader.snapshot.size() {
            return Err(bad("the cursor is for a larger ledger than this one"));
        }
        if query.limit == Some(0) {
            return Err(bad("limit must be at least 1"));
        }
        Ok(Self {
            reader,
            view: View::new(reader.snapshot, reader.scope).at(cursor.size),
            filter: Filter::new(query, cursor.now)?,
            start: cursor.start.position,
            limit: query.limit.unwrap_or(usize::MAX),
            completeness: Completeness::default(),
            now: cursor.now,
            skip: cursor.start.nth,
        })
    }

    /// Refuses a reader who is limited to some agents, for an answer that names others.
    pub(crate) fn require_all_agents(&self) -> Result<(), QueryError> {
        if self.reader.scope.is_all() { Ok(()) } else { Err(QueryError::OutOfScope) }
    }

    /// Loads the action that the query's `ref` names.
    pub(crate) fn action(&self, query: &Query) -> Result<Action, QueryError> {
        let reference =
            required(&query.reference, "this needs a ref: an action's reference or id")?;
        Action::resolve(&self.view, reference, |record| self.filter.passes_ids(record))
    }

    /// Finds what was left out when the records that the query is about were made.
    fn unrecorded(&self, query: &Query, cuts: Cuts) -> Result<Vec<Gap>, QueryError> {
        let is_by_resource = query.resource.is_some() && cuts == Cuts::None;
        let cuts = if is_by_resource { Cuts::OfCommands } else { cuts };
        let subject = Subject { agent: query.agent.as_deref(), run: query.run.as_deref() };
        let gaps = subject.gaps(&self.view, cuts)?;
        // Only what follows an action can lie in another run than its own.
        if gaps.is_empty() || query.reference.is_none() || cuts != Cuts::None {
            return Ok(gaps);
        }
        let action = self.action(query)?;
        let Some(record) = action.records.first() else { return Ok(gaps) };
        let header = &record.header;
        Subject { agent: Some(&header.agent), run: Some(&header.run) }.gaps(&self.view, cuts)
    }

    /// Starts to collect rows for [`Page::finish_rows`].
    pub(crate) fn rows<Row>(&self) -> Rows<Row> {
        let start = Place { position: self.start, nth: self.skip };
        Rows { rows: Vec::new(), limit: self.limit, start, latest: None, is_full: false }
    }

    /// Returns this page of `all`, and the position of the next.
    pub(crate) fn slice<T>(&self, all: Vec<T>) -> (Vec<T>, Option<u64>) {
        let start = usize::try_from(self.start).unwrap_or(usize::MAX);
        let end = start.saturating_add(self.limit);
        let next = (end < all.len()).then_some(end as u64);
        (all.into_iter().skip(start).take(self.limit).collect(), next)
    }

    /// Answers with `rows`. The next page, if there is one, starts at the position `next`.
    pub(crate) fn finish<Row>(self, rows: Vec<Row>, next: Option<u64>) -> Answer<Row> {
        self.answer(rows, next.map(|position| Place { position, nth: 0 }))
    }

    /// Answers with the rows that were offered.
    pub(crate) fn finish_rows<Row>(self, rows: Rows<Row>) -> Answer<Row> {
        let next = if rows.is_full { rows.latest } else { None };
        self.answer(rows.rows, next)
    }

    /// Answers with this page of rows that were all computed.
    pub(crate) fn finish_all<Row>(self, all: Vec<Row>) -> Answer<Row> {
        let (rows, next) = self.slice(all);
        self.finish(rows, next)
    }

    fn answer<Row>(mut self, rows: Vec<Row>, next: Option<Place>) -> Answer<Row> {
        self.completeness.add_all(Cause::Erased, self.view.erasure_notes());
        self.completeness.add_all(Cause::Damage, self.view.damage());
        let size = self.view.size();
        Answer {
            rows,
            next: next.map(|start| Cursor { size, now: self.now, start }.to_string()),
            ledger_size: size,
            completeness: self.completeness,
        }
    }
}
