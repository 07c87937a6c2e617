//! Recognising programs: an agent, a shell, and the process that carries out a call.

use std::path::Path;

use deedbook_observe::Program;

const AGENTS: [&str; 5] = ["claude", "codex", "gemini", "hermes", "opencode"];
const SHELLS: [&str; 6] = ["bash", "dash", "fish", "ksh", "sh", "zsh"];
/// With no script, these run whatever is typed into them. So do the shells.
const INTERPRETERS: [&str; 6] = ["bun", "ipython", "irb", "node", "perl", "python"];
/// With these, git brings the work tree to another commit, and keeps what it takes away.
const CHECKOUTS: [&str; 8] =
    ["bisect", "checkout", "merge", "mv", "pull", "rebase", "stash", "switch"];
/// Fewer words may well stand, with others between them, in any command line.
const SCATTERED_WORDS_MIN: usize = 3;

/// How surely a program's arguments hold a call's command, the least sure first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// Its words stand in order, as when a host adds redirections.
    Scattered,
    /// Its words stand together, whatever quotes a host has added.
    Together,
    /// It is a whole argument, or stands in quotes.
    Whole,
}

fn name_of(path: &str) -> &str {
    let stem = Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    stem.trim_end_matches(|c: char| c.is_ascii_digit())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub(super) fn is_agent(program: &Program) -> bool {
    let mut names = program.argv.iter().filter(|word| !word.starts_with('-')).map(|it| name_of(it));
    let own = names.next().unwrap_or_default();
    let runs_script = INTERPRETERS.contains(&own) || program.script.is_some();
    AGENTS.contains(&own) || (runs_script && names.next().is_some_and(|it| AGENTS.contains(&it)))
}

/// Whether it is git, and what it removes stays in the repository.
pub(super) fn is_checkout(program: &Program) -> bool {
    let mut words = program.argv.iter().map(String::as_str);
    if words.next().map(name_of) != Some("git") {
        return false;
    }
    while let Some(word) = words.next() {
        match word {
            "-C" | "-c" => drop(words.next()),
            _ if word.starts_with('-') => {}
            subcommand => return CHECKOUTS.contains(&subcommand),
        }
    }
    false
}

/// Whether it is a shell that was given a command line.
pub(super) fn is_shell_command(program: &Program) -> bool {
    let is_flag =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    program.argv.first().is_some_and(|word| SHELLS.contains(&name_of(word)))
        && program.argv.iter().any(is_flag)
}

/// Whether a command only starts an interpreter, whose input no record shows.
pub(super) fn is_interactive(command: &str) -> bool {
    let mut words = command.split_whitespace();
    let name = name_of(words.next().unwrap_or_default());
    (SHELLS.contains(&name) || INTERPRETERS.contains(&name)) && words.all(|it| it.starts_with('-'))
}

/// Compares a call's command with the arguments of a program, in which hosts wrap and quote it.
pub(super) fn likeness(command: &str, argv: &[String]) -> Option<Likeness> {
    let command = command.trim();
    if command.is_empty() {
        return None;
    }
    let quoted = [format!("'{command}'"), format!("\"{command}\"")];
    if argv.iter().any(|it| it.trim() == command || quoted.iter().any(|form| it.contains(form))) {
        return Some(Likeness::Whole);
    }
    let wanted: Vec<&str> = words(command).collect();
    let found: Vec<&str> = argv.iter().flat_map(|argument| words(argument)).collect();
    let spaced = |words: &[&str]| format!(" {} ", words.join(" "));
    if !wanted.is_empty() && spaced(&found).contains(&spaced(&wanted)) {
        return Some(Likeness::Together);
    }
    let mut rest = found.iter();
    let is_scattered = wanted.iter().all(|word| rest.any(|other| other == word));
    (is_scattered && wanted.len() >= SCATTERED_WORDS_MIN).then_some(Likeness::Scattered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_in_the_wrappers_that_hosts_put_around_it() {
        for (command, script, expected) in [
            ("rm a.txt", "rm a.txt", Some(Likeness::Whole)),
            ("rm a.txt", "source s.sh && eval 'rm a.txt' && pwd -P", Some(Likeness::Whole)),
            ("echo 'a b'", r#"eval 'echo '"'"'a b'"'"''"#, Some(Likeness::Together)),
            ("cat a | wc -l", "eval 'cat a < /dev/null | wc -l'", Some(Likeness::Scattered)),
            ("rm a.txt", "rm b.txt", None),
            ("rm a", "rm -r build a", None),
            ("", "rm a", None),
        ] {
            let argv = ["bash", "-c", script].map(String::from);
            assert_eq!(likeness(command, &argv), expected, "{command}");
        }
    }
}
