//! What is known of a shell's state at one point of a script.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    reading::URI_BYTES_MAX,
    syntax::Script,
    word::{Knowledge, Word, is_positional},
};
use crate::touch::resource;

const NAMES_MAX: usize = 64;
const VALUE_BYTES_MAX: usize = 4 << 10;
const PUSHED_MAX: usize = 16;
/// The names of the arguments of a script or a function. `$0` is its own name.
pub const POSITIONALS: [&str; 10] = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"];

#[derive(Clone, Default)]
pub struct Scope {
    /// `None` after a `cd` that cannot be followed.
    pub directory: Option<Directory>,
    /// Where the shell still is if the last `cd` failed or was given an empty name.
    previous: Option<Rc<str>>,
    /// The last `cd` may have been given no word at all, which leads home.
    may_be_home: bool,
    /// The directory that cannot be followed is one that `mktemp` made.
    is_in_temporary: bool,
    pushed: Vec<Option<Directory>>,
    variables: BTreeMap<Rc<str>, Variable>,
    /// `None` for a function that may or may not have been defined.
    functions: BTreeMap<Rc<str>, Option<Rc<Script>>>,
    /// `set -e`.
    pub stops_on_error: bool,
    /// The script may have ended well before this point.
    pub may_have_ended: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Directory {
    /// Empty for a starting directory that was not recorded.
    pub path: Rc<str>,
    /// The script would have gone on even if the `cd` to here had failed.
    pub is_doubtful: bool,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Variable {
    value: Option<Rc<Word>>,
    is_exported: bool,
}

impl Scope {
    pub fn new(cwd: &str) -> Self {
        let directory = Directory { path: cwd.into(), is_doubtful: false };
        Self { directory: (cwd.len() <= VALUE_BYTES_MAX).then_some(directory), ..Self::default() }
    }

    /// The normal URI of a path, and whether it rests on a doubtful `cd`.
    pub fn locate(&self, word: &Word) -> Option<(String, bool)> {
        let path = word.known().filter(|path| (1..=URI_BYTES_MAX).contains(&path.len()))?;
        if is_rooted(word) {
            // On Windows, the directory says what `/c/dev` means.
            let directory = self.directory.as_ref().map_or("", |it| &it.path);
            return Some((resource::normalise(path, directory), false));
        }
        let directory = self.directory.as_ref()?;
        // The `./` keeps a file named `~` or `http://x` a file.
        Some((resource::normalise(&format!("./{path}"), &directory.path), directory.is_doubtful))
    }

    /// The URIs that a path would have if a `cd` had gone astray or a variable were empty.
    pub fn locate_after_mishap(&self, word: &Word) -> Vec<String> {
        let is_emptied = word.known().is_none();
        let path = if is_emptied { word.if_empty.as_deref() } else { Some(word) };
        let Some(path) = path else { return Vec::new() };
        if is_rooted(path) || !self.may_have_stayed() {
            return self.locate(path).filter(|_| is_emptied).into_iter().map(|it| it.0).collect();
        }
        let folders = self.previous.as_deref().into_iter().chain(self.may_be_home.then_some("~"));
        folders.filter_map(|folder| Some(Self::new(folder).locate(path)?.0)).collect()
    }

    /// Whether the shell may still be where it was before the last `cd`.
    pub fn may_have_stayed(&self) -> bool {
        self.previous.is_some() && self.directory.as_ref().is_none_or(|it| it.is_doubtful)
    }

    /// Whether a path lies in something that `mktemp` made.
    pub fn is_temporary(&self, word: &Word) -> bool {
        let is_below = word.known().is_some_and(|path| !path.contains("..")) && !is_rooted(word);
        word.is_temporary || self.is_in_temporary && is_below
    }

    /// What `pwd` prints.
    pub fn working_directory(&self) -> Word {
        let word = |path: &str| {
            let is_known = path.starts_with(['/', '~']);
            is_known.then(|| Word { is_home: path.starts_with('~'), ..Word::literal(path) })
        };
        let sure = self.directory.as_ref().filter(|it| !it.is_doubtful);
        sure.and_then(|it| word(&it.path)).unwrap_or_else(|| Word {
            is_temporary: self.is_in_temporary,
            if_empty: self.previous.as_deref().and_then(word).map(Rc::new),
            ..Word::unknown()
        })
    }

    pub fn change_directory(&mut self, target: &Word) {
        let may_stay =
            target.known().is_some() || target.if_empty.as_ref().is_some_and(|it| it.is(""));
        let current = self.directory.as_ref().map(|it| it.path.clone());
        self.previous = current.filter(|_| may_stay);
        self.may_be_home = may_stay && target.knowledge == Knowledge::Nothing;
        self.is_in_temporary = self.is_temporary(target);
        let located = self.locate(target).filter(|_| !target.is_glob);
        let located = located.filter(|(uri, _)| uri.len() <= VALUE_BYTES_MAX);
        self.directory = located.and_then(|(uri, is_doubtful)| {
            let path = resource::display(&uri);
            // `file:///C:/dev` shows as `/C:/dev`, and a network share as a URI.
            (!path.starts_with("file://")).then(|| Directory { path: path.into(), is_doubtful })
        });
    }

    pub fn push_directory(&mut self) {
        if self.pushed.len() == PUSHED_MAX {
            self.pushed.remove(0);
        }
        self.pushed.push(self.directory.clone());
    }

    pub fn pop_directory(&mut self) {
        self.directory = self.pushed.pop().flatten();
        self.previous = None;
        self.is_in_temporary = false;
    }

    pub fn lose_directories(&mut self) {
        self.pushed.clear();
        self.pop_directory();
    }

    pub fn doubt_directory(&mut self) {
        if let Some(directory) = &mut self.directory {
            directory.is_doubtful = true;
        }
    }

    pub fn is_assigned(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    /// The names of the variables that the script has set.
    pub fn assigned(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(|name| &**name)
    }

    pub fn variable(&self, name: &str) -> Word {
        match (self.variables.get(name), name) {
            (Some(variable), _) => variable.value.as_deref().cloned().unwrap_or_else(Word::unknown),
            (None, "HOME") => Word { is_home: true, ..Word::literal("~") },
            (None, "PWD") => self.working_directory(),
            _ => Word::unknown_or_empty(),
        }
    }

    /// What a program would find in its environment, if the script set it.
    pub fn environment(&self, name: &str) -> Option<Word> {
        let variable = self.variables.get(name)?;
        let value = variable.value.as_deref().filter(|_| variable.is_exported);
        Some(value.cloned().unwrap_or_else(Word::unknown))
    }

    /// False if there is no room to keep track of it.
    #[must_use]
    pub fn assign(&mut self, name: &str, value: Word, exports: bool) -> bool {
        if self.variables.len() >= NAMES_MAX && !self.is_assigned(name) {
            return false;
        }
        let variable = self.variables.entry(name.into()).or_default();
        let emptied_bytes = value.if_empty.as_ref().map_or(0, |it| it.text.len());
        let is_kept = value.text.len().max(emptied_bytes) <= VALUE_BYTES_MAX;
        variable.value = is_kept.then(|| Rc::new(Word { is_glob: false, ..value }));
        variable.is_exported |= exports;
        true
    }

    /// Gives a script or a function its arguments, the first of which is `$first`.
    pub fn set_arguments(&mut self, first: usize, arguments: &[Word]) {
        let mut arguments = arguments.iter();
        let mut is_count_known = true;
        for name in &POSITIONALS[first..] {
            let argument = arguments.next();
            is_count_known &= argument.is_none_or(|it| {
                it.knowledge != Knowledge::Nothing && (!it.is_glob || it.is_match)
            });
            let value = argument.filter(|it| is_count_known && it.text.len() <= VALUE_BYTES_MAX);
            if argument.is_none() && is_count_known {
                self.variables.remove(*name);
            } else {
                let value = value.map(|it| Rc::new(Word { is_glob: false, ..it.clone() }));
                self.variables.insert((*name).into(), Variable { value, is_exported: false });
            }
        }
    }

    /// After `shift` or `set`, which give the arguments other numbers.
    pub fn forget_arguments(&mut self) {
        for (_, variable) in self.variables.iter_mut().filter(|(name, _)| is_positional(name)) {
            variable.value = None;
        }
    }

    /// Gives these variables the values that they had in `before`.
    pub fn restore<'a>(&mut self, names: impl Iterator<Item = &'a str>, before: &Self) {
        for name in names {
            match before.variables.get(name) {
                Some(variable) => self.variables.insert(name.into(), variable.clone()),
                None => self.variables.remove(name),
            };
        }
    }

    pub fn export(&mut self, name: &str) {
        if let Some(found) = self.variables.get_mut(name) {
            found.is_exported = true;
        }
    }

    pub fn forget_variables(&mut self) {
        for variable in self.variables.values_mut() {
            variable.value = None;
        }
    }

    /// Arithmetic and `${name:=value}` can assign, and do so to numbers and empty variables.
    pub fn forget_numbers(&mut self) {
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        for variable in self.variables.values_mut() {
            variable.value.take_if(|value| value.known().is_some_and(is_number));
        }
    }

    pub fn function(&self, name: &str) -> Option<Option<Rc<Script>>> {
        self.functions.get(name).cloned()
    }

    /// False if there is no room to keep track of it.
    #[must_use]
    pub fn define(&mut self, name: &str, body: Option<Rc<Script>>) -> bool {
        let has_room = self.functions.len() < NAMES_MAX;
        if has_room {
            self.functions.insert(name.into(), body);
        }
        has_room
    }

    /// After code that could not be read has run in this very shell.
    pub fn forget_everything(&mut self) {
        self.lose_directories();
        self.forget_variables();
        for body in self.functions.values_mut() {
            *body = None;
        }
        self.may_have_ended = true;
    }

    /// The state of a new shell that this one starts.
    pub fn child(&self) -> Self {
        let mut variables = self.variables.clone();
        for (name, variable) in &mut variables {
            variable.value.take_if(|_| !variable.is_exported && &**name != "HOME");
        }
        let functions = self.functions.keys().map(|name| (name.clone(), None)).collect();
        Self {
            directory: self.directory.clone(),
            previous: self.previous.clone(),
            may_be_home: self.may_be_home,
            is_in_temporary: self.is_in_temporary,
            variables,
            functions,
            ..Self::default()
        }
    }

    /// Keeps only what also holds in `other`, where the script may as well have come from there.
    pub fn meet(&mut self, other: &Self) {
        match (&mut self.directory, &other.directory) {
            (Some(ours), Some(theirs)) if ours.path == theirs.path => {
                ours.is_doubtful |= theirs.is_doubtful;
            }
            _ => self.directory = None,
        }
        self.previous = self.previous.take().or_else(|| other.previous.clone());
        self.may_be_home |= other.may_be_home;
        self.is_in_temporary &= other.is_in_temporary;
        if self.pushed != other.pushed {
            self.pushed.clear();
        }
        for name in other.variables.keys() {
            self.variables.entry(name.clone()).or_default();
        }
        for (name, variable) in &mut self.variables {
            if other.variables.get(name) != Some(variable) {
                *variable = Variable::default();
            }
        }
        for name in other.functions.keys() {
            self.functions.entry(name.clone()).or_default();
        }
        for (name, body) in &mut self.functions {
            let theirs = other.functions.get(name).and_then(Option::as_ref);
            body.take_if(|ours| !theirs.is_some_and(|theirs| Rc::ptr_eq(ours, theirs)));
        }
        self.stops_on_error &= other.stops_on_error;
        self.may_have_ended |= other.may_have_ended;
    }

    /// Whether words and paths mean the same in both.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.directory == other.directory && self.variables == other.variables
    }
}

fn is_rooted(path: &Word) -> bool {
    let has_drive =
        matches!(path.text.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'/' | b'\\', ..]);
    path.is_home || has_drive || path.text.starts_with('/') || path.text.starts_with(r"\\")
}
