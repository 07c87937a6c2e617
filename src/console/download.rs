//! Files to save: a list's rows, and a record's proof.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use deedbook_query::{Question, export::spreadsheet_cell};
use itertools::Itertools;
use serde_json::Value;

use super::{
    text,
    visit::{Shown, Visit},
};
use crate::{Error, ErrorKind, Result, json};

/// The file is made in memory.
const ROWS_MAX: usize = 100_000;

fn file(name: &str, media_type: &str, content: Vec<u8>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    (headers, content).into_response()
}

pub(super) fn proof(visit: &Visit) -> Result<Shown> {
    let index = visit.query.index.ok_or_else(|| Error::invalid("a proof needs an `index`"))?;
    let (name, proof) = (format!("record-{index}.tlog-proof"), visit.prove(index)?);
    Ok(Shown::File(file(&name, "text/plain", proof.into())))
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => spreadsheet_cell(text),
        other => spreadsheet_cell(&other.to_string()),
    }
}

fn spreadsheet(rows: &[Value]) -> csv::Result<Vec<u8>> {
    let names: Vec<&String> =
        rows.iter().filter_map(Value::as_object).flat_map(|row| row.keys()).unique().collect();
    let mut writer = csv::WriterBuilder::new();
    let mut writer = writer.quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    if !names.is_empty() {
        writer.write_record(&names)?;
    }
    for row in rows {
        writer.write_record(names.iter().map(|name| cell(&row[name])))?;
    }
    Ok(writer.into_inner().map_err(|error| error.into_error())?)
}

/// Every row that the page's filters pass, with the fields of `--json`.
pub(super) fn rows<Q: Question>(visit: &Visit, format: &str) -> Result<Response> {
    if !["csv", "jsonl"].contains(&format) {
        return Err(Error::invalid("the format must be csv or jsonl"));
    }
    let mut query = visit.limited(ROWS_MAX);
    query.cursor = None;
    let answer = visit.ask::<Q>(&query)?;
    if answer.next.is_some() {
        let most = text::number(&(ROWS_MAX as u64));
        return Err(Error::new(ErrorKind::TooLarge, format!("there are more than {most} rows"))
            .then("narrow the filters, or use the command line"));
    }
    // A file has no place for a warning.
    if visit.has_damage() {
        return Err(Error::damaged("part of the ledger cannot be read, so rows may be missing"));
    }
    let rows: Vec<Value> = answer
        .rows
        .iter()
        .map(serde_json::to_value)
        .try_collect()
        .map_err(Error::unavailable_from)?;
    let name = format!("{}.{format}", Q::NAME.replace('/', "-"));
    Ok(match format {
        "csv" => file(&name, "text/csv", spreadsheet(&rows).map_err(Error::unavailable_from)?),
        _ => {
            let mut lines = Vec::new();
            rows.iter().try_for_each(|row| json::write_line(&mut lines, row))?;
            file(&name, "application/jsonl", lines)
        }
    })
}
