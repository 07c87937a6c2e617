//! The resources that a record names, or that its command implies, and how each was used.

use deedbook_proto::{
    Word,
    v1::{Details, Header, Kind, Outcome, Step, Verb, details::Body},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::marks;
use crate::touch::{
    pattern::wildcard_root,
    resource,
    shell::{self, Inferred, Reading},
    tools,
};

/// The fields from which resources are read, as a cut names them.
const NAMING_FIELDS: [&str; 4] = ["script", "argv", "resource", "resources"];

/// How it is known that an action concerned a resource.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Basis {
    /// Planned.
    Declared,
    /// Named by a result or a structured tool call.
    Observed,
    /// Read out of a shell command.
    Inferred,
}

impl Word for Basis {
    const WORDS: &'static [(Self, &'static str)] =
        &[(Self::Declared, "declared"), (Self::Observed, "observed"), (Self::Inferred, "inferred")];
}

/// What decides whether a touch took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// If its action succeeded.
    AsAction,
    Done,
    Tried,
    /// As its action, but a script can succeed without this part of it.
    Perhaps,
}

/// The verb, basis and condition of a touch, in one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manner(pub u8);

impl Manner {
    const VERB: u8 = 7;
    /// In place of a verb: a deletion that takes no folder with what is in it.
    const SHALLOW_DELETE: u8 = 7;
    /// Beside [`Condition::Tried`]: it ran and failed, and was not stopped beforehand.
    const FAILED: u8 = 8;
    /// Beside [`Condition::AsAction`]: a failure leaves the resource as it was.
    const ALL_OR_NOTHING: u8 = 8;
    /// In place of a basis: a touch of a command that is marked [`marks::AS_RUN`].
    const AS_RUN: u8 = 3 << 4;
    /// Beside [`Self::AS_RUN`]: the call names the resource itself.
    const NAMED: u8 = 8;

    fn new(verb: Verb, basis: Basis, condition: Condition) -> Self {
        Self(verb as u8 | (basis as u8) << 4 | (condition as u8) << 6)
    }

    /// The manner of something that a program names in its output.
    pub(crate) fn reported(found: &Inferred) -> Self {
        let condition = if found.is_certain { Condition::Done } else { Condition::Perhaps };
        Self::new(found.verb, Basis::Observed, condition)
    }

    /// The manner of something that a script may do, which the command runs.
    pub(crate) fn by_script(found: &Inferred) -> Self {
        Self::new(found.verb, Basis::Inferred, Condition::Perhaps)
    }

    pub(crate) fn verb(self) -> Verb {
        match self.0 & Self::VERB {
            Self::SHALLOW_DELETE => Verb::Delete,
            verb => Verb::try_from(i32::from(verb)).unwrap_or_default(),
        }
    }

    pub(crate) fn is_shallow(self) -> bool {
        self.0 & Self::VERB == Self::SHALLOW_DELETE
    }

    /// Whether a nested call or a rollback, which has an outcome of its own, ran and did not succeed.
    pub(crate) fn has_failed(self) -> bool {
        self.condition() == Condition::Tried && self.0 & Self::FAILED != 0
    }

    /// Whether it cannot be done in part, as when a file tool refuses an edit.
    pub(crate) fn is_all_or_nothing(self) -> bool {
        self.condition() == Condition::AsAction && self.0 & Self::ALL_OR_NOTHING != 0
    }

    /// Whether it is a touch of the command that replaces the others of its action.
    pub(crate) fn is_as_run(self) -> bool {
        self.0 & Self::AS_RUN == Self::AS_RUN
    }

    fn with(self, bits: u8) -> Self {
        Self(self.0 | bits)
    }

    pub(crate) fn basis(self) -> Basis {
        match self.0 >> 4 & 3 {
            0 => Basis::Declared,
            1 => Basis::Observed,
            3 if self.0 & Self::NAMED != 0 => Basis::Observed,
            _ => Basis::Inferred,
        }
    }

    pub(crate) fn condition(self) -> Condition {
        match self.0 >> 6 {
            0 => Condition::AsAction,
            1 => Condition::Done,
            2 => Condition::Tried,
            _ => Condition::Perhaps,
        }
    }

    pub(crate) fn is_change(self) -> bool {
        matches!(self.verb(), Verb::Create | Verb::Update | Verb::Delete)
    }
}

