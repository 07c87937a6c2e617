//! Hooks, transcripts, streams, telemetry and the MCP proxy give the same actions, in any mix and order.

use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::{Value, json};

use super::{hooks::hook, lines};
use crate::support::{home::Home, rounds};

const SESSION: &str = "7f3c1a52-0b6e-4d19-9c44-52e8a1d0b7aa";
const TIME: &str = "2026-01-02T03:04:05Z";
/// The last three keep the proxy from writing in the host's action.
const PROXY_FLAGS: [&str; 7] = [
    "--agent helper",
    "--run r",
    "--key executor",
    "--agent helper --enforce",
    "--run r --enforce",
    "--key of-helper",
    "--key of-helper --enforce",
];
const MCP_TOOL: &str = "mcp__tracker__close";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Host {
    ClaudeCode,
    Codex,
    CodexScripts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Hooks,
    Transcript,
    Telemetry,
    Proxy,
    /// What `codex exec --json` prints of the first turn, or of the resumed second.
    Stream(usize),
    /// A copy of that at another path, which breaks off after so many lines.
    PartOfStream(usize, usize),
}

/// One call: a removal of a file, or else an MCP call.
#[derive(Debug)]
struct Act {
    id: String,
    file: Option<String>,
    folder: &'static str,
    fails: bool,
}

#[derive(Debug)]
struct Session {
    host: Host,
    acts: Vec<Act>,
    proxy_flags: &'static str,
}

impl Act {
    fn command(&self) -> Option<String> {
        self.file.as_ref().map(|file| format!("rm {file}"))
    }

    /// The tool and the input that Claude Code and both hosts' hooks give.
    fn as_hooked(&self) -> (&str, Value) {
        match self.command() {
            Some(command) => ("Bash", json!({"command": command})),
            None => (MCP_TOOL, json!({"ticket": self.id})),
        }
    }

    fn as_in_codex(&self) -> (&str, Value) {
        match self.command() {
            Some(command) => ("exec_command", json!({"cmd": command, "workdir": self.folder})),
            None => self.as_hooked(),
        }
    }

    fn codex_output(&self) -> String {
        format!(
            "Wall time: 1 seconds\nProcess exited with code {}\nOutput:\n",
            u8::from(self.fails)
        )
    }
}

impl Session {
    fn random(host: Host, proxy_flags: &'static str, random: &mut StdRng) -> Self {
        let act = |number: usize| {
            let is_shell = number > 0 && random.random_bool(0.8);
            let prefix = if host == Host::CodexScripts { "exec-" } else { "call_" };
            Act {
                id: format!("{prefix}{:032X}", random.random::<u128>()),
                file: is_shell.then(|| format!("file{number}")),
                folder: if random.random() { "/w" } else { "/w/sub" },
                fails: is_shell && random.random(),
            }
        };
        let acts = (0..4).map(act).collect();
        Self { host, acts, proxy_flags }
    }

    fn claude_lines(&self, act: &Act) -> Vec<Value> {
        let (tool, input) = act.as_hooked();
        let line = |role: &str, content: Value| {
            json!({"type": role, "sessionId": SESSION, "cwd": act.folder, "timestamp": TIME,
                "message": {"role": role, "content": content}})
        };
        let thought = json!({"type": "thinking", "thinking": format!("why {}", act.id)});
        let call = json!({"type": "tool_use", "id": act.id, "name": tool, "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": act.id, "is_error": act.fails});
        vec![line("assistant", json!([thought, call])), line("user", json!([result]))]
    }

    fn codex_lines(&self, act: &Act) -> Vec<Value> {
        let (tool, input) = act.as_in_codex();
        let line = |kind: &str, payload: Value| json!({"timestamp": TIME, "type": kind, "payload": payload});
        let script = format!("call_{}", &act.id[5..]);
        let (call, output) = match self.host {
            Host::CodexScripts => (
                json!({"type": "custom_tool_call", "call_id": script, "name": "exec", "input": format!("await tools.{tool}({input});")}),
                json!({"type": "custom_tool_call_output", "call_id": script, "output": "Script completed\n"}),
            ),
            _ => (
                json!({"type": "function_call", "call_id": act.id, "name": tool, "arguments": input.to_string()}),
                json!({"type": "function_call_output", "call_id": act.id, "output": act.codex_output()}),
            ),
        };
        let item = match act.command() {
            Some(command) => {
                json!({"type": "CommandExecution", "id": act.id, "command": ["sh", "-c", command],
                "cwd": act.folder, "exit_code": u8::from(act.fails)})
            }
            None => {
                json!({"type": "McpToolCall", "id": act.id, "server": "tracker", "tool": "close",
                "arguments": input, "status": "completed"})
            }
        };
        let thought =
            json!({"type": "reasoning", "summary": [{"text": format!("why {}", act.id)}]});
        vec![
            line("response_item", thought),
            line("response_item", call),
            line("event_msg", json!({"type": "item_completed", "item": item})),
            line("response_item", output),
        ]
    }

