//! What a host writes to its transcript after the hook for it has run, or with no hook at all.
//!
//! Between turns a hook looks at the transcript's ends itself. A [`Follower`] reads all of it, in
//! the background, and notes how far it has come. Both leave a call alone until it has ended, so
//! that its first record is the hook's, with the ledger's ruling on it.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use deedbook_proto::error::Result;
use serde_json::Value;

use super::ends::{Ends, Extent, Transcript};
use crate::import::{
    event::{Event, Place},
    formats::{codex, gemini, hermes_database::Database, hook_payloads::Host, opencode},
    item::ITEM_BYTES_MAX,
    json::{self, blocks},
    log::Log,
    memory::Memory,
    reader::Store,
    sqlite::Sqlite,
};

/// A follower hands over its events once this many have gathered.
const PENDING_EVENTS: usize = 512;
/// How many subagents' transcripts one hook looks at.
const SUBAGENTS_MAX: usize = 2;
const DATABASE_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether the agent is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    /// A call with no result may still get one.
    Running,
    /// The agent waits for a prompt, or has ended.
    Over,
}

impl Turn {
    /// Tells a run's follower how the turn stands.
    pub(super) fn note(self, memory: &mut Memory, at: &Place) {
        let word = if self == Self::Over { "over" } else { "running" };
        memory.write(&["turn", &at.run], &format!("{word} {}", at.time));
    }

    /// How a run's turn stood at its latest hook, and a text that differs from hook to hook.
    pub(crate) fn noted(memory: &Memory, run: &str) -> (Self, String) {
        let note = memory.read(&["turn", run]).unwrap_or_default();
        (if note.starts_with("over") { Self::Over } else { Self::Running }, note)
    }
}

/// Names the note of how far a transcript has been read. A database holds all of a host's runs.
fn progress_key(host: Host, path: &Path, run: &str) -> String {
    format!(
        "{}\n{}",
        path.display(),
        if matches!(host, Host::Hermes | Host::OpenCode) { run } else { "" }
    )
}

/// The offset up to which a follower has handed over a transcript's events.
fn offset_done(memory: &Memory, key: &str, path: &Path) -> u64 {
    let noted = memory.read(&["read", key]).and_then(|it| it.parse().ok());
    // A file that has shrunk was written anew.
    noted.filter(|offset| path.metadata().is_ok_and(|it| it.len() >= *offset)).unwrap_or(0)
}

fn end_turn(transcript: &mut Transcript, log: &mut Log) {
    transcript.reader().pause(log);
    log.end_turns();
}

/// The events at a transcript's ends that no follower has handed over yet.
pub(super) fn at_ends(
    host: Host,
    path: &Path,
    ends: Ends,
    at: &Place,
    turn: Turn,
    memory: &Memory,
) -> Vec<Event> {
    let done = offset_done(memory, &progress_key(host, path, &at.run), path);
    let mut transcript = Transcript::new(host, &at.run, path);
    let mut log = Log::default();
    let mut ready = Vec::new();
    let extent = transcript.read_ends(path, ends, &at.run, &mut log, |offset, log| {
        if offset <= done {
            log.events.clear();
        } else if log.is_between_calls() {
            ready.append(&mut log.events);
        }
    });
    if extent.is_some() && turn == Turn::Over {
        end_turn(&mut transcript, &mut log);
        ready.append(&mut log.events);
    }
    // Prompts, closing messages and tokens are counted from the start, so they wait for a follower.
    if extent != Some(Extent::Whole) {
        let is_start = |source: &[u8]| at.start_name().is_in(source);
        ready.retain(|Event(it)| !it.header.action.is_empty() || is_start(&it.header.source));
    }
    ready
}

/// The latest transcripts of Claude Code's subagents that have more than a follower has read. No
/// hook fires in a subagent that the person has stopped.
pub(super) fn unread_subagents(transcript: &Path, memory: &Memory) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(transcript.with_extension("").join("subagents"));
    let mut files: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
    for entry in entries.into_iter().flatten().flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "jsonl")
            && let Ok(metadata) = entry.metadata()
            && let Ok(changed) = metadata.modified()
        {
            files.push((changed, metadata.len(), path));
        }
    }
    files.sort_unstable();
    let latest = files.into_iter().rev().take(SUBAGENTS_MAX);
    let done = |path: &Path| offset_done(memory, &progress_key(Host::ClaudeCode, path, ""), path);
    latest.filter(|(_, size, path)| *size > done(path)).map(|it| it.2).collect()
}

/// Reads one run's transcript from its start, and on as it grows.
pub(crate) struct Follower {
    path: PathBuf,
    run: String,
    /// Names the note of `done`.
    key: String,
    transcript: Transcript,
    log: Log,
    /// The offset of the next line.
    read: u64,
    /// The offset up to which events have been handed over, perhaps by an earlier follower.
    done: u64,
}

