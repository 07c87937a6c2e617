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
    /// The record's index.
    pub index: u64,
    /// The producer's time, or the ledger's where it gave none.
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    /// The party that holds that key.
    pub principal: String,
    /// The role of the key that signed it.
    pub role: String,
    /// How far its signer's word can be trusted.
    pub grade: Grade,
    /// The key had expired when the record arrived.
    pub late: bool,
    /// The key was later marked compromised from before this record.
    pub compromised: bool,
    /// Unless `present`, only what the header holds is known.
    pub content: ContentState,
    /// Which of its parts were erased, when and why.
    pub erased: Vec<Erased>,
    /// A remark in words, such as an approver's reason.
    pub note: Option<String>,
    /// Texts that were too long, with their full size in bytes.
    pub cut: BTreeMap<String, u64>,
    /// The producer's own names and values.
    pub labels: BTreeMap<String, String>,
    /// The names of its attachments.
    pub attachments: Vec<String>,
    /// What it says, which depends on its kind.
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
    let (mut details, content) = view.shown_details(record)?;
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

/// A resource that a record names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Resource {
    /// A normalised URI.
    pub uri: String,
    /// What was done to the resource, such as `delete`.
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

/// One thing to run: an argument vector, a shell script or a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// One description, whichever form the step has.
    pub text: String,
    /// The program and its arguments. It is empty for the other forms.
    pub argv: Vec<String>,
    /// The shell script.
    pub script: Option<String>,
    /// The tool's name.
    pub tool: Option<String>,
    /// The tool's arguments, as JSON text.
    pub arguments: Option<String>,
    /// The working folder.
    pub cwd: Option<String>,
    /// The digests of scripts and artifacts, by name.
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

/// The start or the end of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Run {
    /// `started` or `ended`.
    pub event: String,
    /// What the agent was asked to achieve.
    pub goal: Option<String>,
    /// Who answers for the run.
    pub owner: Option<String>,
    /// The person that the agent acts for.
    pub on_behalf_of: Option<String>,
    /// The model that the agent ran on.
    pub model: Option<String>,
    /// The model's version.
    pub model_version: Option<String>,
    /// For a subagent, the run that started it.
    pub parent_run: Option<String>,
    /// The sandbox or host where the agent's loop lives.
    pub loop_location: Option<String>,
    /// The most that the run may cost, in millionths of a unit of currency.
    pub cost_cap_micros: Option<u64>,
    /// The most actions that the run may take.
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
    /// Where it came from: a URI, a path or a short name.
    pub source: Option<String>,
    /// What it said.
    pub text: Option<String>,
    /// The digest that the producer gave for it.
    pub digest: Option<String>,
    /// Whether the producer trusted the source, if it says.
    pub trusted: Option<bool>,
    /// Whether the agent saw only part of it.
    pub truncated: bool,
    /// Whether it is a prompt.
    pub prompt: bool,
    /// Whether earlier context was dropped here.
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
    /// The subagent's run id.
    pub run: String,
    /// The call's action id in that run.
    pub action: String,
    /// What it ran.
    #[serde(flatten)]
    pub step: Step,
    /// How it ended.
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

/// A plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Proposal {
    /// What it means to run.
    pub steps: Vec<Step>,
    /// Why.
    pub rationale: Option<String>,
    /// What else was considered.
    pub alternatives: Vec<String>,
    /// How sure the agent was, from 0 to 1.
    pub confidence: Option<f64>,
    /// The resources that it means to touch.
    pub resources: Vec<Resource>,
    /// The cost, in millionths of a unit of currency.
    pub cost_micros: Option<u64>,
    /// Whether it can be undone, if the plan says.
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

/// The result of a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Validation {
    /// The check's name.
    pub name: String,
    /// Its result, such as `pass` or `fail`.
    pub result: String,
    /// Whether a model judged it.
    pub model_judged: bool,
    /// Whether it was a dry run.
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

/// A decision on a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    /// The decision, such as `granted` or `denied`.
    pub decision: String,
    /// The display name of the person who decided.
    pub person: Option<String>,
    /// Whether a program decided it, and no person.
    pub automatic: bool,
    /// When it expires, if ever.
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

/// Something that was run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Command {
    /// What ran.
    #[serde(flatten)]
    pub step: Step,
    /// The resources that the call names.
    pub resources: Vec<Resource>,
    /// The sandbox that it ran in.
    pub sandbox: Option<String>,
    /// Which boot of that sandbox.
    pub boot_id: Option<String>,
    /// The name of the credential that it used, never its value.
    pub credential: Option<String>,
    /// What that credential allows.
    pub credential_scope: Option<String>,
    /// The snapshot that would undo it.
    pub snapshot: Option<String>,
    /// Whether it was a dry run.
    pub dry_run: bool,
    /// The model that the agent ran on.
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

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CommandResult {
    /// The outcome, such as `succeeded` or `failed`.
    pub status: String,
    /// The process's exit status.
    pub exit_code: Option<i32>,
    /// What it printed, which may have been cut.
    pub output: Option<String>,
    /// The resources that it reports as touched.
    pub resources: Vec<Resource>,
    /// The cost, in millionths of a unit of currency.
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

/// A request that tried to leave a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Egress {
    /// Whether it was let through.
    pub verdict: String,
    /// The host that it was for.
    pub host: Option<String>,
    /// Its HTTP method.
    pub method: Option<String>,
    /// Its URL.
    pub url: Option<String>,
    /// The name of the secret that the proxy put in, never its value.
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

/// A health probe after an action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Health {
    /// The probe's name.
    pub probe: String,
    /// What it found, such as `healthy`.
    pub status: String,
}

impl Statement for Health {
    fn read(header: &Header, _: &mut Details) -> Self {
        Self { probe: header.check.clone(), status: outcome(header) }
    }
}

/// An attempt to undo an action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rollback {
    /// How it ended.
    pub status: String,
    /// Whether a program decided it, and no person.
    pub automatic: bool,
    /// The snapshot that it restored.
    pub snapshot: Option<String>,
    /// The resources that it names.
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

/// The opening or closing of an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Incident {
    /// The incident's id.
    pub incident: String,
    /// `opened` or `closed`.
    pub event: String,
    /// The severity that the record states.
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
    /// The kind's number.
    pub kind: i32,
}

impl Statement for Unknown {
    fn read(header: &Header, _: &mut Details) -> Self {
        Self { kind: header.kind }
    }
}
