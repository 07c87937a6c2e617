//! An erasure loses no finding, and brings none about.

use deedbook::{
    proto::v1::{Freeze, governance::Body},
    query::{erasure::Selector, findings::Finding},
};
use serde_json::{Value, json};

use super::{erase, run};
use crate::{
    review::findings::{CASES, cast_under},
    support::{
        cast::{Cast, DAY},
        world::{all_records, verify},
    },
};

/// Without the particulars, which quote content.
fn findings(cast: &Cast) -> Vec<Value> {
    let mut rows = cast.rows::<Finding>(json!({}));
    for row in &mut rows {
        (row["detail"], row["differences"]) = Default::default();
    }
    rows
}

/// Erases each record alone, then all one after another in both orders, then the run.
fn assert_unchanged(what: &str, play: impl Fn() -> Cast) {
    let records = all_records(play().world.writer.history());
    let own = records.iter().filter(|record| !record.header.is_governance());
    let each: Vec<Selector> = own.map(|record| Selector::Records(vec![record.index])).collect();
    let orders = [each.clone(), each.iter().rev().cloned().collect(), vec![run("r")]];
    for selectors in each.iter().map(|one| vec![one.clone()]).chain(orders) {
        let mut cast = play();
        let before = findings(&cast);
        for selector in &selectors {
            erase(&mut cast.world, selector, "asked").unwrap();
            assert_eq!(findings(&cast), before, "{what}: after {}", json!(selector));
        }
        assert!(selectors.len() == 1 || verify(&cast.world.disk).ok);
    }
}

#[test]
fn every_finding_code_survives_the_erasure_of_any_of_its_records() {
    for (rule, script, _) in CASES {
        assert_unchanged(script, || {
            let mut cast = cast_under(rule);
            cast.act("x", script);
            cast.wait(DAY);
            cast
        });
    }
}

#[test]
fn a_masked_copy_changes_no_finding() {
    let mut masked = 0;
    for (rule, script, _) in CASES {
        let mut cast = cast_under(rule);
        cast.act("x", script);
        cast.wait(DAY);
        let before = findings(&cast);
        for word in ["deploy", "prod", "wipe"] {
            masked += erase(&mut cast.world, &Selector::Text(word.into()), "asked").unwrap().masked;
            assert_eq!(findings(&cast), before, "{script}: after {word}");
        }
    }
    assert!(masked > 10);
}

#[test]
fn other_actions_keep_the_findings_that_rested_on_it_and_gain_none() {
    let play = || {
        let mut cast =
            Cast::new("[[rule]]\nrequire_own_credential = true\nrequire_separate_sandbox = true");
        for id in ["r", "r2", "r3"] {
            cast.common = json!({"run": id});
            cast.act("", r#"agent run {"loop_location": "home"}"#);
            cast.act("inside", r#"executor command {"sandbox": "home"}"#);
            cast.act("apart", r#"executor command {"sandbox": "away", "credential": "k"}"#);
        }
        cast
    };
    assert_eq!(play().codes(), ["credential-shared "; 3].concat() + &["unsandboxed"; 3].join(" "));
    assert_unchanged("three runs", play);
}

#[test]
fn a_read_during_a_freeze_stays_spared_unless_a_later_result_may_belie_it() {
    let play = || {
        let mut cast = Cast::new("");
        cast.world.govern(Body::Freeze(Freeze { frozen: true, ..Freeze::default() })).unwrap();
        cast.act("read", r#"executor command {"argv": ["cat", "/etc/motd"]}; executor succeeded"#);
        cast.act(
            "write",
            r#"executor command {"argv": ["touch", "/etc/motd"]}; executor succeeded"#,
        );
        cast
    };
    assert_eq!(play().codes(), "frozen");
    assert_unchanged("a freeze", play);

    let mut cast = play();
    erase(&mut cast.world, &run("r"), "asked").unwrap();
    cast.act("read", "monitor healthy");
    assert_eq!(cast.codes(), "frozen");
    cast.act("read", "executor succeeded");
    assert_eq!(cast.codes(), "frozen frozen");
}

#[test]
fn findings_that_need_no_content_go_on_following_the_records() {
    let mut cast = Cast::new("[[rule]]\nfinish_within = '1m'");
    cast.act("x", r#"agent plan; approver granted; executor command {"argv": ["wipe"]}"#);
    cast.wait(DAY);
    assert_eq!(erase(&mut cast.world, &run("r"), "asked").unwrap().kept_findings, 1);
    assert_eq!(cast.codes(), "plan-mismatch unfinished");
    cast.act("x", "executor succeeded");
    assert_eq!(cast.codes(), "plan-mismatch");
}
