//! Programs that run another command: `sudo`, `env`, `timeout`, `bash -c` and their like.

use deedbook_proto::v1::Verb;

use super::{
    call::Input,
    options::Options,
    programs,
    walk::{Position, Walker},
    word::{Knowledge, Word},
};

pub const SHELL_FLAGS: &str = "c e l|login i s u x v o= noprofile norc posix";
const WRAPPERS_MAX: usize = 8;
const LOADER_VARIABLES: [&str; 4] = ["PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "BASH_ENV"];

impl Walker {
    /// A command that runs in a process of its own.
    pub fn program(&mut self, words: &[Word], input: &Input, is_certain: bool) {
        self.apart(|walker| {
            walker.reading.is_opaque |= walker.follow(words, input, is_certain).is_none();
        });
    }

    fn follow(&mut self, mut words: &[Word], input: &Input, is_certain: bool) -> Option<()> {
        for _ in 0..WRAPPERS_MAX {
            let Some((first, arguments)) = words.split_first() else { return Some(()) };
            let path = first.known().filter(|_| !first.is_glob)?;
            // With one of these, a known name may run other code.
            self.reading.is_opaque |=
                LOADER_VARIABLES.iter().any(|name| self.scope.is_assigned(name));
            let name = match path.rsplit_once('/') {
                None => path,
                Some(("/bin" | "/usr/bin" | "/usr/local/bin" | "/opt/homebrew/bin", name)) => name,
                Some(_) => {
                    self.call(input, is_certain).file(first, Verb::Execute);
                    return None;
                }
            };
            if is_shell(name) {
                return self.shell(arguments, input, is_certain);
            }
            if name == "command" && arguments.first()?.is("-v") {
                return Some(());
            }
            let Some(flags) = wrapper_flags(name) else {
                self.printed = programs::printed_paths(name, arguments, input);
                return programs::read(name, arguments, &mut self.call(input, is_certain));
            };
            words = self.unwrap(name, flags, arguments)?;
        }
        None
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
        if name == "sudo" {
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

    fn shell(&mut self, arguments: &[Word], input: &Input, is_certain: bool) -> Option<()> {
        let (options, rest) = Options::leading(arguments, SHELL_FLAGS)?;
        let text = match (rest.first(), input) {
            (Some(script), _) if options.has("c") => script.known()?,
            (Some(path), _) if !options.has("s") => {
                self.call(input, is_certain).file(path, Verb::Execute);
                return None;
            }
            (_, Input::Text(text)) => text,
            _ => return None,
        };
        let is_harmless = |option: &Word| {
            matches!(option.known(), Some("errexit" | "pipefail" | "nounset" | "xtrace"))
        };
        options.values("o").all(is_harmless).then_some(())?;
        self.scope = self.scope.child();
        self.scope.stops_on_error =
            options.has("e") || options.values("o").any(|option| option.is("errexit"));
        self.text(text, if is_certain { Position::WHOLE } else { Position::UNSURE });
        Some(())
    }
}

pub fn is_shell(name: &str) -> bool {
    matches!(name, "bash" | "sh" | "zsh" | "dash" | "ksh")
}

/// The options of a program that runs the rest of its command line.
pub fn wrapper_flags(name: &str) -> Option<&'static str> {
    Some(match name {
        "sudo" => "u|user= g|group= n|non-interactive E|preserve-env H|set-home S k chdir|D=",
        "env" => "i|ignore-environment u|unset= chdir|C=",
        "nice" => "n|adjustment= #",
        "timeout" => "s|signal= k|kill-after= foreground v|verbose",
        "stdbuf" => "i= o= e=",
        "time" | "command" => "p",
        "nohup" => "",
        _ => return None,
    })
}
