//! The files that a plan binds.

use serde_json::json;

use super::{WHOSE, approve, assert_blameless, enforced, home, propose_and_approve};
use crate::{capture::write_script, support::world::line};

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
fn a_dot_that_is_no_folder_and_a_folder_of_the_whole_machine_bind_nothing() {
    let home = home();
    home.write("vars", "true");
    let command = "sh -c 'R=$PWD; . ./vars; if true; then . ./vars; fi; cut -d . -f1 vars; echo $PWD \"in $PWD\"; true / /tmp'";
    propose_and_approve(&home, "d", command);
    home.write("unrelated", "1");
    enforced(&home, "d", command).exits(0);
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
