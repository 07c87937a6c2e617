//! Programs that are described by the files in `tables/`. `docs/shell.md` explains their keys.

use std::sync::OnceLock;

use deedbook_proto::{Word as _, v1::Verb};
use serde::Deserialize;

use crate::touch::{
    resource,
    shell::{
        call::Call,
        options::Options,
        reading::{Audience, LossKind, Report, Spread},
        word::{Word, fits, is_among},
    },
};

static LAUNCHERS: Table = Table::new(include_str!("tables/launchers.toml"));
static TABLES: [Table; 5] = [
    Table::new(include_str!("tables/build.toml")),
    Table::new(include_str!("tables/files.toml")),
    Table::new(include_str!("tables/github.toml")),
    Table::new(include_str!("tables/migrations.toml")),
    Table::new(include_str!("tables/cloud.toml")),
];

/// A task is routine if its name starts with one of these, as `test:unit` does.
const ROUTINE_TASKS: &str = "all build compile assemble package bundle test tests spec e2e unit \
    integration coverage cover bench check verify validate vet lint clippy fmt format prettier \
    eslint typecheck type types tsc clean docs doc";
/// Or if it ends with one of these, as `web:lint` does.
const ROUTINE_ENDINGS: &str = "build test tests lint check fmt format typecheck";
const TEST_TASKS: &str = "test tests spec e2e unit integration coverage verify";
/// No task with one of these in its name is routine.
const RISKY_TASKS: &str = "deploy publish release push upload prod production db database migrate \
    seed reset drop destroy nuke wipe purge prune delete remove data volumes";

