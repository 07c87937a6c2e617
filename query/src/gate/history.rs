//! Level changes: admitting one, listing them, and working each out again.

use deedbook_proto::{
    Word,
    v1::{Header, LevelChange, Role},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GateRow, RULES_VERSION, Verdict, demotion, model};
use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker},
    model::{
        governance::LevelSet,
        level::{Level, Remit},
    },
    text::non_empty,
    time,
};

/// How far a promoter's clock may be from the ledger's.
const CLOCK_SKEW_MAX: u64 = time::HOUR as u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LevelRow {
    pub index: u64,
    pub time: Timestamp,
    #[serde(flatten)]
    pub remit: Remit,
    pub from: Level,
    pub to: Level,
    pub signer: String,
    /// The ledger made it by itself.
    pub automatic: bool,
    /// It was made although the gate did not pass.
    #[serde(rename = "override")]
    pub is_override: bool,
    pub cause: Option<String>,
    pub cause_records: Vec<u64>,
    pub reason: Option<String>,
    pub model_epoch: Option<String>,
    /// What it was judged by.
    pub checkpoint_size: u64,
    pub checkpoint_root: String,
    pub policy_index: u64,
    pub as_of: Timestamp,
    pub rules_version: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReplayRow {
    #[serde(flatten)]
    pub change: LevelRow,
    /// Whether the records lead to the same decision. None if that cannot be worked out.
    pub agrees: Option<bool>,
    pub explanation: String,
    /// For a promotion, the gate as it stood.
    pub gate: Option<GateRow>,
}

fn gate_at(view: &View, remit: &Remit, to: Level, now: i64) -> Result<GateRow, QueryError> {
    GateRow::judge(&Checker::new(view, now), &Breaks::find(view)?, remit, Some(to))
}

fn objections(gate: &GateRow) -> String {
    let reasons: Vec<&str> = gate.reasons.iter().map(|reason| &reason.message[..]).collect();
    format!("{}: {}", gate.verdict.word(), reasons.join("; "))
}

/// Why the ledger must refuse a level change that arrives at `now`, if it must. The governance
/// fold checks the rest.
pub fn check_level_change(
    view: &View,
    header: &Header,
    change: &LevelChange,
    now: i64,
) -> Result<Option<String>, QueryError> {
    let (remit, checker) = (Remit::of(header), Checker::new(view, now));
    // A retry must reach the store, which answers it with the first receipt.
    if view.governance().controls().level_changes(&remit).any(|set| set.change == *change) {
        return Ok(None);
    }
    let (terms, Some(to)) = (checker.terms(&remit, view.size())?, Level::numbered(change.to))
    else {
        return Ok(None);
    };
    let level = terms.level.unwrap_or(Level::Observe);
    let is_by_ledger = |key: &crate::model::governance::Key| key.role() == Role::Ledger;
    let signer =
        deedbook_proto::KeyId::from_slice(&header.key).and_then(|id| view.governance().key(id));
    let refusal = if Level::numbered(change.from) != Some(level) {
        format!("the level is {}, which is not the one that this change starts from", level.word())
    } else if change.rules_version != RULES_VERSION {
        format!(
            "it names version {} of the rules, and this ledger applies {RULES_VERSION}",
            change.rules_version
        )
    } else if to < level {
        let is_posing = !change.cause.is_empty() && !signer.is_some_and(is_by_ledger);
        return Ok(is_posing.then(|| "only the ledger names a cause; give a reason instead".into()));
    } else if terms.rule.is_none_or(|rule| to > rule.ceiling()) {
        "the policy does not allow this level, and not even an override passes its ceiling".into()
    } else if change.as_of.abs_diff(now) > CLOCK_SKEW_MAX {
        "it was judged at a time more than an hour from the ledger's".into()
    } else if header.model_epoch != model::current(&checker, &remit)?.epoch {
        "it names another model than the one that the agent runs now".into()
    } else if change.r#override {
        return Ok(None);
    } else {
        // Both must pass, or an old checkpoint could hide what came after it.
        let pinned = view.as_of(change.checkpoint_size)?;
        let gates = [gate_at(&pinned, &remit, to, change.as_of)?, gate_at(view, &remit, to, now)?];
        let failed = gates.iter().find(|gate| gate.verdict != Verdict::Eligible);
        return Ok(failed.map(|gate| format!("the gate is {}", objections(gate))));
    };
    Ok(Some(refusal))
}

