//! What a store should index for a record. The store keeps these values without reading them.

use deedbook_proto::{
    Hash, Word,
    v1::{Details, Flag, Header, Kind, Outcome, Step, Verb, details::Body},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    model::marks,
    touch::{
        pattern::wildcard_root,
        resource,
        shell::{self, Inferred, Reading, Spread},
        tools,
    },
};

/// Raise this with any change to what [`IndexEntry::of`] returns: stored indexes are then rebuilt.
pub const RULES_VERSION: u32 = 11;

/// The label of an imported call that has no time of its own, and bears another from its file.
pub const BORROWED_TIME: (&str, &str) = ("time", "borrowed");

/// The `check` in the header of a record that stands for input which an importer or a hook could
/// not record.
pub const SKIPPED_INPUT: &str = "skipped-input";

/// Ends every source digest that is keyed with the ledger's secret. The first release keyed none.
pub const KEYED_ENDING: &[u8] = b"keyed1";

/// The fields from which resources are read, as a cut names them.
const NAMING_FIELDS: [&str; 4] = ["script", "argv", "resource", "resources"];

/// A hashed search key. Terms can collide, so a scan's results are checked again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(pub u64);

impl Term {
    fn new(field: u8, value: &[u8]) -> Self {
        Self(xxh3_64_with_seed(value, field.into()))
    }

    /// The term of every governance record.
    pub fn governance() -> Self {
        Self::new(b'g', b"")
    }

    pub(crate) fn agent(agent: &str) -> Self {
        Self::new(b'a', agent.as_bytes())
    }

    /// The term of the records of a run.
    pub fn run(run: &str) -> Self {
        Self::new(b'r', run.as_bytes())
    }

    /// The empty id finds the records that are about a whole run.
    pub(crate) fn action(action: &str) -> Self {
        Self::new(b'i', action.as_bytes())
    }

    pub(crate) fn class(class: &str) -> Self {
        Self::new(b'c', class.as_bytes())
    }

    pub(crate) fn environment(environment: &str) -> Self {
        Self::new(b'e', environment.as_bytes())
    }

    pub(crate) fn header_hash(hash: &[u8]) -> Self {
        Self::new(b'h', hash)
    }

    /// The term of the records that have this source digest.
    pub fn source(digest: &[u8]) -> Self {
        Self::new(b's', digest)
    }

    pub(crate) fn run_record() -> Self {
        Self::new(b'k', b"run")
    }

    pub(crate) fn untrusted() -> Self {
        Self::new(b'k', b"untrusted")
    }

    /// A command that could not be read in full.
    pub(crate) fn opaque() -> Self {
        Self::new(b'k', b"opaque")
    }

    pub(crate) fn incident_record() -> Self {
        Self::new(b'k', b"incident")
    }

    pub(crate) fn parent_run(run: &str) -> Self {
        Self::new(b'p', run.as_bytes())
    }

    pub(crate) fn credential(credential: &str) -> Self {
        Self::new(b'y', credential.as_bytes())
    }

    /// Context that came from this normal URI.
    pub(crate) fn told_by(uri: &str) -> Self {
        Self::new(b't', uri.as_bytes())
    }

    /// A change that may reach below this normal URI without naming what is there.
    pub(crate) fn swept(uri: &str) -> Self {
        Self::new(b'd', uri.as_bytes())
    }

    /// Any record that has a [`Self::swept`].
    pub(crate) fn sweeping() -> Self {
        Self::new(b'k', b"sweeping")
    }

    /// A change to files anywhere in a git work tree.
    pub(crate) fn work_tree() -> Self {
        Self::new(b'k', b"work tree")
    }

    /// A command whose output may say what it removed.
    pub(crate) fn reporting() -> Self {
        Self::new(b'k', b"reporting")
    }

    pub(crate) fn undated() -> Self {
        Self::new(b'k', b"undated")
    }

    /// A record that stands for input which could not be recorded.
    pub(crate) fn skipped() -> Self {
        Self::new(b'k', b"skipped")
    }

    /// A record of which a text was cut.
    pub(crate) fn cut() -> Self {
        Self::new(b'k', b"cut")
    }

    /// A record whose command or list of resources was cut.
    pub(crate) fn cut_command() -> Self {
        Self::new(b'k', b"cut command")
    }

    /// Any masked copy.
    pub(crate) fn masked_copy() -> Self {
        Self::new(b'k', b"masked copy")
    }

