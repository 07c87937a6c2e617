//! What the ledger holds of the files that an action deleted or replaced.

use std::{collections::BTreeMap, ops::ControlFlow};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::suspects::other_spellings;
use crate::{
    engine::{
        action::Action,
        filter::Filter,
        replay::{REDACTION_MARKER, Replay},
        view::View,
    },
    error::QueryError,
    touch::pattern::Selector,
};

/// How many of the latest actions on the files are read.
const ACTIONS_MAX: usize = 2_000;

/// A record that holds text which a file had before the action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileCopy {
    /// The file, as a normalised URI.
    pub resource: String,
    /// The action that read or wrote the text, or whose diff has it.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The record's index.
    pub index: u64,
    /// False if it holds only some of what was lost, or a part is redacted.
    pub whole: bool,
    /// False if a recorded action changed the file between that record and this action.
    pub current: bool,
}

/// A resource under each of its names.
pub(super) struct Names(Vec<Selector>);

impl Names {
    pub fn of(uri: &str) -> Self {
        let others = other_spellings(uri).into_iter().map(|(other, _)| other);
        Self([uri.to_owned()].into_iter().chain(others).map(Selector::new).collect())
    }

    /// Whether a file is the resource, or lies below it.
    pub fn cover(&self, file: &str) -> bool {
        self.0.iter().any(|selector| selector.matches(file))
    }
}

/// Finds the latest copy of each file among those that an action has `lost`.
pub(super) fn find(
    view: &View,
    origin: &Action,
    lost: &[Names],
) -> Result<Vec<FileCopy>, QueryError> {
    let moment = |action: &Action| (action.summary.time(), action.lead().map(|it| it.index));
    let mut earlier = BTreeMap::new();
    for selector in lost.iter().flat_map(|names| &names.0) {
        Filter::touching(selector.clone()).walk(view, 0, |_, action| {
            if moment(&action) < moment(origin) {
                earlier.insert(moment(&action), action);
            }
            if earlier.len() > ACTIONS_MAX {
                earlier.pop_first();
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    let mut replay = Replay::new(view);
    for action in earlier.values() {
        replay.follow(action)?;
    }
    let mut copies = BTreeMap::new();
    for (file, held) in &replay.files {
        let copy = FileCopy {
            resource: file.clone(),
            reference: held.reference.clone(),
            index: held.index,
            whole: held.excerpt.is_whole && !held.excerpt.text.contains(REDACTION_MARKER),
            current: held.is_current,
        };
        copies.insert(file.clone(), copy);
    }
    for patch in replay.follow(origin)?.unwrap_or_default() {
        let whole = patch.is_exact && !patch.hunks.contains(REDACTION_MARKER);
        let has_lost_lines = patch.hunks.lines().any(|line| line.starts_with('-'));
        if let Some(file) = patch.from
            && let Some(lead) = origin.lead()
            && (whole || (has_lost_lines && !copies.contains_key(&file)))
        {
            let reference = origin.reference.to_string();
            let index = lead.index;
            let copy = FileCopy { resource: file.clone(), reference, index, whole, current: true };
            copies.insert(file, copy);
        }
    }
    Ok(copies.into_values().collect())
}
