//! What cannot be imported shows in the exit status and in later answers, and takes little memory.

use serde_json::{Value, json};

use super::{
    answer, call, import, session,
    sources::{PLAIN, export, span},
    statuses, turn,
};
use crate::support::{eventually, home::Home};

const SKIPPED: &str = "could not be recorded";

#[test]
fn a_skipped_line_fails_the_import_and_shows_in_each_answer_that_it_could_change() {
    let home = Home::empty();
    let deletion = call("rm", "Bash", json!({"command": "rm /w/prod.toml"}));
    let torn = format!("{}\n", &deletion[..deletion.len() - 3]);
    home.write("t.jsonl", [turn("user", "p", json!("tidy")), torn, session()[1].clone()].concat());
    home.write("sound.jsonl", PLAIN.codex("sound", false));
    home.run("import t.jsonl sound.jsonl").exits(2).says("t.jsonl, line 2");
    let size = home.size();
    home.run("import t.jsonl").exits(2);
    assert_eq!(home.size(), size);

    for question in ["who /w/prod.toml", "touched", "actions --class shell", "findings", "why read"]
    {
        home.ok(question).says(SKIPPED).says("claude-code/s");
    }
    for question in ["who /w/prod.toml --agent codex", "actions --run sound", "why c", "key list"] {
        assert!(!home.ok(question).err.contains(SKIPPED), "{question}");
    }
    for format in ["csv", "jsonl", "ocsf", "html", "bundle"] {
        home.ok(&format!("export --format {format} --out all.{format}")).says(SKIPPED);
    }
    for file in ["all.csv.manifest", "all.html"] {
        assert!(std::fs::read_to_string(home.path(file)).unwrap().contains(SKIPPED), "{file}");
    }
    assert!(!home.ok("export --format csv --run sound --out one.csv").err.contains(SKIPPED));
    assert_eq!(home.rows("search prod.toml").len(), 1);
    home.ok("erase --run s --reason request --yes");
    home.run("who /w/prod.toml").exits(3).says(SKIPPED);
}

