//! `why`: one action's story.

use deedbook_proto::v1::{Flag, Kind, details::Body};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ActionRow, fact::*};
use crate::{
    engine::{
        action::Action,
        completeness::{Cause, Completeness},
        echoes::Echoes,
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::View,
    },
    error::QueryError,
    findings::{Breaks, Checker, Finding, Origin, origins},
    model::{
        governance::Grade,
        index::{Tags, Term},
        marks,
        record::Record,
        scan::Scan,
    },
};

/// How much of a run's own context is shown for an action that cites none.
const RUN_CONTEXT_MAX: usize = 10;
/// A run has a start and an end, perhaps from a few parties.
const RUN_RECORDS_MAX: usize = 16;

/// One action in full: why it was taken, who allowed it, what ran and what followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Story {
    /// The action in brief.
    #[serde(flatten)]
    pub action: ActionRow,
    /// The latest prompt that led to the action, or else the run's goal.
    pub goal: Option<String>,
    /// Who answers for the run.
    pub owner: Option<String>,
    /// The rationale of the proposal that was carried out, or else of the latest.
    pub rationale: Option<String>,
    /// That proposal's confidence, from 0 to 1.
    pub confidence: Option<f64>,
    /// The start and end of its run, best-graded first.
    pub run_records: Vec<Fact<Run>>,
    /// What it cites, or else what its run was last told.
    pub context: Vec<Fact<Context>>,
    /// Its plans.
    pub proposals: Vec<Fact<Proposal>>,
    /// The checks that were made.
    pub validations: Vec<Fact<Validation>>,
    /// The decisions on its plans.
    pub approvals: Vec<Fact<Approval>>,
    /// What ran.
    pub commands: Vec<Fact<Command>>,
    /// The calls of subagents that it started.
    pub nested_calls: Vec<Fact<NestedCall>>,
    /// Its requests to the network.
    pub egress: Vec<Fact<Egress>>,
    /// How its commands ended.
    pub results: Vec<Fact<CommandResult>>,
    /// The health probes that followed.
    pub health: Vec<Fact<Health>>,
    /// The attempts to undo it.
    pub rollbacks: Vec<Fact<Rollback>>,
    /// The incident records about it.
    pub incidents: Vec<Fact<Incident>>,
    /// Its records of kinds that this release does not know.
    pub unknown_records: Vec<Fact<Unknown>>,
    /// Where its run first met the targets of its command. Only `why` looks for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Origin>,
    /// Worst first, and then those of the streams that its records came in.
    pub findings: Vec<Finding>,
}

fn facts<'a, T: Statement>(
    view: &View,
    records: impl IntoIterator<Item = &'a Record>,
) -> Result<Vec<Fact<T>>, QueryError> {
    records.into_iter().map(|record| fact(view, record)).collect()
}

/// Records of one kind that are about a whole run.
fn about_run(
    view: &View,
    agent: &str,
    run: &str,
    kind: Kind,
    most: usize,
    newest_before: Option<u64>,
) -> Result<Vec<Record>, QueryError> {
    let terms = [Term::run(run), Term::action("")];
    let scan = Scan {
        tags: Tags::of(&[kind]),
        indexes: 0..newest_before.unwrap_or(u64::MAX),
        newest_first: newest_before.is_some(),
        ..Scan::terms(&terms)
    };
    view.collect(scan, most, |Record { header, .. }| {
        header.kind() == kind
            && header.action.is_empty()
            && !marks::is_usage(header)
            && !marks::is_pairing(header)
            && header.check != marks::CLOSING_MESSAGE
            && header.run == run
            && header.agent == agent
    })
}

/// A run's own records, best-graded first.
pub(super) fn run_facts(view: &View, agent: &str, run: &str) -> Result<Vec<Fact<Run>>, QueryError> {
    let mut found: Vec<Fact<Run>> =
        facts(view, &about_run(view, agent, run, Kind::Run, RUN_RECORDS_MAX, None)?)?;
    found.sort_by_key(|fact| std::cmp::Reverse(fact.grade));
    Ok(found)
}

