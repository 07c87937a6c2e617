//! Bounds on what a sink accepts.

/// Part of the format, unlike the sizes in [`Limits`].
pub const BATCH_RECORDS_MAX: usize = 1024;
/// The details and the attachments of one record together.
pub const RECORD_PARTS_MAX: usize = 256;
/// How deep JSON input may nest.
pub const NESTING_MAX: usize = 64;

/// Sizes in bytes. Salts are not counted against a part's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    pub header_bytes: usize,
    pub details_bytes: usize,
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