    /// The masked copies of the parts of the record at `index`.
    pub(crate) fn copy_of(index: u64) -> Self {
        Self::new(b'm', &index.to_be_bytes())
    }

    /// For a store's own filter of what lies below a resource.
    pub fn within(ancestor: &str) -> Self {
        Self::new(b'w', ancestor.as_bytes())
    }
}

/// A small number for a record's sort, by which a scan skips records unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u8);

impl Tag {
    const NESTED_CALL: Self = Self(14);
    const GOVERNANCE: Self = Self(15);
}

/// A set of tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tags(u16);

impl Tags {
    /// Every tag.
    pub const ALL: Self = Self(u16::MAX);
    pub(crate) const ABOUT_AGENTS: Self = Self(!(1 << Tag::GOVERNANCE.0));
    /// All that can name a resource or settle whether it was touched.
    pub(crate) const TOUCHING: Self = Self(
        Self::of(&[Kind::Proposal, Kind::Command, Kind::Result, Kind::Egress, Kind::Rollback]).0
            | 1 << Tag::NESTED_CALL.0,
    );

    /// The set of the tags of these kinds.
    pub const fn of(mut kinds: &[Kind]) -> Self {
        let mut bits = 0;
        while let [kind, rest @ ..] = kinds {
            bits |= 1 << *kind as u16;
            kinds = rest;
        }
        Self(bits)
    }

    /// Whether `tag` is in the set.
    pub fn contains(self, tag: Tag) -> bool {
        self.0 & 1 << (tag.0 & 15) != 0
    }
}

/// How it is known that an action concerned a resource.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Basis {
    /// Planned.
    Declared,
    /// Named by a result or a structured tool call.
    Observed,
    /// Read out of a shell command.
    Inferred,
}

impl Word for Basis {
    const WORDS: &'static [(Self, &'static str)] =
        &[(Self::Declared, "declared"), (Self::Observed, "observed"), (Self::Inferred, "inferred")];
}

/// What decides whether a touch took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// If its action succeeded.
    AsAction,
    Done,
    Tried,
    /// As its action, but a script can succeed without this part of it.
    Perhaps,
}

/// The verb, basis and condition of a touch, in one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manner(pub u8);

impl Manner {
    const VERB: u8 = 7;
    /// In place of a verb: a deletion that takes no folder with what is in it.
    const SHALLOW_DELETE: u8 = 7;
    /// Beside [`Condition::Tried`]: it ran and failed, and was not stopped beforehand.
    const FAILED: u8 = 8;
    /// Beside [`Condition::AsAction`]: a failure leaves the resource as it was.
    const ALL_OR_NOTHING: u8 = 8;
    /// In place of a basis: a touch of a command that is marked [`marks::AS_RUN`].
    const AS_RUN: u8 = 3 << 4;
    /// Beside [`Self::AS_RUN`]: the call names the resource itself.
    const NAMED: u8 = 8;

    fn new(verb: Verb, basis: Basis, condition: Condition) -> Self {
        Self(verb as u8 | (basis as u8) << 4 | (condition as u8) << 6)
    }

    /// The manner of something that a program names in its output.
    pub(crate) fn reported(found: &Inferred) -> Self {
        let condition = if found.is_certain { Condition::Done } else { Condition::Perhaps };
        Self::new(found.verb, Basis::Observed, condition)
    }

    pub(crate) fn verb(self) -> Verb {
        match self.0 & Self::VERB {
            Self::SHALLOW_DELETE => Verb::Delete,
            verb => Verb::try_from(i32::from(verb)).unwrap_or_default(),
        }
    }

    pub(crate) fn is_shallow(self) -> bool {
        self.0 & Self::VERB == Self::SHALLOW_DELETE
    }

    /// Whether a nested call or a rollback, which has an outcome of its own, ran and did not succeed.
    pub(crate) fn has_failed(self) -> bool {
        self.condition() == Condition::Tried && self.0 & Self::FAILED != 0
    }

    /// Whether it cannot be done in part, as when a file tool refuses an edit.
    pub(crate) fn is_all_or_nothing(self) -> bool {
        self.condition() == Condition::AsAction && self.0 & Self::ALL_OR_NOTHING != 0
    }

    /// Whether it is a touch of the command that replaces the others of its action.
    pub(crate) fn is_as_run(self) -> bool {
        self.0 & Self::AS_RUN == Self::AS_RUN
    }

    fn with(self, bits: u8) -> Self {
        Self(self.0 | bits)
    }

