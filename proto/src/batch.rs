//! Checking a batch: its limits, headers, commitments and one signature.

use bytes::Bytes;
use ed25519_dalek::{Signature, VerifyingKey};
use prost::Message;

use crate::{
    BATCH_RECORDS_MAX, Hash, HeaderError, KeyId, LedgerId, Limits, RECORD_PARTS_MAX, StreamId,
    hash::{self, SALT_BYTES},
    v1::{Batch, Details, Header, Record},
};

const SIGNATURE_DOMAIN: &[u8] = b"deedbook v1 batch\0";

/// Why a batch is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// Its envelope breaks the format.
    #[error("malformed batch: {0}")]
    Malformed(&'static str),
    /// It has too many records or bytes.
    #[error("the batch has {found} {unit}, past the limit of {limit}")]
    TooLarge {
        /// What was counted.
        unit: &'static str,
        /// How many there are.
        found: usize,
        /// How many are allowed.
        limit: usize,
    },
    /// One of its records is refused.
    #[error("record {position} of the batch: {error}")]
    Record {
        /// Its place in the batch, from 0.
        position: usize,
        /// What is wrong with it.
        error: RecordError,
    },
    /// The key that it names did not sign it.
    #[error("bad signature: key {0} did not sign these records for this ledger")]
    BadSignature(KeyId),
}

/// Why a record is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The record is past a limit.
    #[error("{found} {unit} is past the limit of {limit}")]
    TooLarge {
        /// What was counted.
        unit: &'static str,
        /// How many there are.
        found: usize,
        /// How many are allowed.
        limit: usize,
    },
    /// The named piece is not protobuf, for the given reason.
    #[error("malformed {0}: {1}")]
    Undecodable(&'static str, String),
    /// Its header breaks a rule.
    #[error("malformed header: {0}")]
    Header(#[from] HeaderError),
    /// Its header names another key, stream or number than its batch gives it.
    #[error("malformed header: its key, stream or number is not the batch's")]
    OutOfPlace,
    /// It has more or fewer parts than commitments.
    #[error("malformed record: {parts} content parts for {commitments} commitments")]
    PartCount {
        /// How many parts the record has.
        parts: usize,
        /// How many its header names.
        commitments: usize,
    },
    /// The part of this number is not the one that the header commits to.
    #[error("content part {0} does not match its commitment")]
    Commitment(usize),
}

impl BatchError {
    pub(crate) fn is_past_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLarge { .. } | Self::Record { error: RecordError::TooLarge { .. }, .. }
        )
    }
}

/// Everything of a batch but its records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The key that signed the batch.
    pub key: KeyId,
    /// The stream that the batch belongs to.
    pub stream: StreamId,
    /// The number of its first record in the stream.
    pub first: u64,
    /// How many records it holds.
    pub count: u16,
    /// The stream's link before its first record.
    pub start_link: Hash,
    /// The Ed25519 signature over [`Envelope::signed_message`].
    pub signature: [u8; 64],
}

impl Envelope {
    /// Reads and checks a batch's envelope.
    pub fn of(batch: &Batch) -> Result<Self, BatchError> {
        Self::counting(batch, batch.records.len())
    }

    /// Reads the envelope of a batch that comes without its `count` records.
    pub(crate) fn counting(batch: &Batch, count: usize) -> Result<Self, BatchError> {
        use BatchError::Malformed;
        if count > BATCH_RECORDS_MAX {
            return Err(BatchError::TooLarge {
                unit: "records",
                found: count,
                limit: BATCH_RECORDS_MAX,
            });
        }
        let envelope = Self {
            key: KeyId::from_slice(&batch.key).ok_or(Malformed("`key` is not 16 bytes"))?,
            stream: StreamId::from_slice(&batch.stream)
                .ok_or(Malformed("`stream` is not 16 bytes"))?,
            first: batch.first,
            count: count as u16,
            start_link: batch.start_link[..]
                .try_into()
                .map_err(|_| Malformed("`start_link` is not 32 bytes"))?,
            signature: batch.signature[..]
                .try_into()
                .map_err(|_| Malformed("`signature` is not 64 bytes"))?,
        };
        envelope.check()?;
        Ok(envelope)
    }

