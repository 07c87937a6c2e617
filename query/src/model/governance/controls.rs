//! Policies, freezes and levels. Their whole history is kept, as an action is judged by its own day's.

use std::sync::{Arc, OnceLock};

use deedbook_proto::v1::{self, Header, Role};
use rpds::{HashTrieMapSync, VectorSync};

use super::{Denial, Governance, Key, denial::invalid};
use crate::{
    model::{
        level::{Level, Remit},
        policy::Policy,
    },
    touch::pattern::IdPattern,
};

#[derive(Debug)]
pub(crate) struct PolicySet {
    pub index: u64,
    pub time: i64,
    /// The text is content, which the fold does not see. The first reader parses it for all.
    pub parsed: OnceLock<Policy>,
}

#[derive(Debug)]
pub(crate) struct FreezeSet {
    pub index: u64,
    pub time: i64,
    pub body: v1::Freeze,
    pub agent: IdPattern,
    pub class: IdPattern,
    pub environment: IdPattern,
}

#[derive(Debug)]
pub(crate) struct LevelSet {
    pub index: u64,
    pub time: i64,
    pub from: Level,
    pub to: Level,
    pub model_epoch: String,
    pub change: v1::LevelChange,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Controls {
    policies: VectorSync<Arc<PolicySet>>,
    freezes: VectorSync<Arc<FreezeSet>>,
    levels: HashTrieMapSync<Remit, VectorSync<Arc<LevelSet>>>,
}

impl FreezeSet {
    pub fn covers(&self, remit: &Remit) -> bool {
        self.agent.matches(&remit.agent)
            && self.class.matches(&remit.class)
            && self.environment.matches(&remit.environment)
    }

    /// The three patterns as they were written, by which a later record replaces or lifts it.
    pub fn scope(&self) -> [&str; 3] {
        [&self.body.agent, &self.body.class, &self.body.environment]
    }
}

impl LevelSet {
    pub fn is_demotion(&self) -> bool {
        self.to < self.from
    }

    /// The first record that the change did not take into account.
    pub fn fresh_from(&self) -> u64 {
        if self.is_demotion() { self.index } else { self.change.checkpoint_size }
    }
}

impl Controls {
    /// The policy in force when the ledger had `size` records.
    pub fn policy(&self, size: u64) -> Option<&PolicySet> {
        self.policies.iter().rev().map(Arc::as_ref).find(|set| set.index < size)
    }

    /// The freezes that were not lifted at `size` records, and had not run out at `time`.
    pub fn freezes(&self, size: u64, time: i64) -> Vec<&FreezeSet> {
        let mut latest: Vec<&FreezeSet> = Vec::new();
        for set in self.freezes.iter().rev().filter(|set| set.index < size) {
            if latest.iter().all(|later| later.scope() != set.scope()) {
                latest.push(set);
            }
        }
        latest.retain(|set| set.body.frozen && !(1..=time).contains(&set.body.until));
        latest
    }

    /// Oldest first.
    pub fn level_changes(&self, remit: &Remit) -> impl DoubleEndedIterator<Item = &LevelSet> {
        self.levels.get(remit).into_iter().flatten().map(Arc::as_ref)
    }

    pub fn level(&self, remit: &Remit, size: u64) -> Option<&LevelSet> {
        self.level_changes(remit).rfind(|set| set.index < size)
    }

    /// Those whose level was ever changed, in no particular order.
    pub fn remits(&self) -> impl Iterator<Item = &Remit> {
        self.levels.keys()
    }

    /// The index and ledger time of each record that bears on a remit, in no particular order.
    pub fn changes(&self, remit: &Remit) -> impl Iterator<Item = (u64, i64)> {
        let freezes = self.freezes.iter().filter(|set| set.covers(remit));
        (self.policies.iter().map(|set| (set.index, set.time)))
            .chain(freezes.map(|set| (set.index, set.time)))
            .chain(self.level_changes(remit).map(|set| (set.index, set.time)))
    }

    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.freezes.is_empty()
    }
}

impl Governance {
    /// Whether any level was ever promoted or demoted.
    pub fn has_level_changes(&self) -> bool {
        !self.controls.levels.is_empty()
    }

    pub(super) fn set_policy(&mut self, index: u64, time: i64) {
        let set = PolicySet { index, time, parsed: OnceLock::new() };
        self.controls.policies.push_back_mut(Arc::new(set));
    }

    pub(super) fn set_freeze(
        &mut self,
        index: u64,
        time: i64,
        body: &v1::Freeze,
    ) -> Result<(), Denial> {
        let pattern = |text: &String| IdPattern::try_from(text.clone()).map_err(Denial::Invalid);
        let set = FreezeSet {
            agent: pattern(&body.agent)?,
            class: pattern(&body.class)?,
            environment: pattern(&body.environment)?,
            body: body.clone(),
            index,
            time,
        };
        let held = self.controls.freezes(index, i64::MIN);
        if !body.frozen && held.iter().all(|held| held.scope() != set.scope()) {
            return Err(Denial::Invalid(
                "no freeze has this agent, class and environment; `deedbook freezes` lists them"
                    .into(),
            ));
        }
        self.controls.freezes.push_back_mut(Arc::new(set));
        Ok(())
    }

    /// Checks what the order of records decides. Whether a gate passes is a question for a query.
    pub(super) fn set_level(
        &mut self,
        (index, time): (u64, i64),
        signer: &Key,
        header: &Header,
        change: &v1::LevelChange,
    ) -> Result<(), Denial> {
        let (Some(from), Some(to)) = (Level::numbered(change.from), Level::numbered(change.to))
        else {
            return invalid("a level change needs two known levels");
        };
        let remit = Remit::of(header);
        if remit.agent.is_empty() || from == to {
            return invalid("a level change needs an agent and two different levels");
        }
        let since = self.controls.level(&remit, index).map_or(0, |last| last.index + 1);
        if !(since..=index).contains(&change.checkpoint_size) {
            return invalid("the level has changed since the checkpoint that this change names");
        }
        if self.controls.level(&remit, index).is_some_and(|last| last.to < from) {
            return invalid("a level change cannot start above the level that was last recorded");
        }
        if to > from {
            let policy = self.controls.policy(index).map(|set| set.index);
            if from.above() != Some(to) {
                return invalid("a promotion goes up by one level");
            } else if policy != Some(change.policy_index) {
                return invalid("a promotion must name the policy that is in force");
            } else if signer.role() == Role::Ledger || self.speaks_for(signer, &remit.agent) {
                return Err(Denial::Forbidden(format!(
                    "a promotion needs a person who is independent of the agent, and `{}` is not",
                    signer.name()
                )));
            }
        }
        let model_epoch = header.model_epoch.clone();
        let change = change.clone();
        let set = Arc::new(LevelSet { index, time, from, to, model_epoch, change });
        let earlier = self.controls.levels.get(&remit).cloned().unwrap_or_default();
        self.controls.levels.insert_mut(remit, earlier.push_back(set));
        Ok(())
    }
}
