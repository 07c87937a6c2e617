//! The actions and findings that pass a filter, one at a time, at one size of the ledger.

use std::{collections::BTreeSet, ops::ControlFlow};

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    answers::{IncidentRow, Story, Subject},
    engine::{
        criteria::Criteria,
        page::{Answer, Page, Question, Reader},
        query::Query,
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding},
    model::record::Record,
    text::counted,
};

const FINDINGS_AT_ONCE: usize = 10_000;

pub struct Extract<'a> {
    reader: Reader<'a>,
    size: u64,
    pub(super) criteria: &'a Criteria,
}

/// An action in full: its story, as `why` tells it.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Exported<'a> {
    #[serde(flatten)]
    pub story: Story,
    /// The incidents about it or about its whole run, whenever they were opened.
    pub related_incidents: Vec<&'a IncidentRow>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub records: &'a [Record],
}

/// An export is whole or is not made.
fn whole<Row>(answer: Answer<Row>) -> Result<Answer<Row>, QueryError> {
    match answer.damage.first() {
        Some(damage) => Err(QueryError::Unreadable(damage.clone())),
        None => Ok(answer),
    }
}

impl<'a> Extract<'a> {
    pub fn new(reader: Reader<'a>, size: u64, criteria: &'a Criteria) -> Self {
        Self { reader, size, criteria }
    }

    pub(super) fn now(&self) -> i64 {
        self.reader.now
    }

    pub(super) fn view(&self) -> View<'a> {
        View::new(self.reader.snapshot, self.reader.agents).at(self.size)
    }

    fn pinned(&self, query: Query) -> Query {
        query.pinned(self.size, self.reader.now)
    }

    pub(super) fn ask<Row: Question>(&self, query: Query) -> Result<Answer<Row>, QueryError> {
        whole(Row::answer(self.reader, &self.pinned(query))?)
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
        let (checker, breaks) = (Checker::new(&page.view, page.now), Breaks::find(&page.view)?);
        let mut beside: HashMap<u64, Vec<usize>> = HashMap::default();
        for (nth, found) in breaks.0.iter().enumerate() {
            found.sides.iter().for_each(|side| beside.entry(side.index).or_default().push(nth));
        }
        let (mut count, mut outcome) = (0, Ok(()));
        page.filter.walk(&page.view, 0, |position, action| {
            let own = action.records.iter().filter_map(|record| beside.get(&record.index));
            let own: BTreeSet<&usize> = own.flatten().collect();
            let own = own.into_iter().map(|nth| breaks.0[*nth].finding.clone()).collect();
            let (mut notes, ids) = (Vec::new(), &action.reference);
            let story = Story::tell(&checker, &action, own, &mut notes)?;
            let mut exported =
                Exported { story, related_incidents: Vec::new(), notes, records: &action.records };
            for (subject, incident) in by_run.get(&(&ids.agent, &ids.run)).into_iter().flatten() {
                if subject.action.as_ref().is_none_or(|id| *id == ids.action) {
                    exported.related_incidents.push(incident);
                }
            }
            exported.related_incidents.dedup_by(|a, b| a.incident == b.incident);
            (count, outcome) = (count + 1, visit(position, &exported));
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
        let mut query = self.pinned(self.criteria.query());
        let mut count = 0;
        query.limit = Some(FINDINGS_AT_ONCE);
        while query.cursor.is_some() {
            let page = whole(Finding::answer(self.reader, &query)?)?;
            page.rows.iter().try_for_each(&mut visit)?;
            (count, query.cursor) = (count + page.rows.len() as u64, page.next);
        }
        Ok(count)
    }

    /// What no export of this ledger with this filter can show.
    pub fn notes(&self) -> Result<Vec<String>, QueryError> {
        let (view, mut notes) = (self.view(), Vec::new());
        if let breaks @ 1.. = Breaks::find(&view)?.0.len() {
            notes.push(format!(
                "the producers' streams have {}, so some records never reached the ledger or were sent twice in different forms; `deedbook findings` lists them",
                counted(breaks as u64, "break")
            ));
        }
        if self.criteria.asks_of_content() {
            notes.push("the filter reads content, so it misses actions whose content was erased, and resources that a command does not name plainly".into());
        }
        if !view.scope().is_empty() {
            notes.push(format!("the token reads only about `{}`", view.scope().join("`, `")));
        }
        Ok(notes)
    }
}
