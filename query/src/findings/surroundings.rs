//! What a rule asks of a command's sandbox, snapshot, credential and input.

use bytes::Bytes;
use deedbook_proto::v1::{CommandDetails, Role};

use super::Case;
use crate::{
    error::QueryError,
    model::{code::Code, enforcement::Objection, order::precedes, policy::Rule, record::Record},
};

/// A way in which a command's sandbox, snapshot or credential breaks a rule.
pub(crate) struct Shortfall {
    /// What it is called once the command has run.
    pub code: Code,
    /// What it is called before.
    pub objection: Objection,
    pub detail: String,
    pub record: Option<u64>,
    pub is_uncertain: bool,
}

impl Shortfall {
    fn new(code: Code, objection: Objection, detail: impl Into<String>) -> Self {
        Self { code, objection, detail: detail.into(), record: None, is_uncertain: false }
    }

    fn of_sandbox(detail: impl Into<String>) -> Self {
        Self::new(Code::Unsandboxed, Objection::Unsandboxed, detail)
    }
}

impl Case<'_> {
    /// Lists where a command, signed by a key with this role, falls short of a rule.
    pub fn shortfalls(
        &self,
        command: &CommandDetails,
        role: Role,
        rule: &Rule,
    ) -> Result<Vec<Shortfall>, QueryError> {
        let mut shortfalls =
            Vec::from_iter(self.sandbox_shortfall(&command.sandbox, role, rule)?);
        if rule.require_snapshot && command.snapshot.is_empty() {
            let detail = "the command names no snapshot";
            shortfalls.push(Shortfall::new(Code::NoSnapshot, Objection::NoSnapshot, detail));
        }
        if rule.require_own_credential
            && !command.credential.is_empty()
            && let Some(other) =
                self.checker.other_use(&self.action.reference, &command.credential)?
        {
            let detail = format!("the credential `{}`", command.credential);
            let shared =
                Shortfall::new(Code::CredentialShared, Objection::CredentialShared, detail);
            shortfalls.push(Shortfall { record: Some(other), ..shared });
        }
        Ok(shortfalls)
    }

    fn sandbox_shortfall(
        &self,
        sandbox: &str,
        role: Role,
        rule: &Rule,
    ) -> Result<Option<Shortfall>, QueryError> {
        let needs_sandbox = rule.require_sandbox || rule.require_separate_sandbox;
        if needs_sandbox && sandbox.is_empty() && role != Role::Sandbox {
            return Ok(Some(Shortfall::of_sandbox("the command names no sandbox")));
        }
        if !rule.require_separate_sandbox {
            return Ok(None);
        }
        Ok(match self.checker.loop_location(&self.action.reference)? {
            Some((index, place)) if place == sandbox => {
                let detail = format!("the agent's loop lives in `{sandbox}` too");
                Some(Shortfall { record: Some(index), ..Shortfall::of_sandbox(detail) })
            }
            Some(_) => None,
            None => {
                let detail = "the run does not say where its loop lives";
                Some(Shortfall { is_uncertain: true, ..Shortfall::of_sandbox(detail) })
            }
        })
    }

    /// Lists the untrusted input of the action itself, and that which its run took in before
    /// `command`. `context` is what a command that is yet to be recorded will cite.
    pub(super) fn taint(
        &self,
        command: Option<&Record>,
        context: &[Bytes],
    ) -> Result<Vec<u64>, QueryError> {
        let is_before = |read: &Record, command: &Record| {
            precedes(read, command) || (read.index < command.index && !precedes(command, read))
        };
        let of_run = self.checker.untrusted(&self.action.reference)?;
        let earlier = of_run.iter().filter(|read| command.is_none_or(|it| is_before(read, it)));
        // What was read after the command, such as its own output, did not lead to it.
        let own = self.action.records.iter().filter(|record| {
            record.is_untrusted_input() && command.is_none_or(|it| !precedes(it, record))
        });
        let mut taint: Vec<u64> = earlier.chain(own).map(|read| read.index).collect();
        let cited = self.action.records.iter().flat_map(|record| &record.header.context);
        for hash in cited.chain(context) {
            let read = self.view.unscoped().cited(hash)?;
            taint.extend(read.filter(Record::is_untrusted_input).map(|read| read.index));
        }
        Ok(taint)
    }
}
