//! The parts of a lookup's answer that damage in a sealed segment could otherwise spoil.

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    checkpoint::SignedCheckpoint,
    error::{ErrorKind, Result},
    hash,
};
use deedbook_query::Snapshot;

use crate::history::History;

/// The latest checkpoint, with a proof that it extends the one that a producer holds. If damage
/// hides that proof, the producer gets its own checkpoint back, and goes on with that.
pub(super) fn provable_checkpoint(
    history: &History,
    known: Option<SignedCheckpoint>,
) -> Result<(Option<SignedCheckpoint>, Vec<Hash>)> {
    let latest = history.checkpoint();
    let size = latest.as_ref().map_or(0, |latest| latest.claim().size);
    let Some(known) = known.filter(|known| known.claim().size <= size) else {
        return Ok((latest, Vec::new()));
    };
    let old = known.claim().size;
    match history.prove_consistency(old, size) {
        Ok(proof) => Ok((latest, proof)),
        Err(error) if error.kind() == ErrorKind::Damaged => {
            let is_ours = known.verify(history.governance().log_key_at(old)).is_ok();
            Ok((if is_ours { Some(known) } else { latest }, Vec::new()))
        }
        Err(error) => Err(error),
    }
}

/// Counts a source as imported if its record is stored but damaged, or the event would be there
/// twice after a repair. The record's hash cannot be read, so one that names no record stands in.
pub(super) fn count_damaged_as_imported(
    history: &History,
    sources: &[Bytes],
    answers: &mut [Bytes],
) -> Result<()> {
    for (answer, is_damaged) in answers.iter_mut().zip(history.find_damaged(sources)?) {
        if is_damaged && answer.is_empty() {
            *answer = Bytes::from_static(&hash::ZERO);
        }
    }
    Ok(())
}
