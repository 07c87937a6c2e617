//! Follows a script's control flow, to learn what may run, where, and how surely.

use std::{mem, slice};

use deedbook_proto::v1::Verb;

use super::{
    call::{Call, Input},
    dialect::Dialect,
    expansion::Splitting,
    flow::Flow,
    parse::parse,
    reading::{Reading, Spread},
    scope::{POSITIONALS, Scope},
    syntax::{Assignment, Body, Joint, Part, Parts, Redirect, Script, Statement},
    word::{Word, expand_braces},
};

const DEPTH_MAX: usize = 24;
/// Loops and functions make a short script long, so work is counted: about one unit for each
/// byte that is parsed or expanded.
const WORK_MAX: usize = 1 << 20;
const STATEMENT_WORK: usize = 256;
const WORD_WORK: usize = 32;
const PARSE_WORK: usize = 32 << 10;

pub struct Walker {
    pub reading: Reading,
    pub scope: Scope,
    /// The last command was a `cd`, which may have failed.
    pub has_moved: bool,
    /// What the last command printed.
    pub printed: Input,
    pub flow: Flow,
    /// The language of the script that is being followed.
    pub dialect: Dialect,
    depth: usize,
    work: usize,
}

/// What the success of the whole script says of a statement.
#[derive(Clone, Copy)]
pub struct Position {
    /// It ran, and its status was 0.
    is_checked: bool,
    /// It ran, in a place where `set -e` or `exit 1` would fail the script.
    is_guarded: bool,
}

impl Position {
    pub const WHOLE: Self = Self { is_checked: true, is_guarded: true };
    pub const UNSURE: Self = Self { is_checked: false, is_guarded: false };

    pub fn certain_if(is_certain: bool) -> Self {
        if is_certain { Self::WHOLE } else { Self::UNSURE }
    }
}

impl Walker {
    pub fn new(cwd: &str) -> Self {
        Self {
            reading: Reading::default(),
            scope: Scope::new(cwd),
            has_moved: false,
            printed: Input::Unknown,
            flow: Flow::default(),
            dialect: Dialect::Bash,
            depth: 0,
            work: 0,
        }
    }

    /// Walks one level down, unless that is too deep or too much work.
    pub fn deeper(&mut self, work: usize, walk: impl FnOnce(&mut Self)) {
        if self.depth == DEPTH_MAX {
            return self.give_up("it is nested too deeply");
        }
        if self.spend(work) {
            self.depth += 1;
            walk(self);
            self.depth -= 1;
        }
    }

    pub fn text(&mut self, text: &str, position: Position) {
        if self.spend(PARSE_WORK + text.len()) {
            self.script(&parse(self.dialect, text), position);
        }
    }

    pub fn script(&mut self, script: &[Statement], position: Position) {
        self.deeper(0, |walker| walker.lists(script, position));
    }

    fn lists(&mut self, script: &[Statement], position: Position) {
        let mut lists = script.chunk_by(|_, next| next.joint != Joint::Then).peekable();
        while let Some(list) = lists.next().filter(|_| self.spend(STATEMENT_WORK)) {
            if list.last().is_some_and(|last| last.is_background) {
                self.apart(|walker| walker.list(list, Position::UNSURE));
                continue;
            }
            let is_checked = position.is_checked && lists.peek().is_none();
            self.list(list, Position { is_checked, ..position });
            if exit_status(list).is_some() {
                break;
            }
        }
    }

    /// Something that cannot be read runs in this very shell.
    pub fn give_up(&mut self, reason: &str) {
        self.reading.unknown(reason);
        self.scope.forget_everything();
    }

    pub fn assign(&mut self, name: &str, value: Word, exports: bool) {
        if !self.scope.assign(name, value, exports) {
            self.give_up("it sets too many variables");
        }
    }

    /// Walks in a subshell, whose changes of state end with it.
    pub fn apart(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        walk(self);
        self.scope = outer;
        self.has_moved = false;
    }

