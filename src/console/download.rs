//! Files to save: a list's rows, and a record's proof.

use axum::{
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use deedbook_proto::Word;
use deedbook_query::{Cause, Completeness, Pager, Question};
use itertools::Itertools;
use serde_json::Value;
use std::io;

use super::{
    request::{PageRequest, Shown},
    text,
};
use crate::{Error, ErrorKind, Result, json, spreadsheet::CsvWriter};

/// The file is made in memory.
const ROWS_MAX: usize = 100_000;

/// The response header that lists the causes of what a file may be missing.
const GAPS_HEADER: &str = "deedbook-gaps";

fn file(name: &str, media_type: &str, content: Vec<u8>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    (headers, content).into_response()
}

pub(super) fn proof(request: &PageRequest) -> Result<Shown> {
    let index = request.query.index.ok_or_else(|| Error::invalid("a proof needs an `index`"))?;
    let name = format!("record-{index}.tlog-proof");
    let proof = request.prove(index)?;
    Ok(Shown::File(file(&name, "text/plain", proof.into())))
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn as_csv(rows: &[Value]) -> io::Result<Vec<u8>> {
    let names: Vec<&String> =
        rows.iter().filter_map(Value::as_object).flat_map(|row| row.keys()).unique().collect();
    let mut content = Vec::new();
    let mut writer = CsvWriter::new(&mut content)?;
    if !names.is_empty() {
        writer.write_row(&names)?;
    }
    for row in rows {
        writer.write_row(names.iter().map(|name| cell(&row[name])))?;
    }
    writer.finish()?;
    Ok(content)
}

fn as_json_lines(rows: &[Value]) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    for row in rows {
        json::write_line(&mut content, row)?;
    }
    Ok(content)
}

/// Refuses an inconclusive answer, as a file has no place to say that it is one.
fn require_conclusive(completeness: &Completeness) -> Result<()> {
    if completeness.has(Cause::Damage) {
        return Err(Error::damaged("part of the ledger cannot be read, so rows may be missing"));
    }
    match completeness.cannot_tell() {
        Some(why) => {
            Err(Error::invalid(why)
                .then("ask within the bundle's filter, or ask for a wider export"))
        }
        None => Ok(()),
    }
}

/// Answers with a file of every row that the page's filters pass, with the fields of `--json`.
pub(super) fn rows<Q: Question>(request: &PageRequest, format: &str) -> Result<Response> {
    type Encode = fn(&[Value]) -> io::Result<Vec<u8>>;
    let (media_type, encode): (&str, Encode) = match format {
        "csv" => ("text/csv", as_csv),
        "jsonl" => ("application/jsonl", as_json_lines),
        _ => return Err(Error::invalid("the format must be csv or jsonl")),
    };
    let mut query = request.limited(ROWS_MAX);
    query.cursor = None;
    let answer = Pager::new(&query, |query| request.ask::<Q>(query)).collect()?;
    if answer.next.is_some() {
        let most = text::number(&(ROWS_MAX as u64));
        return Err(Error::new(ErrorKind::TooLarge, format!("there are more than {most} rows"))
            .then("narrow the filters, or use the command line"));
    }
    require_conclusive(&answer.completeness)?;
    let rows = answer.rows.iter().map(serde_json::to_value);
    let rows: Vec<Value> = rows.try_collect().map_err(Error::unavailable_from)?;
    let name = format!("{}.{format}", Q::NAME.replace('/', "-"));
    let mut response = file(&name, media_type, encode(&rows)?);
    for cause in answer.completeness.gaps().iter().map(|gap| gap.cause.word()).unique() {
        response.headers_mut().append(GAPS_HEADER, HeaderValue::from_static(cause));
    }
    Ok(response)
}
