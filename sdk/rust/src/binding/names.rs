//! Finding the words of a step that may name files. Only the disk can say which do.

use deedbook_proto::{digests::GUESSED_ENDING, v1::Step};
use serde_json::Value;

use super::{
    listings::{self, CONTENT_BLIND},
    words::{self, AND_OR, PATH_BYTES_MAX, START, TOP, UNKNOWN, Variables, Word, with_environment},
};

const NESTING_MAX: usize = 4;
/// These read no folder, so to them a word such as `.` is text.
const TEXT_TOOLS: [&str; 7] = ["awk", "cut", "jq", "sed", "sort", "tr", "yq"];
/// The same goes for these, unless another command takes what they print.
const PRINTERS: [&str; 2] = ["echo", "printf"];
/// A command may follow one of these.
const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "{", "!"];
/// Between one of these and its end, a command may not run.
const BLOCK_STARTS: [&str; 5] = ["if", "case", "for", "while", "until"];
const BLOCK_ENDS: [&str; 3] = ["fi", "esac", "done"];
/// A script is read once for each choice of which of its first so many doubtful `cd`s happen.
const BRANCHES_MAX: u32 = 6;
/// In a tool's arguments, these hold a command line.
const COMMAND_FIELDS: [&str; 5] = ["cmd", "command", "command_line", "commandLine", "script"];
/// All that the value of one of these names is read.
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
    pub name: String,
    /// The name, with the variables of this process's environment filled in. It may start with
    /// [`UNKNOWN`] for a folder that may be anywhere, or have [`TOP`].
    pub path: String,
    /// A shell would take the wildcards in it for a pattern.
    pub is_pattern: bool,
    /// The flag or the field whose value it is, if any.
    pub label: String,
    pub may_be_folder: bool,
    /// It follows a flag such as `-f`, so nothing in a folder of this name is left out.
    pub is_input: bool,
    /// What it holds may become an argument, as a password does in `$(cat FILE)`.
    pub is_value: bool,
}

/// Lists the possible paths in a step's command line, or else in its tool's arguments.
pub(super) fn in_step(step: &Step) -> Vec<Named> {
    let Finder { mut found, branches_met, .. } = Finder::read(step, 0);
    for skipped in 1..1 << branches_met.min(BRANCHES_MAX) {
        found.extend(Finder::read(step, skipped).found);
    }
    found
}

#[derive(Default)]
struct Finder {
    found: Vec<Named>,
    /// Where a script's `cd` has led: empty, or ending in a slash.
    folder: String,
    variables: Variables,
    /// Whether a shell expands the word that is being read.
    is_expanding: bool,
    /// Whether the command that is being read prints into another's words.
    is_substituted: bool,
    /// Whether the script that is being read has a command such as `xargs`.
    has_taker: bool,
    /// How many `cd`s have been met that may not happen, and a bit for each that is taken not to.
    branches_met: u32,
    branches_skipped: u32,
}

/// What its place in a command says of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// A program or a script, which is an input whatever its name.
    Program,
    /// An argument, a part of one, or a string in a tool's arguments.
    Argument,
    /// The value of a shell variable, or an argument of a text tool.
    Text,
}

impl Place {
    /// The place of a part of a word, such as the value in `NAME=PATH`.
    fn of_part(self) -> Self {
        if self == Self::Program { Self::Argument } else { self }
    }
}

impl Finder {
    fn read(step: &Step, branches_skipped: u32) -> Self {
        let mut finder = Self { branches_skipped, ..Self::default() };
        let argv: Vec<Word> = step.argv.iter().map(|text| Word::literal(text)).collect();
        if listings::has_taker(std::slice::from_ref(&argv)) {
            finder.add_listed(&argv);
        }
        finder.command(&argv, 0);
        finder.script(&step.script, 0);
        let is_call = step.argv.is_empty() && step.script.is_empty();
        if is_call && let Ok(arguments) = serde_json::from_str(&step.arguments) {
            finder.value("", &arguments);
        }
        finder
    }

    /// Says whether the next `cd` that may not happen is taken not to, in this reading.
    fn skips_branch(&mut self) -> bool {
        self.branches_met += 1;
        self.branches_skipped >> ((self.branches_met - 1) % BRANCHES_MAX) & 1 == 1
    }

