//! The names of one call's records, and how they stand to other accounts of that call.

use deedbook_proto::v1::{Details, Header, Kind};

use crate::import::{
    call::{Account, Call},
    event::{Event, Place},
    name::{Name, Piece::Words},
    source::{Relation, Source},
};

/// The format under which a host's telemetry names its calls.
const TELEMETRY: &str = "otlp";

/// What a call is known by, in this account and in others.
#[derive(Clone)]
pub(super) struct CallNames {
    pub own: Name,
    /// Accounts that are as good, or better.
    twins: Vec<Name>,
    /// Accounts that this one replaces.
    poorer: Vec<Name>,
    /// Events that each stand for all of the call's records: the script that made it, which the first
    /// release stored in its place, or the start of its run from a fuller source.
    superseded_by: Vec<Name>,
    /// The record that ties the call to that script, if the call has no id of its own.
    tie: Option<Name>,
}

fn guess_at(full: &Name) -> Name {
    full.derived(&["folder guessed"])
}

/// Names the record that says which script made a call. A hook and a rollout name it alike, even
/// where the rollout does not give the call's id.
pub(super) fn tie_to_script(call: &Call) -> Option<Name> {
    let gist = Name::of(&[Words(&call.gist())]);
    Some(call.caller.as_ref()?.name.derived(&["ran", &hex::encode(gist.current)]))
}

impl CallNames {
    /// `name` is that of the call's source.
    pub fn of(name: Name, call: &Call, at: &Place) -> Self {
        let superseded_by = call.caller.iter().map(|caller| caller.name).collect();
        let mut names =
            Self { own: name, twins: Vec::new(), poorer: Vec::new(), superseded_by, tie: None };
        match call.account {
            Account::Only | Account::Full => {}
            Account::Telemetry(full) => names.twins = vec![full, guess_at(&full)],
            Account::Stream { fuller_runs, .. } => names.superseded_by.extend(fuller_runs),
            Account::FolderGuessed => {
                names.own = guess_at(&name);
                names.twins.push(name);
            }
            Account::FolderKnown if call.folder(at) == at.cwd => names.twins.push(guess_at(&name)),
            Account::FolderKnown => names.poorer.push(guess_at(&name)),
        }
        if !matches!(call.account, Account::Only | Account::Telemetry(_) | Account::Stream { .. })
            && !call.may_recur()
        {
            names.poorer.push(Name::of_ids(&[TELEMETRY, &at.agent, &at.run, "call", &call.id]));
        }
        names.twins.extend(call.twin);
        names.poorer.extend(call.poorer);
        match call.caller.as_ref().and_then(|caller| caller.place) {
            Some(place) if place == name => names.tie = tie_to_script(call),
            place => names.twins.extend(place),
        }
        names
    }

    /// Whether the call is known only by its place in a script.
    pub fn lacks_id(&self) -> bool {
        self.tie.is_some()
    }

    /// The name by which later calls cite this one. A citation has room for one other digest.
    pub fn cited(&self) -> Name {
        match self.twins.first() {
            Some(twin) if self.own.former == self.own.current => {
                Name { former: twin.current, ..self.own }
            }
            _ => self.own,
        }
    }

    pub fn command(&self, header: &Header, details: Details) -> Event {
        let mut source = Source::from(self.own);
        for other in self.twins.iter().chain(&self.superseded_by).chain(&self.tie) {
            source.add(Relation::Alias, *other);
        }
        for other in &self.poorer {
            source.add(Relation::Replaces, *other);
        }
        Event::new(source, header, Kind::Command, details)
    }

    /// Makes another record of the call. `parts` tell it from the rest.
    pub fn record(&self, parts: &[&str], header: &Header, kind: Kind, details: Details) -> Event {
        let mut event = self.joined(self.own.derived(parts), header, kind, details);
        self.unless_stored(&mut event, parts);
        if kind == Kind::Approval {
            for other in &self.poorer {
                event.relate(Relation::Alias, other.derived(parts));
            }
        }
        event
    }

    /// Makes a record that goes in the call's action, whichever account of the call is stored.
    pub fn joined(&self, name: Name, header: &Header, kind: Kind, details: Details) -> Event {
        let mut source = Source::from(name);
        for call in [&self.own].into_iter().chain(&self.twins).chain(&self.poorer).chain(&self.tie)
        {
            source.add(Relation::Joins, *call);
        }
        for other in &self.superseded_by {
            source.add(Relation::Alias, *other);
        }
        Event::new(source, header, kind, details)
    }

    /// Keeps an event out of a ledger that has the call's record of these `parts`.
    pub fn unless_stored(&self, event: &mut Event, parts: &[&str]) {
        for call in [&self.own].into_iter().chain(&self.twins) {
            event.relate(Relation::Alias, call.derived(parts));
        }
    }
}
