//! One run of one program, through which its reader lists what it does.

use std::mem;

use deedbook_proto::v1::Verb;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    dialect::Dialect,
    flow::Flow,
    options::Options,
    reading::{
        Audience, Inferred, Invocation, Loss, LossKind, OpaqueKind, Reading, Report, Reporter,
        Sending, Spread, TestRun, URI_BYTES_MAX, add_once,
    },
    scope::Scope,
    word::Word,
};
use crate::touch::resource;

/// Stands for a part of a URI that the command leaves to configuration.
pub const UNSTATED: &str = "-";

const SEGMENT_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':').remove(b'*');

pub struct Call<'a> {
    pub reading: &'a mut Reading,
    pub flow: &'a mut Flow,
    pub scope: Scope,
    /// The program's name, without its folder.
    pub program: &'a str,
    pub arguments: &'a [Word],
    pub input: &'a Input,
    pub is_certain: bool,
    /// What it deletes is a file or an empty folder.
    pub is_shallow: bool,
    pub spread: Spread,
    /// What the program runs in its turn, and where. The walker follows these afterwards.
    pub nested: Vec<Nested>,
}

/// Standard input.
#[derive(Default)]
pub enum Input {
    Text(String),
    /// A pipe of paths, each of which matches one of these.
    Paths(Vec<Word>),
    /// Another pipe, a file, or text that is not known.
    #[default]
    Unknown,
    /// Whatever the script itself was given.
    Inherited,
}

/// Something that a program runs.
pub struct Nested {
    pub code: Code,
    pub machine: Machine,
    pub scope: Scope,
    pub is_certain: bool,
}

pub enum Code {
    Command(Vec<Word>),
    Source(Dialect, String),
}

pub enum Machine {
    This,
    /// The host that ssh reaches.
    Host(String),
    /// A container, whose files have no URI but for those in its mounts.
    Container(Vec<Mount>),
}

/// A folder or a volume that a container sees at a path of its own.
pub struct Mount {
    /// The URI of the folder or the volume.
    pub source: String,
    /// The `file://` URI that it has inside.
    pub target: String,
}

impl Machine {
    /// What a URI that is used on this machine means to the caller, if anything.
    pub fn outer_uri(&self, uri: String) -> Option<String> {
        let Some(path) = uri.strip_prefix("file://") else { return Some(uri) };
        let moved = match self {
            Self::This => return Some(uri),
            Self::Host(host) => format!("ssh://{host}/{path}"),
            Self::Container(mounts) => {
                let holding = mounts.iter().filter(|it| resource::is_within(&uri, &it.target));
                let mount = holding.max_by_key(|it| it.target.len())?;
                format!("{}/{}", mount.source, uri.get(mount.target.len()..)?)
            }
        };
        Some(resource::normalise(&moved, ""))
    }
}

