//! Demotions, and the conduct that causes one.

use std::ops::ControlFlow;

use deedbook_proto::{
    stream::Draft,
    v1::{self, Kind, LevelChange, Outcome, governance::Body},
};
use foldhash::HashSet;

use super::{
    RULES_VERSION, failures, model,
    subject::{position_of, remits_of, subject_position},
    watch::Watch,
    weight,
};
use crate::{
    engine::{action::Action, filter::Filter},
    error::QueryError,
    findings::{Case, Checker, Terms},
    model::{
        action::ActionRef,
        governance::{Grade, LevelSet},
        index::{Tags, Term},
        level::{Level, Remit},
        policy::Rule,
        record::Record,
        scan::Scan,
    },
};

/// A demotion cites no more, so that its header stays within any limit.
const RECORDS_CITED: usize = 64;

/// A demotion that is due, and not yet recorded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Demotion {
    /// Whose level is lost.
    pub remit: Remit,
    /// The level on record.
    pub from: Level,
    /// The level that is left.
    pub to: Level,
    /// `incident`, `critical-finding`, `failures`, `model-change`, `promoter-compromised` or
    /// `unearned`.
    pub cause: &'static str,
    /// The indexes of the records that show the cause.
    pub records: Vec<u64>,
    model_epoch: String,
    policy_index: u64,
    ledger_size: u64,
    as_of: i64,
}

impl Demotion {
    /// Takes a remit from its recorded level down to `to`.
    pub(super) fn new(
        checker: &Checker,
        remit: &Remit,
        to: Level,
        mut cause: Cause,
    ) -> Result<Self, QueryError> {
        let ledger_size = checker.view.size();
        let terms = checker.terms(remit, ledger_size)?;
        cause.records.truncate(RECORDS_CITED);
        Ok(Self {
            remit: remit.clone(),
            from: terms.level.unwrap_or(Level::Observe),
            to,
            cause: cause.code,
            records: cause.records,
            model_epoch: model::current(checker, remit)?.epoch,
            policy_index: terms.policy_index.unwrap_or(ledger_size),
            ledger_size,
            as_of: checker.now,
        })
    }

    /// Makes the record for the ledger to sign. `root` is that of the ledger that was judged.
    pub fn draft(&self, root: &[u8]) -> Draft {
        let change = LevelChange {
            from: v1::Level::from(self.from).into(),
            to: v1::Level::from(self.to).into(),
            checkpoint_size: self.ledger_size,
            checkpoint_root: root.to_vec().into(),
            policy_index: self.policy_index,
            as_of: self.as_of,
            rules_version: RULES_VERSION,
            r#override: false,
            cause: self.cause.to_owned(),
            cause_indexes: self.records.clone(),
        };
        let mut draft = Draft::governance(Body::Level(change), "");
        self.remit.label(&mut draft.header);
        draft.header.model_epoch.clone_from(&self.model_epoch);
        draft
    }
}

/// Which actions fill a window in which failures are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    AllActions,
    /// Those that went to an executor. An agent could log any number of others between its failures.
    AttestedActions,
}

impl Window {
    fn takes(self, grade: Grade) -> bool {
        self == Self::AllActions || grade == Grade::Attested
    }
}

