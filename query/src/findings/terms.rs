//! The rule and the level that govern a piece of work.

use deedbook_proto::v1::Kind;

use super::{Case, Checker, commands::Ran};
use crate::{
    engine::action::Action,
    error::QueryError,
    model::{
        governance::LevelSet,
        guard::Guard,
        level::{Level, Remit},
        policy::Rule,
        record::Record,
    },
};

/// What governs a remit at one size of the ledger.
#[derive(Default)]
pub(crate) struct Terms<'a> {
    /// Each with its line in the policy.
    pub guards: &'a [(usize, Guard)],
    pub rule: Option<&'a Rule>,
    pub policy_index: Option<u64>,
    /// None if neither the rule nor a record gives one.
    pub level: Option<Level>,
    pub level_set: Option<&'a LevelSet>,
}

/// A model epoch, and the record that states it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Model {
    pub epoch: String,
    pub index: u64,
}

impl Model {
    pub fn stated_by(record: &Record) -> Option<Self> {
        let epoch = &record.header.model_epoch;
        (!epoch.is_empty()).then(|| Self { epoch: epoch.clone(), index: record.index })
    }
}

impl Terms<'_> {
    /// Whether the level was recorded for one named model.
    fn is_tied_to_model(&self) -> bool {
        self.level_set.is_some_and(|set| !set.model_epoch.is_empty())
    }

    /// Narrows the terms to work by the model `epoch`, which is empty if none is named.
    ///
    /// What one model earned, no other inherits, and neither does work that names none.
    pub fn for_model(mut self, epoch: &str) -> Self {
        if let Some(set) = self.level_set
            && self.is_tied_to_model()
            && set.model_epoch != epoch
        {
            let start = self.rule.and_then(|rule| rule.start_level).unwrap_or(Level::Observe);
            self.level = self.level.map(|level| level.min(start).min(set.from));
        }
        self
    }
}

impl<'a> Checker<'a> {
    /// Finds what governed a remit when the ledger had `size` records.
    pub fn terms(&self, remit: &Remit, size: u64) -> Result<Terms<'a>, QueryError> {
        let controls = self.view.governance().controls();
        let trial = self.trial_policy.filter(|(_, from)| size >= *from);
        let (policy, policy_index) = match (trial, controls.policy(size)) {
            (Some((trial, _)), _) => (trial, None),
            (None, Some(set)) => (self.view.policy(set)?, Some(set.index)),
            (None, None) => return Ok(Terms::default()),
        };
        let rule = policy.rule(remit);
        let level_set = controls.level(remit, size);
        let level = level_set.map(|set| set.to).or(rule.and_then(|rule| rule.start_level));
        let level = level.map(|level| rule.map_or(level, |rule| level.min(rule.ceiling())));
        Ok(Terms { guards: &policy.guards, rule, policy_index, level, level_set })
    }

    /// Finds the model that did an action: as its best-graded record says, or else as its run
    /// last said before it.
    pub fn model_of(&self, action: &Action) -> Result<Option<Model>, QueryError> {
        let names_one = |record: &&Record| !record.header.model_epoch.is_empty();
        let is_work = |record: &&Record| {
            matches!(record.header.kind(), Kind::Proposal | Kind::Command | Kind::Result)
        };
        let own = action.records.iter().filter(names_one).filter(is_work);
        if let Some(best) = own.max_by_key(|record| self.view.grade(record)) {
            return Ok(Model::stated_by(best));
        }
        let run = self.run(&action.reference)?;
        let start = action.records.first().map_or(u64::MAX, |first| first.index);
        let mut naming = run.records.iter().filter(names_one);
        let before = naming.clone().rfind(|record| record.index < start);
        Ok(before.or(naming.next()).and_then(Model::stated_by))
    }
}

impl<'a> Case<'a> {
    /// Finds what governed this action's work in a remit when the ledger had `size` records.
    pub fn terms(&self, remit: &Remit, size: u64) -> Result<Terms<'a>, QueryError> {
        let terms = self.checker.terms(remit, size)?;
        if !terms.is_tied_to_model() {
            return Ok(terms);
        }
        let model = self.checker.model_of(self.action)?.unwrap_or_default();
        Ok(terms.for_model(&model.epoch))
    }

    /// Finds what governed a command when it arrived.
    pub fn terms_of(&self, ran: &Ran) -> Result<Terms<'a>, QueryError> {
        self.terms(&ran.remit(&self.remit), ran.record.index)
    }
}
