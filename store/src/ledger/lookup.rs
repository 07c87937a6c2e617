//! Telling a key's holder the little that it needs in order to write.

use bytes::Bytes;
use deedbook_proto::{
    Hash, KeyId,
    error::{Error, ErrorKind, Result},
    lookup::LOOKUP_ITEMS_MAX,
    v1::{
        ActionId, Citations, ErasedInput, Header, Lookup, LookupRequest, LookupResponse,
        Precedents, Role,
    },
};
use deedbook_query::{
    ActionRef, Scope, Snapshot, View,
    governance::{Denial, Governance, Key},
    index::KEYED_ENDING,
    precedents,
};
use parking_lot::Mutex;
use prost::Message;

use super::{
    Ledger,
    despite_damage::{count_damaged_as_imported, provable_checkpoint},
};
use crate::{
    clock,
    history::History,
    pepper::{self, Pepper},
};

const LOOKUP_BYTES_MAX: usize = 4 << 20;

fn bytes(hash: Hash) -> Bytes {
    Bytes::copy_from_slice(&hash)
}

pub(super) fn asking_key<'a>(governance: &'a Governance, id: &[u8]) -> Result<&'a Key> {
    let id = KeyId::from_slice(id).ok_or_else(|| Error::invalid("`key` is not 16 bytes"))?;
    Ok(governance.key(id).ok_or(Denial::UnknownKey(id))?)
}

pub(super) fn not_signed(key: &Key, what: &str) -> Error {
    let message = format!("bad signature: key {} did not sign this {what}", key.id());
    Error::new(ErrorKind::Unauthenticated, message)
}

fn citations(view: &View, key: &Key, id: ActionId) -> Result<Citations> {
    let ActionId { agent, run, action } = id;
    if !key.covers_agent(&agent) || !key.covers_run(&run) || action.is_empty() {
        return Ok(Citations::default());
    }
    let cited = view.citations(ActionRef { agent, run, action })?;
    Ok(Citations {
        proposal: cited.proposal.map(bytes).unwrap_or_default(),
        approvals: cited.approvals.into_iter().map(bytes).collect(),
    })
}

fn find_precedents(history: &History, key: &Key, mut runs: Vec<ActionId>) -> Result<Precedents> {
    runs.retain(|ids| key.covers_run(&ids.run));
    let mut found = precedents::of_runs(&View::new(history, key.scope()), &runs)?;
    if let Some(until) = history.doubted_until(&runs)? {
        found.erased_inputs.push(ErasedInput { record: Bytes::new(), until });
    }
    Ok(found)
}

fn longest_list(lookup: &Lookup) -> usize {
    let Lookup { actions, sources, hidden, runs, imported_runs, .. } = lookup;
    let lengths = [actions.len(), sources.len(), hidden.len(), runs.len(), imported_runs.len()];
    lengths.into_iter().fold(0, usize::max)
}

fn open(request: LookupRequest, key: &Key) -> Result<Lookup> {
    let too_large = || {
        let limits = format!("{LOOKUP_ITEMS_MAX} items in a list, or {LOOKUP_BYTES_MAX} bytes");
        Error::new(ErrorKind::TooLarge, format!("the lookup is past the limit of {limits}"))
    };
    if request.lookup.len() > LOOKUP_BYTES_MAX {
        return Err(too_large());
    }
    if !request.is_signed_by(key.public_key()) {
        return Err(not_signed(key, "lookup"));
    }
    key.standing(clock::now())?;
    match Lookup::decode(request.lookup) {
        Ok(lookup) if longest_list(&lookup) <= LOOKUP_ITEMS_MAX => Ok(lookup),
        Ok(_) => Err(too_large()),
        Err(error) => Err(Error::invalid_from(error).at("malformed lookup")),
    }
}

impl Ledger {
    /// Answers a producer's signed question. It reads from disk on this thread.
    pub fn lookup(&self, request: LookupRequest) -> Result<LookupResponse> {
        self.catch_up()?;
        // The damage may have taken this key's enrolment, or its revocation.
        if let Some(error) = self.obstacle().filter(|error| error.kind() == ErrorKind::Damaged) {
            return Err(error);
        }
        let known = self.history();
        let key = asking_key(known.governance(), &request.key)?;
        let lookup = open(request, key)?;
        let is_importer = key.role() == Role::Importer;
        let mut keyed_sources = Vec::new();
        if is_importer && !lookup.sources.is_empty() {
            // Another writer may have died with these events stored but unsigned, and so unseen.
            let pepper = self.exclusively(|| self.pepper())?;
            keyed_sources = lookup.sources.iter().map(|source| bytes(pepper.key(source))).collect();
        }
        let history = self.history();
        let governance = history.governance();
        self.check_known(&history, &lookup.known_checkpoint, "a producer")?;

        let view = View::new(&*history, key.scope());
        let mut sources = vec![Bytes::new(); lookup.sources.len()];
        let mut source_actions = vec![ActionId::default(); keyed_sources.len()];
        for (position, keyed) in keyed_sources.iter().enumerate() {
            // The first release stored digests as they are.
            let record = match view.imported(keyed)? {
                None => view.imported(&lookup.sources[position])?,
                record => record,
            };
            if let Some(record) = record {
                sources[position] = bytes(record.hash());
                let Header { agent, run, action, .. } = record.header;
                source_actions[position] = ActionId { agent, run, action };
            }
        }
        if is_importer {
            count_damaged_as_imported(&history, &keyed_sources, &mut sources)?;
            count_damaged_as_imported(&history, &lookup.sources, &mut sources)?;
        }
        let may_start_runs =
            is_importer || matches!(key.role(), Role::Executor | Role::Sandbox | Role::Agent);
        let mut has_runs = Vec::new();
        for ActionId { agent, run, .. } in &lookup.runs {
            has_runs.push(may_start_runs && key.covers_run(run) && view.has_run(agent, run)?);
        }
        let mut precedents = None;
        if is_importer && !lookup.imported_runs.is_empty() {
            precedents = Some(find_precedents(&history, key, lookup.imported_runs)?);
        }
        let (checkpoint, consistency) =
            provable_checkpoint(&history, lookup.known_checkpoint.parse().ok())?;
        let size = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.claim().size);
        // A citation that damage has taken is left out, which grants nothing.
        Ok(LookupResponse {
            ledger: governance.ledger().to_bytes(),
            log_key: governance.log_key_at(size).to_string(),
            checkpoint: checkpoint.map(|checkpoint| checkpoint.to_string()).unwrap_or_default(),
            consistency: consistency.into_iter().map(bytes).collect(),
            enrolment: Some(key.enrolment().clone()),
            actions: lookup
                .actions
                .into_iter()
                .map(|id| citations(&view, key, id))
                .collect::<Result<_>>()?,
            sources,
            keyed_sources,
            has_runs,
            source_actions,
            precedents,
            tags: self.tags(governance, key, &lookup.hidden)?,
        })
    }

    /// Reads the secret that keys source digests, or makes it if nothing was keyed yet.
    fn pepper(&self) -> Result<Pepper> {
        static ONE_MAKER: Mutex<()> = Mutex::new(());
        let disk = self.folder.disk();
        let _only_maker = ONE_MAKER.lock();
        match Pepper::read(&*disk)? {
            Some(pepper) => Ok(pepper),
            None if View::new(&*self.history(), &Scope::All).has_source_ending(KEYED_ENDING)? => {
                Err(pepper::lost())
            }
            None => Pepper::create(&*disk),
        }
    }
}