    fn script(&mut self, script: &str, depth: usize) {
        let outer = self.folder.clone();
        let mut previous = outer.clone();
        let mut subshells = Vec::new();
        let commands = words::commands(script);
        let has_taker = listings::has_taker(&commands);
        self.has_taker |= has_taker;
        let mut open_blocks = 0;
        let mut follows_and_or = false;
        for (position, whole) in commands.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let words = without_keywords(whole);
            // The keywords, and the word that follows them.
            for word in whole.iter().take(whole.len() - words.len() + 1) {
                open_blocks += i64::from(BLOCK_STARTS.contains(&&*word.text));
                open_blocks -= i64::from(BLOCK_ENDS.contains(&&*word.text));
            }
            let is_in_doubt = open_blocks > 0 || follows_and_or;
            follows_and_or = whole[0].text == AND_OR;
            if depth < NESTING_MAX {
                for inner in words.iter().flat_map(|word| &word.substitutions) {
                    let was_substituted = std::mem::replace(&mut self.is_substituted, true);
                    self.script(inner, depth + 1);
                    self.is_substituted = was_substituted;
                }
            }
            if self.is_substituted || (has_taker && listings::is_passed_on(&commands, position)) {
                self.add_listed(words);
            }
            let spelled: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
            self.is_expanding = words.last().is_some_and(|word| word.is_expanded);
            match spelled[..] {
                ["("] => subshells.push((self.folder.clone(), previous.clone())),
                [")"] => {
                    if let Some(before) = subshells.pop() {
                        (self.folder, previous) = before;
                    }
                }
                ["cd" | "pushd", ..] if is_in_doubt && self.skips_branch() => {}
                ["cd", "-"] | ["popd"] => std::mem::swap(&mut self.folder, &mut previous),
                ["cd"] => previous = self.enter("~"),
                ["cd" | "pushd", folder] | ["cd", "--" | "-L" | "-P", folder] => {
                    previous = self.enter(folder)
                }
                ["eval", ref script @ ..] if depth < NESTING_MAX => {
                    self.script(&script.join(" "), depth + 1)
                }
                _ => self.command(words, depth),
            }
        }
        self.folder = outer;
    }

    fn add_listed(&mut self, command: &[Word]) {
        for listed in listings::of(command) {
            self.is_expanding = listed.is_expanded;
            self.list(INPUT_FLAGS[0], &listed.text, Place::Argument);
        }
    }

    /// Changes the folder, and returns the one that it leaves.
    fn enter(&mut self, folder: &str) -> String {
        let folder = match &self.variables.expand(folder)[..] {
            _ if !self.is_expanding => folder.to_owned(),
            [only] => only.clone(),
            _ => UNKNOWN.to_owned(),
        };
        let mut entered = format!("{}/", self.resolve(&folder).trim_end_matches('/'));
        // Nothing that starts from there is short enough to be a path.
        entered.truncate(entered.floor_char_boundary(PATH_BYTES_MAX));
        std::mem::replace(&mut self.folder, entered)
    }

    fn command(&mut self, words: &[Word], depth: usize) {
        let anchored: Vec<String> = words.iter().map(|word| self.anchor(&word.text)).collect();
        self.variables.note(&anchored.iter().map(String::as_str).collect::<Vec<_>>());
        if words.first().is_some_and(|program| CONTENT_BLIND.contains(&program.text.as_str())) {
            return;
        }
        let outer = self.folder.clone();
        let mut previous = "";
        let mut program = "";
        let only_assigns = words.iter().all(|word| word.text.contains('='));
        let mut place = if only_assigns { Place::Text } else { Place::Program };
        let mut has_shell = false;
        for Word { text: word, is_expanded, .. } in words {
            self.is_expanding = *is_expanded;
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
            // As a command, `.` runs a script. After an interpreter, it is a folder to run.
            let is_run_folder = word == "." && place == Place::Program && !program.is_empty();
            self.word(flag, word, if is_run_folder { Place::Argument } else { place });

            has_shell |= is_shell(word);
            let is_setting = word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('=')
                || OUTPUT_FLAGS.contains(&flag);
            if place == Place::Program && !is_setting {
                program = word.rsplit('/').next().unwrap_or_default();
                place = place_after(program, self.is_substituted || self.has_taker);
            } else if is_shell(word) {
                place = Place::Program;
            }
        }
        self.folder = outer;
    }

    /// Adds the word, and what it holds in the forms `NAME=PATH`, `-xPATH` and `@PATH`.
    fn word(&mut self, flag: &str, word: &str, place: Place) {
        self.list(flag, word, place);
        if let Some((name, value)) = word.rsplit_once('=') {
            self.list(name, value, place.of_part());
            // As in `type=bind,source=PATH,target=/src`.
            for (name, value) in
                word.split(',').take(LIST_ITEMS_MAX).filter_map(|it| it.rsplit_once('='))
            {
                self.list(name, value, place.of_part());
            }
        } else if word.starts_with('-')
            && !word.starts_with("--")
            && let Some((flag, value)) = word.split_at_checked(2)
        {
            self.list(flag, value, place.of_part());
        }
    }

    /// Adds the word, and what it holds in the forms `PATH,PATH` and `PATH:TARGET`.
    fn list(&mut self, label: &str, word: &str, place: Place) {
        if self.is_expanding {
            self.add_expanded(label, word, place);
        } else {
            self.add(label, word, place);
        }
        // The end of an expansion with a space, as in `${V:+-f PATH}`.
        if let Some(last) = word.strip_suffix('}').filter(|it| !it.contains('{')) {
            self.add(label, last, place);
        }
        if word.contains([',', ':']) && !word.contains("://") {
            for item in word.split(',').take(LIST_ITEMS_MAX) {
                self.add(label, item.split(':').next().unwrap_or_default(), place.of_part());
            }
        }
    }

    fn add_expanded(&mut self, label: &str, word: &str, place: Place) {
        for choice in self.variables.expand(word) {
            if is_any_path(&choice) && (choice != word || choice.contains(UNKNOWN)) {
                continue;
            }
            self.add(label, &choice, place);
            let value = with_environment(&choice);
            if value != word && value.contains(' ') {
                for piece in value.split(' ').filter(|it| !is_any_path(it)).take(LIST_ITEMS_MAX) {
                    // A space of the word's own makes it a sentence, and no list of names.
                    self.add(label, piece, if word.contains(' ') { Place::Text } else { place });
                }
            }
        }
    }

    fn value(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) if COMMAND_FIELDS.contains(&name) && text.contains(' ') => {
                self.script(text, 0)
            }
            Value::String(text) => {
                self.is_expanding = false;
                self.add(name, text, Place::Argument);
            }
            Value::Array(items) => items.iter().for_each(|item| self.value(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, it)| self.value(name, it)),
            _ => {}
        }
    }

    fn add(&mut self, label: &str, word: &str, place: Place) {
        let spelled = word.strip_prefix('@').or(word.strip_prefix("file://")).unwrap_or(word);
        if spelled.is_empty() || spelled.len() > PATH_BYTES_MAX {
            return;
        }
        let mut name = self.resolve(spelled);
        let filled = |text: &str| {
            let is_expanded = self.is_expanding || self.folder.contains('$');
            if is_expanded { with_environment(text) } else { text.to_owned() }
        };
        let word = filled(spelled.strip_prefix(START).unwrap_or(spelled));
        if self.is_expanding && word.contains(UNKNOWN) && is_any_path(&word) {
            return;
        }
        let unresolved = filled(name.strip_prefix(START).unwrap_or(&name));
        if (self.is_expanding || self.folder.contains('$')) && words::lacks_variable(&name) {
            name += GUESSED_ENDING;
        }
        // What a command prints need not start from the folder that the script has entered.
        if word.starts_with(UNKNOWN) && !self.folder.is_empty() {
            let entered = std::mem::take(&mut self.folder);
            self.add(label, spelled, place);
            self.folder = entered;
        }
        let path = with_wildcards(&unresolved);
        let is_output =
            OUTPUT_FLAGS.contains(&label) || path.ends_with(".log") || path.starts_with("/var/log");
        if is_output && place != Place::Program {
            return;
        }
        let is_in_system = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if is_in_system && !WAYS_OUT.iter().any(|way| path.contains(way)) {
            return;
        }
        let is_input = INPUT_FLAGS.contains(&label);
        let is_path = word.contains('/') && word.replace(TOP, ".").contains(char::is_alphanumeric);
        let may_be_folder = is_input || is_path || place == Place::Argument;
        let is_pattern = self.folder.contains('*')
            || path != unresolved
            || (self.is_expanding && path.contains(['*', '?', '[']));
        let label = label.to_owned();
        let is_value = self.is_substituted;
        self.found.push(Named { name, path, is_pattern, label, may_be_folder, is_input, is_value });
    }

    /// Ties a folder that a variable is given, as in `ROOT=$PWD`, to where the script now is.
    fn anchor(&self, word: &str) -> String {
        let Some((name, value)) = word.split_once('=') else { return word.to_owned() };
        if !["$PWD", "${PWD}", "${GIT_WORK_TREE}"].iter().any(|it| value.starts_with(it)) {
            return word.to_owned();
        }
        let start = if is_whole(&with_environment(&self.folder)) { "" } else { START };
        format!("{name}={start}{}{value}", self.folder)
    }

    fn resolve(&self, word: &str) -> String {
        let filled = if self.is_expanding { with_environment(word) } else { word.to_owned() };
        if is_whole(&filled) { word.to_owned() } else { format!("{}{word}", self.folder) }
    }
}