impl Call<'_> {
    /// Adds this call to the reading's list, if it keeps one.
    pub fn announce(&mut self) {
        if !self.reading.lists_calls {
            return;
        }
        let arguments = self.arguments.iter().map(|word| word.text.clone());
        let words = [self.program.to_owned()].into_iter().chain(arguments).collect();
        let input = match self.input {
            Input::Text(text) => Some(text.clone()),
            _ => None,
        };
        let directory = self.locate(&Word::literal("."));
        self.reading.calls.push(Invocation { words, directory, input, ..Invocation::default() });
    }

    /// Makes the reading opaque because a name is not known.
    pub fn opaque(&mut self) {
        self.opaque_because("is given a name that only running the script would show");
    }

    pub fn opaque_if(&mut self, condition: bool) {
        if condition {
            self.opaque();
        }
    }

    /// `reason` continues a sentence that starts with the program's name.
    pub fn opaque_because(&mut self, reason: &str) {
        self.reading.unknown(format!("`{}` {reason}", self.program));
    }

    pub fn routine(&mut self, command: &str) {
        self.reading.obscure(OpaqueKind::Routine, format!("`{command}` builds, tests or lints"));
    }

    pub fn runs_tests(&mut self, command: &str) {
        self.routine(command);
        let run = TestRun { command: command.into(), is_status_hidden: !self.is_certain };
        add_once(&mut self.reading.test_runs, run);
    }

    /// Parses arguments. A flag that is not declared makes the reading opaque, and hides nothing
    /// else. `None` if the program is only asked for help.
    pub fn options<'w>(&mut self, words: &'w [Word], flags: &'static str) -> Option<Options<'w>> {
        let options = Options::lenient(words, flags);
        if options.has_undeclared {
            self.opaque_because("has a flag that is not known");
        }
        (!options.asks_for_help).then_some(options)
    }

    /// The URI of a path, if it is known.
    pub fn locate(&self, path: &Word) -> Option<String> {
        Some(self.scope.locate(path)?.0)
    }

    pub fn file(&mut self, path: &Word, verb: Verb) {
        // In a URI, a `*` that is part of a name would pass for a glob.
        let located = self.scope.locate(path).filter(|_| path.is_glob || !path.text.contains('*'));
        let Some((uri, is_doubtful)) = located else { return self.opaque() };
        if let Some(device) = uri.strip_prefix("file:///dev/") {
            if device.starts_with("tcp/") || device.starts_with("udp/") {
                self.send(self.program, None, Audience::Remote);
                return self.opaque_because("opens a network connection");
            }
            let is_stream = matches!(device, "null" | "zero" | "tty" | "random" | "urandom")
                || matches!(device, "stdin" | "stdout" | "stderr")
                || device.starts_with("fd/");
            if is_stream && verb != Verb::Delete {
                return;
            }
            let is_disk = ["sd", "hd", "vd", "xvd", "nvme", "disk", "rdisk", "mmcblk", "mapper/"]
                .iter()
                .any(|start| device.starts_with(start));
            if is_disk && verb == Verb::Update {
                self.lose(LossKind::Disk, self.program, Some(uri.clone()));
            }
        }
        if is_doubtful {
            self.opaque_because("would run elsewhere if the `cd` before it failed");
        }
        self.add(uri, verb, self.is_certain && !is_doubtful);
    }

    fn add(&mut self, uri: String, verb: Verb, is_certain: bool) {
        let is_shallow = self.is_shallow && verb == Verb::Delete;
        let is_write = matches!(verb, Verb::Create | Verb::Update);
        let spread = if is_write { self.spread } else { Spread::Named };
        self.flow.note(&uri, verb);
        if is_write {
            self.flow.store(&uri, self.flow.start);
        }
        self.reading.add(Inferred { uri, verb, is_certain, is_shallow, spread });
    }

    pub fn files<'w>(&mut self, paths: impl IntoIterator<Item = &'w Word>, verb: Verb) {
        for path in paths {
            self.file(path, verb);
        }
    }

    /// Files, where `-` is standard input or output.
    pub fn streams<'w>(&mut self, paths: impl IntoIterator<Item = &'w Word>, verb: Verb) {
        self.files(paths.into_iter().filter(|path| !path.is("-")), verb);
    }

    /// A file, or a folder with what is in it.
    pub fn tree(&mut self, path: &Word, verb: Verb) {
        let outer = mem::replace(&mut self.spread, Spread::Below);
        self.file(path, verb);
        self.spread = outer;
    }

    /// The working directory.
    pub fn here(&mut self, verb: Verb) {
        self.tree(&Word::literal("."), verb);
    }

    /// Lists uses that the program can succeed without.
    pub fn perhaps(&mut self, list: impl FnOnce(&mut Self)) {
        let outer = mem::replace(&mut self.is_certain, false);
        list(self);
        self.is_certain = outer;
    }

    pub fn url(&mut self, url: &str, verb: Verb) {
        self.add(resource::normalise(url, ""), verb, self.is_certain);
    }

    /// `scheme://a/b/c`, from names that may hold any character.
    pub fn named(&mut self, scheme: &str, names: &[&str], verb: Verb) {
        match named_uri(scheme, names) {
            Some(uri) => self.url(&uri, verb),
            None => self.opaque(),
        }
    }

    /// Deletes a file for good. A folder goes too, unless the call is shallow.
    pub fn remove(&mut self, path: &Word) {
        self.file(path, Verb::Delete);
        let loss =
            Loss { is_recursive: !self.is_shallow, ..self.loss(LossKind::Files, self.program) };
        let located = self.scope.locate(path);
        if located.is_some() || !self.scope.is_temporary(path) {
            let is_certain = self.is_certain && located.as_ref().is_none_or(|(_, doubt)| !doubt);
            let uri = located.map(|(uri, _)| uri);
            self.reading.add_loss(Loss { uri, is_certain, ..loss.clone() });
        }
        if self.is_shallow && !path.is_glob {
            return;
        }
        // Without its variable, such a path names a whole folder.
        let is_widened = !path.is_temporary
            && path
                .if_empty
                .as_ref()
                .is_some_and(|it| it.text.trim_end_matches('*').ends_with('/'));
        for uri in self.scope.locate_after_mishap(path) {
            let is_root = matches!(&uri[..], "file:///" | "file:///*");
            if is_widened || (self.scope.may_have_stayed() && !is_root) {
                self.add(uri.clone(), Verb::Delete, false);
            }
            let uri = Some(uri);
            self.reading.add_loss(Loss {
                uri,
                is_certain: false,
                is_by_mishap: true,
                ..loss.clone()
            });
        }
    }

    /// A loss of something that is not named yet.
    pub fn loss(&self, kind: LossKind, command: &str) -> Loss {
        Loss {
            kind,
            uri: None,
            command: command.into(),
            name: None,
            is_certain: self.is_certain,
            is_recursive: true,
            is_by_mishap: false,
        }
    }

    pub fn lose(&mut self, kind: LossKind, command: &str, uri: Option<String>) {
        self.lose_named(kind, command, uri, None);
    }

    pub fn lose_named(
        &mut self,
        kind: LossKind,
        command: &str,
        uri: Option<String>,
        name: Option<&str>,
    ) {
        let name = name.map(str::to_owned);
        self.reading.add_loss(Loss { uri, name, ..self.loss(kind, command) });
    }

    /// Sends the arguments, the input and the files that were read so far.
    pub fn send(&mut self, command: &str, destination: Option<String>, audience: Audience) {
        let mut files = Vec::new();
        for uri in self.flow.files().filter(|uri| !uri.ends_with("/.git")) {
            add_once(&mut files, uri.to_owned());
        }
        let mut texts: Vec<&str> = self.arguments.iter().map(|word| &word.text[..]).collect();
        if let Input::Text(text) = self.input {
            texts.push(text);
        }
        let audience = match destination.as_deref().map(resource::host) {
            Some(host) if is_loopback(host) => Audience::Local,
            _ => audience,
        };
        let text = texts.join(" ");
        let command = command.into();
        self.reading.add_sending(Sending { destination, audience, files, text, command });
    }

    /// Runs a file, of which the text says no more.
    pub fn execute(&mut self, path: &Word) {
        if path.text.starts_with("/dev/") {
            return self.runs_unknown_code();
        }
        if let Some(uri) = self.locate(path) {
            for url in self.flow.downloads_in(&uri) {
                add_once(&mut self.reading.run_downloads, url.to_owned());
            }
        }
        self.file(path, Verb::Execute);
    }

    /// Runs code that comes from a pipe, a substitution or a variable.
    pub fn runs_unknown_code(&mut self) {
        for url in self.flow.downloads() {
            add_once(&mut self.reading.run_downloads, url.to_owned());
        }
        self.opaque_because("runs code that the text does not hold");
    }

    /// Has the walker follow what the program runs.
    pub fn run(&mut self, code: Code, machine: Machine) {
        let scope = self.scope.child();
        self.nested.push(Nested { code, machine, scope, is_certain: self.is_certain });
    }

    /// Notes that the output may say what was removed, by names that start from `base`.
    pub fn reports(&mut self, format: Report, base: Option<String>) {
        if let Some(base) = base {
            add_once(&mut self.reading.reporters, Reporter { format, base });
        }
    }
}

/// The normal URI `scheme://a/b/c`, from names that may hold any character.
pub fn named_uri(scheme: &str, names: &[&str]) -> Option<String> {
    let mut uri = format!("{scheme}:/");
    for name in names {
        if matches!(*name, "" | "." | "..") || name.len() > URI_BYTES_MAX {
            return None;
        }
        uri.push('/');
        uri.extend(utf8_percent_encode(name, SEGMENT_ESCAPES));
    }
    Some(resource::normalise(&uri, ""))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost"
        || host.ends_with(".localhost")
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}