/// Whether an executor ran the action, or was refused it through the agent's fault.
fn is_attested(case: &Case) -> Result<bool, QueryError> {
    if case.commands.iter().any(|ran| ran.grade == Grade::Attested) {
        return Ok(true);
    }
    for (refusal, objection) in case.refusals() {
        if objection.is_fault() && weight::answers_executor(case, refusal)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Why a level is lost, and the records that show it.
pub(super) struct Cause {
    pub code: &'static str,
    pub records: Vec<u64>,
}

/// What a search of one remit found.
#[derive(Default)]
pub(super) struct Review {
    pub demotion: Option<Demotion>,
    /// The actions that will fail at some time, unless a record about them comes first.
    pub deadlines: Vec<(ActionRef, i64)>,
}

/// Whether conduct can cost the level. Autonomy can always be lost, and any other level only if
/// it was earned.
pub(super) fn is_at_stake(terms: &Terms) -> bool {
    terms.level.zip(terms.rule).is_some_and(|(level, rule)| {
        level == Level::Autonomous || level > rule.start_level.unwrap_or(Level::Observe)
    })
}

/// Searches a remit's work for a cause of demotion, taking it that `watch` has found none so far.
/// `is_regraded` says that older records have changed in worth since then.
pub(super) fn by_conduct(
    checker: &Checker,
    remit: &Remit,
    terms: &Terms,
    watch: &Watch,
    is_regraded: bool,
) -> Result<Review, QueryError> {
    let view = checker.view;
    let mut review = Review::default();
    let lower = terms.level.and_then(Level::below).filter(|_| is_at_stake(terms));
    let Some((lower, rule)) = lower.zip(terms.rule) else { return Ok(review) };
    let policy_index = terms.policy_index.unwrap_or(view.size());
    let since = terms.level_set.map_or(policy_index, LevelSet::fresh_from);
    let from = if is_regraded {
        // The evidence for the level is in doubt too.
        0
    } else if watch.predates(terms) {
        since
    } else {
        watch.size().max(since)
    };
    let conduct = Conduct { checker, remit, rule, last_change: terms.level_set, since };
    if let Some(cause) = conduct.cause(watch, from, &mut review.deadlines)? {
        review.demotion = Some(Demotion::new(checker, remit, lower, cause)?);
    }
    Ok(review)
}

/// What an agent has done in one remit since it was given its level.
struct Conduct<'a> {
    checker: &'a Checker<'a>,
    remit: &'a Remit,
    rule: &'a Rule,
    last_change: Option<&'a LevelSet>,
    /// The first record since the level was given.
    since: u64,
}

impl Conduct<'_> {
    /// Looks at what is new from the index `from` on, and adds the deadlines that it meets.
    fn cause(
        &self,
        watch: &Watch,
        from: u64,
        deadlines: &mut Vec<(ActionRef, i64)>,
    ) -> Result<Option<Cause>, QueryError> {
        if let Some(cause) = self.incident()? {
            return Ok(Some(cause));
        }
        let mut critical = None;
        // The earliest place at which a window of actions may have changed for the worse.
        let mut first_change: Option<u64> = None;
        let mut first_attested_change: Option<u64> = None;
        watch.visit_news(self.checker, Some(&self.remit.agent), from, |action| {
            let position = self.position(action).filter(|it| self.is_unpunished(*it));
            let Some(position) = position.filter(|_| critical.is_none()) else { return Ok(()) };
            let case = Case::open(self.checker, action)?;
            let findings = self.checker.conduct(&case)?;
            let mut new = findings.iter().filter(|it| it.records.last() >= Some(&self.since));
            if let Some(finding) = new.find(|it| weight::is_critical(it)) {
                critical =
                    Some(Cause { code: "critical-finding", records: finding.records.clone() });
            }
            if position < self.since {
                return Ok(());
            }
            let has_failed = weight::fault(&case, &findings, self.rule)?.is_some();
            if !has_failed && let Some(deadline) = case.next_deadline()? {
                deadlines.push((action.reference.clone(), deadline));
            }
            // An action that has left its place brings the failures around it closer together.
            let first_command = action.of_kind(Kind::Command).next().map(|it| it.index);
            let left = first_command.filter(|it| *it < position || case.commands.is_empty());
            let change = left.into_iter().chain(has_failed.then_some(position)).min();
            first_change = change.into_iter().chain(first_change).min();
            if is_attested(&case)? {
                first_attested_change = change.into_iter().chain(first_attested_change).min();
            }
            Ok(())
        })?;
        if critical.is_some() {
            return Ok(critical);
        }
        for (window, change) in
            [(Window::AllActions, first_change), (Window::AttestedActions, first_attested_change)]
        {
            if let Some(change) = change
                && let Some(cause) = self.failures(window, change.max(self.since))?
            {
                return Ok(Some(cause));
            }
        }
        // A level that only the policy gave was not earned by any one model.
        let Some(last_change) = self.last_change else { return Ok(None) };
        let model = model::current(self.checker, self.remit)?;
        let is_new = !model.epoch.is_empty() && model.epoch != last_change.model_epoch;
        // Another model on one machine runs at the level that it has earned, and the others go on.
        let view = self.checker.view;
        let is_new = is_new && !view.record(model.index)?.is_some_and(|it| view.is_reported(&it));
        Ok(is_new.then(|| Cause { code: "model-change", records: vec![model.index] }))
    }

    /// What led up to one demotion does not cause a second.
    fn is_unpunished(&self, position: u64) -> bool {
        position >= self.since || !self.last_change.is_some_and(LevelSet::is_demotion)
    }

    /// Where an action stands, if it bears on this remit. One machine's report bears only on that machine.
    fn position(&self, action: &Action) -> Option<u64> {
        let view = self.checker.view;
        let bears = !action.reference.action.is_empty()
            && !action.is_reported(view)
            && remits_of(view, action).contains(self.remit);
        position_of(view, action).filter(|_| bears).map(|record| record.index)
    }

    fn incident(&self) -> Result<Option<Cause>, QueryError> {
        let view = self.checker.view;
        let terms = [Term::incident_record(), Term::agent(&self.remit.agent)];
        let scan = Scan { indexes: self.since..u64::MAX, ..Scan::terms(&terms) };
        let openings = view.collect(scan, usize::MAX, |Record { header, .. }| {
            header.meaningful_outcome() == Outcome::Opened && header.agent == self.remit.agent
        })?;
        for opening in openings {
            let position = subject_position(view, self.remit, &opening)?;
            if position.is_some_and(|position| self.is_unpunished(position)) {
                return Ok(Some(Cause { code: "incident", records: vec![opening.index] }));
            }
        }
        Ok(None)
    }

    /// Finds a place far enough before `end` to fill a window with actions that ran.
    fn window_start(&self, window: Window, end: u64) -> Result<u64, QueryError> {
        let view = self.checker.view;
        let filter = Filter::of_remit(self.remit);
        let terms = filter.terms();
        let scan = Scan {
            tags: Tags::of(&[Kind::Command]),
            indexes: self.since..end,
            newest_first: true,
            ..Scan::terms(&terms)
        };
        let mut met = HashSet::default();
        let mut lacking = self.rule.demotion.among_last;
        let mut start = end;
        view.scan(scan, |record| {
            let reference = ActionRef::of(&record.header);
            if filter.passes_record(&record)
                && window.takes(view.grade(&record))
                && met.insert(reference.clone())
            {
                let action = Action::load(view, reference)?;
                let position = self.position(&action).filter(|it| (self.since..end).contains(it));
                if let Some(position) = position.filter(|_| action.summary.tally.has_really_run()) {
                    lacking = lacking.saturating_sub(1);
                    start = start.min(position);
                }
            }
            Ok(if lacking > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(if lacking > 0 { self.since } else { start })
    }

    /// Looks for too many failures in any window that reaches the place `first_change` or beyond.
    fn failures(&self, window: Window, first_change: u64) -> Result<Option<Cause>, QueryError> {
        let start = self.window_start(window, first_change)?;
        let mut actions: Vec<(u64, bool)> = Vec::new();
        let mut filter = Filter::all().since_index(start);
        filter.agent = Some(self.remit.agent.clone());
        filter.walk(self.checker.view, 0, |_, action| {
            if let Some(position) = self.position(&action).filter(|it| *it >= start) {
                let case = Case::open(self.checker, &action)?;
                if window == Window::AttestedActions && !is_attested(&case)? {
                    return Ok(ControlFlow::Continue(()));
                }
                let findings = self.checker.conduct(&case)?;
                if weight::fault(&case, &findings, self.rule)?.is_some() {
                    let count = failures::count(&case, &findings, self.since)?;
                    actions.extend(std::iter::repeat_n((position, true), count));
                } else if !case.commands.is_empty() {
                    actions.push((position, false));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        actions.sort_unstable();
        let limits = &self.rule.demotion;
        for last in (0..actions.len()).filter(|last| actions[*last].1) {
            let latest = &actions[(last + 1).saturating_sub(limits.among_last.into())..=last];
            let failed = latest.iter().filter(|(_, has_failed)| *has_failed);
            let mut records: Vec<u64> = failed.map(|(position, _)| *position).collect();
            if records.len() >= limits.failures.into() {
                records.dedup();
                return Ok(Some(Cause { code: "failures", records }));
            }
        }
        Ok(None)
    }
}
