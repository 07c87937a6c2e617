//! Spans and log records, out of every form that OTLP is found in.

use base64::{Engine, prelude::BASE64_STANDARD};
use deedbook_proto::error::{Error, Result};
use opentelemetry_proto::tonic::collector::{
    logs::v1::ExportLogsServiceRequest, trace::v1::ExportTraceServiceRequest,
};
use prost::Message;
use serde_json::{Value, json};

use crate::import::json::{blocks, first, integer, text, time};

pub(super) const NAME: &str = "otlp";
const NESTS: [&str; 11] = [
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "resourceLogs",
    "resource_logs",
    "scopeLogs",
    "scope_logs",
    "trace",
];

/// Small exports of one span or log record each, so that a large one is never JSON all at once.
pub type Pieces = Box<dyn Iterator<Item = Value> + Send>;

pub(super) struct Signal {
    pub is_log: bool,
    /// Ids are in hex.
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub name: String,
    pub service: String,
    pub start: i64,
    pub end: i64,
    /// The cause, if the span failed.
    pub failure: Option<String>,
    /// A plain map.
    pub attributes: Value,
}

pub(super) fn recognises(item: &Value) -> bool {
    let has_nest = ["resourceSpans", "resource_spans", "resourceLogs", "resource_logs"]
        .iter()
        .any(|nest| item[nest].is_array());
    let is_tempo = |batch: &Value| {
        batch.get("scopeSpans").or(batch.get("instrumentationLibrarySpans")).is_some()
    };
    has_nest
        || is_tempo(&item["batches"][0])
        || item["trace"]["resourceSpans"].is_array()
        || item.get("resource").is_some()
            && (item["spans"].is_array() || item["logRecords"].is_array())
        || is_flat_span(item)
        || is_flat_span(&item["spans"][0])
}

fn is_flat_span(item: &Value) -> bool {
    (item["span_id"].is_string() || item["context"]["span_id"].is_string())
        && item["name"].is_string()
}

fn value_of(any: &Value) -> Value {
    let Some((kind, value)) =
        any.as_object().and_then(|any| any.iter().find(|(_, value)| !value.is_null()))
    else {
        return Value::Null;
    };
    match &kind[..] {
        "intValue" | "int_value" => integer::<i64>(value).into(),
        "arrayValue" | "array_value" => blocks(&value["values"]).iter().map(value_of).collect(),
        "kvlistValue" | "kvlist_value" => map_of(&value["values"]),
        _ => value.clone(),
    }
}

fn map_of(attributes: &Value) -> Value {
    match attributes {
        Value::Object(_) => attributes.clone(),
        pairs => {
            blocks(pairs).iter().map(|pair| (text(pair, "key"), value_of(&pair["value"]))).collect()
        }
    }
}

/// Hex is also base64, so the length decides.
fn id_of(id: &str) -> String {
    let decoded = matches!(id.len(), 12 | 24).then(|| BASE64_STANDARD.decode(id).ok()).flatten();
    decoded.map_or_else(|| id.trim_start_matches("0x").to_ascii_lowercase(), hex::encode)
}

fn time_of(item: &Value, fields: &[&str]) -> i64 {
    let micros = |value: &Value| match integer::<i64>(value) {
        Some(nanos) => nanos / 1000,
        None => value.as_f64().map_or_else(|| time(value), |nanos| (nanos / 1e3) as i64),
    };
    fields.iter().map(|field| micros(&item[field])).find(|time| *time > 0).unwrap_or(0)
}

