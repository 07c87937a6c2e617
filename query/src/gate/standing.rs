//! The level that stands now: the recorded one, less what is due to be taken back.

use super::{
    RULES_VERSION,
    demotion::{self, Cause, Demotion, Review},
    verdict::{GateRow, Verdict},
    watch::Watch,
    weight::Exclusion,
};
use crate::{
    engine::view::View,
    error::QueryError,
    findings::{Breaks, Checker},
    model::{
        governance::LevelSet,
        level::{Level, Remit},
    },
};

/// Finds a remit's level now, with any demotion that is due applied.
///
/// `Authorize` and `pending` take the level from here, and the gate from the same review.
pub(super) fn level_now(
    checker: &Checker,
    remit: &Remit,
    watch: &Watch,
) -> Result<(Level, Option<Demotion>), QueryError> {
    let recorded = checker.terms(remit, checker.view.size())?.level.unwrap_or(Level::Observe);
    let demotion = review(checker, remit, watch)?.demotion;
    Ok((demotion.as_ref().map_or(recorded, |due| due.to), demotion))
}

/// Works out the gate from the level that stands to the level `to`, or else to the next one up.
pub(super) fn gate(
    checker: &Checker,
    breaks: &Breaks,
    remit: &Remit,
    to: Option<Level>,
) -> Result<GateRow, QueryError> {
    let due = review(checker, remit, &Watch::default())?.demotion;
    GateRow::judge(checker, breaks, remit, to, due)
}

/// As [`gate`], on all that `view` shows.
pub(super) fn gate_at(
    view: &View,
    remit: &Remit,
    to: Level,
    now: i64,
) -> Result<GateRow, QueryError> {
    gate(&Checker::new(view, now), &Breaks::find(view)?, remit, Some(to))
}

/// Searches a remit for any cause of demotion, taking it that `watch` has found none so far.
pub(super) fn review(
    checker: &Checker,
    remit: &Remit,
    watch: &Watch,
) -> Result<Review, QueryError> {
    let view = checker.view;
    let terms = checker.terms(remit, view.size())?;
    let recorded = terms.level.filter(|_| terms.rule.is_some() && terms.level_set.is_some());
    if recorded.is_none() && !demotion::is_at_stake(&terms) {
        return Ok(Review::default());
    }
    let is_regraded = watch.has_regrading(view)?;
    if let Some(level) = recorded
        && (watch.predates(&terms) || is_regraded)
        && let Some((to, cause)) = first_unsound(view, remit, level)?
    {
        let demotion = Demotion::new(checker, remit, to, cause)?;
        return Ok(Review { demotion: Some(demotion), deadlines: Vec::new() });
    }
    demotion::by_conduct(checker, remit, &terms, watch, is_regraded)
}

/// Finds the first promotion that `level` rests on and that no longer stands. Returns the level
/// from before it, with the cause.
fn first_unsound(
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
    let checker = Checker::new(&then, set.change.as_of);
    // The promotions before this one have been judged already.
    let terms = checker.terms(remit, then.size())?;
    let watch = Watch::default();
    let is_regraded = watch.has_regrading(&then)?;
    let due = demotion::by_conduct(&checker, remit, &terms, &watch, is_regraded)?.demotion;
    let gate = GateRow::judge(&checker, &Breaks::find(&then)?, remit, Some(set.to), due)?;
    // Erasure takes successes away, but is no fault of the agent's.
    let is_short_by_erasure =
        gate.verdict == Verdict::Insufficient && gate.needed <= gate.excluded_as(Exclusion::Erased);
    // What cannot be read now may be restored, and a demotion could not be.
    if gate.verdict == Verdict::Eligible || is_short_by_erasure || !then.damage().is_empty() {
        return Ok(None);
    }
    Ok(Some(Cause { code: "unearned", records: vec![set.index] }))
}
