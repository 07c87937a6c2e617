//! `impact`: what an action changed, who met those things afterwards, and what would undo it.

use std::{cmp::Reverse, collections::BTreeMap, ops::ControlFlow};

use deedbook_proto::{
    Word,
    v1::{Flag, Kind, Outcome, Verb, details::Body},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ActionRow, RecordRow, blind_spots, commands,
    copies::{self, FileCopy, Names},
};
use crate::{
    engine::{
        action::Action,
        completeness::Cause,
        filter::Filter,
        hidden,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        unrecorded::Cuts,
        view::View,
    },
    error::QueryError,
    model::{
        action::{ActionRef, Status},
        effect::Effect,
        governance::Grade,
        index::{Tags, Term},
        order::precedes,
        record::Record,
        scan::Scan,
        touches::{Basis, Manner, Touch, sweep},
    },
    text::non_empty,
    time,
    touch::{pattern::Selector, resource},
};

const AFFECTED_MAX: usize = 10_000;
/// How far back in a run a snapshot is looked for.
const COMMANDS_SEARCHED: usize = 1_000;

/// What an action changed and who met that afterwards, or who read a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Impact {
    /// The action that was asked about, unless a source was.
    pub action: Option<ActionRow>,
    /// The source that was asked about, unless an action was.
    pub source: Option<String>,
    /// What the action changed, or may have.
    pub changes: Vec<Change>,
    /// The latest snapshot from before the action.
    pub snapshot: Option<String>,
    /// The index of the command that names that snapshot.
    pub snapshot_index: Option<u64>,
    /// Restoring it also undoes the commands between that one and this action.
    pub snapshot_is_earlier: bool,
    /// Later readers and changers of what it changed, or the readers of the source.
    pub affected: Vec<Affected>,
}

/// Whether a change can be undone. It is `rolled-back` if a rollback has undone it, and `unknown`
/// if the records do not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a doc comment on a plain value changes the published schema")]
pub enum Undo {
    RolledBack,
    /// Restoring the snapshot would undo it.
    Snapshot,
    /// The ledger holds all that the file lost.
    Recorded,
    /// Its plan says that it can be undone.
    Reversible,
    /// Its plan says that it cannot, or it is a deletion or a request that no snapshot covers.
    Irreversible,
    Unknown,
}

/// One change that an action made, or may have made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// A normalised URI.
    pub resource: String,
    /// What was done to the resource, such as `delete`.
    pub verb: String,
    /// How that is known.
    pub basis: Basis,
    /// What came of it: `touched`, `maybe` or `unknown`.
    pub effect: Effect,
    /// False if the action, or this part of its script, is not known to have succeeded.
    pub certain: bool,
    /// Whether it can be undone.
    pub undo: Undo,
    /// What the ledger holds of the text that the file had, or the files below it.
    #[serde(default)]
    pub copies: Vec<FileCopy>,
}

/// An action that met a resource, or a run that was told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Affected {
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
    /// The action's id. It is null where a whole run was told something.
    pub action: Option<String>,
    /// The action's whole reference: `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// How that action ended.
    pub status: Option<Status>,
    /// The record's index.
    pub index: u64,
    /// When it met the resource.
    pub time: Timestamp,
    /// What was done to the resource, such as `delete`.
    pub verb: String,
    /// A normalised URI.
    pub resource: String,
    /// The start of what it ran, or was told.
    pub summary: Option<String>,
}

/// Whether a touch was more than a plan, and was not stopped. What failed halfway may count.
fn may_have_happened(action: &Action, manner: Manner) -> bool {
    action.summary.tally.effect(manner).is_possible()
}

/// Lists the snapshots of the action's sandbox from before it, the latest first, each with the index
/// of the command that names it.
fn snapshots(view: &View, action: &Action) -> Result<Vec<(String, u64)>, QueryError> {
    let details = |record: &Record| -> Result<_, QueryError> {
        Ok(match view.shown_details(record)?.0.body {
            Some(Body::Command(command)) => command,
            _ => Default::default(),
        })
    };
    let mut snapshots = Vec::new();
    let Some(first) = action.of_kind(Kind::Command).next() else { return Ok(snapshots) };
    let sandbox = details(first)?.sandbox;
    let terms = [Term::run(&first.header.run)];
    let tags = Tags::of(&[Kind::Command]);
    let indexes = 0..first.index + 1;
    let earlier = Scan { tags, indexes, newest_first: true, ..Scan::terms(&terms) };
    let is_of_run =
        |it: &Record| it.header.run == first.header.run && it.header.agent == first.header.agent;
    for record in view.collect(earlier, COMMANDS_SEARCHED, is_of_run)? {
        let command = details(&record)?;
        if command.sandbox == sandbox && !command.snapshot.is_empty() {
            snapshots.push((command.snapshot, record.index));
        }
    }
    Ok(snapshots)
}

