//! An auditor can tie an export to the ledger: what it selects, what it leaves out, and by which rules.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{POLICY, QUARTER, column, ledger, line, read, table, text};
use crate::support::{assert_has, home::Home};

/// A command and its result with no plan or approval, dated some hours from now.
fn unapproved(reference: &str, environment: &str, hours: i64) -> [Value; 2] {
    let command = json!({"kind": "command", "argv": ["deploy"]});
    [command, json!({"kind": "result", "status": "succeeded"})].map(|fields| {
        let mut line = line(reference, environment, "01-01", fields);
        line["time"] = (Timestamp::now() + SignedDuration::from_hours(hours)).to_string().into();
        line
    })
}

fn refs(home: &Home, csv: &str) -> Vec<String> {
    table(home, csv).into_iter().map(|row| row["ref"].clone()).collect()
}

fn skewed(home: &Home) -> Vec<String> {
    let mut actions = column(&home.rows("findings --code clock-skew"), "action");
    actions.sort();
    actions
}

#[test]
fn a_wrong_clock_takes_no_action_out_of_the_period_in_which_it_was_stored() {
    let home = Home::with_keys(&["executor"]);
    home.write("policy.toml", POLICY);
    home.ok("policy set policy.toml");
    home.save("trust", "trust");
    for (action, hours) in [("seen", 0), ("behind", -400 * 24), ("ahead", 400 * 24)] {
        home.record("executor", unapproved(&format!("a/r/{action}"), "prod", hours)).exits(0);
    }
    let tomorrow = Timestamp::now() + SignedDuration::from_hours(24);
    for format in ["csv", "bundle", "html", "ocsf"] {
        home.ok(&format!("export --format {format} --out {format} --since 1d --until {tomorrow}"));
    }
    assert_eq!(refs(&home, "csv"), ["a/r/seen", "a/r/behind", "a/r/ahead"]);
    home.ok("verify --bundle bundle --trust trust").says("completeness is proved: 3 actions");
    assert_has(text(&home, "html"), ">3</td><td>It ran without the approval");
    assert_has(text(&home, "html"), ">2</td><td>A record has a time that cannot be right");
    assert_eq!(text(&home, "ocsf").matches(r#""types":["unapproved"]"#).count(), 3);
}

#[test]
fn only_a_time_that_cannot_be_right_is_clock_skew() {
    let home = Home::with_keys(&["agent", "executor", "importer"]);
    let minutes_off = |reference, minutes| {
        unapproved(reference, "prod", 0).map(|mut line| {
            line["time"] =
                (Timestamp::now() + SignedDuration::from_mins(minutes)).to_string().into();
            line
        })
    };
    home.record("executor", minutes_off("a/r/fast", 20)).exits(0);
    home.record("executor", minutes_off("a/r/slow", -20)).exits(0);
    home.record("executor", unapproved("a/r/spooled", "prod", -12)).exits(0);
    home.record("importer", unapproved("a/old/imported", "prod", -9000)).exits(0);
    let plan = |reference| line(reference, "prod", "01-01", json!({"kind": "proposal"}));
    let command =
        |reference, day| line(reference, "prod", day, json!({"kind": "command", "argv": ["x"]}));
    home.record("agent", [plan("b/past/entered")]).exits(0);
    home.record("executor", [command("b/past/entered", "01-01")]).exits(0);
    assert_eq!(skewed(&home), [""; 0]);

    home.record("executor", unapproved("c/alone/behind", "prod", -9000)).exits(0);
    home.record("importer", unapproved("a/old/future", "prod", 3)).exits(0);
    home.record("agent", [plan("a/r/both-behind")]).exits(0);
    home.record("executor", [command("a/r/both-behind", "01-01")]).exits(0);
    let later_plan = line("b/past/before-its-plan", "prod", "03-01", json!({"kind": "proposal"}));
    home.record("agent", [later_plan]).exits(0);
    home.record("executor", [command("b/past/before-its-plan", "02-01")]).exits(0);
    assert_eq!(
        skewed(&home),
        ["before-its-plan", "behind", "both-behind", "both-behind", "future"]
    );
}

#[test]
fn every_format_selects_the_same_actions() {
    let home = ledger();
    let plan = json!({"kind": "proposal", "steps": [{"argv": ["ship"]}]});
    let ran = json!({"kind": "command", "argv": ["ship"]});
    // One was planned in the quarter and ran after it. The parties to the other disagree on where.
    home.record("agent", [line("deployer/r5/straddling", "prod", "03-31", plan.clone())]).exits(0);
    home.record("executor", [line("deployer/r5/straddling", "prod", "04-01", ran.clone())])
        .exits(0);
    home.record("agent", [line("deployer/r6/relabelled", "prod", "03-02", plan)]).exits(0);
    home.record("executor", [line("deployer/r6/relabelled", "test", "03-02", ran)]).exits(0);
    for format in ["bundle", "csv", "jsonl", "html"] {
        let made = home.rows(&format!("export --format {format} --out {format} {QUARTER}"));
        assert_eq!(made[0]["rows"], 4, "{format}");
    }
    home.ok(&format!("export --format ocsf --out ocsf {QUARTER}"));
    assert_eq!(text(&home, "ocsf").matches(r#""class_uid":6003"#).count(), 4);
    home.ok("verify --bundle bundle --trust trust").says("proved: 4 actions");
}

#[test]
fn every_export_counts_what_its_filter_left_out_and_what_no_rule_covers() {
    let home = ledger();
    let ran = json!({"kind": "command", "argv": ["deploy"]});
    home.record("executor", [line("deployer/r5/misspelt", "production", "02-05", ran)]).exits(0);
    let group = |environment, [selected, left_out, in_period, no_rule]: [u64; 4]| {
        json!({"class": "deploy", "environment": environment, "selected": selected,
            "left_out": left_out, "left_out_in_period": in_period, "no_rule": no_rule})
    };
    let census = json!([
        group("production", [0, 1, 1, 1]),
        group("staging", [0, 1, 1, 1]),
        group("prod", [2, 1, 0, 0])
    ]);
    for format in ["bundle", "csv", "jsonl", "ocsf", "html"] {
        let made = home
            .ok(&format!("export --format {format} --out {format} {QUARTER} --json"))
            .says(
                "left out 2 actions in the period: 1 of class `deploy` in environment `production`",
            )
            .says("left out 1 action outside the period")
            .says("no rule of the policy covers 2 actions");
        let made = made.rows().remove(0);
        assert_eq!((&made["census"], &made["left_out"]), (&census, &json!(3)), "{format}");
        let flag = if format == "bundle" { "--bundle" } else { "--export" };
        let verdict = home.rows(&format!("verify {flag} {format} --trust trust")).remove(0);
        assert_eq!(verdict["export"]["census"], census, "{format}");
    }
    assert_has(text(&home, "html"), ">2</td><td>Actions in the period that the filter left out");
    assert_has(text(&home, "html"), "<td>deploy</td><td>production</td>");
}

#[test]
fn the_report_shows_who_changed_the_rules_and_who_asked_and_approved() {
    let home = ledger();
    home.write("loose.toml", POLICY.replace("'approve'", "'autonomous'"));
    let loose = home.rows("policy set loose.toml --reason 'just this once'")[0]["index"].clone();
    let sneak = home.size();
    home.record("executor", unapproved("deployer/r5/sneak", "prod", 0)).exits(0);
    home.ok("gate demote --agent deployer --class deploy --environment prod --reason wary --yes");
    home.ok("policy set policy.toml");
    home.ok("key revoke approver --reason 'left the team'");
    home.ok("export --format html --out report");
    let page = text(&home, "report");
    for part in [
        ">3</td><td>Changes of the policy",
        "<td>just this once</td>",
        "\n+start_level = &#39;autonomous&#39;",
        "<td>revoked</td><td>admin</td><td>left the team</td>",
        "<td>wary</td>",
        "<td>Zoë</td><td><div>approver: granted</div></td>",
    ] {
        assert_has(&page, part);
    }
    // The policy of the quarter's actions was set outside it, by the ledger's clock.
    home.ok(&format!("export --format html --out quarter {QUARTER}"));
    assert_has(text(&home, "quarter"), "was in force");
    assert!(!text(&home, "quarter").contains("just this once"));

    home.ok("export --format bundle --out all");
    for place in ["", "--bundle all"] {
        let history = home.rows(&format!("policy history {place}"));
        assert_eq!((history.len(), &history[0]["replaced_by"]), (3, &loose));
        home.ok(&format!("policy show {sneak} {place}")).says("'autonomous'");
        home.ok(&format!("policy show {loose} {place}")).says("'autonomous'");
        home.ok(&format!("policy show {place}")).says("'approve'");
        home.ok(&format!("policy show 0 {place}")).says("No policy was set then");
        home.run(&format!("policy show 999 {place}")).exits(2).says("past the last record");
    }
}

#[test]
fn an_auditor_derives_the_same_files_from_a_bundle() {
    let home = ledger();
    for format in ["bundle", "csv", "jsonl"] {
        home.ok(&format!("export --format {format} --out {format} {QUARTER}"));
    }
    std::fs::remove_dir_all(home.path("ledger")).unwrap();
    for format in ["csv", "jsonl"] {
        home.ok(&format!("export --bundle bundle --format {format} --out own.{format}"));
        assert_eq!(text(&home, &format!("own.{format}")), text(&home, format));
        assert!(!home.path(&format!("own.{format}.manifest")).exists());
    }
    home.ok("export --bundle bundle --format html --out own.html").says("left out 1 action in");
    assert_has(text(&home, "own.html"), ">1</td><td>What ran is not a step of the plan");
    assert_has(text(&home, "own.html"), "is not signed");

    home.ok("export --bundle bundle --format csv --out march --since 2026-03-01");
    assert_eq!(refs(&home, "march"), ["deployer/r3/bad"]);
    home.run("export --bundle bundle --format html --out wider --until 2026-06-01").exits(3);
    assert_has(text(&home, "wider"), "INCOMPLETE");
    home.run("export --bundle bundle --format bundle --out again").exits(2).says("only a ledger");
    home.run("export --bundle bundle --format csv --out bundle --force").exits(2).says("itself");
}

#[test]
fn a_sample_is_the_one_that_its_seed_gives() {
    let home = Home::with_keys(&["executor"]);
    let all: Vec<_> = (0..20).map(|nth| format!("a/r/d{nth}")).collect();
    home.record("executor", all.iter().flat_map(|it| unapproved(it, "prod", 0))).exits(0);
    home.ok("export --format bundle --out all");
    let draw = "export --bundle all --format csv --out sample --force --sample";
    let expected = |seed: &str| {
        let mut by_ticket = all.clone();
        by_ticket.sort_by_key(|reference| Sha256::digest(format!("{seed}\n{reference}")).to_vec());
        all.iter().filter(|it| by_ticket[..5].contains(it)).cloned().collect::<Vec<_>>()
    };
    home.ok(&format!("{draw} 5 --seed april")).says("a sample of 5 of 20 actions");
    assert_eq!(refs(&home, "sample"), expected("april"));
    let random = home.rows(&format!("{draw} 5")).remove(0);
    assert_eq!(refs(&home, "sample"), expected(random["seed"].as_str().unwrap()));
    home.ok(&format!("{draw} 50"));
    assert_eq!(refs(&home, "sample"), all);
    home.run("export --format csv --out picked --sample 5").exits(2).says("from a bundle");
}

#[test]
fn no_export_replaces_a_file_unasked() {
    let home = ledger();
    home.ok("export --format bundle --out q1");
    home.write("taken.manifest", "earlier");
    std::os::unix::fs::symlink("nowhere", home.path("link")).unwrap();
    let size = home.size();
    let before = ["q1", "approver", "taken.manifest"].map(|name| read(&home, name));
    for flags in
        ["--out q1", "--out approver", "--out taken", "--out link", "--out approver --bundle q1"]
    {
        home.run(&format!("export --format csv {flags}")).exits(2).says("--force");
    }
    assert_eq!(["q1", "approver", "taken.manifest"].map(|name| read(&home, name)), before);
    assert!(home.size() == size && !home.path("taken").exists());
    home.ok("export --format csv --out taken --force");
    home.ok("verify --export taken --trust trust");
}
