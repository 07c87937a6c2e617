//! `actions` and `who`.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::{
    Word,
    v1::{Kind, details::Body},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{blind_spots, sweeps::Sweeps};
use crate::{
    engine::{
        action::Action,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::{Query, required},
        view::{ContentState, View},
    },
    error::QueryError,
    model::{
        action::Status,
        governance::Grade,
        index::{Basis, Condition, Manner, is_undated},
        record::Record,
        step,
    },
    text::{non_empty, shorten},
    time,
    touch::{pattern::Selector, resource},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ActionRow {
    #[serde(rename = "ref")]
    pub reference: String,
    pub agent: String,
    pub run: String,
    pub action: String,
    pub class: String,
    pub environment: String,
    /// The tool that was called, or the program that was run.
    pub tool: Option<String>,
    pub status: Status,
    /// The start of what ran, or else of what was proposed.
    pub summary: Option<String>,
    /// These two are of the record that stands for the action: its command, if it has one.
    pub time: Timestamp,
    pub index: u64,
    /// Its source gives it no time, so `time` is another from its file, or that of the import.
    pub undated: bool,
    /// The weaker of the grades behind `summary` and `status`.
    pub grade: Grade,
    /// Of the record behind `summary`.
    pub content: ContentState,
    /// A command could not be read in full, so it may have touched more than is listed.
    pub opaque: bool,
}

impl ActionRow {
    pub(crate) fn of(view: &View, action: &Action) -> Result<Self, QueryError> {
        let lead =
            action.lead().ok_or_else(|| QueryError::UnknownAction(action.reference.to_string()))?;
        let described = match lead.header.kind() {
            Kind::Command => lead,
            _ => action
                .of_kind(Kind::Command)
                .chain(action.of_kind(Kind::Proposal))
                .next()
                .unwrap_or(lead),
        };
        let (details, content) = view.details(described)?;
        let step = match &details.body {
            Some(Body::Command(command)) => command.step.as_ref(),
            Some(Body::Proposal(proposal)) => proposal.steps.first(),
            _ => None,
        };
        let mut opaque = false;
        for record in action.of_kind(Kind::Command).chain(action.of_kind(Kind::Context)) {
            opaque = opaque || view.is_opaque(record)?;
        }
        Ok(Self {
            opaque,
            reference: action.reference.to_string(),
            agent: action.reference.agent.clone(),
            run: action.reference.run.clone(),
            action: action.reference.action.clone(),
            class: action.summary.class().to_owned(),
            environment: action.summary.environment().to_owned(),
            tool: step
                .and_then(|step| non_empty(&step.tool).or_else(|| step.argv.first().cloned()))
                .map(shorten),
            status: action.summary.tally.status(),
            summary: step.map(|step| shorten(step::describe(step, &details))),
            time: time::timestamp(action.summary.time()),
            index: lead.index,
            undated: is_undated(&lead.header, Some(&details)),
            grade: action
                .summary
                .tally
                .deciding_grade()
                .into_iter()
                .fold(view.grade(described), Grade::min),
            content,
        })
    }
}

fn page_of<Row>(
    page: Page,
    mut row: impl FnMut(&Page, &Action) -> Result<Row, QueryError>,
) -> Result<Answer<Row>, QueryError> {
    let (mut rows, mut next) = (Vec::new(), None);
    page.filter.walk(&page.view, page.start, |position, action| {
        if rows.len() == page.limit {
            next = Some(position);
            return Ok(ControlFlow::Break(()));
        }
        rows.push(row(&page, &action)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(page.finish(rows, next))
}

impl Question for ActionRow {
    const NAME: &'static str = "actions";
    const SUMMARY: &'static str = "The actions and how they ended";
    const PARAMETERS: Parameters =
        Parameters::FILTERS.with(&[Parameter::Resource, Parameter::Opaque]);

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.notes.extend(blind_spots::undated_if_filtered(&page)?);
        page_of(page, |page, action| Self::of(&page.view, action))
    }
}

/// An action that concerned a resource, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WhoRow {
    #[serde(flatten)]
    pub action: ActionRow,
    pub verbs: Vec<String>,
    pub bases: Vec<Basis>,
    /// False if it was only planned or tried, or its action failed.
    pub touched: bool,
    /// The best grade at which `touched` is known.
    pub touched_grade: Grade,
    /// False if only a part of a script that may not have run names it.
    pub certain: bool,
    /// It may or may not have taken effect: it is `touched` but not `certain`, or its script failed
    /// and may have done this part first.
    pub maybe: bool,
}

impl WhoRow {
    /// Sums up the touches that count.
    fn of(
        view: &View,
        action: &Action,
        counts: impl Fn(&Record, &str, Manner) -> bool,
    ) -> Result<Self, QueryError> {
        let (mut verbs, mut bases, tally) =
            (BTreeSet::new(), BTreeSet::new(), &action.summary.tally);
        let (mut best, mut before_failing) = ((false, false, Grade::Imported), false);
        for record in &action.records {
            view.touches(record, |uri, manner| {
                if counts(record, uri, manner) {
                    verbs.insert(manner.verb());
                    bases.insert(manner.basis());
                    let (is_done, grade) = tally.weigh(manner, view.grade(record));
                    best = best.max((
                        is_done && manner.basis() != Basis::Declared,
                        manner.condition() != Condition::Perhaps,
                        grade,
                    ));
                    before_failing |= tally.may_have_done_before_failing(manner);
                }
            })?;
        }
        let (touched, certain, touched_grade) = best;
        Ok(Self {
            action: ActionRow::of(view, action)?,
            verbs: verbs.into_iter().map(|verb| verb.word().to_owned()).collect(),
            bases: bases.into_iter().collect(),
            touched,
            certain,
            touched_grade,
            maybe: if touched { !certain } else { before_failing },
        })
    }
}

impl Question for WhoRow {
    const NAME: &'static str = "who";
    const SUMMARY: &'static str = "The actions that concerned a resource";
    const PARAMETERS: Parameters = Parameters::FILTERS
        .requiring(Parameter::Resource)
        .with(&[Parameter::Verb, Parameter::Indirect]);

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.filter.narrow_to_verb(query)?;
        let asked = required(&query.resource, "`who` needs a resource: a path or a URI")?;
        let asked = Selector::new(resource::normalise(asked, ""));
        let is_indirect = query.indirect == Some(true);
        let (sweeps, mut notes) = (Sweeps::new(&page.view, &page.filter, &asked), Vec::new());
        if query.cursor.is_none() {
            notes = if is_indirect { Vec::new() } else { sweeps.notes()? };
            notes.extend(blind_spots::of_who(&page, &asked)?);
        }
        if !is_indirect {
            page.notes = notes;
            return page_of(page, |page, action| {
                Self::of(&page.view, action, |_, uri, manner| page.filter.passes_touch(uri, manner))
            });
        }
        let ((references, next), mut rows) = (page.slice(sweeps.actions()?), Vec::new());
        for reference in references {
            let action = Action::load(&page.view, reference)?;
            let row = Self::of(&page.view, &action, |record, uri, manner| {
                sweeps.counts(&action, record, uri, manner)
            })?;
            // Nothing says that it was there at the time.
            rows.push(Self { certain: false, maybe: row.maybe || row.touched, ..row });
        }
        page.notes = notes;
        Ok(page.finish(rows, next))
    }
}
