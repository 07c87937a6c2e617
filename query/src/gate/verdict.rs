//! `gate check`: whether an agent has earned the next level.

use deedbook_proto::Word;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Group, Oversight, demotion,
    evidence::{Evidence, Inquiry, incidents},
    model, require_visible, successes_needed,
    weight::Exclusion,
};
use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::{Query, required},
    },
    error::QueryError,
    findings::{Breaks, Checker, Terms},
    model::{
        level::{Level, Remit},
        policy::Rule,
    },
    text::{counted, non_empty},
    time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Eligible,
    /// More evidence would do.
    Insufficient,
    /// More evidence would not.
    Blocked,
}

impl Word for Verdict {
    const WORDS: &'static [(Self, &'static str)] = &[
        (Self::Eligible, "eligible"),
        (Self::Insufficient, "insufficient"),
        (Self::Blocked, "blocked"),
    ];
}

/// One thing that stands between an agent and the level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reason {
    pub code: String,
    pub message: String,
    pub blocks: bool,
    pub records: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GateRow {
    #[serde(flatten)]
    pub remit: Remit,
    pub verdict: Verdict,
    /// The current level, after any demotion that is due.
    pub level: Level,
    pub to: Level,
    pub reasons: Vec<Reason>,
    pub successes: u64,
    pub failures: u64,
    /// The fewest further clean actions that could suffice.
    pub needed: u64,
    /// Those with a success.
    pub days: u64,
    pub runs: u64,
    /// These three are the rule's.
    pub min_days: u64,
    pub min_runs: u64,
    pub max_failure_rate: Option<f64>,
    /// For each failure, how many successes came before it.
    pub successes_before_failures: Vec<u64>,
    pub failed: Vec<Group>,
    pub excluded: Vec<Group>,
    pub oversight: Oversight,
    pub model_epoch: Option<String>,
    /// The first record that counts as evidence.
    pub since: u64,
    /// With the policy, these two fix the verdict.
    pub ledger_size: u64,
    pub as_of: Timestamp,
    /// None if there is no policy, or one was only tried.
    pub policy_index: Option<u64>,
    pub rules_version: u32,
}

impl GateRow {
    fn block(&mut self, code: &str, message: String, records: impl IntoIterator<Item = u64>) {
        let records = records.into_iter().collect();
        self.reasons.push(Reason { code: code.into(), message, blocks: true, records });
    }

    fn lack(&mut self, code: &str, message: String, needed: u64) {
        if needed > 0 && self.to > self.level {
            self.needed = self.needed.max(needed);
            self.reasons.push(Reason {
                code: code.into(),
                message,
                blocks: false,
                records: Vec::new(),
            });
        }
    }

    fn check_ladder(&mut self, terms: &Terms, rule: &Rule, now: i64) {
        let (level, to) = (self.level.word(), self.to.word());
        if self.to <= self.level {
            self.block("already", format!("the level is {level} already"), None);
        } else if self.to > rule.ceiling() {
            self.block(
                "ceiling",
                format!("the policy's ceiling is {}", rule.ceiling().word()),
                terms.policy_index,
            );
        } else if self.level.above() != Some(self.to) {
            self.block(
                "skipped-level",
                format!("from {level}, {to} is more than one level up"),
                None,
            );
        }
        if let Some(demoted) = terms.level_set.filter(|set| set.is_demotion())
            && let end = demoted.time.saturating_add(rule.demotion.cooldown.0)
            && now < end
        {
            let message =
                format!("it was demoted, and cools down until {:.0}", time::timestamp(end));
            self.block("cooldown", message, [demoted.index]);
        }
    }

    fn check_evidence(&mut self, evidence: Evidence, rule: &Rule) {
        for broken in &evidence.breaks {
            let message = format!(
                "the record is not whole: {}",
                broken.detail.as_deref().unwrap_or_default()
            );
            self.block(broken.code.word(), message, broken.records.clone());
        }
        (self.successes, self.failures) = (evidence.successes, evidence.failures.len() as u64);
        (self.days, self.runs) = (evidence.days.len() as u64, evidence.runs.len() as u64);
        (self.min_days, self.min_runs) =
            (rule.promotion.min_days.into(), rule.promotion.min_runs.into());
        let Self { successes, failures, days, runs, min_days, min_runs, .. } = *self;
        if self.to > Level::Advise {
            let rate = rule.promotion.max_failure_rate.get();
            let (wanted, open) =
                (successes_needed(failures, rate), evidence.excluded.count(Exclusion::Unresolved));
            let message = format!(
                "it has {successes} of the {wanted} successes needed beside {}",
                counted(failures, "failure")
            );
            self.max_failure_rate = Some(rate);
            self.lack("successes", message, wanted.saturating_sub(successes));
            // Otherwise leaving out a bad result would be as good as never having had it.
            if self.needed == 0 {
                let message = format!(
                    "{} may yet turn out to have failed",
                    counted(open, "unresolved action")
                );
                self.lack(
                    "unresolved",
                    message,
                    successes_needed(failures + open, rate).saturating_sub(successes),
                );
            }
        } else {
            self.lack("successes", "no clean action is recorded".into(), (successes == 0).into());
        }
        self.lack(
            "days",
            format!("it has evidence on {days} of the {min_days} days needed"),
            min_days.saturating_sub(days),
        );
        self.lack(
            "runs",
            format!("it has evidence from {runs} of the {min_runs} runs needed"),
            min_runs.saturating_sub(runs),
        );
        self.successes_before_failures = evidence.failures;
        self.failed = evidence.failed.0.into_values().collect();
        self.excluded = evidence.excluded.0.into_values().collect();
        self.oversight = evidence.decisions.oversight();
    }

