//! Who erased content, when and why.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{masked::copied_part, view::View},
    error::QueryError,
    model::record::Record,
    text::{counted, non_empty, shorten},
    time,
};

const ERASURES_NOTED: usize = 3;

/// What one erasure took of one record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Erased {
    /// Part 0 is the details, and the rest are the attachments.
    pub parts: Vec<u32>,
    /// The indexes of the masked copies that the ledger signed in their place.
    #[serde(default)]
    pub masked_copies: Vec<u64>,
    /// The erasure record's index.
    pub erasure: u64,
    /// When the ledger stored the erasure.
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    /// The reason that its signer gave.
    pub reason: Option<String>,
}

impl View<'_> {
    /// The name of the key that signed a governance record, and the reason that it gave.
    pub(crate) fn decided_by(&self, index: u64) -> Result<(String, Option<String>), QueryError> {
        let Some(record) = self.record(index)? else {
            return Err(QueryError::Unreadable(format!("record {index} cannot be read")));
        };
        let signer = self.signer(&record).map_or("unknown", |key| key.name());
        Ok((signer.to_owned(), non_empty(self.details(&record)?.0.note)))
    }

    /// An erasure may be later than this view's size.
    fn erasure(&self, index: u64) -> Result<Erased, QueryError> {
        let latest = self.latest();
        let (signer, reason) = latest.decided_by(index)?;
        let time = time::timestamp(latest.record(index)?.map_or(0, |record| record.ledger_time));
        Ok(Erased {
            parts: Vec::new(),
            masked_copies: Vec::new(),
            erasure: index,
            time,
            signer,
            reason,
        })
    }

    /// The erasures of a record's parts, and of their masked copies.
    pub(crate) fn erasures_of(&self, record: &Record) -> Result<Vec<Erased>, QueryError> {
        let mut all: Vec<Erased> = Vec::new();
        for part in 0..record.header.commitments.len() {
            let copies = self.copies(record, part)?;
            let of_copies = copies.iter().map(|copy| self.erased_by(copy, copied_part(part)));
            let erasures = [self.erased_by(record, part)].into_iter().chain(of_copies);
            for (nth, index) in erasures.flatten().enumerate() {
                if all.iter().all(|known| known.erasure != index) {
                    all.push(self.erasure(index)?);
                }
                for known in all.iter_mut().filter(|known| known.erasure == index) {
                    known.parts.push(part as u32);
                    known.masked_copies.extend(copies.get(nth).map(|copy| copy.index));
                }
            }
        }
        Ok(all)
    }

    /// When and why the content that an answer asked for was erased.
    pub(crate) fn erasure_notes(&self) -> Vec<String> {
        let met = self.erasures_met();
        let told = met.iter().take(ERASURES_NOTED).filter_map(|index| self.erasure(*index).ok());
        let note = |Erased { erasure, time, signer, reason, .. }| {
            let reason = reason.map_or("no reason was given".into(), shorten);
            format!("content was erased at {time:.0} by {signer}, in record {erasure}: {reason}")
        };
        let more = met.len().saturating_sub(ERASURES_NOTED) as u64;
        let more = (more > 0).then(|| {
            format!("it also met {}; `deedbook erasures` lists all", counted(more, "other erasure"))
        });
        told.map(note).chain(more).collect()
    }
}
