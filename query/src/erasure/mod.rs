//! Working out an erasure before it is signed, and telling of it afterwards.
//! `docs/erasure.md` describes both.

mod byte_dumps;
mod decoded;
mod encodings;
mod entities;
mod examine;
mod margins;
pub mod mask;
mod needle;
mod person;
mod plan;
mod planning;
mod remnant;
mod search;
mod select;
mod selection;
mod spelling;
mod torn;
mod verdicts;

pub use crate::{
    answers::erasures::{ErasureRow, HoldRow, RetentionRow, RunId},
    engine::erased::Erased,
};

pub(crate) use self::remnant::names_its_words;
pub use self::{
    examine::Remedy,
    needle::{Needle, TEXT_BYTES_MAX},
    plan::{ErasurePlan, ErasureRequest, RunShare, Selector},
    remnant::{Obstacle, Remnant},
    search::Found,
};
