use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::{
    assert_has,
    cast::{column, fields},
    home::Home,
    outside_data,
    world::line,
};

const HOSTILE: &str = "=1+1\nESC\u{1b}[2J\u{202e}<script>`` [x](y)";

fn say(home: &Home, key: &str, id: &str, text: &str) {
    home.record(key, [line(id, fields(text))]).exits(0);
}

#[test]
fn a_policy_is_checked_by_line_and_reads_alike_however_it_was_saved() {
    let home = Home::with_keys(&[]);
    for (text, place) in [
        ("[[rule]]\n\nrequire_aprovals = 1", "line 3: unknown field `require_aprovals`"),
        ("[[rule]]\n[rule.promotion]\nmax_failure_rate = nan", "line 3: a failure rate"),
        ("[[rule]]\n[rule.promotion]\nmax_failure_rate = '5%'", "line 3"),
        ("[[rule]]\nfinish_within = 'soon'", "line 2: `soon` is not a span"),
        ("[[rule]]\nclass = '[a'", "line 2"),
        (
            "\n[[rule]]\nstart_level = 'autonomous'\nceiling = 'advise'",
            "line 2: `start_level` is above",
        ),
        ("[[rule]\n", "line 1"),
        ("\n", "the file is empty"),
    ] {
        home.write("p.toml", text);
        ["check", "set"]
            .into_iter()
            .for_each(|verb| drop(home.run(&format!("policy {verb} p.toml")).exits(2).says(place)));
    }
    home.ok("policy show").says("No policy is set");
    let text = "[[rule]]\n\tclass = \"*\" # ü\n[[rule]]\nclass = \"deploy\"\n";
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in
        [saved.clone().into_bytes(), saved.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        home.write("p.toml", bytes);
        home.ok("policy set p.toml").says("line 3: this rule never applies");
        assert_eq!(home.ok("policy show").out, text);
    }
    home.write("p.toml", "#".repeat(300_000));
    home.run("policy check p.toml").exits(2).says("limit");
}

