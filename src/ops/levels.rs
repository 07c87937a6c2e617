//! Changing an agent's level of autonomy.

use deedbook_proto::{
    stream::Draft,
    v1::{self, LevelChange, Lookup, governance::Body},
};
use deedbook_query::{Level, gate::GateRow};
use deedbook_sdk::Session;

use super::operator::store;
use crate::{Error, Result};

/// Moves the remit of `gate` from its level to another, pinned to the latest checkpoint. The ledger
/// judges a promotion for itself. Returns the record's index.
pub async fn change_level(
    session: &mut Session,
    gate: &GateRow,
    to: Level,
    is_override: bool,
    reason: &str,
) -> Result<u64> {
    session.lookup(Lookup::default()).await?;
    let pinned =
        session.checkpoint().ok_or_else(|| Error::unavailable("the sink gave no checkpoint"))?;
    let change = LevelChange {
        from: v1::Level::from(gate.level).into(),
        to: v1::Level::from(to).into(),
        checkpoint_size: pinned.claim().size,
        checkpoint_root: pinned.claim().root.to_vec().into(),
        policy_index: gate.policy_index.unwrap_or(0),
        as_of: gate.as_of.as_microsecond(),
        rules_version: gate.rules_version,
        r#override: is_override,
        ..LevelChange::default()
    };
    let mut draft = Draft::governance(Body::Level(change), reason);
    gate.remit.label(&mut draft.header);
    draft.header.model_epoch = gate.model_epoch.clone().unwrap_or_default();
    Ok(store(session, [draft]).await?.index)
}
