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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    #[error("malformed batch: {0}")]
    Malformed(&'static str),
    #[error("the batch has {found} {unit}, past the limit of {limit}")]
    TooLarge { unit: &'static str, found: usize, limit: usize },
    #[error("record {position} of the batch: {error}")]
    Record { position: usize, error: RecordError },
    #[error("bad signature: key {0} did not sign these records for this ledger")]
    BadSignature(KeyId),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    #[error("{found} {unit} is past the limit of {limit}")]
    TooLarge { unit: &'static str, found: usize, limit: usize },
    #[error("malformed {0}: {1}")]
    Undecodable(&'static str, String),
    #[error("malformed header: {0}")]
    Header(#[from] HeaderError),
    #[error("malformed header: its key, stream or number is not the batch's")]
    OutOfPlace,
    #[error("malformed record: {parts} content parts for {commitments} commitments")]
    PartCount { parts: usize, commitments: usize },
    #[error("content part {0} does not match its commitment")]
    Commitment(usize),
}

impl BatchError {
    #[doc(hidden)]
    pub fn is_past_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLarge { .. } | Self::Record { error: RecordError::TooLarge { .. }, .. }
        )
    }
}

/// Everything of a batch but its records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub key: KeyId,
    pub stream: StreamId,
    pub first: u64,
    pub count: u16,
    pub start_link: Hash,
    pub signature: [u8; 64],
}

impl Envelope {
    pub fn of(batch: &Batch) -> Result<Self, BatchError> {
        Self::counting(batch, batch.records.len())
    }

    /// For a batch that comes without its `count` records.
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

    /// What each of the batch's leaves holds of it.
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

#[derive(Debug)]
#[non_exhaustive]
pub struct VerifiedRecord<T> {
    /// The bytes as sent.
    pub sent: Record,
    pub hash: Hash,
    /// What the caller kept of the decoded header and details.
    pub kept: T,
}

impl<T> VerifiedBatch<T> {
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
        let hashes = hash::headers(
            &batch.records.iter().map(|record| &record.header[..]).collect::<Vec<_>>(),
        );
        envelope.verify(ledger, &envelope.last_link(&hashes), key)?;

        let parts = batch.records.iter().flat_map(|record| &record.parts);
        let mut commitments =
            hash::commitments(&parts.map(|part| &part[..]).collect::<Vec<_>>()).into_iter();
        let mut records = Vec::with_capacity(hashes.len());
        for (position, (sent, hash)) in batch.records.into_iter().zip(hashes).enumerate() {
            let header =
                envelope.open_header(position, sent.header.clone()).map_err(at(position))?;
            let details = sent.open_content(&header, &mut commitments).map_err(at(position))?;
            let kept = keep(header, &hash, details.as_ref());
            records.push(VerifiedRecord { sent, hash, kept });
        }
        Ok(Self { envelope, records })
    }

    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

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
        let within = |unit, found, limit| match found > limit {
            true => Err(RecordError::TooLarge { unit, found, limit }),
            false => Ok(()),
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

    /// Takes one of `commitments` for each part.
    fn open_content(
        &self,
        header: &Header,
        commitments: impl Iterator<Item = Hash>,
    ) -> Result<Option<Details>, RecordError> {
        if self.parts.len() != header.commitments.len() {
            return Err(RecordError::PartCount {
                parts: self.parts.len(),
                commitments: header.commitments.len(),
            });
        }
        for (number, (part, commitment)) in self.parts.iter().zip(commitments).enumerate() {
            if !header.names_part(number, part, &commitment) {
                return Err(RecordError::Commitment(number));
            }
        }
        self.parts.first().map(|salted| Details::from_salted(salted)).transpose()
    }
}

impl Header {
    /// Whether `salted` is this record's content part `number`.
    pub fn commits_to(&self, number: usize, salted: &[u8]) -> bool {
        self.names_part(number, salted, &hash::commitment(salted))
    }

    /// The same, for a caller that has already computed the `commitment` to `salted`.
    #[doc(hidden)]
    pub fn names_part(&self, number: usize, salted: &[u8], commitment: &Hash) -> bool {
        salted.len() >= SALT_BYTES
            && self.commitments.get(number).is_some_and(|named| named[..] == *commitment)
    }
}

impl Details {
    pub fn from_salted(salted: &[u8]) -> Result<Self, RecordError> {
        Self::decode(salted.get(SALT_BYTES..).unwrap_or_default())
            .map_err(|error| RecordError::Undecodable("details", error.to_string()))
    }
}
