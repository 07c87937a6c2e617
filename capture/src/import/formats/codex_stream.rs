//! What `codex exec --json` prints. It holds no prompt, model, times or folder.
//!
//! Each run of a resumed session counts its items from 0 again, and may repeat a command. So a call
//! is named by all that its stream says up to the end of its turn, and is held back until then. If the
//! file breaks off first, the call is told under a name of that file, and paired once its turn is whole.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::Outcome,
};
use foldhash::HashMap;
use serde_json::{Map, Value, json};

use super::{codex, codex_tools, tools::mcp_name};
use crate::import::{
    call::{Account, Call, Naming, Teller},
    ending::Ending,
    event::Place,
    json::{blocks, first, integer, text, words},
    log::Log,
    name::{
        Name,
        Piece::{Id, Words},
        fingerprint,
    },
    reader::{Format, Reader, file_stem},
    source::COMPLETION,
    usage::Usage,
};

const NAME: &str = "codex-stream";

/// A turn that is longer than this is named by its start.
const HELD_BYTES_MAX: usize = 16 << 20;

struct Stream {
    at: Place,
    /// The file's whole path.
    file: String,
    /// How often a stream has started in the file, as several may be appended to one log.
    streams_started: u64,
    /// A digest of the events so far.
    digest: String,
    /// The digest that names the turn, once that is known.
    turn: Option<String>,
    /// The items that wait for it, each with the digest up to itself.
    held: Vec<(Value, String)>,
    held_bytes: usize,
    /// How many of those have been told already, as the file broke off.
    told: usize,
    /// The ids of the calls that have started and not completed, by their items' ids.
    running: HashMap<String, String>,
    /// The name of the turn's latest shell command.
    previous: Option<Name>,
    /// The next reasoning belongs to a new response.
    has_acted: bool,
    /// The items that are being told are of a turn that has completed.
    is_counted: bool,
}

pub(super) fn detect(item: &Value, path: &Path) -> Option<Format> {
    let is_own = match text(item, "type") {
        "thread.started" => item["thread_id"].is_string(),
        "item.started" | "item.completed" => text(&item["item"], "id").starts_with("item_"),
        _ => false,
    };
    is_own.then(|| {
        let at = Place::new(NAME, codex::NAME, &file_stem(path));
        let file = path.canonicalize().unwrap_or_default().to_string_lossy().into_owned();
        Format::new(NAME, Stream::new(at, file))
    })
}

/// The tool and the input of an item that is a call.
fn request(item: &Value) -> Option<(String, Value)> {
    Some(match first(item, &["type", "item_type"]) {
        "command_execution" => {
            // Codex has joined the words of a shell and its script.
            let line = text(item, "command");
            let argv = shlex::split(line)
                .filter(|argv| matches!(&argv[..], [_, flag, _] if flag == "-lc" || flag == "-c"));
            ("shell".into(), json!({"command": argv.map_or(line.into(), Value::from)}))
        }
        "file_change" => {
            let by_path =
                |change: &Value| (text(change, "path").to_owned(), json!({"type": change["kind"]}));
            let changes: Map<_, _> = blocks(&item["changes"]).iter().map(by_path).collect();
            ("apply_patch".into(), codex_tools::patch_naming(&changes.into()).into())
        }
        "mcp_tool_call" => {
            (mcp_name(text(item, "server"), text(item, "tool")), item["arguments"].clone())
        }
        "collab_tool_call" => (text(item, "tool").into(), json!({"message": item["prompt"]})),
        "web_search" => ("web_search".into(), json!({"query": item["query"]})),
        _ => return None,
    })
}

fn ending(item: &Value) -> Ending {
    let said = [
        text(item, "aggregated_output").to_owned(),
        words(&item["result"]["content"]),
        text(&item["error"], "message").to_owned(),
    ];
    let output = said.concat();
    match (codex_tools::status(item), integer(&item["exit_code"])) {
        (Outcome::Denied, _) => Ending::new(Outcome::Denied, output),
        (_, Some(code)) => Ending::exited(code, output),
        (outcome, None) => Ending::new(outcome, output),
    }
}

fn kind(event: &Value) -> &str {
    first(&event["item"], &["type", "item_type"])
}

fn is_speech(event: &Value) -> bool {
    matches!(kind(event), "reasoning" | "agent_message" | "assistant_message")
}

/// The tool and the input of an event's call. A search's query is known only at its end.
fn request_in(event: &Value) -> Option<(String, Value)> {
    request(&event["item"])
        .filter(|_| event["type"] == "item.completed" || kind(event) != "web_search")
}

