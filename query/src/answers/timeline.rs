//! `timeline`: a run step by step, with each subagent's steps where it began.

use std::{cell::RefCell, collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::v1::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ActionRow, Mark, RecordRow, blind_spots};
use crate::{
    engine::{
        action::Action,
        chronology::Moment,
        completeness::Cause,
        echoes::Echoes,
        filter::Filter,
        page::{Answer, Page, Question},
        parameters::Parameters,
        query::Query,
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding},
    model::{
        action::Status,
        index::Term,
        marks,
        record::Record,
        scan::{Scan, Visit},
    },
};

const DEPTH_MAX: u32 = 32;

/// An action, with the kind `action`, or a record that belongs to none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TimelineRow {
    /// For an action, the record that stands for it.
    #[serde(flatten)]
    pub record: RecordRow,
    /// 0 in the run asked for, 1 in its subagents, and so on.
    pub depth: u32,
    /// For an action, how it ended.
    pub status: Option<Status>,
    /// Whether it has a command that could not be read in full.
    pub opaque: bool,
    /// An action's records, in ledger order.
    pub parts: Vec<Mark>,
    /// What is wrong with it.
    pub findings: Vec<Finding>,
}

/// A subagent's run, and the moment at which it is shown in its parent's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Child {
    started: Moment,
    agent: String,
    run: String,
}

/// Walks a run and its subagents, depth first.
struct Walker<'a> {
    view: &'a View<'a>,
    checker: Checker<'a>,
    breaks: Breaks,
    echoes: Echoes<'a>,
    /// The runs that are being walked, outermost first. Parents are only claimed, and may form a ring.
    path: RefCell<Vec<(Option<String>, String)>>,
    is_too_deep: std::cell::Cell<bool>,
}

type Emit<'a> = dyn FnMut(Moment, TimelineRow) -> ControlFlow<()> + 'a;

