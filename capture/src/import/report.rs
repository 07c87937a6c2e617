//! What became of one file.

use deedbook_proto::error::Error;
use serde::{Deserialize, Serialize};

const PROBLEMS_LISTED: usize = 20;

/// What an import found in one file, and how much of it was new.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileReport {
    /// The file, as it was named.
    pub path: String,
    /// A format's name, `empty`, or `unknown` for a file that was left alone.
    pub format: String,
    /// Records that the ledger did not have yet.
    pub new_records: u64,
    /// Damaged lines.
    pub skipped_lines: u64,
    /// Sound lines that say nothing about an action.
    pub ignored_lines: u64,
    /// Calls that the agent made.
    pub tool_calls: u64,
    /// Those of them that the file shows no result for.
    pub unanswered_calls: u64,
    /// Those of them that the file gives no time for.
    pub undated_calls: u64,
    /// Calls of subagents that the file only echoes.
    pub nested_calls: u64,
    /// Results whose calls the file does not hold.
    pub stray_results: u64,
    /// The last line is half written, and waits for the next import.
    pub unfinished: bool,
    /// The file is as it was at its last import, and was not read.
    pub unchanged: bool,
    /// The first damaged lines, each with its number and cause.
    pub problems: Vec<String>,
}

impl FileReport {
    /// The `format` of a file that was left alone.
    pub const UNKNOWN: &str = "unknown";

    /// Counts a damaged line.
    pub(super) fn skip(&mut self, place: &str, error: &Error) {
        self.skipped_lines += 1;
        if self.problems.len() < PROBLEMS_LISTED {
            self.problems.push(format!("{place}: {error}"));
        }
    }
}
