//! Remembering what has been worked out about runs.

use std::{cell::RefCell, hash::Hash};

use foldhash::HashMap;

use crate::{error::QueryError, model::action::ActionRef};

const REMEMBERED_MAX: usize = 4096;

/// Answers by agent, run and one more key, in bounded memory.
pub(super) struct ByRun<K, V>(RefCell<HashMap<(String, String, K), V>>);

impl<K, V> Default for ByRun<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> ByRun<K, V> {
    /// Returns the remembered answer, or else the one that `find` gives.
    pub fn get(
        &self,
        ids: &ActionRef,
        key: K,
        find: impl FnOnce() -> Result<V, QueryError>,
    ) -> Result<V, QueryError> {
        let key = (ids.agent.clone(), ids.run.clone(), key);
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let value = find()?;
        let mut known = self.0.borrow_mut();
        if known.len() >= REMEMBERED_MAX {
            known.clear();
        }
        known.insert(key, value.clone());
        Ok(value)
    }
}
