//! What a run has used: its tokens, and what they and its actions cost.

use deedbook_proto::v1::Kind;

use crate::{
    engine::view::View,
    error::QueryError,
    model::{governance::Grade, marks, record::Record},
};

/// The totals that a run's host has stated. Each statement covers the run from its start.
#[derive(Default)]
pub(super) struct Spending {
    pub cost_micros: Option<u64>,
    latest: Option<Box<Record>>,
}

impl Spending {
    /// Takes in a record of the run, if it is such a statement.
    pub fn add(&mut self, record: &Record, grade: Grade) {
        let header = &record.header;
        if header.check != marks::USAGE
            || header.kind() != Kind::Context
            || grade != Grade::Imported
        {
            return;
        }
        self.cost_micros = self.cost_micros.max(header.cost);
        let order = |record: &Record| (record.time(), record.index);
        if self.latest.as_deref().is_none_or(|latest| order(latest) < order(record)) {
            self.latest = Some(Box::new(record.clone()));
        }
    }

    /// The tokens that went into the model, and those that came out.
    pub fn tokens(&self, view: &View) -> Result<[Option<u64>; 2], QueryError> {
        let Some(latest) = &self.latest else { return Ok([None; 2]) };
        let labels = view.details(latest)?.0.labels;
        Ok(marks::TOKEN_LABELS.map(|label| labels.get(label)?.parse().ok()))
    }
}
