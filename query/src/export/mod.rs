//! What an export holds: which records a filter selects, and the rows of each format.
//!
//! A [`Population`] applies the one rule of [`Selection`]. An [`Extract`] reads its actions for the
//! formats that have rows, and a [`Disclosure`] says what a bundle shows of each record.

mod census;
mod change;
mod controls;
mod disclosure;
mod evidence;
mod excerpt;
mod extract;
mod governance_changes;
mod listing;
pub mod ocsf;
mod population;
mod selection;
mod subjects;
mod withheld;

pub use census::{Census, Group};
pub use change::{CHANGE_COLUMNS, change_cells};
pub use controls::{Control, Observation};
pub use disclosure::{Appearance, Disclosure};
pub use evidence::{Evidence, ListedAction};
pub use excerpt::Restated;
pub use extract::{Exported, Extract};
pub use governance_changes::{Changes, KeyChange, PolicyChange};
pub use listing::Listing;
pub use population::{Others, Population, Sample};
pub use selection::{PeriodRule, Selection};

pub use crate::engine::{criteria::Criteria, withheld::Withheld};
