//! Showing long, random ids by a prefix, which every question takes in place of the id.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

/// An id of up to so many bytes is shown whole.
const WHOLE_BYTES_MAX: usize = 20;
/// How much is kept of the random part. Of a UUID that begins with the time, this is all the time.
const KEPT_BYTES: usize = 13;
/// So many different characters make it unlikely that an id outside the table begins the same.
const VARIETY_MIN: usize = 7;

/// The prefixes of one table's ids. No two are the same.
pub(super) struct ShortIds<'a>(HashMap<&'a str, String>);

/// The prefix of a random id, which begins none of `others` but its own subagents' ids.
fn prefix<'a>(id: &'a str, others: &BTreeSet<&str>) -> &'a str {
    // A kind, such as `toolu_` or `exec-`, is the same in many ids. A UUID's first part is none.
    let is_kind =
        |at: &usize| *at < KEPT_BYTES && !id[..*at].chars().all(|it| it.is_ascii_hexdigit());
    let random_from = id.find(['_', '-']).filter(is_kind).map_or(0, |at| at + 1);
    let Some(kept) = id.get(random_from..random_from + KEPT_BYTES) else { return id };
    // Gemini CLI's ids have a tool's name there, and then the time.
    let is_random = !kept.contains('_')
        && kept.chars().unique().count() >= VARIETY_MIN
        && kept.contains(|it: char| it.is_ascii_digit())
        && (id[..random_from].ends_with('_')
            || kept.chars().all(|it| it.is_ascii_hexdigit() || it == '-'));
    if id.len() <= WHOLE_BYTES_MAX || !id.is_ascii() || !is_random {
        return id;
    }
    let is_own =
        |other: &str| other.strip_prefix(id).is_some_and(|it| it.is_empty() || it.starts_with('.'));
    let is_clear = |short: &&str| {
        let from_here = others.range::<&str, _>(short..);
        from_here.take_while(|other| other.starts_with(short)).all(|other| is_own(other))
    };
    (random_from + KEPT_BYTES..id.len()).map(|end| &id[..end]).find(is_clear).unwrap_or(id)
}

impl<'a> ShortIds<'a> {
    pub fn among(ids: impl IntoIterator<Item = &'a str>) -> Self {
        let all: BTreeSet<&str> = ids.into_iter().collect();
        // A subagent's id is its parent's, a dot and its own.
        let short = |id: &str| match id.split_once('.') {
            Some((parent, own)) => format!("{}.{own}", prefix(parent, &all)),
            None => prefix(id, &all).to_owned(),
        };
        Self(all.iter().map(|id| (*id, short(id))).collect())
    }

    /// Shortens the one of `ids` that ends a text, if any does.
    pub fn shorten_end(&self, text: &mut String, ids: &[&str]) {
        for id in ids {
            if let Some((start, short)) = text.strip_suffix(id).zip(self.0.get(id)) {
                *text = format!("{start}{short}");
                return;
            }
        }
    }
}
