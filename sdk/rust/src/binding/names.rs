//! Finding the words of a step that may name files. Only the disk can say which do.

use deedbook_proto::v1::Step;
use serde_json::Value;

const PATH_BYTES_MAX: usize = 4096;
const NESTING_MAX: usize = 4;
/// What these do does not depend on what their operands hold.
const CONTENT_BLIND: [&str; 10] =
    ["chmod", "chown", "du", "ls", "mkdir", "rm", "rmdir", "tee", "touch", "truncate"];
/// After one of these, even a bare word names a folder.
const INPUT_FLAGS: [&str; 7] =
    ["-f", "-k", "--file", "--filename", "--kustomize", "-chdir", "--chdir"];
/// The value of one of these is written, and not read.
const OUTPUT_FLAGS: [&str; 10] = [
    "-o",
    "-out",
    "--out",
    "--out-file",
    "--outfile",
    "--output",
    "--output-file",
    "--log",
    "--log-file",
    "--logfile",
];
/// These run the file that follows them. A version, as in `python3.12`, is left out.
const RUNNERS: [&str; 19] = [
    "sh", "bash", "dash", "ksh", "zsh", "python", "node", "ruby", "perl", "php", "source", "exec",
    "env", "sudo", "nice", "nohup", "time", "timeout", "command",
];
const LIST_ITEMS_MAX: usize = 64;
/// What lies there belongs to a machine, and differs between two that run the same command.
const SYSTEM_FOLDERS: [&str; 8] =
    ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/dev/", "/proc/", "/sys/"];
/// These lead from such a folder to anyone's files.
const WAYS_OUT: [&str; 4] = ["/../", "/shm/", "/cwd/", "/root/"];

/// A word that may be a path.
#[derive(Debug)]
pub(super) struct Named {
    /// As the step spells it, so that it is the same on every machine.
    pub path: String,
    /// The flag or the field whose value it is, if any.
    pub label: String,
    pub may_be_folder: bool,
}

/// Lists the possible paths in a step's command line, or else in its tool's arguments.
pub(super) fn in_step(step: &Step) -> Vec<Named> {
    let mut finder = Finder::default();
    finder.command(&step.argv, 0);
    finder.script(&step.script, 0);
    let is_call = step.argv.is_empty() && step.script.is_empty();
    if is_call && let Ok(arguments) = serde_json::from_str(&step.arguments) {
        finder.value("", &arguments);
    }
    finder.found
}

#[derive(Default)]
struct Finder {
    found: Vec<Named>,
    /// Where a script's `cd` has led: empty, or ending in a slash.
    folder: String,
}

/// What its place in a command says of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// A program or a script, which is an input whatever its name.
    Program,
    /// A subcommand, a part of a word, or a string in a tool's arguments.
    Other,
    /// An argument after the first.
    Operand,
}

impl Finder {
    fn script(&mut self, script: &str, depth: usize) {
        let outer = self.folder.clone();
        let mut previous = outer.clone();
        let mut subshells = Vec::new();
        for words in commands(script) {
            let spelled: Vec<&str> = words.iter().map(String::as_str).collect();
            match spelled[..] {
                ["("] => subshells.push((self.folder.clone(), previous.clone())),
                [")"] => {
                    if let Some(before) = subshells.pop() {
                        (self.folder, previous) = before;
                    }
                }
                ["cd", "-"] => std::mem::swap(&mut self.folder, &mut previous),
                ["cd"] => previous = self.enter("~"),
                ["cd", folder] | ["cd", "--" | "-L" | "-P", folder] => {
                    previous = self.enter(folder)
                }
                _ => self.command(&words, depth),
            }
        }
        self.folder = outer;
    }

    /// Changes the folder, and returns the one that it leaves.
    fn enter(&mut self, folder: &str) -> String {
        let mut entered = format!("{}/", self.resolve(folder).trim_end_matches('/'));
        // Nothing that starts from there is short enough to be a path.
        entered.truncate(entered.floor_char_boundary(PATH_BYTES_MAX));
        std::mem::replace(&mut self.folder, entered)
    }

    fn command(&mut self, words: &[String], depth: usize) {
        if words.first().is_some_and(|program| CONTENT_BLIND.contains(&program.as_str())) {
            return;
        }
        let outer = self.folder.clone();
        let mut previous = "";
        let mut program = "";
        let mut place = Place::Program;
        let mut has_shell = false;
        for word in words {
            // To `unzip`, `-o` means to overwrite, and the archive follows.
            let is_flag = previous.starts_with('-') && (program, previous) != ("unzip", "-o");
            let flag = if is_flag { previous } else { "" };
            previous = word;
            if matches!(program, "env" | "sudo")
                && let Some(folder) = folder_option(program, flag, word)
            {
                self.enter(folder);
                continue;
            }
            if has_shell && is_script_flag(flag) && depth < NESTING_MAX {
                self.script(word, depth + 1);
                continue;
            }
            self.word(flag, word, place);
            has_shell |= is_shell(word);
            let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('=')
                || OUTPUT_FLAGS.contains(&flag);
            if place != Place::Program {
                place = if is_shell(word) { Place::Program } else { Place::Operand };
            } else if !is_setting {
                program = word.rsplit('/').next().unwrap_or_default();
                place = if is_runner(program) { Place::Program } else { Place::Other };
            }
        }
        self.folder = outer;
    }

    /// Adds the word, and what it holds in the forms `NAME=PATH`, `-xPATH` and `@PATH`.
    fn word(&mut self, flag: &str, word: &str, place: Place) {
        self.list(flag, word, place);
        if let Some((name, value)) = word.rsplit_once('=') {
            self.list(name, value, Place::Other);
        } else if word.starts_with('-')
            && !word.starts_with("--")
            && let Some((flag, value)) = word.split_at_checked(2)
        {
            self.list(flag, value, Place::Other);
        }
    }

