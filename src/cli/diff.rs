//! `diff` on a screen, or for `git apply`.

use clap::{ArgGroup, Args};
use deedbook_query::{Completeness, answers::DiffRow, patch::UNKNOWN_PLACE};
use itertools::Itertools;

use super::{Context, Exit, filters::Filters, output, read};
use crate::Result;

#[derive(Args)]
#[command(group = ArgGroup::new("subject").args(["reference", "run"]).multiple(true).required(true))]
pub(super) struct DiffCommand {
    /// A row's ref (agent/run/action), or an action id that is unambiguous
    #[arg(value_name = "REF")]
    reference: Option<String>,
    #[command(flatten)]
    filters: Filters<DiffRow>,
}

impl DiffCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut query = self.filters.query()?;
        query.reference = self.reference;
        let source = context.source()?;
        let mut pager = source.pages::<DiffRow>(&query);
        let mut rows = Vec::new();
        while let Some(page) = pager.next_page()? {
            rows.extend(page);
        }
        let mut completeness = pager.completeness().clone();
        if context.json {
            output::json(&rows)?;
        } else {
            let patch = render(&rows, &mut completeness);
            if output::patch(&patch)? != patch {
                completeness.hint("control characters are escaped, so apply the diffs of --json");
            }
        }
        Ok(read::conclude(&completeness))
    }
}

/// Joins the diffs into one patch for the folder that has most of them. Tools pass over the rest.
fn render(rows: &[DiffRow], completeness: &mut Completeness) -> String {
    let counts = rows.iter().counts_by(|row| row.folder.as_str());
    let main = counts.iter().max_by_key(|(folder, count)| (**count, **folder));
    let Some((main, _)) = main else {
        completeness.hint(completeness.cannot_tell().unwrap_or("no edit is recorded"));
        return String::new();
    };
    if counts.len() > 1 {
        completeness.hint(format!("edits outside {main} are shown as comments"));
    }
    let is_unplaced = |row: &DiffRow| row.diff.split_inclusive('\n').any(|it| it == UNKNOWN_PLACE);
    if rows.iter().any(is_unplaced) {
        completeness.hint("edits whose place no record shows are comments, and stay in the files");
    }
    let mut patch = String::new();
    for row in rows {
        let title = format!("{} in {}", row.reference, row.folder).replace('\n', " ");
        patch.push_str(&format!("# {title}\n"));
        let margin = if row.folder == *main && !is_unplaced(row) { "" } else { "# " };
        patch.extend(row.diff.split_inclusive('\n').flat_map(|line| [margin, line]));
    }
    patch
}
