//! What each command prints with `--json` about the pinned ledger, and its exit status.

use serde_json::{Value, json};

use super::{copy, interfaces::leaf_commands, snapshot::assert_pinned};
use crate::support::{home::Home, world::line};

/// Their values are pinned.
const QUESTIONS: &str = "\
agents
runs
machines
actions
touched
who /srv/shop/config
why migrate-1.7
why read-1
findings
timeline release-1.7
search orders_old
tail
impact migrate-1.7
impact --source https://tracker.example/881
diff --run release-1.7
report --incident inc-88
pending
incident list
key list
token list
policy show
policy history
policy check policy.toml
freezes
gate status
gate check --agent deployer --class deploy --environment prod
gate history
gate replay
erasures
hold list
retention show
checkpoint
trust
prove 20
prove --from early.checkpoint
verify --trust ledger.trust --checkpoint last.checkpoint
verify --bundle all.bundle --trust ledger.trust
verify --export changes.csv --trust ledger.trust
verify --proof record.tlog-proof --trust ledger.trust
verify --proof growth.proof --trust ledger.trust --checkpoint early.checkpoint";

/// These run in turn on one copy. They make new keys and times, so only their types are pinned.
const CHANGES: &str = "\
init
backup copied
repair --from copied
restore copied --dir restored --yes
reconcile --dir restored --yes
restore copied --dir moved --nothing-lost --yes
key new ci --role executor --out ci.key
key rotate ci --out rotated.key
key revoke ci
key compromise monitor --from 0
token new reviewer
token revoke reviewer
record --key throwaway-executor.key input.jsonl
import session.jsonl
exec --propose -- /bin/true
exec -- /bin/true
deliver
hook install claude-code --settings settings.json
hook status claude-code --settings settings.json
hook uninstall claude-code --settings settings.json
approve deploy-1.8 --key throwaway-approver.key --yes --plan 37
deny deploy-1.8 --key throwaway-approver.key --yes --plan 37
incident open deploy-1.6 --id inc-89
incident close inc-89
policy set policy.toml
freeze --environment dev
unfreeze --environment dev
gate demote --agent deployer --class deploy --environment prod --yes
gate promote --agent deployer --class deploy --environment prod --override --reason trial --yes
hold place case-19 --run r
hold release case-19
erase --run release-1.8 --dry-run
erase --run release-1.8 --reason asked --yes
retention set --maximum-days 36500
retention apply --yes
export --format bundle --out new.bundle
succession rotation --yes
demo";

/// A no, bad usage, and a ledger that cannot sign, as a backup cannot.
const FAILURES: &str = "\
verify --dir other --checkpoint last.checkpoint
gate promote --agent deployer --class deploy --environment prod --yes
why nothing
actions --dir nowhere
actions --no-such-flag
record --key throwaway-monitor.key input.jsonl
succession rotation
freeze --dir halted
exec -- /bin/false
exec --check /bin/false -- /bin/true
exec --no-such-flag -- /bin/true
hook claude-code --no-such-flag";

const WITHOUT_JSON: [(&str, &str); 12] = [
    ("completions", "it prints a script"),
    ("hook claude-code", "it prints nothing"),
    ("hook codex", "it prints nothing"),
    ("hook gemini", "it prints nothing"),
    ("hook hermes", "it prints nothing"),
    ("hook opencode", "it prints nothing"),
    ("mcp-proxy", "it passes its server's output on"),
    ("migrate", "it needs a cluster"),
    ("policy starter", "it prints a policy"),
    ("serve", "it prints its address"),
    ("ui", "it prints its address"),
    ("witness", "it prints its address or its key"),
];

/// Fields that hold the time of asking, or sentences for people, which may be reworded.
const UNSTEADY: [&str; 9] = [
    "as_of",
    "detail",
    "explanation",
    "markdown",
    "meaning",
    "message",
    "notes",
    "summary",
    "warnings",
];

pub fn succeeding() -> impl Iterator<Item = &'static str> {
    QUESTIONS.lines().chain(CHANGES.lines())
}

/// A copy of the pinned files, with the input that the cases name.
pub fn prepared() -> Home {
    let home = copy();
    home.write(
        "input.jsonl",
        line("new", json!({"kind": "result", "status": "succeeded"})).to_string(),
    );
    home
}

fn type_of(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => "<boolean>".into(),
        Value::Number(number) if number.is_f64() => "<number>".into(),
        Value::Number(_) => "<integer>".into(),
        Value::String(_) => "<string>".into(),
        Value::Array(items) => items.iter().take(1).map(type_of).collect(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (key, type_of(it))).collect(),
    }
}

fn steady(value: &Value) -> Value {
    let field = |(key, value): (&String, _)| {
        (key.clone(), if UNSTEADY.contains(&&key[..]) { type_of(value) } else { steady(value) })
    };
    match value {
        // A clock from before the ledger was made sees its demotion still cooling down.
        Value::Array(items) => {
            items.iter().filter(|it| it["code"] != "cooldown").map(steady).collect()
        }
        Value::Object(fields) => fields.iter().map(field).collect(),
        _ => value.clone(),
    }
}

fn outcomes(home: &Home, cases: &str, keep: fn(&Value) -> Value) -> Value {
    let outcome = |case: &str| {
        let ran = home.run(&format!("--json {case}"));
        let may_miss_erased = ran.code == 3 && ran.err.contains("erased");
        assert!(cases == FAILURES || ran.code < 2 || may_miss_erased, "{case}: {ran:?}");
        (case.to_owned(), json!({"exit": ran.code, "rows": keep(&ran.rows().into())}))
    };
    cases.lines().map(outcome).collect()
}

#[test]
fn questions() {
    assert_pinned("questions", &outcomes(&prepared(), QUESTIONS, steady));
}

#[test]
fn changes() {
    assert_pinned("changes", &outcomes(&prepared(), CHANGES, type_of));
}

#[test]
fn failures() {
    let home = prepared();
    home.ok("init --dir other");
    home.ok("backup halted");
    assert_pinned("failures", &outcomes(&home, FAILURES, type_of));
}

#[test]
fn exported_rows() {
    let home = prepared();
    let export = |format: &str| {
        home.ok(&format!("export --format {format} --run release-1.7 --out rows --force"));
        std::fs::read_to_string(home.path("rows")).unwrap()
    };
    let lines = |text: String| -> Value {
        text.lines().map(|line| type_of(&serde_json::from_str(line).unwrap())).collect()
    };
    let csv = export("csv");
    let columns = csv.lines().next().unwrap().trim_start_matches('\u{feff}').split(',');
    let columns: Value = columns.zip(1..).collect();
    let all =
        json!({"csv": columns, "jsonl": lines(export("jsonl")), "ocsf": lines(export("ocsf"))});
    assert_pinned("exports", &all);
}

#[test]
fn every_command_has_a_case() {
    for command in leaf_commands() {
        let has_case =
            succeeding().any(|case| format!("{case} ").starts_with(&format!("{command} ")));
        let is_listed = WITHOUT_JSON.iter().any(|(listed, _)| *listed == command);
        assert!(has_case != is_listed, "add `{command}` to one list in {}", file!());
    }
}