    pub(crate) fn basis(self) -> Basis {
        match self.0 >> 4 & 3 {
            0 => Basis::Declared,
            1 => Basis::Observed,
            3 if self.0 & Self::NAMED != 0 => Basis::Observed,
            _ => Basis::Inferred,
        }
    }

    pub(crate) fn condition(self) -> Condition {
        match self.0 >> 6 {
            0 => Condition::AsAction,
            1 => Condition::Done,
            2 => Condition::Tried,
            _ => Condition::Perhaps,
        }
    }

    pub(crate) fn is_change(self) -> bool {
        matches!(self.verb(), Verb::Create | Verb::Update | Verb::Delete)
    }
}

/// One use of one resource by one record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    /// A normal URI, or empty for all that an opaque command may have touched. This is erasable text.
    pub resource: String,
    /// How the resource was used.
    pub manner: Manner,
}

/// All that a store indexes for one record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexEntry {
    /// The record's sort.
    pub tag: Tag,
    /// The producer's clock, or 0.
    pub time: i64,
    /// The terms under which a scan finds it.
    pub terms: SmallVec<[Term; 7]>,
    /// The resources that it names or implies.
    pub touches: Vec<Touch>,
}

impl IndexEntry {
    /// Works out a record's entry. `hash` gives the header's hash, which only some records need.
    ///
    /// A masked copy gets the entry that its original would have with that content, so that a scan
    /// by content finds it.
    pub fn of(header: &Header, hash: impl FnOnce() -> Hash, details: Option<&Details>) -> Self {
        let mut entry = Self::of_original(&header.as_original(), hash, details);
        if let Some(copy) = header.copy_of() {
            entry.terms.extend([Term::masked_copy(), Term::copy_of(copy.index)]);
        }
        entry
    }

    fn of_original(
        header: &Header,
        hash: impl FnOnce() -> Hash,
        details: Option<&Details>,
    ) -> Self {
        let mut entry = Self {
            tag: Tag::GOVERNANCE,
            time: header.time,
            terms: SmallVec::new(),
            touches: Vec::new(),
        };
        if header.is_governance() {
            entry.terms.push(Term::governance());
            return entry;
        }
        entry.tag = match details.and_then(|details| details.body.as_ref()) {
            Some(Body::Context(context))
                if header.kind() == Kind::Context && context.nested_call.is_some() =>
            {
                Tag::NESTED_CALL
            }
            _ => Tag(header.kind() as u8),
        };
        entry.terms.extend([
            Term::agent(&header.agent),
            Term::run(&header.run),
            Term::action(&header.action),
        ]);
        if !header.class.is_empty() {
            entry.terms.push(Term::class(&header.class));
        }
        if !header.environment.is_empty() {
            entry.terms.push(Term::environment(&header.environment));
        }
        let imported = !header.source.is_empty();
        if imported {
            entry.terms.push(Term::source(&header.source));
        }
        // What other actions may cite. Citations within an action need no index.
        let kind = header.kind();
        if matches!(kind, Kind::Context | Kind::Approval) || (imported && kind == Kind::Command) {
            entry.terms.push(Term::header_hash(&hash()));
        }
        match kind {
            Kind::Run => {
                let parent = Some(&header.parent_run).filter(|parent| !parent.is_empty());
                entry.terms.push(Term::run_record());
                entry.terms.extend(parent.map(|parent| Term::parent_run(parent)));
            }
            Kind::Context if header.has(Flag::Untrusted) => entry.terms.push(Term::untrusted()),
            Kind::Incident => entry.terms.push(Term::incident_record()),
            _ => {}
        }
        if kind == Kind::Command && is_undated(header, details) {
            entry.terms.push(Term::undated());
        }
        if header.check == SKIPPED_INPUT {
            entry.terms.push(Term::skipped());
        }
        if let Some(details) = details {
            entry.add_content(header, details);
        }
        entry
    }

    /// The term of the record's run. Governance has none.
    pub(crate) fn run(&self) -> Option<Term> {
        self.terms.get(1).copied()
    }

