//! What a bundle's filter left out.

use crate::{
    engine::{criteria::Criteria, query::Query},
    text::counted,
};

/// The content that a bundle's filter left out.
pub struct Withheld {
    /// The bundle's filter.
    pub filter: Criteria,
    /// The records that have content which the bundle does not carry, in order.
    pub indexes: Vec<u64>,
    /// Whether it lacks even the headers of other agents and runs than its filter names.
    pub is_excerpt: bool,
}

impl Withheld {
    /// The gap in an answer that the withheld content could have changed.
    pub(crate) const PARTIAL: &str =
        "this answer may be partial, as the question reaches beyond the bundle's filter";

    /// Whether this record's content is withheld.
    pub fn has(&self, index: u64) -> bool {
        self.indexes.binary_search(&index).is_ok()
    }

    /// Whether a question is also about agents or runs of which an excerpt shows nothing.
    pub fn hides_part_of(&self, query: &Query) -> bool {
        let is_wider = |own: &Option<String>, asked| own.is_some() && own != asked;
        self.is_excerpt
            && (is_wider(&self.filter.agent, &query.agent)
                || is_wider(&self.filter.run, &query.run))
    }

    /// Says what is withheld, in a sentence.
    pub fn note(&self) -> String {
        let filter = &self.filter;
        if self.is_excerpt {
            return format!(
                "the bundle has content only for {filter}, and nothing of other agents or runs; that it has all of their records is only the ledger's signed word"
            );
        }
        format!(
            "the bundle has content only for {filter}; that of {} is withheld, so their text, their resources and findings that rest on those are left out",
            counted(self.indexes.len() as u64, "other record"),
        )
    }
}
