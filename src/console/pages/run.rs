//! A run, step by step, with a lane for each party and subagent.

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{
    Query, Status,
    answers::{Mark, RecordRow, Story, TimelineRow},
};
use itertools::Itertools;

use super::lists::labels;
use crate::{
    Error, Result,
    console::{
        link::Link,
        not_found,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::Cell,
        text,
    },
};

/// Any further lanes share the last.
const LANES_MAX: usize = 7;
/// Tones that stand out, the most pressing first.
const PRESSING: [&str; 4] = ["bad", "stop", "note", "warn"];

#[derive(Clone, PartialEq, Eq, Hash)]
struct Lane {
    name: String,
    role: String,
}

struct Step {
    index: u64,
    /// Given where it differs from that of the step before.
    date: Option<String>,
    clock: String,
    lanes: Vec<Vec<Cell>>,
    what: Cell,
    findings: Vec<Cell>,
    tone: &'static str,
    stands_out: bool,
    is_nested: bool,
}

#[derive(Template)]
#[template(path = "run.html", config = "src/console/askama.toml")]
struct Timeline {
    lanes: Vec<Lane>,
    steps: Vec<Step>,
    standing_out: usize,
    is_part: bool,
    /// What to say if there is no step.
    none: &'static str,
}

fn lane(row: &TimelineRow, mark: &Mark) -> Lane {
    match row.depth {
        0 => Lane { name: mark.signer.clone(), role: mark.role.clone() },
        _ => Lane { name: row.record.run.clone(), role: "subagent".into() },
    }
}

fn marks(row: &TimelineRow) -> &[Mark] {
    if row.parts.is_empty() { std::slice::from_ref(&row.record.mark) } else { &row.parts }
}

/// A word or two for one record, and its tone.
fn chip(mark: &Mark) -> (String, &'static str) {
    let outcome = mark.outcome.as_deref().unwrap_or_default();
    let word = match &mark.kind[..] {
        _ if mark.compaction => "compaction",
        _ if mark.untrusted => "untrusted",
        "proposal" => "plan",
        "rollback" if outcome == "succeeded" => "rolled back",
        "validation" => return (format!("check {outcome}"), text::tone(outcome)),
        "rollback" | "egress" | "incident" => {
            return (format!("{} {outcome}", mark.kind), text::tone(outcome));
        }
        kind if outcome.is_empty() => kind,
        _ => outcome,
    };
    (word.to_owned(), text::tone(word))
}

fn step(row: &TimelineRow, lanes: &[Lane]) -> Step {
    let record = &row.record;
    let mut placed = vec![Vec::new(); lanes.len()];
    for mark in marks(row) {
        let own = lane(row, mark);
        placed[lanes.iter().position(|it| *it == own).unwrap_or(lanes.len() - 1)].push(chip(mark));
    }
    let severities = row.findings.iter().map(|finding| text::tone(finding.severity.word()));
    let tones: Vec<_> = placed.iter().flatten().map(|(_, tone)| *tone).chain(severities).collect();
    let pressing = PRESSING.into_iter().find(|tone| tones.contains(tone));
    let cells = |chips: Vec<(String, &'static str)>| {
        let counts = chips.iter().counts();
        let cell = |chip: &(String, &'static str)| match counts[chip] {
            1 => Cell::toned(&chip.0, chip.1),
            count => Cell::toned(format!("{} ×{count}", chip.0), chip.1),
        };
        chips.iter().unique().map(cell).collect()
    };
    let name = record.action.as_ref().or(record.mark.name.as_ref()).unwrap_or(&record.mark.kind);
    let mut what = Cell::summary(record.summary.as_deref(), record.content, name).look("main");
    if let Some(reference) = &record.reference {
        let opaque = if row.opaque { " · opaque" } else { "" };
        let below = format!("{}{opaque}", labels(&record.class, &record.environment));
        what = what.look("code").to(Link::action(reference)).below(below);
    } else if row.depth > 0 && record.mark.kind == "run" {
        what = what.to(Link::run(&record.agent, &record.run));
    }
    let findings = row.findings.iter().unique_by(|it| it.code);
    let usual = if row.status == Some(Status::Succeeded) { "good" } else { "plain" };
    Step {
        index: record.mark.index,
        date: Some(record.mark.time.strftime("%Y-%m-%d").to_string()),
        clock: record.mark.time.strftime("%H:%M:%S").to_string(),
        lanes: placed.into_iter().map(cells).collect(),
        what,
        findings: findings
            .map(|it| Cell::toned(it.code.word(), text::tone(it.severity.word())))
            .collect(),
        tone: pressing.unwrap_or(usual),
        stands_out: pressing.is_some(),
        is_nested: row.depth > 0,
    }
}

