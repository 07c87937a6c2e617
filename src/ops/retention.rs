//! How long content is kept.

use deedbook_proto::v1::{Retention, governance::Body};
use deedbook_query::{
    Query,
    erasure::{RetentionRow, Selector},
};
use serde::Serialize;

use super::{
    erasure::{self, OnHold},
    operator::{Author, Operator},
};
use crate::{Error, Result};

/// What becomes of the maximum retention.
#[derive(Clone, Copy, Debug)]
pub enum Maximum {
    /// It stays as it is.
    Unchanged,
    /// Content that is older than this is due for erasure.
    Days(u32),
    /// There is none any more.
    Removed,
}

/// The retention that is now in force.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RetentionSet {
    /// The record that sets it.
    pub index: u64,
    /// Younger content is erased only with a stated reason.
    pub minimum_days: u32,
    /// Older content is due for erasure.
    pub maximum_days: Option<u32>,
}

fn in_force(operator: &Operator) -> Result<RetentionRow> {
    let mut rows = operator.rows::<RetentionRow>(&Query::default())?;
    rows.pop().ok_or_else(|| Error::unavailable("the answer has no row"))
}

/// Changes the minimum, the maximum or both. This erases nothing.
pub fn set(
    operator: &Operator,
    author: Author,
    minimum_days: Option<u32>,
    maximum: Maximum,
) -> Result<RetentionSet> {
    let old = in_force(operator)?;
    let minimum_days = minimum_days.unwrap_or(old.minimum_days);
    let maximum_days = match maximum {
        Maximum::Unchanged => old.maximum_days,
        Maximum::Days(days) => Some(days),
        Maximum::Removed => None,
    };
    let index =
        operator.govern(author, Body::Retention(Retention { minimum_days, maximum_days }))?;
    Ok(RetentionSet { index, minimum_days, maximum_days })
}

/// The erasure of all content that is past the maximum and under no hold.
pub fn expiry(operator: &Operator, reason: &str) -> Result<erasure::Request> {
    let reason = match in_force(operator)?.maximum_days {
        Some(days) if reason.trim().is_empty() => {
            format!("past the maximum retention of {days} days")
        }
        _ => reason.to_owned(),
    };
    Ok(erasure::Request { selector: Selector::Expired, reason, on_hold: OnHold::Skip })
}
