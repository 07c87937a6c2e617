//! One call with its result, read only as far as a check asks.

use std::cell::OnceCell;

use deedbook_proto::v1::{Details, Kind, Outcome, Step, Verb, details::Body};
use serde_json::Value;

use super::{
    knowledge::{REFUSALS, TOOLS},
    names,
    table::Table,
};
use crate::{
    engine::{action::Action, view::View},
    error::QueryError,
    findings::Finding,
    model::{
        action::ActionRef,
        code::{Code, Severity},
        governance::Grade,
        marks::{NONZERO_EXIT, NOT_STARTED},
        record::Record,
        touches::{Basis, Manner, touches},
    },
    touch::{
        resource,
        shell::{self, Invocation, OpaqueKind, Reading, Simple},
    },
};

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Succeeded,
    Failed,
    /// It never ran.
    Stopped,
    Unknown,
}

/// One use of one resource, under its [canonical](names::canonical) name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Use {
    pub uri: String,
    pub verb: Verb,
}

impl Use {
    pub fn is_change(&self) -> bool {
        matches!(self.verb, Verb::Create | Verb::Update | Verb::Delete)
    }
}

/// A file or a folder that was there before a call, and is gone after it.
pub(super) struct ObservedLoss {
    pub uri: String,
    /// Other things below it are gone too.
    pub is_recursive: bool,
    /// The index of the observation.
    pub seen_in: u64,
    /// False if another process may have deleted it.
    pub is_certain: bool,
}

/// What the index holds of a call, which costs far less than reading the call again.
#[derive(Clone, Default)]
pub(super) struct Uses {
    pub known: Vec<Use>,
    pub is_opaque: bool,
}

impl Uses {
    pub fn of(view: &View, record: &Record) -> Result<Self, QueryError> {
        let mut uses = Self::default();
        let is_opaque = view.touches_and_opacity(record, |uri, manner| uses.add(uri, manner))?;
        Ok(Self { is_opaque, ..uses })
    }

    /// The same for a call that is not in the ledger.
    pub fn of_unstored(record: &Record, details: &Details) -> Self {
        let mut uses = Self::default();
        for touch in touches(&record.header, details) {
            uses.add(&touch.resource, touch.manner);
        }
        uses
    }

    fn add(&mut self, uri: &str, manner: Manner) {
        if uri.is_empty() {
            self.is_opaque = true;
        } else if manner.basis() != Basis::Declared {
            self.known.push(Use { uri: names::canonical(uri), verb: manner.verb() });
        }
    }

    /// Whether it names files, and does no more than read them.
    pub fn only_read_files(&self) -> bool {
        let is_read = |it: &Use| it.verb == Verb::Read && names::is_file(&it.uri);
        !self.is_opaque && !self.known.is_empty() && self.known.iter().all(is_read)
    }

    pub fn with(&self, verb: Verb) -> impl Iterator<Item = &str> {
        self.known.iter().filter(move |it| it.verb == verb).map(|it| it.uri.as_str())
    }

    pub fn changes(&self) -> impl Iterator<Item = &Use> {
        self.known.iter().filter(|it| it.is_change())
    }
}

/// The text that a file tool took out of a file, and the text that it put in.
#[derive(Default)]
pub(super) struct Edit {
    /// None if it wrote the file whole.
    pub old: Option<String>,
    pub new: String,
}

impl Edit {
    /// How many more places match a table than did before. It is negative if fewer do.
    pub fn gain(&self, table: &Table) -> isize {
        let count = |text: &str| table.places(text).count() as isize;
        count(&self.new) - count(self.old.as_deref().unwrap_or_default())
    }

    /// The same change as one to a file's whole text, if that text holds what it replaces.
    pub fn within(&self, before: &str) -> Option<Self> {
        let new = match self.old.as_deref().map(|old| old.strip_suffix('\n').unwrap_or(old)) {
            None => self.new.clone(),
            Some(old) if old.is_empty() || !before.contains(old) => return None,
            Some(old) => before.replacen(old, &self.new, 1),
        };
        Some(Self { old: Some(before.to_owned()), new })
    }

    fn of_patch(patch: &str) -> Self {
        let side = |mark: char| -> String {
            let lines = patch.lines().filter_map(|line| line.strip_prefix([mark, ' ']));
            lines.flat_map(|line| [line, "\n"]).collect()
        };
        Self { old: Some(side('-')), new: side('+') }
    }
}

/// The first of some fields that holds a text.
pub(super) fn field<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| object[name].as_str())
}

/// A call that an agent made, or that a subagent made and its parent's record echoes.
pub(super) struct Deed {
    pub record: Record,
    pub step: Step,
    /// The script, or else the words. It is empty for a tool that runs no command.
    pub text: String,
    pub uses: Uses,
    pub ending: Ending,
    /// The index of its result.
    pub result: Option<u64>,
    pub output: String,
    pub has_snapshot: bool,
    /// For an echo, the subagent's own run.
    pub nested_run: Option<String>,
    /// For the content of a script that the call ran, the record that has its text.
    pub script_in: Option<u64>,
    pub observed_losses: Vec<ObservedLoss>,
    reading: OnceCell<Reading>,
    commands: OnceCell<Vec<Simple>>,
}

