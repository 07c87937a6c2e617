//! Gates: how far each remit is from its next level, and how its level has changed.

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{
    Level, Remit,
    gate::{GateRow, Group, LevelRow, ReplayRow, StatusRow, successes_needed},
};

use super::lists::labels;
use crate::{
    Error, Result,
    console::{
        charts::{Evidence, Levels},
        link::Link,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::{Cell, Listed, Table},
        text,
    },
};

const CHANGES_SHOWN: usize = 20;
const LINKS_SHOWN: usize = 5;

struct Meter {
    label: &'static str,
    has: u64,
    needs: u64,
}

/// A sentence, with a badge before it and links after it.
struct Remark {
    badge: Cell,
    text: String,
    links: Vec<Cell>,
}

struct Gate {
    name: String,
    actions: Link,
    ladder: Vec<Cell>,
    verdict: Cell,
    meters: Vec<Meter>,
    remarks: Vec<Remark>,
    evidence: Option<Evidence>,
    levels: Option<Levels>,
    history: Table,
}

#[derive(Template)]
#[template(path = "gates.html", config = "src/console/askama.toml")]
struct Gates {
    /// For one level change: what it was, and what working it out again gave.
    replay: Option<(Table, Remark)>,
    gates: Vec<Gate>,
    /// The remits that no rule of the policy covers.
    unruled: Vec<Cell>,
}

pub(super) fn has_rule(gate: &GateRow) -> bool {
    gate.reasons.iter().all(|reason| reason.code != "no-rule")
}

fn named(remit: &Remit) -> String {
    let labels = labels(&remit.class, &remit.environment);
    format!("{}: {}", remit.agent, if labels.is_empty() { "no class" } else { &labels })
}

fn records(indexes: &[u64]) -> Vec<Cell> {
    indexes.iter().take(LINKS_SHOWN).copied().map(Cell::record).collect()
}

impl Listed for LevelRow {
    const HEADINGS: &[&str] = &["Change", "Why", "By", "Time (UTC)"];
    const NONE: &str = "The level has never changed.";

    fn cells(&self) -> Vec<Cell> {
        let (change, tone) =
            if self.to > self.from { ("promoted", "good") } else { ("demoted", "bad") };
        let why = match (&self.cause, &self.reason) {
            _ if self.is_override => Cell::toned("override", "stop").below(self.reason.clone()),
            (Some(cause), _) if self.automatic => Cell::new(cause),
            (_, None) if self.to > self.from => Cell::new("the gate passed"),
            (_, reason) => Cell::maybe(reason.as_deref()),
        };
        vec![
            Cell::toned(format!("{change}: {} → {}", self.from.word(), self.to.word()), tone),
            why.look("main").to(Link::to("level").with("index", self.index)),
            Cell::new(&self.signer).look("id"),
            Cell::time(&self.time),
        ]
    }
}

fn remarks(row: &GateRow) -> Vec<Remark> {
    let reasons =
        row.reasons.iter().filter(|reason| reason.code != "already").map(|reason| Remark {
            badge: if reason.blocks {
                Cell::toned("blocks", "bad")
            } else {
                Cell::toned("lacking", "warn")
            },
            text: text::sentence(&reason.message),
            links: records(&reason.records),
        });
    let group = |group: &Group, label, tone| Remark {
        badge: Cell::toned(format!("{} {label}", group.count), tone),
        text: text::sentence(&group.meaning),
        links: group
            .refs
            .iter()
            .take(LINKS_SHOWN)
            .map(|it| Cell::new(it).to(Link::action(it)))
            .collect(),
    };
    let signs = row.oversight.signs.iter().map(|sign| Remark {
        badge: Cell::toned("rubber-stamping?", "warn"),
        text: text::sentence(sign),
        links: Vec::new(),
    });
    let failed = row.failed.iter().map(|it| group(it, "failed", "bad"));
    let excluded = row.excluded.iter().map(|it| group(it, "not counted", "plain"));
    reasons.chain(failed).chain(excluded).chain(signs).collect()
}

fn gate(row: &GateRow, changes: &[LevelRow]) -> Gate {
    let own: Vec<_> = changes.iter().filter(|change| change.remit == row.remit).collect();
    let latest = &own[own.len().saturating_sub(CHANGES_SHOWN)..];
    let rung = |(level, word): &(Level, &str)| {
        Cell::new(word).look(match level {
            _ if *level == row.level => "current",
            _ if *level == row.to => "next",
            _ => "other",
        })
    };
    let successes = row.max_failure_rate.map_or(1, |rate| successes_needed(row.failures, rate));
    let meters = [
        ("Successes", row.successes, successes),
        ("Days", row.days, row.min_days),
        ("Runs", row.runs, row.min_runs),
    ];
    let is_at_top = row.to == row.level;
    let meters = meters.into_iter().filter(|(.., needs)| *needs > 0 && !is_at_top);
    let verdict = row.verdict.word();
    Gate {
        name: named(&row.remit),
        actions: Link::remit("actions", &row.remit),
        ladder: Level::WORDS.iter().map(rung).collect(),
        verdict: if is_at_top {
            Cell::toned("at the top level", "accent")
        } else {
            Cell::toned(format!("to {}: {verdict}", row.to.word()), text::tone(verdict))
        },
        meters: meters.map(|(label, has, needs)| Meter { label, has, needs }).collect(),
        remarks: remarks(row),
        evidence: Evidence::new(row),
        levels: Levels::new(latest),
        history: Table::of(latest.iter().rev().copied()),
    }
}

pub(super) fn show(request: &PageRequest) -> Result<Shown> {
    let answer = request.page::<StatusRow>()?;
    let mut whole = request.query.clone();
    whole.cursor = None;
    whole.limit = None;
    let changes = request.ask::<LevelRow>(&whole)?.rows;
    let mut page = Gates { replay: None, gates: Vec::new(), unruled: Vec::new() };
    for StatusRow { gate: row, .. } in &answer.rows {
        let count = changes.iter().filter(|change| change.remit == row.remit).count();
        if count > CHANGES_SHOWN {
            request.note(format!("a gate shows its last {CHANGES_SHOWN} level changes; `deedbook gate history` lists all"));
        }
        if has_rule(row) || count > 0 {
            page.gates.push(gate(row, &changes))
        } else {
            page.unruled.push(Cell::new(named(&row.remit)).to(Link::remit("actions", &row.remit)))
        }
    }
    Sheet { next: answer.next, ..Sheet::of(&page)? }.shown()
}

/// One level change, worked out again from the records.
pub(super) fn change(request: &PageRequest) -> Result<Shown> {
    request.query.index.ok_or_else(|| Error::invalid("this page needs an `index`"))?;
    let row: ReplayRow = request.one()?;
    let change = &row.change;
    let remark = Remark {
        badge: match row.agrees {
            Some(true) => Cell::toned("the records agree", "good"),
            Some(false) => Cell::toned("the records disagree", "bad"),
            None => Cell::toned("cannot tell", "warn"),
        },
        text: text::sentence(&row.explanation),
        links: records(&change.cause_records),
    };
    let gates = row.gate.iter().map(|then| gate(then, &[])).collect();
    let page = Gates { replay: Some((Table::of([change]), remark)), gates, unruled: Vec::new() };
    Sheet {
        title: Some(Cell::new(format!("From {} to {}", change.from.word(), change.to.word()))),
        trail: vec![
            Cell::new("Gates").to(Link::to("gates")),
            Cell::new(named(&change.remit)).to(Link::remit("gates", &change.remit)),
        ],
        ..Sheet::of(&page)?
    }
    .shown()
}
