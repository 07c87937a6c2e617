//! `actions`: what was done, in the order of time.

use deedbook_proto::v1::{Kind, details::Body};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{blind_spots, commands::Unread};
use crate::{
    engine::{
        action::Action,
        echoes::Echoes,
        page::{Answer, Page, Question},
        parameters::Parameters,
        query::Query,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{
        action::{ActionRef, Status},
        governance::Grade,
        index::is_undated,
        marks, step,
    },
    text::{non_empty, shorten},
    time,
    touch::shell::OpaqueKind,
};

/// One action, in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ActionRow {
    /// The action's whole reference: `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
    /// The action's id within its run.
    pub action: String,
    /// The class of action, such as `shell` or `deploy`.
    pub class: String,
    /// Where it acted, such as `prod`.
    pub environment: String,
    /// The tool that was called, or the program that was run.
    pub tool: Option<String>,
    /// How it ended.
    pub status: Status,
    /// The start of what ran, or else of what was proposed.
    pub summary: Option<String>,
    /// The time of the record at `index`.
    pub time: Timestamp,
    /// The index of the record that stands for the action: its command, if it has one.
    pub index: u64,
    /// Its source gives it no time, so `time` is another from its file, or that of the import.
    pub undated: bool,
    /// The weaker of the grades behind `summary` and `status`.
    pub grade: Grade,
    /// Of the record behind `summary`.
    pub content: ContentState,
    /// A command could not be read in full, so it may have touched more than is listed.
    pub opaque: bool,
    /// For an opaque command, whether only known build, test or lint tools make it so.
    #[serde(default)]
    pub opaque_kind: Option<OpaqueKind>,
    /// For an opaque command, what could not be read.
    #[serde(default)]
    pub opaque_reason: Option<String>,
    /// The line in which a test runner says that tests failed, if a pipe or a later command hides
    /// that from `status`.
    #[serde(default)]
    pub failed_tests: Option<String>,
    /// The person ran it in the agent's session, and the agent did not.
    #[serde(default)]
    pub by_person: bool,
    /// The actions in which a proxy, an MCP client or a server recorded the same call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub echoes: Vec<String>,
    /// The action whose call this one records again. A list that has that action leaves this one out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo_of: Option<String>,
    /// An action that may be the same call, though the records do not show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub may_echo: Option<String>,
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
        let (details, content) = view.shown_details(described)?;
        let step = match &details.body {
            Some(Body::Command(command)) => command.step.as_ref(),
            Some(Body::Proposal(proposal)) => proposal.steps.first(),
            _ => None,
        };
        let Unread { opacity, failed_tests } = Unread::of(view, action)?;
        Ok(Self {
            opaque: opacity.is_some(),
            opaque_kind: opacity.as_ref().map(|opacity| opacity.kind),
            opaque_reason: opacity.map(|opacity| opacity.reason),
            failed_tests,
            by_person: lead.header.check == marks::BY_PERSON && view.grade(lead) == Grade::Imported,
            echoes: action.links.echoes.iter().map(ActionRef::to_string).collect(),
            echo_of: action.links.echo_of.as_ref().map(ActionRef::to_string),
            may_echo: action.links.may_echo.as_ref().map(ActionRef::to_string),
            reference: action.reference.to_string(),
            agent: action.reference.agent.clone(),
            run: action.reference.run.clone(),
            action: action.reference.action.clone(),
            class: action.summary.class().to_owned(),
            environment: action.summary.environment().to_owned(),
            tool: step
                .and_then(|step| non_empty(&step.tool).or_else(|| step.argv.first().cloned()))
                .map(shorten),
            status: action.status(view)?,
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

impl Question for ActionRow {
    const NAME: &'static str = "actions";
    const SUMMARY: &'static str = "The actions and how they ended";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS;

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.completeness.extend(blind_spots::undated_if_filtered(&page)?);
        let Page { view, filter, .. } = &page;
        let echoes = Echoes::new(view);
        let mut rows = page.rows();
        filter.walk_in_time(view, page.first_moment(), |moment, action| {
            let action = echoes.fold(action, |other| filter.lists(view, other))?;
            Ok(rows.offer_at(moment, action.map(|it| Self::of(view, &it)).transpose()?))
        })?;
        page.completeness.extend(echoes.gap());
        Ok(page.finish_rows(rows))
    }
}
