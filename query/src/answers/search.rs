//! `search`: the records whose text holds some words.

use bytes::Bytes;
use prost::Message;
use std::{borrow::Cow, ops::ControlFlow};

use deedbook_proto::{
    hash::SALT_BYTES,
    v1::{Details, Step, details::Body},
};
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{RecordRow, blind_spots};
use crate::{
    engine::{
        chronology::Moment,
        completeness::{Cause, Gap},
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::{Query, required},
        view::{ContentState, View},
    },
    error::QueryError,
    model::{record::Record, step},
    text::counted,
};

const TEXT_BYTES_MAX: usize = 1024;
const BYTES_BEFORE: usize = 40;
const BYTES_AFTER: usize = 120;

/// A record that holds the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SearchRow {
    /// The record.
    #[serde(flatten)]
    pub record: RecordRow,
    /// Where the first match is, such as `command`, `rationale` or `output`.
    pub field: String,
    /// That match, with a little of the text around it.
    pub excerpt: String,
}

struct Needle {
    whole: Regex,
    /// A piece that no quoting, escaping or split into arguments can hide in the stored bytes.
    piece: Regex,
}

type Field<'a> = (&'static str, Cow<'a, str>);

impl Needle {
    fn new(text: &str) -> Result<Self, QueryError> {
        if text.len() > TEXT_BYTES_MAX {
            let fault = format!("the text is past the limit of {TEXT_BYTES_MAX} bytes");
            return Err(QueryError::BadQuery(fault));
        }
        let literal = |text: &str| {
            let built = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
            built.map_err(|error| QueryError::BadQuery(error.to_string()))
        };
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        let piece = words.max_by_key(|word| word.len()).unwrap_or_default();
        Ok(Self { whole: literal(text)?, piece: literal(piece)? })
    }

    fn excerpt(&self, bytes: &[u8]) -> Option<String> {
        let found = self.whole.find(bytes)?;
        let is_inside_char = |at: &usize| bytes.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
        let boundary = |at: usize| (at..at + 4).find(|at| !is_inside_char(at)).unwrap_or(at);
        let start = boundary(found.start().saturating_sub(BYTES_BEFORE)).min(found.start());
        let end = boundary(found.end() + BYTES_AFTER).min(bytes.len());
        let [lead, trail] =
            [start > 0, end < bytes.len()].map(|is_cut| if is_cut { "…" } else { "" });
        Some(format!("{lead}{}{trail}", String::from_utf8_lossy(&bytes[start..end])))
    }
}

fn add_strings(value: Value, fields: &mut Vec<Field>) {
    match value {
        Value::String(text) => fields.push(("arguments", text.into())),
        Value::Array(items) => items.into_iter().for_each(|item| add_strings(item, fields)),
        Value::Object(members) => members.into_iter().for_each(|(_, it)| add_strings(it, fields)),
        _ => {}
    }
}

fn add_step<'a>(name: &'static str, step: &'a Step, fields: &mut Vec<Field<'a>>) {
    fields.extend([(name, step::whole(step).into()), (name, step.argv.join(" ").into())]);
    fields.extend([("tool", (&step.tool).into()), ("arguments", (&step.arguments).into())]);
    add_strings(serde_json::from_str(&step.arguments).unwrap_or_default(), fields);
    fields.push(("cwd", (&step.cwd).into()));
}

pub(crate) fn fields(details: &Details) -> Vec<Field<'_>> {
    let mut fields = Vec::new();
    let mut texts = Vec::new();
    match &details.body {
        Some(Body::Run(run)) => texts.extend([
            ("goal", &run.goal),
            ("owner", &run.owner),
            ("on_behalf_of", &run.on_behalf_of),
        ]),
        Some(Body::Context(context)) => {
            if let Some(step) = context.nested_call.as_ref().and_then(|call| call.step.as_ref()) {
                add_step("command", step, &mut fields);
            }
            texts.extend([("source", &context.source), ("text", &context.text)]);
        }
        Some(Body::Proposal(plan)) => {
            fields.push(("rationale", (&plan.rationale).into()));
            for step in plan.steps.iter() {
                add_step("step", step, &mut fields);
            }
            texts.extend(plan.alternatives.iter().map(|other| ("alternative", other)));
        }
        Some(Body::Command(command)) => {
            if let Some(step) = &command.step {
                add_step("command", step, &mut fields);
            }
            texts.extend([
                ("sandbox", &command.sandbox),
                ("credential", &command.credential),
                ("snapshot", &command.snapshot),
            ]);
        }
        Some(Body::Result(result)) => texts.push(("output", &result.output)),
        Some(Body::Egress(egress)) => texts.extend([("url", &egress.url), ("host", &egress.host)]),
        Some(Body::Rollback(rollback)) => texts.push(("snapshot", &rollback.snapshot)),
        _ => {}
    }
    texts.extend([("note", &details.note), ("person", &details.person)]);
    texts.extend(details.resources.iter().map(|resource| ("resource", &resource.uri)));
    texts.extend(details.labels.values().map(|value| ("label", value)));
    fields.extend(texts.into_iter().map(|(name, text)| (name, Cow::from(text))));
    fields
}

