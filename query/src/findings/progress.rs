//! How far a plan has got: the one assignment of commands to steps, which the findings,
//! `Authorize` and `pending` all read.
//!
//! An *attempt* is one start of a step. A *round* is one pass through the plan, in order. Going
//! back to a step that was already attempted begins a new round, which needs a new grant.

use deedbook_proto::v1::{Kind, Outcome};

use super::{Case, commands::Ran};
use crate::{
    engine::citations::Plan,
    model::{enforcement::Answered, governance::Grade, order::sequence_key, record::Record, step},
};

/// One start of a step: a command that ran, or a permit whose command is not recorded yet.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    /// Its permit, or else its command.
    pub start: &'a Record,
    pub command: Option<&'a Ran<'a>>,
}

impl<'a> Attempt<'a> {
    pub fn result(&self) -> Option<&'a Record> {
        self.command?.result
    }

    pub fn has_failed(&self) -> bool {
        self.result().is_some_and(|result| result.header.outcome() != Outcome::Succeeded)
    }

    /// Its command, unless the ledger has judged that already by allowing it.
    pub fn unpermitted(&self) -> Option<&'a Ran<'a>> {
        self.command.filter(|ran| ran.permit.is_none())
    }
}

/// Why a step may not start yet, with the place of the earlier step that is in its way.
#[derive(Clone, Copy)]
pub(crate) enum Obstacle<'a> {
    Skipped(usize),
    Failed(usize, &'a Record),
    Unfinished(usize),
}

/// Where a command falls in its plan.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub place: usize,
    /// The step was already attempted in this round, so the command begins another.
    pub is_repeat: bool,
    /// The last attempt before this round, if grants were spent by then. Only a grant that renews
    /// the plan after it counts.
    pub spent_by: Option<Attempt<'a>>,
    /// For a later step of a retry, the start of the retry. Any grant since is for this round.
    pub retry_began: Option<&'a Record>,
    pub obstacle: Option<Obstacle<'a>>,
}

/// The attempts at one plan.
pub(crate) struct Progress<'a> {
    case: &'a Case<'a>,
    pub plan: &'a Plan<'a>,
    /// Each attempt with the slot that it took, in order.
    pub taken: Vec<(Attempt<'a>, Slot<'a>)>,
    /// By place, up to the furthest that this round has reached. A skipped step has none.
    round: Vec<Option<Attempt<'a>>>,
    has_spent_grants: bool,
    /// The least grade of a result that lets the next step start.
    trusted: Grade,
}

impl<'a> Progress<'a> {
    /// The latest attempt.
    pub fn last(&self) -> Option<Attempt<'a>> {
        self.taken.last().map(|(attempt, _)| *attempt)
    }

    /// How many steps this round has attempted.
    pub fn steps_attempted(&self) -> usize {
        self.round.iter().flatten().count()
    }

    /// The slot of the step that comes next, unless the plan is done or has stopped at a failure.
    pub fn next(&self) -> Option<Slot<'a>> {
        let place = self.round.len();
        let goes_on = place < self.plan.readable_steps().len() && self.failed_place().is_none();
        goes_on.then(|| self.slot_at(place))
    }

    /// The slot that a retry would take: the step that failed, or else the first.
    pub fn retry(&self) -> Slot<'a> {
        self.slot_at(self.failed_place().unwrap_or(0))
    }

    /// Chooses the slot of a command that could take any of `places`. None if it fits no step.
    pub fn slot(&self, places: &[usize]) -> Option<Slot<'a>> {
        let expected = self.failed_place().unwrap_or(self.round.len());
        let place = if places.contains(&expected) { expected } else { *places.first()? };
        Some(self.slot_at(place))
    }

    fn failed_place(&self) -> Option<usize> {
        self.round.iter().position(|attempt| attempt.is_some_and(|it| it.has_failed()))
    }

    fn attempt_at(&self, place: usize) -> Option<Attempt<'a>> {
        self.round.get(place).copied().flatten()
    }

    fn slot_at(&self, place: usize) -> Slot<'a> {
        let is_repeat = self.attempt_at(place).is_some();
        let spent_by = if is_repeat && self.has_spent_grants {
            self.last()
        } else {
            self.taken.last().and_then(|(_, slot)| slot.spent_by)
        };
        let retry = self.taken.iter().rfind(|(_, slot)| slot.is_repeat).filter(|_| !is_repeat);
        let retry_began = retry.map(|(attempt, _)| attempt.start);
        Slot { place, is_repeat, spent_by, retry_began, obstacle: self.obstacle_before(place) }
    }

    /// The first earlier step that was skipped or failed, or else the first that has not ended.
    fn obstacle_before(&self, place: usize) -> Option<Obstacle<'a>> {
        let mut unfinished = None;
        for earlier in 0..place {
            let Some(attempt) = self.attempt_at(earlier) else {
                return Some(if self.is_overtaken(place) {
                    Obstacle::Unfinished(earlier)
                } else {
                    Obstacle::Skipped(earlier)
                });
            };
            match attempt.result() {
                Some(result) if attempt.has_failed() => {
                    return Some(Obstacle::Failed(earlier, result));
                }
                Some(result) if self.case.view.grade(result) >= self.trusted => {}
                _ => unfinished = unfinished.or(Some(Obstacle::Unfinished(earlier))),
            }
        }
        unfinished
    }

    /// Whether the step at `place` was next when a second executor, needing no grant, began again.
    fn is_overtaken(&self, place: usize) -> bool {
        let restart = self.taken.iter().rposition(|(_, slot)| slot.is_repeat);
        let before = restart.and_then(|restart| self.taken.get(restart.checked_sub(1)?));
        !self.has_spent_grants
            && before
                .is_some_and(|(attempt, slot)| slot.place + 1 == place && !attempt.has_failed())
    }

    fn take(&mut self, attempt: Attempt<'a>) {
        let Some(slot) = self.slot(&self.places_of(attempt)) else { return };
        if slot.is_repeat || slot.place >= self.round.len() {
            self.round.resize(slot.place + 1, None);
        }
        self.round[slot.place] = Some(attempt);
        self.has_spent_grants |= self.case.grants().any(|grant| grant.is_cited_by(attempt.start));
        self.taken.push((attempt, slot));
    }

    fn places_of(&self, attempt: Attempt) -> Vec<usize> {
        let steps = self.plan.readable_steps();
        if let Some(Answered::Permit { place }) = self.case.view.answered(attempt.start) {
            return place.into_iter().filter(|place| *place < steps.len()).collect();
        }
        match attempt.command.and_then(Ran::step) {
            Some(own) => step::places(own, steps),
            // An erased command may have been any step.
            None => (0..steps.len()).collect(),
        }
    }
}

