//! An approval covers exactly what was seen, once, and a denial holds.

use deedbook::proto::{
    stream::Draft,
    v1::{ErasedParts, Erasure, Role, governance::Body},
};

use super::script::{play, promoted, under, with_bob};
use crate::support::cast::Cast;

#[test]
fn steps_run_in_order_and_stop_at_a_failure() {
    let granted = "agent plan backup, drop; approver granted";
    for script in [
        "runs drop => Deny plan-mismatch; gate => insufficient 0/1 refused; status => denied",
        "runs backup => Allow; executor failed; runs drop => Deny plan-mismatch",
        "runs backup => Allow; runs drop => Deny step-unfinished; gate => insufficient 0/0 unresolved
         executor succeeded; runs drop => Allow; executor succeeded; monitor healthy
         findings => -; gate => insufficient 1/0",
        // The agent's word for the backup lets nothing go on.
        r#"agent command {"argv": ["backup"]}; agent succeeded; runs drop => Deny step-unfinished"#,
        "runs backup => Allow; agent succeeded; runs drop => Deny step-unfinished",
        r#"executor command {"argv": ["drop"]}; findings => plan-mismatch"#,
        r#"executor command {"argv": ["backup"]}; executor failed
           executor command {"argv": ["drop"]}; findings => plan-mismatch"#,
    ] {
        play(&mut under(""), &format!("{granted}\n{script}"));
    }
    play(
        &mut under("start_level = 'autonomous'"),
        "agent plan backup, drop; runs drop => Deny plan-mismatch
         runs backup => Allow; executor failed; runs drop => Deny plan-mismatch
         runs backup => Allow; executor succeeded; runs drop => Allow; findings => -",
    );
}

#[test]
fn a_retry_goes_on_from_the_failed_step_and_its_grant_serves_once() {
    play(
        &mut under(""),
        "agent plan a, b, c; approver granted
         runs a => Allow; executor succeeded; runs b => Allow; executor failed; pending => -
         runs b => NeedsApproval approval-spent; pending => retry
         bob granted; pending => -
         runs b => Allow; executor succeeded; runs c => Allow; executor succeeded
         runs a => NeedsApproval approval-spent; findings => -",
    );
}

#[test]
fn a_late_click_buys_no_second_run() {
    let granted = "agent plan; approver granted";
    let spent = "runs deploy => NeedsApproval approval-spent";
    for ran in [
        "runs deploy => Allow; executor succeeded; bob granted",
        "runs deploy => Allow; executor failed; bob granted",
        "runs deploy => Allow; bob granted; executor succeeded",
        "runs deploy => Allow; executor succeeded; approver granted",
        // The loser of a race has not asked for a second run.
        "runs deploy => Allow; runs deploy => NeedsApproval approval-spent; executor succeeded
         pending => -; bob granted",
    ] {
        play(&mut under(""), &format!("{granted}; {ran}; pending => -; {spent}"));
    }
    for (ending, again, found) in [
        ("succeeded", "bob", "approval-reused"),
        ("failed", "bob", "approval-reused?"),
        ("failed", "approver", "-"),
    ] {
        let script = format!(
            "{granted}; executor command; executor {ending}; {again} granted; executor command
             findings => {found}"
        );
        play(&mut under(""), &script);
    }
}

#[test]
fn a_second_run_needs_as_many_new_grants_as_the_first() {
    play(
        &mut under("require_approvals = 2"),
        "agent plan; approver granted; bob granted; runs deploy => Allow; executor succeeded
         runs deploy => NeedsApproval approval-spent; approver granted; pending => retry
         runs deploy => NeedsApproval approval-spent; bob granted
         runs deploy => Allow; executor succeeded; findings => -",
    );
}

#[test]
fn an_unspent_grant_ends_with_its_key_or_its_run() {
    let granted = "agent plan; approver granted";
    let lapsed = "executor command; findings => approval-expired unapproved";
    let ends = r#"on -; agent run {"event": "ended"}"#;
    for script in [
        format!(
            "revoke approver; runs deploy => NeedsApproval unapproved; pending => approval; {lapsed}"
        ),
        format!(
            "{ends}; on x; runs deploy => Deny run-ended unapproved; pending => -; executor command; executor succeeded; findings => approval-expired unapproved"
        ),
        format!(
            "{ends}; agent run; on x; runs deploy => NeedsApproval unapproved; bob granted; runs deploy => Allow"
        ),
        "runs deploy => Allow; revoke approver; executor succeeded; findings => -".into(),
    ] {
        play(&mut under(""), &format!("{granted}; {script}"));
    }
    let mut cast = under("");
    let expires = cast.now() + 60_000_000;
    cast.enrol("brief", Role::Approver, |key| key.expires = expires);
    play(
        &mut cast,
        &format!(
            "agent plan; brief granted; wait 2m; runs deploy => NeedsApproval unapproved; {lapsed}"
        ),
    );
}

