//! Exports, as an auditor gets and checks them.

mod auditor;
mod bundle;
mod disclosure;
mod forged;
mod formats;
mod http;
mod population;

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::home::Home;

const POLICY: &str = "[[rule]]\nclass = 'deploy'\nenvironment = 'prod'\nstart_level = 'approve'
require_checks = ['tests']\nrequire_approvals = 1\n";
const QUARTER: &str = "--environment prod --since 2026-01-01 --until 2026-04-01";
const HOSTILE: &str = "=1+1\n\u{1b}[2J\u{202e}<script>alert(1)</script>";

fn line(reference: &str, environment: &str, day: &str, mut fields: Value) -> Value {
    for (name, id) in ["agent", "run", "action"].into_iter().zip(reference.split('/')) {
        fields[name] = id.into();
    }
    if fields["kind"] != "run" {
        (fields["class"], fields["environment"]) = ("deploy".into(), environment.into());
    }
    fields["time"] = format!("2026-{day}T10:00:00Z").into();
    fields
}

/// An approved plan to deploy `planned`, and a command that deploys `ran`.
fn deploy(home: &Home, (reference, place, day): (&str, &str, &str), planned: &str, ran: &str) {
    let at = |fields| line(reference, place, day, fields);
    let run = reference.rsplit_once('/').unwrap().0;
    let resources = json!([{"uri": format!("k8s://{place}/{planned}"), "verb": "update"}]);
    let start = json!({"kind": "run", "goal": format!("ship {planned}"), "owner": "platform", "on_behalf_of": "Zoë", "model": "m-1"});
    let plan = json!({"kind": "proposal", "rationale": "it is due", "steps": [{"argv": ["deploy", planned]}], "resources": resources});
    let check = json!({"kind": "validation", "name": "tests", "result": "pass"});
    let command = json!({"kind": "command", "argv": ["deploy", ran]});
    let result =
        json!({"kind": "result", "status": "succeeded", "exit_code": 0, "resources": resources});
    home.record("agent", [line(run, place, day, start), at(plan)]).exits(0);
    home.record("executor", [at(check)]).exits(0);
    home.record("approver", [at(json!({"kind": "approval", "decision": "granted"}))]).exits(0);
    home.record("executor", [at(command), at(result)]).exits(0);
}

/// Two changes in the quarter, one of them bad and with a later incident, and two outside it.
fn ledger() -> Home {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    home.write("policy.toml", POLICY);
    home.ok("policy set policy.toml");
    deploy(&home, ("deployer/r1/good", "prod", "02-01"), "api-one", "api-one");
    deploy(&home, ("tester/r2/staged", "staging", "02-02"), "private-one", "private-one");
    deploy(&home, ("deployer/r3/bad", "prod", "03-01"), "api-two", "api-other");
    deploy(&home, ("deployer/r4/late", "prod", "05-01"), "private-two", "private-two");
    home.ok("incident open bad --id inc-1 --reason 'orders are gone' --key approver");
    home.save("trust", "trust");
    home
}

fn read(home: &Home, name: &str) -> Vec<u8> {
    std::fs::read(home.path(name)).unwrap()
}

fn text(home: &Home, name: &str) -> String {
    String::from_utf8_lossy(&read(home, name)).into_owned()
}

fn table(home: &Home, name: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(&read(home, name)[..]).deserialize().map(Result::unwrap).collect()
}

fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

/// The ledger's export records.
fn on_record(home: &Home) -> Vec<deedbook::proto::v1::Export> {
    use deedbook::{
        proto::v1::governance::Body,
        query::{Scan, Snapshot},
    };
    let mut exports = Vec::new();
    let mut visit = |record: deedbook::query::Record| {
        if let Some(Body::Export(export)) = record.header.governance_body() {
            exports.push(export.clone());
        }
        Ok(std::ops::ControlFlow::Continue(()))
    };
    home.folder().history().unwrap().scan(&Scan::terms(&[]), &mut visit).unwrap();
    exports
}
