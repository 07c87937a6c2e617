//! Level changes: listing them, and working each out again.

use deedbook_proto::Word;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    GateRow, RULES_VERSION, Verdict,
    remits::with_level_changes,
    standing::{gate_at, level_now},
    successes_needed,
    watch::Watch,
    weight::{Exclusion, Fault},
};
use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::View,
    },
    error::QueryError,
    findings::Checker,
    model::{
        governance::LevelSet,
        level::{Level, Remit},
    },
    text::non_empty,
    time,
};

/// A promotion or a demotion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LevelRow {
    /// The index of its record.
    pub index: u64,
    /// When the ledger stored it.
    pub time: Timestamp,
    /// Whose level it changed.
    #[serde(flatten)]
    pub remit: Remit,
    /// The level before.
    pub from: Level,
    /// The level after.
    pub to: Level,
    /// The name of the key that signed it.
    pub signer: String,
    /// The ledger made it by itself.
    pub automatic: bool,
    /// It was made although the gate did not pass.
    #[serde(rename = "override")]
    pub is_override: bool,
    /// For an automatic demotion, the code of its cause.
    pub cause: Option<String>,
    /// The indexes of the records that show that cause.
    pub cause_records: Vec<u64>,
    /// The signer's reason.
    pub reason: Option<String>,
    /// The model that the level is for.
    pub model_epoch: Option<String>,
    /// The size of the checkpoint that it was judged at.
    pub checkpoint_size: u64,
    /// That checkpoint's root, in hex.
    pub checkpoint_root: String,
    /// The index of the policy that it was judged by.
    pub policy_index: u64,
    /// The time at which it was judged.
    pub as_of: Timestamp,
    /// The version of the rules that judged it.
    pub rules_version: u32,
}

/// A level change, worked out again from the records before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReplayRow {
    /// The change as it is stored.
    #[serde(flatten)]
    pub change: LevelRow,
    /// Whether the records lead to the same decision. None if that cannot be worked out.
    pub agrees: Option<bool>,
    /// What the records lead to, in words.
    pub explanation: String,
    /// For a promotion, the gate as it stood.
    pub gate: Option<GateRow>,
}

fn changes<'a>(
    page: &'a Page,
    query: &Query,
) -> Result<Vec<(&'a Remit, &'a LevelSet)>, QueryError> {
    let controls = page.view.governance().controls();
    let remits = with_level_changes(page)?.into_iter();
    let mut all: Vec<_> =
        remits.flat_map(|it| controls.level_changes(it).map(move |set| (it, set))).collect();
    all.retain(|(_, set)| {
        set.index < page.view.size()
            && page.filter.passes_time(set.time)
            && query.index.is_none_or(|it| it == set.index)
    });
    all.sort_by_key(|(_, set)| set.index);
    Ok(all)
}

impl LevelRow {
    fn of(view: &View, remit: &Remit, set: &LevelSet) -> Result<Self, QueryError> {
        let (signer, reason) = view.decided_by(set.index)?;
        let change = &set.change;
        Ok(Self {
            index: set.index,
            time: time::timestamp(set.time),
            remit: remit.clone(),
            from: set.from,
            to: set.to,
            signer,
            automatic: set.is_demotion() && !change.cause.is_empty(),
            is_override: change.r#override,
            cause: non_empty(&change.cause),
            cause_records: change.cause_indexes.clone(),
            reason,
            model_epoch: non_empty(&set.model_epoch),
            checkpoint_size: change.checkpoint_size,
            checkpoint_root: hex::encode(&change.checkpoint_root),
            policy_index: change.policy_index,
            as_of: time::timestamp(change.as_of),
            rules_version: change.rules_version,
        })
    }
}

impl Question for LevelRow {
    const NAME: &'static str = "gate/history";
    const SUMMARY: &'static str = "The promotions and demotions";
    const PARAMETERS: Parameters = Parameters::FILTERS;
    const IS_AGGREGATE: bool = true;
    const IS_LONG: bool = false;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let (chosen, next) = page.slice(changes(&page, query)?);
        let rows = chosen.into_iter().map(|(remit, set)| Self::of(&page.view, remit, set));
        let rows = rows.collect::<Result<_, _>>()?;
        Ok(page.finish(rows, next))
    }
}

/// Works every stored promotion out again, oldest first, as `verify` does.
pub fn replay_promotions(view: &View) -> Result<Vec<ReplayRow>, QueryError> {
    let controls = view.governance().controls();
    let mut rows = Vec::new();
    for remit in controls.remits() {
        // An override is marked as one, and claims no evidence.
        let is_earned = |set: &&LevelSet| !set.is_demotion() && !set.change.r#override;
        for set in controls.level_changes(remit).filter(is_earned) {
            rows.push(replay(view, remit, set)?);
        }
    }
    rows.sort_by_key(|row| row.change.index);
    Ok(rows)
}

