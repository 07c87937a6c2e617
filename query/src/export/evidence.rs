//! Counting what a report needs, in one pass and bounded memory.

use std::{collections::BTreeMap, ops::ControlFlow};

use deedbook_proto::{
    Word,
    v1::{Role, SuccessionCause, governance::Body},
};
use foldhash::HashMap;

use super::{
    census::Census,
    change::approver,
    controls::{Control, MAPPINGS, Mapping, Observation, Sign},
    extract::{Exported, Extract},
    governance_changes::Changes,
    listing::Listing,
};
use crate::{
    answers::{ActionRow, Approval, Fact, IncidentRow, Story},
    engine::{age::overdue, view::ContentState},
    error::QueryError,
    findings::Finding,
    gate::LevelRow,
    model::{action::Status, code::Severity, governance::Grade, index::Term, scan::Scan},
    time,
};

const EXAMPLES_MAX: usize = 5;
const SIX_MONTHS_DAYS: u32 = 183;

/// An action, with who asked for it and who decided on it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedAction {
    /// The action.
    pub row: ActionRow,
    /// The person acted for, or else whoever proposed it.
    pub requester: Option<String>,
    /// Each approver, with the decision.
    pub decisions: Vec<String>,
}

/// All that an evidence report shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evidence {
    /// The evidence for each control.
    pub controls: Vec<Control>,
    /// The actions that pass the filter.
    pub actions: Listing<ListedAction>,
    /// Their findings.
    pub findings: Listing<Finding>,
    /// The incidents about them.
    pub incidents: Listing<IncidentRow>,
    /// What the filter selected and left out.
    pub census: Census,
    /// The changes of policy, keys and levels.
    pub changes: Changes,
}

impl ListedAction {
    fn of(story: &Story) -> Self {
        let decision =
            |approval: &Fact<Approval>| format!("{}: {}", approver(approval), approval.decision);
        Self {
            row: story.action.clone(),
            requester: story.requester().map(String::from),
            decisions: story.approvals.iter().map(decision).collect(),
        }
    }
}

impl Story {
    /// The grants and waivers, by others than the agent, that cover what ran. A transcript has no
    /// citations.
    pub(super) fn relied_on(&self) -> impl Iterator<Item = &Fact<Approval>> {
        use crate::model::code::Code::{
            ApprovalExpired, ApprovalReused, PlanMismatch, SelfApproved, Unapproved,
        };
        self.approvals.iter().filter(|it| {
            let is_faulted = |finding: &Finding| {
                matches!(
                    finding.code,
                    SelfApproved | ApprovalExpired | ApprovalReused | PlanMismatch | Unapproved
                ) && finding.records.contains(&it.index)
            };
            let is_of_transcript = it.grade == Grade::Imported && self.action.grade == it.grade;
            matches!(&it.decision[..], "granted" | "waived")
                && (is_of_transcript
                    || (it.cited && it.proposal.is_some() && it.grade == Grade::Attested))
                && !(it.late || it.compromised || self.findings.iter().any(is_faulted))
        })
    }
}

#[derive(Default)]
struct Counts(HashMap<Sign, Observation>);

impl Counts {
    /// An empty `name` gives no example.
    fn mark(&mut self, name: &str, signs: impl IntoIterator<Item = (Sign, bool)>) {
        for (sign, _) in signs.into_iter().filter(|(_, holds)| *holds) {
            let seen = self.0.entry(sign).or_default();
            seen.count += 1;
            if !name.is_empty() && seen.examples.len() < EXAMPLES_MAX {
                seen.examples.push(name.to_owned());
            }
        }
    }

    fn add(&mut self, sign: Sign, count: u64) {
        self.0.entry(sign).or_default().count += count;
    }

