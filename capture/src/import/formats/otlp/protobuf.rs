//! Decodes an export in protobuf, one span or log record at a time.
//!
//! An empty span is 2 bytes as sent and hundreds in memory, so an export is never decoded whole.

use bytes::Bytes;
use deedbook_proto::error::{Error, ErrorKind, Result};
use opentelemetry_proto::tonic::{logs::v1::LogRecord, resource::v1::Resource, trace::v1::Span};
use prost::{Message, encoding::decode_varint};
use serde::Serialize;
use serde_json::{Value, json};

use super::signal::used_attributes;

/// The field numbers that exports of traces and of logs share.
const GROUPS: u64 = 1;
const RESOURCE: u64 = 1;
const SCOPES: u64 = 2;
const SIGNALS: u64 = 2;

/// One span may always hold this many messages, and otherwise one for every so many of its bytes.
const MESSAGES_MIN: usize = 1 << 16;
const BYTES_PER_MESSAGE: usize = 128;
/// The decoder goes no deeper.
const DEPTH_MAX: usize = 100;

/// Small exports of one span or log record each. An error stands for one that is past a limit.
pub type Pieces = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// Takes an export of traces apart, once all of it has proved sound.
pub fn of_traces(export: Bytes) -> Result<Pieces> {
    pieces::<Span>(export, "spans")
}

/// Takes an export of logs apart, once all of it has proved sound.
pub fn of_logs(export: Bytes) -> Result<Pieces> {
    pieces::<LogRecord>(export, "logRecords")
}

/// Takes apart an export of traces or of logs. A file does not say which it holds, but only spans
/// have a trace's id as field 1.
pub(in crate::import) fn decode_either(export: Bytes) -> Result<Pieces> {
    let has_trace = |signal: Bytes| fields(signal, 1).flatten().any(|id| id.len() == 16);
    let is_traces =
        fields(export.clone(), GROUPS).flatten().flat_map(signals).flatten().any(has_trace);
    let pieces = if is_traces { of_traces(export) } else { of_logs(export) };
    pieces.map_err(|error| match error.kind() {
        ErrorKind::TooLarge => error,
        _ => Error::invalid("it is neither JSON nor a whole OTLP export in protobuf"),
    })
}

fn pieces<S: Message + Default + Serialize>(export: Bytes, list: &'static str) -> Result<Pieces> {
    for group in fields(export.clone(), GROUPS) {
        let group = group?;
        resource_of(&group)?;
        for signal in signals(group) {
            match decode::<S>(signal?) {
                Err(error) if error.kind() != ErrorKind::TooLarge => return Err(error),
                _ => {}
            }
        }
    }
    Ok(Box::new(fields(export, GROUPS).flatten().flat_map(move |group| {
        let attributes = resource_of(&group).unwrap_or_default();
        signals(group).map(move |signal| {
            let resource = json!({"attributes": attributes});
            Ok(json!({"resource": resource, list: [decode::<S>(signal?)?]}))
        })
    })))
}

/// What is used of a group's resource.
fn resource_of(group: &Bytes) -> Result<Value> {
    let Some(resource) = fields(group.clone(), RESOURCE).last() else { return Ok(Value::Null) };
    let resource = json!(decode::<Resource>(resource?)?);
    Ok(used_attributes(&resource))
}

fn signals(group: Bytes) -> impl Iterator<Item = Result<Bytes>> {
    fields(group, SCOPES).flat_map(|scope| match scope {
        Ok(scope) => itertools::Either::Left(fields(scope, SIGNALS)),
        Err(error) => itertools::Either::Right(std::iter::once(Err(error))),
    })
}

fn decode<M: Message + Default>(message: Bytes) -> Result<M> {
    if messages_in(&message, 0) > MESSAGES_MIN.max(message.len() / BYTES_PER_MESSAGE) {
        return Err(Error::new(ErrorKind::TooLarge, "it is past the limit of values for its size"));
    }
    M::decode(message).map_err(Error::invalid_from)
}

/// Counts the messages in one, at any depth. With no schema, a text is read as a message too, but
/// it soon stops parsing.
fn messages_in(message: &[u8], depth: usize) -> usize {
    let mut rest = message;
    let mut count = 0;
    while depth <= DEPTH_MAX
        && let Some((_, value)) = next_field(&mut rest)
    {
        count += value.map_or(0, |inner| 1 + messages_in(inner, depth + 1));
    }
    count
}

/// The values of a message's field that holds messages or bytes. It ends after an error.
fn fields(message: Bytes, wanted: u64) -> impl Iterator<Item = Result<Bytes>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < message.len() {
            let mut rest = &message[at..];
            let field = next_field(&mut rest);
            at = message.len() - rest.len();
            match field {
                Some((number, _)) if number != wanted => {}
                Some((_, Some(value))) => return Some(Ok(message.slice_ref(value))),
                _ => {
                    at = message.len();
                    return Some(Err(Error::invalid("a field is cut short, or of a wrong type")));
                }
            }
        }
        None
    })
}

/// Takes one field off a message: its number, and its bytes unless it is a number. It returns `None`
/// at the end, or where a decoder would stop too.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, Option<&'a [u8]>)> {
    let key = decode_varint(rest).ok().filter(|key| key >> 3 != 0)?;
    let mut value = None;
    match key & 7 {
        0 => _ = decode_varint(rest).ok()?,
        1 => _ = rest.split_off(..8)?,
        2 => {
            let length = decode_varint(rest).ok()?.try_into().ok()?;
            value = Some(rest.split_off(..length)?);
        }
        // The edges of a group.
        3 | 4 => {}
        5 => _ = rest.split_off(..4)?,
        _ => return None,
    }
    Some((key >> 3, value))
}
