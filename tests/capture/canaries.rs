//! A secret in an argument, a URL, JSON or standard error reaches no disk and no answer.

use std::fs;

use deedbook::query::{Part, Snapshot};
use serde_json::json;

use super::{
    hooks::{asking, event, hook},
    lines,
    proxy::{Wire, answer, call, said},
    spooled,
};
use crate::support::{
    home::Home,
    world::{all_records, line},
};

/// Every secret holds this, and nothing else does.
const CANARY: &str = "C4nary";
/// Stands beside the secrets, to show that the search reaches where they would be.
const WITNESS: &str = "plain-witness";
const IN_ENVIRONMENT: &str = "env-C4nary-value";

/// One of each kind, in a text that a shell can quote.
fn secrets() -> String {
    let (token, key) = (["gh", "p_"].concat(), ["PRIVATE", "KEY-----"].join(" "));
    format!(
        "{WITNESS} {token}{CANARY}a1B2c3D4e5F6g7H8i9 postgres://app:{CANARY}@db/shop OURS-{CANARY}\n\
         DB_PASSWORD={CANARY}1 Authorization: Bearer {CANARY}2 {{\"api_key\": \"{CANARY}3\"}}\n\
         -----BEGIN {key}\nMIIEvQIBADANBgkq{CANARY}\n-----END {key}"
    )
}

fn home() -> Home {
    let home = Home::with_keys(&["executor", "importer"]);
    home.write(".config/deedbook/redact.toml", r"ours = 'OURS-\w+'");
    home
}

fn count(bytes: &[u8], word: &str) -> usize {
    memchr::memmem::find_iter(bytes, word).count()
}

/// Searches every file, each record as it is after decompressing, the answers and the exports.
#[track_caller]
fn assert_clean(home: &Home, witnesses: usize) {
    for action in home.rows("actions") {
        let story = home.ok(&format!("why '{}' --json", action["ref"].as_str().unwrap())).out;
        assert!(!story.contains(CANARY), "{story}");
    }
    let (history, mut stored) = (home.folder().history().unwrap(), Vec::new());
    for record in all_records(&history) {
        stored.extend(&record.encoded);
        for number in 0..record.header.commitments.len() {
            let Ok(Part::Salted(bytes)) = history.part(record.index, number) else { panic!() };
            stored.extend(bytes);
        }
    }
    assert_eq!(count(&stored, CANARY), 0, "{}", String::from_utf8_lossy(&stored));
    assert!(count(&stored, WITNESS) >= witnesses, "{}", count(&stored, WITNESS));
    for format in ["bundle", "csv", "jsonl", "ocsf", "html"] {
        home.ok(&format!("export --format {format} --out export.{format}"));
        let exported = fs::read(home.path(&format!("export.{format}"))).unwrap();
        // The formats that show only a summary may cut the witness off, and not the marker.
        assert!(count(&exported, WITNESS) + count(&exported, "[REDACTED:") > 0, "{format}");
    }
    assert_no_file_has_one(home);
}

#[track_caller]
fn assert_no_file_has_one(home: &Home) {
    for file in walkdir::WalkDir::new(home.path("")).into_iter().flatten() {
        if file.file_type().is_file() {
            assert_eq!(count(&fs::read(file.path()).unwrap_or_default(), CANARY), 0, "{file:?}");
        }
    }
}

#[track_caller]
fn assert_spool_is_clean(home: &Home) {
    let waiting = spooled(home).into_iter().flat_map(|path| fs::read(path).unwrap());
    assert!(count(&waiting.collect::<Vec<u8>>(), WITNESS) > 0);
    assert_no_file_has_one(home);
}

