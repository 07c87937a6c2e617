//! A call that a proxy, an MCP client or a server records under ids of its own is listed once.

use std::fs::File;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    agents::{gemini_header, gemini_response},
    import,
    sources::{export, lines, pairs, span},
    statuses,
};
use crate::support::{assert_has, home::Home};

const MAY_BE_ECHO: &str = "may be the same call";

/// Passes a call of `close` through a proxy for each ticket, and returns the time of the first.
fn proxy(home: &Home, flags: &str, tickets: &[u32]) -> Timestamp {
    let request = |(id, ticket): (usize, &u32)| {
        let arguments = json!({"ticket": ticket, "path": "/srv/tickets"});
        json!({"id": id, "method": "tools/call", "params": {"name": "close", "arguments": arguments}})
    };
    home.write("requests", lines(tickets.iter().enumerate().map(request)));
    let answer = |id| json!({"id": id, "result": {"content": []}});
    home.write("answers", lines((0..tickets.len()).map(answer)));
    let server = "sh -c 'cat > heard; cat answers'";
    let mut proxy = home.command(&format!("mcp-proxy --agent helper {flags} -- {server}"));
    proxy.stdin(File::open(home.path("requests")).unwrap());
    assert!(proxy.output().unwrap().status.success());
    home.rows("actions --agent helper")[0]["time"].as_str().unwrap().parse().unwrap()
}

/// A session of Gemini CLI, which tells a server no call's id. Each call is a ticket and a status.
fn session(time: Timestamp, calls: &[(u32, &str)]) -> String {
    let call = |(number, (ticket, status)): (usize, &(u32, &str))| {
        let arguments =
            json!({"path": "/srv/tickets", "wait_for_previous": true, "ticket": ticket});
        json!({"id": format!("c{number}"), "name": "mcp_tracker_close", "args": arguments,
            "status": status, "timestamp": time})
    };
    let mut response = gemini_response("r", "done", calls.iter().enumerate().map(call).collect());
    response["timestamp"] = json!(time);
    let mut session = gemini_header();
    session["messages"] = json!([response]);
    format!("{session:#}")
}

fn agents(rows: &[Value]) -> Vec<&str> {
    rows.iter().map(|row| row["agent"].as_str().unwrap()).sorted().collect()
}

#[test]
fn every_list_has_a_call_once_that_the_proxy_and_a_later_import_have() {
    let home = Home::empty();
    home.write(
        ".config/deedbook/tools.toml",
        "[close]\nupdate = 'path'\n[mcp_tracker_close]\nupdate = 'path'\n",
    );
    let time = proxy(&home, "", &[7, 7]);
    import(&home, session(time, &[(7, "success"); 2]));
    for question in ["actions", "actions --class mcp --since 1h", "who /srv/tickets"] {
        let rows = home.rows(question);
        assert_eq!(agents(&rows), ["gemini-cli"; 2], "{question}");
        assert_ne!(rows[0]["echoes"], rows[1]["echoes"], "{question}");
    }
    assert_eq!(agents(&home.rows("runs")), ["gemini-cli"]);
    assert_eq!(home.rows("agents")[0]["actions"], 2);
    assert_eq!(home.rows("touched")[0]["refs"].as_array().unwrap().len(), 2);
    let mut steps = home.rows("timeline");
    steps.retain(|row| row["kind"] == "action");
    assert_eq!(agents(&steps), ["gemini-cli"; 2]);

    // A filter or a scope that leaves the host out must not hide the call.
    let echoes = home.rows("actions --agent helper");
    assert_eq!(home.rows("runs --agent helper")[0]["actions"], 2);
    let original = echoes[0]["echo_of"].as_str().unwrap();
    home.ok(&format!("why {original}")).says(echoes[0]["ref"].as_str().unwrap());
    for format in ["csv", "jsonl", "ocsf", "html"] {
        home.ok(&format!("export --format {format} --out {format}")).says("2 echoes");
        let text = std::fs::read_to_string(home.path(format)).unwrap();
        let mut rows = text.lines().filter(|row| row.contains(echoes[0]["ref"].as_str().unwrap()));
        assert!(rows.any(|row| row.contains(original)), "{format}");
    }
    let token = home.token("reader --agent helper");
    let page = home.serve("").json("/v1/actions", &token);
    assert_eq!(agents(page["rows"].as_array().unwrap()), ["helper"; 2]);
    assert!(!page.to_string().contains("gemini"));
}

