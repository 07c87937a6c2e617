//! What a store should index for a record. The store keeps these values without reading them.

use deedbook_proto::{
    Hash,
    v1::{Details, Flag, Header, Kind, details::Body},
};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use super::touches::{Basis, Manner, Touch};
use super::{
    marks,
    touches::{has_cut_command, read_command, sweep, touches_of},
    vantage::{ERASED_WORD, Vantage, call_in, last_word},
};
use crate::touch::{
    resource,
    shell::{Reading, Spread},
};

/// Raise this with any change to what [`IndexEntry::of`] returns: stored indexes are then rebuilt.
pub const RULES_VERSION: u32 = 17;

/// The label of an imported call that has no time of its own, and bears another from its file.
pub const BORROWED_TIME: (&str, &str) = ("time", "borrowed");

/// The `check` in the header of a record that stands for input which an importer or a hook could
/// not record.
pub const SKIPPED_INPUT: &str = "skipped-input";

/// Ends every source digest that is keyed with the ledger's secret. The first release keyed none.
pub const KEYED_ENDING: &[u8] = b"keyed1";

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

    /// A change, or an upload, that may reach below this normal URI without naming what is there.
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

    /// A command whose output, or the text of whose script, may name more resources.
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

    /// A call that was recorded on its way, and not by its caller.
    pub(crate) fn relayed() -> Self {
        Self::new(b'k', b"relayed")
    }

    /// A call, from this vantage, of a tool whose name ends in this word.
    pub(crate) fn call(vantage: Vantage, word: &str) -> Self {
        Self::new(b'0' + vantage as u8, word.as_bytes())
    }

    /// A record of [`marks::PAIRED_STREAM`] or [`marks::PAIRED_UNCOUNTED`].
    pub(crate) fn paired_stream() -> Self {
        Self::new(b'k', b"paired stream")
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
            | Self::of(&[Kind::Validation]).0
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
        if matches!(&header.check[..], marks::PAIRED_STREAM | marks::PAIRED_UNCOUNTED) {
            entry.terms.push(Term::paired_stream());
        }
        match details {
            Some(details) => entry.add_content(header, details),
            None => entry.add_erased_call(header),
        }
        entry
    }

    /// The term of the record's run. Governance has none.
    pub(crate) fn run(&self) -> Option<Term> {
        self.terms.get(1).copied()
    }

    /// Lists a call that has no content any more, if it may be an echo or have one.
    fn add_erased_call(&mut self, header: &Header) {
        let may_be_relayed = matches!(&header.class[..], "mcp" | "tool");
        let vantage = Vantage::of(header).filter(|it| *it != Vantage::Caller || may_be_relayed);
        if let Some(vantage) = vantage {
            self.add_call(vantage, ERASED_WORD);
        }
    }

    fn add_call(&mut self, vantage: Vantage, word: &str) {
        self.terms.push(Term::call(vantage, word));
        self.terms.extend((vantage != Vantage::Caller).then(Term::relayed));
    }

    fn add_content(&mut self, header: &Header, details: &Details) {
        let reading = read_command(header, details);
        self.touches = touches_of(header, details, reading.as_ref());
        if let Some(reading) = &reading {
            self.add_reading(header, reading);
        }
        if let Some((vantage, step)) = Vantage::of(header).zip(call_in(details))
            && !step.tool.is_empty()
        {
            self.add_call(vantage, last_word(&step.tool));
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
    fn add_reading(&mut self, header: &Header, reading: &Reading) {
        for found in reading.resources.iter().filter(|found| found.spread != Spread::Named) {
            self.terms.extend([Term::swept(&found.uri), Term::sweeping()]);
            if found.spread == Spread::WorkTree {
                self.terms.push(Term::work_tree());
            }
        }
        self.terms.extend(reading.files_sent().map(|file| Term::swept(file)));
        // Only an agent's own transcript or hooks hold the text of its scripts.
        if reading.has_reporter() || (reading.runs_script() && !header.source.is_empty()) {
            self.terms.push(Term::reporting());
        }
    }
}

/// Whether a record was imported from a source that gives it no time of its own.
pub(crate) fn is_undated(header: &Header, details: Option<&Details>) -> bool {
    let (label, value) = BORROWED_TIME;
    let is_borrowed = || details.and_then(|it| it.labels.get(label)).is_some_and(|it| it == value);
    !header.source.is_empty() && (header.time == 0 || is_borrowed())
}
