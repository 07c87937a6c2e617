//! Taking over from another writer of the same disk, without opening the ledger again.

use std::sync::Arc;

use deedbook_proto::{
    Hash,
    error::{Error, Result},
    v1::Header,
};
use deedbook_query::governance::Governance;

use super::Writer;
use crate::{
    disk::found,
    fault::{Fault, Rule},
    history::{open::open_sealed, signed_checkpoint},
    index::growing::Growing,
    log::{
        Reach,
        frame::{Frame, Seal, StoredBatch},
        names::{log_name, raw_name},
        tail::Tail,
    },
    segment::{
        Segment,
        replay::{
            Audit, Replayed,
            resume::{frames_from, resume},
        },
    },
    writer::sequence::StreamHeads,
};

/// How far [`Writer::follow`] came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Followed {
    /// The writer has all that is stored.
    CaughtUp,
    /// All that is signed has been followed. Only recovery can take up the commit after it.
    Unsigned,
    /// The ledger must be opened again: it has a new log key, or this writer is far behind.
    MustReopen,
}

/// What a writer must learn from records besides their index entries.
struct Learner<'a> {
    heads: &'a mut StreamHeads,
    governance: Governance,
}

impl Audit for Learner<'_> {
    const CHECKS_COMMITMENTS: bool = false;

    fn batch(&mut self, _: u64, _: i64, batch: &StoredBatch, _: &[Hash]) -> Result<(), Fault> {
        self.heads.raise(&batch.envelope);
        Ok(())
    }

    fn record(&mut self, index: u64, time: i64, header: &Header) -> Result<(), Fault> {
        if header.is_governance() {
            let after = self.governance.after(index, header, time);
            self.governance =
                after.map_err(|denial| Fault::new(index, Rule::Governance, denial))?;
        }
        Ok(())
    }

    fn checkpoint(&mut self, _: &Seal) -> Result<(), String> {
        Ok(())
    }
}

impl Writer {
    /// Closes the open content files, for when another writer has packed or replaced some.
    pub fn close_contents(&self) {
        for segment in self.history.records.segments.iter() {
            segment.files.close_content(segment.first);
        }
    }

    /// Adds what another writer has stored, and writes nothing. After an error, drop this writer
    /// and open another.
    pub fn follow(&mut self) -> Result<Followed> {
        self.unless_failed(|writer| {
            let key = writer.history.governance.log_key().clone();
            loop {
                let has_unsigned = writer.follow_tail()?;
                let first = writer.segment().first;
                let size = writer.tip.size();
                let next = || found(writer.files().disk.size_of(&log_name(size)));
                if *writer.history.governance.log_key() != key {
                    return Ok(Followed::MustReopen);
                } else if has_unsigned {
                    return Ok(Followed::Unsigned);
                } else if size == first || next()?.is_none() {
                    return Ok(Followed::CaughtUp);
                } else if found(writer.files().disk.size_of(&raw_name(size)))?.is_none() {
                    // The next segment is packed already. Opening it as a tail would give it empty
                    // raw content, which counts before the packed file and would replace it.
                    return Ok(Followed::MustReopen);
                }
                writer.follow_seal()?;
            }
        })
    }

    /// Replays the tail's new frames, and says whether a commit that is not signed follows.
    fn follow_tail(&mut self) -> Result<bool> {
        let files = self.files().clone();
        let segment = self.history.records.tail();
        let frames = frames_from(&files, segment.first, self.tail.end.log)?;
        let content_end = |(frame, _): &(Frame, usize)| match frame {
            Frame::Commit(commit) => Some(commit.head.content.end),
            Frame::Checkpoint(_) => None,
        };
        if frames.is_empty() {
            return Ok(false);
        }
        // Fetched now, so that queries do not wait for the network behind the table's lock.
        let content_end = frames.iter().rev().find_map(content_end).unwrap_or(0);
        files.read_content(segment.first, content_end.saturating_sub(1)..content_end)?;
        let tip = Some(self.tip.clone());
        let seal = self.history.seal.clone();
        let end = self.tail.end;
        let mut done =
            Replayed { tip, seal, reach: Reach { end, ..Reach::default() }, ..Replayed::default() };
        let governance = self.history.governance.clone();
        let mut learner = Learner { heads: &mut self.heads, governance };
        let mut outcome = None;
        // No reader looks past the size that was last published.
        segment.grow(|table| {
            std::mem::swap(table, &mut done.table);
            outcome = Some(resume(&files, segment.first, &mut done, frames, &mut learner));
            std::mem::swap(table, &mut done.table);
        });
        let has_unsigned = outcome.ok_or_else(|| Error::unavailable("the tail is sealed"))??;
        let governance = learner.governance;
        let flaws = done.flaws;
        let (Some(tip), None) = (done.tip, &flaws.fault) else {
            let fault = flaws.fault.map(|fault| fault.to_string());
            return Err(Error::damaged(fault.unwrap_or("the chain is broken".into())));
        };
        if let Some(seal) = &done.seal {
            let key = governance.log_key_at(seal.size);
            signed_checkpoint(&governance, seal).verify(key).map_err(Error::damaged)?;
        }
        segment.flaws.lock().missing.extend(flaws.missing);
        self.history.records.size = tip.size();
        self.tail.end = done.reach.end;
        self.tip = tip;
        self.history.governance = governance;
        self.history.seal = done.seal;
        Ok(has_unsigned)
    }

    fn follow_seal(&mut self) -> Result<()> {
        let files = self.files().clone();
        let tail = self.segment();
        let first = self.tip.size();
        let (sealed, tip, _) = open_sealed(&files, tail.first, first, tail.start.clone())?;
        if tip.as_ref() != Some(&self.tip) {
            return Err(Error::damaged(format!("the segment before record {first} has changed")));
        }
        // Loaded now, before the disk moves it to slower storage, which new streams would wait for.
        sealed.with_table(|_| ())?;
        let next = Segment::growing(&files, first, tip, Growing::default());
        let segments = &self.history.records.segments;
        let older = segments[..segments.len() - 1].iter().map(Arc::clone);
        self.history.records.segments = older.chain([sealed, next]).collect();
        self.tail = Tail::open(&files.disk, first, Default::default(), 0)?;
        Ok(())
    }
}
