//! Working out an erasure before it is signed, and telling of it afterwards.
//! `docs/erasure.md` describes both.

mod needle;
mod plan;
mod planning;
mod select;
mod verdicts;

pub use crate::{
    answers::erasures::{ErasureRow, HoldRow, RetentionRow, RunId},
    engine::erased::Erased,
};

pub use self::{
    needle::{Needle, TEXT_BYTES_MAX},
    plan::{ErasurePlan, ErasureRequest, RunShare, Selector},
};