impl Signal {
    fn new(item: &Value, service: &str, is_log: bool) -> Self {
        let attributes = map_of(&item["attributes"]);
        let status = &item["status"];
        let code = status.get("code").unwrap_or(&status["status_code"]);
        let is_error = integer(code) == Some(2)
            || code.as_str().is_some_and(|code| code.to_uppercase().ends_with("ERROR"));
        let events = blocks(&item["events"]).iter().chain(blocks(&item["span_events"]));
        let thrown =
            events.map(|event| text(&map_of(&event["attributes"]), "exception.message").to_owned());
        let stated = [
            first(status, &["message", "description"]),
            first(&attributes, &["exception.message", "error.type"]),
        ];
        let failure = (is_error || !text(&attributes, "error.type").is_empty()).then(|| {
            stated
                .map(String::from)
                .into_iter()
                .chain(thrown)
                .find(|cause| !cause.is_empty())
                .unwrap_or_default()
        });
        let body = value_of(&item["body"]);
        // Claude Code gives an event's full name only as the body.
        let names = [
            first(item, &["name", "eventName", "event_name"]),
            text(&attributes, "event.name"),
            body.as_str().unwrap_or_default(),
        ];
        let name = names
            .into_iter()
            .find(|name| !is_log || name.starts_with("claude_code.") || name.starts_with("codex."));
        let ids = item.get("context").unwrap_or(item);
        Self {
            is_log,
            trace: id_of(first(ids, &["traceId", "trace_id"])),
            id: id_of(first(ids, &["spanId", "span_id"])),
            parent: id_of(first(item, &["parentSpanId", "parent_span_id", "parent_id"])),
            name: name.unwrap_or_default().to_owned(),
            service: service.to_owned(),
            start: match is_log {
                true => time_of(item, &["timeUnixNano", "time_unix_nano", "observedTimeUnixNano"]),
                false => {
                    time_of(item, &["startTimeUnixNano", "start_time_unix_nano", "start_time"])
                }
            },
            end: time_of(item, &["endTimeUnixNano", "end_time_unix_nano", "end_time"]),
            failure,
            attributes,
        }
    }

    pub fn get(&self, names: &[&str]) -> &str {
        first(&self.attributes, names)
    }

    /// The first of these attributes that is there, of whichever type.
    pub fn any(&self, names: &[&str]) -> &Value {
        names
            .iter()
            .map(|name| &self.attributes[name])
            .find(|value| !value.is_null())
            .unwrap_or(&Value::Null)
    }
}

/// Calls `take` with each span and log record in `item`.
pub(super) fn each_in(item: &Value, service: &str, take: &mut impl FnMut(Signal)) {
    let resource = map_of(&item["resource"]["attributes"]);
    let service = resource["service.name"].as_str().unwrap_or(service);
    if is_flat_span(item) {
        return take(Signal::new(item, service, false));
    }
    for (list, is_log) in [("spans", false), ("logRecords", true), ("log_records", true)] {
        for signal in blocks(&item[list]) {
            take(Signal::new(signal, service, is_log));
        }
    }
    for nest in NESTS.iter().filter_map(|nest| item.get(nest)) {
        for inner in nest.as_array().map_or(std::slice::from_ref(nest), Vec::as_slice) {
            each_in(inner, service, take);
        }
    }
}

/// Only the service's name is used, and the resource is repeated for each piece.
fn service_of(resource: impl serde::Serialize) -> Value {
    json!({"attributes": {"service.name": map_of(&json!(resource)["attributes"])["service.name"]}})
}

/// Takes a decoded export of traces apart.
pub fn of_traces(request: ExportTraceServiceRequest) -> Pieces {
    Box::new(request.resource_spans.into_iter().flat_map(|group| {
        let resource = service_of(group.resource);
        let spans = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
        spans.map(move |span| json!({"resource": resource, "spans": [span]}))
    }))
}

/// Takes a decoded export of logs apart.
pub fn of_logs(request: ExportLogsServiceRequest) -> Pieces {
    Box::new(request.resource_logs.into_iter().flat_map(|group| {
        let resource = service_of(group.resource);
        let records = group.scope_logs.into_iter().flat_map(|scope| scope.log_records);
        records.map(move |record| json!({"resource": resource, "logRecords": [record]}))
    }))
}

/// Decodes an export of traces or of logs. A file does not say which it holds, but only spans have
/// a trace's id as field 1.
pub(in crate::import) fn decode_either(message: &[u8]) -> Result<Pieces> {
    let traces = ExportTraceServiceRequest::decode(message).ok().filter(|request| {
        let scopes = request.resource_spans.iter().flat_map(|group| &group.scope_spans);
        scopes.flat_map(|scope| &scope.spans).any(|span| span.trace_id.len() == 16)
    });
    traces.map(|traces| Ok(of_traces(traces))).unwrap_or_else(|| {
        ExportLogsServiceRequest::decode(message)
            .map(of_logs)
            .map_err(|_| Error::invalid("it is neither JSON nor a whole OTLP export in protobuf"))
    })
}
