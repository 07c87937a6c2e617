//! Listing every simple command that a step could run, whatever its control flow.

use std::rc::Rc;

use deedbook_proto::v1::{Step, Verb};
use foldhash::HashMap;

use super::{
    call::Input,
    dialect::Dialect,
    options::Options,
    parse::parse,
    programs,
    syntax::{Body, Joint, Part, Redirect, Statement},
    walk::Walker,
    word::{Word, is_among},
    wrappers::{SHELL_FLAGS, is_shell, wrapper_flags},
};

const NESTING_MAX: usize = 8;
/// How many words of a wrapper that cannot be read are each tried as the start of its command.
const GUESSES_MAX: usize = 16;
/// Guesses multiply, so the bytes that they go over are counted.
const GUESSED_BYTES_MAX: usize = 4 << 20;
/// These also run the rest of their command line. A reading does not follow them.
const OTHER_WRAPPERS: &str = "builtin chronic exec flock watch xargs source .";

/// What these do is in their input, and not in their arguments.
const FED_PROGRAMS: &str =
    "mongosh mysql node patch perl php psql python python3 redis-cli ruby sqlite3 ssh tee";
/// A longer value is not filled in, as variables that repeat one another multiply it.
const VALUE_BYTES_MAX: usize = 256;

/// One program with its arguments, out of any shell and wrapper.
#[derive(Clone, Debug, Default)]
pub(crate) struct Simple {
    /// The program, without its folder, and its arguments. Only plain variables are expanded.
    pub words: Vec<String>,
    /// The here-document or the file that it reads.
    pub input: Option<Rc<str>>,
    /// The command that is piped into it, unless that only gives it a file or a text.
    pub feeder: Option<Rc<str>>,
    /// The files that its output goes to.
    pub outputs: Vec<Rc<str>>,
    /// It is one of several ways to read a wrapper with unknown options.
    pub is_guess: bool,
    is_piped: bool,
}

impl Simple {
    /// A program and its arguments, with no input or output of note.
    pub fn of(words: Vec<String>) -> Self {
        Self { words, ..Self::default() }
    }

    /// Whether the program is bash or its like.
    pub fn is_shell(&self) -> bool {
        self.words.first().is_some_and(|program| is_shell(program))
    }

    /// Whether anything is known of what the program does.
    pub fn is_known(&self) -> bool {
        self.words.first().is_some_and(|program| programs::knows(program))
    }

    /// Whether another input would make it another piece of work.
    pub fn depends_on_input(&self) -> bool {
        let is_fed_program =
            |program: &String| is_shell(program) || is_among(program, FED_PROGRAMS);
        self.words.first().is_some_and(is_fed_program)
            || self.words.iter().any(|word| word == "-")
            || self.only_reads()
    }

    /// Takes the output of `feeder` for its input.
    fn read_from(&mut self, feeder: &Self) {
        let words: Vec<&str> = feeder.words.iter().map(String::as_str).collect();
        match words[..] {
            ["cat"] => {
                self.input.clone_from(&feeder.input);
                self.feeder.clone_from(&feeder.feeder);
            }
            ["cat" | "echo", only] => self.input = Some(only.into()),
            _ => self.feeder = Some(words.join(" ").into()),
        }
    }

    /// Whether the program is known to change nothing, wherever its output goes.
    pub fn only_reads(&self) -> bool {
        if self.words.first().is_some_and(|program| is_among(program, "trap [[ date")) {
            return true;
        }
        let words: Vec<Word> = self.words.iter().map(Word::literal).collect();
        let is_fed = self.is_piped || self.input.is_some();
        let mut walker = Walker::new("/");
        walker.command(&words, if is_fed { &Input::Unknown } else { &Input::Inherited }, true);
        !walker.reading.is_opaque()
            && walker.reading.resources.iter().all(|it| it.verb == Verb::Read)
    }
}

