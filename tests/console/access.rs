//! Signing in, scopes, the Host check and the headers.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde_json::json;

use super::Browser;
use crate::support::{assert_has, home::Home, world::line};

const LISTS: [&str; 11] = [
    "agents?",
    "runs?",
    "actions?",
    "findings?",
    "incidents?",
    "pending?",
    "records?",
    "touched?",
    "gates?",
    "who?resource=/&",
    "search?text=e&",
];

#[test]
fn a_read_token_signs_in_until_it_is_revoked() {
    let home = Home::with_keys(&[]);
    let (token, writing, server) = (home.token("t"), home.token("w --write"), home.serve(""));
    let mut browser = Browser::at(&server);
    assert_eq!(browser.get("/").is(303).header("location"), "/ui/");
    browser.get("/ui/runs?agent=a").is(401).says("value=\"/ui/runs?agent=a\"");
    browser.post("/ui/sign-in", "", "token=guess").is(401).says("not known");
    browser.post("/ui/sign-in", "", &format!("token={writing}")).is(401).says("cannot read");
    browser.get(&format!("/ui/sign-in?code={token}")).is(401);
    assert_eq!(browser.cookie, "");

    let reply =
        browser.post("/ui/sign-in", "", &format!("token=+{token}%0A&next=/ui/runs")).is(303);
    assert_eq!(reply.header("location"), "/ui/runs");
    assert!(
        reply.header("set-cookie").ends_with("; Path=/ui; HttpOnly; SameSite=Lax"),
        "{reply:?}"
    );
    browser.get("/ui/runs").is(200).omits(&token);
    browser.get("/v1/runs").is(401);
    home.ok("token revoke t");
    browser.get("/ui/runs").is(401).says("revoked");
}

#[test]
fn forms_work_only_from_the_console_and_lead_only_into_it() {
    let home = Home::with_keys(&[]);
    let (form, server) = (format!("token={}", home.token("t")), home.serve(""));
    let mut browser = Browser::at(&server);
    for sender in ["Origin: http://other.example", "Origin: null", "Sec-Fetch-Site: same-site"] {
        browser.post("/ui/sign-in", &format!("{sender}\r\n"), &form).is(403);
    }
    for next in ["https://other.example/ui/", "//other.example", "/ui/%0D%0AX:+y", "/v1/runs"] {
        let reply = browser.post("/ui/sign-in", "", &format!("{form}&next={next}")).is(303);
        assert_eq!(reply.header("location"), "/ui/");
    }
    let behind_tls = format!("Origin: https://{}\r\n", browser.host);
    assert_has(browser.post("/ui/sign-in", &behind_tls, &form).header("set-cookie"), "; Secure");
    browser.post("/ui/runs", "", "").is(405);
    assert_has(browser.post("/ui/sign-out", "", "").header("set-cookie"), "Max-Age=0");
    browser.get("/ui/").is(401);
}

#[test]
fn only_its_own_names_are_answered_and_every_answer_is_confined() {
    let home = Home::with_keys(&[]);
    let server = home.serve("console_hosts = ['ledger.example']");
    let mut browser = Browser::at(&server);
    for (host, path, status) in [
        ("localhost:1", "/ui/", 401),
        ("[::1]:1", "/ui/console.js", 200),
        ("LEDGER.example", "/ui/nothing", 401),
        ("other.example", "/ui/", 421),
        ("localhost.other.example", "/ui/console.css", 421),
        ("other.example@localhost", "/", 421),
        ("", "/ui/sign-in", 421),
    ] {
        browser.host = host.into();
        let reply = browser.get(path).is(status);
        assert_has(reply.header("content-security-policy"), "default-src 'none'");
        assert!(!reply.header("content-security-policy").contains("unsafe"));
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
    }
    browser.get("/healthz").is(200);
    server.stop();

    home.write("bad.toml", "console_hosts = ['https://ledger.example']");
    home.run("serve --config bad.toml").exits(2).says("bad.toml:1").says("no scheme");
    Browser::at(&home.serve("console = false")).get("/ui/").is(404);
}

