//! What an event's header holds in `source` until it is stored: the event's name, and how it
//! stands to other events that the ledger may have.

use bytes::Bytes;
use deedbook_proto::Hash;

use super::name::Name;

const DIGEST_BYTES: usize = size_of::<Hash>();

/// What it means for an event that the ledger has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    /// The other says the same, or more. This one is not stored.
    Alias = 1,
    /// The other is a poorer account of this command, which then replaces it.
    Replaces = 2,
    /// The other is this event's call. This one joins its action, whichever ids that has.
    Joins = 3,
    /// Without the other, this one is not stored.
    Needs = 4,
    /// The other is a series, in which this command's source lists it.
    ListedIn = 5,
    /// The other is a further series of that source. It lists the command only if that is paired.
    ListedIfPaired = 6,
    /// The other is another source's series, which may list an account that is as good.
    Seeks = 7,
    /// The same for an account that this command replaces.
    Improves = 8,
    /// The other names the record that is stored in this command's place, if it finds what it seeks.
    StandIn = 9,
    /// The other is a fork's copy of this event's call. This one is stored only if that is in
    /// another run, and joins its action.
    Disowns = 10,
    /// The other is the command before this one. If that was not paired, neither is this.
    Follows = 11,
    /// The other marks this event's turn. If that is in another run, this is a copy, and not stored.
    InTurn = 12,
    /// The other is a series that may list this call from another copy of its stream, with its result.
    Copies = 13,
    /// The same for a copy that broke off before the result, which this one adds.
    Completes = 14,
    /// The other is a series of calls that are known to be of whole turns. No other series may offer
    /// those as copies.
    Excludes = 15,
    /// The other names the record that says, if this command is paired, that its run holds a guess.
    Guesses = 16,
    /// The other is this command, as its own file gave it before it grew. To pair those is no guess.
    GrownFrom = 17,
    /// As [`Self::Guesses`], for a guess that no count of tokens can confirm.
    GuessesUncounted = 18,
}

/// Derives from a command's name that of the record which is stored in its place, if it
/// [completes](Relation::Completes) another.
pub(super) const COMPLETION: [&str; 1] = ["completes"];

/// An event's own digest, and those of the events that it is related to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Source {
    pub own: Hash,
    others: Vec<(Relation, Hash)>,
}

impl Relation {
    const ALL: [Self; 18] = [
        Self::Alias,
        Self::Replaces,
        Self::Joins,
        Self::Needs,
        Self::ListedIn,
        Self::ListedIfPaired,
        Self::Seeks,
        Self::Improves,
        Self::StandIn,
        Self::Disowns,
        Self::Follows,
        Self::InTurn,
        Self::Copies,
        Self::Completes,
        Self::Excludes,
        Self::Guesses,
        Self::GrownFrom,
        Self::GuessesUncounted,
    ];

    pub const TO_SERIES: [Self; 7] = [
        Self::ListedIn,
        Self::ListedIfPaired,
        Self::Seeks,
        Self::Improves,
        Self::Copies,
        Self::Completes,
        Self::Excludes,
    ];

    fn is_to_series(self) -> bool {
        Self::TO_SERIES.contains(&self)
    }
}

impl From<Name> for Source {
    fn from(name: Name) -> Self {
        let mut source = Self { own: name.current, others: Vec::new() };
        source.add(Relation::Alias, name);
        source
    }
}

impl Source {
    pub fn add(&mut self, relation: Relation, other: Name) {
        // What is needed must be there under one name, so it cannot be the first release's.
        let is_needed = matches!(relation, Relation::Needs | Relation::Disowns);
        let former = if is_needed { other.current } else { other.former };
        for digest in [other.current, former] {
            if digest != self.own && !self.others.contains(&(relation, digest)) {
                self.others.push((relation, digest));
            }
        }
    }

    pub fn related(&self, wanted: Relation) -> impl Iterator<Item = &Hash> {
        let others = self.others.iter().filter(move |(relation, _)| *relation == wanted);
        others.map(|(_, digest)| digest)
    }

    /// Those that stand in any of these relations, in the order in which they were added.
    pub fn related_by<'a>(
        &'a self,
        wanted: &'a [Relation],
    ) -> impl Iterator<Item = (Relation, &'a Hash)> {
        let others = self.others.iter().filter(|(relation, _)| wanted.contains(relation));
        others.map(|(relation, digest)| (*relation, digest))
    }

    /// The digests of the events that the ledger must be asked about.
    pub fn into_digests(self) -> impl Iterator<Item = Hash> {
        let events = self.others.into_iter().filter(|(relation, _)| !relation.is_to_series());
        [self.own].into_iter().chain(events.map(|(_, digest)| digest))
    }

    /// Its own digest, and then each other behind a byte for its relation.
    pub fn to_bytes(&self) -> Bytes {
        let mut bytes = self.own.to_vec();
        for (relation, digest) in &self.others {
            bytes.push(*relation as u8);
            bytes.extend(digest);
        }
        bytes.into()
    }

    /// Reads what [`Source::to_bytes`] or [`Name::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (own, rest) = bytes.split_first_chunk()?;
        if let Ok(former) = Hash::try_from(rest) {
            return Some(Name { current: *own, former }.into());
        }
        let other = |entry: &[u8]| {
            let relation = Relation::ALL.into_iter().find(|it| *it as u8 == entry[0])?;
            Some((relation, Hash::try_from(&entry[1..]).ok()?))
        };
        let others = rest.chunks(1 + DIGEST_BYTES).map(other).collect::<Option<_>>()?;
        Some(Self { own: *own, others })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_survives_a_header() {
        for former in [[1; 32], [2; 32]] {
            let name = Name { current: [1; 32], former };
            let mut source = Source::from(name);
            assert_eq!(Source::from_bytes(&name.to_bytes()).as_ref(), Some(&source));
            source.add(Relation::Joins, Name { current: [3; 32], former: [4; 32] });
            assert_eq!(Source::from_bytes(&source.to_bytes()), Some(source));
        }
    }
}
