//! Three nodes under load, while nodes and engines fail.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use deedbook::{
    ErrorKind,
    client::Sink,
    keys::Identity,
    net::{Address, ClientTls},
    proto::{Hash, hash, v1::AppendRequest},
};
use futures_util::future::join_all;
use itertools::Itertools;
use rustix::process::Signal;

use crate::{
    engines::{Away, Site, engine},
    erase::{SECRET, copies, record},
    support::{
        eventually,
        home::Running,
        rounds,
        world::{all_records, result, signed, stream},
    },
};

const SEGMENT_RECORDS: usize = 300;

#[derive(Default)]
struct Load {
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    /// Sends each batch until it has a receipt. Returns where its records are, and a checkpoint.
    async fn produce(&self, key: &Identity, urls: String) -> (Vec<(u64, Hash)>, String) {
        let sink = Sink::at(&Address::parse(&urls, &ClientTls::default()).unwrap());
        let (mut stream, mut stored, mut known) = (stream(key), Vec::new(), String::new());
        while !self.is_over.load(SeqCst) {
            let batch = signed(
                &mut stream,
                (0..rand::random_range(1..4)).map(|_| result(rand::random::<u32>())),
            );
            let request = AppendRequest { batch: Some(batch.clone()), known_checkpoint: known };
            let mut attempts = 0..600;
            let receipt = loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                match sink.append(request.clone()).await {
                    Ok(receipt) => break receipt,
                    Err(error)
                        if error.kind() == ErrorKind::Unavailable && attempts.next().is_some() => {}
                    Err(error) => panic!("{error}"),
                }
            };
            let hashes = batch.records.iter().map(|record| hash::header(&record.header));
            stored.extend(receipt.indexes.into_iter().zip(hashes));
            known = receipt.checkpoint;
            self.acknowledged.fetch_add(batch.records.len(), SeqCst);
        }
        (stored, known)
    }

    fn goes_on(&self, when: &str, records: usize) {
        let before = self.acknowledged.load(SeqCst);
        eventually(when, || self.acknowledged.load(SeqCst) >= before + records);
    }
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

fn restart(site: &Site, node: &mut Running) {
    let (host, folder) = (node.host().to_owned(), format!("again-{:x}", rand::random::<u64>()));
    site.add_node(&folder);
    *node = site.start(&format!("serve --listen {host} --config server.toml --dir {folder}"));
}

/// Then checks that every acknowledged record is there once.
fn under_load(site: &Site, faults: impl FnOnce(&Load, &mut [Running; 3])) {
    let load = Load::default();
    let (key, mut nodes) = (site.key("executor"), [(); 3].map(|()| site.node(SEGMENT_RECORDS)));
    let urls = |first| nodes.iter().cycle().skip(first).take(3).map(|node| &node.url).join(",");
    let urls = (0..18).map(urls).collect_vec();
    let produced = std::thread::scope(|scope| {
        let producers = scope.spawn(|| {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(join_all(urls.into_iter().map(|urls| load.produce(&key, urls))))
        });
        let ending = Ending(&load);
        faults(&load, &mut nodes);
        drop(ending);
        producers.join().unwrap()
    });
    site.settle();
    let acknowledged = produced.iter().flat_map(|(stored, _)| stored.clone()).sorted();
    let stored = all_records(&site.folder().history().unwrap());
    let stored = stored.iter().filter(|record| record.header.run == "r");
    let stored: BTreeMap<u64, Hash> = stored.map(|record| (record.index, record.hash())).collect();
    eprintln!("{} records were acknowledged", acknowledged.len());
    assert!(stored.into_iter().eq(acknowledged));
    for (_, checkpoint) in produced.iter().step_by(6) {
        site.write("held", checkpoint);
        assert_eq!(site.rows("verify --checkpoint held")[0]["anchored"], true);
    }
    assert_eq!(site.objects().len().to_string(), site.sql("select count(object) from files"));
}

#[test]
fn three_nodes_lose_nothing_and_repeat_nothing() {
    let site = Site::with_keys(&["executor"]);
    under_load(&site, |load, nodes| {
        for round in 0..rounds("CLUSTER_KILL_ROUNDS", 9) as usize {
            load.goes_on("at full strength", 100);
            nodes[round % 3].signal(Signal::KILL);
            load.goes_on("with a node dead", 100);
            restart(&site, &mut nodes[round % 3]);
        }
        for node in &*nodes {
            node.signal(Signal::STOP);
            load.goes_on("with a node paused", 600);
            node.signal(Signal::CONT);
        }
        for _ in 0..2 {
            engine(&["restart-postgres"]);
            load.goes_on("after the database crashed", 400);
        }
        let away = Away::now();
        load.goes_on("with the object store away", 3 * SEGMENT_RECORDS);
        drop(away);
        load.goes_on("with the object store back", 100);
    });
}

#[test]
fn erasures_finish_though_nodes_die_in_the_middle() {
    let site = Site::with_keys(&["executor"]);
    site.ok("key new boss --role admin --out boss");
    let token = site.token("t");
    under_load(&site, |load, nodes| {
        let remote =
            format!("--server {} --token {token}", nodes.iter().map(|it| &it.url).join(","));
        for round in 0..rounds("CLUSTER_ERASE_ROUNDS", 3) as usize {
            let run = format!("doomed{round}");
            for action in ["x", "y"] {
                load.goes_on("between erasures", SEGMENT_RECORDS);
                record(&site, &remote, &run, action, SECRET);
            }
            let erase = format!("erase --run {run} --reason asked --yes --key boss {remote}");
            std::thread::scope(|scope| {
                scope.spawn(|| site.run(&erase));
                load.goes_on("during an erasure", rand::random_range(1..SEGMENT_RECORDS));
                nodes[round % 3].signal(Signal::KILL);
                restart(&site, &mut nodes[round % 3]);
            });
            site.ok(&erase);
            for node in &*nodes {
                let touched = node.json(&format!("/v1/touched?run={run}"), &token);
                assert!(
                    !touched.to_string().contains(SECRET) && touched["damage"][0].is_null(),
                    "{touched}"
                );
            }
        }
    });
    assert_eq!(copies(&site), (0, 0));
}
