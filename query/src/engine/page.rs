//! Questions, the pages of their answers, and the cursors between pages.

use std::{borrow::Cow, fmt, ops::ControlFlow};

use deedbook_proto::canonical_id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    engine::{
        action::Action,
        chronology::Moment,
        commit,
        completeness::{Cause, Completeness, Gap},
        echoes::Echoes,
        filter::Filter,
        hidden,
        parameters::{Parameter, Parameters},
        prefix,
        query::{Query, required},
        snapshot::Snapshot,
        unreconciled::Unreconciled,
        unrecorded::{Cuts, Subject},
        view::View,
    },
    error::QueryError,
    model::{index::Term, record::Record, scan::Scan, scope::Scope},
    text::counted,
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
        let unreconciled = Unreconciled::of(reader.snapshot);
        let reader = match &unreconciled {
            Some(snapshot) => Reader { snapshot, scope: reader.scope, now: reader.now },
            None => reader,
        };
        let mut query = with_canonical_ids(reader, query)?;
        let completion = complete_run(reader, &mut query)?;
        let query = &query;
        let mut answer = Self::compute(Page::open(reader, query)?, query)?;
        if let Some(note) = completion {
            answer.completeness.hint(note);
        }
        let is_about_agents = [Parameter::Agent, Parameter::Reference]
            .into_iter()
            .any(|it| Self::PARAMETERS.takes(it));
        if is_about_agents {
            let page = Page::open(reader, query)?;
            answer.completeness.extend(page.unrecorded(query, Self::CUTS)?);
            if page.filter.asks_of_content() {
                answer.completeness.extend(hidden::from_filter(&page.view, &page.filter)?);
                answer.completeness.add_all(Cause::Erased, page.view.erasure_notes());
            }
        }
        answer.completeness.extend(unreconciled.as_ref().and_then(Unreconciled::gap));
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

/// Puts a run's whole id in place of a prefix, and returns a note that says so.
fn complete_run(reader: Reader, query: &mut Query) -> Result<Option<String>, QueryError> {
    let Some(given) = query.run.clone().filter(|_| query.takes_prefixes()) else { return Ok(None) };
    // Every page must take the prefix for the same run.
    let size = Page::open(reader, query)?.view.size();
    let view = View::new(reader.snapshot, reader.scope).at(size);
    let Some(whole) = prefix::whole_run(&view, query.agent.as_deref(), &given)? else {
        return Ok(None);
    };
    let note = format!("`{given}` is taken for the run `{whole}`");
    query.run = Some(whole);
    Ok(Some(note))
}

/// Where a row stands in an answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// In an answer that is not in the order of time, this is the earliest time, and the index is a
    /// record's or a row's number.
    moment: Moment,
    /// How many rows at that moment come before it.
    nth: u64,
}

impl Place {
    fn first_at(moment: Moment) -> Self {
        Self { moment, nth: 0 }
    }
}

/// The moment of a position in an answer that is not in the order of time.
fn timeless(position: u64) -> Moment {
    Moment { index: position, ..Moment::FIRST }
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
        Self { size, now, start: Place::first_at(Moment::FIRST) }
    }

    fn parse(text: &str) -> Option<Self> {
        let numbers = text.splitn(6, '.').map(|number| u64::from_str_radix(number, 16).ok());
        let (size, now, moment, nth) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [size, now, position, nth] => (size, now, timeless(position), nth),
            [size, now, index, nth, time] => (size, now, Moment { time: time as i64, index }, nth),
            _ => return None,
        };
        Some(Self { size, now: now as i64, start: Place { moment, nth } })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, now, start: Place { moment: Moment { time, index }, nth } } = self;
        write!(f, "{size:x}.{now:x}.{index:x}.{nth:x}")?;
        if *time == Moment::FIRST.time { Ok(()) } else { write!(f, ".{time:x}") }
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
    /// The place of the page's first row.
    first: Place,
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
        self.offer_at(timeless(position), rows)
    }

    /// The same, for an answer in the order of time.
    pub fn offer_at(
        &mut self,
        moment: Moment,
        rows: impl IntoIterator<Item = Row>,
    ) -> ControlFlow<()> {
        for row in rows {
            if self.is_full {
                break;
            }
            let nth = match self.latest {
                Some(latest) if latest.moment == moment => latest.nth + 1,
                _ => 0,
            };
            let place = Place { moment, nth };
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
            view: View::new(reader.snapshot, reader.scope)
                .at(cursor.size)
                .of_origin(query.origin()),
            filter: Filter::new(query, cursor.now)?,
            start: cursor.start.moment.index,
            limit: query.limit.unwrap_or(usize::MAX),
            completeness: Completeness::default(),
            now: cursor.now,
            first: cursor.start,
        })
    }

    /// Refuses a reader who is limited to some agents, for an answer that names others.
    pub(crate) fn require_all_agents(&self) -> Result<(), QueryError> {
        if self.reader.scope.is_all() { Ok(()) } else { Err(QueryError::OutOfScope) }
    }

    /// Refuses a reader who is limited to one person, for an answer that draws on everybody's runs.
    pub(crate) fn require_all_people(&self) -> Result<(), QueryError> {
        if self.reader.scope.person().is_none() { Ok(()) } else { Err(QueryError::OutOfScope) }
    }

    /// The moment of the page's first row, in an answer that is in the order of time.
    pub(crate) fn first_moment(&self) -> Moment {
        self.first.moment
    }

    /// Loads the action that the query's `ref` or `commit` names.
    pub(crate) fn action(&self, query: &Query) -> Result<Action, QueryError> {
        match (&query.commit, &query.reference) {
            (Some(id), None) => return commit::maker(&self.view, &self.filter, id),
            (Some(_), Some(_)) => {
                return Err(QueryError::BadQuery("give a ref or a commit, not both".into()));
            }
            (None, _) => {}
        }
        let reference =
            required(&query.reference, "this needs a ref: an action's reference or id")?;
        let in_filter = |record: &Record| self.filter.passes_ids(record);
        let found = match Action::resolve(&self.view, reference, in_filter) {
            Err(QueryError::UnknownAction(_)) if query.takes_prefixes() => {
                let terms = self.filter.of_any_label().terms();
                let found = prefix::actions(&self.view, reference, &terms, in_filter)?;
                Action::only_of(&self.view, reference, &found)
            }
            exact => exact,
        };
        if let Err(QueryError::Ambiguous { candidates, .. }) = &found
            && let Some(original) = Echoes::new(&self.view).only_original(candidates)?
        {
            return Ok(original);
        }
        found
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
        Rows {
            rows: Vec::new(),
            limit: self.limit,
            start: self.first,
            latest: None,
            is_full: false,
        }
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
        self.answer(rows, next.map(|position| Place::first_at(timeless(position))))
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
        if let unknown @ 1.. = self.view.runs_of_unknown_origin() {
            let is_bundle = self.reader.snapshot.withheld().is_some();
            let runs = counted(unknown, "run");
            let message = format!("this leaves out {runs} whose origin is not present");
            if is_bundle {
                self.completeness.add(Cause::Withheld, message);
            } else {
                self.completeness.extend([Gap::hidden_by_erasure(message)]);
            }
        }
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
