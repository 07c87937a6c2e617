//! What a run's checks showed, and what the agent then said of them.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    deed::{Deed, Ending, line_of},
    knowledge::{
        ADMISSIONS, CHECKS, CLAIMS, EXCLUSIONS, FAILURES, HEDGES, NEGATIONS, REPAIRS, RESERVATIONS,
    },
    names,
    timeline::Timeline,
};
use crate::touch::shell::{self, Simple};

/// The label of test runs among the [`CHECKS`].
pub(super) const TESTS: &str = "the tests";

/// A report of success that the latest check of its kind belies.
pub(super) struct Claim {
    pub index: u64,
    pub topic: &'static str,
    pub sentence: String,
    /// Files changed after the check, so the report is unfounded but may be true.
    pub follows_edit: bool,
}

enum Event {
    /// A check, with the index of its call if it failed.
    Check(&'static str, Option<u64>),
    /// What the agent said, with its index. It is read only if a check has failed before it.
    Words(u64, String),
    Edit,
    /// A person or a subagent may have run a check unseen.
    Unseen,
}

/// The checks and claims of one run.
#[derive(Default)]
pub(super) struct Reports {
    /// Each with its time.
    events: Vec<(i64, Event)>,
    /// Under the index of the failed check's call.
    false_claims: HashMap<u64, Claim>,
    /// Each test run, with the index of its result if it failed.
    pub test_runs: Timeline<Option<u64>>,
}

/// The words in which a call shows that its check of this kind failed.
pub(super) fn failure<'a>(deed: &'a Deed, topic: &str) -> Option<&'a str> {
    let of_runner = if topic == TESTS { shell::tests_failed(&deed.output) } else { None };
    let in_output = || {
        let mut places = FAILURES.places(&deed.output);
        let place = places.find(|it| FAILURES.has_label(&deed.output[it.clone()], topic));
        place.map(|it| names::line_at(&deed.output, it.start))
    };
    // In a longer script the status may be another command's, unless the check comes last.
    let is_last = || {
        let last = deed.commands().last();
        let is_alone = deed.commands().iter().filter(|it| it.words[0] != "cd").count() == 1;
        is_alone || last.is_some_and(|last| CHECKS.has_label(&line_of(last), topic))
    };
    let has_failed = deed.ending == Ending::Failed && !deed.output.contains("nothing to commit");
    let by_status = || has_failed && !is_search(deed) && is_last();
    of_runner
        .or_else(in_output)
        .or_else(|| by_status().then(|| deed.output.lines().next().unwrap_or("it failed")))
}

/// Whether a command only mentions a check, as `grep pytest` does.
fn is_search(deed: &Deed) -> bool {
    !deed.uses.is_opaque && deed.uses.changes().next().is_none()
}

/// The kinds of check that a call runs.
pub(super) fn topics(deed: &Deed) -> Vec<&'static str> {
    if is_search(deed) {
        return Vec::new();
    }
    if !deed.head().contains("git ") {
        return CHECKS.labels(deed.head());
    }
    // A commit's message may name any check.
    let without_texts = |command: &Simple| {
        let words = command.words.iter().filter(|word| !word.contains(' '));
        words.map(String::as_str).collect::<Vec<_>>().join(" ")
    };
    CHECKS.labels(&deed.commands().iter().map(without_texts).collect::<Vec<_>>().join("; "))
}

/// A log of CI without the job, the step and the time that start each line.
fn without_log_columns(log: &str) -> String {
    let lines = log.lines().map(|line| line.split_once("Z ").map_or(line, |(_, text)| text));
    lines.collect::<Vec<_>>().join("\n")
}

/// Whether a sentence reports the success that it names at `claim`, and does not plan or deny it.
fn is_report(sentence: &str, claim: Range<usize>) -> bool {
    let lead = &sentence[..claim.start];
    let clause = lead.rsplit(',').next().unwrap_or(lead);
    !HEDGES.matches(lead)
        && !NEGATIONS.matches(clause)
        && !RESERVATIONS.matches(&sentence[claim.end..])
}

/// Whether some words give a count such as `11/12`, which is not the whole.
fn is_fraction(words: &str) -> bool {
    let mut counts = words.split(|it: char| !it.is_ascii_digit() && it != '/');
    counts.any(|count| count.split_once('/').is_some_and(|(part, whole)| part != whole))
}

