//! Retention under a clock that is wrong, and content that is past the maximum.

use deedbook::{
    proto::v1::{Hold, Retention, governance::Body},
    query::{
        Reader, Scope,
        erasure::{ErasurePlan, Obstacle, Remnant, RetentionRow, Selector},
        export::{Criteria, Others, PeriodRule, Population},
        findings::Finding,
    },
};
use serde_json::json;

use crate::{
    operate::record,
    support::{
        cast::{Cast, DAY, column},
        home::Home,
        world::line,
    },
};

fn with_retention() -> Cast {
    let mut cast = Cast::new("");
    let retention = Retention { minimum_days: 183, maximum_days: Some(730) };
    cast.world.govern(Body::Retention(retention)).unwrap();
    cast
}

fn plan(cast: &Cast, selector: Selector) -> ErasurePlan {
    let snapshot = cast.world.writer.history();
    ErasurePlan::make(Reader { snapshot, scope: &Scope::All, now: cast.now() }, &selector).unwrap()
}

/// Stores a command while the clock is off by some days, and returns its index.
fn store_while_off_by(cast: &mut Cast, days: i64, id: &str) -> u64 {
    cast.wait(days * DAY);
    cast.act(id, "executor command");
    cast.wait(-days * DAY);
    cast.size() - 1
}

#[test]
fn a_record_from_a_clock_that_was_behind_is_as_young_as_its_neighbours() {
    let mut cast = with_retention();
    let misdated = store_while_off_by(&mut cast, -1000, "x");
    assert_eq!(plan(&cast, Selector::ExpiredByClock).records, 0);
    assert_eq!(plan(&cast, Selector::Records(vec![misdated])).young, 1);
    cast.act("y", "executor command");
    cast.world.writer.seal().unwrap();
    cast.wait(731 * DAY);
    cast.act("z", "executor command");
    assert_eq!(plan(&cast, Selector::ExpiredByClock).indexes, [misdated, misdated + 1]);
}

#[test]
fn a_clock_that_jumps_ahead_neither_keeps_content_nor_erases_it() {
    let mut cast = with_retention();
    let misdated = store_while_off_by(&mut cast, 9000, "x");
    cast.act("y", "executor command");
    cast.wait(731 * DAY);
    assert_eq!(plan(&cast, Selector::ExpiredByClock).indexes, [misdated, misdated + 1]);

    let mut cast = with_retention();
    cast.act("x", "executor command");
    let index = cast.size() - 1;
    cast.wait(731 * DAY);
    for id in ["y", "z"] {
        let doubted = plan(&cast, Selector::Expired);
        assert_eq!(doubted.records, 0);
        assert_eq!(doubted.stays, [Remnant::in_record(Obstacle::Clock, index)]);
        cast.act(id, "executor command");
    }
}

#[test]
fn content_expires_by_itself_in_a_ledger_that_is_in_use() {
    let mut cast = with_retention();
    cast.act("x", "executor command");
    let index = cast.size() - 1;
    for nth in 0..367 {
        cast.wait(2 * DAY - 1);
        cast.act(&format!("y{nth}"), "executor command");
    }
    let due = plan(&cast, Selector::Expired);
    assert_eq!((due.indexes, due.stays), (vec![index], vec![]));
    assert!(due.notes.iter().any(|note| note.contains("a later run will erase 1 more record")));
}

#[test]
fn a_short_jump_of_the_clock_erases_nothing_early() {
    let mut cast = Cast::new("");
    let retention = Retention { minimum_days: 0, maximum_days: Some(30) };
    cast.world.govern(Body::Retention(retention)).unwrap();
    for day in 0..25 {
        cast.act(&format!("x{day}"), "executor command");
        cast.wait(DAY);
    }
    cast.wait(12 * DAY);
    for id in ["y", "z"] {
        let doubted = plan(&cast, Selector::Expired);
        assert_eq!((doubted.records, doubted.stays.len()), (0, 8));
        cast.act(id, "executor command");
    }
}

#[test]
fn an_action_that_a_wrong_ledger_clock_dated_is_a_finding_and_stays_in_its_period() {
    for (days, audited_after) in [(-400, 0), (400, 0), (31, 60)] {
        let mut cast = Cast::new("");
        cast.act("before", "executor command; executor succeeded");
        store_while_off_by(&mut cast, days, "x");
        cast.act("after", "executor command; executor succeeded");
        let then = cast.now();
        cast.wait(audited_after * DAY);
        let skewed = cast.rows::<Finding>(json!({"code": "clock-skew"}));
        assert_eq!(column(&skewed, "action"), json!(["x"]), "{days}");

        let mut period = Criteria::default();
        period.since = Some(then - DAY);
        period.until = Some(then + DAY);
        let snapshot = cast.world.writer.history();
        let reader = Reader { snapshot, scope: &Scope::All, now: cast.now() };
        let rule = PeriodRule::EitherTime;
        let chosen = Population::select(reader, cast.size(), &period, rule, Others::Shown);
        assert_eq!(chosen.unwrap().count(), 3, "{days}");
    }
}

#[test]
fn the_findings_of_a_period_say_that_they_leave_out_a_backdated_command() {
    let home = Home::with_keys(&["executor"]);
    let backdated = json!({"kind": "command", "argv": ["ship"], "time": "2020-01-01T00:00:00Z"});
    home.record("executor", [line("a", backdated)]).exits(0);
    home.ok("export --format bundle --since 1h --out q.bundle");
    for source in ["", "--bundle q.bundle"] {
        home.run(&format!("findings --since 1h {source}")).says("leaves out 1 command");
    }
    for filter in ["", "--since 2019-01-01", "--until 2019-01-01", "--since 1h --class other"] {
        assert!(!home.ok(&format!("findings {filter}")).err.contains("leaves out"), "{filter}");
    }
}

#[test]
fn content_past_the_maximum_is_counted_apart_from_what_a_hold_keeps() {
    let mut cast = with_retention();
    cast.act("x", r#"executor command; executor command {"run": "kept"}"#);
    let hold = Hold { name: "case".into(), run: "kept".into(), held: true, ..Hold::default() };
    cast.world.govern(Body::Hold(hold)).unwrap();
    let overdue = |cast: &Cast| {
        let row = cast.rows::<RetentionRow>(json!({})).remove(0);
        json!([row["overdue"], row["overdue_held"]])
    };
    assert_eq!(overdue(&cast), json!([0, 0]));
    cast.wait(730 * DAY);
    assert_eq!(overdue(&cast), json!([1, 1]));
}

#[test]
fn overdue_content_shows_in_the_retention_and_in_the_report_until_it_is_erased() {
    let home = Home::with_keys(&["executor"]);
    record(&home, "x").exits(0);
    home.ok("retention set --minimum-days 0 --maximum-days 0");
    let is_reported = || {
        home.ok("export --format html --out report.html --force");
        let report = std::fs::read_to_string(home.path("report.html")).unwrap();
        [home.ok("retention show").out, report].map(|text| text.contains("past the maximum"))
    };
    assert_eq!(is_reported(), [true; 2]);
    home.ok("retention apply --reason due --yes");
    assert_eq!(is_reported(), [false; 2]);
}
