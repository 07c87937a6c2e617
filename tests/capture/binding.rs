//! What an approval covers beyond a command's words: named files, and values that redaction hides.

use deedbook_proto::v1::Step;
use deedbook_sdk::drafts::Binding;
use serde_json::{Value, json};

use super::{why, write_script};
use crate::support::{
    assert_has,
    home::{Home, Ran},
    world::line,
};

const WHOSE: &str = "--agent a --run r --class deploy --environment prod";

fn home() -> Home {
    let home = Home::with_keys(&["agent", "approver", "executor"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'");
    home.ok("policy set policy.toml");
    home
}

/// Approves what `pending` shows of an action.
fn approve(home: &Home, action: &str) -> Ran {
    let row = home.rows("pending").into_iter().find(|row| row["action"] == action).unwrap();
    home.run(&format!("approve {action} --yes --plan {} --key approver", row["plan"])).exits(0)
}

fn propose_and_approve(home: &Home, action: &str, command: &str) {
    home.ok(&format!("exec --key agent {WHOSE} --action {action} --propose -- {command}"));
    approve(home, action);
}

/// The steps are recorded as they are given, so they bind no file.
fn record_and_approve(home: &Home, action: &str, steps: Value) {
    home.record("agent", [line(action, json!({"kind": "proposal", "steps": steps}))]).exits(0);
    approve(home, action);
}

fn enforced(home: &Home, action: &str, command: &str) -> Ran {
    home.run(&format!("exec --key executor {WHOSE} --action {action} --enforce -- {command}"))
}

#[track_caller]
fn assert_blameless(home: &Home) {
    assert_eq!(home.rows("findings"), Vec::<Value>::new());
    assert_eq!(home.rows("gate status")[0]["failures"], 0);
}

#[test]
fn an_approval_does_not_cover_a_named_file_that_changed() {
    let home = home();
    write_script(&home, "apply", "echo >> ran");
    let commands = [
        "./apply -f k8s/app.yaml",
        "./apply --filename=k8s/app.yaml",
        "./apply -f k8s",
        "sh -c 'cd k8s && ../apply < app.yaml'",
    ];
    for (number, command) in commands.into_iter().enumerate() {
        home.write("k8s/app.yaml", "replicas: 3");
        propose_and_approve(&home, &number.to_string(), command);
        home.write("k8s/app.yaml", "replicas: 0");
        enforced(&home, &number.to_string(), command).exits(125).says("input-changed");
    }
    assert!(!home.path("ran").exists());

    // A click on the plan as it was first shown accepts no other file.
    home.decide("approve", "0", "--key approver").exits(2).says("with other files");
    home.record("approver", [line("0", json!({"kind": "approval", "decision": "granted"}))])
        .exits(0);
    enforced(&home, "0", commands[0]).exits(125).says("`k8s/app.yaml` is not as it was approved");
    approve(&home, "0").says("FILE IS NOW");
    home.write("k8s/app.yaml", "replicas: 9");
    enforced(&home, "0", commands[0]).exits(125).says("input-changed");
    approve(&home, "0");
    enforced(&home, "0", commands[0]).exits(0);
    assert_blameless(&home);

    home.ok(&format!("exec --key executor {WHOSE} --action 1 -- {}", commands[1]));
    let found = home.rows("findings").remove(0);
    assert_eq!([&found["code"], &found["severity"]], ["plan-mismatch", "critical"]);
}

#[test]
fn a_file_is_bound_however_the_command_names_it() {
    let home = home();
    home.write("sub/other", "");
    let absolute = format!("true apply {}", home.path("whole").display());
    for (number, (command, file)) in [
        ("true upgrade api chart", "chart/values.yaml"),
        ("true -f a.yaml,b.yaml", "b.yaml"),
        (absolute.as_str(), "whole/app.yaml"),
        ("true -chdir=infra apply", "infra/main.tf"),
        ("true -v ./j.txt:/etc/j", "j.txt"),
        ("sh -c 'sh ~/l.sh'", "l.sh"),
        ("sh -c '(cd sub; true); sh m.sh'", "m.sh"),
        ("sh -c 'cd sub; cd -; sh n.sh'", "n.sh"),
        ("env -C sub sh o.sh", "sub/o.sh"),
        ("sh -c 'sh run.log'", "run.log"),
        ("sh -c 'true k8s/*.yaml'", "k8s/p.yaml"),
        ("sh -c 'true site/*'", "site/deep/q.html"),
        ("bash -c 'true {r,s}.sql'", "s.sql"),
        ("sh -c 'D=conf; true \"$D/t.ini\"'", "conf/t.ini"),
        ("sh -c 'true ${HOME}/u.ini'", "u.ini"),
        ("sh -c 'true ${UNSET:-v.ini}'", "v.ini"),
        ("sh -c 'for n in w; do true sql/$n.sql; done'", "sql/w.sql"),
        ("sh -c 'true \"tag=$(cat VERSION)\"'", "VERSION"),
        ("bash -c 'pushd sub && true ff.sql'", "sub/ff.sql"),
        ("bash -c 'true x{1..3}.sql'", "x2.sql"),
        ("bash -c 'true {y3,y{1,2}}.sql'", "y2.sql"),
        ("bash -c 'true z[[:digit:]].sql'", "z2.sql"),
        ("sh -c 'true \"$(pwd)/aa.sql\"'", "aa.sql"),
        ("sh -c 'true \"$1.bb\"' sh b", "b.bb"),
        ("env M=cc.tpl sh -c 'true \"${M%.tpl}.cc\"'", "cc.cc"),
        ("env 'M=d1.sql d2.sql' sh -c 'true ${M:?}'", "d2.sql"),
        ("sh -c 'true \"$(echo sub)/deep/g.sql\"'", "sub/deep/g.sql"),
        ("sh -c 'true $(dirname $(cat list))/h.sql'", "far/down/h.sql"),
        ("sh -c 'R=`echo x`; cd $R/down && true i.sql'", "far/down/i.sql"),
        ("sh -c '. ./vars; true $FROM_VARS/k.sql'", "far/k.sql"),
        ("sh -c 'for f in $(ls queries); do true $f; done'", "queries/l.sql"),
        ("sh -c 'true `find jobs -name m.sql`'", "jobs/new/m.sql"),
        ("sh -c 'cd a/b/c/d/e/$(echo prod); true -k .'", "a/b/c/d/e/prod/n.yaml"),
        ("sh -c 'ls piped/*.yaml | xargs true'", "piped/o.yaml"),
        ("find found -name *.yaml -exec true {} +", "found/deep/p.yaml"),
        ("sh -c 'find lines | while read f; do true $f; done'", "lines/q.yaml"),
        ("sh -c 'F=edited/r.tpl; true ${F%.tpl}.yaml'", "edited/r.yaml"),
        ("sh -c 'V=1; true ${V:+-f s.yaml}'", "s.yaml"),
        ("sh -c 'eval \"true -f t.yaml\"'", "t.yaml"),
        ("sh -c 'R=$(pwd); cd sub; true $R/u.yaml'", "u.yaml"),
        ("sh -c 'cd sub; R=$PWD; cd /tmp; cd $R; true w.yaml'", "sub/w.yaml"),
        ("true first", "first/values.yaml"),
        ("true --chart=part", "part/values.yaml"),
        ("sh -c 'cd $(echo x) && true dd.yaml'", "one/2/3/4/5/6/7/dd.yaml"),
        ("sh -c 'if true; then cd sub; fi; true ee.yaml'", "sub/ee.yaml"),
        ("sh -c 'if false; then cd sub; fi; true gg.yaml'", "gg.yaml"),
        ("sh -c '{ cd sub; true hh.yaml; }'", "sub/hh.yaml"),
        ("sh -c 'case a in b) cd far;; a) cd sub;; esac; true ii.yaml'", "sub/ii.yaml"),
        ("sh -c 'false && cd sub; true jj.yaml'", "jj.yaml"),
        ("true --mount type=bind,source=mounted,target=/src", "mounted/kk.yaml"),
        ("sh -c 'M=e2; if false; then M=e1; fi; true $M.sql'", "e2.sql"),
    ]
    .into_iter()
    .enumerate()
    {
        let action = format!("form{number}");
        home.write(file, "true");
        propose_and_approve(&home, &action, command);
        home.write(file, "true # changed");
        enforced(&home, &action, command).exits(125).says("input-changed");
    }
}

#[test]
fn a_path_from_the_top_of_a_work_tree_is_bound_from_any_folder_in_it() {
    let home = home();
    for name in ["repo/.git/HEAD", "repo/k/v.yaml", "repo/sub/notes"] {
        home.write(name, "1");
    }
    let script = "sh -c 'true \"$(git rev-parse --show-toplevel)/k/v.yaml\"'";
    let in_folder = |folder, flags: &str| {
        let mut command = home.command(&format!("exec {flags} {WHOSE} -- {script}"));
        command.env("DEEDBOOK_DIR", home.path("ledger"));
        command.current_dir(home.path(folder)).output().unwrap().status.code()
    };
    let key = |name| home.path(name).display().to_string();
    for action in ["same", "changed"] {
        in_folder("repo/sub", &format!("--key {} --action {action} --propose", key("agent")));
        approve(&home, action);
    }
    let enforcing = |action| format!("--key {} --action {action} --enforce", key("executor"));
    home.write("repo/sub/notes", "2");
    assert_eq!(in_folder("repo", &enforcing("same")), Some(0));
    home.write("repo/k/v.yaml", "2");
    assert_eq!(in_folder("repo/sub", &enforcing("changed")), Some(125));
}

#[test]
fn a_file_below_a_printed_folder_cannot_be_swapped_for_a_copy_of_its_like() {
    let home = home();
    for (stage, text) in [("dev", "debug"), ("staging", "quiet"), ("prod", "quiet")] {
        home.write(&format!("envs/{stage}/values.yaml"), text);
    }
    let command = "sh -c 'true $(echo envs/pro)d/values.yaml $(echo)/values.yaml'";
    propose_and_approve(&home, "d", command);
    home.write("envs/prod/values.yaml", "debug");
    enforced(&home, "d", command).exits(125).says("input-changed");
}

#[test]
fn a_variable_that_only_the_executor_has_costs_no_second_approval() {
    let home = home();
    home.write("k/dev.yaml", "1");
    home.write("k/prod.yaml", "2");
    let command = "sh -c 'ls; true k/$STAGE.yaml k/${STAGE:-dev}.yaml | xargs true'";
    let status = |action: &str| {
        let words = format!("exec --key executor {WHOSE} --action {action} --enforce -- {command}");
        home.command(&words).env("STAGE", "prod").output().unwrap().status.code()
    };
    propose_and_approve(&home, "same", command);
    propose_and_approve(&home, "changed", command);
    home.write("unrelated", "1");
    assert_eq!(status("same"), Some(0));
    home.write("k/prod.yaml", "3");
    assert_eq!(status("changed"), Some(125));
    assert_blameless(&home);
}

#[test]
fn a_later_step_may_name_what_an_earlier_one_wrote_through_a_variable() {
    let home = home();
    let steps = ["echo 1 > o.yaml", "true $PWD/o.yaml; echo 2 >$HOME/p", "true $HOME/p"];
    record_and_approve(&home, "d", steps.map(|script| json!({"script": script})).into());
    for script in steps {
        enforced(&home, "d", &format!("sh -c '{script}'")).exits(0);
    }
}

/// Runs `./deploy` as a party to which one word of it is a secret, or is not.
fn deploy(home: &Home, flags: &str, knows_secret: bool) -> Option<i32> {
    let mut command = home.command(&format!("exec {flags} {WHOSE} -- ./deploy"));
    let variable = if knows_secret { "K8S_SECRET" } else { "PLAIN" };
    command.env(variable, "payments-prod-v2").output().unwrap().status.code()
}

#[test]
fn a_secret_in_a_file_that_only_one_party_knows_of_changes_nothing() {
    let home = home();
    write_script(&home, "deploy", "true payments-prod-v2");
    for proposer_knows in [false, true] {
        for flag in ["--enforce", ""] {
            let action = format!("d{proposer_knows}{flag}");
            deploy(&home, &format!("--key agent --action {action} --propose"), proposer_knows);
            approve(&home, &action);
            let flags = format!("--key executor --action {action} {flag}");
            assert_eq!(deploy(&home, &flags, !proposer_knows), Some(0), "{action}");
            let shows_digest = why(&home, &action).to_string().contains("sha256:");
            assert_eq!(shows_digest, !proposer_knows, "{action}");
        }
    }
    assert_blameless(&home);
}

#[test]
fn a_script_that_gains_or_loses_a_secret_after_its_approval_is_a_failure_if_it_runs() {
    let home = home();
    let plain = "true";
    let secret = "export DB_PASSWORD=summer2024";
    for (action, approved, run) in [("gains", plain, secret), ("loses", secret, plain)] {
        write_script(&home, "deploy", approved);
        propose_and_approve(&home, action, "./deploy");
        write_script(&home, "deploy", run);
        home.ok(&format!("exec --key executor {WHOSE} --action {action} -- ./deploy"));
    }
    assert_eq!(super::column(&home.rows("findings"), "code"), ["plan-mismatch"; 2]);
    assert_eq!(home.rows("gate status")[0]["failures"], 2);
}

#[test]
fn a_rotated_secret_is_no_failure_and_is_unresolved_until_a_new_plan_has_run() {
    let home = home();
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\nceiling = 'autonomous'");
    home.ok("policy set policy.toml");
    let check = "gate check --agent a --class deploy --environment prod --to autonomous --json";
    let is_unresolved = || home.run(check).out.contains("unresolved");
    propose_and_approve(&home, "d", "echo --token old-secret-123");
    enforced(&home, "d", "echo --token new-secret-123").exits(125).says("secret-changed");
    assert!(is_unresolved());
    assert_eq!(home.rows("pending"), Vec::<Value>::new());

    propose_and_approve(&home, "d", "echo --token new-secret-123");
    enforced(&home, "d", "echo --token new-secret-123").exits(0);
    assert!(!is_unresolved());
    assert_blameless(&home);
}

#[test]
fn the_working_folder_is_bound_but_for_its_logs_and_a_ledger_in_it() {
    let home = home();
    let server = home.serve("");
    for (number, command) in
        ["true upgrade api .", "true .", "true -v ./:/app", "sh -c 'true $PWD'", "true ~"]
            .into_iter()
            .enumerate()
    {
        home.write("templates/app.log", "replicas: 3");
        propose_and_approve(&home, &format!("same{number}"), command);
        propose_and_approve(&home, &format!("changed{number}"), command);
        home.write("build.log", number.to_string());
        enforced(&home, &format!("same{number}"), command).exits(0);
        home.write("templates/app.log", "replicas: 0");
        enforced(&home, &format!("changed{number}"), command).exits(125).says("input-changed");
    }
    drop(server);
    assert_blameless(&home);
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
fn a_dot_that_is_no_folder_and_a_folder_of_the_whole_machine_bind_nothing() {
    let home = home();
    home.write("vars", "true");
    let command = "sh -c 'R=$PWD; . ./vars; if true; then . ./vars; fi; cut -d . -f1 vars; echo $PWD \"in $PWD\"; true / /tmp'";
    propose_and_approve(&home, "d", command);
    home.write("unrelated", "1");
    enforced(&home, "d", command).exits(0);
}

#[test]
fn a_denial_holds_where_only_one_party_redacts_a_word() {
    let home = home();
    let exec = |action: &str, flag: &str, variable: &str| {
        let words = format!("exec --key executor {WHOSE} --action {action} {flag} -- echo drop");
        let mut command = home.command(&format!("{words} payments-prod-{}", &action[..1]));
        let output = command.env(variable, format!("payments-prod-{}", &action[..1])).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    for (action, proposer, executor) in [("1", "A_SECRET", "PLAIN"), ("2", "PLAIN", "A_SECRET")] {
        exec(action, "--propose", proposer);
        home.decide("deny", action, "--key approver --reason no").exits(0);
        let told = exec(&format!("{action}-again"), "", executor);
        assert!(told.contains("denied"), "{told}");
    }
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
fn a_pattern_binds_what_it_matches_and_nothing_else() {
    let home = home();
    let command = "sh -c 'true k8s/*.yaml \"*\" \"built $(date)\"'";
    home.write("k8s/a.yaml", "1");
    propose_and_approve(&home, "same", command);
    propose_and_approve(&home, "added", command);
    for name in ["k8s/notes.txt", "k8s/.b.yaml", "other"] {
        home.write(name, "1");
    }
    enforced(&home, "same", command).exits(0);
    home.write("k8s/b.yaml", "1");
    enforced(&home, "added", command).exits(125).says("`k8s/*.yaml` is not as it was approved");
}

#[test]
fn a_loop_and_a_folder_in_a_variable_bind_only_the_files_that_they_name() {
    let home = home();
    for name in ["one/a.yaml", "one/notes.yaml", "two/a.yaml"] {
        home.write(name, "1");
    }
    let script = "sh -c 'cd \"$W\" && for f in a b; do true $f.yaml; done'";
    let in_folder = |folder, flags| {
        let mut command = home.command(&format!("exec {flags} {WHOSE} --action d -- {script}"));
        command.env("W", home.path(folder)).output().unwrap().status.code()
    };
    assert_eq!(in_folder("one", "--key agent --propose"), Some(0));
    approve(&home, "d");
    assert_eq!(in_folder("two", "--key executor --enforce"), Some(0));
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
fn a_log_an_output_or_a_word_that_chances_to_name_a_file_stops_nothing() {
    let home = home();
    let command = "true restart api --log history --out=result app.log";
    for name in ["api", "history", "result", "app.log"] {
        home.write(name, "1");
    }
    propose_and_approve(&home, "d", command);
    std::fs::remove_file(home.path("api")).unwrap();
    for name in ["history", "result", "app.log"] {
        home.write(name, "2");
    }
    enforced(&home, "d", command).exits(0);
    assert_blameless(&home);
}

#[test]
fn a_changed_file_is_nothing_where_no_grant_is_needed() {
    let home = home();
    home.write("policy.toml", "[[rule]]\nstart_level = 'autonomous'");
    home.ok("policy set policy.toml");
    for (action, flags) in [("enforced", "--enforce"), ("unenforced", "")] {
        home.write("app.yaml", "1");
        home.ok(&format!("exec --key agent {WHOSE} --action {action} --propose -- cat app.yaml"));
        home.write("app.yaml", "2");
        home.ok(&format!("exec --key executor {WHOSE} --action {action} {flags} -- cat app.yaml"));
    }
    assert_blameless(&home);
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
fn a_word_that_only_the_executor_redacts_is_no_fault_and_has_a_way_forward() {
    let home = home();
    let command = "echo payments-prod-v2";
    let exec = |flag: &str| {
        let words = format!("exec --key executor {WHOSE} --action d {flag} -- {command}");
        home.command(&words).env("K8S_SECRET", "payments-prod-v2").output().unwrap()
    };
    propose_and_approve(&home, "d", command);
    let told = String::from_utf8(exec("--enforce").stderr).unwrap();
    assert!(told.contains("plan-outdated") && !told.contains("approv"), "{told}");
    assert_eq!(home.rows("pending"), Vec::<Value>::new());
    exec("--propose");
    approve(&home, "d");
    assert!(exec("--enforce").status.success());
    assert_blameless(&home);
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
    assert_eq!(super::column(&home.rows("pending"), "action"), ["made"]);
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
        // A file's times lag behind the clock.
        std::thread::sleep(std::time::Duration::from_millis(20));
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

#[test]
fn a_plan_holds_in_any_folder_that_has_the_same_files_unless_it_binds_its_own() {
    let home = home();
    let flags = format!("--dir ../ledger {WHOSE}");
    let exec_in = |folder: &str, words: &str| {
        home.write(&format!("{folder}/app.yaml"), "replicas: 3");
        let mut command = home.command(&format!("exec {flags} {words} -- cat app.yaml"));
        command.env("DEEDBOOK_DIR", home.path("ledger"));
        command.current_dir(home.path(folder)).output().unwrap().status.code()
    };
    exec_in("here", "--key ../agent --action free --propose");
    approve(&home, "free");
    assert_eq!(exec_in("there", "--key ../executor --action free --enforce"), Some(0));
    assert_blameless(&home);

    exec_in("here", "--key ../agent --action bound --propose --bind-cwd");
    approve(&home, "bound");
    assert_eq!(exec_in("there", "--key ../executor --action bound --enforce"), Some(125));
    assert_eq!(exec_in("here", "--key ../executor --action bound --enforce"), Some(0));
}

#[test]
fn an_approval_covers_only_the_hidden_value_that_was_proposed() {
    let home = home();
    let delete = |secret: &str| format!("echo --secret {secret}");
    propose_and_approve(&home, "by-exec", &delete("old-staging-db1"));
    record_and_approve(&home, "by-record", json!([{"script": delete("old-staging-db1")}]));
    record_and_approve(
        &home,
        "blank",
        json!([{"argv": ["echo", "--secret", "[REDACTED:secret]"]}]),
    );

    enforced(&home, "blank", &delete("live-prod-db1")).exits(125);
    enforced(&home, "by-exec", &delete("live-prod-db1")).exits(125).says("secret-changed");
    enforced(&home, "by-exec", &delete("old-staging-db1")).exits(0);
    let in_shell = |secret| format!("sh -c '{}'", delete(secret));
    enforced(&home, "by-record", &in_shell("live-prod-db1")).exits(125).says("secret-changed");
    enforced(&home, "by-record", &in_shell("old-staging-db1")).exits(0);
}

#[tokio::test]
async fn a_plan_that_does_not_bind_its_hidden_value_allows_none() {
    let home = home();
    let server = home.serve("");
    let mut session = server.session(&home.key("agent"));
    let steps = json!([{"argv": ["echo", "--secret", "old-staging-db1"]}]);
    session
        .push(crate::support::world::draft("d", json!({"kind": "proposal", "steps": steps})))
        .unwrap();
    session.send().await.unwrap();
    approve(&home, "d");
    enforced(&home, "d", "echo --secret live-prod-db1").exits(125).says("propose it again");
    assert_blameless(&home);
}

#[test]
fn what_binds_a_secret_is_the_same_only_within_one_action_of_one_ledger() {
    let digests = |home: &Home, action: &str| {
        home.write("pin", "1234");
        let command = "login --password hunter22 --token-file pin";
        home.ok(&format!("exec --key agent {WHOSE} --action {action} --propose -- {command}"));
        let story = why(home, action);
        story["proposals"].as_array().unwrap().last().unwrap()["steps"][0]["digests"].clone()
    };
    let home = home();
    let first = digests(&home, "d");
    assert_eq!(first, digests(&home, "d"));
    let others = [digests(&home, "e"), digests(&self::home(), "d")];
    for name in ["(redacted)", "pin"] {
        assert_has(&first[name], "mac:");
        assert!(others.iter().all(|other| other[name] != first[name]), "{name}");
    }
}

#[test]
fn a_script_or_a_stated_file_that_holds_a_secret_gets_no_plain_digest() {
    let home = home();
    write_script(&home, "deploy", "export DB_PASSWORD=summer2024");
    home.write("db.conf", "password=summer2024");
    home.ok(&format!("exec --key executor {WHOSE} --action d --digest db.conf -- ./deploy"));
    home.write("big.yaml", "a: 1\n".repeat(30_000) + "password: summer2024");
    home.write("db-pw", "summer2024");
    propose_and_approve(&home, "e", "sh -c 'PGPASSWORD=$(cat db-pw) true big.yaml'");
    assert!(!why(&home, "e").to_string().contains("sha256:"));
    let story = why(&home, "d").to_string();
    assert!(story.contains(r#""./deploy":"mac:"#), "{story}");
    assert!(story.contains(r#""db.conf":"mac:"#) && !story.contains("sha256:"), "{story}");
}

#[tokio::test]
async fn a_key_cannot_go_on_guessing_at_a_hidden_value_without_recording_its_guesses() {
    let home = home();
    let server = home.serve("");
    let mut session = server.session(&home.key("executor"));
    let ids = crate::support::world::draft("d", json!({"kind": "command", "argv": ["x"]})).header;
    let mut answered = 0;
    for guess in 0..100 {
        let argv = ["login", "--password", &format!("hunter{guess:02}")].map(String::from);
        let mut step = Step { argv: argv.into(), ..Step::default() };
        let binding = Binding::of_hidden_values(&step).unwrap();
        answered += usize::from(session.bind(&ids, &mut step, &binding).await.is_ok());
    }
    assert_eq!(answered, 64);

    for secret in 0..70 {
        let command =
            json!({"kind": "command", "script": format!("login --password hunter{secret:02}")});
        home.record("executor", [line("honest", command)]).exits(0);
    }
}

#[test]
fn a_new_log_key_outdates_a_plan_with_a_secret_and_blames_nobody() {
    let home = home();
    let command = "echo --password hunter22";
    propose_and_approve(&home, "d", command);
    home.ok("succession rotation --yes");
    enforced(&home, "d", command).exits(125).says("propose it again");
    propose_and_approve(&home, "d", command);
    enforced(&home, "d", command).exits(0);
    assert_blameless(&home);
}

#[test]
fn input_that_is_recorded_twice_with_a_secret_is_one_approved_run() {
    let home = home();
    let argv = json!(["ship", "--password", "hunter22"]);
    record_and_approve(&home, "d", json!([{"argv": argv}]));
    let time = jiff::Timestamp::now().to_string();
    let lines = [
        line("d", json!({"kind": "proposal", "steps": [{"argv": argv}], "time": time})),
        line("d", json!({"kind": "command", "argv": argv, "time": time})),
        line("d", json!({"kind": "result", "status": "succeeded", "time": time})),
    ];
    home.record("agent", lines[..1].to_vec()).exits(0);
    for _ in 0..2 {
        home.record("executor", lines.clone()).exits(0);
    }
    assert_blameless(&home);
}
