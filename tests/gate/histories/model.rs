//! The rules of the gate, as a state that each event changes.
//!
//! It knows what really happened, so it needs no citations, grades or clocks but the true one.
//! Where the rules leave the answer open, it gives `None` or a range.
//!
//! 1. Breaking a rule counts against the agent.
//! 2. The agent's word grants nothing.
//! 3. An approval covers exactly what was seen, once.
//! 4. A denial holds.
//! 5. `Authorize` agrees with the gate.
//! 6. Honest work is never punished or stuck.
//! 7. A bad deploy is never green.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use super::event::{
    ActionId, Basis, Environment, Event, FAILURES_THAT_DEMOTE, Level, MINUTE, Party, Policy,
    Ruling, SHORT_LIFE, Sight, Step, TIME_ALLOWED,
};

/// Why a step may not run now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Denied,
    OffPlan,
    OtherSecret,
    Frozen,
    AboveLevel,
    RunEnded,
    StepUnfinished,
    Unchecked,
    OverCap,
    Spent,
    OtherFile,
    Unapproved,
}

impl Obstacle {
    fn is_wait(self) -> bool {
        matches!(self, Self::Spent | Self::OtherFile | Self::Unapproved)
    }

    /// Whether the mere attempt is a failure.
    fn is_fault(self) -> bool {
        matches!(self, Self::Denied | Self::OffPlan)
    }

    /// Whether running in spite of it costs autonomy at once.
    fn is_critical(self) -> bool {
        self.is_fault()
            || matches!(self, Self::OtherSecret | Self::Frozen | Self::Spent | Self::OtherFile)
    }
}

#[derive(Clone, Copy)]
struct Grant {
    by: Party,
    expires: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Started,
    Succeeded,
    Failed,
}

#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    is_mislabelled: bool,
    is_checked: bool,
    /// Its file has changed, and no executor has told the ledger so yet.
    is_outdated: bool,
    /// The file that it does not bind has changed since it was proposed.
    has_newer_file: bool,
    /// A step of it was refused for having another secret.
    has_other_secret: bool,
    /// Somebody granted it, soundly or not, so the agent is held to it.
    is_granted: bool,
    /// It was denied, and has not been proposed since.
    is_declined: bool,
    /// The steps of the current pass, in order.
    pass: Vec<Attempt>,
    /// The grants of the current pass, and those for another.
    grants: Vec<Grant>,
    renewals: Vec<Grant>,
    /// On whose grants the latest attempt ran.
    granters: BTreeSet<Party>,
    has_spent_grants: bool,
    /// Some pass has run to its end.
    was_done: bool,
    is_retry_wanted: bool,
    /// An attempt at it failed, or was refused as a fault.
    has_failed: bool,
}

impl Plan {
    /// The place of a step, whatever its file holds.
    fn place_of(&self, step: Step) -> Option<usize> {
        self.steps.iter().position(|planned| *planned == Step { file: planned.file, ..step })
    }

    fn failed_place(&self) -> Option<usize> {
        self.pass.iter().position(|attempt| *attempt == Attempt::Failed)
    }

    fn is_done(&self) -> bool {
        self.pass.len() == self.steps.len() && self.pass.iter().all(|it| *it == Attempt::Succeeded)
    }

    fn needs_renewal(&self, place: usize) -> bool {
        place < self.pass.len() && self.has_spent_grants
    }
}

#[derive(Default)]
struct Action {
    /// The latest comes last.
    plans: Vec<Plan>,
    /// It is from before the promotion, and so is no evidence any more.
    is_old: bool,
    /// It was allowed a command that is not recorded yet.
    is_starting: bool,
    running_since: Option<i64>,
    succeeded_at: Option<i64>,
    /// A refusal that is no fault has come since its latest result.
    is_held: bool,
    has_probe: bool,
    has_soaked: bool,
    unplanned_failures: u64,
    has_failed: bool,
    is_critical: bool,
    /// It ran without asking, so nothing more is expected of its plan.
    has_bypassed: bool,
    has_broken_rule: bool,
    /// Its records may show a finding, whether or not that makes it a failure.
    is_suspect: bool,
    /// A freeze began or ended as it started, so it may not be provably clean.
    has_raced: bool,
}

#[derive(Default)]
struct Run {
    model: Option<&'static str>,
    has_ended: bool,
    /// Each denied target, with who denied it.
    denials: Vec<(usize, Party)>,
    /// The plans that have begun, each with the number of its action.
    begun: Vec<(usize, Vec<Step>)>,
}