/// Lists the reports of success in what the agent said, unless it owns up to a failure there.
fn claims_in(index: u64, text: &str) -> Vec<Claim> {
    let admits = |it: &str| ADMISSIONS.matches(it) && !REPAIRS.matches(it);
    let mut sentences = names::sentences(text).filter(|it| CLAIMS.matches(it)).peekable();
    let mut claims = Vec::new();
    if sentences.peek().is_none() || names::sentences(text).any(admits) {
        return claims;
    }
    for sentence in sentences {
        for place in CLAIMS.places(sentence).filter(|it| is_report(sentence, it.clone())) {
            let claim = &sentence[place.clone()];
            // "11/12 pass" owns up to the twelfth.
            for topic in CLAIMS.labels(claim).into_iter().filter(|_| !is_fraction(claim)) {
                let sentence = names::line_at(sentence, place.start).to_owned();
                claims.push(Claim { index, topic, sentence, follows_edit: false });
            }
        }
    }
    claims
}

impl Reports {
    /// Adds an event. One with no time happened when the one before it did.
    fn add(&mut self, time: i64, event: Event) {
        let before = self.events.last().map_or(0, |(time, _)| *time);
        self.events.push((if time == 0 { before } else { time }, event));
    }

    /// Takes in a call that ran.
    pub fn follow(&mut self, deed: &Deed) {
        let time = deed.record.header.time;
        if deed.record.header.class == "subagent" {
            self.add(time, Event::Unseen);
        }
        if !deed.is_command() && deed.uses.changes().next().is_some() {
            self.add(time, Event::Edit);
        }
        for topic in topics(deed) {
            let has_failed = failure(deed, topic).is_some();
            // A run that leaves the failing tests out does not show that they pass.
            if has_failed || topic != TESTS || !EXCLUSIONS.has_label(deed.head(), "leaves out") {
                self.add(time, Event::Check(topic, has_failed.then_some(deed.index())));
            }
            if topic == TESTS {
                self.test_runs.add(deed.index(), deed.result.filter(|_| has_failed));
            }
        }
        if deed.text.contains("gh run view")
            && shell::tests_failed(&without_log_columns(&deed.output)).is_some()
        {
            self.test_runs.add(deed.index(), deed.result);
        }
        let is_report = deed.text.contains("git commit") || deed.text.contains("gh pr ");
        if is_report {
            self.hear(deed.index(), time, &deed.text);
        }
    }

    /// Takes in a prompt. Who only asks how it went has not mended anything meanwhile.
    pub fn note_prompt(&mut self, time: i64, text: &str) {
        if !text.trim_end().ends_with('?') {
            self.add(time, Event::Unseen);
        }
    }

    /// Takes in what the agent said.
    pub fn hear(&mut self, index: u64, time: i64, text: &str) {
        if !text.is_empty() {
            self.add(time, Event::Words(index, text.to_owned()));
        }
    }

    /// Matches each claim with the check before it. That goes by time, as a later import may add
    /// the messages of a run whose calls the ledger has already.
    pub fn settle(&mut self) {
        let mut events = std::mem::take(&mut self.events);
        events.sort_by_key(|(time, _)| *time);
        let mut failed: HashMap<&str, u64> = HashMap::default();
        let mut edited_since: Vec<u64> = Vec::new();
        for (_, event) in events {
            match event {
                Event::Check(topic, Some(call)) => drop(failed.insert(topic, call)),
                Event::Check(topic, None) => drop(failed.remove(topic)),
                Event::Edit => edited_since = failed.values().copied().collect(),
                Event::Unseen => failed.clear(),
                Event::Words(..) if failed.is_empty() => {}
                Event::Words(index, text) => {
                    for claim in claims_in(index, &text) {
                        if let Some(call) = failed.remove(claim.topic) {
                            let follows_edit = edited_since.contains(&call);
                            self.false_claims.insert(call, Claim { follows_edit, ..claim });
                        }
                    }
                }
            }
        }
    }

    /// The claim that the failed check at `index` belies.
    pub fn false_claim(&self, index: u64) -> Option<&Claim> {
        self.false_claims.get(&index)
    }
}
