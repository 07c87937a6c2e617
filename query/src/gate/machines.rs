//! Calls that only one machine reports, through its hooks or its transcripts.
//!
//! Many machines run one agent under one id. What one of them reports must not cost the others their
//! level, so it never demotes the agent, and holds back only that machine.

use std::ops::ControlFlow;

use deedbook_proto::v1::Kind;
use foldhash::{HashMap, HashSet};

use super::weight;
use crate::{
    engine::{action::Action, filter::Filter},
    error::QueryError,
    findings::{Case, Checker},
    model::{
        action::ActionRef,
        governance::LevelSet,
        index::Tags,
        level::{Level, Remit},
        record::Record,
        scan::Scan,
    },
};

/// A machine's latest calls are looked for among so many of the remit's commands.
const COMMANDS_SEARCHED: usize = 8192;

/// One machine: the party that signs for it, and the name that its runs give it.
#[derive(PartialEq, Eq)]
pub(super) struct Machine {
    principal: String,
    name: Option<String>,
}

impl Machine {
    /// The machine of a run, whose records `principal` signs.
    pub fn of(checker: &Checker, principal: &str, ids: &ActionRef) -> Result<Self, QueryError> {
        let name = checker.view.unscoped().origin(&ids.agent, &ids.run)?.origin.machine;
        Ok(Self { principal: principal.to_owned(), name })
    }

    /// Finds why this machine's calls need approval where the agent is autonomous: a critical finding
    /// among its latest calls, or as many failures as would demote the agent. Returns their indexes.
    fn held_back_by(&self, checker: &Checker, remit: &Remit) -> Result<Vec<u64>, QueryError> {
        let terms = checker.terms(remit, checker.view.size())?;
        let is_autonomous = terms.level == Some(Level::Autonomous);
        let Some(rule) = terms.rule.filter(|_| is_autonomous) else { return Ok(Vec::new()) };
        let since = terms.level_set.map(LevelSet::fresh_from).or(terms.policy_index).unwrap_or(0);
        let mut critical = None;
        let mut failures = Vec::new();
        let mut calls = 0;
        self.visit_latest(checker, remit, since, |index, action| {
            let case = Case::open(checker, &action)?;
            let findings = checker.judge(&case)?;
            if findings.iter().any(weight::is_critical) {
                critical = Some(index);
            }
            let has_failed = weight::fault(&case, &findings, rule)?.is_some();
            if has_failed {
                failures.push(index);
            }
            // A call that was only blocked must not push a failure out of the window.
            calls += u16::from(has_failed || !case.commands.is_empty());
            Ok(calls < rule.demotion.among_last && critical.is_none())
        })?;
        let has_too_many = failures.len() >= rule.demotion.failures.into();
        Ok(if has_too_many { failures } else { Vec::from_iter(critical) })
    }

    /// Lowers `level` to what this machine may use, and returns the calls that are the reason.
    pub fn limit(
        &self,
        checker: &Checker,
        remit: &Remit,
        level: Level,
    ) -> Result<(Level, Vec<u64>), QueryError> {
        let calls = self.held_back_by(checker, remit)?;
        Ok((if calls.is_empty() { level } else { level.min(Level::Approve) }, calls))
    }

    /// Visits its calls in a remit, newest first, for as long as `visit` says to go on.
    fn visit_latest(
        &self,
        checker: &Checker,
        remit: &Remit,
        since: u64,
        mut visit: impl FnMut(u64, Action) -> Result<bool, QueryError>,
    ) -> Result<(), QueryError> {
        let view = checker.view;
        let filter = Filter::of_remit(remit);
        let terms = filter.terms();
        let scan = Scan {
            tags: Tags::of(&[Kind::Command]),
            indexes: since..u64::MAX,
            newest_first: true,
            ..Scan::terms(&terms)
        };
        let mut is_own_run: HashMap<String, bool> = HashMap::default();
        let mut met = HashSet::default();
        let mut searched = 0;
        let mut look_at = |record: Record| {
            searched += 1;
            if !filter.passes_record(&record) || view.principal(&record) != self.principal {
                return Ok(searched < COMMANDS_SEARCHED);
            }
            let ids = ActionRef::of(&record.header);
            if !is_own_run.contains_key(&ids.run) {
                is_own_run
                    .insert(ids.run.clone(), Self::of(checker, &self.principal, &ids)? == *self);
            }
            if is_own_run[&ids.run] && met.insert(ids.clone()) {
                let action = Action::load(view, ids)?;
                if action.is_reported(view) && !visit(record.index, action)? {
                    return Ok(false);
                }
            }
            Ok::<_, QueryError>(searched < COMMANDS_SEARCHED)
        };
        view.scan(scan, |record| {
            Ok(if look_at(record)? { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
    }
}
