//! Whether an agent has earned the next level.

use deedbook_proto::Word;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Group, Oversight, RULES_VERSION,
    demotion::Demotion,
    evidence::{Evidence, Inquiry},
    model,
    subject::incidents,
    successes_needed,
    weight::Exclusion,
};
use crate::{
    error::QueryError,
    findings::{Breaks, Checker, Terms},
    model::{
        governance::Grade,
        level::{Level, Remit},
        policy::Rule,
    },
    text::{counted, non_empty},
    time,
};

/// The code of the reason that no more of the same work would count.
pub const CANNOT_EARN: &str = "cannot-earn";

/// Whether a level has been earned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[allow(missing_docs, reason = "a description would change the published schema")]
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
    /// A word from `docs/gates.md`, such as `cooldown`.
    pub code: String,
    /// The reason in words.
    pub message: String,
    /// Whether more evidence would not help.
    pub blocks: bool,
    /// The indexes of the records that show it.
    pub records: Vec<u64>,
}

/// The gate of one remit to one level, with the evidence that it was judged on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GateRow {
    /// Whose gate it is.
    #[serde(flatten)]
    pub remit: Remit,
    /// Whether the level has been earned.
    pub verdict: Verdict,
    /// The current level, after any demotion that is due.
    pub level: Level,
    /// The level that was asked about.
    pub to: Level,
    /// All that stands in the way.
    pub reasons: Vec<Reason>,
    /// How many actions count for the agent.
    pub successes: u64,
    /// How many count against it.
    pub failures: u64,
    /// The fewest further clean actions that could suffice.
    pub needed: u64,
    /// How many days have a success.
    pub days: u64,
    /// How many runs have a success.
    pub runs: u64,
    /// How many days the rule asks for.
    pub min_days: u64,
    /// How many runs the rule asks for.
    pub min_runs: u64,
    /// The rate to beat. None where the step has no such test.
    pub max_failure_rate: Option<f64>,
    /// For each failure, how many successes came before it.
    pub successes_before_failures: Vec<u64>,
    /// The failures, by their reasons.
    pub failed: Vec<Group>,
    /// The actions that count for nothing, by their reasons.
    pub excluded: Vec<Group>,
    /// How people decided on the evidence.
    pub oversight: Oversight,
    /// The model that the agent runs now, if it names one.
    pub model_epoch: Option<String>,
    /// The first record that counts as evidence.
    pub since: u64,
    /// How many records were judged. With the policy and `as_of`, it fixes the verdict.
    pub ledger_size: u64,
    /// The time at which they were judged.
    pub as_of: Timestamp,
    /// None if there is no policy, or one was only tried.
    pub policy_index: Option<u64>,
    /// The version of the rules that judged them.
    pub rules_version: u32,
}

impl GateRow {
    /// The verdict with its reasons, in one sentence.
    pub(super) fn objections(&self) -> String {
        let reasons: Vec<&str> = self.reasons.iter().map(|reason| &reason.message[..]).collect();
        format!("{}: {}", self.verdict.word(), reasons.join("; "))
    }

    /// How many actions count for nothing for this reason.
    pub(super) fn excluded_as(&self, why: Exclusion) -> u64 {
        let (code, _) = why.words();
        self.excluded.iter().find(|group| group.reason == code).map_or(0, |group| group.count)
    }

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
        let level = self.level.word();
        let to = self.to.word();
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
        self.successes = evidence.successes;
        self.failures = evidence.failures.len() as u64;
        self.days = evidence.days.len() as u64;
        self.runs = evidence.runs.len() as u64;
        self.min_days = rule.promotion.min_days.into();
        self.min_runs = rule.promotion.min_runs.into();
        let Self { successes, failures, days, runs, min_days, min_runs, .. } = *self;
        if self.to == Level::Autonomous && evidence.best_grade == Some(Grade::Imported) {
            let message = "it can earn nothing as it is recorded: hooks and transcripts are the \
                           agent's own word, and only what an independent executor runs is a success";
            self.lack(CANNOT_EARN, message.into(), 1);
        }
        if self.to > Level::Advise {
            let rate = rule.promotion.max_failure_rate.get();
            let wanted = successes_needed(failures, rate);
            let open = evidence.excluded.count(Exclusion::Unresolved);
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

    /// Works out the gate to the level `to`, or else to the next level up, with the demotion
    /// `due` applied.
    pub(super) fn judge(
        checker: &Checker,
        breaks: &Breaks,
        remit: &Remit,
        to: Option<Level>,
        due: Option<Demotion>,
    ) -> Result<Self, QueryError> {
        let view = checker.view;
        let terms = checker.terms(remit, view.size())?;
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
            rules_version: RULES_VERSION,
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
        for open in incidents.iter().filter(|it| it.closed_by.is_none()) {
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
        row.verdict = if row.reasons.iter().any(|reason| reason.blocks) {
            Verdict::Blocked
        } else if row.reasons.is_empty() {
            Verdict::Eligible
        } else {
            Verdict::Insufficient
        };
        Ok(row)
    }
}
