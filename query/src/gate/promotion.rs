//! Whether the ledger may store a level change.

use deedbook_proto::{
    Word,
    v1::{Header, LevelChange, Role},
};

use super::{RULES_VERSION, Verdict, model, standing::gate_at};
use crate::{
    engine::view::View,
    error::QueryError,
    findings::Checker,
    model::level::{Level, Remit},
    time,
};

/// How far a promoter's clock may be from the ledger's.
const PROMOTER_SKEW_MAX: u64 = time::HOUR as u64;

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
