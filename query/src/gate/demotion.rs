//! When a level is lost.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::{
    stream::Draft,
    v1::{self, Kind, LevelChange, governance::Body},
};
use foldhash::HashSet;

use super::{
    evidence::{incidents, start_of},
    model, weight,
};
use crate::{
    engine::{action::Action, filter::Filter, view::View},
    error::QueryError,
    findings::{Case, Checker, Terms},
    model::{
        action::ActionRef,
        governance::LevelSet,
        index::{Tags, Term},
        level::{Level, Remit},
        policy::Rule,
        scan::Scan,
    },
};

/// A demotion cites no more, so that its header stays within any limit.
const RECORDS_CITED: usize = 64;

/// A demotion that is due, and not yet recorded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Demotion {
    pub remit: Remit,
    pub from: Level,
    pub to: Level,
    /// `incident`, `critical-finding`, `failures` or `model-change`.
    pub cause: &'static str,
    pub records: Vec<u64>,
    model_epoch: String,
    policy_index: u64,
    ledger_size: u64,
    as_of: i64,
}

impl Demotion {
    /// `root` is that of the ledger that was judged.
    pub fn draft(&self, root: &[u8]) -> Draft {
        let change = LevelChange {
            from: v1::Level::from(self.from).into(),
            to: v1::Level::from(self.to).into(),
            checkpoint_size: self.ledger_size,
            checkpoint_root: root.to_vec().into(),
            policy_index: self.policy_index,
            as_of: self.as_of,
            rules_version: super::RULES_VERSION,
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

/// Autonomy can always be lost, and any other level only if it was earned.
fn level_at_stake<'a>(terms: &Terms<'a>) -> Option<(Level, &'a Rule)> {
    let (level, rule) = terms.level.zip(terms.rule)?;
    (level == Level::Autonomous || level > rule.start_level.unwrap_or(Level::Observe))
        .then_some((level, rule))
}

type Cause = Option<(&'static str, Vec<u64>)>;

struct Watch<'a> {
    checker: &'a Checker<'a>,
    remit: &'a Remit,
    rule: &'a Rule,
    last_change: Option<&'a LevelSet>,
    /// The first record since the level was given.
    since: u64,
    /// Earlier records were looked at before, and showed nothing.
    from: u64,
}

impl Watch<'_> {
    /// What led up to one demotion does not cause a second.
    fn is_unpunished(&self, began: u64) -> bool {
        began >= self.since || !self.last_change.is_some_and(LevelSet::is_demotion)
    }

    fn incident(&self) -> Result<Cause, QueryError> {
        let mut all = incidents(self.checker.view, self.remit)?.into_iter();
        let new =
            all.find(|(it, began)| it.record.index >= self.since && self.is_unpunished(*began));
        Ok(new.map(|(it, _)| ("incident", vec![it.record.index])))
    }

    fn critical_finding(&self) -> Result<Cause, QueryError> {
        let (view, mut cause) = (self.checker.view, None);
        let mut filter = match has_compromise_since(view, self.from) {
            true => Filter::all(),
            false => Filter::all().since_index(self.from),
        };
        filter.agent = Some(self.remit.agent.clone());
        filter.walk(view, 0, |_, action| {
            if action.remit() == *self.remit
                && start_of(view, &action).is_some_and(|it| self.is_unpunished(it.index))
            {
                let mut critical =
                    self.checker.check(&action)?.into_iter().filter(weight::is_critical);
                let new =
                    critical.find(|it| it.records.last().is_some_and(|last| *last >= self.since));
                cause = new.map(|finding| ("critical-finding", finding.records));
            }
            Ok(if cause.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(cause)
    }

    /// Where an action of this remit ran. Not where it was proposed, which the agent chooses.
    fn position(&self, action: &Action) -> Option<u64> {
        let start = start_of(self.checker.view, action)?.index;
        (start >= self.since && action.remit() == *self.remit).then_some(start)
    }

    /// `None` if the action takes no place in a window.
    fn has_failed(&self, action: &Action) -> Result<Option<bool>, QueryError> {
        let case = Case::open(self.checker, action)?;
        let has_failed = weight::fault(&case, &self.checker.judge(&case)?, self.rule).is_some();
        Ok((has_failed || !case.commands.is_empty()).then_some(has_failed))
    }

    /// `from`, or the position of an earlier action that a late record may have made a failure.
    fn first_news(&self) -> Result<u64, QueryError> {
        let (mut first, mut late) = (self.from, Filter::all().since_index(self.from));
        late.agent = Some(self.remit.agent.clone());
        if self.from > self.since {
            late.walk(self.checker.view, 0, |_, action| {
                if let Some(position) = self.position(&action).filter(|it| *it < first)
                    && self.has_failed(&action)? == Some(true)
                {
                    first = position;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(first)
    }

    /// A position far enough before `end` to fill a window of actions.
    fn window_start(&self, filter: &Filter, end: u64) -> Result<u64, QueryError> {
        let (view, terms, mut seen) = (self.checker.view, filter.terms(), HashSet::default());
        let (tags, indexes) = (Tags::of(&[Kind::Command]), self.since..end);
        let (mut lacking, mut start) = (self.rule.demotion.among_last, end);
        view.scan(Scan { tags, indexes, newest_first: true, ..Scan::terms(&terms) }, |record| {
            let reference = ActionRef::of(&record.header);
            if filter.passes_record(&record)
                && !record.header.has(v1::Flag::DryRun)
                && seen.insert(reference.clone())
                && let Some(position) = self.position(&Action::load(view, reference)?)
                && position < end
            {
                (lacking, start) = (lacking.saturating_sub(1), start.min(position));
            }
            Ok(if lacking > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(if lacking > 0 { self.since } else { start })
    }

    fn failures(&self) -> Result<Cause, QueryError> {
        let (filter, limits) = (Filter::of_remit(self.remit), &self.rule.demotion);
        let (start, mut actions) = (self.window_start(&filter, self.first_news()?)?, Vec::new());
        filter.since_index(start).walk(self.checker.view, 0, |_, action| {
            if let Some(position) = self.position(&action).filter(|it| *it >= start) {
                actions.extend(self.has_failed(&action)?.map(|has_failed| (position, has_failed)));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        actions.sort_unstable();
        let failed_up_to = |last: usize| -> Vec<u64> {
            let window = actions[..=last].iter().rev().take(limits.among_last.into());
            window.rev().filter(|it| it.1).map(|it| it.0).collect()
        };
        let mut windows = (0..actions.len()).filter(|last| actions[*last].1).map(failed_up_to);
        Ok(windows.find(|it| it.len() >= limits.failures.into()).map(|it| ("failures", it)))
    }

    fn cause(&self, model: &model::Stated) -> Result<Cause, QueryError> {
        for look in [Self::incident, Self::critical_finding, Self::failures] {
            if let found @ Some(_) = look(self)? {
                return Ok(found);
            }
        }
        // A level that only the policy gave was not earned by any one model.
        let is_new = |set: &&LevelSet| !model.epoch.is_empty() && set.model_epoch != model.epoch;
        Ok(self.last_change.filter(is_new).map(|_| ("model-change", vec![model.index])))
    }
}

fn has_compromise_since(view: &View, from: u64) -> bool {
    let terms = [Term::governance()];
    let mut is_found = false;
    let scanned =
        view.scan_all(Scan { indexes: from..u64::MAX, ..Scan::terms(&terms) }, |record| {
            is_found |= matches!(record.header.governance_body(), Some(Body::Compromise(_)));
            Ok(ControlFlow::Continue(()))
        });
    is_found || scanned.is_err()
}

/// Takes it that the records before `from` showed no cause when they were the latest.
pub(super) fn due(
    checker: &Checker,
    remit: &Remit,
    from: u64,
) -> Result<Option<Demotion>, QueryError> {
    let (view, terms) = (checker.view, checker.terms(remit, checker.view.size())?);
    let Some((level, rule)) = level_at_stake(&terms) else { return Ok(None) };
    let policy_index = terms.policy_index.unwrap_or(view.size());
    let since = terms.level_set.map_or(policy_index, LevelSet::fresh_from);
    // A new policy or a compromise can make a cause of what was none.
    let is_judged_anew = policy_index >= from || has_compromise_since(view, from);
    let from = if is_judged_anew { since } else { from.max(since) };
    let watch = Watch { checker, remit, rule, last_change: terms.level_set, since, from };
    let model = model::current(checker, remit)?;
    Ok(watch.cause(&model)?.zip(level.below()).map(|((cause, mut records), to)| {
        records.truncate(RECORDS_CITED);
        let (ledger_size, as_of, model_epoch) = (view.size(), checker.now, model.epoch);
        Demotion {
            remit: remit.clone(),
            from: level,
            to,
            cause,
            records,
            model_epoch,
            policy_index,
            ledger_size,
            as_of,
        }
    }))
}

/// The demotions that the records from index `from` on make due.
pub fn due_demotions(view: &View, from: u64, now: i64) -> Result<Vec<Demotion>, QueryError> {
    let (controls, checker) = (view.governance().controls(), Checker::new(view, now));
    let Some(policy) = controls.policy(view.size()) else { return Ok(Vec::new()) };
    let (mut at_stake, mut earliest) = (BTreeSet::new(), policy.index);
    for remit in controls.remits() {
        let terms = checker.terms(remit, view.size())?;
        if let Some((_, set)) = level_at_stake(&terms).zip(terms.level_set) {
            at_stake.insert(remit.clone());
            earliest = earliest.min(set.fresh_from());
        }
    }
    let mut stirred = BTreeSet::new();
    if policy.index >= from || has_compromise_since(view, from) {
        stirred.clone_from(&at_stake);
    }
    let mut filter = Filter::all().since_index(from.max(earliest)).with_loose();
    let agents: BTreeSet<Option<&String>> = match view.policy(policy)?.starts_any_autonomous() {
        true => [None].into(),
        false => at_stake.iter().map(|remit| Some(&remit.agent)).collect(),
    };
    for agent in agents {
        filter.agent = agent.cloned();
        filter.walk(view, 0, |_, action| {
            let ids = &action.reference;
            if !ids.action.is_empty() {
                stirred.insert(action.remit());
            }
            if ids.action.is_empty() || action.of_kind(Kind::Incident).next().is_some() {
                stirred.extend(at_stake.iter().filter(|remit| remit.agent == ids.agent).cloned());
            }
            if ids.action.is_empty() && action.of_kind(Kind::Incident).next().is_some() {
                view.scan(
                    Scan::terms(&[Term::run(&ids.run), Term::agent(&ids.agent)]),
                    |record| {
                        stirred.insert(Remit::of(&record.header));
                        Ok(ControlFlow::Continue(()))
                    },
                )?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
    }
    stirred.iter().filter_map(|remit| due(&checker, remit, from).transpose()).collect()
}
