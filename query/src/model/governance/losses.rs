//! Losses of history, and whether an admin has dealt with what they may have taken.

use deedbook_proto::{
    checkpoint::Checkpoint,
    v1::{Reconciliation, Succession, SuccessionCause},
};
use rpds::VectorSync;

use super::Governance;

/// A succession that declared history lost, and asked for a reconciliation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Loss {
    /// The succession's index.
    pub index: u64,
    /// The last checkpoint that the ledger shares with the lost history.
    pub last_shared: Checkpoint,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Losses {
    all: VectorSync<Loss>,
    is_last_reconciled: bool,
}

impl Governance {
    /// Every loss of history, oldest first.
    pub fn losses(&self) -> impl DoubleEndedIterator<Item = &Loss> {
        self.losses.all.iter()
    }

    /// The latest loss of history, unless an admin has dealt with it.
    pub fn unreconciled(&self) -> Option<&Loss> {
        self.losses.all.last().filter(|_| !self.losses.is_last_reconciled)
    }

    pub(super) fn note_loss(&mut self, index: u64, succession: &Succession) {
        if succession.cause() != SuccessionCause::HistoryLost || !succession.needs_reconciliation {
            return;
        }
        let size = succession.checkpoint_size;
        let last_shared = Checkpoint {
            origin: self.log_key_at(size).name().to_owned(),
            size,
            root: succession.checkpoint_root[..].try_into().unwrap_or_default(),
        };
        self.losses.all.push_back_mut(Loss { index, last_shared });
        self.losses.is_last_reconciled = false;
    }

    /// Refuses nothing, so that a verifier which does not know the record agrees on every ledger.
    pub(super) fn reconcile(&mut self, reconciliation: &Reconciliation) {
        let last = self.losses.all.last();
        if last.is_some_and(|loss| loss.index == reconciliation.succession) {
            self.losses.is_last_reconciled = true;
        }
    }
}
