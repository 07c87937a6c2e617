//! One request for one page: who asks, what is asked, and what the answers may be missing.

use std::cell::RefCell;

use deedbook_query::{Answer, Cause, Completeness, Query, QueryError, Question};

use super::{Backend, Opened, link::Link, not_found};
use crate::{
    ErrorKind, Result,
    export::{Download, Requester},
    manifest::SignedManifest,
};

const PAGE_ROWS: usize = 100;
const PAGE_ROWS_MAX: usize = 1_000;

/// One request for one page.
pub(super) struct PageRequest<'a> {
    /// Only [`PageRequest::ask`] reaches the records, so the scope holds on every page.
    opened: &'a Opened,
    backend: &'a dyn Backend,
    requester: &'a Requester,
    pub here: &'a Link,
    /// The URL's parameters, with no limit unless one was given.
    pub query: Query,
    /// What the answers so far may be missing.
    completeness: RefCell<Completeness>,
}

impl<'a> PageRequest<'a> {
    pub fn new(
        opened: &'a Opened,
        backend: &'a dyn Backend,
        requester: &'a Requester,
        here: &'a Link,
        query: Query,
    ) -> Self {
        Self { opened, backend, requester, here, query, completeness: RefCell::default() }
    }

    /// What the answers to its questions may be missing.
    pub fn into_completeness(self) -> Completeness {
        self.completeness.into_inner()
    }

    /// Asks a question. What its answer may be missing is shown on the page.
    pub fn ask<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        let answer = self.answer::<Q>(query)?;
        self.completeness.borrow_mut().merge(answer.completeness.clone());
        Ok(answer)
    }

    /// Asks a question that the page is not about. Only its damage is shown.
    pub fn ask_aside<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        let answer = self.answer::<Q>(query)?;
        self.completeness.borrow_mut().merge(answer.completeness.only_damage());
        Ok(answer)
    }

    fn answer<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        self.opened.ask::<Q>(&self.requester.scope, query).map_err(|error| match error.kind() {
            ErrorKind::NotFound => error
                .then("it may not have arrived yet, or be of an agent that you may not read about"),
            _ => error,
        })
    }

    /// The page of rows that the URL asks for.
    pub fn page<Q: Question>(&self) -> Result<Answer<Q>> {
        self.ask(&self.limited(self.query.limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS_MAX)))
    }

    pub fn limited(&self, rows: usize) -> Query {
        let mut query = self.query.clone();
        query.limit = Some(rows);
        query
    }

    pub fn one<Q: Question>(&self) -> Result<Q> {
        self.ask(&self.query)?.rows.pop().ok_or_else(|| not_found("there is no such record"))
    }

    /// Adds a note to the top of the page.
    pub fn note(&self, message: impl ToString) {
        self.completeness.borrow_mut().hint(message.to_string());
    }

    /// What an empty table says: `none`, unless the answers so far are inconclusive.
    pub fn if_none(&self, none: &'static str) -> &'static str {
        self.completeness.borrow().cannot_tell().unwrap_or(none)
    }

    pub fn has_damage(&self) -> bool {
        self.completeness.borrow().has(Cause::Damage)
    }

    pub fn sees_all(&self) -> bool {
        self.requester.scope.is_all()
    }

    pub fn is_bundle(&self) -> bool {
        self.opened.is_bundle()
    }

    pub fn can_prove(&self) -> bool {
        self.sees_all() && !self.is_bundle()
    }

    /// As in the HTTP API, a proof needs a reader of all agents.
    pub fn prove(&self, index: u64) -> Result<String> {
        if self.sees_all() { self.opened.prove(index) } else { Err(QueryError::OutOfScope.into()) }
    }

    /// Signs and records a download, and returns its manifest. A download from a bundle has none.
    pub fn attest(&self, download: Download) -> Result<Option<SignedManifest>> {
        let Some(attester) = self.opened.attester(self.requester)? else { return Ok(None) };
        download.attest(&attester, &|request| self.backend.append(request)).map(Some)
    }

    pub fn integrity(&self) -> Result<super::Integrity> {
        self.opened.integrity()
    }
}
