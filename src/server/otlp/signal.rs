//! The two kinds of export, and their answers, in protobuf or JSON.

use bytes::Bytes;
use deedbook_capture::import::{
    otlp::{self, Pieces},
    parse_json,
};
use opentelemetry_proto::tonic::collector::{
    logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceResponse},
    trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse},
};
use prost::Message;
use serde_json::{Value, json};

use super::weight;
use crate::{Error, ErrorKind, Result};

/// How many spans or log records will never be taken, and why.
pub(super) type Rejected = Option<(i64, String)>;

#[derive(Clone, Copy)]
pub(super) enum Signal {
    Traces,
    Logs,
}

impl Signal {
    /// Takes an export apart, or refuses it.
    pub fn decode(self, bytes: Bytes, is_json: bool, bytes_max: usize) -> Result<Pieces> {
        weight::check(&bytes, is_json, bytes_max)?;
        let malformed = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("the body is no OTLP export: {cause}"))
        };
        let refusal = |error: Error| {
            if error.kind() == ErrorKind::TooLarge {
                error.at("the export")
            } else {
                malformed(&error)
            }
        };
        if !is_json {
            let pieces = match self {
                Self::Traces => otlp::of_traces(bytes),
                Self::Logs => otlp::of_logs(bytes),
            };
            return pieces.map_err(refusal);
        }
        let text = str::from_utf8(&bytes).map_err(|error| malformed(&error))?;
        let export = parse_json(text.trim_start_matches('\u{feff}')).map_err(refusal)?;
        let list = match self {
            Self::Traces => "resourceSpans",
            Self::Logs => "resourceLogs",
        };
        match export.is_object() && matches!(export[list], Value::Array(_) | Value::Null) {
            true => Ok(Box::new(std::iter::once(Ok(export)))),
            false => Err(malformed(&format!("it must be an object with a list `{list}`"))),
        }
    }

    pub fn answer(self, rejected: Rejected, is_json: bool) -> Vec<u8> {
        let count_name = match self {
            Self::Traces if !is_json => return traces_answer(rejected).encode_to_vec(),
            Self::Logs if !is_json => return logs_answer(rejected).encode_to_vec(),
            Self::Traces => "rejectedSpans",
            Self::Logs => "rejectedLogRecords",
        };
        let partial = |(count, cause): (i64, String)| json!({"partialSuccess": {count_name: count.to_string(), "errorMessage": cause}});
        rejected.map_or(json!({}), partial).to_string().into()
    }
}

fn traces_answer(rejected: Rejected) -> ExportTraceServiceResponse {
    let partial = |(rejected_spans, error_message)| ExportTracePartialSuccess {
        rejected_spans,
        error_message,
    };
    ExportTraceServiceResponse { partial_success: rejected.map(partial) }
}

fn logs_answer(rejected: Rejected) -> ExportLogsServiceResponse {
    let partial = |(rejected_log_records, error_message)| ExportLogsPartialSuccess {
        rejected_log_records,
        error_message,
    };
    ExportLogsServiceResponse { partial_success: rejected.map(partial) }
}
