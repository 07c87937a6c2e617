//! Making a plan: selecting content, keeping its findings, and cutting the erasure into records.

use deedbook_proto::{BATCH_RECORDS_MAX, v1};
use prost::Message;

use super::{
    needle::Needle,
    plan::{ErasurePlan, RunShare, Selector},
    select::Selection,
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

/// Cuts an erasure into bodies that each fit a header.
fn split(whole: v1::Erasure, selector: &str) -> Vec<v1::Erasure> {
    let mut bodies = Vec::<v1::Erasure>::new();
    let mut used = usize::MAX;
    let mut put = |bytes: usize, add: &mut dyn FnMut(&mut v1::Erasure)| {
        // A tag and a length go before each item.
        used = used.saturating_add(bytes + 3);
        if used > BODY_BYTES {
            used = bytes + 3;
            bodies.push(v1::Erasure { selector: selector.into(), ..Default::default() });
        }
        if let Some(body) = bodies.last_mut() {
            add(body);
        }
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
    /// Works out what erasing `selector` would take. It changes nothing.
    pub fn make(reader: Reader, selector: &Selector) -> Result<Self, QueryError> {
        let page = Page::open(reader, &Query::default())?;
        page.require_all_agents()?;
        let view = &page.view;
        let governance = page.view.governance();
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
}
