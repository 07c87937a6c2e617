//! Single records in brief, and `tail`, which lists them as they arrive.

use std::ops::ControlFlow;

use deedbook_proto::{
    Word,
    v1::{Details, Flag, Header, Kind, Outcome, details::Body, governance},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{action::ActionRef, governance::Grade, level::Level, record::Record, scan::Scan, step},
    text::{non_empty, shorten},
    time,
};

/// What a record's header says, and on whose word.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Mark {
    /// The record's index.
    pub index: u64,
    /// The producer's time, or the ledger's where it gave none.
    pub time: Timestamp,
    /// The record's kind, such as `command`.
    pub kind: String,
    /// Its outcome, if its kind has one.
    pub outcome: Option<String>,
    /// The check, probe or incident.
    pub name: Option<String>,
    /// The name of the key that signed it.
    pub signer: String,
    /// The role of the key that signed it.
    pub role: String,
    /// How far its signer's word can be trusted.
    pub grade: Grade,
    /// Whether it is context from an untrusted source.
    pub untrusted: bool,
    /// Earlier context was dropped here.
    pub compaction: bool,
}

impl Mark {
    pub(super) fn of(view: &View, record: &Record) -> Self {
        let header = &record.header;
        let key = view.signer(record);
        let outcome = Some(header.meaningful_outcome()).filter(|it| *it != Outcome::Unspecified);
        Self {
            index: record.index,
            time: time::timestamp(record.time()),
            kind: header.kind().word().to_owned(),
            outcome: outcome.map(|outcome| outcome.word().to_owned()),
            name: non_empty(&header.check).or_else(|| non_empty(&header.incident)),
            signer: key.map_or("unknown", |key| key.name()).to_owned(),
            role: key.map_or("unknown", |key| key.role().word()).to_owned(),
            grade: view.grade(record),
            untrusted: record.is_untrusted_input(),
            compaction: header.kind() == Kind::Context && header.has(Flag::Compaction),
        }
    }
}

/// One record, in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RecordRow {
    /// What its header says.
    #[serde(flatten)]
    pub mark: Mark,
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
    /// The action's id. It is null for a record about a whole run, or about the ledger.
    pub action: Option<String>,
    /// The action's whole reference: `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The class of action, such as `shell` or `deploy`.
    pub class: String,
    /// Where it acted, such as `prod`.
    pub environment: String,
    /// The start of what it says.
    pub summary: Option<String>,
    /// What became of its content.
    pub content: ContentState,
}

fn decision(header: &Header) -> Option<String> {
    let or_all =
        |pattern: &str| if pattern.is_empty() { "*".to_owned() } else { pattern.to_owned() };
    Some(match header.governance_body()? {
        governance::Body::Enrolment(key) => {
            format!("enrolled {} as {}", key.name, key.role().word())
        }
        governance::Body::Revocation(_) | governance::Body::TokenRevocation(_) => "revoked".into(),
        governance::Body::Compromise(marked) => {
            format!("compromised from record {}", marked.from_index)
        }
        governance::Body::Reconciliation(reconciliation) => {
            format!("reconciled the loss of record {}", reconciliation.succession)
        }
        governance::Body::Token(token) => format!("issued {}", token.name),
        governance::Body::Export(export) if !export.token.is_empty() => {
            format!("{} for the token {}", export.format, export.token)
        }
        governance::Body::Freeze(freeze) => {
            let scope = [&freeze.agent, &freeze.class, &freeze.environment].map(|it| or_all(it));
            format!("{} {}", if freeze.frozen { "froze" } else { "lifted" }, scope.join("/"))
        }
        governance::Body::Level(change) => {
            let [from, to] =
                [Level::numbered(change.from)?, Level::numbered(change.to)?].map(Word::word);
            format!("{from} to {to}{}", if change.r#override { ", by OVERRIDE" } else { "" })
        }
        _ => return None,
    })
}

fn gist(header: &Header, details: &Details) -> Option<String> {
    let joined = |parts: &[&str]| {
        non_empty(parts.iter().copied().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": "))
    };
    let said = match &details.body {
        Some(Body::Run(run)) => non_empty(&run.goal),
        Some(Body::Context(context)) => match &context.nested_call {
            Some(call) => call.step.as_ref().map(|step| step::describe(step, details)),
            None => joined(&[&context.source, &context.text]),
        },
        Some(Body::Proposal(plan)) => {
            non_empty(&plan.rationale).or_else(|| Some(step::whole(plan.steps.first()?)))
        }
        Some(Body::Command(command)) => command.step.as_ref().map(|it| step::describe(it, details)),
        Some(Body::Result(result)) => non_empty(&result.output),
        Some(Body::Egress(egress)) => non_empty(&egress.url).or_else(|| non_empty(&egress.host)),
        Some(Body::Rollback(rollback)) => non_empty(&rollback.snapshot),
        _ => joined(&[&decision(header).unwrap_or_default(), &details.note]),
    };
    said.or_else(|| non_empty(&details.note)).map(shorten)
}

impl RecordRow {
    pub(super) fn of(view: &View, record: &Record) -> Result<Self, QueryError> {
        let header = &record.header;
        let (details, content) = view.shown_details(record)?;
        let action = non_empty(&header.action);
        Ok(Self {
            mark: Mark::of(view, record),
            agent: header.agent.clone(),
            run: header.run.clone(),
            reference: action.as_ref().map(|_| ActionRef::of(header).to_string()),
            action,
            class: header.class.clone(),
            environment: header.environment.clone(),
            summary: match header.copy_of() {
                Some(copy) => {
                    Some(format!("stands in for part {} of record {}", copy.part, copy.index))
                }
                None => gist(header, &details),
            },
            content,
        })
    }
}

fn passes(Page { view, filter, .. }: &Page, record: &Record) -> Result<bool, QueryError> {
    Ok(filter.passes_record(record) && filter.passes_content(view, record)?)
}

/// The index from which `count` records pass.
fn start_of_last(page: &Page, count: usize) -> Result<u64, QueryError> {
    let terms = page.filter.terms();
    let mut left = count;
    let mut start = page.view.size();
    page.view.scan_all(Scan { newest_first: true, ..page.filter.scan(&terms) }, |record| {
        if left > 0 && passes(page, &record)? {
            left -= 1;
            start = record.index;
        }
        Ok(if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(start)
}

impl Question for RecordRow {
    const NAME: &'static str = "tail";
    const SUMMARY: &'static str = "Records in the order of their arrival";
    const PARAMETERS: Parameters =
        Parameters::CONTENT_FILTERS.with(&[Parameter::Index, Parameter::Last]);

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let terms = page.filter.terms();
        let mut rows = page.rows();
        let mut scan = page.filter.scan(&terms);
        let start = match query.last {
            Some(count) if query.cursor.is_none() => start_of_last(&page, count)?,
            _ => page.start,
        };
        scan.indexes.start = start.max(query.index.unwrap_or(0));
        page.view.scan_all(scan, |record| {
            if !passes(&page, &record)? {
                return Ok(ControlFlow::Continue(()));
            }
            Ok(rows.offer(record.index, [Self::of(&page.view, &record)?]))
        })?;
        Ok(page.finish_rows(rows))
    }
}
