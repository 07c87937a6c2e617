//! A ledger's log keys and checkpoints, which is what an auditor holds it to.

use std::io;

use deedbook_proto::{
    checkpoint::SignedCheckpoint,
    error::{Error, Result},
    note::NoteKey,
};
use deedbook_query::{Snapshot, governance::Governance};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{disk::Disk, history::History};

/// The folder with each witness's latest cosigned checkpoint.
pub const WITNESSED: &str = "witnessed";

/// The last checkpoint that the ledger signed.
pub fn latest_checkpoint(history: &History) -> Result<SignedCheckpoint> {
    history.checkpoint().ok_or_else(|| Error::damaged("the ledger holds no checkpoint"))
}

/// What a ledger says of its own keys and checkpoints, as text.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct LogView {
    /// Every log key that it has had, oldest first.
    pub log_keys: Vec<String>,
    /// Its latest checkpoint.
    pub checkpoint: Option<String>,
    /// Each witness's latest cosigned checkpoint.
    pub witnessed: Vec<String>,
    /// The indexes of the successions that declared history lost.
    pub history_lost_at: Vec<u64>,
}

impl LogView {
    /// Reads the view of a ledger from its history and its folder.
    pub fn of(history: &History, disk: &(dyn Disk + 'static)) -> io::Result<Self> {
        let mut witnessed = Vec::new();
        for name in disk.list(WITNESSED)?.into_iter().filter(|name| !name.contains('.')) {
            let bytes = disk.read(&format!("{WITNESSED}/{name}"))?;
            witnessed.extend(bytes.and_then(|bytes| String::from_utf8(bytes).ok()));
        }
        Ok(Self::new(history.governance(), history.checkpoint().as_ref(), witnessed))
    }

    /// Makes the view from its parts.
    pub fn new(
        governance: &Governance,
        latest: Option<&SignedCheckpoint>,
        witnessed: Vec<String>,
    ) -> Self {
        Self {
            log_keys: governance.log_epochs().map(|epoch| epoch.key.to_string()).collect(),
            checkpoint: latest.map(ToString::to_string),
            witnessed,
            history_lost_at: governance
                .log_epochs()
                .tuple_windows()
                .filter(|(old, new)| old.key.name() != new.key.name())
                .map(|(_, new)| new.from_index)
                .collect(),
        }
    }

    /// A trust file that lists its log keys, and demands no witness.
    pub fn trust_file(&self) -> String {
        let logs: String = self.log_keys.iter().map(|key| format!("log {key}\n")).collect();
        format!("{logs}quorum none\n")
    }

    /// Its log keys, oldest first.
    pub fn keys(&self) -> Vec<NoteKey> {
        self.log_keys.iter().filter_map(|key| key.parse().ok()).collect()
    }

    /// Its latest checkpoint.
    pub fn latest(&self) -> Option<SignedCheckpoint> {
        self.checkpoint.as_ref()?.parse().ok()
    }

    /// The size of its latest checkpoint, or 0.
    pub fn latest_size(&self) -> u64 {
        self.latest().map_or(0, |latest| latest.claim().size)
    }

    /// Each witness's latest cosigned checkpoint.
    pub fn cosigned(&self) -> Vec<SignedCheckpoint> {
        self.witnessed.iter().filter_map(|text| text.parse().ok()).collect()
    }
}
