//! `report`: a Markdown draft of a post-mortem, in which every statement cites its records.

use std::collections::BTreeSet;

use deedbook_proto::Word;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Impact, IncidentRow, RunRow, Story, TimelineRow, Undo,
    markdown::{cite, code, code_or},
};
use crate::{
    engine::{
        completeness::{Cause, Completeness},
        page::{Answer, Page, Question, Reader},
        parameters::{Parameter, Parameters},
        query::{Query, required},
        view::ContentState,
        withheld::Withheld,
    },
    error::QueryError,
    findings::Finding,
    model::action::Status,
    text::{counted, shorten},
    touch::resource,
};

/// Past this many steps of a run, only those that stand out are listed.
const STEPS_LISTED: usize = 200;
/// No list in the draft is longer.
const ITEMS_MAX: usize = 500;
const NOT_HELD: &str = "not recorded, or erased";
const WITHHELD: &str = "withheld from this bundle, if it was recorded";
const CANNOT_TELL: &str =
    "**Cannot tell** in full: content of this run is withheld from this bundle.";
const IMPACTS_MAX: usize = 20;

/// A draft of a post-mortem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The draft.
    pub markdown: String,
    /// The signed checkpoint that the draft cites.
    pub checkpoint: Option<String>,
}

/// Asks the questions behind a report, and gathers its lines.
struct ReportWriter<'a> {
    reader: Reader<'a>,
    lines: Vec<String>,
    /// What the answers behind it may be missing.
    completeness: Completeness,
    /// Whether a bundle withholds any record that the draft is about.
    lacks_content: bool,
}

fn indexes(row: &TimelineRow) -> impl Iterator<Item = u64> {
    let own = row.parts.is_empty().then_some(row.record.mark.index);
    row.parts.iter().map(|part| part.index).chain(own)
}

fn stands_out(row: &TimelineRow) -> bool {
    let is_event = |kind: &str| matches!(kind, "run" | "rollback" | "incident");
    !row.findings.is_empty()
        || row.status.is_some_and(|status| status != Status::Succeeded)
        || [&row.record.mark]
            .into_iter()
            .chain(&row.parts)
            .any(|it| is_event(&it.kind) || it.compaction || it.untrusted)
}

fn step(row: &TimelineRow) -> String {
    let record = &row.record;
    let mark = &row.record.mark;
    let what = match (&record.action, row.status) {
        (Some(action), Some(status)) => format!("{} {}", code(action), status.word()),
        _ if mark.compaction => "**earlier context was dropped**".into(),
        _ => format!("{} {}", mark.kind, mark.outcome.as_deref().unwrap_or_default())
            .trim_end()
            .into(),
    };
    let around = row.parts.iter().filter(|it| !matches!(&it.kind[..], "command" | "result"));
    let around = around.filter_map(|part| {
        let name = part.name.as_ref().map_or(String::new(), |name| format!(" {}", code(name)));
        Some(format!("; {}{name} {}", part.kind, part.outcome.as_ref()?))
    });
    format!(
        "{:.0} {}{what}{}{}{} {}",
        mark.time,
        if row.depth > 0 { format!("subagent {}: ", code(&record.run)) } else { String::new() },
        match &record.summary {
            Some(summary) => format!(": {}", code(summary)),
            None if record.content == ContentState::Withheld => ", content withheld".into(),
            None => String::new(),
        },
        if mark.untrusted { "; **untrusted input**" } else { "" },
        around.collect::<String>(),
        cite(indexes(row)),
    )
}

fn finding(found: &Finding) -> String {
    let differences = found.differences.iter().map(|it| {
        let [planned, ran] = [&it.planned, &it.ran].map(|text| code_or(text.as_ref(), "nothing"));
        format!(" For {} the plan had {planned}, and what ran had {ran}.", code(&it.field))
    });
    format!(
        "**{}** ({}{}){}: {}{}{} {}",
        found.code.word(),
        found.severity.word(),
        if found.uncertain { ", uncertain" } else { "" },
        found.action.as_ref().map_or(String::new(), |action| format!(" in {}", code(action))),
        found.message,
        found.detail.as_ref().map_or(String::new(), |detail| format!(" {}.", code(detail))),
        differences.collect::<String>(),
        cite(found.records.iter().copied()),
    )
}