    pub fn call<'a>(
        &'a mut self,
        program: &'a str,
        arguments: &'a [Word],
        input: &'a Input,
        is_certain: bool,
    ) -> Call<'a> {
        Call {
            reading: &mut self.reading,
            flow: &mut self.flow,
            scope: self.scope.clone(),
            program,
            arguments,
            input,
            is_certain,
            is_shallow: false,
            spread: Spread::Named,
            nested: Vec::new(),
        }
    }

    pub fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        if self.work > WORK_MAX {
            self.reading.past_limit();
        }
        self.work <= WORK_MAX
    }

    pub fn is_certain(&self, position: Position) -> bool {
        !self.scope.may_have_ended
            && (position.is_checked || position.is_guarded && self.scope.stops_on_error)
    }

    /// Pipelines joined by `&&` and `||`.
    fn list(&mut self, list: &[Statement], position: Position) {
        let pipelines: Vec<&[Statement]> =
            list.chunk_by(|_, next| next.joint == Joint::Pipe).collect();
        if let [only] = pipelines[..] {
            self.pipeline(only, position);
            let would_stop =
                position.is_checked || position.is_guarded && self.scope.stops_on_error;
            if mem::take(&mut self.has_moved) && !would_stop {
                self.scope.doubt_directory();
            }
            return;
        }
        // In `a && b || exit 1`, what comes after the list runs only if `a && b` succeeded.
        let (pipelines, exit) = match pipelines.split_last() {
            Some((last, rest)) if last[0].joint == Joint::Or && exit_status(last).is_some() => {
                (rest, Some(*last))
            }
            _ => (&pipelines[..], None),
        };
        let is_checked = match exit.and_then(exit_status) {
            Some(Exit::Fails) => position.is_checked || position.is_guarded,
            Some(Exit::MaySucceed) => false,
            None => position.is_checked,
        };
        let last_or = pipelines.iter().rposition(|pipeline| pipeline[0].joint == Joint::Or);
        // What holds wherever the list may have failed, and wherever it may have stopped.
        let mut failed = self.scope.clone();
        let mut stopped: Option<Scope> = None;
        for (index, pipeline) in pipelines.iter().enumerate() {
            let is_alternative = pipeline[0].joint == Joint::Or;
            let skipped = is_alternative.then(|| mem::replace(&mut self.scope, failed.clone()));
            let is_checked = is_checked && last_or.is_none_or(|last_or| index > last_or);
            self.pipeline(pipeline, Position { is_checked, is_guarded: false });
            let has_moved = mem::take(&mut self.has_moved);
            for skipped in skipped.iter() {
                self.scope.meet(skipped);
            }
            failed.meet(&self.scope);
            let stopped = stopped.get_or_insert_with(|| self.scope.clone());
            stopped.meet(&self.scope);
            if has_moved {
                stopped.doubt_directory();
            }
        }
        match (exit, stopped) {
            (Some(exit), _) => {
                let succeeded = mem::replace(&mut self.scope, failed);
                self.pipeline(exit, Position::UNSURE);
                let may_have_ended = self.scope.may_have_ended;
                self.scope = succeeded;
                self.scope.may_have_ended |= may_have_ended;
            }
            (None, Some(stopped)) => self.scope = stopped,
            (None, None) => {}
        }
    }

    fn pipeline(&mut self, stages: &[Statement], position: Position) {
        let is_negated = stages.iter().any(|stage| stage.is_negated);
        let position = if is_negated { Position::UNSURE } else { position };
        let Some((last, earlier)) = stages.split_last() else { return };
        if earlier.is_empty() && !is_negated {
            return self.statement(last, position);
        }
        if earlier.is_empty() {
            self.maybe(|walker| walker.statement(last, position));
        } else {
            for stage in earlier {
                self.apart(|walker| walker.statement(stage, Position::UNSURE));
            }
            let position = self.in_subshell(position);
            self.apart(|walker| walker.statement(last, position));
        }
    }

    fn in_subshell(&self, position: Position) -> Position {
        let is_checked = self.is_certain(position);
        Position { is_checked, is_guarded: is_checked && position.is_guarded }
    }

    /// Walks what may or may not run.
    fn maybe(&mut self, walk: impl FnOnce(&mut Self)) {
        let before = self.scope.clone();
        walk(self);
        self.scope.meet(&before);
    }

    fn statement(&mut self, statement: &Statement, position: Position) {
        if !self.spend(STATEMENT_WORK) {
            return;
        }
        let printed = mem::take(&mut self.printed);
        let input = if statement.joint == Joint::Pipe { printed } else { Input::Inherited };
        if statement.joint != Joint::Pipe {
            self.flow.start = self.flow.position();
        }
        let start = self.flow.start;
        let (input, written) =
            self.redirects(&statement.redirects, input, self.is_certain(position));
        self.body(statement, &input, position);
        self.flow.start = start;
        for uri in &written {
            self.flow.store(uri, start);
        }
        if !written.is_empty() || !matches!(statement.body, Body::Command { .. }) {
            self.printed = Input::Unknown;
        }
    }

    fn body(&mut self, statement: &Statement, input: &Input, position: Position) {
        match &statement.body {
            Body::Command { assignments, words } => {
                self.simple_command(assignments, words, input, position);
            }
            Body::Group(script) => self.script(script, position),
            Body::Subshell(script) => {
                let position = self.in_subshell(position);
                self.apart(|walker| walker.script(script, position));
            }
            Body::Branches(arms) => {
                for arm in arms {
                    self.maybe(|walker| walker.script(arm, Position::UNSURE));
                }
            }
            Body::For { variable, values, body } => {
                for value in self.words(values) {
                    let is_one = value.known().is_some() && !value.is_glob;
                    let is_match = value.is_glob;
                    let value = if is_one || is_match { value } else { Word::unknown() };
                    self.assign(variable, Word { is_match, ..value }, false);
                    if is_one {
                        self.maybe(|walker| walker.script(body, Position::UNSURE))
                    } else {
                        self.repeat(body)
                    }
                }
                self.assign(variable, Word::unknown(), false);
            }
            Body::Loop(script) => self.repeat(script),
            Body::Function { name, body } => {
                if !self.scope.define(name, Some(body.clone())) {
                    self.give_up("it defines too many functions");
                }
            }
            Body::Expression(parts) => drop(self.word(parts, Splitting::None)),
            Body::Unreadable => self.give_up("a part of it cannot be parsed"),
        }
    }

    /// Walks a loop until another round would show nothing new.
    fn repeat(&mut self, body: &Script) {
        while self.spend(STATEMENT_WORK) {
            let before = self.scope.clone();
            self.maybe(|walker| walker.script(body, Position::UNSURE));
            if self.scope.reads_like(&before) {
                break;
            }
        }
    }

    fn simple_command(
        &mut self,
        assignments: &[Assignment],
        words: &[Parts],
        input: &Input,
        position: Position,
    ) {
        // PowerShell's blocks call each thing that is piped in `$_`.
        if let (Dialect::PowerShell, Input::Paths(paths)) = (self.dialect, input) {
            let each = if let [only] = &paths[..] { only.clone() } else { Word::unknown() };
            self.assign("_", each, false);
        }
        let words = self.words(words);
        let before = (!assignments.is_empty() && !words.is_empty()).then(|| self.scope.clone());
        for Assignment { name, value } in assignments {
            let start = self.flow.position();
            let mut value = self.word(value, Splitting::None);
            self.flow.store(name, start);
            // Had `mktemp` failed, the script would have stopped here.
            if value.is_temporary && self.is_certain(position) {
                value.if_empty = None;
            }
            self.assign(name, value, before.is_some());
        }
        self.printed = Input::Unknown;
        match words.first().and_then(|name| self.scope.function(name.known()?)) {
            Some(Some(body)) => {
                let caller = self.scope.clone();
                self.scope.set_arguments(1, &words[1..]);
                self.script(&body, position);
                self.scope.restore(POSITIONALS.into_iter(), &caller);
            }
            Some(None) => self.give_up("it calls a function that is not known"),
            None if self.dialect != Dialect::Bash => {
                self.windows_command(&words, input, self.is_certain(position));
            }
            None => self.command(&words, input, self.is_certain(position)),
        }
        // The assignments were for this command alone.
        if let Some(before) = before {
            let names = assignments.iter().map(|assignment| &*assignment.name);
            self.scope.restore(names, &before);
        }
    }

    /// Returns the command's input, and the URIs that its output goes to.
    fn redirects(
        &mut self,
        redirects: &[Redirect],
        mut input: Input,
        is_certain: bool,
    ) -> (Input, Vec<String>) {
        let mut written = Vec::new();
        for redirect in redirects {
            let (path, verb) = match redirect {
                Redirect::Text { text, is_stdin } => {
                    let text = self.word(text, Splitting::None);
                    if let Some(text) = text.known().filter(|_| *is_stdin) {
                        input = Input::Text(text.into());
                    } else if *is_stdin {
                        input = Input::Unknown;
                    }
                    continue;
                }
                Redirect::Read { path, is_stdin } => {
                    if *is_stdin {
                        input = Input::Unknown;
                    }
                    (path, Verb::Read)
                }
                Redirect::Write(path) => (path, Verb::Update),
            };
            for path in self.words(slice::from_ref(path)) {
                let mut call =
                    self.call(if verb == Verb::Read { "<" } else { ">" }, &[], &input, is_certain);
                call.announce();
                call.file(&path, verb);
                if verb == Verb::Update && !path.is("/dev/null") {
                    written.extend(call.locate(&path));
                }
            }
        }
        (input, written)
    }

    fn words(&mut self, words: &[Parts]) -> Vec<Word> {
        let mut expanded = Vec::with_capacity(words.len());
        for parts in words {
            let choices = match &parts[..] {
                [Part::Bare(text)] if self.work <= WORK_MAX => expand_braces(text),
                _ => None,
            };
            match choices {
                Some(choices) => expanded.extend(
                    choices
                        .into_iter()
                        .map(|choice| self.word(&[Part::Bare(choice)], Splitting::AtBlanks)),
                ),
                None => expanded.push(self.word(parts, Splitting::AtBlanks)),
            }
        }
        expanded
    }

    fn word(&mut self, parts: &[Part], splitting: Splitting) -> Word {
        let start = self.flow.start;
        let mut outputs = Vec::new();
        for part in parts {
            let (scripts, bytes) = match part {
                Part::Unknown { scripts, .. } => {
                    if scripts.is_empty() {
                        self.scope.forget_numbers();
                    }
                    (&scripts[..], 0)
                }
                Part::Substitution { script, .. } | Part::Process(script) => {
                    (slice::from_ref(script), 0)
                }
                Part::Bare(text) | Part::Quoted(text) => (&[][..], text.len()),
                Part::Variable { name, is_quoted } => {
                    let value = self.scope.variable(name);
                    if value.is_match && !is_quoted && splitting == Splitting::AtBlanks {
                        self.reading.unknown("a file's name is split at blanks");
                    }
                    self.flow.recall(name);
                    (&[][..], value.text.len())
                }
            };
            if !self.spend(WORD_WORK + bytes) {
                return Word::unknown();
            }
            for script in scripts {
                self.apart(|walker| walker.script(script, Position::UNSURE));
            }
            if let Part::Substitution { script, .. } = part {
                outputs.push(self.output(script));
            }
        }
        self.flow.start = start;
        Word::expand(parts, &outputs, &self.scope, splitting)
    }

    /// The value of a substitution that has just been walked.
    fn output(&mut self, script: &[Statement]) -> Word {
        let [Statement { body: Body::Command { words, .. }, redirects, .. }] = script else {
            return Word::unknown();
        };
        let is_diverted = redirects.iter().any(|it| matches!(it, Redirect::Write(_)));
        match (words.first().map(Vec::as_slice), mem::take(&mut self.printed)) {
            (Some([Part::Bare(name)]), _) if name == "mktemp" => {
                Word { is_temporary: true, ..Word::unknown_or_empty() }
            }
            _ if is_diverted => Word::unknown(),
            (Some([Part::Bare(name)]), _) if name == "pwd" => self.scope.working_directory(),
            (_, Input::Text(text)) => Word::literal(text.trim_end_matches('\n')),
            _ => Word::unknown(),
        }
    }
}

#[derive(Clone, Copy)]
enum Exit {
    Fails,
    MaySucceed,
}

/// How a list ends the shell, if it is an `exit`, or a group of commands that ends in one.
fn exit_status(list: &[Statement]) -> Option<Exit> {
    let [statement] = list else { return None };
    let is_simple = |inner: &Statement| {
        inner.joint == Joint::Then && matches!(inner.body, Body::Command { .. })
    };
    let statement = match &statement.body {
        Body::Group(script) if script.iter().all(is_simple) => script.last()?,
        _ => statement,
    };
    let Body::Command { words, .. } = &statement.body else { return None };
    let bare = |index: usize| match &words.get(index)?[..] {
        [Part::Bare(text)] => Some(text.as_str()),
        _ => None,
    };
    let exit = if bare(1).is_some_and(is_failure) { Exit::Fails } else { Exit::MaySucceed };
    (bare(0) == Some("exit") && !statement.is_background).then_some(exit)
}

pub fn is_failure(status: &str) -> bool {
    status.parse::<u8>().is_ok_and(|status| status != 0)
}