/// Lists a step's simple commands, in the order of its text. A tool call has none.
pub(crate) fn simple_commands(step: &Step) -> Vec<Simple> {
    let mut lister = Lister::default();
    let words: Vec<Word> = step.argv.iter().map(Word::literal).collect();
    lister.command(&words, &Simple::default());
    match Dialect::of(step) {
        _ if step.script.is_empty() => {}
        Dialect::Python => lister.add(
            "python",
            &[Word::literal("-c"), Word::literal(&step.script)],
            &Simple::default(),
        ),
        Dialect::JavaScript => lister.add(
            "node",
            &[Word::literal("-e"), Word::literal(&step.script)],
            &Simple::default(),
        ),
        dialect => lister.source(dialect, &step.script, &Simple::default()),
    }
    lister.found
}

/// Each method takes the `setting` that the enclosing statements give: a command with no words.
#[derive(Default)]
struct Lister {
    found: Vec<Simple>,
    depth: usize,
    guessed_bytes: usize,
    has_met_unreadable: bool,
    /// The value that each variable was last given.
    variables: HashMap<String, String>,
}

impl Lister {
    fn text(&mut self, text: &str, setting: &Simple) {
        self.source(Dialect::Bash, text, setting);
    }

    fn source(&mut self, dialect: Dialect, text: &str, setting: &Simple) {
        if text.is_empty() || self.depth == NESTING_MAX {
            return;
        }
        self.depth += 1;
        let outer = std::mem::take(&mut self.has_met_unreadable);
        self.script(&parse(dialect, text), setting);
        // A shell may run what the parser gives up on, so that must hide nothing.
        if std::mem::replace(&mut self.has_met_unreadable, outer) {
            let setting = Simple { is_guess: true, ..Simple::default() };
            for piece in text.split([';', '&', '|', '\n', '(', ')', '`', '>']) {
                let words = shlex::split(piece).unwrap_or_default();
                self.guess(&words.into_iter().map(Word::literal).collect::<Vec<_>>(), &setting);
            }
        }
        self.depth -= 1;
    }

    fn script(&mut self, script: &[Statement], setting: &Simple) {
        for statement in script {
            self.statement(statement, setting.clone());
        }
    }

    fn statement(&mut self, statement: &Statement, mut setting: Simple) {
        if statement.joint == Joint::Pipe {
            setting.is_piped = true;
            if let Some(feeder) = self.found.last() {
                setting.read_from(feeder);
            }
        }
        for redirect in &statement.redirects {
            match redirect {
                Redirect::Read { path: text, .. } | Redirect::Text { text, .. } => {
                    setting.input = Some(self.word(text).text.into());
                }
                Redirect::Write(path) => {
                    let path = self.word(path).text;
                    if !is_among(&path, "/dev/null /dev/stdout /dev/stderr") {
                        setting.outputs.push(path.into());
                    }
                }
            }
        }
        match &statement.body {
            Body::Command { assignments, words } => {
                for assignment in assignments {
                    let value = self.word(&assignment.value).text;
                    // Before a command, it is only in that command's environment.
                    if words.is_empty() && value.len() <= VALUE_BYTES_MAX {
                        self.variables.insert(assignment.name.clone(), value);
                    } else if words.is_empty() {
                        self.variables.remove(&assignment.name);
                    }
                }
                let words: Vec<Word> = words.iter().map(|parts| self.word(parts)).collect();
                self.command(&words, &setting);
            }
            Body::Group(script) | Body::Subshell(script) | Body::Loop(script) => {
                self.script(script, &setting);
            }
            Body::Branches(arms) => {
                for arm in arms {
                    self.script(arm, &setting);
                }
            }
            Body::For { values, body, .. } => {
                for value in values {
                    self.word(value);
                }
                self.script(body, &setting);
            }
            Body::Function { body, .. } => self.script(body, &setting),
            Body::Expression(parts) => drop(self.word(parts)),
            Body::Unreadable => self.has_met_unreadable = true,
        }
    }

