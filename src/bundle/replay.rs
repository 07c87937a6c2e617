//! Reading a bundle's batches in order: signatures, governance, commitments and leaves.

use std::{fmt::Display, io};

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    v1::{Header, governance::Body},
};
use deedbook_query::{
    QueryError, Record, Scan, Visit,
    governance::{Denial, Governance},
};
use deedbook_store::fault::{Fault, Rule};
use foldhash::HashSet;

use super::{
    catalogue::Catalogue,
    chain::Chain,
    layout::{Cursor, Entry, Head, Item},
};
use crate::Error;

/// Why a check ended early.
pub(super) enum Stop {
    /// The bundle breaks a rule.
    Fault(Fault),
    /// It could not be read.
    Error(Error),
}

pub(super) fn fault(index: u64, rule: Rule, what: impl Display) -> Stop {
    Stop::Fault(Fault::new(index, rule, what))
}

/// Blames the bundle for bytes that do not parse, and not for a failed read.
pub(super) fn reading(index: u64) -> impl Fn(io::Error) -> Stop {
    move |error| match error.kind() {
        io::ErrorKind::InvalidData => fault(index, Rule::Checksum, error),
        _ => Stop::Error(error.into()),
    }
}

/// A record of a batch that the bundle holds.
pub(super) struct Met<'a> {
    pub index: u64,
    pub head: &'a Head,
    /// Its place in that batch.
    pub position: usize,
    /// The record and its parts, of which those left out are empty. `None` if it is hidden.
    pub shown: Option<(&'a Record, &'a [Vec<u8>])>,
}

pub(super) struct Replay<'a> {
    pub cursor: Cursor,
    pub governance: Option<Governance>,
    pub catalogue: Catalogue,
    pub leaf_hashes: Vec<Hash>,
    /// How many governance records are restated.
    pub restated: u64,
    is_excerpt: bool,
    chain: Chain,
    /// The first half of each header's hash.
    known: HashSet<[u8; 16]>,
    visit: &'a mut dyn FnMut(Met),
}

fn first_half(hash: &Hash) -> [u8; 16] {
    std::array::from_fn(|at| hash[at])
}

fn may_be_restated(header: &Header) -> bool {
    matches!(
        header.governance_body(),
        Some(Body::Enrolment(_) | Body::Erasure(_) | Body::Policy(_))
    )
}

impl<'a> Replay<'a> {
    pub fn new(cursor: Cursor, is_excerpt: bool, visit: &'a mut dyn FnMut(Met)) -> Self {
        Self {
            cursor,
            governance: None,
            catalogue: Catalogue::new(),
            leaf_hashes: Vec::new(),
            restated: 0,
            is_excerpt,
            chain: Chain::default(),
            known: HashSet::default(),
            visit,
        }
    }

    /// Reads and checks the next batch or gap.
    pub fn step(&mut self) -> Result<(), Stop> {
        match self.cursor.item().map_err(reading(self.catalogue.size()))? {
            Item::Batch(head) => self.batch(&head),
            Item::Gap { records } => self.gap(records),
        }
    }

    /// Refuses a record that is not there as it was signed, unless the bundle admits to being an
    /// excerpt.
    fn require_excerpt(&self) -> Result<(), Stop> {
        if self.is_excerpt {
            return Ok(());
        }
        let what = "it is hidden or restated, in a bundle that claims to hold every header";
        Err(fault(self.catalogue.size(), Rule::Order, what))
    }

    fn gap(&mut self, records: u64) -> Result<(), Stop> {
        self.require_excerpt()?;
        let unreadable = reading(self.catalogue.size());
        for _ in 0..records {
            self.leaf_hashes.push(self.cursor.array().map_err(&unreadable)?);
            self.catalogue.push_hidden();
        }
        self.chain.resume_at(self.cursor.array().map_err(unreadable)?);
        Ok(())
    }

    fn batch(&mut self, head: &Head) -> Result<(), Stop> {
        let first = self.catalogue.size();
        let envelope = &head.envelope;
        let before = self.governance.clone();
        let mut hashes = Vec::new();
        for position in 0..envelope.count.into() {
            hashes.push(self.entry(head, position)?);
        }
        // Record 0 is judged by the state that it creates.
        let governance = before.as_ref().or(self.governance.as_ref());
        let key = governance.and_then(|it| Some((it.ledger(), it.key(envelope.key)?)));
        let (ledger, key) =
            key.ok_or_else(|| fault(first, Rule::Key, Denial::UnknownKey(envelope.key)))?;
        if envelope.verify(ledger, &envelope.last_link(&hashes), key.public_key()).is_err() {
            let count = envelope.count;
            let what =
                format!("`{}` did not sign the batch of {count} that starts here", key.name());
            return Err(fault(first, Rule::Signature, what));
        }
        match key.standing(head.ledger_time) {
            Ok(standing) if standing == head.standing => Ok(()),
            Ok(_) => Err(fault(first, Rule::Key, "its standing does not match the key's expiry")),
            Err(denial) => Err(fault(first, Rule::Key, denial)),
        }
    }

