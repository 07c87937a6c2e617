//! A request for records, in terms of what a store indexes.

use std::ops::{ControlFlow, Range};

use crate::{
    error::QueryError,
    model::index::{Tags, Term},
};

/// Which records a scan must visit. It may visit others among `indexes` too.
#[derive(Clone)]
#[non_exhaustive]
pub struct Scan<'a> {
    /// A scan of every record that has all of `terms`.
    pub terms: &'a [Term],
    /// A record has one of these.
    pub tags: Tags,
    /// A record touches this normal URI or something below it.
    pub within: Option<&'a str>,
    /// Bounds on [`Record::time`].
    pub time: Range<i64>,
    /// Bounds on a record's index.
    pub indexes: Range<u64>,
    /// Whether to visit in descending order of index.
    pub newest_first: bool,
    /// Says of an index that the visitor has the record already, so that it need not be read.
    pub is_known: Option<&'a dyn Fn(u64) -> bool>,
}

impl<'a> Scan<'a> {
    /// A scan of every record that has all of `terms`.
    pub fn terms(terms: &'a [Term]) -> Self {
        Self {
            terms,
            tags: Tags::ALL,
            within: None,
            time: i64::MIN..i64::MAX,
            indexes: 0..u64::MAX,
            newest_first: false,
            is_known: None,
        }
    }
}

/// What a scan's visitor answers.
pub type Visit = Result<ControlFlow<()>, QueryError>;
