//! Stores events, and none of them twice.

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    error::{Error, ErrorKind, Result},
    hash,
    lookup::LOOKUP_ITEMS_MAX,
    v1::{ActionId, Header, Kind, Lookup},
};
use deedbook_sdk::{Session, redact::Redactor};
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    event::Event,
    name::{Name, Scheme, has_fingerprint, with_fingerprint},
};

/// What the ledger says of some digests.
#[derive(Default)]
struct Known {
    /// For each that has a record, that record's hash.
    records: HashMap<Hash, Bytes>,
    /// For each, what stands for it in a header.
    keyed: HashMap<Hash, Bytes>,
}

impl Known {
    async fn ask(session: &mut Session, digests: impl Iterator<Item = Hash>) -> Result<Self> {
        let digests: Vec<Hash> = digests.unique().collect();
        let mut known = Self::default();
        for some in digests.chunks(LOOKUP_ITEMS_MAX) {
            let sources = some.iter().map(|digest| Bytes::copy_from_slice(digest)).collect();
            let answer = session.lookup(Lookup { sources, ..Lookup::default() }).await?;
            if answer.keyed_sources.len() != some.len() {
                return Err(Error::unavailable("the server is too old to name imported events")
                    .then("upgrade the server"));
            }
            let records = some.iter().copied().zip(answer.sources);
            known.records.extend(records.filter(|(_, hash)| !hash.is_empty()));
            known.keyed.extend(some.iter().copied().zip(answer.keyed_sources));
        }
        Ok(known)
    }

    /// Asks about the events, and about those that they cite.
    async fn of_events(session: &mut Session, events: &[Event]) -> Result<Self> {
        let fields = events.iter().flat_map(|Event(draft)| {
            [&draft.header.source, &draft.header.proposal].into_iter().chain(&draft.header.context)
        });
        let names = fields.filter_map(|field| Name::from_bytes(field));
        let digests: Vec<Hash> = names.flat_map(|name| [name.current, name.former]).collect();
        Self::ask(session, digests.into_iter()).await
    }

    /// The hash of the record that a header's field names.
    fn record(&self, field: &[u8]) -> Option<&Bytes> {
        let name = Name::from_bytes(field)?;
        self.records.get(&name.current).or_else(|| self.records.get(&name.former))
    }
}

/// Stores the events that the ledger lacks, and counts them. The session's key must be an
/// importer's.
pub async fn store(session: &mut Session, mut events: Vec<Event>) -> Result<u64> {
    key_ids(session, events.iter_mut().map(|Event(draft)| &mut draft.header).collect()).await?;
    let mut known = Known::of_events(session, &events).await?;
    let mut stored = 0;
    loop {
        let pushed = session.all_or_none(|session| push_new(session, &events, &mut known))?;
        let refusal = match session.send().await {
            Ok(receipt) => return Ok(stored + u64::from(receipt.new_records)),
            Err(error) if error.kind() == ErrorKind::Invalid => error,
            Err(error) => return Err(error),
        };
        // The ledger refuses a second record of an event, which another importer may have stored
        // since the lookup. Each round of this loop thus leaves fewer events to store.
        known = Known::of_events(session, &events).await?;
        let is_ours = |(digest, hash): &(Hash, Bytes)| Some(known.records.get(digest)? == hash);
        let outcomes: Vec<bool> = pushed.iter().filter_map(is_ours).collect();
        if outcomes.iter().all(|is_ours| *is_ours) {
            return Err(refusal);
        }
        stored += outcomes.iter().filter(|is_ours| **is_ours).count() as u64;
    }
}

