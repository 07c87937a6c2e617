//! The first page: what needs attention, and whether the record can be trusted.

use std::cmp::Reverse;

use askama::Template;
use deedbook_proto::Word;
use deedbook_query::{
    Answer, Query,
    answers::{ActivityRow, AgentRow, FreezeRow, IncidentRow, PendingRow, RecordRow, RunRow},
    findings::{Finding, Severity},
    gate::StatusRow,
};

use super::lists::labels;
use crate::{
    Result,
    console::{
        Integrity,
        charts::Activity,
        link::Link,
        request::PageRequest,
        sheet::{Sheet, Shown},
        table::{Cell, Listed, Table},
        text,
    },
};

/// Unless a time is asked for, the page adds up only about this many.
const RECENT_RECORDS: u64 = 20_000;
const COUNTED_MAX: usize = 10_000;
const ROWS_SHOWN: usize = 5;
const AGENTS_SHOWN: usize = 20;
pub(super) const FILTERS: &[&str] = &["agent", "since", "until"];

struct Tile {
    count: String,
    label: &'static str,
    tone: &'static str,
    link: Link,
}

struct Agent {
    cells: Vec<Cell>,
    /// None if they cannot be told.
    levels: Option<Vec<Cell>>,
}

#[derive(Template)]
#[template(path = "overview.html", config = "src/console/askama.toml")]
struct Overview {
    /// Filters that every link keeps.
    within: Link,
    /// The start of the time shown, if the page chose it.
    recent: Option<String>,
    incidents: Vec<Vec<Cell>>,
    freezes: Vec<String>,
    tiles: Vec<Tile>,
    activity: Activity,
    integrity: Integrity,
    has_damage: bool,
    sees_all: bool,
    findings: Table,
    pending: Table,
    agents: Vec<Agent>,
    runs: Table,
}

impl Overview {
    fn list(&self, page: &'static str) -> Link {
        self.within.carry(page, FILTERS)
    }
}

/// Where the recent records start, in a ledger that is too large to add up at a glance.
fn recent_start(request: &PageRequest, size: u64) -> Result<Option<String>> {
    if size <= RECENT_RECORDS || request.query.since.is_some() || request.query.until.is_some() {
        return Ok(None);
    }
    // The middle one of a few, since any one producer's clock may be wrong.
    let mut query = Query::default();
    query.index = Some(size - RECENT_RECORDS);
    query.limit = Some(101);
    let mut times: Vec<_> =
        request.ask_aside::<RecordRow>(&query)?.rows.iter().map(|row| row.mark.time).collect();
    times.sort();
    Ok(times.get(times.len() / 2).map(|time| format!("{time:.0}")))
}

/// A count, marked as a lower bound if a `next` page was not counted.
fn tile(
    count: usize,
    next: Option<&str>,
    label: &'static str,
    tone: &'static str,
    link: Link,
) -> Tile {
    let more = if next.is_some() { "+" } else { "" };
    let tone = if count == 0 { "plain" } else { tone };
    Tile { count: format!("{}{more}", text::number(&(count as u64))), label, tone, link }
}

fn agents(request: &PageRequest, query: &Query) -> Result<Vec<Agent>> {
    let mut rows = request.ask::<AgentRow>(query)?.rows;
    // A bundle may withhold the evidence, and the rest of the page holds without it.
    let gates = request.ask_aside::<StatusRow>(query).inspect_err(|error| request.note(error)).ok();
    if rows.len() > AGENTS_SHOWN {
        request.note(format!("of {} agents, the {AGENTS_SHOWN} last seen are listed", rows.len()));
    }
    rows.sort_by_key(|row| Reverse(row.last));
    let agent = |row: &AgentRow| {
        let all = gates.iter().flat_map(|answer| &answer.rows);
        let own = all.map(|it| &it.gate).filter(|gate| gate.remit.agent == row.agent);
        let levels = own.filter(|gate| super::gates::has_rule(gate)).map(|gate| {
            let name = labels(&gate.remit.class, &gate.remit.environment);
            Cell::toned(format!("{name}: {}", gate.level.word()), "accent")
                .to(Link::remit("gates", &gate.remit))
        });
        Agent { cells: row.cells(), levels: gates.is_some().then(|| levels.collect()) }
    };
    Ok(rows.iter().take(AGENTS_SHOWN).map(agent).collect())
}

fn first_rows<Row: Listed>(answer: &Answer<Row>) -> Table {
    let none = answer.completeness.cannot_tell().unwrap_or(Row::NONE);
    Table { none, ..Table::of(answer.rows.iter().take(ROWS_SHOWN)) }
}

fn freeze(row: &FreezeRow) -> String {
    let [agent, class, environment] =
        [&row.agent, &row.class, &row.environment].map(|it| if it.is_empty() { "*" } else { it });
    let reason = row.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{agent}/{class}/{environment}, by {}{reason}", row.signer)
}

pub(super) fn show(request: &PageRequest) -> Result<Shown> {
    let integrity = request.integrity()?;
    let recent = recent_start(request, integrity.records)?;
    let mut query = request.query.clone();
    let mut within = request.here.clone();
    if let Some(start) = &recent {
        query.since = Some(start.clone());
        within = within.with("since", start);
    }
    let list = |page| within.carry(page, FILTERS);
    let mut counted = query.clone();
    counted.limit = Some(COUNTED_MAX);
    let mut findings = request.ask::<Finding>(&counted)?;
    let pending = request.ask::<PendingRow>(&counted)?;
    if findings.next.is_some() {
        request.note("there are more findings than are counted here, and later ones may be worse");
    }
    findings.rows.sort_by_key(|it| Reverse((it.severity, it.index)));
    let of_severity = |(severity, word): &(Severity, &'static str)| {
        let count = findings.rows.iter().filter(|it| it.severity == *severity).count();
        let link = list("findings").with("severity", word);
        tile(count, findings.next.as_deref(), word, text::tone(word), link)
    };
    let mut tiles: Vec<_> = Severity::WORDS.iter().rev().map(of_severity).collect();
    let waiting = pending.rows.len();

    tiles.push(tile(
        waiting,
        pending.next.as_deref(),
        "waiting for approval",
        "accent",
        list("pending"),
    ));

    // An open incident matters however old it is.
    let mut ever = Query::default();
    ever.agent.clone_from(&query.agent);
    let mut open = request.ask::<IncidentRow>(&ever)?.rows;
    open.retain(|incident| incident.open);
    let incidents = request.here.carry("incidents", &["agent"]);
    tiles.push(tile(open.len(), None, "open incidents", "bad", incidents));

    let mut runs = request.ask::<RunRow>(&query)?;
    runs.rows.sort_by_key(|run| Reverse(run.last));
    let overview = Overview {
        incidents: open.iter().rev().take(ROWS_SHOWN).map(Listed::cells).collect(),
        freezes: request.ask::<FreezeRow>(&ever)?.rows.iter().map(freeze).collect(),
        activity: Activity::new(&request.ask::<ActivityRow>(&query)?.rows, &list("actions")),
        findings: first_rows(&findings),
        pending: first_rows(&pending),
        agents: agents(request, &query)?,
        runs: first_rows(&runs),
        has_damage: request.has_damage(),
        sees_all: request.sees_all(),
        tiles,
        integrity,
        recent,
        within,
    };
    Sheet::of(&overview)?.shown()
}
