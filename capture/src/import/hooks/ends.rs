//! Reads the two ends of a transcript, which takes the same time however long it is.

use std::{fs::File, os::unix::fs::FileExt, path::Path, time::Duration};

use crate::import::{
    call::Call,
    formats::{
        claude_code, codex, gemini, hermes, hermes_database::Database, hook_payloads::Host,
        opencode,
    },
    item::Item,
    joined::Joined,
    json,
    log::Log,
    reader::{Reader, Store},
    sqlite::Sqlite,
};

const LATEST_MESSAGES: u32 = 24;
/// How Claude Code starts its copies of what it sends to the model, which are most of its bytes.
const REQUEST_COPY: &[u8] = br#"{"type":"api-request"#;

/// How many bytes of a file's start and of its end are read.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    head: u64,
    tail: u64,
}

impl Ends {
    /// The start for the goal, and the end for what led to a call.
    pub const OF_OWN_RUN: Self = Self { head: 64 << 10, tail: 192 << 10 };
    /// For a run whose start a hook has told of.
    pub const BEFORE_CALL: Self = Self { head: 0, ..Self::OF_OWN_RUN };
    /// For a call whose start a hook has told of, so that only its reasoning may be new.
    pub const AFTER_CALL: Self = Self { head: 0, tail: 64 << 10 };
    /// Enough for the call at which a subagent was stopped.
    pub const OF_SUBAGENT: Self = Self { head: 0, tail: 24 << 10 };
}

/// A host's transcript, as far as it has been read.
pub(super) enum Transcript {
    ClaudeCode(claude_code::Transcript),
    Codex(Box<codex::Rollout>),
    Hermes(Box<hermes::Messages>),
    Gemini(Box<gemini::Session>),
    OpenCode(Box<opencode::Sessions>),
}

/// How much of a transcript was read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// Its middle was left out, so whatever is counted in it may be counted wrongly.
    Ends,
}

impl Transcript {
    /// `run` serves until the transcript names one.
    pub fn new(host: Host, run: &str, path: &Path) -> Self {
        match host {
            Host::ClaudeCode => Self::ClaudeCode(claude_code::Transcript::default()),
            Host::Codex => Self::Codex(Box::new(codex::Rollout::new(run))),
            Host::Hermes => Self::Hermes(Box::new(hermes::Messages::new(""))),
            Host::Gemini => Self::Gemini(Box::new(gemini::Session::new(path, run))),
            Host::OpenCode => Self::OpenCode(Box::default()),
        }
    }

    pub fn reader(&mut self) -> &mut dyn Reader {
        match self {
            Self::ClaudeCode(reader) => reader,
            Self::Codex(reader) => &mut **reader,
            Self::Hermes(reader) => &mut **reader,
            Self::Gemini(reader) => &mut **reader,
            Self::OpenCode(reader) => &mut **reader,
        }
    }

    /// Adds to a hook's call what the transcript says of it without showing it as a call.
    pub fn complete(&mut self, call: &mut Call) {
        if let Self::Codex(rollout) = self {
            rollout.complete(call);
        }
    }

    /// Tells `log` of both ends. `after_line` gets the offset at which each line of a file ends.
    pub fn read_ends(
        &mut self,
        path: &Path,
        Ends { head, tail }: Ends,
        run: &str,
        log: &mut Log,
        mut after_line: impl FnMut(u64, &mut Log),
    ) -> Option<Extent> {
        // Opening a pipe would wait for its writer.
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        if let Self::Hermes(reader) = self {
            return read_latest_messages(reader, path, run, log);
        }
        if let Self::OpenCode(reader) = self {
            return read_session_ends(reader, path, run, log);
        }
        let file = File::open(path).ok()?;
        let (parts, extent) = match size <= head + tail {
            true => ([(0, 0), (0, size)], Extent::Whole),
            false => ([(0, head), (size - tail, tail)], Extent::Ends),
        };
        let is_document = matches!(self, Self::Gemini(_)) && gemini::is_document(path);
        let has_whole_lines = extent == Extent::Whole && !is_document;
        for (mut offset, length) in parts {
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, offset).ok()?;
            log.skip();
            for line in bytes.split_inclusive(|byte| *byte == b'\n') {
                if has_whole_lines && line.ends_with(b"\n") {
                    self.read_line(line, log);
                } else {
                    self.read_if_sound(line, log);
                }
                offset += line.len() as u64;
                after_line(offset, log);
            }
            if let Self::ClaudeCode(reader) = self {
                reader.pause(log);
                after_line(offset, log);
            }
        }
        Some(extent)
    }

    /// Reads a whole line of a file that is read from its start. Like an import, it records what
    /// is damaged.
    pub fn read_line(&mut self, line: &[u8], log: &mut Log) {
        if line.starts_with(REQUEST_COPY) || line.trim_ascii().is_empty() {
            return;
        }
        let line = String::from_utf8_lossy(line);
        let item = Item::parse(String::new(), &line);
        let joined = if item.value.is_err() { Joined::of(&line) } else { None };
        let Some(mut joined) = joined else { return self.read_item(item, log) };
        while let Some(piece) = joined.next_piece() {
            self.read_item(Item::parse(String::new(), piece), log);
        }
    }

    fn read_item(&mut self, item: Item, log: &mut Log) {
        let cause = |error| format!("a line of the transcript: {error}");
        match item.value {
            Ok(value) => {
                if let Err(error) = self.reader().read(&value, log) {
                    log.skip_line(cause(error), &json::plain(&value));
                }
            }
            Err(error) => log.skip_line(cause(error), &item.damaged_text),
        }
    }

    /// Reads a line, unless it is no JSON, as when it is cut at either end.
    fn read_if_sound(&mut self, line: &[u8], log: &mut Log) {
        if !line.starts_with(REQUEST_COPY)
            && let Ok(line) = json::parse(&String::from_utf8_lossy(line))
        {
            // A follower records the damage.
            let _ = self.reader().read(&line, log);
        }
    }
}

fn read_latest_messages(
    reader: &mut hermes::Messages,
    path: &Path,
    run: &str,
    log: &mut Log,
) -> Option<Extent> {
    let database = Database::open(path, Duration::ZERO).ok()??;
    let [head, tail] = database.ends_of(run, LATEST_MESSAGES).ok()?;
    reader.read(&head, log).ok()?;
    let is_whole = json::blocks(&tail["messages"]).len() < LATEST_MESSAGES as usize;
    if !is_whole {
        log.skip();
    }
    reader.read(&tail, log).ok()?;
    Some(if is_whole { Extent::Whole } else { Extent::Ends })
}

fn read_session_ends(
    reader: &mut opencode::Sessions,
    path: &Path,
    run: &str,
    log: &mut Log,
) -> Option<Extent> {
    /// The session's own row, and its first prompt.
    const OPENING_ITEMS: usize = 2;
    let sqlite = Sqlite::open(path, Duration::ZERO).ok()?;
    let mut database = opencode::database::Database::of_session(sqlite, run).ok()?;
    let mut extent = Extent::Whole;
    for position in 0.. {
        if position == OPENING_ITEMS && database.skip_to_latest(LATEST_MESSAGES as usize) {
            extent = Extent::Ends;
            log.skip();
        }
        let Some(item) = database.next_item().ok()? else { break };
        // Hooks report the calls of a damaged row themselves.
        let _ = item.value.and_then(|value| reader.read(&value, log));
    }
    Some(extent)
}
