//! Checking a policy file, and setting it.

use std::path::{Path, PathBuf};

use deedbook_proto::{
    stream::Draft,
    v1::{self, governance::Body},
};
use deedbook_query::{POLICY_BYTES_MAX, Policy};
use deedbook_sdk::{input, redact::Redactor};
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::{Error, Result};

/// A policy for coding agents, to start from.
pub const STARTER: &str = include_str!("starter-policy.toml");

/// A policy file that parses.
pub struct PolicyFile {
    path: PathBuf,
    text: String,
    policy: Policy,
}

/// What a sound policy holds.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// Always true, as an unsound policy is an error.
    pub ok: bool,
    /// How many guards it has.
    pub guards: usize,
    /// How many rules it has.
    pub rules: usize,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<String>,
}

/// A policy that is now in force.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PolicySet {
    /// The record that sets it.
    pub index: u64,
    /// How many guards it has.
    pub guards: usize,
    /// How many rules it has.
    pub rules: usize,
}

impl PolicyFile {
    /// Reads and parses the file.
    pub fn read(path: &Path) -> Result<Self> {
        let text = input::read_text(path, POLICY_BYTES_MAX as u64)?;
        if text.trim().is_empty() {
            return Err(Error::invalid("the file is empty")
                .at(path.display())
                .then("to have no rules, write `rule = []`"));
        }
        let policy = Policy::parse(&text).map_err(|error| {
            Error::invalid(format!("{}, {error}", path.display()))
                .then("docs/policy.md lists the keys")
        })?;
        Ok(Self { path: path.to_owned(), text, policy })
    }

    /// The file's text.
    pub fn into_text(self) -> String {
        self.text
    }

    /// Says what the policy holds.
    pub fn check(&self) -> Checked {
        Checked {
            ok: true,
            guards: self.policy.guard_count(),
            rules: self.policy.rule_count(),
            warnings: self.policy.warnings(),
        }
    }
}

/// The record that sets a policy. The ledger refuses one that does not parse.
pub fn draft(toml: &str) -> Draft {
    let mut draft = Draft::governance(Body::Policy(v1::Policy {}), "");
    draft.details.body =
        Some(v1::details::Body::Policy(v1::PolicyDetails { toml: toml.to_owned() }));
    draft
}

/// Puts a policy in force. One that seems to hold a secret is refused, as it is never erased.
pub fn set(operator: &Operator, author: Author, file: &PolicyFile) -> Result<PolicySet> {
    let mut record = draft(&file.text);
    let mut redacted = record.clone();
    Redactor::of_process()?.draft(&mut redacted);
    if redacted != record {
        return Err(Error::invalid("the policy seems to hold a secret, and is never erased")
            .at(file.path.display()));
    }
    record.details.note = author.reason.to_owned();
    let index = operator.store(operator.key(author.key)?, [record])?;
    Ok(PolicySet { index, guards: file.policy.guard_count(), rules: file.policy.rule_count() })
}