/// One file, which is parsed when a program in it is first met.
struct Table {
    text: &'static str,
    parsed: OnceLock<Entries>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entries {
    program: Vec<Program>,
    launcher: Vec<Launcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Program {
    names: String,
    #[serde(default)]
    flags: String,
    forms: Vec<Form>,
    #[cfg_attr(not(test), expect(dead_code, reason = "only tests run them"))]
    examples: Vec<String>,
}

/// One way to use a program. The first that fits applies.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Form {
    words: String,
    with: String,
    is: Nature,
    uses: Vec<String>,
    loses: Option<LossKind>,
    sends: Option<Audience>,
    reports: Option<Report>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Nature {
    /// It does more than `uses` lists.
    #[default]
    Opaque,
    /// `uses` lists all that it touches.
    Complete,
    Routine,
    Test,
    /// It runs the project's task that the next operand names.
    Task,
    /// It runs each task that an operand names.
    Tasks,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Launcher {
    names: String,
    #[serde(default)]
    words: String,
    #[serde(default)]
    flags: String,
    /// How many operands of its own come before its command.
    #[serde(default)]
    operands: usize,
    /// Its command follows `--`.
    #[serde(default)]
    needs_separator: bool,
    /// The next word may as well be a task or a command of its own.
    #[serde(default)]
    only_known: bool,
    /// It gives the command secrets or settings from elsewhere.
    #[serde(default)]
    sets_variables: bool,
    #[cfg_attr(not(test), expect(dead_code, reason = "only tests run them"))]
    examples: Vec<String>,
}

impl Table {
    const fn new(text: &'static str) -> Self {
        Self { text, parsed: OnceLock::new() }
    }

    /// Its entries, if one of them may be about `name`. A hook is a process of its own, which
    /// should not parse what it does not need.
    fn about(&self, name: &str) -> Option<&Entries> {
        let lists_it = |line: &str| {
            line.strip_prefix("names = ").is_some_and(|it| is_among(name, it.trim_matches('"')))
        };
        // A test sees to it that each file parses.
        let parse = || self.parsed.get_or_init(|| toml::from_str(self.text).unwrap_or_default());
        self.parsed.get().or_else(|| self.text.lines().any(lists_it).then(parse))
    }
}

/// With one of these, a build or test tool empties a folder, or runs a program, of the caller's choice.
const FLAGS_BEYOND_ROUTINE: [&str; 4] = ["--basetemp", "-exec", "-toolexec", "-vettool"];

fn program(name: &str) -> Option<&'static Program> {
    let mut programs = TABLES.iter().filter_map(|it| it.about(name)).flat_map(|it| &it.program);
    programs.find(|program| is_among(name, &program.names))
}

pub fn knows(name: &str) -> bool {
    program(name).is_some()
}

pub fn read(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let program = program(name)?;
    let options = Options::lenient(arguments, &program.flags);
    let (form, taken) = program.forms.iter().find_map(|form| Some((form, form.fit(&options)?)))?;
    if options.asks_for_help {
        // A task or a script may take no notice of the flag.
        return matches!(form.is, Nature::Complete | Nature::Routine | Nature::Test).then_some(());
    }
    let (words, operands) = options.operands.split_at(taken);
    let words: Vec<&str> = words.iter().map(|word| &word.text[..]).collect();
    let command = [&[name], &words[..]].concat().join(" ");
    let values = Values { options: &options, words: &words, operands };
    let goes_beyond = |argument: &Word| {
        let flag = argument.text.split('=').next().unwrap_or_default();
        FLAGS_BEYOND_ROUTINE.contains(&flag) || (flag == "--target-dir" && words == ["clean"])
    };
    if matches!(form.is, Nature::Routine | Nature::Test) && arguments.iter().any(goes_beyond) {
        call.opaque_because("is told to empty a folder or to run another program");
    }
    match form.is {
        Nature::Opaque => call.reading.unknown(format!("`{command}` does more than its text says")),
        Nature::Complete if options.has_undeclared => {
            call.opaque_because("has a flag that is not known");
        }
        Nature::Complete => {}
        Nature::Routine => call.routine(&command),
        Nature::Test => call.runs_tests(&command),
        Nature::Task => task(&command, operands.first().copied(), call),
        Nature::Tasks => {
            let named = options.separator.map_or(operands.len(), |at| at.saturating_sub(taken));
            // The others are settings, and the number after `-j`.
            let is_task = |it: &&&Word| !it.text.contains('=') && it.text.parse::<u32>().is_err();
            let mut tasks = operands[..named].iter().filter(is_task).peekable();
            if tasks.peek().is_none() {
                call.routine(&command);
            }
            for name in tasks {
                task(&command, Some(name), call);
            }
        }
    }
    form.apply(&command, &values, call)
}

/// Judges a project's own task by its name.
fn task(runner: &str, name: Option<&Word>, call: &mut Call) {
    let Some(name) = name else { return call.routine(runner) };
    let command = format!("{runner} {}", name.text);
    let lower = name.text.to_ascii_lowercase();
    let pieces: Vec<&str> = lower.split([':', '-', '_', '.']).filter(|it| !it.is_empty()).collect();
    let is_routine = name.known().is_some()
        && (pieces.first().is_some_and(|first| is_among(first, ROUTINE_TASKS))
            || pieces.last().is_some_and(|last| is_among(last, ROUTINE_ENDINGS)))
        && !pieces.iter().any(|piece| is_among(piece, RISKY_TASKS));
    if !is_routine {
        call.reading.unknown(format!("`{command}` runs a task that the project defines"));
    } else if pieces.iter().any(|piece| is_among(piece, TEST_TASKS)) {
        call.runs_tests(&command);
    } else {
        call.routine(&command);
    }
}

impl Form {
    /// How many operands its words take, if it fits.
    fn fit(&'static self, options: &Options) -> Option<usize> {
        let is_given = |condition: &'static str| match condition.split_once('=') {
            Some((flag, pattern)) => options.values(flag).any(|value| fits(&value.text, pattern)),
            None => options.is_on(condition),
        };
        if !self.with.is_empty() && !self.with.split(' ').any(is_given) {
            return None;
        }
        let mut taken = 0;
        let mut may_skip = false;
        for choices in self.words.split_ascii_whitespace() {
            if choices == "..." {
                may_skip = true;
                continue;
            }
            let is_choice = |word: &&Word| {
                word.known().is_some_and(|word| choices.split('|').any(|it| fits(word, it)))
            };
            let skipped = options.operands[taken..].iter().position(is_choice)?;
            if skipped > 0 && !may_skip {
                return None;
            }
            taken += skipped + 1;
            may_skip = false;
        }
        Some(taken)
    }

    fn apply(&'static self, command: &str, values: &Values, call: &mut Call) -> Option<()> {
        let mut lost = Vec::new();
        let mut destination = None;
        call.spread = Spread::Below;
        for entry in &self.uses {
            let (verb, template) = entry.split_once(' ')?;
            let verb = Verb::from_word(verb)?;
            for name in values.fill(template) {
                let uri = if name.text.contains("://") {
                    let uri = name.known().map(|url| resource::normalise(url, ""));
                    match &uri {
                        Some(uri) => call.url(uri, verb),
                        None => call.opaque(),
                    }
                    if verb != Verb::Read && verb != Verb::Delete {
                        destination = Some(uri.clone());
                    }
                    uri
                } else if verb == Verb::Delete && self.loses == Some(LossKind::Files) {
                    call.remove(&name);
                    continue;
                } else {
                    call.streams([&name], verb);
                    call.locate(&name)
                };
                if verb == Verb::Delete {
                    lost.push(uri);
                }
            }
        }
        if let Some(kind) = self.loses.filter(|kind| *kind != LossKind::Files) {
            let id = values.options.value("id").or(values.operands.first().copied());
            // Of several, each goes by the name in its URI.
            let id = id.filter(|_| lost.len() < 2);
            if lost.is_empty() {
                lost.push(None);
            }
            for uri in lost {
                call.lose_named(kind, command, uri, id.and_then(Word::known));
            }
        }
        // A copy whose target is a file here sends nothing.
        let stays_here = destination.is_none() && self.uses.iter().any(|it| it == "update {last}");
        if let Some(audience) = self.sends.filter(|_| !stays_here) {
            call.send(command, destination.flatten(), audience);
        }
        if let Some(format) = self.reports {
            call.reports(format, Some(String::new()));
        }
        Some(())
    }
}

/// What the placeholders of a template stand for.
struct Values<'a> {
    options: &'a Options<'a>,
    words: &'a [&'a str],
    /// Those that follow the form's words.
    operands: &'a [&'a Word],
}