    /// Reads and checks one entry of a batch. Returns the hash of the header that was signed.
    fn entry(&mut self, head: &Head, position: usize) -> Result<Hash, Stop> {
        let index = self.catalogue.size();
        let hash = match self.cursor.entry().map_err(reading(index))? {
            // In an excerpt, the earlier record may lie in a gap.
            Entry::StoredEarlier(hash) if self.is_excerpt => return Ok(hash),
            Entry::StoredEarlier(hash) if self.known.contains(&first_half(&hash)) => {
                return Ok(hash);
            }
            Entry::StoredEarlier(_) => {
                let what = format!("record {position} of its batch was left out of the ledger");
                return Err(fault(index, Rule::Order, what));
            }
            Entry::Hidden(hash) => {
                self.require_excerpt()?;
                self.remember(&hash)?;
                self.catalogue.push_hidden();
                (self.visit)(Met { index, head, position, shown: None });
                hash
            }
            Entry::Restated { hash, header } => {
                self.require_excerpt()?;
                let record = self.open(head, position, header)?;
                if !may_be_restated(&record.header) {
                    return Err(fault(index, Rule::Header, "such a record cannot be restated"));
                }
                self.restated += 1;
                self.remember(&hash)?;
                self.admit(&record, head, position)?;
                hash
            }
            Entry::Header(header) => {
                let record = self.open(head, position, header)?;
                let hash = record.hash();
                self.remember(&hash)?;
                self.admit(&record, head, position)?;
                hash
            }
        };
        self.leaf_hashes.push(self.chain.add(index, head, hash));
        Ok(hash)
    }

    fn open(&self, head: &Head, position: usize, encoded: Bytes) -> Result<Record, Stop> {
        let index = self.catalogue.size();
        let header = (head.envelope.open_header(position, encoded.clone()))
            .map_err(|error| fault(index, Rule::Header, error))?;
        Ok(Record {
            index,
            ledger_time: head.ledger_time,
            standing: head.standing,
            encoded,
            header,
        })
    }

    fn remember(&mut self, hash: &Hash) -> Result<(), Stop> {
        if self.known.insert(first_half(hash)) {
            return Ok(());
        }
        Err(fault(self.catalogue.size(), Rule::Duplicate, "it repeats an earlier record"))
    }

    /// Checks a record whose header has just been read, and reads its parts.
    fn admit(&mut self, record: &Record, head: &Head, position: usize) -> Result<(), Stop> {
        let index = record.index;
        let offset = self.cursor.offset - record.encoded.len() as u64;
        self.govern(record)?;
        let mut parts = Vec::new();
        for number in 0..record.header.commitments.len() {
            let part = self.cursor.piece().map_err(reading(index))?;
            if !part.is_empty() && !record.header.commits_to(number, &part) {
                let what = format!("content part {number} does not match its commitment");
                return Err(fault(index, Rule::Content, what));
            }
            parts.push(part);
        }
        self.catalogue.push(record, offset, &parts);
        (self.visit)(Met { index, head, position, shown: Some((record, &parts)) });
        Ok(())
    }

    /// Visits the records so far, with no index to narrow them.
    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        for index in scan.indexes.start..scan.indexes.end.min(self.catalogue.size()) {
            let record = self.catalogue.record(self.cursor.file(), index);
            let record = record.map_err(|error| QueryError::Unreadable(error.to_string()))?;
            if let Some(record) = record
                && visit(record)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    /// Checks that the record's key may write it, and folds it if it is governance.
    fn govern(&mut self, record: &Record) -> Result<(), Stop> {
        let Record { index, header, ledger_time, .. } = record;
        let next = match &self.governance {
            None => Governance::genesis(header),
            Some(before) if header.is_governance() => {
                let scanner =
                    |scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit| self.scan(scan, visit);
                let allowed = before.check_erasure(header, *ledger_time, (*index, &scanner));
                let allowed = allowed.map_err(|error| Stop::Error(error.into()))?;
                allowed.and_then(|()| before.after(*index, header, *ledger_time))
            }
            Some(governance) => {
                // An unknown key fails its whole batch.
                let key = record.key().and_then(|id| governance.key(id));
                let verdict = key.map_or(Ok(()), |key| key.may_write(header));
                verdict.map_err(|denial| fault(*index, Rule::Key, denial))?;
                let verdict = governance.check_copy(header);
                return verdict.map_err(|denial| fault(*index, Rule::Governance, denial));
            }
        };
        self.governance = Some(next.map_err(|denial| fault(*index, Rule::Governance, denial))?);
        Ok(())
    }
}
