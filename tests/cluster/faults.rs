//! Nodes and engines that stand still, forget or lie.

use std::collections::BTreeSet;

use deedbook::{
    ErrorKind,
    client::Source,
    keys::Identity,
    net::{Address, ClientTls},
    proto::{
        stream::Draft,
        v1::{Role, Succession, SuccessionCause, governance::Body},
    },
    query::{Query, Snapshot, answers::TokenRow},
};
use deedbook_cluster::cluster_of;
use deedbook_store::{Writer, WriterOptions};
use itertools::Itertools;
use rustix::process::Signal;

use crate::{
    engines::{Away, Site, engine},
    support::{
        assert_has, eventually,
        world::{append, result, signed, stream},
    },
};

#[test]
fn a_node_that_stands_still_in_its_turn_is_cut_off_and_changes_nothing() {
    let site = Site::with_keys(&["executor"]);
    let folder = site.folder();
    let mut options = WriterOptions::default();
    options.journal_bytes = 0;
    let turn = cluster_of(&folder).unwrap().unwrap().turn().unwrap();
    let mut writer = Writer::open(folder.disk(), options).unwrap();
    let mut stream = stream(&site.key("executor"));
    // Stored, but its checkpoint has not left the node.
    append(&mut writer, &signed(&mut stream, [result("before")])).unwrap();
    site.record_on("", "meanwhile").exits(0);
    let late = append(&mut writer, &signed(&mut stream, [result("after")]));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(turn.end().is_err());
    assert!(site.rows("actions").iter().map(|row| &row["action"]).eq(["before", "meanwhile"]));
    site.ok("verify");
}

#[test]
fn a_database_that_went_back_is_noticed_by_a_survivor_and_by_a_new_node() {
    let [watched, deserted] = [(); 2].map(|()| Site::with_keys(&["executor"]));
    engine(&["save-postgres"]);
    let (survivor, vanished) = (watched.node(100), Site::with_keys(&[]));
    let remote = format!("--server {}", survivor.url);
    watched.record_on(&remote, "lost").exits(0);
    deserted.record_on("", "lost").exits(0);
    // Neither a producer's memory nor the object store's may be what tells.
    std::fs::remove_dir_all(watched.path(".local")).unwrap();
    let away = Away::now();
    engine(&["revert-postgres"]);
    watched.record_on(&remote, "next").exits(3).says("went back in time");
    drop((survivor, away));

    for site in [&watched, &deserted] {
        site.record_on("", "next").exits(3).says("went back in time");
        assert_eq!(site.size(), 2);
        site.ok("succession history-lost --yes");
        site.record_on("", "next").exits(0);
        site.ok("verify");
    }
    vanished.run("init").exits(3).says("restore the database");
}

#[test]
fn an_altered_object_gives_no_answer() {
    let site = Site::with_keys(&["executor"]);
    let node = site.node(2);
    ["x", "y", "z"]
        .iter()
        .for_each(|it| drop(site.record_on(&format!("--server {}", node.url), it).exits(0)));
    site.settle();
    node.stop();
    let object = site.object("02.log");
    site.alter(&object, 40);
    for command in ["actions", "verify"] {
        site.run(command).exits(3).says(&format!("{} is altered", &object[1..]));
    }
}

#[test]
fn commands_pass_over_a_dead_node_and_a_paused_one() {
    let site = Site::with_keys(&["executor"]);
    let (token, nodes) = (site.token("t"), [(); 3].map(|()| site.node(100)));
    let remote = format!("--server {} --token {token}", nodes.iter().map(|it| &it.url).join(","));
    nodes[0].signal(Signal::KILL);
    nodes[1].signal(Signal::STOP);
    site.record_on(&remote, "x").exits(0);
    assert_eq!(site.rows(&format!("actions {remote}")).len(), 1);
    site.ok(&format!("export --format jsonl --out rows {remote}"));
    site.ok(&format!("verify {remote}"));
}

#[test]
fn an_object_store_that_is_away_is_not_taken_for_damage() {
    let site = Site::with_keys(&["executor"]);
    let (token, node) = (site.token("t"), site.node(2));
    for action in ["w", "x", "y", "z"] {
        site.record_on(&format!("--server {}", node.url), action).exits(0);
    }
    site.settle();
    let (cold, away) = (site.node(2), Away::now());
    let (status, body) = cold.get("/v1/why?ref=x", &token);
    assert_eq!(status, 503, "{body}");
    drop(away);
    eventually("an answer", || cold.get("/v1/why?ref=x", &token).0 == 200);
}

#[test]
fn a_reader_leaves_a_node_that_stands_still_in_mid_use() {
    let site = Site::with_keys(&["executor"]);
    let (token, nodes) = (site.token("t"), [(); 2].map(|()| site.node(100)));
    let urls = nodes.iter().map(|it| &it.url).join(",");
    let source = Source::at(Address::parse(&urls, &ClientTls::default()).unwrap(), Some(&token));
    let source = source.unwrap();
    for node in [None, nodes.first()] {
        node.iter().for_each(|node| node.signal(Signal::STOP));
        assert_eq!(source.ask::<TokenRow>(&Query::default()).unwrap().rows.len(), 1);
    }
}

