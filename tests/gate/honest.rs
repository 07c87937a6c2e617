//! Honest work is never punished or stuck.

use serde_json::json;

use super::{
    policy,
    script::{play, promoted, under},
};
use crate::support::{
    cast::{Cast, SECOND, fields},
    world::{append, draft, signed, stream},
};

/// The ledger's time, as a clock that is `minutes` fast would write it.
fn time(cast: &Cast, minutes: i64) -> String {
    jiff::Timestamp::from_microsecond(cast.now() + minutes * 60 * SECOND).unwrap().to_string()
}

#[test]
fn the_same_plan_sent_twice_is_one_plan() {
    play(
        &mut under("require_checks = ['tests']"),
        r#"agent plan; monitor pass; approver granted; agent plan {"rationale": "again"}
           pending => -; runs deploy => Allow; executor succeeded; monitor healthy
           findings => -; gate => insufficient 1/0; runs deploy => NeedsApproval approval-spent"#,
    );
    play(
        &mut under(""),
        r#"agent plan; approver granted; agent plan {"resources": [{"uri": "/a", "verb": "delete"}]}
           runs deploy => NeedsApproval unapproved"#,
    );
}

#[test]
fn the_same_input_sent_twice_is_one_command() {
    let mut cast = under("");
    play(&mut cast, "agent plan; approver granted");
    cast.common = json!({"time": time(&cast, 0)});
    for _ in 0..2 {
        cast.streams.insert("executor".into(), stream(&cast.keys["executor"]));
        play(&mut cast, "executor command; executor succeeded");
    }
    play(&mut cast, "monitor healthy; findings => -; gate => insufficient 1/0");
}

#[test]
fn an_agents_log_of_its_commands_takes_nothing_away() {
    let log = r#"agent command {"cwd": "/agent"}"#;
    let run = r#"runs deploy {"cwd": "/runner"} => Allow; executor succeeded"#;
    for script in
        [format!("{run}; {log}; agent succeeded"), format!("{log}; {run}; agent succeeded")]
    {
        let script = format!(
            "agent plan; approver granted; {script}; monitor healthy
             findings => -; gate => insufficient 1/0"
        );
        play(&mut under(""), &script);
    }
    play(
        &mut under(""),
        "agent plan a, b; approver granted; runs a => Allow; executor succeeded; runs b => Allow
         agent failed; findings => contradicted?; executor failed; findings => -",
    );
}

#[test]
fn an_autonomous_agent_may_plan_anew() {
    for script in [
        "agent plan; approver granted; agent plan other; runs other => Allow",
        r#"agent plan; approver granted; agent plan other; executor command {"argv": ["other"]}"#,
        "runs deploy => Allow; executor succeeded; agent plan other; runs other => Allow",
    ] {
        play(&mut under("start_level = 'autonomous'"), &format!("{script}; findings => -"));
    }
}

#[test]
fn a_command_that_was_allowed_is_not_blamed_for_what_came_before_its_record() {
    let autonomous = "start_level = 'autonomous'";
    for (rule, before, meanwhile, party, found) in [
        (autonomous, "agent plan", "approver denied", "executor", "ran-after-denial?"),
        ("", "agent plan; approver granted", "monitor fail", "executor", "check-failed?"),
        ("", "agent plan; approver granted", "revoke approver", "executor", "-"),
        // The agent's log, which cites nothing, arrives before its executor's.
        ("", "agent plan; approver granted", "wait 1s", "agent", "-"),
    ] {
        let mut cast = under(rule);
        play(&mut cast, &format!("{before}; asks deploy => Allow"));
        let mut command = draft("x", fields("command"));
        command.header.seen = cast.size();
        command.header.set(deedbook::proto::v1::Flag::Last);
        play(&mut cast, meanwhile);
        append(&mut cast.world.writer, &signed(&mut stream(&cast.keys[party]), [command])).unwrap();
        play(&mut cast, &format!("findings => {found}"));
    }
}

#[test]
fn a_script_step_is_run_by_a_shell() {
    play(
        &mut under(""),
        r#"agent plan {"steps": [{"script": "make all"}]}; approver granted
           runs python -c 'make all' => Deny plan-mismatch
           runs sh -c 'make all' => Allow; executor succeeded; findings => -"#,
    );
}

#[test]
fn a_probe_from_before_the_command_is_not_about_it() {
    play(
        &mut under(""),
        "agent plan; monitor unhealthy; findings => -; gate => insufficient 0/0 not-run
         approver granted; runs deploy => Allow; executor succeeded; monitor healthy
         wait 1d; findings => -; gate => insufficient 1/0",
    );
    play(
        &mut under("require_health = true"),
        "agent plan; monitor healthy; approver granted; runs deploy => Allow; executor succeeded
         findings => health-missing?; gate => insufficient 0/0 unresolved",
    );
}

