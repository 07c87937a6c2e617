//! `who`: the actions that concerned a resource.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, ControlFlow, Range},
};

use deedbook_proto::{Word, v1::Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    actions::ActionRow,
    blind_spots, commands,
    suspects::{Link, Suspects, is_named},
};
use crate::{
    engine::{
        action::Action,
        chronology::Moment,
        echoes::Echoes,
        filter::{Filter, action_of},
        page::{Answer, Page, Question, Rows},
        parameters::{Parameter, Parameters},
        query::{Query, required},
    },
    error::QueryError,
    model::{
        effect::Effect,
        governance::Grade,
        index::{Basis, Manner, Touch},
        record::Record,
        scan::Visit,
        tally::{Support, Tally},
    },
    touch::{pattern::Selector, resource},
};

/// An action that concerned a resource, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WhoRow {
    /// The action.
    #[serde(flatten)]
    pub action: ActionRow,
    /// What it did to the resource, or meant to do.
    pub verbs: Vec<String>,
    /// How that is known.
    pub bases: Vec<Basis>,
    /// What came of it.
    pub effect: Effect,
    /// Whether the action succeeded, was no dry run, and did more than plan this. False if it
    /// only may have reached the resource.
    pub touched: bool,
    /// The best grade at which `touched` is known.
    pub touched_grade: Grade,
    /// False if it does not name the resource, or only in a part of a script that may not have run.
    pub certain: bool,
    /// Whether `effect` is `maybe`.
    pub maybe: bool,
}

/// What the touches that bear on the resource add up to.
struct Sum {
    verbs: BTreeSet<Verb>,
    bases: BTreeSet<Basis>,
    effect: Effect,
    best: Support,
}

impl Sum {
    fn add(&mut self, tally: &Tally, manner: Manner, link: Link, grade: Grade) {
        let mut effect = tally.effect(manner);
        let mut support = tally.support(manner, grade);
        support.succeeded &= manner.basis() != Basis::Declared;
        if link == Link::Maybe {
            if !effect.is_possible() {
                return;
            }
            effect = effect.min(Effect::Maybe);
            support.succeeded = false;
            support.is_certain = false;
        }
        self.verbs.insert(manner.verb());
        self.bases.insert(manner.basis());
        self.effect = self.effect.max(effect);
        self.best = self.best.max(support);
    }
}

/// Makes the rows of one page.
struct Search<'a> {
    page: &'a Page<'a>,
    suspects: Suspects<'a>,
    echoes: Echoes<'a>,
    candidates: BTreeMap<Moment, bool>,
    /// It leaves out what names the resource.
    is_indirect_only: bool,
    rows: Rows<WhoRow>,
}

