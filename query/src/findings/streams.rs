//! Whether a producer's records are all there, told one way, and signed by a key still trusted.

use std::ops::Range;

use deedbook_proto::v1::{Flag, Kind, Outcome};

use super::{Case, Finding, Ran};
use crate::{
    engine::{snapshot::Stretch, view::View},
    error::QueryError,
    model::{
        code::{Code, Severity},
        governance::Grade,
        record::Record,
    },
    text::counted,
    time,
};

/// Few commands run for longer, so after this a silent producer is more likely gone than busy.
const USUAL_SILENCE_MAX: i64 = time::HOUR;
/// How long another stream may take to bring the result, if the command's own has ended in order.
const HANDOVER_MAX: i64 = time::DAY;

pub(super) fn check_keys(case: &Case, found: &mut Vec<Finding>) {
    for record in &case.action.records {
        let key = case.view.signer(record).filter(|key| key.is_compromised_at(record.index));
        found.extend(key.map(|key| {
            Finding::new(Code::KeyCompromised, record)
                .citing(key.compromised_by())
                .saying(format!("the key `{}`", key.name()))
        }));
    }
}

/// Reports each stream that stops between a command and its result. No gap shows that, as nothing
/// follows it.
pub(super) fn check_ends(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    let is_in_background = case.with_outcome(Kind::Result, Outcome::Running).next().is_some();
    if is_in_background || found.iter().any(|it| it.code == Code::Unfinished) {
        return Ok(());
    }
    // An importer's stream ends with each delivery, wherever the agent's work stands.
    for ran in case.unanswered().filter(|ran| ran.grade != Grade::Imported) {
        found.extend(stopped_after(case, ran)?);
    }
    Ok(())
}

fn stopped_after(case: &Case, ran: &Ran) -> Result<Option<Finding>, QueryError> {
    let rule = case.terms_of(ran)?.rule;
    if ran.record.header.expires > 0 || rule.is_some_and(|rule| rule.finish_within.is_some()) {
        // Its result is not due yet. Once it is, the command is `unfinished`.
        return Ok(None);
    }
    let last = case.view.last_of_stream(ran.record)?;
    let Some(last) = last.filter(|last| !last.header.has(Flag::Last)) else {
        let is_late = case.checker.now.saturating_sub(ran.record.ledger_time) > HANDOVER_MAX;
        if !is_late || case.action.summary.tally.is_answered_at(Grade::Imported) {
            return Ok(None);
        }
        let finding = Finding::new(Code::RecordingStopped, ran.record).uncertain();
        return Ok(Some(finding.saying("the command has had no result for over a day")));
    };
    let signer = case.view.signer(ran.record).map_or("unknown", |key| key.name());
    let finding = Finding::new(Code::RecordingStopped, ran.record).citing([last.index]).uncertain();
    let stop = format!("the stream of the key `{signer}` stops before the command's result");
    if case.checker.now.saturating_sub(last.ledger_time) >= USUAL_SILENCE_MAX {
        Ok(Some(finding.saying(format!("{stop}, and has been silent for over an hour"))))
    } else if case.action.reference.names(&last.header) {
        Ok(Some(finding.saying(format!("{stop}; it may still be running")).at_most(Severity::Low)))
    } else {
        Ok(None)
    }
}

/// A gap or a fork, with the records on either side of it.
pub(crate) struct Break {
    pub finding: Finding,
    /// The one that the finding is about comes last.
    pub sides: Vec<Record>,
}

/// Every gap and fork that a reader may see, in the order of the records that show them.
pub(crate) struct Breaks(pub Vec<Break>);

/// A break by its numbers and indexes, before any record is read.
struct Suspect {
    code: Code,
    stream: u64,
    numbers: Range<u64>,
    before: Option<u64>,
    after: u64,
}

impl Stretch {
    fn end(&self) -> u64 {
        self.first.saturating_add(self.count)
    }

    fn index_of(&self, number: u64) -> u64 {
        self.index + (number - self.first)
    }
}

fn suspects(view: &View) -> Result<Vec<Suspect>, QueryError> {
    let mut suspects: Vec<Suspect> = Vec::new();
    let mut furthest: Option<Stretch> = None;
    view.stretches(|next| {
        let stream = next.stream;
        let held = furthest.filter(|held| held.stream == stream);
        let reach = held.map_or(0, |held| held.end());
        if next.first > reach {
            let before = held.map(|held| held.index_of(reach - 1));
            let numbers = reach..next.first;
            suspects.push(Suspect {
                code: Code::StreamGap,
                stream,
                numbers,
                before,
                after: next.index,
            });
        } else if let Some(held) = held.filter(|_| next.first < reach) {
            let code = Code::StreamFork;
            let numbers = next.first..reach.min(next.end());
            match suspects.last_mut().filter(|last| (last.code, last.stream) == (code, stream)) {
                Some(last) if last.numbers.end >= numbers.start => {
                    last.numbers.end = last.numbers.end.max(numbers.end);
                }
                _ => {
                    let a = held.index_of(next.first);
                    let b = next.index;
                    suspects.push(Suspect {
                        code,
                        stream,
                        numbers,
                        before: Some(a.min(b)),
                        after: a.max(b),
                    });
                }
            }
        }
        if next.end() > reach {
            furthest = Some(next);
        }
    })?;
    Ok(suspects)
}

fn confirm(view: &View, suspect: Suspect) -> Result<Option<Break>, QueryError> {
    let Suspect { code, numbers, before, after, .. } = suspect;
    let mut sides = Vec::new();
    for index in before.into_iter().chain([after]) {
        sides.extend(view.record(index)?);
    }
    // Two streams may share a number in the index.
    let is_false = matches!(&sides[..], [a, b] if code == Code::StreamFork && !a.shares_stream(b));
    let indexes: Vec<u64> = sides.iter().map(|side| side.index).collect();
    sides.retain(|side| view.may_see(side));
    let Some(about) = sides.last().filter(|_| !is_false) else { return Ok(None) };
    let signer = view.signer(about).map_or("unknown", |key| key.name());
    let which = counted(numbers.end - numbers.start, "record");
    let detail =
        format!("{which} of the key `{signer}`, from number {} of its stream", numbers.start);
    Ok(Some(Break { finding: Finding::new(code, about).citing(indexes).saying(detail), sides }))
}

impl Breaks {
    pub fn find(view: &View) -> Result<Self, QueryError> {
        let mut breaks = Vec::new();
        for suspect in suspects(view)? {
            breaks.extend(confirm(view, suspect)?);
        }
        breaks.sort_by_key(|it| (it.finding.index, it.finding.code));
        Ok(Self(breaks))
    }

    /// The findings that an action's records border on, without a look at every other stream.
    pub fn beside(view: &View, records: &[Record]) -> Result<Vec<Finding>, QueryError> {
        let all = if view.may_be_broken(records)? { Self::find(view)?.0 } else { Vec::new() };
        let is_own =
            |side: &Record| records.binary_search_by_key(&side.index, |it| it.index).is_ok();
        Ok(all.into_iter().filter(|it| it.sides.iter().any(is_own)).map(|it| it.finding).collect())
    }

    /// Those with a record on either side that is `wanted`.
    pub fn among(&self, wanted: impl Fn(&Record) -> bool) -> impl Iterator<Item = &Finding> {
        self.0.iter().filter(move |it| it.sides.iter().any(&wanted)).map(|it| &it.finding)
    }
}
