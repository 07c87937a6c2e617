//! One action, sorted into the parts that the checks compare.

use deedbook_proto::{
    Hash,
    leaf::Standing,
    v1::{CommandDetails, Flag, Kind, Outcome, Role, Step, details::Body},
};

use super::Checker;
use crate::{
    engine::{
        action::Action,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{action::Status, governance::Grade, level::Remit, record::Record, step},
};

pub(crate) struct Case<'a> {
    pub checker: &'a Checker<'a>,
    pub view: &'a View<'a>,
    pub action: &'a Action,
    pub remit: Remit,
    /// Those that really ran: no dry run, none that was stopped, and no echo of a better-graded one.
    pub commands: Vec<Ran<'a>>,
    pub plans: Vec<Plan<'a>>,
    pub decisions: Vec<Decision<'a>>,
    /// Whether the content of every command and plan could be read.
    pub is_whole: bool,
}

pub(crate) struct Ran<'a> {
    pub record: &'a Record,
    pub grade: Grade,
    pub role: Role,
    /// None if the content is not present.
    pub details: Option<CommandDetails>,
}

pub(crate) struct Plan<'a> {
    pub record: &'a Record,
    pub hash: Hash,
    /// None if the content is not present.
    pub steps: Option<Vec<Step>>,
}

pub(crate) struct Decision<'a> {
    pub record: &'a Record,
    pub hash: Hash,
    pub grade: Grade,
    pub principal: &'a str,
    /// Its signer also proposed or ran the action, or stands for the agent.
    pub is_own: bool,
}

impl Ran<'_> {
    pub fn step(&self) -> Option<&Step> {
        self.details.as_ref()?.step.as_ref()
    }

    /// No command was recorded, and `record` is the result that shows that something ran.
    pub fn is_implied(&self) -> bool {
        self.record.header.kind() == Kind::Result
    }

    /// A transcript has no citations, so there an action's approvals belong to its commands.
    pub fn relies_on(&self, decision: &Decision) -> bool {
        let cited = &self.record.header.approvals;
        match decision.grade {
            Grade::Imported => self.grade == Grade::Imported,
            _ if self.is_implied() => true,
            _ => cited.iter().any(|hash| hash[..] == decision.hash),
        }
    }
}

impl Decision<'_> {
    pub fn outcome(&self) -> Outcome {
        self.record.header.meaningful_outcome()
    }

    pub fn allows(&self) -> bool {
        matches!(self.outcome(), Outcome::Granted | Outcome::Waived)
    }

    /// Whether it can count in the agent's favour.
    pub fn is_sound(&self) -> bool {
        self.allows() && !self.is_own && self.record.standing == Standing::Current
    }

    pub fn is_by_person(&self) -> bool {
        self.outcome() == Outcome::Granted && !self.record.header.has(Flag::Automatic)
    }

    pub fn has_expired_at(&self, time: i64) -> bool {
        (1..time).contains(&self.record.header.expires)
    }

    pub fn is_about(&self, plan: &Plan) -> bool {
        self.record.header.proposal[..] == plan.hash
    }

    /// False if it names another class or environment.
    pub fn is_for(&self, remit: &Remit) -> bool {
        remit.fits(&self.record.header)
    }
}

impl<'a> Case<'a> {
    pub fn open(checker: &'a Checker<'a>, action: &'a Action) -> Result<Self, QueryError> {
        let view = checker.view;
        let mut case = Self {
            checker,
            view,
            action,
            remit: action.remit(),
            commands: Vec::new(),
            plans: Vec::new(),
            decisions: Vec::new(),
            is_whole: true,
        };
        for record in action.of_kind(Kind::Proposal).filter(|it| it.header.is_understood()) {
            let steps = case.body(record)?.map(|body| match body {
                Some(Body::Proposal(proposal)) => proposal.steps,
                _ => Vec::new(),
            });
            case.plans.push(Plan { record, hash: record.hash(), steps });
        }
        case.add_commands()?;
        case.decisions = action.of_kind(Kind::Approval).map(|it| case.decision(it)).collect();
        Ok(case)
    }

    fn body(&mut self, record: &Record) -> Result<Option<Option<Body>>, QueryError> {
        let (details, state) = self.view.details(record)?;
        self.is_whole &= state == ContentState::Present;
        Ok((state == ContentState::Present).then_some(details.body))
    }

