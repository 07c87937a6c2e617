//! What is new since the last search for demotions, so that a search need not read all history.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use deedbook_proto::v1::{Kind, Outcome, Role, governance::Body};

use super::RULES_VERSION;
use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    findings::{Checker, Terms},
    model::{action::ActionRef, index::Term, record::Record, scan::Scan},
};

/// How far the ledger has been searched for demotions. The default has searched nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    size: u64,
    /// The actions that will fail by the mere passing of time, by their written references, each
    /// with the time at which it would.
    deadlines: BTreeMap<String, i64>,
}

impl Watch {
    /// Writes it as one line of text.
    pub fn encode(&self) -> String {
        serde_json::json!([RULES_VERSION, self.size, self.deadlines]).to_string()
    }

    /// Reads what [`Self::encode`] wrote. None if that is cut short, or is of other rules.
    pub fn decode(text: &str) -> Option<Self> {
        let (version, size, deadlines): (u32, _, _) = serde_json::from_str(text).ok()?;
        (version == RULES_VERSION).then_some(Self { size, deadlines })
    }

    /// The number of records that have been searched.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether a ledger of `size` records needs another search at the time `now`.
    pub fn is_behind(&self, size: u64, now: i64) -> bool {
        self.size < size || self.deadlines.values().any(|deadline| *deadline <= now)
    }

    /// The watch after a search of `size` records at the time `now`, which met `new` deadlines.
    pub(super) fn advanced(&self, size: u64, now: i64, new: Vec<(ActionRef, i64)>) -> Self {
        let mut deadlines = self.deadlines.clone();
        deadlines.retain(|_, deadline| *deadline > now);
        deadlines.extend(new.into_iter().map(|(action, deadline)| (action.to_string(), deadline)));
        Self { size, deadlines }
    }

    /// Whether the policy or the level is newer than the search. Either can make a cause of what
    /// was none.
    pub(super) fn predates(&self, terms: &Terms) -> bool {
        terms.policy_index.is_none_or(|index| index >= self.size)
            || terms.level_set.is_some_and(|set| set.index >= self.size)
    }

    /// Whether a new record of governance changes what older records are worth: a key is marked
    /// compromised, or a principal that had signed as another party now holds an agent's key.
    pub(super) fn has_regrading(&self, view: &View) -> Result<bool, QueryError> {
        let regrades = |record: &Record| match record.header.governance_body() {
            Some(Body::Compromise(_)) => true,
            Some(Body::Enrolment(new)) if new.role() == Role::Agent => {
                let mut others = view.governance().keys().filter(|key| key.role() != Role::Agent);
                others.any(|key| key.enrolment().principal == new.principal)
            }
            _ => false,
        };
        let terms = [Term::governance()];
        let mut is_found = false;
        view.scan_all(Scan { indexes: self.size..u64::MAX, ..Scan::terms(&terms) }, |record| {
            is_found = regrades(&record);
            Ok(if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(is_found)
    }

    /// Visits the actions, of one agent or of all, that may have become failures: those with a
    /// record from the index `from` on, those of a run that has ended or been capped since, and
    /// those whose deadline has passed. One may be visited twice. A record about a whole run
    /// comes as an action of its own.
    pub(super) fn visit_news(
        &self,
        checker: &Checker,
        agent: Option<&str>,
        from: u64,
        mut visit: impl FnMut(&Action) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let view = checker.view;
        let mut changed_runs = BTreeSet::new();
        let mut filter = Filter::all().since_index(from).with_loose();
        filter.agent = agent.map(str::to_owned);
        filter.walk(view, 0, |_, action| {
            if action.records.iter().any(changes_its_run) {
                changed_runs.insert((action.reference.agent.clone(), action.reference.run.clone()));
            }
            visit(&action).map(ControlFlow::Continue)
        })?;
        for (agent, run) in changed_runs {
            let mut of_run = Filter::all();
            of_run.agent = Some(agent);
            of_run.run = Some(run);
            of_run.walk(view, 0, |first, action| {
                if first >= from {
                    return Ok(ControlFlow::Break(()));
                }
                visit(&action).map(ControlFlow::Continue)
            })?;
        }
        let passed = self.deadlines.iter().filter(|(_, deadline)| **deadline <= checker.now);
        for reference in passed.filter_map(|(written, _)| ActionRef::parse(written)) {
            if agent.is_none_or(|agent| agent == reference.agent) {
                visit(&Action::load(view, reference)?)?;
            }
        }
        Ok(())
    }
}

/// Whether a record can make a failure of an earlier action of its run.
fn changes_its_run(Record { header, .. }: &Record) -> bool {
    let has_cap = header.cost_cap.or(header.action_cap).is_some();
    header.kind() == Kind::Run && (header.outcome() == Outcome::Ended || has_cap)
}
