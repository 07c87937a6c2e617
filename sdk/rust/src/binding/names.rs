//! Finding the words of a step that may name files. Only the disk can say which do.

use deedbook_proto::v1::Step;
use serde_json::Value;

const PATH_BYTES_MAX: usize = 4096;
const NESTING_MAX: usize = 4;
/// What these do does not depend on what their operands hold.
const CONTENT_BLIND: [&str; 10] =
    ["chmod", "chown", "du", "ls", "mkdir", "rm", "rmdir", "tee", "touch", "truncate"];
/// After one of these, even a bare word names a folder.
const INPUT_FLAGS: [&str; 5] = ["-f", "-k", "--file", "--filename", "--kustomize"];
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

impl Finder {
    fn script(&mut self, script: &str, depth: usize) {
        for words in commands(script) {
            match &words[..] {
                [cd, folder] if cd == "cd" => {
                    self.folder = format!("{}/", self.resolve(folder).trim_end_matches('/'));
                }
                _ => self.command(&words, depth),
            }
        }
    }

    fn command(&mut self, words: &[String], depth: usize) {
        if words.first().is_some_and(|program| CONTENT_BLIND.contains(&program.as_str())) {
            return;
        }
        let mut previous = "";
        let mut has_shell = false;
        for word in words {
            let flag = if previous.starts_with('-') { previous } else { "" };
            if has_shell && is_script_flag(flag) && depth < NESTING_MAX {
                self.script(word, depth + 1);
            } else {
                self.word(flag, word);
            }
            has_shell |= is_shell(word);
            previous = word;
        }
    }

    /// Adds the word, and what it holds in the forms `NAME=PATH`, `-xPATH` and `@PATH`.
    fn word(&mut self, flag: &str, word: &str) {
        self.add(flag, word);
        if let Some((name, value)) = word.rsplit_once('=') {
            self.add(name, value);
        } else if word.starts_with('-')
            && !word.starts_with("--")
            && let Some((flag, value)) = word.split_at_checked(2)
        {
            self.add(flag, value);
        }
    }

    fn value(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) => self.add(name, text),
            Value::Array(items) => items.iter().for_each(|item| self.value(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, it)| self.value(name, it)),
            _ => {}
        }
    }

    fn add(&mut self, label: &str, word: &str) {
        let word = word.strip_prefix('@').or(word.strip_prefix("file://")).unwrap_or(word);
        if word.is_empty() || word.len() > PATH_BYTES_MAX {
            return;
        }
        let path = self.resolve(word);
        let is_in_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if is_in_system && !WAYS_OUT.iter().any(|way| path.contains(way)) {
            return;
        }
        let is_subfolder =
            word.contains('/') && !path.starts_with('/') && word.contains(|c| c != '.' && c != '/');
        let may_be_folder = is_subfolder || INPUT_FLAGS.contains(&label);
        self.found.push(Named { path, label: label.to_owned(), may_be_folder });
    }

    fn resolve(&self, word: &str) -> String {
        if word.starts_with('/') { word.to_owned() } else { format!("{}{word}", self.folder) }
    }
}

fn is_shell(word: &str) -> bool {
    matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash" | "ksh" | "zsh"))
}

fn is_script_flag(flag: &str) -> bool {
    !flag.starts_with("--") && flag.ends_with('c')
}

/// Splits a script into the words of each command, without the targets of output redirections.
/// It follows quotes, and expands nothing.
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
