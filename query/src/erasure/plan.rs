//! An erasure's preview, with the records that would carry it out.

use deedbook_proto::{
    BATCH_RECORDS_MAX,
    v1::{self, Details, Header},
};
use prost::Message;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Needle,
    select::{Selection, acts_for},
    verdicts,
};
use crate::{
    answers::erasures::RunId,
    engine::{
        page::{Page, Reader},
        query::Query,
    },
    error::QueryError,
    model::governance::hold_covers,
};

/// With its last item, which a finding's 1,000 indexes bound, a body still fits a header.
const BODY_BYTES: usize = 8 << 10;
const INDEXES_LISTED: usize = 1000;

/// What to erase. It has no `Debug`, so that no log can repeat a text or a name.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Selector {
    Records(Vec<u64>),
    /// By its name, or its number from 1.
    Attachment {
        record: u64,
        name: String,
    },
    /// Without an agent, each agent's run of that id.
    Run {
        agent: Option<String>,
        run: String,
    },
    /// The runs that act for this person.
    Person(String),
    /// Each part that holds this text.
    Text(String),
    /// All that is older than the maximum retention.
    Expired,
    /// For finishing earlier erasures.
    Nothing,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    pub selector: Selector,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunShare {
    #[serde(flatten)]
    pub id: RunId,
    pub records: u64,
}

/// It holds no content, and leaves out what a hold covers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ErasurePlan {
    pub records: u64,
    pub parts: u64,
    /// Of the first 1,000 records.
    pub indexes: Vec<u64>,
    pub runs: Vec<RunShare>,
    /// How many of the records are within the minimum retention.
    pub young: u64,
    pub minimum_days: u32,
    /// How many more records match, but are under one of `holds`.
    pub held: u64,
    pub holds: Vec<String>,
    /// How many records have the text where it cannot be erased.
    pub permanent: u64,
    /// How many findings rest on the content, and would be kept without their particulars.
    pub kept_findings: u64,
    /// How many writes that were set aside after a crash would be deleted too.
    pub torn_writes: u64,
    /// Another round must follow.
    pub is_partial: bool,
    pub notes: Vec<String>,
    pub damage: Vec<String>,
    /// The `Erasure` messages to sign in one batch, in hexadecimal.
    bodies: Vec<String>,
    /// These two judge copies outside the ledger: every erased run, and every hold.
    erased_runs: Vec<RunId>,
    held_runs: Vec<RunId>,
}

impl RunId {
    pub fn of(header: &Header) -> Self {
        Self { agent: header.agent.clone(), run: header.run.clone() }
    }
}

impl Selector {
    /// All that the erasure record says of it.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Records(_) => "record",
            Self::Attachment { .. } => "attachment",
            Self::Run { .. } => "run",
            Self::Person(_) => "person",
            Self::Text(_) => "text",
            Self::Expired => "retention",
            Self::Nothing => "",
        }
    }

    /// Whether these are the details of a run that acts for the selected person.
    pub fn is_of_person(&self, details: &Details) -> bool {
        matches!(self, Self::Person(name) if acts_for(details, name))
    }

    /// Whether `words` repeat the text or the name that is to be erased.
    pub fn is_repeated_in(&self, words: &str) -> bool {
        let (Self::Person(text) | Self::Text(text)) = self else { return false };
        match Needle::new(text.trim()) {
            Ok(needle) => needle.is_in(words.as_bytes()),
            Err(_) => words.split_whitespace().any(|word| word.eq_ignore_ascii_case(text.trim())),
        }
    }
}