fn changes<'a>(page: &'a Page, query: &Query) -> Vec<(&'a Remit, &'a LevelSet)> {
    let controls = page.view.governance().controls();
    let remits = controls
        .remits()
        .filter(|it| page.filter.passes_remit(it) && page.view.may_see_agent(&it.agent));
    let mut all: Vec<_> =
        remits.flat_map(|it| controls.level_changes(it).map(move |set| (it, set))).collect();
    all.retain(|(_, set)| {
        set.index < page.view.size()
            && page.filter.passes_time(set.time)
            && query.index.is_none_or(|it| it == set.index)
    });
    all.sort_by_key(|(_, set)| set.index);
    all
}

impl LevelRow {
    fn of(view: &View, remit: &Remit, set: &LevelSet) -> Result<Self, QueryError> {
        let ((signer, reason), change) = (view.decided_by(set.index)?, &set.change);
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
        let (chosen, next) = page.slice(changes(&page, query));
        let rows = chosen.into_iter().map(|(remit, set)| Self::of(&page.view, remit, set));
        let rows = rows.collect::<Result<_, _>>()?;
        Ok(page.finish(rows, next))
    }
}

fn replay(view: &View, remit: &Remit, set: &LevelSet) -> Result<ReplayRow, QueryError> {
    let change = LevelRow::of(view, remit, set)?;
    let row = |agrees, explanation: &str, gate| {
        Ok(ReplayRow { change: change.clone(), agrees, explanation: explanation.into(), gate })
    };
    if change.rules_version != RULES_VERSION {
        return row(None, "it was judged by rules that this release does not have", None);
    }
    if set.is_demotion() && !change.automatic {
        return row(Some(true), "a person may lower a level at any time", None);
    }
    let (then, as_of) = (view.as_of(change.checkpoint_size)?, set.change.as_of);
    let (agrees, explanation, gate) = if set.is_demotion() {
        match demotion::due(&Checker::new(&then, as_of), remit, 0)? {
            Some(due) => (
                due.to == set.to,
                format!("a demotion to {} was due: {}", due.to.word(), due.cause),
                None,
            ),
            None => (false, "no demotion was due".to_owned(), None),
        }
    } else {
        let gate = gate_at(&then, remit, set.to, as_of)?;
        let has_passed =
            gate.verdict == Verdict::Eligible && gate.policy_index == Some(change.policy_index);
        let said = if has_passed { "eligible".into() } else { objections(&gate) };
        let marked = if change.is_override { "it is marked as an OVERRIDE, and " } else { "" };
        (has_passed || change.is_override, format!("{marked}the gate was {said}"), Some(gate))
    };
    if !agrees && then.has_met_absent_content() {
        return row(
            None,
            "some of its evidence was erased since, or is left out of this export",
            gate,
        );
    }
    row(Some(agrees), &explanation, gate)
}

impl Question for ReplayRow {
    const NAME: &'static str = "gate/replay";
    const SUMMARY: &'static str = "Level changes, worked out again";
    const PARAMETERS: Parameters = Parameters::FILTERS.with(&[Parameter::Index]);
    const IS_LONG: bool = true;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let (chosen, next) = page.slice(changes(&page, query));
        if let (Some(index), []) = (query.index, &chosen[..]) {
            return Err(QueryError::BadQuery(format!("record {index} is no level change")));
        }
        let whole = page.view.unscoped();
        let rows = chosen.into_iter().map(|(remit, set)| replay(&whole, remit, set));
        let rows = rows.collect::<Result<_, _>>()?;
        Ok(page.finish(rows, next))
    }
}