    fn action(&mut self, exported: &Exported, six_months_ago: i64) {
        use Sign::*;
        let story = &exported.story;
        let row = &exported.story.action;
        let has_ended = matches!(row.status, Status::Succeeded | Status::Failed);
        let has_run = match &story.commands[..] {
            [] => has_ended,
            commands => row.status != Status::Denied && commands.iter().any(|it| !it.dry_run),
        };
        if has_run {
            let is_approved = story.relied_on().next().is_some();
            let by_person = story.relied_on().any(|it| it.decision == "granted" && !it.automatic);
            // The ledger's own pass only spends an approval.
            let mut checks = story.validations.iter().filter(|it| it.role != Role::Ledger.word());
            let is_tested = checks.any(|it| it.result == "pass");
            let either = |holds, yes, no| (if holds { yes } else { no }, true);
            let signs = [
                (Ran, true),
                either(is_approved, Approved, NoApproval),
                either(by_person, ApprovedByPerson, NoPersonsApproval),
                either(is_tested, Tested, NoCheck),
                either(!story.health.is_empty(), Probed, NoProbe),
                (NoPlan, story.proposals.is_empty()),
                (NoResult, !has_ended),
            ];
            self.mark(&row.reference, signs);
        }
        let is_grave = story.findings.iter().any(|it| it.severity >= Severity::High);
        let is_erased = matches!(story.content(), ContentState::Erased | ContentState::Masked);
        let has_rollback = |status| story.rollbacks.iter().any(|it| it.status == status);
        let signs = [
            (Action, true),
            (Refused, row.status == Status::Denied),
            (Attested, row.grade == Grade::Attested),
            (Claimed, row.grade == Grade::Claimed),
            (Imported, row.grade == Grade::Imported),
            (GraveFinding, is_grave),
            (Unreviewed, is_grave && exported.related_incidents.is_empty()),
            (Undone, has_rollback("succeeded")),
            (FailedRollback, has_rollback("failed")),
            (NoOwner, story.owner.is_none() && story.person().is_none()),
            (NoModel, story.model().is_none()),
            (NoPlace, row.environment.is_empty()),
            (Opaque, row.opaque),
            (Erased, is_erased),
            (ErasedEarly, is_erased && row.time.as_microsecond() > six_months_ago),
        ];
        self.mark(&row.reference, signs);
        self.add(Record, exported.records.len() as u64);
    }

    fn finding(&mut self, finding: &Finding) {
        let sign = Sign::Found(finding.code);
        let place = format!("record {}", finding.index);
        self.mark(finding.reference.as_ref().unwrap_or(&place), [(sign, true)]);
        self.add(Sign::AnyFinding, 1);
        self.0.entry(sign).or_default().sentence =
            format!("{} ({})", finding.message.trim_end_matches('.'), finding.code.word());
    }

    fn incident(&mut self, row: &IncidentRow) {
        use Sign::*;
        let signs = [
            (Incident, true),
            (if row.open { OpenIncident } else { ClosedIncident }, true),
            (NoSeverity, Severity::from_word(&row.severity).is_none()),
            (NoResolution, !row.open && row.resolution.is_none()),
        ];
        self.mark(&row.incident, signs);
    }

    fn level(&mut self, row: &LevelRow) {
        let change = if row.to < row.from { Sign::Demotion } else { Sign::Promotion };
        let place = format!("record {}", row.index);
        self.mark(&place, [(change, true), (Sign::Override, row.is_override)]);
    }

    fn governance(&mut self, extract: &Extract, six_months_ago: i64) -> Result<(), QueryError> {
        use Sign::*;
        let view = extract.population.view();
        let mut retention = None;
        let is_whole = view.scope().is_all();
        view.unscoped().scan_all(Scan::terms(&[Term::governance()]), |record| {
            let sign = match record.header.governance_body() {
                Some(Body::Genesis(_)) => Some((Young, record.ledger_time > six_months_ago)),
                Some(Body::Succession(it)) => {
                    Some((LostHistory, it.cause() == SuccessionCause::HistoryLost))
                }
                _ if !is_whole => None,
                Some(Body::Freeze(it)) => Some((Freeze, it.frozen)),
                Some(Body::Hold(it)) => Some((Hold, it.held)),
                Some(Body::Erasure(_)) => Some((Erasure, true)),
                Some(Body::Export(_)) => Some((Export, true)),
                Some(Body::Retention(it)) => {
                    retention = Some(it.minimum_days);
                    None
                }
                _ => None,
            };
            self.mark("", sign);
            Ok(ControlFlow::Continue(()))
        })?;
        if is_whole {
            self.add(Overdue, overdue(&view, extract.now())?.due);
        }
        let signs = [
            (Scoped, !is_whole),
            (NoPolicy, !view.governance().has_policy()),
            (NoRetention, is_whole && retention.is_none()),
            (ShortRetention, retention.is_some_and(|days| days < SIX_MONTHS_DAYS)),
        ];
        self.mark("", signs);
        Ok(())
    }

