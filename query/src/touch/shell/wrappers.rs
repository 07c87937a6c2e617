//! Programs that run another command: `sudo`, `env`, `npx`, `bash -c` and their like.

use std::mem;

use super::{
    call::{Code, Input, Machine, Nested},
    dialect::Dialect,
    options::Options,
    programs,
    reading::{Inferred, Invocation, Loss, Reading, add_once},
    scope::Scope,
    walk::{Position, Walker},
    word::{Knowledge, Word, is_among},
};

pub const SHELL_FLAGS: &str = "c e l|login i s u x v o= noprofile norc posix";
const WRAPPERS_MAX: usize = 8;
const NESTED_WORK: usize = 4 << 10;
const CODE_WORK: usize = 64 << 10;
/// Where a known name is the usual program.
const SYSTEM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin";

impl Walker {
    /// A command that runs in a process of its own.
    pub fn program(&mut self, words: &[Word], input: &Input, is_certain: bool) {
        self.apart(|walker| {
            let name = words.first().map_or("", |word| &word.text);
            let losses = walker.reading.losses.len();
            if walker.follow(words, input, is_certain).is_none() {
                walker.reading.unknown(format!("what `{name}` runs is not known"));
            }
            let is_launcher = || programs::launch(name, &words[1..]).is_some();
            if walker.reading.losses.len() > losses && is_launcher() {
                walker
                    .reading
                    .unknown(format!("`{name}` launches a program that destroys something"));
            }
        });
    }

    /// Follows a text in any language.
    pub fn source(&mut self, dialect: Dialect, text: &str, position: Position) {
        let outer = mem::replace(&mut self.dialect, dialect);
        match dialect {
            Dialect::Bash | Dialect::PowerShell | Dialect::Cmd => self.text(text, position),
            Dialect::Python | Dialect::JavaScript if self.spend(CODE_WORK + text.len()) => {
                let name = if dialect == Dialect::Python { "python" } else { "node" };
                let is_certain = self.is_certain(position);
                let mut call = self.call(name, &[], &Input::Unknown, is_certain);
                if call.reading.calls.is_empty() {
                    call.announce();
                }
                programs::read_code(dialect, text, &mut call);
                for nested in call.nested {
                    self.nested(nested, &Input::Unknown);
                }
            }
            Dialect::Python | Dialect::JavaScript => {}
        }
        self.dialect = outer;
    }

    fn follow(&mut self, mut words: &[Word], input: &Input, is_certain: bool) -> Option<()> {
        for _ in 0..WRAPPERS_MAX {
            let Some((first, arguments)) = words.split_first() else { return Some(()) };
            let path = first.known().filter(|_| !first.is_glob)?;
            let (folder, name) = path.rsplit_once('/').unwrap_or(("/bin", path));
            let name = programs::plain_name(name);
            let mut call = self.call(name, arguments, input, is_certain);
            let launch = programs::launch(name, arguments);
            if launch.is_none() && wrapper_flags(name).is_none() {
                call.announce();
            }
            if !is_among(folder, SYSTEM_FOLDERS)
                && !folder.to_ascii_lowercase().contains("/windows/system32")
            {
                call.execute(first);
                if !programs::is_installed_in_project(folder, name) {
                    call.opaque_because("is a script or a program that is not known");
                    return Some(());
                }
                call.routine(name);
            }
            programs::check_variables(&mut call);
            if let Some(launch) = launch {
                launch.prepare(&mut call);
                self.scope = call.scope;
                words = launch.command;
                continue;
            }
            if is_shell(name) {
                return self.shell(name, arguments, input, is_certain);
            }
            if name == "command" && arguments.first()?.is("-v") {
                return Some(());
            }
            let Some(flags) = wrapper_flags(name) else {
                programs::read(name, arguments, &mut call);
                for nested in call.nested {
                    self.nested(nested, input);
                }
                self.printed = programs::printed(name, arguments, input);
                return Some(());
            };
            words = self.unwrap(name, flags, arguments)?;
        }
        None
    }

    /// Follows what a program runs.
    pub fn nested(&mut self, nested: Nested, input: &Input) {
        let Nested { code, machine, scope, is_certain } = nested;
        let run = |walker: &mut Self, scope: Scope| {
            let outer = mem::replace(&mut walker.scope, scope);
            walker.deeper(NESTED_WORK, |walker| match &code {
                Code::Command(words) => walker.program(words, input, is_certain),
                Code::Source(dialect, text) => {
                    walker.source(*dialect, text, Position::certain_if(is_certain));
                }
            });
            walker.scope = outer;
        };
        if matches!(machine, Machine::This) {
            return run(self, scope);
        }
        let here = mem::take(&mut self.reading);
        self.reading.lists_calls = here.lists_calls;
        run(self, Scope::new("~"));
        let there = mem::replace(&mut self.reading, here);
        self.take_from_elsewhere(there, &machine);
    }

