//! `touched`: every resource that the chosen actions concerned.

use std::ops::ControlFlow;

use deedbook_proto::{
    Word,
    v1::{Kind, Verb},
};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{blind_spots, commands};
use crate::{
    engine::{
        action::Action,
        echoes::Echoes,
        hidden,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        unrecorded::Cuts,
    },
    error::QueryError,
    model::{
        action::ActionRef,
        effect::Effect,
        governance::Grade,
        index::{Basis, Manner, Tags, Term, Touch},
        marks,
        record::Record,
        scan::Scan,
        tally::{Support, Tally},
    },
};

/// One resource under one verb and basis, with the actions behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TouchedRow {
    /// A normalised URI.
    pub resource: String,
    /// What was done to it, or was meant to be.
    pub verb: String,
    /// How that is known.
    pub basis: Basis,
    /// The most that came of any of the actions.
    pub effect: Effect,
    /// Whether any of the actions succeeded and was no dry run.
    pub succeeded: bool,
    /// None succeeded, and for some of them no result says either way.
    pub unknown: bool,
    /// False if only parts of scripts that may not have run name it.
    pub certain: bool,
    /// Whether `effect` is `maybe`.
    pub maybe: bool,
    /// The best grade at which `succeeded` is known.
    pub grade: Grade,
    /// The actions, oldest first.
    pub refs: Vec<String>,
}

/// Gives each distinct text a small number, in order of appearance.
#[derive(Default)]
struct Numbering(HashMap<String, usize>);

impl Numbering {
    fn number(&mut self, text: &str) -> usize {
        if let Some(number) = self.0.get(text) {
            return *number;
        }
        let number = self.0.len();
        self.0.insert(text.to_owned(), number);
        number
    }

    fn into_texts(self) -> Vec<String> {
        let mut texts = vec![String::new(); self.0.len()];
        for (text, number) in self.0 {
            texts[number] = text;
        }
        texts
    }
}

/// What the records so far say of one action.
#[derive(Clone, Copy, Default)]
struct ActionState {
    tally: Tally,
    is_opaque: bool,
    /// The time of its earliest record.
    began: Option<i64>,
    /// The number of the action that it is an echo of.
    echo_of: Option<usize>,
}

/// One action's use of one resource. Both are given by their numbers.
struct Use {
    resource: usize,
    action: usize,
    manner: Manner,
    /// The grade of the record that names the resource.
    grade: Grade,
}

impl Use {
    /// Uses that share this make one row.
    fn row_key(&self) -> (usize, Verb, Basis) {
        (self.resource, self.manner.verb(), self.manner.basis())
    }
}

#[derive(Default)]
struct Gathered {
    references: Numbering,
    actions: Vec<ActionState>,
    resources: Numbering,
    uses: Vec<Use>,
    /// Saves an allocation for each record.
    scratch: String,
}

impl Gathered {
    fn add(&mut self, page: &Page, record: &Record) -> Result<(), QueryError> {
        let header = &record.header;
        let grade = page.view.grade(record);
        self.scratch.clear();
        ActionRef::write(header, &mut self.scratch);
        let action = self.references.number(&self.scratch);
        if action == self.actions.len() {
            self.actions.push(ActionState::default());
        }
        let state = &mut self.actions[action];
        state.began = Some(state.began.unwrap_or(i64::MAX).min(record.time()));
        if matches!(header.kind(), Kind::Command | Kind::Result) || marks::is_observation(header) {
            state.tally.add(header, grade);
        }
        state.is_opaque |= page.view.shown_touches_and_opacity(record, |uri, manner| {
            if page.filter.passes_touch(uri, manner) {
                let resource = self.resources.number(uri);
                self.uses.push(Use { resource, action, manner, grade });
            }
        })?;
        Ok(())
    }

    /// Adds what an action's output names, if the action is among those gathered.
    fn add_reported(&mut self, page: &Page, reference: ActionRef) -> Result<(), QueryError> {
        let Some(&action) = self.references.0.get(&reference.to_string()) else { return Ok(()) };
        let loaded = Action::load(&page.view, reference)?;
        for (result, Touch { resource, manner }) in commands::reported(&page.view, &loaded)? {
            if page.filter.passes_touch(&resource, manner) {
                let resource = self.resources.number(&resource);
                self.uses.push(Use { resource, action, manner, grade: page.view.grade(result) });
            }
        }
        Ok(())
    }
}

