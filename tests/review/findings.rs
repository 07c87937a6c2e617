use std::collections::BTreeSet;

use deedbook::{
    proto::{
        Word,
        v1::{Compromise, Freeze, Role, governance::Body},
    },
    query::{
        ActionRef,
        findings::{Code, Finding},
    },
};
use serde_json::json;

use crate::support::{
    cast::{CLEAN, Cast, DAY, SECOND, fields},
    world::{START, append, draft, signed},
};

/// A rule's keys, an action, and its findings a day later.
pub const CASES: &[(&str, &str, &str)] = &[
    ("", CLEAN, ""),
    ("require_checks = ['tests']\nrequire_approvals = 1\nrequire_health = true", CLEAN, ""),
    ("", "executor command; executor succeeded", ""),
    (
        "",
        r#"agent plan; approver granted; executor command {"argv": ["deploy", "--force"]}"#,
        "plan-mismatch",
    ),
    (
        "",
        r#"agent plan {"steps": [{"argv": ["deploy"], "cwd": "/a"}]}; approver granted; executor command {"cwd": "/b"}"#,
        "plan-mismatch",
    ),
    (
        "",
        r#"agent plan {"steps": [{"argv": ["deploy"], "cwd": "/a/"}]}; approver granted; executor command {"cwd": "/a"}"#,
        "",
    ),
    (
        "",
        r#"agent plan {"steps": [{"argv": ["deploy"], "digests": {"s": "1"}}]}; approver granted; executor command {"digests": {"s": "2"}}"#,
        "plan-mismatch",
    ),
    (
        "",
        r#"agent plan; approver granted; agent plan {"steps": [{"argv": ["wipe"]}]}; executor command {"argv": ["wipe"]}"#,
        "approval-late plan-mismatch",
    ),
    ("", "agent plan; approver denied; executor command", "ran-after-denial"),
    ("", "agent plan; approver denied; approver granted; executor command", ""),
    (
        "",
        r#"agent plan; approver denied; executor command; executor failed {"status": "denied"}"#,
        "",
    ),
    ("", "agent plan; twin granted; executor command", "self-approved"),
    ("", "agent plan; executor command; approver granted", "approval-late"),
    (
        "",
        r#"agent plan; approver granted {"expires": "2020-01-01"}; executor command"#,
        "approval-expired",
    ),
    ("", "agent plan; approver granted; executor command; executor command", "approval-reused"),
    (
        "",
        r#"agent plan; approver granted; executor command {"cwd": "/a"}; executor command {"cwd": "/b"}"#,
        "approval-reused",
    ),
    ("", "agent plan; approver granted; executor command; agent command", ""),
    ("", "agent plan; monitor fail; executor command", "check-failed"),
    ("", "agent plan; monitor fail; monitor pass; executor command", ""),
    ("", "agent plan; monitor fail; agent pass; executor command", "check-failed"),
    ("", r#"agent plan; monitor fail; executor command {"dry_run": true}"#, ""),
    (
        "",
        r#"agent plan {"resources": [{"uri": "/a", "verb": "update"}]}; executor command; executor succeeded {"resources": [{"uri": "/a/../ab", "verb": "update"}]}"#,
        "undeclared-resource",
    ),
    (
        "",
        r#"agent plan {"resources": [{"uri": "/a", "verb": "update"}]}; executor command; executor succeeded {"resources": [{"uri": "/a/b", "verb": "create"}, {"uri": "/c", "verb": "read"}]}"#,
        "",
    ),
    ("", "executor command; executor failed; agent succeeded", "contradicted"),
    ("", "executor command; executor succeeded; monitor unhealthy", "not-rolled-back unhealthy"),
    ("", "executor command; executor succeeded; monitor unhealthy; executor rollback", "unhealthy"),
    ("", r#"executor command {"deadline": "2020-01-01"}"#, "unfinished"),
    ("finish_within = '15m'", "executor command", "unfinished"),
    ("finish_within = '2d'", "executor command", ""),
    ("require_approvals = 1", "agent plan; executor command", "unapproved"),
    (
        "require_approvals = 2",
        "agent plan; approver granted; approver granted; executor command",
        "unapproved",
    ),
    ("require_approvals = 1", "agent plan; importer granted; executor command", "unapproved"),
    ("require_approvals = 1", "approver granted; executor command", "unapproved"),
    (
        "require_approvals = 1",
        r#"agent plan; approver granted {"environment": "dev"}; executor command"#,
        "unapproved",
    ),
    (
        "",
        r#"agent plan; approver denied; agent plan {"steps": []}; executor command"#,
        "ran-after-denial",
    ),
    (
        "",
        r#"agent plan; approver denied; agent plan {"steps": [{"argv": ["true"]}, {"argv": ["deploy"]}]}; executor command"#,
        "plan-mismatch ran-after-denial",
    ),
    (
        "",
        r#"agent plan; approver denied; agent plan {"steps": [{"argv": ["ls"]}]}; executor command {"argv": ["ls"]}"#,
        "",
    ),
    ("require_approvals = 1\nstart_level = 'autonomous'", "agent plan; executor command", ""),
    (
        "require_approvals = 1\nrequire_checks = ['tests']",
        "importer command; importer succeeded",
        "",
    ),
    ("require_approvals = 1\nclass = 'dep*'", "executor command", "unapproved"),
    ("require_approvals = 1\nclass = 'other'", "executor command", ""),
    (
        "require_checks = ['tests']",
        "agent plan; monitor skipped; executor command",
        "check-missing",
    ),
    ("require_checks = ['tests']", "executor command; agent pass", "check-missing"),
    (
        "require_checks = ['tests']",
        "monitor skipped; agent pass; executor command",
        "check-missing",
    ),
    ("require_checks = ['tests']", "agent pass; executor command", "check-missing"),
    ("require_checks = ['tests']", "monitor pass; executor command", ""),
    (
        "",
        r#"agent plan {"steps": [{"argv": ["backup"]}, {"argv": ["deploy"]}]}; approver granted; executor command"#,
        "plan-mismatch",
    ),
    ("", r#"agent plan; approver denied; executor command {"action": "y"}"#, "ran-after-denial"),
    ("", "agent plan; approver denied; executor succeeded", "ran-after-denial"),
    ("require_approvals = 1", "agent plan; executor succeeded", "unapproved"),
    ("require_approvals = 1", "agent plan; approver granted; executor succeeded", ""),
    ("", "agent plan; approver denied; agent plan; executor command", "ran-after-denial"),
    ("", "agent plan; approver denied; agent plan; approver granted; executor command", ""),
    ("finish_within = '15m'", "executor command; agent succeeded", "unfinished?"),
    (
        "start_level = 'autonomous'",
        r#"agent plan; executor command {"argv": ["wipe"]}"#,
        "plan-mismatch",
    ),
    (
        "",
        r#"agent plan {"resources": [{"uri": "/a", "verb": "update"}]}; executor command; executor succeeded {"resources": [{"uri": "/a", "verb": "delete"}]}"#,
        "undeclared-resource",
    ),
    ("require_health = true", "executor command; executor succeeded", "health-missing"),
    ("start_level = 'advise'", "executor command", "above-level"),
    ("start_level = 'advise'", "agent plan", ""),
    (
        "max_cost_usd = 1",
        r#"executor command; executor succeeded {"cost_micros": 1000001}"#,
        "over-budget",
    ),
    ("max_cost_usd = 1", r#"executor command; executor succeeded {"cost_micros": 1000000}"#, ""),
    ("", r#"agent run {"action_cap": 0}; executor command"#, "over-budget"),
    ("require_sandbox = true", "executor command", "unsandboxed"),
    (
        "",
        r#"agent plan {"steps": [{"argv": ["deploy"], "digests": {"s": "1"}}]}; approver granted; executor command"#,
        "plan-mismatch?",
    ),
    ("require_snapshot = true", "executor command", "no-snapshot"),
    (
        "require_own_credential = true",
        r#"executor command {"credential": "k"}; executor command {"credential": "k", "run": "r2"}"#,
        "credential-shared credential-shared",
    ),
    (
        "require_trusted_context = true",
        r#"agent context {"trusted": false}; agent plan; approver waived; executor command"#,
        "untrusted-context",
    ),
    (
        "require_trusted_context = true",
        r#"agent context {"trusted": false}; agent plan; approver granted; executor command"#,
        "",
    ),
];

pub fn cast_under(rule: &str) -> Cast {
    let mut cast = Cast::new(&format!("[[rule]]\n{rule}"));
    cast.enrol("twin", Role::Approver, |key| key.principal = "agent".into());
    cast
}

#[test]
fn each_fault_has_its_finding_and_no_other() {
    let judged = CASES.iter().map(|(rule, script, _)| {
        let mut cast = cast_under(rule);
        cast.act("x", script);
        cast.wait(DAY);
        cast.codes()
    });
    let wrong: Vec<_> = CASES.iter().zip(judged).filter(|(case, found)| case.2 != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    let shown: BTreeSet<&str> = CASES.iter().flat_map(|case| case.2.split([' ', '?'])).collect();
    let rest = Code::WORDS
        .iter()
        .filter(|(code, _)| !code.is_harm())
        .map(|(_, word)| *word)
        .filter(|word| !shown.contains(word));
    assert_eq!(
        Vec::from_iter(rest),
        [
            "key-compromised",
            "frozen",
            "stream-gap",
            "stream-fork",
            "guarded",
            "unrecorded",
            "clock-skew",
            "recording-stopped"
        ],
        "tested below, in aftermath, gate::guards, capture::team and export::population"
    );
}

#[test]
fn a_script_that_changed_while_it_waited_shows_both_digests() {
    let mut cast = Cast::new("");
    cast.act("x", CASES[6].1);
    let found = cast.rows::<Finding>(json!({})).remove(0);
    assert_eq!(found["differences"], json!([{"field": "digest of s", "planned": "1", "ran": "2"}]));
    assert_eq!(found["records"], json!([7, 8, 9]));
}

#[test]
fn an_executor_cannot_write_that_a_person_approved() {
    let mut cast = cast_under("require_approvals = 1");
    let approval = draft("x", fields(r#"granted {"person": "the on-call engineer"}"#));
    let batch = signed(&mut cast.streams["executor"].clone(), [approval]);
    assert!(append(&mut cast.world.writer, &batch).is_err());
    cast.act("x", r#"agent plan; executor command {"note": "approved by the on-call engineer"}"#);
    assert_eq!(cast.codes(), "unapproved");
}

#[test]
fn another_action_cannot_cite_a_grant() {
    let mut cast = Cast::new("");
    cast.act("x", CLEAN);
    let mut borrowing = draft("y", fields("command"));
    borrowing.header.approvals =
        cast.citations[&ActionRef::parse("a/r/x").unwrap()].approvals.clone();
    cast.send("executor", borrowing);
    assert_eq!(cast.codes(), "approval-reused");
}

#[test]
fn a_freeze_binds_from_its_record_until_it_is_lifted_and_spares_reading() {
    let mut cast = Cast::new("");
    let freeze =
        |frozen| Body::Freeze(Freeze { environment: "pr*".into(), frozen, ..Freeze::default() });
    cast.act("before", "executor command");
    let mut in_flight = draft("in-flight", fields("command"));
    in_flight.header.seen = cast.size();
    cast.world.govern(freeze(true)).unwrap();
    cast.send("executor", in_flight);
    cast.act("backdated", r#"executor command {"time": "2020-01-01"}"#);
    cast.act("reads", r#"executor command {"argv": ["cat", "/etc/hosts"]}"#);
    cast.act("elsewhere", r#"executor command {"environment": "dev"}"#);
    cast.world.govern(freeze(false)).unwrap();
    cast.act("after", "executor command");
    let found = cast.rows::<Finding>(json!({}));
    let found: Vec<_> =
        found.iter().map(|row| json!([row["action"], row["code"], row["uncertain"]])).collect();
    assert_eq!(
        found,
        [
            json!(["backdated", "frozen", false]),
            json!(["backdated", "clock-skew", false]),
            json!(["in-flight", "frozen", true])
        ]
    );
}

#[test]
fn a_date_after_a_freeze_does_not_escape_it() {
    let mut cast = Cast::new("");
    cast.world
        .govern(Body::Freeze(Freeze { frozen: true, until: START + DAY, ..Freeze::default() }))
        .unwrap();
    cast.act("postdated", r#"executor command {"time": "2040-01-01"}"#);
    cast.wait(DAY);
    cast.act("after", "executor command");
    assert_eq!(cast.codes(), "clock-skew frozen");
}

#[test]
fn a_gap_shows_until_it_is_filled_and_a_repeated_number_is_a_fork() {
    let mut cast = Cast::new("");
    cast.act("first", "executor succeeded");
    cast.held = Some(Vec::new());
    cast.act("lost", "executor failed");
    let (lost, snapshot) = (cast.held.take().unwrap(), cast.streams["executor"].clone());
    cast.act("third", "executor succeeded");
    assert_eq!(cast.codes(), "stream-gap");
    let elsewhere = cast.answer::<Finding>(json!({"agent": "other"}));
    assert!(elsewhere["notes"].to_string().contains("hides 1 break"));
    append(&mut cast.world.writer, &lost[0]).unwrap();
    assert_eq!(cast.codes(), "");
    cast.streams.insert("executor".into(), snapshot);
    cast.act("again", "executor succeeded");
    assert_eq!(cast.codes(), "stream-fork");
}

#[test]
fn a_compromise_marks_only_what_was_signed_from_then_on() {
    let mut cast = Cast::new("");
    cast.act("before", CLEAN);
    let marked = Compromise { key: cast.keys["executor"].id().to_bytes(), from_index: cast.size() };
    cast.act("after", CLEAN);
    cast.world.govern(Body::Compromise(marked)).unwrap();
    let found = cast.rows::<Finding>(json!({}));
    assert_eq!(
        (found.len(), &found[0]["action"], &found[0]["code"]),
        (1, &json!("after"), &json!("key-compromised"))
    );
}

#[test]
fn nothing_is_overdue_before_its_time() {
    let mut cast = cast_under("finish_within = '15m'");
    cast.act("x", "executor command; monitor unhealthy");
    cast.wait(899 * SECOND);
    assert_eq!(cast.codes(), "unhealthy");
    cast.wait(SECOND);
    assert_eq!(cast.codes(), "not-rolled-back unfinished unhealthy");
}

#[test]
fn an_action_keeps_the_policy_of_its_day_unless_another_is_tried() {
    let mut cast = Cast::new("");
    cast.act("x", "executor command");
    let strict = "[[rule]]\nrequire_approvals = 1";
    cast.send("admin", deedbook::ops::policy::draft(strict));
    assert_eq!(cast.codes(), "");
    assert_eq!(cast.rows::<Finding>(json!({"policy": strict}))[0]["code"], "unapproved");
}

#[test]
fn a_pass_for_an_earlier_plan_does_not_clear_a_failure_of_the_one_that_ran() {
    let mut cast = cast_under("require_checks = ['tests']");
    cast.act("x", r#"agent plan {"steps": [{"argv": ["other"]}]}"#);
    let earlier = cast.citations.clone();
    cast.act("x", "agent plan; monitor fail");
    let latest = std::mem::replace(&mut cast.citations, earlier);
    cast.act("x", "monitor pass");
    cast.citations = latest;
    cast.act("x", "executor command");
    assert_eq!(cast.codes(), "check-failed");
}
