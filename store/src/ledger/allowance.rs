//! How many tags a key may hold that it has not put on record.
//!
//! An executor has to ask for the tag of a hidden value, so it could ask for those of guesses and
//! compare them with a plan's. Honest work states each tag in a record soon after. A guesser must
//! do the same to go on, where the action's story shows it.

use std::collections::{BTreeSet, HashMap};

use deedbook_proto::{
    KeyId,
    error::{Error, ErrorKind, Result},
};
use deedbook_query::ActionRef;
use lru::LruCache;
use parking_lot::Mutex;

use crate::clock;

/// A plan's tags are all asked for before it is stored, so this also limits its steps with secrets.
const UNSTATED_MAX: usize = 64;
/// Past so many entries of one key, an old one must be dropped for each new one.
const ENTRIES_MAX: usize = 20_000;
const DROP_ATTEMPTS: usize = 16;
/// An entry with unstated tags is kept for a day, or else asking about others would renew it.
const KEEP_MICROS: i64 = 24 * 3600 * 1_000_000;

/// One name among the digests of an action's steps.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    pub action: ActionRef,
    pub name: Vec<u8>,
}

/// The tags that a key was given for one entry, and that may be in no record yet.
struct Given {
    tags: Vec<String>,
    last_asked: i64,
}

/// What each key was given since the ledger was opened.
#[derive(Default)]
pub(super) struct Allowances(Mutex<HashMap<KeyId, LruCache<Entry, Given>>>);

impl Allowances {
    /// Notes that `key` gets `tag`, or refuses it. `stated` lists the digests in an action's records.
    pub fn take(
        &self,
        key: KeyId,
        entry: Entry,
        tag: &str,
        stated: impl Fn(&ActionRef) -> Result<BTreeSet<String>>,
    ) -> Result<()> {
        let mut by_key = self.0.lock();
        let entries = by_key.entry(key).or_insert_with(LruCache::unbounded);
        if entries.len() >= ENTRIES_MAX && !entries.contains(&entry) {
            drop_an_old_entry(entries, &stated)?;
        }
        let action = entry.action.clone();
        let given = entries.get_or_insert_mut(entry, || Given { tags: Vec::new(), last_asked: 0 });
        given.last_asked = clock::now();
        if given.tags.iter().any(|known| known == tag) {
            return Ok(());
        }
        if given.tags.len() >= UNSTATED_MAX {
            let stated = stated(&action)?;
            given.tags.retain(|tag| !stated.contains(tag));
        }
        // Even a tag that is on record is refused, or the answer would confirm a guess.
        if given.tags.len() >= UNSTATED_MAX {
            tracing::warn!(%key, action = action.action, "refused what may be guesses at a secret");
            let message = format!(
                "this key has asked about {UNSTATED_MAX} values of one hidden part of this action \
                 without recording them, which is the limit; use another action for the rest"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        given.tags.push(tag.to_owned());
        Ok(())
    }
}

fn drop_an_old_entry(
    entries: &mut LruCache<Entry, Given>,
    stated: impl Fn(&ActionRef) -> Result<BTreeSet<String>>,
) -> Result<()> {
    for _ in 0..DROP_ATTEMPTS {
        let Some((entry, given)) = entries.peek_lru() else { break };
        let stated = stated(&entry.action)?;
        let is_settled = given.tags.iter().all(|tag| stated.contains(tag));
        if is_settled || clock::now().saturating_sub(given.last_asked) > KEEP_MICROS {
            entries.pop_lru();
            return Ok(());
        }
        let entry = entry.clone();
        entries.promote(&entry);
    }
    let message = "this key has asked about too many hidden values today without recording them";
    Err(Error::new(ErrorKind::TooLarge, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(action: usize) -> Entry {
        let action = ActionRef { agent: "a".into(), run: "r".into(), action: action.to_string() };
        Entry { action, name: Vec::new() }
    }

    #[test]
    fn asking_about_other_actions_renews_no_allowance_but_recording_does() {
        let allowances = Allowances::default();
        let take = |action, tag: &str, stated: &[&str]| {
            let stated = |_: &ActionRef| Ok(stated.iter().map(|it| it.to_string()).collect());
            allowances.take(KeyId([1; 16]), entry(action), tag, stated)
        };
        for guess in 0..UNSTATED_MAX {
            take(0, &guess.to_string(), &[]).unwrap();
        }
        for other in 1..ENTRIES_MAX {
            take(other, "honest", &[]).unwrap();
        }
        assert!(take(ENTRIES_MAX, "honest", &[]).is_err(), "nothing old is on record");
        for other in ENTRIES_MAX..2 * ENTRIES_MAX + 10 {
            take(other, "honest", &["honest"]).unwrap();
        }
        assert!(take(0, "right", &["right"]).is_err());
        take(0, "right", &["7"]).unwrap();
    }
}
