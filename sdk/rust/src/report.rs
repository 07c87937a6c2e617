//! How a command, a check, a probe or a rollback ended.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Output},
};

use deedbook_proto::v1::Details;

use crate::excerpt::Excerpt;

/// How a command, a check, a probe or a rollback ended.
///
/// What [`std::process::Command::output`] returns converts into one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Whether it succeeded, passed or found all well.
    pub is_success: bool,
    /// Its exit status, as a shell gives it.
    pub exit_code: Option<i32>,
    /// More for its record: labels, or the resources that it changed.
    pub details: Details,
    /// Says that its recorder signs nothing after it, so that a reader misses no record.
    pub is_last: bool,
    pub(crate) output: String,
}

impl Report {
    /// It went well.
    pub fn success() -> Self {
        Self { is_success: true, ..Self::default() }
    }

    /// It went badly.
    pub fn failure() -> Self {
        Self::default()
    }

    /// Adds what it printed or said. A long text is cut.
    pub fn with_output(mut self, output: impl AsRef<[u8]>) -> Self {
        self.add_output(Excerpt::of(output), "output");
        self
    }

    /// Reports a process's end. `outputs` are its standard output, and then its standard error.
    pub fn of_process(status: ExitStatus, outputs: impl IntoIterator<Item = Excerpt>) -> Self {
        let exit_code = status.code().or(status.signal().map(|signal| 128 + signal));
        let mut report = Self { is_success: status.success(), exit_code, ..Self::default() };
        for (excerpt, field) in outputs.into_iter().zip(["output", "stderr"]) {
            report.add_output(excerpt, field);
        }
        report
    }

    fn add_output(&mut self, excerpt: Excerpt, field: &str) {
        let text = excerpt.into_text(&mut self.details, field);
        if !text.is_empty() && !self.output.is_empty() && !self.output.ends_with('\n') {
            self.output.push('\n');
        }
        self.output.push_str(&text);
    }
}

impl From<io::Result<Output>> for Report {
    fn from(ended: io::Result<Output>) -> Self {
        match ended {
            Ok(Output { status, stdout, stderr }) => {
                Self::of_process(status, [stdout, stderr].map(Excerpt::of))
            }
            Err(error) => Self::failure().with_output(format!("it could not be started: {error}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_a_signal_ended_failed_with_a_shells_status() {
        let outputs = ["out", "err\n"].map(Excerpt::of);
        let report = Report::of_process(ExitStatus::from_raw(9), outputs);
        assert!(!report.is_success);
        assert_eq!(report.exit_code, Some(137));
        assert_eq!(report.output, "out\nerr\n");
    }
}