fn timeline(rows: &[TimelineRow], is_part: bool, none: &'static str) -> Timeline {
    let all = rows.iter().flat_map(|row| marks(row).iter().map(move |mark| lane(row, mark)));
    let mut lanes: Vec<Lane> = all.unique().collect();
    let order = ["agent", "importer", "subagent", "approver", "executor", "sandbox", "monitor"];
    lanes.sort_by_key(|lane| {
        order.iter().position(|role| *role == lane.role).unwrap_or(order.len())
    });
    if lanes.len() > LANES_MAX {
        // Subagents give way before parties do.
        lanes.sort_by_key(|lane| lane.role == "subagent");
        let name = format!("{} others", lanes.drain(LANES_MAX - 1..).count());
        lanes.push(Lane { name, role: String::new() });
    }
    let mut steps: Vec<Step> = rows.iter().map(|row| step(row, &lanes)).collect();
    let mut date = None;
    for step in &mut steps {
        if std::mem::replace(&mut date, step.date.clone()) == step.date {
            step.date = None;
        }
    }
    let standing_out = steps.iter().filter(|step| step.stands_out).count();
    Timeline { lanes, steps, standing_out, is_part, none }
}

/// The goal and the traits, from one action's story: `runs` would count every action of the run.
fn introduce(request: &PageRequest, rows: &[TimelineRow], sheet: &mut Sheet) -> Result<()> {
    let mut own = rows.iter().filter(|row| row.depth == 0).map(|row| &row.record);
    let start = own.clone().find(|record| record.mark.kind == "run");
    let mut goal = start.and_then(|start| start.summary.clone());
    if let Some(record) = own.find(|record| record.reference.is_some()) {
        let mut query = Query::default();
        query.reference.clone_from(&record.reference);
        for story in request.ask_aside::<Story>(&query)?.rows {
            let runs = || story.run_records.iter();
            goal = runs().find_map(|run| run.goal.clone()).or(goal);
            let model = runs().find_map(|run| run.model.as_ref());
            let parent = runs().find_map(|run| run.parent_run.as_ref());
            sheet.traits.extend(story.owner.iter().map(|it| Cell::new(format!("Owner {it}"))));
            sheet.traits.extend(model.map(|it| Cell::new(format!("Model {it}"))));
            sheet.traits.extend(parent.map(|it| {
                Cell::new(format!("Subagent of {it}")).to(Link::to("run").with("run", it))
            }));
        }
    }
    if let Some(goal) = goal {
        sheet.title = Some(Cell::new(text::clipped(&text::flowing(&goal), 200)));
    }
    Ok(())
}

pub(super) fn show(request: &PageRequest) -> Result<Shown> {
    let run =
        request.query.run.as_ref().ok_or_else(|| Error::invalid("this page needs a `run`"))?;
    let answer = request.page::<TimelineRow>()?;
    if answer.rows.is_empty() {
        let mut any = Query::default();
        any.agent = request.query.agent.clone();
        any.run = Some(run.clone());
        any.limit = Some(1);
        if request.ask_aside::<RecordRow>(&any)?.rows.is_empty() {
            return Err(not_found(format!("no run that you may read is known as `{run}`")));
        }
    }
    let related = [
        ("Findings", "findings"),
        ("Touched", "touched"),
        ("Actions", "actions"),
        ("Search", "search"),
    ];
    let related = related
        .map(|(label, page)| Cell::new(label).to(request.here.carry(page, &["agent", "run"])));
    let agent =
        request.query.agent.iter().map(|it| Cell::new(it).to(Link::to("runs").with("agent", it)));
    let is_part = answer.next.is_some() || request.query.cursor.is_some();
    let none = request.if_none("No step of this run matches these filters.");
    let mut sheet = Sheet {
        title: Some(Cell::new(run)),
        trail: [Cell::new("Runs").to(Link::to("runs"))]
            .into_iter()
            .chain(agent)
            .chain([Cell::new(run)])
            .collect(),
        related: related.into(),
        next: answer.next,
        ..Sheet::of(&timeline(&answer.rows, is_part, none))?
    };
    introduce(request, &answer.rows, &mut sheet)?;
    sheet.shown()
}
