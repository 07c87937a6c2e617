//! Vouching for a file that leaves the ledger: its signed manifest, and its record in the ledger.

use std::ops::ControlFlow;

use deedbook_proto::{
    Hash, Limits, StreamId,
    checkpoint::SignedCheckpoint,
    key_file::KeyFile,
    stream::{Draft, Stream},
    v1::{self, AppendRequest, Details, Flag, Receipt, governance::Body},
};
use deedbook_query::{
    Part, QueryError, Reader, Record, Scan, Scope, Snapshot,
    export::{Census, Criteria},
    governance::Token,
    index::Term,
};
use deedbook_sdk::clock;
use deedbook_store::{Disk, History, LogView, latest_checkpoint, secrets};

use super::ManifestRequest;
use crate::{
    Error, ErrorKind, Result,
    manifest::{Format, Manifest, SignedManifest},
};

/// Stores a batch in the ledger, and waits for its receipt.
pub(crate) type Append<'a> = &'a dyn Fn(AppendRequest) -> Result<Receipt>;

/// Who asks for an export.
#[derive(Clone)]
pub(crate) struct Requester {
    /// The agents that they may see.
    pub scope: Scope,
    /// The digest of the token that they gave.
    pub token: Option<Hash>,
}

impl Requester {
    /// Whoever can open the ledger's folder, and so needs no token.
    pub const OWNER: Self = Self { scope: Scope::All, token: None };

    /// What the ledger holds of their token.
    fn grant<'a>(&self, history: &'a History) -> Option<&'a Token> {
        let digest = self.token?;
        history.governance().tokens().find(|token| token.grant.digest[..] == digest)
    }
}

/// Signs and records one export, as of one checkpoint.
pub(crate) struct Attester {
    /// The stream of the record that it will leave in the ledger.
    pub id: StreamId,
    pub(super) history: History,
    pub(super) checkpoint: SignedCheckpoint,
    pub(super) witnessed: Vec<SignedCheckpoint>,
    pub(super) now: i64,
    scope: Scope,
    token_name: Option<String>,
    log_key: KeyFile,
}

