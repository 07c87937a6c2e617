//! Storing events, and none of them twice.

use bytes::Bytes;
use deedbook_proto::{
    error::Result,
    lookup::LOOKUP_ITEMS_MAX,
    v1::{Kind, Lookup},
};
use deedbook_sdk::Session;
use foldhash::HashMap;
use itertools::Itertools;

use super::Event;

/// Stores the events that the ledger lacks, and counts them. The session's key must be an
/// importer's, and callers must take turns: two at once would each find the same event new.
pub async fn store(session: &mut Session, events: Vec<Event>) -> Result<u64> {
    let named = events.iter().flat_map(|Event(draft)| {
        [&draft.header.source, &draft.header.proposal].into_iter().chain(&draft.header.context)
    });
    let named: Vec<Bytes> = named.filter(|source| !source.is_empty()).unique().cloned().collect();
    // For each event that has a record, that record's hash.
    let mut stored: HashMap<Bytes, Bytes> = HashMap::default();
    for sources in named.chunks(LOOKUP_ITEMS_MAX) {
        let found =
            session.lookup(Lookup { sources: sources.to_vec(), ..Lookup::default() }).await?;
        stored.extend(
            sources.iter().cloned().zip(found.sources).filter(|(_, hash)| !hash.is_empty()),
        );
    }
    for Event(mut draft) in events {
        let header = &mut draft.header;
        let lacks_its_call = header.kind() == Kind::Result
            && header.context.drain(..).any(|call| !stored.contains_key(&call));
        if !stored.contains_key(&header.source) && !lacks_its_call {
            header.context =
                header.context.iter().filter_map(|it| stored.get(it).cloned()).collect();
            header.proposal = stored.get(&header.proposal).cloned().unwrap_or_default();
            stored.insert(header.source.clone(), session.push(draft)?.to_vec().into());
        }
    }
    Ok(session.send().await?.new_records.into())
}
