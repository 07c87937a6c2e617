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
    /// The records that seem new, and were not stored as they may not be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
}

/// Records that an import left out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Withheld {
    /// How many they are.
    pub records: u64,
    /// Why the first was left out.
    pub cause: Doubt,
}

/// Why an event that seems new may repeat erased or stored content.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// It may come from a line that an earlier import skipped, and that was then erased.
    ErasedLine,
    /// Damage has taken records that it may repeat, and the index that knew their events.
    Damage,
    /// Release 0.1 may have stored its run under an id that other redaction rules gave.
    FormerRun,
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