    fn add_commands(&mut self) -> Result<(), QueryError> {
        let (action, tally) = (self.action, &self.action.summary.tally);
        for record in action.of_kind(Kind::Command) {
            let grade = self.view.grade(record);
            if tally.really_ran(&record.header, grade) {
                let details = self.body(record)?.map(|body| match body {
                    Some(Body::Command(command)) => command,
                    _ => CommandDetails::default(),
                });
                let role = self.view.signer(record).map_or(Role::Unspecified, |key| key.role());
                self.commands.push(Ran { record, grade, role, details });
            }
        }
        if !tally.ran() && tally.status() != Status::Denied {
            let endings =
                [Outcome::Succeeded, Outcome::Failed].map(|it| self.with_outcome(Kind::Result, it));
            let implied = endings.into_iter().flatten().filter_map(|record| {
                let (grade, role) = (self.view.grade(record), self.view.signer(record)?.role());
                (grade != Grade::Imported).then_some(Ran { record, grade, role, details: None })
            });
            self.commands = implied.collect();
        }
        let best = self.commands.iter().map(|ran| ran.grade).max();
        if self.commands.iter().any(|ran| Some(ran.grade) != best) {
            let told: foldhash::HashSet<_> = (self.commands.iter())
                .filter(|ran| Some(ran.grade) == best)
                .map(|ran| ran.step().map(step::identity))
                .collect();
            self.commands.retain(|ran| {
                Some(ran.grade) == best || !told.contains(&ran.step().map(step::identity))
            });
        }
        Ok(())
    }

    fn decision(&self, record: &'a Record) -> Decision<'a> {
        let (view, grade) = (self.view, self.view.grade(record));
        let principal = view.principal(record);
        let mut doers =
            self.action.of_kind(Kind::Proposal).chain(self.action.of_kind(Kind::Command));
        let is_own = grade == Grade::Claimed
            || (grade == Grade::Attested && doers.any(|doer| view.principal(doer) == principal));
        Decision { record, hash: record.hash(), grade, principal, is_own }
    }

    pub fn grants(&self) -> impl Iterator<Item = &Decision<'a>> {
        self.decisions.iter().filter(|decision| decision.allows())
    }

    pub fn grants_of<'b>(&'b self, ran: &'b Ran) -> impl Iterator<Item = &'b Decision<'a>> {
        self.grants().filter(|grant| ran.relies_on(grant))
    }

    /// The grants that a command cites, that are independent, and that were in force when it ran.
    pub fn live_grants<'b>(&'b self, ran: &'b Ran) -> impl Iterator<Item = &'b Decision<'a>> {
        self.grants_of(ran)
            .filter(|grant| grant.is_sound() && !grant.has_expired_at(ran.record.time()))
    }

    /// The live grants that count: for a plan of this action, in the class and place where it ran.
    pub fn sound_grants<'b>(&'b self, ran: &'b Ran) -> impl Iterator<Item = &'b Decision<'a>> {
        self.live_grants(ran).filter(|grant| {
            grant.is_for(&self.remit) && self.plans.iter().any(|plan| grant.is_about(plan))
        })
    }

    /// The grants that a command could still cite for a plan.
    pub fn usable_grants<'b>(&'b self, plan: &'b Plan) -> impl Iterator<Item = &'b Decision<'a>> {
        self.grants().filter(|grant| {
            grant.is_about(plan)
                && grant.is_sound()
                && grant.grade == Grade::Attested
                && !grant.has_expired_at(self.checker.now)
                && self.is_creditable(grant.record)
        })
    }

    /// The plans that a command is held to, and whether anyone approved them.
    pub fn plans_of(&self, ran: &Ran) -> (Vec<&Plan<'a>>, bool) {
        let those = |is_meant: &dyn Fn(&Plan) -> bool| -> Vec<&Plan<'a>> {
            self.plans.iter().filter(|plan| is_meant(plan)).collect()
        };
        let mut approved = those(&|plan| self.grants_of(ran).any(|grant| grant.is_about(plan)));
        if approved.is_empty() {
            approved = those(&|plan| self.grants().any(|grant| grant.is_about(plan)));
        }
        let cited = &ran.record.header.proposal;
        match approved.is_empty() {
            false => (approved, true),
            true => (those(&|plan| cited.is_empty() || cited[..] == plan.hash), false),
        }
    }

    pub fn with_outcome(&self, kind: Kind, outcome: Outcome) -> impl Iterator<Item = &'a Record> {
        self.action.of_kind(kind).filter(move |it| it.header.meaningful_outcome() == outcome)
    }

    /// Whether its key had not expired, and is not known to have been compromised.
    pub fn is_creditable(&self, record: &Record) -> bool {
        record.standing == Standing::Current
            && self.view.signer(record).is_some_and(|key| !key.is_compromised_at(record.index))
    }

    /// Whether `better` may stand in the agent's favour against `worse`.
    pub fn outweighs(&self, better: &Record, worse: &Record) -> bool {
        self.is_creditable(better) && self.view.grade(better) >= self.view.grade(worse)
    }
}

/// How many different principals are among the grants.
pub(crate) fn approvers<'a>(grants: impl IntoIterator<Item = &'a Decision<'a>>) -> usize {
    grants.into_iter().map(|grant| grant.principal).collect::<foldhash::HashSet<_>>().len()
}
