//! What the kernel, or a comparison of the work tree, saw a call change.

use std::collections::BTreeMap;

use deedbook_proto::v1::Verb;
use foldhash::HashSet;

use super::{
    deed::{ObservedLoss, Use, Uses},
    names,
};
use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    model::marks,
    touch::resource,
};

#[derive(Default)]
pub(super) struct Observed {
    pub changes: Vec<Use>,
    /// Only the topmost of them.
    pub losses: Vec<ObservedLoss>,
}

impl Observed {
    pub fn of(view: &View, action: &Action) -> Result<Self, QueryError> {
        let mut changes = Vec::new();
        let mut deleted = BTreeMap::new();
        let mut written = HashSet::default();
        for record in action.records.iter().filter(|it| marks::is_observation(&it.header)) {
            let is_kept = matches!(
                &record.header.check[..],
                marks::OBSERVED_MOVES | marks::COMPARED_COMMITTED
            );
            for change in Uses::of(view, record)?.known.into_iter().filter(Use::is_change) {
                match change.verb {
                    _ if is_kept => {}
                    Verb::Delete => drop(deleted.insert(change.uri.clone(), record)),
                    _ => drop(written.insert(change.uri.clone())),
                }
                changes.push(change);
            }
        }
        // A comparison shows a move only as a file of the same name in another folder.
        let names: HashSet<String> =
            written.iter().map(|uri| names::last_name(uri).to_string()).collect();
        deleted.retain(|uri, record| match record.header.check == marks::COMPARED {
            true => !names.contains(&*names::last_name(uri)),
            false => !written.contains(uri),
        });
        let above = |uri: &str| -> Vec<String> {
            let folders =
                resource::ancestors(uri).filter(|it| *it != uri && deleted.contains_key(*it));
            folders.map(str::to_owned).collect()
        };
        let folders: HashSet<String> = deleted.keys().flat_map(|uri| above(uri)).collect();
        let topmost = deleted.iter().filter(|(uri, _)| above(uri).is_empty());
        let losses = topmost.map(|(uri, record)| ObservedLoss {
            uri: uri.clone(),
            is_recursive: folders.contains(uri),
            seen_in: record.index,
            is_certain: record.header.check != marks::COMPARED,
        });
        Ok(Self { changes, losses: losses.collect() })
    }
}
