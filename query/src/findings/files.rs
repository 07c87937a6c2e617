//! Files that are not as their plan states: what an executor found, and which grants cover that.
//!
//! The ledger notes what it was told of them in each refusal that waits for a person. An approver
//! who was shown that names the refusal in the grant.

use std::collections::BTreeMap;

use deedbook_proto::v1::Step;

use super::{Case, case::Decision, commands::Ran, grants::approvers};
use crate::{
    engine::{citations::Plan, view::ContentState},
    error::QueryError,
    model::{
        enforcement::{ASKED_LABEL, FILE_LABEL_PREFIX, SHOWN_LABEL},
        level::Level,
        record::Record,
        step,
    },
    text::shorten,
};

/// Digests, by the names of their files.
pub(crate) type Files = BTreeMap<String, String>;

impl<'a> Case<'a> {
    /// Finds the files that an executor last reported for a plan, at or before the record `index`,
    /// with the refusal since which they have been the same.
    pub fn reported_files(
        &self,
        plan: &Plan,
        index: u64,
    ) -> Result<Option<(&'a Record, Files)>, QueryError> {
        let waits = self.refusals().filter(|(refusal, objection)| {
            objection.is_wait()
                && refusal.index <= index
                && plan.is_cited_by(&refusal.header.proposal)
        });
        let mut reported: Option<(&Record, Files)> = None;
        for (refusal, _) in waits.rev() {
            let labels = self.view.details(refusal)?.0.labels.into_iter();
            let files: Files = labels
                .filter_map(|(label, digest)| {
                    Some((label.strip_prefix(FILE_LABEL_PREFIX)?.to_owned(), digest))
                })
                .collect();
            if files.is_empty() || reported.as_ref().is_some_and(|(_, later)| *later != files) {
                break;
            }
            reported = Some((refusal, files));
        }
        Ok(reported)
    }

    /// The files that a grant accepts in place of those in its plan.
    pub fn accepted_files(&self, plan: &Plan, grant: &Decision) -> Result<Files, QueryError> {
        Ok(self.shown_report(plan, grant)?.map(|(_, files)| files).unwrap_or_default())
    }

    /// Finds a file that `grant` does not accept as it is now. `files` are those that are not as
    /// the plan states them for `step`.
    pub fn unaccepted_file(
        &self,
        plan: &Plan,
        grant: &Decision,
        step: &Step,
        files: &Files,
    ) -> Result<Option<String>, QueryError> {
        let Some((report, accepted)) = self.shown_report(plan, grant)? else {
            return Ok(files.keys().next().cloned());
        };
        let changed = files.iter().find(|(name, now)| accepted.get(*name) != Some(*now));
        // What was accepted for this very step may not go, or turn back into the plan's.
        let asked = self.view.details(report)?.0.labels.remove(ASKED_LABEL);
        let is_of_step = asked == Some(shorten(step::whole(step)));
        let gone = accepted.keys().find(|name| is_of_step && !files.contains_key(*name));
        Ok(changed.map(|(name, _)| name).or(gone).cloned())
    }

    /// The report of files that a grant's approver was shown.
    fn shown_report(
        &self,
        plan: &Plan,
        grant: &Decision,
    ) -> Result<Option<(&'a Record, Files)>, QueryError> {
        let (details, _) = self.view.details(grant.record)?;
        let shown = details.labels.get(SHOWN_LABEL).and_then(|index| index.parse::<u64>().ok());
        match shown.filter(|shown| *shown < grant.record.index) {
            Some(shown) => self.reported_files(plan, shown),
            None => Ok(None),
        }
    }

    /// Whether a command differs from a step of `plan` only in files, and either needed no grant
    /// or has enough grants that accept those files.
    pub(super) fn may_run_with_its_files(
        &self,
        ran: &Ran,
        own: &Step,
        plan: &Plan,
        is_approved: bool,
    ) -> Result<bool, QueryError> {
        for planned in plan.readable_steps() {
            if !step::carries_out_with_any_files(own, planned) {
                continue;
            }
            if !is_approved || !self.needed_grant(ran)? {
                return Ok(true);
            }
            let changed = step::changed_files(own, planned);
            let mut accepting = Vec::new();
            for grant in self.grants_of(ran).filter(|it| it.is_about(plan) && it.is_sound()) {
                let accepted = self.accepted_files(plan, grant)?;
                if changed.iter().all(|(name, now)| accepted.get(name) == Some(now)) {
                    accepting.push(grant);
                }
            }
            let terms = self.terms_of(ran)?;
            let needed = terms.rule.map_or(0, |rule| rule.approvals_needed(terms.level));
            if approvers(accepting) >= needed.max(1) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a grant may have accepted files in content that can no longer be read.
    pub(super) fn may_have_accepted_files(&self, ran: &Ran) -> Result<bool, QueryError> {
        let waits = self.refusals().filter(|(_, objection)| objection.is_wait());
        let mut records: Vec<&Record> = waits.map(|(refusal, _)| refusal).collect();
        if records.is_empty() {
            return Ok(false);
        }
        records.extend(self.grants_of(ran).map(|grant| grant.record));
        for record in records.into_iter().filter(|it| !it.header.commitments.is_empty()) {
            if self.view.details(record)?.1 != ContentState::Present {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// False only if the policy let a command run on nobody's approval.
    fn needed_grant(&self, ran: &Ran) -> Result<bool, QueryError> {
        // A demotion may have come between the ledger's permit and the command's record.
        let start = ran.permit.unwrap_or(ran.record);
        let terms = self.terms(&ran.remit(&self.remit), start.index)?;
        let Some(rule) = terms.rule.filter(|_| terms.level >= Some(Level::Approve)) else {
            return Ok(true);
        };
        Ok(rule.approvals_needed(terms.level) > 0
            || (rule.require_trusted_context && !self.taint(Some(ran.record), &[])?.is_empty()))
    }
}