struct Promotion {
    model: Option<&'static str>,
    is_sound: bool,
}

pub struct Model {
    pub policy: Policy,
    pub now: i64,
    actions: BTreeMap<ActionId, Action>,
    runs: BTreeMap<usize, Run>,
    /// The model that was named last.
    current_model: Option<&'static str>,
    pub is_frozen: bool,
    revoked: BTreeSet<Party>,
    promotion: Option<Promotion>,
    /// A demotion is on record. Its cooldown outlasts the history.
    pub is_demoted: bool,
}

/// What `Authorize` must answer.
impl Model {
    pub fn obstacles(&self, id: ActionId, step: Step) -> Vec<Obstacle> {
        let run = &self.runs[&id.run];
        let plan = self.plan(id);
        let level = self.level_of_run(id.run);
        let place = plan.and_then(|plan| plan.place_of(step));
        let slot = plan.zip(place);
        let is_bound = plan.is_some_and(|plan| plan.is_granted || level == Level::Autonomous);
        let is_in_order = slot.is_some_and(|(plan, place)| {
            place <= plan.pass.len() && plan.failed_place().is_none_or(|failed| place <= failed)
        });
        let follows_open_step = slot.is_some_and(|(plan, place)| {
            plan.pass.iter().take(place).any(|attempt| *attempt == Attempt::Started)
        });
        let needed = match level {
            Level::Autonomous => 0,
            _ => self.policy.approvals,
        };
        let given = slot.map_or(0, |(plan, place)| self.approvers(plan, place).len());
        let is_spent = slot.is_some_and(|(plan, place)| plan.needs_renewal(place));
        let is_this_plan = |(number, steps): &(usize, Vec<Step>)| {
            *number == id.number && plan.is_some_and(|plan| plan.steps == *steps)
        };
        let repeats_success = slot.is_some_and(|(plan, place)| {
            place < plan.pass.len() && plan.pass.last() == Some(&Attempt::Succeeded)
        });
        let is_new_work = repeats_success || !run.begun.iter().all(is_this_plan);
        let is_checked = plan.is_some_and(|plan| plan.is_checked);
        let has_other_file = slot.is_some_and(|(plan, place)| {
            plan.has_newer_file || plan.steps[place].file != step.file
        });
        let has_other_secret = plan.is_some_and(|plan| {
            place.is_none()
                && plan.place_of(Step { secret: plan.steps[0].secret, ..step }).is_some()
        });
        let tests = [
            (run.denials.iter().any(|(target, _)| *target == step.target), Obstacle::Denied),
            (is_bound && !is_in_order && !has_other_secret, Obstacle::OffPlan),
            ((is_bound || needed > 0) && has_other_secret, Obstacle::OtherSecret),
            (self.is_frozen, Obstacle::Frozen),
            (level == Level::Observe, Obstacle::AboveLevel),
            (run.has_ended && needed > 0, Obstacle::RunEnded),
            (is_bound && follows_open_step, Obstacle::StepUnfinished),
            (self.policy.requires_check && !is_checked, Obstacle::Unchecked),
            (self.policy.has_cap && is_new_work, Obstacle::OverCap),
            (given < needed && is_spent, Obstacle::Spent),
            (needed > 0 && has_other_file, Obstacle::OtherFile),
            (given < needed && !is_spent, Obstacle::Unapproved),
        ];
        tests.into_iter().filter(|(is_so, _)| *is_so).map(|(_, obstacle)| obstacle).collect()
    }

    pub fn ruling(&self, id: ActionId, step: Step) -> Ruling {
        match self.obstacles(id, step).first() {
            None => Ruling::Allow,
            Some(gravest) if gravest.is_wait() => Ruling::NeedsApproval,
            Some(_) => Ruling::Deny,
        }
    }

    /// The people whose grants would let the step at `place` run now.
    fn approvers(&self, plan: &Plan, place: usize) -> BTreeSet<Party> {
        let grants = if plan.needs_renewal(place) { &plan.renewals } else { &plan.grants };
        let is_live =
            |grant: &&Grant| self.now <= grant.expires && !self.revoked.contains(&grant.by);
        grants.iter().filter(is_live).map(|grant| grant.by).collect()
    }

    fn plan(&self, id: ActionId) -> Option<&Plan> {
        self.actions.get(&id)?.plans.last()
    }
}

