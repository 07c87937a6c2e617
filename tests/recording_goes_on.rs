//! Damage, repair, and waiting for locks, through the real binary.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Child,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{assert_has, eventually, home::Home, world::line};

const LOG: &str = "ledger/segments/00000000000000000000.log";
const PACKED: &str = "segments/00000000000000000000.packed";
const INDEX: &str = "index/00000000000000000000.index";

fn removal(path: &str) -> Value {
    line(path, json!({"kind": "command", "argv": ["rm", format!("/x/{path}")]}))
}

/// A turn of a transcript with one tool call.
fn call(id: usize) -> String {
    let block = json!({"type": "tool_use", "id": format!("c{id}"), "name": "Bash", "input": {"command": "ls"}});
    let message = json!({"role": "assistant", "content": [block]});
    format!(
        "{}\n",
        json!({"type": "assistant", "uuid": format!("u{id}"), "sessionId": "s", "message": message})
    )
}

/// Runs `fill` against a server, and returns once all that it stored is in a packed segment 0.
fn with_old_segment(fill: impl Fn(&Home)) -> Home {
    let home = Home::with_keys(&["executor"]);
    fill(&home);
    let server = home.serve("segment_records = 1");
    home.record("executor", [removal("next")]).exits(0);
    eventually("packing", || home.path("ledger").join(PACKED).exists());
    server.stop();
    home
}

fn with_old_removals() -> Home {
    with_old_segment(|home| {
        // In a commit of its own, so that the key remembers a checkpoint inside the segment.
        home.ok("exec -- true");
        home.record("executor", (0..40).map(|nth| removal(&format!("old-{nth}")))).exits(0);
    })
}

fn flip(home: &Home, file: &str, place: impl Fn(&[u8]) -> usize) {
    let mut bytes = fs::read(home.path(file)).unwrap();
    let offset = place(&bytes);
    bytes[offset] ^= 4;
    home.write(file, bytes);
}

fn find(bytes: &[u8], text: &str) -> usize {
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap()
}

#[test]
fn a_damaged_old_log_stops_no_records_shows_in_the_log_and_is_repaired() {
    let home = with_old_removals();
    let token = home.token("reader");
    home.ok("backup backup");
    flip(&home, LOG, |log| find(log, "old-20"));
    home.ok("exec -- true");

    let server = home.serve("");
    assert_eq!(server.get("/v1/actions", &token).0, 200);
    home.ok("exec -- true");
    home.record("executor", [removal("later")]).exits(0);
    assert_eq!(server.get("/readyz", "").0, 200);
    eventually("a log line", || {
        fs::read_to_string(home.path("server.log")).unwrap().contains("a read met damage")
    });
    assert_has(server.get("/metrics", &token).1, "deedbook_damaged 1");
    server.stop();

    let size = home.size();
    home.run("verify").exits(1);
    home.ok("repair --from backup").says("Mended segments/00000000000000000000.log").says("OK");
    assert_eq!(home.size(), size);
    for path in ["old-20", "later"] {
        assert_eq!(home.rows(&format!("who /x/{path}")).len(), 1);
    }
}

#[test]
fn damage_that_takes_a_governance_record_stops_no_records_and_grants_nothing() {
    for word in ["deedbook/", "executor", "leaked", "frozen-place"] {
        let home = with_old_segment(|home| {
            home.write("policy.toml", "[[rule]]\nstart_level = 'autonomous'\n");
            home.ok("policy set policy.toml");
            home.ok("key new leaked --role executor --out leaked");
            home.ok("key revoke leaked");
            home.ok("freeze --environment frozen-place");
        });
        home.ok("backup backup");
        flip(&home, LOG, |log| find(log, word));
        home.record("executor", [removal("later")]).exits(0);
        home.ok("exec -- true");
        home.record("leaked", [removal("forged")]).exits(2).says("revoked");
        home.run("exec --key executor --environment dev --enforce -- true").exits(125);
        home.run("verify").exits(1);
        home.ok("repair --from backup");
        assert_eq!(home.rows("who /x/later").len(), 1, "{word}");
        home.ok("exec --key executor --environment dev --enforce -- true");
    }
}

