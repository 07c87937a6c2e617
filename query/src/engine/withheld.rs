//! What a bundle's filter left out.

use crate::{engine::criteria::Criteria, text::counted};

/// The content that a bundle's filter left out.
pub struct Withheld {
    /// The bundle's filter.
    pub filter: Criteria,
    /// The records that have content which the bundle does not carry, in order.
    pub indexes: Vec<u64>,
}

impl Withheld {
    /// The gap in an answer that the withheld content could have changed.
    pub(crate) const PARTIAL: &str =
        "this answer may be partial, as the question reaches beyond the bundle's filter";

    /// Whether this record's content is withheld.
    pub fn has(&self, index: u64) -> bool {
        self.indexes.binary_search(&index).is_ok()
    }

    /// Says what is withheld, in a sentence.
    pub fn note(&self) -> String {
        format!(
            "the bundle has content only for {}; that of {} is withheld, so their text, their resources and findings that rest on those are left out",
            self.filter,
            counted(self.indexes.len() as u64, "other record"),
        )
    }
}
