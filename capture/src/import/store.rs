//! Stores events, and none of them twice.

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    error::{Error, ErrorKind, Result},
    hash,
    lookup::LOOKUP_ITEMS_MAX,
    v1::{ActionId, Header, Lookup},
};
use deedbook_query::marks;
use deedbook_sdk::{Session, redact::Redactor};
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    event::Event,
    name::{Scheme, has_fingerprint, with_fingerprint},
    source::{Relation, Source},
};

/// What the ledger says of some digests.
#[derive(Default)]
struct Known {
    /// For each that has a record, that record.
    records: HashMap<Hash, Stored>,
    /// For each, what stands for it in a header.
    keyed: HashMap<Hash, Bytes>,
}

#[derive(Clone)]
struct Stored {
    hash: Bytes,
    /// Empty if the record is damaged, or the server too old to say.
    ids: ActionId,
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
            let mut actions = answer.source_actions.into_iter();
            for (digest, hash) in some.iter().zip(answer.sources) {
                let ids = actions.next().unwrap_or_default();
                if !hash.is_empty() {
                    known.records.insert(*digest, Stored { hash, ids });
                }
            }
            known.keyed.extend(some.iter().copied().zip(answer.keyed_sources));
        }
        Ok(known)
    }

    /// Asks about the events, and about those that they cite or are related to.
    async fn of_events(session: &mut Session, events: &[Event]) -> Result<Self> {
        let fields = events.iter().flat_map(|Event(draft)| {
            [&draft.header.source, &draft.header.proposal].into_iter().chain(&draft.header.context)
        });
        let sources = fields.filter_map(|field| Source::from_bytes(field));
        let digests: Vec<Hash> = sources.flat_map(Source::into_digests).collect();
        Self::ask(session, digests.into_iter()).await
    }

    /// The first record that stands in this relation to an event.
    fn related(&self, source: &Source, relation: Relation) -> Option<&Stored> {
        source.related(relation).find_map(|digest| self.records.get(digest))
    }

    /// The record of an event, under any of its names.
    fn record(&self, source: &Source) -> Option<&Stored> {
        self.records.get(&source.own).or_else(|| self.related(source, Relation::Alias))
    }

    /// The hash of the record that a header's field names.
    fn cited(&self, field: &[u8]) -> Option<Bytes> {
        Some(self.record(&Source::from_bytes(field)?)?.hash.clone())
    }

    /// Whether an event is to be stored only beside another, which the ledger does not have.
    fn lacks_what_it_needs(&self, source: &Source) -> bool {
        source.related(Relation::Needs).any(|digest| !self.records.contains_key(digest))
    }

    /// Gives a header the ids and hashes that stand for its names in this ledger.
    fn resolve(&self, source: &Source, header: &mut Header) {
        header.context = header.context.iter().filter_map(|name| self.cited(name)).collect();
        header.proposal = self.cited(&header.proposal).unwrap_or_default();
        header.source = self.keyed[&source.own].clone();
        let replaced = self.related(source, Relation::Replaces);
        if replaced.is_some() {
            header.check = marks::AS_RUN.into();
        }
        let call = replaced.or_else(|| self.related(source, Relation::Joins));
        if let Some(Stored { ids, .. }) = call.filter(|call| !call.ids.action.is_empty()) {
            header.run.clone_from(&ids.run);
            header.action.clone_from(&ids.action);
        }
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
        let is_ours =
            |(digest, hash): &(Hash, Bytes)| Some(known.records.get(digest)?.hash == hash);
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
        let source = Source::from_bytes(&draft.header.source)
            .ok_or_else(|| Error::invalid("an event has no name"))?;
        if known.record(&source).is_some() || known.lacks_what_it_needs(&source) {
            continue;
        }
        let mut draft = draft.clone();
        known.resolve(&source, &mut draft.header);
        let Header { agent, run, action, .. } = &draft.header;
        let ids = ActionId { agent: agent.clone(), run: run.clone(), action: action.clone() };
        let hash = Bytes::copy_from_slice(&session.push(draft)?);
        known.records.insert(source.own, Stored { hash: hash.clone(), ids });
        pushed.push((source.own, hash));
    }
    Ok(pushed)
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
