//! `search`: the records whose text holds some words.

use std::borrow::Cow;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SearchRow {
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
    let (mut fields, mut texts) = (Vec::new(), Vec::new());
    match &details.body {
        Some(Body::Run(run)) => texts.extend([
            ("goal", &run.goal),
            ("owner", &run.owner),
            ("on_behalf_of", &run.on_behalf_of),
        ]),
        Some(Body::Context(context)) => {
            let call = context.nested_call.iter().flat_map(|call| &call.step);
            call.for_each(|step| add_step("command", step, &mut fields));
            texts.extend([("source", &context.source), ("text", &context.text)]);
        }
        Some(Body::Proposal(plan)) => {
            fields.push(("rationale", (&plan.rationale).into()));
            plan.steps.iter().for_each(|step| add_step("step", step, &mut fields));
            texts.extend(plan.alternatives.iter().map(|other| ("alternative", other)));
        }
        Some(Body::Command(command)) => {
            command.step.iter().for_each(|step| add_step("command", step, &mut fields));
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

/// The first match in a record. `absent` is set to the state of a part that is not present.
fn look_in(
    view: &View,
    record: &Record,
    needle: &Needle,
    absent: &mut Option<ContentState>,
) -> Result<Option<(&'static str, String)>, QueryError> {
    for part in 0..record.header.commitments.len() {
        let found = match view.salted(record, part)? {
            Err(state) => absent.replace(state).and(None),
            Ok(salted) if part > 0 => {
                needle.excerpt(&salted[SALT_BYTES..]).map(|it| ("attachment", it))
            }
            Ok(salted) if needle.piece.is_match(&salted) => {
                let details = view.details(record)?.0;
                let hit = |(name, text): &Field| Some((*name, needle.excerpt(text.as_bytes())?));
                fields(&details).iter().find_map(hit)
            }
            Ok(_) => None,
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

impl Question for SearchRow {
    const NAME: &'static str = "search";
    const SUMMARY: &'static str = "The records that hold a text";
    const PARAMETERS: Parameters = Parameters::FILTERS.requiring(Parameter::Text);
    const IS_LONG: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let needle = Needle::new(required(&query.text, "`search` needs a text to look for")?)?;
        let (view, filter, mut rows) = (&page.view, &page.filter, page.rows());
        let (terms, mut erased, mut withheld) = (filter.terms(), 0, 0);
        let mut scan = filter.scan(&terms);
        scan.indexes.start = page.start;
        view.scan(scan, |record| {
            let (mut absent, mut row) = (None, None);
            if filter.passes_record(&record)
                && filter.passes_content(view, &record)?
                && let Some((field, excerpt)) = look_in(view, &record, &needle, &mut absent)?
            {
                row = Some(Self {
                    record: RecordRow::of(view, &record)?,
                    field: field.into(),
                    excerpt,
                });
            }
            erased += u64::from(absent == Some(ContentState::Erased));
            withheld += u64::from(absent == Some(ContentState::Withheld));
            Ok(rows.offer(record.index, row))
        })?;
        page.notes.extend(blind_spots::erased(erased, "record"));
        page.notes.extend(blind_spots::undated_if_filtered(&page)?);
        let left_out = |count| {
            format!("the content of {} was left out of this export", counted(count, "record"))
        };
        page.notes.extend((withheld > 0).then(|| left_out(withheld)));
        Ok(page.finish_rows(rows))
    }
}