/// Cuts an erasure into bodies that each fit a header.
fn split(whole: v1::Erasure, selector: &str) -> Vec<v1::Erasure> {
    let (mut bodies, mut used) = (Vec::<v1::Erasure>::new(), usize::MAX);
    let mut put = |bytes: usize, add: &mut dyn FnMut(&mut v1::Erasure)| {
        // A tag and a length go before each item.
        used = used.saturating_add(bytes + 3);
        if used > BODY_BYTES {
            used = bytes + 3;
            bodies.push(v1::Erasure { selector: selector.into(), ..Default::default() });
        }
        bodies.last_mut().into_iter().for_each(add);
    };
    for it in whole.findings {
        put(it.encoded_len(), &mut |body| body.findings.push(it.clone()));
    }
    for it in whole.unfounded {
        put(it.encoded_len(), &mut |body| body.unfounded.push(it.clone()));
    }
    for it in whole.runs {
        put(it.encoded_len(), &mut |body| body.runs.push(it.clone()));
    }
    for it in whole.parts {
        put(it.encoded_len(), &mut |body| body.parts.push(it.clone()));
    }
    bodies
}

impl ErasurePlan {
    pub fn make(reader: Reader, selector: &Selector) -> Result<Self, QueryError> {
        let page = Page::open(reader, &Query::default())?;
        page.require_all_agents()?;
        let (view, governance) = (&page.view, page.view.governance());
        let mut selection = Selection::of(view, selector, page.now)?;
        verdicts::preserve(view, &mut selection, page.now)?;
        let Selection { plan, erasure, records_by_run, holds, .. } = selection;

        let needle = match selector {
            Selector::Text(text) => Needle::new(text).ok(),
            _ => None,
        };
        let shown = |id: String| needle.as_ref().map_or(id.clone(), |it| it.masking(&id));
        let share = |(RunId { agent, run }, records)| RunShare {
            id: RunId { agent: shown(agent), run: shown(run) },
            records,
        };
        let id = |agent: &String, run: &String| RunId { agent: agent.clone(), run: run.clone() };
        let standing = governance.erasures().flat_map(|it| &it.body.runs).chain(&erasure.runs);
        let mut erased_runs: Vec<RunId> = standing.map(|it| id(&it.agent, &it.run)).collect();
        erased_runs.sort();
        let kept_findings = erasure.findings.len() as u64;
        let mut bodies = split(erasure, selector.word());
        // A torn write may hold the only copy, and even an erasure that names nothing deletes it.
        let is_search = matches!(selector, Selector::Text(_) | Selector::Person(_));
        if is_search && bodies.is_empty() && governance.torn_writes() > 0 {
            bodies.push(v1::Erasure { selector: selector.word().into(), ..Default::default() });
        }
        if bodies.len() > BATCH_RECORDS_MAX {
            return Err(QueryError::BadQuery(format!(
                "this erasure is past the limit of {BATCH_RECORDS_MAX} erasure records at once; erase run by run"
            )));
        }
        Ok(Self {
            runs: records_by_run.into_iter().map(share).collect(),
            minimum_days: governance.retention().minimum_days,
            holds: holds.into_iter().collect(),
            kept_findings,
            torn_writes: if bodies.is_empty() { 0 } else { governance.torn_writes() },
            damage: view.damage(),
            bodies: bodies.iter().map(|body| hex::encode(body.encode_to_vec())).collect(),
            erased_runs,
            held_runs: governance.holds().map(|it| id(&it.body.agent, &it.body.run)).collect(),
            ..plan
        })
    }

    pub(super) fn list(&mut self, index: u64) {
        self.indexes.extend((self.indexes.len() < INDEXES_LISTED).then_some(index));
    }

    /// Whether there is nothing to sign.
    pub fn is_empty(&self) -> bool {
        self.bodies.is_empty()
    }

    /// `None` if the plan was mangled on its way from a server.
    pub fn bodies(&self) -> Option<Vec<v1::Erasure>> {
        self.bodies
            .iter()
            .map(|body| v1::Erasure::decode(&hex::decode(body).ok()?[..]).ok())
            .collect()
    }

    /// Whether a run is erased whole, by this erasure or an earlier one.
    pub fn erases_run(&self, id: &RunId) -> bool {
        self.erased_runs.binary_search(id).is_ok()
    }

    pub fn is_held(&self, id: &RunId) -> bool {
        self.held_runs.iter().cloned().any(|RunId { agent, run }| {
            hold_covers(&v1::Hold { agent, run, ..Default::default() }, &id.agent, &id.run)
        })
    }
}