    /// Adds the word, and what it holds in the forms `PATH,PATH` and `PATH:TARGET`.
    fn list(&mut self, label: &str, word: &str, place: Place) {
        self.add(label, word, place);
        if word.contains([',', ':']) && !word.contains("://") {
            for item in word.split(',').take(LIST_ITEMS_MAX) {
                self.add(label, item.split(':').next().unwrap_or_default(), Place::Other);
            }
        }
    }

    fn value(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) => self.add(name, text, Place::Other),
            Value::Array(items) => items.iter().for_each(|item| self.value(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, it)| self.value(name, it)),
            _ => {}
        }
    }

    fn add(&mut self, label: &str, word: &str, place: Place) {
        let word = word.strip_prefix('@').or(word.strip_prefix("file://")).unwrap_or(word);
        if word.is_empty() || word.len() > PATH_BYTES_MAX {
            return;
        }
        let path = self.resolve(word);
        let is_output =
            OUTPUT_FLAGS.contains(&label) || path.ends_with(".log") || path.starts_with("/var/log");
        if is_output && place != Place::Program {
            return;
        }
        let is_in_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if is_in_system && !WAYS_OUT.iter().any(|way| path.contains(way)) {
            return;
        }
        // Such as `.`, `~` and `/tmp` hold much that has nothing to do with the command.
        let is_broad = !word.contains(|c| !matches!(c, '.' | '/' | '~'))
            || (path.starts_with('/') && !path.trim_matches('/').contains('/'));
        let is_subfolder = word.contains('/') && !path.starts_with('/');
        let may_be_folder = INPUT_FLAGS.contains(&label)
            || (!is_broad && (is_subfolder || place == Place::Operand));
        self.found.push(Named { path, label: label.to_owned(), may_be_folder });
    }

    fn resolve(&self, word: &str) -> String {
        let is_whole = word.starts_with('/') || word.starts_with("~/") || word == "~";
        if is_whole { word.to_owned() } else { format!("{}{word}", self.folder) }
    }
}

fn is_shell(word: &str) -> bool {
    matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash" | "ksh" | "zsh"))
}

fn is_runner(program: &str) -> bool {
    program == "."
        || RUNNERS.contains(&program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// The folder in which `env` or `sudo` is told, by this word, to run its command.
fn folder_option<'a>(program: &str, flag: &str, word: &'a str) -> Option<&'a str> {
    let short = if program == "env" { "-C" } else { "-D" };
    if flag == short || flag == "--chdir" { Some(word) } else { word.strip_prefix("--chdir=") }
}

fn is_script_flag(flag: &str) -> bool {
    !flag.starts_with("--") && flag.ends_with('c')
}

/// Splits a script into the words of each command, without the targets of output redirections.
/// It follows quotes, and expands nothing. Each parenthesis is listed as a command of its own.
fn commands(script: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    let mut is_output = false;
    let mut characters = script.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if quote == Some(character) => quote = None,
            '\\' if quote != Some('\'') => word.extend(characters.next().filter(|c| *c != '\n')),
            _ if quote.is_some() => word.push(character),
            '\'' | '"' => quote = Some(character),
            ' ' | '\t' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')' | '`' => {
                if !word.is_empty() {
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
                            commands.push(vec![character.to_string()]);
                        }
                    }
                }
            }
            _ => word.push(character),
        }
    }
    if !word.is_empty() && !is_output {
        words.push(word);
    }
    commands.push(words);
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps the names with a dot, which stand for the files that exist.
    fn files(step: Step) -> Vec<String> {
        let paths = in_step(&step).into_iter().map(|named| named.path);
        paths.filter(|path| path.contains('.') && !path.contains(['=', '-'])).collect()
    }

    fn in_script(script: &str) -> Vec<String> {
        files(Step { script: script.into(), ..Step::default() })
    }

    #[test]
    fn a_path_is_found_in_each_form_that_a_flag_takes() {
        let script =
            "./run a.1 --file=b.2 -fc.3 -d @d.4 file://e.5 --from-file=key=f.6 /usr/bin/g.7";
        assert_eq!(in_script(script), ["./run", "a.1", "b.2", "c.3", "d.4", "e.5", "f.6"]);
    }

    #[test]
    fn a_path_that_only_starts_in_a_system_folder_is_found() {
        let paths = ["/usr/src/a.1", "/dev/shm/b.2", "/bin/../c.3", "/proc/self/cwd/d.4"];
        assert_eq!(in_script(&format!("apply {}", paths.join(" "))), paths);
    }

    #[test]
    fn a_script_names_its_inputs_and_not_its_outputs() {
        let script =
            "psql <a.sql >> out.log; rm b.tmp && cd k8s && apply 'my app.yaml' | tee c.log";
        assert_eq!(in_script(script), ["a.sql", "k8s/my app.yaml"]);
    }

    #[test]
    fn a_shell_that_is_given_a_script_names_the_same_files() {
        let argv = ["sudo", "bash", "-lc", "apply a.yaml"].map(String::from).into();
        assert_eq!(files(Step { argv, ..Step::default() }), ["a.yaml"]);
    }

    #[test]
    fn a_tool_call_names_files_in_its_strings() {
        let arguments = r#"{"paths":["a.yaml"],"more":{"body":"b.json"},"count":1.5}"#.into();
        assert_eq!(files(Step { arguments, ..Step::default() }), ["a.yaml", "b.json"]);
    }
}
