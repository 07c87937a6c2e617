//! Removes secrets before a record is signed. `docs/capture.md` gives the rules and their limits.
//!
//! The same text always gives the same result, and redacting that result changes nothing. The rules
//! are data: add one, with its examples, to `redaction.toml` beside this crate's manifest.

mod blocks;
mod built_in;
mod lines;
mod margins;
mod marker;
mod names;
mod own;
mod records;
mod redactor;
mod rows;
mod rules;
mod salt;
mod stand_ins;
mod tables;
mod values;

pub use redactor::{Redactor, json, text};
