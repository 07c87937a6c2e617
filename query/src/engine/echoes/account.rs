//! What one action says of a tool call, and whether another tells of the same.

use deedbook_proto::v1::{Details, Kind, Step};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    engine::{action::Action, masked, replay::REDACTION_MARKER, view::View},
    error::QueryError,
    model::{
        action::{ActionRef, Status},
        index::is_undated,
        marks,
        record::Record,
        vantage::{Vantage, call_in, words_from_end},
    },
};

/// Two actions that are this near in time ran together, but for the error of their clocks.
const TOGETHER_MICROS: i64 = 2_000_000;
/// Some hosts date a call by the end of its batch, and a server has a clock of its own.
const NEAR_MICROS: i64 = 30_000_000;
/// Clocks that differ by more are taken to tell of two calls.
const POSSIBLE_MICROS: i64 = 15 * 60_000_000;
/// A shorter id, such as `call_0`, may come again in another run.
const UNIQUE_ID_BYTES: usize = 16;

/// Why two actions are taken for one call, the best reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// The host gave the proxy the call's id, or one span is the other's parent.
    Id,
    /// They ran at the same time, with the same input or in one trace.
    Time,
    /// They have the same input in one run, whose stream has no ids and no times.
    Run,
    /// They may be one call, and may be two.
    Weak,
}

pub(super) struct Account {
    pub reference: ActionRef,
    /// Those from which the action was recorded, in their order. There is at least one.
    pub vantages: Vec<Vantage>,
    tool: String,
    /// A digest of the arguments, if they were recorded whole.
    input: Option<u64>,
    /// Another producer may have hidden other parts of the input.
    is_redacted: bool,
    /// The times of its first and last record, if its source gives any.
    span: Option<(i64, i64)>,
    /// When it was stored, if one of its sources gives it no time.
    stored_undated: Option<i64>,
    pub status: Status,
    /// A client can put several calls in an action that it names.
    has_several_calls: bool,
    host_action: Option<ActionRef>,
    trace: Option<String>,
    span_id: Option<String>,
    parent_span_id: Option<String>,
    machine: Option<String>,
    /// The erasure that took its content.
    erasure: Option<u64>,
    is_run_erased: bool,
}

/// A digest of a call's arguments, however its producer has laid them out.
fn input_of(step: &Step, details: &Details, vantage: Vantage) -> Option<u64> {
    // The proxy sees all arguments, while other sources may leave them out.
    let is_left_out = step.arguments.is_empty()
        && step.script.is_empty()
        && !matches!(vantage, Vantage::Proxy | Vantage::Unmarked);
    if is_left_out || !details.cuts.is_empty() {
        return None;
    }
    let text = if step.arguments.is_empty() { "{}" } else { &step.arguments };
    let mut arguments = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    if let Some(fields) = arguments.as_object_mut() {
        // Only an importer moves a tool's script out of its arguments.
        let is_script = |value: &Value| !step.script.is_empty() && *value == step.script[..];
        fields.retain(|name, value| name != marks::HOSTS_OWN_ARGUMENT && !is_script(value));
    }
    arguments.sort_all_objects();
    Some(xxh3_64(format!("{arguments}{}", step.script).as_bytes()))
}

/// Whether a host's name for a tool may stand for the server's. Only the form `mcp__SERVER__TOOL`
/// shows where the server's name ends.
fn is_same_tool(of_server: &str, of_host: &str) -> bool {
    let exact = of_host.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
    match exact.filter(|(_, tool)| !tool.contains("__") && of_server != of_host) {
        Some((_, tool)) => words_from_end(of_server).eq(words_from_end(tool)),
        None => words_from_end(of_server).zip(words_from_end(of_host)).all(|(a, b)| a == b),
    }
}

impl Account {
    /// `None` if the action's call cannot be read, and has not been erased.
    pub fn of(view: &View, action: &Action) -> Result<Option<Self>, QueryError> {
        let mut vantages = Vec::new();
        let mut stored_undated = None;
        let mut fullest = None;
        let mut erasure = None;
        for record in &action.records {
            let Some(vantage) = Vantage::of(&record.header) else { continue };
            let (details, _) = view.shown_details(record)?;
            if call_in(&details).is_none() {
                erasure = erasure.or(view.erased_by(record, 0));
            }
            let is_dated = !is_undated(&record.header, Some(&details));
            if !is_dated {
                stored_undated = Some(record.ledger_time);
            }
            let is_first = fullest.is_none() || marks::is_as_run(&record.header);
            if call_in(&details).is_some() && (is_first || vantages.iter().all(|it| vantage < *it))
            {
                fullest = Some((vantage, is_dated, details));
            }
            vantages.push(vantage);
        }
        vantages.sort();
        vantages.dedup();
        let erasure = erasure.filter(|_| fullest.is_none());
        let (vantage, is_dated, details) = match fullest {
            Some(fullest) => fullest,
            None if erasure.is_some() => (vantages[0], true, Details::default()),
            None => return Ok(None),
        };
        let no_step = Step::default();
        let step = call_in(&details).unwrap_or(&no_step);

        let is_timed = |it: &&Record| it.header.time != 0 && it.header.kind() != Kind::Context;
        let times = || action.records.iter().filter(is_timed).map(Record::time);
        let label = |name: &str| details.labels.get(name).map(String::as_str);
        let trace = label("trace").or_else(|| label("traceparent")?.split('-').nth(1));
        let ActionRef { agent, run, .. } = &action.reference;
        Ok(Some(Self {
            reference: action.reference.clone(),
            vantages,
            tool: step.tool.clone(),
            input: input_of(step, &details, vantage).filter(|_| erasure.is_none()),
            is_redacted: step.arguments.contains(REDACTION_MARKER)
                || step.arguments.contains(masked::MARKER),
            span: times().min().zip(times().max()).filter(|_| is_dated),
            stored_undated,
            status: action.summary.tally.status(),
            has_several_calls: action.of_kind(Kind::Command).count() > 1,
            host_action: label(marks::HOST_ACTION_LABEL).and_then(ActionRef::parse),
            trace: trace.map(String::from),
            span_id: label("span").map(String::from),
            parent_span_id: label("parent_span").map(String::from),
            machine: view.origin(agent, run)?.origin.machine,
            erasure,
            is_run_erased: view.governance().has_erased_run(agent, run),
        }))
    }

