//! Bounds on what a sink accepts.

/// The most records in a batch. Part of the format, unlike the sizes in [`Limits`].
pub const BATCH_RECORDS_MAX: usize = 1024;
/// The most content parts of a record: its details and its attachments.
pub const RECORD_PARTS_MAX: usize = 256;
/// How deep JSON input may nest.
pub const NESTING_MAX: usize = 64;

/// The largest sizes that a sink accepts, in bytes. Salts do not count against a part's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// One record's header.
    pub header_bytes: usize,
    /// One record's details.
    pub details_bytes: usize,
    /// One attachment.
    pub attachment_bytes: usize,
    /// All headers and salted parts of a batch.
    pub batch_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            header_bytes: 16 << 10,
            details_bytes: 1 << 20,
            attachment_bytes: 8 << 20,
            batch_bytes: 16 << 20,
        }
    }
}

impl Limits {
    /// The largest gRPC message: a full batch and its protobuf framing.
    pub fn message_bytes(&self) -> usize {
        self.batch_bytes.saturating_add(2 << 20)
    }
}
