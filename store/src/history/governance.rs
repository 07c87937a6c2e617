//! Reading governance records from the logs, and from their copies where a log is damaged.

use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Range},
};

use deedbook_proto::{error::Result, v1::Kind};
use deedbook_query::{
    Record, Scan,
    index::{Tags, Term},
};

use super::{History, records::Records};
use crate::{carryover::Carryover, segment::Segment};

impl Records {
    /// Visits the governance records among `indexes` that the logs still hold.
    pub(super) fn scan_governance(
        &self,
        indexes: Range<u64>,
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        let terms = [Term::governance()];
        let mut scan = Scan::terms(&terms);
        scan.indexes = indexes;
        self.scan(&scan, &mut |record| {
            if record.header.is_governance() {
                visit(record);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(())
    }

    /// The governance records among `indexes`, in order, with copies for those that are damaged.
    pub(super) fn governance_despite_damage(&self, indexes: Range<u64>) -> Result<Vec<Record>> {
        let mut all = BTreeMap::new();
        self.scan_governance(indexes.clone(), |record| drop(all.insert(record.index, record)))?;
        for (segment, held) in self.damaged_sealed() {
            let copies = match segment.governance_copies(held.end)? {
                Some(of_index) => of_index,
                None => self.carryover().iter().flat_map(Carryover::governance).collect(),
            };
            for copy in copies {
                if held.contains(&copy.index) && indexes.contains(&copy.index) {
                    all.entry(copy.index).or_insert(copy);
                }
            }
        }
        Ok(all.into_values().collect())
    }

    /// The sealed segments in which damage has been met, each with the indexes that it should hold.
    pub(super) fn damaged_sealed(&self) -> impl Iterator<Item = (&Segment, Range<u64>)> {
        let sealed = self.ranges().take(self.segments.len() - 1);
        sealed.filter(|(segment, _)| segment.flaws.lock().fault.is_some())
    }

    /// The stored carryover, unless it is of another history.
    pub(super) fn carryover(&self) -> Option<Carryover> {
        let carryover = Carryover::read(&*self.tail().files.disk)?;
        let next = self.segments.iter().find(|next| next.first == carryover.end)?;
        (next.start.is_none() || next.start == carryover.tip()).then_some(carryover)
    }
}

impl History {
    /// Brings the carryover up to the last sealed segment. Only the writer may call this.
    pub(crate) fn update_carryover(&self, now: i64) -> Result<()> {
        let disk = &*self.files().disk;
        // A cluster's engines keep copies of their own.
        let is_shared = disk.rewrites().is_some();
        let [.., sealed, tail] = &self.records.segments[..] else { return Ok(()) };
        let Some(tip) = tail.start.as_ref().filter(|_| !is_shared) else { return Ok(()) };
        let mut carryover = self.records.carryover().unwrap_or_default();
        if carryover.end == tail.first {
            return Ok(());
        }
        let governance = self.records.governance_despite_damage(carryover.end..tail.first)?;
        // A copy that lacked a revocation would later pass for whole.
        if let Some(fault) = self.fault_in_governance()? {
            return Err(fault.into());
        }
        let mut starts = Scan::terms(&[]);
        starts.tags = Tags::of(&[Kind::Run]);
        starts.indexes = carryover.end..tail.first;
        self.records.scan(&starts, &mut |Record { header, .. }| {
            if !header.source.is_empty() {
                carryover.imported_runs.push(Term::run(&header.run).0);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        carryover.time = now;
        carryover.extend(governance, tip, sealed.last_seal());
        Ok(carryover.store(disk)?)
    }
}
