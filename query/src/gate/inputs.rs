//! Whether an approval covers what a command depends on beyond its words.
//!
//! A plan should bind each such input by a digest, but its proposer may have left that out.

use deedbook_proto::v1::{Input, Step};

use crate::{
    findings::Case,
    model::{governance::Grade, record::Record, step},
};

/// A smaller difference between the caller's clock and the ledger's is the request's time on its way.
const TRANSIT_MICROS_MAX: u64 = 2_000_000;
/// A file's times come from a clock that lags by up to one tick of the kernel.
const FILE_CLOCK_LAG_MICROS: i64 = 10_000;

/// The inputs that an executor states for one command.
pub(super) struct Inputs<'a> {
    pub case: &'a Case<'a>,
    pub stated: &'a [Input],
    /// The time of the request, by the executor's clock.
    pub asked_at: i64,
    /// The executor's grade. A weaker party's account of what ran explains no change.
    pub grade: Grade,
}

impl Inputs<'_> {
    /// Finds a part of the command that its record leaves out, and that `planned` does not bind.
    pub fn unbound_value(&self, planned: &Step) -> Option<&str> {
        self.unbound(planned).find(|input| input.changed == 0).map(|input| input.name.as_str())
    }

    /// Finds a file that `planned` does not bind, and that has changed since `grant` was stored.
    pub fn changed_since(&self, planned: &Step, grant: &Record) -> Option<&str> {
        let offset = self.case.checker.now.saturating_sub(self.asked_at);
        let offset = if offset.unsigned_abs() > TRANSIT_MICROS_MAX { offset } else { 0 };
        let is_later = |input: &&Input| {
            input.changed.saturating_add(offset).saturating_add(FILE_CLOCK_LAG_MICROS)
                > grant.ledger_time
        };
        let files = self.unbound(planned).filter(|input| input.changed != 0);
        files.filter(is_later).find(|it| !self.is_own_work(it)).map(|input| input.name.as_str())
    }

    /// Whether `ran` is `planned` but for digests that changed through no fault of the agent's:
    /// the action's own commands changed the file, or the ledger has a new log key.
    pub fn has_outdated(&self, planned: &Step, ran: &Step) -> bool {
        let mut updated = planned.clone();
        for input in self.stated {
            if let Some(old) = updated.digests.get_mut(&input.name)
                && let Some(new) = ran.digests.get(&input.name)
                && (self.is_own_work(input) || has_other_key(old, new))
            {
                old.clone_from(new);
            }
        }
        step::carries_out(ran, &updated)
    }

    fn unbound(&self, planned: &Step) -> impl Iterator<Item = &Input> {
        self.stated.iter().filter(|input| !planned.digests.contains_key(&input.name))
    }

    /// Whether the file last changed while a command of this action ran.
    fn is_own_work(&self, input: &Input) -> bool {
        self.case.commands.iter().any(|ran| {
            let Some(result) = ran.result.filter(|_| ran.grade >= self.grade) else { return false };
            let start = ran.record.time().saturating_sub(FILE_CLOCK_LAG_MICROS);
            self.case.view.grade(result) >= self.grade
                && (start..=result.time()).contains(&input.changed)
        })
    }
}

/// Whether two digests are tags, `mac:KEY:VALUE`, under different keys.
fn has_other_key(one: &str, other: &str) -> bool {
    fn key(tag: &str) -> Option<&str> {
        Some(tag.strip_prefix("mac:")?.split_once(':')?.0)
    }
    key(one).zip(key(other)).is_some_and(|(one, other)| one != other)
}