    fn transcript(&self) -> String {
        let header = json!({"timestamp": TIME, "type": "session_meta", "payload": {"id": SESSION, "cwd": "/w"}});
        let all: Vec<Value> = match self.host {
            Host::ClaudeCode => self.acts.iter().flat_map(|act| self.claude_lines(act)).collect(),
            _ => [header]
                .into_iter()
                .chain(self.acts.iter().flat_map(|act| self.codex_lines(act)))
                .collect(),
        };
        lines(&all)
    }

    /// The host writes its transcript only after the last call, which is as late as it can.
    fn run_hooks(&self, home: &Home) {
        let is_claude = self.host == Host::ClaudeCode;
        let tell = |name: &str, cwd: &str, mut payload: Value| {
            payload["hook_event_name"] = name.into();
            payload["session_id"] = SESSION.into();
            payload["transcript_path"] = "live.jsonl".into();
            payload["cwd"] = cwd.into();
            hook(home, if is_claude { "claude-code" } else { "codex" }, &payload).exits(0);
        };
        for act in &self.acts {
            let (tool, input) = act.as_hooked();
            let payload = json!({"tool_name": tool, "tool_input": input, "tool_use_id": act.id, "tool_response": "", "error": ""});
            let cwd = if is_claude { act.folder } else { "/w" };
            tell("PreToolUse", cwd, payload.clone());
            tell(
                if is_claude && act.fails { "PostToolUseFailure" } else { "PostToolUse" },
                cwd,
                payload,
            );
        }
        home.write("live.jsonl", self.transcript());
        tell("Stop", "/w", json!({}));
    }

