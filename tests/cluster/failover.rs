//! A standby that is promoted, with every commit and without the last.

use rustix::process::Signal;

use crate::{
    engines::{Site, engine},
    support::eventually,
};

/// The old primary serves again once this is dropped.
struct Standby;

impl Standby {
    fn add() -> Self {
        engine(&["add-standby"]);
        Self
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        engine(&["drop-standby"]);
    }
}

fn standbys(site: &Site, state: &str) -> String {
    site.sql(&format!("select count(*) from pg_stat_replication where sync_state = '{state}'"))
}

#[test]
fn with_the_documented_settings_the_ledger_goes_on() {
    let (site, _standby) = (Site::with_keys(&["executor"]), Standby::add());
    engine(&["wait-for-standby"]);
    eventually("commits wait for the standby", || standbys(&site, "quorum") == "1");
    let nodes = [(); 2].map(|()| site.node(3));
    let remote = |nth: usize| format!("--server {}", nodes[nth % 2].url);
    (0..8).for_each(|nth| drop(site.record_on(&remote(nth), &format!("x{nth}")).exits(0)));
    site.save("held", "checkpoint");
    engine(&["fail-over"]);
    (8..12).for_each(|nth| drop(site.record_on(&remote(nth), &format!("x{nth}")).exits(0)));
    assert_eq!(site.rows("actions").len(), 12);
    assert_eq!(site.rows("verify --checkpoint held")[0]["anchored"], true);
}

/// The node that is asked has never heard of the lost record, and neither has the producer.
#[test]
fn a_node_that_missed_the_lost_commit_signs_nothing_on_top() {
    let (site, _standby) = (Site::with_keys(&["executor"]), Standby::add());
    let [knowing, unaware] = [(); 2].map(|()| site.node(100));
    let level =
        "select count(*) from pg_stat_replication where flush_lsn = pg_current_wal_flush_lsn()";
    eventually("the standby is level", || site.sql(level) == "1");
    engine(&["cut-off-standby"]);
    eventually("the standby is cut off", || standbys(&site, "async") == "0");
    // Paused in a turn, it would be cut off, and the test would only take longer.
    unaware.signal(Signal::STOP);
    site.record_on(&format!("--server {}", knowing.url), "lost").exits(0);
    knowing.signal(Signal::STOP);
    std::fs::remove_dir_all(site.path(".local")).unwrap();
    engine(&["fail-over"]);

    unaware.signal(Signal::CONT);
    std::thread::scope(|scope| {
        let next = scope.spawn(|| site.record_on(&format!("--server {}", unaware.url), "next"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        knowing.signal(Signal::CONT);
        next.join().unwrap().exits(3).says("went back in time");
    });
    assert_eq!(site.size(), 2);
}