impl Values<'_> {
    /// One name for each value of the template's placeholders. None if one has no value.
    fn fill(&self, template: &'static str) -> Vec<Word> {
        let Some((before, rest)) = template.split_once('{') else {
            return vec![Word::literal(template)];
        };
        let (placeholder, after) = rest.split_once('}').unwrap_or((rest, ""));
        let tails = self.fill(after);
        let join = |value: &Word, tail: &Word| Word {
            text: [before, &value.text, &tail.text].concat(),
            knowledge: value.knowledge.max(tail.knowledge),
            ..value.clone()
        };
        let values = self.get(placeholder);
        let names = values.iter().flat_map(|value| tails.iter().map(move |tail| join(value, tail)));
        // More than a reading holds, so that it says that it is cut.
        names.take(super::ARGUMENTS_MAX).collect()
    }

    fn get(&self, placeholder: &'static str) -> Vec<Word> {
        let (name, default) = placeholder.split_once('|').unzip();
        let operands = self.operands;
        let found: Vec<&Word> = match name.unwrap_or(placeholder) {
            "each" => operands.to_vec(),
            "first" => operands.iter().take(1).copied().collect(),
            "rest" => operands.iter().skip(1).copied().collect(),
            "last" => operands.last().copied().into_iter().collect(),
            "others" => operands[..operands.len().saturating_sub(1)].to_vec(),
            "group" => return self.words.first().copied().map(Word::literal).into_iter().collect(),
            flag => self.options.values(flag).collect(),
        };
        match default {
            Some(default) if found.is_empty() => vec![Word::literal(default)],
            _ => found.into_iter().cloned().collect(),
        }
    }
}

/// A launcher's command, such as the `pytest -q` of `uv run pytest -q`.
pub struct Launch<'w> {
    pub command: &'w [Word],
    directory: Option<Word>,
    launcher: &'static Launcher,
}

/// `None` if this is no launcher, or its command cannot be told from its own arguments.
pub fn launch<'w>(name: &str, arguments: &'w [Word]) -> Option<Launch<'w>> {
    let launchers = LAUNCHERS.about(name)?.launcher.iter();
    launchers.filter(|it| is_among(name, &it.names)).find_map(|it| it.launch(arguments))
}

impl Launcher {
    fn launch<'w>(&'static self, arguments: &'w [Word]) -> Option<Launch<'w>> {
        let (mut options, mut command) = Options::leading(arguments, &self.flags)?;
        let mut directory = options.value("chdir").cloned();
        if !self.words.is_empty() {
            let (word, rest) = command.split_first()?;
            is_among(word.known()?, &self.words).then_some(())?;
            (options, command) = Options::leading(rest, &self.flags)?;
            directory = options.value("chdir").cloned().or(directory);
        }
        command = command.get(self.operands..)?;
        if self.needs_separator && options.separator.is_none() {
            command = &command[command.iter().position(|word| word.is("--"))? + 1..];
        }
        let first = command.first()?;
        let is_followed = !self.only_known || knows(&first.text);
        is_followed.then_some(Launch { command, directory, launcher: self })
    }
}

impl Launch<'_> {
    /// Lists what the launcher does before it runs its command.
    pub fn prepare(&self, call: &mut Call) {
        if self.launcher.sets_variables {
            call.opaque_because("sets variables that are not known");
        } else {
            // It may install what the command needs.
            call.routine(call.program);
        }
        if let Some(directory) = &self.directory {
            call.scope.change_directory(directory);
        }
    }
}

/// The examples of every entry. It panics at an entry that is not sound.
#[cfg(test)]
pub fn examples() -> Vec<String> {
    let mut examples = Vec::new();
    for table in TABLES.iter().chain([&LAUNCHERS]) {
        let entries: Entries = toml::from_str(table.text).unwrap();
        for program in entries.program {
            assert!(!program.examples.is_empty(), "{} has no example", program.names);
            for entry in program.forms.iter().flat_map(|form| &form.uses) {
                assert!(Verb::from_word(entry.split(' ').next().unwrap()).is_some(), "{entry}");
            }
            let flags = program.flags.split_ascii_whitespace();
            let flags: Vec<_> =
                flags.filter_map(|it| it.split(['|', '=', '?', '+']).next()).collect();
            for condition in program.forms.iter().flat_map(|it| it.with.split_ascii_whitespace()) {
                let flag = condition.split('=').next().unwrap();
                assert!(flags.contains(&flag), "{} declares no flag {flag}", program.names);
            }
            examples.extend(program.examples);
        }
        for launcher in entries.launcher {
            assert!(!launcher.examples.is_empty(), "{} has no example", launcher.names);
            examples.extend(launcher.examples);
        }
    }
    examples
}