#[test]
fn an_approver_sees_the_plan_and_signs_only_that() {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    say(
        &home,
        "agent",
        "x",
        r#"plan {"steps": [{"argv": ["deploy", "a b"], "cwd": "/srv", "digests": {"run.sh": "abc"}}]}"#,
    );
    let shown = home.rows("pending")[0]["plan"].clone();
    home.run("approve x --key approver")
        .exits(2)
        .says(r#"["deploy","a b"]"#)
        .says("run.sh: abc")
        .says(&format!("--yes --plan {shown}"));
    for verb in ["approve", "deny"] {
        home.run(&format!("{verb} x --key approver --yes")).exits(2).says("--plan");
    }
    home.decide("approve", "x", "--key executor").exits(2).says("wrong role");
    say(&home, "agent", "x", "plan");
    home.run(&format!("approve x --key approver --yes --plan {shown}"))
        .exits(2)
        .says("the latest plan is");
    let shown = home.rows("pending")[0]["plan"].clone();
    // The same plan, sent again, is still the one that was shown.
    say(&home, "agent", "x", "plan");
    home.ok(&format!("approve x --key approver --yes --plan {shown} --expires 1h --reason fine"));
    home.ok("pending").says("Nothing waits");
    say(&home, "executor", "x", "command");
    assert_eq!(home.rows("why x")[0]["approvals"][0]["cited"], true);
    home.ok("findings").says("No findings");
    home.decide("approve", "x", "--key approver").exits(0).says("no second run");
    home.run(&format!("approve x --key approver --yes --plan {shown}")).exits(2);

    say(&home, "agent", "y", "plan");
    home.decide("deny", "y", "--key approver").exits(0);
    say(&home, "executor", "y", "command");
    assert_eq!(
        column(&home.rows("findings --severity critical"), "code"),
        json!(["ran-after-denial"])
    );
    say(&home, "executor", "z", "command");
    home.run("approve z --key approver").exits(2).says("has no proposal");
}

#[test]
fn freezes_and_incidents_are_listed_until_they_end() {
    let home = Home::with_keys(&["executor", "monitor"]);
    home.ok("freeze --environment prod --reason launch");
    say(&home, "executor", "x", "command");
    home.ok("freezes").says("launch");
    home.run("unfreeze").exits(2).says("no freeze has");
    home.ok("unfreeze --environment prod");
    home.ok("freezes").says("Nothing is frozen");

    home.ok("incident open x --id i1 --reason 'orders is gone' --key monitor");
    home.ok("incident open --run r --id i1 --severity critical");
    home.run("incident open nothing").exits(2);
    home.run("incident close i1").exits(2).says("stays open");
    home.ok("incident close i1 --key monitor --reason restored");
    let incident = home.rows("incident list").remove(0);
    assert_eq!(
        json!([incident["open"], incident["severity"], incident["resolution"]]),
        json!([false, "critical", "restored"])
    );

    let report = home
        .ok("report --incident i1")
        .says("`orders is gone`")
        .says("**frozen** (critical) in `x`")
        .says("(records 3, 4)")
        .out;
    home.write("cited", report.split("```text\n").nth(1).unwrap().trim_end_matches("```\n"));
    assert_eq!(home.rows("verify --checkpoint cited")[0]["anchored"], true);
    home.run("report --run nothing").exits(2).says("no run is known");
}

#[test]
fn hostile_text_stays_text_in_every_review() {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    let named = json!([{"uri": format!("/{HOSTILE}"), "verb": "update"}]);
    let lines = |id| {
        [
            line("", json!({"kind": "run", "goal": HOSTILE})),
            line(
                id,
                json!({"kind": "proposal", "rationale": HOSTILE, "steps": [{"script": HOSTILE}], "resources": named}),
            ),
        ]
    };
    home.record("agent", [lines("x"), lines("waits")].concat()).exits(0);
    let mut shown = vec![home.decide("approve", "x", "--key approver").exits(0)];
    let ran = json!({"kind": "command", "argv": [HOSTILE], "snapshot": HOSTILE});
    let result =
        json!({"kind": "result", "status": "succeeded", "output": HOSTILE, "resources": named});
    home.record("executor", [line("x", ran), line("x", result)]).exits(0);
    let questions = [
        "findings",
        "why x",
        "timeline r",
        "search script",
        "tail",
        "impact x",
        "pending",
        "report --run r",
    ];
    shown.extend(questions.map(|question| home.ok(question)));
    for text in shown.iter().map(|ran| format!("{}{}", ran.out, ran.err)) {
        assert_has(&text, "[2J\\u{202e}<script>");
        assert!(!text.contains(['\u{1b}', '\u{202e}']) && !text.contains("\nESC"), "{text}");
    }
    assert_has(&shown[8].out, "``` =1+1\\nESC\\u{1b}[2J\\u{202e}<script>`` [x](y) ```");
}

#[test]
fn tail_follows_with_or_without_a_server() {
    for has_server in [false, true] {
        let home = Home::with_keys(&["executor"]);
        let server = has_server.then(|| home.serve(""));
        let remote =
            server.as_ref().map(|it| format!("--server {} --token {}", it.url, home.token("t")));
        say(&home, "executor", "old", "command");
        let mut tail = home
            .command(&format!("tail --follow --json --agent a {}", remote.unwrap_or_default()))
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines();
        let mut next = || {
            serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["action"]
                .clone()
        };
        let mut seen = vec![next()];
        for id in ["new", "newer"] {
            say(&home, "executor", id, "command");
            seen.push(next());
        }
        tail.kill().and_then(|()| tail.wait()).unwrap();
        assert_eq!(seen, ["old", "new", "newer"]);
    }
}

#[test]
fn every_documented_route_answers_within_the_tokens_scope() {
    let home = Home::with_keys(&["agent"]);
    let lines = ["a", "hidden"].map(|agent| {
        ["run", "plan", r#"command {"argv": ["rm", "/x"]}"#].map(|text| {
            let mut line = line(if text == "run" { "" } else { "x" }, fields(text));
            line["agent"] = agent.into();
            line
        })
    });
    home.record("agent", lines.concat()).exits(0);
    home.ok("freeze --agent hidden");
    home.ok("incident open hidden/r/x");
    let (server, all, scoped) = (home.serve(""), home.token("all"), home.token("one --agent a"));
    let document = server.json("/v1/openapi.json", "");
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() >= 28);
    let is_question = |path: &&String| {
        let get = &paths[*path]["get"];
        path.starts_with("/v1/") && get.is_object() && get["security"] != json!([])
    };
    for path in paths.keys().filter(is_question).filter(|path| !path.contains("export")) {
        let parameters = match &path[4..] {
            "why" | "plan" | "impact" | "diff" => "ref=a/r/x",
            "who" => "resource=/",
            "search" => "text=rm",
            "report" => "run=r",
            "gate/check" => "agent=a",
            "prove" => "from=1",
            _ => "",
        };
        let url = format!("{path}?{parameters}");
        assert_eq!([server.get(&url, "").0, server.get(&url, &all).0], [401, 200], "{url}");
        let (status, body) = server.get(&url, &scoped);
        assert!([200, 403].contains(&status) && !body.contains("hidden"), "{url}: {body}");
    }
    assert_eq!(server.get("/v1/gate/check?agent=hidden", &scoped).0, 403);
    assert_eq!(server.get("/v1/findings?code=nonsense", &all).0, 400);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Home::empty().ok(&format!("completions {shell}")).says("findings");
    }
}

#[test]
fn real_transcripts_do_not_drown_the_reader() {
    let Some(traces) = outside_data("traces") else { return };
    let home = Home::empty();
    home.run(&format!("import {}", traces.display()));
    let (actions, findings) = (home.rows("actions").len(), home.rows("findings"));
    assert!(actions > 100 && findings.len() * 50 <= actions, "{actions} actions: {findings:#?}");
}

#[test]
fn a_plan_that_never_ran_is_planned_in_both_tables() {
    let home = Home::with_keys(&["agent"]);
    say(&home, "agent", "x", r#"plan {"resources": [{"uri": "/a", "verb": "delete"}]}"#);
    home.ok("who /a").says("planned");
    home.ok("touched").says("planned");
}

#[test]
fn an_id_in_a_reports_notes_stays_in_a_code_span() {
    let home = Home::with_keys(&["agent", "executor"]);
    say(&home, "agent", "x", r#"plan {"class": "`<img>`"}"#);
    say(&home, "executor", "x", r#"command {"argv": ["wipe"]}"#);
    let report = home.ok("report --run r").out;
    let note = report.lines().find(|line| line.contains("<img>")).unwrap();
    assert!(note.starts_with("- ``` ") && note.ends_with(" ```"), "{note}");
}