    fn control(&self, mapping: &Mapping) -> Control {
        let is_hidden = |sign: &Sign| {
            use Sign::*;
            matches!(sign, Freeze | Hold | Erasure | Export | PolicyChange | KeyChange)
                && self.0.contains_key(&Scoped)
        };
        let observe = |sign: &Sign| {
            let seen = self.0.get(sign).cloned().unwrap_or_default();
            Observation { sentence: sign.sentence().map_or(seen.sentence, String::from), ..seen }
        };
        let met =
            |signs: &[Sign]| Vec::from_iter(signs.iter().map(observe).filter(|it| it.count > 0));
        // With no population, a row of zeros would read as a clean result.
        let nothing = (observe(&mapping.population[0]).count == 0).then(|| Observation {
            sentence: "The population is empty, so nothing here shows the control at work".into(),
            count: 1,
            examples: Vec::new(),
        });
        let Mapping { framework, id, title, asks, beyond, .. } = *mapping;
        Control {
            framework,
            id,
            title,
            asks,
            beyond,
            population: mapping
                .population
                .iter()
                .filter(|it| !is_hidden(it))
                .map(observe)
                .collect(),
            exceptions: met(mapping.exceptions),
            gaps: [met(mapping.gaps), Vec::from_iter(nothing)].concat(),
        }
    }
}

impl Evidence {
    /// Reads all that a report shows. `progress` hears indexes that only grow.
    pub fn gather(
        extract: &Extract,
        cosignatures: usize,
        progress: impl Fn(u64),
    ) -> Result<Self, QueryError> {
        let six_months_ago = extract.now() - i64::from(SIX_MONTHS_DAYS) * time::DAY;
        let mut counts = Counts::default();
        let mut actions = Listing::default();
        let mut findings = Listing::default();
        let mut related = BTreeMap::new();
        extract.actions(|position, exported| {
            progress(position);
            counts.action(exported, six_months_ago);
            actions.add_with(|| ListedAction::of(&exported.story));
            for row in &exported.related_incidents {
                related.entry((row.opened, row.incident.clone())).or_insert_with(|| (*row).clone());
            }
            Ok::<_, QueryError>(())
        })?;
        extract.findings(|finding| {
            counts.finding(finding);
            findings.add_with(|| finding.clone());
            Ok::<_, QueryError>(())
        })?;
        let criteria = extract.population.criteria();
        if !criteria.asks_of_content() {
            let opened_here = extract.ask::<IncidentRow>(criteria.query())?.rows.into_iter();
            related.extend(opened_here.map(|row| ((row.opened, row.incident.clone()), row)));
        }
        let mut incidents = Listing::default();
        for row in related.values() {
            counts.incident(row);
            incidents.add_with(|| row.clone());
        }
        counts.governance(extract, six_months_ago)?;
        let mut changes = Changes::of_controls(extract)?;
        for row in Changes::of_levels(extract)? {
            counts.level(&row);
            changes.levels.add(row);
        }
        counts.add(Sign::PolicyChange, changes.policies.count);
        counts.add(Sign::KeyChange, changes.keys.count);
        let census = extract.population.census().clone();
        counts.add(Sign::LeftOut, census.total().left_out_in_period);
        counts.add(Sign::NoRule, census.total().no_rule);
        counts.add(Sign::Cosigned, cosignatures as u64);
        counts.mark("", [(Sign::NoWitness, cosignatures == 0)]);
        let controls = MAPPINGS.iter().map(|mapping| counts.control(mapping)).collect();
        Ok(Self { controls, actions, findings, incidents, census, changes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::code::Code;

    #[test]
    fn every_finding_counts_against_some_control() {
        for (code, word) in Code::WORDS {
            let counts = |mapping: &Mapping| mapping.exceptions.contains(&Sign::Found(*code));
            assert!(MAPPINGS.iter().any(counts), "{word}");
        }
    }
}
