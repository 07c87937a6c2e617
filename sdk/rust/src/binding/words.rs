//! Splitting a script into words, and what a shell would make of them.

use std::{collections::BTreeMap, env, str::Chars, sync::LazyLock};

use regex::{Captures, Regex};

/// A word stands for no more words than this. Past it, a wildcard stands for the choices.
const CHOICES_MAX: usize = 64;
pub(super) const PATH_BYTES_MAX: usize = 4096;
/// Stands for a part of a word that is known only when the command runs.
pub(super) const UNKNOWN: &str = "…";

/// Stands for the top folder of the work tree in which a command runs.
pub(super) const TOP: &str = "(top)";

/// Starts a path from the folder in which the step starts, whatever a script has entered since.
pub(super) const START: &str = "(start)/";

/// Stands for `&&` and for `||`, after which a command may not run.
pub(super) const AND_OR: &str = "&&";

/// Assignments may follow these words.
const ASSIGNERS: [&str; 7] = ["declare", "env", "export", "local", "readonly", "sudo", "-i"];

/// `$NAME`, `${NAME}`, `${NAME:-DEFAULT}` and `${NAME:?}`, or else any other expansion.
static EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    let name = "([A-Za-z_][A-Za-z0-9_]*)";
    let variable = format!(r"{name}|\{{{name}(?::?[-=]([^}}$]*)|:?\?[^}}$]*)?\}}");
    pattern(&format!(r"\$(?:{variable}|\{{[^}}$]*\}}|[0-9@*])"))
});
/// The innermost braces with a list, or with a range.
static BRACES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{(?:([^{},]*,[^{}]*)|[0-9A-Za-z]+\.\.[0-9A-Za-z.]+)\}"));
static CHARACTER_CLASS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[!?\[:[a-z]+:\]\]"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// One word of a command, without its quotes.
#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub text: String,
    /// It has a variable, a wildcard or a brace that no quote keeps from the shell.
    pub is_expanded: bool,
    /// The scripts whose output is part of it. The text has [`UNKNOWN`] in their place.
    pub substitutions: Vec<String>,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    fn substitute(&mut self, script: String) {
        self.is_expanded = true;
        self.text += match script.split_whitespace().collect::<Vec<_>>()[..] {
            ["pwd"] => "${PWD}",
            ["git", "rev-parse", "--show-toplevel"] => "${GIT_WORK_TREE}",
            // A new folder holds nothing to bind.
            ["mktemp", ..] => "/dev/null",
            _ => UNKNOWN,
        };
        self.substitutions.push(script);
    }
}

/// Every value that a script may have given each variable so far.
#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, Vec<String>>);

impl Variables {
    /// Notes what a command assigns. Earlier values stay, as the command may not run.
    pub fn note(&mut self, words: &[&str]) {
        match words {
            ["for", name, "in", values @ ..] => {
                for value in values {
                    self.assign(name, value);
                }
            }
            ["read", names @ ..] => {
                for name in names {
                    self.assign(name, UNKNOWN);
                }
            }
            _ => {}
        }
        let leading =
            words.iter().take_while(|word| word.contains('=') || ASSIGNERS.contains(word));
        for (name, value) in leading.filter_map(|word| word.split_once('=')) {
            self.assign(name, value);
        }
    }

    fn assign(&mut self, name: &str, value: &str) {
        let new = self.expand(value);
        let values = self.0.entry(name.to_owned()).or_default();
        values.extend(new);
        if values.len() > CHOICES_MAX {
            *values = vec![UNKNOWN.into()];
        }
    }

    /// Lists the words that a shell may make of one, with [`UNKNOWN`] for what the text does not
    /// say. The environment's variables are left in.
    pub fn expand(&self, word: &str) -> Vec<String> {
        if word.len() > PATH_BYTES_MAX {
            return Vec::new();
        }
        let mut words = vec![String::new()];
        let mut rest = 0;
        for found in EXPANSION.captures_iter(word) {
            let whole = found.get_match();
            let choices = match name_in(&found).map(|name| self.0.get(name)) {
                Some(None) => vec![whole.as_str().to_owned()],
                Some(Some(values)) if values.len() * words.len() <= CHOICES_MAX => values.clone(),
                None if words.len() == 1 => self.edits_of(whole.as_str()),
                _ => vec![UNKNOWN.to_owned()],
            };
            let between = &word[rest..whole.start()];
            let pairs = words.iter().flat_map(|start| choices.iter().map(move |it| (start, it)));
            words = pairs.map(|(start, choice)| format!("{start}{between}{choice}")).collect();
            words.retain(|word| word.len() <= PATH_BYTES_MAX);
            rest = whole.end();
        }
        let words = words.into_iter().map(|start| start + &word[rest..]);
        let words = words.map(|word| CHARACTER_CLASS.replace_all(&word, "?").into_owned());
        without_braces(words.collect())
    }