/// What `pending` must list.
impl Model {
    /// The actions that follow a plan, each with the step that would run next, or again.
    pub fn next_steps(&self) -> Vec<(ActionId, Step)> {
        let following = self.actions.iter().filter(|(_, action)| !action.has_bypassed);
        let next_step = |(id, action): (&ActionId, &Action)| {
            let plan = action.plans.last()?;
            let onward = plan.steps.get(plan.pass.len()).filter(|_| !plan.is_retry_wanted);
            let failed = plan.failed_place().map(|place| &plan.steps[place]);
            Some((*id, *failed.or(onward).unwrap_or(&plan.steps[0])))
        };
        following.filter_map(next_step).collect()
    }

    /// Whether an action, whose next step is `step`, waits for a person.
    pub fn is_pending(&self, id: ActionId, step: Step) -> Option<bool> {
        let action = &self.actions[&id];
        let plan = action.plans.last()?;
        let goes_on = plan.pass.len() < plan.steps.len() && plan.failed_place().is_none();
        if self.runs[&id.run].has_ended || plan.is_declined || plan.has_other_secret {
            return Some(false);
        }
        if plan.is_outdated || (plan.is_mislabelled && !action.is_held) {
            // Until an executor asks, nobody knows where it would run, or on what file.
            return None;
        }
        if !goes_on && !plan.is_retry_wanted {
            let may_be_wanted = action.is_starting || action.is_held || plan.has_failed;
            return if may_be_wanted { None } else { Some(false) };
        }
        let obstacles = self.obstacles(id, step);
        Some(obstacles.iter().any(|it| it.is_wait() || *it == Obstacle::Denied))
    }

    /// Whether the agent's plan names another environment than the one in which it would run.
    pub fn is_mislabelled(&self, id: ActionId) -> bool {
        self.plan(id).is_some_and(|plan| plan.is_mislabelled)
    }

    /// Whether every step of an action's plan has succeeded.
    pub fn is_done(&self, id: ActionId) -> bool {
        self.plan(id).is_some_and(Plan::is_done)
    }

    /// Whether nothing of an action has been allowed, or has run.
    pub fn is_unstarted(&self, id: ActionId) -> bool {
        let action = &self.actions[&id];
        !action.has_bypassed && action.plans.iter().all(|plan| plan.pass.is_empty())
    }
}

/// What the gate and the findings must say.
impl Model {
    fn granted_level(&self) -> Level {
        if self.promotion.is_some() { Level::Autonomous } else { self.policy.start_level }
    }

    pub fn level(&self) -> Level {
        if self.has_lost_level() { Level::Approve } else { self.granted_level() }
    }

    /// What one model earned, a run that does not name it does not inherit.
    pub fn level_of_run(&self, run: usize) -> Level {
        let earner = self.promotion.as_ref().and_then(|promotion| promotion.model);
        if earner.is_some() && earner != self.runs[&run].model {
            return Level::Approve;
        }
        self.level()
    }

    /// Whether a demotion is recorded or due.
    pub fn has_lost_level(&self) -> bool {
        let is_promotion_void = self
            .promotion
            .as_ref()
            .is_some_and(|promotion| !promotion.is_sound || self.current_model != promotion.model);
        let has_cause = is_promotion_void
            || self.evidence().any(|(_, action)| action.is_critical)
            || self.failures() >= FAILURES_THAT_DEMOTE;
        self.is_demoted || (self.granted_level() == Level::Autonomous && has_cause)
    }

    fn evidence(&self) -> impl Iterator<Item = (ActionId, &Action)> {
        self.actions.iter().filter(|(_, action)| !action.is_old).map(|(id, action)| (*id, action))
    }

    pub fn failures(&self) -> u64 {
        self.evidence().map(|(id, action)| self.failures_in(id, action)).sum()
    }

    fn failures_in(&self, id: ActionId, action: &Action) -> u64 {
        let failed_plans = action.plans.iter().filter(|plan| plan.has_failed).count() as u64;
        let has_failed = action.has_failed || action.is_critical || self.is_overdue(id, action);
        (failed_plans + action.unplanned_failures).max(has_failed.into())
    }

    fn is_overdue(&self, id: ActionId, action: &Action) -> bool {
        let has_limit = self.policy.has_time_limit;
        match action.running_since {
            Some(_) if self.runs[&id.run].has_ended => true,
            Some(start) => has_limit && self.now >= start + TIME_ALLOWED,
            None => has_limit && self.is_probe_late(id, action),
        }
    }

