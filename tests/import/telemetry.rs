//! The telemetry of Claude Code, Codex and Gemini CLI, beside their transcripts.

use serde_json::{Value, json};

use super::{
    agents::{gemini_command, gemini_header, gemini_response},
    import,
    receiver::post,
    sources::{export, lines, log_export, span},
    statuses,
};
use crate::support::{assert_has, home::Home};

const ID: &str = "toolu_01Zk3vQ81xTb0aLm7RwYc2Hd";

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn claude(event: &str, id: &str, fields: Value) -> Value {
    let name = format!("claude_code.{event}");
    let common = json!({"event.name": name, "session.id": "s", "tool_use_id": id, "tool_name": "Bash", "success": "true"});
    with(common, fields)
}

fn named_span(name: &str, number: u8, attributes: Value) -> Value {
    with(span(1, number, attributes), json!({"name": name}))
}

fn column(home: &Home, field: &str) -> Vec<Value> {
    home.rows("actions").iter().map(|row| row[field].clone()).collect()
}

#[test]
fn claude_codes_parameters_have_the_whole_command_and_the_mcp_tool() {
    let home = Home::empty();
    let long = json!({
        "tool_input": json!({"command": "echo aaa…[599 chars]"}).to_string(),
        "tool_parameters": json!({"full_command": "echo aaaa; rm /w/a"}).to_string(),
    });
    let parameters = json!({"mcp_server_name": "billing", "mcp_tool_name": "refund"}).to_string();
    let mcp = json!({"tool_name": "mcp_tool", "tool_parameters": parameters});
    let records = [claude("tool_result", "long", long), claude("tool_result", "mcp", mcp)];
    import(&home, log_export(records).to_string());
    assert_eq!(home.rows("who /w/a --verb delete").len(), 1);
    assert_eq!(column(&home, "tool"), ["Bash", "mcp__billing__refund"]);
}

#[test]
fn who_points_to_a_path_whose_folder_is_not_known() {
    let home = Home::empty();
    let input = json!({"tool_input": json!({"command": "rm old.toml"}).to_string()});
    import(&home, log_export([claude("tool_result", ID, input)]).to_string());
    home.ok("who /w/config/old.toml").says("`who 'file://./old.toml'`");
    home.ok("who /w/config").says("`who file://.`");
    assert_eq!(home.rows("who file://./old.toml").len(), 1);
}

#[test]
fn a_saved_rule_is_no_persons_grant() {
    let home = Home::empty();
    let accepted = |entrypoint: &str| {
        let fields =
            json!({"decision": "accept", "source": "user_permanent", "app.entrypoint": entrypoint});
        claude("tool_decision", entrypoint, fields)
    };
    import(&home, log_export(["cli", "sdk-cli"].map(accepted)).to_string());
    let decision = |id| home.rows(&format!("why {id}"))[0]["approvals"][0]["decision"].clone();
    assert_eq!(["cli", "sdk-cli"].map(decision), ["granted", "waived"]);
}

#[test]
fn a_subagents_call_is_one_action_from_logs_spans_and_transcript_in_any_order() {
    let input = json!({"command": "rm a"});
    let ids =
        json!({"session.id": "s", "agent_id": "helper", "tool_use_id": ID, "tool_name": "Bash"});
    let result = with(ids.clone(), json!({"tool_input": input.to_string(), "success": "false"}));
    let spans = [
        named_span("claude_code.tool", 1, with(ids, json!({"full_command": "rm a"}))),
        named_span("claude_code.tool.execution", 2, json!({"session.id": "s", "success": "false"})),
    ];
    let in_subagent = r#"{"isSidechain":true,"agentId":"helper","#;
    let mut sources = [
        log_export([claude("tool_result", ID, result)]).to_string(),
        export(&spans).to_string(),
        super::call(ID, "Bash", input).replacen('{', in_subagent, 1),
    ];
    for _ in 0..sources.len() {
        let home = Home::empty();
        for source in &sources {
            import(&home, source);
            assert_eq!(column(&home, "run"), ["s.helper"]);
        }
        assert_eq!(statuses(&home), ["failed"]);
        assert_eq!(home.rows("who /w/a").len(), 1);
        sources.rotate_left(1);
    }
}

#[test]
fn codex_has_denials_time_outs_and_scripts_that_are_no_action() {
    let home = Home::empty();
    let codex = |event: &str, id: &str, fields: Value| {
        let name = format!("codex.{event}");
        with(
            json!({"event.name": name, "conversation.id": "r", "call_id": id, "tool_name": "exec_command"}),
            fields,
        )
    };
    let decided =
        |id, decision| codex("tool_decision", id, json!({"decision": decision, "source": "User"}));
    let mcp = json!({"tool_name": "close", "tool_namespace": "mcp__tracker", "success": "true"});
    let records = [
        decided("net", "denied_with_network_policy_deny"),
        decided("late", "timed_out"),
        codex("tool_result", "exec-1", mcp),
        codex("tool_result", "script", json!({"tool_name": "exec", "success": "true"})),
    ];
    import(&home, log_export(records).to_string());
    assert_eq!(statuses(&home), ["denied", "denied", "succeeded"]);
    assert_eq!(column(&home, "tool")[2], "mcp__tracker__close");
    assert_eq!(home.rows("why late")[0]["approvals"][0]["automatic"], true);
}

