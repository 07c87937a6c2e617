//! `findings`: all that is wrong among the chosen actions and their streams.

use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding},
    text::counted,
};

impl Question for Finding {
    const NAME: &'static str = "findings";
    const SUMMARY: &'static str = "What went wrong";
    const PARAMETERS: Parameters = Parameters::FILTERS.with(&[
        Parameter::Resource,
        Parameter::Opaque,
        Parameter::Code,
        Parameter::Severity,
        Parameter::Policy,
    ]);
    const IS_LONG: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let trial = query.trial_policy()?;
        let (view, filter, mut rows) = (&page.view, page.filter.with_loose(), page.rows());
        let is_wanted = |finding: &Finding| {
            query.code.is_none_or(|code| code == finding.code)
                && query.severity.is_none_or(|least| least <= finding.severity)
        };
        let all_breaks = Breaks::find(view)?;
        let breaks: Vec<&Finding> = all_breaks.among(|side| filter.passes_record(side)).collect();
        let elsewhere = (all_breaks.0.len() - breaks.len()) as u64;
        let mut breaks = breaks.into_iter().filter(|it| is_wanted(it)).peekable();
        let checker = Checker::new(view, page.now).trying(trial.as_ref());
        let mut has_met_any = query.cursor.is_some();
        filter.walk(view, page.start, |position, action| {
            has_met_any = true;
            while let Some(earlier) = breaks.next_if(|it| it.index <= position) {
                let _ = rows.offer(earlier.index, [earlier.clone()]);
            }
            Ok(rows.offer(position, checker.check(&action)?.into_iter().filter(is_wanted)))
        })?;
        let _ = breaks.try_for_each(|later| rows.offer(later.index, [later.clone()]));

        let mut notes = checker.notes();
        notes.extend((!has_met_any).then(|| "no record matches, so nothing was checked".into()));
        notes.extend((elsewhere > 0).then(|| {
            let streams = counted(elsewhere, "break");
            format!("this filter hides {streams} in streams, and missing records could be about anything")
        }));
        if trial.is_none() && view.governance().controls().policy(view.size()).is_none() {
            notes.push("no policy is set, so only the checks that need none were made".into());
        }
        page.notes = notes;
        Ok(page.finish_rows(rows))
    }
}
