//! The formats that have one row a line. Each function returns how many rows it wrote.

use deedbook_proto::checkpoint::SignedCheckpoint;
use deedbook_query::export::{CHANGE_COLUMNS, Extract, change_cells, ocsf::Events};

use super::pipe::Pipe;
use crate::{Error, Result, json, spreadsheet::CsvWriter};

pub(super) fn csv(extract: &Extract, out: &mut Pipe, progress: &dyn Fn(u64)) -> Result<u64> {
    let mut table = CsvWriter::new(out)?;
    table.write_row(CHANGE_COLUMNS)?;
    let rows = extract.actions(|position, exported| {
        progress(position);
        table.write_row(change_cells(exported)).map_err(Error::from)
    })?;
    table.finish()?;
    Ok(rows)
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