fn gather(page: &Page, echoes: &Echoes) -> Result<Gathered, QueryError> {
    let Page { view, filter, .. } = page;
    let mut gathered = Gathered::default();
    let terms = filter.terms();
    let in_one_scan = filter.names_only_agent_and_run();
    if !in_one_scan {
        let mut anywhere = filter.clone();
        anywhere.within = None;
        anywhere.walk(view, 0, |_, action| {
            for record in &action.records {
                gathered.add(page, record)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    // After a walk, only the records outside any action are left, such as a proxy's.
    let tags = if in_one_scan { Tags::TOUCHING } else { Tags::of(&[Kind::Egress, Kind::Rollback]) };
    view.scan(Scan { tags, ..filter.scan(&terms) }, |record| {
        if filter.passes_record(&record) && (in_one_scan || record.header.action.is_empty()) {
            gathered.add(page, &record)?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let terms = [filter.of_any_label().terms(), vec![Term::reporting()]].concat();
    view.scan(Scan::terms(&terms), |record| {
        gathered.add_reported(page, ActionRef::of(&record.header))?;
        Ok(ControlFlow::Continue(()))
    })?;
    gathered.uses.retain(|one| !gathered.actions[one.action].tally.is_copy());
    for (echo, original) in echoes.among(filter)? {
        let number = |action: &ActionRef| gathered.references.0.get(&action.to_string()).copied();
        let Some(original) = number(&original) else { continue };
        echoes.take_outcome(&mut gathered.actions[original].tally, &echo)?;
        if let Some(echo) = number(&echo) {
            gathered.actions[echo].echo_of = Some(original);
        }
    }
    Ok(gathered)
}

impl TouchedRow {
    /// Sums up `uses`, which share a row key and are sorted by action.
    fn of(resource: &str, uses: &[Use], actions: &[ActionState], references: &[String]) -> Self {
        let mut effect = Effect::Planned;
        let mut best = Support::NONE;
        let mut is_any_open = false;
        for one in uses {
            let tally = &actions[one.action].tally;
            effect = effect.max(tally.effect(one.manner));
            best = best.max(tally.support(one.manner, one.grade));
            is_any_open |= tally.leaves_open(one.manner);
        }
        let (_, verb, basis) = uses[0].row_key();
        let mut by_action = Vec::from_iter(uses.chunk_by(|a, b| a.action == b.action));
        let is_in_row = |action| uses.binary_search_by_key(&action, |one| one.action).is_ok();
        by_action.retain(|same| !actions[same[0].action].echo_of.is_some_and(is_in_row));
        by_action.sort_by_key(|same| actions[same[0].action].began);
        Self {
            resource: resource.to_owned(),
            verb: verb.word().to_owned(),
            basis,
            effect,
            succeeded: best.succeeded,
            unknown: !best.succeeded && is_any_open,
            certain: best.is_certain,
            maybe: effect == Effect::Maybe,
            grade: best.grade,
            refs: by_action.iter().map(|same| references[same[0].action].clone()).collect(),
        }
    }
}

impl Question for TouchedRow {
    const NAME: &'static str = "touched";
    const SUMMARY: &'static str = "What was touched, and what was only tried";
    const CUTS: Cuts = Cuts::OfCommands;
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS.with(&[Parameter::Verb]);
    const IS_AGGREGATE: bool = true;
    const READS_CONTENT: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.filter.narrow_to_verb(query)?;
        page.completeness.extend(blind_spots::undated(&page)?);
        let echoes = Echoes::new(&page.view);
        let Gathered { references, actions, resources, mut uses, .. } = gather(&page, &echoes)?;
        page.completeness.extend(echoes.gap());
        let is_counted = |it: &ActionState| it.echo_of.is_some_and(|at| actions[at].is_opaque);
        let is_opaque = |it: &ActionState| it.is_opaque && !it.tally.is_observed_in_full();
        let opaque = actions.iter().filter(|it| is_opaque(it) && !is_counted(it)).count();
        page.completeness.extend(blind_spots::opaque(opaque as u64));
        page.completeness.extend(hidden::from_filter(&page.view, &page.filter)?);

        let references = references.into_texts();
        let resources = resources.into_texts();
        uses.sort_unstable_by_key(|one| (one.row_key(), one.action));
        let mut groups: Vec<_> = uses.chunk_by(|a, b| a.row_key() == b.row_key()).collect();
        groups.sort_by_key(|group| &resources[group[0].resource]);
        let (groups, next) = page.slice(groups);
        let row =
            |group: &[Use]| Self::of(&resources[group[0].resource], group, &actions, &references);
        Ok(page.finish(groups.into_iter().map(row).collect(), next))
    }
}