#[test]
fn harm_that_an_echo_repeats_is_one_finding() {
    let home = Home::empty();
    let tools = "[close]\ndelete = 'path'\n[mcp_tracker_close]\ndelete = 'path'\n";
    home.write(".config/deedbook/tools.toml", tools);
    let time = proxy(&home, "", &[7]);
    import(&home, session(time, &[(7, "success")]));
    assert_eq!(agents(&home.rows("findings --code destructive")), ["gemini-cli"]);
    assert_eq!(agents(&home.rows("findings --code destructive --agent helper")), ["helper"]);
}

#[test]
fn erasing_a_run_takes_the_echoes_of_its_calls_and_no_other_call() {
    let home = Home::empty();
    let time = proxy(&home, "", &[7001, 8002]);
    import(&home, session(time, &[(7001, "success")]));
    home.ok("erase --run g --reason request --yes");
    assert_eq!(home.run("search 7001 --json").rows(), [] as [Value; 0]);
    assert_eq!(home.run("search 8002 --json").rows().len(), 1);
    assert_eq!(agents(&home.run("actions --json").rows()), ["gemini-cli", "helper"]);
    home.ok("verify");
}

#[test]
fn a_call_that_its_host_named_otherwise_is_no_echo() {
    let home = Home::empty();
    let meta = json!({"claudecode/toolUseId": "toolu_01Bq81hGt5LmN0pQr7StUv2W"});
    let params = json!({"name": "close", "arguments": {}, "_meta": meta});
    home.write("request", lines([json!({"id": 1, "method": "tools/call", "params": params})]));
    let mut proxy = home.command("mcp-proxy -- cat");
    proxy.env("CLAUDE_CODE_SESSION_ID", "other").stdin(File::open(home.path("request")).unwrap());
    assert!(proxy.output().unwrap().status.success());
    let call = super::call("toolu_01Aq81hGt5LmN0pQr7StUv2W", "mcp__tracker__close", json!({}));
    let mut line: Value = serde_json::from_str(&call).unwrap();
    line["timestamp"] = home.rows("actions")[0]["time"].clone();
    import(&home, lines([line]));
    assert_eq!(home.rows("actions").len(), 2);
}

#[test]
fn a_span_is_an_echo_of_its_parent_and_of_no_span_in_another_trace() {
    let at = |mut span: Value, second: u64| {
        span["startTimeUnixNano"] = format!("{}000000000", 1_767_323_000 + second).into();
        span["endTimeUnixNano"] = span["startTimeUnixNano"].clone();
        span
    };
    let tool =
        json!({"gen_ai.operation.name": "execute_tool", "tool.name": "close", "input.value": "{}"});
    let mcp = json!({"mcp.method.name": "tools/call", "tool.name": "close", "input.value": "{}"});
    let parent = at(span(1, 1, tool), 0);
    let mut child = at(span(1, 2, mcp.clone()), 90);
    child["status"] = json!({"code": 2});
    let retry = at(span(1, 3, mcp.clone()), 95);
    let mut of_other_tool = parent.clone();
    of_other_tool["attributes"] =
        pairs(json!({"gen_ai.operation.name": "execute_tool", "tool.name": "mcp__a__force_close"}));
    let stranger = at(span(2, 2, mcp), 0);
    for (exports, expected) in [
        (vec![vec![parent.clone()], vec![child.clone()]], vec!["failed"]),
        (vec![vec![parent.clone(), child.clone()]], vec!["failed"]),
        (vec![vec![parent.clone(), child, retry.clone()]], vec!["succeeded", "failed"]),
        (vec![vec![of_other_tool], vec![retry]], vec!["succeeded"; 2]),
        (vec![vec![parent], vec![stranger]], vec!["succeeded"; 2]),
    ] {
        let home = Home::empty();
        for spans in &exports {
            import(&home, export(spans).to_string());
        }
        assert_eq!(statuses(&home), expected);
    }
}