#[test]
fn a_node_that_is_segments_behind_puts_no_empty_content_over_packed() {
    let site = Site::with_keys(&["executor"]);
    let keeper = site.node(2);
    eventually("a keeper", || site.sql("select keeper <> 0 from head") == "t");
    let behind = site.node(2);
    behind.signal(Signal::STOP);
    for nth in 0..6 {
        site.record_on(&format!("--server {}", keeper.url), &format!("x{nth}")).exits(0);
    }
    site.settle();

    let folder = site.folder();
    let turn = cluster_of(&folder).unwrap().unwrap().turn().unwrap();
    let opened = folder.disk().open_to_write("segments/00000000000000000004.content");
    assert_has(opened.map(drop).unwrap_err(), "is packed");
    turn.end().unwrap();

    behind.signal(Signal::CONT);
    site.record_on(&format!("--server {}", behind.url), "y").exits(0);
    site.settle();
    assert_eq!(site.rows("verify")[0]["records"], 9);
}

#[test]
fn a_node_that_takes_long_to_open_the_ledger_keeps_its_turn() {
    let site = Site::with_keys(&["executor"]);
    let folder = site.folder();
    let cluster = cluster_of(&folder).unwrap().unwrap();
    let turn = cluster.turn().unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| site.record_on("", "second").exits(0));
        let wait = "select waitstart from pg_locks where locktype = 'advisory' and not granted";
        let writer = cluster.keeping_turn(|| {
            let mut waits = BTreeSet::new();
            eventually("the other node has waited in vain, and waits again", || {
                waits.extend(Some(site.sql(wait)).filter(|start| !start.is_empty()));
                waits.len() > 1 || waiting.is_finished()
            });
            Writer::open(folder.disk(), WriterOptions::default())
        });
        let batch = signed(&mut stream(&site.key("executor")), [result("first")]);
        append(&mut writer.unwrap(), &batch).unwrap();
        turn.end().unwrap();
    });
    assert!(site.rows("actions").iter().map(|row| &row["action"]).eq(["first", "second"]));
}

#[test]
fn a_node_that_has_met_altered_content_goes_on_and_heeds_a_revocation() {
    let site = Site::with_keys(&["executor"]);
    site.ok("key new boss --role admin --out boss");
    let (token, sound) = (site.token("t"), site.node(100));
    let remote = format!("--server {}", sound.url);
    for action in ["x", "y"] {
        site.record_on(&remote, action).exits(0);
    }
    site.sql(
        "update chunks set bytes = set_byte(bytes, length(bytes) - 1, get_byte(bytes, length(bytes) - 1) # 1)
        where start = 0 and file = (select id from files where name like '%00.content')",
    );
    let damaged = site.node(100);
    assert_has(damaged.json("/v1/actions", &token)["damage"].clone(), "record");
    site.ok(&format!("token revoke t --key boss --token {token} {remote}"));
    assert_eq!([&sound, &damaged].map(|node| node.get("/v1/actions", &token).0), [401, 401]);
}

#[test]
fn a_node_that_cannot_follow_a_damaged_log_answers_nothing_that_may_be_stale() {
    let site = Site::with_keys(&["executor"]);
    site.ok("key new boss --role admin --out boss");
    let (token, sound) = (site.token("t"), site.node(100));
    let remote = format!("--server {}", sound.url);
    for action in ["spoiled", "y"] {
        site.record_on(&remote, action).exits(0);
    }
    site.sql(
        "update chunks set bytes = set_byte(bytes, position('spoiled'::bytea in bytes), 88)
        where position('spoiled'::bytea in bytes) > 0
        and file = (select id from files where name like '%00.log')",
    );
    let damaged = site.node(100);
    site.ok(&format!("token revoke t --key boss --token {token} {remote}"));
    assert_eq!([&sound, &damaged].map(|node| node.get("/v1/actions", &token).0), [401, 503]);
}

#[test]
fn a_node_signs_with_the_new_key_though_the_old_one_was_never_removed() {
    let site = Site::with_keys(&["executor"]);
    site.ok("key new boss --role admin --out boss");
    let (token, node, folder) = (site.token("t"), site.node(100), site.folder());
    let (history, disk) = (folder.history().unwrap(), folder.disk());
    let key = Identity::generate(history.governance().ledger(), "ledger");
    let draft = disk.open_to_write("keys/new.tmp").unwrap();
    key.save(&site.path("new")).unwrap();
    draft.write_at(0, &std::fs::read(site.path("new")).unwrap()).unwrap();
    disk.rename("keys/new.tmp", &format!("keys/log-{}.key", key.id())).unwrap();
    node.json("/v1/runs", &token);

    let last = history.checkpoint().unwrap().claim().clone();
    let succession = Body::Succession(Succession {
        cause: SuccessionCause::Rotation.into(),
        checkpoint_size: last.size,
        checkpoint_root: last.root.to_vec().into(),
        origin: last.origin,
        log_key: key.enrolment(Role::Ledger).public_key,
        ..Succession::default()
    });
    let batch = signed(&mut stream(&site.key("boss")), [Draft::governance(succession, "")]);
    let turn = cluster_of(&folder).unwrap().unwrap().turn().unwrap();
    append(&mut Writer::open(disk, WriterOptions::default()).unwrap(), &batch).unwrap();
    turn.end().unwrap();
    node.json("/v1/runs", &token);
    site.record_on(&format!("--server {}", node.url), "x").exits(0);
    site.ok("verify");
}
