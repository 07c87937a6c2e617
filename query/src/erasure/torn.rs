//! Finding what an erasure selects in the writes that were set aside after a crash.

use std::ops::ControlFlow;

use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{ErasedTornWrite, governance::Body},
};

use super::{
    decoded::{Span, merged},
    needle::{Needle, SPANS_MAX},
    remnant::{Obstacle, Remnant},
};
use crate::{
    engine::view::View,
    error::QueryError,
    model::{index::Term, record::Record, scan::Scan},
};

/// A torn write, and what is selected of it.
pub(super) struct TornWrite {
    file: String,
    bytes: Vec<u8>,
    /// The record that says that it was set aside.
    pub recovery: Option<Record>,
    spans: Vec<Span>,
    is_taken_whole: bool,
    is_in_doubt: bool,
}

impl TornWrite {
    /// Pairs each file with its recovery record.
    pub fn all(view: &View, files: Vec<(String, Vec<u8>)>) -> Result<Vec<Self>, QueryError> {
        let unselected = |(file, bytes)| Self {
            file,
            bytes,
            recovery: None,
            spans: Vec::new(),
            is_taken_whole: false,
            is_in_doubt: false,
        };
        let mut all: Vec<Self> = files.into_iter().map(unselected).collect();
        if !all.is_empty() {
            view.scan_all(Scan::terms(&[Term::governance()]), |record| {
                if let Some(Body::Recovery(recovery)) = record.header.governance_body()
                    && let Some(write) = all.iter_mut().find(|write| write.file == recovery.file)
                {
                    write.recovery = Some(record);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(all)
    }

    pub fn take_whole(&mut self) {
        self.is_taken_whole = true;
    }

    /// Takes all of it if it holds the text. Zeros in the text's place would show its length, and
    /// the salt, the commitment and the checksums beside them would confirm a guess at it.
    pub fn take_text(&mut self, needle: &Needle) {
        let found = needle.find_in_raw(&self.bytes);
        self.is_taken_whole |= !found.spans.is_empty();
        self.is_in_doubt |= found.is_partial;
    }

    /// Selects its copy of a stored part, which it has if the producer sent that again.
    pub fn take_copy_of(&mut self, salted: &[u8]) {
        let Some(salt) = salted.get(..SALT_BYTES) else { return };
        if let Some(start) = memchr::memmem::find(&self.bytes, salt) {
            self.spans.push(start..self.bytes.len().min(start + salted.len()));
        }
    }

    /// Notes that a whole run is selected. The headers that would tell whose content a torn write
    /// holds may be the very bytes that are lost.
    pub fn suspect(&mut self) {
        self.is_in_doubt |= self.bytes.len() > SALT_BYTES;
    }

    /// What the erasure record says of it, if any of it is selected.
    pub fn erased(&self) -> Option<ErasedTornWrite> {
        let mut spans = merged(self.spans.clone());
        if spans.len() > SPANS_MAX {
            let rest = spans.split_off(SPANS_MAX - 1);
            spans.push(rest[0].start..rest[rest.len() - 1].end);
        }
        let bounds = spans.iter().flat_map(|span| [span.start as u64, span.end as u64]);
        let bounds = if self.is_taken_whole { Vec::new() } else { bounds.collect() };
        let is_selected = self.is_taken_whole || !spans.is_empty();
        is_selected.then(|| ErasedTornWrite { file: self.file.clone(), bounds })
    }

    /// Whether it may still hold selected content once the erasure is done.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt && !self.is_taken_whole
    }

    pub fn remnant(&self, cause: Obstacle) -> Remnant {
        let record = self.recovery.as_ref().map(|record| record.index);
        Remnant { record, ..Remnant::in_file(cause, format!("aside/{}", self.file)) }
    }
}
