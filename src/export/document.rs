//! The formats other than a bundle. They are made alike from a ledger and from a bundle.

use deedbook_proto::checkpoint::SignedCheckpoint;
use deedbook_query::export::{
    CHANGE_COLUMNS, Evidence, Extract, Population, change_cells, ocsf::Events,
};

use super::{pipe::Pipe, report::Report};
use crate::{Error, Result, json, manifest::Format, spreadsheet::CsvWriter};

/// What a document was made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Provenance {
    /// A ledger, which signs a manifest for it.
    Ledger,
    /// A bundle, by whoever holds that.
    Bundle,
}

/// A population, and what is known of where it comes from.
pub(super) struct Document<'a> {
    pub population: &'a Population<'a>,
    pub provenance: Provenance,
    pub checkpoint: &'a SignedCheckpoint,
    /// How many checkpoints with witnesses' signatures there are.
    pub cosignatures: usize,
    pub notes: &'a [String],
    pub now: i64,
}

impl Document<'_> {
    /// Writes the document, and returns its count of rows. `progress` hears indexes that only grow.
    pub fn write(&self, format: Format, out: &mut Pipe, progress: &dyn Fn(u64)) -> Result<u64> {
        let extract = Extract::new(self.population);
        match format {
            Format::Csv => csv(&extract, out, progress),
            Format::Jsonl => jsonl(&extract, out, progress),
            Format::Ocsf => ocsf(&extract, self.checkpoint, out, progress),
            Format::Html => {
                let evidence = Evidence::gather(&extract, self.cosignatures, progress)?;
                let report = Report {
                    evidence: &evidence,
                    criteria: self.population.criteria(),
                    checkpoint: self.checkpoint,
                    is_signed: self.provenance == Provenance::Ledger,
                    notes: self.notes,
                    now: self.now,
                };
                report.write(out)?;
                Ok(evidence.actions.count)
            }
            Format::Bundle => Err(Error::invalid("only a ledger can make a bundle")),
        }
    }
}

fn csv(extract: &Extract, out: &mut Pipe, progress: &dyn Fn(u64)) -> Result<u64> {
    let mut table = CsvWriter::new(out)?;
    table.write_row(CHANGE_COLUMNS)?;
    let rows = extract.actions(|position, exported| {
        progress(position);
        table.write_row(change_cells(exported)).map_err(Error::from)
    })?;
    table.finish()?;
    Ok(rows)
}

fn jsonl(extract: &Extract, out: &mut Pipe, progress: &dyn Fn(u64)) -> Result<u64> {
    extract.actions(|position, exported| {
        progress(position);
        Ok(json::write_line(out, exported)?)
    })
}

fn ocsf(
    extract: &Extract,
    checkpoint: &SignedCheckpoint,
    out: &mut Pipe,
    progress: &dyn Fn(u64),
) -> Result<u64> {
    let mut events = Events::new(checkpoint);
    let mut write = |event| json::write_line(out, &event).map_err(Error::from);
    let actions = extract.actions(|position, exported| {
        progress(position);
        write(events.of_action(exported))
    })?;
    Ok(actions + extract.findings(|finding| write(events.of_finding(finding)))?)
}
