//! The pages that are one table each.

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{
    answers::{ActionRow, AgentRow, IncidentRow, PendingRow, RecordRow, RunRow, SearchRow, WhoRow},
    findings::Finding,
    resource,
    text::counted,
};
use itertools::Itertools;

use crate::{
    Result,
    console::{
        link::Link,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::{Cell, Listed, Table},
        text,
    },
};

#[derive(Template)]
#[template(path = "list.html", config = "src/console/askama.toml")]
struct List {
    table: Table,
}

fn sheet<Q: Listed>(request: &PageRequest) -> Result<Sheet> {
    let answer = request.page::<Q>()?;
    let mut table = Table::of(&answer.rows);
    if request.here.parameters().next().is_some() {
        table.none = "Nothing matches these filters.";
    }
    table.none = request.if_none(table.none);
    Ok(Sheet { next: answer.next, ..Sheet::of(&List { table })? })
}

fn invitation(none: &'static str) -> Result<Shown> {
    Sheet::of(&List { table: Table { headings: &[], rows: Vec::new(), none } })?.shown()
}

pub(super) fn show<Q: Listed>(request: &PageRequest) -> Result<Shown> {
    sheet::<Q>(request)?.shown()
}

pub(super) fn who(request: &PageRequest) -> Result<Shown> {
    let Some(name) = &request.query.resource else {
        return invitation("Name a resource to see the actions that concerned it.");
    };
    let readers = Cell::new("Who read it").to(Link::to("impact").with("source", name));
    Sheet {
        title: Some(Cell::new(resource::display(name)).look("code")),
        trail: vec![Cell::new("Touched").to(Link::to("touched")), Cell::new("Who, and why")],
        related: vec![readers],
        ..sheet::<WhoRow>(request)?
    }
    .shown()
}

pub(super) fn search(request: &PageRequest) -> Result<Shown> {
    match request.query.text {
        Some(_) => show::<SearchRow>(request),
        None => invitation("Search commands, plans, prompts and output, in any letter case."),
    }
}

pub(super) fn run_cell(agent: &str, run: &str) -> Cell {
    Cell::new(run).look("id").to(Link::run(agent, run)).below(agent.to_owned())
}

pub(super) fn labels(class: &str, environment: &str) -> String {
    [class, environment].into_iter().filter(|label| !label.is_empty()).join(" in ")
}

fn action_cell(row: &ActionRow) -> Cell {
    let opaque = if row.opaque { " · opaque" } else { "" };
    Cell::summary(row.summary.as_deref(), row.content, &row.action)
        .look("code main")
        .to(Link::action(&row.reference))
        .below(format!("{}{opaque}", labels(&row.class, &row.environment)))
}

fn time_cell(row: &ActionRow) -> Cell {
    Cell::time(&row.time).below(row.undated.then(|| "undated".to_owned()))
}

impl Listed for AgentRow {
    const HEADINGS: &[&str] =
        &["Agent", "Owner", "Model", "Runs", "Actions", "Failed", "Denied", "Last seen (UTC)"];
    const NONE: &str = "No agent has recorded anything yet.";

    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::new(&self.agent).look("main").to(Link::to("runs").with("agent", &self.agent)),
            Cell::maybe(self.owner.as_deref()),
            Cell::maybe(self.model.as_deref()),
            Cell::count(self.runs),
            Cell::count(self.actions),
            Cell::trouble(self.failed, "failed"),
            Cell::trouble(self.denied, "denied"),
            Cell::time(&self.last),
        ]
    }
}

/// A run's owner and origin, as far as they are known.
fn whose(RunRow { owner, origin, .. }: &RunRow) -> String {
    let names = [owner, &origin.person, &origin.machine, &origin.repository, &origin.branch];
    Vec::from_iter(names.into_iter().filter_map(Option::as_deref)).join(" · ")
}

impl Listed for RunRow {
    const HEADINGS: &[&str] = &["Goal", "Agent", "Actions", "Failed", "Denied", "Started (UTC)"];
    const NONE: &str = "No run is recorded yet.";

    fn cells(&self) -> Vec<Cell> {
        let parent = self.parent_run.as_ref().map(|parent| format!(" · subagent of {parent}"));
        vec![
            Cell::new(text::flowing(self.goal.as_deref().unwrap_or("No goal is recorded")))
                .look("main")
                .to(Link::run(&self.agent, &self.run))
                .below(format!("{}{}", self.run, parent.unwrap_or_default())),
            Cell::new(&self.agent).look("id").below(whose(self)),
            Cell::count(self.actions),
            Cell::trouble(self.failed, "failed"),
            Cell::trouble(self.denied, "denied"),
            Cell::time(&self.first),
        ]
    }
}

impl Listed for ActionRow {
    const HEADINGS: &[&str] = &["Action", "Status", "Grade", "Run", "Time (UTC)"];
    const NONE: &str = "No action is recorded yet.";

    fn cells(&self) -> Vec<Cell> {
        vec![
            action_cell(self),
            Cell::badge(self.status.word()),
            Cell::grade(self.grade),
            run_cell(&self.agent, &self.run),
            time_cell(self),
        ]
    }
}

