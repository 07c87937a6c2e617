//! The policy file. `docs/policy.md` lists its keys.

use std::fmt;

use serde::Deserialize;
use toml::Spanned;

use crate::{
    model::{
        guard::Guard,
        level::{Level, Remit},
    },
    time,
    touch::pattern::IdPattern,
};

/// The size of the largest policy file.
pub const POLICY_BYTES_MAX: usize = 256 << 10;

/// Why a policy file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
#[non_exhaustive]
pub struct PolicyError {
    /// The line at fault, from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

/// A parsed policy file: guards and then rules, of which the first that matches applies.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Each with its line.
    pub(crate) guards: Vec<(usize, Guard)>,
    /// Each with its line.
    rules: Vec<(usize, Rule)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    guard: Vec<Spanned<Guard>>,
    #[serde(default)]
    rule: Vec<Spanned<Rule>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rule {
    agent: IdPattern,
    class: IdPattern,
    environment: IdPattern,
    /// Without it, the level is `observe`. Findings then leave the level out of account, so that
    /// a rule can serve for review alone.
    pub start_level: Option<Level>,
    ceiling: Option<Level>,
    pub require_checks: Vec<String>,
    require_approvals: Option<u16>,
    pub require_health: bool,
    pub require_sandbox: bool,
    pub require_separate_sandbox: bool,
    pub require_snapshot: bool,
    pub require_own_credential: bool,
    pub require_trusted_context: bool,
    pub finish_within: Option<Span>,
    pub rollback_within: Option<Span>,
    pub max_cost_usd: Option<Cost>,
    pub max_run_cost_usd: Option<Cost>,
    pub max_run_actions: Option<u64>,
    pub prices: Prices,
    pub promotion: Promotion,
    pub demotion: Demotion,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Promotion {
    pub max_failure_rate: Rate,
    pub min_days: u32,
    pub min_runs: u32,
    pub soak: Option<Span>,
    pub max_per_run: Option<std::num::NonZeroU32>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Demotion {
    pub failures: u16,
    pub among_last: u16,
    pub cooldown: Span,
}

/// What a million tokens cost, for a cap on a run whose host states no cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Prices {
    pub input: Cost,
    pub cached_input: Cost,
    pub output: Cost,
}

impl Default for Prices {
    /// High prices, so that a cap errs by stopping a run early.
    fn default() -> Self {
        Self { input: Cost(15_000_000), cached_input: Cost(1_500_000), output: Cost(75_000_000) }
    }
}

impl Default for Promotion {
    fn default() -> Self {
        Self {
            max_failure_rate: Rate(0.05),
            min_days: 14,
            min_runs: 10,
            soak: None,
            max_per_run: None,
        }
    }
}

impl Promotion {
    /// How long after its result an action must still be healthy, in microseconds.
    pub fn soak(&self) -> i64 {
        self.soak.map_or(time::HOUR, |span| span.0)
    }
}

impl Default for Demotion {
    fn default() -> Self {
        Self { failures: 3, among_last: 10, cooldown: Span(time::DAY) }
    }
}

/// Microseconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Span(pub i64);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(Self(i64::try_from(time::parse_span(&text)?.as_micros()).unwrap_or(i64::MAX)))
    }
}

/// Millionths of a US dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Cost(pub u64);

impl TryFrom<f64> for Cost {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let is_sound = (0.0..1e12).contains(&dollars);
        is_sound.then(|| Self((dollars * 1e6).round() as u64)).ok_or("a cost is 0 or more dollars")
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.0 as f64 / 1e6)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> Result<Self, Self::Error> {
        let is_sound = (1e-9..1.0).contains(&rate);
        is_sound.then_some(Self(rate)).ok_or("a failure rate is a number above 0 and below 1")
    }
}

impl Rate {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Rule {
    pub fn ceiling(&self) -> Level {
        self.ceiling.unwrap_or(Level::Autonomous)
    }

    pub fn approvals_needed(&self, level: Option<Level>) -> usize {
        match level {
            Some(Level::Autonomous) => 0,
            _ => self.require_approvals.unwrap_or((level == Some(Level::Approve)).into()).into(),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.agent.covers(&other.agent)
            && self.class.covers(&other.class)
            && self.environment.covers(&other.environment)
    }

    fn fault(&self) -> Option<&'static str> {
        let Demotion { failures, among_last, .. } = self.demotion;
        if self.start_level.is_some_and(|level| level > self.ceiling()) {
            Some("`start_level` is above `ceiling`")
        } else if !(1..=among_last).contains(&failures) || among_last > 1000 {
            Some("`failures` must be from 1 to `among_last`, which is at most 1000")
        } else {
            None
        }
    }
}

impl Policy {
    /// Parses and checks the TOML text of a policy.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        let line_at = |offset| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        if text.len() > POLICY_BYTES_MAX {
            let cause = format!("the policy is past the limit of {POLICY_BYTES_MAX} bytes");
            return Err(PolicyError { line: line_at(POLICY_BYTES_MAX), cause });
        }
        let file: File = toml::from_str(text).map_err(|error| PolicyError {
            line: line_at(error.span().map_or(0, |span| span.start)),
            cause: error.message().trim().to_owned(),
        })?;
        let numbered = |rule: Spanned<Rule>| (line_at(rule.span().start), rule.into_inner());
        let rules: Vec<(usize, Rule)> = file.rule.into_iter().map(numbered).collect();
        let guards = file.guard.into_iter().map(|it| (line_at(it.span().start), it.into_inner()));
        match rules.iter().find_map(|(line, rule)| Some((*line, rule.fault()?))) {
            Some((line, cause)) => Err(PolicyError { line, cause: cause.to_owned() }),
            None => Ok(Self { guards: guards.collect(), rules }),
        }
    }

    /// How many guards it has.
    pub fn guard_count(&self) -> usize {
        self.guards.len()
    }

    /// How many rules it has.
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    /// Describes what is allowed, but surely not meant.
    pub fn warnings(&self) -> Vec<String> {
        let hidden = |(position, (line, rule)): (usize, &(usize, Rule))| {
            let (earlier, _) = self.rules[..position].iter().find(|(_, it)| it.covers(rule))?;
            Some(format!(
                "line {line}: this rule never applies, as the rule on line {earlier} matches first"
            ))
        };
        let uncounted = |(line, rule): &(usize, Rule)| {
            let caps_cost = rule.max_cost_usd.or(rule.max_run_cost_usd).is_some();
            (caps_cost && rule.max_run_actions.is_none()).then(|| {
                format!(
                    "line {line}: a cap on cost cannot be enforced on a run that states neither a \
                     cost nor tokens; `max_run_actions` also limits such a run"
                )
            })
        };
        let hidden = self.rules.iter().enumerate().filter_map(hidden);
        hidden.chain(self.rules.iter().filter_map(uncounted)).collect()
    }

    pub(crate) fn starts_any_autonomous(&self) -> bool {
        self.rules.iter().any(|(_, rule)| rule.start_level == Some(Level::Autonomous))
    }

    pub(crate) fn rule(&self, remit: &Remit) -> Option<&Rule> {
        self.rules.iter().map(|(_, rule)| rule).find(|rule| {
            rule.class.matches(&remit.class)
                && rule.environment.matches(&remit.environment)
                && rule.agent.matches(&remit.agent)
        })
    }
}
