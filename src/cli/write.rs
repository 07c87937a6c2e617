//! The commands that add records.

use std::path::PathBuf;

use clap::Args;

use super::{Context, Exit, context::block_on, output};
use crate::{
    Error, Result, admin,
    client::Session,
    folder::Lock,
    import::{FileReport, Importer, transcripts_in},
    record::Input,
};

pub(super) const RECORD_HELP: &str = r#"Each line is one JSON object with `kind`, `agent` and `run`. A line about an
action also has `action`, `class` and `environment`. All input is checked before
any is stored. The other fields, by kind:

  run         event goal owner on_behalf_of model model_version parent_run loop_location
              cost_cap_micros action_cap
  context     source digest text trusted truncated prompt compaction
  proposal    steps rationale alternatives confidence reversible cost_micros resources cwd
  validation  name result model_judged dry_run
  approval    decision person automatic expires
  command     argv|script|tool arguments cwd digests resources sandbox boot_id credential
              credential_scope snapshot dry_run deadline
  result      status exit_code output cost_micros resources cwd
  egress      verdict host method url secret resources
  health      probe status
  rollback    status snapshot automatic resources
  incident    incident event severity person
  any         time note labels attachments model_epoch

Example:
  echo '{"kind":"run","agent":"deployer","run":"r1","goal":"ship 1.4"}' |
    deedbook record --key agent.key -"#;

#[derive(Args)]
pub(super) struct Record {
    /// The key that signs: a file from `key new`, or an enrolled OpenSSH private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// A file of JSON Lines, or - for standard input
    path: PathBuf,
}

#[derive(Args)]
pub(super) struct Import {
    /// Transcripts, or folders to search for .jsonl files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// An importer's key [default: one that the local ledger makes for itself]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Record {
    pub fn run(self, context: &Context) -> Result<Exit> {
        // Read first: a slow pipe must not hold the folder's lock.
        let input = Input::read(&self.path)?.ending_stream();
        let rows = block_on(async {
            let mut session = context.session(Some(&self.key)).await?;
            let rows = input.record(&mut session).await;
            output::notes("warning", &session.take_notices());
            rows
        })?;
        if rows.iter().any(|row| row.late) {
            output::note(
                "warning: the key has expired, so these records can count only against the agent",
            );
        }
        match &rows[..] {
            _ if context.json => drop(output::json(&rows)?),
            [] => output::line("The input has no records.")?,
            [only] => output::line(format!("Stored 1 record, at index {}.", only.index))?,
            [first, .., last] => output::line(format!(
                "Stored {} records, from index {} to {}.",
                rows.len(),
                first.index,
                last.index
            ))?,
        }
        Ok(Exit::Yes)
    }
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut files = Vec::new();
        for path in &self.paths {
            files.extend(transcripts_in(path)?.into_iter().map(|file| (file == *path, file)));
        }
        if files.is_empty() {
            output::note("note: no .jsonl file was found");
        }
        block_on(async {
            let (_turn, mut session) = self.session(context).await?;
            let exit = import_all(&mut session, &files, context.json).await;
            output::notes("warning", &session.take_notices());
            exit
        })
    }

    async fn session(&self, context: &Context) -> Result<(Option<Lock>, Session)> {
        if context.server()?.is_some() {
            return Ok((None, context.session(self.key.as_deref()).await?));
        }
        let folder = context.folder()?;
        if folder.create_if_missing()? {
            output::note(&format!("note: created a ledger in {}", folder.path().display()));
        }
        let turn = Some(folder.wait_for_import_lock()?);
        if self.key.is_some() {
            return Ok((turn, context.session(self.key.as_deref()).await?));
        }
        let sink = context.sink().await?;
        let key = admin::local_importer(&folder, &sink).await?;
        Ok((turn, context.session_on(sink, key)))
    }
}

/// A file that was named must be a transcript. One that was only found in a folder need not be.
async fn import_all(session: &mut Session, files: &[(bool, PathBuf)], json: bool) -> Result<Exit> {
    let mut importer = Importer::new(session).await?;
    let bar = output::progress_bar("{bytes} of {total_bytes}");
    bar.set_length(
        files.iter().filter_map(|(_, file)| file.metadata().ok()).map(|file| file.len()).sum(),
    );
    let (mut exit, mut transcripts, mut calls, mut records) = (Exit::Yes, 0, 0, 0);
    for (is_named, file) in files {
        let report = match importer.import(file, |bytes| bar.inc(bytes)).await {
            Ok(report) if report.format == "unknown" && *is_named => {
                let cause = report
                    .problems
                    .first()
                    .map(|problem| format!(" ({problem})"))
                    .unwrap_or_default();
                Err(Error::invalid(format!(
                    "{} is not a Claude Code transcript{cause}",
                    report.path
                ))
                .then("to store records of your own, use `deedbook record`"))
            }
            other => other,
        };
        match report {
            Ok(report) => {
                transcripts += u64::from(report.format != "unknown");
                (calls, records) = (calls + report.tool_calls, records + report.new_records);
                bar.suspend(|| tell(report, json))?;
            }
            Err(error) if error.kind() == crate::ErrorKind::Invalid => {
                bar.suspend(|| output::report(&error));
                exit = Exit::BadInput;
            }
            Err(error) => {
                bar.finish_and_clear();
                return Err(error);
            }
        }
    }
    bar.finish_and_clear();
    if transcripts == 0 && !files.is_empty() && exit == Exit::Yes {
        return Err(Error::invalid("none of these files is a Claude Code transcript")
            .then("they are under ~/.claude/projects"));
    }
    if !json && transcripts > 0 {
        output::line(format!(
            "Read {transcripts} transcript(s) with {calls} tool calls, and stored {records} new records."
        ))?;
        output::line("Next: deedbook runs")?;
    }
    Ok(exit)
}

fn tell(report: FileReport, json: bool) -> Result<()> {
    let path = &report.path;
    if report.format == "unknown" {
        output::note(&format!("note: {path} is not a Claude Code transcript, and was left alone"));
    } else {
        report
            .problems
            .iter()
            .for_each(|problem| output::note(&format!("skipped: {path}, {problem}")));
        if let more @ 1.. = report.skipped_lines - report.problems.len() as u64 {
            output::note(&format!("skipped: {path}, {more} more damaged lines"));
        }
        if report.unfinished {
            output::note(&format!(
                "note: the last line of {path} is half written, and waits for the next import"
            ));
        }
    }
    if json { output::json(&[report]).map(drop) } else { Ok(()) }
}
