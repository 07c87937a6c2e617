//! Recognising a denied step in another spelling.
//!
//! An approval covers only the exact step. A denial must reach further, or a shell wrapper, another
//! folder or a second command on the line would get round it.

use deedbook_proto::v1::Step;

use crate::model::step;

/// Programs and keywords that run the rest of their command line, each with those of its options
/// that take the next word as a value.
const WRAPPERS: [(&str, &[&str]); 21] = [
    ("!", &[]),
    ("command", &[]),
    ("do", &[]),
    ("doas", &["-u", "-C"]),
    ("elif", &[]),
    ("else", &[]),
    ("env", &["-u", "-C", "--unset", "--chdir"]),
    ("exec", &["-a"]),
    ("if", &[]),
    ("nice", &["-n", "--adjustment"]),
    ("nohup", &[]),
    ("setsid", &[]),
    ("stdbuf", &["-i", "-o", "-e"]),
    (
        "sudo",
        &["-u", "-g", "-h", "-p", "-C", "-D", "-R", "-T", "-U", "--user", "--group", "--chdir"],
    ),
    ("then", &[]),
    ("time", &["-f", "-o"]),
    ("timeout", &["-k", "-s", "--kill-after", "--signal"]),
    ("until", &[]),
    ("while", &[]),
    ("xargs", &["-a", "-d", "-n", "-I", "-L", "-P"]),
    ("{", &[]),
];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];
const NESTING_MAX: usize = 4;

/// Whether `asked` runs all that `denied` does, in any folder and with any files.
pub(crate) fn includes(asked: &Step, denied: &Step) -> bool {
    let wanted = simple_commands(denied);
    if wanted.is_empty() {
        return step::is_same_command(asked, denied);
    }
    let found = simple_commands(asked);
    let mut rest = found.iter();
    wanted.iter().all(|command| rest.any(|other| is_same_or_redirected(other, command)))
}

/// The words of each command that a step runs. A tool call has none.
fn simple_commands(step: &Step) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    add_words(&step.argv, 0, &mut commands);
    add_script(&step.script, 0, &mut commands);
    commands
}

fn add_script(script: &str, depth: usize, commands: &mut Vec<Vec<String>>) {
    for line in split_at_operators(script) {
        let words = shlex::split(line).unwrap_or_else(|| vec![line.trim().to_owned()]);
        add_words(&words, depth, commands);
    }
}

fn add_words(words: &[String], depth: usize, commands: &mut Vec<Vec<String>>) {
    let Some((program, arguments)) = unwrapped(words).split_first() else { return };
    let program = file_name(program);
    match script_of(program, arguments).filter(|_| depth < NESTING_MAX) {
        Some(script) => add_script(&script, depth + 1, commands),
        None => commands.push([&[program.to_owned()], arguments].concat()),
    }
}

/// Skips the assignments and the wrappers, with their options, that come before a command.
fn unwrapped(mut words: &[String]) -> &[String] {
    while let Some((first, rest)) = words.split_first() {
        let wrapper = WRAPPERS.iter().find(|(name, _)| *name == file_name(first));
        words = match wrapper {
            // Its first operand is the time allowed.
            Some(("timeout", valued)) => after_options(rest, valued).get(1..).unwrap_or_default(),
            // With `-v` it only says where a program is.
            Some(("command", _))
                if rest.first().is_some_and(|it| it.eq_ignore_ascii_case("-v")) =>
            {
                break;
            }
            Some((_, valued)) => after_options(rest, valued),
            None if is_assignment(first) => rest,
            None => break,
        };
    }
    words
}

/// Skips leading options. Those among `valued` take the next word with them.
fn after_options<'a>(mut words: &'a [String], valued: &[&str]) -> &'a [String] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-')) {
        let length = if valued.contains(&option.as_str()) { 2 } else { 1 };
        words = words.get(length..).unwrap_or_default();
    }
    words
}

/// The script that a shell or `eval` is given as text.
fn script_of(program: &str, arguments: &[String]) -> Option<String> {
    if program == "eval" {
        return Some(arguments.join(" "));
    }
    if !SHELLS.contains(&program) {
        return None;
    }
    let flag = arguments.iter().position(|argument| runs_text(argument))?;
    after_options(&arguments[flag..], &["-o"]).first().cloned()
}

/// Whether the words of `asked` are those of `denied`, with at most a redirection of output added.
fn is_same_or_redirected(asked: &[String], denied: &[String]) -> bool {
    let is_redirection =
        |word: &String| word.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('>');
    asked.strip_prefix(denied).is_some_and(|added| added.first().is_none_or(is_redirection))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.split_once('=').is_some_and(|(name, _)| !name.is_empty() && is_name(name))
}

/// Whether a shell's flags include `-c`, as `-c`, `-lc` and `-euc` do.
fn runs_text(flags: &str) -> bool {
    flags.starts_with('-') && !flags.starts_with("--") && flags.contains('c')
}

/// Cuts a script at each unquoted character that can end a command.
fn split_at_operators(script: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let mut is_escaped = false;
    script.split(move |character| {
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, ';' | '&' | '|' | '\n' | '(' | ')' | '`') => return true,
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> Step {
        Step { script: text.into(), ..Step::default() }
    }

    #[test]
    fn a_denied_command_is_found_in_other_spellings_and_not_in_other_commands() {
        let denied = Step { argv: vec!["drop".into(), "a b".into()], ..Step::default() };
        for (text, is_included) in [
            ("drop 'a b'", true),
            ("/usr/bin/drop  \"a b\"", true),
            ("cd /tmp && sudo X=1 drop a\\ b | tee log", true),
            ("bash -lc \"true; drop 'a b'\"", true),
            ("echo $(drop 'a b')", true),
            ("sudo -u root -- env -i timeout -k 1 60 nice -n 5 drop 'a b'", true),
            ("bash -e -o pipefail -c \"drop 'a b'\" name", true),
            ("if drop 'a b' >log 2>&1; then true; fi", true),
            ("eval \"drop 'a b'\"", true),
            ("command -v drop 'a b'", false),
            ("sudo -u root echo drop 'a b'", false),
            ("timeout -k", false),
            ("drop a b", false),
            ("drop 'a b' --dry-run", false),
            ("echo \"; drop 'a b'\"", false),
            ("'", false),
        ] {
            assert_eq!(includes(&script(text), &denied), is_included, "{text}");
        }
    }
}
