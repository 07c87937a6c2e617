//! Mending content, part by part. An erased part is never taken from the backup.

use std::{io, ops::Range, sync::Arc};

use deedbook_proto::{Hash, v1::Header};

use crate::{
    disk::{DiskFile, found},
    fault::Fault,
    history::{History, Status},
    index::layout,
    log::{
        content::{self, Content},
        frame::{Seal, StoredBatch},
        names::{INDEXES, SEGMENTS, index_name, packed_name, raw_name},
    },
    segment::{
        Segment,
        files::Files,
        replay::{Audit, Bounds, Replayed, is_zeros, replay},
    },
};

/// Holds each part to its commitment, whatever its commit's checksum says.
struct EveryPart;

impl Audit for EveryPart {
    fn batch(&mut self, _: u64, _: i64, _: &StoredBatch, _: &[Hash]) -> Result<(), Fault> {
        Ok(())
    }

    fn record(&mut self, _: u64, _: i64, _: &Header) -> Result<(), Fault> {
        Ok(())
    }

    fn checkpoint(&mut self, _: &Seal) -> Result<(), String> {
        Ok(())
    }
}

/// A segment's content as it reads with some ranges, sorted and apart, taken from the backup.
struct Mended {
    own: Arc<Files>,
    backup: Arc<Files>,
    first: u64,
    size: u64,
    taken: Vec<Range<u64>>,
}

impl DiskFile for Mended {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.size.min(offset + buffer.len() as u64).max(offset);
        let buffer = &mut buffer[..(end - offset) as usize];
        buffer.fill(0);
        let mut copy = |files: &Files, range: Range<u64>| {
            let bytes = files.read_content(self.first, range.clone())?;
            buffer[(range.start - offset) as usize..][..bytes.len()].copy_from_slice(&bytes);
            io::Result::Ok(())
        };
        copy(&self.own, offset..end)?;
        let from = self.taken.partition_point(|range| range.end <= offset);
        for range in self.taken[from..].iter().take_while(|range| range.start < end) {
            copy(&self.backup, range.start.max(offset)..range.end.min(end))?;
        }
        Ok((end - offset) as usize)
    }
}

/// Mends each segment's content, and removes each index that its records do not give. Returns the
/// files that it changed.
pub(super) fn mend(history: &History, backup: &Arc<Files>) -> io::Result<Vec<String>> {
    let mut mended = Vec::new();
    for (segment, indexes) in history.records.ranges() {
        let end = (segment.first < history.tail_start()).then_some(indexes.end);
        let replay_all = || {
            let bounds = Bounds::whole(segment.first, end, segment.start.clone());
            replay(&segment.files, bounds, &mut EveryPart)
        };
        if end.is_some() {
            mended.extend(remove_short_raw_file(segment)?);
        }
        let mut replayed = replay_all()?;
        if let Some(content) = mended_content(history, segment, &replayed, backup)? {
            let name = if end.is_some() { store_packed(&content)? } else { store_raw(&content)? };
            mended.push(name);
            segment.files.close_content(segment.first);
            replayed = replay_all()?;
        }
        if end.is_some() && history.unexplained(&replayed.flaws.missing).is_none() {
            mended.extend(remove_wrong_index(segment, &replayed)?);
        }
    }
    Ok(mended)
}

/// Removes a raw file that was put back from when the segment was the tail, as it hides the whole
/// packed one.
fn remove_short_raw_file(segment: &Segment) -> io::Result<Option<String>> {
    if !segment.files.is_raw_shorter_than_packed(segment.first)? {
        return Ok(None);
    }
    let name = raw_name(segment.first);
    segment.files.disk.remove(&name)?;
    segment.files.disk.sync_folder(SEGMENTS)?;
    segment.files.close_content(segment.first);
    Ok(Some(name))
}

/// The segment's content with the parts that the backup can supply, if that changes anything.
fn mended_content(
    history: &History,
    segment: &Segment,
    replayed: &Replayed,
    backup: &Arc<Files>,
) -> io::Result<Option<Mended>> {
    let mut taken = Vec::new();
    let mut is_whole = true;
    for (index, parts) in &replayed.flaws.missing {
        let Some(header) = history.records.header(*index)? else { continue };
        for (part, place) in history.records.places(*index)?.into_iter().enumerate() {
            if !parts.contains(&part) || history.governance.is_erased(*index, &header, part) {
                continue;
            }
            let is_saved =
                header.commits_to(part, &backup.read_content(segment.first, place.clone())?);
            if is_saved && !may_have_been_erased(history, segment, *index, place.clone())? {
                taken.push(place);
            } else {
                is_whole = false;
            }
        }
    }
    let own = segment.files.content(segment.first)?;
    let is_lost = matches!(*own, Content::Lost);
    let is_packed = found(segment.files.disk.size_of(&packed_name(segment.first)))?.is_some();
    // An unreadable packed file still holds the only copy of what the backup lacks.
    if is_lost && is_packed && !is_whole {
        return Ok(None);
    }
    // Past a damaged frame the size is not known, and the tail's excess is recovery's to set aside.
    let is_size_known = segment.first < history.tail_start() && replayed.tip.is_some();
    let accounted = replayed.reach.end.content;
    let size = if is_size_known { accounted } else { accounted.max(own.size()?) };
    if taken.is_empty() && !(is_whole && (is_lost || size != own.size()?)) {
        return Ok(None);
    }
    let own = segment.files.clone();
    Ok(Some(Mended { own, backup: backup.clone(), first: segment.first, size, taken }))
}

/// Whether a part is as an erasure leaves it, and that erasure's record may be in a lost history.
fn may_have_been_erased(
    history: &History,
    segment: &Segment,
    index: u64,
    place: Range<u64>,
) -> io::Result<bool> {
    let precedes_loss = history.status == Status::HistoryLost
        || history.governance.losses().any(|loss| index < loss.index);
    if !precedes_loss || !matches!(*segment.files.content(segment.first)?, Content::Packed(_)) {
        return Ok(false);
    }
    let length = place.end - place.start;
    let bytes = segment.files.read_content(segment.first, place)?;
    Ok(bytes.len() as u64 == length && is_zeros(&bytes))
}

fn store_packed(mended: &Mended) -> io::Result<String> {
    let disk = &mended.own.disk;
    let name = packed_name(mended.first);
    disk.put_with(&name, |packed| content::pack(mended, packed))?;
    found(disk.remove(&raw_name(mended.first)))?;
    disk.sync_folder(SEGMENTS)?;
    Ok(name)
}

fn store_raw(mended: &Mended) -> io::Result<String> {
    let name = raw_name(mended.first);
    let bytes = (mended as &dyn DiskFile).read(0..mended.size)?;
    mended.own.disk.put(&name, &bytes)?;
    Ok(name)
}

/// Only a whole segment loses its index, as a damaged one needs it to be written after.
fn remove_wrong_index(segment: &Segment, replayed: &Replayed) -> io::Result<Option<String>> {
    let disk = &segment.files.disk;
    let name = index_name(segment.first);
    let (Some(stored), Some(ending)) = (disk.read(&name)?, replayed.ending()) else {
        return Ok(None);
    };
    if stored == layout::build(segment.first, &replayed.table, &ending) {
        return Ok(None);
    }
    disk.remove(&name)?;
    disk.sync_folder(INDEXES)?;
    Ok(Some(name))
}
