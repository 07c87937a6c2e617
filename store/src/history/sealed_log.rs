//! Checking a copy of a sealed log against the tree, without its content.

use bytes::Bytes;
use deedbook_proto::error::{Error, Result};

use crate::{
    history::History,
    log::{
        frame::{self, Frame, Slot},
        names::log_name,
        tip::Tip,
    },
};

/// Adds the leaves of a log to `tip`, unless a frame is damaged.
fn tip_after(mut tip: Tip, log: &Bytes) -> Option<Tip> {
    let mut at = 0;
    let mut tiles = Vec::new();
    while at < log.len() {
        let (frame, length) = frame::parse(&log.slice(at..), at as u64).ok()?;
        at += length;
        let Frame::Commit(commit) = frame else { continue };
        for batch in &commit.batches {
            let envelope = batch.envelope.hash();
            for (slot, header) in batch.slots.iter().zip(batch.header_hashes()) {
                if matches!(slot, Slot::New(_)) {
                    tip.push(commit.head.time, batch.standing, header, envelope, &mut tiles);
                }
            }
        }
    }
    Some(tip)
}

impl History {
    /// Checks a copy of the log of segment `first`: its leaves must lead from that segment's start
    /// to the next one's.
    pub fn check_sealed_log(&self, first: u64, log: &Bytes) -> Result<()> {
        let segments = self.records.segments.iter().skip_while(|segment| segment.first != first);
        let mut starts = segments.map(|segment| segment.start.clone());
        let end = starts.next().flatten().and_then(|start| tip_after(start, log));
        if end.is_some() && end == starts.next().flatten() {
            Ok(())
        } else {
            Err(Error::damaged(format!("{} does not match the tree", log_name(first))))
        }
    }
}