    /// Without `to`, it is for the next level up.
    pub(super) fn judge(
        checker: &Checker,
        breaks: &Breaks,
        remit: &Remit,
        to: Option<Level>,
    ) -> Result<Self, QueryError> {
        let view = checker.view;
        let terms = checker.terms(remit, view.size())?;
        let due = demotion::due(checker, remit, 0)?;
        let level = due.as_ref().map(|due| due.to).or(terms.level).unwrap_or(Level::Observe);
        let mut row = Self {
            remit: remit.clone(),
            verdict: Verdict::Blocked,
            level,
            to: to.or(level.above()).unwrap_or(level),
            reasons: Vec::new(),
            successes: 0,
            failures: 0,
            needed: 0,
            days: 0,
            runs: 0,
            min_days: 0,
            min_runs: 0,
            max_failure_rate: None,
            successes_before_failures: Vec::new(),
            failed: Vec::new(),
            excluded: Vec::new(),
            oversight: Oversight::default(),
            model_epoch: None,
            since: terms.level_set.map_or(0, |set| set.fresh_from()),
            ledger_size: view.size(),
            as_of: time::timestamp(checker.now),
            policy_index: terms.policy_index,
            rules_version: super::RULES_VERSION,
        };
        let Some(rule) = terms.rule else {
            row.block("no-rule", "no rule of the policy matches".into(), None);
            return Ok(row);
        };
        row.check_ladder(&terms, rule, checker.now);
        if let Some(due) = due {
            row.block(
                "demotion-due",
                format!("a demotion is due, with the cause {}", due.cause),
                due.records,
            );
        }
        let incidents = incidents(view, remit)?;
        for open in incidents.iter().map(|(it, _)| it).filter(|it| it.closed_by.is_none()) {
            let message = format!("the incident `{}` is open", open.record.header.incident);
            row.block("open-incident", message, [open.record.index]);
        }
        let epoch = model::current(checker, remit)?.epoch;
        let inquiry = Inquiry {
            checker,
            remit,
            rule,
            level,
            to: row.to,
            since: row.since,
            epoch: &epoch,
            incidents: &incidents,
        };
        row.check_evidence(inquiry.gather(breaks)?, rule);
        row.model_epoch = non_empty(epoch);
        if !view.damage().is_empty() {
            row.block("damage", "part of the ledger cannot be read".into(), None);
        }
        row.verdict = match row.reasons.iter().any(|reason| reason.blocks) {
            true => Verdict::Blocked,
            false if row.reasons.is_empty() => Verdict::Eligible,
            false => Verdict::Insufficient,
        };
        Ok(row)
    }
}

impl Question for GateRow {
    const NAME: &'static str = "gate/check";
    const SUMMARY: &'static str = "Whether a level has been earned";
    const PARAMETERS: Parameters = Parameters::PAGING.requiring(Parameter::Agent).with(&[
        Parameter::Class,
        Parameter::Environment,
        Parameter::To,
        Parameter::Policy,
    ]);
    const IS_LONG: bool = true;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let trial = query.trial_policy()?;
        let remit = Remit {
            agent: required(&query.agent, "a gate needs an agent")?.to_owned(),
            class: query.class.clone().unwrap_or_default(),
            environment: query.environment.clone().unwrap_or_default(),
        };
        require_visible(&page.view, &remit.agent)?;
        let whole = page.view.unscoped();
        let checker = Checker::new(&whole, page.now).trying_from_now(trial.as_ref());
        let row = Self::judge(&checker, &Breaks::find(&whole)?, &remit, query.to)?;
        Ok(page.finish(vec![row], None))
    }
}
