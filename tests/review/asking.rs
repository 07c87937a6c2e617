//! Prefixes of ids, short ids in tables, and the order of rows.

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::{Value, json};

use crate::support::{home::Home, world::line};

const RUN: &str = "3f2a9c1e-77b0-4d55-9a41-0c6de1b2f380";
const CALL: &str = "toolu_01Hq7TzR4mWx9bKc2LpVd8Ne";

fn command(run: &str, action: &str) -> Value {
    line(action, json!({"kind": "command", "run": run, "argv": ["rm", "/srv/x"]}))
}

#[test]
fn any_unambiguous_prefix_stands_for_an_id_and_tables_show_such_a_one() {
    let home = Home::with_keys(&["executor"]);
    let subagent = format!("{RUN}.a41");
    let start = json!({"kind": "run", "agent": "a", "run": subagent, "parent_run": RUN});
    let twin = CALL.replace("8Ne", "9Xy");
    let calls = [(RUN, CALL), (&subagent, &twin), ("r1", "d"), ("r10", "d2")];
    home.record("executor", calls.map(|(run, id)| command(run, id)).into_iter().chain([start]))
        .exits(0);
    let action = |words: &str| home.rows(words)[0]["action"].clone();

    assert_eq!(action(&format!("why {}", &CALL[..28])), CALL);
    assert_eq!(action("why a/3f2a.a/toolu"), twin);
    assert_eq!(action("why toolu --run 3f"), CALL);
    assert_eq!(action("actions --run 3f2a.a4"), twin);
    assert_eq!(action("why d"), "d");
    assert_eq!(home.rows("actions --run r1").len(), 1);
    home.run("why toolu").exits(2).says(CALL).says(&twin);
    home.run("actions --run r").exits(2).says("r1, r10");
    home.ok("timeline 3f2a").says("is taken for the run");
    assert!(home.rows("actions --run 3f2a --exact").is_empty());

    assert_eq!(home.rows("export --format csv --run 3f2a --out run.csv")[0]["rows"], 1);

    let table = home.ok("actions").says("run 3f2a9c1e-77b0\n").says("run 3f2a9c1e-77b0.a41\n").out;
    assert!(!table.contains(CALL) && !table.contains(RUN), "{table}");
    let shown = table.split_whitespace().filter(|word| word.starts_with("toolu"));
    assert_eq!(Vec::from_iter(shown.map(|id| action(&format!("why {id}")))), [CALL, &twin]);

    let (random, named) = (format!("exec-{RUN}"), "release-2026-01-05-hotfix");
    home.record("executor", [command("other", &random), command("other", named)]).exits(0);
    home.ok("actions --run other").says("exec-3f2a9c1e-77b0 ").says(named);

    // A new id is never taken for the start of an old one.
    home.ok("exec --key executor --agent a --run r10 --action d -- /bin/true");
    assert_eq!(home.rows("actions --run r10").len(), 2);
}

#[test]
fn rows_are_in_the_order_of_time_whatever_the_order_of_arrival_and_the_size_of_a_page() {
    const ACTIONS: i64 = 700;
    let at = |second: i64| jiff::Timestamp::from_second(1_700_000_000 + second).unwrap();
    let mut lines = Vec::new();
    for number in 0..ACTIONS {
        let run = format!("r{}", number / 100);
        let steps = json!([{"argv": ["true"]}]);
        for (mut record, second) in [
            (line("", json!({"kind": "proposal", "steps": steps})), number - number % 50),
            (command("", ""), number),
            (line("", json!({"kind": "validation", "name": "t", "result": "pass"})), number + 70),
        ] {
            record["run"] = run.as_str().into();
            record["action"] = number.to_string().into();
            record["time"] = at(second).to_string().into();
            lines.push(record);
        }
    }
    lines.shuffle(&mut StdRng::seed_from_u64(19));
    let home = Home::with_keys(&["executor"]);
    home.record("executor", lines).exits(0);

    let wanted = Vec::from_iter((0..ACTIONS).map(|number| json!(number.to_string())));
    let field = |rows: &[Value], name: &str| Vec::from_iter(rows.iter().map(|it| it[name].clone()));
    for question in ["actions", "who /srv", "timeline", "search /srv/x"] {
        assert_eq!(field(&home.rows(question), "action"), wanted, "{question}");
    }
    let refs = home.rows("touched /srv/x")[0]["refs"].as_array().unwrap().clone();
    let fifties = refs
        .iter()
        .map(|it| it.as_str().unwrap().rsplit('/').next().unwrap().parse::<i64>().unwrap() / 50);
    assert!(fifties.is_sorted() && refs.len() == wanted.len());
    assert_eq!(field(&home.rows("runs"), "run"), ["r0", "r1", "r2", "r3", "r4", "r5", "r6"]);

    let token = home.token("reader");
    let server = home.serve("");
    let mut rows = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(after) = cursor {
        let page = server.json(&format!("/v1/actions?limit=97{after}"), &token);
        rows.extend(page["rows"].as_array().unwrap().iter().cloned());
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    assert_eq!(field(&rows, "action"), wanted);
}

#[test]
fn why_leaves_out_the_parts_that_its_source_can_never_have() {
    let home = Home::with_keys(&["executor"]);
    home.ok(&format!("import {}/examples/session.jsonl", env!("CARGO_MANIFEST_DIR")));
    let imported = home.rows("actions")[0]["ref"].as_str().unwrap().to_owned();
    let story = home.ok(&format!("why {imported}")).out;
    for part in ["Checks", "Health", "confidence", "owner"] {
        assert!(!story.contains(part), "{story}");
    }
    home.record("executor", [command("r", "d")]).exits(0);
    home.ok("why d").says("Checks    not recorded").says("Health    not recorded");
}
