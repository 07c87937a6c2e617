//! Answers as tables for people.

use deedbook_proto::Word;
use deedbook_query::{
    ContentState, Effect, Question, Scope,
    answers::{ActionRow, AgentRow, KeyRow, MachineRow, RunRow, TokenRow, TouchedRow, WhoRow},
    origin::Origin,
    resource,
    shell::OpaqueKind,
};
use itertools::Itertools;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::{
    output::{self, clipped, inert},
    short_ids::ShortIds,
};

/// The last column gets at least this, however wide the others are.
const LAST_COLUMN_WIDTH: usize = 48;
/// One outlier must not push every row's later columns out of sight.
const ALIGNED_WIDTH_MAX: usize = 90;

pub(super) trait Tabular: Question {
    const HEADINGS: &'static [&'static str];
    /// Whether the last column is prose that may be cut to fit.
    const ENDS_IN_PROSE: bool = false;
    /// Whether the last column is one of [`Tabular::ids`].
    const ENDS_IN_ID: bool = false;

    const IF_NONE: &'static str = "Nothing matches.";

    fn cells(&self) -> Vec<String>;

    /// Lines to print under the row.
    fn below(&self) -> Vec<String> {
        Vec::new()
    }

    /// The ids of runs and actions in its cells and its group, which are shown short.
    fn ids(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Rows of a lower rank come first.
    fn rank(&self) -> u8 {
        0
    }

    /// Rows in a stretch that share this are printed under it.
    fn group(&self) -> Option<String> {
        None
    }
}

pub(super) fn render<Row: Tabular>(rows: &[Row]) -> Vec<String> {
    let headings = Row::HEADINGS.iter().map(ToString::to_string).collect();
    let short = ShortIds::among(rows.iter().flat_map(Row::ids));
    let shown = |row: &Row| {
        let ids = row.ids();
        let mut cells = row.cells();
        // The last column is recorded text, or a name that must stay whole.
        let shortened = if Row::ENDS_IN_ID { cells.len() } else { cells.len() - 1 };
        for cell in &mut cells[..shortened] {
            short.shorten_end(cell, &ids);
        }
        let mut group = row.group();
        if let Some(group) = &mut group {
            short.shorten_end(group, &ids);
        }
        (group, cells, row.below())
    };
    let all: Vec<(Option<String>, Vec<String>, Vec<String>)> = [(None, headings, Vec::new())]
        .into_iter()
        .chain(rows.iter().sorted_by_key(|row| row.rank()).map(shown))
        .collect();
    let aligned = 0..Row::HEADINGS.len() - 1;
    let width_of = |column: usize| {
        let widths = all.iter().map(|(_, cells, _)| inert(&cells[column]).width());
        widths.filter(|width| *width <= ALIGNED_WIDTH_MAX).max().unwrap_or(0) + 2
    };
    let widths: Vec<usize> = aligned.map(width_of).collect();
    let room = output::width().saturating_sub(widths.iter().sum()).max(LAST_COLUMN_WIDTH);
    let mut lines = Vec::new();
    let mut group = &None;
    for (own_group, cells, below) in &all {
        if std::mem::replace(&mut group, own_group) != own_group {
            lines.extend(own_group.iter().map(|name| format!("── {name}")));
        }
        let mut line = String::new();
        for (cell, width) in cells.iter().map(|cell| inert(cell)).zip(&widths) {
            line += &cell;
            line += &" ".repeat(width.saturating_sub(cell.width()).max(2));
        }
        let last = cells.last().map_or("", String::as_str);
        line += &if Row::ENDS_IN_PROSE {
            output::clipped_keeping_name(last, room)
        } else {
            last.to_owned()
        };
        lines.push(line.trim_end().to_owned());
        lines.extend(below.iter().map(|line| format!("    {line}")));
    }
    lines
}