    /// Lists what an expansion such as `${FILE%.tmpl}` may give: anything here, or in the folder
    /// of the variable's value.
    fn edits_of(&self, expansion: &str) -> Vec<String> {
        let mut names = expansion.trim_start_matches(['$', '{']).split(['%', '#', '/', ':']);
        let values = names.next().and_then(|name| self.0.get(name)).into_iter().flatten();
        let folders = values.filter_map(|value| Some(value.rsplit_once('/')?.0));
        let edits = folders.map(|folder| format!("{folder}/{UNKNOWN}"));
        edits.take(CHOICES_MAX - 1).chain([UNKNOWN.to_owned()]).collect()
    }
}

fn name_in<'a>(found: &Captures<'a>) -> Option<&'a str> {
    found.get(1).or(found.get(2)).map(|name| name.as_str())
}

fn without_braces(mut words: Vec<String>) -> Vec<String> {
    let mut position = 0;
    while let Some(word) = words.get(position) {
        let Some(found) = BRACES.captures(word) else {
            position += 1;
            continue;
        };
        let list = found.get(1).map_or("*", |list| list.as_str());
        let has_room = words.len() + list.matches(',').count() <= CHOICES_MAX;
        let before = &word[..found.get_match().start()];
        let after = &word[found.get_match().end()..];
        let choices = if has_room { list } else { "*" }.split(',');
        let expanded: Vec<String> = choices.map(|it| format!("{before}{it}{after}")).collect();
        words.splice(position..=position, expanded);
    }
    words
}

/// Whether the text has a variable that this process's environment lacks, with a default or not.
pub(super) fn lacks_variable(text: &str) -> bool {
    let is_known = |name: &str| {
        matches!(name, "HOME" | "PWD" | "GIT_WORK_TREE")
            || env::var(name).is_ok_and(|value| !value.is_empty())
    };
    EXPANSION.captures_iter(text).any(|found| name_in(&found).is_some_and(|name| !is_known(name)))
}

/// Fills in this process's environment, which a command that it starts inherits. A variable that
/// it lacks is unknown, as the script may set it from a file.
pub(super) fn with_environment(text: &str) -> String {
    if !text.contains('$') {
        return text.to_owned();
    }
    let value = |found: &Captures| match name_in(found)? {
        "HOME" if text.starts_with('$') => Some("~".to_owned()),
        "PWD" => Some(".".to_owned()),
        "GIT_WORK_TREE" => env::var("GIT_WORK_TREE").ok().or(Some(TOP.to_owned())),
        name => {
            let default = found.get(3).map(|default| default.as_str().to_owned());
            env::var(name).ok().filter(|value| !value.is_empty()).or(default)
        }
    };
    let fill = |found: &Captures| value(found).unwrap_or_else(|| UNKNOWN.to_owned());
    EXPANSION.replace_all(text, fill).into_owned()
}

/// Splits a script into the words of each command, without the targets of output redirections.
/// It follows quotes, and expands nothing. Each parenthesis, `|` and [`AND_OR`] is a command of its own.
pub(super) fn commands(script: &str) -> Vec<Vec<Word>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = Word::default();
    let mut quote = None;
    let mut is_output = false;
    let mut characters = script.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if quote == Some(character) => quote = None,
            '\\' if quote != Some('\'') => {
                word.text.extend(characters.next().filter(|c| *c != '\n'));
            }
            '`' if quote != Some('\'') => {
                word.substitute(characters.by_ref().take_while(|c| *c != '`').collect());
            }
            '$' if quote != Some('\'') && characters.as_str().starts_with('(') => {
                word.substitute(in_parentheses(&mut characters));
            }
            _ if quote.is_some() => {
                word.is_expanded |= character == '$' && quote == Some('"');
                word.text.push(character);
            }
            '\'' | '"' => quote = Some(character),
            ' ' | '\t' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')' => {
                if !word.text.is_empty() {
                    let ended = std::mem::take(&mut word);
                    if !std::mem::take(&mut is_output) {
                        words.push(ended);
                    }
                }
                match character {
                    ' ' | '\t' | '<' => {}
                    '>' => is_output = true,
                    _ => {
                        is_output = false;
                        commands.push(std::mem::take(&mut words));
                        if matches!(character, '&' | '|')
                            && characters.as_str().starts_with(character)
                        {
                            characters.next();
                            commands.push(vec![Word::literal(AND_OR)]);
                        } else if matches!(character, '(' | ')' | '|') {
                            commands.push(vec![Word::literal(&character.to_string())]);
                        }
                    }
                }
            }
            _ => {
                word.is_expanded |= matches!(character, '$' | '*' | '?' | '[' | '{');
                word.text.push(character);
            }
        }
    }
    if !word.text.is_empty() && !is_output {
        words.push(word);
    }
    commands.push(words);
    commands
}

/// Takes what stands between the next character, a parenthesis, and the one that closes it.
fn in_parentheses(characters: &mut Chars) -> String {
    let mut depth = 1;
    let within = characters.skip(1).take_while(|character| {
        depth += i64::from(*character == '(') - i64::from(*character == ')');
        depth > 0
    });
    within.collect()
}
