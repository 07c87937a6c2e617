//! How Claude Code says that a call ended, or never ran.

use deedbook_proto::v1::{Outcome, Verb};
use deedbook_query::marks;
use serde_json::Value;

use crate::import::{
    ending::{Decision, Ending},
    event::Place,
    json::{text, words},
    patches,
};

/// The only refusal that the first release knew by its words.
const REFUSED_AT_PROMPT: &str = "The user doesn't want to proceed";
const REFUSED_BY_PERSON: [&str; 2] =
    ["The user doesn't want to take this action", "User denied tool use"];
/// How a refusal by a rule, a hook or a classifier starts, and what it goes on to say.
const REFUSED_BY_HOST: [(&str, &str); 9] = [
    ("Permission to ", "has been denied"),
    ("Permission for this ", "denied"),
    ("PreToolUse:", "hook"),
    ("Hook PreToolUse:", "denied"),
    ("Claude requested permissions to ", ""),
    ("This command requires approval", ""),
    ("This Bash command contains multiple operations", "approval"),
    ("<tool_use_error>File is in a directory that is denied", ""),
    ("<tool_use_error>Permission to ", "has been denied"),
];
/// What follows the words of a refusal if the person stopped a call that had started.
const STOPPED_MIDWAY: &str = "this call was stopped while running";
const INTERRUPTED_AT_PROMPT: &str = "[Request interrupted by user for tool use]";
/// Older releases also say that of a call that had started. One that ends later than this, in
/// microseconds, may have run.
const INTERRUPTED_BEFORE_START_MAX: i64 = 10_000_000;

/// Reads an error that is a refusal, by its words alone.
fn refusal(output: &str) -> Option<Ending> {
    let is_hosts =
        |(start, rest): &(&str, &str)| output.starts_with(start) && output.contains(rest);
    let decision = if REFUSED_BY_PERSON.iter().any(|start| output.starts_with(start)) {
        Some(Decision::by_person(Outcome::Denied, ""))
    } else if REFUSED_BY_HOST.iter().any(is_hosts) {
        Some(Decision::automatic(Outcome::Denied, output.lines().next().unwrap_or_default()))
    } else if output.starts_with(INTERRUPTED_AT_PROMPT) {
        None
    } else {
        return None;
    };
    let former_outcome = Some(Outcome::Failed);
    Some(Ending { decision, former_outcome, ..Ending::new(Outcome::Denied, output) })
}

/// The end of a call that the person stopped as it ran, so that it may have done part of its work.
fn stopped_midway(output: String) -> Ending {
    Ending { former_outcome: Some(Outcome::Denied), ..Ending::new(Outcome::Failed, output) }
}

fn of_error(output: String, structured: &Value) -> Ending {
    if output.starts_with(REFUSED_AT_PROMPT) && output.contains(STOPPED_MIDWAY) {
        return stopped_midway(output);
    }
    if output.starts_with(REFUSED_AT_PROMPT) || structured == "User rejected tool use" {
        return Ending::refused(Decision::by_person(Outcome::Denied, ""), output);
    }
    // Only a failure states its code, and the output of a success could start with anything.
    let stated = output.strip_prefix("Exit code ").and_then(|it| it.split_whitespace().next());
    if let Some(code) = stated.and_then(|code| code.parse().ok()) {
        return Ending { exit_code: Some(code), ..Ending::flagged(true, output) };
    }
    let failure = Ending::flagged(true, output).or_blocked();
    if failure.was_blocked() {
        return failure;
    }
    let output = &failure.output;
    if let Some(refusal) = refusal(output) {
        return refusal;
    }
    // Claude Code's own checks answer in this tag. So does a tool that broke down as it ran.
    let is_dropped =
        output.starts_with("<tool_use_error>") && !output.contains("Error calling tool");
    Ending { mark: if is_dropped { marks::NOT_STARTED } else { "" }, ..failure }
}

