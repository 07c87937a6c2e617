//! Files of which a plan states nothing, later steps and retries.

use serde_json::json;

use super::{
    WHOSE, approve, assert_blameless, enforced, home, propose_and_approve, record_and_approve,
};
use crate::{capture::column, capture::write_script, support::world::line};

#[test]
fn a_later_step_may_name_what_an_earlier_one_wrote_through_a_variable() {
    let home = home();
    let steps = ["echo 1 > o.yaml", "true $PWD/o.yaml; echo 2 >$HOME/p", "true $HOME/p"];
    record_and_approve(&home, "d", steps.map(|script| json!({"script": script})).into());
    for script in steps {
        enforced(&home, "d", &format!("sh -c '{script}'")).exits(0);
    }
}

#[test]
fn what_git_ignores_may_differ_from_the_plan_and_must_not_change_after_the_proposal() {
    let home = home();
    home.write("repo/.gitignore", "cache/\n*.xml");
    home.write("repo/cache/of-the-proposer", "1");
    let mut git = std::process::Command::new("git");
    assert!(git.arg("init").arg(home.path("repo")).env_clear().output().unwrap().status.success());
    let command = "true build repo";
    for action in ["unenforced", "changed"] {
        propose_and_approve(&home, action, command);
    }
    home.ok(&format!("exec --key agent {WHOSE} --action swapped --propose -- {command}"));
    home.write("repo/cache/of-the-proposer", "2");
    std::thread::sleep(std::time::Duration::from_millis(20));
    approve(&home, "swapped");
    enforced(&home, "swapped", command).exits(125).says("input-changed");
    propose_and_approve(&home, "checked", command);

    let flags = format!("--key executor {WHOSE} --check 'date +%N > repo/report.xml'");
    home.ok(&format!("exec {flags} --action checked --enforce -- {command}"));
    home.ok(&format!("exec {flags} --action unenforced -- {command}"));
    enforced(&home, "changed", command).exits(125).says("`repo (ignored by git)` is not as it was");
    approve(&home, "changed");
    enforced(&home, "changed", command).exits(0);
    assert_blameless(&home);
}

#[test]
fn a_change_shows_in_a_folder_that_is_too_large_to_hash() {
    let home = home();
    for number in 0..20_010 {
        home.write(&format!("site/{number:05}"), "");
    }
    propose_and_approve(&home, "d", "true -f site");
    home.write("site/20009", "changed");
    enforced(&home, "d", "true -f site").exits(125).says("input-changed");
}

#[test]
fn a_match_that_has_gone_since_the_approval_stops_a_plan_that_binds_nothing() {
    let home = home();
    home.write("k/a.yaml", "1");
    home.write("k/b.yaml", "1");
    record_and_approve(&home, "d", json!([{"script": "true k/*.yaml"}]));
    std::fs::remove_file(home.path("k/b.yaml")).unwrap();
    enforced(&home, "d", "sh -c 'true k/*.yaml'").exits(125).says("input-changed");
}

#[test]
fn a_fresh_checkout_runs_once_its_content_is_approved() {
    let home = home();
    record_and_approve(&home, "d", json!([{"argv": ["cat", "app.yaml"]}]));
    home.write("app.yaml", "same");
    enforced(&home, "d", "cat app.yaml").exits(125).says("input-changed");
    approve(&home, "d");
    home.write("app.yaml", "same");
    enforced(&home, "d", "cat app.yaml").exits(0);
    assert_blameless(&home);
}

#[test]
fn an_edit_during_a_step_that_is_not_known_to_write_the_file_is_not_excused() {
    let home = home();
    write_script(&home, "meanwhile", "echo other > app.yaml");
    home.write("app.yaml", "approved");
    record_and_approve(
        &home,
        "d",
        json!([{"argv": ["./meanwhile"]}, {"argv": ["cat", "app.yaml"]}]),
    );
    enforced(&home, "d", "./meanwhile").exits(0);
    enforced(&home, "d", "cat app.yaml").exits(125).says("input-changed");
    approve(&home, "d");
    enforced(&home, "d", "cat app.yaml").exits(0);
}

#[test]
fn a_click_on_the_first_run_does_not_approve_a_retry() {
    let home = home();
    propose_and_approve(&home, "d", "true");
    enforced(&home, "d", "true").exits(0);
    enforced(&home, "d", "true").exits(125).says("approval-spent");
    home.decide("approve", "d", "--key approver").exits(2).says("run the plan again");
    enforced(&home, "d", "true").exits(125);
    approve(&home, "d");
    enforced(&home, "d", "true").exits(0);
}

