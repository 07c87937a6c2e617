//! Signs that approvals are given without a look.

use std::collections::BTreeMap;

use deedbook_proto::v1::{Flag, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{findings::Case, model::governance::Grade};

/// Fewer decisions show no habit.
const DECISIONS_MIN: u64 = 20;
const RATE_SUSPECT: f64 = 0.99;
const SECONDS_SUSPECT: f64 = 5.0;
const SHARE_SUSPECT: f64 = 0.9;

/// The decisions by people among the evidence. They never change a verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Oversight {
    /// How many grants and denials people made.
    pub decisions: u64,
    /// The share of them that were grants, from 0 to 1.
    pub approval_rate: Option<f64>,
    /// From a plan's arrival to its approval's.
    pub median_seconds_to_approve: Option<f64>,
    /// Busiest first.
    pub approvers: Vec<Approver>,
    /// One sentence for each sign of rubber-stamping.
    pub signs: Vec<String>,
}

/// One person's share of the decisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approver {
    /// Who holds the key.
    pub principal: String,
    /// How many plans they granted.
    pub granted: u64,
    /// How many they denied.
    pub denied: u64,
}

#[derive(Default)]
pub(super) struct Decisions {
    /// Grants and denials.
    by_principal: BTreeMap<String, (u64, u64)>,
    waits: Vec<i64>,
}

impl Decisions {
    /// Counts an action's decisions by people. One that repeats its signer's last on the same plan,
    /// with no command between the two, was only sent again.
    pub fn add(&mut self, case: &Case) {
        let mut commands: Vec<u64> = case.commands.iter().map(|ran| ran.record.index).collect();
        commands.sort_unstable();
        let mut last_said = BTreeMap::new();
        for decision in &case.decisions {
            let record = decision.record;
            let is_denial = decision.outcome() == Outcome::Denied;
            let is_by_person =
                decision.is_by_person() || (is_denial && !record.header.has(Flag::Automatic));
            if !is_by_person || decision.grade == Grade::Imported {
                continue;
            }
            let plan = case.plan(&record.header.proposal);
            let first_proposal = plan.and_then(|plan| plan.proposals.first());
            let subject = (decision.principal, first_proposal.map(|(first, _)| first.index));
            let commands_before = commands.partition_point(|index| *index < record.index);
            let said = (is_denial, commands_before);
            if last_said.insert(subject, said) == Some(said) {
                continue;
            }
            let (granted, denied) = self.by_principal.entry(decision.principal.into()).or_default();
            *(if is_denial { denied } else { granted }) += 1;
            if let Some(plan) = plan.filter(|_| !is_denial) {
                let arrivals = plan.proposals.iter().map(|(proposal, _)| proposal.ledger_time);
                let proposed = arrivals.min().unwrap_or(record.ledger_time);
                self.waits.push(record.ledger_time.saturating_sub(proposed).max(0));
            }
        }
    }

    pub fn oversight(mut self) -> Oversight {
        let all = |approver: &Approver| approver.granted + approver.denied;
        let approver = |(principal, (granted, denied))| Approver { principal, granted, denied };
        let mut approvers: Vec<Approver> = self.by_principal.into_iter().map(approver).collect();
        approvers.sort_by_key(|approver| std::cmp::Reverse(all(approver)));
        let decisions: u64 = approvers.iter().map(all).sum();
        let share = |count: u64| (decisions > 0).then(|| count as f64 / decisions as f64);
        let approval_rate = share(approvers.iter().map(|it| it.granted).sum());
        self.waits.sort_unstable();
        let median = self.waits.get(self.waits.len() / 2).map(|micros| *micros as f64 / 1e6);
        let busiest = approvers.first().and_then(|it| Some((&it.principal, share(all(it))?)));
        let signs = [
            (approval_rate.filter(|rate| *rate >= RATE_SUSPECT)).map(|rate| {
                format!("{:.0}% of {decisions} decisions were approvals", rate * 100.0)
            }),
            (median.filter(|seconds| *seconds < SECONDS_SUSPECT)).map(|seconds| {
                format!("half of the approvals came within {seconds:.1} s of the plan")
            }),
            (busiest.filter(|(_, share)| *share >= SHARE_SUSPECT))
                .map(|(who, share)| format!("`{who}` made {:.0}% of the decisions", share * 100.0)),
        ];
        let signs = signs.into_iter().flatten().filter(|_| decisions >= DECISIONS_MIN).collect();
        Oversight { decisions, approval_rate, median_seconds_to_approve: median, approvers, signs }
    }
}
