//! What an erasure takes, gathered record by record.

use std::collections::{BTreeMap, BTreeSet};

use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{self, Details, Kind, Role, details::Body},
};
use foldhash::{HashMap, HashSet};

use super::{
    decoded::Span,
    mask, needle,
    plan::ErasurePlan,
    remnant::{Obstacle, Remnant, names_its_words},
    torn::TornWrite,
};
use crate::{
    answers::{erasures::RunId, fields},
    engine::{
        age::{Silences, older_size},
        view::View,
    },
    error::QueryError,
    model::{action::ActionRef, governance::is_erasable_whole, record::Record},
};

/// A larger part is erased with no copy, as its copy must fit a commit.
const MASKED_BYTES_MAX: usize = 16 << 20;

/// A part that is erased with a masked copy.
pub(super) struct Masked {
    pub mask: v1::Mask,
    /// The part's size.
    pub bytes: usize,
}

impl Masked {
    /// How an erasure names the part.
    pub fn named(&self) -> v1::ErasedParts {
        v1::ErasedParts { index: self.mask.index, parts: vec![self.mask.part], following: 0 }
    }
}

/// What an erasure would take, and whose findings that could change.
pub(super) struct Selection<'a> {
    pub view: &'a View<'a>,
    pub now: i64,
    /// The records from this index on are within the minimum retention.
    first_young: u64,
    /// Whether the last range may grow over the records since its end, which have nothing to lose.
    pub may_bridge: bool,
    pub plan: ErasurePlan,
    /// All of it but the parts in `masked`.
    pub erasure: v1::Erasure,
    pub masked: Vec<Masked>,
    pub torn_writes: Vec<TornWrite>,
    /// The parts that are taken, by record.
    taken: HashMap<u64, Vec<usize>>,
    /// The plain digests of the taken texts, against which a guess could be tested.
    pub digests: HashSet<String>,
    pub records_by_run: BTreeMap<RunId, u64>,
    pub holds: BTreeSet<String>,
    pub actions: BTreeSet<ActionRef>,
    pub credentials: BTreeSet<String>,
}

impl<'a> Selection<'a> {
    pub fn new(
        view: &'a View<'a>,
        torn_writes: Vec<TornWrite>,
        now: i64,
    ) -> Result<Self, QueryError> {
        let minimum_days = view.governance().retention().minimum_days;
        Ok(Self {
            view,
            now,
            first_young: older_size(view, minimum_days, now, Silences::Doubted)?,
            may_bridge: false,
            plan: ErasurePlan::default(),
            erasure: v1::Erasure::default(),
            masked: Vec::new(),
            torn_writes,
            taken: HashMap::default(),
            digests: HashSet::default(),
            records_by_run: BTreeMap::new(),
            holds: BTreeSet::new(),
            actions: BTreeSet::new(),
            credentials: BTreeSet::new(),
        })
    }

    pub fn stays(&mut self, cause: Obstacle, record: &Record) {
        Remnant::in_record(cause, record.index).add_to(&mut self.plan.stays);
    }

    /// Whether the record's part is neither erased nor taken.
    pub fn is_left(&self, record: &Record, part: usize) -> bool {
        !self.view.governance().is_erased(record.index, &record.header, part)
            && !self.taken.get(&record.index).is_some_and(|taken| taken.contains(&part))
    }

    /// Counts those of a record's `parts` that are left, or of all, and returns those that the
    /// erasure must name.
    pub fn count(
        &mut self,
        record: &Record,
        parts: Option<&[usize]>,
    ) -> Result<Vec<usize>, QueryError> {
        let header = &record.header;
        let governance = self.view.governance();
        let is_meant = |part: &usize| parts.is_none_or(|parts| parts.contains(part));
        let is_imported = self.view.signer(record).is_some_and(|key| key.role() == Role::Importer);
        if is_meant(&0) && is_imported && names_its_words(header) {
            self.stays(Obstacle::Digest, record);
        }
        let meant = (0..header.commitments.len()).filter(is_meant);
        let taken: Vec<usize> = meant.filter(|part| self.is_left(record, *part)).collect();
        if taken.is_empty() {
            return Ok(taken);
        }
        let is_new = !self.taken.contains_key(&record.index);
        self.taken.entry(record.index).or_default().extend(&taken);
        if let Some(hold) = governance.hold_on(&header.agent, &header.run) {
            self.plan.held += u64::from(is_new);
            self.holds.insert(hold.name.clone());
            self.stays(Obstacle::Hold, record);
            return Ok(Vec::new());
        }
        self.plan.parts += taken.len() as u64;
        if is_new {
            self.count_record(record);
        }
        if taken[0] == 0 && !header.is_governance() {
            self.note_dependants(record)?;
        }
        for write in &mut self.torn_writes {
            for part in &taken {
                write.take_copy_of(&self.view.salted(record, *part)?.unwrap_or_default());
            }
        }
        Ok(taken)
    }