pub(super) fn when(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub(super) fn or_dash(text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or("-").to_owned()
}

fn scope(agents: &[String]) -> String {
    Scope::from_list(agents).agents().map_or("all".into(), |agents| agents.join(","))
}

fn expiry(time: Option<Timestamp>) -> String {
    time.map_or("never".into(), when)
}

impl Tabular for AgentRow {
    const HEADINGS: &[&str] =
        &["AGENT", "LAST SEEN (UTC)", "RUNS", "ACTIONS", "FAILED", "DENIED", "MODEL", "OWNER"];
    const ENDS_IN_PROSE: bool = true;

    fn cells(&self) -> Vec<String> {
        let counts =
            [self.runs, self.actions, self.failed, self.denied].map(|count| count.to_string());
        let stated = [clipped(&or_dash(self.model.as_deref()), 40), or_dash(self.owner.as_deref())];
        [self.agent.clone(), when(self.last)].into_iter().chain(counts).chain(stated).collect()
    }
}

impl Tabular for RunRow {
    const HEADINGS: &[&str] =
        &["STARTED (UTC)", "RUN", "ACTIONS", "FAILED", "DENIED", "TOKENS", "COST", "GOAL"];
    const ENDS_IN_PROSE: bool = true;

    fn cells(&self) -> Vec<String> {
        let counts = [self.actions, self.failed, self.denied].map(|count| count.to_string());
        let cost = self.cost_micros.map(|micros| format!("${:.2}", micros as f64 / 1e6));
        let stated = [self.input_tokens, self.output_tokens].into_iter().flatten();
        let tokens = stated.reduce(u64::saturating_add).map(|count| count.to_string());
        [when(self.first), self.run.clone()]
            .into_iter()
            .chain(counts)
            .chain([or_dash(tokens.as_deref()), cost.unwrap_or_else(|| "unknown".into())])
            .chain([or_dash(self.goal.as_deref())])
            .collect()
    }

    fn ids(&self) -> Vec<&str> {
        vec![&self.run]
    }

    fn group(&self) -> Option<String> {
        Some(format!("agent {}{}", self.agent, whose(&self.origin)))
    }
}

/// Such as ", for ada, on laptop-7, in github.com/acme/shop, branch main", or less.
pub(super) fn whose(origin: &Origin) -> String {
    let Origin { person, machine, repository, branch, .. } = origin;
    let parts = [("for", person), ("on", machine), ("in", repository), ("branch", branch)];
    let known = parts.into_iter().filter_map(|(word, name)| Some((word, name.as_deref()?)));
    known.map(|(word, name)| format!(", {word} {}", clipped(name, 60))).collect()
}

impl Tabular for MachineRow {
    const HEADINGS: &[&str] =
        &["MACHINE", "AGENT", "LAST HEARD (UTC)", "RUNS", "HOOKS", "KEY", "PERSON"];
    const IF_NONE: &str = "No run names a machine.";

    fn cells(&self) -> Vec<String> {
        let hooks = match (self.hooked, self.enforcing) {
            (_, true) => "enforce",
            (true, _) => "record",
            _ => "-",
        };
        vec![
            self.machine.clone(),
            self.agent.clone(),
            when(self.last_heard),
            self.runs.to_string(),
            hooks.into(),
            self.key.clone(),
            or_dash(self.person.as_deref()),
        ]
    }
}

pub(super) fn class_in_environment(action: &ActionRow) -> String {
    [&action.class, &action.environment].iter().filter(|label| !label.is_empty()).join(" in ")
}

pub(super) fn what(action: &ActionRow) -> String {
    let undated = if action.undated { "(undated) " } else { "" };
    let opaque = match action.opaque_kind {
        Some(OpaqueKind::Routine) => "(routine) ",
        _ if action.opaque => "(opaque) ",
        _ => "",
    };
    let tests = if action.failed_tests.is_some() { "(tests failed) " } else { "" };
    let by_person = if action.by_person { "(by the person) " } else { "" };
    let echo = match (&action.echo_of, &action.may_echo) {
        (Some(_), _) => "(echo) ",
        (None, Some(_)) => "(may be an echo) ",
        (None, None) => "",
    };
    format!(
        "{echo}{undated}{by_person}{tests}{opaque}{}",
        summary_or_state(&action.summary, action.content)
    )
}

pub(super) fn summary_or_state(summary: &Option<String>, content: ContentState) -> String {
    match (summary, content) {
        (Some(summary), _) => summary.clone(),
        (None, ContentState::Present) => "-".into(),
        (None, state) => format!("(content {})", state.word()),
    }
}

impl Tabular for ActionRow {
    const HEADINGS: &[&str] = &["TIME (UTC)", "ACTION", "CLASS", "STATUS", "GRADE", "WHAT"];
    const ENDS_IN_PROSE: bool = true;

    fn cells(&self) -> Vec<String> {
        let class = class_in_environment(self);
        vec![
            when(self.time),
            or_dash(Some(&self.action)),
            or_dash(Some(&class)),
            self.status.word().into(),
            self.grade.word().into(),
            what(self),
        ]
    }

    fn ids(&self) -> Vec<&str> {
        vec![&self.run, &self.action]
    }

    fn group(&self) -> Option<String> {
        Some(format!("agent {}, run {}", self.agent, self.run))
    }
}

impl Tabular for WhoRow {
    const HEADINGS: &[&str] =
        &["TIME (UTC)", "ACTION", "VERB", "EFFECT", "GRADE", "STATUS", "WHAT"];
    const ENDS_IN_PROSE: bool = true;
    const IF_NONE: &str = "Found no action that names it, or may have reached it.";

    fn cells(&self) -> Vec<String> {
        let action = &self.action;
        vec![
            when(action.time),
            or_dash(Some(&action.action)),
            self.verbs.join(","),
            self.effect.word().into(),
            self.touched_grade.word().into(),
            action.status.word().into(),
            what(action),
        ]
    }

    fn ids(&self) -> Vec<&str> {
        self.action.ids()
    }

    fn group(&self) -> Option<String> {
        self.action.group()
    }
}

impl Tabular for TouchedRow {
    const HEADINGS: &[&str] =
        &["VERB", "BASIS", "EFFECT", "GRADE", "ACTIONS", "LAST ACTION", "RESOURCE"];

    /// What changed is what a reviewer looks for first.
    fn rank(&self) -> u8 {
        let is_change = !matches!(&self.verb[..], "read" | "connect");
        let may_be_done = self.effect >= Effect::Maybe;
        u8::from(!is_change) * 2 + u8::from(!may_be_done)
    }

    /// An id with an escape in it works only as part of its whole reference.
    fn ids(&self) -> Vec<&str> {
        let last = self.refs.last().and_then(|reference| reference.rsplit('/').next());
        Vec::from_iter(last.filter(|id| !id.is_empty() && !id.contains('%')))
    }

    fn cells(&self) -> Vec<String> {
        let last = self.ids().pop().or(self.refs.last().map(String::as_str));
        let resource = resource::display(&self.resource).into_owned();
        vec![
            self.verb.clone(),
            self.basis.word().into(),
            self.effect.word().into(),
            self.grade.word().into(),
            self.refs.len().to_string(),
            or_dash(last),
            resource,
        ]
    }
}

impl Tabular for KeyRow {
    const HEADINGS: &[&str] =
        &["NAME", "ROLE", "PRINCIPAL", "STATE", "EXPIRES (UTC)", "ID", "AGENTS"];

    fn cells(&self) -> Vec<String> {
        let run = self.run.as_ref().map(|run| format!(" (run {run})")).unwrap_or_default();
        let named = [&self.name, &self.role, &self.principal, &self.state].map(String::clone);
        named
            .into_iter()
            .chain([expiry(self.expires), self.id.clone(), scope(&self.agents) + &run])
            .collect()
    }
}

impl Tabular for TokenRow {
    const HEADINGS: &[&str] = &["NAME", "MAY", "STATE", "EXPIRES (UTC)", "AGENTS"];

    fn cells(&self) -> Vec<String> {
        let reads = if self.one_person { "read one person" } else { "read" };
        let may = if self.write { "write" } else { reads };
        vec![
            self.name.clone(),
            may.into(),
            self.state.clone(),
            expiry(self.expires),
            scope(&self.agents),
        ]
    }
}
