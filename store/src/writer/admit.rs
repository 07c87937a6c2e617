//! The checks on a batch that need no order, and so run in parallel, off the sequencer.

use bytes::Bytes;
use deedbook_proto::{
    Limits,
    batch::{Envelope, VerifiedBatch},
    error::{Error, ErrorKind, Result},
    v1::{Batch, Details, Header, Mask, Role, details::Body, governance},
};
use deedbook_query::{
    governance::{Denial, Governance, check_content},
    index::IndexEntry,
};

/// A batch's resource names may take this many times its byte limit once resolved.
const RESOLVED_NAMES_FACTOR: usize = 2;

pub(crate) struct Kept {
    pub entry: IndexEntry,
    pub governance: Option<Box<Header>>,
    pub event: Option<Box<ImportedEvent>>,
}

/// What an importer's record is of. The agent counts, as an importer may be limited to some.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ImportedEvent {
    pub agent: String,
    pub source: Bytes,
}

/// A batch whose signature, commitments, role and scope have been checked.
pub struct Admitted {
    pub(crate) batch: VerifiedBatch<Kept>,
    bytes: usize,
}

/// How much resolving may add to a record's resource names. Each relative name repeats the working
/// folder, so a small record can name a great deal.
fn repeated_folder_bytes(details: &Details) -> usize {
    let step = match &details.body {
        Some(Body::Command(command)) => command.step.as_ref(),
        _ => None,
    };
    details.cwd.len().max(step.map_or(0, |step| step.cwd.len())) * details.resources.len()
}

impl Admitted {
    /// Checks a batch against the limits, and against what its key may write.
    pub fn check(batch: Batch, governance: &Governance, limits: &Limits) -> Result<Self> {
        let id = Envelope::of(&batch)?.key;
        let key = governance.key(id).ok_or(Denial::UnknownKey(id))?;
        let mut refusal = None;
        let mut position = 0;
        let mut resolved = 0;
        let resolved_max = limits.batch_bytes * RESOLVED_NAMES_FACTOR;
        let keep = |header: Header, hash: &_, details: Option<&Details>| {
            resolved += details.map_or(0, repeated_folder_bytes);
            let verdict = if resolved > resolved_max {
                Err(Error::new(
                    ErrorKind::TooLarge,
                    format!(
                        "the resolved resource names are past the limit of {resolved_max} bytes"
                    ),
                ))
            } else {
                key.may_write(&header)
                    .and_then(|()| check_content(&header, details))
                    .map_err(Error::from)
            };
            if let Err(error) = verdict {
                refusal.get_or_insert(error.at(format!("record {position} of the batch")));
            }
            position += 1;
            let entry = IndexEntry::of(&header, || *hash, details.filter(|_| refusal.is_none()));
            let is_imported = key.role() == Role::Importer && !header.source.is_empty();
            let event = is_imported.then(|| {
                Box::new(ImportedEvent {
                    agent: header.agent.clone(),
                    source: header.source.clone(),
                })
            });
            Kept { entry, event, governance: header.is_governance().then(|| Box::new(header)) }
        };
        let batch =
            VerifiedBatch::verify(batch, governance.ledger(), key.public_key(), limits, keep)?;
        let bytes =
            resolved + batch.records().iter().map(|record| record.sent.size()).sum::<usize>();
        refusal.map_or(Ok(Self { batch, bytes }), Err)
    }

    pub(crate) fn governance(&self) -> impl Iterator<Item = &Header> {
        self.batch.records().iter().filter_map(|record| record.kept.governance.as_deref())
    }

    /// The masked copies that its erasures ask for.
    pub(crate) fn masks(&self) -> impl Iterator<Item = &Mask> {
        self.governance().flat_map(|header| match header.governance_body() {
            Some(governance::Body::Erasure(erasure)) => &erasure.masks[..],
            _ => &[],
        })
    }

    pub(crate) fn records(&self) -> usize {
        self.batch.records().len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}
