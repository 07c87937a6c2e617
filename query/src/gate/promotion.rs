//! Whether a promotion may be stored, and whether a stored one still stands.

use deedbook_proto::{
    Word,
    v1::{Header, LevelChange, Role},
};

use super::{GateRow, RULES_VERSION, Verdict, demotion::Cause, model, weight::Exclusion};
use crate::{
    engine::view::View,
    error::QueryError,
    findings::{Breaks, Checker},
    model::{
        governance::LevelSet,
        level::{Level, Remit},
    },
    time,
};

/// How far a promoter's clock may be from the ledger's.
const PROMOTER_SKEW_MAX: u64 = time::HOUR as u64;

/// Works out the gate to the level `to`, on all that `view` shows.
pub(super) fn gate_at(
    view: &View,
    remit: &Remit,
    to: Level,
    now: i64,
) -> Result<GateRow, QueryError> {
    GateRow::judge(&Checker::new(view, now), &Breaks::find(view)?, remit, Some(to))
}

/// Says why the ledger must refuse a level change that arrives at `now`, if it must.
///
/// The fold over governance checks its signer and its order.
pub fn check_level_change(
    view: &View,
    header: &Header,
    change: &LevelChange,
    now: i64,
) -> Result<Option<String>, QueryError> {
    let remit = Remit::of(header);
    // A retry must reach the store, which answers it with the first receipt.
    if view.governance().controls().level_changes(&remit).any(|set| set.change == *change) {
        return Ok(None);
    }
    let Some(to) = Level::numbered(change.to) else { return Ok(None) };
    let checker = Checker::new(view, now);
    let terms = checker.terms(&remit, view.size())?;
    let level = terms.level.unwrap_or(Level::Observe);
    let refusal = if Level::numbered(change.from) != Some(level) {
        format!("the level is {}, which is not the one that this change starts from", level.word())
    } else if change.rules_version != RULES_VERSION {
        format!(
            "it names version {} of the rules, and this ledger applies {RULES_VERSION}",
            change.rules_version
        )
    } else if to < level {
        let signer = deedbook_proto::KeyId::from_slice(&header.key);
        let role = signer.and_then(|id| view.governance().key(id)).map(|key| key.role());
        if change.cause.is_empty() || role == Some(Role::Ledger) {
            return Ok(None);
        }
        "only the ledger names a cause; give a reason instead".into()
    } else if terms.rule.is_none_or(|rule| to > rule.ceiling()) {
        "the policy does not allow this level, and not even an override passes its ceiling".into()
    } else if change.as_of.abs_diff(now) > PROMOTER_SKEW_MAX {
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
        return Ok(failed.map(|gate| format!("the gate is {}", gate.objections())));
    };
    Ok(Some(refusal))
}

/// Finds the first promotion that `level` rests on and that no longer stands. Returns the level
/// from before it, with the cause.
pub(super) fn first_unsound(
    view: &View,
    remit: &Remit,
    level: Level,
) -> Result<Option<(Level, Cause)>, QueryError> {
    let mut in_effect: Vec<&LevelSet> = Vec::new();
    let changes = view.governance().controls().level_changes(remit);
    for set in changes.filter(|set| set.index < view.size()) {
        in_effect.retain(|promotion| promotion.to <= set.to.min(set.from));
        if !set.is_demotion() {
            in_effect.push(set);
        }
    }
    for promotion in in_effect.into_iter().filter(|promotion| promotion.from < level) {
        if let Some(cause) = unsoundness(view, remit, promotion)? {
            return Ok(Some((promotion.from, cause)));
        }
    }
    Ok(None)
}

fn unsoundness(view: &View, remit: &Remit, set: &LevelSet) -> Result<Option<Cause>, QueryError> {
    let record = view.record(set.index)?;
    let signer = record.as_ref().and_then(|record| view.signer(record));
    if let Some(key) = signer.filter(|key| key.is_compromised_at(set.index)) {
        let records = [set.index].into_iter().chain(key.compromised_by()).collect();
        return Ok(Some(Cause { code: "promoter-compromised", records }));
    }
    // The ledger judged one under today's rules when it arrived.
    if set.change.rules_version >= RULES_VERSION || set.change.r#override {
        return Ok(None);
    }
    let then = view.as_of(set.change.checkpoint_size)?;
    let gate = gate_at(&then, remit, set.to, set.change.as_of)?;
    // Erasure takes successes away, but is no fault of the agent's.
    let is_short_by_erasure =
        gate.verdict == Verdict::Insufficient && gate.needed <= gate.excluded_as(Exclusion::Erased);
    // What cannot be read now may be restored, and a demotion could not be.
    if gate.verdict == Verdict::Eligible || is_short_by_erasure || !then.damage().is_empty() {
        return Ok(None);
    }
    Ok(Some(Cause { code: "unearned", records: vec![set.index] }))
}
