//! The masked copies that an erasure asks for.
//!
//! The ledger makes each from the stored part, and signs it. So an admin can leave words out of a
//! record, and cannot put any in.

use deedbook_proto::{
    Limits, StreamId,
    error::{Error, ErrorKind, Result},
    key_file::KeyFile,
    stream::{Draft, Stream},
    v1::Flag,
};
use deedbook_query::{Part, Scope, Snapshot, View, erasure::mask, governance::Denial};

use crate::{history::History, secrets, writer::admit::Admitted};

/// The copies share one commit with their erasure, and these bound it.
const COPIES_MAX: usize = 8192;
const ORIGINAL_BYTES_MAX: usize = 64 << 20;

fn drafts(erasure: &Admitted, history: &History) -> Result<Vec<Draft>> {
    let mut drafts = Vec::new();
    let mut bytes = 0;
    let view = View::new(history, &Scope::All);
    for asked in erasure.masks() {
        let index = asked.index;
        let part = asked.part as usize;
        let Some(record) = view.record(index)?.filter(|it| !it.header.is_governance()) else {
            return Err(Denial::Invalid(format!("record {index} cannot be masked")).into());
        };
        // What is gone already stays so, also when an erasure is sent twice.
        let Part::Salted(salted) = history.part(index, part)? else { continue };
        if !record.header.commits_to(part, &salted) {
            return Err(Error::damaged(format!("the content of record {index} is altered")));
        }
        bytes += salted.len();
        if bytes > ORIGINAL_BYTES_MAX || drafts.len() == COPIES_MAX {
            let limits = format!("{COPIES_MAX} parts or {ORIGINAL_BYTES_MAX} bytes");
            let message = format!("what the batch masks is past the limit of {limits}");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let copy = mask::copy(&record, asked, &salted);
        let misfit = || Error::invalid(format!("the mask does not fit record {index}"));
        drafts.push(copy.ok_or_else(misfit)?);
    }
    Ok(drafts)
}

/// Makes and signs the copies that the erasures in a batch ask for. Most batches have none.
pub(super) fn of(
    batch: &Admitted,
    history: &History,
    log_secret: Option<&KeyFile>,
) -> Result<Vec<Admitted>> {
    let mut drafts = drafts(batch, history)?;
    let Some(last) = drafts.last_mut() else { return Ok(Vec::new()) };
    last.header.set(Flag::Last);
    let key = log_secret.ok_or_else(secrets::key_lost)?;
    // The originals met the sink's limits, and a marker may be longer than what it replaces.
    let mut limits = Limits::default();
    limits.details_bytes = 2 * ORIGINAL_BYTES_MAX;
    limits.attachment_bytes = 2 * ORIGINAL_BYTES_MAX;
    limits.batch_bytes = 4 * ORIGINAL_BYTES_MAX;
    let mut stream = Stream::new(key.ledger, key.secret.clone(), StreamId(rand::random()), limits);
    for draft in drafts {
        stream.push(draft, rand::random)?;
    }
    let admit = |batch| Admitted::check(batch, &history.governance, &limits);
    stream.sign().into_iter().map(admit).collect()
}
