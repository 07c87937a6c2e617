//! Words after expansion.

use super::{scope::Scope, syntax::Part};

const BRACE_WORDS_MAX: usize = 64;
const BRACE_BYTES_MAX: usize = 1 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// All of the word, or as much of its start as is known.
    pub text: String,
    pub knowledge: Knowledge,
    /// A leading `~` is the home directory, and no file of that name.
    pub is_home: bool,
    /// A `*` in it is a glob.
    pub is_glob: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Knowledge {
    #[default]
    Whole,
    /// It is one word, of which only the start is known.
    Start,
    /// It may be any number of words.
    Nothing,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn unknown() -> Self {
        Self { knowledge: Knowledge::Start, ..Self::default() }
    }

    pub fn known(&self) -> Option<&str> {
        (self.knowledge == Knowledge::Whole).then_some(&self.text)
    }

    pub fn is(&self, text: &str) -> bool {
        self.known() == Some(text)
    }

    /// What follows the first `bytes` bytes.
    pub fn after(&self, bytes: usize) -> Self {
        let text = self.text.get(bytes..).unwrap_or_default().into();
        Self { text, knowledge: self.knowledge, is_home: false, is_glob: self.is_glob }
    }

    /// The name and value of `NAME=value`.
    pub fn as_assignment(&self) -> Option<(&str, Self)> {
        let (name, value) = self.text.split_once('=').filter(|(name, _)| is_name(name))?;
        // Whether a `~` or `*` here is special depends on quotes that are gone by now.
        let is_plain = !value.starts_with('~') && !value.contains('*');
        Some((name, if is_plain { self.after(name.len() + 1) } else { Self::unknown() }))
    }

    /// Joins the parts of a word. The caller follows the substitutions in them.
    pub fn expand(parts: &[Part], scope: &Scope) -> Self {
        let mut word = Self::default();
        let mut has_open_brace = false;
        for (position, part) in parts.iter().enumerate() {
            match part {
                Part::Quoted(text) => word.push(text),
                Part::Bare(text) => {
                    has_open_brace |= text.contains('{');
                    if has_open_brace && (text.contains(',') || text.contains("..")) {
                        word.lose(false);
                    }
                    if position == 0 && text.starts_with("~/") || text == "~" && parts.len() == 1 {
                        word.push_value(scope.variable("HOME"), true);
                        word.push_unquoted(&text[1..]);
                    } else if position == 0 && text.starts_with('~') {
                        word.lose(true);
                    } else {
                        word.push_unquoted(text);
                    }
                }
                Part::Variable { name, is_quoted } => {
                    let splits_oddly = !is_quoted && scope.is_assigned("IFS");
                    word.push_value(scope.variable(name).filter(|_| !splits_oddly), *is_quoted);
                }
                Part::Unknown { is_quoted, .. } => word.lose(*is_quoted),
                Part::Process(_) => word.push("/dev/fd/63"),
            }
        }
        word
    }

    fn push(&mut self, text: &str) {
        if self.knowledge == Knowledge::Whole {
            self.text.push_str(text);
        }
    }

    fn push_unquoted(&mut self, text: &str) {
        // A URI has no way to hold these globs. In a URL they are as good as never globs.
        let is_url = || self.text.contains("://") || text.contains("://");
        if text.contains(['?', '[']) && !is_url() {
            self.lose(false);
        }
        self.is_glob |= text.contains('*');
        self.push(text);
    }

    fn push_value(&mut self, value: Option<Self>, is_quoted: bool) {
        let fits = |value: &Self| {
            let stays_one = !value.text.is_empty() && !value.text.contains([' ', '\t', '\n']);
            (is_quoted || stays_one) && (!value.is_home || self.text.is_empty())
        };
        match value.filter(fits) {
            Some(value) => {
                self.is_home |= value.is_home;
                if is_quoted { self.push(&value.text) } else { self.push_unquoted(&value.text) }
            }
            None => self.lose(is_quoted),
        }
    }

    fn lose(&mut self, is_one_word: bool) {
        let left = if is_one_word { Knowledge::Start } else { Knowledge::Nothing };
        self.knowledge = self.knowledge.max(left);
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The words of `a/{b,c}`. `None` for nested braces, ranges and text without braces.
pub fn expand_braces(text: &str) -> Option<Vec<String>> {
    if !text.contains('{') || text.len() > BRACE_BYTES_MAX {
        return None;
    }
    let mut pieces = text.split('{');
    let mut words = vec![pieces.next()?.to_owned()];
    for piece in pieces {
        let (choices, after) = piece.split_once('}')?;
        let count = choices.split(',').count();
        if count < 2 || words.len() * count > BRACE_WORDS_MAX {
            return None;
        }
        let grow = |word: &String| -> Vec<String> {
            choices.split(',').map(|choice| [word, choice, after].concat()).collect()
        };
        words = words.iter().flat_map(grow).collect();
    }
    Some(words)
}
