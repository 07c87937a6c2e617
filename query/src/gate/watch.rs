//! Looking for demotions in what is new, so that the cost of a look does not grow with history.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use deedbook_proto::v1::{Kind, Outcome, Role, governance::Body};

use super::{
    RULES_VERSION,
    demotion::{self, Demotion},
    subject::remits_of,
};
use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    findings::Checker,
    model::{action::ActionRef, index::Term, level::Remit, record::Record, scan::Scan},
};

/// How far the ledger has been searched for demotions. The default has searched nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    size: u64,
    /// The actions that will fail by the mere passing of time, by their written references, each
    /// with the time at which it would.
    deadlines: BTreeMap<String, i64>,
}

/// What one search for demotions found.
#[non_exhaustive]
pub struct Look {
    /// The demotions that are due.
    pub demotions: Vec<Demotion>,
    /// Where the next search may start, once those are recorded.
    pub watch: Watch,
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

    /// Searches the records that are new, and the actions whose deadlines have passed.
    pub fn look(&self, view: &View, now: i64) -> Result<Look, QueryError> {
        let checker = Checker::new(view, now);
        let mut demotions = Vec::new();
        let mut deadlines = self.deadlines.clone();
        deadlines.retain(|_, deadline| *deadline > now);
        for remit in self.stirred(&checker)? {
            let review = demotion::review(&checker, &remit, self)?;
            demotions.extend(review.demotion);
            for (action, deadline) in review.deadlines {
                deadlines.insert(action.to_string(), deadline);
            }
        }
        Ok(Look { demotions, watch: Self { size: view.size(), deadlines } })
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

    /// Lists the remits in which anything has happened that could cost a level.
    fn stirred(&self, checker: &Checker) -> Result<BTreeSet<Remit>, QueryError> {
        let view = checker.view;
        let controls = view.governance().controls();
        let mut stirred = BTreeSet::new();
        let Some(policy) = controls.policy(view.size()) else { return Ok(stirred) };
        let is_all_new = policy.index >= self.size || self.has_regrading(view)?;
        let mut at_stake = BTreeSet::new();
        let mut earliest = policy.index;
        for remit in controls.remits() {
            let terms = checker.terms(remit, view.size())?;
            let Some(set) = terms.level_set else { continue };
            if is_all_new || set.index >= self.size {
                stirred.insert(remit.clone());
            }
            if demotion::is_at_stake(&terms) {
                at_stake.insert(remit);
                earliest = earliest.min(set.fresh_from());
            }
        }
        let agents: BTreeSet<Option<&str>> = if view.policy(policy)?.starts_any_autonomous() {
            [None].into()
        } else {
            at_stake.iter().map(|remit| Some(&remit.agent[..])).collect()
        };
        let from = if is_all_new { earliest } else { self.size.max(earliest) };
        for agent in agents {
            self.visit_news(checker, agent, from, |action| {
                let ids = &action.reference;
                let is_of_run = ids.action.is_empty();
                let has_incident = action.of_kind(Kind::Incident).next().is_some();
                if !is_of_run {
                    stirred.extend(remits_of(view, action));
                }
                if is_of_run || has_incident {
                    let own = at_stake.iter().filter(|remit| remit.agent == ids.agent);
                    stirred.extend(own.map(|remit| (*remit).clone()));
                }
                if is_of_run && has_incident {
                    let terms = [Term::run(&ids.run), Term::agent(&ids.agent)];
                    view.scan(Scan::terms(&terms), |record| {
                        stirred.insert(Remit::of(&record.header));
                        Ok(ControlFlow::Continue(()))
                    })?;
                }
                Ok(())
            })?;
        }
        Ok(stirred)
    }
}

/// Whether a record can make a failure of an earlier action of its run.
fn changes_its_run(Record { header, .. }: &Record) -> bool {
    let has_cap = header.cost_cap.or(header.action_cap).is_some();
    header.kind() == Kind::Run && (header.outcome() == Outcome::Ended || has_cap)
}
