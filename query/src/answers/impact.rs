//! `impact`: what an action changed, who met those things afterwards, and what would undo it.

use std::{collections::BTreeMap, ops::ControlFlow};

use deedbook_proto::{
    Word,
    v1::{Flag, Kind, Outcome, Verb, details::Body},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ActionRow, RecordRow, blind_spots};
use crate::{
    engine::{
        action::Action,
        filter::Filter,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::View,
    },
    error::QueryError,
    model::{
        action::Status,
        governance::Grade,
        index::{Basis, Condition, Manner, Tags, Term, sweep},
        record::Record,
        scan::Scan,
    },
    text::non_empty,
    time,
    touch::{pattern::Selector, resource},
};

const AFFECTED_MAX: usize = 10_000;
/// How far back in a run a snapshot is looked for.
const COMMANDS_SEARCHED: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Impact {
    /// One of these two is what was asked about.
    pub action: Option<ActionRow>,
    pub source: Option<String>,
    pub changes: Vec<Change>,
    /// The latest snapshot from before the action, and the command that names it.
    pub snapshot: Option<String>,
    pub snapshot_index: Option<u64>,
    /// Restoring it also undoes the commands between that one and this action.
    pub snapshot_is_earlier: bool,
    /// Later readers and changers of what it changed, or the readers of the source.
    pub affected: Vec<Affected>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Undo {
    RolledBack,
    /// Restoring the snapshot would undo it.
    Snapshot,
    /// Its plan says that it can be undone.
    Reversible,
    /// Its plan says that it cannot, or it is a deletion or a request that no snapshot covers.
    Irreversible,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    pub resource: String,
    pub verb: String,
    pub basis: Basis,
    /// False if the action, or this part of its script, is not known to have succeeded.
    pub certain: bool,
    pub undo: Undo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Affected {
    pub agent: String,
    pub run: String,
    /// These three are None where a whole run was told something.
    pub action: Option<String>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub status: Option<Status>,
    pub index: u64,
    pub time: Timestamp,
    pub verb: String,
    pub resource: String,
    pub summary: Option<String>,
}

/// Whether a touch was more than a plan, and was not stopped. What failed halfway may count.
fn may_have_happened(action: &Action, manner: Manner) -> bool {
    let tally = &action.summary.tally;
    manner.basis() != Basis::Declared
        && (tally.carried_out(manner)
            || tally.may_have_done_before_failing(manner)
            || (manner.condition() != Condition::Tried
                && tally.status() != Status::Denied
                && !tally.was_dry_run()))
}

fn snapshot(view: &View, action: &Action) -> Result<Option<(String, u64)>, QueryError> {
    let details = |record: &Record| -> Result<_, QueryError> {
        Ok(match view.details(record)?.0.body {
            Some(Body::Command(command)) => command,
            _ => Default::default(),
        })
    };
    let Some(first) = action.of_kind(Kind::Command).next() else { return Ok(None) };
    let (sandbox, terms) = (details(first)?.sandbox, [Term::run(&first.header.run)]);
    let (tags, indexes) = (Tags::of(&[Kind::Command]), 0..first.index + 1);
    let earlier = Scan { tags, indexes, newest_first: true, ..Scan::terms(&terms) };
    let is_of_run =
        |it: &Record| it.header.run == first.header.run && it.header.agent == first.header.agent;
    for record in view.collect(earlier, COMMANDS_SEARCHED, is_of_run)? {
        let command = details(&record)?;
        if command.sandbox == sandbox && !command.snapshot.is_empty() {
            return Ok(Some((command.snapshot, record.index)));
        }
    }
    Ok(None)
}

fn changes(view: &View, action: &Action, has_snapshot: bool) -> Result<Vec<Change>, QueryError> {
    let plan_says =
        |flag| action.of_kind(Kind::Proposal).next_back().is_some_and(|it| it.header.has(flag));
    let (mut restored, mut undoes_files, mut undoes_all) = (Vec::new(), false, false);
    for rollback in action.of_kind(Kind::Rollback) {
        if rollback.header.meaningful_outcome() == Outcome::Succeeded {
            let before = restored.len();
            view.touches(rollback, |uri, _| restored.push(Selector::new(uri.to_owned())))?;
            let to_snapshot = matches!(view.details(rollback)?.0.body, Some(Body::Rollback(it)) if !it.snapshot.is_empty());
            undoes_files |= to_snapshot;
            undoes_all |= !to_snapshot && restored.len() == before;
        }
    }
    // A snapshot holds a sandbox's files, and nothing that left it.
    let undo = |uri: &str, verb| match (uri.starts_with("file:"), verb) {
        (_, Verb::Connect) => Undo::Irreversible,
        (is_file, _) if undoes_all || (undoes_files && is_file) => Undo::RolledBack,
        _ if restored.iter().any(|it| it.matches(uri)) => Undo::RolledBack,
        (true, _) if has_snapshot => Undo::Snapshot,
        _ if plan_says(Flag::Irreversible) => Undo::Irreversible,
        _ if plan_says(Flag::Reversible) => Undo::Reversible,
        (_, Verb::Delete) => Undo::Irreversible,
        _ => Undo::Unknown,
    };
    let mut found: BTreeMap<(String, Verb), (bool, std::cmp::Reverse<Basis>)> = BTreeMap::new();
    for record in action.records.iter().filter(|it| it.header.kind() != Kind::Rollback) {
        view.touches(record, |uri, manner| {
            let is_sent = record.header.kind() == Kind::Egress && manner.verb() == Verb::Connect;
            if (manner.is_change() || is_sent) && may_have_happened(action, manner) {
                let is_certain = action.summary.tally.carried_out(manner)
                    && manner.condition() != Condition::Perhaps;
                let known = (is_certain, std::cmp::Reverse(manner.basis()));
                let best = found.entry((uri.to_owned(), manner.verb())).or_insert(known);
                *best = known.max(*best);
            }
        })?;
    }
    let change = |((resource, verb), (certain, basis)): (
        (String, Verb),
        (bool, std::cmp::Reverse<Basis>),
    )| {
        Change {
            undo: undo(&resource, verb),
            resource,
            verb: verb.word().into(),
            basis: basis.0,
            certain,
        }
    };
    Ok(found.into_iter().map(change).collect())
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
        match [lead, record].iter().any(|it| self.view.grade(it) == Grade::Imported) {
            true => (record.time(), record.index) > (lead.time(), lead.index),
            false => record.index > lead.index,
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
        let ids = crate::model::action::ActionRef::of(&record.header);
        let is_origin = self.origin.is_some_and(|origin| origin.reference == ids);
        if is_origin || !self.is_later(record) || !self.filter.passes_record(record) {
            return Ok(());
        }
        let RecordRow { agent, run, action, reference, mut summary, .. } =
            RecordRow::of(self.view, record)?;
        let (mut index, mut status) = (record.index, None);
        if action.is_some() {
            let row = ActionRow::of(self.view, &Action::load(self.view, ids)?)?;
            (index, status, summary) = (row.index, Some(row.status), row.summary);
        }
        let (time, verb) = (time::timestamp(record.time()), verb.word().to_owned());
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
            self.view.touches(record, |uri, manner| {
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
        let (view, selector, wants_all) =
            (self.view, Selector::new(uri.to_owned()), self.origin.is_some());
        Filter::touching(selector.clone()).walk(view, 0, |_, action| {
            self.add_touching(&action, |uri, manner| {
                selector.matches(uri) && (wants_all || !manner.is_change())
            })?;
            Ok(self.flow())
        })?;
        view.scan(Scan::terms(&[Term::told_by(uri)]), |record| {
            let details = view.details(&record)?.0;
            if matches!(&details.body, Some(Body::Context(it)) if resource::normalise(&it.source, &details.cwd) == uri) {
                self.add(&record, Verb::Read, uri.to_owned())?;
            }
            Ok(self.flow())
        })?;
        for above in resource::ancestors(uri).filter(|above| wants_all && *above != uri) {
            view.scan(Scan::terms(&[Term::swept(above)]), |record| {
                let action =
                    Action::load(view, crate::model::action::ActionRef::of(&record.header))?;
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
        let (mut action, mut changed, mut restorable) = (None, Vec::new(), None);
        let mut filter = page.filter.clone();
        if let Some(origin) = &origin {
            restorable = snapshot(view, origin)?;
            (action, changed) =
                (Some(ActionRow::of(view, origin)?), changes(view, origin, restorable.is_some())?);
            // These two served to find the action, and its effects reach every agent.
            (filter.agent, filter.run) = (None, None);
        }
        let mut search =
            Search { view, filter: &filter, origin: origin.as_ref(), found: BTreeMap::new() };
        let stored = changed.iter().filter(|change| change.verb != Verb::Connect.word());
        for uri in source.iter().chain(stored.map(|change| &change.resource)) {
            search.look_for(uri)?;
        }
        let mut affected: Vec<Affected> = search.found.into_values().collect();
        let mut notes = Vec::new();
        if affected.len() > AFFECTED_MAX {
            affected.truncate(AFFECTED_MAX);
            notes.push(format!(
                "only {AFFECTED_MAX} of those affected are listed; narrow the time, or ask `who`"
            ));
        }
        if action.as_ref().is_some_and(|action| action.opaque) {
            notes.push("its command is opaque, so it may have changed more".into());
        }
        if origin.iter().flat_map(|it| &it.records).any(|record| view.is_erased(record, 0)) {
            notes.push("some of its content was erased, so it may have changed more".into());
        }
        let after =
            action.as_ref().filter(|it| it.grade != Grade::Imported).map_or(0, |it| it.index + 1);
        notes.extend(blind_spots::opaque_among(view, &filter.since_index(after))?);
        notes.extend(
            (!view.scope().is_empty())
                .then(|| "only the agents that you may read about are listed".into()),
        );
        let (snapshot, snapshot_index) = restorable.unzip();
        let is_own = |index| origin.iter().flat_map(|it| &it.records).any(|it| it.index == index);
        let snapshot_is_earlier = snapshot_index.is_some_and(|index| !is_own(index));
        page.notes = notes;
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
