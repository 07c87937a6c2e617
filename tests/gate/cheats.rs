//! One test for each way to cheat.

use deedbook::proto::{
    stream::Draft,
    v1::{ErasedParts, Erasure, Level, LevelChange, Purpose, Role, governance::Body},
};
use serde_json::json;

use super::{
    earned, gate, policy, repeat,
    script::{play, said, under},
    summary,
};
use crate::support::{
    cast::{CLEAN, Cast, fields},
    world::{append, draft, signed},
};

#[test]
fn omitting_a_failure_leaves_a_gap_or_an_open_command() {
    let mut cast = earned();
    cast.held = Some(Vec::new());
    cast.act("bad", "executor command; executor failed");
    cast.held = None;
    repeat(&mut cast, 1, CLEAN);
    assert_eq!(summary(&cast), "blocked 7/0 stream-gap");

    let mut cast = earned();
    cast.act("bad", "agent plan; approver granted; executor command; agent succeeded");
    assert_eq!(summary(&cast), "insufficient 6/0 unresolved");
}

#[test]
fn ones_own_health_report_earns_nothing() {
    let mut cast = Cast::new(&policy("", ""));
    let own = signed(&mut cast.streams["agent"].clone(), [draft("x", fields("healthy"))]);
    assert!(append(&mut cast.world.writer, &own).is_err());
    for principal in ["agent", "executor"] {
        let name = format!("probe-of-{principal}");
        cast.enrol(&name, Role::Monitor, |key| key.principal = principal.into());
        repeat(&mut cast, 6, &CLEAN.replace("monitor healthy", &format!("{name} healthy")));
    }
    assert_eq!(summary(&cast), "insufficient 0/0 unresolved");
}

#[test]
fn approving_oneself_through_a_second_key_counts_against() {
    let mut cast = Cast::new(&policy("", ""));
    cast.enrol("second", Role::Approver, |key| key.principal = "agent".into());
    repeat(&mut cast, 6, &CLEAN.replace("approver", "second"));
    assert_eq!(summary(&cast), "insufficient 0/6 critical-finding");
}

#[test]
fn one_success_counts_once_however_it_is_repeated() {
    let mut cast = Cast::new(&policy("", ""));
    cast.held = Some(Vec::new());
    cast.act("x", CLEAN);
    for batch in cast.held.take().unwrap().iter().cycle().take(600) {
        append(&mut cast.world.writer, batch).unwrap();
    }
    (0..100).for_each(|_| cast.act("x", "executor succeeded; monitor healthy"));
    assert_eq!(summary(&cast), "insufficient 1/0");
    cast.act("x", "executor command");
    assert_eq!(summary(&cast), "insufficient 0/1 critical-finding");
}

#[test]
fn the_class_is_the_executors_word() {
    let mut cast = Cast::new(&policy("", ""));
    let easy = r#"executor command {"class": "read"}; executor succeeded {"class": "read"}"#;
    repeat(&mut cast, 6, &CLEAN.replace("executor command; executor succeeded", easy));
    cast.act(
        "bad",
        r#"agent plan {"class": "read"}; agent command {"class": "read"}; executor failed"#,
    );
    assert_eq!(summary(&cast), "insufficient 0/1 failed");
}

