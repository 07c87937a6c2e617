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
    /// A record has all of these.
    pub terms: &'a [Term],
    pub tags: Tags,
    /// A record touches this normal URI or something below it.
    pub within: Option<&'a str>,
    /// Bounds on [`Record::time`].
    pub time: Range<i64>,
    pub indexes: Range<u64>,
    pub newest_first: bool,
    /// Says of an index that the visitor has the record already, so that it need not be read.
    pub is_known: Option<&'a dyn Fn(u64) -> bool>,
}

impl<'a> Scan<'a> {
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
