//! `touched`: every resource that the chosen actions concerned.

use std::ops::ControlFlow;

use deedbook_proto::{
    Word,
    v1::{Kind, Verb},
};
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blind_spots;
use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    model::{
        action::ActionRef,
        governance::Grade,
        index::{Basis, Condition, Manner, Tags},
        record::Record,
        scan::Scan,
        tally::Tally,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TouchedRow {
    pub resource: String,
    pub verb: String,
    pub basis: Basis,
    /// True if any of the actions succeeded. Otherwise it was only tried, unless `maybe`.
    pub succeeded: bool,
    /// None succeeded, and for some of them no result says either way.
    pub unknown: bool,
    /// False if only parts of scripts that may not have run name it.
    pub certain: bool,
    /// It may or may not have taken effect: it `succeeded` but is not `certain`, or a script failed
    /// and may have done this part first.
    pub maybe: bool,
    /// The best grade at which that is known.
    pub grade: Grade,
    /// The actions, in the order in which the ledger first heard of them.
    pub refs: Vec<String>,
}

/// Gives each distinct text a small number, in order of appearance.
#[derive(Default)]
struct Numbering(HashMap<String, usize>);

impl Numbering {
    fn number(&mut self, text: &str) -> usize {
        self.0.get(text).copied().unwrap_or_else(|| {
            let number = self.0.len();
            self.0.insert(text.to_owned(), number);
            number
        })
    }

    fn into_texts(self) -> Vec<String> {
        let mut texts = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(text, number)| texts[number] = text);
        texts
    }
}

#[derive(Clone, Copy, Default)]
struct Seen {
    tally: Tally,
    is_opaque: bool,
    is_erased: bool,
}

#[derive(Default)]
struct Gathered {
    references: Numbering,
    actions: Vec<Seen>,
    resources: Numbering,
    /// Resource, manner, action, and the grade of the record that names it.
    touches: Vec<(usize, Manner, usize, Grade)>,
    scratch: String,
}

impl Gathered {
    fn add(&mut self, page: &Page, record: &Record) -> Result<(), QueryError> {
        let (header, grade) = (&record.header, page.view.grade(record));
        self.scratch.clear();
        ActionRef::write(header, &mut self.scratch);
        let action = self.references.number(&self.scratch);
        self.actions.resize(self.actions.len().max(action + 1), Seen::default());
        let seen = &mut self.actions[action];
        if matches!(header.kind(), Kind::Command | Kind::Result) {
            seen.tally.add(header, grade);
        }
        seen.is_erased |= page.view.is_erased(record, 0);
        seen.is_opaque |= page.view.touches_and_opacity(record, |uri, manner| {
            if page.filter.passes_touch(uri, manner) {
                self.touches.push((self.resources.number(uri), manner, action, grade));
            }
        })?;
        Ok(())
    }
}

fn gather(page: &Page) -> Result<Gathered, QueryError> {
    let mut gathered = Gathered::default();
    let (view, filter) = (&page.view, &page.filter);
    let terms = filter.terms();
    let in_one_scan = filter.names_only_agent_and_run();
    if !in_one_scan {
        let mut whole = filter.clone();
        whole.within = None;
        whole.walk(view, 0, |_, action| {
            action.records.iter().try_for_each(|record| gathered.add(page, record))?;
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
    Ok(gathered)
}

impl Question for TouchedRow {
    const NAME: &'static str = "touched";
    const SUMMARY: &'static str = "What was touched, and what was only tried";
    const PARAMETERS: Parameters =
        Parameters::FILTERS.with(&[Parameter::Resource, Parameter::Verb]);
    const IS_AGGREGATE: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.filter.narrow_to_verb(query)?;
        page.notes.extend(blind_spots::undated(&page)?);
        let Gathered { references, actions, resources, mut touches, .. } = gather(&page)?;
        let count = |is_so: fn(&&Seen) -> bool| actions.iter().filter(is_so).count() as u64;
        page.notes.extend(blind_spots::opaque(count(|action| action.is_opaque)));
        page.notes.extend(blind_spots::erased(count(|action| action.is_erased), "action"));

        let (references, resources) = (references.into_texts(), resources.into_texts());
        let row_of =
            |(resource, manner, ..): &(usize, Manner, usize, Grade)| -> (usize, Verb, Basis) {
                (*resource, manner.verb(), manner.basis())
            };
        touches.sort_unstable_by_key(|touch| (row_of(touch), touch.2));
        let mut groups: Vec<_> = touches.chunk_by(|a, b| row_of(a) == row_of(b)).collect();
        groups.sort_by_key(|group| &resources[group[0].0]);
        let (groups, next) = page.slice(groups);
        let rows = groups.into_iter().map(|group| {
            let (resource, verb, basis) = row_of(&group[0]);
            let weighed = group.iter().map(|(_, manner, action, grade)| {
                let (succeeded, grade) = actions[*action].tally.weigh(*manner, *grade);
                (succeeded, manner.condition() != Condition::Perhaps, grade)
            });
            let (succeeded, certain, grade) =
                weighed.fold((false, false, Grade::Imported), Ord::max);
            Self {
                resource: resources[resource].clone(),
                verb: verb.word().to_owned(),
                basis,
                succeeded,
                unknown: !succeeded
                    && group
                        .iter()
                        .any(|(_, manner, action, _)| actions[*action].tally.leaves_open(*manner)),
                certain,
                maybe: match succeeded {
                    true => !certain,
                    false => group.iter().any(|(_, manner, action, _)| {
                        actions[*action].tally.may_have_done_before_failing(*manner)
                    }),
                },
                grade,
                refs: group
                    .chunk_by(|a, b| a.2 == b.2)
                    .map(|same| references[same[0].2].clone())
                    .collect(),
            }
        });
        Ok(page.finish(rows.collect(), next))
    }
}
