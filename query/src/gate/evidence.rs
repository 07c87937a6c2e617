//! Adding up a remit's actions since its evidence last started afresh.

use std::{collections::BTreeMap, ops::ControlFlow};

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    failures,
    oversight::Decisions,
    subject::{position_of, remits_of},
    weight::{self, Exclusion, Fault, Weight},
};
use crate::{
    engine::{filter::Filter, incident::Opening},
    error::QueryError,
    findings::{Breaks, Case, Checker, Finding},
    model::{
        action::ActionRef,
        governance::Grade,
        level::{Level, Remit},
        policy::Rule,
        record::Record,
        step,
    },
    time,
};

const REFS_LISTED: usize = 1_000;

/// The actions that count against an agent, or do not count, for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Group {
    /// The code of the reason, such as `failed`.
    pub reason: String,
    /// The reason in words.
    pub meaning: String,
    /// How many actions it applies to.
    pub count: u64,
    /// The references of the first 1,000.
    pub refs: Vec<String>,
}

pub(super) struct Groups<Why>(pub BTreeMap<Why, Group>);

impl<Why> Default for Groups<Why> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Why: Ord> Groups<Why> {
    fn add(&mut self, why: Why, (reason, meaning): (&str, &str), action: &ActionRef) {
        let empty =
            || Group { reason: reason.into(), meaning: meaning.into(), count: 0, refs: Vec::new() };
        let group = self.0.entry(why).or_insert_with(empty);
        group.count += 1;
        if group.refs.len() < REFS_LISTED {
            group.refs.push(action.to_string());
        }
    }

    pub fn count(&self, why: Why) -> u64 {
        self.0.get(&why).map_or(0, |group| group.count)
    }
}

#[derive(Default)]
pub(super) struct Evidence {
    pub successes: u64,
    /// For each failure, how many successes came before it.
    pub failures: Vec<u64>,
    pub failed: Groups<Fault>,
    pub excluded: Groups<Exclusion>,
    /// By the ledger's clock, which no producer can set.
    pub days: HashSet<i64>,
    /// Successes by run.
    pub runs: HashMap<String, u32>,
    pub decisions: Decisions,
    /// The best grade of any command that ran.
    pub best_grade: Option<Grade>,
    /// The gaps and forks that may hide some of it.
    pub breaks: Vec<Finding>,
}

/// The question of what one remit's actions count for, toward the level `to`.
pub(super) struct Inquiry<'a> {
    pub checker: &'a Checker<'a>,
    pub remit: &'a Remit,
    pub rule: &'a Rule,
    pub level: Level,
    pub to: Level,
    /// The first record that counts.
    pub since: u64,
    /// The model that the agent runs now.
    pub epoch: &'a str,
    pub incidents: &'a [Opening],
}

/// What earlier actions mean for later ones.
#[derive(Default)]
struct Memory {
    /// Runs with an incident, and whether it has been counted.
    troubled_runs: HashMap<String, bool>,
    /// A run, and a step whose last attempt there failed.
    failed_steps: HashSet<(String, String)>,
    /// Runs with a failed step that is erased, which any later step may repeat.
    with_unknown_failure: HashSet<String>,
}

