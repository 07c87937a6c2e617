//! Gates and level changes on a screen.

use deedbook_proto::Word;
use deedbook_query::{
    Remit,
    gate::{CANNOT_EARN, GateRow, Group, LevelRow, ReplayRow, StatusRow},
    text::counted,
};
use itertools::Itertools;

use super::{
    review_tables::indexes,
    tables::{Tabular, or_dash, when},
};

const REFS_SHOWN: usize = 3;

pub(super) fn named(remit: &Remit) -> String {
    let [class, environment] = [&remit.class, &remit.environment].map(|label| or_dash(Some(label)));
    format!("{}: {class} in {environment}", remit.agent)
}

fn groups(mut label: &str, groups: &[Group]) -> Vec<String> {
    let lines = |group: &Group| {
        let more = (group.count > REFS_SHOWN as u64).then_some("…");
        let refs = group.refs.iter().take(REFS_SHOWN).map(String::as_str).chain(more).join(", ");
        [
            format!(
                "{:10}{} × {}: {}",
                std::mem::take(&mut label),
                group.count,
                group.reason,
                group.meaning
            ),
            format!("{:12}{refs}", ""),
        ]
    };
    groups.iter().flat_map(lines).collect()
}

pub(super) fn render(gate: &GateRow) -> Vec<String> {
    let level = gate.level.word();
    let to = gate.to.word();
    let verdict = gate.verdict.word().to_uppercase();
    let mut lines =
        vec![format!("{}, {level} → {to}: {verdict}", named(&gate.remit)), String::new()];
    for reason in &gate.reasons {
        let label = if reason.blocks { "Blocked" } else { "Lacking" };
        lines.push(
            format!("{label:10}{} {}", reason.message, indexes(&reason.records)).trim_end().into(),
        );
    }
    lines.extend(
        (gate.needed > 0 && !cannot_earn(gate))
            .then(|| format!("Needed    at least {}", counted(gate.needed, "more clean action"))),
    );
    let counts = [
        (gate.successes, "success"),
        (gate.failures, "failure"),
        (gate.days, "day"),
        (gate.runs, "run"),
    ];
    let model = gate.model_epoch.as_ref().map_or(String::new(), |epoch| format!(", model {epoch}"));
    lines.push(format!(
        "Evidence  {}; since #{}{model}",
        counts.iter().map(|(count, noun)| counted(*count, noun)).join(", "),
        gate.since
    ));
    lines.extend(
        groups("Failures", &gate.failed).into_iter().chain(groups("Excluded", &gate.excluded)),
    );
    let oversight = &gate.oversight;
    if let Some(rate) = oversight.approval_rate {
        let wait = oversight
            .median_seconds_to_approve
            .map_or(String::new(), |it| format!(", median wait {it:.1} s"));
        let who = oversight
            .approvers
            .iter()
            .take(5)
            .map(|it| format!("{} {}", it.principal, it.granted + it.denied))
            .join(", ");
        lines.push(format!(
            "Approvals {:.0}% of {} granted{wait}; by {who}",
            rate * 100.0,
            counted(oversight.decisions, "decision")
        ));
    }
    lines.extend(oversight.signs.iter().map(|sign| format!("Warning   rubber-stamping? {sign}")));
    let policy =
        gate.policy_index.map_or(String::new(), |index| format!(", by the policy of #{index}"));
    lines.push(format!(
        "As of     {} UTC and {}{policy}",
        when(gate.as_of),
        counted(gate.ledger_size, "record")
    ));
    lines
}

fn cannot_earn(gate: &GateRow) -> bool {
    gate.reasons.iter().any(|reason| reason.code == CANNOT_EARN)
}

impl Tabular for StatusRow {
    const HEADINGS: &[&str] =
        &["CLASS", "ENVIRONMENT", "LEVEL", "SUCCESSES", "FAILURES", "NEXT LEVEL"];

    fn cells(&self) -> Vec<String> {
        let gate = &self.gate;
        let remit = &gate.remit;
        let next = if gate.to == gate.level {
            "-".into()
        } else if cannot_earn(gate) {
            format!("{}: cannot be earned", gate.to.word())
        } else {
            format!("{}: {}", gate.to.word(), gate.verdict.word())
        };
        let labels = [
            or_dash(Some(&remit.class)),
            or_dash(Some(&remit.environment)),
            gate.level.word().into(),
        ];
        labels
            .into_iter()
            .chain([gate.successes.to_string(), gate.failures.to_string(), next])
            .collect()
    }

    fn below(&self) -> Vec<String> {
        let is_at_top = self.gate.to == self.gate.level;
        let reasons =
            self.gate.reasons.iter().filter(|it| !is_at_top || (it.blocks && it.code != "already"));
        // Counts of what is lacking would suggest that more of the same work will do.
        let reasons =
            reasons.filter(|it| it.blocks || it.code == CANNOT_EARN || !cannot_earn(&self.gate));
        let signs = self.gate.oversight.signs.iter().map(|sign| format!("rubber-stamping? {sign}"));
        reasons.map(|reason| reason.message.clone()).chain(signs).collect()
    }

    fn group(&self) -> Option<String> {
        Some(format!("agent {}", self.gate.remit.agent))
    }
}

impl Tabular for LevelRow {
    const HEADINGS: &[&str] = &["TIME (UTC)", "RECORD", "WHOSE", "CHANGE", "BY", "WHY"];
    const ENDS_IN_PROSE: bool = true;

    fn cells(&self) -> Vec<String> {
        let why = match (&self.cause, self.reason.as_deref()) {
            (_, reason) if self.is_override => format!("OVERRIDE: {}", or_dash(reason)),
            (Some(cause), _) if self.automatic => {
                format!("{cause} {}", indexes(&self.cause_records))
            }
            (_, None) if self.to > self.from => "the gate passed".into(),
            (_, reason) => or_dash(reason),
        };
        let change = format!("{} → {}", self.from.word(), self.to.word());
        vec![
            when(self.time),
            format!("#{}", self.index),
            named(&self.remit),
            change,
            self.signer.clone(),
            why,
        ]
    }
}

impl Tabular for ReplayRow {
    const HEADINGS: &[&str] = LevelRow::HEADINGS;
    const ENDS_IN_PROSE: bool = true;

    fn cells(&self) -> Vec<String> {
        self.change.cells()
    }

    fn below(&self) -> Vec<String> {
        let verdict =
            self.agrees.map_or("CANNOT TELL", |agrees| if agrees { "agrees" } else { "DISAGREES" });
        let evidence = self.gate.as_ref().map(|it| {
            format!(" ({}, {})", counted(it.successes, "success"), counted(it.failures, "failure"))
        });
        vec![format!("{verdict}: {}{}", self.explanation, evidence.unwrap_or_default())]
    }
}
