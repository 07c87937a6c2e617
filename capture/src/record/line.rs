//! One line of JSON as a record.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use deedbook_proto::{
    FORMAT_VERSION, Word, check_id,
    error::{Error, Result},
    stream::Draft,
    v1::{self, Details, Flag, Header, Kind, Outcome, Severity, Verb, details::Body},
};
use deedbook_query::time;
use deedbook_sdk::{clock, input};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// An object whose fields are taken one by one, so that one left over is known to be unknown.
struct Fields(Map<String, Value>);

impl Fields {
    fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.shift_remove(name).unwrap_or(Value::Null);
        serde_json::from_value(value).map_err(|error| {
            Error::invalid(error.to_string().chars().take(200).collect::<String>())
                .at(format!("`{name}`"))
        })
    }

    fn take<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    fn required(&mut self, name: &str) -> Result<String> {
        let text = self.optional(name)?.filter(|text: &String| !text.is_empty());
        text.ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }

    fn word<T: Word>(&mut self, name: &str, allowed: &[T]) -> Result<T> {
        let word: String = self.take(name)?;
        T::from_word(&word).filter(|value| allowed.contains(value)).ok_or_else(|| {
            Error::invalid(format!(
                "`{name}` must be one of {}",
                allowed.iter().map(|value| value.word()).join(", ")
            ))
        })
    }

    fn time(&mut self, name: &str, parse: impl Fn(&str) -> Result<i64, String>) -> Result<i64> {
        let parsed = self.optional::<String>(name)?.map(|text| parse(&text)).transpose();
        Ok(parsed.map_err(|error| Error::invalid(error).at(format!("`{name}`")))?.unwrap_or(0))
    }

    fn each<T>(&mut self, name: &str, read: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let read = |(position, object)| {
            let mut fields = Self(object);
            let item = read(&mut fields).and_then(|item| fields.finish().map(|()| item));
            item.map_err(|error| error.at(format!("`{name}[{position}]`")))
        };
        self.take::<Vec<Map<String, Value>>>(name)?.into_iter().enumerate().map(read).collect()
    }

    /// Sets `yes` if the field is true, and `no` if it is false.
    fn flag(&mut self, name: &str, header: &mut Header, yes: Flag, no: Flag) -> Result<()> {
        if let Some(value) = self.optional::<bool>(name)? {
            header.set(if value { yes } else { no });
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => {
                let name: String = name.chars().take(80).collect();
                Err(Error::invalid(format!(
                    "`{name}` is not a field here; put other facts in `labels`"
                )))
            }
            None => Ok(()),
        }
    }
}

fn all<T: Word>() -> Vec<T> {
    T::WORDS.iter().map(|(value, _)| *value).collect()
}

/// Parses one line of `record`'s input. Citations are left to the caller.
pub fn parse_line(json: &str) -> Result<Draft> {
    input::check_nesting(json)?;
    input::check_density(json)?;
    let object = serde_json::from_str(json).map_err(|error| match error.is_data() {
        true => Error::invalid("it is not a JSON object"),
        false => Error::invalid(input::json_fault(&error)),
    })?;
    let mut fields = Fields(object);
    let mut kinds = all::<Kind>();
    kinds.retain(|kind| *kind < Kind::Genesis);
    let mut header = Header {
        version: FORMAT_VERSION,
        kind: fields.word("kind", &kinds)?.into(),
        agent: fields.required("agent")?,
        run: fields.required("run")?,
        action: fields.take("action")?,
        class: fields.take("class")?,
        environment: fields.take("environment")?,
        model_epoch: fields.take("model_epoch")?,
        time: fields
            .time("time", |text| time::parse_instant(text).map(|time| time.as_microsecond()))?,
        ..Header::default()
    };
    let (attachments, parts) = fields.each("attachments", attachment)?.into_iter().unzip();
    let mut details = Details {
        body: body(&mut fields, &mut header)?,
        note: fields.take("note")?,
        labels: fields.take::<BTreeMap<_, _>>("labels")?,
        attachments,
        ..Details::default()
    };
    match header.kind() {
        Kind::Proposal | Kind::Command | Kind::Result | Kind::Egress | Kind::Rollback => {
            details.resources = fields.each("resources", resource)?;
            details.cwd = fields.take("cwd")?;
        }
        Kind::Approval | Kind::Incident => details.person = fields.take("person")?,
        _ => {}
    }
    fields.finish()?;
    header.check().map_err(Error::invalid_from)?;
    Ok(Draft { header, details, attachments: parts })
}

fn resource(fields: &mut Fields) -> Result<v1::Resource> {
    Ok(v1::Resource {
        uri: fields.required("uri")?,
        verb: fields.word("verb", &all::<Verb>())?.into(),
    })
}

fn attachment(fields: &mut Fields) -> Result<(v1::Attachment, Vec<u8>)> {
    let described =
        v1::Attachment { name: fields.required("name")?, media_type: fields.take("media_type")? };
    match (fields.optional::<String>("text")?, fields.optional::<String>("base64")?) {
        (Some(text), None) => Ok((described, text.into_bytes())),
        (None, Some(encoded)) => {
            Ok((described, BASE64.decode(encoded).map_err(Error::invalid_from)?))
        }
        _ => Err(Error::invalid("give either `text` or `base64`")),
    }
}