/// One use of one resource by one record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    /// A normal URI, or empty for all that an opaque command may have touched. This is erasable text.
    pub resource: String,
    /// How the resource was used.
    pub manner: Manner,
}

/// Whether a cut may hide a resource that the record touches.
pub(crate) fn has_cut_command(details: &Details) -> bool {
    details.cuts.iter().any(|cut| NAMING_FIELDS.contains(&&cut.field[..]))
}

/// Whether a wildcard in a touch's name is one. A tool's call, or a result, names a file exactly.
pub(crate) fn may_be_pattern(uri: &str, manner: Manner) -> bool {
    manner.basis() == Basis::Inferred || uri.rsplit('/').next() == Some(marks::SOME_BELOW)
}

/// The resource below which a touch may reach: a wildcard's folder, or what is deleted whole.
pub(crate) fn sweep(uri: &str, manner: Manner) -> Option<&str> {
    let is_real_change = manner.is_change() && manner.basis() != Basis::Declared;
    let deleted = (manner.verb() == Verb::Delete).then_some(uri);
    let by_wildcard = || wildcard_root(uri).filter(|_| may_be_pattern(uri, manner));
    is_real_change.then(|| by_wildcard().or(deleted)).flatten()
}

/// The folder in which a record's command starts. It is empty if it is not known.
pub(crate) fn start_folder<'a>(header: &Header, details: &'a Details) -> &'a str {
    let step = Origin::of(header, details).and_then(|origin| origin.step);
    step.map(|step| &step.cwd).filter(|cwd| !cwd.is_empty()).unwrap_or(&details.cwd)
}

/// Reads the command of a record, or of the nested call that it holds.
pub(crate) fn read_command(header: &Header, details: &Details) -> Option<Reading> {
    Some(shell::read(Origin::of(header, details)?.step?, start_folder(header, details)))
}

/// The touches that a reading gives.
fn inferred(reading: &Reading, condition: Condition) -> Vec<Touch> {
    let mut touches = Vec::new();
    for found in &reading.resources {
        let is_optional = !found.is_certain && condition != Condition::Tried;
        let condition = if is_optional { Condition::Perhaps } else { condition };
        let mut manner = Manner::new(found.verb, Basis::Inferred, condition);
        if found.is_shallow {
            manner = manner.with(Manner::SHALLOW_DELETE);
        }
        touches.push(Touch { resource: found.uri.clone(), manner });
    }
    if reading.is_opaque() {
        let manner = Manner::new(Verb::Unspecified, Basis::Inferred, condition);
        touches.push(Touch { resource: String::new(), manner });
    }
    touches
}

/// What a record's touches have in common.
struct Origin<'a> {
    /// The basis of the resources that it names.
    basis: Basis,
    /// The command to read more resources from.
    step: Option<&'a Step>,
    /// The record's own outcome, unless its action's result decides.
    outcome: Option<Outcome>,
}

impl<'a> Origin<'a> {
    /// `None` for a record that touches nothing.
    fn of(header: &Header, details: &'a Details) -> Option<Self> {
        let declared = Self { basis: Basis::Declared, step: None, outcome: None };
        let observed = Self { basis: Basis::Observed, step: None, outcome: None };
        Some(match (header.kind(), &details.body) {
            (Kind::Command, Some(Body::Command(command))) => {
                let step = command.step.as_ref();
                let is_tool_call = step.is_some_and(|step| !step.tool.is_empty());
                if is_tool_call { Self { step, ..observed } } else { Self { step, ..declared } }
            }
            (Kind::Proposal | Kind::Command, _) => declared,
            (Kind::Result, _) => observed,
            (Kind::Egress, _) => {
                let is_allowed = header.meaningful_outcome() == Outcome::Allowed;
                let outcome = if is_allowed { Outcome::Succeeded } else { Outcome::Denied };
                Self { outcome: Some(outcome), ..observed }
            }
            (Kind::Validation, _) if marks::is_observation(header) => {
                Self { outcome: Some(Outcome::Succeeded), ..observed }
            }
            (Kind::Rollback, _) => Self { outcome: Some(header.meaningful_outcome()), ..observed },
            (Kind::Context, Some(Body::Context(context))) => {
                let call = context.nested_call.as_ref()?;
                Self { step: call.step.as_ref(), outcome: Some(call.outcome()), ..observed }
            }
            _ => return None,
        })
    }
}

