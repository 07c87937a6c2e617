//! How the accounts of one call find each other where one of them lacks the call's id.
//!
//! Each kind of source lists a run's calls that do the same thing in a *series*, which the ledger
//! keeps. A new call is paired with the first in another kind's series that its own kind has not
//! listed yet. This module names the series, and `store` does the pairing.

use deedbook_proto::v1::{Outcome, Verb};
use itertools::Itertools;

use crate::import::{
    call::{Account, Call, Teller},
    event::Place,
    name::{
        Name,
        Piece::{Id, Words},
    },
    source::{Relation, Source},
};

/// The kinds of source.
const WITH_IDS: &str = "with ids";
const STREAM: &str = "stream";
/// The parts of a stream, of which there may be several copies.
const WHOLE_TURN: &str = "whole turn";
const OPEN_TURN: &str = "open turn";
const HOOK: &str = "hook";
const LOG: &str = "log";
const SPAN: &str = "span";

const UNKNOWN: &str = "unknown";
const ENDINGS: [&str; 3] = ["succeeded", "did not succeed", UNKNOWN];

/// What is needed to name the series of one call.
#[derive(Clone)]
pub(super) struct Pairing {
    teller: Teller,
    /// Stands for the run and what the call does.
    deed: Name,
    /// Stands for the run and the call's tool.
    tool: Name,
    /// Names the record that the run has a paired stream.
    paired_stream: Name,
    has_input: bool,
    /// A guess at a folder replaces no other account, as it could not be replaced in its turn.
    is_guess: bool,
}

/// What a call does, in the words that all sources of one agent share.
fn deed(call: &Call) -> String {
    // A stream does not say where a patch moves a file to.
    let used = call.resources.iter().filter(|(_, verb)| *verb != Verb::Create);
    let files = used.filter_map(|(path, _)| path.rsplit('/').next()).sorted().dedup().join("\n");
    match call.class {
        "shell" => call.command(),
        "edit" | "read" => files,
        // The proxy does not know what the host calls its server.
        "mcp" => format!("{}\n{}", call.tool.rsplit("__").next().unwrap_or_default(), call.gist()),
        _ => call.tool.trim_end_matches("_agent").to_owned(),
    }
}

/// The first release had no series, so one has a single name.
fn series(of: Name, parts: &[&str]) -> Name {
    let current = of.derived(parts).current;
    Name { current, former: current }
}

/// Lets a call of a stream find itself in another copy of that stream, if one of the two breaks off
/// within the turn. Whole turns are told apart by their names.
fn relate_to_copies(
    command: &mut Source,
    prefix: Name,
    result: Option<&str>,
    in_open_turn: Option<Name>,
) {
    const ANY: &str = "any";
    if let Some(name) = in_open_turn {
        command.add(Relation::GrownFrom, name);
    }
    let own = if in_open_turn.is_some() { WHOLE_TURN } else { OPEN_TURN };
    let wanted = result.unwrap_or(ANY);
    let mut add = |relation, parts: [&str; 2]| command.add(relation, series(prefix, &parts));
    add(Relation::ListedIn, [own, result.unwrap_or(UNKNOWN)]);
    add(Relation::ListedIn, [own, ANY]);
    add(Relation::Excludes, [WHOLE_TURN, ANY]);
    if own == OPEN_TURN {
        add(Relation::Excludes, [WHOLE_TURN, wanted]);
        add(Relation::Copies, [WHOLE_TURN, wanted]);
    }
    add(Relation::Copies, [OPEN_TURN, wanted]);
    add(Relation::Completes, [OPEN_TURN, UNKNOWN]);
}

impl Pairing {
    /// `None` if every source of the call's agent has its id.
    pub fn of(call: &Call, at: &Place) -> Option<Self> {
        let teller = call.teller.clone()?;
        let in_run = |pieces: &[_]| {
            Name::of(&[&[Id("series"), Id(&at.agent), Id(&at.run)], pieces].concat())
        };
        Some(Self {
            teller,
            deed: in_run(&[Id(call.class), Words(&deed(call))]),
            tool: in_run(&[Id(&call.tool)]),
            paired_stream: in_run(&[Id("paired stream")]),
            has_input: !call.arguments.is_null(),
            is_guess: call.account == Account::FolderGuessed,
        })
    }

    /// Adds the call's series to its command, in the order in which they are searched.
    pub fn relate(&self, command: &mut Source, outcome: Outcome) {
        // The streams of a resumed session come in any order, and may repeat a command.
        let ending = match outcome {
            Outcome::Succeeded => ENDINGS[0],
            Outcome::Failed | Outcome::Denied => ENDINGS[1],
            _ => UNKNOWN,
        };
        if let Teller::CodexStream { previous, prefix, ref result, in_open_turn, is_counted } =
            self.teller
        {
            if !is_counted {
                command.add(Relation::GuessesUncounted, series(prefix, &["uncounted"]));
            }
            relate_to_copies(command, prefix, result.as_deref(), in_open_turn);
            if let Some(previous) = previous {
                command.add(Relation::Follows, previous);
            }
        }
        let mut add = |relation, of, parts: &[&str]| command.add(relation, series(of, parts));
        let Self { deed, tool, .. } = *self;
        match &self.teller {
            Teller::Codex | Teller::CodexStream { .. } => {
                let (own, other, relation) = match self.teller {
                    Teller::CodexStream { .. } => (STREAM, WITH_IDS, Relation::Seeks),
                    _ if self.is_guess => (WITH_IDS, STREAM, Relation::Seeks),
                    _ => (WITH_IDS, STREAM, Relation::Improves),
                };
                add(Relation::Guesses, self.paired_stream, &[]);
                add(Relation::ListedIn, deed, &[own, ending]);
                add(relation, deed, &[other, ending]);
                for another in ENDINGS.into_iter().filter(|it| *it != ending) {
                    add(Relation::ListedIfPaired, deed, &[own, another]);
                    if another == UNKNOWN || ending == UNKNOWN {
                        add(relation, deed, &[other, another]);
                    }
                }
            }
            Teller::Gemini | Teller::GeminiHook => {
                let (own, other) = match self.teller {
                    Teller::Gemini => (WITH_IDS, HOOK),
                    _ => (HOOK, WITH_IDS),
                };
                add(Relation::ListedIn, deed, &[own]);
                add(Relation::ListedIfPaired, tool, &[own]);
                add(Relation::Seeks, deed, &[other]);
                add(Relation::Improves, deed, &[LOG]);
                add(Relation::Improves, tool, &[LOG]);
            }
            Teller::GeminiLog { batch } => {
                if !batch.is_empty() {
                    add(Relation::ListedIn, tool, &[LOG, batch]);
                    add(Relation::Improves, tool, &[SPAN, batch]);
                }
                if self.has_input {
                    add(Relation::ListedIn, deed, &[LOG]);
                    add(Relation::Seeks, deed, &[WITH_IDS]);
                    add(Relation::Seeks, deed, &[HOOK]);
                } else {
                    add(Relation::ListedIn, tool, &[LOG]);
                }
            }
            Teller::GeminiSpan { batch } => {
                add(Relation::ListedIn, tool, &[SPAN, batch]);
                add(Relation::Seeks, tool, &[LOG, batch]);
            }
        }
    }
}
