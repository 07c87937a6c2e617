//! One action: what is wrong with it, its plan beside what ran, and its story.

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{
    answers::{ActionRow, Story},
    findings::{Code, Difference, Finding},
};
use similar::{ChangeTag, TextDiff};

use super::{
    facts::{Chapter, chapters},
    lists::{labels, particulars},
};
use crate::{
    Result,
    console::{
        link::Link,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::Cell,
        text,
    },
};

const STEPS_COMPARED: usize = 20;
const STEP_CHARS_MAX: usize = 600;

/// A stretch of text, which is marked if the other side lacks it.
struct Piece {
    text: String,
    is_marked: bool,
}

struct Line {
    label: Option<String>,
    pieces: Vec<Piece>,
}

struct Comparison {
    is_approved: bool,
    differs: bool,
    planned: Vec<Line>,
    ran: Vec<Line>,
}

struct Fault {
    severity: Cell,
    message: String,
    code: &'static str,
    particulars: String,
    records: Vec<Cell>,
}

#[derive(Template)]
#[template(path = "action.html", config = "src/console/askama.toml")]
struct Action {
    faults: Vec<Fault>,
    comparisons: Vec<Comparison>,
    goal: Option<String>,
    /// The source and the text of each untrusted thing that it read.
    untrusted: Vec<(String, String)>,
    chapters: Vec<Chapter>,
    can_prove: bool,
}

fn words(text: &str) -> Vec<&str> {
    let is_inside = |c: char| c.is_alphanumeric() || c == '_';
    let pieces = text.split_inclusive(|c| !is_inside(c));
    let parted = pieces.flat_map(|it| {
        <[&str; 2]>::from(it.split_at(it.trim_end_matches(|c| !is_inside(c)).len()))
    });
    parted.filter(|word| !word.is_empty()).collect()
}

/// The planned side, and the side that ran.
fn marked(difference: &Difference) -> [Line; 2] {
    let [planned, ran] =
        [&difference.planned, &difference.ran].map(|it| words(it.as_deref().unwrap_or_default()));
    let diff = TextDiff::from_slices(&planned, &ran);
    [ChangeTag::Insert, ChangeTag::Delete].map(|of_other_side| {
        let mut pieces: Vec<Piece> = Vec::new();
        for change in diff.iter_all_changes().filter(|change| change.tag() != of_other_side) {
            let is_marked = change.tag() != ChangeTag::Equal;
            match pieces.last_mut().filter(|last| last.is_marked == is_marked) {
                Some(last) => last.text.push_str(change.value()),
                None => pieces.push(Piece { text: change.value().to_owned(), is_marked }),
            }
        }
        Line { label: Some(difference.field.clone()).filter(|it| it != "command"), pieces }
    })
}

fn unmarked<'a>(texts: impl ExactSizeIterator<Item = &'a String>) -> Vec<Line> {
    let more = texts.len().checked_sub(STEPS_COMPARED + 1).map(|it| format!("and {} more", it + 1));
    let texts = texts.take(STEPS_COMPARED).map(|it| text::clipped(it, STEP_CHARS_MAX)).chain(more);
    texts.map(|text| Line { label: None, pieces: vec![Piece { text, is_marked: false }] }).collect()
}

/// One for each command that left the plan, or else one of the whole plan.
fn comparisons(story: &Story) -> Vec<Comparison> {
    let granted = || story.approvals.iter().filter(|it| it.decision == "granted");
    let mismatch = |finding: &Finding| {
        let sides = finding.differences.iter().map(|it| <(Line, Line)>::from(marked(it)));
        let (planned, ran) = sides.unzip();
        let is_approved = granted().any(|grant| finding.records.contains(&grant.index));
        Comparison { is_approved, differs: true, planned, ran }
    };
    let found = story.findings.iter().filter(|it| it.code == Code::PlanMismatch);
    if found.clone().next().is_some() {
        return found
            .filter(|it| !it.differences.is_empty())
            .take(STEPS_COMPARED)
            .map(mismatch)
            .collect();
    }
    let cited = granted().filter(|grant| grant.cited).find_map(|grant| grant.proposal);
    let plan = story.proposals.iter().rfind(|plan| cited.is_none_or(|index| index == plan.index));
    let plan = plan.filter(|plan| !plan.steps.is_empty() && !story.commands.is_empty());
    Vec::from_iter(plan.map(|plan| Comparison {
        is_approved: cited.is_some(),
        differs: false,
        planned: unmarked(plan.steps.iter().map(|step| &step.text)),
        ran: unmarked(story.commands.iter().map(|command| &command.step.text)),
    }))
}

fn fault(finding: &Finding) -> Fault {
    Fault {
        severity: Cell::badge(finding.severity.word()),
        message: finding.message.clone(),
        code: finding.code.word(),
        particulars: particulars(finding),
        records: finding.records.iter().take(8).copied().map(Cell::record).collect(),
    }
}

/// The heading that an action's pages share.
pub(super) fn heading(row: &ActionRow, sheet: Sheet) -> Sheet {
    let title = row.summary.as_ref().map(|summary| text::clipped(summary, 160));
    let mut traits = vec![Cell::badge(row.status.word()), Cell::grade(row.grade)];
    if row.opaque {
        traits.push(Cell {
            hint: Some("The command could not be read in full, so it may have touched more"),
            ..Cell::toned("opaque", "warn")
        });
    }
    traits.push(Cell::new(labels(&row.class, &row.environment)));
    traits.push(Cell::new(format!("{} UTC", text::when(&row.time))));
    if row.undated {
        traits.push(Cell::toned("undated", "warn"));
    }
    Sheet {
        title: Some(Cell::summary(title.as_deref(), row.content, &row.action).look("code")),
        trail: vec![
            Cell::new(&row.agent).to(Link::to("runs").with("agent", &row.agent)),
            Cell::new(&row.run).to(Link::run(&row.agent, &row.run)),
            Cell::new(&row.action).to(Link::action(&row.reference)),
        ],
        traits,
        ..sheet
    }
}

pub(super) fn show(request: &PageRequest) -> Result<Shown> {
    let story: Story = request.one()?;
    let untrusted = story.context.iter().filter(|it| it.trusted == Some(false)).take(3);
    let brief = |text: &Option<String>| text::clipped(text.as_deref().unwrap_or_default(), 300);
    let is_runs_goal = story.run_records.iter().any(|run| run.goal == story.goal);
    let action = Action {
        faults: story.findings.iter().map(fault).collect(),
        comparisons: comparisons(&story),
        goal: story.goal.as_ref().filter(|_| !is_runs_goal).map(|goal| text::clipped(goal, 400)),
        untrusted: untrusted.map(|it| (brief(&it.source), brief(&it.text))).collect(),
        chapters: chapters(&story),
        can_prove: request.can_prove(),
    };
    let row = &story.action;
    let mut sheet = heading(row, Sheet::of(&action)?);
    sheet.related.push(Cell::new("Timeline").to(Link::run(&row.agent, &row.run)));
    sheet.related.push(Cell::new("Impact").to(Link::to("impact").with("ref", &row.reference)));
    let proof = Link::to("proof").with("index", row.index);
    if request.can_prove() {
        sheet.related.push(Cell::new("Download proof").to(proof));
    }
    sheet.shown()
}
