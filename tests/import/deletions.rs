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

/// The actions that may have reached a resource, which `who` must list by default too.
#[track_caller]
fn suspects(home: &Home, resource: &str) -> Value {
    let indirect = home.rows(&format!("who '{resource}' --indirect"));
    let all = home.rows(&format!("who '{resource}'"));
    for row in &indirect {
        assert_eq!((&row["effect"], &row["touched"]), (&json!("maybe"), &json!(false)), "{row}");
        assert!(all.iter().any(|other| other["ref"] == row["ref"]), "{row}");
    }
    column(&indirect, "action")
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
    home.ok("who /w/build/out/o.bin").says("folder  delete  maybe");
}

#[test]
fn suspects_are_listed_among_the_other_rows_in_order_and_on_every_page() {
    let home = after(&[
        ("tar", "tar xf a.tar", ""),
        ("cat", "cat src/a", ""),
        ("both", "cat src/a && rm -r src", ""),
        ("mkdir", "mkdir src && chmod +x src", ""),
        ("chmod", "chmod -R a+r src", ""),
        ("other", "cp -r a lib", ""),
        ("rm", "rm src/a", ""),
        ("restore", "git restore .", ""),
    ]);
    let expected = ["tar", "cat", "both", "chmod", "rm", "restore"];
    assert_eq!(column(&home.rows("who /w/src/a"), "action"), json!(expected));
    for limit in 1..expected.len() {
        let rows = home.rows(&format!("who /w/src/a --limit {limit}"));
        assert_eq!(column(&rows, "action"), json!(expected[..limit]));
    }
    assert_eq!(
        column(&home.rows("who /w/src/a --verb delete"), "effect"),
        json!(["maybe", "touched"])
    );
    assert_eq!(column(&home.rows("who /w/src/a --opaque"), "action"), json!(["tar"]));
}

#[test]
fn git_is_suspected_of_its_whole_work_tree() {
    let home = after(&[
        ("below", "cd docs && git reset --hard", ""),
        ("soft", "git reset --soft HEAD~1", ""),
        ("paths", "cd docs && git checkout .", ""),
        ("root", "git -C /srv/app status", ""),
        ("deep", "git -C /srv/app/docs stash", ""),
    ]);
    assert_eq!(suspects(&home, "/w/src/a.py"), json!(["below"]));
    assert_eq!(suspects(&home, "/w/docs/a.md"), json!(["below", "paths"]));
    assert_eq!(suspects(&home, "/srv/app/a.py"), json!(["deep"]));
    assert_eq!(suspects(&home, "/srv/other/a.py"), json!([]));
}

#[test]
fn a_bare_name_is_found_in_any_folder_and_brackets_may_be_part_of_it() {
    let home = after(&[
        ("quoted", "rm 'app/[id].tsx'", ""),
        ("letter", "rm app/i.tsx", ""),
        ("folder", "cat 'app/[...slug]/page.tsx'", ""),
    ]);
    for (asked, expected) in [
        ("i.tsx", json!(["letter"])),
        ("[id].tsx", json!(["quoted"])),
        ("/w/app/[...slug]/page.tsx", json!(["folder"])),
        ("/w/app/[hij].tsx", json!(["quoted", "letter"])),
    ] {
        let mut rows = home.rows(&format!("who '{asked}'"));
        rows.retain(|row| asked.contains("hij") || row["effect"] == "touched");
        assert_eq!(column(&rows, "action"), expected, "{asked}");
    }
    home.ok("who i.tsx").says("in every folder");
}

fn with_output(calls: &[(&str, &str, &str)]) -> Home {
    let turns = calls.iter().map(|(id, script, output)| {
        call(id, "Bash", json!({"command": script})) + &answer(id, output, false)
    });
    let home = Home::empty();
    import(&home, turns.collect::<String>());
    home
}

#[test]
fn what_a_program_says_that_it_removed_is_listed() {
    let reset = r#"The PostgreSQL database "shop" at "db.example:5432" was successfully reset."#;
    let home = with_output(&[
        ("log", "cat log", "Removing plan.md"),
        ("clean", "cd notes && git clean -fd", "Removing plan.md\nRemoving old/"),
        ("prisma", "npx prisma db push --force-reset", reset),
    ]);
    let rows = home.rows("who /w/notes/plan.md --verb delete");
    assert_eq!(column(&rows, "action"), json!(["clean"]));
    assert_eq!(column(&rows, "effect"), json!(["touched"]));
    assert_eq!(column(&home.rows("who /w/notes/old/a --verb delete"), "effect"), json!(["maybe"]));
    assert!(home.rows("who /w/plan.md").is_empty());
    assert_eq!(column(&home.rows("who postgres://db.example/shop"), "action"), json!(["prisma"]));
    assert_eq!(
        column(&home.rows("touched --verb delete"), "resource"),
        json!(["file:///w/notes/old", "file:///w/notes/plan.md", "postgres://db.example/shop"])
    );
}

#[test]
fn an_opaque_command_has_a_kind_and_a_reason_and_tests_that_fail_behind_a_pipe_are_noted() {
    let home = with_output(&[
        ("red", "pytest -q | tail -1", "7 failed, 34 passed"),
        ("green", "pytest -q | tail -1", "41 passed"),
        ("odd", "frobnicate", "7 failed, 34 passed"),
        ("plain", "cat log", "7 failed, 34 passed"),
    ]);
    let rows = home.rows("actions --opaque");
    assert_eq!(column(&rows, "opaque_kind"), json!(["routine", "routine", "unknown"]));
    assert_eq!(column(&rows, "failed_tests"), json!(["7 failed, 34 passed", null, null]));
    assert_eq!(rows[2]["opaque_reason"], "`frobnicate` is not a known program");
    home.ok("actions").says("(tests failed) (routine) pytest");
}

#[test]
fn git_bash_and_windows_name_one_file() {
    let script = call("bash", "Bash", json!({"command": "rm /c/dev/a"}));
    let home = Home::empty();
    import(&home, (script + &answer("bash", "", false)).replace(r#""/w""#, r#""C:\\dev""#));
    assert_eq!(column(&home.rows("touched"), "resource"), json!(["file:///C:/dev/a"]));
    for asked in [r"C:\dev\a", "/c/dev/a", "/mnt/c/dev"] {
        assert_eq!(column(&home.rows(&format!("who '{asked}'")), "effect"), json!(["touched"]));
    }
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
    assert_eq!(suspects(&home, "/home/u/notes.txt"), json!(["tilde"]));
    assert_eq!(suspects(&home, "/Users/u/old/a"), json!(["tilde"]));
    assert_eq!(suspects(&home, "~/plan.txt"), json!(["whole"]));
    for (asked, hint) in [
        ("/var/lib/agent/notes.txt", "`who '~/notes.txt'`"),
        ("/**/notes.txt", "`who '~/**/notes.txt'`"),
        ("**/prod.toml", "'file://**/prod.toml'"),
    ] {
        home.ok(&format!("who '{asked}'")).says(hint);
    }
    assert!(!home.ok("who /home/u/plan.txt").err.contains('~'));
    assert_eq!(
        column(&home.rows("who 'file://**/prod.toml'"), "action"),
        json!(["tilde", "whole"])
    );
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
