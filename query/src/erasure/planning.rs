//! Making a plan: selecting content, keeping its findings, and cutting the erasure into records.

use deedbook_proto::{BATCH_RECORDS_MAX, v1};
use prost::Message;

use super::{
    plan::{ErasurePlan, RunShare, Selector},
    selection::{Masked, Selection},
    torn::TornWrite,
    verdicts,
};
use crate::{
    answers::erasures::RunId,
    engine::{
        page::{Page, Reader},
        query::Query,
    },
    error::QueryError,
};

/// With its last item, which a finding's 1,000 indexes bound, a body still fits a header.
const BODY_BYTES: usize = 8 << 10;
/// The ledger copies the parts that one body masks within one commit.
const MASKED_BYTES: usize = 16 << 20;

/// An erasure, cut into bodies that each fit a header.
struct Bodies {
    selector: &'static str,
    all: Vec<v1::Erasure>,
    /// The size of the last body, and of the parts that it masks.
    used: usize,
    masked: usize,
}

impl Bodies {
    /// The body that takes an item of this size, which masks a part of `masked` bytes or none.
    fn with_room(&mut self, bytes: usize, masked: usize) -> &mut v1::Erasure {
        // A tag and a length go before each item.
        let bytes = bytes + 3;
        self.used += bytes;
        self.masked += masked;
        if self.all.is_empty() || self.used > BODY_BYTES || self.masked > MASKED_BYTES {
            self.used = bytes;
            self.masked = masked;
            self.all.push(v1::Erasure { selector: self.selector.into(), ..Default::default() });
        }
        let last = self.all.len() - 1;
        &mut self.all[last]
    }

    /// The masks come last, so that the findings are on record before any content goes.
    fn cut(whole: v1::Erasure, masked: Vec<Masked>, selector: &Selector) -> Vec<v1::Erasure> {
        let mut bodies = Self { selector: selector.word(), all: Vec::new(), used: 0, masked: 0 };
        for it in whole.findings {
            bodies.with_room(it.encoded_len(), 0).findings.push(it);
        }
        for it in whole.unfounded {
            bodies.with_room(it.encoded_len(), 0).unfounded.push(it);
        }
        for it in whole.runs {
            bodies.with_room(it.encoded_len(), 0).runs.push(it);
        }
        for it in whole.parts {
            bodies.with_room(it.encoded_len(), 0).parts.push(it);
        }
        for it in whole.torn_writes {
            bodies.with_room(it.encoded_len(), 0).torn_writes.push(it);
        }
        for it in masked {
            let named = it.named();
            let body = bodies.with_room(named.encoded_len() + 3 + it.mask.encoded_len(), it.bytes);
            body.parts.push(named);
            body.masks.push(it.mask);
        }
        bodies.all
    }
}

impl ErasurePlan {
    /// Works out what erasing `selector` would take. It changes nothing.
    pub fn make(reader: Reader, selector: &Selector) -> Result<Self, QueryError> {
        let page = Page::open(reader, &Query::default())?;
        page.require_all_agents()?;
        let view = &page.view;
        let governance = page.view.governance();
        let torn_writes = TornWrite::all(view, reader.snapshot.torn_writes()?)?;
        let mut selection = Selection::new(view, torn_writes, page.now)?;
        let needle = selector.needle()?;
        selection.select(selector, needle.as_ref())?;
        verdicts::preserve(view, &mut selection, page.now)?;
        let Selection { mut plan, erasure, masked, records_by_run, holds, .. } = selection;

        let shown = |id: String| needle.as_ref().map_or(id.clone(), |it| it.masking(&id));
        let share = |(RunId { agent, run }, records)| RunShare {
            id: RunId { agent: shown(agent), run: shown(run) },
            records,
        };
        let held_run = |hold: &v1::Hold| RunId { agent: hold.agent.clone(), run: hold.run.clone() };
        plan.erased_runs.sort();
        plan.indexes.sort_unstable();
        plan.kept_findings = erasure.findings.len() as u64;
        plan.torn_writes = erasure.torn_writes.len() as u64;
        plan.masked = masked.len() as u64;
        let bodies = Bodies::cut(erasure, masked, selector);
        if bodies.iter().filter(|body| body.masks.is_empty()).count() >= BATCH_RECORDS_MAX {
            return Err(QueryError::BadQuery(format!(
                "this erasure is past the limit of {BATCH_RECORDS_MAX} erasure records at once; erase run by run"
            )));
        }
        Ok(Self {
            runs: records_by_run.into_iter().map(share).collect(),
            minimum_days: governance.retention().minimum_days,
            holds: holds.into_iter().collect(),
            damage: view.damage(),
            bodies: bodies.iter().map(|body| hex::encode(body.encode_to_vec())).collect(),
            held_runs: governance.holds().map(|hold| held_run(&hold.body)).collect(),
            ..plan
        })
    }
}