#[test]
fn a_grant_needs_a_plan() {
    play(
        &mut under(""),
        "approver granted; runs deploy => NeedsApproval no-plan
         executor command; executor succeeded; findings => unapproved; gate => insufficient 0/1 broke-rule",
    );
}

#[test]
fn a_denial_holds_against_its_steps_for_the_whole_run() {
    let denied = "agent plan backup, drop db; approver denied";
    for script in [
        "agent plan drop db; runs drop db => Deny denied",
        "on y; runs drop db => Deny denied; status => denied; gate => blocked 0/2 already denied refused",
        "on y; agent plan drop db; bob granted; runs drop db => Deny denied; pending => denial",
        "on y; runs sh -c 'true && /bin/drop db' => Deny denied",
        r#"on y; runs drop db {"cwd": "/elsewhere", "digests": {"db": "1"}} => Deny denied"#,
        "on y; minds drop db => Deny denied; minds drop other => Allow",
        r#"on y; executor command {"argv": ["drop", "db"]}; findings => ran-after-denial"#,
        "agent plan ls; runs ls => Allow; findings => -",
        r#"runs drop db {"run": "another"} => Allow; findings => -"#,
        "on y; agent plan drop db; approver granted; runs drop db => Allow; findings => -
         on z; runs backup => Deny denied; on x; minds drop db => Deny denied",
        "approver granted; approver denied; runs backup => Deny denied; pending => -",
    ] {
        play(&mut promoted(under("")), &format!("{denied}\n{script}"));
    }
    play(
        &mut under("start_level = 'autonomous'"),
        "runs deploy => Allow; executor succeeded; on y; agent plan; approver denied; findings => -",
    );
}

#[test]
fn a_denial_needs_no_policy_and_outlasts_the_erasure_of_its_plan() {
    play(
        &mut with_bob(Cast::new("")),
        "minds deploy => Allow; agent plan; bob denied; minds deploy => Deny denied",
    );

    let mut cast = under("start_level = 'autonomous'");
    let index = cast.size();
    play(&mut cast, "agent plan; approver denied");
    let parts = vec![ErasedParts { index, ..ErasedParts::default() }];
    let erasure = Body::Erasure(Erasure { parts, ..Erasure::default() });
    cast.send("admin", Draft::governance(erasure, "asked"));
    play(
        &mut cast,
        "runs deploy => Deny denied no-plan; on y; runs deploy => NeedsApproval no-plan",
    );
}

#[test]
fn a_denied_script_denies_each_command_of_it_that_changes_something_in_any_spelling() {
    let script = "set -e; cd /srv; echo starting; cat notes | grep x; ./backup; ./deploy 1.4 >out";
    let denied =
        format!("agent plan {{\"steps\": [{{\"script\": {:?}}}]}}", script.replace("; ", "\n"));
    for (command, answer) in [
        ("./deploy 1.4", "Deny denied"),
        ("./backup", "Deny denied"),
        ("sh ./deploy 1.4", "Deny denied"),
        ("timeout 9 env -i nice -n 5 ./deploy 1.4", "Deny denied"),
        ("sudo -p word ./deploy 1.4", "Deny denied"),
        ("bash -euo pipefail -c './deploy 1.4 2>&1'", "Deny denied"),
        ("bash -O extglob -c './deploy 1.4 # again'", "Deny denied"),
        ("sh -c 'if ./deploy 1.4;then :;fi'", "Deny denied"),
        ("sh -c '{ ./deploy 1.4;}'", "Deny denied"),
        ("sh -c './deploy 1.4;fi ('", "Deny denied"),
        ("sh -c 'set -e;cd /srv;echo starting;cat notes | grep x'", "Allow"),
        ("./deploy 1.5", "Allow"),
    ] {
        play(
            &mut under(""),
            &format!("{denied}; approver denied; on y; minds {command} => {answer}"),
        );
    }
}

#[test]
fn a_demotion_after_a_permit_does_not_make_its_changed_file_a_breach() {
    play(
        &mut under("start_level = 'autonomous'"),
        r#"agent plan {"steps": [{"argv": ["apply"], "digests": {"f": "1"}}]}; approver granted
           asks apply {"digests": {"f": "2"}} => Allow
           on y; agent plan; approver denied; executor command; watch; level => approve
           on x; executor command {"argv": ["apply"], "digests": {"f": "2"}}
           findings => ran-after-denial"#,
    );
}
