//! Importing transcripts. Each event has a digest that names it, so none is stored twice.

mod claude_code;
mod claude_tools;
mod event;
mod json;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use claude_code::Transcript;
use deedbook_proto::{
    Hash,
    lookup::LOOKUP_ITEMS_MAX,
    v1::{Lookup, Role},
};
use event::Event;
use foldhash::HashMap;
use serde::Serialize;

use crate::{
    Error, ErrorKind, Result,
    client::Session,
    input::{self, Lines},
};

const LINE_BYTES_MAX: u64 = 64 << 20;
/// Events are sent once this many, or this much input, have gathered.
const PENDING_EVENTS: usize = 2048;
const PENDING_BYTES: u64 = 32 << 20;
/// A file with no known line among this many is of another format.
const LINES_TO_RECOGNISE: u64 = 200;
const PROBLEMS_LISTED: usize = 20;

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    pub path: String,
    /// `claude-code`, `empty`, or `unknown` for a file that was left alone.
    pub format: &'static str,
    pub new_records: u64,
    /// Damaged lines.
    pub skipped_lines: u64,
    /// Sound lines that say nothing about an action.
    pub ignored_lines: u64,
    pub tool_calls: u64,
    /// Calls of subagents that the file only echoes.
    pub nested_calls: u64,
    /// The last line is half written, and waits for the next import.
    pub unfinished: bool,
    /// The first damaged lines, each with its number and cause.
    pub problems: Vec<String>,
}

/// The file itself, or the `.jsonl` files anywhere in a folder, in a steady order.
pub fn transcripts_in(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new("-")
        || !path.metadata().map_err(|error| input::unusable(path, &error))?.is_dir()
    {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let path = entry.map_err(Error::invalid)?.into_path();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
            && path.is_file()
        {
            files.push(path);
        }
    }
    Ok(files)
}

pub struct Importer<'a> {
    session: &'a mut Session,
    /// For each event of the current file, the hash of its record.
    stored: HashMap<Hash, Bytes>,
}

impl<'a> Importer<'a> {
    /// Refuses a key of any other role, which would pass unsigned events off as its own word.
    pub async fn new(session: &'a mut Session) -> Result<Self> {
        if session.lookup(Lookup::default()).await?.enrolment.unwrap_or_default().role()
            != Role::Importer
        {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "wrong role: importing needs a key with the role importer",
            )
            .then("make one with `deedbook key new NAME --role importer --out FILE`"));
        }
        Ok(Self { session, stored: HashMap::default() })
    }

    /// `progress` hears how many more bytes have been read.
    pub async fn import(&mut self, path: &Path, progress: impl Fn(u64)) -> Result<FileReport> {
        let mut report = FileReport { path: path.display().to_string(), ..FileReport::default() };
        let (mut transcript, mut lines, mut pending_bytes) = (Transcript::default(), 0, 0);
        self.stored.clear();
        for line in Lines::open(path, LINE_BYTES_MAX)? {
            let line = line?;
            progress(line.bytes);
            (lines, pending_bytes) = (lines + 1, pending_bytes + line.bytes);
            let is_too_long = line.bytes > LINE_BYTES_MAX;
            match line.text.and_then(|text| json::parse(&text)).map(|value| transcript.read(&value))
            {
                Ok(Ok(is_used)) => report.ignored_lines += u64::from(!is_used),
                Err(_) if !line.is_ended => report.unfinished = true,
                Ok(Err(error)) | Err(error) => {
                    report.skipped_lines += 1;
                    if report.problems.len() < PROBLEMS_LISTED {
                        report.problems.push(format!("line {}: {error}", line.number));
                    }
                }
            }
            if !transcript.is_recognised() && (lines >= LINES_TO_RECOGNISE || is_too_long) {
                break;
            }
            if transcript.events.len() >= PENDING_EVENTS || pending_bytes >= PENDING_BYTES {
                report.new_records += self.store(std::mem::take(&mut transcript.events)).await?;
                pending_bytes = 0;
            }
        }
        // The call of a waiting result may be on the half-written line.
        if !report.unfinished {
            transcript.finish();
        }
        report.new_records += self.store(std::mem::take(&mut transcript.events)).await?;
        (report.tool_calls, report.nested_calls) = transcript.counts();
        report.format = match transcript.is_recognised() {
            true => "claude-code",
            false if lines == u64::from(report.unfinished) => "empty",
            false => "unknown",
        };
        Ok(report)
    }

    async fn store(&mut self, events: Vec<Event>) -> Result<u64> {
        for some in events.chunks(LOOKUP_ITEMS_MAX) {
            let sources = some.iter().map(|event| event.draft.header.source.clone()).collect();
            let found = self.session.lookup(Lookup { sources, ..Lookup::default() }).await?.sources;
            let known = some.iter().zip(found).filter(|(_, hash)| !hash.is_empty());
            self.stored.extend(known.map(|(event, hash)| (event.source, hash)));
        }
        for Event { source, mut draft, context, proposal } in events {
            if !self.stored.contains_key(&source) {
                let cited = |source: &Hash| self.stored.get(source).cloned();
                draft.header.context = context.iter().filter_map(cited).collect();
                draft.header.proposal = proposal.as_ref().and_then(cited).unwrap_or_default();
                self.stored.insert(source, self.session.push(draft)?.to_vec().into());
            }
        }
        Ok(self.session.send().await?.new_records.into())
    }
}
