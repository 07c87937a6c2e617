//! What the pages say.

use std::collections::BTreeSet;

use serde_json::json;

use super::Browser;
use crate::support::{eventually, home::Home, world::line};

#[test]
fn every_kind_of_link_in_the_demo_leads_to_a_page_and_its_proof_verifies() {
    let home = Home::empty();
    let folder = home.rows("demo")[0]["dir"].as_str().unwrap().to_owned();
    let ui = home.start(&format!("ui --dir {folder}"));
    let mut browser = Browser::on_local(&ui);
    let (mut waiting, mut seen) = (vec!["/ui/".to_owned()], BTreeSet::new());
    while let Some(path) = waiting.pop() {
        let (page, query) = path.split_once('?').unwrap_or((&path, ""));
        let names: Vec<_> = query.split('&').map(|pair| pair.split('=').next()).collect();
        if seen.insert((page.to_owned(), format!("{names:?}"))) {
            waiting.extend(browser.get(&path).is(200).links("href=\"/").into_iter().rev());
        }
    }
    assert_eq!(seen.iter().map(|(page, _)| page).collect::<BTreeSet<_>>().len(), 17, "{seen:?}");

    let story = browser.get("/ui/action?ref=migrate-1.7").says("<mark>orders_old</mark>");
    home.write("proof", browser.get(&story.links("/ui/proof")[0]).is(200).body);
    home.save("trust", &format!("trust --dir {folder}"));
    home.ok("verify --proof proof --trust trust");
    browser.get("/ui/action?ref=deploy-1.6.1").says("Approved plan").omits("<mark>");
    let changes = browser.get("/ui/gates").says("0 of 73").links("main\" href=\"/ui/level");
    browser.get(&changes[0]).says("the records agree").says("critical-finding");
    browser.get(&changes[1]).says("the records agree").says("73 of 73");
}

#[test]
fn a_long_run_pages_through_every_step_once() {
    let home = Home::with_keys(&["executor"]);
    let step = |id: usize| line(&id.to_string(), json!({"kind": "command", "script": "true"}));
    home.record("executor", (0..250).map(step)).exits(0);
    let ui = home.start("ui");
    let (mut browser, mut steps) = (Browser::on_local(&ui), Vec::new());
    let mut next = Some("/ui/run?agent=a&run=r".to_owned());
    while let Some(path) = next {
        let page = browser.get(&path).is(200).says("on this page");
        steps.push(page.links("/ui/action?"));
        next = page.links("rel=\"next\"").pop();
        home.record("executor", [step(1000 + steps.len())]).exits(0);
    }
    assert_eq!(steps.iter().map(Vec::len).collect::<Vec<_>>(), [100, 100, 50]);
    let expected: Vec<_> = (0..250).map(|id| format!("/ui/action?ref=a%2Fr%2F{id}")).collect();
    assert_eq!(steps.concat(), expected);
    assert_eq!(browser.get("/ui/run?run=r&limit=5&format=jsonl").body.lines().count(), 253);
}

#[test]
fn empty_and_wrong_pages_say_why() {
    let home = Home::with_keys(&[]);
    let ui = home.start("ui");
    let mut browser = Browser::on_local(&ui);
    for (page, status, part) in [
        ("", 200, "No action is recorded"),
        ("findings", 200, "No policy is set"),
        ("runs?agent=nobody&since=", 200, "Nothing matches"),
        ("touched", 200, "no resource"),
        ("gates", 200, "No agent"),
        ("search", 200, "Search commands"),
        ("runs?since=whenever", 400, "value=\"whenever\""),
        ("runs?cursor=1", 400, "cursor"),
        ("runs?limit=0", 400, "at least 1"),
        ("runs?format=pdf", 400, "csv or jsonl"),
        ("findings?policy=x", 400, "no parameter"),
        ("actions?verb=delete", 400, "it takes resource, agent"),
        ("who?resource=/&verb=delete", 200, "value=\"delete\" selected"),
        ("findings?severity=dire", 400, "severity"),
        ("run", 400, "needs a"),
        ("run?run=r", 404, "No run"),
        ("action?ref=x", 404, "No action"),
        ("level?index=0", 400, "no level change"),
        ("no/such", 404, "no such page"),
    ] {
        browser.get(&format!("/ui/{page}")).is(status).says(part);
    }
}

#[test]
fn a_formula_stays_text_in_an_exported_list() {
    let home = Home::with_keys(&["executor"]);
    let script = "=1+1\n\u{202e}";
    home.record("executor", [line("@x", json!({"kind": "command", "script": script}))]).exits(0);
    let ui = home.start("ui");
    let mut browser = Browser::on_local(&ui);
    browser.get("/ui/actions?format=csv").says(r",'=1+1\n\u{202e},").says(",'@x,");
    let row: serde_json::Value =
        serde_json::from_str(&browser.get("/ui/actions?format=jsonl").body).unwrap();
    assert_eq!(row, home.rows("actions")[0]);
}

