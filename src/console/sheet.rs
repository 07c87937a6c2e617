//! What a page gives: its own part of the screen, or a file.

use askama::Template;
use axum::response::Response;

use super::table::Cell;
use crate::{Error, Result};

/// What a page answers with.
pub(super) enum Shown {
    Sheet(Box<Sheet>),
    File(Response),
}

/// A page's own part.
#[derive(Default)]
pub(super) struct Sheet {
    /// Without one, the page's usual title.
    pub title: Option<Cell>,
    pub trail: Vec<Cell>,
    pub traits: Vec<Cell>,
    pub related: Vec<Cell>,
    /// The cursor of the next page.
    pub next: Option<String>,
    /// Markup, which only a template can make.
    pub body: Markup,
}

#[derive(Default)]
pub(super) struct Markup(String);

impl Markup {
    pub fn html(&self) -> &str {
        &self.0
    }
}

impl Sheet {
    pub fn of(body: &impl Template) -> Result<Self> {
        Ok(Self {
            body: Markup(body.render().map_err(Error::unavailable_from)?),
            ..Self::default()
        })
    }

    pub fn shown(self) -> Result<Shown> {
        Ok(Shown::Sheet(Box::new(self)))
    }
}
