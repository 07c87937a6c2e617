//! Recognising a denied step in another spelling.
//!
//! An approval covers only the exact step. A denial must reach further, or a shell wrapper, another
//! folder or a second command on the line would get round it.

use deedbook_proto::v1::Step;

use crate::model::step;

/// Programs and keywords that run the rest of their command line.
const WRAPPERS: [&str; 11] =
    ["command", "do", "doas", "else", "env", "exec", "nice", "nohup", "sudo", "then", "time"];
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
    wanted.iter().all(|command| rest.any(|other| other == command))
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
    let is_prefix = |word: &String| WRAPPERS.contains(&file_name(word)) || is_assignment(word);
    let start = words.iter().take_while(|word| is_prefix(word)).count();
    let Some((program, arguments)) = words[start..].split_first() else { return };
    let program = file_name(program);
    match arguments {
        [flags, script] if SHELLS.contains(&program) && runs_text(flags) && depth < NESTING_MAX => {
            add_script(script, depth + 1, commands);
        }
        _ => commands.push([&[program.to_owned()], arguments].concat()),
    }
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
            ("drop a b", false),
            ("drop 'a b' --dry-run", false),
            ("echo \"; drop 'a b'\"", false),
            ("'", false),
        ] {
            assert_eq!(includes(&script(text), &denied), is_included, "{text}");
        }
    }
}
