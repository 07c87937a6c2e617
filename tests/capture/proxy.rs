//! `mcp-proxy`, with the test as both its client and, through two named pipes, its server.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command},
};

use serde_json::{Value, json};

use super::{column, spooled, why};
use crate::support::{assert_has, home::Home};

pub struct Wire {
    proxy: Child,
    at_client: BufReader<ChildStdout>,
    at_server: BufReader<File>,
    from_server: File,
}

pub fn call(id: Value, tool: &str, mut params: Value) -> Value {
    params["name"] = tool.into();
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

pub fn answer(id: Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub fn said(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

fn next(source: &mut impl BufRead) -> String {
    let mut line = String::new();
    source.read_line(&mut line).map(|_| line).unwrap()
}

impl Wire {
    pub fn start(home: &Home, flags: &str) -> Self {
        let pipes = ["requests", "answers"].map(|name| home.path(name));
        assert!(Command::new("mkfifo").args(&pipes).status().unwrap().success());
        let server = "sh -c 'cat answers & cat > requests; wait'";
        let mut proxy = home.command(&format!("mcp-proxy {flags} -- {server}")).spawn().unwrap();
        let at_server = BufReader::new(File::open(&pipes[0]).unwrap());
        let (at_client, from_server) = (proxy.stdout.take().unwrap(), File::create(&pipes[1]));
        Self {
            proxy,
            at_client: BufReader::new(at_client),
            at_server,
            from_server: from_server.unwrap(),
        }
    }

    pub fn client_writes(&mut self, message: &impl std::fmt::Display) {
        writeln!(self.proxy.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn client_reads(&mut self) -> Value {
        serde_json::from_str(&next(&mut self.at_client)).unwrap()
    }

    pub fn server_reads(&mut self) -> Value {
        serde_json::from_str(&next(&mut self.at_server)).unwrap()
    }

    #[track_caller]
    pub fn client(&mut self, message: Value) -> &mut Self {
        self.client_writes(&message);
        assert_eq!(self.server_reads(), message);
        self
    }

    #[track_caller]
    pub fn server(&mut self, message: Value) -> &mut Self {
        writeln!(self.from_server, "{message}").unwrap();
        assert_eq!(self.client_reads(), message);
        self
    }

    /// Returns what the proxy said on standard error.
    #[track_caller]
    pub fn end(mut self) -> String {
        drop((self.from_server, self.proxy.stdin.take()));
        assert_eq!(next(&mut self.at_server), "");
        let output = self.proxy.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

fn outcomes(home: &Home) -> Vec<String> {
    let outcome = |row: &Value| format!("{} {}", row["tool"], row["status"]).replace('"', "");
    home.rows("actions").iter().map(outcome).collect()
}

#[test]
fn every_byte_passes_and_no_call_is_missed() {
    let home = Home::empty();
    let with = |tool: &str, arguments: &str| {
        format!(
            r#"{{ "method":"tools\/call", "id":1e0, "params":{{"name":"{tool}","arguments":{arguments}}}}}"#
        )
    };
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let input = [
        format!("\u{feff}{}\r\n\n", with("marked", r#"{"cut": "\ud83d"}"#)).as_bytes(),
        b"not JSON \xff\0\n",
        format!("{}\n", with("deep", &deep)).as_bytes(),
        format!("{}\n", with("huge", &format!("[\"{}\"]", "x".repeat(3 << 20)))).as_bytes(),
        format!("{}\n", with("odd", "[1,]")).as_bytes(),
        with("unended", "{}").as_bytes(),
    ]
    .concat();
    home.write("input", &input);
    let mut proxy = home.command("mcp-proxy -- sh -c 'cat; echo bye >&2; exit 5'");
    let output = proxy.stdin(File::open(home.path("input")).unwrap()).output().unwrap();
    assert!(output.stdout == input);
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(5), &b"bye\n"[..]));
    assert_eq!(
        column(&home.rows("actions"), "tool"),
        ["marked", "deep", "huge", "unknown", "unended"]
    );
    home.run("mcp-proxy -- ./absent").exits(2).says("absent");
    home.ok("verify");
}

#[test]
fn with_a_handshake_each_answer_finds_its_call() {
    let home = Home::empty();
    let mut wire = Wire::start(&home, "--agent helper --environment prod");
    let client = json!({"clientInfo": {"name": "editor", "version": "2"}});
    let tools = json!({"tools": [{"name": "wipe", "annotations": {"readOnlyHint": true}}]});
    wire.client(json!({"id": 0, "method": "initialize", "params": client}))
        .client(json!({"id": 9, "method": "tools/list"}))
        .server(answer(json!(9), tools))
        .client(call(json!(1), "wipe", json!({"arguments": {"disk": "a"}})));
    assert_eq!(outcomes(&home), ["wipe unknown"]);
    wire.client(json!([
        call(json!("1"), "flagged", json!({})),
        call(json!(2), "broken", json!({}))
    ]))
    .server(json!({"id": 1, "method": "elicitation/create"}))
    .client(answer(json!(1), json!({"action": "accept"})))
    .server(answer(json!("1"), json!({"isError": true, "content": []})))
    .server(json!({"id": 2, "error": {"code": -32602, "message": "no such tool"}}))
    .server(answer(json!(1), said("wiped")))
    .client(call(json!(3), "dropped", json!({})))
    .client(json!({"method": "notifications/cancelled", "params": {"requestId": 3}}))
    .client(call(json!(4), "slow", json!({"task": {}})))
    .server(answer(json!(4), json!({"task": {"taskId": "t", "status": "working"}})))
    .client(json!({"id": 5, "method": "tasks/result", "params": {"taskId": "t"}}))
    .server(answer(json!(5), said("at last")));
    assert_eq!(wire.end(), "");
    let expected =
        ["wipe succeeded", "flagged failed", "broken failed", "dropped unknown", "slow succeeded"];
    assert_eq!(outcomes(&home), expected);
    let story =
        why(&home, home.rows("actions --agent helper --class mcp")[0]["ref"].as_str().unwrap());
    let command = &story["commands"][0];
    assert_eq!(
        [&command["arguments"], &story["results"][0]["output"]],
        [r#"{"disk":"a"}"#, "wiped"]
    );
    assert_eq!(
        command["labels"],
        json!({"client": "editor 2", "server_claims.readOnlyHint": "true"})
    );
    assert_eq!(column(story["run_records"].as_array().unwrap(), "event"), ["started", "ended"]);
}

#[test]
fn with_no_handshake_a_call_that_is_repeated_with_input_is_one_action() {
    let home = Home::empty();
    let mut wire = Wire::start(&home, "");
    let again =
        |disk| json!({"arguments": {"disk": disk}, "requestState": "s", "inputResponses": {}});
    let paused = json!({"resultType": "input_required", "requestState": "s"});
    let meta = json!({"deedbook/action": "mine", "io.modelcontextprotocol/clientInfo": {"name": "editor"}});
    wire.client(call(json!(1), "wipe", json!({"arguments": {"disk": "a"}, "_meta": meta})))
        .server(answer(json!(1), paused))
        .client(call(json!(2), "wipe", again("another")))
        .client(call(json!(3), "wipe", again("a")))
        .server(answer(json!(3), json!({"resultType": "complete", "structuredContent": 7})))
        .client(call(json!(4), "slow", json!({})))
        .server(answer(json!(4), json!({"resultType": "task", "taskId": "t"})))
        .client(json!({"id": 5, "method": "tasks/get", "params": {"taskId": "t"}}))
        .server(answer(json!(5), json!({"status": "failed"})))
        .client(call(json!(6), "new", json!({})))
        .server(answer(json!(6), json!({"resultType": "not yet invented"})));
    wire.end();
    assert_eq!(outcomes(&home), ["wipe succeeded", "wipe unknown", "slow failed", "new unknown"]);
    let story = why(&home, "mine");
    assert_eq!(
        [&story["results"][0]["output"], &story["commands"][0]["labels"]["client"]],
        ["7", "editor"]
    );
}

#[test]
fn calls_go_on_while_the_sink_is_down_but_not_if_they_cannot_be_kept() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("");
    let (url, host) = (server.url.clone(), server.host().to_owned());
    server.stop();
    let mut wire = Wire::start(&home, &format!("--server {url} --key executor"));
    wire.client(call(json!(1), "kept", json!({}))).server(answer(json!(1), said("")));

    let spool = spooled(&home)[0].parent().unwrap().to_owned();
    std::fs::rename(&spool, home.path("moved")).and_then(|()| File::create(&spool)).unwrap();
    wire.client_writes(&call(json!(2), "stopped", json!({})));
    let refusal = wire.client_reads();
    assert_eq!(refusal["id"], 2);
    assert_has(&refusal["error"]["message"], "did not pass the call on");
    std::fs::remove_file(&spool)
        .and_then(|()| std::fs::rename(home.path("moved"), &spool))
        .unwrap();
    assert_has(wire.end(), "records wait");

    let _server = home.start(&format!("serve --listen {host}"));
    home.ok(&format!("deliver --server {url}"));
    assert_eq!(outcomes(&home), ["kept succeeded"]);
}

#[test]
fn a_task_may_end_by_a_notification_and_what_it_says_is_untrusted() {
    let home = Home::empty();
    let mut wire = Wire::start(&home, "");
    for (id, task) in [(1, "told"), (2, "unfetched")] {
        wire.client(call(json!(id), task, json!({})));
        wire.server(answer(json!(id), json!({"resultType": "task", "taskId": task})));
    }
    let told = json!({"taskId": "told", "status": "completed", "result": said("3 rows dropped")});
    wire.server(json!({"method": "notifications/tasks", "params": told}));
    let unfetched = json!({"taskId": "unfetched", "status": "completed"});
    wire.server(json!({"method": "notifications/tasks/status", "params": unfetched}));
    wire.end();
    assert_eq!(outcomes(&home), ["told succeeded", "unfetched succeeded"]);
    assert!(home.rows("findings").is_empty());
    let story = why(&home, home.rows("actions")[0]["ref"].as_str().unwrap());
    assert_eq!(story["context"][0]["text"], "3 rows dropped");
    assert_eq!(story["context"][0]["trusted"], false);
}

#[test]
fn the_settings_say_what_a_tool_touches() {
    let home = Home::empty();
    home.write(".config/deedbook/tools.toml", "[remove]\ndelete = 'path'\n");
    let mut wire = Wire::start(&home, "");
    for (id, tool) in [(1, "remove"), (2, "other")] {
        wire.client(call(json!(id), tool, json!({"arguments": {"path": "/srv/a"}})));
        wire.server(answer(json!(id), said("")));
    }
    wire.end();
    assert_eq!(column(&home.rows("who /srv/a"), "tool"), ["remove"]);
    assert_eq!(column(&home.rows("actions"), "opaque"), [false, true]);
}

/// Tells the hook of a subagent's call, and passes that through a proxy.
fn hooked_call(home: &Home, hook_flags: &str, proxy_flags: &str) -> Wire {
    let fields = json!({"agent_id": "sub", "tool_name": "mcp__shop__close", "tool_input": {}});
    let start = super::hooks::event("PreToolUse", "t1", fields);
    home.feed(&format!("hook claude-code {hook_flags}"), start.to_string().as_bytes()).exits(0);
    let mut wire = Wire::start(home, proxy_flags);
    wire.client_writes(&call(json!(1), "close", json!({"_meta": {"claudecode/toolUseId": "t1"}})));
    wire
}

#[test]
fn a_call_that_a_hook_has_heard_of_is_one_action_in_the_hooks_run() {
    for hook_flags in ["--environment dev", "--environment dev --enforce"] {
        for proxy_flags in [
            "--agent helper",
            "--run r",
            "--key executor",
            "--key executor --environment dev --enforce",
        ] {
            let home = Home::with_keys(&["executor"]);
            home.write("p.toml", "[[rule]]\nstart_level = 'autonomous'\n");
            home.ok("policy set p.toml");
            let mut wire = hooked_call(&home, hook_flags, proxy_flags);
            wire.server_reads();
            wire.server(answer(json!(1), said("closed")));
            wire.end();
            let case = format!("{hook_flags} beside {proxy_flags}");
            let actions = home.rows("actions");
            assert_eq!(column(&actions, "ref"), ["claude-code/s.sub/t1"], "{case}");
            assert_eq!(actions[0]["environment"], "dev", "{case}");
            assert_eq!(column(&home.rows("runs"), "run"), ["s.sub"], "{case}");
            assert_eq!(home.rows("findings"), [] as [Value; 0], "{case}");
        }
    }
}

#[test]
fn a_call_of_a_host_does_not_escape_the_freeze_of_the_proxys_agent() {
    let home = Home::with_keys(&[]);
    home.write("p.toml", "[[rule]]\nstart_level = 'autonomous'\n");
    home.ok("policy set p.toml");
    home.ok("freeze --agent helper --reason stop");
    let mut wire = hooked_call(&home, "", "--agent helper --enforce");
    assert_has(&wire.client_reads()["error"]["message"], "frozen");
    wire.end();
}

#[test]
fn the_runs_of_exec_and_the_proxy_say_whose_they_are() {
    let home = Home::empty();
    home.write(".gitconfig", "[user]\nemail = ada@example.com\n");
    home.write(".git/config", "[remote \"origin\"]\nurl = git@git.example:acme/shop.git\n");
    home.write(".git/HEAD", "ref: refs/heads/main\n");
    for words in
        ["exec -- true", "exec --run r -- true", "exec --run r -- true", "mcp-proxy -- true"]
    {
        home.ok(words);
    }
    let mut wire = Wire::start(&home, "");
    let of_codex = json!({"callId": "c", "threadId": "t", "x-codex-turn-metadata": {}});
    wire.client(call(json!(1), "own", json!({})));
    wire.client(call(json!(2), "hosts", json!({"_meta": of_codex})));
    wire.end();
    let runs = home.rows("runs --person ada@example.com --repository shop --branch main");
    assert_eq!(column(&runs, "agent"), ["exec", "exec", "mcp-proxy", "codex"]);
    assert_eq!(home.rows("runs"), runs);
    assert!(runs.iter().all(|run| run["machine"].is_string()));

    // A run that has begun is not started again, and so one that has ended stays so.
    let own = runs[2]["run"].as_str().unwrap();
    home.ok(&format!("exec --agent mcp-proxy --run {own} -- true"));
    assert_eq!(home.rows(&format!("runs --run {own}"))[0]["ended"], true);
}

#[test]
fn a_hook_tells_the_proxy_of_the_calls_that_its_host_does_not_name() {
    let home = Home::empty();
    let mut wire = Wire::start(&home, "");
    for id in ["c1", "c2"] {
        let start = json!({"hook_event_name": "tool.execute.before", "session_id": "s", "tool_use_id": id,
            "tool_name": "shop_close_it", "tool_input": {"a": 1, "b": 2}});
        super::hooks::hook(&home, "opencode", &start).exits(0);
    }
    for (id, tool) in [(1, "other"), (2, "close.it"), (3, "close.it")] {
        wire.client(call(json!(id), tool, json!({"arguments": {"b": 2, "a": 1}})));
        wire.server(answer(json!(id), said("")));
    }
    wire.end();
    assert_eq!(column(&home.rows("actions --agent opencode"), "status"), ["succeeded"; 2]);
    assert_eq!(column(&home.rows("actions --agent mcp-proxy"), "tool"), ["other"]);
}

#[test]
fn with_no_hook_a_subagents_transcript_finds_the_call_that_the_proxy_has() {
    let home = Home::empty();
    let request = call(json!(1), "close", json!({"_meta": {"claudecode/toolUseId": "t1"}}));
    home.write("request", format!("{request}\n"));
    let mut proxy = home.command("mcp-proxy -- cat");
    proxy.env("CLAUDE_CODE_SESSION_ID", "s").stdin(File::open(home.path("request")).unwrap());
    assert!(proxy.output().unwrap().status.success());
    let mut line = super::hooks::asking("", "it is done", "t1").remove(1);
    line["message"]["content"][1]["name"] = "mcp__shop__close".into();
    line["isSidechain"] = true.into();
    home.write("sub.jsonl", format!("{line}\n"));
    home.ok("import sub.jsonl");
    assert_eq!(home.rows("actions").len(), 1);
    assert_eq!(why(&home, "t1")["rationale"], "it is done");
}