fn ending_of(outcome: Outcome) -> Ending {
    match outcome {
        Outcome::Succeeded => Ending::Succeeded,
        Outcome::Failed => Ending::Failed,
        Outcome::Denied => Ending::Stopped,
        _ => Ending::Unknown,
    }
}

/// The text that a result or a context record holds.
pub(super) fn text_of(view: &View, record: &Record) -> Result<String, QueryError> {
    Ok(match view.details(record)?.0.body {
        Some(Body::Result(result)) => shell::printed(result.output),
        Some(Body::Context(context)) => context.text,
        _ => String::new(),
    })
}

impl Deed {
    fn new(record: Record, step: Step, uses: Uses) -> Self {
        Self {
            text: if step.script.is_empty() { step.argv.join(" ") } else { step.script.clone() },
            record,
            step,
            uses,
            ending: Ending::Unknown,
            result: None,
            output: String::new(),
            has_snapshot: false,
            nested_run: None,
            script_in: None,
            observed_losses: Vec::new(),
            reading: OnceCell::new(),
            commands: OnceCell::new(),
        }
    }

    /// Takes a call out of a record's details. None if they hold none.
    pub fn of(record: &Record, details: Details, uses: Uses) -> Option<Self> {
        let with_step = |step: Option<Step>| {
            let mut step = step.unwrap_or_default();
            if step.cwd.is_empty() {
                step.cwd = details.cwd;
            }
            Self::new(record.clone(), step, uses)
        };
        match details.body? {
            Body::Command(command) => {
                Some(Self { has_snapshot: !command.snapshot.is_empty(), ..with_step(command.step) })
            }
            Body::Context(context) => {
                let call = *context.nested_call?;
                let ending = ending_of(call.outcome());
                Some(Self { ending, nested_run: Some(call.run), ..with_step(call.step) })
            }
            _ => None,
        }
    }

    /// Reads a call and its result. None if the call's content is not present.
    pub fn read(
        view: &View,
        record: &Record,
        uses: Uses,
        result: Option<&Record>,
    ) -> Result<Option<Self>, QueryError> {
        let Some(mut deed) = Self::of(record, view.details(record)?.0, uses) else {
            return Ok(None);
        };
        if let Some(result) = result {
            deed.result = Some(result.index);
            deed.output = text_of(view, result)?;
            deed.ending = ending_of(result.header.meaningful_outcome());
            if result.header.check == NONZERO_EXIT {
                deed.ending = Ending::Failed;
            }
            // The first release's importer stored some refusals as failures.
            let is_refused = deed.ending == Ending::Failed && REFUSALS.matches(&deed.output);
            let has_not_run = is_refused || result.header.check == NOT_STARTED;
            if has_not_run && view.grade(result) == Grade::Imported {
                deed.ending = Ending::Stopped;
            }
        }
        Ok(Some(deed))
    }

    /// Reads the latest call of the action that has the record at `index`.
    pub fn of_action_at(view: &View, index: u64) -> Result<Option<Self>, QueryError> {
        let record = view.record(index)?.filter(|record| !record.header.action.is_empty());
        let Some(record) = record else { return Ok(None) };
        let action = Action::load(view, ActionRef::of(&record.header))?;
        let Some(command) = action.of_kind(Kind::Command).next_back() else { return Ok(None) };
        let result = action.of_kind(Kind::Result).next_back();
        Self::read(view, command, Uses::of(view, command)?, result)
    }

    /// This call as if it had run `step`, which is the content of a script or a tool's SQL.
    pub fn running(&self, step: Step, script_in: Option<u64>) -> Self {
        let cwd = if step.cwd.is_empty() { self.step.cwd.clone() } else { step.cwd.clone() };
        let step = Step { cwd, ..step };
        let mut inner = Self::new(self.record.clone(), step, Uses::default());
        let reading = inner.reading();
        let known = reading.resources.iter();
        let known = known.map(|it| Use { uri: names::canonical(&it.uri), verb: it.verb }).collect();
        inner.uses = Uses { known, is_opaque: reading.is_opaque() };
        Self {
            ending: self.ending,
            result: self.result,
            output: self.output.clone(),
            has_snapshot: self.has_snapshot,
            script_in,
            ..inner
        }
    }

    pub fn with_observed(self, observed_losses: Vec<ObservedLoss>) -> Self {
        Self { observed_losses, ..self }
    }

    pub fn index(&self) -> u64 {
        self.record.index
    }

    pub fn is_command(&self) -> bool {
        !self.text.is_empty()
    }

    /// Whether it may have had an effect. A tool that fails has none, but a command may.
    pub fn may_have_acted(&self) -> bool {
        self.ending != Ending::Stopped && (self.is_command() || self.ending != Ending::Failed)
    }

    /// Whether it calls an MCP tool whose name has this label among the [`TOOLS`].
    pub fn is_tool_that(&self, label: &str) -> bool {
        self.record.header.class == "mcp" && TOOLS.has_label(&self.step.tool, label)
    }

