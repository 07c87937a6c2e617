//! The gaps that were left when records were made: skipped input, guesses, and text that was cut.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::{
    canonical_id,
    v1::{Details, Header},
};
use unicode_normalization::UnicodeNormalization;

use crate::{
    engine::{
        completeness::{Cause, Gap},
        spending::Spending,
        view::View,
    },
    error::QueryError,
    model::{
        index::{SKIPPED_INPUT, Term},
        marks,
        record::Record,
        scan::Scan,
        touches::has_cut_command,
    },
};

/// A gap names at most this many runs.
const RUNS_NAMED: usize = 3;

/// Which cuts could change a question's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cuts {
    /// None, or the question reports those that it meets.
    None,
    /// Those of commands and of lists of resources.
    OfCommands,
    /// Those of any text, outputs too.
    OfAnyText,
}

/// The records that a question is about. Its other filters do not count, as what is missing has no
/// known class, time or resource.
pub(crate) struct Subject<'a> {
    pub agent: Option<&'a str>,
    pub run: Option<&'a str>,
}

/// Whether the ledger has as much of a run's transcript as a record that it holds a guess calls for.
fn is_guess_settled(view: &View, guess: &Record) -> Result<bool, QueryError> {
    let ids = &guess.header;
    let mut spending = Spending::default();
    let terms = [Term::run(&ids.run), Term::action("")];
    view.scan(Scan::terms(&terms), |record| {
        if record.header.run == ids.run && record.header.agent == ids.agent {
            spending.add(&record, view.grade(&record));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    match &ids.check[..] {
        marks::PAIRED_STREAM if spending.has_streams() => spending.covers_streams(view),
        marks::PAIRED_STREAM | marks::PAIRED_UNCOUNTED => Ok(spending.is_counted_after(guess)),
        _ => Ok(true),
    }
}

impl Subject<'_> {
    /// Finds what was left out of these records when they were made.
    pub fn gaps(&self, view: &View, cuts: Cuts) -> Result<Vec<Gap>, QueryError> {
        let mut gaps = Vec::from_iter(self.other_spelling(view)?);
        let is_skipped = |record: &Record| Ok(record.header.check == SKIPPED_INPUT);
        if let Some(runs) = self.runs_with(view, Term::skipped(), is_skipped)? {
            let message = format!(
                "some input of {runs} could not be recorded, so actions or their details may be \
                 missing; `timeline` shows what is left of it"
            );
            gaps.push(Gap::new(Cause::SkippedInput, message));
        }
        let is_in_doubt = |record: &Record| Ok(!is_guess_settled(view, record)?);
        if let Some(runs) = self.runs_with(view, Term::paired_stream(), is_in_doubt)? {
            let message = format!(
                "in {runs}, calls of a stream were paired by what they do, so two turns that begin \
                 alike may count as one; import the session's whole transcript to be sure"
            );
            gaps.push(Gap::new(Cause::Unchecked, message));
        }
        let (term, what) = match cuts {
            Cuts::None => return Ok(gaps),
            Cuts::OfCommands => (Term::cut_command(), "a command or a list of resources"),
            Cuts::OfAnyText => (Term::cut(), "a text"),
        };
        let matters = |details: &Details| match cuts {
            Cuts::OfCommands => has_cut_command(details),
            Cuts::None | Cuts::OfAnyText => !details.cuts.is_empty(),
        };
        let is_cut = |record: &Record| Ok(matters(&view.shown_details(record)?.0));
        if let Some(runs) = self.runs_with(view, term, is_cut)? {
            let message =
                format!("in {runs}, {what} was too long, and what was cut is not looked at");
            gaps.push(Gap::new(Cause::CutText, message));
        }
        Ok(gaps)
    }

    /// Says so if the agent also has records under its id in another Unicode form. The first release
    /// stored ids as they came.
    fn other_spelling(&self, view: &View) -> Result<Option<Gap>, QueryError> {
        let Some(agent) = self.agent else { return Ok(None) };
        let spellings = [canonical_id(agent).into_owned(), agent.nfd().collect()];
        for other in spellings.iter().filter(|other| *other != agent) {
            let is_its = |record: &Record| record.header.agent == *other;
            if !view.collect(Scan::terms(&[Term::agent(other)]), 1, is_its)?.is_empty() {
                let message = format!(
                    "this agent also has records under another spelling of its id, `{}`, which \
                     are left out; ask for that one too",
                    other.escape_default()
                );
                return Ok(Some(Gap::new(Cause::Unchecked, message)));
            }
        }
        Ok(None)
    }

    /// Names the first runs that have a wanted record, if any has. `term` finds those records.
    fn runs_with(
        &self,
        view: &View,
        term: Term,
        is_wanted: impl Fn(&Record) -> Result<bool, QueryError>,
    ) -> Result<Option<String>, QueryError> {
        let mut terms = vec![term];
        terms.extend(self.run.map(Term::run));
        terms.extend(self.agent.map(Term::agent));
        let mut runs = BTreeSet::new();
        view.scan(Scan::terms(&terms), |record| {
            let Header { agent, run, .. } = &record.header;
            let is_of_subject =
                self.agent.is_none_or(|it| it == agent) && self.run.is_none_or(|it| it == run);
            if is_of_subject && is_wanted(&record)? {
                runs.insert(format!("{agent}/{run}"));
            }
            Ok(if runs.len() > RUNS_NAMED {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        let more = if runs.len() > RUNS_NAMED { " and other runs" } else { "" };
        let named: Vec<String> = runs.into_iter().take(RUNS_NAMED).collect();
        Ok((!named.is_empty()).then(|| named.join(", ") + more))
    }
}
