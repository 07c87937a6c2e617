//! What a restored ledger refuses until an admin has dealt with its loss, and what it takes back.

use serde_json::json;

use super::lose_the_ledger;
use crate::support::{
    cast::{column, fields},
    home::{Home, Ran},
    world::line,
};

const REMIT: &str = "--agent a --class deploy --environment prod";

/// A ledger with an approved action `x`, which is then backed up as `copy`.
fn backed_up() -> Home {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\n");
    home.ok("policy set policy.toml");
    let plan = fields(r#"plan {"steps": [{"argv": ["/bin/true"]}]}"#);
    home.record("agent", [line("x", plan)]).exits(0);
    home.decide("approve", "x", "--key approver").exits(0);
    let removal = json!({"kind": "command", "run": "p", "argv": ["rm", "/hr/diagnosis.pdf"]});
    home.record("executor", [line("y", removal)]).exits(0);
    home.ok("key new spare --role executor --out spare");
    home.ok("token new reader");
    home.ok("hold place early --run p");
    home.ok("backup copy");
    home
}

fn enforced(home: &Home) -> Ran {
    home.run(&format!("exec --key executor {REMIT} --run r --action x --enforce -- /bin/true"))
}

fn restore(home: &Home) {
    lose_the_ledger(home);
    home.ok("restore copy --yes").says("deedbook reconcile");
}

#[test]
fn nothing_is_allowed_before_the_reconciliation_and_no_earlier_approval_after_it() {
    let home = backed_up();
    enforced(&home).exits(0);
    restore(&home);
    enforced(&home).exits(125).says("unreconciled");
    let promote = format!("gate promote {REMIT} --override --reason r --yes");
    assert_ne!(home.run(&promote).code, 0);
    home.ok("exec -- /bin/true");

    home.run("reconcile").exits(2).says("--yes");
    home.run("reconcile --yes --key approver").exits(2).says("not an admin key");
    home.ok("reconcile --yes");
    home.ok("reconcile").says("nothing to reconcile");
    enforced(&home).exits(125).says("unapproved");
    assert_eq!(column(&home.rows("pending"), "ref"), json!(["a/r/x"]));
    home.decide("approve", "x", "--key approver").exits(0);
    enforced(&home).exits(0);
    assert_eq!(home.ok("findings --run r --json").out, "");
    home.ok("verify");
}

#[test]
fn earlier_content_is_withheld_and_can_be_erased_again_before_the_reconciliation() {
    let home = backed_up();
    restore(&home);
    for question in ["search diagnosis", "who /hr", "who /nowhere", "touched", "why y", "tail"] {
        let ran = home.run(question).exits(3).says("deedbook reconcile");
        assert!(!ran.out.contains("diagnosis"), "{question}");
        assert!(!ran.err.contains("wider export"), "{question}");
    }
    assert_eq!(home.run("actions --json").rows().len(), 2);
    home.run("export --format jsonl --out rows").exits(3).says("deedbook reconcile");
    let prompt = json!({"type": "user", "sessionId": "s", "uuid": "u", "cwd": "/w",
        "timestamp": "2026-01-01T00:00:00Z", "message": {"role": "user", "content": "a lost secret"}});
    home.write("s.jsonl", format!("{prompt}\n"));
    assert_eq!(home.run("import s.jsonl --json").rows()[0]["format"], "claude-code");
    assert_eq!(home.run("search secret --json").exits(3).out, "");
    home.ok("key list");
    home.ok("retention set --minimum-days 0 --maximum-days 0");
    home.run("retention apply --yes").exits(3).says("deedbook reconcile");

    home.ok("hold release early");
    home.ok("erase --run p --reason again --yes");
    home.ok("reconcile --yes");
    assert_eq!(home.run("search diagnosis --json").out, "");
    assert_eq!(home.run("search /bin/true --json").rows().len(), 1);
    assert!(!home.run("search secret --json").rows().is_empty());
}

#[test]
fn the_lost_decisions_are_taken_from_a_later_bundle_or_backup() {
    for saving in ["backup later", "export --format bundle --class none --out later"] {
        let home = backed_up();
        home.ok("key compromise spare --from 0");
        home.ok("key rotate executor --out rotated");
        home.ok("token revoke reader");
        home.ok("freeze --environment prod");
        home.ok(&format!("gate demote {REMIT} --yes"));
        home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\nrequire_approvals = 2\n");
        home.ok("policy set policy.toml");
        home.ok("retention set --maximum-days 900");
        home.ok("hold release early");
        home.ok("erase --run p --reason request --yes");
        home.ok("hold place late");
        home.decide("deny", "x", "--key approver").exits(0);
        home.ok("key rotate admin --out boss");
        home.ok(saving);
        restore(&home);

        home.ok("hold place since");
        home.run("reconcile --from later --yes").exits(2).says("the hold `since`");
        home.ok("hold release since");
        home.ok("reconcile --from later --yes").says("the denial of a/r/x");
        assert_eq!(home.run("search diagnosis --json").out, "");
        let result = || [line("z", fields("failed"))];
        home.record("spare", result()).exits(2).says("revoked");
        home.record("executor", result()).exits(2).says("revoked");
        home.record("rotated", result()).exits(0);
        home.run("freeze").exits(2).says("revoked");
        assert_eq!(column(&home.rows("token list"), "state"), json!(["revoked"]));
        assert_eq!(home.rows("freezes").len(), 1);
        assert_eq!(home.run(&format!("gate check {REMIT} --json")).rows()[0]["level"], "advise");
        home.ok("policy show").says("require_approvals = 2");
        assert_eq!(home.rows("retention show")[0]["maximum_days"], 900);
        assert_eq!(column(&home.rows("hold list"), "name"), json!(["late"]));
        assert_eq!(column(&home.rows("erasures"), "finished"), json!([true]));
        home.ok("reconcile --from later --key boss").says("nothing to reconcile");
        home.ok("verify");
    }
}

#[test]
fn a_masked_copy_that_is_made_meanwhile_brings_nothing_erased_back() {
    let home = backed_up();
    home.ok("hold release early");
    home.ok("erase --text diagnosis --reason request --yes");
    home.ok("backup later");
    restore(&home);
    home.ok("hold release early");
    home.ok("erase --text .pdf --reason other --yes");
    assert_eq!(home.run("search diagnosis --json").out, "");
    home.ok("reconcile --from later --yes").says("masked copy");
    assert_eq!(home.run("search diagnosis --json").out, "");
    home.ok("verify");
}

#[test]
fn only_a_copy_of_the_lost_history_is_taken_and_also_after_the_reconciliation() {
    let home = backed_up();
    home.ok("key revoke agent");
    home.ok("export --format bundle --agent a --out excerpt");
    home.ok("init --dir stranger");
    restore(&home);
    home.ok("backup restored");
    for copy in ["stranger", "restored"] {
        home.run(&format!("reconcile --from {copy} --yes")).exits(2).says("not a later copy");
    }
    home.run("reconcile --from excerpt --yes").exits(3).says("the key `agent`").says("NOT");
    home.run("search diagnosis").exits(3).says("deedbook reconcile");
    home.ok("reconcile --yes");
    home.ok("reconcile --from excerpt --yes").says("other agents");
    home.record("agent", [line("z", fields("plan"))]).exits(2).says("revoked");
}

#[test]
fn a_ledger_that_lost_nothing_needs_no_reconciliation() {
    let home = backed_up();
    lose_the_ledger(&home);
    home.ok("restore copy --nothing-lost --yes");
    enforced(&home).exits(0);
    assert_eq!(home.rows("search diagnosis").len(), 1);
}

#[test]
fn no_import_brings_back_what_the_lost_history_had_erased() {
    let turn = |role: &str, block: serde_json::Value| {
        let message = json!({"role": role, "content": [block]});
        format!("{}\n", json!({"type": role, "uuid": role, "sessionId": "s", "message": message}))
    };
    let call =
        json!({"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": "cat notes"}});
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": "Ada Park is ill"});
    let transcript = turn("assistant", call) + &turn("user", result);
    for (saving, is_imported_meanwhile) in [
        ("backup later", false),
        ("backup later", true),
        ("export --format bundle --out later", false),
    ] {
        let home = backed_up();
        if !is_imported_meanwhile {
            // As the first release leaves a ledger.
            std::fs::remove_file(home.path("ledger/PEPPER")).unwrap();
            std::fs::remove_dir_all(home.path("copy")).unwrap();
            home.ok("backup copy");
        }
        home.write("t.jsonl", &transcript);
        home.ok("import t.jsonl");
        home.ok("erase --person 'Ada Park' --reason request --yes");
        home.ok(saving);
        restore(&home);
        if is_imported_meanwhile {
            home.ok("import t.jsonl");
        }
        home.ok("reconcile --from later --yes").says("1 imported event");
        home.ok("import t.jsonl");
        assert_eq!(home.run("search Park --json").exits(3).out, "");
        assert_eq!(home.run("search 'cat notes' --json").rows().len(), 1);
        assert_eq!(
            column(&home.run("actions --run s --json").rows(), "status"),
            json!(["succeeded"])
        );
        home.ok("reconcile --from later").says("nothing to reconcile");
        home.ok("verify");
    }
}