impl Walker<'_> {
    /// Makes an action's row, unless it is an echo that adds nothing to another row.
    fn row_unless_echo(
        &self,
        filter: &Filter,
        action: Action,
        depth: u32,
    ) -> Result<Option<TimelineRow>, QueryError> {
        let Some(mut row) = self.row(&action, depth)? else { return Ok(None) };
        let is_listed = |other: &Action| {
            let mut filter = filter.clone();
            // The runs that this one started are listed with it.
            filter.run.take_if(|run| other.records.iter().any(|it| it.header.parent_run == *run));
            filter.lists(self.view, other)
        };
        if let Some(original) = self.echoes.original(&action)?
            && is_listed(&original)?
        {
            let of_original = self.checker.check_aside(&original)?;
            row.findings.retain(|finding| !finding.repeats_harm(&of_original));
        }
        match self.echoes.fold(action, is_listed)? {
            None if row.findings.is_empty() => return Ok(None),
            Some(action) if !action.links.echoes.is_empty() => {
                row.status = Some(action.status(self.view)?);
            }
            _ => {}
        }
        Ok(Some(row))
    }

    fn row(&self, action: &Action, depth: u32) -> Result<Option<TimelineRow>, QueryError> {
        let Some(lead) = action.lead() else { return Ok(None) };
        if action.reference.action.is_empty() && marks::is_pairing(&lead.header) {
            return Ok(None);
        }
        let is_own =
            |side: &Record| action.records.binary_search_by_key(&side.index, |it| it.index).is_ok();
        let mut row = TimelineRow {
            record: RecordRow::of(self.view, lead)?,
            depth,
            status: None,
            opaque: false,
            parts: Vec::new(),
            findings: self.checker.check(action)?,
        };
        row.findings.extend(self.breaks.among(is_own).cloned());
        if !action.reference.action.is_empty() {
            let told = ActionRow::of(self.view, action)?;
            let record = &mut row.record;
            let parts = action.records.iter().filter(|part| !marks::is_pairing(&part.header));
            row.parts = parts.map(|part| Mark::of(self.view, part)).collect();
            row.status = Some(told.status);
            row.opaque = told.opaque;
            record.summary = told.summary.or(record.summary.take());
            record.content = told.content;
            record.mark = Mark {
                kind: "action".into(),
                outcome: None,
                name: None,
                grade: told.grade,
                untrusted: row.parts.iter().any(|part| part.untrusted),
                compaction: row.parts.iter().any(|part| part.compaction),
                ..record.mark.clone()
            };
        }
        Ok(Some(row))
    }

    fn children(&self, filter: &Filter) -> Result<BTreeSet<Child>, QueryError> {
        let mut children = BTreeSet::new();
        let mut known = BTreeSet::new();
        let Some(parent) = &filter.run else { return Ok(children) };
        self.view.scan(Scan::terms(&[Term::parent_run(parent)]), |record| {
            let agent = &record.header.agent;
            let run = &record.header.run;
            // It follows the call that started it, though that may have the same time.
            let started = Moment { time: record.time(), ..Moment::LAST };
            let is_above = |(own, own_run): &(Option<String>, String)| {
                own_run == run && own.as_ref().is_none_or(|own| own == agent)
            };
            if record.header.kind() == Kind::Run
                && record.header.parent_run == *parent
                && !self.path.borrow().iter().any(is_above)
                && known.insert((agent.clone(), run.clone()))
            {
                children.insert(Child { started, agent: agent.clone(), run: run.clone() });
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(children)
    }

    fn walk_child(&self, parent: &Filter, child: Child, depth: u32, emit: &mut Emit) -> Visit {
        if depth == DEPTH_MAX {
            self.is_too_deep.set(true);
            return Ok(ControlFlow::Continue(()));
        }
        let mut filter = parent.clone();
        filter.agent = Some(child.agent);
        filter.run = Some(child.run);
        self.walk_run(&filter, Moment::FIRST, depth + 1, &mut |_, row| emit(child.started, row))
    }

    fn walk_run(&self, filter: &Filter, start: Moment, depth: u32, emit: &mut Emit) -> Visit {
        self.path.borrow_mut().push((filter.agent.clone(), filter.run.clone().unwrap_or_default()));
        let children = self.children(filter)?.into_iter();
        let mut children = children.filter(|child| child.started >= start).peekable();
        let mut flow = ControlFlow::Continue(());
        let mut step = |moment: Moment, action: Option<Action>| {
            while let Some(child) =
                children.next_if(|it| it.started <= moment && flow.is_continue())
            {
                flow = self.walk_child(filter, child, depth, emit)?;
            }
            if let Some(action) = action.filter(|_| flow.is_continue()) {
                let row = self.row_unless_echo(filter, action, depth)?;
                flow = row.map_or(flow, |row| emit(moment, row));
            }
            Ok(flow)
        };
        filter.walk_in_time(self.view, start, |moment, action| step(moment, Some(action)))?;
        let flow = step(Moment::LAST, None);
        self.path.borrow_mut().pop();
        flow
    }
}

impl Question for TimelineRow {
    const NAME: &'static str = "timeline";
    const SUMMARY: &'static str = "A run step by step, with its subagents";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS;
    const READS_CONTENT: bool = true;

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        let view = &page.view;
        let mut rows = page.rows();
        let checker = Checker::new(view, page.now);
        let breaks = Breaks::find(view)?;
        let walker = Walker {
            view,
            checker,
            breaks,
            echoes: Echoes::new(view),
            path: Default::default(),
            is_too_deep: false.into(),
        };
        let mut emit = |moment, row| rows.offer_at(moment, [row]);
        let _ = walker.walk_run(&page.filter.with_loose(), page.first_moment(), 0, &mut emit)?;
        page.completeness.add_all(Cause::Unchecked, walker.checker.notes());
        if walker.is_too_deep.get() {
            let message =
                format!("subagents more than {DEPTH_MAX} deep are left out; ask for their runs");
            page.completeness.add(Cause::Limit, message);
        }
        page.completeness.extend(walker.echoes.gap());
        page.completeness.extend(blind_spots::undated(&page)?);
        Ok(page.finish_rows(rows))
    }
}
