//! Stores events, and none of them twice.

mod batch;
mod known;
mod precedents;
mod series;

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    error::{Error, ErrorKind, Result},
    hash,
    lookup::LOOKUP_ITEMS_MAX,
    stream::Draft,
    v1::{ActionId, Header, Lookup},
};
use deedbook_sdk::{Session, redact::Redactor};
use foldhash::HashMap;
use itertools::Itertools;

pub(super) use self::batch::Events;
use self::known::{Known, Stored};
pub use self::precedents::OnDoubt;
pub(super) use self::precedents::Precedents;
use super::{
    event::Event,
    name::{Scheme, has_fingerprint, with_fingerprint},
    source::{Relation, Source},
};

/// Stores the events that the ledger lacks, and counts them. The session's key must be an
/// importer's.
pub async fn store(session: &mut Session, events: Vec<Event>) -> Result<u64> {
    store_with(session, events.into(), &mut Precedents::of_delivery()).await
}

/// Does the same for events whose `precedents` are kept from one call to the next.
pub(super) async fn store_with(
    session: &mut Session,
    mut batch: Events,
    precedents: &mut Precedents,
) -> Result<u64> {
    let events = &mut batch.all;
    key_ids(session, events.iter_mut().map(|Event(draft)| &mut draft.header).collect()).await?;
    let mut known = look_up(session, events).await?;
    precedents.sift(session, events, &mut known).await?;
    let mut stored = 0;
    loop {
        let pushed = session.all_or_none(|session| push_new(session, &batch, &mut known))?;
        let refusal = match session.send().await {
            Ok(receipt) => return Ok(stored + u64::from(receipt.new_records)),
            Err(error) if error.kind() == ErrorKind::Invalid => error,
            Err(error) => return Err(error),
        };
        // The ledger refuses a second record of an event, which another importer may have stored
        // since the lookup. Each round of this loop thus leaves fewer events to store.
        known = look_up(session, &batch.all).await?;
        precedents.complete(&mut known);
        known.ask(session, pushed.iter().map(|(digest, _)| *digest)).await?;
        let is_ours =
            |(digest, hash): &(Hash, Bytes)| Some(known.records.get(digest)?.hash == hash);
        let outcomes: Vec<bool> = pushed.iter().filter_map(is_ours).collect();
        if outcomes.iter().all(|is_ours| *is_ours) {
            return Err(refusal);
        }
        stored += outcomes.iter().filter(|is_ours| **is_ours).count() as u64;
    }
}

/// Asks the ledger all that it takes to store these events.
async fn look_up(session: &mut Session, events: &[Event]) -> Result<Known> {
    let mut known = Known::of_events(session, events).await?;
    let sources = events.iter().filter_map(|Event(draft)| Source::from_bytes(&draft.header.source));
    let calls: Vec<Source> = sources.filter(|it| series::is_to_be_listed(&known, it)).collect();
    series::read(&mut known, session, &calls).await?;
    Ok(known)
}

fn source_of(Event(draft): &Event) -> Result<Source> {
    Source::from_bytes(&draft.header.source).ok_or_else(|| Error::invalid("an event has no name"))
}

/// Pushes the events that are new, and returns the digest and the record's hash of each.
fn push_new(
    session: &mut Session,
    batch: &Events,
    known: &mut Known,
) -> Result<Vec<(Hash, Bytes)>> {
    let events = &batch.all;
    let sources: Vec<Source> = events.iter().map(source_of).try_collect()?;
    let mut unlisted = HashMap::default();
    for (source, Event(draft)) in sources.iter().zip(events) {
        if series::is_to_be_listed(known, source) {
            unlisted.entry(source.own).or_insert((source, &draft.header));
        }
    }
    let mut pushed = Vec::new();
    for (source, event) in sources.iter().zip(events) {
        // A call's reasoning and its approval come before its command, and go in the same action.
        for call in [&source.own].into_iter().chain(source.related(Relation::Joins)) {
            if let Some((call, command)) = unlisted.remove(call)
                && known.record(call).is_none()
            {
                for place in series::list(known, call, command) {
                    pushed.extend(push_if_new(
                        session,
                        &source_of(&place)?,
                        &place,
                        known,
                        Session::push,
                    )?);
                }
            }
        }
        let push = match batch.is_redacted(event) {
            true => Session::push_with_redacted_content,
            false => Session::push,
        };
        pushed.extend(push_if_new(session, source, event, known, push)?);
    }
    Ok(pushed)
}

fn push_if_new(
    session: &mut Session,
    source: &Source,
    Event(draft): &Event,
    known: &mut Known,
    push: fn(&mut Session, Draft) -> Result<Hash>,
) -> Result<Option<(Hash, Bytes)>> {
    if known.record(source).is_some() || known.rules_out(source, &draft.header) {
        return Ok(None);
    }
    let mut draft = draft.clone();
    known.resolve(source, &mut draft.header);
    let Header { agent, run, action, .. } = &draft.header;
    let ids = ActionId { agent: agent.clone(), run: run.clone(), action: action.clone() };
    let hash = Bytes::copy_from_slice(&push(session, draft)?);
    known.records.insert(source.own, Stored { hash: hash.clone(), ids });
    Ok(Some((source.own, hash)))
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
    let mut known = Known::default();
    known.ask(session, digests.iter().copied()).await?;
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
