//! Records as a story shows them: what each says, and on whose word.

use std::collections::BTreeMap;

use deedbook_proto::{
    Word,
    leaf::Standing,
    v1::{self, Details, Flag, Header, details::Body},
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        erased::Erased,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{governance::Grade, record::Record, step},
    text::non_empty,
    time,
    touch::resource,
};

/// One record's statement, with its signer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Fact")]
#[non_exhaustive]
pub struct Fact<T> {
    pub index: u64,
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    pub principal: String,
    pub role: String,
    pub grade: Grade,
    /// The key had expired when the record arrived.
    pub late: bool,
    /// The key was later marked compromised from before this record.
    pub compromised: bool,
    /// Unless `present`, only what the header holds is known.
    pub content: ContentState,
    /// Which of its parts were erased, when and why.
    pub erased: Vec<Erased>,
    pub note: Option<String>,
    /// Texts that were too long, with their full size in bytes.
    pub cut: BTreeMap<String, u64>,
    pub labels: BTreeMap<String, String>,
    pub attachments: Vec<String>,
    #[serde(flatten)]
    pub says: T,
}

impl<T> std::ops::Deref for Fact<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.says
    }
}

/// The part of a fact that depends on the record's kind.
pub(crate) trait Statement {
    fn read(header: &Header, details: &mut Details) -> Self;
}

pub(crate) fn fact<T: Statement>(view: &View, record: &Record) -> Result<Fact<T>, QueryError> {
    let (mut details, content) = view.details(record)?;
    let key = record.key().and_then(|id| view.governance().key(id));
    let says = T::read(&record.header, &mut details);
    Ok(Fact {
        index: record.index,
        time: time::timestamp(record.time()),
        signer: key.map_or("unknown", |key| key.name()).to_owned(),
        principal: key.map_or("unknown", |key| &key.enrolment().principal).to_owned(),
        role: key.map_or("unknown", |key| key.role().word()).to_owned(),
        grade: view.grade(record),
        late: record.standing == Standing::Late,
        compromised: key.is_some_and(|key| key.is_compromised_at(record.index)),
        content,
        erased: view.erasures_of(record)?,
        note: non_empty(details.note),
        cut: details.cuts.into_iter().map(|cut| (cut.field, cut.full_bytes)).collect(),
        labels: details.labels,
        attachments: details.attachments.into_iter().map(|attachment| attachment.name).collect(),
        says,
    })
}

/// Takes the body out of the details if it is of the given sort, and is empty otherwise.
macro_rules! body {
    ($details:ident, $sort:ident) => {
        match $details.body.take() {
            Some(Body::$sort(body)) => body,
            _ => Default::default(),
        }
    };
}

fn outcome(header: &Header) -> String {
    header.meaningful_outcome().word().to_owned()
}