#[test]
fn a_tokens_scope_holds_on_every_page_and_in_every_file() {
    let home = Home::with_keys(&["executor", "monitor"]);
    for agent in ["shown", "unseen"] {
        let resources = json!([{"uri": format!("/{agent}"), "verb": "update"}, {"uri": "/both", "verb": "update"}]);
        let of = |id, mut fields: serde_json::Value| {
            fields["agent"] = agent.into();
            line(id, fields)
        };
        let lines = [
            of("x", json!({"kind": "command", "script": format!("echo {agent}")})),
            of("x", json!({"kind": "result", "status": "succeeded", "resources": resources})),
            of("y", json!({"kind": "proposal", "steps": [{"script": agent}]})),
        ];
        home.record("executor", lines).exits(0);
        let lines = [
            of("x", json!({"kind": "health", "probe": "p", "status": "unhealthy"})),
            of(
                "x",
                json!({"kind": "incident", "incident": agent, "event": "opened", "severity": "low"}),
            ),
        ];
        home.record("monitor", lines).exits(0);
    }
    let (all, scoped, server) =
        (home.token("all"), home.token("one --agent shown"), home.serve(""));
    let [mut all, mut scoped] = [all, scoped].map(|token| Browser::signed_in(&server, &token));
    let files = LISTS
        .iter()
        .flat_map(|list| ["", "format=csv", "format=jsonl"].map(|it| format!("{list}{it}")));
    for page in files.chain(["", "run?run=r", "impact?ref=shown/r/x"].map(String::from)) {
        all.get(&format!("/ui/{page}")).is(200).says("unseen");
        scoped.get(&format!("/ui/{page}")).is(200).says("shown").omits("unseen");
    }
    for (page, status) in
        [("action?ref=unseen/r/x", 404), ("run?agent=unseen&run=r", 404), ("proof?index=3", 403)]
    {
        all.get(&format!("/ui/{page}")).is(200);
        scoped.get(&format!("/ui/{page}")).is(status);
    }
    scoped.get("/ui/action?ref=shown/r/x").is(200).omits("/ui/proof");

    let size = home.size();
    Browser::at(&server).post("/ui/export", "", "format=csv").is(401);
    scoped.post("/ui/export", "Sec-Fetch-Site: cross-site\r\n", "format=csv").is(403);
    scoped.post("/ui/export", "", "format=bundle").is(403);
    scoped.get("/ui/export?format=csv").is(405);
    scoped.send("GET /ui/actions?format=csv", "Sec-Fetch-Site: cross-site\r\n", "").is(403);
    assert_eq!(home.size(), size);
    scoped.post("/ui/export", "", "format=csv&run=r").is(200).says("echo shown").omits("unseen");
    assert_eq!(home.size(), size + 1);

    // A list that is saved without an archive has its manifest in a header.
    home.save("trust", "trust");
    let ui = home.start("ui --no-open");
    for mut browser in [scoped, Browser::on_local(&ui)] {
        let size = home.size();
        let saved = browser.get("/ui/actions?format=csv").is(200);
        assert_eq!(home.size(), size + 1);
        home.write("saved", &saved.body);
        home.write("saved.manifest", BASE64.decode(saved.header("deedbook-manifest")).unwrap());
        home.ok("verify --export saved --trust trust");
    }
}

#[test]
fn ui_needs_its_link_and_follows_the_folder() {
    let home = Home::with_keys(&["executor"]);
    let ui = home.start("ui");
    Browser::at(&ui).get("/ui/").is(401).says("deedbook ui");
    Browser::at(&ui).get("/ui/sign-in?code=guess").is(401);
    let mut browser = Browser::on_local(&ui);
    browser.get("/ui/actions").is(200).says("No action is recorded yet");
    home.record("executor", [line("x", json!({"kind": "command", "script": "make it"}))]).exits(0);
    browser.get("/ui/actions").is(200).says("make it");
    browser.get("/v1/actions").is(404);
    let port = browser.address.rsplit(':').next().unwrap();
    home.run(&format!("ui --port {port}")).exits(3).says("--port");
    ui.stop();
    home.run("ui --dir absent").exits(2).says("no ledger");
    home.run("ui --server http://127.0.0.1:1").exits(2).says("in a browser");
}
