//! Splitting a script into words, and what a shell would make of them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// `$NAME`, `${NAME}` and `${NAME:-DEFAULT}`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)(?::?-([^}$]*))?\})")
        .expect("the pattern is valid")
});

/// One word of a command, without its quotes.
#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub text: String,
    /// It has a variable, a wildcard or a brace that no quote keeps from the shell.
    pub is_expanded: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), is_expanded: false }
    }
}

/// Replaces each variable of which `value` knows. Given a variable's name and its default, that
/// returns the text to put in its place.
pub(super) fn fill(text: &str, value: impl Fn(&str, Option<&str>) -> Option<String>) -> String {
    if !text.contains('$') {
        return text.to_owned();
    }
    let replace = |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        let default = found.get(3).map(|default| default.as_str());
        value(name, default).unwrap_or_else(|| found[0].to_owned())
    };
    VARIABLE.replace_all(text, replace).into_owned()
}

/// Lists the words that the first `{a,b}` in a word stands for, or else the word itself.
pub(super) fn alternatives(word: &str) -> impl Iterator<Item = String> {
    let braces = word.split_once('{').and_then(|(before, rest)| {
        let (within, after) = rest.split_once('}')?;
        (within.contains(',') && !before.ends_with('$')).then_some((before, within, after))
    });
    let (before, within, after) = braces.unwrap_or((word, "", ""));
    within.split(',').map(move |choice| format!("{before}{choice}{after}"))
}

/// Splits a script into the words of each command, without the targets of output redirections.
/// It follows quotes, and expands nothing. Each parenthesis is listed as a command of its own.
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
            _ if quote.is_some() => {
                word.is_expanded |= character == '$' && quote == Some('"');
                word.text.push(character);
            }
            '\'' | '"' => quote = Some(character),
            ' ' | '\t' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')' | '`' => {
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
                        if matches!(character, '(' | ')') {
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
