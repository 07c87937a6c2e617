//! Whether an approval covers what a command depends on beyond its words.
//!
//! A plan should bind each such input by a digest, but its proposer may have left that out.

use deedbook_proto::{
    digests::{IGNORED_ENDING, key_of_tag},
    v1::{Input, Step, Verb},
};

use crate::{
    engine::citations::Plan,
    error::QueryError,
    findings::{Case, Decision, Files, Ran},
    model::{governance::Grade, record::Record, step},
    touch::{resource, shell},
};

/// A smaller difference between the caller's clock and the ledger's is the request's time on its way.
const TRANSIT_MICROS_MAX: u64 = 2_000_000;
/// A file's times come from a clock that lags by up to one tick of the kernel.
const FILE_CLOCK_LAG_MICROS: i64 = 10_000;

/// The inputs that an executor states for one command.
pub(super) struct Inputs<'a> {
    pub case: &'a Case<'a>,
    /// The command that it asks about.
    pub step: &'a Step,
    pub stated: &'a [Input],
    /// The time of the request, by the executor's clock.
    pub asked_at: i64,
    /// The executor's grade. A weaker party's account of what ran explains no change.
    pub grade: Grade,
}

impl Inputs<'_> {
    /// Finds a part of the command that its record leaves out, and that `planned` does not bind.
    pub fn unbound_value(&self, planned: &Step) -> Option<&str> {
        let mut values = self.stated.iter().filter(|input| input.changed == 0);
        values.find(|it| !planned.digests.contains_key(&it.name)).map(|it| it.name.as_str())
    }

    /// The files that are not as `planned` states, with those of which it states nothing.
    pub fn unplanned_files(&self, plan: &Plan, planned: &Step) -> Files {
        let mut files = step::changed_files(self.step, planned);
        for input in self.files().filter(|input| !self.is_ignored_and_unchanged(input, plan)) {
            let found = self.step.digests.get(&input.name);
            if found != planned.digests.get(&input.name) {
                let digest = found.map_or(step::NO_DIGEST, String::as_str);
                files.insert(input.name.clone(), digest.to_owned());
            }
        }
        files
    }

    /// Finds a file that `grant` does not cover as it is now.
    pub fn uncovered_file(
        &self,
        plan: &Plan,
        planned: &Step,
        grant: &Decision,
    ) -> Result<Option<String>, QueryError> {
        let unplanned = self.unplanned_files(plan, planned);
        let is_bound =
            |name: &String| planned.digests.contains_key(name) || name.ends_with(IGNORED_ENDING);
        if unplanned.keys().any(is_bound) {
            let accepted = self.case.accepted_files(plan, grant)?;
            let mut bound = unplanned.iter().filter(|(name, _)| is_bound(name));
            if let Some((name, _)) = bound.find(|(name, now)| accepted.get(*name) != Some(*now)) {
                return Ok(Some(name.clone()));
            }
        }
        let reported = self.case.reported_files(plan, grant.record.index)?;
        let reported = reported.map(|(_, files)| files).unwrap_or_default();
        let is_covered = |input: &Input| match self.step.digests.get(&input.name) {
            Some(_) if is_bound(&input.name) => true,
            None if input.name.ends_with(IGNORED_ENDING) => {
                self.is_ignored_and_unchanged(input, plan)
            }
            Some(now) if reported.get(&input.name) == Some(now) => true,
            _ => !self.is_newer(input, grant.record) || self.is_own_work(input),
        };
        Ok(self.files().find(|input| !is_covered(input)).map(|input| input.name.clone()))
    }

    /// Whether the command is `planned` but for tags, as the ledger has a new log key.
    pub fn has_outdated(&self, planned: &Step) -> bool {
        let mut updated = planned.clone();
        for (name, old) in &mut updated.digests {
            if let Some(new) = self.step.digests.get(name).filter(|new| has_other_key(old, new)) {
                old.clone_from(new);
            }
        }
        step::carries_out_with_any_files(self.step, &updated)
    }

    fn files(&self) -> impl Iterator<Item = &Input> {
        self.stated.iter().filter(|input| input.changed != 0)
    }

    /// Whether an input is what git ignores in a folder, and is older than the plan. Its age at the
    /// grant would not do, as it may be swapped while the approver reads.
    fn is_ignored_and_unchanged(&self, input: &Input, plan: &Plan) -> bool {
        let first = plan.proposals.first().map_or(plan.record, |(record, _)| *record);
        input.name.ends_with(IGNORED_ENDING) && !self.is_newer(input, first)
    }

    fn is_newer(&self, input: &Input, record: &Record) -> bool {
        let offset = self.case.checker.now.saturating_sub(self.asked_at);
        let offset = if offset.unsigned_abs() > TRANSIT_MICROS_MAX { offset } else { 0 };
        input.changed.saturating_add(offset).saturating_add(FILE_CLOCK_LAG_MICROS)
            > record.ledger_time
    }

    /// Whether the file last changed during a command of this action whose text says that it
    /// writes the file. The time alone would excuse anyone's edit.
    fn is_own_work(&self, input: &Input) -> bool {
        self.case.commands.iter().any(|ran| {
            let Some(result) = ran.result.filter(|_| ran.grade >= self.grade) else { return false };
            let start = ran.record.time().saturating_sub(FILE_CLOCK_LAG_MICROS);
            self.case.view.grade(result) >= self.grade
                && (start..=result.time()).contains(&input.changed)
                && writes(ran, &input.name, &self.step.cwd)
        })
    }
}

/// Whether a command's text says that it writes the one file that `name` spells.
fn writes(ran: &Ran, name: &str, folder: &str) -> bool {
    let Some(step) = ran.step() else { return false };
    // Another match of a pattern may have been changed by anyone.
    if name.contains(['*', '?', '[', '…']) {
        return false;
    }
    if name.contains('$') && redirects_to(&step::identity(step), name) {
        return true;
    }
    let uri = resource::normalise(name, folder);
    // The ledger does not know the folder that a variable holds.
    let ending = name.find('/').filter(|_| name.starts_with('$')).map(|slash| &name[slash..]);
    let is_named = |written: &str| written == uri || ending.is_some_and(|it| written.ends_with(it));
    let touched = shell::read(step, &step.cwd).resources;
    touched.iter().any(|it| is_named(&it.uri) && !matches!(it.verb, Verb::Read | Verb::Execute))
}

/// Whether a script sends output to the word `name`, however it quotes it.
fn redirects_to(script: &str, name: &str) -> bool {
    let plain = |text: &str| text.replace("$(pwd)", "$PWD").replace(['"', '{', '}'], "");
    let name = plain(name);
    let is_target = |rest: &str| rest.trim_start().split([' ', ';', '\n']).next() == Some(&name);
    plain(script).split('>').skip(1).any(is_target)
}

/// Whether two digests are tags under different keys.
fn has_other_key(one: &str, other: &str) -> bool {
    key_of_tag(one).zip(key_of_tag(other)).is_some_and(|(one, other)| one != other)
}