    fn add_content(&mut self, header: &Header, details: &Details) {
        let reading = read_command(header, details);
        self.touches = touches_of(header, details, reading.as_ref());
        if let Some(reading) = &reading {
            self.add_reading(reading);
        }
        if !details.cuts.is_empty() {
            self.terms.push(Term::cut());
        }
        if has_cut_command(details) {
            self.terms.push(Term::cut_command());
        }
        match (header.kind(), &details.body) {
            (Kind::Command, Some(Body::Command(command))) if !command.credential.is_empty() => {
                self.terms.push(Term::credential(&command.credential));
            }
            (Kind::Context, Some(Body::Context(context))) if !context.source.is_empty() => {
                self.terms.push(Term::told_by(&resource::normalise(&context.source, &details.cwd)));
            }
            _ => {}
        }
        for Touch { resource, manner } in &self.touches {
            let term = match sweep(resource, *manner) {
                _ if resource.is_empty() => Some(Term::opaque()),
                root => root.map(Term::swept),
            };
            self.terms.extend(term);
        }
        if self.touches.iter().any(|touch| sweep(&touch.resource, touch.manner).is_some()) {
            self.terms.push(Term::sweeping());
        }
    }

    /// Adds the terms of what a touch has no room for. An answer reads the command again.
    fn add_reading(&mut self, reading: &Reading) {
        for found in reading.resources.iter().filter(|found| found.spread != Spread::Named) {
            self.terms.extend([Term::swept(&found.uri), Term::sweeping()]);
            if found.spread == Spread::WorkTree {
                self.terms.push(Term::work_tree());
            }
        }
        if reading.has_reporter() {
            self.terms.push(Term::reporting());
        }
    }
}

/// Whether a cut may hide a resource that the record touches.
pub(crate) fn has_cut_command(details: &Details) -> bool {
    details.cuts.iter().any(|cut| NAMING_FIELDS.contains(&&cut.field[..]))
}

/// Whether a record was imported from a source that gives it no time of its own.
pub(crate) fn is_undated(header: &Header, details: Option<&Details>) -> bool {
    let (label, value) = BORROWED_TIME;
    let is_borrowed = || details.and_then(|it| it.labels.get(label)).is_some_and(|it| it == value);
    !header.source.is_empty() && (header.time == 0 || is_borrowed())
}

/// The resource below which a touch may reach: a wildcard's folder, or what is deleted whole.
pub(crate) fn sweep(uri: &str, manner: Manner) -> Option<&str> {
    let is_real_change = manner.is_change() && manner.basis() != Basis::Declared;
    let deleted = (manner.verb() == Verb::Delete).then_some(uri);
    let by_wildcard = || wildcard_root(uri).filter(|_| manner.basis() == Basis::Inferred);
    is_real_change.then(|| by_wildcard().or(deleted)).flatten()
}

/// The folder in which a record's command starts. It is empty if it is not known.
pub(crate) fn start_folder<'a>(header: &Header, details: &'a Details) -> &'a str {
    let step = Origin::of(header, details).and_then(|origin| origin.step);
    step.map(|step| &step.cwd).filter(|cwd| !cwd.is_empty()).unwrap_or(&details.cwd)
}

/// Reads the command of a record, or of the nested call that it holds.
pub(crate) fn read_command(header: &Header, details: &Details) -> Option<Reading> {
    Some(shell::read(Origin::of(header, details)?.step?, start_folder(header, details)))
}

/// The touches that a reading gives.
fn inferred(reading: &Reading, condition: Condition) -> Vec<Touch> {
    let mut touches = Vec::new();
    for found in &reading.resources {
        let is_optional = !found.is_certain && condition != Condition::Tried;
        let condition = if is_optional { Condition::Perhaps } else { condition };
        let mut manner = Manner::new(found.verb, Basis::Inferred, condition);
        if found.is_shallow {
            manner = manner.with(Manner::SHALLOW_DELETE);
        }
        touches.push(Touch { resource: found.uri.clone(), manner });
    }
    if reading.is_opaque() {
        let manner = Manner::new(Verb::Unspecified, Basis::Inferred, condition);
        touches.push(Touch { resource: String::new(), manner });
    }
    touches
}

/// What a record's touches have in common.
struct Origin<'a> {
    /// The basis of the resources that it names.
    basis: Basis,
    /// The command to read more resources from.
    step: Option<&'a Step>,
    /// The record's own outcome, unless its action's result decides.
    outcome: Option<Outcome>,
}

