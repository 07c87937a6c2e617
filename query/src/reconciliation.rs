//! What a restored ledger takes from a later copy of the history that it lost.
//!
//! The two states of governance are compared, and no record is replayed. So nothing is taken twice,
//! and what an admin has decided since the loss stays.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use deedbook_proto::{
    KeyId, Word, hash,
    stream::Draft,
    v1::{self, Kind, Outcome, Role, details, governance::Body},
};

use crate::{
    engine::{snapshot::Snapshot, view::View},
    error::QueryError,
    findings::Checker,
    gate::RULES_VERSION,
    model::{
        action::ActionRef,
        governance::{Decided, Denial, Governance, Key},
        index::Tags,
        level::Level,
        record::Record,
        scan::Scan,
        scope::Scope,
    },
    text::counted,
};

/// How many records one erasure names, which keeps its header small.
const RECORDS_PER_ERASURE: usize = 1000;

/// The records that reconcile a ledger, in the order in which they must be stored.
#[derive(Default)]
#[non_exhaustive]
pub struct Plan {
    /// The records to sign.
    pub drafts: Vec<Draft>,
    /// Records with no content, for the imported events that the lost history had erased and the
    /// ledger lacks. They keep an import from storing those again. An importer's key must sign them
    /// first, and a plan that is made after that erases them.
    pub stand_ins: Vec<Draft>,
    /// What the records take from the later copy, a line for each.
    pub taken: Vec<String>,
    /// What the admin's key cannot put back, a line for each.
    pub left: Vec<String>,
    /// Whether the ledger stays unreconciled, as the copy hides some of the lost history.
    pub is_partial: bool,
}

/// A verified copy of the lost history.
#[derive(Clone, Copy)]
pub struct Later<'a> {
    /// Its records.
    pub snapshot: &'a dyn Snapshot,
    /// How many of them the ledger has too.
    pub shared_size: u64,
}

impl Plan {
    /// Works out what `admin` must sign to take the decisions of `later`, and to end the doubt.
    pub fn make(
        ledger: &dyn Snapshot,
        later: Option<Later>,
        admin: KeyId,
        now: i64,
    ) -> Result<Self, QueryError> {
        let ours = View::new(ledger, &Scope::All);
        let mut planner =
            Planner { state: ledger.governance().clone(), ours, admin, now, plan: Self::default() };
        if let Some(later) = later {
            planner.take_all(later)?;
        }
        let loss = ledger.governance().unreconciled();
        // What an excerpt hides may be an erasure, whose content an import would then bring back.
        planner.plan.is_partial = loss.is_some() && later.is_some_and(|later| later.is_excerpt());
        if let Some(loss) = loss.filter(|_| !planner.plan.is_partial) {
            let later_size = later.map_or(0, |later| later.snapshot.size());
            let reconciliation = v1::Reconciliation { succession: loss.index, later_size };
            planner.plan.drafts.push(Draft::governance(Body::Reconciliation(reconciliation), ""));
        }
        // Last, as the key signs nothing after this.
        if let Some(later) = later {
            planner.retire_admin(later);
        }
        Ok(planner.plan)
    }
}

/// The lost records that the lost history had erased one by one.
#[derive(Default)]
struct ErasedAndLost {
    /// The headers of the imported ones, by their sources.
    events: BTreeMap<Vec<u8>, v1::Header>,
    /// The erasures that took any other, which no source identifies.
    erasures_of_others: BTreeSet<u64>,
}

/// A record that holds an event's place, with its ids and outcome. What it cited is lost.
fn stand_in(lost: v1::Header) -> Draft {
    let mut header = v1::Header {
        seen: 0,
        proposal: Default::default(),
        approvals: Vec::new(),
        context: Vec::new(),
        commitments: Vec::new(),
        ..lost
    };
    header.flags &= !(v1::Flag::Last as u64);
    let note = "its content was erased in a lost history".into();
    Draft { header, details: v1::Details { note, ..Default::default() }, attachments: Vec::new() }
}

