//! Pairs a new call with an account of it that the ledger has under another id.
//!
//! Each place in a series is an empty record in the action of the call that is listed there, so a
//! lookup of the place's name finds that action.

use deedbook_proto::{
    Hash,
    error::Result,
    v1::{ActionId, ContextDetails, Details, Header, Kind, details::Body},
};
use deedbook_query::marks;
use deedbook_sdk::Session;
use itertools::Itertools;

use super::known::{Known, Stored};
use crate::import::{
    event::Event,
    name::{self, Name},
    source::{COMPLETION, Relation, Source},
};

const OWN_SERIES: [Relation; 2] = [Relation::ListedIn, Relation::ListedIfPaired];
const OTHERS_SERIES: [Relation; 2] = [Relation::Seeks, Relation::Improves];
const GUESSES: [(Relation, &str); 2] = [
    (Relation::Guesses, marks::PAIRED_STREAM),
    (Relation::GuessesUncounted, marks::PAIRED_UNCOUNTED),
];

fn place(series: &Hash, position: usize) -> Hash {
    name::derived(series, &[&position.to_string()])
}

fn listed<'a>(known: &'a Known, series: &'a Hash) -> impl Iterator<Item = &'a Stored> {
    (0..).map_while(|position| known.records.get(&place(series, position)))
}

/// Whether an event is a command that has series, and that the ledger lacks.
pub(super) fn is_to_be_listed(known: &Known, source: &Source) -> bool {
    source.related(Relation::ListedIn).next().is_some() && known.record(source).is_none()
}

/// Reads the series of these commands, with as many free places as they may take.
pub(super) async fn read(known: &mut Known, session: &mut Session, calls: &[Source]) -> Result<()> {
    let series = calls.iter().flat_map(|call| call.related_by(&Relation::TO_SERIES));
    let rooms = series.map(|(_, series)| *series).counts();
    loop {
        let mut unasked = Vec::new();
        for (series, room) in &rooms {
            let length = listed(known, series).count();
            if !known.keyed.contains_key(&place(series, length + room - 1)) {
                unasked.extend((length..2 * length + room).map(|position| place(series, position)));
            }
        }
        if unasked.is_empty() {
            return Ok(());
        }
        known.ask(session, unasked.into_iter()).await?;
    }
}

/// The action that another copy of the call's stream has given it.
fn copy(known: &Known, call: &Source) -> Option<(Relation, ActionId)> {
    let excluded = Vec::from_iter(call.related(Relation::Excludes));
    let is_excluded = |ids: &ActionId| {
        excluded.iter().any(|series| listed(known, series).any(|it| it.ids == *ids))
    };
    call.related_by(&[Relation::Copies, Relation::Completes]).find_map(|(how, series)| {
        let mut all = listed(known, series).map(|it| &it.ids).filter(|ids| !ids.action.is_empty());
        let ids = all.find(|ids| excluded.contains(&series) || !is_excluded(ids))?;
        Some((how, ids.clone()))
    })
}

/// The first action in the series of other sources that the call's own source has not listed.
fn partner(known: &Known, call: &Source) -> Option<(Relation, ActionId)> {
    if known.related(call, Relation::Follows).is_some() {
        return None;
    }
    let sought = call.related_by(&OTHERS_SERIES);
    let mut candidates = sought
        .flat_map(|(how, series)| listed(known, series).map(move |it| (how, &it.ids)))
        .peekable();
    candidates.peek()?;
    let own = call.related_by(&OWN_SERIES).flat_map(|(_, series)| listed(known, series));
    let taken: foldhash::HashSet<&str> = own.map(|it| &it.ids.action[..]).collect();
    let (how, ids) =
        candidates.find(|(_, ids)| !ids.action.is_empty() && !taken.contains(&ids.action[..]))?;
    Some((how, ids.clone()))
}

/// Settles which action a new command belongs to, and returns the records that list it there.
pub(super) fn list(known: &mut Known, call: &Source, command: &Header) -> Vec<Event> {
    let mut header = command.clone();
    let mut names = Vec::new();
    let mut is_guess = false;
    let mut series = Vec::from_iter(call.related(Relation::ListedIn));
    let action = match known.related(call, Relation::Replaces) {
        Some(same_id) => Some(same_id.ids.clone()),
        None => copy(known, call).or_else(|| partner(known, call)).map(|(how, ids)| {
            is_guess = known.related(call, Relation::GrownFrom).is_none_or(|it| it.ids != ids);
            series.extend(call.related(Relation::ListedIfPaired));
            if how == Relation::Improves {
                known.improved.insert(call.own, ids.clone());
            } else if how == Relation::Completes {
                names.push(name::derived(&call.own, &COMPLETION));
            } else {
                // With this in the ledger, the command itself is never stored.
                names.push(*call.related(Relation::StandIn).next().unwrap_or(&call.own));
            }
            ids
        }),
    };
    if let Some(ids) = action.filter(|ids| !ids.action.is_empty()) {
        header.run = ids.run;
        header.action = ids.action;
    }
    for series in series {
        let actions = Vec::from_iter(listed(known, series).map(|it| &it.ids.action));
        if !actions.contains(&&header.action) {
            names.push(place(series, actions.len()));
        }
    }
    header.check = marks::PAIRING.into();
    header.context.clear();
    header.proposal.clear();
    header.approvals.clear();
    header.model_epoch.clear();
    let body = Some(Body::Context(ContextDetails::default()));
    let details = Details { body, ..Details::default() };
    let record = |digest, header: &Header| {
        Event::new(Name { current: digest, former: digest }, header, Kind::Context, details.clone())
    };
    let mut records = Vec::from_iter(names.into_iter().map(|name| record(name, &header)));
    if is_guess {
        for (relation, mark) in GUESSES {
            header.check = mark.into();
            records.extend(call.related(relation).next().map(|name| record(*name, &header)));
        }
    }
    records
}
