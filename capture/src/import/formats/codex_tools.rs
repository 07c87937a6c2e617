//! What Codex's tool calls and their outputs mean. An output has no error flag.

use deedbook_proto::v1::Outcome;
use itertools::Itertools;
use serde_json::Value;

use crate::import::{
    call::{Call, patched_files},
    ending::{Decision, Ending},
    json::{integer, text, unquoted, words},
};

const FAILURES: [&str; 6] = [
    "failed to parse function arguments",
    "failed in sandbox",
    "execution error",
    "exec_command failed",
    "unsupported call",
    "aborted",
];

/// The double-quoted string that `source` starts with.
fn literal(source: &str) -> Option<String> {
    serde_json::Deserializer::from_str(source).into_iter().next()?.ok()
}

/// The strings that a script gives as values of this key.
fn values_of<'a>(script: &'a str, key: &'a str) -> impl Iterator<Item = String> + 'a {
    script.match_indices(key).filter_map(move |(at, _)| {
        let rest = script[at + key.len()..].trim_start_matches('"').trim_start();
        literal(rest.strip_prefix(':')?)
    })
}

pub(super) fn call(id: &str, tool: &str, input: &Value) -> Call {
    let mut call = Call::new(id, tool, input);
    call.note.push_str(text(&call.arguments, "justification"));
    // In code mode the input is JavaScript that calls the other tools.
    if let ("exec", Some(script)) = (tool, input.as_str()) {
        let patches =
            script.match_indices("\"*** Begin Patch").filter_map(|(at, _)| literal(&script[at..]));
        call.resources = patches.flat_map(|patch| patched_files(&patch)).collect();
        if script.contains("tools.exec_command") || script.contains("tools.shell_command") {
            call.class = "shell";
            call.script = values_of(script, "cmd").chain(values_of(script, "command")).join("\n");
            call.cwd = values_of(script, "workdir").all_equal_value().unwrap_or_default();
        } else if !call.resources.is_empty() {
            call.class = "edit";
        }
    }
    call
}

pub(super) fn status(item: &Value) -> Outcome {
    match text(item, "status") {
        "completed" => Outcome::Succeeded,
        "failed" => Outcome::Failed,
        "declined" => Outcome::Denied,
        _ => Outcome::Unspecified,
    }
}

/// The lines of a patch that would name these changes.
pub(super) fn patch_naming(changes: &Value) -> String {
    let line =
        |(path, change): (&String, &Value)| match (text(change, "type"), text(change, "move_path"))
        {
            ("add", _) => format!("*** Add File: {path}"),
            ("delete", _) => format!("*** Delete File: {path}"),
            (_, "") => format!("*** Update File: {path}"),
            (_, moved) => format!("*** Update File: {path}\n*** Move to: {moved}"),
        };
    changes.as_object().into_iter().flatten().map(line).join("\n")
}

/// What Codex wrote above a command's own output, which could say anything. Its last lines come
/// first, as the first ones may quote the command.
fn header(output: &str) -> impl Iterator<Item = &str> {
    let end =
        output.find("Wall time").and_then(|from| Some(from + output[from..].find("\nOutput:")?));
    output[..end.unwrap_or(0)].lines().rev()
}

fn stated<T: std::str::FromStr>(output: &str, phrase: &str) -> Option<T> {
    header(output).take(4).find_map(|line| line.strip_prefix(phrase)?.trim().parse().ok())
}

pub(super) fn running_process(output: &str) -> Option<i64> {
    stated(output, "Process running with session ID")
}

pub(super) fn refusal(message: &str) -> Option<Decision> {
    let line = message.trim_start().lines().next()?;
    if line.contains("rejected by user") {
        Some(Decision::by_person(Outcome::Denied, ""))
    } else {
        let is_policy = line.contains("approval policy is") && line.contains("reject")
            || line.starts_with("patch rejected")
            || line.contains("blocked by policy");
        is_policy.then(|| Decision::automatic(Outcome::Denied, line))
    }
}

pub(super) fn ending(class: &str, output: &Value) -> Ending {
    let fields = unquoted(output);
    if let Some(code) = integer(&fields["metadata"]["exit_code"]) {
        return Ending::exited(code, text(&fields, "output"));
    }
    if fields.is_object() {
        let mut ending = Ending::of_fields(output);
        // Codex's own tools fail in prose.
        let is_answer = class == "subagent" || fields["content"].is_array();
        if is_answer && ending.outcome == Outcome::Unspecified {
            ending.outcome = Outcome::Succeeded;
        }
        return ending;
    }
    let output = words(output);
    if let Some(code) =
        stated(&output, "Process exited with code").or(stated(&output, "Exit code:"))
    {
        return Ending::exited(code, output);
    }
    if running_process(&output).is_some() || output.starts_with("Script running") {
        return Ending::new(Outcome::Running, output);
    }
    let has_failed = output.starts_with("Script failed");
    let message = match output.rsplit_once("Script error:") {
        Some((_, message)) if has_failed => message,
        _ if matches!(class, "shell" | "edit") => &output,
        _ => "",
    };
    if let Some(decision) = refusal(message) {
        Ending::refused(decision, output)
    } else if has_failed || FAILURES.iter().any(|phrase| output.starts_with(phrase)) {
        Ending::new(Outcome::Failed, output)
    } else if output == "Plan updated" || class == "edit" && output.starts_with("Script completed")
    {
        Ending::new(Outcome::Succeeded, output)
    } else if class == "edit" {
        Ending::of_editor(&output)
    } else {
        Ending::new(Outcome::Unspecified, output)
    }
}
