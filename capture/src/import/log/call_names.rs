//! The names of one call's records, and how they stand to other accounts of that call.

use deedbook_proto::v1::{Details, Header, Kind, Outcome, ResultDetails, details::Body};
use deedbook_query::marks;

use super::pairing::Pairing;
use crate::import::{
    call::{Account, Call},
    event::{Event, Place},
    name::{Name, Piece::Words},
    source::{Relation, Source},
};

/// The format under which a host's telemetry names its calls.
pub(super) const TELEMETRY: &str = "otlp";

/// What a call is known by, in this account and in others.
#[derive(Clone)]
pub(super) struct CallNames {
    pub own: Name,
    /// Accounts that are as good, or better.
    twins: Vec<Name>,
    /// Accounts that this one replaces.
    poorer: Vec<Name>,
    /// Events that each stand for all of the call's records: the script that made it, which the first
    /// release stored in its place, or a sign that the ledger has a fuller account.
    superseded_by: Vec<Name>,
    /// The record that ties the call to that script, if the call has no id of its own.
    tie: Option<Name>,
    pairing: Option<Pairing>,
    /// What is stored in place of its command, if it is paired with an account that is as good.
    stand_in: Option<Name>,
}

fn guess_at(full: &Name) -> Name {
    full.derived(&["folder guessed"])
}

fn in_fork(call: &Name) -> Name {
    call.derived(&["in a fork"])
}

/// Makes the record that a fork's account of a call is a copy, for a ledger that has one.
pub(super) fn disown_copy(call: Name, header: &Header) -> Event {
    let note = format!("the run {} made this call, and this run repeats it", header.run);
    let details =
        Details { note, body: Some(Body::Result(ResultDetails::default())), ..Details::default() };
    let mut mark = Event::new(call.derived(&["copy"]), header, Kind::Result, details);
    mark.0.header.check = marks::COPY.into();
    mark.relate(Relation::Disowns, in_fork(&call));
    mark
}

/// Names the record that says which script made a call. A hook and a rollout name it alike, even
/// where the rollout does not give the call's id.
pub(super) fn tie_to_script(call: &Call) -> Option<Name> {
    let caller = call.caller.as_ref()?;
    let gist = Name::of(&[Words(&call.gist())]);
    Some(caller.name.derived(&["ran", &hex::encode(gist.current)]))
}

impl CallNames {
    /// `name` is that of the call's source.
    pub fn of(name: Name, call: &Call, at: &Place) -> Self {
        let mut names = Self {
            own: name,
            twins: Vec::new(),
            poorer: Vec::new(),
            superseded_by: call.superseded_by.clone(),
            tie: None,
            pairing: Pairing::of(call, at),
            stand_in: None,
        };
        names.superseded_by.extend(call.caller.iter().map(|caller| caller.name));
        let in_telemetry = (!call.may_recur())
            .then(|| Name::of_ids(&[TELEMETRY, &at.agent, &at.run, "call", &call.id]));
        match call.account {
            Account::Only | Account::Full => {}
            Account::Telemetry(full) => names.twins = vec![full, guess_at(&full)],
            // A stream adds nothing to another account, and does not know which turn it is of.
            Account::Stream => {
                let stand_in = |name: Name| name.derived(&["paired"]);
                names.stand_in = Some(stand_in(name));
                names
                    .superseded_by
                    .extend([name].into_iter().chain(call.twins.clone()).map(stand_in));
            }
            Account::FolderGuessed => {
                names.own = guess_at(&name);
                names.twins.push(name);
                // A guess replaces nothing, and leaves that to the account that knows the folder.
                names.twins.extend(in_telemetry);
                names.stand_in = in_telemetry;
            }
            Account::FolderKnown if call.folder(at) == at.cwd => names.twins.push(guess_at(&name)),
            Account::FolderKnown => names.poorer.push(guess_at(&name)),
        }
        if matches!(call.account, Account::Full | Account::FolderKnown) {
            names.poorer.extend(in_telemetry);
        }
        names.twins.extend(&call.twins);
        if at.may_be_copy {
            // The call's own name is left to the parent, which may be imported later.
            names.own = in_fork(&name);
            names.twins.insert(0, name);
        }
        match call.caller.as_ref().and_then(|caller| caller.place) {
            Some(place) if place == name => names.tie = tie_to_script(call),
            place => names.twins.extend(place),
        }
        names
    }

    /// Whether another account of the call may lack its id.
    pub fn may_be_paired(&self) -> bool {
        self.pairing.is_some()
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

    /// The name and the relations of the call's command. Its outcome helps to pair it.
    pub fn command(&self, outcome: Outcome) -> Source {
        let mut source = Source::from(self.own);
        for other in self.twins.iter().chain(&self.superseded_by).chain(&self.tie) {
            source.add(Relation::Alias, *other);
        }
        for other in &self.poorer {
            source.add(Relation::Replaces, *other);
        }
        if let Some(stand_in) = self.stand_in {
            source.add(Relation::StandIn, stand_in);
        }
        if let Some(pairing) = &self.pairing {
            pairing.relate(&mut source, outcome);
        }
        source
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
