//! Erasure on every node, and in both engines.

use serde_json::json;

use crate::{
    engines::{Site, engine},
    support::{assert_has, world::line},
};

const SECRET: &str = "quokka-7731-marmalade";

/// Names the secret as a resource too, which an index holds uncompressed.
fn record(site: &Site, place: &str, run: &str, action: &str, text: &str) {
    let resources = json!([{"uri": format!("/srv/{text}"), "verb": "read"}]);
    let fields = json!({"kind": "result", "status": "succeeded", "run": run, "output": text, "resources": resources});
    site.record(&format!("executor {place}"), [line(action, fields)]).exits(0);
}

/// How many chunks and how many objects hold it.
fn copies(site: &Site) -> (usize, usize) {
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
    record(&site, &remote(2), "doomed", "late", SECRET);
    assert_eq!(copies(&site), (0, 0));
    for node in &nodes {
        for path in ["why?ref=d0", "why?ref=d4", "why?ref=late", "touched"] {
            assert!(!node.json(&format!("/v1/{path}"), &token).to_string().contains(SECRET));
        }
        assert_has(node.get("/v1/why?ref=k0", &token).1, "harmless");
        assert_eq!(node.json("/v1/verify", &token)["ok"], true);
    }
    site.ok("verify");
}

#[test]
fn it_needs_no_server() {
    let site = Site::with_keys(&["executor"]);
    record(&site, "", "doomed", "x", SECRET);
    assert_eq!(copies(&site), (1, 0));
    site.ok("erase --run doomed --reason asked --yes");
    assert_eq!(copies(&site), (0, 0));
    site.ok("verify");
}