impl Later<'_> {
    fn erasures(&self) -> impl Iterator<Item = &Decided<v1::Erasure>> {
        self.governance().erasures().filter(|erasure| self.is_lost(erasure.index))
    }

    fn erased_and_lost(&self) -> Result<ErasedAndLost, QueryError> {
        let view = View::new(self.snapshot, &Scope::All);
        let mut found = ErasedAndLost::default();
        for erasure in self.erasures() {
            // The erasure of a run is made again as it is, and covers what comes back.
            let body = v1::Erasure { parts: erasure.body.parts.clone(), ..Default::default() };
            let by_index = Decided { index: erasure.index, time: erasure.time, body };
            by_index.visit(&|scan, visit| self.snapshot.scan(scan, visit), &mut |record, _| {
                let header = &record.header;
                if !self.is_lost(record.index) || header.copy_of().is_some() {
                    return Ok(());
                }
                let is_importers =
                    view.signer(record).is_some_and(|key| key.role() == Role::Importer);
                if is_importers && !header.source.is_empty() {
                    found.events.insert(header.source.to_vec(), header.clone());
                } else {
                    found.erasures_of_others.insert(erasure.index);
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    fn governance(&self) -> &Governance {
        self.snapshot.governance()
    }

    fn is_lost(&self, index: u64) -> bool {
        index >= self.shared_size
    }

    /// An excerpt restates keys and policies for its own agents, so those are not as they were.
    fn is_excerpt(&self) -> bool {
        self.snapshot.withheld().is_some_and(|withheld| withheld.is_excerpt)
    }

    /// The keys that an admin enrolled in the lost history, and that were in force at its end.
    fn new_keys(&self) -> impl Iterator<Item = &Key> {
        let is_by_admin = |key: &Key| {
            let enroller = key.enrolled_by().and_then(|id| self.governance().key(id));
            enroller.is_some_and(|enroller| enroller.role() == Role::Admin)
        };
        self.governance().keys().filter(move |key| {
            self.is_lost(key.enrolled_at())
                && key.revoked_at().is_none()
                && !key.enrolment().local
                && is_by_admin(key)
                && !self.is_excerpt()
        })
    }

    /// An erasure of the lost history, as far as it names records that the ledger has.
    fn shared_part_of(&self, erasure: &v1::Erasure) -> v1::Erasure {
        let shared = erasure.parts.iter().filter(|erased| !self.is_lost(erased.index));
        let cut_short = |erased: &v1::ErasedParts| v1::ErasedParts {
            following: erased.following.min(self.shared_size - erased.index - 1),
            ..erased.clone()
        };
        let of_shared = |findings: &[v1::KeptFinding]| {
            let mut findings = findings.to_vec();
            findings.retain(|finding| !self.is_lost(finding.about));
            for finding in &mut findings {
                finding.indexes.retain(|index| !self.is_lost(*index));
            }
            findings
        };
        v1::Erasure {
            parts: shared.map(cut_short).collect(),
            runs: erasure.runs.clone(),
            selector: erasure.selector.clone(),
            findings: of_shared(&erasure.findings),
            unfounded: of_shared(&erasure.unfounded),
            // With no masks, a part goes whole: the words to leave out are no longer known.
            ..v1::Erasure::default()
        }
    }
}

struct Planner<'a> {
    ours: View<'a>,
    /// The ledger's governance as it will be after the drafts so far.
    state: Governance,
    admin: KeyId,
    now: i64,
    plan: Plan,
}

impl Planner<'_> {
    fn take_all(&mut self, later: Later) -> Result<(), QueryError> {
        self.take_keys(later);
        self.take_token_revocations(later);
        self.take_freezes(later);
        self.take_demotions(later)?;
        self.take_settings(later)?;
        self.take_erasures_and_holds(later)?;
        self.list_denials_and_incidents(later)?;
        if later.is_excerpt() {
            self.plan.left.push("all that this excerpt does not show of other agents".into());
        }
        Ok(())
    }

    fn take(&mut self, what: String, body: Body) {
        self.take_draft(what, Draft::governance(body, ""));
    }

    /// Adds a record to the plan, or lists it as left if the ledger would refuse it.
    fn take_draft(&mut self, what: String, draft: Draft) {
        if let Err(denial) = self.try_take(&what, draft) {
            self.plan.left.push(format!("{what}: {denial}"));
        }
    }

    fn try_take(&mut self, what: &str, mut draft: Draft) -> Result<(), Denial> {
        draft.details.note = "taken from a later copy of the lost history".into();
        // As it will be signed: a commitment shows the fold that it states a reason.
        let signed = v1::Header {
            key: self.admin.to_bytes(),
            commitments: vec![hash::ZERO.to_vec().into()],
            ..draft.header.clone()
        };
        let index = self.ours.size() + self.plan.drafts.len() as u64;
        self.state = self.state.after(index, &signed, self.now)?;
        self.plan.drafts.push(draft);
        self.plan.taken.push(what.to_owned());
        Ok(())
    }

    fn take_keys(&mut self, later: Later) {
        let mut keys: Vec<&Key> = later.governance().keys().collect();
        keys.sort_by_key(|key| key.enrolled_at());
        for key in keys {
            if key.id() != self.admin {
                self.take_revocation(later, key);
            }
        }
        let mut new_keys: Vec<&Key> = later.new_keys().collect();
        new_keys.sort_by_key(|key| key.enrolled_at());
        for key in new_keys {
            if !self.is_admins_successor(key) {
                self.take_enrolment(key, None);
            }
        }
    }

    fn is_admins_successor(&self, key: &Key) -> bool {
        self.state.key(self.admin).is_some_and(|admin| admin.name() == key.name())
    }

    fn retire_admin(&mut self, later: Later) {
        let Some(admin) = later.governance().key(self.admin) else { return };
        if let Some(successor) = later.new_keys().find(|key| self.is_admins_successor(key)) {
            self.take_enrolment(successor, Some(self.admin));
        }
        self.take_revocation(later, admin);
    }

    fn take_enrolment(&mut self, key: &Key, replaces: Option<KeyId>) {
        if self.state.key(key.id()).is_none() {
            let replaces = replaces.map(|id| id.to_bytes()).unwrap_or_default();
            let enrolment = v1::Enrolment { replaces, ..key.enrolment().clone() };
            self.take(format!("the new key `{}`", key.name()), Body::Enrolment(enrolment));
        }
    }

    fn take_revocation(&mut self, later: Later, theirs: &Key) {
        let Some(ours) = self.state.key(theirs.id()) else { return };
        let name = theirs.name();
        let key = theirs.id().to_bytes();
        // Indexes past the shared ones mean other records here, and all of those are in doubt.
        let doubted_from = theirs.compromised_from().map(|from| from.min(later.shared_size));
        if let Some(from_index) = doubted_from.filter(|from| !ours.is_compromised_at(*from)) {
            let body = Body::Compromise(v1::Compromise { key, from_index });
            self.take(format!("the compromise of the key `{name}`"), body);
        } else if theirs.revoked_at().is_some() && ours.revoked_at().is_none() {
            let body = Body::Revocation(v1::Revocation { key });
            self.take(format!("the revocation of the key `{name}`"), body);
        }
    }

    fn take_token_revocations(&mut self, later: Later) {
        let mut revoked: Vec<_> = later.governance().tokens().filter(|it| it.revoked).collect();
        revoked.sort_by_key(|token| token.issued_at);
        for token in revoked {
            let v1::Token { name, digest, .. } = &token.grant;
            if self.state.tokens().any(|ours| ours.grant.digest == *digest && !ours.revoked) {
                let body = Body::TokenRevocation(v1::TokenRevocation { digest: digest.clone() });
                self.take(format!("the revocation of the token `{name}`"), body);
            }
        }
    }

    fn take_freezes(&mut self, later: Later) {
        let end = |freeze: &v1::Freeze| if freeze.until == 0 { i64::MAX } else { freeze.until };
        for theirs in later.governance().controls().freezes(u64::MAX, self.now) {
            let in_force = self.state.controls().freezes(u64::MAX, self.now);
            let is_covered = (in_force.iter())
                .any(|ours| ours.scope() == theirs.scope() && end(&ours.body) >= end(&theirs.body));
            if later.is_lost(theirs.index) && !is_covered {
                let what = format!("the freeze of its record {}", theirs.index);
                self.take(what, Body::Freeze(theirs.body.clone()));
            }
        }
    }

    fn take_demotions(&mut self, later: Later) -> Result<(), QueryError> {
        let controls = later.governance().controls();
        let mut remits: Vec<_> = controls.remits().collect();
        remits.sort();
        let Some(checkpoint) = self.ours.checkpoint() else { return Ok(()) };
        for remit in remits {
            let Some(theirs) = controls.level(remit, u64::MAX) else { continue };
            let checker = Checker::new(&self.ours, self.now);
            let terms = checker.terms(remit, self.ours.size())?;
            let level = terms.level.unwrap_or(Level::Observe);
            let has_changed_since = terms.level_set.is_some_and(|set| later.is_lost(set.index));
            if theirs.to >= level || has_changed_since {
                continue;
            }
            let change = v1::LevelChange {
                from: v1::Level::from(level).into(),
                to: v1::Level::from(theirs.to).into(),
                checkpoint_size: checkpoint.claim().size,
                checkpoint_root: checkpoint.claim().root.to_vec().into(),
                policy_index: terms.policy_index.unwrap_or(0),
                as_of: self.now,
                rules_version: RULES_VERSION,
                ..v1::LevelChange::default()
            };
            let mut draft = Draft::governance(Body::Level(change), "");
            remit.label(&mut draft.header);
            draft.header.model_epoch.clone_from(&theirs.model_epoch);
            let what = format!("the demotion of `{}` to {}", remit.agent, theirs.to.word());
            self.take_draft(what, draft);
        }
        Ok(())
    }

    /// Takes the last policy and retention, unless an admin has set one since the loss.
    fn take_settings(&mut self, later: Later) -> Result<(), QueryError> {
        let has_new_policy = |governance: &Governance| {
            let policy = governance.controls().policy(u64::MAX);
            policy.map(|set| set.index).filter(|index| later.is_lost(*index))
        };
        if let Some(index) = has_new_policy(later.governance())
            && has_new_policy(&self.state).is_none()
        {
            let what = format!("the policy of its record {index}");
            if later.is_excerpt() {
                self.plan.left.push(what);
            } else {
                let toml = View::new(later.snapshot, &Scope::All).policy_text(index)?;
                let mut draft = Draft::governance(Body::Policy(v1::Policy {}), "");
                draft.details.body = Some(details::Body::Policy(v1::PolicyDetails { toml }));
                self.take_draft(what, draft);
            }
        }
        let has_new_retention = |governance: &Governance| {
            governance.retention_set().is_some_and(|set| later.is_lost(set.index))
        };
        if has_new_retention(later.governance()) && !has_new_retention(&self.state) {
            self.take("the retention".into(), Body::Retention(later.governance().retention()));
        }
        Ok(())
    }

    /// Releases come first and new holds last, as each erasure passed the holds of its own day.
    fn take_erasures_and_holds(&mut self, later: Later) -> Result<(), QueryError> {
        let theirs = later.governance();
        let holds: Vec<_> = self.state.holds().cloned().collect();
        for hold in holds {
            let is_released = theirs.holds().all(|kept| kept.index != hold.index);
            if is_released && !later.is_lost(hold.index) && !later.is_excerpt() {
                let what = format!("the release of the hold `{}`", hold.body.name);
                self.take(what, Body::Hold(v1::Hold { held: false, ..hold.body }));
            }
        }
        let ErasedAndLost { events, erasures_of_others } = later.erased_and_lost()?;
        for erasure in later.erasures() {
            let what = format!("the erasure of its record {}", erasure.index);
            let shared = later.shared_part_of(&erasure.body);
            let may_hide_some = later.is_excerpt() && shared.parts != erasure.body.parts;
            if may_hide_some || erasures_of_others.contains(&erasure.index) {
                self.plan.left.push(format!(
                    "{what}, as far as it took records that are lost: erase those again if they come back from a transcript or a spool"
                ));
            }
            let is_empty =
                shared == v1::Erasure { selector: shared.selector.clone(), ..Default::default() };
            if !is_empty && self.state.erasures().all(|ours| ours.body != shared) {
                self.take_erasure(&what, shared)?;
            }
        }
        self.take_masked_copies(later)?;
        self.take_erased_events(events)?;
        for hold in theirs.holds().filter(|hold| later.is_lost(hold.index)) {
            if self.state.holds().all(|ours| ours.body != hold.body) {
                self.take(format!("the hold `{}`", hold.body.name), Body::Hold(hold.body.clone()));
            }
        }
        Ok(())
    }

    /// Fails if the ledger would refuse the erasure, as to go on would show its content again.
    fn take_erasure(&mut self, what: &str, erasure: v1::Erasure) -> Result<(), QueryError> {
        let taken = self.try_take(what, Draft::governance(Body::Erasure(erasure), ""));
        taken.map_err(|denial| {
            QueryError::BadQuery(format!("{what} cannot be made again: {denial}"))
        })
    }

    /// Erases each of these events that has come back since the loss, and holds the place of the rest.
    fn take_erased_events(
        &mut self,
        events: BTreeMap<Vec<u8>, v1::Header>,
    ) -> Result<(), QueryError> {
        let mut returned = BTreeSet::new();
        let mut missing = Vec::new();
        for (source, lost) in events {
            let Some(record) = self.ours.imported(&source)? else {
                missing.push(lost);
                continue;
            };
            let mut holders = Vec::new();
            for part in 0..record.header.commitments.len() {
                holders.extend(self.ours.copies(&record, part)?);
            }
            holders.push(record);
            for Record { index, header, .. } in holders {
                let mut parts = 0..header.commitments.len();
                if parts.any(|part| !self.state.is_erased(index, &header, part)) {
                    returned.insert(index);
                }
            }
        }
        for some in Vec::from_iter(returned).chunks(RECORDS_PER_ERASURE) {
            let whole = |index: &u64| v1::ErasedParts { index: *index, ..Default::default() };
            let parts = some.iter().map(whole).collect();
            let erasure = v1::Erasure { parts, selector: "record".into(), ..Default::default() };
            let events = counted(some.len() as u64, "imported event");
            self.take_erasure(&format!("the erasure of {events}"), erasure)?;
        }
        if !missing.is_empty() {
            let events = counted(missing.len() as u64, "imported event");
            self.plan
                .taken
                .push(format!("the erasure of {events}, which no import will bring back"));
        }
        missing.sort_by_key(|header| (header.time, header.number));
        self.plan.stand_ins = missing.into_iter().map(stand_in).collect();
        Ok(())
    }

    /// Erases the masked copies that were made since the loss, of what the lost history had erased.
    fn take_masked_copies(&mut self, later: Later) -> Result<(), QueryError> {
        let was_erased = |record: &Record, part: usize| {
            let erasure = later.governance().erased_by(record.index, &record.header, part);
            !later.is_lost(record.index) && erasure.is_some_and(|index| later.is_lost(index))
        };
        let last_part = |copy: &Record| copy.header.commitments.len().saturating_sub(1);
        let since = self.ours.governance().erasures().filter(|it| later.is_lost(it.index));
        let mut copies = BTreeSet::new();
        for mask in since.flat_map(|erasure| &erasure.body.masks) {
            let Some(masked) = self.ours.record(mask.index)? else { continue };
            let (index, part) =
                masked.header.copy_of().map_or((mask.index, mask.part), |it| (it.index, it.part));
            let Some(original) = self.ours.record(index)? else { continue };
            if was_erased(&masked, mask.part as usize) {
                let mut left = self.ours.copies(&original, part as usize)?;
                left.retain(|it| !self.state.is_erased(it.index, &it.header, last_part(it)));
                copies.extend(left.iter().map(|copy| copy.index));
            }
        }
        for index in copies {
            let parts = vec![v1::ErasedParts { index, ..Default::default() }];
            let erasure = v1::Erasure { parts, selector: "record".into(), ..Default::default() };
            self.take_erasure(
                &format!("the erasure of the masked copy in record {index}"),
                erasure,
            )?;
        }
        Ok(())
    }

    /// Lists what only an approver's or a monitor's key can say again.
    fn list_denials_and_incidents(&mut self, later: Later) -> Result<(), QueryError> {
        let view = View::new(later.snapshot, &Scope::All);
        let tags = Tags::of(&[Kind::Approval, Kind::Incident]);
        let lost = Scan { tags, indexes: later.shared_size..u64::MAX, ..Scan::terms(&[]) };
        let mut incidents = 0;
        view.scan(lost, |record| {
            let header = &record.header;
            let is_imported = !header.source.is_empty();
            match (header.kind(), header.meaningful_outcome()) {
                (Kind::Approval, Outcome::Denied) if !is_imported => {
                    let denier = view.principal(&record);
                    let action = ActionRef::of(header);
                    self.plan.left.push(format!("the denial of {action} by `{denier}`"));
                }
                (Kind::Incident, Outcome::Opened) => incidents += 1,
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if incidents > 0 {
            self.plan.left.push(format!("the opening of {}", counted(incidents, "incident")));
        }
        Ok(())
    }
}