#[test]
fn an_import_beside_damage_adds_what_is_new_and_doubles_nothing() {
    let home = with_old_segment(|home| {
        home.write("s.jsonl", (0..9).map(call).collect::<String>());
        home.ok("import s.jsonl");
    });
    home.ok("backup backup");
    let before = home.rows("actions").len();
    flip(&home, LOG, |log| log.len() - 400);
    home.write("s.jsonl", (0..10).map(call).collect::<String>());
    let size = home.size();
    home.ok("import s.jsonl");
    assert_eq!(home.size(), size + 1);
    fs::remove_file(home.path("ledger/PEPPER")).unwrap();
    home.ok("repair --from backup").says("Mended PEPPER");
    home.ok("import s.jsonl");
    assert_eq!(home.rows("actions").len(), before + 1);
}

#[test]
fn a_log_that_is_damaged_with_its_index_stops_no_records_and_grants_nothing() {
    let damages: [fn(&Home); 3] = [
        |home| {
            flip(home, LOG, |log| find(log, "leaked"));
            flip(home, &format!("ledger/{INDEX}"), |index| index.len() - 9);
        },
        |home| {
            flip(home, LOG, |log| log.len() - 400);
            fs::remove_dir_all(home.path("ledger/index")).unwrap();
        },
        |home| {
            fs::remove_file(home.path(LOG)).unwrap();
            fs::remove_file(home.path("ledger").join(INDEX)).unwrap();
        },
    ];
    for damage in damages {
        let home = with_old_segment(|home| {
            home.write("policy.toml", "[[rule]]\nstart_level = 'autonomous'\n");
            home.ok("policy set policy.toml");
            home.ok("key new leaked --role executor --out leaked");
            home.ok("key revoke leaked");
        });
        home.ok("backup backup");
        damage(&home);
        home.record("executor", [removal("later")]).exits(0);
        home.ok("exec -- true");
        home.write("s.jsonl", call(0));
        home.ok("import s.jsonl");
        home.record("leaked", [removal("forged")]).exits(2).says("revoked");
        home.run("exec --key executor --enforce -- true").exits(125);
        home.run("who /x/later").exits(3);
        let server = home.serve("");
        assert_eq!(server.get("/readyz", "").0, 200);
        server.stop();
        home.ok("repair --from backup");
        assert_eq!(home.rows("who /x/later").len(), 1);
        home.ok("exec --key executor --enforce -- true");
    }
}

#[test]
fn an_import_beside_a_lost_index_doubles_nothing_and_brings_nothing_erased_back() {
    let home = with_old_segment(|home| {
        home.write("s.jsonl", (0..9).map(call).collect::<String>().replace("ls", "rm secret"));
        home.ok("import s.jsonl");
    });
    let sound = fs::read(home.path(LOG)).unwrap();
    flip(&home, LOG, |log| find(log, "claude-code"));
    fs::remove_file(home.path("ledger").join(INDEX)).unwrap();
    assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);

    fs::remove_file(home.path(LOG)).unwrap();
    let report = home.run("import s.jsonl --json").exits(2).rows().remove(0);
    assert_eq!(
        [&report["new_records"], &report["withheld"]["cause"]],
        [&json!(0), &json!("damage")]
    );

    home.write(LOG, sound);
    home.ok("erase --text secret --reason request --yes");
    fs::remove_file(home.path(LOG)).unwrap();
    fs::remove_file(home.path("ledger").join(INDEX)).unwrap();
    home.run("import s.jsonl").exits(2).says("damage hides which events were stored or erased");
    assert!(home.run("search secret --json").rows().is_empty());
}

#[test]
fn no_agent_is_promoted_while_its_history_is_damaged() {
    let home = with_old_removals();
    home.write("policy.toml", "[[rule]]\nclass = 'deploy'\nstart_level = 'approve'\n");
    home.ok("policy set policy.toml");
    home.ok("backup backup");
    flip(&home, LOG, |log| find(log, "old-20"));
    let promote =
        "gate promote --agent a --class deploy --environment prod --override --reason r --yes";
    home.run(promote).exits(3).says("damaged");
    home.ok("repair --from backup");
    home.ok(promote);
}

#[test]
fn a_damaged_denial_still_stops_the_commands_of_its_run() {
    let home = with_old_segment(|home| {
        home.ok("key new approver --role approver --out approver");
        home.ok("exec --agent a --run doubted --action x --propose -- true");
        home.ok(&format!("deny a/doubted/x --key approver --yes --plan {}", home.size() - 1));
    });
    flip(&home, LOG, |log| log.windows(7).rposition(|window| window == b"doubted").unwrap());
    home.run("exec --agent a --run doubted --action x -- true").exits(125).says("damaged");
    home.ok("exec --agent a --run other -- true");
}

