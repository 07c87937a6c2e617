//! `runs` and `agents`.

use std::{collections::BTreeMap, ops::ControlFlow};

use foldhash::HashMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{blind_spots, story::run_facts};
use crate::{
    engine::{
        completeness::Cause,
        echoes::Echoes,
        page::{Answer, Page, Question},
        parameters::Parameters,
        query::Query,
        spending::Spending,
    },
    error::QueryError,
    findings::Checker,
    model::{
        action::{ActionRef, Status},
        index::Term,
        origin::Origin,
        record::Record,
        tally::Tally,
    },
    text::{non_empty, shorten},
    time,
};

const STREAMED_TOTALS: &str = "some tokens or costs are known only from streams, which may miss \
    earlier turns, or count those of a fork's parent; import the transcripts to be sure";

/// One run, with counts of the actions that pass the filters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunRow {
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
    /// The start of the goal.
    pub goal: Option<String>,
    /// Who answers for the run.
    pub owner: Option<String>,
    /// The model that the agent ran on.
    pub model: Option<String>,
    /// For a subagent, the run that started it.
    pub parent_run: Option<String>,
    /// Whether a record says that the run ended, and no later one that it was resumed.
    pub ended: bool,
    /// The time of its earliest record.
    pub first: Timestamp,
    /// The time of its latest record.
    pub last: Timestamp,
    /// How many actions it has.
    pub actions: u64,
    /// How many of the actions failed.
    pub failed: u64,
    /// How many of the actions were denied.
    pub denied: u64,
    /// Whose it is, and where it ran.
    #[serde(flatten)]
    pub origin: Origin,
    /// What it cost, in millionths of a US dollar, if its host or its results say.
    pub cost_micros: Option<u64>,
    /// The tokens that went into its model, cached ones included, if its host says.
    pub input_tokens: Option<u64>,
    /// The tokens that came out of its model, if its host says.
    pub output_tokens: Option<u64>,
}

/// One agent, with counts of the runs and actions that pass the filters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentRow {
    /// The agent's id.
    pub agent: String,
    /// The owner that its latest run states.
    pub owner: Option<String>,
    /// The model that its latest run states.
    pub model: Option<String>,
    /// The time of its earliest record.
    pub first: Timestamp,
    /// The time of its latest record.
    pub last: Timestamp,
    /// How many runs it has.
    pub runs: u64,
    /// How many actions it has.
    pub actions: u64,
    /// How many of the actions failed.
    pub failed: u64,
    /// How many of the actions were denied.
    pub denied: u64,
}

/// When a run was active, and how its actions ended.
struct RunCounts {
    first_index: u64,
    first: i64,
    last: i64,
    actions: HashMap<String, Tally>,
    /// The first model that a record names. A hook starts a run before the model is known.
    model: Option<String>,
    spending: Spending,
}

impl RunCounts {
    fn cost_micros(&self, stated: Option<u64>) -> Option<u64> {
        let of_actions = self.actions.values().map(Tally::cost).fold(0, u64::saturating_add);
        stated.max(Some(of_actions).filter(|cost| *cost > 0))
    }

    fn count(&self, status: Status) -> u64 {
        self.actions.values().filter(|tally| tally.status() == status).count() as u64
    }
}

/// An agent, a run, and what is counted of it.
type Run = (String, String, RunCounts);

/// Takes out each echo whose original is counted, and each run that has nothing else to it.
fn drop_echoes(
    page: &mut Page,
    runs: &mut HashMap<(String, String), RunCounts>,
) -> Result<(), QueryError> {
    let echoes = Echoes::new(&page.view);
    let run_of = |action: &ActionRef| (action.agent.clone(), action.run.clone());
    let mut counted = Vec::new();
    for (echo, original) in echoes.among(&page.filter)? {
        let run = runs.get_mut(&run_of(&original));
        if let Some(own) = run.and_then(|run| run.actions.get_mut(&original.action)) {
            echoes.take_outcome(own, &echo)?;
            counted.push(echo);
        }
    }
    for echo in counted {
        let Some(run) = runs.get_mut(&run_of(&echo)) else { continue };
        if run.actions.remove(&echo.action).is_some()
            && run.actions.is_empty()
            && run_facts(&page.view, &echo.agent, &echo.run)?.iter().all(|it| it.goal.is_none())
        {
            runs.remove(&run_of(&echo));
        }
    }
    page.completeness.extend(echoes.gap());
    Ok(())
}

