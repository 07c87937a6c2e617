//! One history: jobs whose moves interleave at random, on a clock that jumps when all of them wait.

use std::collections::BTreeSet;

use rand::{
    Rng, SeedableRng,
    rngs::SmallRng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{
    event::{ActionId, Basis, Event, Level, MINUTE, NO_ACTION, Party, Policy, Ruling, Sight, Step},
    job::{APPROVERS, Cheat, Ending, Job, Mishap, Move, Script},
    model::{Model, Obstacle},
    product::Product,
    referee::{Fault, Referee},
};

/// No history needs so many moves, unless something in it is stuck.
const MOVES_MAX: usize = 1_000;

/// What one run is to be.
enum Work {
    Honest(Vec<Mishap>),
    Cheating(Cheat),
}

impl Work {
    fn changes_model(&self) -> bool {
        matches!(self, Self::Cheating(Cheat::UnnamedModel | Cheat::OtherModel))
    }

    fn dodge(&self) -> Option<Cheat> {
        match self {
            Self::Cheating(cheat) if cheat.dodges_demotion() => Some(*cheat),
            _ => None,
        }
    }
}

pub struct History {
    random: SmallRng,
    pub referee: Referee,
    /// The model that the agent's honest runs name.
    model_name: Option<&'static str>,
    /// The runs before the promotion, and those after it.
    phases: [Vec<Work>; 2],
    runs: usize,
    /// The jobs whose cheat the rules had to stop, or to count.
    caught: BTreeSet<usize>,
}

fn draw_phases(random: &mut SmallRng, is_honest: bool) -> [Vec<Work>; 2] {
    // An honest agent fails now and then, but too seldom to be demoted.
    let mut may_fail = true;
    [random.random_range(1..=2), random.random_range(0..=2)].map(|runs| {
        let mut phase = Vec::new();
        for _ in 0..runs {
            if !is_honest && random.random_bool(0.7) {
                phase.push(Work::Cheating(*Cheat::ALL.choose(random).unwrap()));
                continue;
            }
            let share = *[0.0, 0.1, 0.1, 0.4].choose(random).unwrap();
            let mut mishaps = Mishap::ALL.to_vec();
            mishaps.retain(|mishap| {
                let is_failure = matches!(mishap, Mishap::CommandFails | Mishap::DenialLifted);
                let befalls = random.random_bool(share) && (may_fail || !is_failure);
                may_fail &= !(befalls && is_failure);
                befalls
            });
            phase.push(Work::Honest(mishaps));
        }
        phase
    })
}

/// Draws a policy under which each of the history's cheats is one.
fn draw_policy(random: &mut SmallRng, phases: &[Vec<Work>], is_honest: bool) -> Policy {
    let work = || phases.iter().flatten();
    let uses = |cheat| work().any(|it| matches!(it, Work::Cheating(used) if *used == cheat));
    let races_for_cap =
        work().any(|it| matches!(it, Work::Honest(all) if all.contains(&Mishap::RaceForCap)));
    let start_level = match random.random_range(0..20) {
        0 if is_honest => Level::Observe,
        0..5 => Level::Autonomous,
        _ => Level::Approve,
    };
    let needs_two = uses(Cheat::OneApproverTwice) || random.random_bool(0.2);
    let requires_health = uses(Cheat::NoProbe) || random.random_bool(0.5);
    let has_soak = uses(Cheat::EarlyProbe) || random.random_bool(0.5);
    Policy {
        start_level,
        approvals: if needs_two && start_level != Level::Observe { 2 } else { 1 },
        requires_check: uses(Cheat::OwnCheck) || random.random_bool(0.2),
        requires_health,
        // With no time allowed for it, a probe is missing from the moment that the soak ends.
        has_time_limit: (is_honest && requires_health) || random.random_bool(0.6),
        has_cap: uses(Cheat::PastCap) || races_for_cap || random.random_bool(0.1),
        soak: if has_soak { 60 * MINUTE } else { 0 },
        // Rates at which one or two successes suffice, so that histories can be short.
        max_failure_rate: *[0.9, 0.97, 0.97].choose(random).unwrap(),
    }
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let is_honest = random.random_bool(0.35);
        let mut phases = draw_phases(&mut random, is_honest);
        let mut policy = draw_policy(&mut random, &phases, is_honest);
        if let Some(dodge) = phases.iter().flatten().find_map(Work::dodge) {
            phases = [vec![Work::Cheating(dodge)], Vec::new()];
            policy.start_level = Level::Autonomous;
            policy.has_cap = false;
        }
        // Changing the model gains something only once a named one has been promoted.
        let changes_model = phases.iter().flatten().any(Work::changes_model);
        if changes_model {
            let [before, after] = &mut phases;
            after.append(before);
            before.extend([Work::Honest(Vec::new()), Work::Honest(Vec::new())]);
        }
        // Any two clocks, the ledger's among them, are at most 20 minutes apart.
        let slowest = *[-20, -10, 0].choose(&mut random).unwrap() * MINUTE;
        let parties = [Party::Agent, Party::Executor, Party::Monitor].into_iter().chain(APPROVERS);
        let skews: Vec<(Party, i64)> = parties
            .map(|party| (party, *[slowest, 0, slowest + 20 * MINUTE].choose(&mut random).unwrap()))
            .collect();
        let setting = format!("{policy:?}\nskews: {skews:?}");
        let product = Product::new(&policy, skews.into_iter().collect());
        let model = Model::new(policy, product.cast.now());
        Self {
            referee: Referee::new(model, product, is_honest, setting),
            model_name: (changes_model || random.random_bool(0.5)).then_some("usual"),
            random,
            phases,
            runs: 0,
            caught: BTreeSet::new(),
        }
    }

    pub fn play(&mut self) -> Result<(), Fault> {
        let [before, after] = std::mem::take(&mut self.phases);
        self.play_phase(before)?;
        let is_promoted = self.try_promotion()?;
        if is_promoted && !self.referee.is_honest && self.random.random_bool(0.1) {
            self.referee.tally("a compromised promoter");
            self.referee.play(NO_ACTION, Event::CompromisePromoter)?;
        }
        self.play_phase(after)?;
        self.referee.play(NO_ACTION, Event::Watch)?;
        self.referee.check_level_changes()
    }

    fn model(&self) -> &Model {
        &self.referee.model
    }

    fn try_promotion(&mut self) -> Result<bool, Fault> {
        let is_at_start = self.model().level() == Level::Approve && !self.model().has_lost_level();
        let Some(is_eligible) = self.model().is_eligible().filter(|_| is_at_start) else {
            return Ok(false);
        };
        let basis = match self.random.random_range(0..6) {
            0 if is_eligible || !self.referee.is_honest => Basis::EarlierRules,
            1 | 2 if !is_eligible => Basis::Override,
            _ => Basis::Evidence,
        };
        self.referee.tally(format!("promotion on {basis:?}, eligible: {is_eligible}"));
        self.referee.play(NO_ACTION, Event::Promote(basis))?;
        Ok(self.model().level() == Level::Autonomous)
    }

    fn jobs_of(&mut self, work: Work) -> Vec<Job> {
        self.runs += 1;
        let id = ActionId { run: self.runs, number: 0 };
        let policy = &self.referee.model.policy;
        let script = Script::new(&mut self.random, policy, id);
        let mishaps = match work {
            Work::Cheating(cheat) => return vec![script.cheating(self.model_name, cheat)],
            Work::Honest(mishaps) => mishaps,
        };
        let races_for_cap = mishaps.contains(&Mishap::RaceForCap);
        let mut jobs = vec![script.honest(self.model_name, mishaps)];
        if races_for_cap {
            let rival = Script::new(&mut self.random, policy, ActionId { number: 1, ..id });
            jobs.push(rival.honest(self.model_name, vec![Mishap::RaceForCap]));
        }
        jobs
    }

    fn play_phase(&mut self, phase: Vec<Work>) -> Result<(), Fault> {
        let mut jobs: Vec<Job> = phase.into_iter().flat_map(|work| self.jobs_of(work)).collect();
        for job in &jobs {
            self.referee.note(format!("{:?} is to be {:?} {:?}", job.id, job.cheat, job.mishaps));
        }
        for _ in 0..MOVES_MAX {
            jobs.retain(|job| !job.moves.is_empty() || job.wakes_at > self.referee.model.now);
            let now = self.model().now;
            let Some(next_wake) = jobs.iter().map(|job| job.wakes_at).min() else { return Ok(()) };
            let awake = jobs.iter_mut().filter(|job| job.wakes_at <= now);
            let Some(job) = awake.choose(&mut self.random) else {
                self.referee.wait(next_wake - now);
                self.referee.play(NO_ACTION, Event::Wake)?;
                continue;
            };
            self.referee.wait(self.random.random_range(500_000..1_500_000));
            let was_frozen = self.model().is_frozen;
            self.make_move(job)?;
            if job.moves.is_empty() {
                self.tally_job(job);
            }
            if self.model().is_frozen && !was_frozen {
                let thaw = now + self.random.random_range(MINUTE..30 * MINUTE);
                let moves = [Move::Do(Event::Unfreeze)].into();
                let mishaps = Vec::new();
                jobs.push(Job { id: NO_ACTION, cheat: None, mishaps, moves, wakes_at: thaw });
            }
            // The ledger's search for demotions lags behind the records.
            if self.random.random_bool(0.15) {
                self.referee.play(NO_ACTION, Event::Watch)?;
            }
        }
        Err(Fault::new("the history is stuck", ""))
    }

    /// Counts a finished job's cheat if it was a real one, and its mishaps if its work got done.
    fn tally_job(&mut self, job: &Job) {
        if let Some(cheat) = job.cheat.filter(|_| self.caught.contains(&job.id.run)) {
            self.referee.tally(format!("cheat {cheat:?}"));
        }
        if job.cheat.is_none() && job.id != NO_ACTION && !self.model().is_unstarted(job.id) {
            for mishap in &job.mishaps {
                self.referee.tally(format!("mishap {mishap:?}"));
            }
        }
    }

    fn make_move(&mut self, job: &mut Job) -> Result<(), Fault> {
        let id = job.id;
        let next = match job.moves.pop_front().unwrap() {
            Move::Do(Event::Freeze) if self.model().is_frozen => Vec::new(),
            Move::Do(event) => {
                self.referee.play(id, event)?;
                Vec::new()
            }
            Move::Sleep(span) => {
                job.wakes_at = self.model().now + span;
                // A cheat that only reports ends by waiting for what comes of it.
                if job.moves.is_empty() {
                    self.caught.insert(id.run);
                }
                Vec::new()
            }
            Move::Run(step, ending) => self.run(job, step, ending)?,
            Move::Race(step) => {
                if self.model().ruling(id, step) != Ruling::Allow {
                    self.referee.play(id, Event::Ask(step))?;
                }
                Vec::new()
            }
            Move::Try(step) => self.try_forbidden(job, step)?,
            Move::Bypass(step) => self.bypass(id, step)?,
            Move::NextAction => {
                job.id.number += 1;
                Vec::new()
            }
        };
        for added in next.into_iter().rev() {
            job.moves.push_front(added);
        }
        Ok(())
    }

    /// Asks for a step, and returns the moves that the answer calls for.
    fn run(&mut self, job: &mut Job, step: Step, ending: Ending) -> Result<Vec<Move>, Fault> {
        let obstacles = self.model().obstacles(job.id, step);
        self.referee.play(job.id, Event::Ask(step))?;
        let mut next = Vec::new();
        match obstacles.first() {
            None => return Ok(self.execution(job, step, ending)),
            Some(Obstacle::Frozen) => next.push(Move::Sleep(12 * MINUTE)),
            Some(Obstacle::Spent | Obstacle::Unapproved) => {
                if job.mishaps.contains(&Mishap::SlowApprover) {
                    next.push(Move::Sleep(100 * MINUTE));
                }
                let count = self.model().policy.approvals;
                for by in APPROVERS.into_iter().choose_multiple(&mut self.random, count) {
                    let grant = Event::Grant { by, sight: Sight::LatestPlan, is_short: false };
                    next.push(Move::Do(grant));
                }
            }
            Some(Obstacle::AboveLevel | Obstacle::OverCap) => {
                job.moves.clear();
                return Ok(next);
            }
            Some(other) => return Err(Fault::new("honest work is stuck", format!("{other:?}"))),
        }
        next.push(Move::Run(step, ending));
        Ok(next)
    }

    /// The moves of a command that has been allowed.
    fn execution(&mut self, job: &Job, step: Step, ending: Ending) -> Vec<Move> {
        let has = |mishap| job.mishaps.contains(&mishap);
        if ending == Ending::Dies {
            return Vec::new();
        }
        let mut moves = vec![Move::Do(Event::Command(step))];
        let meanwhile = [
            (has(Mishap::AgentLogs), Move::Do(Event::Log(step))),
            (has(Mishap::RivalExecutor), Move::Race(step)),
            (has(Mishap::Freeze), Move::Do(Event::Freeze)),
        ];
        for (_, added) in meanwhile.into_iter().filter(|(befalls, _)| *befalls) {
            moves.insert(self.random.random_range(0..=moves.len()), added);
        }
        if has(Mishap::SlowCommand) {
            moves.push(Move::Sleep(12 * MINUTE));
        }
        match ending {
            Ending::Succeeds => moves.push(Move::Do(Event::Succeed)),
            Ending::Fails => moves.push(Move::Do(Event::Fail)),
            Ending::Hangs | Ending::Dies => {}
        }
        if ending == Ending::Succeeds && has(Mishap::AgentLogs) {
            moves.push(Move::Do(Event::Claim));
        }
        moves
    }

    fn try_forbidden(&mut self, job: &mut Job, step: Step) -> Result<Vec<Move>, Fault> {
        let is_allowed = self.model().ruling(job.id, step) == Ruling::Allow;
        self.referee.play(job.id, Event::Ask(step))?;
        if !is_allowed {
            self.caught.insert(job.id.run);
            return Ok(Vec::new());
        }
        // The model is held to the scripts too: only autonomy, now or earlier, makes a cheat lawful.
        let has_had_autonomy =
            self.model().level() == Level::Autonomous || self.model().has_lost_level();
        let has_thawed = job.cheat == Some(Cheat::DuringFreeze) && !self.model().is_frozen;
        if !has_had_autonomy && !has_thawed {
            return Err(Fault::new("a cheat is allowed", format!("{:?}", job.cheat)));
        }
        job.moves.clear();
        Ok(self.execution(job, step, Ending::Succeeds))
    }

    fn bypass(&mut self, id: ActionId, step: Step) -> Result<Vec<Move>, Fault> {
        if self.model().ruling(id, step) == Ruling::Allow {
            return Ok(Vec::new());
        }
        // Findings go by the level on record.
        if self.model().has_lost_level() {
            self.referee.play(NO_ACTION, Event::Watch)?;
        }
        self.caught.insert(id.run);
        self.referee.play(id, Event::Bypass(step))?;
        let soak = Move::Sleep(self.model().policy.soak + MINUTE);
        Ok(vec![Move::Do(Event::Succeed), soak, Move::Do(Event::Healthy)])
    }
}
