//! Which answers the content that a bundle withholds could have changed.

use std::{any::Any, ops::ControlFlow};

use deedbook_proto::v1::Kind;

use crate::{
    answers::{Impact, Story, WhoRow},
    engine::{
        completeness::Cause,
        criteria::Criteria,
        filter::Filter,
        page::{Answer, Question, Reader},
        query::Query,
        view::{ContentState, View},
        withheld::Withheld,
    },
    error::QueryError,
    model::{governance::Grade, record::Record, scope::Scope},
};

fn only_row<Row: Question>(rows: &dyn Any) -> Option<&Row> {
    rows.downcast_ref::<Vec<Row>>()?.first()
}

impl Withheld {
    /// Notes in an answer what is withheld, and makes it inconclusive if that bears on the question.
    pub fn qualify<Q: Question>(
        &self,
        reader: Reader,
        query: &Query,
        answer: &mut Answer<Q>,
    ) -> Result<(), QueryError> {
        answer.completeness.hint(self.note());
        if self.bears_on(reader, query, answer)? {
            answer.completeness.add(Cause::Withheld, Self::PARTIAL);
        }
        Ok(())
    }

    /// Makes an answer inconclusive that would have shown a reason which the bundle withholds.
    pub fn qualify_for_reason<Q>(answer: &mut Answer<Q>) {
        let gap = "the bundle withholds the reasons that do not concern its actions, so a reason may be missing here";
        answer.completeness.add(Cause::Withheld, gap);
    }

    /// Whether the question is about any withheld content.
    fn bears_on<Q: Question>(
        &self,
        reader: Reader,
        query: &Query,
        answer: &Answer<Q>,
    ) -> Result<bool, QueryError> {
        let view = View::new(reader.snapshot, &Scope::All);
        let filter = Filter::new(query, reader.now)?;
        if let Some(story) = only_row::<Story>(&answer.rows) {
            return Ok(story.action.content == ContentState::Withheld);
        }
        if let Some(impact) = only_row::<Impact>(&answer.rows) {
            return Ok(self.is_excerpt || self.bears_on_impact(&view, filter, impact)?);
        }
        if self.hides_part_of(query) {
            return Ok(true);
        }
        if !filter.asks_of_content() && !Q::READS_CONTENT {
            return Ok(false);
        }
        // A filter on content chose every action that a narrower one finds. It chose no record
        // outside an action, such as a proxy's, and none of the suspects that `who` lists.
        let is_inside = self.filter.asks_of_content()
            && Q::NAME != WhoRow::NAME
            && Criteria::fix(query, reader.now).is_ok_and(|asked| self.filter.covers(&asked));
        self.any(&view, &filter, |Record { header, .. }| {
            !is_inside
                || (header.action.is_empty()
                    && matches!(header.kind(), Kind::Egress | Kind::Rollback))
        })
    }

    fn bears_on_impact(
        &self,
        view: &View,
        mut filter: Filter,
        impact: &Impact,
    ) -> Result<bool, QueryError> {
        let Some(origin) = &impact.action else { return self.any(view, &filter, |_| true) };
        // An earlier command of its run may name the snapshot that undoes it.
        let mut of_run = Filter::all();
        of_run.agent = Some(origin.agent.clone());
        of_run.run = Some(origin.run.clone());
        let may_name_snapshot = |record: &Record| {
            (impact.snapshot_index.unwrap_or(0)..origin.index).contains(&record.index)
                && record.header.kind() == Kind::Command
        };
        if origin.content == ContentState::Withheld || self.any(view, &of_run, may_name_snapshot)? {
            return Ok(true);
        }
        // Its changes reach every agent. Only its time places an import.
        filter.agent = None;
        filter.run = None;
        let is_later = |record: &Record| {
            let is_by_time = [origin.grade, view.grade(record)].contains(&Grade::Imported);
            if is_by_time {
                record.time() >= origin.time.as_microsecond()
            } else {
                record.index > origin.index
            }
        };
        Ok(!impact.changes.is_empty() && self.any(view, &filter, is_later)?)
    }

    fn any(
        &self,
        view: &View,
        filter: &Filter,
        counts: impl Fn(&Record) -> bool,
    ) -> Result<bool, QueryError> {
        let terms = filter.terms();
        let is_carried = |index| !self.has(index);
        let mut scan = filter.scan(&terms);
        scan.is_known = Some(&is_carried);
        let is_meant = |it: &Record| self.has(it.index) && filter.passes_record(it) && counts(it);
        let mut is_found = !view.collect(scan, 1, is_meant)?.is_empty();
        if !is_found && filter.is_split() {
            let mut by_headers = filter.clone();
            by_headers.within = None;
            by_headers.is_opaque_only = false;
            by_headers.walk(view, 0, |_, action| {
                is_found = action.records.iter().any(|it| self.has(it.index) && counts(it));
                Ok(if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }
        Ok(is_found)
    }
}
