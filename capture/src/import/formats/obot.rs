//! Obot's audit log, where one event is one finished call.

use std::path::Path;

use deedbook_proto::{
    error::{Error, Result},
    v1::{Outcome, Verb},
};
use deedbook_query::marks;
use serde_json::Value;

use crate::import::{
    call::{Call, Naming},
    ending::{Decision, Ending},
    event::Place,
    json::{first, integer, plain, text, time, unquoted},
    log::Log,
    reader::{Format, Reader},
};

struct AuditLog;

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    recognises(item).then(|| Format::new("obot", AuditLog))
}

fn recognises(item: &Value) -> bool {
    matches!(text(item, "eventType"), "mcp_call" | "local_agent_tool_call")
}

fn ending(outcome: &Value, response: &Value) -> Ending {
    let mut ending = Ending::of_fields(response.get("result").unwrap_or(response));
    let cause = first(outcome, &["error", "reason"]);
    if ending.output.is_empty() {
        cause.clone_into(&mut ending.output);
    }
    ending.outcome = match text(outcome, "status") {
        // A gateway's success may be a tool's failure, delivered well.
        "success" if ending.outcome != Outcome::Failed => Outcome::Succeeded,
        "success" | "failure" | "timeout" => Outcome::Failed,
        "denied" => Outcome::Denied,
        _ => Outcome::Unspecified,
    };
    ending
}

impl Reader for AuditLog {
    fn read(&mut self, event: &Value, log: &mut Log) -> Result<bool> {
        if !recognises(event) {
            return Ok(false);
        }
        let action = &event["action"];
        let target = &event["target"];
        let details = &event["details"];
        let is_mcp = event["eventType"] == "mcp_call";
        let operation = text(action, "operation");
        // Handshakes and listings do nothing.
        if is_mcp && !matches!(operation, "tools/call" | "resources/read" | "prompts/get") {
            return Ok(false);
        }
        if event["id"].is_null() {
            return Err(Error::invalid("this event has no `id`"));
        }
        let trace = &details["trace"];
        let actor = &event["actor"];
        let number = plain(&event["id"]);
        let occurred = first(&event["timestamp"], &["occurredAt", "recordedAt"]);
        let names = [
            text(&details["agent"], "provider"),
            text(event, "client"),
            text(&event["client"], "name"),
            text(&details["client"], "name"),
        ];
        let agent = names.into_iter().find(|name| !name.is_empty()).unwrap_or("obot");
        let day = format!("obot-{}", occurred.get(..10).unwrap_or_default());
        let session = Some(text(trace, "sessionID")).filter(|id| !id.is_empty());
        let at = Place {
            model: text(&details["agent"], "model").to_owned(),
            cwd: text(&details["environment"], "cwd").to_owned(),
            time: time(&occurred.into()),
            policy: vec![("permission_mode", text(&details["agent"], "permissionMode").to_owned())],
            ..Place::new("obot", agent, session.unwrap_or(&day))
        };
        // What the server received counts, if a filter changed it.
        let request = &details["request"];
        let body = unquoted(
            request.get("mutatedBody").filter(|body| !body.is_null()).unwrap_or(&request["body"]),
        );
        let input = if is_mcp { body.get("params").unwrap_or(&body) } else { &body };
        let input = input.get("arguments").filter(|_| is_mcp).unwrap_or(input);
        let tool = action["name"].as_str().unwrap_or(text(target, "name"));
        let made_up = format!("event-{number}");
        let id = Some(text(trace, "toolUseID")).filter(|id| !id.is_empty()).unwrap_or(&made_up);
        let mut call = match is_mcp {
            true => Call {
                id: id.into(),
                tool: tool.into(),
                class: "mcp",
                relay_mark: Some(marks::MCP_SERVER),
                arguments: input.clone(),
                ..Call::default()
            },
            false => Call::new(id, tool, input),
        };
        if operation == "resources/read" {
            call.names(input["uri"].as_str().unwrap_or(tool), Verb::Read);
        }
        call.naming = Naming::Given(at.digest(&["event", &number, occurred]));
        call.labels = vec![
            ("server", first(&target["parent"], &["name", "id"]).to_owned()),
            ("actor", plain(&actor["id"])),
            ("credential_id", text(actor, "credentialID").to_owned()),
        ];
        let mut ending = ending(&event["outcome"], &unquoted(&details["response"]["body"]));
        if is_mcp && ending.outcome == Outcome::Denied {
            ending.decision = Some(Decision::automatic(
                Outcome::Denied,
                first(&event["outcome"], &["reason", "error"]),
            ));
        }
        let status = integer::<u16>(&event["outcome"]["httpStatus"]);
        ending.labels.extend(status.map(|status| ("http_status", status.to_string())));
        log.finished_call(&at, &call, at.time, ending);
        Ok(true)
    }
}