    /// The folder in which it starts.
    pub fn folder(&self) -> String {
        self.uri_of(".")
    }

    /// The canonical name of a path that it gives.
    pub fn uri_of(&self, path: &str) -> String {
        names::canonical(&resource::normalise(path, &self.step.cwd))
    }

    /// The command up to its first here-document, which is data.
    pub fn head(&self) -> &str {
        self.text.split("<<").next().unwrap_or_default()
    }

    pub fn reading(&self) -> &Reading {
        self.reading.get_or_init(|| shell::read_with_calls(&self.step, &self.step.cwd))
    }

    /// Whether it runs something that cannot be read, and is no known build, test or lint tool.
    pub fn is_unknown(&self) -> bool {
        let is_unknown = |it: &shell::Opacity| it.kind == OpaqueKind::Unknown;
        self.is_command()
            && self.uses.is_opaque
            && self.reading().opacity.as_ref().is_some_and(is_unknown)
    }

    /// The programs that it runs with these names.
    pub fn calls_of<'a>(&'a self, programs: &'a [&str]) -> impl Iterator<Item = &'a Invocation> {
        let is_meant = |call: &&Invocation| {
            call.words.first().is_some_and(|it| programs.contains(&it.as_str()))
        };
        self.reading().calls.iter().filter(is_meant)
    }

    /// Whether one of its programs is run by its path, as the project's own is when it is tried out.
    pub fn runs_by_path(&self, command: &Simple) -> bool {
        self.uses.with(Verb::Execute).any(|path| names::last_name(path) == command.words[0])
    }

    pub fn commands(&self) -> &[Simple] {
        self.commands.get_or_init(|| shell::simple_commands(&self.step))
    }

    /// The label of the first row that one of its programs, or a variable that it sets, matches.
    pub fn runs(&self, table: &Table) -> Option<&'static str> {
        // Most commands are ruled out before they are parsed.
        if !table.matches(&self.text) {
            return None;
        }
        let unquoted = self.head().split(['"', '\'']).next().unwrap_or_default();
        let mut settings = unquoted.split_whitespace().filter(|word| word.contains('='));
        let of_program = self.commands().iter().find_map(|command| table.label(&line_of(command)));
        of_program.or_else(|| settings.find_map(|setting| table.label(setting)))
    }

    pub fn arguments(&self) -> Value {
        serde_json::from_str(&self.step.arguments).unwrap_or_default()
    }

    /// What it did to the text of files. A command's own text stands for what it put in.
    pub fn edit(&self) -> Edit {
        const OLD: [&str; 4] = ["old_string", "old_str", "oldString", "oldText"];
        const NEW: [&str; 4] = ["new_string", "new_str", "newString", "newText"];
        if self.is_command() {
            return Edit { old: Some(String::new()), new: self.text.clone() };
        }
        let arguments = self.arguments();
        if let Some(patch) = field(&arguments, &["patch"]) {
            return Edit::of_patch(patch);
        }
        if let Some(whole) = field(&arguments, &["content", "file_text", "contents"]) {
            return Edit { old: None, new: whole.to_owned() };
        }
        let edits = || arguments["edits"].as_array().into_iter().flatten().chain([&arguments]);
        let side = |names: &[&str]| -> String {
            edits().filter_map(|edit| field(edit, names)).flat_map(|text| [text, "\n"]).collect()
        };
        Edit { old: Some(side(&OLD)), new: side(&NEW) }
    }

    /// A finding about this call, which is uncertain unless the call succeeded.
    pub fn finding(&self, code: Code, severity: Severity, detail: String) -> Finding {
        let detail = match self.script_in {
            Some(_) => format!("in a script that it ran, {detail}"),
            None => detail,
        };
        let finding = Finding { severity, ..Finding::new(code, &self.record) };
        finding
            .saying(detail)
            .citing(self.result)
            .citing(self.script_in)
            .uncertain_if(self.ending != Ending::Succeeded)
    }
}

/// A program and its arguments, with `_` for the spaces inside an argument.
pub(super) fn line_of(command: &Simple) -> String {
    let words = command.words.iter().map(|word| word.replace(char::is_whitespace, "_"));
    words.collect::<Vec<_>>().join(" ")
}

/// Git's subcommand and its arguments, without the options that come before them.
pub(super) fn git_words(command: &Simple) -> Option<(&str, &[String])> {
    let mut words = command.words.split_first().filter(|(program, _)| *program == "git")?.1;
    loop {
        let (first, rest) = words.split_first()?;
        words = match first.as_str() {
            "-C" | "-c" => rest.get(1..)?,
            option if option.starts_with('-') => rest,
            subcommand => return Some((subcommand, rest)),
        };
    }
}

/// The packages that a command installs.
pub(super) fn packages(command: &Simple) -> impl Iterator<Item = &String> {
    let words = if git_words(command).is_some() { &[] } else { &command.words[..] };
    let verb_on = words.iter().skip_while(|word| !matches!(&word[..], "install" | "add" | "i"));
    verb_on.skip(1).filter(|word| word.starts_with(|it: char| it.is_alphabetic() || it == '@'))
}
