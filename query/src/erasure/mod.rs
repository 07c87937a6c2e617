//! Working out an erasure before it is signed, and telling of it afterwards.
//! `docs/erasure.md` describes both.

mod needle;
mod plan;
mod rows;
mod select;
mod verdicts;

pub use plan::RunId;
pub use rows::{Erased, ErasureRow, HoldRow, RetentionRow};

#[doc(hidden)]
pub use self::{
    needle::{Needle, TEXT_BYTES_MAX},
    plan::{ErasurePlan, ErasureRequest, RunShare, Selector},
};
