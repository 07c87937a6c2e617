//! Whole histories, drawn from seeds, in which the product is held to a model of the gate's rules.
//!
//! A `job` scripts one action, and a `history` interleaves several. The `referee` plays each
//! `event` on the `product` and on the `model`, and compares them after every one.

mod event;
mod history;
mod job;
mod model;
mod product;
mod referee;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use self::{
    history::History,
    job::{Cheat, Mishap},
    referee::Fault,
};
use crate::support::rounds;

const USUAL_HISTORIES: u64 = 40;
/// From this many histories on, every cheat, mishap and outcome must occur.
const HISTORIES_THAT_COVER_ALL: u64 = 500;
/// Seeds of rare histories: a demotion between a permit and its command, and a plan that runs whole
/// with no probe and then halfway again.
const KEPT_SEEDS: [u64; 4] = [1044, 24029, 6520, 9760];
const TRACES_OF_A_KIND: usize = 2;

/// What must occur beside the cheats and the mishaps. A short run must show the first six.
const OUTCOMES: [&str; 22] = [
    "ruling Allow",
    "ruling NeedsApproval",
    "ruling Deny",
    "verdict Eligible",
    "pending Approval",
    "demotion for critical-finding",
    "verdict Insufficient",
    "verdict Blocked",
    "pending Retry",
    "pending LaterStep",
    "pending Denial",
    "promotion on Evidence, eligible: true",
    "promotion on Evidence, eligible: false",
    "promotion on EarlierRules, eligible: true",
    "promotion on EarlierRules, eligible: false",
    "promotion on Override, eligible: false",
    "demotion for failures",
    "demotion for model-change",
    "demotion for promoter-compromised",
    "demotion for unearned",
    "a compromised promoter",
    "a run that does not inherit the level",
];

#[derive(Default)]
struct Report {
    events: u64,
    /// In how many histories each thing occurred.
    tallies: BTreeMap<String, u64>,
    /// The traces of the histories that failed, by the kind of their fault.
    faults: BTreeMap<String, Vec<String>>,
}

fn play(seed: u64, report: &Mutex<Report>) {
    let mut history = History::new(seed);
    let outcome = catch_unwind(AssertUnwindSafe(|| history.play()));
    let outcome = outcome.unwrap_or_else(|_| Err(Fault::new("a panic", "")));
    let referee = history.referee;
    let mut report = report.lock().unwrap();
    report.events += referee.events;
    for what in referee.occurred {
        *report.tallies.entry(what).or_default() += 1;
    }
    if let Err(Fault { kind, detail }) = outcome {
        let trace = format!("GATE_FIRST_SEED={seed}: {detail}\n{}", referee.trace.join("\n"));
        report.faults.entry(kind).or_default().push(trace);
    }
}

#[test]
fn the_product_keeps_the_rules_in_every_history() {
    let count = rounds("GATE_HISTORIES", USUAL_HISTORIES);
    let first = rounds("GATE_FIRST_SEED", 0);
    let next = AtomicU64::new(first);
    let report = Mutex::default();
    for seed in KEPT_SEEDS {
        play(seed, &report);
    }
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for seed in seeds.take_while(|seed| *seed < first + count) {
                    play(seed, &report);
                }
            });
        }
    });
    let Report { events, tallies, mut faults } = report.into_inner().unwrap();
    println!("{count} histories, {events} events: {tallies:#?}");
    for (kind, traces) in &mut faults {
        println!("\nFAULT in {} histories: {kind}", traces.len());
        traces.sort_by_key(String::len);
        for trace in traces.iter().take(TRACES_OF_A_KIND) {
            println!("\n{trace}");
        }
    }
    assert!(faults.is_empty(), "the product breaks the rules: {:#?}", faults.keys());

    let mut missing = OUTCOMES.map(str::to_owned).to_vec();
    missing.extend(Cheat::ALL.iter().map(|cheat| format!("cheat {cheat:?}")));
    missing.extend(Mishap::ALL.iter().map(|mishap| format!("mishap {mishap:?}")));
    match count {
        HISTORIES_THAT_COVER_ALL.. => {}
        USUAL_HISTORIES.. => missing.truncate(6),
        _ => missing.clear(),
    }
    missing.retain(|what| !tallies.contains_key(what));
    assert!(missing.is_empty(), "these never occurred: {missing:#?}");
}
