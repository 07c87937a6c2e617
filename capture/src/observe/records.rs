//! Turning effects into records.

use deedbook_proto::{
    Word,
    stream::Draft,
    v1::{Details, Flag, Header, Kind, Outcome, Resource, Verb},
};
use deedbook_query::marks;
use deedbook_sdk::{drafts::draft, excerpt::Excerpt};
use itertools::Itertools;

use super::{
    announcement::Ids,
    effects::{Changes, Effects},
    summary,
};

/// A record's resources take no more than this, and the rest go into further records.
const RESOURCE_BYTES_MAX: usize = 256 << 10;

/// How some effects stand to their action.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Account {
    /// They are some of its effects.
    Partial,
    /// They are the last of a command, all of whose processes were observed.
    Final,
    /// They happened while the agent ran, and no call accounts for them.
    Unrecorded,
}

/// Effects that are due to be recorded.
pub(super) struct Observation {
    pub ids: Ids,
    pub effects: Effects,
    pub account: Account,
}

fn resources(changes: Changes) -> Vec<Resource> {
    let mut resources = Vec::new();
    for (path, verbs) in summary::shorten(changes) {
        let uri = path.to_string_lossy();
        resources
            .extend(verbs.into_iter().map(|it| Resource { uri: uri.to_string(), verb: it.into() }));
    }
    resources
}

/// Splits resources into lists that each fit a record. There is always one.
fn in_portions(resources: Vec<Resource>) -> Vec<Vec<Resource>> {
    let mut portions = Vec::new();
    let mut portion = Vec::new();
    let mut bytes = 0;
    for resource in resources {
        if bytes > RESOURCE_BYTES_MAX {
            portions.push(std::mem::take(&mut portion));
            bytes = 0;
        }
        bytes += resource.uri.len() + 8;
        portion.push(resource);
    }
    portions.push(portion);
    portions
}

/// Says how many resources have each verb, as in "2 create, 1 delete".
fn counts_of(resources: &[Resource]) -> String {
    let verbs = resources.iter().map(Resource::verb).sorted();
    verbs.dedup_with_count().map(|(count, verb)| format!("{count} {}", verb.word())).join(", ")
}

/// Lists changes as resources, in as many lists as records are needed for them.
pub(crate) fn resource_lists(changes: Changes) -> Vec<Vec<Resource>> {
    in_portions(resources(changes))
}

impl Observation {
    /// The last record says whether anything went unseen, so none claims more than is stored.
    pub fn into_records(self) -> Vec<Draft> {
        let Self { ids, effects, account } = self;
        let record = |mark: &str, resources: Vec<Resource>| {
            let header =
                Header { check: mark.into(), outcome: Outcome::Pass.into(), ..ids.header() };
            let details = Details { note: counts_of(&resources), resources, ..Details::default() };
            let mut record = draft(&header, Kind::Validation, None, details);
            record.header.time = effects.began.unwrap_or(record.header.time);
            record
        };
        let (changes, moves) = effects.changes_and_moves();
        let mut records = Vec::new();
        if !moves.is_empty() {
            let portions = resource_lists(moves).into_iter();
            records.extend(portions.map(|portion| record(marks::OBSERVED_MOVES, portion)));
            if account == Account::Unrecorded {
                // The mark of a move does not say that no call accounts for it.
                let mut remark = record(marks::OBSERVED_UNRECORDED, Vec::new());
                remark.details.note = "files were renamed".to_owned();
                records.push(remark);
            }
        }

        let mut all = resources(changes);
        all.extend(resources(
            effects.read.iter().map(|it| (it.clone(), vec![Verb::Read])).collect(),
        ));
        let used = effects.used.iter();
        all.extend(used.map(|(uri, verb)| Resource { uri: uri.clone(), verb: (*verb).into() }));
        let is_unrecorded = account == Account::Unrecorded;
        let mark = if is_unrecorded { marks::OBSERVED_UNRECORDED } else { marks::OBSERVED };
        records.extend(in_portions(all).into_iter().map(|portion| record(mark, portion)));

        if !effects.blind_spots.is_empty() {
            let mut caveat = record(marks::OBSERVED_IN_PART, Vec::new());
            caveat.header.set_outcome(Outcome::Skipped);
            let reasons = effects.blind_spots.iter().join("; ");
            caveat.details.note = Excerpt::of(&reasons).into_text(&mut caveat.details, "note");
            records.push(caveat);
        }
        if let Some(last) = records.last_mut() {
            if account == Account::Final && effects.blind_spots.is_empty() {
                last.header.check = marks::OBSERVED_IN_FULL.into();
            }
            last.header.set(Flag::Last);
        }
        records
    }
}
