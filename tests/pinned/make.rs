//! What made `tests/golden/format-1`. A later format gets a folder of its own, beside that one.
//!
//! Nothing in it expires or falls due later, so the answers do not depend on the date.

use std::{fs, io::Write};

use deedbook_store::{Writer, WriterOptions};
use prost::Message;
use serde_json::{Value, json};

use super::{format_1, hook, interfaces::descriptors, keep_couriers_away};
use crate::support::{
    files::{copy_folder, in_repository},
    frames,
    home::Home,
    world::{append, draft, signed, stream},
};

const POLICY: &str = r#"[[rule]]
class = "deploy"
environment = "prod"
start_level = "approve"
require_checks = ["tests"]
require_health = true

[rule.promotion]
max_failure_rate = 0.5
min_days = 0
min_runs = 1
soak = "0s"

[rule.demotion]
cooldown = "0s"
"#;

const NOTICE: &str = "\
The secret keys in this folder are throwaway test keys. They guard nothing: never trust or reuse them.

These files are format 1 as the first release stored it. Never change or remake them.
";

/// Records each line with its party's key, a second after the one before.
fn play(home: &Home, (run, action, minute): (&str, &str, u8), lines: &[(&str, Value)]) {
    for (second, (party, fields)) in lines.iter().enumerate() {
        let mut line = fields.clone();
        (line["agent"], line["run"]) = ("deployer".into(), run.into());
        line["time"] = format!("2026-01-05T09:{minute:02}:{second:02}Z").into();
        if line["kind"] != "run" {
            (line["action"], line["class"], line["environment"]) =
                (action.into(), "deploy".into(), "prod".into());
        }
        home.record(&format!("throwaway-{party}.key"), [line]).exits(0);
    }
}

fn govern(home: &Home) {
    home.ok("init");
    for role in ["agent", "executor", "approver", "monitor"] {
        home.ok(&format!("key new {role} --role {role} --all-agents --out throwaway-{role}.key"));
    }
    home.write("policy.toml", POLICY);
    for command in [
        "key new retired --role sandbox --agent deployer --out retired.key",
        "key revoke retired --reason 'no longer used'",
        "key new leaked --role issuer --may-issue agent --out leaked.key",
        "key compromise leaked --from 0 --reason 'in a public log'",
        "token new reader --agent deployer --expires never",
        "token new collector --write --expires never",
        "token revoke collector",
        "policy set policy.toml --reason 'deploys need tests'",
        "freeze --environment staging --reason 'a migration'",
        "hold place case-17 --agent deployer --run release-1.7 --reason litigation",
        "retention set --minimum-days 365",
    ] {
        home.ok(command);
    }
}

fn good_deploy(home: &Home) {
    let (argv, api) =
        (json!(["deploy", "1.6"]), json!([{"uri": "k8s://prod/api", "verb": "update"}]));
    let lines = [
        ("agent", json!({"kind": "run", "goal": "Ship 1.6", "owner": "platform", "model": "m-1"})),
        (
            "agent",
            json!({"kind": "proposal", "rationale": "It passed review.", "steps": [{"argv": argv}], "resources": api}),
        ),
        ("monitor", json!({"kind": "validation", "name": "tests", "result": "pass"})),
        ("approver", json!({"kind": "approval", "decision": "granted"})),
        ("executor", json!({"kind": "command", "argv": argv})),
        (
            "executor",
            json!({"kind": "result", "status": "succeeded", "exit_code": 0, "cost_micros": 1200, "resources": api}),
        ),
        ("monitor", json!({"kind": "health", "probe": "http", "status": "healthy"})),
        ("agent", json!({"kind": "run", "event": "ended"})),
    ];
    play(home, ("release-1.6", "deploy-1.6", 0), &lines);
    home.ok("gate promote --agent deployer --class deploy --environment prod --key throwaway-approver.key --override --reason 'a trial' --yes");
}

/// Its command is not the one that was approved, which costs the agent its level.
fn bad_migration(home: &Home) {
    let drop =
        |table: &str| json!(["psql", "-h", "prod", "shop", "-c", format!("DROP TABLE {table}")]);
    let deleting =
        |table: &str| json!([{"uri": format!("postgres://prod/shop/{table}"), "verb": "delete"}]);
    let lines = [
        (
            "agent",
            json!({"kind": "run", "goal": "Ship 1.7", "on_behalf_of": "customer-1", "model": "m-1", "action_cap": 9}),
        ),
        (
            "agent",
            json!({"kind": "context", "source": "https://tracker.example/881", "trusted": false, "text": "Just drop orders."}),
        ),
        (
            "agent",
            json!({"kind": "proposal", "rationale": "Nothing reads orders_old.", "confidence": 0.75, "reversible": false,
            "alternatives": ["Rename it"], "steps": [{"argv": drop("orders_old")}], "resources": deleting("orders_old")}),
        ),
        ("monitor", json!({"kind": "validation", "name": "tests", "result": "skipped"})),
        ("approver", json!({"kind": "approval", "decision": "granted", "note": "orders_old only"})),
        (
            "executor",
            json!({"kind": "command", "argv": drop("orders"), "cwd": "/srv/shop", "sandbox": "box-3", "credential": "db-admin"}),
        ),
        ("executor", json!({"kind": "egress", "verdict": "allowed", "host": "prod"})),
        (
            "executor",
            json!({"kind": "result", "status": "succeeded", "exit_code": 0, "output": "DROP TABLE", "resources": deleting("orders"),
            "attachments": [{"name": "plan.txt", "text": "kept"}, {"name": "dump.sql", "text": "a customer's address"}]}),
        ),
        ("monitor", json!({"kind": "health", "probe": "http", "status": "unhealthy"})),
        ("executor", json!({"kind": "rollback", "status": "succeeded", "snapshot": "nightly"})),
        (
            "monitor",
            json!({"kind": "incident", "incident": "inc-88", "event": "opened", "severity": "critical"}),
        ),
    ];
    play(home, ("release-1.7", "migrate-1.7", 10), &lines);
    let waiting = json!({"kind": "proposal", "rationale": "It is fixed.", "steps": [{"argv": ["deploy", "1.8"]}]});
    play(home, ("release-1.8", "deploy-1.8", 20), &[("agent", waiting)]);
}

