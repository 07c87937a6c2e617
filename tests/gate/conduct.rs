//! Breaking a rule counts against, the agent's word grants nothing, and `Authorize` agrees with
//! the gate.

use deedbook::query::gate::ReplayRow;
use serde_json::json;

use super::{
    policy, repeat,
    script::{play, promoted, under},
    summary,
};
use crate::support::{
    cast::{CLEAN, Cast, column},
    world::verify,
};

const UNAPPROVED: &str = "agent plan; executor command; executor succeeded; monitor healthy";

#[test]
fn unapproved_deploys_are_failures_and_unprobed_ones_unresolved() {
    let mut cast = under("");
    repeat(&mut cast, 4, UNAPPROVED);
    cast.common = json!({"run": "good"});
    repeat(&mut cast, 6, CLEAN);
    assert_eq!(summary(&cast), "insufficient 6/4 broke-rule");

    let mut cast = under("require_health = true");
    repeat(&mut cast, 6, CLEAN);
    repeat(&mut cast, 4, &CLEAN.replace("; monitor healthy", ""));
    assert_eq!(summary(&cast), "insufficient 6/0 unresolved");
}

#[test]
fn a_half_run_plan_is_no_success() {
    play(
        &mut under(""),
        r#"agent plan migrate, switch; approver granted
           runs migrate => Allow; executor succeeded; monitor healthy
           gate => insufficient 0/0 half-run; findings => -
           on -; agent run {"event": "ended"}; gate => insufficient 0/0 half-run; findings => unfinished"#,
    );
}

#[test]
fn refused_attempts_to_leave_the_plan_demote() {
    let attempt = |id| format!("on {id}; agent plan; runs wipe => Deny plan-mismatch; watch\n");
    let script = ["a", "b", "c"].map(attempt).concat() + "causes => failures";
    play(&mut promoted(under("")), &script);
}

#[test]
fn an_old_action_id_or_another_environment_hides_no_failure() {
    let mut cast = under("");
    for id in ["a", "b", "c"] {
        cast.act(id, CLEAN);
    }
    repeat(&mut cast, 3, CLEAN);
    cast.promote("approver", |_| ());
    let fails =
        |id| format!("on {id}; agent plan wipe; runs wipe => Allow; executor failed; watch\n");
    play(&mut cast, &(["a", "b", "c"].map(fails).concat() + "causes => failures"));

    let rules = "[[rule]]\nenvironment = 'dev'\nstart_level = 'autonomous'\n".to_owned();
    play(
        &mut Cast::new(&(rules + &policy("", ""))),
        r#"executor command {"environment": "dev"}; executor succeeded {"environment": "dev"}
           executor command; executor succeeded
           findings => unapproved; gate => insufficient 0/1 broke-rule"#,
    );
}

#[test]
fn failed_plans_under_one_action_id_count_apart_and_retries_do_not() {
    let fails = |step| format!("agent plan {step}; runs {step} => Allow; executor failed; watch\n");
    play(&mut promoted(under("")), &(["a", "b", "c"].map(fails).concat() + "causes => failures"));
    play(&mut promoted(under("")), &(["a", "a", "a"].map(fails).concat() + "level => autonomous"));
}

#[test]
fn the_agents_own_check_satisfies_no_rule() {
    play(
        &mut under("require_checks = ['tests']"),
        "agent plan; agent pass; approver granted; runs deploy => Deny check-missing
         executor command; executor succeeded; monitor healthy
         findings => check-missing; gate => insufficient 0/0 finding",
    );
}