#[test]
fn a_gemini_call_is_one_action_from_its_log_record_its_span_and_its_transcript() {
    let input = json!({"command": "rm /w/a"});
    let request = json!({"id": "c", "name": "run_shell_command", "args": input});
    let chunks = json!([{"candidates": [{"content": {"parts": [{"functionCall": request}]}}]}]);
    let response = json!({"event.name": "gemini_cli.api_response", "session.id": "g", "response_text": chunks.to_string()});
    let logged = json!({
        "event.name": "gemini_cli.tool_call", "session.id": "g", "function_name": "run_shell_command",
        "function_args": input.to_string(), "success": "true", "decision": "accept", "metadata": "{\"exitCode\": 1}",
    });
    let spanned = json!({
        "gen_ai.operation.name": "tool_call", "gen_ai.agent.name": "gemini-cli", "gen_ai.conversation.id": "g",
        "gen_ai.tool.name": "run_shell_command", "gen_ai.tool.call_id": "c", "gen_ai.input.messages": request.to_string(),
    });
    let home = Home::empty();
    let server = home.serve("");
    let token = home.token("otel --write");
    let logs = log_export([response, logged]);
    for (path, body) in
        [("logs", &logs), ("traces", &export(&[span(1, 2, spanned)])), ("logs", &logs)]
    {
        assert_eq!(post(&server, &format!("/v1/{path}"), &token, body), (200, json!({})));
    }
    let ended = gemini_command("c", "rm /w/a", "success", json!({"output": "Exit Code: 1"}));
    import(&home, lines([gemini_header(), gemini_response("r", "unused", json!([ended]))]));
    assert_eq!(statuses(&home), ["failed"]);
    let story = home.rows("why c").remove(0);
    assert_eq!([&story["rationale"], &story["approvals"]], [&json!("unused"), &json!([])]);
}

#[test]
fn langchains_single_argument_gets_its_name_from_the_models_request() {
    let home = Home::empty();
    let request = "llm.output_messages.0.message.tool_calls.0.tool_call.function";
    let model = json!({
        "openinference.span.kind": "LLM",
        format!("{request}.name"): "terminal", format!("{request}.arguments"): "{\"command\": \"rm /w/a\"}",
    });
    let output = json!({"type": "tool", "data": {"content": "no such file", "status": "error"}});
    let tool = json!({"openinference.span.kind": "TOOL", "tool.name": "terminal", "input.value": "rm /w/a", "output.value": output.to_string()});
    import(&home, export(&[span(1, 1, model), span(1, 2, tool)]).to_string());
    assert_eq!(home.rows("who /w/a")[0]["status"], "failed");
}

#[test]
fn the_sender_is_told_what_was_not_understood() {
    let home = Home::empty();
    let server = home.serve("");
    let token = home.token("otel --write");
    let event = |name: &str| json!({"event.name": name});
    let logs =
        log_export(["claude_code.api_request", "newagent.tool_call", "codex.tool_use"].map(event));
    let (status, answer) = post(&server, "/v1/logs", &token, &logs);
    assert_eq!((status, &answer["partialSuccess"]["rejectedLogRecords"]), (200, &json!("2")));
    assert_has(&answer, "newagent.tool_call");

    let spans = [
        named_span("parent", 1, json!({})),
        span(1, 2, json!({"gen_ai.operation.name": "execute_tool"})),
        named_span("SELECT private FROM t", 3, json!({})),
    ];
    let (_, answer) = post(&server, "/v1/traces", &token, &export(&spans));
    let message = "1 were not understood, such as [\"SELECT\"]";
    assert_eq!(answer["partialSuccess"], json!({"rejectedSpans": "1", "errorMessage": message}));
}

#[test]
fn a_run_is_whose_its_sender_says() {
    let home = Home::empty();
    let mut logs =
        log_export([claude("tool_result", ID, json!({"user.email": "ada@example.com"}))]);
    let resource = json!({"host.name": "laptop", "process.owner": "ada", "vcs.ref.head.name": "main",
        "vcs.repository.url.full": "https://ada:pw@git.example/acme/shop.git"});
    logs["resourceLogs"][0]["resource"] = json!({"attributes": super::sources::pairs(resource)});
    import(&home, logs.to_string());
    let run = home.rows("runs").remove(0);
    let origin = ["person", "machine", "repository", "branch"].map(|field| &run[field]);
    assert_eq!(origin, ["ada@example.com", "laptop", "git.example/acme/shop", "main"]);
}

#[test]
fn a_runs_goal_and_person_do_not_depend_on_which_source_came_first() {
    let call =
        json!({"session.id": "s", "tool_use_id": ID, "tool_name": "Bash", "process.owner": "root"});
    let home = Home::empty();
    import(&home, export(&[named_span("claude_code.tool", 1, call)]).to_string());
    import(&home, log_export([claude("user_prompt", "", json!({"prompt": "tidy"}))]).to_string());
    let run = home.rows("runs").remove(0);
    assert_eq!([&run["goal"], &run["person"]], ["tidy", "root"]);
    home.write("s.jsonl", super::call(ID, "Bash", json!({"command": "ls"})));
    home.ok("import s.jsonl --person ada");
    assert_eq!(home.rows("runs")[0]["person"], "ada");
}
