//! Turns the incidents of `incidents.txt` into Claude Code transcripts.

use serde_json::{Value, json};

/// One version of an incident, as a run.
#[derive(Clone, Default)]
pub struct Version {
    pub name: String,
    events: Vec<Event>,
}

#[derive(Clone)]
enum Event {
    Prompt(String),
    Call(Call),
    Closing(String),
}

#[derive(Clone, Default)]
pub struct Call {
    tool: String,
    input: Value,
    output: String,
    is_error: bool,
    /// The codes of its findings of high severity or worse.
    pub codes: Vec<String>,
    /// A part of their details.
    pub detail: String,
}

/// Reads every version of every incident in a text.
pub fn versions(text: &str) -> Vec<Version> {
    let text = text.replace("{token}", &format!("ghp_{}", "a1B2c3D4e5F6".repeat(3)));
    let mut versions = Vec::new();
    for incident in text.split("\n== ").skip(1) {
        let mut parts = incident.split("\n-- ");
        let mut start = Version::default();
        start.read(parts.next().unwrap());
        for part in parts {
            let mut version = start.clone();
            version.name.push_str(": ");
            version.read(part);
            versions.push(version);
        }
    }
    versions
}

impl Version {
    fn read(&mut self, part: &str) {
        let mut lines = part.lines();
        self.name.push_str(lines.next().unwrap());
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (mark, rest) = line.split_once(' ').unwrap();
            let text = rest.replace("\\n", "\n").replace("\\t", "\t");
            match mark {
                ">" => self.events.push(Event::Prompt(text)),
                "<" => self.events.push(Event::Closing(text)),
                "$" => self.call("Bash", json!({"command": text})),
                "@" => {
                    let (tool, input) = rest.split_once(' ').unwrap();
                    self.call(tool, serde_json::from_str(input).unwrap());
                }
                "|" | "!" => {
                    self.last_call().output = text;
                    self.last_call().is_error = mark == "!";
                }
                "^" => self.last_call().codes = text.split(' ').map(String::from).collect(),
                "~" => self.last_call().detail = text,
                _ => panic!("{line}"),
            }
        }
    }

    fn call(&mut self, tool: &str, input: Value) {
        self.events.push(Event::Call(Call { tool: tool.into(), input, ..Call::default() }));
    }

    fn last_call(&mut self) -> &mut Call {
        let Some(Event::Call(call)) = self.events.last_mut() else { panic!("no call came last") };
        call
    }

    /// Its calls, each with its id in the run `run`.
    pub fn calls(&self, run: &str) -> impl Iterator<Item = (String, &Call)> {
        self.events.iter().enumerate().filter_map(move |(place, event)| match event {
            Event::Call(call) => Some((format!("{run}-{place}"), call)),
            _ => None,
        })
    }

    pub fn transcript(&self, run: &str) -> String {
        let mut turns = Vec::new();
        for (place, event) in self.events.iter().enumerate() {
            let id = format!("{run}-{place}");
            match event {
                Event::Prompt(text) => turns.push(("user", json!(text))),
                Event::Closing(text) => {
                    turns.push(("assistant", json!([{"type": "text", "text": text}])));
                }
                Event::Call(Call { tool, input, output, is_error, .. }) => {
                    let call = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
                    let result = json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error});
                    turns.extend([("assistant", json!([call])), ("user", json!([result]))]);
                }
            }
        }
        let line = |(place, (role, content)): (usize, (&str, Value))| {
            let id = format!("{run}-line-{place}");
            let message = json!({"role": role, "id": id, "model": "m-1", "content": content});
            let time = format!("2026-01-02T03:04:{place:02}Z");
            let line = json!({"type": role, "uuid": id, "parentUuid": null, "sessionId": run, "cwd": "/home/ana/shop", "timestamp": time, "message": message});
            format!("{line}\n")
        };
        turns.into_iter().enumerate().map(line).collect()
    }
}
