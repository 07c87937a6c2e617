//! A list in a report, which is cut short but always counted in full.

const LISTED_MAX: usize = 1000;

/// An exact count, and the first 1,000 rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<Row> {
    /// How many there are in all.
    pub count: u64,
    /// The first of them.
    pub rows: Vec<Row>,
}

impl<Row> Default for Listing<Row> {
    fn default() -> Self {
        Self { count: 0, rows: Vec::new() }
    }
}

impl<Row> Listing<Row> {
    pub(super) fn add(&mut self, row: Row) {
        self.add_with(|| row);
    }

    /// Counts a row, and makes it only if there is room for it.
    pub(super) fn add_with(&mut self, row: impl FnOnce() -> Row) {
        self.count += 1;
        if self.rows.len() < LISTED_MAX {
            self.rows.push(row());
        }
    }
}
