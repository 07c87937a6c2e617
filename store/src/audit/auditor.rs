//! The checks that verification adds to a replay: signatures, keys and governance.

use deedbook_proto::{Hash, KeyId, v1::Header};
use deedbook_query::governance::{Denial, Governance};

use crate::{
    fault::{Fault, Rule},
    history::{records::Records, signed_checkpoint},
    log::frame::{Seal, Slot, StoredBatch},
    segment::replay::Audit,
};

pub(crate) struct Auditor<'a> {
    pub records: &'a Records,
    /// As it stood before the next record. Record 0 is judged by the state that it creates.
    pub governance: Governance,
    /// Hears how many more records have been checked.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl Auditor<'_> {
    fn check_duplicates(
        &self,
        index: u64,
        batch: &StoredBatch,
        hashes: &[Hash],
    ) -> Result<(), String> {
        if !batch.slots.iter().any(|slot| matches!(slot, Slot::Duplicate(_))) {
            return Ok(());
        }
        let stored =
            self.records.stored_at(&batch.envelope, hashes).map_err(|error| error.to_string())?;
        let is_left_out = |(slot, stored): (&Slot, Option<u64>)| {
            matches!(slot, Slot::Duplicate(_)) && stored.is_none_or(|stored| stored >= index)
        };
        match batch.slots.iter().zip(stored).position(is_left_out) {
            Some(position) => {
                Err(format!("record {position} of its batch was left out of the ledger"))
            }
            None => Ok(()),
        }
    }
}

impl Audit for Auditor<'_> {
    fn batch(
        &mut self,
        index: u64,
        time: i64,
        batch: &StoredBatch,
        hashes: &[Hash],
    ) -> Result<(), Fault> {
        let envelope = &batch.envelope;
        let denied = |denial: Denial| Fault::new(index, Rule::Key, denial);
        let key = self.governance.key(envelope.key).ok_or(Denial::UnknownKey(envelope.key));
        let key = key.map_err(denied)?;
        let link = envelope.last_link(hashes);
        if envelope.verify(self.governance.ledger(), &link, key.public_key()).is_err() {
            let name = key.name();
            let count = envelope.count;
            let what = format!("`{name}` did not sign the batch of {count} that starts here");
            return Err(Fault::new(index, Rule::Signature, what));
        }
        if key.standing(time).map_err(denied)? != batch.standing {
            return Err(Fault::new(
                index,
                Rule::Key,
                "its standing does not match the key's expiry",
            ));
        }
        (self.progress)(batch.new_records().count() as u64);
        self.check_duplicates(index, batch, hashes)
            .map_err(|what| Fault::new(index, Rule::Order, what))
    }

    fn record(&mut self, index: u64, time: i64, header: &Header) -> Result<(), Fault> {
        if let Some(key) = KeyId::from_slice(&header.key).and_then(|id| self.governance.key(id)) {
            key.may_write(header).map_err(|denial| Fault::new(index, Rule::Key, denial))?;
        }
        let verdict = self.governance.check_copy(header);
        verdict.map_err(|denial| Fault::new(index, Rule::Governance, denial))?;
        if header.is_governance() && index > 0 {
            let records = self.records;
            let allowed = (self.governance)
                .check_erasure(header, time, (index, &|scan, visit| records.scan(scan, visit)))
                .map_err(|error| Fault::new(index, Rule::Governance, error))?;
            allowed.map_err(|denial| Fault::new(index, Rule::Governance, denial))?;
            let after = self.governance.after(index, header, time);
            self.governance =
                after.map_err(|denial| Fault::new(index, Rule::Governance, denial))?;
        }
        Ok(())
    }

    fn checkpoint(&mut self, seal: &Seal) -> Result<(), String> {
        match signed_checkpoint(&self.governance, seal).verify(self.governance.log_key()) {
            Ok(_) => Ok(()),
            Err(_) => Err(format!("the log key did not sign the checkpoint of size {}", seal.size)),
        }
    }
}
