//! Running a server, backups, successions and offline proofs.

use std::process::Command;

use rustix::fs::{Mode, OFlags, open};
use serde_json::json;

use crate::support::{
    assert_has, eventually,
    home::{Home, Ran},
    world::{line, result},
};

pub fn record(home: &Home, id: &str) -> Ran {
    home.record(
        "executor",
        [line(id, json!({"kind": "result", "status": "failed", "output": "private words"}))],
    )
}

#[test]
fn a_second_server_refuses_by_name() {
    let home = Home::empty();
    let server = home.serve("");
    let holder = format!("another server (process {}) holds ledger", server.pid().as_raw_nonzero());
    home.run("serve --listen 127.0.0.1:0").exits(2).says(&holder);
    home.run(&format!("serve --listen {}", server.host())).exits(2).says(&holder);
}

#[test]
fn a_bad_config_names_its_line() {
    let home = Home::empty();
    for (config, cause) in [
        ("\nlisen = 'x'", "c.toml:2: unknown field `lisen`"),
        ("scrub_every = '0s'", "longer than zero"),
        ("segment_records = 0", "from 1 to 65536"),
    ] {
        home.write("c.toml", config);
        home.run("serve --config c.toml").exits(2).says(cause);
    }
}

#[test]
fn a_scrub_raises_the_metric_and_the_log_holds_no_content() {
    let home = Home::with_keys(&["executor"]);
    let (server, token) = (home.serve("scrub_every = '100ms'"), home.token("t"));
    record(&home, "x").exits(0);
    let metrics = || server.get("/metrics", &token).1;
    eventually("a scrub", || !metrics().contains("deedbook_scrubs_total 0\n"));
    ["deedbook_damaged 0\n", "deedbook_records 4\n", "deedbook_ready 1\n"]
        .iter()
        .for_each(|sample| assert_has(metrics(), sample));
    let content = home.path("ledger/segments/00000000000000000000.content");
    std::fs::write(&content, std::fs::read(&content).unwrap().to_ascii_uppercase()).unwrap();
    eventually("the damage metric", || metrics().contains("deedbook_damaged 1\n"));
    server.stop();
    let log = std::fs::read_to_string(home.path("server.log")).unwrap();
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
    assert!(log.contains("a scrub found damage") && !log.to_lowercase().contains("private"));

    let server = home.serve("");
    assert_eq!((server.get("/readyz", "").0, server.get("/v1/actions", &token).0), (200, 200));
    record(&home, "y").exits(0);
    home.run("actions").exits(3).says("may be incomplete");
    home.run("verify").exits(1).says("FAILED at record 3 (content)");
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_answers_all_that_it_stores() {
    use futures_util::StreamExt;
    let home = Home::with_keys(&["executor"]);
    let (server, mut own) = (home.serve(""), crate::support::world::stream(&home.key("executor")));
    let batches = (0..50_000).map(move |nth| {
        crate::sink::request(crate::support::world::signed(&mut own, [result(nth)]))
    });
    let mut answers = server
        .address()
        .grpc()
        .append_stream(futures_util::stream::iter(batches))
        .await
        .unwrap()
        .into_inner();
    answers.next().await.unwrap().unwrap();
    let stopping = tokio::task::spawn_blocking(|| server.stop());
    let answered =
        1 + answers.take_while(|answer| std::future::ready(answer.is_ok())).count().await;
    stopping.await.unwrap();
    assert_eq!(home.size(), 2 + answered as u64);
    assert!(!home.path("ledger/segments/journal").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_of_a_busy_ledger_verifies_and_restores_under_a_new_origin() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("segment_records = 50");
    let mut session = server.session(&home.key("executor"));
    let load = tokio::spawn(async move {
        for nth in 0..20_000 {
            session.push(result(nth)).unwrap();
            session.send().await.unwrap();
        }
    });
    eventually("some segments", || home.size() > 200);
    home.save("before", "checkpoint");
    (0..3).for_each(|nth| drop(home.ok(&format!("backup copy-{nth}"))));
    home.ok("verify --checkpoint before");
    load.abort();
    record(&home, "after").exits(0);
    home.save("after", "checkpoint");
    home.run("backup copy-0").exits(2).says("holds a ledger already");
    home.run("token new t --dir copy-0").exits(3).says("it is a backup");

    home.run("restore copy-0 --dir back").exits(2).says("--yes");
    home.ok("restore copy-0 --dir back --yes");
    home.ok("token new t --dir back");
    assert_ne!(
        home.rows("checkpoint --dir back")[0]["origin"],
        home.rows("checkpoint")[0]["origin"]
    );
    home.ok("verify --dir back --checkpoint before");
    home.run("verify --dir back --checkpoint after").exits(1);

    home.ok("restore copy-1 --dir moved --nothing-lost --yes");
    home.ok("token new t --dir moved");
    home.ok("backup audit --without-keys");
    assert!(!home.path("audit/keys").exists());
}

#[test]
fn the_catalog_notices_lost_segments_and_a_corrupt_one_does_no_harm() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("segment_records = 1");
    (0..4).for_each(|nth| drop(record(&home, &nth.to_string()).exits(0)));
    eventually("packing", || !home.path("ledger/segments/00000000000000000004.content").exists());
    server.stop();
    for file in
        std::fs::read_dir(home.path("ledger/segments")).unwrap().map(|entry| entry.unwrap().path())
    {
        if !file.to_string_lossy().ends_with("00000.log")
            && !file.to_string_lossy().ends_with("00000.packed")
        {
            std::fs::remove_file(file).unwrap();
        }
    }
    home.write("ledger/segments/00000000000000000002.log", "");
    let server = home.serve("");
    record(&home, "x").exits(3).says("its catalog holds");
    server.stop();
    ["conf", "db"]
        .iter()
        .for_each(|name| home.write(&format!("ledger/catalog/{name}"), [0x5a; 5000]));
    let _server = home.serve("");
    home.ok("succession history-lost --yes");
    record(&home, "x").exits(0);
}

#[test]
fn the_log_key_can_be_rotated_or_lost() {
    let home = Home::with_keys(&["executor"]);
    home.save("old.checkpoint", "checkpoint");
    home.save("old.trust", "trust");
    let server = home.serve("");
    home.ok("succession rotation --yes");
    record(&home, "x").exits(0);
    server.stop();
    home.run("verify --trust old.trust").exits(1).says("does not list the key");
    let keys =
        std::fs::read_dir(home.path("ledger/keys")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(
        keys.filter(|path| !path.ends_with("admin.key")).map(std::fs::remove_file).count(),
        1
    );
    record(&home, "y").exits(3).says("succession key-lost");
    home.run("succession key-lost --yes --key executor").exits(2).says("wrong role");
    home.ok("succession key-lost --yes");
    record(&home, "y").exits(0);
    home.save("new.trust", "trust");
    assert_eq!(
        home.rows("verify --trust new.trust --checkpoint old.checkpoint")[0]["anchored_records"],
        2
    );
    assert_eq!(home.rows("verify --trust new.trust")[0]["anchored"], false);
}

#[test]
fn proofs_hold_with_no_ledger_and_fail_when_changed() {
    let (home, other) = (Home::with_keys(&["executor"]), Home::with_keys(&[]));
    home.save("old", "checkpoint");
    ["x", "y"].into_iter().for_each(|id| drop(record(&home, id).exits(0)));
    let server = home.serve("");
    let remote = format!("--server {} --token {}", server.url, home.token("t"));
    for (name, command) in
        [("trust", "trust"), ("record", "prove 2"), ("growth", "prove --from old")]
    {
        assert_eq!(home.ok(&format!("{command} {remote}")).out, home.ok(command).out);
        // As pasted into a file on Windows.
        home.write(name, home.ok(command).out.trim_end().replace('\n', "\r\n"));
    }
    assert_eq!(home.rows(&format!("verify --checkpoint old {remote}"))[0]["anchored_records"], 2);
    home.write("foreign", other.ok("checkpoint").out);
    home.write("foreign.trust", other.ok("trust").out);
    home.run(&format!("verify --checkpoint foreign {remote}")).exits(1).says("another origin");
    home.run("prove --from foreign").exits(1);
    home.run("prove 0 --to foreign").exits(1);
    home.ok("prove 0 --to old");
    home.write("moved", home.ok("prove 2").out.replace("index 2", "index 3"));

    let offline = |flags| home.run(&format!("verify --dir nowhere --proof {flags}"));
    offline("record --trust trust").exits(0).says("record 2 of 5 is a result record about a/r/x");
    offline("growth --trust trust --checkpoint old").exits(0).says("extends the one of 2");
    offline("growth --trust trust --checkpoint foreign").exits(1);
    offline("record --trust foreign.trust").exits(1);
    offline("moved --trust trust").exits(1);
    offline("old --trust trust").exits(2).says("not a proof");
}

#[test]
fn a_last_segment_that_is_gone_is_damage_and_a_backup_goes_on_without_it() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("segment_records = 2");
    record(&home, "lost").exits(0);
    eventually("packing", || !home.path("ledger/segments/00000000000000000000.content").exists());
    server.stop();
    for sort in ["log", "content"] {
        std::fs::remove_file(home.path(&format!("ledger/segments/00000000000000000002.{sort}")))
            .unwrap();
    }
    home.run("verify").exits(1).says("02.log is missing");
    home.run("actions").exits(3).says("02.log is missing");
    record(&home, "next").exits(3).says("02.log is missing");
    home.ok("backup copy");
    home.ok("restore copy --dir back --yes");
    home.ok("token new t --dir back");
}

#[test]
fn a_backup_that_an_erasure_overtakes_reports_no_damage_and_can_be_made_again() {
    let home = Home::with_keys(&["executor"]);
    ["x", "y"].iter().for_each(|id| drop(record(&home, id).exits(0)));
    home.ok("erase --record 2 --reason seals --yes");
    // The copy stands still at each pipe, after it has fixed its end and before it reads a segment.
    std::fs::create_dir_all(home.path("ledger/aside")).unwrap();
    let pipes = ["one", "two"].map(|name| {
        assert!(Command::new("mkfifo").arg(home.path(name)).status().unwrap().success());
        std::fs::hard_link(home.path(name), home.path(&format!("ledger/aside/{name}"))).unwrap();
        home.path(name)
    });
    let release = || {
        pipes
            .iter()
            .any(|pipe| open(pipe, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty()).is_ok())
    };
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| home.run("backup copy"));
        eventually("the first pipe", release);
        let erased = home.run("erase --record 3 --reason asked --yes");
        eventually("its end", || !release() && backup.is_finished());
        erased.exits(0);
        backup.join().unwrap().exits(3).says("an erasure changed the ledger");
    });
    std::fs::remove_dir_all(home.path("ledger/aside")).unwrap();
    home.ok("backup copy");
}
