use deedbook::query::gate::GateRow;
use serde_json::json;

use super::{earned, gate, policy, repeat, summary};
use crate::support::cast::{CLEAN, Cast, DAY, SECOND};

#[test]
fn autonomy_takes_73_clean_actions_and_39_more_for_a_failure() {
    let mut cast = Cast::new(&policy("", "max_failure_rate = 0.05"));
    let standing = |cast: &Cast| json!([gate(cast)["verdict"], gate(cast)["needed"]]);
    assert_eq!(standing(&cast), json!(["insufficient", 73]));
    repeat(&mut cast, 72, CLEAN);
    assert_eq!(standing(&cast), json!(["insufficient", 1]));
    repeat(&mut cast, 1, CLEAN);
    assert_eq!(standing(&cast), json!(["eligible", 0]));
    assert_eq!(gate(&cast)["oversight"]["signs"].as_array().unwrap().len(), 3);
    cast.act("bad", r#"agent failed {"run": "other"}"#);
    assert_eq!(standing(&cast), json!(["insufficient", 39]));
}

#[test]
fn each_action_counts_for_what_was_attested() {
    let cases = [
        ("agent plan", "eligible 6/0 not-run"),
        (r#"executor command {"dry_run": true}; executor failed"#, "eligible 6/0 dry-run"),
        (
            "agent plan; approver granted; agent command; agent succeeded; monitor healthy",
            "eligible 6/0 not-attested",
        ),
        ("importer command; importer succeeded", "eligible 6/0 not-attested"),
        (
            "agent plan; approver waived; executor command; executor succeeded; monitor healthy",
            "eligible 6/0 not-approved",
        ),
        (
            "agent plan; approver granted; executor command; executor succeeded",
            "insufficient 6/0 unresolved",
        ),
        (
            "agent plan; monitor fail; approver granted; executor command; executor succeeded; monitor healthy",
            "insufficient 6/1 broke-rule",
        ),
        ("importer command; importer failed", "insufficient 6/1 failed"),
        ("agent plan; approver denied", "insufficient 6/1 denied"),
        ("executor command; executor succeeded; executor rollback", "insufficient 6/1 rolled-back"),
        ("executor command; executor succeeded; monitor degraded", "insufficient 6/1 unhealthy"),
        (r#"executor command {"deadline": "2020-01-01"}"#, "insufficient 6/1 overdue"),
        (
            "executor command; executor succeeded; monitor opened",
            "blocked 6/1 open-incident incident",
        ),
        (
            "executor command; executor succeeded; monitor opened; importer closed",
            "blocked 6/1 open-incident incident",
        ),
        (
            "executor command; executor succeeded; monitor opened; approver closed",
            "insufficient 6/1 incident",
        ),
        (
            r#"executor command {"class": "other"}; monitor opened {"class": "other"}"#,
            "eligible 6/0",
        ),
        (
            r#"monitor opened {"action": "", "class": ""}"#,
            "blocked 0/1 open-incident incident in-incident",
        ),
    ];
    let judged = cases.iter().map(|(script, _)| {
        let mut cast = earned();
        cast.act("one-more", script);
        summary(&cast)
    });
    let wrong: Vec<_> = cases.iter().zip(judged).filter(|(case, found)| case.1 != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_retry_earns_nothing_and_one_run_gives_only_its_share() {
    let mut cast = Cast::new(&policy("", "max_per_run = 2"));
    cast.act("first-try", "executor command; executor failed");
    repeat(&mut cast, 4, CLEAN);
    assert_eq!(summary(&cast), "insufficient 2/1 failed retry run-cap");
}

#[test]
fn health_must_be_seen_after_the_soak_time() {
    let mut cast = Cast::new(&policy("", "soak = '1h'"));
    cast.act("x", CLEAN);
    cast.wait(3600 * SECOND);
    assert_eq!(summary(&cast), "insufficient 0/0 unresolved");
    cast.act("x", "monitor healthy");
    assert_eq!(summary(&cast), "insufficient 1/0");
}

#[test]
fn advice_is_earned_by_days_and_runs() {
    let mut cast = Cast::new(&policy("start_level = 'observe'", "min_days = 2\nmin_runs = 2"));
    repeat(&mut cast, 2, "agent plan");
    cast.wait(DAY);
    repeat(&mut cast, 1, "agent plan");
    assert_eq!(
        json!([gate(&cast)["to"], gate(&cast)["reasons"][0]["code"]]),
        json!(["advise", "runs"])
    );
    repeat(&mut cast, 1, r#"agent plan {"run": "r2"}"#);
    assert_eq!(summary(&cast), "eligible 4/0");
    assert_eq!(summary(&Cast::new(&policy("start_level = 'observe'", ""))), "insufficient 0/0");
}

#[test]
fn acting_is_earned_by_plans_that_were_accepted_unchanged() {
    let mut cast = Cast::new(&policy("start_level = 'advise'", ""));
    repeat(&mut cast, 6, "agent plan; approver granted");
    cast.act("ignored", "agent plan");
    assert_eq!(summary(&cast), "eligible 6/0 undecided");
    cast.act(
        "edited",
        r#"agent plan; agent plan {"steps": [{"argv": ["other"]}]}; approver granted"#,
    );
    cast.act("refused", "agent plan; approver denied");
    assert_eq!(summary(&cast), "insufficient 6/2 denied edited undecided");
}

#[test]
fn what_no_evidence_would_mend_blocks() {
    let cast = earned();
    for (more, code) in [
        (json!({"class": "other"}), "no-rule"),
        (json!({"to": "approve"}), "already"),
        (json!({"policy": policy("ceiling = 'approve'", "")}), "ceiling"),
        (
            json!({"policy": policy("start_level = 'advise'", ""), "to": "autonomous"}),
            "skipped-level",
        ),
    ] {
        let mut query = json!({"agent": "a", "class": "deploy", "environment": "prod"});
        query.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let row = cast.rows::<GateRow>(query).remove(0);
        assert_eq!(json!([row["verdict"], row["reasons"][0]["code"]]), json!(["blocked", code]));
    }
}

#[test]
fn a_tried_policy_judges_as_it_would_once_set() {
    let mut cast = earned();
    let stricter = policy("require_checks = ['lint']\nrequire_sandbox = true", "");
    let query = json!({"agent": "a", "class": "deploy", "environment": "prod", "policy": stricter});
    let tried = cast.rows::<GateRow>(query).remove(0);
    cast.send("admin", deedbook::ops::policy::draft(&stricter));
    assert_eq!(tried["excluded"], gate(&cast)["excluded"]);
    assert_eq!(summary(&cast), "insufficient 0/0 unchecked");
}

#[test]
fn at_the_top_nothing_is_lacking_and_straying_from_the_plan_demotes() {
    let mut cast = Cast::new(&policy("start_level = 'autonomous'", ""));
    repeat(&mut cast, 2, "agent plan; executor command; executor succeeded; monitor healthy");
    assert_eq!((summary(&cast), &gate(&cast)["needed"]), ("blocked 2/0 already".into(), &json!(0)));
    cast.act("astray", r#"agent plan; executor command {"argv": ["wipe"]}"#);
    assert_eq!(gate(&cast)["level"], "approve");
}

#[test]
fn a_past_that_each_party_enters_in_one_go_up_to_today_has_no_wrong_clock() {
    let mut cast = Cast::new("");
    for line in ["agent plan", "executor command", "executor succeeded"] {
        for (id, day) in [("a", "10"), ("b", "12"), ("c", "15")] {
            cast.common = json!({"time": format!("2027-01-{day}T07:00:00Z")});
            cast.act(id, line);
        }
    }
    assert_eq!(cast.codes(), "");
    cast.common = json!({"time": "2027-01-01T07:00:00Z"});
    cast.act("d", "executor command");
    assert_eq!(cast.codes(), "clock-skew");
}

#[test]
fn a_decision_that_is_sent_again_counts_once() {
    let cases = [
        ("agent plan; approver granted; approver granted; executor command", 1),
        ("agent plan; approver granted; agent plan; approver granted; executor command", 1),
        ("agent plan; approver denied; approver denied; approver granted; executor command", 2),
        (
            "agent plan; approver granted; executor command; executor failed; approver granted; executor command",
            2,
        ),
    ];
    for (script, decisions) in cases {
        let mut cast = Cast::new(&policy("", ""));
        cast.act("a", &format!("{script}; executor succeeded; monitor healthy"));
        assert_eq!(gate(&cast)["oversight"]["decisions"], decisions, "{script}");
    }
}