impl Follower {
    /// Starts at the beginning of the transcript at `path`.
    pub fn new(host: Host, path: &Path, run: &str, memory: &Memory) -> Self {
        let transcript = match host {
            Host::Codex => Transcript::Codex(Box::new(codex::Rollout::new(run).in_file(path))),
            host => Transcript::new(host, run, path),
        };
        let key = progress_key(host, path, run);
        Self {
            path: path.to_owned(),
            run: run.to_owned(),
            done: offset_done(memory, &key, path),
            key,
            transcript,
            log: Log::default(),
            read: 0,
        }
    }

    /// Gives `keep` the events of the lines that are new, and says whether there were any lines.
    pub fn read_on(
        &mut self,
        memory: &mut Memory,
        keep: &mut impl FnMut(Vec<Event>) -> Result<()>,
    ) -> Result<bool> {
        match self.transcript {
            Transcript::Hermes(_) | Transcript::OpenCode(_) => return Ok(false),
            Transcript::Gemini(_) if gemini::is_document(&self.path) => return Ok(false),
            _ => {}
        }
        let start = self.read;
        let mut file = BufReader::new(File::open(&self.path)?);
        file.seek(SeekFrom::Start(start))?;
        let mut line = Vec::new();
        let mut ready = Vec::new();
        let mut ready_until = self.done;
        loop {
            line.clear();
            let length = (&mut file).take(ITEM_BYTES_MAX).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && length < ITEM_BYTES_MAX {
                break;
            }
            self.transcript.read_line(&line, &mut self.log);
            self.read += length;
            if self.read <= self.done {
                self.log.events.clear();
            } else if self.log.is_between_calls() {
                ready.append(&mut self.log.events);
                ready_until = self.read;
            }
            if ready.len() >= PENDING_EVENTS {
                self.hand_over(std::mem::take(&mut ready), ready_until, memory, keep)?;
            }
        }
        self.hand_over(ready, ready_until, memory, keep)?;
        Ok(self.read > start)
    }

    /// Gives `keep` all that was held back, as the turn is over.
    pub fn end_turn(
        &mut self,
        memory: &mut Memory,
        keep: &mut impl FnMut(Vec<Event>) -> Result<()>,
    ) -> Result<()> {
        match self.transcript {
            Transcript::Hermes(_) => self.read_hermes_session()?,
            Transcript::OpenCode(_) => self.read_opencode_session()?,
            Transcript::Gemini(_) if gemini::is_document(&self.path) => {
                self.read_gemini_document()?
            }
            _ => {}
        }
        end_turn(&mut self.transcript, &mut self.log);
        let events = std::mem::take(&mut self.log.events);
        self.hand_over(events, self.read, memory, keep)
    }

    /// Reads a session of Hermes from its database. A message's id serves as its offset.
    fn read_hermes_session(&mut self) -> Result<()> {
        let Some(database) = Database::open(&self.path, DATABASE_TIMEOUT)? else { return Ok(()) };
        self.transcript = Transcript::new(Host::Hermes, &self.run, &self.path);
        self.log = Log::default();
        for mut envelope in database.ends_of(&self.run, u32::MAX)? {
            let messages = std::mem::replace(&mut envelope["messages"], Value::Array(Vec::new()));
            self.transcript.reader().read(&envelope, &mut self.log)?;
            for message in blocks(&messages) {
                let _ = self.transcript.reader().read(message, &mut self.log);
                self.read = message["id"].as_u64().unwrap_or(self.done + 1);
                if self.read <= self.done {
                    self.log.events.clear();
                }
            }
        }
        Ok(())
    }

    /// Reads a session of OpenCode from its database. Undoing a turn removes its messages, so no
    /// offset holds, and all events are handed over again.
    fn read_opencode_session(&mut self) -> Result<()> {
        let sqlite = Sqlite::open(&self.path, DATABASE_TIMEOUT)?;
        let mut database = opencode::database::Database::of_session(sqlite, &self.run)?;
        self.transcript = Transcript::new(Host::OpenCode, &self.run, &self.path);
        self.log = Log::default();
        while let Some(item) = database.next_item()? {
            let _ = item.value.and_then(|it| self.transcript.reader().read(&it, &mut self.log));
        }
        Ok(())
    }

    /// Reads a session of Gemini CLI that is one document. All its events are handed over again.
    fn read_gemini_document(&mut self) -> Result<()> {
        let text = deedbook_sdk::input::read_text(&self.path, ITEM_BYTES_MAX)?;
        self.transcript = Transcript::new(Host::Gemini, &self.run, &self.path);
        self.log = Log::default();
        // One that is being written is read again after the next turn.
        let _ = json::parse(&text).and_then(|it| self.transcript.reader().read(&it, &mut self.log));
        Ok(())
    }

    fn hand_over(
        &mut self,
        events: Vec<Event>,
        until: u64,
        memory: &mut Memory,
        keep: &mut impl FnMut(Vec<Event>) -> Result<()>,
    ) -> Result<()> {
        if !events.is_empty() {
            keep(events)?;
        }
        if until > self.done {
            self.done = until;
            memory.write(&["read", &self.key], &until.to_string());
        }
        Ok(())
    }
}
