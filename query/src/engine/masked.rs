//! Content as answers show it: where a part was erased, its masked copy stands in.
//!
//! Findings and gates read [`View::details`] and [`View::touches`], which know no copies.

use bytes::Bytes;
use deedbook_proto::v1::Details;

use crate::{
    engine::view::{ContentState, View},
    error::QueryError,
    model::{index::Manner, record::Record},
};

/// Stands in a masked copy where text was erased. It is a plain word in a shell, in SQL and in a
/// URI, so that what is around it reads as before.
pub(crate) const MARKER: &str = "__erased__";

/// The number, within a masked copy's own record, of the copy of this part.
pub(crate) fn copied_part(part: usize) -> usize {
    part.min(1)
}

impl View<'_> {
    /// The latest masked copy of a part, which may itself have been erased.
    pub(crate) fn latest_copy(
        &self,
        record: &Record,
        part: usize,
    ) -> Result<Option<Record>, QueryError> {
        if !self.is_erased(record, part) {
            return Ok(None);
        }
        Ok(self.copies(record, part)?.pop())
    }

    /// As [`View::salted`], with a masked copy in place of an erased part.
    pub(crate) fn shown_part(
        &self,
        record: &Record,
        part: usize,
    ) -> Result<Result<Bytes, ContentState>, QueryError> {
        match self.latest_copy(record, part)? {
            Some(copy) => self.salted(&copy, copied_part(part)),
            None => self.salted(record, part),
        }
    }

    /// As [`View::details`], with a masked copy in place of erased ones.
    pub(crate) fn shown_details(
        &self,
        record: &Record,
    ) -> Result<(Details, ContentState), QueryError> {
        let Some(copy) = self.latest_copy(record, 0)? else { return self.details(record) };
        let (details, state) = self.details(&copy)?;
        Ok((details, if state == ContentState::Present { ContentState::Masked } else { state }))
    }

    /// As [`View::touches_and_opacity`], by the masked copy if the details were erased.
    pub(crate) fn shown_touches_and_opacity(
        &self,
        record: &Record,
        visit: impl FnMut(&str, Manner),
    ) -> Result<bool, QueryError> {
        // A copy's own touches are its original's, and must not count twice.
        if record.header.copy_of().is_some() {
            return Ok(false);
        }
        let copy = self.latest_copy(record, 0)?;
        self.touches_and_opacity(copy.as_ref().unwrap_or(record), visit)
    }

    pub(crate) fn shown_touches(
        &self,
        record: &Record,
        visit: impl FnMut(&str, Manner),
    ) -> Result<(), QueryError> {
        self.shown_touches_and_opacity(record, visit).map(drop)
    }

    pub(crate) fn is_shown_opaque(&self, record: &Record) -> Result<bool, QueryError> {
        self.shown_touches_and_opacity(record, |_, _| ())
    }
}
