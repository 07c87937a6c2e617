//! `findings`: all that is wrong among the chosen actions and their streams.

use std::ops::{ControlFlow, Range};

use deedbook_proto::v1::Kind;

use crate::{
    engine::{
        chronology::Moment,
        completeness::Cause,
        filter::Filter,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        unrecorded::Cuts,
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding},
    model::{index::Tags, scan::Scan},
    text::counted,
};

fn moment_of(finding: &Finding) -> Moment {
    Moment { time: finding.time.as_microsecond(), index: finding.index }
}

/// Counts the commands that the ledger stored in a filter's period, and that are dated outside it.
/// A wrong clock must not hide their findings in silence.
fn dated_elsewhere(view: &View, filter: &Filter) -> Result<u64, QueryError> {
    let mut stored: Option<Range<u64>> = None;
    let mut was_in_period = false;
    view.ledger_times(|index, time| {
        let is_in_period = filter.passes_time(time);
        if is_in_period {
            stored.get_or_insert(index..index).end = u64::MAX;
        } else if was_in_period && let Some(stored) = &mut stored {
            stored.end = index;
        }
        was_in_period = is_in_period;
    })?;
    let Some(indexes) = stored else { return Ok(0) };
    let others = filter.at_any_time();
    let mut count = 0;
    view.scan(Scan { indexes, tags: Tags::of(&[Kind::Command]), ..Scan::terms(&[]) }, |record| {
        let is_elsewhere =
            filter.passes_time(record.ledger_time) && !filter.passes_time(record.time());
        count += u64::from(is_elsewhere && others.passes_record(&record));
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(count)
}

impl Question for Finding {
    const NAME: &'static str = "findings";
    const SUMMARY: &'static str = "What went wrong";
    const CUTS: Cuts = Cuts::OfAnyText;
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS.with(&[
        Parameter::Code,
        Parameter::Severity,
        Parameter::Policy,
        Parameter::Index,
    ]);
    const IS_LONG: bool = true;
    const READS_CONTENT: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let trial = query.trial_policy()?;
        let view = &page.view;
        let filter = page.filter.with_loose().since_index(query.index.unwrap_or(0));
        let mut rows = page.rows();
        let is_wanted = |finding: &Finding| {
            query.code.is_none_or(|code| code == finding.code)
                && query.severity.is_none_or(|least| least <= finding.severity)
        };
        let all_breaks = Breaks::find(view)?;
        let mut breaks: Vec<&Finding> =
            all_breaks.among(|side| filter.passes_record(side)).collect();
        breaks.sort_by_key(|it| moment_of(it));
        let elsewhere = (all_breaks.0.len() - breaks.len()) as u64;
        let mut breaks = breaks
            .into_iter()
            .filter(|it| is_wanted(it) && it.index >= filter.from_index)
            .peekable();
        let checker = Checker::new(view, page.now).trying(trial.as_ref());
        let mut has_met_any = query.cursor.is_some();
        checker.check_in_time(&filter, page.first_moment(), |moment, found| {
            has_met_any = true;
            while let Some(earlier) = breaks.next_if(|it| moment_of(it) <= moment) {
                let _ = rows.offer_at(moment_of(earlier), [earlier.clone()]);
            }
            rows.offer_at(moment, found.into_iter().filter(is_wanted))
        })?;
        let _ = breaks.try_for_each(|later| rows.offer_at(moment_of(later), [later.clone()]));

        page.completeness.add_all(Cause::Unchecked, checker.notes());
        if !has_met_any {
            page.completeness.hint("no record matches, so nothing was checked");
        }
        if elsewhere > 0 {
            let message = format!(
                "this filter hides {} in streams, and missing records could be about anything",
                counted(elsewhere, "break")
            );
            page.completeness.add(Cause::AbsentRecords, message);
        }
        if filter.asks_of_time()
            && query.cursor.is_none()
            && let count @ 1.. = dated_elsewhere(view, &filter)?
        {
            let message = format!(
                "this leaves out {} that the ledger stored in the period, as the producer's clock \
                 gave another time; ask with no period to check those too",
                counted(count, "command")
            );
            page.completeness.add(Cause::Unchecked, message);
        }
        if trial.is_none() && view.governance().controls().policy(view.size()).is_none() {
            page.completeness.hint("no policy is set, so only the checks that need none were made");
        }
        Ok(page.finish_rows(rows))
    }
}
