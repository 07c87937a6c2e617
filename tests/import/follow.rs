//! `import --follow` on a folder that grows.

use std::{fs::File, io::Write, process::Child};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{session, sources::PLAIN, statuses};
use crate::support::{eventually, home::Home};

/// Killed when dropped.
struct Follower(Child);

impl Follower {
    fn start(home: &Home) -> Self {
        home.ok("init");
        std::fs::create_dir_all(home.path("all")).unwrap();
        Self(home.command("import --follow all").spawn().unwrap())
    }

    /// Also checks that an import of the whole folder finds nothing that the follower missed.
    fn stop(mut self, home: &Home) {
        kill_process(Pid::from_child(&self.0), Signal::INT).unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
        assert!(super::import_all_again(home).iter().all(|report| report["new_records"] == 0));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn append(home: &Home, name: &str, text: &str) {
    File::options().append(true).open(home.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

fn reaches(home: &Home, expected: &[&str]) {
    eventually(&format!("{expected:?}"), || statuses(home) == expected);
}

#[test]
fn it_keeps_up_with_half_lines_new_files_and_rewritten_ones() {
    let (home, lines) = (Home::empty(), session());
    let follower = Follower::start(&home);
    let (start, end) = lines[4].split_at(50);
    home.write("all/bad.jsonl.gz", b"\x1f\x8b broken");
    home.write("all/project/s.jsonl", lines[..4].concat() + start);
    reaches(&home, &["succeeded", "unknown"]);
    append(&home, "all/project/s.jsonl", &[end, &lines[5], &lines[6]].concat());
    reaches(&home, &["succeeded", "succeeded", "failed"]);
    assert_eq!(home.rows("why test")[0]["goal"], "fix the bug");
    // Other writers get their turns meanwhile.
    home.ok("key new other --role agent --out other");
    home.write("all/project/s.jsonl", PLAIN.codex("other", false) + &"\n".repeat(4096));
    reaches(&home, &["succeeded", "succeeded", "succeeded", "failed"]);
    std::fs::remove_file(home.path("all/bad.jsonl.gz")).unwrap();
    follower.stop(&home);
}

#[test]
fn it_sees_a_databases_log_and_an_event_file_that_is_filled_late() {
    let (home, events) = (Home::empty(), PLAIN.openhands_v1());
    let follower = Follower::start(&home);
    let database = rusqlite::Connection::open(home.path("all/state.db")).unwrap();
    PLAIN.add_to_hermes(&database, "b");
    reaches(&home, &["succeeded"]);
    PLAIN.add_to_hermes(&database, "a");
    reaches(&home, &["succeeded"; 2]);

    let name = |number| format!("all/talk/events/event-0000{number}-id.json");
    home.write(&name(2), "");
    (0..2).for_each(|number| home.write(&name(number), events[number].to_string()));
    reaches(&home, &["succeeded", "succeeded", "unknown"]);
    append(&home, &name(2), &events[2].to_string());
    reaches(&home, &["succeeded"; 3]);
    follower.stop(&home);
}

#[test]
fn a_run_whose_header_is_read_before_its_prompt_still_has_its_goal() {
    let (home, rollout) = (Home::empty(), PLAIN.codex("r", false));
    super::import(&home, rollout.lines().next().unwrap());
    super::import(&home, rollout);
    let runs = home.rows("runs");
    assert_eq!(
        [&runs[0]["goal"], &runs[0]["model"]].map(Value::as_str),
        [Some(PLAIN.prompt), Some("m-1")]
    );
}
