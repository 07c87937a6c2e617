//! The actions and findings of an export's population, one at a time.

use std::{collections::BTreeSet, ops::ControlFlow};

use foldhash::HashMap;
use serde::Serialize;

use super::{population::Population, selection::digest};
use crate::{
    answers::{IncidentRow, Story, Subject},
    engine::{
        action::Action,
        completeness::Completeness,
        echoes::Echoes,
        filter::Filter,
        hidden,
        page::{Answer, Cursor, Question},
        pager::Pager,
        query::Query,
        unrecorded::{self, Cuts},
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding},
    model::{action::ActionRef, record::Record},
    text::counted,
};

/// Reads the actions and findings of one export.
pub struct Extract<'a> {
    pub(super) population: &'a Population<'a>,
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
    /// Prepares to read the actions of a population.
    pub fn new(population: &'a Population<'a>) -> Self {
        Self { population }
    }

    pub(super) fn now(&self) -> i64 {
        self.population.reader.now
    }

    /// Makes a query be about the ledger at the export's size and time.
    fn pinned(&self, query: Query) -> Query {
        let cursor = Cursor::first(self.population.view().size(), self.now());
        Query { cursor: Some(cursor.to_string()), ..query }
    }

    /// Asks with those parts of `query` that the question takes. Level changes, for one, have no
    /// resource.
    pub(super) fn ask<Row: Question>(&self, query: Query) -> Result<Answer<Row>, QueryError> {
        let query = self.pinned(Row::PARAMETERS.keep_in(query));
        conclusive(Row::answer(self.population.reader, &query)?)
    }

    /// Visits each action, with the index of its first record. Returns their count.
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
        let view = self.population.view();
        let checker = Checker::new(&view, self.now());
        let breaks = Breaks::find(&view)?;
        let mut beside: HashMap<u64, Vec<usize>> = HashMap::default();
        for (nth, found) in breaks.0.iter().enumerate() {
            for side in found.sides.iter() {
                beside.entry(side.index).or_default().push(nth);
            }
        }
        let echoes = Echoes::new(&view);
        let mut count = 0;
        let mut outcome = Ok(());
        self.population.first_records(&view, |first| {
            let mut action = Action::load(&view, ActionRef::of(&first.header))?;
            action.links = echoes.links(&action)?;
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
            outcome = visit(first.index, &exported);
            Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        outcome?;
        match view.damage().into_iter().next() {
            Some(damage) => Err(QueryError::Unreadable(damage).into()),
            None => Ok(count),
        }
    }

    /// Visits the findings of the actions, and of the runs and streams around them. Returns their
    /// count.
    pub fn findings<E: From<QueryError>>(
        &self,
        mut visit: impl FnMut(&Finding) -> Result<(), E>,
    ) -> Result<u64, E> {
        let view = self.population.view();
        let query = self.pinned(self.population.widened.query());
        let ask = |query: &Query| conclusive(Finding::answer(self.population.reader, query)?);
        let mut pager = Pager::new(&query, ask);
        let mut count = 0;
        while let Some(findings) = pager.next_page()? {
            for finding in &findings {
                if self.is_selected(&view, finding)? {
                    visit(finding)?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }

    fn is_selected(&self, view: &View, finding: &Finding) -> Result<bool, QueryError> {
        let selection = &self.population.selection;
        if let Some(action) = &finding.action {
            return Ok(selection.has_action(digest(&finding.agent, &finding.run, action)));
        }
        for index in &finding.records {
            let record = view.record(*index)?;
            if record.is_some_and(|record| selection.holds(&record) || selection.passes(&record)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// An export has a row for each party's record of a call, as each has its own proof.
    fn notes_on_echoes(&self, view: &View) -> Result<Vec<String>, QueryError> {
        let echoes = Echoes::new(view);
        let is_selected = |it: &ActionRef| {
            self.population.selection.has_action(digest(&it.agent, &it.run, &it.action))
        };
        let mut pairs = echoes.among(&Filter::new(&self.population.criteria().query(), 0)?)?;
        pairs.retain(|echo, original| is_selected(echo) && is_selected(original));
        let mut notes = Vec::from_iter(echoes.gap().map(|gap| gap.message));
        if let Some((echo, original)) = pairs.first_key_value() {
            notes.push(format!(
                "the actions include {} of others, which are no further calls, such as `{echo}` of `{original}`; each has `echo_of`",
                if pairs.len() == 1 { "an echo".into() } else { format!("{} echoes", pairs.len()) }
            ));
        }
        Ok(notes)
    }

    /// Says what the filter left out, and what no export with this filter can show.
    pub fn notes(&self) -> Result<Vec<String>, QueryError> {
        let view = self.population.view();
        let mut notes = self.population.census().notes();
        if let breaks @ 1.. = Breaks::find(&view)?.0.len() {
            notes.push(format!(
                "the producers' streams have {}, so some records never reached the ledger or were sent twice in different forms; `deedbook findings` lists them",
                counted(breaks as u64, "break")
            ));
        }
        let criteria = self.population.criteria();
        let subject =
            unrecorded::Subject { agent: criteria.agent.as_deref(), run: criteria.run.as_deref() };
        notes.extend(subject.gaps(&view, Cuts::OfAnyText)?.into_iter().map(|gap| gap.message));
        notes.extend(self.notes_on_echoes(&view)?);
        if criteria.asks_of_content() {
            notes.push("the filter reads content, so it misses resources that a command does not name plainly".into());
            let filter = Filter::new(&criteria.query(), 0)?;
            notes.extend(hidden::from_filter(&view, &filter)?.map(|gap| gap.message));
        }
        if let Some(agents) = view.scope().agents() {
            notes.push(format!("the token reads only about `{}`", agents.join("`, `")));
        }
        if view.scope().person().is_some() {
            notes.push("the token reads only one person's runs".into());
        }
        Ok(notes)
    }
}