    fn telemetry(&self) -> String {
        let record = |act: &Act| {
            let fields = match self.host {
                Host::ClaudeCode => {
                    json!({"event.name": "claude_code.tool_result", "session.id": SESSION,
                    "tool_use_id": act.id, "tool_name": act.as_hooked().0,
                    "tool_input": act.as_hooked().1.to_string(), "success": (!act.fails).to_string()})
                }
                _ => json!({"event.name": "codex.tool_result", "conversation.id": SESSION,
                    "call_id": act.id, "tool_name": act.as_in_codex().0, "output": act.codex_output(),
                    "arguments": act.as_in_codex().1.to_string(), "success": "true"}),
            };
            let pair = |(key, value)| json!({"key": key, "value": {"stringValue": value}});
            let attributes = Value::from_iter(fields.as_object().unwrap().iter().map(pair));
            json!({"timeUnixNano": "1767323045000000000", "attributes": attributes})
        };
        let records = Value::from_iter(self.acts.iter().map(record));
        json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).to_string()
    }

    /// Each turn has two of the calls.
    fn stream(&self, turn: usize) -> Vec<Value> {
        let item = |(number, act): (usize, &Act)| {
            let mut item = match act.command() {
                Some(command) => {
                    json!({"type": "command_execution", "command": format!("sh -c '{command}'"), "exit_code": u8::from(act.fails)})
                }
                None => {
                    json!({"type": "mcp_tool_call", "server": "tracker", "tool": "close", "arguments": act.as_hooked().1, "status": "completed"})
                }
            };
            item["id"] = format!("item_{number}").into();
            let started = json!({"id": item["id"], "type": item["type"], "command": item["command"],
                "server": item["server"], "tool": item["tool"], "arguments": item["arguments"]});
            [
                json!({"type": "item.started", "item": started}),
                json!({"type": "item.completed", "item": item}),
            ]
        };
        let mut events = vec![json!({"type": "thread.started", "thread_id": SESSION})];
        events.extend(self.acts[2 * turn..][..2].iter().enumerate().flat_map(item));
        events.push(json!({"type": "turn.completed", "usage": {"input_tokens": turn + 1}}));
        events
    }

    fn run_proxy(&self, home: &Home) {
        for act in self.acts.iter().filter(|act| act.file.is_none()) {
            let meta = match self.host {
                Host::ClaudeCode => json!({"claudecode/toolUseId": act.id}),
                _ => json!({"callId": act.id, "threadId": SESSION, "x-codex-turn-metadata": {}}),
            };
            let params = json!({"name": "close", "arguments": act.as_hooked().1, "_meta": meta});
            home.write(
                "request",
                lines(&[json!({"id": 1, "method": "tools/call", "params": params})]),
            );
            home.write("answer", lines(&[json!({"id": 1, "result": {"content": []}})]));
            let flags = self.proxy_flags;
            let mut proxy =
                home.command(&format!("mcp-proxy {flags} -- sh -c 'read line; cat answer'"));
            proxy.env("CLAUDE_CODE_SESSION_ID", SESSION);
            proxy.stdin(std::fs::File::open(home.path("request")).unwrap());
            assert!(proxy.output().unwrap().status.success());
        }
    }

    fn record(&self, home: &Home, source: Source) {
        match source {
            Source::Hooks => return self.run_hooks(home),
            Source::Proxy => return self.run_proxy(home),
            Source::Transcript => home.write("input.jsonl", self.transcript()),
            Source::Telemetry => home.write("input.jsonl", self.telemetry()),
            Source::Stream(turn) => home.write("input.jsonl", lines(&self.stream(turn))),
            Source::PartOfStream(turn, length) => {
                home.write("part.jsonl", lines(&self.stream(turn)[..length]));
                home.ok("import part.jsonl");
                return;
            }
        }
        home.ok("import input.jsonl");
    }

    fn check(&self, home: &Home, sources: &[Source]) {
        let case = format!("{sources:?} of {self:#?}");
        let agent = if self.host == Host::ClaudeCode { "claude-code" } else { "codex" };
        let knows_all = sources.contains(&Source::Hooks) || sources.contains(&Source::Transcript);
        let actions = home.rows("actions");
        assert_eq!(actions.len(), self.acts.len(), "{case}");
        assert_eq!(home.rows("runs").len(), 1, "{case}");
        let deletions = home.rows("touched --verb delete");
        for act in &self.acts {
            // An action that a stream told of first keeps the id that it got then.
            let is_it = |row: &&Value| match act.command() {
                Some(command) => row["summary"].as_str().unwrap().contains(&command),
                None => row["class"] == "mcp" && row["summary"].to_string().contains(&act.id),
            };
            let action = actions.iter().find(is_it).expect(&case);
            assert_eq!([&action["agent"], &action["run"]], [agent, SESSION], "{case}");
            let story = home.rows(&format!("why {}", action["ref"].as_str().unwrap())).remove(0);
            assert_eq!(story["status"], if act.fails { "failed" } else { "succeeded" }, "{case}");
            assert_eq!(story["class"], if act.file.is_some() { "shell" } else { "mcp" }, "{case}");
            if knows_all {
                assert_eq!(story["rationale"], format!("why {}", act.id), "{case}");
            }
            let Some(file) = act.file.as_ref().filter(|_| knows_all) else { continue };
            assert_eq!(story["summary"], format!("rm {file}"), "{case}");
            let is_possible = |row: &&Value| {
                let resource = row["resource"].as_str().unwrap();
                row["effect"] != "tried"
                    && resource.starts_with("file:///")
                    && resource.ends_with(file)
            };
            let found: Vec<_> = deletions
                .iter()
                .filter(is_possible)
                .map(|row| [&row["resource"], &row["effect"]])
                .collect();
            let whole = format!("file://{}/{file}", act.folder);
            let expected = [&whole[..], if act.fails { "maybe" } else { "touched" }];
            assert!(
                !found.is_empty() && found.iter().all(|it| *it == expected),
                "{found:?} {case}"
            );
        }
    }
}

#[test]
fn any_mix_of_sources_in_any_order_gives_the_same_actions() {
    let hosts = [Host::ClaudeCode, Host::Codex, Host::CodexScripts];
    for (seed, host) in (0..rounds("DEEDBOOK_MIXES", 21)).zip(hosts.into_iter().cycle()) {
        let mut random = StdRng::seed_from_u64(seed);
        let proxy_flags = PROXY_FLAGS[seed as usize % PROXY_FLAGS.len()];
        let session = Session::random(host, proxy_flags, &mut random);
        let mut sources = vec![Source::Hooks, Source::Transcript, Source::Telemetry];
        sources.shuffle(&mut random);
        // The streams of Codex tell of every call by themselves.
        sources.truncate(random.random_range(usize::from(host == Host::ClaudeCode)..=3));
        sources.push(Source::Proxy);
        if host != Host::ClaudeCode {
            let part = Source::PartOfStream(random.random_range(0..2), random.random_range(2..=5));
            sources.extend([Source::Stream(0), Source::Stream(1), part]);
        }
        sources.shuffle(&mut random);
        let home = Home::with_keys(&["executor"]);
        home.ok("key new of-helper --role executor --agent helper --out of-helper");
        home.write("p.toml", "[[rule]]\nstart_level = 'autonomous'\n");
        home.ok("policy set p.toml");
        for source in &sources {
            session.record(&home, *source);
        }
        session.check(&home, &sources);
    }
}