impl Attester {
    /// Fails if the ledger could not sign a manifest, so that nothing is given out first.
    pub fn new(
        history: History,
        disk: &(dyn Disk + 'static),
        requester: Requester,
    ) -> Result<Self> {
        let checkpoint = latest_checkpoint(&history)?;
        let claim = checkpoint.claim();
        if find_governance(&history, claim.size, |_| Ok(Some(())))?.is_some() {
            return Err(Error::unavailable(
                "no checkpoint covers the latest governance record yet",
            )
            .then("try again; after a crash, any write to the ledger signs one"));
        }
        let governance = history.governance();
        let log_key = secrets::log_secret(disk, governance.log_key())?;
        let log_key = log_key.ok_or_else(secrets::key_lost)?;
        let mut witnessed = LogView::of(&history, disk)?.cosigned();
        witnessed.retain(|it| it.claim().size <= claim.size && it.claim().origin == claim.origin);
        Ok(Self {
            id: StreamId(rand::random()),
            token_name: requester.grant(&history).map(|token| token.grant.name.clone()),
            history,
            checkpoint,
            witnessed,
            now: clock::now(),
            scope: requester.scope,
            log_key,
        })
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { snapshot: &self.history, scope: &self.scope, now: self.now }
    }

    /// The manifest of a file that is still empty.
    pub(super) fn blank_manifest(&self, format: Format, filter: Criteria) -> Manifest {
        Manifest {
            format,
            filter,
            agents: Scope::from_list(&self.scope.list()),
            rows: 0,
            bytes: 0,
            sha256: String::new(),
            time: self.now,
            checkpoint: self.checkpoint.to_string(),
            witnessed: self.witnessed.iter().map(ToString::to_string).collect(),
            notes: Vec::new(),
            census: Census::default(),
            token: self.token_name.clone(),
            question: None,
            excerpt: false,
            one_person: self.scope.person().is_some(),
        }
    }

    pub(super) fn sign(&self, manifest: &Manifest) -> Result<SignedManifest> {
        manifest.sign(self.history.governance().log_key(), &self.log_key.secret)
    }

    /// Records a whole export, whose file has this SHA-256.
    pub(super) fn record(
        &self,
        manifest: &SignedManifest,
        digest: &[u8],
        append: Append,
    ) -> Result<()> {
        let claim = manifest.claim();
        let export = v1::Export {
            rows: claim.rows,
            digest: digest.to_vec().into(),
            ..self.export(claim.format)
        };
        self.store(self.id, export, &manifest.to_string(), append)
    }

    /// Records an export of which only a part has left the ledger. It has no digest.
    pub(super) fn record_broken_off(
        &self,
        format: Format,
        note: &str,
        append: Append,
    ) -> Result<()> {
        // A failed append may yet have been stored, so a second record never shares its stream.
        self.store(StreamId(rand::random()), self.export(format), note, append)
    }

    fn export(&self, format: Format) -> v1::Export {
        let claim = self.checkpoint.claim();
        v1::Export {
            format: format.word().to_owned(),
            checkpoint_size: claim.size,
            checkpoint_root: claim.root.to_vec().into(),
            token: self.token_name.clone().unwrap_or_default(),
            ..v1::Export::default()
        }
    }

    fn store(&self, id: StreamId, export: v1::Export, note: &str, append: Append) -> Result<()> {
        let mut draft = Draft::governance(Body::Export(export), note);
        draft.header.set(Flag::Last);
        let key = &self.log_key;
        let mut stream = Stream::new(key.ledger, key.secret.clone(), id, Limits::default());
        stream.push(draft, rand::random)?;
        for batch in stream.sign() {
            append(AppendRequest { batch: Some(batch), known_checkpoint: String::new() })
                .map_err(|error| error.at("the export could not be recorded in the ledger"))?;
        }
        Ok(())
    }
}

/// The first thing that `find` finds in the governance records from `start` on, newest first.
fn find_governance<T>(
    history: &History,
    start: u64,
    mut find: impl FnMut(&Record) -> Result<Option<T>, QueryError>,
) -> Result<Option<T>> {
    let terms = [Term::governance()];
    let mut scan = Scan::terms(&terms);
    scan.indexes.start = start;
    scan.newest_first = true;
    let mut found = None;
    history.scan(&scan, &mut |record| {
        found = if record.header.is_governance() { find(&record)? } else { None };
        Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}

/// Finds the manifest of an export on record. A reader of some agents gets only those of exports
/// that were limited to these, and a reader of one person's runs only those of their own token.
pub(crate) fn recorded_manifest(
    history: &History,
    requester: &Requester,
    request: &ManifestRequest,
) -> Result<SignedManifest> {
    let digest = hex::decode(&request.sha256).ok().filter(|digest| digest.len() == 32);
    let digest = digest.ok_or_else(|| Error::invalid("sha256 must be 64 hex digits"))?;
    // An earlier token may have had the same name.
    let own = requester.grant(history).filter(|_| requester.scope.person().is_some());
    let may_see = |manifest: &SignedManifest, index: u64| match own {
        Some(token) => {
            index > token.issued_at && manifest.claim().token.as_ref() == Some(&token.grant.name)
        }
        None => requester.scope.contains(&manifest.claim().agents),
    };
    let found = find_governance(history, 0, |Record { index, header, .. }| {
        let Some(Body::Export(export)) = header.governance_body() else { return Ok(None) };
        let has_other_id = request.id.as_ref().is_some_and(|id| *id != hex::encode(&header.stream));
        if export.digest != digest || has_other_id {
            return Ok(None);
        }
        let Part::Salted(salted) = history.part(*index, 0)? else { return Ok(None) };
        let details = Details::from_salted(&salted).ok().filter(|_| header.commits_to(0, &salted));
        Ok(details.and_then(|details| details.note.parse().ok()).filter(|it| may_see(it, *index)))
    })?;
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, "no export on record has this digest"))
}
