//! Verification: of stored bytes, against what the verifier holds, and of offline proofs.

mod anchors;
mod exports;
mod offline;
mod promotions;
mod prove;

use std::sync::Arc;

use deedbook_query::{Snapshot, governance::Governance};
use deedbook_store as store;
use deedbook_store::{
    Checked, Disk, LogView,
    fault::{Fault, Rule},
};
use serde::{Deserialize, Serialize};

use crate::Result;

pub use anchors::{Anchors, load_checkpoint, load_trust};
pub use exports::{Coverage, verify_bundle, verify_export};
pub use offline::verify_proof;
pub(crate) use prove::{ProofRequest, best_checkpoint};

/// The outcome of a verification.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Verification")]
#[non_exhaustive]
pub struct Verdict {
    /// Whether every check passed.
    pub ok: bool,
    /// How many records were checked.
    pub records: u64,
    /// True only if a supplied checkpoint or a quorum of witnesses matched.
    pub anchored: bool,
    /// How many records, from the first, that match vouches for.
    pub anchored_records: u64,
    /// The first bad record, and the rule that it breaks.
    pub fault: Option<Fault>,
    /// What could not be ruled out.
    pub notes: Vec<String>,
    /// For a ledger or a bundle that passed, how many erasures it records. `erasures` lists them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erasures: Option<u64>,
    /// What to do about the fault, or about a bundle that is not proved complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    /// For an export that passed, what it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub export: Option<Coverage>,
}

impl Verdict {
    fn new(records: u64, fault: Option<Fault>) -> Self {
        let next_step = fault.as_ref().map(|fault| match fault.rule {
            Rule::Trust => "check that the trust file is this ledger's, names the right witnesses, and is no older than its log key; the ledger's owner prints one with `deedbook trust`",
            Rule::Anchor => "check that the checkpoint is this ledger's, and no later than what you are checking; if so, keep both unchanged, as they show that history was changed",
            _ => "keep the files unchanged, and compare them with a backup or another copy",
        });
        let next_step = next_step.map(String::from);
        Self { ok: fault.is_none(), records, fault, next_step, ..Self::default() }
    }

    fn passed(records: u64, governance: &Governance) -> Self {
        Self { erasures: Some(governance.erasures().count() as u64), ..Self::new(records, None) }
    }
}

/// Recomputes everything from the stored bytes, and writes nothing. `progress` hears how many
/// records are done, and of how many.
pub fn verify(
    disk: Arc<dyn Disk>,
    anchors: &Anchors,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Verdict> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let Checked { history, fault, torn_bytes } = store::verify(disk.clone(), threads, progress)?;
    let records = history.as_ref().map_or(0, Snapshot::size);
    let Some(history) = history.filter(|_| fault.is_none()) else {
        return Ok(Verdict::new(records, fault));
    };
    let mut verdict = Verdict::passed(records, history.governance());
    if torn_bytes > 0 {
        verdict.notes.push(format!(
            "{torn_bytes} bytes of an unfinished write follow the last record, as after a crash or beside a live writer"
        ));
    }
    let log = LogView::of(&history, &*disk)?;
    let unsigned = verdict.records - log.latest_size();
    if unsigned > 0 {
        verdict.notes.push(format!("no checkpoint covers the last {unsigned} record(s) yet"));
    }
    anchors.judge(&mut verdict, &log, &|checkpoint| history.contains(checkpoint))?;
    if verdict.ok { promotions::replay(&history, verdict) } else { Ok(verdict) }
}