    /// Checks the count, the first number and the start link against the format.
    pub fn check(&self) -> Result<(), BatchError> {
        if self.count == 0 || usize::from(self.count) > BATCH_RECORDS_MAX {
            Err(BatchError::Malformed("it must hold from 1 to 1,024 records"))
        } else if self.first > i64::MAX as u64 {
            Err(BatchError::Malformed("`first` is 2^63 or more"))
        } else if self.first == 0 && self.start_link != hash::ZERO {
            Err(BatchError::Malformed("a stream must start from the zero link"))
        } else {
            Ok(())
        }
    }

    /// Puts the envelope and its records together again.
    pub fn to_batch(&self, records: Vec<Record>) -> Batch {
        Batch {
            key: self.key.to_bytes(),
            stream: self.stream.to_bytes(),
            first: self.first,
            start_link: Bytes::copy_from_slice(&self.start_link),
            signature: Bytes::copy_from_slice(&self.signature),
            records,
        }
    }

    /// The number after this batch's last.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count.into())
    }

    /// The stream's link after the records with these hashes.
    pub fn last_link<'a>(&self, header_hashes: impl IntoIterator<Item = &'a Hash>) -> Hash {
        header_hashes.into_iter().fold(self.start_link, |link, header| hash::link(&link, header))
    }

    /// The bytes that the producer signs.
    pub fn signed_message(&self, ledger: LedgerId, last_link: &Hash) -> Vec<u8> {
        [
            SIGNATURE_DOMAIN,
            &ledger.0,
            &self.key.0,
            &self.stream.0,
            &self.first.to_be_bytes(),
            &self.count.to_be_bytes(),
            last_link,
        ]
        .concat()
    }

    /// Checks that `key` signed the records that lead to `last_link`, for this ledger.
    pub fn verify(
        &self,
        ledger: LedgerId,
        last_link: &Hash,
        key: &VerifyingKey,
    ) -> Result<(), BatchError> {
        // Strict: other checks accept signatures that independent verifiers would reject.
        key.verify_strict(
            &self.signed_message(ledger, last_link),
            &Signature::from_bytes(&self.signature),
        )
        .map_err(|_| BatchError::BadSignature(self.key))
    }

    /// The hash by which each of the batch's leaves commits to the envelope.
    pub fn hash(&self) -> Hash {
        hash::envelope(
            &[
                &self.key.0[..],
                &self.stream.0,
                &self.first.to_be_bytes(),
                &self.count.to_be_bytes(),
                &self.start_link,
                &self.signature,
            ]
            .concat(),
        )
    }

    /// Decodes and checks the header at `position` in this batch.
    pub fn open_header(&self, position: usize, encoded: Bytes) -> Result<Header, RecordError> {
        let header = Header::decode(encoded)
            .map_err(|error| RecordError::Undecodable("header", error.to_string()))?;
        header.check()?;
        let in_place = header.key[..] == self.key.0
            && header.stream[..] == self.stream.0
            && header.number.checked_sub(self.first) == Some(position as u64);
        if in_place { Ok(header) } else { Err(RecordError::OutOfPlace) }
    }
}

/// A batch that is well formed, within limits, and signed by the key it was checked against.
#[derive(Debug)]
pub struct VerifiedBatch<T> {
    envelope: Envelope,
    records: Vec<VerifiedRecord<T>>,
}

/// One record of a [`VerifiedBatch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct VerifiedRecord<T> {
    /// The bytes as sent.
    pub sent: Record,
    /// The hash of its header, by which other records cite it.
    pub hash: Hash,
    /// What the caller kept of the decoded header and details.
    pub kept: T,
}

