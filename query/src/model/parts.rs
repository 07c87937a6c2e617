//! A command taken apart for the guards: each program that it runs, with each resource that it uses.

use deedbook_proto::v1::{Details, Header, Step, Verb, details::Body};

use super::touches::{Basis, has_cut_command, touches_of};
use crate::touch::{
    resource,
    shell::{self, Inferred, Invocation, OpaqueKind, Spread, simple_commands},
};

/// These read all that is in a folder without being told to.
const DESCENDING_PROGRAMS: [&str; 7] = ["7z", "ack", "ag", "rg", "rsync", "tar", "zip"];
/// No more options are passed over to find a subcommand.
const LEADING_OPTIONS_MAX: usize = 16;

/// All that a command does, as far as it can be read.
#[derive(Default)]
pub(crate) struct Parts {
    pub tool: String,
    pub read: Vec<Subject>,
    /// Other ways to read it, such as a launcher's own words. They need no guard to allow them.
    pub guesses: Vec<Subject>,
    /// Stands for all that cannot be read.
    pub unread: Option<Subject>,
    pub why_unread: String,
}

/// One thing for the guards to judge.
#[derive(Clone, Default)]
pub(crate) struct Subject {
    /// Its command as it is written, and then without the options before its subcommand.
    pub spellings: Vec<String>,
    pub used: Option<Use>,
    pub unread: Option<OpaqueKind>,
}

/// One use of one resource.
#[derive(Clone)]
pub(crate) struct Use {
    pub uri: String,
    pub verb: Verb,
    /// It may reach what is in the resource, if that is a folder.
    pub descends: bool,
}

impl Parts {
    /// Takes apart the command that a record holds, or is to hold.
    pub fn of(header: &Header, details: &Details) -> Self {
        let step = match &details.body {
            Some(Body::Command(command)) => command.step.clone().unwrap_or_default(),
            _ => Step::default(),
        };
        let mut parts = Self { tool: step.tool.clone(), ..Self::default() };
        for touch in touches_of(header, details, None) {
            if touch.resource.is_empty() {
                parts.leave_unread(OpaqueKind::Unknown, "what it does is not known");
            } else if touch.manner.basis() != Basis::Inferred {
                parts.add_named(touch.resource, touch.manner.verb());
            }
        }
        parts.add_programs(&step, &details.cwd);
        if has_cut_command(details) {
            parts.leave_unread(OpaqueKind::Unknown, "it is too long");
        }
        if parts.read.is_empty() && parts.unread.is_none() {
            parts.read.push(Subject::default());
        }
        parts
    }

    fn leave_unread(&mut self, kind: OpaqueKind, why: &str) {
        self.unread = Some(Subject { unread: Some(kind), ..Subject::default() });
        why.clone_into(&mut self.why_unread);
    }

    fn add_named(&mut self, uri: String, verb: Verb) {
        let tool = self.tool.to_ascii_lowercase();
        let is_search = tool.contains("grep") || tool.contains("search");
        let descends = verb == Verb::Delete || (is_search && may_be_folder(&uri));
        self.read.push(Subject { used: Some(Use { uri, verb, descends }), ..Subject::default() });
    }

    fn add_programs(&mut self, step: &Step, cwd: &str) {
        let cwd = if step.cwd.is_empty() { cwd } else { &step.cwd };
        let reading = shell::read_with_calls(step, cwd);
        if let Some(opacity) = &reading.opacity {
            self.leave_unread(opacity.kind, &opacity.reason);
        }
        for call in &reading.calls {
            let program = Subject { spellings: spellings(&call.words), ..Subject::default() };
            for used in &call.resources {
                let descends = descends(call, used);
                let used = Some(Use { uri: used.uri.clone(), verb: used.verb, descends });
                self.read.push(Subject { used, ..program.clone() });
            }
            self.add_link_sources(&call.words, cwd);
            if call.resources.is_empty() {
                self.read.push(program);
            }
        }
        // A reading may list a resource that belongs to no one program.
        let is_listed = |used: &Inferred| {
            let mut listed = reading.calls.iter().flat_map(|call| &call.resources);
            listed.any(|it| it.uri == used.uri && it.verb == used.verb)
        };
        for used in reading.resources.iter().filter(|used| !is_listed(used)) {
            self.add_named(used.uri.clone(), used.verb);
        }
        for simple in simple_commands(step) {
            if reading.calls.iter().all(|call| call.words != simple.words) {
                let spellings = spellings(&simple.words);
                self.guesses.push(Subject { spellings, ..Subject::default() });
            }
        }
    }

    /// Takes making a link to a file for reading it, as a later command can use the new name.
    fn add_link_sources(&mut self, words: &[String], cwd: &str) {
        let [program, sources @ .., _] = words else { return };
        if program != "ln" {
            return;
        }
        for source in sources.iter().filter(|it| !it.is_empty() && !it.starts_with('-')) {
            let used =
                Use { uri: resource::normalise(source, cwd), verb: Verb::Read, descends: false };
            self.guesses.push(Subject { used: Some(used), ..Subject::default() });
        }
    }
}

/// Spells `git -C app push` also as `git push`.
fn spellings(words: &[String]) -> Vec<String> {
    let mut spellings = vec![words.join(" ")];
    let Some((program, arguments)) = words.split_first() else { return spellings };
    let is_option = |position: usize| arguments[position].starts_with('-');
    for position in 1..arguments.len().min(LEADING_OPTIONS_MAX) {
        let may_be_value = position > 1 && is_option(position - 2);
        if !is_option(position - 1) && !may_be_value {
            break;
        }
        spellings.push(format!("{program} {}", arguments[position..].join(" ")));
    }
    spellings
}

fn descends(call: &Invocation, used: &Inferred) -> bool {
    let program = call.words.first().map_or("", String::as_str);
    let is_recursive = |word: &String| match word.strip_prefix("--") {
        Some(long) => long.contains("recursive") || long == "archive",
        None => word.starts_with('-') && word.contains(['r', 'R', 'a']),
    };
    match used.verb {
        Verb::Delete => !used.is_shallow,
        Verb::Create | Verb::Update => used.spread != Spread::Named,
        Verb::Read if program == "ls" || !may_be_folder(&used.uri) => false,
        // The `-a` of a commit shows nobody a file.
        Verb::Read if program == "git" => call.words.iter().any(|word| word == "grep"),
        Verb::Read => DESCENDING_PROGRAMS.contains(&program) || call.words.iter().any(is_recursive),
        _ => false,
    }
}

/// False for a name with an extension.
fn may_be_folder(uri: &str) -> bool {
    uri.rsplit('/').next().is_none_or(|name| name.rfind('.').unwrap_or(0) == 0 || name == "..")
}