    /// Adds what a command does on another machine, whose files are not this one's.
    fn take_from_elsewhere(&mut self, there: Reading, machine: &Machine) {
        let moved = |uri: String| machine.outer_uri(uri);
        for found in there.resources {
            if let Some(uri) = moved(found.uri) {
                self.reading.add(Inferred { uri, ..found });
            }
        }
        for loss in there.losses {
            match loss.uri.map(moved) {
                Some(None) => {}
                uri => self.reading.add_loss(Loss { uri: uri.flatten(), ..loss }),
            }
        }
        // What they do is listed under the call that reached the other machine.
        let bare =
            |Invocation { words, input, .. }| Invocation { words, input, ..Invocation::default() };
        self.reading.calls.extend(there.calls.into_iter().map(bare));
        for url in there.run_downloads {
            add_once(&mut self.reading.run_downloads, url);
        }
        for run in there.test_runs {
            add_once(&mut self.reading.test_runs, run);
        }
        for reporter in there.reporters.into_iter().filter(|it| !it.base.starts_with("file:")) {
            add_once(&mut self.reading.reporters, reporter);
        }
    }

    /// The command that a wrapper runs.
    fn unwrap<'w>(
        &mut self,
        name: &str,
        flags: &'static str,
        arguments: &'w [Word],
    ) -> Option<&'w [Word]> {
        let (options, mut rest) = Options::leading(arguments, flags)?;
        if let Some(directory) = options.value("chdir") {
            self.scope.change_directory(directory);
        }
        if name == "sudo" && !options.has("E") || name == "env" && options.has_any("i u") {
            self.scope.forget_variables();
        }
        if name == "sudo" && options.has("i") {
            self.scope.lose_directories();
        }
        if matches!(name, "sudo" | "doas") {
            self.assign("HOME", Word::unknown(), true);
        }
        if name == "timeout" {
            rest = rest.split_first().filter(|(time, _)| time.knowledge != Knowledge::Nothing)?.1;
        }
        while matches!(name, "sudo" | "env")
            && let Some((variable, value)) = rest.first().and_then(Word::as_assignment)
        {
            self.assign(variable, value, true);
            rest = &rest[1..];
        }
        Some(rest)
    }

    fn shell(
        &mut self,
        name: &str,
        arguments: &[Word],
        input: &Input,
        is_certain: bool,
    ) -> Option<()> {
        let (options, rest) = Options::leading(arguments, SHELL_FLAGS)?;
        let mut call = self.call(name, arguments, input, is_certain);
        let text = match (rest.first(), input) {
            (Some(script), _) if options.has("c") => {
                if script.with_gaps.is_some() {
                    call.runs_unknown_code();
                }
                script.as_script()
            }
            (Some(path), _) if !options.has("s") && !path.is("-") => {
                call.execute(path);
                call.opaque_because("runs a file that is not read");
                return Some(());
            }
            (_, Input::Text(text)) => Some(text.as_str()),
            _ => None,
        };
        let Some(text) = text else {
            call.runs_unknown_code();
            return Some(());
        };
        let is_harmless = |option: &Word| {
            matches!(option.known(), Some("errexit" | "pipefail" | "nounset" | "xtrace"))
        };
        options.values("o").all(is_harmless).then_some(())?;
        self.scope = self.scope.child();
        match rest.split_first() {
            Some((_, given)) if options.has("c") => self.scope.set_arguments(0, given),
            _ => self.scope.forget_arguments(),
        }
        let is_certain = is_certain && rest.first().is_none_or(|it| it.with_gaps.is_none());
        self.scope.stops_on_error =
            options.has("e") || options.values("o").any(|option| option.is("errexit"));
        self.source(Dialect::Bash, text, Position::certain_if(is_certain));
        self.printed = Input::Unknown;
        Some(())
    }
}

pub fn is_shell(name: &str) -> bool {
    matches!(name, "bash" | "sh" | "zsh" | "dash" | "ksh")
}

/// The options of a program that runs the rest of its command line.
pub fn wrapper_flags(name: &str) -> Option<&'static str> {
    Some(match name {
        "sudo" => {
            "u|user= g|group= n|non-interactive E|preserve-env H|set-home S k A i|login chdir|D="
        }
        "env" => "i|ignore-environment u|unset= chdir|C=",
        "nice" => "n|adjustment= #",
        "timeout" => "s|signal= k|kill-after= foreground v|verbose",
        "stdbuf" => "i= o= e=",
        "time" | "command" => "p",
        "doas" => "n u=",
        "ionice" => "c|class= n|classdata= t|ignore",
        "caffeinate" => "d i m s u t=",
        "setsid" => "c|ctty f|fork w|wait",
        "nohup" | "busybox" => "",
        _ => return None,
    })
}
