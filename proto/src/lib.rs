//! What Deedbook records say and how they are proved. `docs/format.md` describes the bytes.
//!
//! Nothing here touches a disk, a clock or a source of randomness.

pub mod batch;
pub mod checkpoint;
#[cfg(feature = "grpc")]
mod codec;
pub mod hash;
mod header;
mod ids;
mod lanes;
pub mod leaf;
mod limits;
pub mod lookup;
pub mod note;
pub mod proof;
pub mod stream;
pub mod tile;
pub mod tree;
pub mod trust;
mod vocabulary;

pub use ed25519_dalek::{SigningKey, VerifyingKey};
pub use hash::Hash;
pub use header::{FORMAT_VERSION, HeaderError, ID_BYTES_MAX, check_id};
pub use ids::{KeyId, LedgerId, StreamId};
pub use limits::{BATCH_RECORDS_MAX, Limits, NESTING_MAX, RECORD_PARTS_MAX};
pub use vocabulary::Word;

/// The protobuf messages of package `deedbook.v1`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/deedbook.v1.rs"));
}

/// The encoded `FileDescriptorSet` of [`v1`], for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