impl<T> VerifiedBatch<T> {
    /// Checks a batch.
    ///
    /// `keep` sees each record once while it is decoded, and has no effect on the verdict.
    pub fn verify(
        batch: Batch,
        ledger: LedgerId,
        key: &VerifyingKey,
        limits: &Limits,
        mut keep: impl FnMut(Header, &Hash, Option<&Details>) -> T,
    ) -> Result<Self, BatchError> {
        let envelope = Envelope::of(&batch)?;
        let at = |position| move |error| BatchError::Record { position, error };
        for (position, record) in batch.records.iter().enumerate() {
            record.check_size(limits).map_err(at(position))?;
        }
        let found = batch.records.iter().map(Record::size).sum();
        if found > limits.batch_bytes {
            return Err(BatchError::TooLarge { unit: "bytes", found, limit: limits.batch_bytes });
        }
        // The signature comes before any decoding, so that strangers get no further.
        let hashes: Vec<Hash> =
            batch.records.iter().map(|record| hash::header(&record.header)).collect();
        envelope.verify(ledger, &envelope.last_link(&hashes), key)?;

        let mut records = Vec::with_capacity(hashes.len());
        for (position, (sent, hash)) in batch.records.into_iter().zip(hashes).enumerate() {
            let header =
                envelope.open_header(position, sent.header.clone()).map_err(at(position))?;
            let details = sent.open_content(&header).map_err(at(position))?;
            let kept = keep(header, &hash, details.as_ref());
            records.push(VerifiedRecord { sent, hash, kept });
        }
        Ok(Self { envelope, records })
    }

    /// Everything of the batch but its records.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Its records, in order.
    pub fn records(&self) -> &[VerifiedRecord<T>] {
        &self.records
    }
}

impl Record {
    /// The bytes that count against a batch's limit.
    pub fn size(&self) -> usize {
        self.header.len() + self.parts.iter().map(Bytes::len).sum::<usize>()
    }

    pub(crate) fn check_size(&self, limits: &Limits) -> Result<(), RecordError> {
        let within = |unit, found, limit| {
            if found > limit { Err(RecordError::TooLarge { unit, found, limit }) } else { Ok(()) }
        };
        within("bytes of header", self.header.len(), limits.header_bytes)?;
        within("content parts", self.parts.len(), RECORD_PARTS_MAX)?;
        for (number, part) in self.parts.iter().enumerate() {
            let bytes = part.len().saturating_sub(SALT_BYTES);
            match number {
                0 => within("bytes of details", bytes, limits.details_bytes)?,
                _ => within("bytes of attachment", bytes, limits.attachment_bytes)?,
            }
        }
        within("bytes of record", self.size(), limits.batch_bytes)
    }

    /// Checks the parts, taking one of `commitments` for each, and decodes the details.
    fn open_content(&self, header: &Header) -> Result<Option<Details>, RecordError> {
        if self.parts.len() != header.commitments.len() {
            return Err(RecordError::PartCount {
                parts: self.parts.len(),
                commitments: header.commitments.len(),
            });
        }
        for (number, part) in self.parts.iter().enumerate() {
            if !header.commits_to(number, part) {
                return Err(RecordError::Commitment(number));
            }
        }
        self.parts.first().map(|salted| Details::from_salted(salted)).transpose()
    }
}

impl Header {
    /// Whether `salted` is this record's content part `number`.
    pub fn commits_to(&self, number: usize, salted: &[u8]) -> bool {
        salted.len() >= SALT_BYTES
            && self
                .commitments
                .get(number)
                .is_some_and(|named| named[..] == hash::commitment(salted))
    }
}

impl Details {
    /// Decodes a record's first content part.
    pub fn from_salted(salted: &[u8]) -> Result<Self, RecordError> {
        Self::decode(salted.get(SALT_BYTES..).unwrap_or_default())
            .map_err(|error| RecordError::Undecodable("details", error.to_string()))
    }
}