fn of_success(output: String, structured: &Value) -> Ending {
    let is_monitor = structured["taskId"].is_string() && structured.get("timeoutMs").is_some();
    if structured["interrupted"] == true {
        Ending::flagged(true, output)
    } else if structured["backgroundTaskId"].is_string() || structured["status"] == "async_launched"
    {
        Ending::new(Outcome::Running, output)
    } else if is_monitor {
        Ending { former_outcome: Some(Outcome::Succeeded), ..Ending::new(Outcome::Running, output) }
    } else if structured["returnCodeInterpretation"].is_string() {
        Ending { mark: marks::NONZERO_EXIT, ..Ending::flagged(false, output) }
    } else {
        Ending::flagged(false, output)
    }
}

/// `structured` is the result in the form that only Claude Code itself writes.
pub(in crate::import) fn ending(is_error: bool, output: String, structured: &Value) -> Ending {
    let ending =
        if is_error { of_error(output, structured) } else { of_success(output, structured) };
    let verb = match text(structured, "type") {
        "create" => Some(Verb::Create),
        "update" => Some(Verb::Update),
        _ => None,
    };
    let labels = vec![
        ("subagent", text(structured, "agentId").to_owned()),
        ("exit", text(structured, "returnCodeInterpretation").to_owned()),
    ];
    let patches = if is_error { Vec::new() } else { patches::of_claude_code(structured) };
    Ending { verb, labels, patches, ..ending }
}

/// `line` is the line that holds the `tool_result` block.
pub(super) fn ending_in(block: &Value, line: &Value) -> Ending {
    let is_error = block["is_error"] == true;
    let output = words(&block["content"]);
    match line["toolDenialKind"].as_str().filter(|_| is_error) {
        Some(_) if line["toolCallEnded"] == "stopped_during_run" => stopped_midway(output),
        Some("user-rejected") => Ending::refused(Decision::by_person(Outcome::Denied, ""), output),
        Some(kind) => Ending::refused(Decision::automatic(Outcome::Denied, kind), output),
        None => ending(is_error, output, &line["toolUseResult"]),
    }
}

/// The same for a call that was asked for at the time `started`.
pub(super) fn ending_of_call(block: &Value, line: &Value, started: i64, at: &Place) -> Ending {
    let mut ending = ending_in(block, line);
    let took_long = started > 0 && at.time - started > INTERRUPTED_BEFORE_START_MAX;
    if ending.outcome == Outcome::Denied
        && ending.output.starts_with(INTERRUPTED_AT_PROMPT)
        && took_long
    {
        return stopped_midway(ending.output);
    }
    if ending.outcome == Outcome::Failed && ending.former_outcome == Some(Outcome::Denied) {
        // It ran, and the line of a call that is broken off does not say who allowed it.
        ending.decision =
            Some(Decision::if_asked(Outcome::Granted, at, text(block, "tool_use_id")));
    }
    ending
}

/// The yes of the person or of a hook, if a result's line records one. A saved rule is none.
pub(super) fn grant_in(line: &Value) -> Option<Decision> {
    let decision = &line["permissionDecision"];
    let source = text(decision, "source");
    if decision["decision"] != "accept" || decision["reasonType"] == "rule" {
        return None;
    }
    if source == "hook" {
        return Some(Decision::automatic(Outcome::Granted, "a hook allowed it"));
    }
    source.starts_with("user").then(|| Decision::by_person(Outcome::Granted, source))
}

/// Names the person's decision, if the result is one. It concerns a plan or a question, so it is
/// no approval of any one action.
pub(super) fn persons_word(ending: &Ending, structured: &Value) -> Option<&'static str> {
    // Any tool could print such words, but none writes the structured result.
    let is_plan =
        structured.get("plan").is_some() && ending.output.starts_with("User has approved");
    let is_answer = structured["answers"].is_object() && structured["questions"].is_array();
    match ending.outcome {
        Outcome::Succeeded if is_plan => Some("the person approved the plan"),
        Outcome::Succeeded if is_answer => Some("the person's answers"),
        _ => None,
    }
}