/// Whether a snapshot of a sandbox holds a resource. It holds the sandbox's own files, and nothing
/// on another host.
fn is_in_snapshot(uri: &str) -> bool {
    ["file:///", "file://.", "file://~"].iter().any(|start| uri.starts_with(start))
}

/// What an action's rollbacks have undone.
#[derive(Default)]
struct Undone {
    named: Vec<Selector>,
    /// Whether one restored a snapshot from before the action.
    has_restored_snapshot: bool,
    /// Whether one succeeded that does not say what it undid.
    has_silent_rollback: bool,
}

impl Undone {
    fn read(view: &View, action: &Action, snapshots: &[(String, u64)]) -> Result<Self, QueryError> {
        let mut undone = Self::default();
        for rollback in action.of_kind(Kind::Rollback) {
            let has_run_again = action.of_kind(Kind::Command).any(|it| precedes(rollback, it));
            if rollback.header.meaningful_outcome() != Outcome::Succeeded || has_run_again {
                continue;
            }
            let named_before = undone.named.len();
            view.shown_touches(rollback, |uri, manner| {
                if !matches!(manner.verb(), Verb::Read | Verb::Execute | Verb::Connect) {
                    undone.named.push(Selector::new(uri.to_owned()));
                }
            })?;
            let snapshot = match view.shown_details(rollback)?.0.body {
                Some(Body::Rollback(details)) => details.snapshot,
                _ => String::new(),
            };
            // Another snapshot than those that the run names may be from after the change.
            let is_earlier = snapshots.iter().any(|(name, _)| *name == snapshot)
                || (snapshots.is_empty() && !snapshot.is_empty());
            undone.has_restored_snapshot |= is_earlier;
            undone.has_silent_rollback |= !is_earlier && undone.named.len() == named_before;
        }
        Ok(undone)
    }

    fn covers(&self, uri: &str) -> bool {
        (self.has_restored_snapshot && is_in_snapshot(uri))
            || self.named.iter().any(|selector| selector.matches(uri))
    }
}

/// Lists what the action changed or may have changed, each with its way back.
fn changes(
    view: &View,
    action: &Action,
    undone: &Undone,
    snapshot: Option<&(String, u64)>,
) -> Result<Vec<Change>, QueryError> {
    let plan_says =
        |flag| action.of_kind(Kind::Proposal).next_back().is_some_and(|it| it.header.has(flag));
    let undo = |uri: &str, verb| match verb {
        Verb::Connect => Undo::Irreversible,
        _ if undone.covers(uri) => Undo::RolledBack,
        _ if snapshot.is_some() && is_in_snapshot(uri) => Undo::Snapshot,
        _ if plan_says(Flag::Irreversible) => Undo::Irreversible,
        _ if plan_says(Flag::Reversible) => Undo::Reversible,
        Verb::Delete => Undo::Irreversible,
        _ => Undo::Unknown,
    };
    // For each resource and verb: its effect, and by which basis.
    let mut found: BTreeMap<(String, Verb), (Effect, Reverse<Basis>)> = BTreeMap::new();
    let mut add = |uri: &str, manner: Manner| {
        if may_have_happened(action, manner) {
            let known = (action.summary.tally.effect(manner), Reverse(manner.basis()));
            let best = found.entry((uri.to_owned(), manner.verb())).or_insert(known);
            *best = known.max(*best);
        }
    };
    for record in action.records.iter().filter(|it| it.header.kind() != Kind::Rollback) {
        view.shown_touches(record, |uri, manner| {
            let is_sent = record.header.kind() == Kind::Egress && manner.verb() == Verb::Connect;
            if manner.is_change() || is_sent {
                add(uri, manner);
            }
        })?;
    }
    for (_, Touch { resource, manner }) in commands::reported(view, action)? {
        if manner.is_change() {
            add(&resource, manner);
        }
    }
    let changes = found.into_iter().map(|((resource, verb), (effect, Reverse(basis)))| Change {
        undo: undo(&resource, verb),
        resource,
        verb: verb.word().into(),
        basis,
        effect,
        certain: effect == Effect::Touched,
        copies: Vec::new(),
    });
    Ok(changes.collect())
}

