//! `who`: the actions that concerned a resource.

use std::collections::BTreeSet;

use deedbook_proto::Word;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    actions::{ActionRow, page_of_actions},
    blind_spots,
    sweeps::Sweeps,
};
use crate::{
    engine::{
        action::Action,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::{Query, required},
        view::View,
    },
    error::QueryError,
    model::{
        effect::Effect,
        governance::Grade,
        index::{Basis, Manner},
        record::Record,
        tally::Support,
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
    /// Whether the action succeeded, was no dry run, and did more than plan this.
    pub touched: bool,
    /// The best grade at which `touched` is known.
    pub touched_grade: Grade,
    /// False if only a part of a script that may not have run names it.
    pub certain: bool,
    /// Whether `effect` is `maybe`.
    pub maybe: bool,
}

impl WhoRow {
    /// Sums up those of the action's touches that `counts` accepts.
    fn of(
        view: &View,
        action: &Action,
        counts: impl Fn(&Record, &str, Manner) -> bool,
    ) -> Result<Self, QueryError> {
        let tally = &action.summary.tally;
        let mut verbs = BTreeSet::new();
        let mut bases = BTreeSet::new();
        let mut effect = Effect::Planned;
        let mut best = Support::NONE;
        for record in &action.records {
            view.shown_touches(record, |uri, manner| {
                if counts(record, uri, manner) {
                    verbs.insert(manner.verb());
                    bases.insert(manner.basis());
                    effect = effect.max(tally.effect(manner));
                    let mut support = tally.support(manner, view.grade(record));
                    support.succeeded &= manner.basis() != Basis::Declared;
                    best = best.max(support);
                }
            })?;
        }
        Ok(Self {
            action: ActionRow::of(view, action)?,
            verbs: verbs.into_iter().map(|verb| verb.word().to_owned()).collect(),
            bases: bases.into_iter().collect(),
            effect,
            touched: best.succeeded,
            touched_grade: best.grade,
            certain: best.is_certain,
            maybe: effect == Effect::Maybe,
        })
    }
}

/// Lists the actions that name the resource, or something below it.
fn direct(mut page: Page, query: &Query, asked: &Selector) -> Result<Answer<WhoRow>, QueryError> {
    if query.cursor.is_none() {
        for suspect in Sweeps::new(&page.view, &page.filter, asked).notes()? {
            page.completeness.hint(suspect);
        }
    }
    page_of_actions(page, |page, action| {
        WhoRow::of(&page.view, action, |_, uri, manner| page.filter.passes_touch(uri, manner))
    })
}

/// Lists the actions that may have reached it through a folder above or a wildcard.
fn indirect(page: Page, asked: &Selector) -> Result<Answer<WhoRow>, QueryError> {
    let sweeps = Sweeps::new(&page.view, &page.filter, asked);
    let (references, next) = page.slice(sweeps.actions()?);
    let mut rows = Vec::new();
    for reference in references {
        let action = Action::load(&page.view, reference)?;
        let row = WhoRow::of(&page.view, &action, |record, uri, manner| {
            sweeps.counts(&action, record, uri, manner)
        })?;
        // Nothing says that the resource was there at the time.
        let effect = row.effect.min(Effect::Maybe);
        rows.push(WhoRow { effect, certain: false, maybe: effect == Effect::Maybe, ..row });
    }
    Ok(page.finish(rows, next))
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
        let asked = Selector::new(resource::normalise(asked, ""));
        page.completeness = blind_spots::of_who(&page, &asked)?;
        if query.indirect == Some(true) {
            indirect(page, &asked)
        } else {
            direct(page, query, &asked)
        }
    }
}
