//! Where the targets of a command first appeared in its run.

use std::ops::ControlFlow;

use deedbook_proto::v1::{Flag, Kind, Verb, details::Body};
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{deed::Uses, history::is_persons, names, outline::reads_the_network};
use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    model::{
        index::{Basis, Term},
        marks::CLOSING_MESSAGE,
        record::Record,
        scan::Scan,
    },
    text::non_empty,
    touch::resource,
};

const TARGETS_MAX: usize = 4;
/// A shorter name is in any text by chance.
const NAME_BYTES_MIN: usize = 3;

/// The first place in which a run met something that one of its commands changed, ran or reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Origin {
    /// The target, as a normalised URI.
    pub uri: String,
    /// The index of the record that first has its name: a file's last part, or an address's host.
    pub index: u64,
    /// Who wrote that text.
    pub author: Author,
    /// The action that the record belongs to, if any.
    pub action: Option<String>,
    /// The line that has the name.
    pub line: String,
}

/// Who wrote a text that a run took in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Author {
    /// The person who drives the agent.
    Person,
    /// Anybody, as on a web page or in the result of an MCP tool.
    Untrusted,
    /// A command or a tool, as its output.
    Tool,
    /// The agent's host or its parent, or a file that it was given.
    Other,
}

/// A target whose origin is not found yet.
struct Wanted {
    uri: String,
    name: String,
}

fn targets(view: &View, command: &Record) -> Result<Vec<Wanted>, QueryError> {
    let mut wanted: Vec<Wanted> = Vec::new();
    view.touches(command, |uri, manner| {
        let name = match uri.starts_with("http") {
            true => resource::host(uri).to_owned(),
            false => names::last_name(names::emptied(uri)),
        };
        let is_target = manner.verb() != Verb::Read && manner.basis() != Basis::Declared;
        let is_new = wanted.iter().all(|known| known.name != name);
        if is_target && is_new && name.len() >= NAME_BYTES_MIN && name != ".git" {
            wanted.push(Wanted { uri: uri.to_owned(), name });
        }
    })?;
    wanted.truncate(TARGETS_MAX);
    Ok(wanted)
}

/// The text that a record gave the agent, with its author. `fetches` are the actions that read the
/// network.
fn told(
    view: &View,
    record: &Record,
    fetches: &HashSet<String>,
) -> Result<Option<(String, Author)>, QueryError> {
    let header = &record.header;
    let is_untrusted = header.has(Flag::Untrusted) || fetches.contains(&header.action);
    let (text, author) = match view.details(record)?.0.body {
        Some(Body::Context(_)) if header.check == CLOSING_MESSAGE => return Ok(None),
        Some(Body::Context(it)) if is_persons(record, &it.source) => (it.text, Author::Person),
        Some(Body::Context(it)) => (it.text, Author::Other),
        Some(Body::Result(it)) => (it.output, Author::Tool),
        // An import repeats the goal as its first prompt.
        Some(Body::Run(it)) if header.source.is_empty() => (it.goal, Author::Person),
        _ => return Ok(None),
    };
    Ok(Some((text, if is_untrusted { Author::Untrusted } else { author })))
}

/// Finds where an action's targets first appeared. One that no earlier text names is left out.
pub(crate) fn origins(view: &View, action: &Action) -> Result<Vec<Origin>, QueryError> {
    let mut origins = Vec::new();
    let Some(command) = action.lead() else { return Ok(origins) };
    let mut wanted = targets(view, command)?;
    let mut fetches = HashSet::default();
    let terms = [Term::run(&action.reference.run)];
    view.scan(Scan { indexes: 0..command.index, ..Scan::terms(&terms) }, |record| {
        if wanted.is_empty() {
            return Ok(ControlFlow::Break(()));
        }
        let header = &record.header;
        if !action.reference.shares_run(header) || header.kind() == Kind::Proposal {
            return Ok(ControlFlow::Continue(()));
        }
        if header.kind() == Kind::Command {
            if reads_the_network(&record, &Uses::of(view, &record)?) {
                fetches.insert(header.action.clone());
            }
        } else if let Some((text, author)) = told(view, &record, &fetches)? {
            wanted.retain(|Wanted { uri, name }| {
                let place = match uri.starts_with("http") {
                    true => text.find(name),
                    false => names::mentions(&text, name).next(),
                };
                origins.extend(place.map(|place| Origin {
                    uri: uri.clone(),
                    index: record.index,
                    author,
                    action: non_empty(&header.action),
                    line: names::line_at(&text, place).to_owned(),
                }));
                place.is_none()
            });
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(origins)
}