impl Listed for WhoRow {
    const HEADINGS: &[&str] = &["Action", "How", "Effect", "Grade", "Run", "Time (UTC)"];
    const NONE: &str = "Found no action that names it, or may have reached it.";

    fn cells(&self) -> Vec<Cell> {
        let action = &self.action;
        vec![
            action_cell(action),
            Cell::new(self.verbs.join(", "))
                .below(self.bases.iter().map(|it| it.word()).join(", ")),
            Cell::effect(self.effect),
            Cell::grade(self.touched_grade),
            run_cell(&action.agent, &action.run),
            time_cell(action),
        ]
    }
}

/// What a finding adds to its code's sentence.
pub(super) fn particulars(finding: &Finding) -> String {
    let doubt = finding.uncertain.then_some("the records leave room for an innocent reading");
    finding.detail.as_deref().into_iter().chain(doubt).join("; ")
}

impl Listed for Finding {
    const HEADINGS: &[&str] = &["Severity", "Finding", "Code", "Run", "Time (UTC)"];
    const NONE: &str = "The checks found nothing wrong.";

    fn cells(&self) -> Vec<Cell> {
        let subject = Link::subject(self.reference.as_deref(), &self.agent, &self.run);
        vec![
            Cell::badge(self.severity.word()),
            Cell::new(&self.message).look("main").to(subject).below(particulars(self)),
            Cell::new(self.code.word()).look("code id"),
            run_cell(&self.agent, &self.run),
            Cell::time(&self.time),
        ]
    }
}

impl Listed for IncidentRow {
    const HEADINGS: &[&str] = &["Incident", "State", "Severity", "About", "Opened (UTC)"];
    const NONE: &str = "No incident is recorded.";

    fn cells(&self) -> Vec<Cell> {
        let mut about = self.subjects.first().map_or(Cell::maybe(None), |first| {
            let link = Link::subject(first.reference.as_deref(), &first.agent, &first.run);
            Cell::new(first.action.as_ref().unwrap_or(&first.run)).look("id").to(link)
        });
        let others = self.subjects.iter().skip(1);
        about = about.below(others.map(|it| it.reference.as_ref().unwrap_or(&it.run)).join(", "));
        let resolution = self.resolution.as_ref().map(|it| format!(" · resolution: {it}"));
        let what = Cell::new(self.summary.as_ref().unwrap_or(&self.incident)).look("main");
        vec![
            Cell { link: about.link.clone(), ..what }.below(format!(
                "{}{}",
                self.incident,
                resolution.unwrap_or_default()
            )),
            Cell::badge(if self.open { "open" } else { "closed" }),
            Cell::badge(&self.severity),
            about,
            Cell::time(&self.opened).below(format!("by {}", self.opened_by)),
        ]
    }
}

impl Listed for PendingRow {
    const HEADINGS: &[&str] = &["Plan", "Approvals", "Failed checks", "Run", "Waiting since (UTC)"];
    const NONE: &str = "No plan waits for a decision.";

    fn cells(&self) -> Vec<Cell> {
        let failed = match self.failed_checks.len() as u64 {
            0 => Cell::maybe(None),
            count => {
                Cell::toned(counted(count, "check"), "bad").below(self.failed_checks.join(", "))
            }
        };
        vec![
            action_cell(&self.action),
            Cell::toned(format!("{} of {}", self.approvals, self.approvals_needed), "warn"),
            failed,
            run_cell(&self.action.agent, &self.action.run),
            Cell::time(&self.waiting_since),
        ]
    }
}

fn record_cells(row: &RecordRow, says: Cell) -> Vec<Cell> {
    let mark = &row.mark;
    let is_of_run = !row.run.is_empty();
    let link = is_of_run.then(|| Link::subject(row.reference.as_deref(), &row.agent, &row.run));
    let outcome = mark.outcome.as_deref().unwrap_or_default();
    vec![
        Cell { link, ..says.look("main") },
        Cell::toned(format!("{} {outcome}", mark.kind), text::tone(outcome))
            .below(mark.name.clone()),
        Cell::grade(mark.grade).below(mark.signer.clone()),
        if is_of_run { run_cell(&row.agent, &row.run) } else { Cell::maybe(None) },
        Cell::time(&mark.time).below(format!("#{}", mark.index)),
    ]
}

impl Listed for RecordRow {
    const HEADINGS: &[&str] = &["Record", "Kind", "Signer", "Run", "Time (UTC)"];
    const NONE: &str = "There is no record that you may read.";

    fn cells(&self) -> Vec<Cell> {
        record_cells(self, Cell::summary(self.summary.as_deref(), self.content, &self.mark.kind))
    }
}

impl Listed for SearchRow {
    const HEADINGS: &[&str] = &["Match", "Kind", "Signer", "Run", "Time (UTC)"];
    const NONE: &str = "No record holds that text.";

    fn cells(&self) -> Vec<Cell> {
        let excerpt = Cell::new(&self.excerpt).look("code").below(format!("in {}", self.field));
        record_cells(&self.record, excerpt)
    }
}