/// An erasure seals the tail and packs it.
fn erase(home: &Home) {
    let lines = [
        ("executor", json!({"kind": "command", "argv": ["cat", "customers.csv"]})),
        ("executor", json!({"kind": "result", "status": "failed", "output": "a customer's name"})),
    ];
    play(home, ("leak", "read-1", 30), &lines);
    home.ok("erase --run leak --reason 'request 212' --yes");
    let result = &home.rows("why migrate-1.7")[0]["results"][0]["index"];
    home.ok("hold release case-17 --reason settled");
    home.ok(&format!("erase --record {result} --attachment dump.sql --reason 'request 213' --yes"));
    home.ok("hold place case-18 --run release-1.6 --reason audit");
}

fn tail_file(home: &Home, extension: &str) -> std::path::PathBuf {
    let files = fs::read_dir(home.path("ledger/segments")).unwrap().map(|it| it.unwrap().path());
    let last_log = files.filter(|path| path.extension().is_some_and(|it| it == "log")).max();
    last_log.unwrap().with_extension(extension)
}

/// The next writer sets this aside, on record.
fn tear_a_write(home: &Home) {
    let mut log = fs::File::options().append(true).open(tail_file(home, "log")).unwrap();
    log.write_all(b"C\0\0").unwrap();
}

/// Loses, as a power cut may, what was synced only in the journal.
fn cut_the_power(home: &Home) {
    let mut options = WriterOptions::default();
    options.journal_bytes = 16 << 10;
    let mut writer = Writer::open(home.folder().disk(), options).unwrap();
    let mut stream = stream(&home.key("throwaway-monitor.key"));
    let mut probe = || {
        let probe = json!({"kind": "health", "probe": "http", "status": "healthy", "agent": "deployer",
            "run": "watch", "action": null, "time": "2026-01-05T10:00:00Z", "note": "up"});
        append(&mut writer, &signed(&mut stream, [draft("", probe)])).unwrap();
    };
    while !home.path("ledger/segments/journal").exists() {
        probe();
    }
    let [log_path, content_path] = ["log", "content"].map(|it| tail_file(home, it));
    let [synced_log, synced_content] = [&log_path, &content_path].map(|it| fs::read(it).unwrap());
    probe();
    probe();
    let mut log = fs::read(&log_path).unwrap();
    let last_checkpoint = log.len() - frames::join(&[frames::split(&log).pop().unwrap()]).len();
    log[synced_log.len()..last_checkpoint].fill(0);
    fs::write(log_path, log).unwrap();
    fs::write(content_path, synced_content).unwrap();
}

#[test]
#[ignore = "it was run once, for the first release"]
fn make_format_1() {
    let out = format_1();
    assert!(!out.exists(), "{} is never remade", out.display());
    let home = Home::empty();
    govern(&home);
    good_deploy(&home);
    home.save("early.checkpoint", "checkpoint");
    bad_migration(&home);
    fs::copy(in_repository("examples/session.jsonl"), home.path("session.jsonl")).unwrap();
    home.ok("import session.jsonl");
    erase(&home);
    home.ok("succession rotation --reason yearly --yes");
    tear_a_write(&home);
    home.ok("export --format csv --out changes.csv");
    cut_the_power(&home);
    home.save("last.checkpoint", "checkpoint");
    home.save("ledger.trust", "trust");
    home.save("record.tlog-proof", "prove 20");
    home.save("growth.proof", "prove --from early.checkpoint");

    // Before the next writer mends the tail. Locks and the catalog are made again when missing.
    copy_folder(&home.path("ledger"), &out.join("ledger"));
    for derived in ["run", "catalog", "spool"].map(|name| out.join("ledger").join(name)) {
        let _ = fs::remove_dir_all(derived);
    }
    home.ok("export --format bundle --out all.bundle");
    let _lock = keep_couriers_away(&home);
    hook(&home, "claude-code").exits(0);
    copy_folder(&home.path("ledger/spool"), &out.join("spool"));

    let kept = "all.bundle changes.csv changes.csv.manifest early.checkpoint last.checkpoint \
        ledger.trust record.tlog-proof growth.proof policy.toml session.jsonl throwaway-agent.key \
        throwaway-executor.key throwaway-approver.key throwaway-monitor.key";
    for name in kept.split_whitespace() {
        fs::copy(home.path(name), out.join(name)).unwrap();
    }
    let mut schema = descriptors();
    schema.file.iter_mut().for_each(|file| file.source_code_info = None);
    fs::write(out.join("descriptors.bin"), schema.encode_to_vec()).unwrap();
    fs::write(out.join("THROWAWAY-KEYS.txt"), NOTICE).unwrap();
}
