//! Commands that change the shell's own state.

use super::{
    call::{Call, Input},
    programs,
    syntax::LIST_MARK,
    walk::{Position, Walker, is_failure},
    word::{Word, is_name},
};

impl Walker {
    /// A builtin, or else a program.
    pub fn command(&mut self, words: &[Word], input: &Input, is_certain: bool) {
        let is_prefix = |word: &&Word| matches!(word.known(), Some("builtin" | "command" | "time"));
        let prefixes = words.iter().take_while(is_prefix).count();
        let has_flag = words.get(prefixes).is_some_and(|word| word.text.starts_with('-'));
        let words = &words[prefixes.saturating_sub(has_flag.into())..];
        let Some((name, arguments)) = words.split_first() else { return };
        let Some(name) = name.known() else {
            self.call("the shell", arguments, input, is_certain).runs_unknown_code();
            return self.give_up("a program's name is not known");
        };
        match name {
            "cd" => self.cd(arguments),
            "pushd" if matches!(arguments, [path] if !path.text.starts_with(['+', '-'])) => {
                self.scope.push_directory();
                self.cd(arguments);
            }
            "popd" if arguments.is_empty() => self.scope.pop_directory(),
            "pushd" | "popd" => self.scope.lose_directories(),
            "set" => self.set(arguments),
            "export" | "readonly" | "declare" | "typeset" | "local" | "unset" | "read"
            | "mapfile" | "readarray" | "getopts" => self.declare(name, arguments),
            "let" => self.scope.forget_variables(),
            "printf" if arguments.first().is_some_and(|first| first.text.starts_with("-v")) => {
                self.scope.forget_variables();
            }
            "exit" if arguments.first().and_then(Word::known).is_some_and(is_failure) => {}
            "exit" | "return" => self.scope.may_have_ended = true,
            "exec" if !arguments.is_empty() => {
                self.program(arguments, input, is_certain);
                self.scope.may_have_ended = true;
            }
            "shift" => self.scope.forget_arguments(),
            "exec" | "break" | "continue" | "wait" | "umask" | "ulimit" | "hash" => {}
            "shopt" => self.reading.unknown("`shopt` may change what globs match"),
            "source" | "." => {
                // A name without a slash is looked for in `PATH`.
                let path = arguments.first().filter(|path| path.text.contains('/'));
                let mut call = self.call(name, arguments, input, is_certain);
                call.announce();
                if let Some(path) = path {
                    call.execute(path);
                }
                if path.is_some_and(|path| path.text.ends_with("/bin/activate")) {
                    // A Python environment only changes which `python` runs.
                    call.routine("activate");
                } else {
                    self.give_up("`source` runs a file that is not read");
                }
            }
            "trap" => {
                // A trap can turn any failure into success.
                for found in self.reading.resources.iter_mut() {
                    found.is_certain = false;
                }
                self.reading.unknown("`trap` runs code at another time");
                self.scope.may_have_ended = true;
            }
            "eval" => match arguments.iter().map(Word::known).collect::<Option<Vec<_>>>() {
                Some(texts) if arguments.iter().all(|word| !word.is_glob) => {
                    self.text(&texts.join(" "), Position::certain_if(is_certain));
                }
                _ => {
                    self.call(name, arguments, input, is_certain).runs_unknown_code();
                    if let Some(script) = arguments.first().and_then(|it| it.with_gaps.as_deref()) {
                        self.text(script, Position::UNSURE);
                    }
                    self.give_up("`eval` runs code that the text does not hold");
                }
            },
            "alias" | "enable" => self.give_up("the meaning of a name is changed"),
            _ => self.program(words, input, is_certain),
        }
    }

    /// A command of PowerShell or cmd.exe, or else a program.
    pub fn windows_command(&mut self, words: &[Word], input: &Input, is_certain: bool) {
        let Some((first, arguments)) = words.split_first() else { return };
        let Some(path) = first.known().map(|path| path.replace('\\', "/")) else {
            self.call("the shell", arguments, input, is_certain).runs_unknown_code();
            return self.give_up("a program's name is not known");
        };
        let name = path.to_ascii_lowercase();
        let dialect = self.dialect;
        let listed = self.reading.calls.len();
        let mut call = self.call(programs::plain_name(&name), arguments, input, is_certain);
        call.announce();
        if let Some(printed) = programs::windows_builtin(dialect, &mut call) {
            let Call { scope, nested, .. } = call;
            self.has_moved = scope.directory != self.scope.directory;
            self.scope = scope;
            for nested in nested {
                self.nested(nested, input);
            }
            self.printed = printed;
            return;
        }
        self.reading.calls.truncate(listed);
        let program = Word::literal(if path.contains('/') { path } else { name });
        let arguments = arguments.iter().filter(|word| !word.is(LIST_MARK)).cloned();
        self.program(
            &[program].into_iter().chain(arguments).collect::<Vec<_>>(),
            input,
            is_certain,
        );
    }

    fn cd(&mut self, arguments: &[Word]) {
        let is_flag = |word: &&Word| matches!(word.known(), Some("--" | "-L" | "-P"));
        let target = match &arguments[arguments.iter().take_while(is_flag).count()..] {
            [] => Some(self.scope.variable("HOME")),
            [path] if !path.text.starts_with('-') => Some(path.clone()),
            _ => None,
        };
        let target = target.filter(|_| !self.scope.is_assigned("CDPATH"));
        self.scope.change_directory(&target.unwrap_or_else(Word::unknown));
        self.has_moved = true;
    }

    fn set(&mut self, arguments: &[Word]) {
        let mut words = arguments.iter().map(|word| word.text.as_str());
        let is_option = |word: &str| word.starts_with(['-', '+']) && word != "--";
        if !words.all(|word| is_option(word) || word == "pipefail") {
            self.scope.forget_arguments();
        }
        for (index, word) in arguments.iter().enumerate() {
            let Some(flags) = word.known() else { return self.scope.stops_on_error = false };
            if flags == "--" {
                return self.scope.set_arguments(1, &arguments[index + 1..]);
            }
            let Some(letters) = flags.strip_prefix(['-', '+']) else { continue };
            let long = arguments.get(index + 1).filter(|_| letters.ends_with('o'));
            let has = |letter, name| letters.contains(letter) || long.is_some_and(|w| w.is(name));
            if has('e', "errexit") {
                self.scope.stops_on_error = flags.starts_with('-');
            }
            if has('n', "noexec") || has('f', "noglob") {
                self.give_up("`set` changes how commands are run");
            }
        }
    }

    /// Only a plain `export` or `readonly` leaves a value that can be trusted.
    fn declare(&mut self, builtin: &str, arguments: &[Word]) {
        let has_flags = arguments.iter().any(|word| word.text.starts_with('-'));
        let is_plain = matches!(builtin, "export" | "readonly") && !has_flags;
        let exports = builtin == "export";
        for word in arguments {
            match (word.as_assignment(), word.known()) {
                (Some((name, value)), _) => {
                    self.assign(name, if is_plain { value } else { Word::unknown() }, exports);
                }
                (None, Some(name)) if is_plain && is_name(name) => {
                    if exports {
                        self.scope.export(name);
                    }
                }
                (None, Some(name)) if is_name(name) => {
                    self.assign(name, Word::unknown(), false);
                    if builtin == "unset" && self.scope.function(name).is_some() {
                        self.give_up("a function may be unset");
                    }
                }
                (None, Some(flag)) if flag.starts_with('-') && !flag.contains('n') => {}
                _ => self.scope.forget_variables(),
            }
        }
    }
}
