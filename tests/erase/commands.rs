//! The commands, as an operator runs them.

use deedbook::query::erasure::Selector;
use deedbook_store::Writer;
use prost::Message;
use serde_json::{Value, json};

use super::{NOWHERE, SECRET, in_home};
use crate::support::{
    eventually,
    home::Home,
    world::{append, draft, line, signed, stream},
};

/// Records 2 to 5 are of Ada's run `r`, 6 and 7 of its subagent, and 8 and 9 of another's run.
pub(super) fn recorded() -> Home {
    let home = Home::with_keys(&["executor"]);
    let attachments =
        json!([{"name": "a.txt", "text": "harmless"}, {"name": "dump.sql", "text": SECRET}]);
    let lines = [
        line("", json!({"kind": "run", "goal": "find my payslip", "on_behalf_of": "Ada Park"})),
        line("x", json!({"kind": "proposal", "steps": [{"argv": ["ls"]}]})),
        line("x", json!({"kind": "command", "argv": ["cat", format!("/home/{SECRET}")]})),
        line(
            "x",
            json!({"kind": "result", "status": "succeeded", "output": "done", "attachments": attachments}),
        ),
        line("", json!({"kind": "run", "run": "sub", "parent_run": "r", "goal": "look for it"})),
        line("s", json!({"kind": "command", "run": "sub", "argv": ["grep", "payslip"]})),
        line("", json!({"kind": "run", "run": "other", "on_behalf_of": "Ada Parker"})),
        line("y", json!({"kind": "command", "run": "other", "argv": ["make", "unrelated"]})),
    ];
    home.record("executor", lines).exits(0);
    home
}

fn codes(home: &Home) -> Vec<Value> {
    home.rows("findings").iter().map(|row| json!([row["code"], row["records"]])).collect()
}

#[test]
fn a_run_is_erased_with_and_without_a_server_and_answers_say_so() {
    for way in ["alone", "socket", "remote"] {
        let home = recorded();
        let token = home.token("reader");
        let server = (way != "alone").then(|| home.serve(""));
        let flags = server.as_ref().filter(|_| way == "remote").map_or(String::new(), |server| {
            format!("--server {} --token {token} --key ledger/keys/admin.key", server.url)
        });
        home.save("old.checkpoint", "checkpoint");
        home.save("ledger.trust", "trust");
        let (before, size, proof) = (codes(&home), home.size(), home.ok("prove 4").out);
        assert_eq!(before.len(), 1);

        home.ok(&format!("erase --run r --dry-run {flags}"))
            .says("6 parts of 4 records")
            .says("`sub`");
        home.run(&format!("erase --run r --reason x {flags}")).exits(2).says("--yes");
        home.run(&format!("erase --run r --yes {flags}")).exits(2).says("183 days");
        home.run(&format!("erase --run typo --reason x --yes {flags}")).exits(2).says("no run");
        assert_eq!(home.size(), size);
        home.ok(&format!("erase --run r --reason 'request 212' --yes {flags}")).says("backups");
        assert_eq!([in_home(&home, SECRET), in_home(&home, "my payslip")].concat(), NOWHERE);
        home.ok(&format!("erase --run r --reason again --yes {flags}")).says("Nothing");
        assert_eq!(home.size(), size + 1);

        assert_eq!(home.rows("verify --checkpoint old.checkpoint")[0]["anchored"], true);
        home.write("old.proof", proof);
        home.ok("verify --proof old.proof --trust ledger.trust");
        assert_eq!(codes(&home), before);
        let command = home.rows("why x")[0]["commands"][0].clone();
        assert_eq!(
            [&command["content"], &command["erased"][0]["reason"]],
            ["erased", "request 212"]
        );
        let erasure = home.rows("erasures").remove(0);
        assert_eq!(
            (&erasure["time"], &erasure["finished"]),
            (&command["erased"][0]["time"], &json!(true))
        );
        let screen = home.ok("why x").says("details, attachment 1, attachment 2 erased at 20").out;
        assert!(
            screen.contains("request 212") && !screen.contains("goal not recorded"),
            "{screen}"
        );
        home.ok("actions").says("request 212");
        home.ok("why y").says("make unrelated");
        if let Some(server) = &server {
            assert_eq!(server.json("/v1/why?ref=x", &token)["rows"][0]["commands"][0], command);
        }
        home.record("executor", [line("z", json!({"kind": "command", "argv": ["rm", "/later"]}))]);
        home.ok("why z").says("rm /later");
        drop(server);
        home.ok("backup copy");
    }
}