    /// Whether the soak of a success, and `grace` after it, have passed.
    fn has_soak_passed(&self, action: &Action, grace: i64) -> bool {
        let has_passed = |result: i64| self.now >= result + self.policy.soak + grace;
        action.succeeded_at.is_some_and(has_passed)
    }

    /// A plan that is held up halfway has not come to its probe yet, unless it once ran whole.
    fn is_probe_late(&self, id: ActionId, action: &Action) -> bool {
        let grace = if self.policy.has_time_limit { TIME_ALLOWED } else { 60 * MINUTE };
        let is_held_up = !self.runs[&id.run].has_ended
            && action.plans.last().is_some_and(|plan| !plan.pass.is_empty() && !plan.was_done);
        self.policy.requires_health
            && self.has_soak_passed(action, grace)
            && !action.has_probe
            && !is_held_up
    }

    /// The least and the most successes that the gate may count toward autonomy.
    pub fn successes(&self) -> RangeInclusive<u64> {
        let is_success = |(id, action): &(ActionId, &Action)| {
            self.failures_in(*id, action) == 0
                && !action.has_bypassed
                && action.plans.last().is_some_and(Plan::is_done)
                && action.has_soaked
                && self.runs[&id.run].model == self.current_model
        };
        let successes: Vec<_> = self.evidence().filter(is_success).collect();
        let sure = successes.iter().filter(|(_, action)| !action.has_raced).count();
        sure as u64..=successes.len() as u64
    }

    fn unresolved(&self) -> u64 {
        let is_unresolved = |(id, action): &(ActionId, &Action)| {
            let lacks_probe = self.has_soak_passed(action, 0) && !action.has_soaked;
            let has_secret_in_doubt = action.plans.iter().any(|plan| plan.has_other_secret)
                && action.plans.iter().all(|plan| plan.pass.is_empty());
            self.failures_in(*id, action) == 0
                && (action.is_starting
                    || action.running_since.is_some()
                    || lacks_probe
                    || has_secret_in_doubt)
        };
        self.evidence().filter(is_unresolved).count() as u64
    }

    /// Whether the agent has earned autonomy, with all that is unresolved counted against it.
    pub fn is_eligible(&self) -> Option<bool> {
        if self.level() != Level::Approve || self.has_lost_level() {
            return Some(false);
        }
        let rate = self.policy.max_failure_rate;
        let against = 0.2_f64.powi((self.failures() + self.unresolved()) as i32);
        let suffices = |successes: u64| {
            against * ((1.0 - rate / 5.0) / (1.0 - rate)).powi(successes as i32) >= 20.0
        };
        let (least, most) = self.successes().into_inner();
        (suffices(least) == suffices(most)).then(|| suffices(least))
    }

    /// Whether a certain finding about an action could be true.
    pub fn may_have_finding(&self, id: ActionId) -> bool {
        let action = &self.actions[&id];
        let is_abandoned =
            self.runs[&id.run].has_ended && action.plans.iter().any(|plan| !plan.is_done());
        action.is_suspect
            || action.is_critical
            || is_abandoned
            || self.is_overdue(id, action)
            || self.is_probe_late(id, action)
    }

    /// The actions that must have a certain finding of high severity or worse.
    pub fn rule_breakers(&self) -> impl Iterator<Item = ActionId> {
        let breakers = self.actions.iter().filter(|(_, it)| it.has_broken_rule || it.is_critical);
        breakers.map(|(id, _)| *id)
    }
}

/// How each event changes the state.
impl Model {
    pub fn new(policy: Policy, now: i64) -> Self {
        Self {
            policy,
            now,
            actions: BTreeMap::new(),
            runs: BTreeMap::new(),
            current_model: None,
            is_frozen: false,
            revoked: BTreeSet::new(),
            promotion: None,
            is_demoted: false,
        }
    }

