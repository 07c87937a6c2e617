//! The command that puts a restored ledger to work.

use std::path::PathBuf;

use clap::Args;
use deedbook_query::text::counted;

use super::{Context, Exit, access::Signer, output};
use crate::{
    Result,
    ops::{Location, Operator, reconcile::Reconciliation},
};

/// Take the revocations, freezes and erasures that a restore lost, and enforce again
#[derive(Args)]
#[command(after_help = "Examples:\n  deedbook reconcile --from friday.bundle\n  \
    deedbook reconcile --reason 'revoked and erased again by hand' --yes")]
pub(super) struct Reconcile {
    /// A bundle or a backup from after the one that was restored
    #[arg(long, value_name = "COPY")]
    from: Option<PathBuf>,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    signer: Signer,
}

impl Reconcile {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let location = Location::Folder(context.folder()?.path().to_owned());
        let operator = Operator::new(location, &output::warning);
        let reconciliation = output::with_progress(|bar| {
            Reconciliation::prepare(&operator, self.signer.author(), self.from.as_deref(), bar)
        })?;
        let plan = reconciliation.plan();
        output::notes("this takes", &plan.taken);
        output::notes("this cannot put back", &plan.left);
        if !plan.drafts.is_empty() || !plan.stand_ins.is_empty() {
            let question = "Has every other revocation, freeze, denial and erasure that may be \
                            lost been made again?";
            output::confirm(question, self.yes)?;
        }
        let is_partial = plan.is_partial;
        let reconciled = reconciliation.store()?;
        let sentence = match reconciled.index {
            _ if is_partial => format!(
                "Took {}, but the ledger is NOT reconciled: an excerpt hides the erasures and revocations of others. Name a complete bundle or a backup, or make those again by hand and run this with no --from.",
                counted(reconciled.taken.len() as u64, "decision")
            ),
            None => "There is nothing to reconcile.".to_owned(),
            Some(index) => format!(
                "Reconciled at index {index}, with {} taken. Approvals from before the loss have lapsed.",
                counted(reconciled.taken.len() as u64, "decision")
            ),
        };
        context.print(&reconciled, sentence)?;
        Ok(if is_partial { Exit::CouldNotTell } else { Exit::Yes })
    }
}
