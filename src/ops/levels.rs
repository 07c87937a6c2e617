//! Changing an agent's level of autonomy.

use deedbook_proto::{
    Word,
    stream::Draft,
    v1::{self, LevelChange, Lookup, governance::Body},
};
use deedbook_query::{Level, gate::GateRow};
use deedbook_sdk::{Session, keys::Identity};
use serde::Serialize;

use super::operator::{Operator, store};
use crate::{Error, Result, runtime::block_on};

/// A level to move to.
#[derive(Clone, Copy, Debug)]
pub struct NewLevel<'a> {
    /// The level.
    pub to: Level,
    /// Whether to promote although the gate does not pass. That needs a reason.
    pub is_override: bool,
    /// Stays in the ledger for good.
    pub reason: &'a str,
}

/// A level that was changed.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LevelChanged {
    /// The index of the record.
    pub index: u64,
    /// The level before.
    pub from: Level,
    /// The level after.
    pub to: Level,
    /// The same as `to`, under the name that a gate has for it.
    pub level: Level,
    /// Whether it was made against the gate's verdict.
    #[serde(rename = "override")]
    pub is_override: bool,
}

/// The level that `gate` was asked about, if a promotion can reach it.
pub fn promotion_target(gate: &GateRow) -> Result<Level> {
    if gate.level.above() != Some(gate.to) {
        let level = gate.level.word();
        return Err(Error::invalid(format!("even an override goes up by one level, from {level}")));
    }
    Ok(gate.to)
}

/// The level that a demotion goes to: the one that is wanted, or else the next one down.
pub fn demotion_target(gate: &GateRow, wanted: Option<Level>) -> Result<Level> {
    wanted.or(gate.level.below()).filter(|to| *to < gate.level).ok_or_else(|| {
        Error::invalid(format!("the level is {}, so that is no demotion", gate.level.word()))
    })
}

/// Moves the remit of `gate` from its level to another, pinned to the latest checkpoint. The ledger
/// judges a promotion for itself.
pub fn change(
    operator: &Operator,
    key: Identity,
    gate: &GateRow,
    new: NewLevel,
) -> Result<LevelChanged> {
    block_on(async { change_in(&mut operator.session(key).await?, gate, new).await })
}

/// As [`change`], in a session that is open already.
pub async fn change_in(
    session: &mut Session,
    gate: &GateRow,
    NewLevel { to, is_override, reason }: NewLevel<'_>,
) -> Result<LevelChanged> {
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
    let index = store(session, [draft]).await?.index;
    Ok(LevelChanged { index, from: gate.level, to, level: to, is_override })
}
