//! What Deedbook records say and how they are proved. `docs/format.md` describes the bytes.
//!
//! A producer signs records with a [`stream::Stream`]. A verifier checks them with [`batch`],
//! [`leaf`], [`tree`], [`checkpoint`], [`proof`] and [`trust`]. Nothing here touches a disk, a clock
//! or a source of randomness. The feature `grpc` adds the sink's client and server to [`v1`].
//!
//! # What is promised
//!
//! A program that uses what these pages show keeps compiling in later releases, if it leaves room
//! for the format to grow:
//!
//! - The messages of [`v1`], and [`stream::Draft`], may gain fields. End each literal with
//!   `..Default::default()`, and each pattern with `..`.
//! - Enums and oneofs may gain values, and are `#[non_exhaustive]`. A value that a release does not
//!   know reads as `Unspecified`, or as no body.
//! - The service may gain calls, so the trait `Sink` is for Deedbook's own server to implement.

#![warn(missing_docs)]

pub mod batch;
pub mod checkpoint;
#[cfg(feature = "grpc")]
mod codec;
pub mod cosigner;
pub mod digests;
pub mod error;
pub mod hash;
mod header;
mod ids;
pub mod key_file;

pub mod leaf;
mod limits;
pub mod lookup;
pub mod note;
pub mod proof;
pub mod stream;
mod texts;
pub mod tile;
pub mod tree;
pub mod trust;
mod vocabulary;

pub use ed25519_dalek::{SigningKey, VerifyingKey};
pub use hash::Hash;
pub use header::{FORMAT_VERSION, HeaderError, ID_BYTES_MAX, canonical_id, check_id};
pub use ids::{KeyId, LedgerId, StreamId};

pub use limits::{BATCH_RECORDS_MAX, Limits, NESTING_MAX, RECORD_PARTS_MAX};
pub use texts::Text;
pub use vocabulary::Word;

/// The protobuf messages of package `deedbook.v1`.
#[allow(clippy::large_enum_variant, missing_docs)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/deedbook.v1.rs"));
}

/// The encoded `FileDescriptorSet` of [`v1`], for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