    fn count_record(&mut self, record: &Record) {
        let index = record.index;
        self.plan.records += 1;
        self.plan.young += u64::from(index >= self.first_young);
        self.plan.list(index);
        if record.header.is_governance() {
            self.plan.notes.push(format!("the manifest of the export in record {index} goes too"));
        } else {
            *self.records_by_run.entry(RunId::of(&record.header)).or_default() += 1;
        }
    }

    fn note_dependants(&mut self, record: &Record) -> Result<(), QueryError> {
        let header = &record.header;
        if !header.action.is_empty() {
            self.actions.insert(ActionRef::of(header));
        }
        if header.kind() == Kind::Command
            && let Some(Body::Command(command)) = self.view.details(record)?.0.body
            && !command.credential.is_empty()
        {
            self.credentials.insert(command.credential);
        }
        Ok(())
    }

    /// Erases a record's `parts`, or all of them, and leaves no copy.
    pub fn take(&mut self, record: &Record, parts: Option<&[usize]>) -> Result<(), QueryError> {
        let taken = self.count(record, parts)?;
        if taken.is_empty() {
            return Ok(());
        }
        let is_whole = parts.is_none() || taken.len() == record.header.commitments.len();
        let parts = if is_whole && is_erasable_whole(&record.header) {
            Vec::new()
        } else {
            taken.into_iter().map(|part| part as u32).collect()
        };
        let index = record.index;
        let named = &mut self.erasure.parts;
        let joins = |last: &&mut v1::ErasedParts| {
            let is_next = last.index + last.following + 1 == index;
            last.parts.is_empty() && parts.is_empty() && (is_next || self.may_bridge)
        };
        match named.last_mut().filter(joins) {
            Some(last) => last.following = index - last.index,
            None => named.push(v1::ErasedParts { index, parts, following: 0 }),
        }
        Ok(())
    }

    /// Erases a part, which is `salted`, and leaves a copy without `spans`.
    pub fn mask(
        &mut self,
        record: &Record,
        part: usize,
        salted: &[u8],
        spans: &[Span],
    ) -> Result<(), QueryError> {
        let is_readable = part > 0 || Details::from_salted(salted).is_ok();
        if record.header.is_governance() || salted.len() > MASKED_BYTES_MAX || !is_readable {
            return self.take(record, Some(&[part]));
        }
        if !self.count(record, Some(&[part]))?.is_empty() {
            let spans = mask::seal(salted, spans);
            let mask = v1::Mask { index: record.index, part: part as u32, spans };
            self.masked.push(Masked { mask, bytes: salted.len() });
        }
        Ok(())
    }

    /// Notes the digests of those texts of a part that are `erased`.
    pub fn note_digests(&mut self, part: usize, salted: &[u8], erased: impl Fn(&[u8]) -> bool) {
        if part > 0 {
            self.digests.extend(needle::digests(salted.get(SALT_BYTES..).unwrap_or_default()));
            return;
        }
        let details = Details::from_salted(salted).unwrap_or_default();
        for (_, text) in fields(&details) {
            if !text.is_empty() && erased(text.as_bytes()) {
                self.digests.extend(needle::digests(text.as_bytes()));
            }
        }
    }

    /// Whether any attachment of the record is taken.
    pub fn takes_attachment_of(&self, record: &Record) -> bool {
        self.taken.get(&record.index).is_some_and(|taken| taken.iter().any(|part| *part > 0))
    }

    /// Names what is selected of the torn writes, unless a hold may cover it.
    pub fn settle_torn_writes(&mut self) {
        // Whose records a torn write holds cannot be told, so any hold keeps all of it.
        let is_held = self.view.governance().holds().next().is_some();
        for write in &self.torn_writes {
            match write.erased() {
                Some(_) if is_held => write.remnant(Obstacle::Hold).add_to(&mut self.plan.stays),
                Some(erased) => self.erasure.torn_writes.push(erased),
                None => {}
            }
            if write.is_in_doubt() {
                write.remnant(Obstacle::TornWrite).add_to(&mut self.plan.stays);
            }
        }
    }
}