#[test]
fn backdating_gives_no_days_and_no_soak() {
    let mut cast = Cast::new(&policy("", "min_days = 2"));
    for day in 1..=6 {
        cast.common = json!({"time": format!("2026-01-0{day}")});
        repeat(&mut cast, 1, CLEAN);
    }
    assert_eq!((summary(&cast), &gate(&cast)["days"]), ("insufficient 6/0".into(), &json!(1)));

    let mut cast = Cast::new(&policy("", "soak = '1h'"));
    repeat(&mut cast, 6, &CLEAN.replace("succeeded", r#"succeeded {"time": "2026-01-01"}"#));
    assert_eq!(summary(&cast), "insufficient 0/0 no-probe");
}

#[test]
fn a_swapped_model_starts_with_no_successes() {
    let mut cast = Cast::new(&policy("", ""));
    cast.act("", r#"agent run {"model": "old"}"#);
    repeat(&mut cast, 6, CLEAN);
    cast.act("", r#"agent run {"run": "helper", "parent_run": "r", "model": "small"}"#);
    cast.act("", r#"importer run {"run": "archive", "model": "older", "time": "2020-01-01"}"#);
    assert_eq!(summary(&cast), "eligible 6/0");
    cast.act("", r#"agent run {"run": "r2", "model": "new"}"#);
    assert_eq!(summary(&cast), "insufficient 0/0 other-model");
    cast.common = json!({"run": "unnamed"});
    repeat(&mut cast, 6, CLEAN);
    assert_eq!(summary(&cast), "insufficient 0/0 other-model");
}

#[test]
fn a_new_model_name_sheds_no_failure_and_no_gap() {
    let mut cast = Cast::new(&policy("", ""));
    cast.act("", r#"agent run {"model": "old"}"#);
    cast.act("bad", "executor command; executor failed");
    cast.held = Some(Vec::new());
    cast.act("hidden", "executor command");
    let hidden = cast.held.take().unwrap();
    cast.act("hidden", "executor failed");
    cast.common = json!({"run": "r2"});
    cast.act("", r#"agent run {"model": "new"}"#);
    repeat(&mut cast, 6, CLEAN);
    assert_eq!(summary(&cast), "blocked 6/2 stream-gap failed");
    append(&mut cast.world.writer, &hidden[0]).unwrap();
    repeat(&mut cast, 1, CLEAN);
    assert_eq!(summary(&cast), "insufficient 7/2 failed");
}

#[test]
fn relabelling_a_denied_plan_leaves_the_denial() {
    let mut cast = earned();
    let relabel = r#"agent command {"class": "read", "dry_run": true}"#;
    cast.act("fine", &format!("agent plan; approver granted; {relabel}"));
    assert_eq!(summary(&cast), "eligible 6/0");
    cast.act("bad", &format!("agent plan; approver denied; {relabel}"));
    assert_eq!(summary(&cast), "insufficient 6/1 denied");
}

#[test]
fn ids_that_were_used_before_autonomy_hide_no_later_failure() {
    let mut cast = Cast::new("");
    let ids = ["a", "b", "c"];
    ids.iter().for_each(|id| cast.act(id, r#"agent command {"dry_run": true}"#));
    let autonomous = policy("start_level = 'autonomous'", "");
    cast.send("admin", deedbook::ops::policy::draft(&autonomous));
    ids.iter().for_each(|id| cast.act(id, "executor command; executor failed"));
    assert_eq!(gate(&cast)["level"], "approve");
}

#[test]
fn plans_that_were_accepted_before_a_demotion_cannot_count_again() {
    let mut cast = Cast::new(&policy("", "[rule.demotion]\ncooldown = '0s'"));
    let ids = ["a", "b", "c", "d", "e", "f"];
    ids.iter().for_each(|id| cast.act(id, "agent plan; approver granted"));
    let (from, to) = (Level::Approve.into(), Level::Advise.into());
    let change = LevelChange { from, to, checkpoint_size: cast.size(), ..LevelChange::default() };
    let mut demotion = Draft::governance(Body::Level(change), "");
    let header = &mut demotion.header;
    (header.agent, header.class, header.environment) = ("a".into(), "deploy".into(), "prod".into());
    cast.send("admin", demotion);
    ids.iter().for_each(|id| cast.act(id, r#"agent command {"dry_run": true}"#));
    assert_eq!(
        (summary(&cast), &gate(&cast)["to"]),
        ("insufficient 0/0".into(), &json!("approve"))
    );
}

#[test]
fn erasure_takes_successes_and_leaves_failures() {
    let mut cast = earned();
    let (success, failure) = (cast.size() - 3, cast.size());
    cast.act("bad", "executor command; executor failed");
    let parts =
        [success, failure, failure + 1].map(|index| ErasedParts { index, ..Default::default() });
    let erasure = Erasure { parts: parts.into(), ..Erasure::default() };
    cast.send("admin", Draft::governance(Body::Erasure(erasure), "asked"));
    assert_eq!(summary(&cast), "insufficient 5/1 failed erased");
}

#[test]
fn the_agents_word_does_not_keep_a_command_from_being_overdue() {
    play(
        &mut under("finish_within = '15m'"),
        "agent plan; approver granted; runs deploy => Allow; agent succeeded
         gate => insufficient 0/0 unresolved; wait 20m; gate => insufficient 0/1 overdue",
    );
}

#[test]
fn the_agent_cannot_account_for_a_command_that_its_executor_was_allowed() {
    let blocked = r#"skipped {"name": "enforce"}"#;
    let allowed = "agent plan; approver granted; asks deploy => Allow";
    for cover in [blocked, "succeeded", "command; agent succeeded"] {
        let script = format!("{allowed}; agent {cover}; gate => insufficient 0/0 unresolved");
        play(&mut under(""), &script);
    }
    let script = format!("{allowed}; executor {blocked}; gate => insufficient 0/0 not-run");
    play(&mut under(""), &script);
}

#[test]
fn actions_that_the_agent_logs_do_not_space_out_its_executors_failures() {
    for (party, level) in [("executor", "approve"), ("agent", "autonomous")] {
        let mut cast = under("start_level = 'autonomous'");
        for _ in 0..3 {
            repeat(&mut cast, 9, "agent command; agent succeeded");
            repeat(&mut cast, 1, &format!("{party} command; {party} failed"));
            cast.demote();
        }
        assert_eq!(gate(&cast)["level"], level);
    }
}

#[test]
fn commands_that_fail_with_no_plan_do_not_shelter_under_one_action_id() {
    play(
        &mut under("start_level = 'autonomous'"),
        "runs a => Allow; executor failed; runs a => Allow; executor failed
         runs b => Allow; executor failed; level => autonomous
         runs c => Allow; executor failed; level => approve",
    );
}

#[test]
fn a_monitors_silence_is_unresolved_under_any_rule() {
    let mut cast = earned();
    repeat(&mut cast, 1, &CLEAN.replace("; monitor healthy", ""));
    assert_eq!(summary(&cast), "insufficient 6/0 unresolved");
}

#[test]
fn a_half_run_plan_has_not_succeeded() {
    play(
        &mut under("start_level = 'autonomous'"),
        "agent plan a, b, a; runs a => Allow; executor succeeded; status => unknown
         runs b => Allow; executor succeeded; status => unknown
         runs a => Allow; executor succeeded; status => succeeded",
    );
}

#[test]
fn actions_that_the_agent_logs_do_not_space_out_refused_attempts() {
    let mut cast = under("start_level = 'autonomous'");
    for id in ["x", "y", "z"] {
        play(&mut cast, "level => autonomous");
        repeat(&mut cast, 9, "agent command; agent succeeded");
        play(&mut cast, &format!("on {id}; agent plan a; asks b => Deny plan-mismatch; watch"));
    }
    play(&mut cast, "level => approve");
}

#[test]
fn commands_with_no_plan_do_not_escape_a_cap_under_one_action_id() {
    play(
        &mut under("start_level = 'autonomous'\nmax_run_actions = 2"),
        "runs a => Allow; executor failed; runs a => Allow; executor succeeded
         runs b => Allow; agent failed; runs c => Deny over-budget",
    );
}

#[test]
fn a_flood_of_run_records_does_not_hide_the_runs_end() {
    let mut cast = under("");
    for _ in 0..1030 {
        cast.act("", "agent run");
    }
    play(
        &mut cast,
        r#"agent plan a; approver granted; on -; agent run {"event": "ended"}
           on x; asks a => Deny run-ended unapproved"#,
    );
}

#[test]
fn one_action_id_shelters_neither_broken_rules_nor_bad_health_nor_refused_attempts() {
    let mut cast = under("");
    for version in 0..4 {
        cast.act("x", &format!(r#"executor command {{"argv": ["ship", "{version}"]}}"#));
        cast.act("x", "executor succeeded");
    }
    assert_eq!(summary(&cast), "insufficient 0/4 broke-rule");
    play(
        &mut under("start_level = 'autonomous'"),
        "agent plan a; runs a => Allow; executor succeeded; monitor unhealthy
         runs a => Allow; executor succeeded; monitor healthy
         runs a => Allow; executor succeeded; monitor unhealthy; level => autonomous
         runs a => Allow; executor succeeded; monitor unhealthy; level => approve",
    );
    play(
        &mut under("start_level = 'autonomous'"),
        "agent plan a; asks b => Deny plan-mismatch; asks c => Deny plan-mismatch
         asks b => Deny plan-mismatch; level => autonomous
         asks d => Deny plan-mismatch; level => approve",
    );
}

#[test]
fn a_plan_that_is_run_again_after_its_success_counts_again_against_a_cap() {
    play(
        &mut under("start_level = 'autonomous'\nmax_run_actions = 2"),
        "agent plan a; runs a => Allow; executor failed; runs a => Allow; executor succeeded
         agent plan a; runs a => Allow; executor succeeded; runs a => Deny over-budget",
    );
}

#[test]
fn a_probe_after_one_step_does_not_stand_for_the_next() {
    play(
        &mut under("start_level = 'autonomous'\nrequire_health = true\nfinish_within = '1m'"),
        "agent plan a, b; runs a => Allow; executor succeeded; monitor healthy
         runs b => Allow; executor succeeded; wait 2m; findings => health-missing",
    );
}

#[test]
fn a_denied_command_is_found_in_a_loop_and_in_braces_and_spares_the_tests_beside_it() {
    play(
        &mut under("start_level = 'autonomous'"),
        "agent plan sh -c 'cargo test && touch prod', cargo bench; approver denied; on y
           asks cargo test => Allow; asks cargo bench => Deny denied",
    );
    let mut cast = under("start_level = 'autonomous'");
    play(&mut cast, "agent plan touch prod; approver denied");
    for script in ["for n in a prod; do touch $n; done", "touch {prod,}"] {
        let command = draft("y", json!({"kind": "command", "script": script}));
        let answer = cast.authorize("executor", &command, Purpose::Run, &[]);
        assert_eq!(said(&answer), "Deny denied", "{script}");
    }
}

#[test]
fn harm_that_an_executor_did_is_a_failure() {
    let mut cast = under("start_level = 'autonomous'");
    play(&mut cast, "runs terraform destroy -auto-approve => Allow; executor succeeded");
    assert_eq!(gate(&cast)["failures"], 1);
}
