//! What a bundle discloses of each record: its content, only its header, or only its hash.

use std::ops::ControlFlow;

use deedbook_proto::v1::{Header, Kind};
use foldhash::HashSet;

use super::{
    excerpt::{Excerpt, Restated},
    population::{Others, Population},
    subjects::{Subjects, governance_records},
};
use crate::{
    engine::{criteria::Criteria, filter::Filter},
    error::QueryError,
    model::record::Record,
};

/// How a record's header appears in a bundle.
pub enum Appearance<'a> {
    /// As it was signed.
    AsSigned,
    /// Without what it says of other agents and runs.
    Restated(&'a Restated),
    /// Only its hash is there.
    Hidden,
}

/// The plan of one bundle.
pub struct Disclosure<'a> {
    population: &'a Population<'a>,
    /// The governance records whose reasons are carried. `None` for a bundle of everything.
    reasons: Option<HashSet<u64>>,
    excerpt: Option<Excerpt>,
}

impl<'a> Disclosure<'a> {
    /// Works out which governance records concern the population.
    pub fn plan(population: &'a Population<'a>, others: Others) -> Result<Self, QueryError> {
        let criteria = population.criteria();
        if *criteria == Criteria::default() {
            return Ok(Self { population, reasons: None, excerpt: None });
        }
        let view = population.view();
        let filter = Filter::new(&criteria.query(), 0)?.at_any_time().of_any_label();
        let mut selected = Subjects::default();
        view.scan_with_copies(filter.scan(&filter.terms()), |record| {
            if population.selection.holds(&record) {
                selected.add(&record);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let governance = governance_records(&view)?;
        let excerpt = match others {
            Others::Shown => None,
            Others::Hidden => Some(Excerpt::plan(&view, criteria, &filter, &governance)?),
        };
        Ok(Self { population, reasons: Some(selected.concerning(&governance)), excerpt })
    }

    /// Whether the bundle shows nothing of other agents and runs.
    pub fn is_excerpt(&self) -> bool {
        self.excerpt.is_some()
    }

    /// Whether the bundle holds the batches of a stream, so that its numbering can be followed.
    pub fn has_stream(&self, key: &[u8], stream: &[u8]) -> bool {
        self.excerpt.as_ref().is_none_or(|excerpt| excerpt.has_stream(key, stream))
    }

    /// How the header of the record at `index` appears.
    pub fn appearance(&self, index: u64, header: &Header) -> Appearance<'_> {
        let Some(excerpt) = &self.excerpt else { return Appearance::AsSigned };
        let is_shown = if header.is_governance() {
            excerpt.has_governance(index)
        } else {
            self.population.criteria().names(header)
        };
        match excerpt.restated(index) {
            Some(restated) => Appearance::Restated(restated),
            None if is_shown => Appearance::AsSigned,
            None => Appearance::Hidden,
        }
    }

    /// Whether the bundle carries the content of a record that is not hidden.
    pub fn carries(&self, record: &Record) -> bool {
        if !record.header.is_governance() {
            return self.population.selection.holds(record);
        }
        // Another export's filter is no business of this one's reader.
        record.header.kind() != Kind::Export
            && self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&record.index))
    }
}
