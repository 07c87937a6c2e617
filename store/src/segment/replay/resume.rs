//! Going on with the replay of a tail that another writer has added to.

use std::io;

use bytes::Bytes;

use super::{Audit, Bounds, Files, Frame, Replay, Replayed, Unpacker, frame};

/// Replays the frames that follow `done.reach.end`, up to the last checkpoint. It gives `done` back
/// whatever happens, and says whether a commit that is not signed yet is left.
pub(crate) fn resume(
    files: &Files,
    first: u64,
    done: &mut Replayed,
    mut frames: Vec<(Frame, usize)>,
    audit: &mut impl Audit,
) -> io::Result<bool> {
    let signed = frames.iter().rposition(|(frame, _)| matches!(frame, Frame::Checkpoint(_)));
    let has_unsigned = !frames.split_off(signed.map_or(0, |last| last + 1)).is_empty();
    let content = files.content(first)?;
    let bounds = Bounds::whole(first, None, None);
    let mut replay =
        Replay { bounds, log: Bytes::new(), content, audit, done: std::mem::take(done) };
    let mut unpacker = Unpacker::default();
    let outcome = frames.into_iter().try_for_each(|(frame, length)| {
        match frame {
            Frame::Checkpoint(seal) => replay.checkpoint(seal),
            Frame::Commit(commit) => {
                let content = replay.content_of(&commit.head, &mut unpacker)?;
                replay.commit(commit, content);
            }
        }
        replay.done.reach.end.log += length as u64;
        Ok(())
    });
    *done = replay.done;
    outcome.map(|()| has_unsigned)
}

/// The frames from byte `start` of a log on, each with its length.
pub(crate) fn frames_from(
    files: &Files,
    first: u64,
    start: u64,
) -> io::Result<Vec<(Frame, usize)>> {
    let bytes = Bytes::from(files.log(first)?.read(start..u64::MAX)?);
    let mut at = 0;
    let mut frames = Vec::new();
    while at < bytes.len() {
        let offset = start + at as u64;
        let frame = frame::parse(&bytes.slice(at..), offset)
            .map_err(|_| io::Error::other(format!("the tail has no frame at byte {offset}")))?;
        at += frame.1;
        frames.push(frame);
    }
    Ok(frames)
}