/// Only the `cuts` of a record's details, which is much quicker to decode than all of them.
#[derive(Message)]
struct Cuts {
    #[prost(bytes = "bytes", repeated, tag = "14")]
    cuts: Vec<Bytes>,
}

/// How many records could not be searched in full, for each reason.
#[derive(Default)]
struct Unsearched {
    erased: u64,
    withheld: u64,
    cut: u64,
}

/// Returns the field and the excerpt of the first match in a record.
fn first_match(
    view: &View,
    record: &Record,
    needle: &Needle,
    unsearched: &mut Unsearched,
) -> Result<Option<(&'static str, String)>, QueryError> {
    let mut absent = None;
    let mut is_cut = false;
    let mut found = None;
    for part in 0..record.header.commitments.len() {
        if view.is_erased(record, part) {
            absent = Some(ContentState::Erased);
        }
        match view.shown_part(record, part)? {
            Err(state) => absent = Some(state),
            Ok(salted) if part > 0 => {
                found =
                    needle.excerpt(&salted[SALT_BYTES..]).map(|excerpt| ("attachment", excerpt));
            }
            Ok(salted) => {
                let cuts = Cuts::decode(salted.slice(SALT_BYTES..));
                is_cut = cuts.is_ok_and(|details| !details.cuts.is_empty());
                if needle.piece.is_match(&salted) {
                    let (details, _) = view.shown_details(record)?;
                    let hit =
                        |(name, text): &Field| Some((*name, needle.excerpt(text.as_bytes())?));
                    found = fields(&details).iter().find_map(hit);
                }
            }
        }
        if found.is_some() {
            break;
        }
    }
    unsearched.erased += u64::from(absent == Some(ContentState::Erased) && found.is_none());
    unsearched.withheld += u64::from(absent == Some(ContentState::Withheld));
    unsearched.cut += u64::from(is_cut && found.is_none());
    Ok(found)
}

impl Question for SearchRow {
    const NAME: &'static str = "search";
    const SUMMARY: &'static str = "The records that hold a text";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS.requiring(Parameter::Text);
    const IS_LONG: bool = true;
    const READS_CONTENT: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let needle = Needle::new(required(&query.text, "`search` needs a text to look for")?)?;
        let mut rows = page.rows();
        let mut unsearched = Unsearched::default();
        let Page { view, filter, .. } = &page;
        let terms = filter.terms();
        let passes = |record: &Record| Ok(filter.passes_record(record));
        view.scan_in_time(&filter.scan(&terms), page.first_moment(), &passes, |record| {
            if filter.passes_content(view, &record)?
                && let Some((field, excerpt)) =
                    first_match(view, &record, &needle, &mut unsearched)?
            {
                let row =
                    Self { record: RecordRow::of(view, &record)?, field: field.into(), excerpt };
                return Ok(rows.offer_at(Moment::of(&record), [row]));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if unsearched.erased > 0 {
            let records = counted(unsearched.erased, "record");
            let message = format!("content was erased from {records}, and that is not searched");
            page.completeness.extend([Gap::hidden_by_erasure(message)]);
        }
        page.completeness.extend(blind_spots::undated_if_filtered(&page)?);
        if unsearched.withheld > 0 {
            let records = counted(unsearched.withheld, "record");
            let message = format!("the content of {records} is withheld, and is not searched");
            page.completeness.add(Cause::Withheld, message);
        }
        if unsearched.cut > 0 {
            let records = counted(unsearched.cut, "record");
            let message =
                format!("long text was cut in {records}, and what was cut is not searched");
            page.completeness.add(Cause::CutText, message);
        }
        Ok(page.finish_rows(rows))
    }
}
