//! Actions and findings as OCSF 1.8.0 events.

use std::collections::{BTreeMap, BTreeSet};

use deedbook_proto::{Word, checkpoint::SignedCheckpoint, hash};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Exported;
use crate::{
    answers::Story,
    findings::Finding,
    model::{action::Status, code::Severity},
};

/// An OCSF enum's number and caption.
type Coded = (u32, &'static str);

const API_ACTIVITY: [Coded; 2] = [(6, "Application Activity"), (6003, "API Activity")];
const DETECTION_FINDING: [Coded; 2] = [(2, "Findings"), (2004, "Detection Finding")];
const UNKNOWN: Coded = (0, "Unknown");
const CREATE: Coded = (1, "Create");

/// Turns the rows of one export into events that name its checkpoint.
pub struct Events {
    origin: String,
    checkpoint: String,
    /// By their refs, the `metadata.uid` of the actions that findings will name.
    action_uids: BTreeMap<String, String>,
}

fn severity(severity: Option<Severity>) -> Coded {
    match severity {
        None => (1, "Informational"),
        Some(Severity::Low) => (2, "Low"),
        Some(Severity::Medium) => (3, "Medium"),
        Some(Severity::High) => (4, "High"),
        Some(Severity::Critical) => (5, "Critical"),
    }
}

/// What its commands and results name, or else what was planned, as (URI, verb).
fn resources(story: &Story) -> BTreeSet<(&str, &str)> {
    let done = story.commands.iter().flat_map(|it| &it.resources);
    let mut named: Vec<_> = done.chain(story.results.iter().flat_map(|it| &it.resources)).collect();
    if named.is_empty() {
        named.extend(story.proposals.last().into_iter().flat_map(|it| &it.resources));
    }
    named.into_iter().map(|it| (&it.uri[..], &it.verb[..])).collect()
}

/// The weightiest verb decides. With `Other`, OCSF wants the source's own word as the name.
fn activity(resources: &BTreeSet<(&str, &str)>) -> Coded {
    let by_weight = [
        ("delete", (4, "Delete")),
        ("update", (3, "Update")),
        ("create", CREATE),
        ("execute", (99, "Execute")),
        ("connect", (99, "Connect")),
        ("read", (2, "Read")),
    ];
    let is_used = |verb| resources.iter().any(|(_, used)| *used == verb);
    by_weight.into_iter().find(|(verb, _)| is_used(*verb)).map_or(UNKNOWN, |(_, coded)| coded)
}

/// What the controls did about it: the action, and the disposition.
fn control(story: &Story) -> [Coded; 2] {
    let allowed = (1, "Allowed");
    match story.action.status {
        Status::Denied if story.commands.is_empty() => [(2, "Denied"), (25, "Rejected")],
        Status::Denied => [(2, "Denied"), (2, "Blocked")],
        _ if story.relied_on().any(|it| it.decision == "granted") => [allowed, (8, "Approved")],
        _ if story.relied_on().next().is_some() => [allowed, allowed],
        _ => [(3, "Observed"), (17, "Logged")],
    }
}

fn set(event: &mut Value, name: &str, (id, caption): Coded) {
    event[format!("{name}_id")] = id.into();
    event[name] = caption.into();
}

/// OCSF has no null: an attribute is there or it is not.
fn without_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(without_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}

fn classified(
    mut event: Value,
    [category, class]: [Coded; 2],
    activity: Coded,
    time: Timestamp,
) -> Value {
    let caption = if activity.0 == 99 { "Other" } else { activity.1 };
    event["category_uid"] = category.0.into();
    event["category_name"] = category.1.into();
    event["class_uid"] = class.0.into();
    event["class_name"] = class.1.into();
    event["activity_id"] = activity.0.into();
    event["activity_name"] = activity.1.into();
    event["type_uid"] = (class.0 * 100 + activity.0).into();
    event["type_name"] = format!("{}: {caption}", class.1).into();
    event["time"] = time.as_millisecond().into();
    without_nulls(&mut event);
    event
}

impl Events {
    /// Prepares events that name `checkpoint`.
    pub fn new(checkpoint: &SignedCheckpoint) -> Self {
        Self {
            origin: checkpoint.claim().origin.clone(),
            checkpoint: checkpoint.to_string(),
            action_uids: BTreeMap::new(),
        }
    }

    fn uid(&self, name: &str) -> String {
        hex::encode(&hash::source(&[&self.origin, name])[..16])
    }

    /// Adds an event's metadata and the checkpoint. Its `uid` is a digest of all that it said
    /// before, so a receiver that drops repeats still takes an event that has changed.
    fn stamped(&self, mut event: Value, run: &str, profiles: &[&str]) -> Value {
        let uid = self.uid(&event.to_string());
        let product = json!({"name": "Deedbook", "vendor_name": "Deedbook", "version": env!("CARGO_PKG_VERSION")});
        event["metadata"] = json!({"version": "1.8.0", "product": product, "profiles": profiles,
            "uid": uid, "correlation_uid": run, "log_name": self.origin});
        event["unmapped"]["proof"]["checkpoint"] = self.checkpoint.clone().into();
        event
    }

    /// An action as an API Activity event.
    pub fn of_action(&mut self, exported: &Exported) -> Value {
        let story = &exported.story;
        let row = &exported.story.action;
        let resources = resources(story);
        let worst = story.findings.iter().map(|it| it.severity).max();
        let operation = row.tool.as_deref().or(Some(&row.class[..]).filter(|it| !it.is_empty()));
        let records: Vec<_> = (exported.records.iter())
            .map(|it| json!({"index": it.index, "header_hash": hex::encode(it.hash())}))
            .collect();
        let mut event = json!({
            "message": row.summary,
            "actor": {
                "app_name": row.agent,
                "session": {"uid": row.run},
                "user": story.person().map(|name| json!({"name": name})),
            },
            "src_endpoint": {
                "svc_name": row.agent,
                "instance_uid": story.commands.iter().find_map(|it| it.sandbox.as_ref()),
            },
            "api": {"operation": operation.unwrap_or("unknown"), "request": {"uid": row.reference}},
            "resources": Vec::from_iter(resources.iter().map(|(uri, verb)| json!({"uid": uri, "labels": [verb]}))),
            // No record names a model's provider, which OCSF requires.
            "ai_model": story.model().map(|(name, version)| json!({"name": name, "version": version, "ai_provider": "unknown"})),
            "message_context": {"ai_role_id": 4, "ai_role": "Agent", "uid": row.run, "application": {"name": row.agent}},
            "authorizations": Vec::from_iter(story.approvals.iter().map(|it| json!({"decision": it.decision}))),
            "is_alert": worst.is_some(),
            "start_time": story.commands.iter().map(|it| it.time.as_millisecond()).min(),
            "end_time": story.results.iter().map(|it| it.time.as_millisecond()).max(),
            "status_code": story.results.iter().rev().find_map(|it| Some(it.exit_code?.to_string())),
            "status_detail": row.status.word(),
            "unmapped": {
                "ref": row.reference,
                "echo_of": row.echo_of,
                "may_echo": row.may_echo,
                "class": row.class,
                "environment": row.environment,
                "owner": story.owner,
                "goal": story.goal,
                "rationale": story.rationale,
                "grade": row.grade,
                "content": story.content(),
                "approvers": Vec::from_iter(story.approvals.iter().map(|it| &it.principal)),
                "findings": Vec::from_iter(story.findings.iter().map(|it| it.code)),
                "incidents": Vec::from_iter(exported.related_incidents.iter().map(|it| &it.incident)),
                "proof": {"records": records},
            },
        });
        let status = match row.status {
            Status::Succeeded => (1, "Success"),
            Status::Failed | Status::Denied => (2, "Failure"),
            Status::Unknown => UNKNOWN,
        };
        let [action, disposition] = control(story);
        set(&mut event, "status", status);
        set(&mut event, "severity", severity(worst));
        set(&mut event, "action", action);
        set(&mut event, "disposition", disposition);
        let event = classified(event, API_ACTIVITY, activity(&resources), row.time);
        let event = self.stamped(event, &row.run, &["ai_operation", "security_control"]);
        if let (Some(uid), Some(_)) = (event["metadata"]["uid"].as_str(), worst) {
            self.action_uids.insert(row.reference.clone(), uid.to_owned());
        }
        event
    }

    /// A finding as a Detection Finding event. It names the event of its action, if that came before.
    pub fn of_finding(&self, finding: &Finding) -> Value {
        let code = finding.code.word();
        let detail = finding.detail.as_deref().unwrap_or_default();
        let uid = self.uid(&format!("{code} {} {:?} {detail}", finding.index, finding.records));
        let records = Vec::from_iter(finding.records.iter().map(|index| json!({"index": index})));
        let mut event = json!({
            "message": finding.message,
            "finding_info": {
                "uid": uid,
                "title": finding.message,
                "desc": finding.detail,
                "types": [code],
                "analytic": {"name": code, "type_id": 1, "type": "Rule"},
            },
            "is_alert": true,
            "unmapped": {
                "agent": finding.agent,
                "ref": finding.reference,
                "differences": finding.differences,
                "proof": {"records": records},
            },
        });
        set(&mut event, "status", (1, "New"));
        set(&mut event, "severity", severity(Some(finding.severity)));
        set(&mut event, "confidence", if finding.uncertain { (1, "Low") } else { (3, "High") });
        set(&mut event, "action", (3, "Observed"));
        set(&mut event, "disposition", (15, "Detected"));
        let event = classified(event, DETECTION_FINDING, CREATE, finding.time);
        let mut event = self.stamped(event, &finding.run, &["security_control"]);
        if let Some(uid) = finding.reference.as_ref().and_then(|it| self.action_uids.get(it)) {
            event["finding_info"]["related_events"] = json!([{"uid": uid}]);
        }
        event
    }
}