fn either(header: &Header, yes: Flag, no: Flag) -> Option<bool> {
    (header.has(yes) || header.has(no)).then(|| !header.has(no))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Resource {
    pub uri: String,
    pub verb: String,
}

fn resources(details: &Details, fallback_cwd: &str) -> Vec<Resource> {
    let cwd = if details.cwd.is_empty() { fallback_cwd } else { &details.cwd };
    let named = details.resources.iter().filter(|named| !named.uri.is_empty());
    named
        .map(|named| Resource {
            uri: resource::normalise(&named.uri, cwd),
            verb: named.verb().word().to_owned(),
        })
        .collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// One description, whichever form the step has.
    pub text: String,
    pub argv: Vec<String>,
    pub script: Option<String>,
    pub tool: Option<String>,
    /// JSON text.
    pub arguments: Option<String>,
    pub cwd: Option<String>,
    pub digests: BTreeMap<String, String>,
}

impl Step {
    fn new(step: v1::Step, details: &Details) -> Self {
        Self {
            text: step::describe(&step, details),
            argv: step.argv,
            script: non_empty(step.script),
            tool: non_empty(step.tool),
            arguments: non_empty(step.arguments),
            cwd: non_empty(step.cwd),
            digests: step.digests,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Run {
    /// `started` or `ended`.
    pub event: String,
    pub goal: Option<String>,
    pub owner: Option<String>,
    pub on_behalf_of: Option<String>,
    pub model: Option<String>,
    pub model_version: Option<String>,
    pub parent_run: Option<String>,
    pub loop_location: Option<String>,
    pub cost_cap_micros: Option<u64>,
    pub action_cap: Option<u64>,
}

impl Statement for Run {
    fn read(header: &Header, details: &mut Details) -> Self {
        let run: v1::RunDetails = body!(details, Run);
        Self {
            event: outcome(header),
            goal: non_empty(run.goal),
            owner: non_empty(run.owner),
            on_behalf_of: non_empty(run.on_behalf_of),
            model: non_empty(run.model).or_else(|| non_empty(&header.model_epoch)),
            model_version: non_empty(run.model_version),
            parent_run: non_empty(&header.parent_run),
            loop_location: non_empty(run.loop_location),
            cost_cap_micros: header.cost_cap,
            action_cap: header.action_cap,
        }
    }
}

/// Something that the agent was told, or an earlier call by which it read something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Context {
    pub source: Option<String>,
    pub text: Option<String>,
    pub digest: Option<String>,
    pub trusted: Option<bool>,
    pub truncated: bool,
    pub prompt: bool,
    pub compaction: bool,
    /// For an earlier call, its action id.
    pub read_by: Option<String>,
}

impl Statement for Context {
    fn read(header: &Header, details: &mut Details) -> Self {
        let (context, read_by) = match details.body.take() {
            Some(Body::Context(context)) => (context, None),
            Some(Body::Command(command)) => {
                let source = step::describe(&command.step.unwrap_or_default(), details);
                details.note.clear();
                (v1::ContextDetails { source, ..Default::default() }, non_empty(&header.action))
            }
            _ => Default::default(),
        };
        Self {
            source: non_empty(context.source),
            text: non_empty(context.text),
            digest: non_empty(context.digest),
            trusted: either(header, Flag::Trusted, Flag::Untrusted),
            truncated: header.has(Flag::Truncated),
            prompt: header.has(Flag::Prompt),
            compaction: header.has(Flag::Compaction),
            read_by,
        }
    }
}

/// A subagent's call, as its parent's transcript echoed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NestedCall {
    pub run: String,
    pub action: String,
    #[serde(flatten)]
    pub step: Step,
    pub status: String,
}

impl Statement for NestedCall {
    fn read(_: &Header, details: &mut Details) -> Self {
        let context: v1::ContextDetails = body!(details, Context);
        let call = *context.nested_call.unwrap_or_default();
        let status = call.outcome().word().to_owned();
        Self {
            run: call.run,
            action: call.action,
            step: Step::new(call.step.unwrap_or_default(), details),
            status,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Proposal {
    pub steps: Vec<Step>,
    pub rationale: Option<String>,
    pub alternatives: Vec<String>,
    pub confidence: Option<f64>,
    pub resources: Vec<Resource>,
    pub cost_micros: Option<u64>,
    pub reversible: Option<bool>,
}

impl Statement for Proposal {
    fn read(header: &Header, details: &mut Details) -> Self {
        let proposal: v1::ProposalDetails = body!(details, Proposal);
        Self {
            steps: proposal
                .steps
                .into_iter()
                .map(|step| Step::new(step, &Details::default()))
                .collect(),
            rationale: non_empty(proposal.rationale),
            alternatives: proposal.alternatives,
            confidence: proposal.confidence.filter(|confidence| confidence.is_finite()),
            resources: resources(details, ""),
            cost_micros: header.cost,
            reversible: either(header, Flag::Reversible, Flag::Irreversible),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Validation {
    pub name: String,
    pub result: String,
    pub model_judged: bool,
    pub dry_run: bool,
}

impl Statement for Validation {
    fn read(header: &Header, _: &mut Details) -> Self {
        Self {
            name: header.check.clone(),
            result: outcome(header),
            model_judged: header.has(Flag::ModelJudged),
            dry_run: header.has(Flag::DryRun),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    pub decision: String,
    pub person: Option<String>,
    pub automatic: bool,
    pub expires: Option<Timestamp>,
    /// The index of the proposal that it decides on, if that is in the ledger.
    pub proposal: Option<u64>,
    /// Whether a command of this action cites it.
    pub cited: bool,
}

impl Statement for Approval {
    fn read(header: &Header, details: &mut Details) -> Self {
        Self {
            decision: outcome(header),
            person: non_empty(&details.person),
            automatic: header.has(Flag::Automatic),
            expires: time::stated(header.expires),
            proposal: None,
            cited: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Command {
    #[serde(flatten)]
    pub step: Step,
    pub resources: Vec<Resource>,
    pub sandbox: Option<String>,
    pub boot_id: Option<String>,
    pub credential: Option<String>,
    pub credential_scope: Option<String>,
    pub snapshot: Option<String>,
    pub dry_run: bool,
    pub model: Option<String>,
}

impl Statement for Command {
    fn read(header: &Header, details: &mut Details) -> Self {
        let command: v1::CommandDetails = body!(details, Command);
        let step = command.step.unwrap_or_default();
        Self {
            resources: resources(details, &step.cwd),
            step: Step::new(step, details),
            sandbox: non_empty(command.sandbox),
            boot_id: non_empty(command.boot_id),
            credential: non_empty(command.credential),
            credential_scope: non_empty(command.credential_scope),
            snapshot: non_empty(command.snapshot),
            dry_run: header.has(Flag::DryRun),
            model: non_empty(&header.model_epoch),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CommandResult {
    pub status: String,
    pub exit_code: Option<i32>,
    pub output: Option<String>,
    pub resources: Vec<Resource>,
    pub cost_micros: Option<u64>,
}

impl Statement for CommandResult {
    fn read(header: &Header, details: &mut Details) -> Self {
        let result: v1::ResultDetails = body!(details, Result);
        Self {
            status: outcome(header),
            exit_code: result.exit_code,
            output: non_empty(result.output),
            resources: resources(details, ""),
            cost_micros: header.cost,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Egress {
    pub verdict: String,
    pub host: Option<String>,
    pub method: Option<String>,
    pub url: Option<String>,
    pub secret: Option<String>,
}

impl Statement for Egress {
    fn read(header: &Header, details: &mut Details) -> Self {
        let egress: v1::EgressDetails = body!(details, Egress);
        Self {
            verdict: outcome(header),
            host: non_empty(egress.host),
            method: non_empty(egress.method),
            url: non_empty(egress.url),
            secret: non_empty(egress.secret),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Health {
    pub probe: String,
    pub status: String,
}

impl Statement for Health {
    fn read(header: &Header, _: &mut Details) -> Self {
        Self { probe: header.check.clone(), status: outcome(header) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rollback {
    pub status: String,
    pub automatic: bool,
    pub snapshot: Option<String>,
    pub resources: Vec<Resource>,
}

impl Statement for Rollback {
    fn read(header: &Header, details: &mut Details) -> Self {
        let rollback: v1::RollbackDetails = body!(details, Rollback);
        Self {
            status: outcome(header),
            automatic: header.has(Flag::Automatic),
            snapshot: non_empty(rollback.snapshot),
            resources: resources(details, ""),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Incident {
    pub incident: String,
    /// `opened` or `closed`.
    pub event: String,
    pub severity: String,
}

impl Statement for Incident {
    fn read(header: &Header, _: &mut Details) -> Self {
        Self {
            incident: header.incident.clone(),
            event: outcome(header),
            severity: header.severity().word().to_owned(),
        }
    }
}

/// A record of a kind that this release does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Unknown {
    pub kind: i32,
}

impl Statement for Unknown {
    fn read(header: &Header, _: &mut Details) -> Self {
        Self { kind: header.kind }
    }
}
