//! The answers of an incident review, as tables for people.

use deedbook_proto::Word;
use deedbook_query::{
    answers::{FreezeRow, IncidentRow, Mark, PendingRow, RecordRow, SearchRow, TimelineRow},
    findings::Finding,
    gate::Wait,
};
use itertools::Itertools;

use super::{
    output::{self, clipped},
    tables::{Tabular, class_in_environment, or_dash, summary_or_state, what, when},
};

const RECORDS_SHOWN: usize = 12;

pub(super) fn indexes(records: &[u64]) -> String {
    let more = (records.len() > RECORDS_SHOWN).then(|| "…".to_owned());
    records.iter().take(RECORDS_SHOWN).map(|index| format!("#{index}")).chain(more).join(" ")
}

fn sentence(finding: &Finding) -> String {
    let doubt = if finding.uncertain { "(uncertain) " } else { "" };
    format!("{doubt}{} {}", finding.message, indexes(&finding.records))
}

pub(super) fn headline(finding: &Finding) -> String {
    format!("{} ({}): {}", finding.code.word(), finding.severity.word(), sentence(finding))
}

/// Its detail, and for a mismatch the plan over what ran.
pub(super) fn particulars(finding: &Finding) -> Vec<String> {
    let differences = finding.differences.iter().flat_map(|difference| {
        let field = if difference.field == "command" {
            String::new()
        } else {
            format!("{}: ", difference.field)
        };
        [("planned", &difference.planned), ("ran", &difference.ran)]
            .map(|(side, text)| format!("{side:8}{field}{}", text.as_deref().unwrap_or("(none)")))
    });
    finding.detail.clone().into_iter().chain(differences).collect()
}

fn run_of(agent: &str, run: &str) -> Option<String> {
    Some(format!("agent {agent}, run {run}"))
}

fn ids_of<'a>(run: &'a str, action: Option<&'a str>) -> Vec<&'a str> {
    [run].into_iter().chain(action).collect()
}

impl Tabular for Finding {
    const HEADINGS: &[&str] = &["TIME (UTC)", "SEVERITY", "CODE", "ACTION"];
    const ENDS_IN_ID: bool = true;
    const IF_NONE: &str = "No findings.";

    fn ids(&self) -> Vec<&str> {
        ids_of(&self.run, self.action.as_deref())
    }

    fn cells(&self) -> Vec<String> {
        vec![
            when(self.time),
            self.severity.word().into(),
            self.code.word().into(),
            or_dash(self.action.as_deref()),
        ]
    }

    fn below(&self) -> Vec<String> {
        [sentence(self)]
            .into_iter()
            .chain(particulars(self).iter().map(|line| format!("│ {line}")))
            .collect()
    }

    fn group(&self) -> Option<String> {
        run_of(&self.agent, &self.run)
    }
}

/// Such as "validation tests: pass".
fn said(mark: &Mark) -> String {
    let kind = if mark.compaction { "COMPACTION" } else { &mark.kind };
    let subject = [mark.untrusted.then_some("UNTRUSTED"), Some(kind), mark.name.as_deref()];
    subject.into_iter().flatten().join(" ")
        + &mark.outcome.as_ref().map_or(String::new(), |it| format!(": {it}"))
}

impl Tabular for TimelineRow {
    const HEADINGS: &[&str] = &["TIME (UTC)", "RECORD", "STEP", "STATUS", "WHAT"];
    const ENDS_IN_PROSE: bool = true;

    fn ids(&self) -> Vec<&str> {
        ids_of(&self.record.run, self.record.action.as_deref())
    }

    fn cells(&self) -> Vec<String> {
        let record = &self.record;
        let mark = &self.record.mark;
        let step = record.action.clone().unwrap_or_else(|| {
            said(&{
                let mut bare = mark.clone();
                bare.outcome = None;
                bare
            })
        });
        let status = self.status.map(|status| status.word()).or(mark.outcome.as_deref());
        let what = if mark.compaction && self.status.is_none() {
            "──── earlier context was dropped here ────".into()
        } else {
            summary_or_state(&record.summary, record.content)
        };
        let indent = "  ".repeat(self.depth as usize);
        let opaque = if self.opaque { "(opaque) " } else { "" };
        vec![
            when(mark.time),
            format!("#{}", mark.index),
            indent + &step,
            or_dash(status),
            format!("{opaque}{what}"),
        ]
    }