/// Adds to each deletion or update of files what the ledger holds of their earlier text.
fn add_copies(view: &View, action: &Action, changes: &mut [Change]) -> Result<(), QueryError> {
    // Where a program names what it removed from a folder, the folder's other files lost nothing.
    let is_removal = |it: &&Change| it.verb == Verb::Delete.word() && it.basis == Basis::Observed;
    let removed: Vec<String> =
        changes.iter().filter(is_removal).map(|it| it.resource.clone()).collect();
    let is_loss = |change: &&mut Change| {
        let is_explained = change.basis == Basis::Inferred
            && removed
                .iter()
                .any(|it| *it != change.resource && resource::is_within(it, &change.resource));
        !is_explained && change.resource.starts_with("file:") && change.verb != Verb::Create.word()
    };
    let losses: Vec<&mut Change> = changes.iter_mut().filter(is_loss).collect();
    let lost: Vec<Names> = losses.iter().map(|change| Names::of(&change.resource)).collect();
    let copies = copies::find(view, action, &lost)?;
    for (change, names) in losses.into_iter().zip(&lost) {
        change.copies = copies.iter().filter(|it| names.cover(&it.resource)).cloned().collect();
        let is_all = |it: &FileCopy| it.resource == change.resource && it.whole && it.current;
        if change.copies.iter().any(is_all)
            && matches!(change.undo, Undo::Irreversible | Undo::Unknown)
        {
            change.undo = Undo::Recorded;
        }
    }
    Ok(())
}

/// Gathers those who met some resources, each action once.
struct Search<'a> {
    view: &'a View<'a>,
    filter: &'a Filter,
    /// The action asked about. Without one, only readers are wanted.
    origin: Option<&'a Action>,
    found: BTreeMap<u64, Affected>,
}

