//! How a call ended, and who decided whether it might run.

use deedbook_proto::v1::{Outcome, Verb};
use deedbook_query::patch::Patch;
use serde_json::Value;

use super::{
    event::Place,
    json::{integer, plain, text, unquoted, words},
    name::Name,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Ending {
    /// Unspecified if the source shows a result, but not whether it was a success.
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub output: String,
    /// Whether the file that was written turned out to be new.
    pub verb: Option<Verb>,
    /// What an edit did, if the source says.
    pub patches: Vec<Patch>,
    pub decision: Option<Decision>,
    pub labels: Vec<(&'static str, String)>,
    /// One of [`deedbook_query::marks`], or nothing.
    pub mark: &'static str,
    /// The outcome that the first release stored for such a result, if that was another.
    pub former_outcome: Option<Outcome>,
}

/// A grant or a refusal that the source records as such. That a call ran is none.
#[derive(Clone, Debug)]
pub(super) struct Decision {
    pub outcome: Outcome,
    pub is_automatic: bool,
    pub note: String,
    /// The record that must be in the ledger for this to be so.
    pub needs: Option<Name>,
}

impl Decision {
    pub fn by_person(outcome: Outcome, note: &str) -> Self {
        Self { outcome, is_automatic: false, note: note.to_owned(), needs: None }
    }

    pub fn automatic(outcome: Outcome, note: &str) -> Self {
        Self { outcome, is_automatic: true, note: note.to_owned(), needs: None }
    }

    /// The person's decision on a call, provided that a hook heard the host ask them about it.
    pub fn if_asked(outcome: Outcome, at: &Place, id: &str) -> Self {
        Self {
            needs: Some(at.request_name(id)),
            ..Self::by_person(outcome, "at the host's prompt")
        }
    }
}

/// What an enforcing hook tells its host, which passes it on as the call's error.
pub const BLOCKED: &str = "Deedbook blocked this call";

impl Ending {
    /// A call that the hook blocked never ran, though its transcript shows an ordinary error.
    pub fn or_blocked(self) -> Self {
        let first = self.output.lines().next().unwrap_or_default();
        let is_error = match self.outcome {
            Outcome::Unspecified => first.contains("PreToolUse hook"),
            outcome => outcome == Outcome::Failed,
        };
        match is_error && self.exit_code.is_none() && first.contains(BLOCKED) {
            true => Self { outcome: Outcome::Denied, decision: None, ..self },
            // A host files a hook's block as a denial by rule, which would outlast a late approval.
            false if self.was_blocked() => Self { decision: None, ..self },
            false => self,
        }
    }

    pub fn was_blocked(&self) -> bool {
        self.outcome == Outcome::Denied
            && self.output.lines().take(1).any(|it| it.contains(BLOCKED))
    }

    pub fn new(outcome: Outcome, output: impl Into<String>) -> Self {
        Self { outcome, output: output.into(), ..Self::default() }
    }

    pub fn flagged(is_error: bool, output: impl Into<String>) -> Self {
        Self::new(if is_error { Outcome::Failed } else { Outcome::Succeeded }, output)
    }

    pub fn exited(code: i32, output: impl Into<String>) -> Self {
        Self { exit_code: Some(code), ..Self::flagged(code != 0, output) }
    }

    pub fn refused(decision: Decision, output: impl Into<String>) -> Self {
        Self { decision: Some(decision), ..Self::new(Outcome::Denied, output) }
    }

    /// What a structured result says of itself, as MCP's and many tools' do.
    pub fn of_fields(result: &Value) -> Self {
        let fields = unquoted(result);
        let inner = [&fields["output"], &fields["content"]].map(words).concat();
        let output = if inner.is_empty() { plain(result) } else { inner };
        let has_error = fields["error"].is_object() || !text(&fields, "error").is_empty();
        let flag = [&fields["isError"], &fields["is_error"]].iter().find_map(|flag| flag.as_bool());
        let is_error = flag.or(fields["success"].as_bool().map(|is_success| !is_success));
        match (integer(&fields["exit_code"]), is_error) {
            (Some(code), _) if code != 0 => Self::exited(code, output),
            (_, Some(true)) => Self::flagged(true, output),
            _ if has_error => Self::flagged(true, output),
            (Some(code), _) => Self::exited(code, output),
            (_, Some(false)) => Self::flagged(false, output),
            _ => Self::new(Outcome::Unspecified, output),
        }
    }

    /// The file tools that several agents share have no error flag, but answer in set phrases.
    pub fn of_editor(output: &str) -> Self {
        const REFUSALS: [&str; 9] = [
            "ERROR:",
            "Error:",
            "<tool_use_error>",
            "Your proposed edit has introduced",
            "Your edit was not applied",
            "No replacement was performed",
            "No file open",
            "File already exists",
            "apply_patch verification failed",
        ];
        const SUCCESSES: [&str; 7] = [
            "[File: ",
            "File created successfully",
            "File updated.",
            "Text replaced.",
            "Replaced ",
            "Here's the ",
            "Success. Updated",
        ];
        let line = output.trim_start().lines().next().unwrap_or_default();
        let starts = |phrases: &[&str]| phrases.iter().any(|phrase| line.starts_with(phrase));
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
        let outcome = if starts(&REFUSALS) {
            Outcome::Failed
        } else if starts(&SUCCESSES)
            || line.starts_with("The file ") && says(&[" has been edited", " has been updated"])
        {
            Outcome::Succeeded
        } else {
            Outcome::Unspecified
        };
        Self::new(outcome, output)
    }
}
