//! What an export holds: which records a filter selects, and the rows of each format.

mod change;
mod controls;
mod evidence;
mod extract;
pub mod ocsf;
mod selection;
mod withheld;

pub use change::{CHANGE_COLUMNS, change_cells};
pub use controls::{Control, Observation};
pub use evidence::{Evidence, Listing};
pub use extract::{Exported, Extract};
pub use selection::Selection;

pub use crate::engine::{criteria::Criteria, withheld::Withheld};
