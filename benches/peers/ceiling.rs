//! What this machine's signatures, hashes and disk allow, in records a second.

use std::{hint::black_box, time::Instant};

use deedbook::{
    keys::Identity,
    proto::{
        hash,
        leaf::{Leaf, Standing},
        tree::Frontier,
        v1::Batch,
    },
};
use deedbook_store::LocalDisk;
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

/// Every hash that storing a record takes.
pub fn hashes(batches: &[Batch]) -> f64 {
    on_every_core(count(batches), || {
        let (mut frontier, mut link, mut previous) = (Frontier::default(), hash::ZERO, hash::ZERO);
        let headers = batches.iter().flat_map(|batch| &batch.records).map(|record| {
            black_box(hash::commitment(&record.parts[0]));
            hash::header(&record.header)
        });
        for (index, header) in (0..).zip(headers) {
            link = hash::link(&link, &header);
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

/// Appending 4 MiB and syncing, over and over, in the way that the store writes content.
pub fn disk(record_bytes: f64) -> Outcome<f64> {
    const ROUNDS: usize = 128;
    const BLOCK_BYTES: usize = 4 << 20;
    let (home, memory) = (crate::scratch()?, vec![1_u8; BLOCK_BYTES + 4096]);
    let block = &memory[memory.as_ptr().align_offset(4096)..][..BLOCK_BYTES];
    let (file, started) = (LocalDisk::at(home.path()).open_to_write("appended")?, Instant::now());
    for round in 0..ROUNDS {
        file.write_at((round * BLOCK_BYTES) as u64, block)?;
        file.sync()?;
    }
    Ok((ROUNDS * BLOCK_BYTES) as f64 / record_bytes / started.elapsed().as_secs_f64())
}
