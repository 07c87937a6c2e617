//! One export from start to end: write it, sign its manifest, and record it in the ledger.

use std::{io::Write, ops::ControlFlow};

use deedbook_proto::{
    Limits, StreamId,
    checkpoint::SignedCheckpoint,
    key_file::KeyFile,
    stream::{Draft, Stream},
    v1::{self, AppendRequest, Details, Flag, Receipt, governance::Body},
};
use deedbook_query::{
    Part, QueryError, Reader, Record, Scan, Scope, Snapshot,
    export::{Criteria, Evidence, Extract},
    index::Term,
};
use deedbook_sdk::clock;
use deedbook_store::{Disk, History, LogView, latest_checkpoint, secrets};
use sha2::Digest;

use super::{
    Format, Manifest, ManifestRequest, Request, SignedManifest,
    pipe::{self, Passed, Pipe},
    report::Report,
    rows,
};
use crate::{Error, ErrorKind, Result, bundle};

/// Stores a batch in the ledger, and waits for its receipt.
type Append<'a> = &'a dyn Fn(AppendRequest) -> Result<Receipt>;

pub(crate) struct Job {
    /// The stream of the record that it will leave in the ledger.
    pub id: StreamId,
    pub format: Format,
    history: History,
    scope: Scope,
    criteria: Criteria,
    checkpoint: SignedCheckpoint,
    witnessed: Vec<SignedCheckpoint>,
    log_key: KeyFile,
    now: i64,
}

