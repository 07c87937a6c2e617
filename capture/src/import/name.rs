//! The digests by which a ledger knows an event again.
//!
//! A name is the same whoever imports the event, and whatever their redaction rules. It never
//! reaches a header as it is, as a reader could then test guesses at the words in it: `store` has
//! the ledger key it first. The same goes for a fingerprint in an id.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;
use deedbook_proto::{Hash, hash};
use deedbook_sdk::redact::Redactor;

const FINGERPRINT_DIGITS: usize = 16;
/// Stands on both sides of a fingerprint that has not been keyed yet.
const FINGERPRINT_EDGE: char = '~';

/// One of the two ways in which an event is named.
#[derive(Clone, Copy)]
pub(super) enum Scheme {
    /// Its words count as the stable built-in rules leave them.
    Current,
    /// The first release also applied the importer's own patterns and environment. This serves
    /// only to find what that release stored.
    Former,
}

/// What an event is called under each [`Scheme`]. The two seldom differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub current: Hash,
    pub former: Hash,
}

/// A part of a name.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    /// An id, a time or a fixed word.
    Id(&'a str),
    /// What somebody said or ran. Its secrets are left out, so that not even the holder of the
    /// ledger's folder can test guesses at them.
    Words(&'a str),
}

impl Scheme {
    pub const ALL: [Self; 2] = [Self::Current, Self::Former];

    fn spell(self, piece: Piece<'_>) -> Cow<'_, str> {
        match piece {
            Piece::Id(id) => with_fingerprint(id, |both| self.fingerprint_in(both).to_owned()),
            Piece::Words(words) => {
                let own = Redactor::of_process().ok().filter(|_| matches!(self, Self::Former));
                own.unwrap_or(&Redactor::default()).stable().json(words)
            }
        }
    }

    fn digest(self, pieces: &[Piece]) -> Hash {
        let spelled: Vec<_> = pieces.iter().map(|piece| self.spell(*piece)).collect();
        hash::source(&Vec::from_iter(spelled.iter().map(AsRef::as_ref)))
    }

    /// This scheme's half of what [`with_fingerprint`] finds.
    pub fn fingerprint_in(self, both: &str) -> &str {
        match self {
            Self::Current => &both[..FINGERPRINT_DIGITS],
            Self::Former => &both[FINGERPRINT_DIGITS..],
        }
    }
}

impl Name {
    pub fn of(pieces: &[Piece]) -> Self {
        let current = Scheme::Current.digest(pieces);
        let is_plain = |piece: &Piece| matches!(piece, Piece::Id(id) if !has_fingerprint(id));
        let former =
            if pieces.iter().all(is_plain) { current } else { Scheme::Former.digest(pieces) };
        Self { current, former }
    }

    pub fn of_ids(ids: &[&str]) -> Self {
        if ids.iter().any(|id| has_fingerprint(id)) {
            return Self::of(&Vec::from_iter(ids.iter().copied().map(Piece::Id)));
        }
        let digest = hash::source(ids);
        Self { current: digest, former: digest }
    }

    /// The name of a record that belongs to this one, such as a call's result.
    pub fn derived(&self, parts: &[&str]) -> Self {
        let current = derived(&self.current, parts);
        let former =
            if self.former == self.current { current } else { derived(&self.former, parts) };
        Self { current, former }
    }

    /// How an event's header cites a name until it is stored: both digests, or one if they agree.
    pub fn to_bytes(self) -> Bytes {
        match self.former == self.current {
            true => Bytes::copy_from_slice(&self.current),
            false => [self.current, self.former].concat().into(),
        }
    }

    /// Whether a header's field holds this name.
    pub fn is_in(&self, field: &[u8]) -> bool {
        field.starts_with(&self.current)
    }
}

pub(super) fn derived(digest: &Hash, parts: &[&str]) -> Hash {
    hash::source(&[parts, &[&hex::encode(digest)]].concat())
}

/// Makes an id for something that its source gives none, out of what it holds.
pub(super) fn fingerprint(pieces: &[Piece]) -> String {
    let Name { current, former } = Name::of(pieces);
    let [current, former] = [current, former].map(|it| hex::encode(&it[..FINGERPRINT_DIGITS / 2]));
    format!("{FINGERPRINT_EDGE}{current}{former}{FINGERPRINT_EDGE}")
}

fn find_fingerprint(id: &str) -> Option<Range<usize>> {
    id.match_indices(FINGERPRINT_EDGE).find_map(|(start, _)| {
        let end = start + 2 * FINGERPRINT_DIGITS + 2;
        let digits = id.get(start + 1..end)?.strip_suffix(FINGERPRINT_EDGE)?;
        digits.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(start..end)
    })
}

pub(super) fn has_fingerprint(id: &str) -> bool {
    find_fingerprint(id).is_some()
}

/// Replaces an id's fingerprint, if it has one. `replace` gets the digits of both schemes.
pub(super) fn with_fingerprint(id: &str, replace: impl FnOnce(&str) -> String) -> Cow<'_, str> {
    let Some(Range { start, end }) = find_fingerprint(id) else { return id.into() };
    [&id[..start], &replace(&id[start + 1..end - 1]), &id[end..]].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leaves_secrets_out_and_spells_a_fingerprint_as_the_first_release_did() {
        let named = |words| Name::of(&[Piece::Words(words)]);
        assert_eq!(named("DB_PASSWORD=winter26"), named("DB_PASSWORD=summer26"));
        assert_eq!(named("ls").current, hash::source(&["ls"]));

        let run = format!("task-{}", fingerprint(&[Piece::Words("ls")]));
        let first_release = format!("task-{}", hex::encode(&hash::source(&["ls"])[..8]));
        assert_eq!(Name::of_ids(&[&run]), Name::of_ids(&[&first_release]));
    }
}
