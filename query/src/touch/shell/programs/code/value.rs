//! What is known of a value in Python or JavaScript.

use std::rc::Rc;

use crate::touch::shell::word::{Knowledge, Word};

const TEXT_BYTES_MAX: usize = 4 << 10;

#[derive(Clone, PartialEq, Eq)]
pub enum Value {
    Text(Word),
    /// A `pathlib.Path`.
    Path(Word),
    /// A module, or something in one, by its full name.
    Name(String),
    List(Rc<[Value]>),
    /// Any number of values like this one, as a glob gives.
    Each(Rc<Value>),
    /// An object literal.
    Fields(Rc<[(String, Value)]>),
    True,
    /// Plain data, or a file that is open already. Its methods touch nothing more.
    Data,
    Unknown,
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Word::literal(text))
    }

    /// The value as a path or an argument.
    pub fn word(&self) -> Word {
        match self {
            Self::Text(word) | Self::Path(word) => word.clone(),
            _ => Word::unknown(),
        }
    }

    pub fn is_data(&self) -> bool {
        // Looking no deeper bounds the work, however lists are nested.
        let is_flat = |value: &Self| matches!(value, Self::Text(_) | Self::True | Self::Data);
        match self {
            Self::List(items) => items.iter().all(is_flat),
            Self::Fields(fields) => fields.iter().all(|(_, value)| is_flat(value)),
            Self::Each(item) => is_flat(item),
            _ => is_flat(self),
        }
    }

    /// What is known of something that is made of these, in a way that is not followed.
    pub fn made_of<'a>(values: impl IntoIterator<Item = &'a Self>) -> Self {
        if values.into_iter().all(Self::is_data) { Self::Data } else { Self::Unknown }
    }

    /// The value as an item of a list. Lists in lists are not kept, so that no value is deep.
    pub fn as_item(&self) -> Self {
        match self {
            Self::List(_) | Self::Fields(_) | Self::Each(_) => Self::made_of([self]),
            _ => self.clone(),
        }
    }
}

/// `first` followed by `second`.
pub fn concatenate(first: &Word, second: &Word) -> Word {
    if first.is("") {
        return second.clone();
    }
    let is_known = first.known().is_some() && second.known().is_some() && !second.is_home;
    if !is_known || first.text.len() + second.text.len() > TEXT_BYTES_MAX {
        return Word { knowledge: Knowledge::Start, ..first.clone() };
    }
    let is_glob = first.is_glob || second.is_glob;
    Word { text: [&first.text[..], &second.text].concat(), is_glob, ..first.clone() }
}

/// Joins paths as Python does, where one that is absolute starts afresh.
pub fn join_paths(paths: impl IntoIterator<Item = Word>) -> Word {
    let join = |whole: Word, next: Word| {
        if next.text.starts_with('/') || next.is_home || whole.is("") {
            return next;
        }
        concatenate(&concatenate(&whole, &Word::literal("/")), &next)
    };
    paths.into_iter().reduce(join).unwrap_or_else(|| Word::literal("."))
}
