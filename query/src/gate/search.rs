//! The ledger's search of all remits for demotions that are due.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::v1::Kind;

use super::{
    demotion::{self, Demotion},
    standing,
    subject::remits_of,
    watch::Watch,
};
use crate::{
    engine::view::View,
    error::QueryError,
    findings::Checker,
    model::{index::Term, level::Remit, scan::Scan},
};

/// What one search for demotions found.
#[non_exhaustive]
pub struct Look {
    /// The demotions that are due.
    pub demotions: Vec<Demotion>,
    /// Where the next search may start, once those are recorded.
    pub watch: Watch,
}

impl Watch {
    /// Searches the records that are new, and the actions whose deadlines have passed.
    pub fn look(&self, view: &View, now: i64) -> Result<Look, QueryError> {
        let checker = Checker::new(view, now);
        let mut demotions = Vec::new();
        let mut deadlines = Vec::new();
        for remit in self.stirred(&checker)? {
            let review = standing::review(&checker, &remit, self)?;
            demotions.extend(review.demotion);
            deadlines.extend(review.deadlines);
        }
        Ok(Look { demotions, watch: self.advanced(view.size(), now, deadlines) })
    }

    /// Lists the remits in which anything has happened that could cost a level.
    fn stirred(&self, checker: &Checker) -> Result<BTreeSet<Remit>, QueryError> {
        let view = checker.view;
        let controls = view.governance().controls();
        let mut stirred = BTreeSet::new();
        let Some(policy) = controls.policy(view.size()) else { return Ok(stirred) };
        let is_all_new = policy.index >= self.size() || self.has_regrading(view)?;
        let mut at_stake = BTreeSet::new();
        let mut earliest = policy.index;
        for remit in controls.remits() {
            let terms = checker.terms(remit, view.size())?;
            let Some(set) = terms.level_set else { continue };
            if is_all_new || set.index >= self.size() {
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
        let from = if is_all_new { earliest } else { self.size().max(earliest) };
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
