//! What Codex's tool calls and their outputs mean. An output has no error flag.

use deedbook_proto::v1::Outcome;
use itertools::Itertools;
use serde_json::Value;

use crate::import::{
    call::{Account, Call, Teller},
    ending::{Decision, Ending},
    event::Place,
    json::{integer, text, unquoted, words},
    log::Log,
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

/// Reads a call as a rollout, a hook or a log record gives it.
pub(super) fn call(id: &str, tool: &str, input: &Value) -> Call {
    // Hooks have names of their own for some tools.
    let tool = match tool {
        "Bash" => "exec_command",
        tool => tool.strip_prefix("collaboration").unwrap_or(tool),
    };
    let mut call = Call::new(id, tool, input);
    call.note.push_str(text(&call.arguments, "justification"));
    // What is typed into a program may be code in any language, so it is an unknown program's word.
    if tool == "write_stdin" && text(&call.arguments, "chars").contains(|c: char| !c.is_control()) {
        call.runs("chars");
        call.argv = vec![tool.to_owned(), std::mem::take(&mut call.script)];
    }
    call.account = if call.class == "shell" { Account::FolderKnown } else { Account::Full };
    call.teller = Some(Teller::Codex);
    call
}

/// Records a rollout's call. Returns whether it is no copy.
pub(super) fn record(call: &Call, at: &Place, log: &mut Log) -> bool {
    log.call(at, &Call { teller: Some(Teller::Codex), ..call.clone() })
}

/// A script of code mode as one call, which is how the first release named it.
pub(super) fn whole_script(id: &str, script: &str) -> Call {
    let mut call = Call::new(id, "exec", &script.into());
    if script.contains("tools.exec_command") || script.contains("tools.shell_command") {
        call.script = values_of(script, "cmd").chain(values_of(script, "command")).join("\n");
    }
    call
}

/// A call whose arguments a script works out as it runs. The script's text stands for them.
pub(super) fn computed_call(id: &str, tool: &str, script: &str) -> Call {
    // A tool that is picked as the script runs may be the shell.
    let tool = if tool.is_empty() { "exec_command" } else { tool };
    let mut call = Call::new(id, tool, &Value::Null);
    if call.class == "shell" || tool == "write_stdin" {
        call.class = "shell";
        call.argv = vec!["codex-script".to_owned(), script.to_owned()];
    } else {
        call.arguments = script.into();
    }
    call
}

/// Reads the result of a call as its script printed it.
pub(super) fn printed_ending(call: &Call, printed: &Value) -> Ending {
    let mut ending = Ending::of_fields(printed);
    if ending.outcome == Outcome::Unspecified {
        ending.outcome = match call.class {
            "shell" if unquoted(printed).get("session_id").is_some() => Outcome::Running,
            "shell" => Outcome::Unspecified,
            // The other tools fail by ending the script.
            _ => Outcome::Succeeded,
        };
    }
    ending
}

/// Reads the error of a script that failed.
pub(super) fn script_failure(output: &str) -> Option<Ending> {
    let rest = output.strip_prefix("Script failed")?;
    let message = rest.rsplit_once("Script error:").map_or("", |(_, message)| message.trim());
    let blocked = Ending::flagged(true, message).or_blocked();
    Some(match refusal(message) {
        _ if blocked.was_blocked() => blocked,
        Some(decision) => Ending::refused(decision, output),
        None => Ending::new(Outcome::Failed, output),
    })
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
        if (is_answer || class == "tool") && ending.outcome == Outcome::Unspecified {
            ending.outcome = Outcome::Succeeded;
            ending.former_outcome = Some(Outcome::Unspecified).filter(|_| !is_answer);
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
    if let Some(failure) = script_failure(&output) {
        return failure;
    }
    if let Some(decision) = refusal(&output).filter(|_| matches!(class, "shell" | "edit")) {
        Ending::refused(decision, output)
    } else if FAILURES.iter().any(|phrase| output.starts_with(phrase)) {
        Ending::new(Outcome::Failed, output)
    } else if output == "Plan updated" {
        Ending::new(Outcome::Succeeded, output)
    } else if class == "edit" {
        Ending::of_editor(&output)
    } else {
        Ending::new(Outcome::Unspecified, output)
    }
}
