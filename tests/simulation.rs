//! The store on a disk that fails, against a plain model. `SIMULATION_SEEDS` sets the length, and
//! `SIMULATION_FIRST_SEED` where it starts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use deedbook::{
    proto::{
        Hash, Limits,
        checkpoint::SignedCheckpoint,
        hash,
        stream::Stream,
        v1::{Batch, Kind},
    },
    query::{
        Snapshot, Status,
        answers::{ActionRow, Story, TouchedRow},
    },
};
use deedbook_store::{Admitted, History, Writer};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::json;

use crate::support::{
    rounds,
    world::{self, World, all_records, ask, draft},
};

/// What one record says, in the model's own terms.
struct Said {
    action: String,
    succeeded: bool,
    file: String,
    output: String,
}

struct Simulation {
    world: World,
    random: SmallRng,
    streams: Vec<Stream>,
    sent: HashMap<Hash, Said>,
    /// Every batch, acknowledged or not: any may be sent again.
    batches: Vec<Batch>,
    acknowledged: HashMap<Hash, u64>,
    checkpoints: Vec<SignedCheckpoint>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut world = World::new(seed, random.random_range(4..80));
        world.options.journal_bytes = [0, 20 << 10, 20 << 10, 64 << 10][random.random_range(0..4)];
        world.reopen();
        let streams = (0..3).map(|_| world::stream(&world.executor)).collect();
        let (sent, acknowledged) = Default::default();
        Self {
            world,
            random,
            streams,
            sent,
            batches: Vec::new(),
            acknowledged,
            checkpoints: Vec::new(),
        }
    }

    fn next_batch(&mut self, most: usize) -> Batch {
        if !self.batches.is_empty() && self.random.random_ratio(1, 5) {
            let back = self.random.random_range(0..self.batches.len().min(6));
            return self.batches[self.batches.len() - 1 - back].clone();
        }
        let stream = &mut self.streams[self.random.random_range(0..3)];
        for _ in 0..self.random.random_range(1..=most) {
            let said = Said {
                action: format!("action-{}", self.random.random_range(0..12)),
                succeeded: self.random.random_ratio(4, 5),
                file: format!("file:///srv/{}", self.random.random_range(0..8)),
                output: "x".repeat(self.random.random_range(1..500)),
            };
            let status = if said.succeeded { "succeeded" } else { "failed" };
            let resources = json!([{"uri": said.file, "verb": "update"}]);
            let fields = json!({"kind": "result", "status": status, "output": said.output, "resources": resources});
            self.sent.insert(
                stream.push(draft(&said.action, fields), || self.random.random()).unwrap(),
                said,
            );
        }
        self.batches.extend(stream.sign());
        self.batches.last().unwrap().clone()
    }

    fn send(&mut self, batches: &[Batch]) {
        let writer = &mut self.world.writer;
        let admit = |batch: &Batch| {
            Admitted::check(batch.clone(), writer.history().governance(), &Limits::default())
        };
        let admitted: Vec<Admitted> = batches.iter().map(|batch| admit(batch).unwrap()).collect();
        for (batch, answer) in batches.iter().zip(writer.commit(&admitted)) {
            let Ok(stored) = answer else {
                assert!(writer.has_failed(), "{answer:?}");
                continue;
            };
            for (record, index) in batch.records.iter().zip(stored.indexes) {
                assert_eq!(
                    *self.acknowledged.entry(hash::header(&record.header)).or_insert(index),
                    index
                );
            }
        }
        self.checkpoints.extend(writer.history().checkpoint());
    }

    fn arm(&mut self, within: u32) {
        let mut disk = self.world.disk.state();
        match self.random.random_range(0..6) {
            0 => disk.is_full = true,
            kind => {
                (disk.fails_after, disk.dies) =
                    (Some(self.random.random_range(0..within)), kind < 3)
            }
        }
    }

    /// Works for a while, and then until the armed fault strikes.
    fn work(&mut self) {
        let (calm, is_trickle) = (self.random.random_range(0..14), self.random.random());
        for step in 0..calm + 4 {
            if step == calm {
                self.arm(12);
            }
            let (count, most) =
                if is_trickle { (1, 1) } else { (self.random.random_range(1..3), 3) };
            let batches: Vec<Batch> = (0..count).map(|_| self.next_batch(most)).collect();
            self.send(&batches);
            match self.random.random_range(0..24) {
                0..3 => drop(self.world.writer.history().pack_one()),
                3 => drop(self.world.writer.flush()),
                _ => {}
            }
            if self.world.writer.has_failed() {
                return;
            }
        }
    }

    fn interrupt(&mut self) {
        let mut disk = self.world.disk.state();
        disk.heal();
        match self.random.random_range(0..4) {
            _ if disk.is_dead() => disk.cut_power(),
            0 => disk.cut_power(),
            1 => disk.evict(),
            _ => {}
        }
    }

    fn recover(&mut self) {
        self.interrupt();
        while self.random.random_ratio(2, 5) {
            self.arm(14);
            let reopened = Writer::open(self.world.disk.shared(), self.world.options.clone());
            if let Err(error) = &reopened {
                assert_eq!(error.kind(), deedbook::ErrorKind::Unavailable, "{error}");
            }
            self.checkpoints.extend(reopened.ok().and_then(|writer| writer.history().checkpoint()));
            self.interrupt();
        }
        // A reader must see every acknowledged record even before a writer has recovered.
        self.check_records(&History::open(self.world.disk.shared()).unwrap());
        self.world.reopen();
        self.check();
    }

    /// Returns what the stored records say, in order.
    fn check_records(&self, history: &History) -> Vec<&Said> {
        let records = all_records(history);
        assert_eq!(history.damage(), [""; 0]);
        assert!(records.iter().map(|record| record.index).eq(0..history.size()));
        let places: HashMap<Hash, u64> =
            records.iter().map(|record| (record.hash(), record.index)).collect();
        assert_eq!(places.len(), records.len(), "a record is stored twice");
        for (hash, index) in &self.acknowledged {
            assert_eq!(places.get(hash), Some(index), "an acknowledged record moved or is gone");
        }
        let own = records.iter().filter(|record| !record.header.is_governance());
        own.map(|record| &self.sent[&record.hash()]).collect()
    }

    fn check(&mut self) {
        let verdict = world::verify(&self.world.disk);
        assert!(verdict.ok, "{verdict:?}");
        let history = self.world.writer.history();
        for checkpoint in
            self.checkpoints.drain(..self.checkpoints.len().saturating_sub(1)).rev().take(3)
        {
            assert!(history.contains(checkpoint.claim()).unwrap());
        }
        assert!(self.checkpoints.iter().all(|signed| history.contains(signed.claim()).unwrap()));
        let recorded = all_records(history)
            .iter()
            .filter(|record| record.header.kind() == Kind::Recovery)
            .count();
        assert!(
            self.world.disk.names(".torn").len() <= recorded,
            "a set-aside write has no record"
        );
        compare_answers(history, &self.check_records(history));
    }
}

