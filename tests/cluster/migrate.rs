//! A ledger's way from a folder to a cluster and back.

use serde_json::{Value, json};

use crate::{
    engines::Site,
    support::{eventually, world::line},
};

fn record(site: &Site, place: &str, action: &str) -> crate::support::home::Ran {
    let fields = json!({"kind": "result", "status": "succeeded", "output": action.repeat(100)});
    site.record(&format!("executor {place}"), [line(action, fields)])
}

fn answers(site: &Site, folder: &str) -> [Vec<Value>; 3] {
    ["checkpoint", "actions", "key list"].map(|it| site.rows(&format!("{it} --dir {folder}")))
}

#[test]
fn it_keeps_its_id_and_root_and_resumes_and_never_signs_in_two_places() {
    let site = Site::empty();
    site.ok("init --dir old");
    site.ok("key new executor --role executor --out executor --dir old");
    site.write("server.toml", "segment_records = 2");
    let server = site.start("serve --listen 127.0.0.1:0 --config server.toml --dir old");
    (0..40).for_each(|nth| drop(record(&site, "--dir old", &format!("x{nth}")).exits(0)));
    site.run("migrate ledger --dir old --yes").exits(2).says("stop its server");
    server.stop();
    let before = answers(&site, "old");

    // The database takes the newer half, and then refuses.
    site.run("serve --listen 127.0.0.1:0").exits(2).says("move one in");
    site.run("migrate elsewhere --dir old --yes").exits(2).says("cluster.toml");
    site.sql("alter table files add constraint half check (name not like 'segments/%020.log')");
    site.run("migrate ledger --dir old --yes").exits(3).says("half");
    record(&site, "--dir old", "late").exits(3).says("moved elsewhere");
    assert_ne!(record(&site, "", "early").code, 0);
    site.write("other/cluster.toml", site.settings().replace("test_", "other_"));
    site.run("migrate other --dir old --yes").exits(3).says("cannot be moved");
    site.sql("alter table files drop constraint half");
    let moved = site.rows("migrate ledger --dir old --yes").remove(0);
    assert!(moved["kept_files"].as_u64() > Some(20) && moved["copied_files"].as_u64() > Some(10));
    assert_eq!(answers(&site, "ledger"), before);
    site.run("migrate ledger --dir old --yes").exits(2).says("holds a ledger already");
    site.run("actions --dir old").exits(3).says("moved elsewhere");
    std::fs::remove_file(site.path("old/HALTED")).unwrap();
    record(&site, "--dir old", "fork").exits(3).says("log key is missing");

    let (token, node) = (site.token("t"), site.node(2));
    let remote = format!("--server {}", node.url);
    (0..5).for_each(|nth| drop(record(&site, &remote, &format!("y{nth}")).exits(0)));
    let before = answers(&site, "ledger");
    site.ok("backup copy");
    assert_eq!(answers(&site, "copy"), before);
    site.run("restore copy --yes").exits(2).says("deedbook migrate");
    assert_eq!(site.rows("migrate new --yes")[0]["ledger"], moved["ledger"]);
    record(&site, &remote, "late").exits(3).says("moved elsewhere");
    eventually("the node says so", || node.get("/readyz", "").0 == 503);
    site.run(&format!("actions {remote} --token {token}")).exits(3).says("moved elsewhere");
    assert_eq!(answers(&site, "new"), before);
    record(&site, "--dir new", "z").exits(0);
    site.ok("verify --dir new");
}