#[test]
fn a_repair_that_leaves_damage_says_so() {
    let home = with_old_segment(|home| {
        home.ok("backup early");
        home.record("executor", [removal("after-the-backup")]).exits(0);
    });
    flip(&home, LOG, |log| find(log, "after-the-backup"));
    home.run("repair --from early").exits(1).says("does not cover");
}

#[test]
fn a_repair_that_has_lost_an_erasure_brings_nothing_back() {
    let home = Home::with_keys(&["executor"]);
    home.record("executor", ["diagnosis", "first", "kept"].map(removal)).exits(0);
    home.ok("erase --text /x/first --reason request --yes");
    home.ok("backup backup");
    let mut logs: Vec<_> =
        fs::read_dir(home.path("ledger/segments")).unwrap().map(|it| it.unwrap().path()).collect();
    logs.retain(|path| path.extension().is_some_and(|it| it == "log"));
    home.ok("erase --text /x/diagnosis --reason request --yes");
    home.ok("backup later");
    fs::remove_file(logs.iter().max().unwrap()).unwrap();

    home.run("repair --from backup").exits(1).says("succession history-lost");
    assert_eq!(home.run("search /x/ --json").exits(3).out, "");
    home.run("reconcile --yes").says("succession history-lost");
    home.ok("succession history-lost --yes");
    home.run("repair --from backup").exits(1);
    home.ok("reconcile --from later --yes");
    home.ok("verify");
    assert_eq!(home.run("search /x/diagnosis --json").out, "");
    assert_eq!(home.run("search /x/kept --json").rows().len(), 1);
}

#[test]
fn altered_content_in_the_tail_stops_no_records_and_can_be_given_up() {
    for is_sealed_first in [false, true] {
        let home = Home::with_keys(&["executor"]);
        let index = home.size();
        home.record("executor", ["altered", "other"].map(removal)).exits(0);
        flip(&home, &LOG.replace(".log", ".content"), |content| find(content, "/x/altered"));
        home.record("executor", [removal("later")]).exits(0);
        if is_sealed_first {
            let server = home.serve("segment_records = 1");
            home.record("executor", [removal("next")]).exits(0);
            server.stop();
        }
        home.run("who /x/altered").exits(3).says("damage");
        home.run("verify").exits(1);
        home.ok(&format!("erase --record {index} --reason damaged --yes"));
        home.ok("verify");
        assert_eq!(home.run("who /x/later --json").rows().len(), 1);
    }
}

#[test]
fn a_read_that_meets_altered_content_shows_in_the_metrics() {
    let home = with_old_removals();
    let token = home.token("reader");
    flip(&home, &format!("ledger/{PACKED}"), |_| 100);
    let server = home.serve("");
    assert_has(server.get("/metrics", &token).1, "deedbook_damaged 0");
    home.run(&format!("search zzzz --server {} --token {token}", server.url)).exits(3);
    eventually("the metric", || server.get("/metrics", &token).1.contains("deedbook_damaged 1"));
}

#[test]
fn files_that_are_put_back_bring_nothing_erased_back() {
    for (files, has_sizes) in [(&[PACKED, INDEX][..], true), (&[INDEX], true), (&[PACKED], false)] {
        let home = with_old_segment(|home| {
            let command = json!({"kind": "command", "argv": ["rm", "/hr/diagnosis.pdf"]});
            home.record("executor", [line("x", command)]).exits(0);
        });
        home.ok("backup backup");
        home.ok("erase --text diagnosis --reason request --yes");
        for file in files {
            fs::copy(home.path("backup").join(file), home.path("ledger").join(file)).unwrap();
        }
        if !has_sizes {
            // As the first release wrote the marker.
            let marker = fs::read_to_string(home.path("ledger/index/erased")).unwrap();
            home.write("ledger/index/erased", marker.split_inclusive('\n').next().unwrap());
        }
        assert!(!home.run("touched").out.contains("diagnosis"));
        home.run("verify").exits(1);
        home.ok("erase --resume");
        home.ok("verify");
        for file in [PACKED, INDEX] {
            let [now, saved] =
                ["ledger", "backup"].map(|it| fs::read(home.path(it).join(file)).unwrap());
            assert_ne!(now, saved, "{file}");
        }
    }
}