impl Inquiry<'_> {
    fn weigh(
        &self,
        case: &Case,
        findings: &[Finding],
        memory: &mut Memory,
        given: u32,
    ) -> Result<Weight, QueryError> {
        let run = &case.action.reference.run;
        let steps =
            case.commands.iter().filter_map(|ran| Some((run.clone(), step::identity(ran.step()?))));
        let counted = memory.troubled_runs.get_mut(run);
        if let Some(fault) = weight::fault(case, findings, self.rule)? {
            memory.failed_steps.extend(steps);
            if case.commands.iter().any(|ran| case.view.is_erased(ran.record, 0)) {
                memory.with_unknown_failure.insert(run.clone());
            }
            return Ok(Weight::Failure(fault));
        }
        if let Some(is_counted) = counted {
            if *is_counted {
                return Ok(Weight::Excluded(Exclusion::InIncident));
            }
            *is_counted = true;
            return Ok(Weight::Failure(Fault::Incident));
        }
        let weight = match self.to {
            Level::Autonomous => weight::of_deed(case, findings, self.rule, self.level)?,
            Level::Approve => weight::of_advice(case),
            _ => Weight::Success,
        };
        if weight != Weight::Success {
            return Ok(weight);
        }
        let epoch = self.checker.model_of(case.action)?.unwrap_or_default().epoch;
        let is_retry = (!memory.failed_steps.is_empty()
            && steps.filter(|step| memory.failed_steps.remove(step)).count() > 0)
            || memory.with_unknown_failure.contains(run);
        Ok(if epoch != self.epoch {
            Weight::Excluded(Exclusion::OtherModel)
        } else if is_retry && self.to == Level::Autonomous {
            Weight::Excluded(Exclusion::Retry)
        } else if self.rule.promotion.max_per_run.is_some_and(|cap| given >= cap.get()) {
            Weight::Excluded(Exclusion::RunCap)
        } else {
            Weight::Success
        })
    }

    /// Weighs every action of the remit, and adds them up.
    pub fn gather(&self, breaks: &Breaks) -> Result<Evidence, QueryError> {
        let view = self.checker.view;
        let mut evidence = Evidence::default();
        let mut memory = Memory::default();
        let of_runs =
            self.incidents.iter().map(|it| &it.record.header).filter(|it| it.action.is_empty());
        memory.troubled_runs = of_runs.map(|header| (header.run.clone(), false)).collect();
        let recent = breaks.0.iter().filter(|it| it.finding.index >= self.since);
        let (own, mut others): (Vec<_>, Vec<_>) = recent
            .partition(|it| it.sides.iter().any(|side| side.header.agent == self.remit.agent));
        evidence.breaks.extend(own.into_iter().map(|it| it.finding.clone()));
        let filter = Filter::of_remit(self.remit).since_index(self.since).by_any_record();
        filter.walk(view, 0, |_, action| {
            let is_own = action.remit() == *self.remit;
            if !is_own && !remits_of(view, &action).contains(self.remit) {
                return Ok(ControlFlow::Continue(()));
            }
            let Some(start) = position_of(view, &action).filter(|start| start.index >= self.since)
            else {
                return Ok(ControlFlow::Continue(()));
            };
            let case = Case::open(self.checker, &action)?;
            let grades = case.commands.iter().map(|ran| ran.grade);
            evidence.best_grade = evidence.best_grade.max(grades.max());
            let ids = &action.reference;
            let given = evidence.runs.get(&ids.run).copied().unwrap_or(0);
            let findings = self.checker.conduct(&case)?;
            match self.weigh(&case, &findings, &mut memory, given)? {
                Weight::Success | Weight::Excluded(_) if !is_own => {
                    return Ok(ControlFlow::Continue(()));
                }
                // A command that is added to an old plan does not make its acceptance new.
                Weight::Success
                    if self.to < Level::Autonomous && action.records[0].index < self.since => {}
                Weight::Success => {
                    evidence.successes += 1;
                    evidence.days.insert(start.ledger_time.div_euclid(time::DAY));
                    evidence.runs.insert(ids.run.clone(), given.saturating_add(1));
                }
                Weight::Failure(why) => {
                    let count = failures::count(&case, &findings, self.since)?;
                    evidence.failures.extend(std::iter::repeat_n(evidence.successes, count));
                    evidence.failed.add(why, why.words(), ids);
                }
                Weight::Excluded(why) => evidence.excluded.add(why, why.words(), ids),
            }
            evidence.decisions.add(&case);
            // A stream that serves several agents may have lost this one's records between others'.
            let carries = |side: &Record| action.records.iter().any(|own| own.shares_stream(side));
            let shared = others.extract_if(.., |it| it.sides.iter().any(carries));
            evidence.breaks.extend(shared.map(|it| it.finding.clone()));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(evidence)
    }
}