#[test]
fn only_the_same_call_is_an_echo_and_doubt_is_told() {
    let cases = [
        // The host's calls, how much later it dates them, the actions, and whether there is doubt.
        (&[(7, "success")][..], 0, 2, false),
        (&[(7, "success"); 3], 0, 3, false),
        (&[(8, "success")], 0, 3, false),
        (&[(7, "success")], 3600, 3, false),
        (&[(7, "success")], 300, 3, true),
        (&[(7, "success")], -10, 3, true),
        (&[(7, "error")], 0, 3, true),
    ];
    for (calls, delay, count, is_in_doubt) in cases {
        let home = Home::empty();
        let time = proxy(&home, "", &[7, 7]);
        import(&home, session(time + SignedDuration::from_secs(delay), calls));
        let answer = home.ok("actions --json");
        let rows = answer.rows();
        assert_eq!(rows.len(), count, "{calls:?} {delay}");
        let marked = rows.iter().filter(|row| row["may_echo"].is_string()).count();
        assert_eq!(marked, usize::from(is_in_doubt), "{calls:?} {delay}");
        assert_eq!(answer.err.contains(MAY_BE_ECHO), is_in_doubt, "{calls:?} {delay}");
        assert_eq!(home.ok("runs").err.contains(MAY_BE_ECHO), is_in_doubt, "{calls:?} {delay}");
    }
}

#[test]
fn the_same_call_on_another_machine_is_not_taken_for_an_echo() {
    let home = Home::empty();
    let time = proxy(&home, "", &[7]);
    home.write("session.json", session(time, &[(7, "success")]));
    home.ok("import session.json --machine another-laptop");
    assert_eq!(
        agents(&home.ok("actions --json").says(MAY_BE_ECHO).rows()),
        ["gemini-cli", "helper"]
    );
}

#[test]
fn a_call_that_the_proxy_refused_for_its_own_agent_is_one_denied_action() {
    let home = Home::with_keys(&[]);
    home.write("p.toml", "[[rule]]\nstart_level = 'autonomous'\n");
    home.ok("policy set p.toml");
    home.ok("freeze --agent helper --reason stop");
    home.write(".config/deedbook/tools.toml", "[mcp_tracker_close]\ndelete = 'path'\n");
    let time = proxy(&home, "--enforce --run r", &[7]);
    import(&home, session(time, &[(7, "error")]));
    assert_eq!(statuses(&home), ["denied"]);
    assert_eq!(home.rows("runs --agent gemini-cli")[0]["denied"], 1);
    assert_eq!(home.rows("who /srv/tickets")[0]["effect"], "tried");
    assert_eq!(home.rows("touched --run g")[0]["effect"], "tried");
    let story = home.rows("why c0").remove(0);
    assert_eq!(story["status"], "denied");
    assert_has(&story["validations"], "frozen");
}

#[test]
fn the_spans_of_an_agent_its_mcp_client_and_the_server_are_one_call_in_any_exports() {
    let of_agent = |call: u8| {
        let attributes = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.agent.name": "planner",
            "gen_ai.tool.name": "tracker_close"});
        span(1, 10 * call, attributes)
    };
    let of_mcp = |call: u8, hop: u8, kind: &str| {
        let attributes = json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "close"});
        let mut span = span(1, 10 * call + hop, attributes);
        span["parentSpanId"] = format!("{:016x}", 10 * call + hop - 1).into();
        span["kind"] = kind.into();
        span
    };
    let exports = [
        [1, 2].map(of_agent),
        [1, 2].map(|call| of_mcp(call, 1, "SPAN_KIND_CLIENT")),
        [1, 2].map(|call| of_mcp(call, 2, "SPAN_KIND_SERVER")),
    ];
    for order in exports.iter().permutations(exports.len()) {
        let home = Home::empty();
        for spans in order {
            import(&home, export(spans).to_string());
            assert_eq!(statuses(&home), ["succeeded"; 2]);
        }
        assert_eq!(agents(&home.rows("actions")), ["planner"; 2]);
    }
}

