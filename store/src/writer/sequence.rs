//! Giving a group of batches their indexes: duplicates, each key's standing, and governance.

use std::{collections::HashSet, num::NonZeroUsize, ops::ControlFlow};

use deedbook_proto::{
    Hash, KeyId,
    batch::{Envelope, VerifiedRecord},
    error::{Error, Result},
    leaf::Standing,
    v1::{Header, Role},
};
use deedbook_query::{
    Scan,
    governance::{Denial, Governance},
    index::{IndexEntry, Term},
};
use lru::LruCache;
use prost::Message;

use crate::{
    history::records::Records,
    index::table::stream_term,
    writer::admit::{Admitted, ImportedEvent, Kept},
};

const LIVE_STREAMS_MAX: NonZeroUsize = NonZeroUsize::new(1 << 16).expect("not zero");

/// For recent streams, a number from which on nothing is stored. It spares most batches a search.
pub(crate) struct StreamHeads(LruCache<Term, u64>);

impl Default for StreamHeads {
    fn default() -> Self {
        // `new` would allocate every place at once, which a one-shot writer never needs.
        let mut heads = LruCache::unbounded();
        heads.resize(LIVE_STREAMS_MAX);
        Self(heads)
    }
}

impl StreamHeads {
    /// Takes note of a batch that another writer has stored.
    pub fn raise(&mut self, envelope: &Envelope) {
        if let Some(head) = self.0.peek_mut(&stream_term(envelope)) {
            *head = envelope.end().max(*head);
        }
    }
}

pub(crate) struct Sequenced<'a> {
    pub admitted: &'a Admitted,
    pub standing: Standing,
    /// Indexes below this are of records that were stored before.
    pub first_new: u64,
    /// Each record's index in the ledger.
    pub indexes: Vec<u64>,
    /// The records of erased runs, by number, as they are to be indexed. Their content is not stored.
    blanked: Vec<(u64, IndexEntry)>,
}

impl Sequenced<'_> {
    /// The index entry of the record of this number, if it is erased as it arrives.
    pub fn blanked(&self, number: u64) -> Option<&IndexEntry> {
        let found = self.blanked.binary_search_by_key(&number, |(number, _)| *number);
        found.ok().map(|position| &self.blanked[position].1)
    }

    /// The records that were not stored before, each with its number in the stream.
    pub fn new_records(&self) -> impl Iterator<Item = (u64, &VerifiedRecord<Kept>)> {
        let batch = &self.admitted.batch;
        let all = (batch.envelope().first..).zip(batch.records()).zip(&self.indexes);
        all.filter(|(_, index)| **index >= self.first_new).map(|(record, _)| record)
    }
}

/// One commit in the making.
pub(crate) struct Sequence<'a> {
    stored: &'a Records,
    heads: &'a mut StreamHeads,
    time: i64,
    pub governance: Governance,
    pub size: u64,
    /// The batches that hold new records.
    pub batches: Vec<Sequenced<'a>>,
    /// The imported events among those records.
    events: HashSet<&'a ImportedEvent>,
}

/// What a batch was given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// Each record's index in the ledger.
    pub indexes: Vec<u64>,
    /// How many of the records were not stored before.
    pub new_records: u32,
    /// Whether the key had expired, and was in its grace period.
    pub late: bool,
}

impl<'a> Sequence<'a> {
    pub fn new(
        stored: &'a Records,
        heads: &'a mut StreamHeads,
        governance: Governance,
        time: i64,
    ) -> Self {
        Self {
            stored,
            heads,
            time,
            governance,
            size: stored.size,
            batches: Vec::new(),
            events: HashSet::new(),
        }
    }