/// What the action cites from outside itself. If it cites nothing, what its run was last told.
fn outside_context(
    view: &View,
    action: &Action,
    completeness: &mut Completeness,
) -> Result<Vec<Record>, QueryError> {
    let mut hashes: Vec<_> =
        action.records.iter().flat_map(|record| &record.header.context).collect();
    hashes.sort();
    hashes.dedup();
    let mut records = Vec::new();
    if hashes.is_empty() {
        let ids = &action.reference;
        let before = action.lead().map(|lead| lead.index);
        records =
            about_run(view, &ids.agent, &ids.run, Kind::Context, RUN_CONTEXT_MAX + 1, before)?;
        if records.len() > RUN_CONTEXT_MAX {
            records.pop();
            let message =
                format!("only the last {RUN_CONTEXT_MAX} things that the run was told are shown");
            completeness.add(Cause::Limit, message);
        }
    }
    for hash in &hashes {
        records.extend(view.cited(hash)?);
    }
    if let absent @ 1.. = hashes.len().saturating_sub(records.len()) {
        let message = format!(
            "it cites {absent} context record(s) that the ledger does not have, or that you may not read"
        );
        completeness.add(Cause::AbsentRecords, message);
    }
    records.retain(|record| action.records.iter().all(|own| own.index != record.index));
    Ok(records)
}

fn is_nested_call(view: &View, record: &Record) -> Result<bool, QueryError> {
    // Only importers write them, so other context is not read twice.
    Ok(!record.header.source.is_empty()
        && matches!(view.shown_details(record)?.0.body, Some(Body::Context(context)) if context.nested_call.is_some()))
}

fn approvals(view: &View, action: &Action) -> Result<Vec<Fact<Approval>>, QueryError> {
    let link = |record: &Record| {
        let mut approval: Fact<Approval> = fact(view, record)?;
        let hash = record.hash();
        let decided = action
            .of_kind(Kind::Proposal)
            .find(|proposal| record.header.proposal[..] == proposal.hash());
        approval.says.proposal = decided.map(|proposal| proposal.index);
        approval.says.cited = action
            .of_kind(Kind::Command)
            .any(|command| command.header.approvals.iter().any(|cited| cited[..] == hash));
        Ok(approval)
    };
    action.of_kind(Kind::Approval).map(link).collect()
}

impl Question for Story {
    const NAME: &'static str = "why";
    const SUMMARY: &'static str = "One action's story";
    const PARAMETERS: Parameters = Parameters::PAGING.with(&[
        Parameter::Reference,
        Parameter::Commit,
        Parameter::Agent,
        Parameter::Run,
    ]);

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let mut action = page.action(query)?;
        let echoes = Echoes::new(&page.view);
        action.links = echoes.links(&action)?;
        let checker = Checker::new(&page.view, page.now);
        let breaks = Breaks::beside(&page.view, &action.records)?;
        let mut story = Self::tell(&checker, &action, breaks, &mut page.completeness)?;
        story.origins = origins(&page.view, &action)?;
        page.completeness.add_all(Cause::Unchecked, checker.notes());
        for reference in &action.links.echoes {
            // A proxy that holds a call up has its checks and approvals.
            let echo = Action::load(&page.view, reference.clone())?;
            story.validations.extend(facts(&page.view, echo.of_kind(Kind::Validation))?);
            story.approvals.extend(approvals(&page.view, &echo)?);
            echoes.take_outcome(&mut action.summary.tally, reference)?;
            story.action.status = action.status(&page.view)?;
        }
        if story.has_cut_text() {
            page.completeness.add(Cause::CutText, "some of its text was too long, and was cut");
        }
        Ok(page.finish(vec![story], None))
    }
}

/// The policy follows the labels of whoever ran it, so a reader should hear of a plan with others.
fn relabelled(action: &Action) -> Option<String> {
    let class = action.summary.class();
    let environment = action.summary.environment();
    let differs = |stated: &str, judged: &str| !stated.is_empty() && stated != judged;
    let Record { index, header, .. } = action.of_kind(Kind::Proposal).rfind(|plan| {
        differs(&plan.header.class, class) || differs(&plan.header.environment, environment)
    })?;
    Some(format!(
        "the plan of record {index} says class `{}` in `{}`, and it is judged as `{class}` in `{environment}`",
        header.class, header.environment
    ))
}