    /// Spells a word out, and lists the commands of its substitutions.
    fn word(&mut self, parts: &[Part]) -> Word {
        let mut spelled = String::new();
        for part in parts {
            match part {
                Part::Bare(text) | Part::Quoted(text) => spelled.push_str(text),
                Part::Variable { name, .. } => match self.variables.get(name) {
                    Some(value) => spelled.push_str(value),
                    None => spelled.extend(["${", name.as_str(), "}"]),
                },
                Part::Unknown { scripts, .. } => {
                    spelled.push_str("$_");
                    for script in scripts {
                        self.script(script, &Simple::default());
                    }
                }
                Part::Substitution { script, .. } => {
                    spelled.push_str("$_");
                    self.script(script, &Simple::default());
                }
                Part::Process(script) => self.script(script, &Simple::default()),
            }
        }
        Word::literal(spelled)
    }

    fn command(&mut self, mut words: &[Word], setting: &Simple) {
        while let Some((first, arguments)) = words.split_first() {
            let name =
                programs::plain_name(first.text.rsplit(['/', '\\']).next().unwrap_or_default());
            if let Some((dialect, text)) = programs::windows_script(name, arguments) {
                return self.source(dialect, &text, setting);
            }
            let only_locates = name == "command" && arguments.first().is_some_and(|it| it.is("-v"));
            let other_flags = is_among(name, OTHER_WRAPPERS).then_some("");
            let flags = if is_shell(name) {
                Some(SHELL_FLAGS)
            } else {
                wrapper_flags(name).or(other_flags)
            };
            if first.as_assignment().is_some() {
                words = arguments;
                continue;
            }
            if name == "eval" {
                let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
                return self.text(&texts.join(" "), setting);
            }
            if let Some(launch) = programs::launch(name, arguments) {
                // A guard or a denial may name either the launcher or what it runs.
                self.guessed_bytes += arguments.iter().map(|it| it.text.len() + 1).sum::<usize>();
                if self.guessed_bytes <= GUESSED_BYTES_MAX {
                    self.add(name, arguments, &Simple { is_guess: true, ..setting.clone() });
                }
                words = launch.command;
                continue;
            }
            let Some(flags) = flags.filter(|_| !only_locates) else {
                return self.add(name, arguments, setting);
            };
            let Some((options, rest)) = Options::leading(arguments, flags) else {
                self.add(name, arguments, setting);
                if !setting.is_guess {
                    self.guess(arguments, &Simple { is_guess: true, ..setting.clone() });
                }
                return;
            };
            words = match (rest.split_first(), &setting.input) {
                (Some((script, _)), _) if is_shell(name) && options.has("c") => {
                    return self.text(&script.text, setting);
                }
                (None, Some(script)) if is_shell(name) => {
                    return self.text(script, &Simple { input: None, ..setting.clone() });
                }
                (None, _) => return self.add(name, arguments, setting),
                // The first operand is the time allowed, or the lock.
                (Some((_, command)), _) if is_among(name, "timeout flock") => command,
                _ => rest,
            };
        }
    }

    /// Takes each of the first words for the start of a command, and for a script.
    fn guess(&mut self, words: &[Word], setting: &Simple) {
        for (start, word) in words.iter().enumerate().take(GUESSES_MAX) {
            self.guessed_bytes += words.iter().map(|word| word.text.len() + 1).sum::<usize>();
            if self.guessed_bytes > GUESSED_BYTES_MAX {
                return;
            }
            self.command(&words[start..], setting);
            if word.text.contains(' ') {
                self.text(&word.text, setting);
            }
        }
    }

    fn add(&mut self, name: &str, arguments: &[Word], setting: &Simple) {
        let mut words = vec![name.to_owned()];
        words.extend(arguments.iter().map(|word| word.text.clone()));
        self.found.push(Simple { words, ..setting.clone() });
    }
}
