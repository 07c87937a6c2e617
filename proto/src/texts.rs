//! Every text of a record's details, for redaction and erasure.
//!
//! Each message is taken apart whole, so that a new field cannot be forgotten and then be out of
//! their reach. The order is fixed, as an erasure's masks count bytes in it.

use std::collections::BTreeMap;

use crate::v1::{self, Details, Step, details::Body};

/// A field that holds text, by the way in which it is read.
pub enum Text<'a> {
    /// Free text, a name or a path.
    Plain(&'a mut String),
    /// The id of a run or an action.
    Id(&'a mut String),
    /// A tool's arguments.
    Json(&'a mut String),
    /// A policy, which must mean what it says.
    Policy(&'a mut String),
    /// A command's words.
    Argv(&'a mut [String]),
    /// Values, each under a name that describes it.
    Labels(&'a mut BTreeMap<String, String>),
    /// Digests, each under the name of its file.
    Digests(&'a mut BTreeMap<String, String>),
}

fn plain<'a>(texts: impl IntoIterator<Item = &'a mut String>, visit: &mut dyn FnMut(Text)) {
    for text in texts {
        visit(Text::Plain(text));
    }
}

impl Step {
    /// Visits each field that holds text.
    pub fn visit_texts(&mut self, visit: &mut dyn FnMut(Text)) {
        let Self { argv, script, tool, arguments, cwd, digests } = self;
        visit(Text::Argv(argv));
        plain([script, tool], visit);
        visit(Text::Json(arguments));
        visit(Text::Plain(cwd));
        visit(Text::Digests(digests));
    }
}

impl Details {
    /// Visits each field that holds text, with those of its steps.
    pub fn visit_texts(&mut self, visit: &mut dyn FnMut(Text)) {
        let Self { body, note, resources, cwd, attachments, person, cuts, labels } = self;
        if let Some(body) = body {
            visit_body(body, visit);
        }
        plain([note, cwd, person], visit);
        for v1::Resource { uri, verb: _ } in resources {
            visit(Text::Plain(uri));
        }
        for v1::Attachment { name, media_type } in attachments {
            plain([name, media_type], visit);
        }
        for v1::Cut { field, full_bytes: _, digest: _ } in cuts {
            visit(Text::Plain(field));
        }
        visit(Text::Labels(labels));
    }
}

fn visit_body(body: &mut Body, visit: &mut dyn FnMut(Text)) {
    match body {
        Body::Run(v1::RunDetails {
            goal,
            owner,
            on_behalf_of,
            model,
            model_version,
            loop_location,
        }) => plain([goal, owner, on_behalf_of, model, model_version, loop_location], visit),
        Body::Context(v1::ContextDetails { source, digest, text, nested_call }) => {
            plain([source, digest, text], visit);
            if let Some(v1::NestedCall { run, action, step, outcome: _ }) =
                nested_call.as_deref_mut()
            {
                visit(Text::Id(run));
                visit(Text::Id(action));
                if let Some(step) = step {
                    step.visit_texts(visit);
                }
            }
        }
        Body::Proposal(v1::ProposalDetails { steps, rationale, alternatives, confidence: _ }) => {
            for step in steps {
                step.visit_texts(visit);
            }
            plain(alternatives.iter_mut().chain([rationale]), visit);
        }
        Body::Command(v1::CommandDetails {
            step,
            sandbox,
            boot_id,
            credential,
            credential_scope,
            snapshot,
        }) => {
            if let Some(step) = step {
                step.visit_texts(visit);
            }
            plain([sandbox, boot_id, credential, credential_scope, snapshot], visit);
        }
        Body::Result(v1::ResultDetails { exit_code: _, output }) => visit(Text::Plain(output)),
        Body::Egress(v1::EgressDetails { host, method, url, secret }) => {
            plain([host, method, url, secret], visit);
        }
        Body::Rollback(v1::RollbackDetails { snapshot }) => visit(Text::Plain(snapshot)),
        Body::Policy(v1::PolicyDetails { toml }) => visit(Text::Policy(toml)),
    }
}
