//! What Gemini CLI's tool calls and their results mean. A command that exits with an error still
//! has the status `success`.

use deedbook_proto::v1::{Outcome, Verb};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::import::{
    call::{Account, Call, Naming, Teller},
    ending::{Decision, Ending},
    event::Place,
    json::{blocks, first, plain, text, texts},
    name::{
        Name,
        Piece::{Id, Words},
    },
};

/// The lines that follow a command's output, last first. Each may be absent.
const TRAILER: [&str; 5] =
    ["</untrusted_context>", PROCESS_GROUP, "Background PIDs:", SIGNAL, EXIT_CODE];
const PROCESS_GROUP: &str = "Process Group PGID:";
const SIGNAL: &str = "Signal:";
const EXIT_CODE: &str = "Exit Code:";
const REFUSED_BY_PERSON: [&str; 3] = [
    "[Operation Cancelled] Reason: User denied",
    "[Operation Cancelled] Reason: User did not allow",
    "Command was cancelled by user before it could start",
];
/// A queued call that was dropped with the one before it.
const NEVER_STARTED: &str = "[Operation Cancelled] Reason: User cancelled operation";
const CUT_SHORT: [&str; 2] =
    ["Command was automatically cancelled", "Command was cancelled by user"];
const IN_BACKGROUND: [&str; 2] =
    ["Command moved to background", "Command is running in background"];

/// Reads a call. Within a session, Gemini CLI takes calls with one id for one call.
pub(super) fn call(at: &Place, id: &str, tool: &str, input: &Value) -> Call {
    let mut call = match tool {
        "replace" => Call::of_class(id, tool, "edit", input),
        "grep_search" | "search_file_content" | "read_many_files" => {
            Call::of_class(id, tool, "search", input)
        }
        "google_web_search" => Call::of_class(id, tool, "web", input),
        "invoke_agent" | "delegate_to_agent" => Call::of_class(id, tool, "subagent", input),
        "read_mcp_resource" => Call::of_class(id, tool, "mcp", input),
        _ => Call::new(id, tool, input),
    };
    call.naming = Naming::Given(at.digest(&["call", id]));
    call.account = Account::Full;
    call.teller = Some(Teller::Gemini);
    let folder = first(&call.arguments, &["dir_path", "directory"]).to_owned();
    match call.class {
        "shell" => call.cwd = folder,
        _ if tool == "read_many_files" => {
            let listed = ["include", "paths"].map(|field| blocks(&call.arguments[field]));
            let paths = listed.into_iter().flatten().filter_map(Value::as_str);
            call.resources = paths.map(|path| (path.to_owned(), Verb::Read)).collect();
        }
        "search" if !folder.is_empty() => {
            call.note = format!("{} in {folder}", text(&call.arguments, "pattern"));
            call.resources = vec![(folder, Verb::Read)];
        }
        // The addresses to fetch stand in a request to another model.
        "web" => {
            let asked = text(&call.arguments, "prompt").split_whitespace();
            let urls =
                asked.filter(|word| word.starts_with("http://") || word.starts_with("https://"));
            let urls = urls.map(|url| url.trim_end_matches([',', '.', ';', ')']).to_owned());
            call.resources.extend(urls.map(|url| (url, Verb::Connect)));
        }
        _ => {}
    }
    call
}

/// Names a call by the response that asked for it, for a hook that cannot learn the call's id.
pub(super) fn name_in_response(at: &Place, response: &str, call: &Call) -> Name {
    at.name(&[Id("call of"), Id(response), Id(&call.tool), Words(&call.gist())])
}

/// The call that a request for the person's permission describes, as far as it does.
pub(super) fn asked_about(at: &Place, details: &Value) -> Option<Call> {
    let file = json!({"file_path": details["filePath"]});
    let (tool, input) = match text(details, "type") {
        "exec" => ("run_shell_command", json!({"command": details["command"]})),
        "edit" if text(details, "title").starts_with("Confirm Write") => ("write_file", file),
        "edit" => ("replace", file),
        _ => return None,
    };
    Some(call(at, "", tool, &input))
}