impl Search<'_> {
    fn is_later(&self, record: &Record) -> bool {
        let Some(lead) = self.origin.and_then(Action::lead) else { return true };
        // An import arrives long after the fact, so only its time places it.
        if [lead, record].iter().any(|it| self.view.grade(it) == Grade::Imported) {
            (record.time(), record.index) > (lead.time(), lead.index)
        } else {
            record.index > lead.index
        }
    }

    fn flow(&self) -> ControlFlow<()> {
        if self.found.len() > AFFECTED_MAX {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn add(&mut self, record: &Record, verb: Verb, resource: String) -> Result<(), QueryError> {
        let ids = ActionRef::of(&record.header);
        let is_origin = self.origin.is_some_and(|origin| origin.reference == ids);
        if is_origin || !self.is_later(record) || !self.filter.passes_record(record) {
            return Ok(());
        }
        let RecordRow { agent, run, action, reference, mut summary, .. } =
            RecordRow::of(self.view, record)?;
        let mut index = record.index;
        let mut status = None;
        if action.is_some() {
            let row = ActionRow::of(self.view, &Action::load(self.view, ids)?)?;
            index = row.index;
            status = Some(row.status);
            summary = row.summary;
        }
        let time = time::timestamp(record.time());
        let verb = verb.word().to_owned();
        let met = Affected {
            agent,
            run,
            action,
            reference,
            status,
            index,
            time,
            verb,
            resource,
            summary,
        };
        self.found.entry(index).or_insert(met);
        Ok(())
    }

    fn add_touching(
        &mut self,
        action: &Action,
        is_wanted: impl Fn(&str, Manner) -> bool,
    ) -> Result<(), QueryError> {
        for record in &action.records {
            let mut met = None;
            self.view.shown_touches(record, |uri, manner| {
                if is_wanted(uri, manner) && may_have_happened(action, manner) {
                    met = met.take().max(Some((manner.is_change(), manner.verb(), uri.to_owned())));
                }
            })?;
            if let Some((_, verb, uri)) = met {
                self.add(record, verb, uri)?;
            }
        }
        Ok(())
    }

    fn look_for(&mut self, uri: &str) -> Result<(), QueryError> {
        let view = self.view;
        let selector = Selector::new(uri.to_owned());
        let wants_all = self.origin.is_some();
        Filter::touching(selector.clone()).walk(view, 0, |_, action| {
            self.add_touching(&action, |uri, manner| {
                selector.matches(uri) && (wants_all || !manner.is_change())
            })?;
            Ok(self.flow())
        })?;
        view.scan(Scan::terms(&[Term::told_by(uri)]), |record| {
            let details = view.shown_details(&record)?.0;
            if matches!(&details.body, Some(Body::Context(it)) if resource::normalise(&it.source, &details.cwd) == uri) {
                self.add(&record, Verb::Read, uri.to_owned())?;
            }
            Ok(self.flow())
        })?;
        for above in resource::ancestors(uri).filter(|above| wants_all && *above != uri) {
            view.scan(Scan::terms(&[Term::swept(above)]), |record| {
                let action = Action::load(view, ActionRef::of(&record.header))?;
                self.add_touching(&action, |named, manner| {
                    sweep(named, manner) == Some(above)
                        && Selector::new(named.to_owned()).matches(uri)
                })?;
                Ok(self.flow())
            })?;
        }
        Ok(())
    }
}

impl Question for Impact {
    const NAME: &'static str = "impact";
    const SUMMARY: &'static str = "What an action changed, or who read a source";
    const CUTS: Cuts = Cuts::OfCommands;
    const PARAMETERS: Parameters =
        Parameters::FILTERS.with(&[Parameter::Reference, Parameter::Source]);

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let source =
            query.source.as_deref().and_then(non_empty).map(|it| resource::normalise(&it, ""));
        let origin = match (&source, &query.reference) {
            (Some(_), Some(_)) => {
                return Err(QueryError::BadQuery("give a ref or a source, not both".into()));
            }
            (Some(_), None) => None,
            (None, _) => Some(page.action(query)?),
        };
        let view = &page.view;
        let mut action = None;
        let mut changed = Vec::new();
        let mut restorable = None;
        let mut filter = page.filter.clone();
        if let Some(origin) = &origin {
            let snapshots = snapshots(view, origin)?;
            let undone = Undone::read(view, origin, &snapshots)?;
            if undone.has_silent_rollback {
                let message = "a rollback succeeded that names no resource and no earlier \
                               snapshot, so nothing counts as undone by it";
                page.completeness.add(Cause::Unchecked, message);
            }
            restorable = snapshots.into_iter().next();
            action = Some(ActionRow::of(view, origin)?);
            changed = changes(view, origin, &undone, restorable.as_ref())?;
            add_copies(view, origin, &mut changed)?;
            // The agent and the run served to find the action, and its effects reach every agent.
            filter.agent = None;
            filter.run = None;
        }
        let mut search =
            Search { view, filter: &filter, origin: origin.as_ref(), found: BTreeMap::new() };
        let stored = changed.iter().filter(|change| change.verb != Verb::Connect.word());
        for uri in source.iter().chain(stored.map(|change| &change.resource)) {
            search.look_for(uri)?;
        }
        let mut affected: Vec<Affected> = search.found.into_values().collect();
        let completeness = &mut page.completeness;
        if affected.len() > AFFECTED_MAX {
            affected.truncate(AFFECTED_MAX);
            let message = format!(
                "only {AFFECTED_MAX} of those affected are listed; narrow the time, or ask `who`"
            );
            completeness.add(Cause::Limit, message);
        }
        if action.as_ref().is_some_and(|action| action.opaque) {
            completeness
                .add(Cause::OpaqueCommand, "its command is opaque, so it may have changed more");
        }
        if let Some(origin) = &origin {
            completeness.extend(hidden::from_action(view, origin)?);
        }
        let after =
            action.as_ref().filter(|it| it.grade != Grade::Imported).map_or(0, |it| it.index + 1);
        let later = filter.since_index(after);
        let followed = source.iter().chain(changed.iter().map(|change| &change.resource));
        let followed: Vec<Selector> = followed.cloned().map(Selector::new).collect();
        completeness.extend(hidden::from_readers(view, &later, &followed)?);
        completeness.extend(blind_spots::opaque_among(view, &later)?);
        if !view.scope().is_all() {
            let message = "only the agents that you may read about are listed";
            completeness.add(Cause::AbsentRecords, message);
        }
        let (snapshot, snapshot_index) = restorable.unzip();
        let is_own = |index| origin.iter().flat_map(|it| &it.records).any(|it| it.index == index);
        let snapshot_is_earlier = snapshot_index.is_some_and(|index| !is_own(index));

        let impact = Self {
            action,
            source,
            changes: changed,
            snapshot,
            snapshot_index,
            snapshot_is_earlier,
            affected,
        };
        Ok(page.finish(vec![impact], None))
    }
}
