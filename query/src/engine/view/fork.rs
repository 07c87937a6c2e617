//! Reading through one view on several threads. Each has a view of its own, and hands back what it
//! found absent, so that the answer still says what it may lack.

use std::{borrow::Cow, collections::BTreeSet};

use foldhash::HashSet;

use super::View;
use crate::engine::details_cache::DetailsCache;

/// What was asked for through a view, and could not be read.
pub(crate) struct Absences {
    missing: BTreeSet<u64>,
    has_met_absent: bool,
    erasures_met: BTreeSet<u64>,
    runs_of_unknown_origin: HashSet<(String, String)>,
}

impl View<'_> {
    /// Returns what opens, on any thread, a view that shows the same records. That view keeps up to
    /// `cache_bytes` of the details that it reads.
    pub(crate) fn fork<'b>(&'b self, cache_bytes: usize) -> impl FnOnce() -> View<'b> + Send + 'b {
        let View { snapshot, size, scope, is_supposing, .. } = *self;
        let governance = self.governance();
        let wanted = self.runs.as_ref().map(|runs| runs.wanted.clone()).unwrap_or_default();
        move || View {
            governance: Cow::Borrowed(governance),
            size,
            is_supposing,
            recent: DetailsCache::up_to(cache_bytes).into(),
            ..View::new(snapshot, scope).of_origin(wanted)
        }
    }

    /// Takes what was found absent since the last call.
    pub(crate) fn take_absences(&self) -> Absences {
        let unknown = self.runs.as_ref().map(|runs| runs.unknown.take());
        Absences {
            missing: self.missing.take(),
            has_met_absent: self.has_met_absent.take(),
            erasures_met: self.erasures_met.take(),
            runs_of_unknown_origin: unknown.unwrap_or_default(),
        }
    }

    /// Notes what a fork of this view found absent.
    pub(crate) fn add_absences(&self, absences: Absences) {
        self.missing.borrow_mut().extend(absences.missing);
        self.has_met_absent.set(self.has_met_absent.get() || absences.has_met_absent);
        self.erasures_met.borrow_mut().extend(absences.erasures_met);
        if let Some(runs) = &self.runs {
            runs.unknown.borrow_mut().extend(absences.runs_of_unknown_origin);
        }
    }
}