/// How a call ended, from what a hook is told.
pub(super) fn hooked_ending(class: &str, response: &Value) -> Ending {
    let told = &response["llmContent"];
    let said = told["text"].as_str().map_or_else(|| output(told), String::from);
    ending(class, !response["error"].is_null(), said, &response["returnDisplay"])
}

/// The text that a result gave the model, from a string or from parts.
pub(super) fn output(result: &Value) -> String {
    let responses = blocks(result).iter().map(|part| &part["functionResponse"]["response"]);
    let said = responses.flat_map(|it| [plain(&it["error"]), plain(&it["output"])]);
    said.chain(texts(result).map(String::from)).filter(|text| !text.is_empty()).join("\n")
}

/// How a call of a transcript ended, if it has.
pub(super) fn recorded_ending(class: &str, record: &Value) -> Option<Ending> {
    let is_error = match text(record, "status") {
        "success" => false,
        "error" | "cancelled" => true,
        _ => return None,
    };
    Some(ending(class, is_error, output(&record["result"]), &record["resultDisplay"]))
}

/// `display` is what the person was shown.
pub(super) fn ending(class: &str, is_error: bool, output: String, display: &Value) -> Ending {
    let opening = output.trim_start_matches("<untrusted_context>").trim_start();
    let opens = |phrases: &[&str]| phrases.iter().any(|phrase| opening.starts_with(phrase));
    let first_line = opening.lines().next().unwrap_or_default().to_owned();
    let is_by_rule = opens(&["Tool execution blocked"])
        || opens(&["Tool execution "]) && first_line.contains("denied by policy");
    if opens(&REFUSED_BY_PERSON) && (is_error || class == "shell") {
        Ending::refused(Decision::by_person(Outcome::Denied, ""), output)
    } else if is_error && is_by_rule {
        Ending::refused(Decision::automatic(Outcome::Denied, &first_line), output)
    } else if is_error && opens(&[NEVER_STARTED]) {
        Ending::new(Outcome::Denied, output)
    } else if class != "shell" {
        let verb = written_as(display, opening).filter(|_| class == "edit");
        Ending { verb, ..Ending::flagged(is_error, output) }
    } else if is_error || opens(&CUT_SHORT) {
        Ending::flagged(true, output)
    } else if opens(&IN_BACKGROUND) {
        Ending::new(Outcome::Running, output)
    } else {
        command_ending(output, &plain(display))
    }
}

fn written_as(display: &Value, output: &str) -> Option<Verb> {
    let is_new = display["isNewFile"] == true
        || output.starts_with("Successfully created")
        || output.starts_with("Created new file");
    is_new.then_some(Verb::Create)
}

/// Reads the lines after a command's output. Newer releases leave out an exit code of 0.
fn command_ending(output: String, display: &str) -> Ending {
    let mut lines = output.lines().rev().peekable();
    let trailer: Vec<&str> =
        TRAILER.iter().filter_map(|start| lines.next_if(|line| line.starts_with(start))).collect();
    // The command may itself have printed such a line last. The display then has it as often.
    let is_added = |line: &&&str| {
        display.contains(PROCESS_GROUP)
            || output.matches(**line).count() > display.matches(**line).count()
    };
    let stated = |start: &str| {
        trailer.iter().filter(is_added).find_map(|line| line.strip_prefix(start)).map(str::trim)
    };
    let was_killed = stated(SIGNAL).is_some_and(|signal| !matches!(signal, "0" | "(none)"));
    let is_whole = stated(PROCESS_GROUP).is_some()
        || output.trim_start_matches("<untrusted_context>\n").starts_with("Output: ");
    match stated(EXIT_CODE).map(str::parse::<i32>) {
        Some(Ok(code)) if code != 0 || !was_killed => Ending::exited(code, output),
        Some(_) => Ending::flagged(true, output),
        None if was_killed => Ending::flagged(true, output),
        None if is_whole => Ending::exited(0, output),
        // Another model has summed the output up.
        None => Ending::new(Outcome::Unspecified, output),
    }
}
