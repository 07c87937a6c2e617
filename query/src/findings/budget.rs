//! A run's caps, and how much of them its actions have used or reserved.

use std::{collections::BTreeSet, ops::ControlFlow};

use bytes::Bytes;
use deedbook_proto::v1::{Kind, Outcome};
use foldhash::HashMap;

use super::{Checker, runs::RunState};
use crate::{
    engine::{action::Action, citations::Plan},
    error::QueryError,
    model::{
        action::ActionRef,
        enforcement::Answered,
        governance::Grade,
        index::{Tags, Term},
        marks,
        policy::{Cost, Rule},
        scan::Scan,
        tally::Tally,
    },
};

/// The lowest caps that a run's records and its rule state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caps {
    pub cost: Option<Cost>,
    pub actions: Option<u64>,
}

impl Caps {
    pub fn of(run: &RunState, rule: Option<&Rule>) -> Self {
        let headers = || run.records.iter().map(|record| &record.header);
        let costs = headers().filter_map(|header| header.cost_cap.map(Cost));
        let actions = headers().filter_map(|header| header.action_cap);
        Self {
            cost: costs.chain(rule.and_then(|rule| rule.max_run_cost_usd)).min(),
            actions: actions.chain(rule.and_then(|rule| rule.max_run_actions)).min(),
        }
    }

    pub fn is_unlimited(self) -> bool {
        self.cost.is_none() && self.actions.is_none()
    }
}

/// What one action has taken of its run's caps.
#[derive(Default)]
pub(crate) struct Outlay {
    tally: Tally,
    first_command: Option<u64>,
    /// The estimate that its permits reserve, if it has any.
    reserved: Option<u64>,
    /// Each time that it was allowed to begin.
    beginnings: Vec<Beginning>,
    /// The place in its plan of the step that was allowed last.
    last_place: Option<usize>,
    /// How the command that was allowed last ended, once it has.
    last_ending: Option<Outcome>,
    /// The best grade of a result that states a cost.
    costed_by: Option<Grade>,
}

/// A start on a plan, or on a command that is no step of one.
struct Beginning {
    /// The hash of the plan, or empty.
    plan: Bytes,
    is_retry: bool,
}

impl Outlay {
    /// How many actions it counts as: one if it has run or been allowed to, and one more each time
    /// that it begins new work, so that this cannot escape the cap under an old action id.
    pub fn actions(&self) -> u64 {
        let has_begun = self.reserved.is_some() || self.tally.has_really_run();
        let mut met = BTreeSet::new();
        let new = self.beginnings.iter().filter(|it| met.insert(&it.plan) || !it.is_retry);
        new.count().max(has_begun.into()) as u64
    }

    /// Adds a command that is allowed: the step at `place` of the plan with this hash, if any.
    pub fn allow(&mut self, plan: &[u8], place: Option<usize>) {
        let ending = self.last_ending.take();
        let is_retry = match place {
            Some(place) if place > 0 && Some(place) > self.last_place => {
                self.last_place = Some(place);
                return;
            }
            // An executor that died leaves no result, and another takes up the plan.
            Some(_) => ending != Some(Outcome::Succeeded),
            None => ending == Some(Outcome::Failed),
        };
        self.last_place = place;
        let plan = if place.is_some() { Bytes::copy_from_slice(plan) } else { Bytes::new() };
        self.beginnings.push(Beginning { plan, is_retry });
    }

    /// What it cost. Its estimate stands until whoever ran it has stated the cost.
    pub fn committed_cost(&self) -> u64 {
        let is_settled = self.tally.ran()
            && self.tally.is_answered()
            && self.costed_by == self.tally.deciding_grade();
        let reserved = self.reserved.filter(|_| !is_settled);
        self.tally.cost().max(reserved.unwrap_or(0))
    }
}

