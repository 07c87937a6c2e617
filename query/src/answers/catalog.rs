//! The list of all questions.
//!
//! To add one, implement [`Question`] for its row type in a file beside this one, and name it here.
//! That gives it a route and a place in the OpenAPI document. A page of the console that lists it
//! takes its filters and its downloads from the same declaration.

use super::{
    access::{KeyRow, TokenRow},
    actions::ActionRow,
    activity::ActivityRow,
    controls::{FreezeRow, PolicyHistoryRow, PolicyRow},
    diff::DiffRow,
    erasures::{ErasureRow, HoldRow, RetentionRow},
    impact::Impact,
    incidents::IncidentRow,
    machines::MachineRow,
    overview::{AgentRow, RunRow},
    pending::{PendingRow, SealedPlan},
    records::RecordRow,
    report::Report,
    search::SearchRow,
    story::Story,
    timeline::TimelineRow,
    touched::TouchedRow,
    who::WhoRow,
};
use crate::{
    engine::page::Question,
    findings::Finding,
    gate::{GateRow, LevelRow, ReplayRow, StatusRow},
};

/// Something to do once for each question, such as adding its route.
pub trait QuestionVisitor {
    /// Does it for the question whose row type is `Q`.
    fn visit<Q: Question>(&mut self);
}

/// Calls `visitor` once for each question.
pub fn for_each_question(visitor: &mut impl QuestionVisitor) {
    visitor.visit::<AgentRow>();
    visitor.visit::<RunRow>();
    visitor.visit::<MachineRow>();
    visitor.visit::<ActionRow>();
    visitor.visit::<ActivityRow>();
    visitor.visit::<TouchedRow>();
    visitor.visit::<WhoRow>();
    visitor.visit::<Story>();
    visitor.visit::<Finding>();
    visitor.visit::<TimelineRow>();
    visitor.visit::<SearchRow>();
    visitor.visit::<RecordRow>();
    visitor.visit::<Impact>();
    visitor.visit::<DiffRow>();
    visitor.visit::<Report>();
    visitor.visit::<PendingRow>();
    visitor.visit::<SealedPlan>();
    visitor.visit::<IncidentRow>();
    visitor.visit::<PolicyRow>();
    visitor.visit::<PolicyHistoryRow>();
    visitor.visit::<FreezeRow>();
    visitor.visit::<GateRow>();
    visitor.visit::<StatusRow>();
    visitor.visit::<LevelRow>();
    visitor.visit::<ReplayRow>();
    visitor.visit::<ErasureRow>();
    visitor.visit::<HoldRow>();
    visitor.visit::<RetentionRow>();
    visitor.visit::<KeyRow>();
    visitor.visit::<TokenRow>();
}
