//! Writing a bundle's batches.

use std::io::Write;

use deedbook_proto::{hash, v1::Header};
use deedbook_query::{
    Record, Snapshot,
    export::{Criteria, Selection},
};
use deedbook_store::{BatchEntry, History, SignedBatch};
use prost::Message;

use super::layout::{FIRST_LINE, Head, put_piece};
use crate::{Error, Result};

/// Writes all but the manifest, and returns how many actions were selected.
pub(crate) fn write(
    history: &History,
    size: u64,
    criteria: &Criteria,
    out: &mut dyn Write,
    progress: &dyn Fn(u64),
) -> Result<u64> {
    let (mut selection, mut bytes) = (Selection::ahead_of(history, size, criteria)?, Vec::new());
    out.write_all(FIRST_LINE)?;
    history.visit_batches(size, |batch| {
        bytes.clear();
        let records = put_batch(history, batch, &mut selection, &mut bytes)?;
        records.into_iter().for_each(progress);
        Ok(out.write_all(&bytes)?)
    })?;
    history.require_undamaged().map(|()| selection.actions())
}

/// Returns the index of its last new record.
fn put_batch(
    history: &History,
    batch: &SignedBatch,
    selection: &mut Selection,
    bytes: &mut Vec<u8>,
) -> Result<Option<u64>> {
    let SignedBatch { ledger_time, standing, .. } = *batch;
    Head { ledger_time, standing, envelope: batch.envelope.clone() }.put(bytes);
    let (mut content, mut offset, mut last) = (None, 0, None);
    // Each part's place in `bytes`, and what it must hash to.
    let mut carried = Vec::new();
    for entry in &batch.entries {
        let (index, encoded, part_lengths) = match *entry {
            BatchEntry::New { index, header, part_lengths } => (index, header, part_lengths),
            BatchEntry::StoredEarlier(hash) => {
                put_piece(bytes, &[]);
                bytes.extend(hash);
                continue;
            }
        };
        let header = Header::decode(encoded.clone())
            .map_err(|error| Error::damaged(format!("record {index}: {error}")))?;
        let record = Record { index, ledger_time, standing, encoded: encoded.clone(), header };
        selection.meet(&record, false);
        let is_selected = selection.holds(&record);
        put_piece(bytes, encoded);
        for (number, (length, commitment)) in
            part_lengths.iter().zip(&record.header.commitments).enumerate()
        {
            let place = offset..offset + *length as usize;
            offset = place.end;
            if !is_selected || history.governance().is_erased(index, &record.header, number) {
                put_piece(bytes, &[]);
                continue;
            }
            if content.is_none() {
                content = Some(batch.content()?);
            }
            let part =
                content.as_ref().and_then(|all: &Vec<u8>| all.get(place)).unwrap_or_default();
            put_piece(bytes, part);
            carried.push((bytes.len() - part.len()..bytes.len(), index, commitment.clone()));
        }
        last = Some(index);
    }
    let parts: Vec<&[u8]> = carried.iter().map(|(place, ..)| &bytes[place.clone()]).collect();
    let mut pairs = carried.iter().zip(hash::commitments(&parts));
    match pairs.find(|((.., named), found)| named[..] != *found) {
        None => Ok(last),
        Some(((_, index, _), _)) => Err(Error::damaged(format!(
            "the content of record {index} is missing or altered, or was erased during the export"
        ))),
    }
}
