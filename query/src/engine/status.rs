//! How an action ended, taking its plan into account.

use deedbook_proto::v1::{Kind, Step, details::Body};

use crate::{
    engine::{action::Action, citations::Plan, view::View},
    error::QueryError,
    model::{action::Status, step},
};

impl Action {
    /// Says how it ended. While its plan has steps left it has not succeeded, however well the
    /// first ones went.
    pub fn status(&self, view: &View) -> Result<Status, QueryError> {
        let of_commands = self.summary.tally.status();
        if of_commands == Status::Succeeded && self.has_steps_left(view)? {
            return Ok(Status::Unknown);
        }
        Ok(of_commands)
    }

    /// Whether its commands began the plan that was followed last, and left some of it undone.
    fn has_steps_left(&self, view: &View) -> Result<bool, QueryError> {
        let deciding = self.summary.tally.deciding_grade();
        let commands = self.of_kind(Kind::Command).filter(|it| Some(view.grade(it)) >= deciding);
        let commands: Vec<_> = commands.collect();
        let Some(last) = commands.last() else { return Ok(false) };
        let plans = Plan::all_of(view, self)?;
        let followed = plans.iter().find(|plan| plan.is_cited_by(&last.header.proposal));
        let steps = followed.or(plans.last()).map_or(&[][..], Plan::readable_steps);
        if steps.len() < 2 {
            return Ok(false);
        }
        let mut left: Vec<&Step> = steps.iter().collect();
        let mut unreadable = 0;
        for record in commands {
            let Some(Body::Command(command)) = view.details(record)?.0.body else {
                // An erased command may have been any step.
                unreadable += 1;
                continue;
            };
            let ran = command.step.unwrap_or_default();
            if let Some(place) = left.iter().position(|it| step::is_same_command(&ran, it)) {
                left.remove(place);
            }
        }
        let has_begun = unreadable > 0 || left.len() < steps.len();
        Ok(has_begun && left.len() > unreadable)
    }
}