#[test]
fn input_with_no_time_that_is_recorded_twice_is_neither_a_failure_nor_clean() {
    let home = home();
    record_and_approve(&home, "d", json!([{"argv": ["ship"]}]));
    let lines = [
        line("d", json!({"kind": "command", "argv": ["ship"]})),
        line("d", json!({"kind": "result", "status": "succeeded"})),
    ];
    for _ in 0..2 {
        home.record("executor", lines.clone()).exits(0);
    }
    let found = home.rows("findings").remove(0);
    assert!(found["code"] == "approval-reused" && found["uncertain"] == true, "{found}");
    assert_eq!(home.rows("gate status")[0]["failures"], 0);
}

#[test]
fn a_file_that_the_plan_leaves_unbound_must_be_older_than_the_plan() {
    let home = home();
    home.write("old.yaml", "replicas: 3");
    record_and_approve(&home, "kept", json!([{"argv": ["cat", "old.yaml"]}]));
    propose_and_approve(&home, "made", "cat new.yaml");
    home.write("new.yaml", "replicas: 0");

    enforced(&home, "kept", "cat old.yaml").exits(0);
    enforced(&home, "made", "cat new.yaml").exits(125).says("input-changed");
    assert_eq!(column(&home.rows("pending"), "action"), ["made"]);
    approve(&home, "made");
    assert_eq!(enforced(&home, "made", "cat new.yaml").exits(0).out, "replicas: 0");
    assert_blameless(&home);

    propose_and_approve(&home, "piped", "true pipe");
    assert!(
        std::process::Command::new("mkfifo").arg(home.path("pipe")).status().unwrap().success()
    );
    enforced(&home, "piped", "true pipe").exits(125).says("input-changed");
}

#[test]
fn an_unbound_file_that_is_swapped_while_the_approver_reads_does_not_run() {
    let home = home();
    std::fs::File::create(home.path("unread")).unwrap().set_len(2 << 30).unwrap();
    home.write("small", "1");
    let swap = |name| {
        let_a_tick_pass();
        let mut file = std::fs::File::options().append(true).open(home.path(name)).unwrap();
        std::io::Write::write_all(&mut file, b"1").unwrap();
    };
    for name in ["small", "unread"] {
        let command = format!("true ./{name}");
        let plan = json!({"kind": "proposal", "steps": [{"argv": ["true", format!("./{name}")]}]});
        home.record("agent", [line(name, plan)]).exits(0);
        swap(name);
        approve(&home, name);
        enforced(&home, name, &command).exits(125).says("input-changed");

        // Nor may it change while they read what the executor found.
        swap(name);
        approve(&home, name).says("FILE IS NOW");
        enforced(&home, name, &command).exits(125).says("input-changed");
        approve(&home, name);
        enforced(&home, name, &command).exits(0);
    }
    assert_blameless(&home);
}

#[test]
fn a_later_step_may_read_what_an_earlier_one_wrote_and_nothing_newer() {
    let home = home();
    let steps = json!([{"script": "echo 1 > built"}, {"argv": ["cat", "built"]}]);
    for action in ["honest", "swapped"] {
        record_and_approve(&home, action, steps.clone());
        enforced(&home, action, "sh -c 'echo 1 > built'").exits(0);
        if action == "honest" {
            enforced(&home, action, "cat built").exits(0);
        }
    }
    home.write("built", "2");
    enforced(&home, "swapped", "cat built").exits(125).says("input-changed");
}

#[test]
fn a_retry_of_a_command_that_changes_its_own_file_is_no_fault() {
    let home = home();
    write_script(&home, "migrate", "echo row >> \"$1\"");
    home.write("data.db", "");
    propose_and_approve(&home, "d", "./migrate data.db");
    enforced(&home, "d", "./migrate data.db").exits(0);
    enforced(&home, "d", "./migrate data.db").exits(125).says("approval-spent");
    approve(&home, "d");
    enforced(&home, "d", "./migrate data.db").exits(0);
    assert_blameless(&home);
}

/// Waits until a file's times, which lag behind the clock, are later than all that is on record.
fn let_a_tick_pass() {
    std::thread::sleep(std::time::Duration::from_millis(20));
}

