//! Replaying promotions, so that a ledger cannot vouch for a level that its records do not earn.

use deedbook_query::{Scope, Snapshot, View, gate::replay_promotions};
use deedbook_store::fault::{Fault, Rule};

use super::Verdict;
use crate::Result;

/// Fails a verdict at the first promotion that the gate did not pass, and notes each that cannot
/// be worked out again.
pub(super) fn replay(snapshot: &dyn Snapshot, mut verdict: Verdict) -> Result<Verdict> {
    for row in replay_promotions(&View::new(snapshot, &Scope::All))? {
        let index = row.change.index;
        match row.agrees {
            Some(true) => {}
            Some(false) => {
                let what = format!("this promotion was not earned: {}", row.explanation);
                let fault = Fault::new(index, Rule::Governance, what);
                let next_step = "`deedbook gate replay` shows its evidence; lower the level, and find out who had the ledger's keys";
                let next_step = Some(next_step.into());
                return Ok(Verdict { next_step, ..Verdict::new(verdict.records, Some(fault)) });
            }
            None => verdict.notes.push(format!(
                "the promotion of record {index} is soundly signed, but could not be confirmed: {}",
                row.explanation
            )),
        }
    }
    Ok(verdict)
}
