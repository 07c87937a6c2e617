//! One action, sorted into the parts that the checks compare.

use std::rc::Rc;

use deedbook_proto::{
    Hash,
    leaf::Standing,
    v1::{Flag, Kind, Outcome},
};

use super::{
    Checker,
    commands::{self, Ran},
    runs::RunState,
};
use crate::{
    engine::{action::Action, citations::Plan, view::View},
    error::QueryError,
    model::{
        enforcement::{Answered, Objection},
        governance::Grade,
        level::Remit,
        order::precedes,
        record::Record,
    },
};

/// An action with its plans, decisions and commands read and matched to one another.
pub(crate) struct Case<'a> {
    pub checker: &'a Checker<'a>,
    pub view: &'a View<'a>,
    pub action: &'a Action,
    pub remit: Remit,
    pub run: Rc<RunState>,
    /// The latest comes last.
    pub plans: Vec<Plan<'a>>,
    pub decisions: Vec<Decision<'a>>,
    /// Those that really ran, in the order in which they did.
    pub commands: Vec<Ran<'a>>,
    /// Whether the content of every command and plan could be read.
    pub is_whole: bool,
}

/// An approval record: a grant, a waiver or a denial.
pub(crate) struct Decision<'a> {
    pub record: &'a Record,
    pub hash: Hash,
    pub grade: Grade,
    pub principal: &'a str,
    /// Its signer also proposed or ran the action, or stands for the agent.
    pub is_own: bool,
}

impl<'a> Decision<'a> {
    fn read(view: &'a View<'a>, action: &Action, record: &'a Record) -> Self {
        let grade = view.grade(record);
        let principal = view.principal(record);
        let mut doers = action.of_kind(Kind::Proposal).chain(action.of_kind(Kind::Command));
        let is_own = match grade {
            Grade::Imported => false,
            Grade::Claimed => true,
            Grade::Attested => doers.any(|doer| view.principal(doer) == principal),
        };
        Self { record, hash: record.hash(), grade, principal, is_own }
    }

    pub fn outcome(&self) -> Outcome {
        self.record.header.meaningful_outcome()
    }

    /// Whether it is a grant or a waiver.
    pub fn allows(&self) -> bool {
        matches!(self.outcome(), Outcome::Granted | Outcome::Waived)
    }

    /// Whether it can count in the agent's favour.
    pub fn is_sound(&self) -> bool {
        self.allows() && !self.is_own && self.record.standing == Standing::Current
    }

    /// Whether it is a grant that a person made.
    pub fn is_by_person(&self) -> bool {
        self.outcome() == Outcome::Granted && !self.record.header.has(Flag::Automatic)
    }

    pub fn is_about(&self, plan: &Plan) -> bool {
        plan.is_cited_by(&self.record.header.proposal)
    }

    /// False if it names another class or environment.
    pub fn is_for(&self, remit: &Remit) -> bool {
        remit.fits(&self.record.header)
    }

    pub fn is_cited_by(&self, record: &Record) -> bool {
        record.header.approvals.iter().any(|cited| cited[..] == self.hash)
    }
}

impl<'a> Case<'a> {
    /// Reads an action's content.
    pub fn open(checker: &'a Checker<'a>, action: &'a Action) -> Result<Self, QueryError> {
        let view = checker.view;
        let plans = Plan::all_of(view, action)?;
        let commands = commands::that_ran(view, action, &plans)?;
        let is_whole = plans.iter().all(|plan| plan.steps.is_some())
            && commands.iter().all(|ran| ran.details.is_some() || ran.is_implied());
        let approvals = action.of_kind(Kind::Approval);
        Ok(Self {
            checker,
            view,
            action,
            remit: action.remit(),
            run: checker.run(&action.reference)?,
            plans,
            decisions: approvals.map(|record| Decision::read(view, action, record)).collect(),
            commands,
            is_whole,
        })
    }

    /// The plan that has a proposal with this hash.
    pub fn plan(&self, cited: &[u8]) -> Option<&Plan<'a>> {
        self.plans.iter().find(|plan| plan.is_cited_by(cited))
    }

    /// Whether two citations could be of one plan. An empty one is of none in particular.
    pub fn may_be_same_plan(&self, a: &[u8], b: &[u8]) -> bool {
        a.is_empty() || b.is_empty() || a == b || self.plan(a).is_some_and(|it| it.is_cited_by(b))
    }

    /// The plans that a command is held to, and whether anyone approved them.
    pub fn plans_of(&self, ran: &Ran) -> (Vec<&Plan<'a>>, bool) {
        if let Some(permit) = ran.permit {
            let plan = self.plan(&permit.header.proposal);
            return (Vec::from_iter(plan), plan.is_some_and(|plan| self.is_granted(plan)));
        }
        let those = |is_meant: &dyn Fn(&Plan) -> bool| -> Vec<&Plan<'a>> {
            self.plans.iter().filter(|plan| is_meant(plan)).collect()
        };
        let mut approved = those(&|plan| self.grants_of(ran).any(|grant| grant.is_about(plan)));
        if approved.is_empty() {
            approved = those(&|plan| self.is_granted(plan));
        }
        if !approved.is_empty() {
            return (approved, true);
        }
        let cited = &ran.record.header.proposal;
        let came_later =
            |plan: &Plan| plan.proposals.iter().all(|(it, _)| precedes(ran.record, it));
        (those(&|plan| plan.is_cited_by(cited) || (cited.is_empty() && !came_later(plan))), false)
    }

    /// The ledger's records of the attempts that it refused, in order.
    pub fn refusals(&self) -> impl DoubleEndedIterator<Item = (&'a Record, Objection)> {
        let view = self.view;
        self.action.records.iter().filter_map(move |record| match view.answered(record)? {
            Answered::Refusal(objection) => Some((record, objection)),
            Answered::Permit { .. } => None,
        })
    }

    pub fn with_outcome(&self, kind: Kind, outcome: Outcome) -> impl Iterator<Item = &'a Record> {
        self.action.of_kind(kind).filter(move |it| it.header.meaningful_outcome() == outcome)
    }

    /// Whether a record's key had not expired, and is not known to have been compromised.
    pub fn is_creditable(&self, record: &Record) -> bool {
        record.standing == Standing::Current
            && self.view.signer(record).is_some_and(|key| !key.is_compromised_at(record.index))
    }

    /// Whether `better` may stand in the agent's favour against `worse`.
    pub fn outweighs(&self, better: &Record, worse: &Record) -> bool {
        self.is_creditable(better) && self.view.grade(better) >= self.view.grade(worse)
    }
}