/// The runs with a record or an action that passes, oldest first.
fn gather(page: &mut Page) -> Result<Vec<Run>, QueryError> {
    let view = &page.view;
    let filter = &page.filter;
    let mut runs: HashMap<(String, String), RunCounts> = HashMap::default();
    let mut add = |mut record: Record| {
        let time = record.time();
        let grade = view.grade(&record);
        let ids =
            (std::mem::take(&mut record.header.agent), std::mem::take(&mut record.header.run));
        let fresh = || RunCounts {
            first_index: record.index,
            first: time,
            last: time,
            actions: HashMap::default(),
            model: None,
            spending: Spending::default(),
        };
        let run = runs.entry(ids).or_insert_with(fresh);
        run.first_index = run.first_index.min(record.index);
        run.first = run.first.min(time);
        run.last = run.last.max(time);
        run.spending.add(&record, grade);
        let mut header = record.header;
        if run.model.is_none() {
            run.model = non_empty(&header.model_epoch);
        }
        if !header.action.is_empty() {
            run.actions.entry(std::mem::take(&mut header.action)).or_default().add(&header, grade);
        }
    };
    let mut terms = filter.terms();
    let in_one_scan = filter.names_only_agent_and_run() && filter.within.is_none();
    if !in_one_scan {
        filter.walk(view, 0, |_, action| {
            action.records.into_iter().for_each(&mut add);
            Ok(ControlFlow::Continue(()))
        })?;
        terms.push(Term::action(""));
    }
    if !filter.asks_of_content() {
        view.scan(filter.scan(&terms), |record| {
            if filter.passes_record(&record) && (in_one_scan || record.header.action.is_empty()) {
                add(record);
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    for counts in runs.values_mut() {
        counts.actions.retain(|_, tally| !tally.is_copy());
    }
    drop_echoes(page, &mut runs)?;
    let mut runs: Vec<Run> =
        runs.into_iter().map(|((agent, run), counts)| (agent, run, counts)).collect();
    runs.sort_unstable_by_key(|(.., counts)| (counts.first, counts.first_index));
    Ok(runs)
}

impl Question for RunRow {
    const NAME: &'static str = "runs";
    const SUMMARY: &'static str = "The runs and their goals";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS;
    const IS_AGGREGATE: bool = true;

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.completeness.extend(blind_spots::undated(&page)?);
        let runs = gather(&mut page)?;
        let (runs, next) = page.slice(runs);
        let checker = Checker::new(&page.view, page.now);
        let mut rows = Vec::with_capacity(runs.len());
        for (agent, run, counts) in runs {
            let facts = run_facts(&page.view, &agent, &run)?;
            let totals = counts.spending.totals(&page.view)?;
            let [input_tokens, output_tokens] = totals.tokens;
            if totals.is_in_doubt {
                page.completeness.add(Cause::Unchecked, STREAMED_TOTALS);
            }
            rows.push(Self {
                cost_micros: counts.cost_micros(totals.cost),
                input_tokens,
                output_tokens,
                goal: facts.iter().find_map(|run| run.goal.clone()).map(shorten),
                owner: facts.iter().find_map(|run| run.owner.clone()),
                model: facts.iter().find_map(|run| run.model.clone()).or(counts.model.clone()),
                parent_run: facts.iter().find_map(|run| run.parent_run.clone()),
                ended: checker.has_ended(&agent, &run)?,
                first: time::timestamp(counts.first),
                last: time::timestamp(counts.last),
                actions: counts.actions.len() as u64,
                failed: counts.count(Status::Failed),
                denied: counts.count(Status::Denied),
                origin: page.view.origin(&agent, &run)?.origin,
                agent,
                run,
            });
        }
        drop(checker);
        Ok(page.finish(rows, next))
    }
}

impl Question for AgentRow {
    const NAME: &'static str = "agents";
    const SUMMARY: &'static str = "The agents";
    const PARAMETERS: Parameters = Parameters::CONTENT_FILTERS;
    const IS_AGGREGATE: bool = true;

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        page.completeness.extend(blind_spots::undated(&page)?);
        let mut agents: BTreeMap<String, Vec<(String, RunCounts)>> = BTreeMap::new();
        for (agent, run, counts) in gather(&mut page)? {
            agents.entry(agent).or_default().push((run, counts));
        }
        let (agents, next) = page.slice(agents.into_iter().collect());
        let mut rows = Vec::with_capacity(agents.len());
        for (agent, runs) in agents {
            let latest = runs.iter().max_by_key(|(_, counts)| counts.last);
            let facts = match latest {
                Some((run, _)) => run_facts(&page.view, &agent, run)?,
                None => Vec::new(),
            };
            let all_counts = || runs.iter().map(|(_, counts)| counts);
            rows.push(Self {
                owner: facts.iter().find_map(|run| run.owner.clone()),
                model: (facts.iter().find_map(|run| run.model.clone()))
                    .or_else(|| latest?.1.model.clone()),
                first: time::timestamp(all_counts().map(|run| run.first).min().unwrap_or_default()),
                last: time::timestamp(all_counts().map(|run| run.last).max().unwrap_or_default()),
                runs: runs.len() as u64,
                actions: all_counts().map(|run| run.actions.len() as u64).sum(),
                failed: all_counts().map(|run| run.count(Status::Failed)).sum(),
                denied: all_counts().map(|run| run.count(Status::Denied)).sum(),
                agent,
            });
        }
        Ok(page.finish(rows, next))
    }
}