#[test]
fn a_step_that_keeps_a_files_content_does_not_vouch_for_a_swap() {
    let home = home();
    for (number, first) in ["touch run", "echo >> run", "tee -a run < /dev/null", "chmod +x run"]
        .into_iter()
        .enumerate()
    {
        let action = number.to_string();
        home.write("run", "approved");
        record_and_approve(&home, &action, json!([{"script": first}, {"argv": ["cat", "run"]}]));
        home.write("run", "swapped");
        home.run(&format!(
            "exec --key executor {WHOSE} --action {action} --enforce -- sh -c '{first}'"
        ));
        enforced(&home, &action, "cat run").exits(125);
    }
    let steps = ["chmod +x run", "echo 1 > made; echo 2 >> made", "cat run made"];
    record_and_approve(&home, "honest", steps.map(|script| json!({"script": script})).into());
    for script in steps {
        enforced(&home, "honest", &format!("sh -c '{script}'")).exits(0);
    }
}

#[test]
fn an_older_folder_that_is_moved_into_place_is_a_change_and_a_new_neighbour_is_none() {
    let home = home();
    let whole = home.path("k/live/conf/v").display().to_string();
    for (number, name) in [&whole[..], "k/live/conf/v", "k/*/conf/v"].into_iter().enumerate() {
        let action = number.to_string();
        home.write("k/live/conf/v", "approved");
        home.write("old/conf/v", "other");
        record_and_approve(&home, &action, json!([{"script": format!("cat {name}")}]));
        std::fs::remove_dir_all(home.path("k/live")).unwrap();
        std::fs::rename(home.path("old"), home.path("k/live")).unwrap();
        enforced(&home, &action, &format!("sh -c 'cat {name}'")).exits(125).says("input-changed");
    }
    record_and_approve(&home, "beside", json!([{"argv": ["cat", "k/live/conf/v"]}]));
    home.write("k/live/conf/notes", "1");
    enforced(&home, "beside", "cat k/live/conf/v").exits(0);
}

#[test]
fn a_file_that_was_accepted_may_not_go_or_turn_back() {
    let home = home();
    for (action, is_removed) in [("reverted", false), ("removed", true)] {
        home.write("a.yaml", "planned");
        if is_removed {
            record_and_approve(&home, action, json!([{"argv": ["true", "a.yaml"]}]));
        } else {
            propose_and_approve(&home, action, "true a.yaml");
        }
        home.write("a.yaml", "mended");
        enforced(&home, action, "true a.yaml").exits(125);
        approve(&home, action);
        home.write("a.yaml", "planned");
        if is_removed {
            std::fs::remove_file(home.path("a.yaml")).unwrap();
        }
        enforced(&home, action, "true a.yaml").exits(125).says("input-changed");
        approve(&home, action);
        enforced(&home, action, "true a.yaml").exits(0);
    }
}

#[test]
fn a_grant_that_was_not_shown_a_file_does_not_spoil_one_that_was() {
    let home = home();
    record_and_approve(&home, "d", json!([{"argv": ["true", "a.yaml"]}]));
    home.write("a.yaml", "1");
    enforced(&home, "d", "true a.yaml").exits(125);
    home.record("approver", [line("d", json!({"kind": "approval", "decision": "granted"}))])
        .exits(0);
    approve(&home, "d");
    enforced(&home, "d", "true a.yaml").exits(0);
}

#[test]
fn a_new_log_is_no_change_to_what_git_ignores_and_a_removed_file_is_one() {
    let home = home();
    for (name, text) in
        [(".gitignore", "*.log\n*.local"), ("a.local", "1"), ("conf/b.local", "1"), ("conf/c", "1")]
    {
        home.write(&format!("repo/{name}"), text);
    }
    let mut git = std::process::Command::new("git");
    assert!(git.arg("init").arg(home.path("repo")).env_clear().output().unwrap().status.success());
    for action in ["logged", "removed"] {
        propose_and_approve(&home, action, "true build repo");
    }
    home.write("repo/deploy.log", "1");
    enforced(&home, "logged", "true build repo").exits(0);
    std::fs::remove_file(home.path("repo/conf/b.local")).unwrap();
    enforced(&home, "removed", "true build repo").exits(125).says("input-changed");

    for name in ["a.local", "deploy.log"] {
        std::fs::remove_file(home.path("repo").join(name)).unwrap();
    }
    propose_and_approve(&home, "first", "true build repo");
    home.write("repo/deploy.log", "1");
    enforced(&home, "first", "true build repo").exits(0);
}
