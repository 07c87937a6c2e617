//! Shortening a long list of paths, without hiding what was lost.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use deedbook_proto::v1::Verb;
use deedbook_query::marks::SOME_BELOW;

use super::effects::Changes;

/// Up to this many paths are listed one by one.
const LISTED_MAX: usize = 1_000;
/// Past that, a folder stands for the paths below it once they are this many.
const FOLDED_MIN: usize = 200;

/// Whether something that was there before is gone, or has been replaced.
fn is_loss(verbs: &[Verb]) -> bool {
    verbs.contains(&Verb::Delete) && !verbs.contains(&Verb::Create)
}

/// A lost file stays listed, unless a folder above it is gone too. `FOLDER/**` stands for others.
pub(super) fn shorten(mut changes: Changes) -> Changes {
    if changes.len() <= LISTED_MAX {
        return changes;
    }
    let is_gone = |folder: &Path| changes.get(folder).is_some_and(|verbs| *verbs == [Verb::Delete]);
    let implied = changes.keys().filter(|path| path.ancestors().skip(1).any(is_gone));
    for path in implied.cloned().collect::<Vec<_>>() {
        changes.remove(&path);
    }

    // The deepest folders come first, and pass what they do not stand for to their parents.
    let mut waiting: BTreeMap<(usize, PathBuf), Vec<PathBuf>> = BTreeMap::new();
    let parent_of = |path: &Path| {
        let parent = path.parent()?;
        Some((parent.components().count(), parent.to_owned()))
    };
    for (path, _) in changes.iter().filter(|(_, verbs)| !is_loss(verbs)) {
        if let Some(parent) = parent_of(path) {
            waiting.entry(parent).or_default().push(path.clone());
        }
    }
    while let Some(((_, folder), paths)) = waiting.pop_last() {
        let Some(parent) = parent_of(&folder) else { break };
        if paths.len() < FOLDED_MIN {
            waiting.entry(parent).or_default().extend(paths);
            continue;
        }
        let mut verbs: Vec<Verb> =
            paths.iter().filter_map(|it| changes.remove(it)).flatten().collect();
        verbs.sort_unstable();
        verbs.dedup();
        changes.insert(folder.join(SOME_BELOW), verbs);
    }
    changes
}
