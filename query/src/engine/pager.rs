//! Following the pages of one answer.

use crate::{
    engine::{
        completeness::Completeness,
        page::{Answer, Question},
        query::Query,
    },
    error::QueryError,
};

/// The most rows that are asked for at once, unless every page costs as much as the whole answer.
const PAGE_ROWS: usize = 10_000;

type Ask<'a, Row, E> = Box<dyn FnMut(&Query) -> Result<Answer<Row>, E> + 'a>;

/// Asks for page after page of one answer, and gathers what they may be missing.
///
/// A server cuts pages to its own limit, so one page is never known to be all.
pub struct Pager<'a, Row, E> {
    ask: Ask<'a, Row, E>,
    query: Query,
    rows_wanted: usize,
    has_more: bool,
    ledger_size: u64,
    completeness: Completeness,
}

impl<'a, Row: Question, E: From<QueryError>> Pager<'a, Row, E> {
    /// Follows the answer to `query`, up to its `limit` of rows in all. `ask` fetches one page.
    pub fn new(query: &Query, ask: impl FnMut(&Query) -> Result<Answer<Row>, E> + 'a) -> Self {
        Self {
            ask: Box::new(ask),
            query: query.clone(),
            rows_wanted: query.limit.unwrap_or(usize::MAX),
            has_more: true,
            ledger_size: 0,
            completeness: Completeness::default(),
        }
    }

    /// The rows of the next page, or `None` after the last page or at the limit.
    pub fn next_page(&mut self) -> Result<Option<Vec<Row>>, E> {
        if !self.has_more || self.rows_wanted == 0 {
            return Ok(None);
        }
        let page_rows = if Row::IS_AGGREGATE { usize::MAX } else { PAGE_ROWS };
        self.query.limit = Some(self.rows_wanted.min(page_rows));
        let page = (self.ask)(&self.query)?;
        if page.next.is_some() && page.next == self.query.cursor {
            let cause = format!("the server gave the same page of `{}` twice", Row::NAME);
            return Err(QueryError::Unreachable(cause).into());
        }
        self.rows_wanted = self.rows_wanted.saturating_sub(page.rows.len());
        self.has_more = page.next.is_some();
        self.query.cursor = page.next;
        self.ledger_size = page.ledger_size;
        self.completeness.merge(page.completeness);
        Ok(Some(page.rows))
    }

    /// Whether rows may follow those given so far.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// How many records the pages so far were answered from.
    pub fn ledger_size(&self) -> u64 {
        self.ledger_size
    }

    /// What the pages so far may be missing.
    pub fn completeness(&self) -> &Completeness {
        &self.completeness
    }

    /// Joins the remaining pages into one. Its `next` is set only if the limit cut it short.
    pub fn collect(mut self) -> Result<Answer<Row>, E> {
        let mut rows = Vec::new();
        while let Some(page) = self.next_page()? {
            rows.extend(page);
        }
        Ok(Answer {
            rows,
            next: self.query.cursor,
            ledger_size: self.ledger_size,
            completeness: self.completeness,
        })
    }
}
