//! Erasure on every node, and in both engines.

use std::process::Child;

use deedbook::query::{
    Query, QueryError, Question, Reader, Scope,
    answers::{Story, TouchedRow},
};
use deedbook_cluster::cluster_of;
use deedbook_store::{Writer, WriterOptions};
use serde_json::json;

use crate::{
    engines::{Site, engine},
    support::{assert_has, eventually, world::line},
};

pub const SECRET: &str = "quokka-7731-marmalade";

/// Names the secret as a resource too, which an index holds uncompressed.
pub fn record(site: &Site, place: &str, run: &str, action: &str, text: &str) {
    let resources = json!([{"uri": format!("/srv/{text}"), "verb": "read"}]);
    let fields = json!({"kind": "result", "status": "succeeded", "run": run, "output": text, "resources": resources});
    site.record(&format!("executor {place}"), [line(action, fields)]).exits(0);
}

/// How many chunks and how many objects hold it.
pub fn copies(site: &Site) -> (usize, usize) {
    let holds =
        |name: &&String| memchr::memmem::find(&engine(&["s3", name]), SECRET.as_bytes()).is_some();
    let chunks =
        site.sql(&format!("select count(*) from chunks where position('{SECRET}' in bytes) > 0"));
    (chunks.parse().unwrap(), site.objects().iter().filter(holds).count())
}

#[test]
fn it_reaches_the_tail_the_objects_and_every_node() {
    let site = Site::with_keys(&["executor"]);
    site.ok("key new boss --role admin --out boss");
    let (token, nodes) = (site.token("t"), [(); 3].map(|()| site.node(4)));
    let remote = |nth: usize| format!("--server {} --token {token}", nodes[nth % 3].url);
    for nth in 0..5 {
        record(&site, &remote(nth), "kept", &format!("k{nth}"), "harmless");
        record(&site, &remote(nth), "doomed", &format!("d{nth}"), SECRET);
    }
    site.settle();
    let (chunks, objects) = copies(&site);
    assert!(chunks > 0 && objects > 0);
    for node in &nodes {
        assert_has(node.get("/v1/why?ref=d0", &token).1, SECRET);
    }
    site.ok(&format!("erase --run doomed --reason asked --yes --key boss {}", remote(1)));
    record(&site, &remote(2), "doomed", "late", "new evidence");
    assert_eq!(copies(&site), (0, 0));
    for node in &nodes {
        for path in ["why?ref=d0", "why?ref=d4", "why?ref=late", "touched"] {
            assert!(!node.json(&format!("/v1/{path}"), &token).to_string().contains(SECRET));
        }
        assert_has(node.get("/v1/why?ref=k0", &token).1, "harmless");
        assert_has(node.get("/v1/why?ref=late", &token).1, "new evidence");
        assert_eq!(node.json("/v1/verify", &token)["ok"], true);
    }
    site.ok("verify");
}

#[test]
fn it_needs_no_server() {
    let site = Site::with_keys(&["executor"]);
    record(&site, "", "doomed", "x", SECRET);
    assert_eq!(copies(&site), (1, 0));
    site.ok(&format!("erase --text {SECRET} --reason asked --yes"));
    assert_eq!(copies(&site), (0, 0));
    assert_eq!(site.rows("why x")[0]["results"][0]["content"], "masked");
    site.ok("verify");
}

/// Has the secret in two sealed segments that are in the object store.
fn uploaded() -> Site {
    let site = Site::with_keys(&["executor"]);
    let node = site.node(1);
    for (run, action, text) in [("doomed", "x", SECRET), ("doomed", "y", SECRET), ("kept", "z", "")]
    {
        record(&site, &format!("--server {}", node.url), run, action, text);
    }
    site.settle();
    node.stop();
    site
}

struct Waiting(Child);

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// For an erasure that will not finish.
fn start_erasing(site: &Site, url: &str, token: &str) -> Waiting {
    let words = format!(
        "erase --run doomed --reason asked --yes --key boss --token {token} --server {url}"
    );
    Waiting(site.command(&words).spawn().unwrap())
}

#[test]
fn a_segment_that_cannot_be_rewritten_keeps_no_content_in_the_others() {
    let site = uploaded();
    site.ok("key new boss --role admin --out boss");
    let token = site.token("t");
    let (lost, replaced) =
        (site.object("02.packed"), ["03.packed", "03.index"].map(|it| site.object(it)));
    assert!(replaced.iter().all(|name| site.objects().contains(name)));
    engine(&["s3", &lost, "-X", "DELETE"]);
    let nodes = [(); 2].map(|()| site.node(100));
    let _waiting = start_erasing(&site, &nodes[0].url, &token);
    eventually("the other's objects are gone", || {
        !site.objects().iter().any(|name| replaced.contains(name))
    });
}

#[test]
fn a_snapshot_from_before_another_nodes_erasure_asks_to_be_read_again() {
    let site = uploaded();
    let folder = site.folder();
    let cluster = cluster_of(&folder).unwrap().unwrap();
    let turn = cluster.turn().unwrap();
    let writer = Writer::open(folder.disk(), WriterOptions::default()).unwrap();
    // A question loads indexes, which then answer as of their snapshot. This one has loaded none.
    let unasked = Writer::open(folder.disk(), WriterOptions::default()).unwrap();
    turn.end().unwrap();
    site.ok("erase --run doomed --reason asked --yes");
    let reader = Reader { snapshot: writer.history(), scope: &Scope::All, now: 0 };
    let query: Query = serde_json::from_value(json!({"ref": "x"})).unwrap();
    assert!(matches!(Story::answer(reader, &query), Err(QueryError::Unreachable(_))));
    cluster.pull().unwrap();
    assert_eq!(Story::answer(reader, &query).err(), Some(QueryError::Outdated));
    if let Ok(earlier) = TouchedRow::answer(reader, &Query::default()) {
        assert_eq!(earlier.rows.iter().map(|row| row.refs.len()).sum::<usize>(), 3);
    }
    let reader = Reader { snapshot: unasked.history(), ..reader };
    assert_eq!(TouchedRow::answer(reader, &Query::default()).err(), Some(QueryError::Outdated));
}

#[test]
fn content_that_cannot_be_read_to_its_end_keeps_its_index() {
    let site = Site::with_keys(&["executor"]);
    site.ok("key new boss --role admin --out boss");
    let (token, node) = (site.token("t"), site.node(9));
    let remote = format!("--server {} --token {token}", node.url);
    record(&site, &remote, "doomed", "x", SECRET);
    for nth in 0..5 {
        let noise = (0..15_000).map(|_| format!("{:x} ", rand::random::<u32>()));
        let fields =
            json!({"kind": "result", "status": "succeeded", "output": noise.collect::<String>()});
        site.record(&format!("executor {remote}"), [line(&nth.to_string(), fields)]).exits(0);
    }
    site.settle();
    node.stop();
    site.alter(&site.object("00.packed"), 150_000);
    let node = site.node(100);
    let _waiting = start_erasing(&site, &node.url, &token);
    eventually("it fails", || {
        std::fs::read_to_string(site.path("server.log")).unwrap().contains("is altered")
    });
    assert!(site.objects().contains(&site.object("00.index")));
    let other = site.node(100);
    site.record_on(&format!("--server {}", other.url), "next").exits(0);
}