fn step(fields: &mut Fields) -> Result<v1::Step> {
    let step = v1::Step {
        argv: fields.take("argv")?,
        script: fields.take("script")?,
        tool: fields.take("tool")?,
        arguments: fields
            .optional::<Value>("arguments")?
            .map(|value| value.to_string())
            .unwrap_or_default(),
        cwd: fields.take("cwd")?,
        digests: fields.take("digests")?,
    };
    match step.argv.is_empty() && step.script.is_empty() && step.tool.is_empty() {
        true => Err(Error::invalid("give `argv`, `script` or `tool`")),
        false => Ok(step),
    }
}

/// Reads the fields of the header's kind: some go in the header, and the rest is returned.
fn body(fields: &mut Fields, header: &mut Header) -> Result<Option<Body>> {
    let (outcome_field, flags): (_, &[_]) = match header.kind() {
        Kind::Run => (fields.0.contains_key("event").then_some("event"), &[]),
        Kind::Context => (
            None,
            &[
                ("truncated", Flag::Truncated),
                ("prompt", Flag::Prompt),
                ("compaction", Flag::Compaction),
            ],
        ),
        Kind::Validation => {
            (Some("result"), &[("model_judged", Flag::ModelJudged), ("dry_run", Flag::DryRun)])
        }
        Kind::Approval => (Some("decision"), &[("automatic", Flag::Automatic)]),
        Kind::Command => (None, &[("dry_run", Flag::DryRun)]),
        Kind::Result | Kind::Health => (Some("status"), &[]),
        Kind::Rollback => (Some("status"), &[("automatic", Flag::Automatic)]),
        Kind::Egress => (Some("verdict"), &[]),
        Kind::Incident => (Some("event"), &[]),
        _ => (None, &[]),
    };
    if let Some(name) = outcome_field {
        header.outcome = fields.word(name, header.kind().outcomes())?.into();
    }
    for (name, flag) in flags {
        fields.flag(name, header, *flag, Flag::Unspecified)?;
    }
    let from = if header.time == 0 { clock::now() } else { header.time };
    let future = |text: &str| time::parse_future(text, from);
    match header.kind() {
        Kind::Validation => header.check = fields.required("name")?,
        Kind::Health => header.check = fields.required("probe")?,
        Kind::Approval => header.expires = fields.time("expires", future)?,
        Kind::Command => header.expires = fields.time("deadline", future)?,
        Kind::Proposal | Kind::Result => header.cost = fields.optional("cost_micros")?,
        Kind::Incident => {
            header.incident = fields.required("incident")?;
            header.severity = fields.word("severity", &all::<Severity>())?.into();
        }
        _ => {}
    }
    Ok(Some(match header.kind() {
        Kind::Run => Body::Run(run(fields, header)?),
        Kind::Context => {
            fields.flag("trusted", header, Flag::Trusted, Flag::Untrusted)?;
            Body::Context(v1::ContextDetails {
                source: fields.take("source")?,
                digest: fields.take("digest")?,
                text: fields.take("text")?,
                nested_call: None,
            })
        }
        Kind::Proposal => Body::Proposal(proposal(fields, header)?),
        Kind::Command => Body::Command(v1::CommandDetails {
            step: Some(step(fields)?),
            sandbox: fields.take("sandbox")?,
            boot_id: fields.take("boot_id")?,
            credential: fields.take("credential")?,
            credential_scope: fields.take("credential_scope")?,
            snapshot: fields.take("snapshot")?,
        }),
        Kind::Result => Body::Result(v1::ResultDetails {
            exit_code: fields.optional("exit_code")?,
            output: fields.take("output")?,
        }),
        Kind::Egress => Body::Egress(v1::EgressDetails {
            host: fields.take("host")?,
            method: fields.take("method")?,
            url: fields.take("url")?,
            secret: fields.take("secret")?,
        }),
        Kind::Rollback => {
            Body::Rollback(v1::RollbackDetails { snapshot: fields.take("snapshot")? })
        }
        _ => return Ok(None),
    }))
}

fn run(fields: &mut Fields, header: &mut Header) -> Result<v1::RunDetails> {
    let run = v1::RunDetails {
        goal: fields.take("goal")?,
        owner: fields.take("owner")?,
        on_behalf_of: fields.take("on_behalf_of")?,
        model: fields.take("model")?,
        model_version: fields.take("model_version")?,
        loop_location: fields.take("loop_location")?,
    };
    header.parent_run = fields.take("parent_run")?;
    header.cost_cap = fields.optional("cost_cap_micros")?;
    header.action_cap = fields.optional("action_cap")?;
    if header.outcome() == Outcome::Unspecified {
        header.set_outcome(Outcome::Started);
    }
    if header.model_epoch.is_empty() {
        header.model_epoch =
            [&run.model, &run.model_version].iter().filter(|part| !part.is_empty()).join("@");
        check_id("model", &header.model_epoch).map_err(Error::invalid_from)?;
    }
    Ok(run)
}

fn proposal(fields: &mut Fields, header: &mut Header) -> Result<v1::ProposalDetails> {
    fields.flag("reversible", header, Flag::Reversible, Flag::Irreversible)?;
    let confidence = fields.optional::<f64>("confidence")?;
    if confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
        return Err(Error::invalid("`confidence` must be from 0 to 1"));
    }
    Ok(v1::ProposalDetails {
        steps: fields.each("steps", step)?,
        rationale: fields.take("rationale")?,
        alternatives: fields.take("alternatives")?,
        confidence,
    })
}
