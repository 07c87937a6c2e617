//! What holds on every node at once.

use deedbook::{
    ErrorKind,
    client::Sink,
    proto::v1::{AppendRequest, Batch, Lookup, Ruling},
};
use deedbook_cluster::cluster_of;
use deedbook_store::{Writer, WriterOptions};
use futures_util::future::join_all;
use itertools::Itertools;
use serde_json::json;

use crate::{
    engines::{Site, engine},
    support::{
        assert_has,
        cast::fields,
        eventually,
        home::Running,
        world::{append, draft, line, result, signed, stream},
    },
};

fn request(batch: &Batch, known: &str) -> AppendRequest {
    AppendRequest { batch: Some(batch.clone()), known_checkpoint: known.into() }
}

fn play(site: &Site, node: &Running, action: &str, script: &str) {
    for (party, text) in script.split("; ").map(|turn| turn.split_once(' ').unwrap()) {
        site.record(&format!("{party} --server {}", node.url), [line(action, fields(text))])
            .exits(0);
    }
}

fn under(policy: &str) -> Site {
    let site = Site::with_keys(&["agent", "executor", "approver", "monitor"]);
    site.write("policy.toml", policy);
    site.ok("policy set policy.toml");
    site
}

#[tokio::test]
async fn a_receipt_is_good_on_every_node_and_a_retry_elsewhere_stores_nothing() {
    let site = Site::with_keys(&["executor"]);
    let (token, nodes) = (site.token("t"), [(); 3].map(|()| site.node(7)));
    let sinks = nodes.each_ref().map(|node| Sink::at(&node.address()));
    let (mut stream, mut known) = (stream(&site.key("executor")), String::new());
    for nth in 0..30 {
        let batch = signed(&mut stream, [result(format!("x{nth}")), result(format!("y{nth}"))]);
        let first = sinks[nth % 3].append(request(&batch, &known)).await.unwrap();
        let reader = &nodes[(nth + 1) % 3];
        assert_has(
            reader.json(&format!("/v1/why?ref=y{nth}"), &token),
            &format!("output of y{nth}"),
        );
        assert_eq!(reader.get("/checkpoint", &token).1, first.checkpoint);
        let again = sinks[(nth + 2) % 3].append(request(&batch, &first.checkpoint)).await.unwrap();
        assert_eq!((first.new_records, again.new_records, again.indexes), (2, 0, first.indexes));
        known = again.checkpoint;
    }
    site.settle();
    assert_eq!(site.objects().len().to_string(), site.sql("select count(object) from files"));
    for node in &nodes {
        assert_eq!(site.rows(&format!("actions --server {} --token {token}", node.url)).len(), 60);
    }
    site.write("held", known);
    assert_eq!(site.rows("verify --checkpoint held")[0]["anchored"], true);
}

#[tokio::test]
async fn keys_tokens_and_a_new_log_key_count_at_once() {
    let site = Site::with_keys(&[]);
    let nodes = [(); 2].map(|()| site.node(100));
    for (nth, node) in nodes.iter().cycle().take(4).enumerate() {
        let (name, sink) = (format!("k{nth}"), Sink::at(&node.address()));
        site.ok(&format!("key new {name} --role executor --out {name}"));
        let mut stream = stream(&site.key(&name));
        sink.append(request(&signed(&mut stream, [result(nth)]), "")).await.unwrap();
        site.ok(&format!("key revoke {name}"));
        let refused = sink.append(request(&signed(&mut stream, [result("late")]), "")).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Forbidden);
        let token = site.token(&name);
        let route = ["/v1/runs", "/ui/runs"][nth / 2];
        assert_eq!(node.get(route, &token).0, 200);
        site.ok(&format!("token revoke {name}"));
        assert_eq!(node.get(route, &token).0, 401);
        site.ok("succession rotation --yes");
    }
    site.ok("verify");
}

#[tokio::test]
async fn executors_racing_on_three_nodes_spend_an_approval_once_and_a_freeze_stops_all() {
    let site = under("[[rule]]\nstart_level = 'approve'");
    let nodes = [(); 3].map(|()| site.node(10));
    let ask = async |node: &Running, action: &str| {
        let mut command = draft(action, fields("command"));
        node.session(&site.key("executor")).authorize(&mut command).await.unwrap()
    };
    for action in ["v", "w", "x", "y"] {
        play(&site, &nodes[0], action, "agent plan; approver granted");
        let answers = join_all(nodes.iter().cycle().take(12).map(|node| ask(node, action))).await;
        assert_eq!(answers.iter().filter(|it| it.ruling() == Ruling::Allow).count(), 1);
    }
    play(&site, &nodes[0], "z", "agent plan; approver granted");
    site.ok("freeze --agent a");
    for node in &nodes {
        assert_eq!(ask(node, "z").await.objections[0].code, "frozen");
    }
}

#[test]
fn three_nodes_record_a_demotion_once() {
    let site = under("[[rule]]\nstart_level = 'autonomous'");
    let (token, nodes) = (site.token("t"), [(); 3].map(|()| site.node(100)));
    play(&site, &nodes[1], "x", "agent plan; executor command; monitor opened");
    let levels = || site.rows(&format!("gate history --server {} --token {token}", nodes[2].url));
    eventually("the demotion", || !levels().is_empty());
    nodes.into_iter().for_each(Running::stop);
    assert_eq!(site.rows("gate history").len(), 1);
}