#[test]
fn the_overview_tells_of_scrubs_and_witnesses() {
    let home = Home::with_keys(&[]);
    let token = home.token("t");
    let server = home.serve("");
    Browser::signed_in(&server, &token).get("/ui/").says(">not yet<").says(">never<");
    server.stop();

    home.save("trust", "trust");
    let key = home.ok("witness --state w --name far-away --print-key").out;
    let witness = home.start("witness --state w --trust trust --listen 127.0.0.1:0");
    let logs = home.ok("trust").out.replace("quorum none\n", "");
    home.write("witnesses", format!("{logs}witness w {} {}\nquorum w\n", key.trim(), witness.url));
    let server = home.serve("scrub_every = '50ms'\nwitnesses = 'witnesses'");
    let mut browser = Browser::signed_in(&server, &token);
    eventually("a scrub and a cosignature", || {
        let page = browser.get("/ui/").body;
        page.contains(">intact<") && page.contains(">far-away</span> 20")
    });
}

#[test]
fn altered_content_is_shown_as_damage_and_is_not_exported() {
    let home = Home::with_keys(&["executor"]);
    home.record("executor", [line("x", json!({"kind": "command", "script": "make it"}))]).exits(0);
    let path = home.path("ledger/segments/00000000000000000000.content");
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(7).position(|window| window == b"make it").unwrap();
    bytes[at] = b'f';
    std::fs::write(path, bytes).unwrap();
    let ui = home.start("ui");
    let mut browser = Browser::on_local(&ui);
    browser
        .get("/ui/actions")
        .is(200)
        .says("cannot be read")
        .says("content missing")
        .omits("fake it");
    browser.get("/ui/actions?format=csv").is(500);
    eventually("a failed verification", || browser.get("/ui/").body.contains("bad\">failed<"));
}

#[test]
fn a_bundle_opens_with_no_ledger_and_says_what_it_withholds() {
    let home = Home::empty();
    let folder = home.rows("demo")[0]["dir"].as_str().unwrap().to_owned();
    home.ok(&format!(
        "export --format bundle --run release-1.7 --complete --out one.bundle --dir {folder}"
    ));
    std::fs::remove_dir_all(folder).unwrap();
    let ui = home.start("ui --bundle one.bundle");
    let mut browser = Browser::on_local(&ui);
    browser.get("/ui/").is(200).says("Checkout is down").says("--trust").says("is withheld");
    browser.get("/ui/action?ref=migrate-1.7").says("<mark>orders_old</mark>").omits("/ui/proof");
    browser.get("/ui/action?ref=deploy-1.6.1").is(200).says("content withheld");
    browser.get("/ui/impact?ref=deploy-1.6.1").is(200).says("Cannot tell").omits("changed nothing");
    browser.get("/ui/who?resource=k8s://nowhere").is(200).says("Cannot tell");
    browser.get("/ui/touched?resource=k8s://nowhere").says("Cannot tell").omits("format=csv");
    for format in ["csv", "jsonl"] {
        let download = format!("/ui/who?resource=k8s://nowhere&format={format}");
        browser.get(&download).is(400).says("Cannot tell");
        browser.get(&format!("{download}&run=release-1.7")).is(200);
    }
    browser.get("/ui/proof?index=3").is(400);
    browser.get("/ui/actions").is(200).omits("/ui/export");
    browser.post("/ui/export", "", "format=csv").is(400);

    let mut bytes = std::fs::read(home.path("one.bundle")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    home.write("altered.bundle", bytes);
    home.run("ui --bundle altered.bundle").exits(3).says("altered.bundle");
}

#[test]
fn the_overview_of_a_large_ledger_says_where_it_starts_and_keeps_old_incidents() {
    let home = Home::with_keys(&["executor", "monitor"]);
    let (old, new) = ("2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z");
    let lines = [
        json!({"kind": "health", "probe": "p", "status": "unhealthy", "time": old}),
        json!({"kind": "incident", "incident": "long-ago", "event": "opened", "severity": "low", "time": old}),
    ];
    home.record("monitor", lines.map(|fields| line("x", fields))).exits(0);
    let told = json!({"kind": "context", "agent": "a", "run": "later", "time": new});
    home.record("executor", std::iter::repeat_n(told, 20_000)).exits(0);
    let ui = home.start("ui");
    let page = Browser::on_local(&ui).get("/ui/").says(&format!("starts at {new}"));
    page.says("long-ago").says("Show all time").omits("unhealthy");
}

#[test]
fn a_command_with_no_result_is_not_said_to_have_only_been_tried() {
    let home = Home::with_keys(&["executor"]);
    let command = json!({"kind": "command", "script": "rm /a # \u{202e}"});
    home.record("executor", [line("x", command)]).exits(0);
    let ui = home.start("ui");
    let mut browser = Browser::on_local(&ui);
    for page in ["/ui/touched", "/ui/who?resource=/a"] {
        browser.get(page).is(200).says("outcome unknown").omits("only tried");
    }
    browser.get("/ui/actions?format=jsonl").says("\\u202e").omits("\u{202e}");
}