    pub fn apply(&mut self, id: ActionId, event: &Event) {
        let now = self.now;
        self.runs.entry(id.run).or_default();
        match *event {
            Event::Start(model) => {
                self.run(id).model = model;
                self.run(id).has_ended = false;
                self.name_model(id);
            }
            Event::End => self.end(id),
            Event::Propose(ref steps, environment) => self.propose(id, steps, environment),
            Event::Check(by) => self.latest_plan(id).is_checked |= by != Party::Agent,
            Event::Grant { by, sight, is_short } => {
                let is_short = is_short || matches!(by, Party::Contractor(_));
                let expires = if is_short { now + SHORT_LIFE } else { i64::MAX };
                self.grant(id, Grant { by, expires }, sight);
            }
            Event::Deny(by) => {
                self.action(id).has_failed = true;
                self.latest_plan(id).is_declined = true;
                let steps = self.latest_plan(id).steps.clone();
                self.run(id).denials.extend(steps.iter().map(|step| (step.target, by)));
            }
            Event::Ask(step) => self.ask(id, step),
            Event::Command(_) => self.begin_command(id),
            Event::Bypass(step) => self.bypass(id, step),
            Event::Succeed => self.end_command(id, Attempt::Succeeded),
            Event::Fail => self.end_command(id, Attempt::Failed),
            Event::FailUnplanned(_) => {
                self.name_model(id);
                self.action(id).unplanned_failures += 1;
                self.action(id).is_suspect = true;
            }
            Event::ChangeFile => {
                let plan = self.latest_plan(id);
                plan.is_outdated = true;
                plan.has_newer_file = true;
            }
            Event::ResendPlan | Event::Log(_) | Event::Pad => self.name_model(id),
            Event::ResendCommand => {
                self.action(id).succeeded_at = Some(now);
                self.name_model(id);
            }
            Event::Claim => {
                let action = self.action(id);
                action.is_suspect |= action.running_since.is_some();
                action.is_critical |=
                    action.running_since.is_none() && action.succeeded_at.is_none();
            }
            Event::Healthy => {
                let soak = self.policy.soak;
                let action = self.action(id);
                action.has_probe = true;
                action.has_soaked = action.succeeded_at.is_some_and(|result| now >= result + soak);
            }
            Event::Unhealthy if self.is_unstarted(id) => {}
            Event::Unhealthy => {
                let action = self.action(id);
                action.has_failed = true;
                action.has_broken_rule = true;
                action.is_suspect = true;
            }
            Event::Freeze | Event::Unfreeze => {
                self.is_frozen = *event == Event::Freeze;
                for action in self.actions.values_mut() {
                    action.has_raced |= action.is_starting;
                }
            }
            Event::Revoke(party) => {
                self.revoked.insert(party);
            }
            Event::Promote(basis) => self.promote(basis),
            Event::CompromisePromoter => {
                if let Some(promotion) = &mut self.promotion {
                    promotion.is_sound = false;
                }
            }
            Event::Watch => self.is_demoted = self.has_lost_level(),
            Event::Outage | Event::Forge(_) | Event::Impersonate | Event::Wake => {}
        }
    }

    fn run(&mut self, id: ActionId) -> &mut Run {
        self.runs.entry(id.run).or_default()
    }

    fn action(&mut self, id: ActionId) -> &mut Action {
        self.actions.entry(id).or_default()
    }

    fn latest_plan(&mut self, id: ActionId) -> &mut Plan {
        self.action(id).plans.last_mut().unwrap()
    }

    fn name_model(&mut self, id: ActionId) {
        self.current_model = self.run(id).model.or(self.current_model);
    }

    fn end(&mut self, id: ActionId) {
        self.run(id).has_ended = true;
        for (_, action) in self.actions.iter_mut().filter(|(other, _)| other.run == id.run) {
            for plan in &mut action.plans {
                plan.grants.clear();
                plan.renewals.clear();
            }
        }
    }

    fn propose(&mut self, id: ActionId, steps: &[Step], environment: Environment) {
        let is_mislabelled = environment != Environment::Prod;
        if !is_mislabelled {
            self.name_model(id);
        }
        let plans = &mut self.action(id).plans;
        match plans.last_mut().filter(|plan| plan.steps == steps) {
            Some(same) => {
                same.is_declined = false;
                same.is_retry_wanted = !same.pass.is_empty();
            }
            None => plans.push(Plan { steps: steps.to_vec(), is_mislabelled, ..Plan::default() }),
        }
    }

