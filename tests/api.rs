//! The HTTP API.

use deedbook::proto::{checkpoint::SignedCheckpoint, tree};
use serde_json::{Value, json};

use crate::support::{
    assert_has,
    home::Home,
    world::{draft, line, result},
};

const ROUTES: [&str; 16] = [
    "/v1/agents",
    "/v1/runs",
    "/v1/actions",
    "/v1/touched",
    "/v1/who?resource=/",
    "/v1/why?ref=mine",
    "/v1/checkpoint",
    "/checkpoint",
    "/v1/trust",
    "/v1/log",
    "/v1/keys",
    "/v1/tokens",
    "/v1/prove?index=1",
    "/v1/verify",
    "/tile/0/000.p/1",
    "/metrics",
];
/// From here on, a route needs a token for all agents.
const FIRST_UNSCOPED: usize = 10;

#[test]
fn every_route_needs_a_live_token_and_keeps_to_its_scope() {
    let home = Home::with_keys(&["executor"]);
    let done = |id, agent| {
        line(
            id,
            json!({"kind": "result", "agent": agent, "status": "failed", "resources": [{"uri": format!("/{id}"), "verb": "read"}]}),
        )
    };
    home.record("executor", [done("mine", "a"), done("secret", "secret")]).exits(0);
    let server = home.serve("");
    let [all, scoped, revoked, expired] =
        ["all", "scoped --agent a", "revoked", "expired --expires 2020-01-01"]
            .map(|flags| home.token(flags));
    home.ok("token revoke revoked");
    for (position, route) in ROUTES.into_iter().enumerate() {
        for token in ["", "guess", &revoked, &expired] {
            let (status, body) = server.get(route, token);
            assert_eq!(
                (status, &serde_json::from_str::<Value>(&body).unwrap()["code"]),
                (401, &json!("unauthenticated"))
            );
        }
        assert_eq!(server.get(route, &all).0, 200, "{route}");
        let (status, body) = server.get(route, &scoped);
        assert_eq!(status, if position < FIRST_UNSCOPED { 200 } else { 403 }, "{route}");
        assert!(!body.contains("secret"), "{route}");
    }
    assert_eq!(server.get("/v1/why?ref=secret", &scoped).0, 404);
    assert_eq!([server.get("/healthz", "").0, server.get("/readyz", "").0], [200; 2]);
    let stored = walkdir::WalkDir::new(home.path(""))
        .into_iter()
        .filter_map(|entry| std::fs::read(entry.ok()?.path()).ok());
    assert!(
        !stored
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .any(|text| text.contains(&all))
    );
}

#[test]
fn errors_are_json_and_name_the_cause() {
    let home = Home::empty();
    let (server, token) = (home.serve(""), home.token("t"));
    for (method, path, status, cause) in [
        ("GET", "/v1/actions?since=soon", 400, "since"),
        ("GET", "/v1/actions?limit=many", 400, "limit"),
        ("GET", "/v1/actions?limit=0", 400, "limit"),
        ("GET", "/v1/actions?agnet=a", 400, "agnet"),
        ("GET", "/v1/actions?resource=/srv&verb=delete", 400, "`verb`; it takes resource, agent"),
        ("GET", "/v1/keys?agent=a", 400, "`agent`; it takes limit, cursor"),
        ("GET", "/v1/actions?cursor=ffff.0.0", 400, "cursor"),
        ("GET", "/v1/why?ref=%3Cscript%3E", 404, "<script>"),
        ("GET", "/v1/prove?index=18446744073709551615", 400, "no record"),
        ("GET", "/v1/nothing", 404, "no route"),
        ("GET", "/tile/0/1", 404, "no such tile"),
        ("POST", "/v1/actions", 405, "GET"),
    ] {
        let (given, body) = server.http(method, path, &token, "");
        assert_eq!(given, status, "{path}");
        assert_has(&serde_json::from_slice::<Value>(&body).unwrap()["error"], cause);
    }
}

#[tokio::test]
async fn pages_hold_exactly_10_001_rows_while_records_arrive() {
    let home = Home::with_keys(&["executor"]);
    let (server, token) = (home.serve("segment_records = 3000"), home.token("t"));
    let mut session = server.session(&home.key("executor"));
    for nth in 0..10_001 {
        let mut record = result(nth);
        if nth == 5_500 {
            record = draft(
                "5500",
                json!({"kind": "command", "script": "x".repeat((1 << 20) - 100), "resources": [{"uri": "/big", "verb": "read"}]}),
            );
            record.attachments.push(vec![1; 8 << 20]);
        }
        session.push(record).unwrap();
    }
    session.send().await.unwrap();
    for (route, field) in [("actions", "ref"), ("touched", "resource")] {
        let (expected, mut seen, mut cursor) = (home.rows(route), Vec::new(), String::new());
        assert_eq!(
            home.rows(&format!("{route} --server {} --token {token}", server.url)),
            expected
        );
        assert!(route != "actions" || expected.len() == 10_001);
        loop {
            let page = server.json(&format!("/v1/{route}?limit=2500{cursor}"), &token);
            seen.extend(page["rows"].as_array().unwrap().iter().map(|row| row[field].clone()));
            session.push(result(format!("0-{route}-{}", seen.len()))).unwrap();
            session.send().await.unwrap();
            let Some(next) = page["next"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert!(seen.iter().eq(expected.iter().map(|row| &row[field])));
    }
    home.ok("actions").says("more rows follow");
}

#[tokio::test]
async fn tiles_add_up_to_the_checkpoint() {
    let home = Home::with_keys(&["executor"]);
    let (server, token) = (home.serve("segment_records = 200"), home.token("t"));
    let mut session = server.session(&home.key("executor"));
    for nth in 3..600 {
        session.push(result(nth)).unwrap();
        if nth % 100 == 99 {
            session.send().await.unwrap();
        }
    }
    let tile = |path: &str| server.http("GET", &format!("/tile/{path}"), &token, "");
    let level = |level| {
        ["000", "001", "002.p/88"].map(|tile_path| tile(&format!("{level}/{tile_path}")).1).concat()
    };
    let (hashes, entries) = (level("0").as_chunks().0.to_vec(), level("entries"));
    let checkpoint: SignedCheckpoint = server.get("/checkpoint", &token).1.parse().unwrap();
    assert_eq!(tree::root_of(&hashes), checkpoint.claim().root);
    assert!(
        entries.chunks(116).map(|entry| tree::leaf_hash(&entry[2..])).eq(hashes.iter().copied())
    );
    assert_eq!(
        tile("1/000.p/2").1,
        [tree::root_of(&hashes[..256]), tree::root_of(&hashes[256..512])].concat()
    );
    for absent in
        ["0/002", "0/002.p/89", "1/000.p/3", "00/000", "0/x000/000", "0/000.p/0", "63/000"]
    {
        assert_eq!(tile(absent).0, 404, "{absent}");
    }
}
