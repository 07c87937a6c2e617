//! What a bundle's filter left out.

use crate::{engine::criteria::Criteria, text::counted};

pub struct Withheld {
    pub filter: Criteria,
    /// The records that have content which the bundle does not carry, in order.
    pub indexes: Vec<u64>,
}

impl Withheld {
    pub fn has(&self, index: u64) -> bool {
        self.indexes.binary_search(&index).is_ok()
    }

    pub fn note(&self) -> String {
        format!(
            "the bundle has content only for {}; that of {} is withheld, so their text, their resources and findings that rest on those are left out",
            self.filter,
            counted(self.indexes.len() as u64, "other record"),
        )
    }
}