#[test]
fn a_text_reaches_no_record_no_output_and_no_log() {
    let home = recorded();
    let (token, limited) = (home.token("reader"), home.token("limited --agent a"));
    let server = home.serve("");
    let remote = format!("--server {} --key ledger/keys/admin.key", server.url);
    let erase = |flags: &str| {
        let saved: Vec<u8> =
            format!("\u{feff}{SECRET}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let ran = home.feed(&format!("erase --text-file - --yes {remote} {flags}"), &saved);
        assert!(!format!("{ran:?}").to_lowercase().contains(SECRET));
        ran
    };
    erase(&format!("--token {limited} --reason leak")).exits(2).says("not limited");
    erase(&format!("--token {token} --reason 'drop {}'", SECRET.to_uppercase()))
        .exits(2)
        .says("repeats");
    let done = erase(&format!("--token {token} --reason leak --json")).exits(0).rows().remove(0);
    assert_eq!((&done["indexes"], &done["parts"]), (&json!([4, 5]), &json!(2)));
    assert_eq!(server.http("POST", "/v1/erasures/plan", "", r#"{"selector": "expired"}"#).0, 401);
    let (status, body) =
        server.http("POST", "/v1/erasures/plan", &token, &json!({"selector": SECRET}).to_string());
    assert!(status == 400 && !String::from_utf8_lossy(&body).contains(SECRET));
    server.stop();
    assert_eq!(in_home(&home, SECRET), NOWHERE);
    assert_eq!(home.run("search harmless --json").exits(3).rows().len(), 1);
    home.feed("erase --text-file - --reason x --yes", b" \n").exits(2).says("at least 3");

    home.record(
        "executor",
        [line("z", json!({"kind": "context", "run": "of-bob", "text": "bob"}))],
    )
    .exits(0);
    let ran =
        home.run("erase --text bob --reason asked --yes").exits(3).says("STAYS").says("history");
    assert!(!ran.err.contains("bob"), "{ran:?}");
}

#[test]
fn a_person_a_record_and_an_attachment() {
    let home = recorded();
    home.run("erase --record 0 --reason x --yes").exits(2).says("governance");
    home.run("erase --record 99 --reason x --yes").exits(2).says("no record 99");
    home.run("erase --record 5 --attachment 3 --reason x --yes").exits(2).says("2 attachments");
    home.run("erase --run r --attachment 1 --reason x --yes").exits(2);
    home.run("erase --reason x --yes").exits(2);
    home.ok("erase --record 5 --attachment dump.sql --reason 'customer data' --yes");
    home.ok("why x").says("attachment 2 erased").says("done");
    home.ok("erase --record 4 --record 4 --reason path --yes").says("1 part of 1 record");
    assert_eq!(in_home(&home, SECRET), NOWHERE);

    home.run("erase --person 'Ada Park' --reason 'ada park asked' --yes").exits(2).says("repeats");
    let done = home.rows("erase --person 'ada park' --reason 'request 7' --yes").remove(0);
    assert_eq!(done["indexes"], json!([2, 3, 5, 6, 7]));
    assert_eq!(in_home(&home, "payslip"), NOWHERE);
    assert_eq!(home.run("search 'Ada Park' --json").rows().len(), 1, "Ada Parker stays");
    home.ok("erasures").says("person").says("2 runs");
    home.ok("verify");
}

#[test]
fn holds_and_retention() {
    let home = recorded();
    home.ok("hold place typo --run nope").says("covers no record");
    home.ok("hold place case-17 --run sub --reason litigation");
    home.ok("hold list").says("litigation");
    home.run("erase --person 'Ada Park' --reason x --yes").exits(2).says("`case-17`");
    let done = home.run("erase --person 'Ada Park' --reason x --yes --skip-held --json");
    assert_eq!(done.exits(3).says("STAYS in record 6, record 7").rows()[0]["held"], 2);
    home.ok("why s").says("grep payslip");

    assert_eq!(home.rows("retention show")[0]["minimum_days"], 183);
    home.run("retention apply --yes").exits(2).says("no maximum");
    home.run("retention set --maximum-days 30").exits(2).says("below the minimum");
    home.ok("retention set --maximum-days 365");
    home.ok("retention apply --yes").says("Nothing");
    home.ok("retention set --minimum-days 0 --maximum-days 0");
    home.ok("why y").says("make unrelated");
    assert_eq!(home.rows("retention apply --yes")[0]["indexes"], json!([8, 9]));
    home.ok("hold release case-17");
    home.run("hold release case-17").exits(2);
    assert_eq!(home.rows("retention apply --yes")[0]["indexes"], json!([6, 7]));
    home.ok("why s").says("past the maximum retention of 0 days");
    home.ok("verify");
}

#[test]
fn importing_again_brings_nothing_back() {
    let turn = |id: &str| {
        let call = json!([{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": format!("echo {SECRET}")}}]);
        let message = json!({"role": "assistant", "id": id, "content": call});
        format!(
            "{}\n",
            json!({"type": "assistant", "uuid": id, "parentUuid": null, "sessionId": "s", "timestamp": "2026-01-02T03:04:05Z", "message": message})
        )
    };
    for (selector, again) in
        [("--text-file -", turn("one")), ("--run s", turn("one") + &turn("two"))]
    {
        let home = Home::empty();
        let import = |text: &str| {
            home.write("t.jsonl", text);
            home.ok("import t.jsonl");
            home.write("t.jsonl", "");
        };
        import(&turn("one"));
        assert!(!in_home(&home, SECRET).is_empty());
        home.feed(&format!("erase {selector} --reason leak --yes"), SECRET.as_bytes()).exits(0);
        import(&again);
        assert_eq!(in_home(&home, SECRET), NOWHERE);
        assert_eq!(home.rows("actions").len(), again.lines().count());
        home.ok("verify");
    }
}

#[test]
fn the_spool_is_cleared_of_what_was_refused_or_cannot_be_sent() {
    let home = recorded();
    let refused = |name: &str, run: &str| {
        let command = draft("z", json!({"kind": "command", "run": run, "argv": [SECRET]}));
        let batch = signed(&mut stream(&home.key("executor")), [command]);
        home.write(&format!("ledger/spool/refused/{name}.batch"), batch.encode_to_vec());
    };
    refused("1-a", "r");
    refused("2-a", "evidence");
    home.write("ledger/spool/3-a.batch.tmp", SECRET);
    // Its key is missing, so this event waits.
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/work",
        "tool_name": "Bash", "tool_use_id": "t1", "tool_input": {"command": format!("echo {SECRET}")}});
    home.ok("key new importer --role importer --out importer");
    home.feed("hook claude-code --key moved", event.to_string().as_bytes()).exits(1);
    assert!(in_home(&home, SECRET).iter().any(|name| name.ends_with(".events")));

    home.ok("hold place case --run evidence");
    home.feed("erase --text-file - --reason leak --yes", SECRET.as_bytes())
        .exits(3)
        .says("2-a.batch");
    assert_eq!(in_home(&home, SECRET).len(), 2, "the held batch, and one that may be held");
    home.ok("hold release case");
    home.feed("erase --text-file - --reason leak --yes", SECRET.as_bytes()).exits(0);
    assert_eq!(in_home(&home, SECRET), NOWHERE);
    home.run("deliver --key importer");
    assert_eq!(home.rows("actions --run s")[0]["summary"], "echo __erased__");
}

#[test]
fn the_next_writer_finishes_what_a_crash_cut_short() {
    for way in ["erase --resume", "token new any", "serve"] {
        let home = recorded();
        let folder = home.folder();
        let selector = Selector::Run { agent: None, run: "r".into() };
        let plan =
            deedbook::client::Source::in_folder(&folder).unwrap().plan_erasure(&selector).unwrap();
        let drafts = deedbook::ops::erasure::drafts(&plan, "leak").unwrap();
        let batch = signed(&mut stream(&folder.admin_key().unwrap()), drafts);
        append(&mut Writer::open(folder.disk(), Default::default()).unwrap(), &batch).unwrap();
        home.ok("erasures").says("UNFINISHED");
        assert!(!in_home(&home, SECRET).is_empty());
        let _server = (way == "serve").then(|| home.serve(""));
        if way != "serve" {
            home.ok(way);
        }
        eventually("the erasure ends", || home.rows("erasures")[0]["finished"] == true);
        assert_eq!(in_home(&home, SECRET), NOWHERE);
    }
}

#[test]
fn a_text_is_erased_from_the_filters_of_exports_too() {
    let home = recorded();
    home.ok(&format!("export --format csv --resource /home/{SECRET} --out asked.csv"));
    ["asked.csv", "asked.csv.manifest"]
        .iter()
        .for_each(|it| std::fs::remove_file(home.path(it)).unwrap());
    home.ok("export --format csv --run other --out other.csv");
    let ran = home
        .ok(&format!("erase --text {SECRET} --reason leak --yes"))
        .says("manifest of the export");
    assert!(!ran.err.contains("STAYS") && !ran.out.contains("STAYS"), "{ran:?}");
    assert_eq!(in_home(&home, SECRET), NOWHERE);
    let exports = home.rows("tail").into_iter().filter(|row| row["kind"] == "export");
    assert_eq!(Vec::from_iter(exports.map(|row| row["content"].clone())), ["erased", "present"]);
    home.ok("verify");
    home.ok("export --format bundle --out all.bundle");
    home.write("ledger.trust", home.ok("trust").out);
    home.ok("verify --bundle all.bundle --trust ledger.trust");
}