#[test]
fn exec_stores_none() {
    let (home, secrets) = (home(), format!("{} {IN_ENVIRONMENT}", secrets()));
    let _server = home.serve("");
    let print = format!("echo '{secrets}'; false");
    let mut exec = home.command("exec --watch . --credential ci");
    exec.args(["--run", &format!("OURS-{CANARY}"), "--check", &format!("echo '{secrets}'")]);
    for flag in ["--reason", "--sandbox", "--snapshot", "--credential-scope"] {
        exec.args([flag, &secrets]);
    }
    exec.args(["--health", &print, "--rollback", &print, "--", "sh", "-c"]);
    let script = r#"echo "$0"; echo "$0" >&2; echo "$MY_TOKEN"; touch "$MY_TOKEN""#;
    exec.args([script, &secrets, "--password", &format!("{CANARY}4")]);
    let output = exec.env("MY_TOKEN", IN_ENVIRONMENT).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{secrets}\n{IN_ENVIRONMENT}\n"));
    assert_clean(&home, 15);
}

#[test]
fn hooks_store_none() {
    let (home, secrets) = (home(), secrets());
    let lock = home.folder().try_writer_lock().unwrap();
    home.write("s.jsonl", lines(&asking(&secrets, &secrets, "t1")));
    let input = json!({"command": secrets, "password": CANARY});
    for (host, name, more) in [
        ("claude-code", "PreToolUse", json!({"tool_input": input})),
        (
            "claude-code",
            "PostToolUse",
            json!({"tool_response": {"stdout": secrets, "stderr": secrets}}),
        ),
        ("claude-code", "PostToolUseFailure", json!({"error": secrets})),
        ("codex", "UserPromptSubmit", json!({"prompt": secrets})),
        ("codex", "PostToolUse", json!({"tool_input": input, "tool_response": secrets})),
        ("hermes", "post_tool_call", json!({"tool_input": input, "extra": {"result": secrets}})),
    ] {
        let id = if host == "claude-code" { "t1" } else { host };
        assert_eq!(hook(&home, host, &event(name, id, more)).exits(0).err, "");
    }
    fs::remove_file(home.path("s.jsonl")).unwrap();
    assert_spool_is_clean(&home);
    drop(lock);
    assert_clean(&home, 11);
}

#[test]
fn mcp_proxy_stores_none() {
    let (home, secrets) = (home(), secrets());
    let lock = home.folder().try_writer_lock().unwrap();
    let mut wire = Wire::start(&home, "--key executor");
    let arguments =
        json!({"text": secrets, "headers": {"Authorization": format!("Basic {CANARY}")}});
    let structured = json!({"structuredContent": {"secret": CANARY, "text": secrets}});
    wire.client(call(json!(1), &secrets, json!({"arguments": arguments})))
        .server(answer(json!(1), said(&secrets)))
        .client(call(json!(2), "b", json!({})))
        .server(answer(json!(2), structured))
        .client(call(json!(3), "c", json!({})))
        .server(json!({"id": 3, "error": {"code": 1, "message": secrets}}));
    assert_spool_is_clean(&home);
    drop(lock);
    assert!(!wire.end().contains(CANARY));
    home.ok(&format!("mcp-proxy -- true {WITNESS} --token {CANARY}5"));
    assert_clean(&home, 7);
}

#[test]
fn record_stores_none() {
    let (home, secrets) = (home(), secrets());
    let _server = home.serve("");
    let url = format!("https://app:{CANARY}@example.com/{WITNESS}?token={CANARY}6");
    let records = [
        json!({"kind": "run", "goal": secrets, "action": null}),
        json!({"kind": "context", "source": url, "text": secrets}),
        json!({"kind": "proposal", "rationale": secrets, "steps": [{"script": secrets}]}),
        json!({"kind": "command", "argv": ["curl", "-u", format!("me:{CANARY}"), url]}),
        json!({"kind": "egress", "verdict": "allowed", "url": url, "labels": {"token": CANARY}}),
        json!({"kind": "result", "status": "failed", "output": secrets, "note": secrets,
            "resources": [{"uri": url, "verb": "connect"}],
            "attachments": [{"name": "stderr", "text": secrets}]}),
    ];
    home.record("executor", records.map(|fields| line("d", fields))).exits(0);
    assert_clean(&home, 11);
}