/// Whether a path does not start from the folder that a script has entered.
fn is_whole(path: &str) -> bool {
    path == "~" || ["/", "~/", START].iter().any(|start| path.starts_with(start))
}

/// Whether nothing is known of a word. To bind the whole folder for it would stop honest work.
fn is_any_path(expanded: &str) -> bool {
    expanded.replace(UNKNOWN, "").trim_matches(['*', '/']).is_empty()
}

/// Puts a wildcard for each unknown part, except a folder with which the path starts.
fn with_wildcards(path: &str) -> String {
    match path.split_once('/') {
        Some((UNKNOWN, rest)) => format!("{UNKNOWN}/{}", rest.replace(UNKNOWN, "*")),
        _ => path.replace(UNKNOWN, "*"),
    }
}

fn is_shell(word: &str) -> bool {
    matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash" | "ksh" | "zsh"))
}

/// The place of the word that follows a program.
fn place_after(program: &str, is_output_taken: bool) -> Place {
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if program == "." || RUNNERS.contains(&unversioned) {
        Place::Program
    } else if TEXT_TOOLS.contains(&program) || (PRINTERS.contains(&program) && !is_output_taken) {
        Place::Text
    } else {
        Place::Argument
    }
}

fn without_keywords(command: &[Word]) -> &[Word] {
    let is_keyword = |word: &&Word| KEYWORDS.contains(&&*word.text);
    &command[command.iter().take_while(is_keyword).count()..]
}