impl ReportWriter<'_> {
    fn ask<Q: Question>(&mut self, query: &Query) -> Result<Vec<Q>, QueryError> {
        let answer = Q::answer(self.reader, query)?;
        self.completeness.merge(answer.completeness);
        Ok(answer.rows)
    }

    /// Whether any of these records is withheld, which makes the whole draft partial.
    fn lacks(&mut self, mut indexes: impl Iterator<Item = u64>) -> bool {
        let withheld = self.reader.snapshot.withheld();
        let lacks = withheld.is_some_and(|withheld| indexes.any(|index| withheld.has(index)));
        self.lacks_content |= lacks;
        lacks
    }

    fn section(&mut self, heading: &str, items: Vec<String>, if_none: &str) {
        self.lines.extend([heading.to_owned(), String::new()]);
        self.lines.extend(items.iter().take(ITEMS_MAX).map(|item| format!("- {item}")));
        let more = items.len().saturating_sub(ITEMS_MAX);
        if more > 0 {
            self.lines.push(format!("- … and {more} more, which are left out"));
        }
        if items.is_empty() {
            self.lines.push(if_none.to_owned());
        }
        self.lines.push(String::new());
    }

    fn incident(&mut self, incident: &IncidentRow) {
        let closings =
            incident.subjects.iter().filter_map(|it| it.closed_at).collect::<BTreeSet<_>>();
        let openings = incident.subjects.iter().map(|it| it.opened_at);
        let no_summary = if self.lacks(openings) { WITHHELD } else { NOT_HELD };
        let no_resolution =
            if self.lacks(closings.iter().copied()) { WITHHELD } else { "no resolution recorded" };
        let mut items = vec![
            format!("Summary: {}", code_or(incident.summary.as_ref(), no_summary)),
            format!(
                "Severity {}, opened {:.0} by {}",
                incident.severity,
                incident.opened,
                code(&incident.opened_by)
            ),
            incident.closed.map_or("**Still open**".into(), |closed| {
                let resolution = code_or(incident.resolution.as_ref(), no_resolution);
                format!("Closed {closed:.0}: {resolution} {}", cite(closings))
            }),
        ];
        items.extend(incident.subjects.iter().map(|it| {
            let about =
                it.reference.as_ref().map_or(format!("the run {}", code(&it.run)), |it| code(it));
            format!("About {about} {}", cite([it.opened_at]))
        }));
        self.section("## The incident", items, "");
    }

    /// What the agent had read and what it said, for each action with a finding.
    fn reasons(&mut self, rows: &[TimelineRow]) -> Result<(), QueryError> {
        let mut faulty = rows.iter().filter(|row| row.status.is_some() && !row.findings.is_empty());
        let mut items = Vec::new();
        for row in faulty.by_ref().take(IMPACTS_MAX) {
            let query = Query { reference: row.record.reference.clone(), ..Query::default() };
            for story in self.ask::<Story>(&query)? {
                let action = code(&story.action.action);
                let brief = |text: &String| code(&shorten(text.clone()));
                items.extend(story.context.iter().map(|read| {
                    let mut texts: Vec<String> =
                        read.source.iter().chain(&read.text).map(brief).collect();
                    if read.content != ContentState::Present {
                        texts.push(format!("content that is {}", read.content.word()));
                    }
                    let doubt = if read.trusted == Some(false) { ", **untrusted**," } else { "" };
                    format!("{action} had read{doubt} {} {}", texts.join(": "), cite([read.index]))
                }));
                let said = story
                    .proposals
                    .iter()
                    .filter_map(|plan| Some((plan.rationale.as_ref()?, plan.index)));
                items.extend(said.map(|(text, index)| {
                    format!("{action} gave as its reason {} {}", brief(text), cite([index]))
                }));
            }
        }
        items.extend(
            faulty.next().map(|_| "More actions have findings; `deedbook why` tells each".into()),
        );
        if !items.is_empty() {
            self.section("### What it knew", items, "");
        }
        Ok(())
    }

    fn impacts(&mut self, rows: &[TimelineRow], doubt: Option<String>) -> Result<(), QueryError> {
        let mut chosen: Vec<&TimelineRow> =
            rows.iter().filter(|row| row.status.is_some()).collect();
        chosen.sort_by_key(|row| (row.findings.is_empty(), !stands_out(row)));
        let mut items = Vec::new();
        let mut told = 0;
        let mut left = chosen.iter().take(ITEMS_MAX);
        for row in left.by_ref() {
            let query = Query { reference: row.record.reference.clone(), ..Query::default() };
            let Some(impact) =
                self.ask::<Impact>(&query)?.pop().filter(|it| !it.changes.is_empty())
            else {
                continue;
            };
            let action = code_or(row.record.action.as_ref(), "");
            let at = cite([row.record.mark.index]);
            items.extend(impact.changes.iter().map(|change| {
                let undo = match change.undo {
                    Undo::RolledBack => "rolled back".into(),
                    Undo::Snapshot => format!(
                        "the snapshot {} would undo it",
                        code_or(impact.snapshot.as_ref(), "")
                    ),
                    Undo::Recorded => "the ledger holds what it lost".into(),
                    Undo::Reversible => "can be undone, by its plan".into(),
                    Undo::Irreversible => "**no recorded way to undo it**".into(),
                    Undo::Unknown => "not known whether it can be undone".to_owned(),
                };
                let doubt = if change.certain { "" } else { "perhaps " };
                let what = code(&resource::display(&change.resource));
                format!("{action}: {doubt}{} {what}; {undo} {at}", change.verb)
            }));
            if !impact.affected.is_empty() {
                items.push({
                    let later = cite(impact.affected.iter().map(|it| it.index).take(IMPACTS_MAX));
                    format!(
                        "{action}: met afterwards by {} {later}",
                        counted(impact.affected.len() as u64, "other")
                    )
                });
            }
            told += 1;
            if told == IMPACTS_MAX {
                break;
            }
        }
        if let unseen @ 1.. = left.len() + chosen.len().saturating_sub(ITEMS_MAX) {
            items.insert(0, format!("The changes of {unseen} more actions are left out; `deedbook touched` lists them"));
        }
        self.section(
            "### What changed",
            doubt.into_iter().chain(items).collect(),
            "No change is known.",
        );
        Ok(())
    }

    fn run(&mut self, run: &RunRow) -> Result<(), QueryError> {
        let query = Query {
            agent: Some(run.agent.clone()),
            run: Some(run.run.clone()),
            ..Query::default()
        };
        let rows = self.ask::<TimelineRow>(&query)?;
        let doubt = self.lacks(rows.iter().flat_map(indexes)).then(|| CANNOT_TELL.to_owned());
        let own = rows.iter().filter(|row| row.depth == 0 && row.record.mark.kind == "run");
        let absent = if self.lacks(own.flat_map(indexes)) { WITHHELD } else { NOT_HELD };
        let facts = vec![
            format!("Goal: {}", code_or(run.goal.as_ref(), absent)),
            format!("Owner: {}", code_or(run.owner.as_ref(), absent)),
            format!("Model: {}", code_or(run.model.as_ref(), absent)),
            format!(
                "From {:.0} to {:.0}{}",
                run.first,
                run.last,
                if run.ended { "" } else { ", with no recorded end" }
            ),
            format!(
                "{}: {} failed, {} denied",
                counted(run.actions, "action"),
                run.failed,
                run.denied
            ),
        ];
        self.section(&format!("## Run {} of {}", code(&run.run), code(&run.agent)), facts, "");

        let mut findings: Vec<&Finding> = rows.iter().flat_map(|row| &row.findings).collect();
        findings.sort_by_key(|it| (std::cmp::Reverse(it.severity), it.index, it.code));
        findings.dedup();
        let findings = doubt.iter().cloned().chain(findings.into_iter().map(finding));
        self.section("### Findings", findings.collect(), "None.");
        let is_long = rows.len() > STEPS_LISTED;
        let mut steps: Vec<String> =
            rows.iter().filter(|row| !is_long || stands_out(row)).map(step).collect();
        if is_long {
            steps.insert(
                0,
                format!("Of {} steps, only those that stand out are listed", rows.len()),
            );
        }
        self.section("### Timeline", steps, "No steps.");
        self.reasons(&rows)?;
        self.impacts(&rows, doubt)
    }
}