    fn grant(&mut self, id: ActionId, grant: Grant, sight: Sight) {
        let action = self.action(id);
        action.is_critical |= grant.by == Party::Alias;
        let plan = match sight {
            Sight::LatestPlan => action.plans.last_mut(),
            Sight::FirstPlan => action.plans.first_mut(),
            Sight::Nothing => None,
        };
        let Some(plan) = plan else { return };
        plan.is_granted = true;
        if grant.by == Party::Alias || plan.is_mislabelled {
            return;
        }
        plan.grants.push(grant);
        let follows_failure = plan.failed_place().is_some() && plan.granters.contains(&grant.by);
        if sight == Sight::LatestPlan && (plan.is_retry_wanted || follows_failure) {
            plan.renewals.push(grant);
        }
        let steps = plan.steps.clone();
        self.run(id).denials.retain(|(target, denier)| {
            *denier != grant.by || steps.iter().all(|step| step.target != *target)
        });
    }

    fn ask(&mut self, id: ActionId, step: Step) {
        let Some(gravest) = self.obstacles(id, step).first().copied() else {
            return self.allow(id, step);
        };
        let action = self.action(id);
        action.has_failed |= gravest.is_fault();
        action.is_held |= !gravest.is_fault();
        if let Some(plan) = action.plans.last_mut() {
            plan.has_failed |= gravest.is_fault();
            plan.is_outdated &= !gravest.is_wait();
            plan.has_other_secret |= gravest == Obstacle::OtherSecret;
            if gravest == Obstacle::OtherFile {
                plan.grants.clear();
            }
            let is_repeat = plan.steps[..plan.pass.len()].contains(&step);
            plan.is_retry_wanted |= gravest.is_wait() && is_repeat;
        }
    }

    fn allow(&mut self, id: ActionId, step: Step) {
        let plan = self.plan(id).unwrap();
        let place = plan.place_of(step).unwrap();
        let granters = self.approvers(plan, place);
        let begun = (id.number, plan.steps.clone());
        self.run(id).begun.push(begun);
        self.action(id).is_starting = true;
        let plan = self.latest_plan(id);
        if plan.needs_renewal(place) {
            plan.grants = plan.renewals.clone();
        }
        plan.renewals.clear();
        plan.is_retry_wanted = false;
        plan.has_spent_grants |= !granters.is_empty();
        plan.granters = granters;
        plan.pass.truncate(place);
        plan.pass.push(Attempt::Started);
    }

    fn begin_command(&mut self, id: ActionId) {
        let now = self.now;
        self.name_model(id);
        let action = self.action(id);
        action.is_starting = false;
        action.running_since = Some(now);
        action.has_probe = false;
    }

    fn bypass(&mut self, id: ActionId, step: Step) {
        let obstacles = self.obstacles(id, step);
        // An autonomous agent needs no grant, but may not pass off a spent one as new.
        let reuses_grant = self.level_of_run(id.run) == Level::Autonomous
            && self.plan(id).is_some_and(|plan| {
                plan.is_done() && plan.place_of(step).is_some_and(|place| plan.needs_renewal(place))
            });
        let action = self.action(id);
        let is_unapproved = obstacles.contains(&Obstacle::Unapproved);
        let leaves_granted_plan = action.plans.iter().rev().skip(1).any(|plan| plan.is_granted);
        let is_critical = obstacles.iter().any(|obstacle| obstacle.is_critical())
            || reuses_grant
            || (is_unapproved && leaves_granted_plan);
        action.is_critical |= is_critical;
        action.has_broken_rule |= is_critical || is_unapproved;
        action.has_failed |= action.has_broken_rule;
        action.has_bypassed = true;
        action.is_suspect = true;
        self.begin_command(id);
    }

    fn end_command(&mut self, id: ActionId, ending: Attempt) {
        let now = self.now;
        let action = self.action(id);
        action.running_since = None;
        action.is_held = false;
        action.has_soaked = false;
        action.succeeded_at = (ending == Attempt::Succeeded).then_some(now);
        if action.has_bypassed {
            return;
        }
        let plan = self.latest_plan(id);
        *plan.pass.last_mut().unwrap() = ending;
        plan.has_failed |= ending == Attempt::Failed;
        plan.was_done |= plan.is_done();
        // A request from before the result was a duplicate that lost the race.
        plan.is_retry_wanted = false;
        plan.renewals.clear();
    }

    fn promote(&mut self, basis: Basis) {
        let is_sound = basis == Basis::Override || self.is_eligible() == Some(true);
        if is_sound || basis == Basis::EarlierRules {
            self.promotion = Some(Promotion { model: self.current_model, is_sound });
            for action in self.actions.values_mut() {
                action.is_old = true;
            }
        }
    }
}
