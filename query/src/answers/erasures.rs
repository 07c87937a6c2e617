//! `erasures`, `holds` and `retention`.

use deedbook_proto::v1;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        age::overdue,
        page::{Answer, Page, Question},
        parameters::Parameters,
        query::Query,
    },
    error::QueryError,
    model::governance::Decided,
    text::non_empty,
    time,
};

/// One erasure record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ErasureRow {
    /// The record's index.
    pub index: u64,
    /// When the ledger stored it.
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    /// The reason that its signer gave.
    pub reason: Option<String>,
    /// `record`, `attachment`, `run`, `person`, `text` or `retention`.
    pub selector: Option<String>,
    /// The runs that it erases whole.
    pub runs: Vec<RunId>,
    /// The first and last index of each range of records that it names besides.
    pub records: Vec<[u64; 2]>,
    /// Of how many parts it left a masked copy.
    #[serde(default)]
    pub masked: u64,
    /// How many findings it kept, without their particulars.
    pub kept_findings: u64,
    /// False while the content is hidden but still in the ledger's files. Null for an export.
    pub finished: Option<bool>,
}

/// A hold in force, which keeps content from being erased.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HoldRow {
    /// The name under which it was placed.
    pub name: String,
    /// The agent that it covers, or null for all.
    pub agent: Option<String>,
    /// The run that it covers, or null for all.
    pub run: Option<String>,
    /// The record's index.
    pub index: u64,
    /// When the ledger stored it.
    pub time: Timestamp,
    /// The name of the key that signed it.
    pub signer: String,
    /// The reason that its signer gave.
    pub reason: Option<String>,
}

/// How long content is kept. The fields of the record that set it are null for the default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RetentionRow {
    /// For how many days content is erased only with a reason.
    pub minimum_days: u32,
    /// After how many days content is due to be erased, if ever.
    pub maximum_days: Option<u32>,
    /// The record's index.
    pub index: Option<u64>,
    /// When the ledger stored it.
    pub time: Option<Timestamp>,
    /// The name of the key that signed it.
    pub signer: Option<String>,
    /// The reason that its signer gave.
    pub reason: Option<String>,
    /// How many records have content that is past the maximum, and is due for erasure.
    #[serde(default)]
    pub overdue: u64,
    /// How many more are past the maximum, and are kept by a hold.
    #[serde(default)]
    pub overdue_held: u64,
}

/// Names a run. Two agents may use the same run id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RunId {
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
}

impl Question for ErasureRow {
    const NAME: &'static str = "erasures";
    const SUMMARY: &'static str = "What was erased, when and why";
    const PARAMETERS: Parameters = Parameters::PAGING;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let view = &page.view;
        let purged = page.reader.snapshot.purged_size()?;
        let all = view.governance().erasures().filter(|it| it.index < view.size());
        let (some, next) = page.slice(all.collect());
        let row = |Decided { index, time, body }: &Decided<v1::Erasure>| {
            let (signer, reason) = view.decided_by(*index)?;
            let runs = body.runs.iter().cloned();
            Ok(Self {
                index: *index,
                time: time::timestamp(*time),
                signer,
                reason,
                selector: non_empty(&body.selector),
                runs: runs.map(|v1::ErasedRun { agent, run, .. }| RunId { agent, run }).collect(),
                records: body.parts.iter().map(|it| [it.index, it.index + it.following]).collect(),
                masked: body.masks.len() as u64,
                kept_findings: body.findings.len() as u64,
                finished: purged.map(|size| *index < size),
            })
        };
        let rows = some.into_iter().map(row).collect::<Result<_, QueryError>>()?;
        Ok(page.finish(rows, next))
    }
}

impl Question for HoldRow {
    const NAME: &'static str = "holds";
    const SUMMARY: &'static str = "The holds in force";
    const PARAMETERS: Parameters = Parameters::PAGING;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let view = &page.view;
        let mut rows = Vec::new();
        for hold in view.governance().holds().filter(|hold| hold.index < view.size()) {
            let (signer, reason) = view.decided_by(hold.index)?;
            rows.push(Self {
                name: hold.body.name.clone(),
                agent: non_empty(&hold.body.agent),
                run: non_empty(&hold.body.run),
                index: hold.index,
                time: time::timestamp(hold.time),
                signer,
                reason,
            });
        }
        Ok(page.finish_all(rows))
    }
}

impl Question for RetentionRow {
    const NAME: &'static str = "retention";
    const SUMMARY: &'static str = "How long content is kept";
    const PARAMETERS: Parameters = Parameters::PAGING;
    const IS_LONG: bool = true;

    fn compute(page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_agents()?;
        let governance = page.view.governance();
        let set = governance.retention_set();
        let days = governance.retention();
        let (signer, reason) = match set {
            Some(set) => {
                let (signer, reason) = page.view.decided_by(set.index)?;
                (Some(signer), reason)
            }
            None => (None, None),
        };
        let overdue = overdue(&page.view, page.now)?;
        let row = Self {
            overdue: overdue.due,
            overdue_held: overdue.held,
            minimum_days: days.minimum_days,
            maximum_days: days.maximum_days,
            index: set.map(|set| set.index),
            time: set.map(|set| time::timestamp(set.time)),
            signer,
            reason,
        };
        Ok(page.finish(vec![row], None))
    }
}