fn replay(view: &View, remit: &Remit, set: &LevelSet) -> Result<ReplayRow, QueryError> {
    let change = LevelRow::of(view, remit, set)?;
    let mut row = ReplayRow { change, agrees: None, explanation: String::new(), gate: None };
    if row.change.rules_version > RULES_VERSION {
        row.explanation = "it was judged by the rules of a later release".into();
        return Ok(row);
    }
    if set.is_demotion() && !row.change.automatic {
        row.agrees = Some(true);
        row.explanation = "a person may lower a level at any time".into();
        return Ok(row);
    }
    let then = view.as_of(set.change.checkpoint_size)?;
    let agrees = if set.is_demotion() {
        replay_demotion(&then, set, &mut row)?
    } else {
        replay_promotion(&then, set, &mut row)?
    };
    if agrees {
        row.agrees = Some(true);
    } else if then.has_met_absent_content() {
        row.explanation =
            "some of its evidence was erased since, or is left out of this export".into();
    } else if is_of_earlier_rules(view, set) && row.gate.as_ref().is_none_or(could_have_passed) {
        row.explanation = format!("earlier rules judged it; by today's, {}", row.explanation);
    } else {
        row.agrees = Some(false);
    }
    Ok(row)
}

fn replay_demotion(then: &View, set: &LevelSet, row: &mut ReplayRow) -> Result<bool, QueryError> {
    let checker = Checker::new(then, set.change.as_of);
    let (_, due) = level_now(&checker, &row.change.remit, &Watch::default())?;
    row.explanation = match &due {
        Some(due) => format!("a demotion to {} was due: {}", due.to.word(), due.cause),
        None => "no demotion was due".into(),
    };
    Ok(due.is_some_and(|due| due.to == set.to))
}

fn replay_promotion(then: &View, set: &LevelSet, row: &mut ReplayRow) -> Result<bool, QueryError> {
    let gate = gate_at(then, &row.change.remit, set.to, set.change.as_of)?;
    let has_passed =
        gate.verdict == Verdict::Eligible && gate.policy_index == Some(set.change.policy_index);
    let said = if has_passed { "eligible".into() } else { gate.objections() };
    let marked = if set.change.r#override { "it is marked as an OVERRIDE, and " } else { "" };
    row.explanation = format!("{marked}the gate was {said}");
    row.gate = Some(gate);
    Ok(has_passed || set.change.r#override)
}

/// Whether a change names earlier rules, and none before it shows that today's were in force.
fn is_of_earlier_rules(view: &View, set: &LevelSet) -> bool {
    let controls = view.governance().controls();
    let all = controls.remits().flat_map(|remit| controls.level_changes(remit));
    all.filter(|other| other.index <= set.index).all(|it| it.change.rules_version < RULES_VERSION)
}

/// Whether any version of the rules could have passed a gate on this evidence.
///
/// It gives the agent the benefit of all that versions may disagree on. Without it, naming an old
/// version would be enough to have any promotion verify.
fn could_have_passed(gate: &GateRow) -> bool {
    const ALWAYS_BLOCKS: [&str; 4] = ["no-rule", "ceiling", "cooldown", "open-incident"];
    const ALWAYS_FAILS: [Fault; 3] = [Fault::Failed, Fault::Denied, Fault::RolledBack];
    const NEVER_COUNTS: [Exclusion; 4] =
        [Exclusion::NotRun, Exclusion::DryRun, Exclusion::NotAttested, Exclusion::Undecided];

    let always_fails = |code: &str| ALWAYS_FAILS.iter().any(|fault| fault.words().0 == code);
    let sure_failures = gate.failed.iter().filter(|group| always_fails(&group.reason));
    let failures: u64 = sure_failures.map(|group| group.count).sum();
    let excluded: u64 = gate.excluded.iter().map(|group| group.count).sum();
    let worthless: u64 = NEVER_COUNTS.into_iter().map(|why| gate.excluded_as(why)).sum();
    let failed: u64 = gate.failed.iter().map(|group| group.count).sum();
    let successes = gate.successes + (failed - failures) + (excluded - worthless);
    let by_test = gate.max_failure_rate.map_or(1, |rate| successes_needed(failures, rate));
    successes >= by_test.max(gate.min_days).max(gate.min_runs)
        && !gate.reasons.iter().any(|reason| ALWAYS_BLOCKS.contains(&&reason.code[..]))
}

impl Question for ReplayRow {
    const NAME: &'static str = "gate/replay";
    const SUMMARY: &'static str = "Level changes, worked out again";
    const PARAMETERS: Parameters = Parameters::FILTERS.with(&[Parameter::Index]);
    const IS_LONG: bool = true;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_people()?;
        let (chosen, next) = page.slice(changes(&page, query)?);
        if let (Some(index), []) = (query.index, &chosen[..]) {
            return Err(QueryError::BadQuery(format!("record {index} is no level change")));
        }
        let whole = page.view.unscoped();
        let rows = chosen.into_iter().map(|(remit, set)| replay(&whole, remit, set));
        let rows = rows.collect::<Result<_, _>>()?;
        Ok(page.finish(rows, next))
    }
}