    pub fn is_erased(&self) -> bool {
        self.erasure.is_some()
    }

    pub fn vantage(&self) -> Vantage {
        self.vantages[0]
    }

    /// The time between the end of one action and the start of the other, or 0 if they overlap.
    pub fn distance(&self, other: &Self) -> Option<i64> {
        let ((start, end), (other_start, other_end)) = self.span.zip(other.span)?;
        Some(start.max(other_start).saturating_sub(end.min(other_end)).max(0))
    }

    /// Why this action may tell of the same call as `earlier`, which has an earlier vantage.
    pub fn evidence(&self, earlier: &Self) -> Option<Evidence> {
        let evidence = self.evidence_of_call(earlier)?;
        if !is_same_tool(&self.tool, &earlier.tool) {
            return None;
        }
        let do_outcomes_agree = match (earlier.status, self.status) {
            (Status::Unknown, _) | (_, Status::Unknown) => true,
            // To its host, the proxy's refusal is an error like any other.
            (Status::Failed, Status::Denied) => true,
            // A framework may hand a server's error on as text.
            (Status::Succeeded, Status::Failed) => evidence == Evidence::Id,
            (other, own) => other == own,
        };
        Some(if do_outcomes_agree && !self.has_several_calls { evidence } else { Evidence::Weak })
    }

    fn evidence_of_call(&self, earlier: &Self) -> Option<Evidence> {
        let is_in_one_trace = self.trace.is_some() && self.trace == earlier.trace;
        let is_child = self.parent_span_id.is_some() && self.parent_span_id == earlier.span_id;
        if is_in_one_trace && is_child {
            return Some(Evidence::Id);
        }
        let Some(named) = &self.host_action else {
            return self.evidence_of_likeness(earlier, is_in_one_trace);
        };
        let ActionRef { agent, run, action } = &earlier.reference;
        // The proxy may know only a subagent's parent, or a session from before `/clear`.
        let is_in_named_run = named.agent == *agent && run.starts_with(&named.run);
        let is_id_unique = is_in_named_run || named.action.len() >= UNIQUE_ID_BYTES;
        if named.agent == *agent && named.action == *action && is_id_unique {
            Some(Evidence::Id)
        } else if !is_in_named_run {
            None
        } else if earlier.stored_undated.is_some() && self.has_input_of(earlier) {
            Some(Evidence::Run).filter(|_| self.may_follow(earlier))
        } else {
            // Its id is another call's, or else one that its importer had to make up.
            self.evidence_of_likeness(earlier, is_in_one_trace).map(|_| Evidence::Weak)
        }
    }

    fn has_input_of(&self, other: &Self) -> bool {
        self.input.is_some() && self.input == other.input
    }

    /// A call that its host refused never went on its way.
    fn may_follow(&self, earlier: &Self) -> bool {
        earlier.status != Status::Denied || self.status == Status::Denied
    }

    /// What the inputs, the times and the places of two actions show, where no id ties them.
    fn evidence_of_likeness(&self, earlier: &Self, is_in_one_trace: bool) -> Option<Evidence> {
        // Erasing a run takes nothing from other runs but the echoes of its calls.
        let is_erased_together = self.erasure.is_some()
            && self.erasure == earlier.erasure
            && earlier.is_run_erased
            && !self.is_run_erased;
        let has_same_input = self.has_input_of(earlier) || is_erased_together;
        let is_comparable = |it: &Self| it.input.is_some() && !it.is_redacted;
        let has_other_input = !has_same_input && is_comparable(self) && is_comparable(earlier);
        if has_other_input || !self.may_follow(earlier) {
            return None;
        }
        let is_within = |most| self.distance(earlier).is_some_and(|distance| distance <= most);
        let is_server = self.vantage() == Vantage::McpServer;
        if is_in_one_trace && is_within(if is_server { NEAR_MICROS } else { TOGETHER_MICROS }) {
            return Some(Evidence::Time);
        }
        let machines = self.machine.as_ref().zip(earlier.machine.as_ref());
        let is_on_two_machines = machines.is_some_and(|(own, other)| own != other) && !is_server;
        let is_in_two_traces = self.trace.is_some() && earlier.trace.is_some() && !is_in_one_trace;
        if is_on_two_machines || is_in_two_traces {
            // A container has a host name of its own, and a server may start a trace of its own.
            return (has_same_input && is_within(TOGETHER_MICROS)).then_some(Evidence::Weak);
        }
        if !has_same_input {
            return is_within(TOGETHER_MICROS).then_some(Evidence::Weak);
        }
        let start = self.span.map(|(start, _)| start);
        let is_dated_by_batch =
            earlier.span.is_some_and(|(at, end)| at == end && Some(at) >= start);
        if is_within(if is_dated_by_batch { NEAR_MICROS } else { TOGETHER_MICROS }) {
            return Some(Evidence::Time);
        }
        let may_be_then = earlier.span.is_none() && earlier.stored_undated >= start;
        let is_possible = may_be_then || is_within(POSSIBLE_MICROS);
        (is_possible && !is_erased_together).then_some(Evidence::Weak)
    }
}
