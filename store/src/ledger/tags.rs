//! Tags that stand in a step for what it must not show, such as a redacted value.
//!
//! A proposer and an executor get the same tag for the same value, so an approval covers it. A tag
//! is a MAC under a secret that is not in the ledger, so a reader cannot test a guess against it.
//! Nor can a key that may ask for tags, without leaving its guesses on record: see `allowance`.

use std::collections::HashMap;

use deedbook_proto::{
    Hash,
    digests::{PLAIN_PREFIX, key_of_tag},
    error::{Error, Result},
    hash,
    key_file::KeyFile,
    v1::{ActionId, Header, Hidden, Kind},
};
use deedbook_query::{
    ActionRef, Scope, View,
    governance::{Governance, Key},
};

use super::{Ledger, allowance::Entry};
use crate::secrets;

const KEY_CONTEXT: &str = "deedbook v1 tags of hidden values";
const DIGEST_BYTES: usize = 32;
const MAC_BYTES: usize = 16;
const KEY_ID_BYTES: usize = 4;

impl Ledger {
    /// Gives the text that a step is to state for each item. Tags are made with the current log key.
    pub(super) fn tags(
        &self,
        governance: &Governance,
        asker: &Key,
        hidden: &[Hidden],
    ) -> Result<Vec<String>> {
        if hidden.is_empty() {
            return Ok(Vec::new());
        }
        let log_secret = secrets::log_secret(&*self.folder.disk(), governance.log_key())?;
        let log_secret = log_secret.ok_or_else(secrets::key_lost)?;
        let history = self.history();
        let view = View::new(&*history, &Scope::All);
        let stated = |action: &ActionRef| Ok(view.stated_digests(action.clone())?);
        let mut planned = HashMap::new();
        let mut texts = Vec::new();
        for item in hidden {
            let entry = entry_of(item);
            let tag = tag(&log_secret, asker, &entry.action, item)?;
            if !planned.contains_key(&entry.action) {
                planned.insert(entry.action.clone(), planned_by_name(&view, &entry.action)?);
            }
            let in_plans = planned[&entry.action].get(&item.name[..]);
            match in_place_of_tag(item, &tag, in_plans.map_or(&[], Vec::as_slice)) {
                Some(text) => texts.push(text),
                None => {
                    self.allowances.take(asker.id(), entry, &tag, stated)?;
                    texts.push(tag);
                }
            }
        }
        Ok(texts)
    }
}

fn entry_of(hidden: &Hidden) -> Entry {
    let ActionId { agent, run, action } = hidden.action.clone().unwrap_or_default();
    Entry { action: ActionRef { agent, run, action }, name: hidden.name.to_vec() }
}

/// Collects the digests in an action's plans, under the hashes by which a question names them.
fn planned_by_name(view: &View, action: &ActionRef) -> Result<HashMap<Hash, Vec<String>>> {
    let mut by_name: HashMap<Hash, Vec<String>> = HashMap::new();
    for (name, digest) in view.planned_digests(action.clone())? {
        by_name.entry(hash::source(&[&name])).or_default().push(digest);
    }
    Ok(by_name)
}

/// Gives the answer for an item that is to have no tag, where `planned` is what plans state for it.
///
/// Only one party may know of a secret in a file. Following the plan keeps their digests comparable,
/// and keeps an executor from showing what the proposer hid.
fn in_place_of_tag(item: &Hidden, tag: &str, planned: &[String]) -> Option<String> {
    if planned.iter().any(|digest| digest == tag) {
        return None;
    }
    let is_shown = |digest: &&String| {
        digest.starts_with(PLAIN_PREFIX) && hash::source(&[digest]) == *item.digest
    };
    if let Some(shown) = planned.iter().find(is_shown) {
        return Some(shown.clone());
    }
    let is_hidden_by_plan = planned.iter().any(|digest| key_of_tag(digest).is_some());
    (item.may_be_shown && !is_hidden_by_plan).then(String::new)
}

/// Makes the tag of one item, if `asker` may write the commands of its action.
///
/// The tag names the log key, so that one from before a succession is not taken for another value.
fn tag(log_secret: &KeyFile, asker: &Key, ids: &ActionRef, hidden: &Hidden) -> Result<String> {
    let ActionRef { agent, run, action } = ids.clone();
    let command = Header { kind: Kind::Command.into(), agent, run, action, ..Header::default() };
    asker.may_write(&command)?;
    if hidden.digest.len() != DIGEST_BYTES || hidden.name.len() != DIGEST_BYTES {
        return Err(Error::invalid("a hidden item's `digest` or `name` is not 32 bytes"));
    }
    let digest = hex::encode(&hidden.digest);
    let name = hex::encode(&hidden.name);
    let subject = hash::source(&[&command.agent, &command.run, &command.action, &name, &digest]);
    let mac_key = blake3::derive_key(KEY_CONTEXT, log_secret.secret.as_bytes());
    let mac = blake3::keyed_hash(&mac_key, &subject);
    let key_id = hex::encode(&log_secret.id().0[..KEY_ID_BYTES]);
    Ok(format!("mac:{key_id}:{}", hex::encode(&mac.as_bytes()[..MAC_BYTES])))
}

#[cfg(test)]
mod tests {
    use deedbook_proto::{
        LedgerId,
        v1::{Enrolment, Role},
    };

    use super::*;

    fn secret(seed: u8) -> KeyFile {
        KeyFile::from_seed(LedgerId([1; 32]), "key", [seed; 32])
    }

    fn key(role: Role, agent: &str) -> Key {
        Key::new(Enrolment { agents: vec![agent.into()], ..secret(9).enrolment(role) }).unwrap()
    }

    fn tag(log_secret: &KeyFile, asker: &Key, item: &Hidden) -> Result<String> {
        super::tag(log_secret, asker, &entry_of(item).action, item)
    }

    fn hidden(action: &str, value: u8) -> Hidden {
        let action = ActionId { agent: "a".into(), run: "r".into(), action: action.into() };
        let name = vec![0; DIGEST_BYTES].into();
        let digest = vec![value; DIGEST_BYTES].into();
        Hidden { action: Some(action), name, digest, may_be_shown: false }
    }

    #[test]
    fn a_tag_depends_on_the_secret_the_action_and_the_value_and_not_on_who_asks() {
        let executor = key(Role::Executor, "a");
        let first = tag(&secret(1), &executor, &hidden("d", 1)).unwrap();
        assert_eq!(first, tag(&secret(1), &key(Role::Agent, "a"), &hidden("d", 1)).unwrap());
        for (seed, item) in [(2, hidden("d", 1)), (1, hidden("e", 1)), (1, hidden("d", 2))] {
            let other = tag(&secret(seed), &executor, &item).unwrap();
            assert_ne!(first.rsplit(':').next(), other.rsplit(':').next());
        }
    }

    #[test]
    fn a_key_that_could_not_run_the_action_gets_no_tag() {
        for asker in [key(Role::Approver, "a"), key(Role::Monitor, "a"), key(Role::Agent, "b")] {
            assert!(tag(&secret(1), &asker, &hidden("d", 1)).is_err());
        }
    }
}
