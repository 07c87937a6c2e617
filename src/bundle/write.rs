//! Writing a bundle's batches.

use std::io::Write;

use deedbook_proto::{Hash, hash, v1::Header};
use deedbook_query::{
    Record, Snapshot,
    export::{Appearance, Disclosure},
};
use deedbook_store::{BatchEntry, History, SignedBatch};
use prost::Message;

use super::{
    chain::Chain,
    layout::{self, Head, Version},
};
use crate::{Error, Result};

/// So that a long stretch of other agents' records need not be held in memory.
const GAP_RECORDS_MAX: usize = 1 << 16;

/// Writes all of a bundle but its manifest. `progress` hears the indexes that are done.
pub(crate) fn write(
    history: &History,
    size: u64,
    disclosure: &Disclosure,
    out: &mut dyn Write,
    progress: &dyn Fn(u64),
) -> Result<()> {
    out.write_all(Version::CURRENT.first_line())?;
    let mut gap = Gap::default();
    let mut bytes = Vec::new();
    history.visit_batches(size, |batch| {
        bytes.clear();
        let envelope = batch.envelope;
        let is_shown = disclosure.has_stream(&envelope.key.0, &envelope.stream.0);
        if is_shown || gap.leaf_hashes.len() >= GAP_RECORDS_MAX {
            gap.put(&mut bytes);
        }
        if is_shown {
            put_batch(history, batch, disclosure, &mut bytes)?;
        }
        let head = head_of(batch);
        for entry in &batch.entries {
            let BatchEntry::New { index, header, .. } = entry else { continue };
            // Only an excerpt has gaps, and so needs the leaves.
            if disclosure.is_excerpt() {
                let leaf_hash = gap.chain.add(*index, &head, hash::header(header));
                if !is_shown {
                    gap.leaf_hashes.push(leaf_hash);
                }
            }
            progress(*index);
        }
        Ok(out.write_all(&bytes)?)
    })?;
    bytes.clear();
    gap.put(&mut bytes);
    out.write_all(&bytes)?;
    history.require_undamaged()
}

/// The latest records, if an excerpt shows nothing of their batches.
#[derive(Default)]
struct Gap {
    leaf_hashes: Vec<Hash>,
    /// Over all records so far, shown or not.
    chain: Chain,
}

impl Gap {
    /// Writes the gap, if there is one, and starts the next.
    fn put(&mut self, bytes: &mut Vec<u8>) {
        if !self.leaf_hashes.is_empty() {
            layout::put_gap(bytes, &self.leaf_hashes, self.chain.last());
            self.leaf_hashes.clear();
        }
    }
}

fn head_of(batch: &SignedBatch) -> Head {
    Head::new(batch.ledger_time, batch.standing, batch.envelope.clone())
}

fn put_batch(
    history: &History,
    batch: &SignedBatch,
    disclosure: &Disclosure,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let SignedBatch { ledger_time, standing, .. } = *batch;
    head_of(batch).put(bytes);
    // The parts of the batch's new records end to end, which are read only if one is carried.
    let mut content: Option<Vec<u8>> = None;
    let mut content_end = 0;

    for entry in &batch.entries {
        let (index, encoded, part_lengths) = match *entry {
            BatchEntry::New { index, header, part_lengths } => (index, header, part_lengths),
            BatchEntry::StoredEarlier(hash) => {
                layout::put_stored_earlier(bytes, hash);
                continue;
            }
        };
        let mut offset = content_end;
        content_end += part_lengths.iter().map(|length| *length as usize).sum::<usize>();
        let header = Header::decode(encoded.clone())
            .map_err(|error| Error::damaged(format!("record {index}: {error}")))?;
        match disclosure.appearance(index, &header) {
            Appearance::AsSigned => layout::put_piece(bytes, encoded),
            Appearance::Hidden => {
                layout::put_hidden(bytes, &hash::header(encoded));
                continue;
            }
            Appearance::Restated(restated) => {
                layout::put_restated(
                    bytes,
                    &hash::header(encoded),
                    &restated.header.encode_to_vec(),
                );
                if let Some(details) = &restated.details {
                    layout::put_piece(bytes, details);
                    continue;
                }
            }
        }
        let record = Record { index, ledger_time, standing, encoded: encoded.clone(), header };
        let is_carried = disclosure.carries(&record);
        let parts = part_lengths.iter().zip(&record.header.commitments);
        for (number, (length, commitment)) in parts.enumerate() {
            let stored_at = offset..offset + *length as usize;
            offset = stored_at.end;
            if !is_carried || history.governance().is_erased(index, &record.header, number) {
                layout::put_piece(bytes, &[]);
                continue;
            }
            let content = match &content {
                Some(content) => content,
                None => content.insert(batch.content()?),
            };
            let part = content.get(stored_at).unwrap_or_default();
            layout::put_piece(bytes, part);
            if commitment[..] != hash::commitment(part) {
                return Err(Error::damaged(format!(
                    "the content of record {index} is missing or altered, or was erased during the export"
                )));
            }
        }
    }
    Ok(())
}
