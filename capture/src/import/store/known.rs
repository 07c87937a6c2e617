//! What the ledger has of the events that are about to be stored.

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    error::{Error, Result},
    lookup::LOOKUP_ITEMS_MAX,
    v1::{ActionId, Header, Lookup},
};
use deedbook_query::marks;
use deedbook_sdk::Session;
use foldhash::HashMap;
use itertools::Itertools;

use crate::import::{
    event::Event,
    source::{Relation, Source},
};

/// What the ledger says of some digests.
#[derive(Default)]
pub(super) struct Known {
    /// For each that has a record, that record.
    pub records: HashMap<Hash, Stored>,
    /// For each, what stands for it in a header.
    pub keyed: HashMap<Hash, Bytes>,
    /// For each new command that is paired with a poorer account, the action of that account.
    pub improved: HashMap<Hash, ActionId>,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub hash: Bytes,
    /// Empty if the record is damaged, or the server too old to say.
    pub ids: ActionId,
}

impl Known {
    pub async fn ask(
        &mut self,
        session: &mut Session,
        digests: impl Iterator<Item = Hash>,
    ) -> Result<()> {
        let digests: Vec<Hash> = digests.unique().collect();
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
                    self.records.insert(*digest, Stored { hash, ids });
                }
            }
            self.keyed.extend(some.iter().copied().zip(answer.keyed_sources));
        }
        Ok(())
    }

    /// Asks about the events, and about those that they cite or are related to.
    pub async fn of_events(session: &mut Session, events: &[Event]) -> Result<Self> {
        let fields = events.iter().flat_map(|Event(draft)| {
            [&draft.header.source, &draft.header.proposal].into_iter().chain(&draft.header.context)
        });
        let sources = fields.filter_map(|field| Source::from_bytes(field));
        let digests: Vec<Hash> = sources.flat_map(Source::into_digests).collect();
        let mut known = Self::default();
        known.ask(session, digests.into_iter()).await?;
        Ok(known)
    }

    /// The first record that stands in this relation to an event.
    pub fn related(&self, source: &Source, relation: Relation) -> Option<&Stored> {
        source.related(relation).find_map(|digest| self.records.get(digest))
    }

    /// The record of an event, under any of its names.
    pub fn record(&self, source: &Source) -> Option<&Stored> {
        self.records.get(&source.own).or_else(|| self.related(source, Relation::Alias))
    }

    /// The hash of the record that a header's field names.
    fn cited(&self, field: &[u8]) -> Option<Bytes> {
        Some(self.record(&Source::from_bytes(field)?)?.hash.clone())
    }

    /// Whether an event's relations to other events keep it out of this ledger.
    pub fn rules_out(&self, source: &Source, header: &Header) -> bool {
        let is_elsewhere = |copy: &Stored| !copy.ids.run.is_empty() && copy.ids.run != header.run;
        self.related(source, Relation::InTurn).is_some_and(is_elsewhere)
            || source.related(Relation::Needs).any(|digest| !self.records.contains_key(digest))
            || source
                .related(Relation::Disowns)
                .any(|it| !self.records.get(it).is_some_and(is_elsewhere))
    }

    /// Gives a header the ids and hashes that stand for its names in this ledger.
    pub fn resolve(&self, source: &Source, header: &mut Header) {
        header.context = header.context.iter().filter_map(|name| self.cited(name)).collect();
        header.proposal = self.cited(&header.proposal).unwrap_or_default();
        header.source = self.keyed[&source.own].clone();
        let stored = |relation| self.related(source, relation).map(|it| &it.ids);
        let replaced = stored(Relation::Replaces).or(self.improved.get(&source.own));
        if replaced.is_some() {
            header.check = marks::AS_RUN.into();
        }
        let call = replaced
            .or_else(|| stored(Relation::Disowns))
            .or_else(|| stored(Relation::Joins))
            .or_else(|| source.related(Relation::Joins).find_map(|call| self.improved.get(call)));
        if let Some(ids) = call.filter(|ids| !ids.action.is_empty()) {
            header.run.clone_from(&ids.run);
            header.action.clone_from(&ids.action);
        }
    }
}
