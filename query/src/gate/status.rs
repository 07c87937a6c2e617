//! `gate check` and `gate status`: the gate of one remit, and of all.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    GateRow,
    remits::{with_level_changes, worked_in},
    standing,
};
use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::{Query, required},
    },
    error::QueryError,
    findings::{Breaks, Checker},
    model::level::Remit,
};

/// One remit, with its gate to the next level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StatusRow {
    /// The gate.
    #[serde(flatten)]
    pub gate: GateRow,
}

impl Question for StatusRow {
    const NAME: &'static str = "gate/status";
    const SUMMARY: &'static str = "Every class with its level and evidence";
    const PARAMETERS: Parameters = Parameters::FILTERS.with(&[Parameter::Policy]);
    const IS_AGGREGATE: bool = true;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_people()?;
        let trial = query.trial_policy()?;
        let view = &page.view;
        let mut remits = worked_in(&page)?;
        remits.extend(with_level_changes(&page)?.into_iter().cloned());
        let (remits, next) = page.slice(Vec::from_iter(remits));
        let whole = view.unscoped();
        let checker = Checker::new(&whole, page.now).trying_from_now(trial.as_ref());
        let breaks = Breaks::find(&whole)?;
        let row = |remit| Ok(Self { gate: standing::gate(&checker, &breaks, remit, None)? });
        let rows = remits.iter().map(row).collect::<Result<_, QueryError>>()?;
        Ok(page.finish(rows, next))
    }
}

impl Question for GateRow {
    const NAME: &'static str = "gate/check";
    const SUMMARY: &'static str = "Whether a level has been earned";
    const PARAMETERS: Parameters = Parameters::PAGING.requiring(Parameter::Agent).with(&[
        Parameter::Class,
        Parameter::Environment,
        Parameter::To,
        Parameter::Policy,
    ]);
    const IS_LONG: bool = true;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        page.require_all_people()?;
        let trial = query.trial_policy()?;
        let remit = Remit {
            agent: required(&query.agent, "a gate needs an agent")?.to_owned(),
            class: query.class.clone().unwrap_or_default(),
            environment: query.environment.clone().unwrap_or_default(),
        };
        // A verdict must not hang on who asks, so a scope only says whether to answer.
        if !page.view.may_see_agent(&remit.agent) {
            return Err(QueryError::OutOfScope);
        }
        let whole = page.view.unscoped();
        let checker = Checker::new(&whole, page.now).trying_from_now(trial.as_ref());
        let row = standing::gate(&checker, &Breaks::find(&whole)?, &remit, query.to)?;
        Ok(page.finish(vec![row], None))
    }
}