/// Newest first, from `start` on.
fn find_governance<T>(
    history: &History,
    start: u64,
    mut find: impl FnMut(&Record) -> Result<Option<T>, QueryError>,
) -> Result<Option<T>> {
    let (terms, mut found) = ([Term::governance()], None);
    let mut scan = Scan::terms(&terms);
    (scan.indexes.start, scan.newest_first) = (start, true);
    history.scan(&scan, &mut |record| {
        found = if record.header.is_governance() { find(&record)? } else { None };
        Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}

impl Job {
    /// Prepares an export for a reader with this scope. Refuses all that can be refused up front.
    pub fn prepare(
        history: History,
        disk: &(dyn Disk + 'static),
        scope: Scope,
        request: Request,
    ) -> Result<Self> {
        let (format, now) = (request.format, clock::now());
        if format == Format::Bundle && !scope.is_all() {
            return Err(Error::from(QueryError::OutOfScope).then(
                "a bundle holds every agent's headers; the other formats work with this token",
            ));
        }
        let criteria = Criteria::fix(&request.query(), now)?;
        let checkpoint = latest_checkpoint(&history)?;
        let size = checkpoint.claim().size;
        if find_governance(&history, size, |_| Ok(Some(())))?.is_some() {
            return Err(Error::unavailable(
                "no checkpoint covers the latest governance record yet",
            )
            .then("try again; after a crash, any write to the ledger signs one"));
        }
        let log_key = secrets::log_secret(disk, history.governance().log_key())?;
        let log_key = log_key.ok_or_else(secrets::key_lost)?;
        let mut witnessed = LogView::of(&history, disk)?.cosigned();
        witnessed
            .retain(|it| it.claim().size <= size && it.claim().origin == checkpoint.claim().origin);
        let id = StreamId(rand::random());
        Ok(Self { id, format, history, scope, criteria, checkpoint, witnessed, log_key, now })
    }

    /// The export is whole and recorded only if this returns its manifest. `progress` hears how many
    /// records are done, and of how many.
    pub fn run(
        &self,
        out: &mut (dyn Write + Send),
        progress: &dyn Fn(u64, u64),
        append: Append,
    ) -> Result<SignedManifest> {
        let size = self.checkpoint.claim().size;
        let reader = Reader { snapshot: &self.history, scope: &self.scope, now: self.now };
        let extract = Extract::new(reader, size, &self.criteria);
        let notes = extract.notes()?;
        let (rows, Passed { bytes, mut hasher }) = pipe::through(out, |pipe| {
            self.write(&extract, &notes, pipe, &|at| progress(at, size))
        })?;
        let manifest = Manifest {
            format: self.format,
            filter: self.criteria.clone(),
            agents: self.scope.clone(),
            rows,
            bytes,
            sha256: hex::encode(hasher.clone().finalize()),
            time: self.now,
            checkpoint: self.checkpoint.to_string(),
            witnessed: self.witnessed.iter().map(ToString::to_string).collect(),
            notes,
        };
        let manifest = manifest.sign(self.history.governance().log_key(), &self.log_key.secret)?;
        if self.format == Format::Bundle {
            let trailer = bundle::trailer(&manifest);
            hasher.update(&trailer);
            out.write_all(&trailer)?;
        }
        out.flush()?;
        self.record(rows, &hasher.finalize(), &manifest.to_string(), append)?;
        Ok(manifest)
    }

    fn write(
        &self,
        extract: &Extract,
        notes: &[String],
        out: &mut Pipe,
        progress: &dyn Fn(u64),
    ) -> Result<u64> {
        let Self { history, checkpoint, criteria, now, .. } = self;
        match self.format {
            Format::Bundle => {
                bundle::write(history, checkpoint.claim().size, criteria, out, progress)
            }
            Format::Csv => rows::csv(extract, out, progress),
            Format::Jsonl => rows::jsonl(extract, out, progress),
            Format::Ocsf => rows::ocsf(extract, checkpoint, out, progress),
            Format::Html => {
                let evidence = &Evidence::gather(extract, self.witnessed.len(), progress)?;
                Report { evidence, criteria, checkpoint, notes, now: *now }.write(out)?;
                Ok(evidence.actions.count)
            }
        }
    }

    /// Part of it has left the ledger, so it is on record too, with no digest.
    pub fn record_broken_off(&self, bytes: u64, append: Append) -> Result<()> {
        let note = format!("broken off after {bytes} bytes of the export of {}", self.criteria);
        self.record(0, &[], &note, append)
    }

    fn record(&self, rows: u64, digest: &[u8], note: &str, append: Append) -> Result<()> {
        let (claim, key) = (self.checkpoint.claim(), &self.log_key);
        let export = v1::Export {
            format: self.format.word().to_owned(),
            rows,
            digest: digest.to_vec().into(),
            checkpoint_size: claim.size,
            checkpoint_root: claim.root.to_vec().into(),
            ..v1::Export::default()
        };
        let mut draft = Draft::governance(Body::Export(export), note);
        draft.header.set(Flag::Last);
        // A failed append may yet have been stored, so a second record never shares its stream.
        let id = if digest.is_empty() { StreamId(rand::random()) } else { self.id };
        let mut stream = Stream::new(key.ledger, key.secret.clone(), id, Limits::default());
        stream.push(draft, rand::random)?;
        for batch in stream.sign() {
            append(AppendRequest { batch: Some(batch), known_checkpoint: String::new() })
                .map_err(|error| error.at("the export could not be recorded in the ledger"))?;
        }
        Ok(())
    }
}

/// A reader of some agents gets only the manifests of exports that were limited to those.
pub(crate) fn recorded_manifest(
    history: &History,
    scope: &Scope,
    request: &ManifestRequest,
) -> Result<SignedManifest> {
    let digest = hex::decode(&request.sha256).ok().filter(|digest| digest.len() == 32);
    let digest = digest.ok_or_else(|| Error::invalid("sha256 must be 64 hex digits"))?;
    let may_see = |manifest: &SignedManifest| scope.contains(&manifest.claim().agents);
    let found = find_governance(history, 0, |Record { index, header, .. }| {
        let is_meant = matches!(header.governance_body(), Some(Body::Export(it)) if it.digest == digest)
            && request.id.as_ref().is_none_or(|id| *id == hex::encode(&header.stream));
        let Some(Part::Salted(salted)) = is_meant.then(|| history.part(*index, 0)).transpose()?
        else {
            return Ok(None);
        };
        let details = Details::from_salted(&salted).ok().filter(|_| header.commits_to(0, &salted));
        Ok(details.and_then(|details| details.note.parse().ok()).filter(may_see))
    })?;
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, "no export on record has this digest"))
}
