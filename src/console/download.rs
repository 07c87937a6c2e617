//! Files to save: a list's rows, and a record's proof.

use std::io;

use axum::{
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use deedbook_proto::Word;
use deedbook_query::{Cause, Completeness, Pager, Question};
use itertools::Itertools;
use serde_json::Value;

use super::{request::PageRequest, sheet::Shown, text};
use crate::{
    Error, ErrorKind, Result,
    export::{Download, archive},
    json,
    manifest::{Format, SignedManifest},
    spreadsheet::CsvWriter,
};

/// The file is made in memory.
const ROWS_MAX: usize = 100_000;

/// The response header that lists the causes of what a file may be missing.
const GAPS_HEADER: &str = "deedbook-gaps";

/// The response header that holds a file's signed manifest, in base64.
const MANIFEST_HEADER: &str = "deedbook-manifest";

fn file(name: &str, media_type: &str, content: Vec<u8>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    (headers, content).into_response()
}

pub(super) fn proof(request: &PageRequest) -> Result<Shown> {
    let index = request.query.index.ok_or_else(|| Error::invalid("a proof needs an `index`"))?;
    let name = format!("record-{index}.tlog-proof");
    let proof = request.prove(index)?;
    Ok(Shown::File(file(&name, "text/plain; charset=utf-8", proof.into())))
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

/// Answers with a file and its manifest in one archive.
fn archived(name: &str, content: &[u8], manifest: SignedManifest) -> Result<Response> {
    let mut bytes = Vec::new();
    archive::write(&mut bytes, name, |out| {
        out.write_all(content)?;
        Ok(manifest)
    })?;
    Ok(file(&format!("{name}.zip"), archive::MEDIA_TYPE, bytes))
}

/// Answers with a file alone, whose manifest is in a header.
fn bare(
    name: &str,
    format: Format,
    content: Vec<u8>,
    manifest: Option<SignedManifest>,
) -> Result<Response> {
    let mut response = file(name, format.media_type(), content);
    if let Some(manifest) = manifest {
        let value = BASE64.encode(manifest.to_string()).parse().map_err(Error::unavailable_from)?;
        response.headers_mut().insert(MANIFEST_HEADER, value);
    }
    Ok(response)
}

/// Answers with a file of every row that the page's filters pass, as JSON has them. The ledger
/// records it as an export.
pub(super) fn rows<Q: Question>(request: &PageRequest, format: &str) -> Result<Response> {
    type Encode = fn(&[Value]) -> io::Result<Vec<u8>>;
    let inside_archive = format.strip_suffix(".zip");
    let (format, encode): (Format, Encode) = match inside_archive.unwrap_or(format) {
        "csv" => (Format::Csv, as_csv),
        "jsonl" => (Format::Jsonl, as_json_lines),
        _ => return Err(Error::invalid("the format must be csv or jsonl, with or without .zip")),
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
    let content = encode(&rows)?;
    query.limit = None;
    let manifest = request.attest(Download {
        question: Q::NAME,
        query: &query,
        format,
        rows: rows.len() as u64,
        notes: answer.completeness.notes(),
        content: &content,
    })?;
    let name = format!("{}.{}", Q::NAME.replace('/', "-"), format.extension());
    let mut response = match manifest {
        Some(manifest) if inside_archive.is_some() => archived(&name, &content, manifest)?,
        manifest => bare(&name, format, content, manifest)?,
    };
    for cause in answer.completeness.gaps().iter().map(|gap| gap.cause.word()).unique() {
        response.headers_mut().append(GAPS_HEADER, HeaderValue::from_static(cause));
    }
    Ok(response)
}
