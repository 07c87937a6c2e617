//! Whether an approval covers what a command depends on beyond its words.
//!
//! A plan should bind each such input by a digest, but its proposer may have left that out.

use deedbook_proto::{
    digests::{IGNORED_ENDING, key_of_tag},
    v1::{Input, Step, Verb},
};

use crate::{
    engine::citations::Plan,
    findings::{Case, Files, Ran},
    model::{governance::Grade, step},
    time,
    touch::{
        resource,
        shell::{self, Inferred},
    },
};

/// A smaller difference between the caller's clock and the ledger's is the request's time on its way.
const TRANSIT_MICROS_MAX: u64 = 2_000_000;
/// A file's times come from a clock that lags by up to one tick of the kernel.
const FILE_CLOCK_LAG_MICROS: i64 = 10_000;
/// Ends the name under which the time of a file's last change stands for its digest.
pub(super) const UNREAD_ENDING: &str = " (last changed)";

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

    /// The files that an approver has to see: those that are not as `planned` states, and those of
    /// which it states nothing and that have changed since it was proposed.
    pub fn unplanned_files(&self, plan: &Plan, planned: &Step) -> Files {
        let mut files = step::changed_files(self.step, planned);
        for input in self.files() {
            let found = self.step.digests.get(&input.name);
            let stated = planned.digests.get(&input.name);
            let is_bound = stated.is_some() && !input.name.ends_with(IGNORED_ENDING);
            let is_as_stated = stated.is_some() && found == stated;
            if is_as_stated
                || !is_bound && (!self.is_newer_than(plan, input) || self.is_own_work(input))
            {
                continue;
            }
            match found {
                Some(_) if is_bound => {}
                Some(digest) => drop(files.insert(input.name.clone(), digest.clone())),
                // Of what cannot be read, only the time shows a further change.
                None if !is_bound || files.contains_key(&input.name) => {
                    let name = format!("{}{UNREAD_ENDING}", input.name);
                    files.insert(name, time::timestamp(input.changed).to_string());
                }
                None => {}
            }
        }
        files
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

    /// Whether an input has changed since a plan was first proposed. Its age at the grant would not
    /// do, as it may be swapped while the approver reads.
    fn is_newer_than(&self, plan: &Plan, input: &Input) -> bool {
        let first = plan.proposals.first().map_or(plan.record, |(record, _)| *record);
        let offset = self.case.checker.now.saturating_sub(self.asked_at);
        let offset = if offset.unsigned_abs() > TRANSIT_MICROS_MAX { offset } else { 0 };
        input.changed.saturating_add(offset) > first.ledger_time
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

/// Whether a command's text says that it gives the one file that `name` spells its content.
fn writes(ran: &Ran, name: &str, folder: &str) -> bool {
    let Some(step) = ran.step() else { return false };
    // Another match of a pattern may have been changed by anyone.
    if name.contains(['*', '?', '[', '…']) {
        return false;
    }
    let text = step::identity(step);
    let is_replaced = redirects_to(&text.replace(">>", " "), name);
    if name.contains('$') && is_replaced {
        return true;
    }
    let uri = resource::normalise(name, folder);
    // The ledger does not know the folder that a variable holds.
    let ending = name.find('/').filter(|_| name.starts_with('$')).map(|slash| &name[slash..]);
    let is_named = |written: &str| written == uri || ending.is_some_and(|it| written.ends_with(it));
    let is_stated = step.digests.keys().any(|it| resource::normalise(it, &step.cwd) == uri);
    let was_checked = is_stated && ran.permit.is_some();
    // These keep what the file held, which the approval of their own step need not have covered.
    let keeps_content = |words: &[String]| match words.first().map_or("", String::as_str) {
        ">" => text.contains(">>") && !is_replaced,
        "tee" => words.iter().any(|word| word.starts_with('-') && word.contains('a')),
        program => ["chgrp", "chmod", "chown", "touch", "truncate"].contains(&program),
    };
    let is_written =
        |it: &Inferred| is_named(&it.uri) && !matches!(it.verb, Verb::Read | Verb::Execute);
    let calls = shell::read_with_calls(step, &step.cwd).calls;
    let mut writers = calls.iter().filter(|call| call.resources.iter().any(is_written));
    writers.any(|call| was_checked || !keeps_content(&call.words))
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
