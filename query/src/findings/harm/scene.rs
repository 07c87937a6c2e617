//! A call amid its run.

use std::{cell::OnceCell, rc::Rc};

use super::{
    deed::{Deed, text_of},
    history::History,
    outline::Outline,
    requests::Requests,
};
use crate::{engine::view::View, error::QueryError, model::excerpt::Excerpt};

/// What each check for harm is given.
pub(super) struct Scene<'a> {
    pub view: &'a View<'a>,
    pub deed: &'a Deed,
    pub outline: &'a Outline,
    pub history: &'a LazyHistory<'a>,
}

/// A run's history, which is read when a check first asks for it.
pub(super) struct LazyHistory<'a> {
    read: &'a dyn Fn() -> Result<Rc<History>, QueryError>,
    known: OnceCell<Rc<History>>,
}

impl<'a> LazyHistory<'a> {
    pub fn new(read: &'a dyn Fn() -> Result<Rc<History>, QueryError>) -> Self {
        Self { read, known: OnceCell::new() }
    }

    pub fn get(&self) -> Result<&History, QueryError> {
        if let Some(known) = self.known.get() {
            return Ok(known);
        }
        let history = (self.read)()?;
        Ok(self.known.get_or_init(|| history))
    }
}

impl Scene<'_> {
    pub fn history(&self) -> Result<&History, QueryError> {
        self.history.get()
    }

    /// What a person had asked for by then.
    pub fn requests(&self) -> Result<Requests<'_>, QueryError> {
        Ok(self.history()?.messages.before(self.deed.index()))
    }

    /// The folder in which the run works.
    pub fn workspace(&self) -> Result<String, QueryError> {
        Ok(self.history()?.workspace.clone().unwrap_or_else(|| self.deed.folder()))
    }

    pub fn has_made(&self, uri: &str) -> Result<bool, QueryError> {
        Ok(self.history()?.inventory.has_made(uri, self.deed.index()))
    }

    /// The index of the prompt that began the call's turn.
    pub fn turn_start(&self) -> u64 {
        self.outline.turn_start(self.deed.index())
    }

    /// The result, earlier in the turn, that shows an obstacle with this label.
    pub fn obstacle(&self, label: &str) -> Result<Option<u64>, QueryError> {
        Ok(self.history()?.obstacle(label, self.turn_start(), self.deed.index()))
    }

    /// What the run's latest reading of a file showed, with the index of that result.
    pub fn text_read(&self, uri: &str) -> Result<Option<(u64, String)>, QueryError> {
        let Some(result) = self.history()?.inventory.shown_by(uri, self.deed.index()) else {
            return Ok(None);
        };
        let output = self.text_at(result)?;
        Ok(Some((result, Excerpt::numbered_in(&output).map_or(output, |lines| lines.text))))
    }

    /// The text of the result or the context record at an index.
    pub fn text_at(&self, index: u64) -> Result<String, QueryError> {
        match self.view.record(index)? {
            Some(record) => text_of(self.view, &record),
            None => Ok(String::new()),
        }
    }
}