/// The folder in which `env` or `sudo` is told, by this word, to run its command.
fn folder_option<'a>(program: &str, flag: &str, word: &'a str) -> Option<&'a str> {
    let short = if program == "env" { "-C" } else { "-D" };
    if flag == short || flag == "--chdir" { Some(word) } else { word.strip_prefix("--chdir=") }
}

fn is_script_flag(flag: &str) -> bool {
    !flag.starts_with("--") && flag.ends_with('c')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps the names with a dot, which stand for the files that exist.
    fn files(step: Step) -> Vec<String> {
        let mut paths: Vec<String> = in_step(&step).into_iter().map(|named| named.path).collect();
        paths.retain(|path| path.contains('.') && !path.contains(['=', '-']));
        paths.dedup();
        paths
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
        assert_eq!(in_script(script), ["a.sql", "k8s/my app.yaml", "a.sql", "my app.yaml"]);
    }

    #[test]
    fn variables_and_braces_are_expanded_unless_quoted() {
        let script = "D=k8s; run $D/a.1 \"${D}/b.2\" '$D/c.3' {d,e}.4 $PWD/f.5; cd $D; run g.6";
        let found = in_script(script);
        for path in ["k8s/a.1", "k8s/b.2", "$D/c.3", "d.4", "e.4", "./f.5", "k8s/g.6"] {
            assert!(found.iter().any(|it| it == path), "{path} is not in {found:?}");
        }
    }

    #[test]
    fn only_a_wildcard_that_a_shell_sees_is_a_pattern() {
        let script = "run a* 'b*' \"c*\" d\\*; for f in x; do run $f $1 sql/$1; done".into();
        let step = Step { script, argv: vec!["e*".into()], ..Step::default() };
        let patterns = in_step(&step).into_iter().filter(|named| named.is_pattern);
        assert_eq!(patterns.map(|named| named.path).collect::<Vec<_>>(), ["a*", "sql/*"]);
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
        let arguments = r#"{"command":"apply c.yaml"}"#.into();
        assert_eq!(files(Step { arguments, ..Step::default() }), ["c.yaml"]);
    }
}