    /// Gives a batch its indexes. `may_sign` judges the governance that the batch would lead to. A
    /// refusal changes nothing.
    pub fn add(
        &mut self,
        admitted: &'a Admitted,
        may_sign: impl FnOnce(&Governance) -> Result<()>,
    ) -> Result<Stored> {
        let envelope = admitted.batch.envelope();
        let records = admitted.batch.records();
        let head = self.head(envelope)?;
        // Duplicates come first, so that a retry gets its indexes even after a revocation.
        let known =
            if envelope.first < head { self.known(admitted)? } else { vec![None; records.len()] };
        if known.iter().all(Option::is_some) {
            may_sign(&self.governance)?;
            let indexes = known.into_iter().flatten().collect();
            return Ok(Stored { indexes, new_records: 0, late: false });
        }
        let key = self.governance.key(envelope.key).ok_or(Denial::UnknownKey(envelope.key))?;
        let standing = key.standing(self.time)?;
        let events = self.new_events(records, &known)?;
        let mut size = self.size;
        let mut changed = None;
        let mut indexes = Vec::with_capacity(known.len());
        for (record, known) in records.iter().zip(known) {
            indexes.push(known.unwrap_or(size));
            if let (None, Some(header)) = (known, &record.kept.governance) {
                let before: &Governance = changed.as_ref().unwrap_or(&self.governance);
                let stored = self.stored;
                before.check_erasure(
                    header,
                    self.time,
                    (stored.size, &|scan, visit| stored.scan(scan, visit)),
                )??;
                changed = Some(before.after(size, header, self.time)?);
            }
            size += u64::from(known.is_none());
        }
        may_sign(changed.as_ref().unwrap_or(&self.governance))?;

        self.events.extend(events);
        self.heads.0.put(stream_term(envelope), head.max(envelope.end()));
        if let Some(changed) = changed {
            self.governance = changed;
        }
        let first_new = std::mem::replace(&mut self.size, size);
        let blanked = self.erased_on_arrival(admitted, first_new);
        self.batches.push(Sequenced {
            admitted,
            standing,
            first_new,
            indexes: indexes.clone(),
            blanked,
        });
        Ok(Stored {
            indexes,
            new_records: (size - first_new) as u32,
            late: standing == Standing::Late,
        })
    }

    /// The imported events among the records that are not stored yet. It refuses a second record of
    /// an event, as two importers at once each find it new.
    fn new_events(
        &self,
        records: &'a [VerifiedRecord<Kept>],
        known: &[Option<u64>],
    ) -> Result<HashSet<&'a ImportedEvent>> {
        let mut events = HashSet::new();
        for (position, record) in records.iter().enumerate() {
            if let (Some(event), None) = (record.kept.event.as_deref(), known[position])
                && (!events.insert(event)
                    || self.events.contains(event)
                    || self.is_stored(event)?)
            {
                let message = "its source event is stored already";
                return Err(Error::invalid(message).at(format!("record {position} of the batch")));
            }
        }
        Ok(events)
    }

    fn is_stored(&self, event: &ImportedEvent) -> Result<bool> {
        let mut is_found = false;
        self.stored.scan(&Scan::terms(&[Term::source(&event.source)]), &mut |record| {
            let header = &record.header;
            let signer = KeyId::from_slice(&header.key).and_then(|id| self.governance.key(id));
            is_found = header.source == event.source
                && header.agent == event.agent
                && signer.is_some_and(|key| key.role() == Role::Importer);
            Ok(if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(is_found)
    }

    /// Finds the records that belong to an erased run. Judged here and not on admission, as an
    /// erasure may be sequenced between the two.
    fn erased_on_arrival(&self, admitted: &Admitted, index: u64) -> Vec<(u64, IndexEntry)> {
        let governance = &self.governance;
        let batch = &admitted.batch;
        let blanked = |(number, record): (u64, &VerifiedRecord<Kept>)| {
            governance.may_erase_on_arrival(&record.kept.entry).then_some(())?;
            let header = Header::decode(record.sent.header.clone()).ok()?;
            let entry = || (number, IndexEntry::of(&header, || record.hash, None));
            governance.is_erased(index, &header, 0).then(entry)
        };
        if governance.has_erasures() {
            (batch.envelope().first..).zip(batch.records()).filter_map(blanked).collect()
        } else {
            Vec::new()
        }
    }

    /// The stream's number from which on nothing is stored. A commit has fewer streams than the
    /// cache has places, so its own heads are never evicted.
    fn head(&mut self, envelope: &Envelope) -> Result<u64> {
        let stream = stream_term(envelope);
        if let Some(head) = self.heads.0.get(&stream) {
            return Ok(*head);
        }
        let later = self.stored.spans(envelope, &(envelope.first..u64::MAX))?;
        let head = later.iter().map(|(span, _)| span.end()).max().unwrap_or(envelope.first);
        self.heads.0.put(stream, head);
        Ok(head)
    }

    /// For each record, the index that it already has, in the store or in this commit.
    fn known(&self, admitted: &Admitted) -> Result<Vec<Option<u64>>> {
        let envelope = admitted.batch.envelope();
        let hashes: Vec<Hash> = admitted.batch.records().iter().map(|record| record.hash).collect();
        let mut known = self.stored.stored_at(envelope, &hashes)?;
        for earlier in &self.batches {
            let other = earlier.admitted.batch.envelope();
            let records = earlier.admitted.batch.records();
            if (other.key, other.stream) != (envelope.key, envelope.stream) {
                continue;
            }
            for number in other.first.max(envelope.first)..other.end().min(envelope.end()) {
                let here = (number - envelope.first) as usize;
                let there = (number - other.first) as usize;
                if records[there].hash == hashes[here] {
                    known[here] = Some(earlier.indexes[there]);
                }
            }
        }
        Ok(known)
    }
}