impl Reader for Stream {
    fn read(&mut self, event: &Value, log: &mut Log) -> Result<bool> {
        log.is_of_stream = true;
        match text(event, "type") {
            "thread.started" => {
                // A turn that is still open was killed. Only its place tells it from another such.
                self.add_to_digest(&json!({"killed in stream": self.streams_started}));
                self.name_turn(log);
                let at = Place::new(NAME, codex::NAME, text(event, "thread_id"));
                let streams_started = self.streams_started + 1;
                *self = Self { streams_started, ..Self::new(at, std::mem::take(&mut self.file)) };
                log.announce(&self.at, &[]);
            }
            "item.started" | "item.completed" if is_speech(event) => self.hold(event, log),
            "item.started" | "item.completed" if request_in(event).is_some() => {
                if text(&event["item"], "id").is_empty() {
                    return Err(Error::invalid("an item has no `id`"));
                }
                self.hold(event, log);
            }
            "turn.completed" | "turn.failed" => {
                self.add_to_digest(event);
                self.is_counted = event["type"] == "turn.completed";
                let turn = self.name_turn(log);
                self.is_counted = false;
                log.mark(&self.at, self.name_of_turn(&turn));
                self.turn = None;
                self.previous = None;
                log.spend(&self.at, "", Usage::of(&event["usage"], &["input_tokens"]));
                log.end_turn(&self.at);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn pause(&mut self, log: &mut Log) {
        let held = std::mem::take(&mut self.held);
        let untold = &held[self.told..];
        let ends = untold.iter().filter(|(event, _)| event["type"] == "item.completed");
        let ends: HashMap<_, _> =
            ends.map(|(it, digest)| (text(&it["item"], "id"), digest)).collect();
        for (event, digest) in untold {
            self.tell(event, digest, ends.get(text(&event["item"], "id")).copied(), log);
        }
        if self.turn.is_none() {
            self.held = held;
        } else {
            self.held_bytes = 0;
        }
        self.told = self.held.len();
    }
}

impl Stream {
    fn new(at: Place, file: String) -> Self {
        Self {
            at,
            file,
            streams_started: 0,
            digest: String::new(),
            turn: None,
            held: Vec::new(),
            held_bytes: 0,
            told: 0,
            running: HashMap::default(),
            previous: None,
            has_acted: false,
            is_counted: false,
        }
    }

    /// Returns the event's size.
    fn add_to_digest(&mut self, event: &Value) -> usize {
        let line = event.to_string();
        self.digest = hex::encode(Name::of(&[Id(&self.digest), Words(&line)]).current);
        line.len()
    }

    fn name_of_turn(&self, turn: &str) -> Name {
        self.at.digest(&["turn", turn])
    }

    fn hold(&mut self, event: &Value, log: &mut Log) {
        self.held_bytes += self.add_to_digest(event);
        self.held.push((event.clone(), self.digest.clone()));
        if self.held_bytes > HELD_BYTES_MAX {
            self.name_turn(log);
        }
    }

    /// Settles the digest that names the turn, and tells all of its items under that.
    fn name_turn(&mut self, log: &mut Log) -> String {
        if std::mem::take(&mut self.told) > 0 {
            self.running.clear();
            self.previous = None;
            log.respond(&self.at);
        }
        let turn = self.turn.get_or_insert_with(|| self.digest.clone()).clone();
        self.pause(log);
        turn
    }

    /// `digest` is that of the events up to this one, and `result` of those up to its item's end.
    fn tell(&mut self, event: &Value, digest: &str, result: Option<&String>, log: &mut Log) {
        let item = &event["item"];
        let Some((tool, input)) = request_in(event) else {
            if std::mem::take(&mut self.has_acted) {
                log.respond(&self.at);
            }
            log.think(&self.at, text(item, "text"));
            if kind(event) != "reasoning" {
                log.say(&self.at, text(item, "text"));
            }
            return;
        };
        self.has_acted = true;
        let number = text(item, "id");
        let id = self.running.remove(number).unwrap_or_else(|| {
            let call = self.named(Call::new(number, &tool, &input), digest, result);
            log.call(&self.at, &call);
            call.id
        });
        if event["type"] == "item.completed" {
            log.result(&self.at, &id, ending(item));
        } else {
            self.running.insert(number.to_owned(), id);
        }
    }

    /// Names a call by its turn. While that has not ended, its place in this file has to do.
    fn named(&mut self, mut call: Call, digest: &str, result: Option<&String>) -> Call {
        let stream = self.streams_started.to_string();
        let mut name = self.at.digest(&["call in file", &self.file, &stream, digest]);
        let in_open_turn = self.turn.is_some().then_some(name);
        if let Some(turn) = &self.turn {
            call.superseded_by.push(self.name_of_turn(turn));
            name = self.at.digest(&["call in turn", turn, digest]);
        }
        call.twins.push(name.derived(&COMPLETION));
        call.id = format!("{}.{}", call.id, fingerprint(&[Id(&hex::encode(name.current))]));
        call.naming = Naming::Given(name);
        call.account = Account::Stream;
        call.teller = Some(Teller::CodexStream {
            previous: self.previous,
            prefix: self.at.digest(&["call after", digest]),
            result: result.cloned(),
            in_open_turn,
            is_counted: self.is_counted,
        });
        if call.class == "shell" {
            self.previous = Some(name);
        }
        call
    }
}