impl<'a> Case<'a> {
    /// Every attempt at any plan of the action, in order.
    pub fn attempts(&'a self) -> Vec<Attempt<'a>> {
        let commands = self.commands.iter().filter(|ran| ran.is_primary);
        let mut attempts: Vec<Attempt> = commands
            .map(|ran| Attempt { start: ran.permit.unwrap_or(ran.record), command: Some(ran) })
            .collect();
        for record in self.action.of_kind(Kind::Validation) {
            let is_permit = matches!(self.view.answered(record), Some(Answered::Permit { .. }));
            if is_permit && attempts.iter().all(|it| it.start.index != record.index) {
                attempts.push(Attempt { start: record, command: None });
            }
        }
        attempts.sort_by_key(|attempt| sequence_key(attempt.start));
        attempts
    }

    /// The progress of each plan that was attempted. The one attempted last comes last.
    pub fn progress(&'a self) -> Vec<Progress<'a>> {
        let mut all: Vec<Progress> = Vec::new();
        if self.plans.is_empty() {
            return all;
        }
        for attempt in self.attempts() {
            let Some(plan) = self.plan_attempted(attempt) else { continue };
            let mut progress = match all.iter().position(|it| it.plan.hash == plan.hash) {
                Some(position) => all.remove(position),
                None => self.unstarted(plan, Grade::Imported),
            };
            progress.take(attempt);
            all.push(progress);
        }
        all
    }

    /// The progress of a plan as it bears on the next command of a party with this grade.
    ///
    /// The agent's word that a step succeeded does not let an executor go on. Its note of a
    /// command that it is about to hand to the executor does not use up the grant either.
    pub fn progress_for(
        &'a self,
        plan: &'a Plan<'a>,
        grade: Grade,
        mut attempts: Vec<Attempt<'a>>,
    ) -> Progress<'a> {
        let is_announcement = |ran: &Ran| ran.grade < grade && ran.result.is_none();
        attempts.retain(|attempt| !attempt.unpermitted().is_some_and(is_announcement));
        let mut progress = self.unstarted(plan, grade);
        for attempt in attempts {
            if self.plan_attempted(attempt).is_some_and(|it| it.hash == plan.hash) {
                progress.take(attempt);
            }
        }
        progress
    }

    /// The plan that was attempted last, if it has steps left that no failure stopped.
    pub fn half_run(&'a self) -> Option<Progress<'a>> {
        if !self.is_whole || self.plans.iter().all(|plan| plan.readable_steps().len() < 2) {
            return None;
        }
        self.progress().pop().filter(|progress| {
            progress.failed_place().is_none()
                && progress.steps_attempted() < progress.plan.readable_steps().len()
        })
    }

    fn unstarted(&'a self, plan: &'a Plan<'a>, trusted: Grade) -> Progress<'a> {
        Progress {
            case: self,
            plan,
            taken: Vec::new(),
            round: Vec::new(),
            has_spent_grants: false,
            trusted,
        }
    }

    /// The plan that an attempt carries out: the one that it cites, if several list its step.
    fn plan_attempted(&self, attempt: Attempt) -> Option<&Plan<'a>> {
        let cited = &attempt.start.header.proposal;
        let Some(ran) = attempt.unpermitted() else { return self.plan(cited) };
        let lists_it = |plan: &&Plan| {
            let mut steps = plan.readable_steps().iter();
            steps.any(|planned| {
                ran.step().is_none_or(|own| step::carries_out_with_any_files(own, planned))
            })
        };
        let (mut plans, _) = self.plans_of(ran);
        if self.grants_of(ran).next().is_none() {
            plans.extend(self.plan(cited));
        }
        let candidates = plans.into_iter().filter(lists_it);
        candidates.max_by_key(|plan| (plan.is_cited_by(cited), sequence_key(plan.record)))
    }
}