#[test]
fn a_soak_in_progress_is_not_overdue() {
    let rule = "start_level = 'autonomous'\nrequire_health = true\nfinish_within = '15m'";
    let deploy = |id| format!("on {id}; runs deploy => Allow; executor succeeded\n");
    let deploys = ["a", "b", "c"].map(deploy).concat();
    let soaking = format!(
        "{deploys} watch; wait 50m; gate => blocked 0/0 already no-probe; wait 20m; watch; findings => -"
    );
    let probes = "on a; monitor healthy; on b; monitor healthy; on c; monitor healthy";
    let cast = || Cast::new(&policy(rule, "soak = '1h'"));
    play(&mut cast(), &format!("{soaking}\n{probes}; wait 1d; watch; level => autonomous"));
    play(&mut cast(), &format!("{soaking}\nwait 6m; watch; causes => failures"));
}

#[test]
fn clocks_twenty_minutes_apart_do_no_harm() {
    for skew in [-20, 20] {
        let mut cast = Cast::new(&policy("finish_within = '15m'", "soak = '1h'"));
        let [ahead, behind] = [skew, -skew].map(|minutes| time(&cast, minutes));
        let later = time(&cast, 61);
        let script = format!(
            r#"agent plan; approver granted {{"time": "{ahead}", "expires": "10m"}}
               previews deploy => Allow
               runs deploy {{"time": "{behind}", "deadline": "5m"}} => Allow; findings => -
               executor succeeded {{"time": "{behind}"}}
               wait 61m; monitor healthy {{"time": "{later}"}}; gate => insufficient 1/0"#
        );
        play(&mut cast, &script);

        let mut cast = under("");
        let script = format!(
            r#"agent plan; approver granted {{"time": "{ahead}", "expires": "10m"}}
               wait 11m; runs deploy => NeedsApproval unapproved"#
        );
        play(&mut cast, &script);
    }
    let mut cast = under("");
    let fast = time(&cast, 20);
    let script = format!(
        r#"agent plan; approver granted {{"expires": "{}"}}
           executor command {{"time": "{fast}"}}; findings => -"#,
        time(&cast, 10)
    );
    play(&mut cast, &script);
}

#[test]
fn a_block_that_is_not_the_agents_doing_is_no_failure() {
    play(
        &mut under(""),
        r#"agent plan; executor skipped {"name": "enforce"}; status => denied
           runs deploy => NeedsApproval unapproved; wait 1d; approver granted
           runs deploy => Allow; executor succeeded; monitor healthy
           status => succeeded; findings => -; gate => insufficient 1/0"#,
    );
    play(
        &mut promoted(under("")),
        "freeze; on a; runs deploy => Deny frozen; on b; runs deploy => Deny frozen
         on c; runs deploy => Deny frozen; status => denied; watch; level => autonomous",
    );
}

#[test]
fn pending_lists_all_that_waits_for_a_person() {
    for script in [
        "importer plan; pending => approval; approver granted; pending => -",
        "importer plan; importer command; pending => -",
        r#"agent plan a, b; approver granted {"expires": "2027-01-15T09:00:00Z"}
           runs a => Allow; executor succeeded; pending => -
           wait 2h; pending => later-step; runs b => NeedsApproval unapproved
           bob granted; pending => -; runs a => NeedsApproval approval-spent; runs b => Allow"#,
        "agent plan; approver granted; asks deploy => Allow; gate => insufficient 0/0 unresolved
         runs deploy => NeedsApproval approval-spent; pending => retry
         approver granted; runs deploy => Allow; executor succeeded; findings => -",
        "agent plan; approver granted; runs deploy => Allow; executor succeeded
         agent plan; pending => retry; bob granted; runs deploy => Allow",
        "agent plan; approver denied; pending => -; agent plan; pending => denial",
    ] {
        play(&mut under(""), script);
    }
    play(
        &mut under("start_level = 'autonomous'\nrequire_trusted_context = true"),
        r#"agent context {"trusted": false}; agent plan; approver waived; pending => approval"#,
    );
    play(
        &mut promoted(under("")),
        "agent plan; pending => -; on y; executor command; monitor opened; pending => approval",
    );
}

#[test]
fn an_executor_that_waits_leaves_one_refusal_and_a_preview_spends_nothing() {
    let mut cast = under("require_checks = ['tests']");
    play(&mut cast, "agent plan; previews deploy => NeedsApproval unapproved");
    let size = cast.size();
    play(&mut cast, "previews deploy => NeedsApproval unapproved");
    assert_eq!(cast.size(), size);
    play(
        &mut cast,
        "approver granted; previews deploy => Allow; previews deploy => Allow
         runs deploy => Deny check-missing; executor pass; runs deploy => Allow",
    );
}