impl Checker<'_> {
    /// Adds up each action of a run, by its id. A permit in the stream `except` is left out.
    pub fn outlays(
        &self,
        ids: &ActionRef,
        except: Option<&[u8]>,
    ) -> Result<HashMap<String, Outlay>, QueryError> {
        let mut outlays: HashMap<String, Outlay> = HashMap::default();
        let terms = [Term::run(&ids.run)];
        let tags = Tags::of(&[Kind::Command, Kind::Result, Kind::Validation]);
        self.view.scan(Scan { tags, ..Scan::terms(&terms) }, |record| {
            let header = &record.header;
            if !ids.shares_run(header) {
                return Ok(ControlFlow::Continue(()));
            }
            let grade = self.view.grade(&record);
            let outlay = outlays.entry(header.action.clone()).or_default();
            outlay.tally.add(header, grade);
            match (header.kind(), self.view.answered(&record)) {
                (Kind::Command, _) => {
                    outlay.first_command.get_or_insert(record.index);
                }
                (Kind::Result, _) => {
                    if header.cost.is_some() {
                        outlay.costed_by = outlay.costed_by.max(Some(grade));
                    }
                    // The agent's word does not say how an executor's command ended.
                    if grade >= outlay.tally.best_command_grade() {
                        outlay.last_ending = Some(header.meaningful_outcome());
                    }
                }
                (_, Some(Answered::Permit { place })) if except != Some(&header.stream) => {
                    outlay.allow(&header.proposal, place);
                    outlay.reserved = outlay.reserved.max(Some(header.cost.unwrap_or(0)));
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // Two proposals may state one plan, and a retry of it is no new action.
        for (id, outlay) in &mut outlays {
            if outlay.beginnings.len() < 2 && *id != ids.action {
                continue;
            }
            let action = Action::load(self.view, ActionRef { action: id.clone(), ..ids.clone() })?;
            let plans = Plan::all_of(self.view, &action)?;
            for beginning in &mut outlay.beginnings {
                if let Some(plan) = plans.iter().find(|plan| plan.is_cited_by(&beginning.plan)) {
                    beginning.plan = Bytes::copy_from_slice(&plan.hash);
                }
            }
        }
        Ok(outlays)
    }

    /// What the run's host last said that its model has cost.
    pub fn model_cost(&self, ids: &ActionRef) -> Result<u64, QueryError> {
        let terms = [Term::run(&ids.run), Term::action("")];
        let scan =
            Scan { tags: Tags::of(&[Kind::Context]), newest_first: true, ..Scan::terms(&terms) };
        let latest = self.view.collect(scan, 1, |record| {
            record.header.check == marks::USAGE
                && record.header.cost.is_some()
                && ids.shares_run(&record.header)
                && self.view.grade(record) == Grade::Imported
        })?;
        Ok(latest.first().and_then(|usage| usage.header.cost).unwrap_or(0))
    }

    /// Finds the first command of the action that took a run past a cap, and says how it did.
    pub(super) fn crossing(
        &self,
        ids: &ActionRef,
        caps: Caps,
    ) -> Result<Option<(u64, String)>, QueryError> {
        if caps.is_unlimited() {
            return Ok(None);
        }
        self.memory.crossings.get(ids, caps, || {
            let ran = self.outlays(ids, None)?.into_values().filter(|it| it.tally.has_really_run());
            let mut costs: Vec<(u64, u64)> =
                ran.filter_map(|it| Some((it.first_command?, it.tally.cost()))).collect();
            costs.sort_unstable();
            let mut spent = Cost(0);
            for (count, (index, cost)) in (1..).zip(costs) {
                spent.0 = spent.0.saturating_add(cost);
                if let Some(cap) = caps.cost.filter(|cap| spent > *cap) {
                    let how = format!("the run's cost reached {spent}, against a cap of {cap}");
                    return Ok(Some((index, how)));
                }
                if let Some(cap) = caps.actions.filter(|cap| count > *cap) {
                    let how = format!("the run went past its cap of {cap} action(s)");
                    return Ok(Some((index, how)));
                }
            }
            Ok(None)
        })
    }
}
