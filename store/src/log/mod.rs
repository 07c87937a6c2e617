//! The bytes that are the truth: each segment's log and content, and writing them durably.

pub(crate) mod content;
pub(crate) mod frame;
pub(crate) mod journal;
pub(crate) mod names;
pub(crate) mod tail;
pub(crate) mod tip;

/// Offsets into a segment's two files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub log: u64,
    pub content: u64,
}

/// How far a segment's files can be read, as a replay found them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reach {
    /// The end of the last whole frame.
    pub end: Extent,
    /// What lies before this is known to have been synced.
    pub synced: Extent,
    /// How many bytes of an unfinished write follow `end`.
    pub torn_bytes: u64,
}
