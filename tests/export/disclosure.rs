//! What a bundle says of the agents, runs and reasons that its filter does not ask for.

use serde_json::json;

use super::{POLICY, QUARTER, column, ledger, line, read, text};
use crate::support::home::Home;

/// Every id, name and text that belongs to the other agent has this in it.
const OTHER: &str = "hush";

/// The usual ledger, and another agent with every kind of governance about it.
fn shared_ledger() -> Home {
    let home = ledger();
    home.ok("key new shared --role executor --agent deployer --agent hush-bot --out shared");
    home.ok("key new hush-key --role agent --agent hush-bot --out own --reason 'hush hired'");
    home.ok("token new hush-reader --agent hush-bot --reason 'hush audit'");
    let rule = "[[rule]]\nagent = 'hush-bot'\nclass = 'hush-class'\nstart_level = 'approve'\n";
    home.write("both.toml", format!("{rule}{POLICY}"));
    home.ok("policy set both.toml --reason 'hush rule'");
    let command = |reference: &str, person: &str| {
        let ran = json!({"kind": "command", "argv": ["rm", "/srv/x"]});
        let mut ran = line(reference, "prod", "06-01", ran);
        ran["time"] = json!(null);
        if reference.starts_with(OTHER) {
            ran["class"] = "hush-class".into();
        }
        let (agent, run) = (&ran["agent"], &ran["run"]);
        [json!({"kind": "run", "agent": agent, "run": run, "on_behalf_of": person}), ran]
    };
    // One batch, and then one erasure, about both agents.
    let batch = [
        command("deployer/r5/first", "Kim"),
        command("hush-bot/hush-run/hush-action", "Kim"),
        command("hush-bot/hush-kept/hush-action", "Lee"),
        command("deployer/r6/second", "Lee"),
    ];
    home.record("shared", batch.concat()).exits(0);
    home.record("own", command("hush-bot/hush-own/hush-action", "Lee")).exits(0);
    home.ok("erase --person Kim --reason 'request 7' --yes");
    home.ok("erase --run hush-own --reason 'hush request' --yes");
    home.ok("hold place hush-case --agent hush-bot --reason 'hush privileged'");
    home.ok("hold release hush-case --reason 'hush settled'");
    home.ok("hold place ours --agent deployer --reason 'our case'");
    home.ok("freeze --agent hush-bot --reason 'hush freeze'");
    home.ok("gate demote --agent hush-bot --class hush-class --environment prod --reason 'hush level' --yes");
    home.ok("key rotate shared --out shared-again");
    home.ok("key revoke hush-key --reason 'hush fired'");
    home.ok("export --format csv --agent hush-bot --out theirs");
    home
}

#[test]
fn a_bundle_for_an_agent_or_a_run_says_nothing_of_any_other() {
    let home = shared_ledger();
    home.save("held", "checkpoint");
    for (filter, others) in [("--agent deployer", "tester"), ("--run r6", "first")] {
        home.ok(&format!("export --format bundle --out some --force {filter}")).says("--complete");
        let bytes = text(&home, "some");
        assert!(!bytes.contains(OTHER) && !bytes.contains(others), "{filter}: {bytes}");
        let verify = "verify --bundle some --trust trust --checkpoint held";
        home.run(verify).exits(3).says("INTACT, but completeness is NOT proved").says("restates");
        let verdict = home.run(&format!("{verify} --json")).exits(3).rows().remove(0);
        assert_eq!((&verdict["ok"], &verdict["anchored"]), (&json!(true), &json!(true)));
        for question in ["actions", "findings", "touched"] {
            let question = format!("{question} {filter}");
            let [of_bundle, of_ledger] =
                ["--bundle some", ""].map(|it| home.run(&format!("{question} {it} --json")));
            assert_eq!((of_bundle.code, of_bundle.rows()), (of_ledger.code, of_ledger.rows()));
        }
        assert_eq!(home.rows("why second --bundle some"), home.rows("why second"));
    }
}

#[test]
fn an_excerpt_cannot_tell_of_what_it_hides() {
    let home = shared_ledger();
    home.ok("export --format bundle --out some --agent deployer");
    assert_eq!(home.run("who /srv/x --json").rows().len(), 2);
    assert_eq!(home.run("who /srv/x --bundle some --json").exits(3).rows().len(), 1);
    for question in
        ["actions", "agents", "runs --agent tester", "why staged", "impact second", "key list"]
    {
        home.run(&format!("{question} --bundle some")).exits(3).says("cannot tell");
    }
    home.run("export --bundle some --format csv --out rows --agent tester").exits(3);
    home.ok("export --bundle some --format csv --out mine").says("Wrote 5 actions");
    home.ok("export --format bundle --out run --run r6");
    let gate = "gate check --agent deployer --class deploy --environment prod";
    home.run(&format!("{gate} --bundle some")).exits(1);
    home.run(&format!("{gate} --bundle run")).exits(3).says("withheld");
}

#[test]
fn a_complete_bundle_has_every_header_and_no_unrelated_reason() {
    let home = shared_ledger();
    for filter in ["--agent deployer --complete", "--class deploy", QUARTER] {
        home.ok(&format!("export --format bundle --out some --force {filter}"));
        home.ok("verify --bundle some --trust trust").says("completeness is proved");
        let bytes = text(&home, "some");
        assert!(bytes.contains("hush-bot") && bytes.contains("our case"), "{filter}");
        for reason in
            ["hired", "audit", "request", "privileged", "settled", "freeze", "level", "fired"]
        {
            assert!(!bytes.contains(&format!("hush {reason}")), "{filter}: {reason}");
        }
        home.run("freezes --bundle some").exits(3).says("a reason may be missing");
        assert_eq!(column(&home.rows("hold list --bundle some"), "reason"), ["our case"]);
    }
    home.ok("export --format bundle --out all");
    assert_eq!(home.rows("freezes --bundle all"), home.rows("freezes"));
    home.run("export --format csv --out rows --complete").exits(2).says("only a bundle");
}

#[test]
fn a_server_makes_excerpts_and_complete_bundles() {
    let home = shared_ledger();
    let server = home.serve("");
    let remote = format!("--server {} --token {} --agent deployer", server.url, home.token("t"));
    home.ok(&format!("export --format bundle --out some {remote}"));
    home.ok(&format!("export --format bundle --out whole --complete {remote}"));
    assert!(!read(&home, "some").windows(OTHER.len()).any(|it| it == OTHER.as_bytes()));
    home.ok("verify --bundle whole --trust trust");
}
