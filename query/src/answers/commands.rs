//! What an answer learns by reading an action's command again, beside its output. The index holds
//! neither, as it sees one record at a time.

use deedbook_proto::v1::{Kind, details::Body};

use crate::{
    engine::{action::Action, scripts, view::View},
    error::QueryError,
    model::{
        action::Status,
        marks,
        record::Record,
        touches::{Manner, Touch, read_command},
    },
    text::shorten,
    touch::shell::{self, Opacity, OpaqueKind, Reading},
};

/// Reads the command of a record, if it has one.
pub(super) fn reading(view: &View, record: &Record) -> Result<Option<Reading>, QueryError> {
    Ok(read_command(&record.header, &view.shown_details(record)?.0))
}

fn output(view: &View, result: &Record) -> Result<String, QueryError> {
    Ok(match view.shown_details(result)?.0.body {
        Some(Body::Result(result)) => shell::printed(result.output),
        _ => String::new(),
    })
}

/// The resources that an action's programs name in its output, and that the scripts which it runs
/// use. Each comes with the record that tells of it.
pub(super) fn reported<'a>(
    view: &View,
    action: &'a Action,
) -> Result<Vec<(&'a Record, Touch)>, QueryError> {
    let mut touches = Vec::new();
    for command in action.of_kind(Kind::Command) {
        let details = view.shown_details(command)?.0;
        let Some(reading) = read_command(&command.header, &details) else { continue };
        for result in action.of_kind(Kind::Result).filter(|_| reading.has_reporter()) {
            for found in shell::reported(&reading, &output(view, result)?) {
                let manner = Manner::reported(&found);
                touches.push((result, Touch { resource: found.uri, manner }));
            }
        }
        if let Some(Body::Command(body)) = details.body
            && let Some(step) = body.step.filter(|_| reading.runs_script())
        {
            for script in scripts::run_by(view, command, &step)? {
                for found in shell::read(&script.step, &script.step.cwd).resources {
                    let manner = Manner::by_script(&found);
                    touches.push((command, Touch { resource: found.uri, manner }));
                }
            }
        }
    }
    Ok(touches)
}

/// What an action's row says of its opaque commands.
#[derive(Default)]
pub(super) struct Unread {
    pub opacity: Option<Opacity>,
    /// The line in which tests failed, where the script hides their status.
    pub failed_tests: Option<String>,
}

impl Unread {
    pub fn of(view: &View, action: &Action) -> Result<Self, QueryError> {
        let mut unread = Self::default();
        let mut hides_tests = false;
        for record in action.of_kind(Kind::Command).chain(action.of_kind(Kind::Context)) {
            if !view.is_shown_opaque(record)? {
                continue;
            }
            let reading = reading(view, record)?.unwrap_or_default();
            hides_tests |= reading.test_runs.iter().any(|run| run.is_status_hidden);
            let opacity = reading.opacity.unwrap_or_else(|| Opacity {
                kind: OpaqueKind::Unknown,
                reason: "what the tool does is not known".into(),
            });
            if unread.opacity.as_ref().is_none_or(|known| known.kind < opacity.kind) {
                unread.opacity = Some(opacity);
            }
        }
        let mut checks = action.of_kind(Kind::Validation);
        if let Some(caveat) = checks.find(|it| it.header.check == marks::OBSERVED_IN_PART) {
            let kind = unread.opacity.take().map_or(OpaqueKind::Unknown, |opacity| opacity.kind);
            let reason =
                format!("not all could be observed: {}", view.shown_details(caveat)?.0.note);
            unread.opacity = Some(Opacity { kind, reason });
        } else if action.summary.tally.is_observed_in_full() {
            unread.opacity = None;
        }
        let seems_well = hides_tests && action.summary.tally.status() == Status::Succeeded;
        for result in action.of_kind(Kind::Result).filter(|_| seems_well) {
            if let Some(line) = shell::tests_failed(&output(view, result)?) {
                unread.failed_tests = Some(shorten(line.to_owned()));
            }
        }
        Ok(unread)
    }
}
