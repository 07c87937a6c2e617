//! The actions and findings that pass a filter, one at a time, at one size of the ledger.

use std::{collections::BTreeSet, ops::ControlFlow};

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    answers::{IncidentRow, Story, Subject},
    engine::{
        completeness::Completeness,
        criteria::Criteria,
        page::{Answer, Cursor, Page, Question, Reader},
        pager::Pager,
        query::Query,
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding},
    model::{record::Record, scope::Scope},
    text::counted,
};

/// Reads the actions and findings of one export.
pub struct Extract<'a> {
    reader: Reader<'a>,
    size: u64,
    pub(super) criteria: &'a Criteria,
}

/// An action in full: its story, as `why` tells it.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Exported<'a> {
    /// The action's story.
    #[serde(flatten)]
    pub story: Story,
    /// The incidents about it or about its whole run, whenever they were opened.
    pub related_incidents: Vec<&'a IncidentRow>,
    /// What the story may be missing.
    pub notes: Vec<String>,
    /// The action's records, in ledger order.
    #[serde(skip)]
    pub records: &'a [Record],
}

/// Refuses an answer that is inconclusive, as an export has no place for doubt about its rows.
fn conclusive<Row>(answer: Answer<Row>) -> Result<Answer<Row>, QueryError> {
    match answer.completeness.gaps().iter().find(|gap| gap.inconclusive) {
        Some(gap) => Err(QueryError::Unreadable(gap.message.clone())),
        None => Ok(answer),
    }
}

impl<'a> Extract<'a> {
    /// Prepares to read what passes `criteria` among the first `size` records.
    pub fn new(reader: Reader<'a>, size: u64, criteria: &'a Criteria) -> Self {
        Self { reader, size, criteria }
    }

    pub(super) fn now(&self) -> i64 {
        self.reader.now
    }

    pub(super) fn view(&self) -> View<'a> {
        View::new(self.reader.snapshot, self.reader.scope).at(self.size)
    }

    fn pinned(&self, query: Query) -> Query {
        Query { cursor: Some(Cursor::first(self.size, self.reader.now).to_string()), ..query }
    }

    /// Asks with those parts of `query` that the question takes. Level changes, for one, have no
    /// resource.
    pub(super) fn ask<Row: Question>(&self, query: Query) -> Result<Answer<Row>, QueryError> {
        let query = self.pinned(Row::PARAMETERS.keep_in(query));
        conclusive(Row::answer(self.reader, &query)?)
    }

    /// Visits the rows that `actions` lists, each with an index that only grows. Returns their count.
    pub fn actions<E: From<QueryError>>(
        &self,
        mut visit: impl FnMut(u64, &Exported) -> Result<(), E>,
    ) -> Result<u64, E> {
        let incidents = self.ask::<IncidentRow>(Query::default())?.rows;
        let mut by_run: HashMap<(&str, &str), Vec<(&Subject, &IncidentRow)>> = HashMap::default();
        for incident in &incidents {
            for subject in &incident.subjects {
                by_run.entry((&subject.agent, &subject.run)).or_default().push((subject, incident));
            }
        }
        let page = Page::open(self.reader, &self.pinned(self.criteria.query()))?;
        let checker = Checker::new(&page.view, page.now);
        let breaks = Breaks::find(&page.view)?;
        let mut beside: HashMap<u64, Vec<usize>> = HashMap::default();
        for (nth, found) in breaks.0.iter().enumerate() {
            for side in found.sides.iter() {
                beside.entry(side.index).or_default().push(nth);
            }
        }
        let mut count = 0;
        let mut outcome = Ok(());
        page.filter.walk(&page.view, 0, |position, action| {
            let own = action.records.iter().filter_map(|record| beside.get(&record.index));
            let own: BTreeSet<&usize> = own.flatten().collect();
            let own = own.into_iter().map(|nth| breaks.0[*nth].finding.clone()).collect();
            let ids = &action.reference;
            let mut completeness = Completeness::default();
            let story = Story::tell(&checker, &action, own, &mut completeness)?;
            let notes = completeness.notes();
            let mut exported =
                Exported { story, related_incidents: Vec::new(), notes, records: &action.records };
            for (subject, incident) in by_run.get(&(&ids.agent, &ids.run)).into_iter().flatten() {
                if subject.action.as_ref().is_none_or(|id| *id == ids.action) {
                    exported.related_incidents.push(incident);
                }
            }
            exported.related_incidents.dedup_by(|a, b| a.incident == b.incident);
            count += 1;
            outcome = visit(position, &exported);
            Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        outcome?;
        match page.view.damage().into_iter().next() {
            Some(damage) => Err(QueryError::Unreadable(damage).into()),
            None => Ok(count),
        }
    }

    /// Visits the rows that `findings` lists. Returns their count.
    pub fn findings<E: From<QueryError>>(
        &self,
        mut visit: impl FnMut(&Finding) -> Result<(), E>,
    ) -> Result<u64, E> {
        let query = self.pinned(self.criteria.query());
        let mut pager =
            Pager::new(&query, |query| conclusive(Finding::answer(self.reader, query)?));
        let mut count = 0;
        while let Some(findings) = pager.next_page()? {
            for finding in &findings {
                visit(finding)?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// What no export of this ledger with this filter can show.
    pub fn notes(&self) -> Result<Vec<String>, QueryError> {
        let view = self.view();
        let mut notes = Vec::new();
        if let breaks @ 1.. = Breaks::find(&view)?.0.len() {
            notes.push(format!(
                "the producers' streams have {}, so some records never reached the ledger or were sent twice in different forms; `deedbook findings` lists them",
                counted(breaks as u64, "break")
            ));
        }
        if self.criteria.asks_of_content() {
            notes.push("the filter reads content, so it misses actions whose content was erased, and resources that a command does not name plainly".into());
        }
        if let Scope::Agents(agents) = view.scope() {
            notes.push(format!("the token reads only about `{}`", agents.ids().join("`, `")));
        }
        Ok(notes)
    }
}
