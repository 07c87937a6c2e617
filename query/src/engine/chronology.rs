//! Visiting records in the order of their times, though a ledger holds them in the order of arrival.

use std::ops::ControlFlow;

use crate::{
    engine::view::View,
    error::QueryError,
    model::{
        record::Record,
        scan::{Scan, Visit},
    },
};

/// Records are sorted a chunk at a time. The first is small, as a short page needs no more.
const FIRST_CHUNK: usize = 512;
/// Where records are far out of order, each chunk costs a pass over many, so chunks grow fast.
const CHUNK_GROWTH: usize = 8;
const CHUNK_MAX: usize = 32_768;

/// A place in the order of time. The index orders records of the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub time: i64,
    pub index: u64,
}

impl Moment {
    pub const FIRST: Self = Self { time: i64::MIN, index: 0 };
    pub const LAST: Self = Self { time: i64::MAX, index: u64::MAX };

    pub fn of(record: &Record) -> Self {
        Self { time: record.time(), index: record.index }
    }
}

type Wanted<'a> = dyn Fn(&Record) -> Result<bool, QueryError> + 'a;

impl View<'_> {
    /// Visits the wanted records of a scan in the order of their times, from `start` on.
    pub(crate) fn scan_in_time(
        &self,
        scan: &Scan,
        mut start: Moment,
        is_wanted: &Wanted,
        mut visit: impl FnMut(Record) -> Visit,
    ) -> Result<(), QueryError> {
        let mut most = FIRST_CHUNK;
        loop {
            let chunk = self.earliest(scan.clone(), start, most, is_wanted)?;
            let last_of_full = chunk.get(most - 1).map(Moment::of);
            for record in chunk {
                if visit(record)?.is_break() {
                    return Ok(());
                }
            }
            let Some(last) = last_of_full else { return Ok(()) };
            start = Moment { index: last.index + 1, ..last };
            most = CHUNK_MAX.min(most * CHUNK_GROWTH);
        }
    }

    /// Finds the `most` earliest wanted records from `start` on, in order.
    ///
    /// Once it has that many, the scan goes on only for earlier times. A store then skips unread
    /// what lies later, which in a ledger that was written as things happened is all the rest.
    fn earliest(
        &self,
        mut scan: Scan,
        start: Moment,
        most: usize,
        is_wanted: &Wanted,
    ) -> Result<Vec<Record>, QueryError> {
        scan.time.start = scan.time.start.max(start.time);
        let mut kept: Vec<Record> = Vec::new();
        loop {
            let room = kept.len() + most;
            let mut resume_at = None;
            self.scan(scan.clone(), |record| {
                let moment = Moment::of(&record);
                if moment >= start && scan.time.contains(&moment.time) && is_wanted(&record)? {
                    kept.push(record);
                }
                if kept.len() < room {
                    return Ok(ControlFlow::Continue(()));
                }
                resume_at = Some(moment.index + 1);
                Ok(ControlFlow::Break(()))
            })?;
            kept.sort_by_cached_key(Moment::of);
            kept.truncate(most);
            let Some((index, latest)) = resume_at.zip(kept.last()) else { return Ok(kept) };
            scan.indexes.start = index;
            scan.time.end = latest.time();
            if scan.time.is_empty() {
                return Ok(kept);
            }
        }
    }
}