fn compare_answers(history: &History, model: &[&Said]) {
    let (mut statuses, mut files) = (BTreeMap::new(), BTreeMap::<&str, BTreeSet<String>>::new());
    for said in model {
        *statuses.entry(&said.action[..]).or_insert(true) &= said.succeeded;
        files.entry(&said.file).or_default().insert(format!("a/r/{}", said.action));
    }
    let actions = ask::<ActionRow>(history, json!({})).rows;
    assert_eq!(actions.len(), statuses.len());
    assert!(
        actions.iter().all(|row| statuses[&row.action[..]] == (row.status == Status::Succeeded))
    );
    let touched = ask::<TouchedRow>(history, json!({"run": "r"})).rows;
    let touched = touched.iter().map(|row| (&row.resource[..], row.refs.iter().cloned().collect()));
    assert_eq!(touched.collect::<BTreeMap<_, _>>(), files);
    if let Some(last) = model.last() {
        let story = ask::<Story>(history, json!({"ref": last.action})).rows.remove(0);
        let outputs =
            model.iter().filter(|said| said.action == last.action).map(|said| Some(&said.output));
        assert!(story.results.iter().map(|result| result.output.as_ref()).eq(outputs));
    }
}

/// Returns how many writes were set aside.
fn simulate(seed: u64) -> u64 {
    let mut simulation = Simulation::new(seed);
    for _ in 0..2 {
        simulation.work();
        simulation.recover();
    }
    let all = simulation.batches.clone();
    simulation.send(&all);
    assert_eq!(simulation.acknowledged.len(), simulation.sent.len());
    simulation.world.disk.state().cut_power();
    simulation.world.reopen();
    simulation.check();
    simulation.world.disk.names(".torn").len() as u64
}

#[test]
fn acknowledged_records_survive_every_fault_once() {
    let first = rounds("SIMULATION_FIRST_SEED", 0);
    let (end, next, torn) =
        (first + rounds("SIMULATION_SEEDS", 200), AtomicU64::new(first), AtomicU64::new(0));
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < end)
        {
            let outcome = std::panic::catch_unwind(|| simulate(seed));
            torn.fetch_add(outcome.unwrap_or_else(|_| panic!("seed {seed} failed")), Relaxed);
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    assert!(torn.load(Relaxed) >= (end - first) / 10, "the faults are not reaching the store");
}
