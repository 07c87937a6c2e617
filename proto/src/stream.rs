//! The producer's side: numbering, salting, linking and signing records.

use bytes::Bytes;
use ed25519_dalek::{Signer, SigningKey};
use prost::Message;

use crate::{
    BATCH_RECORDS_MAX, FORMAT_VERSION, Hash, KeyId, LedgerId, Limits, StreamId,
    batch::{Envelope, RecordError},
    hash::{self, SALT_BYTES},
    v1::{Batch, Details, Governance, Header, Record, governance::Body},
};

/// A record before signing. The stream fills in the header's version, key, stream, number and
/// commitments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    /// What stays for ever: the kind, the ids and the outcome.
    pub header: Header,
    /// What can be erased: texts, arguments and resources.
    pub details: Details,
    /// Further content, each erasable by itself.
    pub attachments: Vec<Vec<u8>>,
}

impl Draft {
    /// A governance record, with the reason for it in words.
    pub fn governance(body: Body, reason: &str) -> Self {
        Self {
            header: Header {
                kind: body.kind().into(),
                governance: Some(Box::new(Governance { body: Some(body) })),
                ..Header::default()
            },
            details: Details { note: reason.to_owned(), ..Details::default() },
            attachments: Vec::new(),
        }
    }
}

/// One producer's numbered sequence of records. Cloning it and using both copies makes a fork.
#[derive(Clone)]
pub struct Stream {
    ledger: LedgerId,
    key: SigningKey,
    key_id: KeyId,
    id: StreamId,
    limits: Limits,
    /// The number and link at the start of `unsigned`.
    first: u64,
    start_link: Hash,
    unsigned: Vec<(Record, Hash)>,
}

impl Stream {
    /// Starts a stream. `id` must be random and never used before.
    pub fn new(ledger: LedgerId, key: SigningKey, id: StreamId, limits: Limits) -> Self {
        let key_id = KeyId::of(key.verifying_key().as_bytes());
        Self {
            ledger,
            key,
            key_id,
            id,
            limits,
            first: 0,
            start_link: hash::ZERO,
            unsigned: Vec::new(),
        }
    }

    /// Adds a record and returns the hash to cite it by. `salt` must give fresh random bytes.
    /// A refused draft takes no number.
    pub fn push(
        &mut self,
        draft: Draft,
        mut salt: impl FnMut() -> [u8; SALT_BYTES],
    ) -> Result<Hash, RecordError> {
        let Draft { mut header, details, attachments } = draft;
        let details = details.encode_to_vec();
        let mut parts: Vec<Bytes> = Vec::new();
        if !details.is_empty() || !attachments.is_empty() {
            let all = [details].into_iter().chain(attachments);
            parts.extend(all.map(|part| Bytes::from([&salt()[..], &part].concat())));
        }
        header.version = FORMAT_VERSION;
        header.key = self.key_id.to_bytes();
        header.stream = self.id.to_bytes();
        header.number = self.first + self.unsigned.len() as u64;
        header.commitments =
            parts.iter().map(|part| Bytes::copy_from_slice(&hash::commitment(part))).collect();
        header.check()?;
        let record = Record { header: header.encode_to_vec().into(), parts };
        record.check_size(&self.limits)?;
        let hash = hash::header(&record.header);
        self.unsigned.push((record, hash));
        Ok(hash)
    }

    /// Signs the records pushed since the last call, in as few batches as the limits allow.
    pub fn sign(&mut self) -> Vec<Batch> {
        let mut batches = Vec::new();
        let mut waiting = std::mem::take(&mut self.unsigned).into_iter().peekable();
        while waiting.peek().is_some() {
            let mut records = Vec::new();
            let mut hashes = Vec::new();
            let mut bytes = 0;
            while let Some((record, hash)) = waiting.next_if(|(record, _)| {
                records.len() < BATCH_RECORDS_MAX
                    && bytes + record.size() <= self.limits.batch_bytes
            }) {
                bytes += record.size();
                records.push(record);
                hashes.push(hash);
            }
            batches.push(self.sign_batch(records, &hashes));
        }
        batches
    }

    fn sign_batch(&mut self, records: Vec<Record>, hashes: &[Hash]) -> Batch {
        let envelope = Envelope {
            key: self.key_id,
            stream: self.id,
            first: self.first,
            count: records.len() as u16,
            start_link: self.start_link,
            signature: [0; 64],
        };
        let last_link = envelope.last_link(hashes);
        let signature = self.key.sign(&envelope.signed_message(self.ledger, &last_link));
        self.first = envelope.end();
        self.start_link = last_link;
        Envelope { signature: signature.to_bytes(), ..envelope }.to_batch(records)
    }
}
