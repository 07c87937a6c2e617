//! From a transcript's edits to diffs that git takes back, and from a commit to its prompt.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{answer, call, import, turn};
use crate::support::home::Home;

/// A result with the structured form that Claude Code writes beside it.
fn answer_with(id: &str, structured: Value) -> String {
    let mut line: Value = serde_json::from_str(&answer(id, "done", false)).unwrap();
    line["toolUseResult"] = structured;
    format!("{line}\n")
}

fn edit(id: &str, path: &str, original: &str, old: &str, new: &str) -> String {
    let told =
        json!({"filePath": path, "oldString": old, "newString": new, "originalFile": original});
    call(id, "Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
        + &answer_with(id, told)
}

/// Says whether `git apply -R` takes what `diff` prints, in the folder `w`.
fn takes_back(home: &Home, arguments: &str) -> bool {
    home.save("undo.diff", &format!("diff {arguments}"));
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(home.path("w"));
    git.args(["apply", "-R", "../undo.diff"]).output().unwrap().status.success()
}

#[test]
fn git_takes_back_a_runs_edits_whatever_their_tabs_and_line_ends() {
    let home = Home::empty();
    let first: String = (0..400).map(|number| format!("\tline({number})\r\n")).collect();
    let second = first.replace("(250)", "(two hundred)");
    let third = second.replace("(399)\r\n", "(end)");
    let created = json!({"type": "create", "filePath": "/w/my notes", "content": "a\nb\n"});
    let transcript = [
        turn("user", "p", json!("tidy")),
        edit("one", "/w/src/a.go", &first, "(250)", "(two hundred)"),
        call("new", "Write", json!({"file_path": "/w/my notes", "content": "a\nb\n"})),
        answer_with("new", created),
        // With no structured result, the text is known from the call that wrote it.
        call(
            "two",
            "Edit",
            json!({"file_path": "/w/my notes", "old_string": "b", "new_string": "c"}),
        ),
        answer("two", "done", false),
        call(
            "bad",
            "Edit",
            json!({"file_path": "/w/my notes", "old_string": "a", "new_string": "x"}),
        ),
        answer("bad", "no", true),
        edit("three", "/w/src/a.go", &second, "(399)\r\n", "(end)"),
        edit("away", "/elsewhere/plan.md", "1\n", "1", "2"),
    ];
    import(&home, transcript.concat());
    home.write("w/src/a.go", &third);
    home.write("w/my notes", "a\nc\n");
    let text = |name| fs::read_to_string(home.path(name)).unwrap();
    assert!(takes_back(&home, "three"));
    assert_eq!(text("w/src/a.go"), second);

    home.write("w/src/a.go", &third);
    assert!(home.rows("diff --run s").iter().all(|row| row["exact"] == true));
    assert!(takes_back(&home, "--run s"));
    assert_eq!(text("w/src/a.go"), first);
    assert!(!home.path("w/my notes").exists());
    home.ok("diff --run s").says("edits outside /w are shown as comments").says("# +2");
}

#[test]
fn git_takes_back_an_edit_whose_result_lacks_the_file() {
    let before = "func a() {\n\tone()\n\tif x {\n\t\ttwo(2)\n\t}\n\tthree()\n}\n";
    let after = before.replace("(2)", "(3)");
    let numbered = |text: &str| -> String {
        let lines = text.lines().zip(1..).skip(1);
        lines.map(|(line, number)| format!("{number:>6}→{line}\n")).collect()
    };
    let edit = |old: &str| {
        let new = old.replace("(2)", "(3)");
        call("e", "Edit", json!({"file_path": "/w/a.go", "old_string": old, "new_string": new}))
    };
    let lines = ["   if x {", "-    two(2)", "+    two(3)", "   }", "   three()"];
    let structured = json!({"filePath": "/w/a.go", "oldString": "(2)", "newString": "(3)",
        "originalFile": null, "structuredPatch": [{"newStart": 3, "lines": lines}]});
    let read = call("r", "Read", json!({"file_path": "/w/a.go", "offset": 2}))
        + &answer("r", &numbered(before), false);
    let cat = call("r", "Bash", json!({"command": "cat a.go"})) + &answer("r", before, false);
    let done = answer("e", "done", false);
    for transcript in [
        edit("(2)") + &answer_with("e", structured),
        edit("(2)") + &answer("e", &format!("A snippet:\n{}", numbered(&after)), false),
        read + &edit("(2)") + &done,
        cat + &edit("(2)") + &done,
        edit("x {\n\t\ttwo(2)\n\t}\n\tthr") + &done,
    ] {
        let home = Home::empty();
        import(&home, turn("user", "p", json!("fix")) + &transcript);
        home.write("w/a.go", &after);
        assert!(takes_back(&home, "e"), "{transcript}");
        assert_eq!(fs::read_to_string(home.path("w/a.go")).unwrap(), before);
    }
}

#[test]
fn git_puts_back_a_line_that_was_taken_out_without_its_line_break() {
    let home = Home::empty();
    import(&home, edit("e", "/w/a", "1\n2\n3\n", "2", ""));
    home.write("w/a", "1\n3\n");
    assert!(takes_back(&home, "e"));
    assert_eq!(fs::read_to_string(home.path("w/a")).unwrap(), "1\n2\n3\n");
}

#[test]
fn a_byte_order_mark_and_an_edit_with_no_place_keep_no_other_edit_from_being_taken_back() {
    let home = Home::empty();
    let unplaced = json!({"file_path": "/w/b", "old_string": "gone", "new_string": ""});
    let transcript = [
        turn("user", "p", json!("fix")),
        edit("e", "/w/a", "\u{feff}1\n\u{c}\n2\n", "2", "3"),
        call("u", "Edit", unplaced),
        answer("u", "done", false),
    ];
    import(&home, transcript.concat());
    home.write("w/a", "\u{feff}1\n\u{c}\n3\n");
    home.ok("diff --run s").says("# -gone").says("stay in the files");
    assert!(takes_back(&home, "--run s"));
    assert_eq!(fs::read_to_string(home.path("w/a")).unwrap(), "\u{feff}1\n\u{c}\n2\n");
}

#[test]
fn impact_says_which_record_holds_the_lost_content() {
    let home = Home::empty();
    let shell = |id, command, output| {
        call(id, "Bash", json!({"command": command})) + &answer(id, output, false)
    };
    let transcript = [
        call("read", "Read", json!({"file_path": "/w/notes/plan.md"})),
        answer("read", "     1→ship it", false),
        shell("head", "head -1 /w/notes/log.md", "Monday"),
        shell("cat", "cat /w/old.md", "one"),
        shell("sed", "sed -i s/one/two/ /w/old.md", ""),
        shell("clean", "cd /w && git clean -fd", "Removing notes/plan.md\nRemoving unseen.md"),
        shell("rm", "rm /w/notes/log.md /w/old.md", ""),
        edit("edit", "/w/a", "1\n", "1", "2"),
    ];
    import(&home, transcript.concat());
    let change = |action: &str, file: &str| {
        let impact = home.rows(&format!("impact {action}")).remove(0);
        let mut changes = impact["changes"].as_array().unwrap().iter();
        let change = changes.find(|it| it["resource"] == format!("file:///w/{file}")).unwrap();
        let copy = &change["copies"][0];
        let holder = copy["ref"].as_str().and_then(|it| it.rsplit('/').next());
        json!([change["undo"], holder, copy["whole"], copy["current"]])
    };
    assert_eq!(change("clean", "notes/plan.md"), json!(["recorded", "read", true, true]));
    assert_eq!(change("clean", "unseen.md"), json!(["irreversible", null, null, null]));
    assert_eq!(home.rows("impact clean")[0]["changes"][0]["copies"], json!([]));
    assert_eq!(change("rm", "notes/log.md"), json!(["irreversible", "head", false, true]));
    assert_eq!(change("rm", "old.md"), json!(["irreversible", "cat", true, false]));
    assert_eq!(change("edit", "a"), json!(["recorded", "edit", true, true]));
    home.ok("impact clean").says("plan.md (observed): the ledger holds the lost content");
}

#[test]
fn a_change_to_unknown_content_is_shown_and_cannot_be_applied() {
    let home = Home::empty();
    let transcript = [
        call("read", "Read", json!({"file_path": "/w/a", "limit": 1})),
        answer("read", "old", false),
        call("over", "Write", json!({"file_path": "/w/a", "content": "new\u{1b}[2J\n"})),
        answer("over", "done", false),
        call("sed", "Bash", json!({"command": "sed -i s/a/b/ b"})),
        answer("sed", "", false),
    ];
    import(&home, transcript.concat());
    home.write("w/a", "new\u{1b}[2J\n");
    home.ok("diff over").says("+new").says("1 diff may not apply");
    assert!(!takes_back(&home, "over"));
    assert!(!fs::read(home.path("undo.diff")).unwrap().contains(&0x1b));
    home.ok("diff sed").says("1 action changed files, or may have, and left no diff");
}

#[test]
fn a_hunk_shows_no_part_of_a_secret_beside_the_change() {
    let home = Home::empty();
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n".repeat(9);
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n");
    import(&home, edit("e", "/w/c", &format!("{key}port 1\n"), "port 1", "port 2"));
    let row = home.rows("diff e").remove(0);
    let diff = row["diff"].as_str().unwrap();
    assert!(diff.contains("+port 2") && !diff.contains("MIIE"), "{diff}");
    assert_eq!(row["exact"], false);
}

#[test]
fn git_takes_back_a_patch_that_has_no_line_numbers() {
    let home = Home::empty();
    let patch = "*** Begin Patch\n*** Update File: a\n@@ fn\n 4\n-5\n+five\n 6\n\
                 *** Add File: b\n+new\n*** End Patch";
    import(&home, call("p", "apply_patch", json!({"patch": patch})) + &answer("p", "ok", false));
    home.write("w/a", "1\n2\n3\n4\nfive\n6\n7\n");
    home.write("w/b", "new\n");
    assert!(takes_back(&home, "p"));
    assert_eq!(fs::read_to_string(home.path("w/a")).unwrap(), "1\n2\n3\n4\n5\n6\n7\n");
    assert!(!home.path("w/b").exists());
}

#[test]
fn a_commit_leads_to_the_call_that_made_it_and_not_to_one_that_names_it() {
    let home = Home::empty();
    let shell = |id, command, output| {
        call(id, "Bash", json!({"command": command})) + &answer(id, output, false)
    };
    let transcript = [
        turn("user", "p", json!("fix the leak")),
        shell("cat", "cat old.log", "[main 1a2b3c4] Fix\n[main 9999999] Old"),
        shell("made", "git add -A && git commit -m Fix", "[main (root-commit) 1a2b3c4] Fix"),
        shell("quiet", "git commit -qm More; git log -2 --oneline", "5d6e7f8 More\n1a2b3c4 Fix"),
    ];
    import(&home, transcript.concat());
    let story = home.rows("why --commit 1A2B3C4d5e6f").remove(0);
    assert_eq!([&story["action"], &story["goal"]], ["made", "fix the leak"]);
    assert_eq!(home.rows("why --commit 5d6e7f8")[0]["action"], "quiet");
    home.run("why --commit 9999999").exits(2).says("no recorded output shows");
    home.run("why --commit main").exits(2).says("hexadecimal");
}

#[test]
fn git_takes_back_patches_to_a_file_that_the_run_made_or_read() {
    let home = Home::empty();
    let patch = |id, body: &str| {
        let text = format!("*** Begin Patch\n{body}*** End Patch");
        call(id, "apply_patch", json!({"patch": text})) + &answer(id, "Success", false)
    };
    let transcript = [
        patch("make", "*** Add File: /w/made\n+a\n+b\n"),
        patch("grow", "*** Update File: /w/made\n@@\n+a\n"),
        patch("anchored", "*** Update File: /w/made\n*** Move to: /w/moved\n@@ b\n-a\n+c\n"),
        call("look", "Bash", json!({"command": "cat /w/read"})),
        answer(
            "look",
            "Wall time: 0 seconds\nProcess exited with code 0\nOutput:\n1\n2\n3\n4\n5\n6\n7\n8\n9\n",
            false,
        ),
        patch("edit", "*** Update File: /w/read\n@@\n-2\n+two\n"),
    ];
    import(&home, turn("user", "p", json!("tidy")) + &transcript.concat());
    home.write("w/moved", "a\nb\nc\n");
    home.write("w/read", "1\ntwo\n3\n4\n5\n6\n7\n8\n9\n");
    let run = home.rows("runs")[0]["run"].as_str().unwrap().to_owned();
    assert!(takes_back(&home, &format!("--run {run}")));
    assert!(!home.path("w/made").exists() && !home.path("w/moved").exists());
    assert!(fs::read_to_string(home.path("w/read")).unwrap().starts_with("1\n2\n"));
}

#[test]
fn a_patch_that_only_names_its_file_leaves_no_exact_diff_of_it() {
    let home = Home::empty();
    let patch = |id, body: &str| {
        let text = format!("*** Begin Patch\n{body}*** End Patch");
        call(id, "apply_patch", json!({"patch": text})) + &answer(id, "Success", false)
    };
    let named = "*** Update File: /w/a\n";
    let made = patch("make", "*** Add File: /w/a\n+1\n") + &patch("unseen", named);
    import(&home, made + &patch("edit", &format!("{named}@@\n-1\n+2\n")));
    assert_eq!(home.rows("diff edit")[0]["exact"], false);
}