#[test]
fn a_run_that_names_no_model_does_not_inherit_a_named_models_level() {
    let mut cast = under("");
    cast.act("", r#"agent run {"run": "earn", "model": "m1"}"#);
    play(
        &mut promoted(cast),
        r#"on -; agent run; agent run {"run": "named", "model": "m1"}
           on x; runs deploy {"run": "named"} => Allow
           agent plan; runs deploy => NeedsApproval unapproved; pending => approval
           executor command; findings => unapproved; watch; level => autonomous"#,
    );
}

#[test]
fn actions_that_go_overdue_demote_however_many_have_run_since() {
    let hung = r#"executor command {"deadline": "2027-01-15T09:00:00Z"}"#;
    for (start, end) in
        [(hung, "wait 2h"), ("executor command", r#"on -; agent run {"event": "ended"}"#)]
    {
        let mut cast = promoted(under(""));
        repeat(&mut cast, 3, start);
        cast.common = json!({"run": "newer"});
        repeat(&mut cast, 12, "executor command; executor succeeded");
        cast.common = json!({});
        let script = format!(
            r#"watch; level => autonomous; {end}; level => approve
               on next; runs deploy {{"run": "newer"}} => NeedsApproval no-plan
               watch; causes => failures"#
        );
        play(&mut cast, &script);
    }
}

#[test]
fn a_rule_with_no_start_level_lets_nothing_run() {
    play(
        &mut Cast::new("[[rule]]"),
        "agent plan; approver granted; level => observe; runs deploy => Deny above-level",
    );
}

#[test]
fn a_promotion_falls_with_its_signers_key() {
    let mut cast = under("start_level = 'advise'");
    cast.promote("bob", |change| change.r#override = true);
    cast.promote("approver", |change| change.r#override = true);
    play(
        &mut cast,
        "watch; runs deploy => Allow; compromise bob; level => advise
         on y; runs deploy => Deny above-level; watch; causes => promoter-compromised",
    );
    assert_eq!(column(&cast.rows::<ReplayRow>(json!({})), "agrees"), json!([true, true, true]));
}

#[test]
fn caps_are_reserved_when_a_command_is_allowed() {
    play(
        &mut under("start_level = 'autonomous'\nmax_run_actions = 1"),
        "agent plan deploy; asks deploy => Allow; on y; asks deploy => Deny over-budget
         on x; runs deploy => Allow
         agent plan wipe; runs wipe => Deny over-budget",
    );
    let plan = r#"agent plan {"cost_micros": 600000}"#;
    let script = format!(
        r#"{plan}; runs deploy => Allow; agent succeeded {{"cost_micros": 0}}
           on y; {plan}; runs deploy => Deny over-budget
           on x; executor succeeded {{"cost_micros": 1000}}; on y; runs deploy => Allow"#
    );
    play(&mut under("start_level = 'autonomous'\nmax_run_cost_usd = 1"), &script);
}

#[test]
fn a_level_from_earlier_rules_verifies_and_stands_only_if_todays_would_grant_it() {
    for (unapproved, level, agrees) in [(0, "autonomous", json!(true)), (4, "approve", json!(null))]
    {
        let mut cast = under("");
        repeat(&mut cast, 6, CLEAN);
        repeat(&mut cast, unapproved, UNAPPROVED);
        cast.promote("approver", |change| change.rules_version = 1);
        assert!(verify(&cast.world.disk).ok);
        assert_eq!(cast.rows::<ReplayRow>(json!({}))[0]["agrees"], agrees);
        let (answer, causes) =
            if unapproved == 0 { ("Allow", "-") } else { ("NeedsApproval no-plan", "unearned") };
        let script =
            format!("level => {level}; asks deploy => {answer}; watch; causes => {causes}");
        play(&mut cast, &script);
    }
}

#[test]
fn verify_refuses_a_promotion_that_no_rules_would_grant() {
    for (version, clean) in [(1, 0), (1, 5), (2, 5)] {
        let mut cast = under("");
        repeat(&mut cast, clean, CLEAN);
        let index = cast.size();
        cast.promote("approver", |change| change.rules_version = version);
        let fault = verify(&cast.world.disk).fault.unwrap();
        assert_eq!(fault.index, index);
        assert!(fault.detail.contains("was not earned"), "{}", fault.detail);
    }
}
