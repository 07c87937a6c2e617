//! Words after expansion.

use std::rc::Rc;

const BRACE_WORDS_MAX: usize = 64;
const BRACE_BYTES_MAX: usize = 1 << 10;
/// Stands for what is not known of a script. To the shell that gets it, it is an unset variable.
pub const UNKNOWN_PART: &str = "${_unknown}";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// All of the word, or as much of its start as is known.
    pub text: String,
    pub knowledge: Knowledge,
    /// A leading `~` is the home directory, and no file of that name.
    pub is_home: bool,
    /// A `*`, `?` or `[` in it is a glob.
    pub is_glob: bool,
    /// It is one of the names that its glob matches, as the variable of a `for` is.
    pub is_match: bool,
    /// It starts with a path that `mktemp` made.
    pub is_temporary: bool,
    /// What a word that is not known would be if the variables in it were empty.
    pub if_empty: Option<Rc<Word>>,
    /// Several words that are not all known, with [`UNKNOWN_PART`] for each gap.
    pub with_gaps: Option<Rc<str>>,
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

    pub fn glob(text: impl Into<String>) -> Self {
        Self { is_glob: true, ..Self::literal(text) }
    }

    /// The value of a variable or a substitution that may well be empty.
    pub fn unknown_or_empty() -> Self {
        Self { if_empty: Some(Rc::default()), ..Self::unknown() }
    }

    pub fn known(&self) -> Option<&str> {
        (self.knowledge == Knowledge::Whole).then_some(&self.text)
    }

    /// The word as a script for another shell, so that a gap in it hides none of its commands.
    pub fn as_script(&self) -> Option<&str> {
        self.known().or(self.with_gaps.as_deref())
    }

    pub fn is(&self, text: &str) -> bool {
        self.known() == Some(text)
    }

    /// What follows the first `bytes` bytes.
    pub fn after(&self, bytes: usize) -> Self {
        let (before, text) = self.text.split_at_checked(bytes).unwrap_or_default();
        Self {
            text: text.into(),
            knowledge: self.knowledge,
            is_glob: self.is_glob,
            is_home: text.starts_with("~/") && leads_to_path(before),
            ..Self::default()
        }
    }

    /// The name and value of `NAME=value`.
    pub fn as_assignment(&self) -> Option<(&str, Self)> {
        let (name, value) = self.text.split_once('=').filter(|(name, _)| is_name(name))?;
        // Whether a `~` or `*` here is special depends on quotes that are gone by now.
        let is_plain = !value.starts_with('~') && !value.contains('*');
        Some((name, if is_plain { self.after(name.len() + 1) } else { Self::unknown() }))
    }
}

/// Whether a path follows this start of a word, as it does curl's `file=@` and `--post-file=`.
pub fn leads_to_path(start: &str) -> bool {
    start == "@" || start.ends_with("=@") || (start.starts_with("--") && start.ends_with('='))
}

/// Whether `word` is one of the space-separated words of `list`.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Whether `word` fits a pattern, which may start or end with a `*`.
pub fn fits(word: &str, pattern: &str) -> bool {
    match (pattern.strip_suffix('*'), pattern.strip_prefix('*')) {
        (Some(start), _) => word.starts_with(start),
        (None, Some(end)) => word.ends_with(end),
        (None, None) => word == pattern,
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether it names one of the arguments `$0` to `$9`.
pub fn is_positional(name: &str) -> bool {
    matches!(name.as_bytes(), [b'0'..=b'9'])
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