impl Story {
    fn has_cut_text(&self) -> bool {
        fn any<T>(facts: &[Fact<T>]) -> bool {
            facts.iter().any(|fact| !fact.cut.is_empty())
        }
        any(&self.run_records)
            || any(&self.context)
            || any(&self.proposals)
            || any(&self.validations)
            || any(&self.commands)
            || any(&self.nested_calls)
            || any(&self.results)
            || any(&self.health)
    }

    /// Puts an action's story together. `breaks` are the findings of the streams that its records
    /// came in.
    pub(crate) fn tell(
        checker: &Checker,
        action: &Action,
        breaks: Vec<Finding>,
        completeness: &mut Completeness,
    ) -> Result<Self, QueryError> {
        let view = checker.view;
        let outside = outside_context(view, action, completeness)?;
        let mut context: Vec<&Record> = outside.iter().collect();
        let mut nested = Vec::new();
        for record in action.of_kind(Kind::Context) {
            if is_nested_call(view, record)? {
                nested.push(record);
            } else if !marks::is_pairing(&record.header) {
                context.push(record);
            }
        }
        context.sort_by_key(|record| record.index);
        let prompt = context.iter().rposition(|record| record.header.has(Flag::Prompt));
        let context: Vec<Fact<Context>> = facts(view, context)?;

        let cited = action.lead().map(|lead| &lead.header.proposal[..]);
        let carried_out =
            action.of_kind(Kind::Proposal).position(|proposal| cited == Some(&proposal.hash()));
        let proposals: Vec<Fact<Proposal>> = facts(view, action.of_kind(Kind::Proposal))?;
        let plan = carried_out.map(|position| &proposals[position]).or(proposals.last());

        // A host may write a call's reasoning after an enforcing hook has stored its plan.
        let imported = proposals.iter().filter(|proposal| proposal.grade == Grade::Imported);
        let rationale = plan.into_iter().chain(imported).find_map(|it| it.rationale.clone());

        let mut run_records = run_facts(view, &action.reference.agent, &action.reference.run)?;
        if !action.reference.action.is_empty() {
            run_records.extend(facts(view, action.of_kind(Kind::Run))?);
        }
        if let Some(hint) = relabelled(action) {
            completeness.hint(hint);
        }
        for echo in &action.links.echoes {
            completeness.hint(format!("`{echo}` is an echo of this call"));
        }
        if let Some(original) = &action.links.echo_of {
            completeness.hint(format!("this is an echo of `{original}`, and no second call"));
        }
        if let Some(original) = &action.links.may_echo {
            completeness.hint(format!("this may be an echo of `{original}`"));
        }
        let mut findings = checker.check(action)?;
        findings.extend(breaks);
        Ok(Self {
            action: ActionRow::of(view, action)?,
            goal: prompt
                .and_then(|position| context[position].text.clone())
                .or_else(|| run_records.iter().find_map(|run| run.goal.clone())),
            owner: run_records.iter().find_map(|run| run.owner.clone()),
            rationale,
            confidence: plan.and_then(|plan| plan.confidence),
            run_records,
            context,
            validations: facts(view, action.of_kind(Kind::Validation))?,
            approvals: approvals(view, action)?,
            commands: facts(view, action.of_kind(Kind::Command))?,
            nested_calls: facts(view, nested)?,
            egress: facts(view, action.of_kind(Kind::Egress))?,
            results: facts(view, action.of_kind(Kind::Result))?,
            health: facts(view, action.of_kind(Kind::Health))?,
            rollbacks: facts(view, action.of_kind(Kind::Rollback))?,
            incidents: facts(view, action.of_kind(Kind::Incident))?,
            unknown_records: facts(view, action.of_kind(Kind::Unspecified))?,
            origins: Vec::new(),
            proposals,
            findings,
        })
    }
}
