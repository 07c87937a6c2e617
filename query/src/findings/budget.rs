//! A run's caps, and how much of them its actions have used or reserved.

use std::{collections::BTreeSet, ops::ControlFlow};

use bytes::Bytes;
use deedbook_proto::v1::{Kind, Outcome};
use foldhash::HashMap;

use super::{Case, runs::RunState};
use crate::{
    engine::{
        action::Action,
        citations::Plan,
        spending::{ModelCost, Spending},
    },
    error::QueryError,
    model::{
        action::ActionRef,
        enforcement::Answered,
        governance::Grade,
        index::{Tags, Term},
        marks,
        policy::{Cost, Prices, Rule},
        record::Record,
        scan::Scan,
        tally::Tally,
    },
};

/// The lowest caps that a run's records and its rule state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caps {
    pub cost: Option<Cost>,
    pub actions: Option<u64>,
    prices: Prices,
}

impl Caps {
    pub fn of(run: &RunState, rule: Option<&Rule>) -> Self {
        let headers = || run.records.iter().map(|record| &record.header);
        let costs = headers().filter_map(|header| header.cost_cap.map(Cost));
        let actions = headers().filter_map(|header| header.action_cap);
        Self {
            cost: costs.chain(rule.and_then(|rule| rule.max_run_cost_usd)).min(),
            actions: actions.chain(rule.and_then(|rule| rule.max_run_actions)).min(),
            prices: rule.map(|rule| rule.prices).unwrap_or_default(),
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

    /// Names each plan that it began by that plan's own hash. Two proposals may state one plan, and
    /// a retry of it is no new action.
    fn unify_plans(&mut self, plans: &[Plan]) {
        for beginning in &mut self.beginnings {
            if let Some(plan) = plans.iter().find(|plan| plan.is_cited_by(&beginning.plan)) {
                beginning.plan = Bytes::copy_from_slice(&plan.hash);
            }
        }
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

impl Case<'_> {
    /// Adds up each action of its run, by its id. A permit in the stream `except` is left out.
    pub fn outlays(&self, except: Option<&[u8]>) -> Result<HashMap<String, Outlay>, QueryError> {
        let ids = &self.action.reference;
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
        for (id, outlay) in &mut outlays {
            if *id == ids.action {
                outlay.unify_plans(&self.plans);
            } else if outlay.beginnings.len() > 1 {
                let other = ActionRef { action: id.clone(), ..ids.clone() };
                outlay.unify_plans(&Plan::all_of(self.view, &Action::load(self.view, other)?)?);
            }
        }
        Ok(outlays)
    }

    /// The records in which the run's host states what its model has used, if its cost is capped.
    fn usage_statements(&self, caps: Caps) -> Result<Vec<Record>, QueryError> {
        if caps.cost.is_none() {
            return Ok(Vec::new());
        }
        let ids = &self.action.reference;
        let terms = [Term::run(&ids.run), Term::action("")];
        let scan = Scan { tags: Tags::of(&[Kind::Context]), ..Scan::terms(&terms) };
        self.view.collect(scan, usize::MAX, |record| {
            marks::is_usage(&record.header) && ids.shares_run(&record.header)
        })
    }

    /// What the run's model has cost so far, if there is a cap on that.
    pub fn model_cost(&self, caps: Caps) -> Result<ModelCost, QueryError> {
        let mut spending = Spending::default();
        for statement in &self.usage_statements(caps)? {
            spending.add(statement, self.view.grade(statement));
        }
        spending.model_cost(self.view, caps.prices)
    }

    /// Finds the first command of the action that took its run past a cap, and says how it did.
    pub(super) fn crossing(&self, caps: Caps) -> Result<Option<(u64, String)>, QueryError> {
        if caps.is_unlimited() {
            return Ok(None);
        }
        self.checker.memory.crossings.get(&self.action.reference, caps, || self.find_crossing(caps))
    }

    fn find_crossing(&self, caps: Caps) -> Result<Option<(u64, String)>, QueryError> {
        let ran = self.outlays(None)?.into_values().filter(|it| it.tally.has_really_run());
        let mut costs: Vec<(u64, u64)> =
            ran.filter_map(|it| Some((it.first_command?, it.tally.cost()))).collect();
        costs.sort_unstable();
        let mut statements = self.usage_statements(caps)?.into_iter().peekable();
        let mut spending = Spending::default();
        let mut of_model = ModelCost::default();
        let mut of_actions = 0_u64;
        for (count, (index, cost)) in (1..).zip(costs) {
            while let Some(statement) = statements.next_if(|it| it.index < index) {
                spending.add(&statement, self.view.grade(&statement));
                of_model = spending.model_cost(self.view, caps.prices)?;
            }
            of_actions = of_actions.saturating_add(cost);
            let spent = Cost(of_actions.saturating_add(of_model.cost.0));
            if let Some(cap) = caps.cost.filter(|cap| spent > *cap) {
                let remark = of_model.remark();
                let how = format!("the run's cost reached {spent}, against a cap of {cap}{remark}");
                return Ok(Some((index, how)));
            }
            if let Some(cap) = caps.actions.filter(|cap| count > *cap) {
                let how = format!("the run went past its cap of {cap} action(s)");
                return Ok(Some((index, how)));
            }
        }
        Ok(None)
    }
}
