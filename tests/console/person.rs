//! A token for one person's runs, on every route, page and export.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Browser;
use crate::support::{assert_has, home::Home, world::line};

/// One run with all that a question could show of it. Each of its texts and ids holds `mark`.
fn run(person: &str, mark: &str) -> Vec<Value> {
    let run = format!("run-{mark}");
    let resources = json!([{"uri": format!("/srv/{mark}"), "verb": "delete"}]);
    let of_action = |mut fields: Value| {
        fields["run"] = run.as_str().into();
        line(&format!("act-{mark}"), fields)
    };
    vec![
        json!({"kind": "run", "agent": "a", "run": run, "goal": mark, "on_behalf_of": person,
            "labels": {"machine": format!("on-{mark}")}}),
        of_action(
            json!({"kind": "proposal", "rationale": mark, "steps": [{"argv": ["rm", mark]}]}),
        ),
        of_action(json!({"kind": "command", "argv": ["rm", mark], "credential": "shared"})),
        of_action(
            json!({"kind": "result", "status": "failed", "output": mark, "resources": resources}),
        ),
    ]
}

#[test]
fn it_shows_that_person_s_runs_and_nothing_of_any_other() {
    let home = Home::with_keys(&["executor", "agent"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\nrequire_approvals = 1");
    home.ok("policy set policy.toml");
    home.record(
        "executor",
        [run("Ada", "own"), run("Bo", "private"), run("", "private2")].concat(),
    )
    .exits(0);
    // Another party names her later, in a run that names nobody.
    home.record("agent", [run("Ada", "private2").remove(0)]).exits(0);
    home.ok("incident open act-own act-private --id both");
    home.ok("gate demote --agent a --class deploy --environment prod --yes");
    let token = home.token("hers --person ada");
    let server = home.serve("");

    let routes = server.json("/v1/openapi.json", &token)["paths"].as_object().unwrap().clone();
    let mut shown = 0;
    for route in routes.keys().filter(|route| !route.contains('{')) {
        for parameters in [
            "",
            "agent=a&class=deploy&environment=prod",
            "resource=/srv",
            "text=rm",
            "ref=act-",
            "ref=act-p",
            "run=run-p",
            "person=Bo",
            "incident=both",
            "source=/srv",
            "index=5",
            "format=csv",
            "format=jsonl",
            "format=ocsf",
            "format=html",
            "format=bundle",
        ] {
            let (_, body) = server.get(&format!("{route}?{parameters}"), &token);
            assert!(!body.contains("private"), "{route}?{parameters}: {body}");
            shown += usize::from(body.contains("act-own"));
        }
    }
    assert!(shown > 20, "{shown}");
    for route in ["/v1/gate/status", "/v1/keys", "/v1/export?format=bundle", "/tile/0/000.p/1"] {
        assert_eq!(server.get(route, &token).0, 403, "{route}");
    }
    let remote = format!("--server {} --token {token}", server.url);
    for format in ["csv", "jsonl", "ocsf", "html"] {
        home.ok(&format!("export --format {format} --out {format} {remote}"));
        assert_has(std::fs::read_to_string(home.path(format)).unwrap(), "act-own");
    }

    let mut browser = Browser::signed_in(&server, &token);
    browser.get("/ui/runs").says("Ada · on-own");
    let mut unseen = vec!["/ui/".to_owned()];
    let mut seen = BTreeSet::new();
    while let Some(page) = unseen.pop() {
        if page.starts_with("/ui/") && seen.len() < 80 && seen.insert(page.clone()) {
            let reply = browser.get(&page).omits("private");
            unseen.splice(0..0, reply.links("href").into_iter().filter(|it| !it.contains("since")));
        }
    }
    assert!(seen.iter().any(|page| page.contains("act-own")), "{seen:?}");

    let (secret, _) = token.split_once('.').unwrap();
    for forged in [secret.to_owned(), format!("{secret}.{}", hex::encode("Bo"))] {
        assert_eq!(server.get("/v1/runs", &forged).0, 401);
    }
    assert_eq!(home.rows("token list")[0]["one_person"], true);
}
