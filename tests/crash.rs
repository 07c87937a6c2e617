//! The real server, killed under load. `KILL_ROUNDS` sets how often.

use std::{collections::BTreeMap, time::Duration};

use deedbook::{
    client::Sink,
    proto::{
        Hash, hash,
        stream::Stream,
        v1::{AppendRequest, Batch},
    },
};
use futures_util::future::join_all;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use rustix::process::{Signal, kill_process};

use crate::support::{
    home::Home,
    rounds,
    world::{all_records, result, signed, stream},
};

struct Producer {
    stream: Stream,
    unacknowledged: Option<Batch>,
    checkpoint: String,
    acknowledged: Vec<(u64, Hash)>,
}

impl Producer {
    /// Sends until the sink fails, or `most` batches are stored.
    async fn send(&mut self, sink: Sink, most: usize) {
        for nth in 0..most {
            let fresh =
                || signed(&mut self.stream, (0..=nth % 3).map(|_| result(rand::random::<u32>())));
            let batch = self.unacknowledged.get_or_insert_with(fresh).clone();
            let hashes: Vec<Hash> =
                batch.records.iter().map(|record| hash::header(&record.header)).collect();
            match sink
                .append(AppendRequest {
                    batch: Some(batch),
                    known_checkpoint: self.checkpoint.clone(),
                })
                .await
            {
                Ok(receipt) => {
                    self.acknowledged.extend(receipt.indexes.into_iter().zip(hashes));
                    (self.unacknowledged, self.checkpoint) = (None, receipt.checkpoint);
                }
                Err(error) => {
                    return assert_eq!(error.kind(), deedbook::ErrorKind::Unavailable, "{error}");
                }
            }
        }
    }
}

#[tokio::test]
async fn killing_the_server_under_32_streams_loses_no_acknowledged_record() {
    let (home, mut random) = (Home::with_keys(&["executor"]), SmallRng::seed_from_u64(9));
    let producer = |_| Producer {
        stream: stream(&home.key("executor")),
        unacknowledged: None,
        checkpoint: String::new(),
        acknowledged: Vec::new(),
    };
    let mut producers: Vec<Producer> = (0..32).map(producer).collect();
    for _ in 0..rounds("KILL_ROUNDS", 8) {
        let server = home.serve("segment_records = 400");
        let load = join_all(
            producers.iter_mut().map(|producer| producer.send(Sink::at(&server.address()), 10_000)),
        );
        let kill = async {
            tokio::time::sleep(Duration::from_millis(random.random_range(30..300))).await;
            kill_process(server.pid(), Signal::KILL).unwrap();
        };
        tokio::join!(load, kill);
    }
    let server = home.serve("");
    join_all(producers.iter_mut().map(|producer| producer.send(Sink::at(&server.address()), 1)))
        .await;
    assert!(producers.iter().all(|producer| producer.unacknowledged.is_none()));
    server.stop();

    let mut acknowledged: Vec<(u64, Hash)> =
        producers.iter().flat_map(|producer| producer.acknowledged.clone()).collect();
    acknowledged.sort_unstable();
    let stored = all_records(&home.folder().history().unwrap())
        .into_iter()
        .filter(|record| !record.header.is_governance());
    let stored: BTreeMap<u64, Hash> = stored.map(|record| (record.index, record.hash())).collect();
    assert!(stored.len() > 64 && stored.into_iter().eq(acknowledged));
    home.write("held", &producers[0].checkpoint);
    assert_eq!(home.rows("verify --checkpoint held")[0]["anchored"], true);

    let answers = || ["touched", "runs", "checkpoint"].map(|question| home.rows(question));
    let before = answers();
    for derived in ["ledger/catalog", "ledger/index"] {
        std::fs::remove_dir_all(home.path(derived)).ok();
        assert_eq!(answers(), before);
        home.serve("").stop();
    }
    assert_eq!(answers(), before);
    home.ok("verify");
}