/// Whether a step is a tool's call on one file, with no command that could stop half way.
fn is_file_tool_call(step: Option<&Step>, touches: &[Touch]) -> bool {
    let is_call =
        |step: &Step| !step.tool.is_empty() && step.argv.is_empty() && step.script.is_empty();
    let [only] = touches else { return false };
    // What is deleted may be a folder.
    step.is_some_and(is_call)
        && only.resource.starts_with("file:")
        && only.manner.verb() != Verb::Delete
}

/// Every resource that a record names or that its command implies, each manner once.
pub(crate) fn touches(header: &Header, details: &Details) -> Vec<Touch> {
    touches_of(header, details, read_command(header, details).as_ref())
}

/// Whether a record holds a call that may touch more than it names.
pub fn is_opaque(header: &Header, details: &Details) -> bool {
    touches(header, details).iter().any(|touch| touch.resource.is_empty())
}

/// As [`touches`], given the reading of the command. With none, the command implies nothing.
pub(super) fn touches_of(
    header: &Header,
    details: &Details,
    reading: Option<&Reading>,
) -> Vec<Touch> {
    let Some(Origin { basis, step, outcome }) = Origin::of(header, details) else {
        return Vec::new();
    };
    let condition = match outcome {
        _ if marks::is_comparison(header) => Condition::Perhaps,
        None => Condition::AsAction,
        Some(Outcome::Succeeded) => Condition::Done,
        Some(_) => Condition::Tried,
    };
    let cwd = match step {
        Some(step) if header.kind() == Kind::Command && details.cwd.is_empty() => &step.cwd,
        _ => &details.cwd,
    };
    let touch = |name: &str, verb| Touch {
        resource: resource::normalise(name, cwd),
        manner: Manner::new(verb, basis, condition),
    };
    let named = details.resources.iter().filter(|resource| !resource.uri.is_empty());
    let mut touches: Vec<Touch> =
        named.map(|resource| touch(&resource.uri, resource.verb())).collect();
    if let Some(reading) = reading {
        touches.extend(inferred(reading, condition));
    }
    if let Some(step) = step {
        // A nested call's record has the class of the call that started the subagent.
        let class = if header.kind() == Kind::Command { &header.class[..] } else { "" };
        if touches.is_empty() && tools::has_unknown_effects(step, class) {
            let manner = Manner::new(Verb::Unspecified, Basis::Inferred, condition);
            touches.push(Touch { resource: String::new(), manner });
        }
    }
    if header.check == marks::OBSERVED_IN_PART && marks::is_observation(header) {
        let manner = Manner::new(Verb::Unspecified, Basis::Inferred, condition);
        touches.push(Touch { resource: String::new(), manner });
    }
    match &details.body {
        Some(Body::Egress(egress)) if egress.url.contains("://") => {
            touches.push(touch(&egress.url, Verb::Connect))
        }
        Some(Body::Egress(egress)) if !egress.host.is_empty() => {
            touches.push(touch(&format!("tcp://{}", egress.host), Verb::Connect))
        }
        _ => {}
    }
    let is_all_or_nothing = is_file_tool_call(step, &touches);
    let mark = match condition {
        Condition::AsAction if is_all_or_nothing => Manner::ALL_OR_NOTHING,
        Condition::Tried if !is_all_or_nothing && outcome != Some(Outcome::Denied) => {
            Manner::FAILED
        }
        _ => 0,
    };
    for touch in &mut touches {
        touch.manner = touch.manner.with(match touch.manner.basis() {
            Basis::Observed if marks::is_as_run(header) => Manner::AS_RUN | Manner::NAMED,
            Basis::Inferred if marks::is_as_run(header) => Manner::AS_RUN,
            _ => mark,
        });
    }
    touches.sort_unstable();
    touches.dedup();
    touches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_verb_fits_beside_the_marks() {
        for (verb, _) in Verb::WORDS {
            let manner = Manner::new(*verb, Basis::Inferred, Condition::Perhaps);
            assert!(!manner.is_shallow() && !manner.has_failed());
            assert_eq!(manner.with(Manner::FAILED).verb(), *verb);
        }
    }
}