impl<'a> Origin<'a> {
    /// `None` for a record that touches nothing.
    fn of(header: &Header, details: &'a Details) -> Option<Self> {
        let declared = Self { basis: Basis::Declared, step: None, outcome: None };
        let observed = Self { basis: Basis::Observed, step: None, outcome: None };
        Some(match (header.kind(), &details.body) {
            (Kind::Command, Some(Body::Command(command))) => {
                let step = command.step.as_ref();
                let is_tool_call = step.is_some_and(|step| !step.tool.is_empty());
                if is_tool_call { Self { step, ..observed } } else { Self { step, ..declared } }
            }
            (Kind::Proposal | Kind::Command, _) => declared,
            (Kind::Result, _) => observed,
            (Kind::Egress, _) => {
                let is_allowed = header.meaningful_outcome() == Outcome::Allowed;
                let outcome = if is_allowed { Outcome::Succeeded } else { Outcome::Denied };
                Self { outcome: Some(outcome), ..observed }
            }
            (Kind::Rollback, _) => Self { outcome: Some(header.meaningful_outcome()), ..observed },
            (Kind::Context, Some(Body::Context(context))) => {
                let call = context.nested_call.as_ref()?;
                Self { step: call.step.as_ref(), outcome: Some(call.outcome()), ..observed }
            }
            _ => return None,
        })
    }
}

/// Whether a step is a tool's call on one file, with no command that could stop half way.
fn is_file_tool_call(step: Option<&Step>, touches: &[Touch]) -> bool {
    let is_call =
        |step: &Step| !step.tool.is_empty() && step.argv.is_empty() && step.script.is_empty();
    let [only] = touches else { return false };
    // What is deleted may be a folder.
    step.is_some_and(is_call)
        && only.resource.starts_with("file:")
        && only.manner.verb() != Verb::Delete
}

/// Every resource that a record names or that its command implies, each manner once.
pub(crate) fn touches(header: &Header, details: &Details) -> Vec<Touch> {
    touches_of(header, details, read_command(header, details).as_ref())
}

fn touches_of(header: &Header, details: &Details, reading: Option<&Reading>) -> Vec<Touch> {
    let Some(Origin { basis, step, outcome }) = Origin::of(header, details) else {
        return Vec::new();
    };
    let condition = match outcome {
        None => Condition::AsAction,
        Some(Outcome::Succeeded) => Condition::Done,
        Some(_) => Condition::Tried,
    };
    let cwd = match step {
        Some(step) if header.kind() == Kind::Command && details.cwd.is_empty() => &step.cwd,
        _ => &details.cwd,
    };
    let touch = |name: &str, verb| Touch {
        resource: resource::normalise(name, cwd),
        manner: Manner::new(verb, basis, condition),
    };
    let named = details.resources.iter().filter(|resource| !resource.uri.is_empty());
    let mut touches: Vec<Touch> =
        named.map(|resource| touch(&resource.uri, resource.verb())).collect();
    if let Some(reading) = reading {
        touches.extend(inferred(reading, condition));
    }
    if let Some(step) = step {
        // A nested call's record has the class of the call that started the subagent.
        let class = if header.kind() == Kind::Command { &header.class[..] } else { "" };
        if touches.is_empty() && tools::has_unknown_effects(step, class) {
            let manner = Manner::new(Verb::Unspecified, Basis::Inferred, condition);
            touches.push(Touch { resource: String::new(), manner });
        }
    }
    match &details.body {
        Some(Body::Egress(egress)) if egress.url.contains("://") => {
            touches.push(touch(&egress.url, Verb::Connect))
        }
        Some(Body::Egress(egress)) if !egress.host.is_empty() => {
            touches.push(touch(&format!("tcp://{}", egress.host), Verb::Connect))
        }
        _ => {}
    }
    let is_all_or_nothing = is_file_tool_call(step, &touches);
    let mark = match condition {
        Condition::AsAction if is_all_or_nothing => Manner::ALL_OR_NOTHING,
        Condition::Tried if !is_all_or_nothing && outcome != Some(Outcome::Denied) => {
            Manner::FAILED
        }
        _ => 0,
    };
    for touch in &mut touches {
        touch.manner = touch.manner.with(match touch.manner.basis() {
            Basis::Observed if marks::is_as_run(header) => Manner::AS_RUN | Manner::NAMED,
            Basis::Inferred if marks::is_as_run(header) => Manner::AS_RUN,
            _ => mark,
        });
    }
    touches.sort_unstable();
    touches.dedup();
    touches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_verb_fits_beside_the_marks() {
        for (verb, _) in Verb::WORDS {
            let manner = Manner::new(*verb, Basis::Inferred, Condition::Perhaps);
            assert!(!manner.is_shallow() && !manner.has_failed());
            assert_eq!(manner.with(Manner::FAILED).verb(), *verb);
        }
    }
}
