//! An action as one row of a change register.

use deedbook_proto::Word;

use super::extract::Exported;
use crate::{
    answers::{Approval, Fact, Story},
    engine::view::ContentState,
};

/// The columns of the change register. New ones go at the end.
pub const CHANGE_COLUMNS: [&str; 31] = [
    "index",
    "ref",
    "agent",
    "run",
    "action",
    "class",
    "environment",
    "requester",
    "owner",
    "goal",
    "rationale",
    "command",
    "executor",
    "checks",
    "approver",
    "decision",
    "proposed_at",
    "decided_at",
    "started_at",
    "finished_at",
    "result",
    "exit_code",
    "grade",
    "health",
    "rollback",
    "incidents",
    "findings",
    "content",
    "records",
    "echo_of",
    "may_echo",
];

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" | ")
}

fn times<T>(facts: &[Fact<T>]) -> impl DoubleEndedIterator<Item = String> {
    facts.iter().map(|fact| format!("{:.3}", fact.time))
}

pub(super) fn approver(approval: &Fact<Approval>) -> String {
    match &approval.person {
        Some(person) => format!("{person} ({})", approval.principal),
        None => approval.principal.clone(),
    }
}

impl Story {
    /// The person acted for, or else whoever proposed it.
    pub(super) fn requester(&self) -> Option<&str> {
        self.person().or_else(|| Some(&self.proposals.first()?.principal))
    }

    pub(super) fn person(&self) -> Option<&str> {
        self.run_records.iter().find_map(|run| run.on_behalf_of.as_deref())
    }

    /// The model's name, and its version.
    pub(super) fn model(&self) -> Option<(&str, Option<&str>)> {
        let runs = || self.run_records.iter();
        let of_run =
            runs().find_map(|it| Some((it.model.as_deref()?, it.model_version.as_deref())));
        of_run.or_else(|| self.commands.iter().find_map(|it| Some((it.model.as_deref()?, None))))
    }

    /// `present` only if the content of all that it tells is.
    pub(super) fn content(&self) -> ContentState {
        fn absent<T>(facts: &[Fact<T>]) -> Option<ContentState> {
            facts.iter().map(|fact| fact.content).find(|state| *state != ContentState::Present)
        }
        (absent(&self.commands).or(absent(&self.proposals)).or(absent(&self.results)))
            .or(absent(&self.approvals).or(absent(&self.validations)).or(absent(&self.health)))
            .or(absent(&self.run_records).or(absent(&self.context)).or(absent(&self.egress)))
            .or(absent(&self.rollbacks).or(absent(&self.incidents)).or(absent(&self.nested_calls)))
            .unwrap_or(ContentState::Present)
    }
}

/// An action's cells, in the order of [`CHANGE_COLUMNS`].
pub fn change_cells(exported: &Exported) -> [String; CHANGE_COLUMNS.len()] {
    let story = &exported.story;
    let row = &exported.story.action;
    let standing = |open| if open { "open" } else { "closed" };
    [
        row.index.to_string(),
        row.reference.clone(),
        row.agent.clone(),
        row.run.clone(),
        row.action.clone(),
        row.class.clone(),
        row.environment.clone(),
        list(story.requester()),
        list(&story.owner),
        list(&story.goal),
        list(&story.rationale),
        list(story.commands.iter().map(|it| &it.step.text)),
        list(story.commands.iter().map(|it| &it.principal)),
        list(story.validations.iter().map(|it| format!("{}: {}", it.name, it.result))),
        list(story.approvals.iter().map(approver)),
        list(story.approvals.iter().map(|it| &it.decision)),
        list(times(&story.proposals).next()),
        list(times(&story.approvals)),
        list(times(&story.commands).next()),
        list(times(&story.results).next_back()),
        row.status.word().to_owned(),
        list(story.results.iter().filter_map(|it| it.exit_code)),
        row.grade.word().to_owned(),
        list(story.health.iter().map(|it| format!("{}: {}", it.probe, it.status))),
        list(story.rollbacks.iter().map(|it| &it.status)),
        list(
            (exported.related_incidents.iter())
                .map(|it| format!("{}: {}", it.incident, standing(it.open))),
        ),
        list(story.findings.iter().map(|it| it.code.word())),
        story.content().word().to_owned(),
        list(exported.records.iter().map(|record| record.index)),
        list(&row.echo_of),
        list(&row.may_echo),
    ]
}