/// Pushes the events that are new, and returns the digest and the record's hash of each.
fn push_new(
    session: &mut Session,
    events: &[Event],
    known: &mut Known,
) -> Result<Vec<(Hash, Bytes)>> {
    let mut pushed = Vec::new();
    for Event(draft) in events {
        let is_result = draft.header.kind() == Kind::Result;
        let lacks_its_call =
            is_result && draft.header.context.iter().any(|call| known.record(call).is_none());
        if lacks_its_call || known.record(&draft.header.source).is_some() {
            continue;
        }
        let name = name_of(&draft.header)?;
        let mut draft = draft.clone();
        let header = &mut draft.header;
        let cited = header.context.iter().filter(|_| !is_result);
        header.context = cited.filter_map(|name| known.record(name).cloned()).collect();
        header.proposal = known.record(&header.proposal).cloned().unwrap_or_default();
        header.source = known.keyed[&name.current].clone();
        let hash = Bytes::copy_from_slice(&session.push(draft)?);
        known.records.insert(name.current, hash.clone());
        pushed.push((name.current, hash));
    }
    Ok(pushed)
}

fn name_of(header: &Header) -> Result<Name> {
    Name::from_bytes(&header.source).ok_or_else(|| Error::invalid("an event has no name"))
}

/// Gives an event's header the ids that its record will have. It seldom needs to ask the ledger.
pub(crate) async fn use_stored_ids(session: &mut Session, header: &mut Header) -> Result<()> {
    key_ids(session, vec![header]).await
}

/// Replaces each fingerprint in an id with one that the ledger has keyed. A run that the first
/// release began keeps the id that it has.
async fn key_ids(session: &mut Session, mut headers: Vec<&mut Header>) -> Result<()> {
    let former_runs = former_runs(session, &headers).await?;
    let mut ids = Vec::new();
    for Header { agent, run, parent_run, action, .. } in headers.iter_mut().map(|it| &mut **it) {
        for id in [run, parent_run, action].into_iter().filter(|id| has_fingerprint(id)) {
            match former_runs.get(&(agent.clone(), id.clone())) {
                Some(former) => id.clone_from(former),
                None => ids.push(id),
            }
        }
    }
    let digest_of = |id: &str| hash::source(&["id", &spelled(id, Scheme::Current)]);
    let digests: Vec<Hash> = ids.iter().map(|id| digest_of(id)).collect();
    let known = Known::ask(session, digests.iter().copied()).await?;
    for (id, digest) in ids.into_iter().zip(digests) {
        let keyed = &known.keyed[&digest];
        *id = with_fingerprint(id, |_| hex::encode(&keyed[..keyed.len().min(8)])).into_owned();
    }
    Ok(())
}

fn spelled(id: &str, scheme: Scheme) -> String {
    with_fingerprint(id, |both| scheme.fingerprint_in(both).to_owned()).into_owned()
}

/// By agent and run, the ids under which the ledger holds runs whose fingerprints are not keyed.
async fn former_runs(
    session: &mut Session,
    headers: &[&mut Header],
) -> Result<HashMap<(String, String), String>> {
    let runs = headers.iter().flat_map(|it| [(&it.agent, &it.run), (&it.agent, &it.parent_run)]);
    let mut candidates = Vec::new();
    for (agent, run) in runs.filter(|(_, run)| has_fingerprint(run)).unique() {
        for scheme in Scheme::ALL {
            let mut asked =
                ActionId { agent: agent.clone(), run: spelled(run, scheme), ..ActionId::default() };
            Redactor::of_process()?.id(&mut asked.agent);
            Redactor::of_process()?.id(&mut asked.run);
            candidates.push(((agent.clone(), run.clone()), asked));
        }
    }
    let mut found = HashMap::default();
    for some in candidates.chunks(LOOKUP_ITEMS_MAX) {
        let runs = some.iter().map(|(_, asked)| asked.clone()).collect();
        let answer = session.lookup(Lookup { runs, ..Lookup::default() }).await?;
        let held = some.iter().zip(answer.has_runs).filter(|(_, is_held)| *is_held);
        found.extend(held.map(|((key, asked), _)| (key.clone(), asked.run.clone())));
    }
    Ok(found)
}
