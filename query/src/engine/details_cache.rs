//! The details that a view has read last.

use std::collections::VecDeque;

use bytes::Bytes;
use foldhash::HashMap;

/// How many are kept whatever their size. An action's checks and its row read the same few.
const ENTRIES_MIN: usize = 8;
/// About what an entry takes besides its bytes.
const ENTRY_BYTES: usize = 96;

/// Salted details that matched their commitments, by index.
#[derive(Default)]
pub(super) struct DetailsCache {
    salted: HashMap<u64, Bytes>,
    /// The oldest comes first.
    indexes: VecDeque<u64>,
    bytes: usize,
    bytes_max: usize,
}

impl DetailsCache {
    /// Makes a cache that keeps more than the latest few, up to this many bytes.
    pub fn up_to(bytes_max: usize) -> Self {
        Self { bytes_max, ..Self::default() }
    }

    pub fn get(&self, index: u64) -> Option<Bytes> {
        self.salted.get(&index).cloned()
    }

    /// Adds details that it lacks.
    pub fn add(&mut self, index: u64, salted: Bytes) {
        self.bytes += ENTRY_BYTES + salted.len();
        self.salted.insert(index, salted);
        self.indexes.push_back(index);
        while self.indexes.len() > ENTRIES_MIN && self.bytes > self.bytes_max {
            let oldest = self.indexes.pop_front().and_then(|index| self.salted.remove(&index));
            self.bytes -= oldest.map_or(0, |salted| ENTRY_BYTES + salted.len());
        }
    }
}
