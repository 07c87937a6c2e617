//! The formats that have one row a line. Each function returns how many rows it wrote.

use std::io::{self, Write};

use deedbook_proto::checkpoint::SignedCheckpoint;
use deedbook_query::export::{CHANGE_COLUMNS, Extract, change_cells, ocsf::Events};

use super::pipe::Pipe;
use crate::{Error, Result, json};

/// Without it, Excel reads UTF-8 as the system's code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) fn csv(extract: &Extract, out: &mut Pipe, progress: &dyn Fn(u64)) -> Result<u64> {
    out.write_all(BYTE_ORDER_MARK.as_bytes())?;
    let mut table = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
    table.write_record(CHANGE_COLUMNS).map_err(io::Error::from)?;
    let rows = extract.actions(|position, exported| {
        progress(position);
        table.write_record(change_cells(exported)).map_err(Error::unavailable_from)
    })?;
    Ok(table.flush().map(|()| rows)?)
}

pub(super) fn jsonl(extract: &Extract, out: &mut Pipe, progress: &dyn Fn(u64)) -> Result<u64> {
    extract.actions(|position, exported| {
        progress(position);
        Ok(json::write_line(out, exported)?)
    })
}

pub(super) fn ocsf(
    extract: &Extract,
    checkpoint: &SignedCheckpoint,
    out: &mut Pipe,
    progress: &dyn Fn(u64),
) -> Result<u64> {
    let events = Events::new(checkpoint);
    let mut write = |event| json::write_line(out, &event).map_err(Error::from);
    let actions = extract.actions(|position, exported| {
        progress(position);
        write(events.of_action(exported))
    })?;
    Ok(actions + extract.findings(|finding| write(events.of_finding(finding)))?)
}
