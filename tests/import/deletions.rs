//! Finding who deleted a file, in the ways that agents delete them.

use serde_json::{Value, json};

use super::{answer, call, import};
use crate::support::{cast::column, home::Home};

/// Each script runs in `/w`, and fails with this output unless it is empty.
fn after(scripts: &[(&str, &str, &str)]) -> Home {
    let turns = scripts.iter().map(|(id, script, error)| {
        call(id, "Bash", json!({"command": script})) + &answer(id, error, !error.is_empty())
    });
    let home = Home::empty();
    import(&home, turns.collect::<String>());
    home
}

/// The actions that the notes name, which `--indirect` must list too.
#[track_caller]
fn suspects(home: &Home, resource: &str) -> Value {
    let listed = column(&home.rows(&format!("who '{resource}' --indirect")), "action");
    let notes = home.ok(&format!("who '{resource}'")).err;
    let ids = listed.as_array().unwrap();
    assert_eq!(notes.matches("may have reached it too").count(), ids.len(), "{notes}");
    for id in ids {
        assert!(notes.contains(&format!("/{} may have", id.as_str().unwrap())), "{notes}");
    }
    listed
}

#[test]
fn a_command_that_failed_may_have_done_part_of_its_work() {
    let refusal = "The user doesn't want to proceed with this tool use. The tool use was rejected";
    let home = after(&[
        ("several", "rm -rf build && cd x && make", "Exit code 2"),
        ("lone", "rm -rf build", "Exit code 1"),
        ("stopped", "rm -rf build && make", refusal),
    ]);
    let rows = home.rows("who /w/build");
    assert_eq!(column(&rows, "status"), json!(["failed", "failed", "denied"]));
    assert_eq!(column(&rows, "maybe"), json!([true, true, false]));
    assert_eq!(column(&rows, "effect"), json!(["maybe", "maybe", "tried"]));
    assert_eq!(column(&rows, "touched"), json!([false, false, false]));
    home.ok("who /w/build").says("several  delete  maybe").says("stopped  delete  tried");
    home.ok("touched").says("maybe");
    assert_eq!(suspects(&home, "/w/build/foo.o"), json!(["several", "lone"]));
}

#[test]
fn a_glob_has_the_suspects_of_the_paths_that_it_matches() {
    let home = after(&[
        ("folder", "rm -rf build/", ""),
        ("logs", "rm logs/*.log", ""),
        ("others", "rm a.txt Makefile logs/*.txt", ""),
    ]);
    assert_eq!(suspects(&home, "/w/**/o.bin"), json!(["folder"]));
    assert_eq!(suspects(&home, "/**/e.log"), json!(["folder", "logs"]));
    assert_eq!(suspects(&home, "/w/logs/e*.log"), json!(["logs"]));
    assert_eq!(suspects(&home, "/w/src/*.log"), json!([]));
    let told = home.ok("who /w/build/out/o.bin").says("Found no action that names it");
    assert!(!told.out.contains("Nothing matches"));
}

#[test]
fn the_likeliest_suspects_are_named_and_all_can_be_listed() {
    let folders: Vec<_> = (0..6).map(|it| (format!("d{it}"), format!("rm -r d{it}"))).collect();
    let mut scripts = vec![("logs", "rm logs/*.log", "")];
    scripts.extend(folders.iter().map(|(id, script)| (&id[..], &script[..], "")));
    let home = after(&scripts);
    home.ok("who '/**/e.log'").says("/logs may have reached").says("`indirect` lists");
    let rows = home.rows("who '/**/e.log' --indirect");
    assert_eq!(column(&rows, "maybe"), json!(vec![true; 7]));
}

#[test]
fn find_and_xargs_are_suspected_of_what_their_patterns_match() {
    let home = after(&[
        ("find", "find cache -name '*.tmp' -delete", ""),
        ("xargs", "ls x/*.bak | xargs rm", ""),
        ("look", "ls cache", ""),
    ]);
    assert_eq!(suspects(&home, "/w/cache/z/a.tmp"), json!(["find"]));
    assert_eq!(suspects(&home, "/w/cache/z/a.txt"), json!([]));
    assert_eq!(suspects(&home, "/w/x/a.bak"), json!(["xargs"]));
    let deleters = home.rows("who /w/cache --verb delete");
    assert_eq!(column(&deleters, "verbs"), json!([["delete"]]));
    assert_eq!(column(&home.rows("touched --verb delete"), "maybe"), json!([true, true]));
    home.run("who /w --verb remove").exits(2).says("delete");
}

#[test]
fn an_answer_points_to_the_other_names_of_a_file() {
    let home = after(&[
        ("tilde", "rm -r ~/notes.txt ~/old", ""),
        ("whole", "rm /home/u/plan.txt conf/prod.toml", ""),
    ]);
    for (asked, hint) in [
        ("/home/u/notes.txt", "`who '~/notes.txt'`"),
        ("/var/lib/agent/notes.txt", "`who '~/notes.txt'`"),
        ("/home/u/old/a", "`who '~/old/a'`"),
        ("/**/notes.txt", "`who '~/**/notes.txt'`"),
        ("~/plan.txt", "`who '/home/*/plan.txt'`"),
        ("prod.toml", "'file://**/prod.toml'"),
        ("**/prod.toml", "'file://**/prod.toml'"),
    ] {
        home.ok(&format!("who '{asked}'")).says(hint);
    }
    assert!(!home.ok("who /home/u/plan.txt").err.contains('~'));
    assert_eq!(column(&home.rows("who 'file://**/prod.toml'"), "action"), json!(["whole"]));
    assert_eq!(home.rows("why s/tilde")[0]["action"], "tilde");
    home.run("why other/tilde").exits(2);
    Home::empty().run("who a").exits(2).says("deedbook import");
}

#[test]
fn a_call_that_borrows_its_sessions_time_is_undated_in_every_answer() {
    let (home, start) = (Home::empty(), "2026-04-06T18:46:22Z");
    let header = json!({"id": "old", "timestamp": start, "instructions": ""});
    let arguments = json!({"command": ["rm", "/a"]}).to_string();
    let item =
        json!({"type": "function_call", "name": "shell", "call_id": "c", "arguments": arguments});
    assert_eq!(import(&home, format!("{header}\n{item}\n"))["undated_calls"], 1);
    let row = home.rows("actions").remove(0);
    assert_eq!((&row["undated"], &row["time"]), (&json!(true), &json!(start)));
    for question in
        ["touched", "timeline", "runs", "agents", "actions --since 2026-04-07", "who /a --since 1s"]
    {
        home.ok(question).says("some imported calls are undated");
    }
    import(&home, call("dated", "Bash", json!({"command": "ls"})));
    assert!(!home.ok("touched --run s").err.contains("undated"));
}
