//! Commands such as `find`, which name files for another command to read.

use super::words::Word;

/// These take the names that another command has found.
const TAKERS: [&str; 9] =
    ["xargs", "parallel", "read", "mapfile", "readarray", "-exec", "-execdir", "cpio", "-T"];
/// What these do does not depend on what their operands hold.
pub(super) const CONTENT_BLIND: [&str; 9] =
    ["chown", "du", "ls", "mkdir", "rm", "rmdir", "tee", "touch", "truncate"];
/// With one of these, `git` or `grep` prints names.
const LISTING_FLAGS: [&str; 3] = ["--name-only", "-rl", "-lr"];

/// Whether any of a script's commands reads the files that another lists.
pub(super) fn has_taker(commands: &[Vec<Word>]) -> bool {
    commands.iter().any(|command| {
        let words = command.iter().map(|word| word.text.as_str());
        let mut from_taker = words.skip_while(|word| !TAKERS.contains(word));
        let has_taker = from_taker.next().is_some();
        let program = from_taker.find(|it| it.starts_with(char::is_alphabetic) && *it != "sudo");
        has_taker && !program.is_some_and(|program| CONTENT_BLIND.contains(&program))
    })
}

/// Whether what the command at `position` finds goes to another: by a pipe, `<(…)` or `-exec`.
pub(super) fn is_passed_on(commands: &[Vec<Word>], position: usize) -> bool {
    let is_sign = |at: usize, sign: &str| {
        commands.get(at).is_some_and(|it| matches!(&it[..], [only] if only.text == sign))
    };
    is_sign(position + 1, "|")
        || (position > 0 && is_sign(position - 1, "("))
        || has_taker(&commands[position..=position])
}

/// Gives the folders and patterns that cover all which a command may list.
pub(super) fn of(command: &[Word]) -> Vec<Word> {
    let words: Vec<&str> = command.iter().map(|word| word.text.as_str()).collect();
    let is_operand = |word: &&Word| !word.text.starts_with('-');
    let mut listed: Vec<Word> = match words[..] {
        ["ls", ..] => command[1..].iter().filter(is_operand).cloned().collect(),
        ["find", ..] => command[1..].iter().take_while(is_operand).cloned().collect(),
        ["git", "ls-files", ..] => command[2..].iter().filter(is_operand).map(pathspec).collect(),
        ["fd" | "rg", ..] => Vec::new(),
        _ if words.iter().any(|word| LISTING_FLAGS.contains(word)) => Vec::new(),
        _ => return Vec::new(),
    };
    if listed.is_empty() {
        listed.push(Word::literal("."));
    }
    match only_name(&words) {
        Some(name) => listed.iter().map(|folder| at_any_depth(&folder.text, name)).collect(),
        None => listed,
    }
}

/// To git, a wildcard also matches a slash.
fn pathspec(word: &Word) -> Word {
    match word.text.rsplit_once('/').unwrap_or((".", &word.text)) {
        (folder, name) if name.contains('*') => at_any_depth(folder, name),
        _ => word.clone(),
    }
}

fn at_any_depth(folder: &str, name: &str) -> Word {
    Word { is_expanded: true, ..Word::literal(&format!("{folder}/**/{name}")) }
}

/// The pattern that all which a `find` lists must match, if it has one.
fn only_name<'a>(words: &[&'a str]) -> Option<&'a str> {
    let has_alternatives = words.iter().any(|word| matches!(*word, "-o" | "-or" | "!" | "-not"));
    let flag = words.iter().position(|word| *word == "-name")?;
    words.get(flag + 1).copied().filter(|_| words[0] == "find" && !has_alternatives)
}
