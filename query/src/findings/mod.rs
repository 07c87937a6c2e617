//! Checking that an action's parts agree with one another and with the policy.
//! `docs/findings.md` gives each check's rule.

mod approvals;
mod budget;
mod by_run;
mod case;
mod checks;
mod clocks;
mod commands;
mod denials;
mod files;
mod finding;
mod grants;
mod guards;
mod harm;
mod hooked;
mod kept;
mod observed;
mod outcome;
mod parallel;
mod plan;
mod progress;
mod rules;
mod runs;
mod streams;
mod surroundings;
mod terms;

use std::{cell::Cell, rc::Rc};

use self::{by_run::ByRun, denials::RunDecision, runs::RunState};

pub use self::{
    finding::Finding,
    harm::{Author, Origin, foresee, is_secret_file},
};

pub(crate) use self::{
    budget::Caps,
    case::{Case, Decision},
    commands::Ran,
    files::Files,
    grants::{Need, approvers},
    harm::origins,
    progress::{Obstacle, Progress, Slot},
    streams::Breaks,
    terms::{Model, Terms},
};
pub use crate::model::{
    code::{Code, Severity},
    step::Difference,
};
use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    model::{governance::Grade, policy::Policy, record::Record},
    text::counted,
};

/// Judges actions as of one time, and remembers what it has learnt of their runs.
pub(crate) struct Checker<'a> {
    pub view: &'a View<'a>,
    pub now: i64,
    /// Stands in for the ledger's policy, from some size on.
    trial_policy: Option<(&'a Policy, u64)>,
    memory: Memory,
    backfills: clocks::Backfills,
    misdated: clocks::Misdated,
    /// How many actions had content that is not present.
    unread: Cell<u64>,
    /// How many came from an import, under a rule that asks for more than one shows.
    imported: Cell<u64>,
}

/// What has been worked out about the runs that were met.
#[derive(Default)]
struct Memory {
    runs: ByRun<(), Rc<RunState>>,
    untrusted: ByRun<(), Rc<[Record]>>,
    decisions: ByRun<(), Rc<[RunDecision]>>,
    /// By agent alone.
    hooked_starts: ByRun<(), Rc<[hooked::HookedStart]>>,
    last_words: ByRun<(), Option<(Record, i64)>>,
    crossings: ByRun<Caps, Option<(u64, String)>>,
    other_uses: ByRun<String, Option<u64>>,
    harm: harm::Memory,
}

impl<'a> Checker<'a> {
    pub fn new(view: &'a View<'a>, now: i64) -> Self {
        Self {
            view,
            now,
            trial_policy: None,
            memory: Memory::default(),
            backfills: clocks::Backfills::default(),
            misdated: clocks::Misdated::default(),
            unread: Cell::new(0),
            imported: Cell::new(0),
        }
    }

    /// Judges as if the ledger had always had this policy.
    pub fn trying(self, policy: Option<&'a Policy>) -> Self {
        Self { trial_policy: policy.map(|policy| (policy, 0)), ..self }
    }

    /// Judges as if this policy had just been set.
    pub fn trying_from_now(self, policy: Option<&'a Policy>) -> Self {
        Self { trial_policy: policy.map(|policy| (policy, self.view.size())), ..self }
    }

    /// Lists an action's findings, worst first.
    pub fn check(&self, action: &Action) -> Result<Vec<Finding>, QueryError> {
        let case = Case::open(self, action)?;
        let mut found = self.with_harm(&case)?;
        // The ledger's clock is no conduct of the agent's, so a gate does not pay for this.
        found.extend(self.misdated.check(&case)?);
        found.sort_by_key(|it| (std::cmp::Reverse(it.severity), it.code));
        Ok(found)
    }

    /// Lists the findings that bear on a gate. A call that is only reported earns nothing, so the
    /// harm in it is not looked for, and a hook's question need not read its run.
    pub fn conduct(&self, case: &Case) -> Result<Vec<Finding>, QueryError> {
        if case.commands.iter().all(|ran| ran.grade == Grade::Imported) {
            return self.judge(case);
        }
        self.with_harm(case)
    }

    /// Lists all findings. Those of harm rest on a reading of the action's whole run.
    fn with_harm(&self, case: &Case) -> Result<Vec<Finding>, QueryError> {
        self.findings(case, harm::check(case)?)
    }

    /// Lists all of an action's findings but those of harm.
    pub fn judge(&self, case: &Case) -> Result<Vec<Finding>, QueryError> {
        let mut found = self.findings(case, Vec::new())?;
        found.retain(|finding| !finding.code.is_harm());
        Ok(found)
    }

    /// Runs the other checks, given the harm that was found, as a guard may ask about that.
    fn findings(&self, case: &Case, harm: Vec<Finding>) -> Result<Vec<Finding>, QueryError> {
        let mut found = Vec::new();
        // Which step an unreadable command took is a guess, and no finding may rest on one.
        let progress = if case.is_whole { case.progress() } else { Vec::new() };
        plan::check(case, &progress, &mut found)?;
        approvals::check(case, &progress, &mut found)?;
        checks::check(case, &mut found);
        outcome::check(case, &mut found)?;
        rules::check(case, &harm, &mut found)?;
        hooked::check(case, &mut found)?;
        observed::check(case, &mut found)?;
        clocks::check(case, &mut found)?;
        streams::check_keys(case, &mut found);
        streams::check_ends(case, &mut found)?;
        self.unread.set(self.unread.get() + u64::from(!case.is_whole));
        found.extend(harm);
        let mut found = merged(found);
        kept::restore(self.view.governance(), case.action, &mut found);
        found.sort_by_key(|it| (std::cmp::Reverse(it.severity), it.code, it.records.clone()));
        Ok(found)
    }

    /// What the checks so far could not see.
    pub fn notes(&self) -> Vec<String> {
        let notes = [
            (self.unread.get(), "could be checked only in part, as content is not present"),
            (
                self.imported.get(),
                "came from an import, which cannot show the approvals, checks, probes or sandboxes that the policy asks for",
            ),
        ];
        let told = notes.into_iter().filter(|(count, _)| *count > 0);
        told.map(|(count, what)| format!("{} {what}", counted(count, "action"))).collect()
    }
}

/// Findings that say the same of several records become one.
fn merged(found: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    let mut places = foldhash::HashMap::default();
    for new in found {
        let saying = (new.code, new.detail.clone(), new.differences.clone());
        let place = *places.entry(saying).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(same) => {
                same.uncertain &= new.uncertain;
                same.severity = same.severity.max(new.severity);
                same.records.extend(new.records);
            }
            None => merged.push(new),
        }
    }
    merged.into_iter().map(|finding| finding.citing([])).collect()
}