#[test]
fn calls_are_paired_one_to_one_across_blocks() {
    const CALLS: u64 = 700;
    let spans = |offset: u64, attributes: Value| {
        let timed = |number: u64| {
            let mut span = span(1, 2, attributes.clone());
            span["spanId"] = format!("{:016x}", 2 * number + offset).into();
            span["startTimeUnixNano"] = format!("{}000000000", 1_767_323_000 + number).into();
            span["endTimeUnixNano"] = span["startTimeUnixNano"].clone();
            span
        };
        export(&Vec::from_iter((1..=CALLS).map(timed))).to_string()
    };
    let home = Home::empty();
    import(&home, spans(0, json!({"gen_ai.operation.name": "execute_tool", "tool.name": "poll"})));
    import(&home, spans(1, json!({"mcp.method.name": "tools/call", "tool.name": "poll"})));
    let rows = home.rows("actions");
    assert_eq!(rows.len() as u64, CALLS);
    assert!(rows.iter().map(|row| row["echoes"][0].as_str().unwrap()).all_unique());
}

#[test]
fn an_echo_that_is_erased_alone_is_said_to_be_in_doubt() {
    let home = Home::empty();
    let time = proxy(&home, "--run relayed", &[7]);
    import(&home, session(time, &[(7, "success")]));
    home.ok("erase --run relayed --reason request --yes");
    home.run("actions").says(MAY_BE_ECHO);
}

#[test]
fn each_producer_names_its_machine_as_the_hooks_there_do() {
    let home = Home::empty();
    home.ok("init");
    home.ok("key new relay --role executor --agent helper --out relay");
    let call = json!({"hook_event_name": "BeforeTool", "session_id": "g", "tool_name": "read_file",
        "tool_input": {"file_path": "/srv/tickets"}});
    home.feed("hook gemini --machine laptop-7", call.to_string().as_bytes()).exits(0);
    proxy(&home, "--key relay", &[7]);
    home.ok("exec -- true");
    home.write(".claude/projects/p/s.jsonl", super::turn("user", "p", json!("tidy")));
    home.ok("import");
    let machines = home.rows("runs").into_iter().map(|run| run["machine"].clone());
    assert_eq!(Vec::from_iter(machines), ["laptop-7"; 4]);
}

#[test]
fn a_call_of_the_first_releases_proxy_is_an_echo() {
    let home = Home::with_keys(&["executor"]);
    let time = Timestamp::now();
    let call = json!({"kind": "command", "agent": "helper", "run": "r", "action": "a", "class": "mcp",
        "environment": "", "tool": "close", "arguments": {"ticket": 7, "path": "/srv/tickets"}, "time": time});
    home.record("executor", [call]).exits(0);
    import(&home, session(time, &[(7, "success")]));
    assert_eq!(agents(&home.rows("actions")), ["gemini-cli"]);
}

#[test]
fn calls_whose_runs_are_erased_together_are_not_taken_for_one() {
    let home = Home::empty();
    let time = proxy(&home, "--run g", &[7]);
    import(&home, session(time, &[(8, "success")]));
    home.ok("erase --run g --reason request --yes");
    assert_eq!(agents(&home.run("actions --json").rows()), ["gemini-cli", "helper"]);
}

#[test]
fn a_call_keeps_its_echo_once_a_word_of_both_is_masked() {
    let home = Home::empty();
    let time = proxy(&home, "", &[7001]);
    import(&home, session(time, &[(7001, "success")]));
    home.ok("erase --text tickets --reason request --yes");
    assert_eq!(agents(&home.rows("actions")), ["gemini-cli"]);
    home.ok("erase --run g --reason request --yes");
    assert_eq!(home.run("search 7001 --json").rows(), [] as [Value; 0]);
}

#[test]
fn erasing_a_run_names_a_call_that_only_may_be_its_echo() {
    let home = Home::empty();
    let time = proxy(&home, "", &[7001]);
    import(&home, session(time - SignedDuration::from_mins(5), &[(7001, "success")]));
    let erase = "erase --run g --reason request --yes";
    home.run(erase).exits(3).says(MAY_BE_ECHO).says("helper/").says("it STAYS in record");
    let left = home.run("search 7001 --json").rows();
    assert_eq!(left.len(), 1);

    home.ok(&format!("erase --run {} --reason request --yes", left[0]["run"].as_str().unwrap()));
    home.ok(erase);
}
