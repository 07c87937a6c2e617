//! Promotions and demotions through the real command.

use deedbook::{
    client::{Session, Sink},
    ops::levels::{NewLevel, change_in},
    query::{Level, gate::GateRow},
};
use serde_json::{Value, json};

use super::policy;
use crate::support::{
    assert_has,
    cast::{CLEAN, column, fields},
    eventually,
    home::Home,
    world::line,
};

const WHOSE: &str = "--agent a --class deploy --environment prod";

/// Plays the script for each action, one party's turn at a time.
pub fn play(home: &Home, ids: &[&str], script: &str) {
    for (party, text) in script.split("; ").map(|turn| turn.split_once(' ').unwrap()) {
        home.record(party, ids.iter().map(|id| line(id, fields(text)))).exits(0);
    }
}

pub fn home_under(policy: &str) -> Home {
    let home = Home::with_keys(&["agent", "approver", "executor", "monitor"]);
    home.write("policy.toml", policy);
    home.ok("policy set policy.toml");
    home
}

fn check(home: &Home) -> Value {
    home.run(&format!("gate check {WHOSE} --json")).rows().remove(0)
}

fn earned() -> Home {
    let home = home_under(&policy("", ""));
    play(&home, &[""], r#"agent run {"model": "m1"}"#);
    play(&home, &["1", "2", "3", "4", "5", "6"], CLEAN);
    home
}

fn promoted() -> Home {
    let home = earned();
    home.ok(&format!("gate promote {WHOSE} --to autonomous --key approver --yes"));
    assert_eq!(check(&home)["level"], "autonomous");
    home
}

#[test]
fn a_promotion_needs_a_passing_gate_and_an_independent_person() {
    let home = home_under(&policy("", ""));
    let promote = format!("gate promote {WHOSE} --to autonomous");
    home.run(&format!("gate check {WHOSE} --to autonomous")).exits(1).says("0 of the 6 successes");
    home.run(&format!("{promote} --yes")).exits(1).says("nothing was changed");
    play(&home, &["1", "2", "3", "4", "5", "6"], CLEAN);
    home.ok("gate status").says("autonomous: eligible");
    home.write("strict.toml", policy("", "min_runs = 2"));
    home.run(&format!("gate check {WHOSE} --policy strict.toml")).exits(1).says("1 of the 2 runs");

    home.ok("key new twin --role approver --principal agent --out twin");
    home.run(&format!("{promote} --key twin --yes")).exits(2).says("independent");
    home.run(&format!("{promote} --key executor --yes")).exits(2).says("wrong role");
    home.run(&promote).exits(2).says("--yes");
    home.ok(&format!("{promote} --yes"));
    play(&home, &["free"], "executor command; executor succeeded");
    home.ok("findings").says("No findings");
    home.ok("gate replay").says("agrees: the gate was eligible (6 successes, 0 failures)");
    home.ok("verify");
}

#[tokio::test]
async fn the_ledger_judges_a_promotion_whatever_its_sender_saw() {
    let home = earned();
    let mut seen: GateRow = serde_json::from_value(check(&home)).unwrap();
    play(&home, &["bad"], "executor command; executor failed");
    let mut session =
        Session::new(Sink::in_folder(&home.folder()).await.unwrap(), home.key("approver"));
    let mut refusal = async |gate: &GateRow, to, is_override| {
        change_in(&mut session, gate, NewLevel { to, is_override, reason: "" }).await.unwrap_err()
    };
    assert_has(refusal(&seen, Level::Autonomous, false).await, "the gate is insufficient");
    assert_has(refusal(&seen, Level::Autonomous, true).await, "an override needs a reason");
    // A demotion from a level that it never had would be a promotion.
    (seen.level, seen.remit.class) = (Level::Autonomous, "other".into());
    assert_has(refusal(&seen, Level::Approve, false).await, "the level is observe");
}

#[test]
fn an_override_is_marked_for_good() {
    let home = home_under(&policy("", ""));
    home.run(&format!("gate promote {WHOSE} --override --yes")).exits(2).says("--reason");
    home.ok(&format!("gate promote {WHOSE} --override --reason 'launch day' --yes"))
        .says("OVERRIDE");
    home.ok("gate history").says("OVERRIDE: launch day");
    home.ok("gate replay").says("OVERRIDE, and the gate was insufficient");
    home.ok(&format!("gate demote {WHOSE} --to advise --yes"));
    assert_eq!(
        json!([check(&home)["level"], check(&home)["reasons"][0]["code"]]),
        json!(["advise", "cooldown"])
    );
}

#[test]
fn each_cause_demotes_once_and_evidence_starts_afresh() {
    let good: Vec<String> = (0..40).map(|number| format!("good-{number}")).collect();
    for (cause, ids, script) in [
        ("incident", &["1", "2"][..], "monitor opened"),
        ("critical-finding", &["bad"], "executor command; executor failed; agent succeeded"),
        ("failures", &["a", "b", "c"], "executor command; executor failed"),
        ("model-change", &[""], r#"agent run {"run": "r2", "model": "m2"}"#),
    ] {
        let home = promoted();
        play(
            &home,
            &good.iter().map(String::as_str).collect::<Vec<_>>(),
            "executor command; executor succeeded",
        );
        play(&home, &["two-failures", "are-no-run"], r#"executor command; executor failed"#);
        play(
            &home,
            &good.iter().map(|id| &id[1..]).collect::<Vec<_>>(),
            "executor command; executor succeeded",
        );
        assert_eq!(home.rows("gate history").len(), 1);
        play(&home, ids, script);
        play(&home, &["later"], "agent plan");
        let (history, gate) = (home.rows("gate history"), check(&home));
        assert_eq!(
            json!([column(&history, "cause"), history[1]["signer"]]),
            json!([[null, cause], "ledger"])
        );
        assert_eq!(
            json!([gate["level"], gate["verdict"], gate["successes"], gate["failures"]]),
            json!(["approve", "blocked", 0, 0])
        );
        assert_eq!(column(&home.rows("gate replay"), "agrees"), json!([true, true]), "{cause}");
        home.ok("verify");
    }
}

#[test]
fn a_server_demotes_by_itself_and_only_the_class_at_fault() {
    let home = home_under("[[rule]]\nstart_level = 'autonomous'\n[rule.demotion]\ncooldown = '0s'");
    let _server = home.serve("");
    play(&home, &["x"], "executor command; executor succeeded");
    play(
        &home,
        &["y"],
        r#"executor command {"class": "read"}; executor succeeded {"class": "read"}"#,
    );
    home.ok("incident open x --id i1");
    eventually("a demotion", || home.rows("gate history").len() == 1);
    assert_eq!(column(&home.rows("gate status"), "level"), json!(["approve", "autonomous"]));
    assert_eq!(check(&home)["verdict"], "blocked");
    home.ok("incident close i1");
    assert_eq!(check(&home)["verdict"], "insufficient");
}

#[test]
fn failures_that_are_reported_late_count_where_their_actions_ran() {
    let later: Vec<String> = (0..12).map(|number| format!("later-{number}")).collect();
    let later: Vec<&str> = later.iter().map(String::as_str).collect();
    for (last, labels, changes) in [
        ("c", "{}", 2),
        ("c", r#"{"class": "", "environment": ""}"#, 2),
        // Ten actions after the others, though its probe comes right after theirs.
        ("later-11", "{}", 1),
    ] {
        let home = promoted();
        play(&home, &["a", "b", "c"], "executor command; executor succeeded");
        play(&home, &later, "executor command; executor succeeded");
        play(&home, &["a", "b"], "monitor unhealthy");
        assert_eq!(home.rows("gate history").len(), 1);
        play(&home, &[last], &format!("monitor unhealthy {labels}"));
        assert_eq!(home.rows("gate history").len(), changes, "{last} {labels}");
    }
}

#[test]
fn lifting_a_ceiling_does_not_pass_over_what_happened_under_it() {
    let home = promoted();
    let set = |rule: &str| {
        home.write("policy.toml", policy(rule, ""));
        home.ok("policy set policy.toml");
    };
    set("ceiling = 'approve'");
    play(&home, &["bad"], "executor command; executor failed; agent succeeded");
    assert_eq!(home.rows("gate history").len(), 1);
    set("");
    assert_eq!(column(&home.rows("gate history"), "cause"), json!([null, "critical-finding"]));
}

#[test]
fn no_erasure_adds_a_success() {
    let home = home_under(&policy("", ""));
    let failed = home.size();
    play(&home, &["first-try"], "executor command; executor failed");
    play(&home, &["retry"], CLEAN);
    home.ok(&format!("erase --record {failed} --reason asked --yes"));
    assert_eq!(column(check(&home)["excluded"].as_array().unwrap(), "reason"), json!(["retry"]));

    let (home, log) =
        (home_under(&policy("", "")), r#"{"attachments": [{"name": "log", "text": "x"}]}"#);
    play(&home, &["x"], &format!("{CLEAN} {log}"));
    assert_eq!(check(&home)["successes"], 1);
    home.ok(&format!("erase --record {} --attachment log --reason asked --yes", home.size() - 1));
    assert_eq!(column(check(&home)["excluded"].as_array().unwrap(), "reason"), json!(["erased"]));
}

#[test]
fn failures_in_a_row_demote_however_far_apart_they_were_proposed() {
    let home = promoted();
    for id in ["a", "b", "c"] {
        play(&home, &[id], "agent plan");
        let clean: Vec<String> = (0..10).map(|number| format!("{id}{number}")).collect();
        play(
            &home,
            &clean.iter().map(String::as_str).collect::<Vec<_>>(),
            "executor command; executor succeeded",
        );
    }
    ["a", "b", "c"].iter().for_each(|id| play(&home, &[id], "executor command; executor failed"));
    assert_eq!(column(&home.rows("gate history"), "cause"), json!([null, "failures"]));
}

#[test]
fn a_server_demotes_when_only_time_has_passed() {
    let home = promoted();
    play(&home, &["a", "b", "c"], r#"executor command {"deadline": "2s"}"#);
    let _server = home.serve("");
    eventually("a demotion", || home.rows("gate history").len() == 2);
    assert_eq!(column(&home.rows("gate history"), "cause"), json!([null, "failures"]));
}