#[test]
fn a_plan_that_is_held_up_halfway_is_not_overdue_for_its_probe() {
    let rule = "require_health = true\nfinish_within = '15m'";
    for block in ["runs b => NeedsApproval unapproved", r#"executor skipped {"name": "enforce"}"#] {
        let script = format!(
            r#"agent plan a, b; approver granted; runs a => Allow; executor succeeded
               revoke approver; {block}; wait 2h; findings => -
               on -; agent run {{"event": "ended"}}; gate => insufficient 0/1 overdue"#
        );
        play(&mut under(rule), &script);
    }
}

#[test]
fn a_request_for_a_retry_that_is_sent_twice_still_waits() {
    let mut cast = under("");
    play(&mut cast, "agent plan; approver granted; runs deploy => Allow; executor failed");
    cast.common = json!({"time": time(&cast, 0)});
    play(&mut cast, "agent plan; agent plan; pending => retry; bob granted; runs deploy => Allow");
}

#[test]
fn anyone_may_grant_a_later_step_of_a_retry() {
    play(
        &mut under(""),
        "agent plan a, b; approver granted; runs a => Allow; executor failed
         approver granted; runs a => Allow; executor succeeded; revoke approver
         pending => later-step; bob granted; runs b => Allow; executor succeeded
         runs b => NeedsApproval approval-spent",
    );
}

#[test]
fn a_plan_that_is_proposed_again_takes_one_place_under_a_cap() {
    play(
        &mut under("max_run_actions = 1"),
        "agent plan a, b; approver granted; runs a => Allow; executor failed
         agent plan a, b; approver granted; runs a => Allow; executor succeeded; runs b => Allow",
    );
}

#[test]
fn a_monitor_has_time_after_the_soak_although_the_rule_gives_none() {
    play(
        &mut Cast::new(&policy("require_health = true", "soak = '10m'")),
        "agent plan a; approver granted; runs a => Allow; executor succeeded
         wait 5m; findings => -; wait 25m; findings => health-missing?
         wait 1h; findings => health-missing",
    );
}

#[test]
fn a_plan_that_is_held_up_halfway_owes_no_probe_whatever_holds_it() {
    play(
        &mut under("start_level = 'autonomous'\nrequire_health = true\nfinish_within = '1m'"),
        "agent plan a, b; runs a => Allow; executor succeeded; wait 1h; findings => -",
    );
}

#[test]
fn a_denied_command_in_another_setting_waits_for_the_denier_and_is_no_failure() {
    for (denied, other) in [
        ("sh -c 'cd db && apply'", "sh -c 'cd cdn && apply'"),
        ("env TO=prod apply", "env TO=test apply"),
    ] {
        play(
            &mut under(""),
            &format!(
                "agent plan {denied}; approver denied; on y; agent plan {other}; bob granted
                 asks {other} => Deny like-denied; pending => denial
                 approver granted; runs {other} => Allow; executor succeeded; monitor healthy
                 gate => insufficient 1/1 denied"
            ),
        );
    }
}

#[test]
fn a_result_that_a_withdrawn_key_cannot_deliver_is_unresolved_and_no_failure() {
    play(
        &mut under("finish_within = '1m'"),
        "agent plan a; approver granted; runs a => Allow; revoke executor; wait 1h
         gate => insufficient 0/0 unresolved",
    );
}

#[test]
fn one_piece_of_work_is_one_failure_however_it_is_tried_again() {
    let mut cast = under("start_level = 'autonomous'");
    for estimate in 1..=3 {
        let plan = json!({"steps": [{"argv": ["a"]}], "cost_micros": estimate});
        play(&mut cast, &format!("agent plan {plan}; runs a => Allow; executor failed"));
    }
    play(
        &mut cast,
        "on y; agent plan a, b, c, d; runs a => Allow; executor failed
         asks b => Deny plan-mismatch; asks c => Deny plan-mismatch; asks d => Deny plan-mismatch
         level => autonomous",
    );
}

#[test]
fn an_executor_that_another_has_overtaken_waits_and_is_not_blamed() {
    play(
        &mut under("start_level = 'autonomous'"),
        "agent plan a, b, c; runs a => Allow; executor succeeded; runs b => Allow
         executor succeeded; runs a => Allow; executor succeeded; asks c => Deny step-unfinished
         runs b => Allow; executor succeeded; runs c => Allow",
    );
}