impl Question for Report {
    const NAME: &'static str = "report";
    const SUMMARY: &'static str = "A Markdown draft of a post-mortem";
    const PARAMETERS: Parameters =
        Parameters::PAGING.with(&[Parameter::Run, Parameter::Incident, Parameter::Agent]);
    const IS_LONG: bool = true;

    fn compute(mut page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let reader = page.reader;

        let mut writer = ReportWriter {
            reader,
            lines: Vec::new(),
            completeness: Completeness::default(),
            lacks_content: false,
        };
        let (sort, id) = match &query.incident {
            Some(id) => ("incident", &id[..]),
            None => ("run", required(&query.run, "`report` needs a run or an incident")?),
        };
        let unknown = || QueryError::BadQuery(format!("no {sort} is known as `{id}`"));
        let intro = "A draft from the ledger's records. Text in `code` is as it was recorded. Times are UTC.";
        writer.lines.extend(
            [&format!("# Post-mortem: {sort} {}", code(id)), "", intro, ""].map(String::from),
        );
        let after_intro = writer.lines.len();
        let mut runs = BTreeSet::from([(query.agent.clone(), query.run.clone())]);
        if query.incident.is_some() {
            let asked = Query { incident: query.incident.clone(), ..Query::default() };
            let incident = writer.ask::<IncidentRow>(&asked)?.pop().ok_or_else(unknown)?;
            writer.incident(&incident);
            runs = incident.subjects.into_iter().map(|it| (Some(it.agent), Some(it.run))).collect();
        }
        for (agent, run) in runs {
            let found = writer.ask::<RunRow>(&Query { agent, run, ..Query::default() })?;
            found.first().ok_or_else(unknown)?;
            for run in found.iter() {
                writer.run(run)?;
            }
        }
        if let Some(withheld) = reader.snapshot.withheld() {
            writer.completeness.hint(withheld.note());
            let warning = format!(
                "**This draft is incomplete.** It comes from a bundle that withholds content of this {sort}, so findings and changes may be missing, even critical ones. The bundle has content only for {}.",
                code(&withheld.filter.to_string())
            );
            if writer.lacks_content || withheld.hides_part_of(query) {
                writer.lines.splice(after_intro..after_intro, [warning, String::new()]);
                writer.completeness.add(Cause::Withheld, Withheld::PARTIAL);
            }
        }
        let damage = writer.completeness.damage();
        let notes = writer.completeness.notes();
        let damage = damage.iter().map(|it| format!("**Damage:** {}", code(it)));
        let blind = damage.chain(notes.iter().map(|note| code(note))).collect();
        writer.section("## What the records cannot tell", blind, "Only what no party recorded.");
        let open =
            ["Root cause:", "What would have caught it sooner:", "Follow-up actions, with owners:"];
        writer.section("## To be filled in", open.map(String::from).into(), "");
        let checkpoint = page.view.checkpoint().map(|signed| signed.to_string());
        let how = "`deedbook prove INDEX` proves any cited record. Saved to a file, this checkpoint serves `deedbook verify --checkpoint FILE`.";
        writer.lines.extend(["## Checkpoint", "", how, "", "```text"].map(String::from));
        writer.lines.extend(checkpoint.iter().flat_map(|text| text.lines()).map(String::from));
        let report = Self { markdown: writer.lines.join("\n") + "\n```\n", checkpoint };
        page.completeness = writer.completeness;
        Ok(page.finish(vec![report], None))
    }
}