impl Search<'_> {
    /// Sums up the touches of an action that bear on the resource. `None` if none does.
    fn row(&self, action: &Action) -> Result<Option<WhoRow>, QueryError> {
        let view = &self.page.view;
        let mut sum = Sum {
            verbs: BTreeSet::new(),
            bases: BTreeSet::new(),
            effect: Effect::Planned,
            best: Support::NONE,
        };
        let mut add = |record: &Record, manner, link| {
            if link == Link::Maybe || !self.is_indirect_only {
                sum.add(&action.summary.tally, manner, link, view.grade(record));
            }
        };
        for record in &action.records {
            self.suspects.links(record, |manner, link| add(record, manner, link))?;
        }
        if action
            .records
            .iter()
            .any(|record| self.candidates.get(&Moment::of(record)) == Some(&true))
        {
            for (result, Touch { resource, manner }) in commands::reported(view, action)? {
                if let Some(link) = self.suspects.link(result, &resource, manner)? {
                    add(result, manner, link);
                }
            }
        }
        if sum.verbs.is_empty() {
            return Ok(None);
        }
        Ok(Some(WhoRow {
            action: ActionRow::of(view, action)?,
            verbs: sum.verbs.into_iter().map(|verb| verb.word().to_owned()).collect(),
            bases: sum.bases.into_iter().collect(),
            effect: sum.effect,
            touched: sum.best.succeeded,
            touched_grade: sum.best.grade,
            certain: sum.best.is_certain,
            maybe: sum.effect == Effect::Maybe,
        }))
    }

    /// Adds an action's row, if it has one. Breaks once the page is full.
    fn offer(&mut self, moment: Moment, action: Action) -> Visit {
        let mut anywhere = self.page.filter.clone();
        anywhere.within = None;
        let is_listed = |other: &Action| {
            Ok(anywhere.lists(&self.page.view, other)? && self.row(other)?.is_some())
        };
        let Some(action) = self.echoes.fold(action, is_listed)? else {
            return Ok(ControlFlow::Continue(()));
        };
        let row = self.row(&action)?;
        Ok(self.rows.offer_at(moment, row))
    }

    /// Offers the action of each candidate within `moments`, at its first candidate.
    fn offer_suspects(&mut self, moments: Range<Moment>) -> Visit {
        let Page { view, filter, .. } = self.page;
        let mut after = Bound::Included(moments.start);
        while let Some((&moment, _)) = self.candidates.range((after, Bound::Unbounded)).next()
            && moment < moments.end
        {
            after = Bound::Excluded(moment);
            let Some(record) = view.record(moment.index)? else { continue };
            let action = action_of(view, record)?;
            let mut is_met_elsewhere = false;
            let mut is_opaque = false;
            for other in &action.records {
                let when = Moment::of(other);
                is_met_elsewhere |= when < moment && self.candidates.contains_key(&when)
                    || !self.is_indirect_only && filter.passes_content(view, other)?;
                is_opaque |= filter.is_opaque_only && view.is_shown_opaque(other)?;
            }
            let is_listed = !is_met_elsewhere && is_opaque == filter.is_opaque_only;
            if is_listed && self.offer(moment, action)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Merges the actions that name the resource with the suspects, in the order of time.
    fn fill(&mut self) -> Result<(), QueryError> {
        let page = self.page;
        let mut reached = page.first_moment();
        let mut flow = ControlFlow::Continue(());
        if !self.is_indirect_only {
            page.filter.walk_in_time(&page.view, reached, |moment, action| {
                flow = self.offer_suspects(reached..moment)?;
                reached = moment;
                if flow.is_continue() {
                    flow = self.offer(moment, action)?;
                }
                Ok(flow)
            })?;
        }
        if flow.is_continue() {
            _ = self.offer_suspects(reached..Moment::LAST)?;
        }
        Ok(())
    }
}

/// What a question's resource stands for.
fn selector(page: &Page, asked: &str) -> Result<Selector, QueryError> {
    let mut uri = resource::normalise(asked, "");
    if resource::is_bare_name(asked) {
        uri = uri.replacen("file://.", "file://**", 1);
    }
    // Frameworks name files `[id].tsx`. Brackets are a glob only if no record has them in a name.
    let with_plain_brackets = Selector::with_plain_brackets(uri.clone());
    if uri.contains('[') && is_named(&page.view, &Filter::all(), with_plain_brackets.clone())? {
        return Ok(with_plain_brackets);
    }
    Ok(Selector::new(uri))
}

impl Question for WhoRow {
    const NAME: &'static str = "who";
    const SUMMARY: &'static str = "The actions that concerned a resource";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS
        .requiring(Parameter::Resource)
        .with(&[Parameter::Verb, Parameter::Indirect]);

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.filter.narrow_to_verb(query)?;
        let asked = required(&query.resource, "`who` needs a resource: a path or a URI")?;
        let is_bare = resource::is_bare_name(asked);
        let asked = selector(&page, asked)?;
        page.filter.within = Some(asked.clone());
        page.completeness = blind_spots::of_who(&page, &asked)?;
        if is_bare {
            page.completeness.hint("looked for that name in every folder");
        }
        let suspects = Suspects::new(&page.view, &page.filter, &asked)?;
        let mut search = Search {
            page: &page,
            candidates: suspects.candidates()?,
            suspects,
            echoes: Echoes::new(&page.view),
            is_indirect_only: query.indirect == Some(true),
            rows: page.rows(),
        };
        search.fill()?;
        let rows = search.rows;
        let gap = search.echoes.gap();
        page.completeness.extend(gap);
        Ok(page.finish_rows(rows))
    }
}
