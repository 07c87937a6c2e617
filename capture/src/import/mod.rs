//! Imports transcripts, hook payloads and OpenTelemetry. Each event has a digest for a `name`, so
//! none is stored twice.
//!
//! A file takes these steps, which `importer` drives:
//!
//! 1. `items` makes it a series of JSON values, whether it is text, compressed or a database.
//! 2. `formats` tells which agent wrote them, and that format's reader says what each means.
//! 3. `log`, the model that all formats share, turns that into events.
//! 4. `store` sends those that the ledger lacks.
//!
//! A new agent format is one file in `formats/`, and one entry in the list in `formats/mod.rs`.

mod cache;
mod call;
mod compression;
mod documents;
mod ending;
mod event;
mod fetches;
mod find;
mod fold;
mod formats;
mod histories;
pub mod hooks;
mod importer;
mod item;
mod items;
mod joined;
mod json;
mod log;
mod memory;
mod name;
mod patch;
mod patches;
mod read_ahead;
mod reader;
mod reading;
mod report;
mod skipped;
mod source;
mod sqlite;
mod store;
mod tools;
mod usage;

pub use cache::{Cache, Stamp};
pub use ending::BLOCKED;
pub use event::Event;
pub use find::transcripts_in;
pub use formats::otlp;
pub use histories::histories;
pub use importer::Importer;
pub use json::parse as parse_json;
pub use memory::Memory;
pub(crate) use patches::attach as attach_patches;
pub use read_ahead::ReadAhead;
pub use reading::{Bookmarks, is_being_written};
pub use report::{Doubt, FileReport, Withheld};
pub(crate) use store::use_stored_ids;
pub use store::{OnDoubt, store};
pub use tools::Tools;
