//! Plays each event on the product and on the model, and compares what the two then say.

use std::collections::BTreeSet;

use deedbook::{
    proto::v1::{self, Authorization},
    query::{
        self, Status,
        answers::{ActionRow, PendingRow},
        findings::{Finding, Severity},
        gate::{GateRow, ReplayRow, Verdict},
    },
};

use super::{
    event::{ActionId, Basis, Event, Level, NO_ACTION, Ruling, Step},
    model::Model,
    product::{Product, Reply, ids},
};
use crate::support::{cast::SECOND, world::START};

/// A point on which the product and the rules disagree.
pub struct Fault {
    /// The same for all faults of one kind.
    pub kind: String,
    pub detail: String,
}

impl Fault {
    pub fn new(kind: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { kind: kind.into(), detail: detail.into() }
    }
}

pub struct Referee {
    pub model: Model,
    product: Product,
    /// Whether nobody in the history cheats.
    pub is_honest: bool,
    /// The history so far, for a person to read.
    pub trace: Vec<String>,
    /// What has occurred in it.
    pub occurred: BTreeSet<String>,
    pub events: u64,
    has_earlier_rules: bool,
}

fn ruling(answer: &Authorization) -> Ruling {
    match answer.ruling() {
        v1::Ruling::Allow => Ruling::Allow,
        v1::Ruling::NeedsApproval => Ruling::NeedsApproval,
        _ => Ruling::Deny,
    }
}

fn product_level(level: Level) -> query::Level {
    match level {
        Level::Observe => query::Level::Observe,
        Level::Approve => query::Level::Approve,
        Level::Autonomous => query::Level::Autonomous,
    }
}

fn is_row_of(row: &ActionRow, id: ActionId) -> bool {
    let (run, action) = ids(id);
    row.run == run && row.action == action
}

/// The action that a finding is about, unless it is about none.
fn subject(finding: &Finding) -> Option<ActionId> {
    Some(ActionId {
        run: finding.run.strip_prefix('r')?.parse().ok()?,
        number: finding.action.as_ref()?.strip_prefix('x')?.parse().ok()?,
    })
}

fn describe(gate: &GateRow) -> String {
    let groups = gate.failed.iter().chain(&gate.excluded);
    let groups: Vec<_> = groups.map(|group| (&group.reason, &group.refs)).collect();
    let reasons: Vec<_> = gate.reasons.iter().map(|reason| &reason.message).collect();
    format!("{} successes, {} failures, {groups:?}, {reasons:?}", gate.successes, gate.failures)
}

impl Referee {
    pub fn new(model: Model, product: Product, is_honest: bool, setting: String) -> Self {
        Self {
            model,
            product,
            is_honest,
            trace: vec![setting],
            occurred: BTreeSet::new(),
            events: 0,
            has_earlier_rules: false,
        }
    }

    pub fn tally(&mut self, what: impl Into<String>) {
        self.occurred.insert(what.into());
    }

    pub fn note(&mut self, text: String) {
        self.trace.push(text);
    }

    pub fn wait(&mut self, micros: i64) {
        self.product.cast.wait(micros);
        self.model.now += micros;
    }

    pub fn play(&mut self, id: ActionId, event: Event) -> Result<(), Fault> {
        let seconds = (self.model.now - START) / SECOND;
        let (run, action) = ids(id);
        self.note(format!("{:>4}:{:02} {run}/{action} {event:?}", seconds / 60, seconds % 60));
        let size = self.product.cast.size();
        let reply = self.product.apply(id, &event);
        self.check_reply(id, &event, &reply)?;
        self.model.apply(id, &event);
        if event == Event::Watch && self.product.cast.size() == size {
            self.trace.pop();
            return Ok(());
        }
        self.events += 1;
        self.has_earlier_rules |= event == Event::Promote(Basis::EarlierRules);
        if matches!(&reply, Reply::Answer(answer) if ruling(answer) != Ruling::Allow) {
            self.check_status(id)?;
        }
        self.check_findings()?;
        self.check_gate()?;
        self.check_next_steps(id)
    }

    fn check_reply(&mut self, id: ActionId, event: &Event, reply: &Reply) -> Result<(), Fault> {
        let must_be_rejected = match event {
            Event::Impersonate => true,
            Event::Promote(Basis::Evidence) => self.model.is_eligible() == Some(false),
            _ => false,
        };
        match (event, reply) {
            (Event::Ask(step), Reply::Answer(answer)) => {
                self.tally(format!("ruling {:?}", ruling(answer)));
                self.note(format!("          => {:?}", ruling(answer)));
                self.check_answer(id, *step, answer)
            }
            (_, Reply::Accepted) if must_be_rejected => {
                Err(Fault::new(format!("{event:?} is accepted"), ""))
            }
            (_, Reply::Rejected(why)) if !must_be_rejected => {
                Err(Fault::new(format!("{event:?} is rejected"), why))
            }
            _ => Ok(()),
        }
    }

