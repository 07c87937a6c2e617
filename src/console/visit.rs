//! One request for one page: who asks, what is asked, and what the answers remarked.

use std::cell::RefCell;

use axum::response::Response;
use deedbook_query::{Answer, Query, QueryError, Question};

use super::{
    Backend, Opened,
    frame::{self, Sheet},
    link::Link,
    not_found,
    pages::Page,
    text,
};
use crate::{Error, ErrorKind, Result};

const PAGE_ROWS: usize = 100;
const PAGE_ROWS_MAX: usize = 1_000;

#[derive(Default)]
pub(super) struct Remarks {
    is_partial: bool,
    pub notes: Vec<String>,
    pub damage: Vec<String>,
}

pub(super) struct Visit<'a> {
    /// Only [`Visit::ask`] reaches the records, so the scope holds on every page.
    opened: &'a Opened,
    agents: &'a [String],
    pub here: &'a Link,
    /// The URL's parameters, with no limit unless one was given.
    pub query: Query,
    remarks: RefCell<Remarks>,
}

fn add_new(known: &mut Vec<String>, messages: &[String]) {
    for message in messages.iter().map(|message| text::sentence(message)) {
        if !known.contains(&message) {
            known.push(message);
        }
    }
}

impl Visit<'_> {
    /// Its notes and damage are shown on the page.
    pub fn ask<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        let answer = self.ask_aside::<Q>(query)?;
        add_new(&mut self.remarks.borrow_mut().notes, &answer.notes);
        self.remarks.borrow_mut().is_partial |= answer.is_partial;
        Ok(answer)
    }

    /// For a question that the page is not about. Only its damage is shown.
    pub fn ask_aside<Q: Question>(&self, query: &Query) -> Result<Answer<Q>> {
        let answer =
            self.opened.ask::<Q>(self.agents, query).map_err(|error| match error.kind() {
                ErrorKind::NotFound => error.then(
                    "it may not have arrived yet, or be of an agent that you may not read about",
                ),
                _ => error,
            })?;
        add_new(&mut self.remarks.borrow_mut().damage, &answer.damage);
        Ok(answer)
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

    pub fn note(&self, message: impl ToString) {
        add_new(&mut self.remarks.borrow_mut().notes, &[message.to_string()]);
    }

    /// What an empty table says: `none`, unless withheld content could have filled it.
    pub fn if_none(&self, none: &'static str) -> &'static str {
        match self.remarks.borrow().is_partial {
            true => "Cannot tell: this bundle withholds content that bears on it.",
            false => none,
        }
    }

    pub fn has_damage(&self) -> bool {
        !self.remarks.borrow().damage.is_empty()
    }

    pub fn sees_all(&self) -> bool {
        self.agents.is_empty()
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

    pub fn integrity(&self) -> Result<super::Integrity> {
        self.opened.integrity()
    }
}

fn query(page: &Page, here: &Link) -> Result<Query> {
    // A parameter that the page would neither apply nor show must not seem to have been applied.
    if let Some((name, _)) = here.parameters().find(|(name, _)| !page.takes(name)) {
        let name = text::clipped(name, 40);
        return Err(Error::invalid(format!("this page has no parameter `{name}`")));
    }
    let encoded = here.clone().with("format", "").encoded();
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(encoded.as_bytes()));
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Error::invalid(format!("bad parameter {error}")))
}

pub(super) enum Shown {
    Sheet(Box<Sheet>),
    File(Response),
}

pub(super) fn respond(
    page: &'static Page,
    backend: &dyn Backend,
    agents: &[String],
    here: Link,
) -> Response {
    let mut remarks = Remarks::default();
    let shown = query(page, &here).and_then(|query| {
        let opened = &backend.open()?;
        let visit = Visit { opened, agents, here: &here, query, remarks: RefCell::default() };
        let shown = match page.export.zip(here.get("format")) {
            Some((export, format)) => export(&visit, format).map(Shown::File),
            None => (page.show)(&visit),
        };
        remarks = visit.remarks.take();
        shown
    });
    let reader = frame::Reader { agents, can_export_signed: backend.signs_exports() };
    match shown {
        Ok(Shown::File(response)) => response,
        Ok(Shown::Sheet(sheet)) => frame::around(page, &here, reader, remarks, Ok(*sheet)),
        Err(error) => frame::around(page, &here, reader, remarks, Err(error)),
    }
}
