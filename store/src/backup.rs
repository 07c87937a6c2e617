//! Copying a ledger, also while it is being written.

use std::{io, sync::Arc};

use deedbook_proto::error::{Error, Result};

use crate::{
    disk::{Disk, DiskFile, found},
    history::open::{Timeline, open},
    log::names::{
        ASIDE, FORMAT_FILE, FORMAT_LINE, INDEXES, SEGMENTS, index_name, log_name, packed_name,
        raw_name,
    },
    pepper::PEPPER_FILE,
    segment::files::Access,
};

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

/// Copies the files of one folder.
pub fn copy_folder(from: &dyn Disk, to: &(dyn Disk + 'static), folder: &str) -> io::Result<()> {
    let mut names = from.list(folder)?.into_iter();
    names.try_for_each(|name| copy_if_present(from, to, &format!("{folder}/{name}")).map(drop))
}

/// Copies the records as they are now, and the files of `folders`. The first log comes last, so
/// that a copy that was cut short never opens.
pub fn copy_ledger(
    from: &Arc<dyn Disk>,
    to: &(dyn Disk + 'static),
    folders: &[&str],
) -> Result<()> {
    let opened = open(from.clone(), Access::Reader, Timeline::Last)?.map_err(Error::damaged)?;
    let copy_if_present = |name: &str| copy_if_present(&**from, to, name);
    folders.iter().try_for_each(|folder| copy_folder(&**from, to, folder))?;
    // After the records were opened, so that it is there if any of them needs it.
    copy_if_present(PEPPER_FILE)?;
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
    Ok(to.put(FORMAT_FILE, FORMAT_LINE.as_bytes())?)
}

/// Removes a copy's records, to make room for another try.
pub fn remove_copy(copy: &(dyn Disk + 'static)) -> io::Result<()> {
    for folder in [SEGMENTS, INDEXES, ASIDE] {
        copy.list(folder)?.iter().try_for_each(|name| copy.remove(&format!("{folder}/{name}")))?;
    }
    found(copy.remove(PEPPER_FILE))?;
    copy.remove(FORMAT_FILE)
}