#[test]
fn a_question_over_more_segments_than_descriptors_is_answered() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("segment_records = 1");
    for nth in 0..30 {
        home.record("executor", [removal(&nth.to_string())]).exits(0);
    }
    server.stop();
    let script = format!("ulimit -Sn 48 && exec {} actions --json", env!("CARGO_BIN_EXE_deedbook"));
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", &script]).env_clear().env("HOME", home.path(""));
    let output = shell.env("DEEDBOOK_DIR", home.path("ledger")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(output.stdout.lines().count(), 30);
}

/// Reads standard error up to the first line about a wait.
fn notice_of(child: &mut Child) -> String {
    let lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    lines.map(Result::unwrap).find(|line| line.contains("waiting for")).unwrap()
}

#[test]
fn whoever_waits_for_the_writer_says_for_whom_and_obeys_sigterm() {
    let home = Home::with_keys(&["executor"]);
    home.ok("backup backup");
    home.write("s.jsonl", call(0));
    home.write("line.jsonl", removal("x").to_string());
    let _held = home.folder().try_writer_lock().unwrap().unwrap();
    for words in [
        "serve --listen 127.0.0.1:0",
        "exec -- true",
        "import s.jsonl",
        "record line.jsonl --key executor",
        "repair --from backup",
    ] {
        let mut child = home.command(words).spawn().unwrap();
        assert_has(notice_of(&mut child), &format!("process {}", std::process::id()));
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        eventually(words, || child.try_wait().unwrap().is_some());
    }
}

#[test]
fn content_that_is_cut_short_stops_no_records_and_is_repaired() {
    let home = Home::with_keys(&["executor"]);
    home.record("executor", ["kept", "cut"].map(removal)).exits(0);
    home.ok("backup backup");
    let file = LOG.replace(".log", ".content");
    let content = fs::read(home.path(&file)).unwrap();
    home.write(&file, &content[..find(&content, "/x/cut")]);
    home.record("executor", [removal("later")]).exits(0);
    assert_eq!(home.run("who /x --json").exits(3).rows().len(), 2);
    home.run("verify").exits(1);
    home.ok("repair --from backup");
    assert_eq!(home.rows("who /x").len(), 3);
}

#[test]
fn a_call_that_its_transcript_never_answers_is_a_finding() {
    let home = Home::with_keys(&[]);
    home.write("s.jsonl", call(0).replacen('{', r#"{"timestamp":"2026-01-05T10:00:00Z","#, 1));
    home.ok("import s.jsonl");
    assert_eq!(home.rows("findings")[0]["code"], "recording-stopped");
}

#[cfg(target_os = "linux")]
#[test]
fn whoever_waits_for_a_suspended_server_says_so() {
    let home = Home::with_keys(&[]);
    let server = home.serve("");
    server.signal(Signal::STOP);
    let status = format!("/proc/{}/status", server.pid().as_raw_nonzero());
    eventually("suspension", || fs::read_to_string(&status).unwrap().contains("State:\tT"));
    let mut waiter = home.command("freeze").stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(waiter.stderr.take().unwrap()).lines();
    let notice = said.next().unwrap().unwrap();
    server.signal(Signal::CONT);
    assert!(waiter.wait().unwrap().success());
    assert_has(notice, "suspended");
}

#[test]
fn no_record_hides_that_the_log_has_lost_an_erasure() {
    let home = Home::with_keys(&["executor"]);
    home.record("executor", ["diagnosis", "first"].map(removal)).exits(0);
    home.ok("erase --record 3 --reason request --yes");
    home.ok("backup backup");
    home.ok("erase --record 2 --reason request --yes");
    for entry in fs::read_dir(home.path("backup/segments")).unwrap().flatten() {
        if entry.path().extension().is_some_and(|it| it == "log") {
            fs::copy(entry.path(), home.path("ledger/segments").join(entry.file_name())).unwrap();
        }
    }
    assert_ne!(home.record("executor", [removal("meanwhile")]).code, 0);
    assert_ne!(home.run("repair --from backup").code, 0);
    home.ok("succession history-lost --yes");
    home.ok("reconcile --yes");
    assert_eq!(home.run("search /x/diagnosis --json").out, "");
}