#[test]
fn a_torn_last_line_is_skipped_once_its_file_rests_and_is_read_if_that_grows() {
    let home = Home::empty();
    let deletion = call("rm", "Bash", json!({"command": "rm /w/prod.toml"}));
    let whole = turn("user", "p", json!("tidy")) + &deletion;
    assert_eq!(import(&home, &whole[..whole.len() - 4])["unfinished"], true);
    assert!(!home.ok("who /w/prod.toml").err.contains(SKIPPED));

    let file = std::fs::File::open(home.path("t.jsonl")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    home.run("import t.jsonl").exits(2).says("t.jsonl, line 2");
    home.ok("who /w/prod.toml").says(SKIPPED);

    assert_eq!(import(&home, whole)["skipped_lines"], 0);
    assert_eq!(home.rows("who /w/prod.toml").len(), 1);
}

#[test]
fn what_was_erased_of_a_skipped_line_does_not_return_with_the_mended_file() {
    let prompt = turn("user", "p", json!("tidy"));
    let deletion = call("rm", "Bash", json!({"command": "rm /hr/Pebbleworth.pdf"}));
    let torn = format!("{}\n", &deletion[..deletion.len() - 3]);
    let later = call("later", "Bash", json!({"command": "ls"})).replace("2026-01", "2126-01");
    let is_shown = |home: &Home| !home.run("search Pebbleworth --json").rows().is_empty();
    for erasure in ["--text Pebbleworth", "--run s"] {
        let home = Home::empty();
        home.write("t.jsonl", format!("{prompt}{torn}"));
        home.run("import t.jsonl").exits(2);
        home.ok(&format!("erase {erasure} --reason request --yes"));

        // While the line stays as it was, the file may grow.
        home.write("t.jsonl", format!("{prompt}{torn}{}", session()[1]));
        home.run("import t.jsonl").exits(2);
        assert_eq!(home.run("actions --json").rows().len(), 1);

        let torn_otherwise = torn.replace("\n", "{\n");
        for line in [&torn_otherwise, &deletion] {
            home.write("copy.jsonl", format!("{prompt}{line}{later}"));
            home.run("import copy.jsonl").exits(2).says("--store-withheld");
            assert!(!is_shown(&home));
        }
        assert_eq!(home.run("actions --json").rows().len(), 2);

        home.ok("import copy.jsonl --store-withheld");
        assert_eq!(home.run("actions --json").rows().len(), 3);
        home.ok("import copy.jsonl");
    }
}

#[test]
fn no_hook_brings_back_what_was_erased_of_a_skipped_line() {
    let home = Home::empty();
    let prompt = turn("user", "p", json!("tidy"));
    let deletion = call("rm", "Bash", json!({"command": "rm /hr/Pebbleworth.pdf"}));
    home.write("t.jsonl", format!("{prompt}{}\n", &deletion[..deletion.len() - 3]));
    home.run("import t.jsonl").exits(2);
    home.ok("erase --text Pebbleworth --reason request --yes");
    home.write("t.jsonl", prompt + &deletion + &answer("rm", "", false));
    let live = json!({"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_use_id": "live", "tool_input": {"command": "ls"}});
    let end = json!({"hook_event_name": "SessionEnd", "session_id": "s", "transcript_path": home.path("t.jsonl")});
    for event in [live, end] {
        home.feed("hook claude-code", event.to_string().as_bytes()).exits(0);
    }
    let found = |text: &str| home.run(&format!("search {text} --json")).rows().len();
    eventually("the gap's record", || found("withheld") > 0);
    assert_eq!(found("Pebbleworth"), 0);
    assert!(home.run("actions --json").rows().iter().map(|row| &row["action"]).eq(["live"]));
}

#[test]
fn a_hook_records_a_damaged_line_of_its_transcript_as_an_import_does() {
    let home = Home::empty();
    let deletion = call("rm", "Bash", json!({"command": "rm /w/prod.toml"}));
    let torn = format!("{}\n", &deletion[..deletion.len() - 3]);
    let [prompt, read, output, ..] = session();
    home.write("t.jsonl", [prompt, "\n".into(), torn, read, output].concat());
    let end = json!({"hook_event_name": "SessionEnd", "session_id": "s", "transcript_path": home.path("t.jsonl")});
    home.feed("hook claude-code", end.to_string().as_bytes()).exits(0);
    eventually("the gap", || home.run("who /w/prod.toml").err.contains(SKIPPED));
    home.run("import t.jsonl").exits(2);
    assert_eq!(home.rows("search prod.toml").len(), 1);
}

#[test]
fn a_skipped_line_loses_the_secrets_that_it_would_lose_whole() {
    let home = Home::empty();
    let outputs = [
        "COPY users (id, password) FROM stdin;\n1\tswordfish\n\\.\nkept",
        "$ cd \"x\"\nmysql -uroot -pswordfish app\nkept",
        "db.example.com:5432:app:app:swordfish\nkept\\",
    ];
    let mut text = turn("user", "p", json!("tidy"));
    for output in outputs {
        let line = answer("c", output, false);
        let end = line.find("kept").unwrap() + "kept".len() + usize::from(output.ends_with('\\'));
        text += &format!("{}\n", &line[..end]);
    }
    home.write("t.jsonl", text);
    home.run("import t.jsonl").exits(2);
    assert_eq!([home.rows("search swordfish").len(), home.rows("search kept").len()], [0, 3]);
}

#[test]
fn a_skipped_line_counts_against_every_run_of_its_file() {
    let home = Home::empty();
    let [first, second, third] = ["a", "b", "c"].map(|run| PLAIN.codex(run, false));
    home.write("t.jsonl", format!("{first}{second}{{\"torn\n{third}"));
    home.run("import t.jsonl").exits(2);
    for run in ["a", "b", "c"] {
        home.ok(&format!("actions --run {run}")).says(SKIPPED);
    }
}

#[test]
fn objects_that_share_a_line_are_all_read() {
    let home = Home::empty();
    assert_eq!(import(&home, session().concat().replace('\n', ""))["skipped_lines"], 0);
    assert_eq!(statuses(&home), ["succeeded", "succeeded", "failed"]);

    // A writer died in the middle of a line, and the next one went on from there.
    let home = Home::empty();
    let mut lines = session();
    lines[2].truncate(60);
    home.write("t.jsonl", lines.concat());
    assert_eq!(home.run("import t.jsonl --json").exits(2).rows()[0]["skipped_lines"], 1);
    assert_eq!(statuses(&home), ["unknown", "succeeded", "failed"]);
}

#[test]
fn a_command_that_was_cut_shows_where_its_end_could_matter() {
    let home = Home::empty();
    let script = format!("{}rm /w/prod.toml", "true\n".repeat(60_000));
    import(&home, call("long", "Bash", json!({"command": script})) + &answer("long", "", false));
    for question in ["who /w/prod.toml", "touched", "findings", "search prod.toml"] {
        home.ok(question).says("cut");
    }
}

/// Runs a command whose data may take ten times the input, beyond what it needs for none.
fn in_little_memory(home: &Home, words: &str, input: &str, status: i32) {
    const IDLE_KIB: u64 = 30 << 10;
    let mut child = home.command(words).spawn().unwrap();
    let status_file = format!("/proc/{}/status", child.id());
    let mut stdin = child.stdin.take().unwrap();
    let mut peak_kib = 0;
    std::thread::scope(|scope| {
        scope.spawn(move || std::io::Write::write_all(&mut stdin, input.as_bytes()));
        while child.try_wait().unwrap().is_none() {
            let text = std::fs::read_to_string(&status_file).unwrap_or_default();
            let kib = |field| {
                let value = text.lines().find_map(|line| line.strip_prefix(field));
                value.map_or(0, |it| it.trim_matches([' ', '\t', 'k', 'B']).parse::<u64>().unwrap())
            };
            // How much of the program's own file is mapped depends on the page cache.
            peak_kib = peak_kib.max(kib("VmHWM:").saturating_sub(kib("RssFile:")));
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    });
    assert_eq!(child.wait().unwrap().code(), Some(status), "{words}");
    let most_kib = IDLE_KIB + 10 * input.len() as u64 / 1024;
    assert!((1..most_kib).contains(&peak_kib), "{words} took {peak_kib} KiB");
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_of_many_small_values_takes_little_memory() {
    let home = Home::with_keys(&["executor"]);
    let dense =
        |line: String| line.replace("\"ROWS\"", &format!("[{}0]", r#"{"a":1},"#.repeat(1 << 18)));
    let input = json!({"rows": "ROWS", "command": "rm /w/a"});
    in_little_memory(&home, "import -", &dense(call("imported", "Bash", input.clone())), 0);
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_use_id": "hooked", "tool_input": input});
    in_little_memory(&home, "hook claude-code", &dense(event.to_string()), 0);
    assert_eq!(home.rows("who /w/a").len(), 2);

    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t", "arguments": input}});
    in_little_memory(&home, "mcp-proxy -- wc -c", &dense(format!("{request}\n")), 0);
    assert_eq!(home.rows("actions --class mcp").len(), 1);

    let line = json!({"kind": "command", "agent": "a", "run": "r", "action": "x", "tool": "t", "arguments": input});
    in_little_memory(&home, "record --key executor -", &dense(line.to_string()), 2);
    let junk = session()[0].replacen('{', "{\"junk\":\"ROWS\",", 1);
    in_little_memory(&home, "import -", &(session()[1].clone() + &dense(junk)), 2);
}

#[test]
fn a_large_export_is_read_one_span_at_a_time() {
    let home = Home::empty();
    let mut attributes: Value = (0..100).map(|number| (format!("a{number}"), "")).collect();
    attributes["gen_ai.operation.name"] = "execute_tool".into();
    let ids = (1..=3).flat_map(|trace| (2..102).map(move |number| (trace, number)));
    let spans: Vec<Value> =
        ids.map(|(trace, number)| span(trace, number, attributes.clone())).collect();
    assert_eq!(import(&home, export(&spans).to_string())["tool_calls"], 300);
}
