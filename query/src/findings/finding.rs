//! A finding, and what an erasure keeps of it.

use deedbook_proto::{Word, v1};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    model::{
        action::ActionRef,
        code::{Code, Severity},
        record::Record,
        step::Difference,
    },
    text::non_empty,
    time,
};

/// Something that is wrong with an action or a stream, by a check that anyone can repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// Which check it failed.
    pub code: Code,
    /// How grave it is.
    pub severity: Severity,
    /// One sentence, the same for every finding of this code.
    pub message: String,
    /// The particulars, unless they were erased.
    pub detail: Option<String>,
    /// For `plan-mismatch`, how the command differs from the nearest step.
    pub differences: Vec<Difference>,
    /// The records leave room for an innocent reading.
    pub uncertain: bool,
    /// The agent that it is about.
    pub agent: String,
    /// The run that it is about.
    pub run: String,
    /// None for a finding about a stream or a whole run.
    pub action: Option<String>,
    /// The action, written `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The index of the record that it is chiefly about.
    pub index: u64,
    /// When that record was made.
    pub time: Timestamp,
    /// The indexes of the records that show it.
    pub records: Vec<u64>,
}

impl Finding {
    /// Whether this finding of an echo tells of harm that one of its original's does too. A broken
    /// rule is no repeat, as the two may be judged by different rules.
    pub(crate) fn repeats_harm(&self, of_original: &[Self]) -> bool {
        let is_same = |other: &Self| other.code == self.code && other.severity >= self.severity;
        self.code.is_harm() && of_original.iter().any(is_same)
    }

    pub(super) fn new(code: Code, about: &Record) -> Self {
        let (severity, message) = code.usual();
        let header = &about.header;
        let is_of_stream = matches!(code, Code::StreamGap | Code::StreamFork);
        let action = non_empty(&header.action).filter(|_| !is_of_stream);
        Self {
            code,
            severity,
            message: message.to_owned(),
            detail: None,
            differences: Vec::new(),
            uncertain: false,
            agent: header.agent.clone(),
            run: header.run.clone(),
            reference: action.as_ref().map(|_| ActionRef::of(header).to_string()),
            action,
            index: about.index,
            time: time::timestamp(about.time()),
            records: vec![about.index],
        }
    }

    pub(super) fn citing(mut self, indexes: impl IntoIterator<Item = u64>) -> Self {
        self.records.extend(indexes);
        self.records.sort_unstable();
        self.records.dedup();
        self
    }

    pub(super) fn saying(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(crate::text::shorten(detail.into())), ..self }
    }

    pub(super) fn uncertain(self) -> Self {
        Self { uncertain: true, ..self }
    }

    pub(super) fn uncertain_if(self, is_so: bool) -> Self {
        Self { uncertain: self.uncertain || is_so, ..self }
    }

    pub(super) fn at_most(self, severity: Severity) -> Self {
        Self { severity: self.severity.min(severity), ..self }
    }

    /// What an erasure record keeps of it. That holds no content.
    pub(crate) fn to_kept(&self) -> v1::KeptFinding {
        // So that any finding fits a header.
        const INDEXES_MAX: usize = 1000;
        v1::KeptFinding {
            code: self.code.word().to_owned(),
            indexes: self.records.iter().copied().take(INDEXES_MAX).collect(),
            about: self.index,
            severity: self.severity as u32,
            uncertain: self.uncertain,
        }
    }

    pub(super) fn from_kept(kept: &v1::KeptFinding, about: &Record) -> Option<Self> {
        let mut severities = Severity::WORDS.iter().map(|(severity, _)| *severity);
        let severity = severities.find(|severity| *severity as u32 == kept.severity);
        let finding = Self::new(Code::from_word(&kept.code)?, about)
            .citing(kept.indexes.iter().copied())
            .uncertain_if(kept.uncertain);
        Some(Self { severity: severity.unwrap_or(finding.severity), ..finding })
    }
}
