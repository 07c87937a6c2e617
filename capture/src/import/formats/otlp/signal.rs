//! Spans and log records, out of every form that OTLP is found in.

use base64::{Engine, prelude::BASE64_STANDARD};
use deedbook_proto::error::Result;
use deedbook_query::origin::{BRANCH_LABEL, MACHINE_LABEL, REPOSITORY_LABEL};
use serde_json::Value;

use crate::import::{
    event::Place,
    json::{blocks, first, integer, text, time, unfolded},
};

pub(in crate::import) const NAME: &str = "otlp";
const AGENT_PREFIXES: [&str; 3] = ["claude_code.", "codex.", "gemini_cli."];
/// The attributes that name a run's person, the best first.
const PERSON: [&str; 4] = ["user.email", "enduser.id", "user.name", "process.owner"];
/// The same for each label of its origin.
const ORIGIN: [(&str, &[&str]); 3] = [
    (MACHINE_LABEL, &["host.name"]),
    (REPOSITORY_LABEL, &["vcs.repository.url.full", "vcs.repository.name"]),
    (BRANCH_LABEL, &["vcs.ref.head.name"]),
];
/// Each signal has its own copy of these, so a longer one is cut.
const ORIGIN_BYTES_MAX: usize = 512;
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

pub(super) struct Signal {
    pub is_log: bool,
    /// It is a span of the kind that a server makes for a request.
    pub is_server: bool,
    /// Ids are in hex.
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub name: String,
    pub service: String,
    person: String,
    origin: Vec<(&'static str, String)>,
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
        // A list of very many values comes folded.
        _ if value["values"].is_string() => value["values"].clone(),
        "arrayValue" | "array_value" => blocks(&value["values"]).iter().map(value_of).collect(),
        "kvlistValue" | "kvlist_value" => map_of(&value["values"]),
        _ => value.clone(),
    }
}

/// Those of a resource's attributes that are read.
pub(super) fn used_attributes(resource: &Value) -> Value {
    let all = map_of(&resource["attributes"]);
    let of_origin = ORIGIN.iter().flat_map(|(_, names)| names.iter().copied());
    let cut = |name| {
        let value = text(&all, name);
        (name, &value[..value.floor_char_boundary(ORIGIN_BYTES_MAX)])
    };
    let stated = PERSON.into_iter().chain(of_origin).map(cut).filter(|(_, it)| !it.is_empty());
    stated.chain([("service.name", text(&all, "service.name"))]).collect()
}

pub(super) fn map_of(attributes: &Value) -> Value {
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
    fn new(item: &Value, resource: &Value, is_log: bool) -> Self {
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
        let is_of_agent = |name: &&str| AGENT_PREFIXES.iter().any(|it| name.starts_with(it));
        let own = names[..2].iter().copied().find(|name| !name.is_empty());
        let name = names.into_iter().find(is_of_agent).filter(|_| is_log).or(own);
        let ids = item.get("context").unwrap_or(item);
        let stated = |names: &[&str]| {
            let mut values =
                names.iter().flat_map(|name| [text(&attributes, name), text(resource, name)]);
            let value = values.find(|value| !value.is_empty()).unwrap_or_default();
            value[..value.floor_char_boundary(ORIGIN_BYTES_MAX)].to_owned()
        };
        Self {
            is_log,
            is_server: integer(&item["kind"]) == Some(2)
                || text(item, "kind").to_uppercase().ends_with("SERVER"),
            trace: id_of(first(ids, &["traceId", "trace_id"])),
            id: id_of(first(ids, &["spanId", "span_id"])),
            parent: id_of(first(item, &["parentSpanId", "parent_span_id", "parent_id"])),
            name: name.unwrap_or_default().to_owned(),
            service: text(resource, "service.name").to_owned(),
            person: stated(&PERSON),
            origin: ORIGIN.iter().map(|(label, names)| (*label, stated(names))).collect(),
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

    /// Adds to a place whose run it is and where that ran, as far as the sender says.
    pub fn locate(&self, at: Place) -> Place {
        Place { person: self.person.clone(), origin: self.origin.clone(), ..at }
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

/// Calls `take` with each span and log record in `item`, or with the reason why it cannot be read.
pub(super) fn each_in(item: &Value, take: &mut impl FnMut(Result<Signal>)) {
    each_of_resource(item, &Value::Null, take);
}

/// `resource` has the attributes of the resource around `item`.
fn each_of_resource(item: &Value, resource: &Value, take: &mut impl FnMut(Result<Signal>)) {
    let own = item["resource"].get("attributes").map(map_of);
    let resource = own.as_ref().unwrap_or(resource);
    if is_flat_span(item) {
        return take(Ok(Signal::new(item, resource, false)));
    }
    for (list, is_log) in [("spans", false), ("logRecords", true), ("log_records", true)] {
        for signal in blocks(&item[list]) {
            take(unfolded(signal).map(|signal| Signal::new(&signal, resource, is_log)));
        }
    }
    for nest in NESTS.iter().filter_map(|nest| item.get(nest)) {
        for inner in nest.as_array().map_or(std::slice::from_ref(nest), Vec::as_slice) {
            each_of_resource(inner, resource, take);
        }
    }
}
