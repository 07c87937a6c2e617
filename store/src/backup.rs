//! Copying a ledger, also while it is being written.

use std::{io, sync::Arc};

use deedbook_proto::error::{Error, Result};

use crate::{
    disk::{Disk, DiskFile, found},
    halt::{COPIED_FROM_FILE, Halt, place_of},
    history::{
        log_view::WITNESSED,
        open::{Timeline, exists, open},
    },
    log::names::{
        ASIDE, CARRYOVER_FILE, FORMAT_FILE, FORMAT_LINE, INDEXES, SEGMENTS, index_name, log_name,
        packed_name, raw_name,
    },
    segment::files::Access,
};

/// Marks a folder whose copy is under way, or was cut short.
const UNFINISHED_FILE: &str = "UNFINISHED";

/// The folders that a copy fills.
pub const COPIED_FOLDERS: [&str; 4] = [SEGMENTS, INDEXES, ASIDE, WITNESSED];

fn copy(
    from: &(dyn DiskFile + 'static),
    to: &(dyn Disk + 'static),
    name: &str,
    size: u64,
) -> io::Result<()> {
    const STRIDE_BYTES: u64 = 4 << 20;
    let size = size.min(from.size()?);
    to.put_with(name, |file| {
        (0..size).step_by(STRIDE_BYTES as usize).try_for_each(|start| {
            file.write_at(start, &from.read(start..size.min(start + STRIDE_BYTES))?)
        })
    })
}

fn copy_if_present(from: &dyn Disk, to: &(dyn Disk + 'static), name: &str) -> io::Result<bool> {
    found(from.open(name))?
        .map_or(Ok(false), |file| copy(&*file, to, name, u64::MAX).map(|()| true))
}

fn copy_folder(from: &dyn Disk, to: &(dyn Disk + 'static), folder: &str) -> io::Result<()> {
    let mut names = from.list(folder)?.into_iter();
    names.try_for_each(|name| copy_if_present(from, to, &format!("{folder}/{name}")).map(drop))
}

/// Whether a disk holds only what a copy left that was cut short.
pub fn has_unfinished_copy(disk: &dyn Disk) -> io::Result<bool> {
    let has = |name| found(disk.size_of(name)).map(|size| size.is_some());
    Ok(has(UNFINISHED_FILE)? && !has(FORMAT_FILE)?)
}

/// Whether a copy would take no file's place, so that [`remove_copy`] can lose nothing.
pub fn has_room_for_copy(disk: &(dyn Disk + 'static)) -> io::Result<bool> {
    for folder in COPIED_FOLDERS {
        if !disk.list(folder)?.is_empty() {
            return Ok(false);
        }
    }
    Ok(!exists(disk)?)
}

/// Copies the records as they are now, and no secret. The copy signs nothing, and is unfinished
/// until [`finish_copy`].
pub fn copy_ledger(from: &Arc<dyn Disk>, to: &(dyn Disk + 'static)) -> Result<()> {
    to.put(UNFINISHED_FILE, &[])?;
    // Before the records, so that no cosignature is newer than they are.
    copy_folder(&**from, to, WITNESSED)?;
    let opened = open(from.clone(), Access::Reader, Timeline::Last)?.map_err(Error::damaged)?;
    Halt::Backup.store(to, opened.history.governance.log_key().name())?;
    let copy_if_present = |name: &str| copy_if_present(&**from, to, name);
    if !(opened.history.is_backup() && copy_if_present(COPIED_FROM_FILE)?) {
        to.put(COPIED_FROM_FILE, &place_of(&**from).unwrap_or_default())?;
    }
    copy_folder(&**from, to, ASIDE)?;
    for (newer, segment) in opened.history.records.segments.iter().rev().enumerate() {
        let first = segment.first;
        let end = opened.tail.reach.end;
        let log_bytes = if newer == 0 { end.log } else { u64::MAX };
        if newer == 0 {
            // The tail may have been sealed and packed since, but in the copy it is raw.
            to.put(&raw_name(first), &segment.files.read_content(first, 0..end.content)?)?;
        } else {
            if !copy_if_present(&raw_name(first))? {
                copy_if_present(&packed_name(first))?;
            }
            copy_if_present(&index_name(first))?;
        }
        copy(&*segment.files.log(first)?, to, &log_name(first), log_bytes)?;
    }
    Ok(())
}

/// Makes a copy a ledger of its own, which no later copy replaces.
pub fn finish_copy(copy: &(dyn Disk + 'static)) -> io::Result<()> {
    copy.put(FORMAT_FILE, FORMAT_LINE.as_bytes())?;
    copy.remove(UNFINISHED_FILE)?;
    copy.sync_folder("")
}

/// Removes the files of a copy. The mark goes last, so that another try can go on with this.
pub fn remove_copy(copy: &(dyn Disk + 'static)) -> io::Result<()> {
    found(copy.remove(FORMAT_FILE))?;
    for folder in COPIED_FOLDERS {
        for name in copy.list(folder)? {
            copy.remove(&format!("{folder}/{name}"))?;
        }
    }
    for name in [CARRYOVER_FILE, COPIED_FROM_FILE, Halt::FILE, UNFINISHED_FILE] {
        found(copy.remove(name))?;
    }
    Ok(())
}

/// Takes away what marks a ledger as a backup, so that it signs again.
pub fn unmark_backup(disk: &dyn Disk) -> Result<()> {
    Halt::lift(disk)?;
    found(disk.remove(COPIED_FROM_FILE))?;
    Ok(disk.sync_folder("")?)
}