#[test]
fn telemetry_sent_to_two_nodes_at_once_is_stored_once() {
    let site = Site::with_keys(&[]);
    let (token, nodes) = (site.token("t --write"), [(); 2].map(|()| site.node(100)));
    let text = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
    for nth in 1..=5 {
        let span = json!({"traceId": "ab".repeat(16), "spanId": format!("{nth:016x}"), "name": "execute_tool ls",
            "startTimeUnixNano": "1800000000000000000", "endTimeUnixNano": "1800000001000000000",
            "attributes": [text("gen_ai.operation.name", "execute_tool"), text("gen_ai.tool.name", "ls")]});
        let export = json!({"resourceSpans": [{"resource": {"attributes": [text("service.name", "a")]},
            "scopeSpans": [{"spans": [span]}]}]});
        // The header rides on the token's line.
        let (headers, export) =
            (format!("{token}\r\nContent-Type: application/json"), export.to_string());
        std::thread::scope(|scope| {
            for node in &nodes {
                scope.spawn(|| {
                    assert_eq!(node.http("POST", "/v1/traces", &headers, &export).0, 200)
                });
            }
        });
    }
    let records = crate::support::world::all_records(&site.folder().history().unwrap());
    let sources =
        records.iter().map(|it| &it.header.source).filter(|it| !it.is_empty()).collect_vec();
    assert!(sources.len() >= 5 && sources.iter().all_unique());
}

#[test]
fn nodes_that_share_a_witness_show_it_one_history() {
    let site = Site::with_keys(&["executor"]);
    site.save("logs", "trust");
    let key = site.ok("witness --state w --name w --print-key").out;
    let witness = site.start("witness --state w --trust logs --listen 127.0.0.1:0");
    let logs = site.ok("trust").out.replace("quorum none\n", "");
    site.write("policy", format!("{logs}witness w {} {}\nquorum w\n", key.trim(), witness.url));
    site.write("witnessed.toml", "witnesses = 'policy'\nwitness_every = '10ms'");
    let nodes = ["a", "b", "c"].map(|folder| {
        site.add_node(folder);
        site.start(&format!("serve --listen 127.0.0.1:0 --config witnessed.toml --dir {folder}"))
    });
    for (nth, node) in nodes.iter().cycle().take(30).enumerate() {
        site.record_on(&format!("--server {}", node.url), &format!("x{nth}")).exits(0);
    }
    let size = site.size();
    eventually("the cosignature", || {
        site.run("verify --trust policy --json").rows()[0]["anchored_records"] == size
    });
}

#[tokio::test]
async fn a_large_commit_is_stored_compressed_and_read_whole_elsewhere() {
    let site = Site::with_keys(&["executor"]);
    let (token, [writing, reading]) = (site.token("t"), [(); 2].map(|()| site.node(100)));
    let mut stream = stream(&site.key("executor"));
    for size in [20_000, 300_000] {
        let output = |nth: usize| format!("{} end of {size}-{nth}", "line\n".repeat(size / 5));
        let drafts = (0..4).map(|nth| {
            let fields = json!({"kind": "result", "status": "succeeded", "output": output(nth)});
            draft(&format!("{size}-{nth}"), fields)
        });
        let batch = signed(&mut stream, drafts);
        Sink::at(&writing.address()).append(request(&batch, "")).await.unwrap();
        let story = reading.json(&format!("/v1/why?ref={size}-3"), &token);
        assert_eq!(story["rows"][0]["results"][0]["output"], output(3));
    }
    assert_eq!(site.sql("select sum(size) > 10 * sum(length(bytes)) from chunks"), "t");
    site.ok("verify");
}

#[tokio::test]
async fn a_lookup_finds_what_a_dead_node_stored_and_never_signed() {
    let site = Site::with_keys(&["importer"]);
    let (node, key, folder) = (site.node(100), site.key("importer"), site.folder());
    let mut event = result("x");
    event.header.source = vec![7; 32].into();
    let lookup = Lookup { sources: vec![event.header.source.clone()], ..Lookup::default() };
    let turn = cluster_of(&folder).unwrap().unwrap().turn().unwrap();
    let mut writer = Writer::open(folder.disk(), WriterOptions::default()).unwrap();
    append(&mut writer, &signed(&mut stream(&key), [event])).unwrap();
    drop(turn);
    assert!(!node.session(&key).lookup(lookup).await.unwrap().sources[0].is_empty());
}

#[test]
fn nodes_that_make_the_local_key_at_once_agree_on_it() {
    let site = &Site::with_keys(&[]);
    std::thread::scope(|scope| {
        for folder in ["a", "b", "c"] {
            site.add_node(folder);
            scope.spawn(move || site.ok(&format!("exec --dir {folder} --agent a -- true")));
        }
    });
    site.ok("exec --agent a -- true");
    assert_eq!(site.rows("actions").len(), 4);
}

#[test]
fn a_running_node_watches_for_demotions_again_after_history_was_lost() {
    let site = under("[[rule]]\nstart_level = 'autonomous'");
    let node = site.node(100);
    engine(&["save-postgres"]);
    let lost = (0..50).map(|nth| line(&nth.to_string(), fields("context")));
    site.record(&format!("agent --server {}", node.url), lost).exits(0);
    let (size, folders) = (site.size(), || std::fs::read_dir(site.path("")).unwrap().flatten());
    eventually("all is watched", || {
        let mut watched = folders()
            .filter(|it| !it.path().ends_with("ledger"))
            .filter_map(|it| std::fs::read_to_string(it.path().join("run/watched")).ok());
        watched.any(|text| text.starts_with(&format!("{size} ")))
    });
    engine(&["revert-postgres"]);
    site.run("token new t").exits(3);
    site.ok("succession history-lost --yes");
    play(&site, &node, "x", "executor command; monitor opened");
    eventually("a demotion", || site.rows("gate history").len() == 1);
}