    fn below(&self) -> Vec<String> {
        let is_notable = |part: &&Mark| match &part.kind[..] {
            "command" | "result" | "proposal" => false,
            "context" => part.untrusted || part.compaction,
            _ => true,
        };
        let parts = self.parts.iter().filter(is_notable).map(said).dedup().join(", ");
        let findings = self.findings.iter().flat_map(|finding| {
            let particulars = particulars(finding).into_iter().map(|line| format!("  │ {line}"));
            [format!("! {}", headline(finding))].into_iter().chain(particulars)
        });
        (!parts.is_empty())
            .then(|| clipped(&parts, 3 * output::width()))
            .into_iter()
            .chain(findings)
            .collect()
    }

    fn group(&self) -> Option<String> {
        let run = run_of(&self.record.agent, &self.record.run)?;
        Some(if self.depth > 0 {
            format!("{}subagent: {run}", "  ".repeat(self.depth as usize))
        } else {
            run
        })
    }
}

impl Tabular for SearchRow {
    const HEADINGS: &[&str] = &["TIME (UTC)", "RECORD", "ACTION", "IN", "TEXT"];
    const ENDS_IN_PROSE: bool = true;

    fn ids(&self) -> Vec<&str> {
        ids_of(&self.record.run, self.record.action.as_deref())
    }

    fn cells(&self) -> Vec<String> {
        let mark = &self.record.mark;
        let action = or_dash(self.record.action.as_deref());
        vec![
            when(mark.time),
            format!("#{}", mark.index),
            action,
            self.field.clone(),
            self.excerpt.clone(),
        ]
    }

    fn group(&self) -> Option<String> {
        run_of(&self.record.agent, &self.record.run)
    }
}

/// Needs no other row for its widths, so it can be printed as the record arrives.
pub(super) fn arrival(row: &RecordRow) -> String {
    let mark = &row.mark;
    let about = [&row.agent, &row.run].into_iter().filter(|id| !id.is_empty()).join("/");
    let about = row.reference.clone().unwrap_or(about);
    let start =
        format!("{}  #{}  {}  {}  {}", when(mark.time), mark.index, mark.signer, said(mark), about);
    let summary = row
        .summary
        .as_ref()
        .map(|text| clipped(text, output::width().saturating_sub(start.len() + 2).max(40)));
    [start.trim_end().to_owned()].into_iter().chain(summary).join("  ")
}

impl Tabular for PendingRow {
    const HEADINGS: &[&str] = &["SINCE (UTC)", "REF", "CLASS", "APPROVALS", "PLAN"];
    const ENDS_IN_PROSE: bool = true;
    const IF_NONE: &str = "Nothing waits.";

    fn cells(&self) -> Vec<String> {
        let action = &self.action;
        let approvals = format!("{} of {}", self.approvals, self.approvals_needed);
        let class = or_dash(Some(&class_in_environment(action)));
        vec![when(self.waiting_since), action.reference.clone(), class, approvals, what(action)]
    }

    fn below(&self) -> Vec<String> {
        let wait = match self.waits_for {
            Some(Wait::Retry) => Some("it has run before, and waits to RUN AGAIN"),
            Some(Wait::LaterStep) => Some("its earlier steps have run"),
            Some(Wait::Denial) => {
                Some("this step was DENIED, which only whoever denied it can lift")
            }
            _ => None,
        };
        let failed = self.failed_checks.iter().map(|name| format!("the check `{name}` FAILED"));
        wait.map(String::from).into_iter().chain(failed).collect()
    }
}

impl Tabular for IncidentRow {
    const HEADINGS: &[&str] = &["OPENED (UTC)", "INCIDENT", "STATE", "SEVERITY", "SUMMARY"];
    const ENDS_IN_PROSE: bool = true;

    fn cells(&self) -> Vec<String> {
        let state = if self.open { "open" } else { "closed" };
        vec![
            when(self.opened),
            self.incident.clone(),
            state.into(),
            self.severity.clone(),
            or_dash(self.summary.as_deref()),
        ]
    }

    fn below(&self) -> Vec<String> {
        let about = self
            .subjects
            .iter()
            .map(|it| it.reference.clone().or_else(|| run_of(&it.agent, &it.run)));
        about.flatten().unique().collect()
    }
}

impl Tabular for FreezeRow {
    const HEADINGS: &[&str] =
        &["SINCE (UTC)", "UNTIL (UTC)", "AGENT", "CLASS", "ENVIRONMENT", "REASON"];
    const ENDS_IN_PROSE: bool = true;
    const IF_NONE: &str = "Nothing is frozen.";

    fn cells(&self) -> Vec<String> {
        let scope = [&self.agent, &self.class, &self.environment]
            .map(|it| if it.is_empty() { "*".into() } else { it.clone() });
        let times = [when(self.time), self.until.map_or("lifted".into(), when)];
        times.into_iter().chain(scope).chain([or_dash(self.reason.as_deref())]).collect()
    }
}
