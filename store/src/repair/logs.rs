//! Mending logs. A log is only ever appended to, so a backup's is a prefix of the true one.

use std::{io, sync::Arc};

use bytes::Bytes;
use deedbook_proto::error::{Error, Result};

use crate::{
    disk::Disk,
    log::{
        frame::{self, Frame},
        names::{SEGMENTS, log_name, numbered},
    },
};

/// How a ledger's logs differ from those of a verified backup.
pub(super) struct Differences {
    /// The segments whose log must be mended.
    firsts: Vec<u64>,
    /// The backup's last segment, after which the ledger's own log may go on.
    backup_tail: Option<u64>,
    /// Whether the ledger ends before the backup does, so that later records may be gone too.
    pub has_lost_its_end: bool,
}

/// Compares the logs, and refuses a backup of another history.
pub(super) fn compare(ledger: &Arc<dyn Disk>, backup: &Arc<dyn Disk>) -> Result<Differences> {
    let saved_firsts = numbered(&**backup, SEGMENTS, ".log")?;
    let own_firsts = numbered(&**ledger, SEGMENTS, ".log")?;
    let backup_tail = saved_firsts.last().copied();
    let mut differences = Differences { firsts: Vec::new(), backup_tail, has_lost_its_end: false };
    let mut comparison = Comparison::default();
    for first in saved_firsts {
        let own = ledger.read(&log_name(first))?.map(Bytes::from);
        let saved = signed_part(backup, first)?;
        let next = own_firsts.iter().copied().find(|next| *next > first);
        comparison.add(&own.clone().unwrap_or_default(), &saved, next);
        let is_sound = match &own {
            Some(own) if Some(first) == backup_tail => own.starts_with(&saved),
            Some(own) => *own == saved,
            None => false,
        };
        if !is_sound {
            differences.firsts.push(first);
        }
        if next.is_none() && own.is_none_or(|own| own.len() < saved.len()) {
            differences.has_lost_its_end = true;
        }
    }
    if comparison.has_diverged {
        return Err(Error::invalid("the backup is of another ledger, or of another history of it")
            .then("name a backup that was made of this ledger"));
    }
    Ok(differences)
}

impl Differences {
    /// Puts the backup's bytes in place of those that differ, and returns the logs that it changed.
    pub fn mend(&self, ledger: &Arc<dyn Disk>, backup: &Arc<dyn Disk>) -> io::Result<Vec<String>> {
        let mut mended = Vec::new();
        for &first in &self.firsts {
            let name = log_name(first);
            let mut log = signed_part(backup, first)?.to_vec();
            if Some(first) == self.backup_tail {
                let own = ledger.read(&name)?.unwrap_or_default();
                log.extend_from_slice(own.get(log.len()..).unwrap_or_default());
            }
            ledger.put(&name, &log)?;
            mended.push(name);
        }
        Ok(mended)
    }
}

/// Reads a log up to its last checkpoint. A commit after that may never have become durable.
fn signed_part(disk: &Arc<dyn Disk>, first: u64) -> io::Result<Bytes> {
    let log = Bytes::from(disk.read(&log_name(first))?.unwrap_or_default());
    let mut offset = 0;
    let mut signed = 0;
    while let Ok((frame, length)) = frame::parse(&log.slice(offset..), offset as u64) {
        offset += length;
        if matches!(frame, Frame::Checkpoint(_)) {
            signed = offset;
        }
    }
    Ok(log.slice(..signed))
}

/// Tells damage from another history, frame by frame.
#[derive(Default)]
struct Comparison {
    /// Whether the ledger has an intact frame that differs, and no equal checkpoint after it.
    has_diverged: bool,
}

impl Comparison {
    /// `next` is where the ledger's next segment starts.
    fn add(&mut self, own: &Bytes, saved: &Bytes, next: Option<u64>) {
        let mut offset = 0;
        while let Ok((frame, length)) = frame::parse(&saved.slice(offset..), offset as u64) {
            let place = offset..offset + length;
            let is_equal = own.get(place.clone()) == saved.get(place);
            let is_intact =
                || offset < own.len() && frame::parse(&own.slice(offset..), offset as u64).is_ok();
            match frame {
                // Its root covers all before it, so what differed there was damage.
                Frame::Checkpoint(_) if is_equal => self.has_diverged = false,
                Frame::Checkpoint(seal) if next.is_some_and(|next| seal.size > next) => {
                    self.has_diverged = true;
                }
                _ if !is_equal && is_intact() => self.has_diverged = true,
                _ => {}
            }
            offset += length;
        }
    }
}
