//! Keeping content out of answers while a lost history may have erased it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use deedbook_proto::checkpoint::SignedCheckpoint;

use crate::{
    engine::{
        completeness::{Cause, Gap},
        snapshot::{Part, Snapshot, Stretch},
        view::View,
    },
    error::QueryError,
    model::{
        governance::{Governance, is_erasable_by_part},
        index::Manner,
        record::Record,
        scan::{Scan, Visit},
        scope::Scope,
    },
};

/// Why such content is not shown, and what to do about it.
pub(crate) const WHY_WITHHELD: &str = "this ledger was put back from an earlier copy, and may hold \
    content that was erased since; that content is withheld until an admin has run `deedbook reconcile`";

/// A snapshot without the erasable content below its [`Snapshot::unreconciled_size`], or that of
/// any imported event.
pub(crate) struct Unreconciled<'a> {
    whole: &'a dyn Snapshot,
    withheld_size: u64,
    has_withheld: AtomicBool,
}

impl<'a> Unreconciled<'a> {
    /// `None` if the snapshot has nothing to withhold.
    pub fn of(whole: &'a dyn Snapshot) -> Option<Self> {
        Some(Self { whole, withheld_size: whole.unreconciled_size()?, has_withheld: false.into() })
    }

    /// The gap in an answer that has asked for withheld content.
    pub fn gap(&self) -> Option<Gap> {
        self.has_withheld.load(Relaxed).then(|| Gap::new(Cause::Unreconciled, WHY_WITHHELD))
    }

    fn withholds(&self, index: u64) -> Result<bool, QueryError> {
        let record = View::new(self.whole, &Scope::All).record(index)?;
        let is_withheld = record.is_none_or(|Record { header, .. }| {
            // A masked copy shows its original's content.
            let original = header.copy_of().map_or(index, |copy| copy.index);
            // A later import may have stored an event again whose erasure was lost.
            let may_be_erased = original < self.withheld_size || !header.source.is_empty();
            may_be_erased && is_erasable_by_part(&header)
        });
        self.has_withheld.fetch_or(is_withheld, Relaxed);
        Ok(is_withheld)
    }
}

impl Snapshot for Unreconciled<'_> {
    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError> {
        if self.withholds(index)? { Ok(Part::Withheld) } else { self.whole.part(index, number) }
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        if self.withholds(index)? { Ok(()) } else { self.whole.touches(index, visit) }
    }

    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        // Or a question about a resource would tell by its gap whether any record names that.
        if scan.within.is_some() {
            self.has_withheld.store(true, Relaxed);
        }
        self.whole.scan(scan, visit)
    }

    fn size(&self) -> u64 {
        self.whole.size()
    }

    fn governance(&self) -> &Governance {
        self.whole.governance()
    }

    fn checkpoint(&self) -> Option<SignedCheckpoint> {
        self.whole.checkpoint()
    }

    fn stretches(&self, visit: &mut dyn FnMut(Stretch)) -> Result<(), QueryError> {
        self.whole.stretches(visit)
    }

    fn stretches_from(
        &self,
        record: &Record,
        visit: &mut dyn FnMut(Stretch),
    ) -> Result<(), QueryError> {
        self.whole.stretches_from(record, visit)
    }

    fn damage(&self) -> Vec<String> {
        self.whole.damage()
    }

    fn purged_size(&self) -> Result<Option<u64>, QueryError> {
        self.whole.purged_size()
    }

    fn note_altered(&self, index: u64, number: usize) {
        self.whole.note_altered(index, number);
    }
}