    fn check_answer(&self, id: ActionId, step: Step, answer: &Authorization) -> Result<(), Fault> {
        if ruling(answer) != self.model.ruling(id, step) {
            let codes: Vec<_> = answer.objections.iter().map(|objection| &objection.code).collect();
            let obstacles = self.model.obstacles(id, step);
            let kind = format!("Authorize objects {codes:?}, and the model {obstacles:?}");
            return Err(Fault::new(kind, format!("{id:?} {step:?}")));
        }
        let level = self.model.level_of_run(id.run);
        if answer.level() != v1::Level::from(product_level(level)) {
            let kind =
                format!("Authorize goes by {:?}, and the model by {level:?}", answer.level());
            return Err(Fault::new(kind, format!("{id:?}")));
        }
        Ok(())
    }

    fn check_status(&self, id: ActionId) -> Result<(), Fault> {
        if !self.model.is_unstarted(id) {
            return Ok(());
        }
        let rows = self.product.rows::<ActionRow>();
        match rows.iter().find(|row| is_row_of(row, id)).map(|row| row.status) {
            Some(Status::Denied) => Ok(()),
            other => Err(Fault::new(format!("a refused action reads as {other:?}"), "")),
        }
    }

    fn check_findings(&self) -> Result<(), Fault> {
        let mut findings = self.product.rows::<Finding>();
        findings.retain(|finding| !finding.uncertain);
        for finding in &findings {
            let may_be_true = subject(finding).is_none_or(|id| self.model.may_have_finding(id));
            if self.is_honest || !may_be_true {
                let detail = format!("{:?} {:?}", finding.reference, finding.detail);
                return Err(Fault::new(format!("a false finding, {:?}", finding.code), detail));
            }
        }
        findings.retain(|finding| finding.severity >= Severity::High);
        match self
            .model
            .rule_breakers()
            .find(|id| findings.iter().all(|it| subject(it) != Some(*id)))
        {
            Some(id) => Err(Fault::new("a broken rule has no certain finding", format!("{id:?}"))),
            None => Ok(()),
        }
    }

    fn check_gate(&mut self) -> Result<(), Fault> {
        let gate = self.product.gate();
        let model = &self.model;
        let level = model.level();
        let is_eligible = gate.verdict == Verdict::Eligible;
        let kind = if gate.level != product_level(level) {
            format!("the gate's level is {:?}, and the model's {level:?}", gate.level)
        } else if self.is_honest && model.has_lost_level() {
            "an honest agent is demoted".to_owned()
        } else if level == Level::Observe {
            return Ok(());
        } else if !model.has_lost_level() && gate.failures != model.failures() {
            format!(
                "the gate counts {:?} failures than the model",
                gate.failures.cmp(&model.failures())
            )
        } else if level == Level::Approve
            && !model.has_lost_level()
            && !model.successes().contains(&gate.successes)
        {
            format!(
                "the gate counts {} successes, and the model {:?}",
                gate.successes,
                model.successes()
            )
        } else if model.is_eligible() == Some(!is_eligible) {
            format!("the gate is {:?} against the model", gate.verdict)
        } else {
            self.tally(format!("verdict {:?}", gate.verdict));
            return Ok(());
        };
        Err(Fault::new(kind, describe(&gate)))
    }

    /// Holds `Authorize` and `pending` to the model, and to each other, on every action.
    fn check_next_steps(&mut self, latest: ActionId) -> Result<(), Fault> {
        let pending = self.product.rows::<PendingRow>();
        for (id, step) in self.model.next_steps() {
            if self.model.level_of_run(id.run) < self.model.level() {
                self.tally("a run that does not inherit the level");
            }
            let wait =
                pending.iter().find(|row| is_row_of(&row.action, id)).map(|row| row.waits_for);
            if self.model.is_pending(id, step) == Some(wait.is_none()) {
                let kind = format!("pending has {wait:?} against the model");
                return Err(Fault::new(kind, format!("{id:?}")));
            }
            // Asking is the dearest check, and finished work seldom has a new answer.
            if self.model.is_done(id)
                && wait.is_none()
                && ![id.run, NO_ACTION.run].contains(&latest.run)
            {
                continue;
            }
            let answer = self.product.would_answer(id, step);
            self.check_answer(id, step, &answer)?;
            let Some(wait) = wait.flatten() else { continue };
            self.tally(format!("pending {wait:?}"));
            if ruling(&answer) == Ruling::Allow && !self.model.is_mislabelled(id) {
                return Err(Fault::new("pending lists what Authorize allows", format!("{id:?}")));
            }
        }
        Ok(())
    }

    /// Checks that the ledger has recorded the model's demotion, and that its changes replay.
    pub fn check_level_changes(&mut self) -> Result<(), Fault> {
        let changes = self.product.rows::<ReplayRow>();
        let causes: Vec<&String> = changes.iter().flat_map(|row| &row.change.cause).collect();
        if causes.len() != usize::from(self.model.is_demoted) {
            return Err(Fault::new(
                format!("the ledger demoted for {causes:?} against the model"),
                "",
            ));
        }
        for cause in causes {
            self.tally(format!("demotion for {cause}"));
        }
        let is_doubted = |row: &&ReplayRow| row.agrees != Some(true) && !self.has_earlier_rules;
        match changes.iter().find(is_doubted) {
            Some(row) => Err(Fault::new("a level change does not replay", &row.explanation)),
            None => Ok(()),
        }
    }
}
