//! Facts in the order of their records.

/// Facts about a run, each under the index of the record that gives it.
pub(super) struct Timeline<T>(Vec<(u64, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Timeline<T> {
    /// Adds a fact. They come almost in order, so this seldom moves any.
    pub fn add(&mut self, index: u64, fact: T) {
        let place = self.0.partition_point(|(earlier, _)| *earlier <= index);
        self.0.insert(place, (index, fact));
    }

    /// The latest facts before an index, newest first. Taking at most `most` keeps the work on a
    /// run linear in its length.
    pub fn before(
        &self,
        index: u64,
        most: usize,
    ) -> impl DoubleEndedIterator<Item = (u64, &T)> + Clone {
        let end = self.0.partition_point(|(earlier, _)| *earlier < index);
        self.0[end.saturating_sub(most)..end].iter().rev().map(|(index, fact)| (*index, fact))
    }

    pub fn latest(&self, index: u64) -> Option<(u64, &T)> {
        self.before(index, 1).next()
    }
}
