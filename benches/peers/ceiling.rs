//! What this machine's signatures, hashes and disk allow, in records a second.

use std::{hint::black_box, io::Write, time::Instant};

use deedbook::{
    keys::Identity,
    proto::{
        hash,
        leaf::{Leaf, Standing},
        tree::Frontier,
        v1::Batch,
    },
};
use ed25519_dalek::Signer;

use crate::{Outcome, cores, workload::count};

fn on_every_core(each: usize, work: impl Fn() + Sync) -> f64 {
    let started = Instant::now();
    std::thread::scope(|scope| (0..cores()).for_each(|_| drop(scope.spawn(&work))));
    (each * cores()) as f64 / started.elapsed().as_secs_f64()
}

pub fn signatures(key: &Identity) -> f64 {
    const CHECKS: usize = 20_000;
    let (message, public) = ([7; 124], key.secret.verifying_key());
    let signature = key.secret.sign(&message);
    on_every_core(CHECKS, || {
        (0..CHECKS)
            .for_each(|_| public.verify_strict(black_box(&message), &signature).expect("valid"));
    })
}

/// Every hash that storing a record takes, one at a time.
pub fn hashes(batches: &[Batch]) -> f64 {
    on_every_core(count(batches), || {
        let (mut frontier, mut link, mut previous) = (Frontier::default(), hash::ZERO, hash::ZERO);
        for (index, record) in (0..).zip(batches.iter().flat_map(|batch| &batch.records)) {
            let header = hash::header(&record.header);
            link = hash::link(&link, &header);
            black_box(hash::commitment(&record.parts[0]));
            let leaf = Leaf {
                index,
                time: 0,
                standing: Standing::Current,
                header,
                envelope: link,
                previous,
            }
            .encode();
            previous = leaf.chain();
            frontier.push(leaf.tree_hash(), |_, _| ());
        }
        black_box(frontier);
    })
}

/// Appending 4 MiB and syncing, over and over.
pub fn disk(record_bytes: f64) -> Outcome<f64> {
    const ROUNDS: usize = 64;
    let (home, block) = (crate::scratch()?, vec![1; 4 << 20]);
    let mut file = std::fs::File::create(home.path().join("appended"))?;
    let started = Instant::now();
    for _ in 0..ROUNDS {
        file.write_all(&block)?;
        file.sync_data()?;
    }
    Ok((ROUNDS * block.len()) as f64 / record_bytes / started.elapsed().as_secs_f64())
}
