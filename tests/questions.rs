//! What every front end owes a question: its declared parameters, and all of its pages.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use deedbook::query::{
    Parameter, Question,
    answers::{QuestionVisitor, for_each_question},
};
use serde_json::{Value, json};

use crate::support::home::Home;

/// The command that asks a question, if one does nothing else.
fn command_of(question: &str) -> Option<String> {
    Some(match question {
        "activity" | "plan" => return None,
        "incidents" => "incident list".into(),
        "holds" => "hold list".into(),
        "keys" => "key list".into(),
        "tokens" => "token list".into(),
        "policy" | "retention" => format!("{question} show"),
        other => other.replace('/', " "),
    })
}

/// The parameter that a flag or an argument gives, unless it is only about printing.
fn parameter_of(argument: &str) -> Option<&str> {
    match argument {
        "full" | "follow" | "limit" => None,
        "reference" => Some("ref"),
        "id" => Some("run"),
        other => Some(other),
    }
}

/// The parameters that a question's command has no flag for.
fn without_flag(question: &str) -> &'static [&'static str] {
    match question {
        // Its `--limit` counts from the end.
        "tail" => &["last"],
        _ => &[],
    }
}

#[test]
fn each_commands_flags_are_the_parameters_that_its_question_declares() {
    struct Check(clap::Command);
    impl QuestionVisitor for Check {
        fn visit<Q: Question>(&mut self) {
            let Some(name) = command_of(Q::NAME) else { return };
            let mut command = &self.0;
            for word in name.split(' ') {
                command = command.find_subcommand(word).expect(&name);
            }
            let arguments = command.get_arguments().map(|argument| argument.get_id().as_str());
            let mut given: BTreeSet<&str> = arguments.filter_map(parameter_of).collect();
            given.extend(["limit", "cursor"].iter().chain(without_flag(Q::NAME)));
            let declared: BTreeSet<&str> = Q::PARAMETERS.iter().map(Parameter::name).collect();
            assert_eq!(given, declared, "the flags of `{name}`");
        }
    }
    for_each_question(&mut Check(deedbook::cli::definition()));
}

/// Serves one row a page on loopback, and returns the URL.
fn serve_pages(rows: Vec<Value>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(connection.try_clone().unwrap()).lines();
        for (number, row) in rows.iter().enumerate() {
            lines.by_ref().map_while(Result::ok).find(String::is_empty);
            let next = (number + 1 < rows.len()).then(|| format!("after-{number}"));
            let page =
                json!({"rows": [row], "next": next, "ledger_size": 1, "notes": [], "damage": []});
            let body = page.to_string();
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}", body.len());
            let _ = write!(connection, "{head}\r\n\r\n{body}");
        }
    });
    url
}

#[test]
fn gate_replay_checks_the_changes_on_every_page_of_a_server() {
    let home = Home::empty();
    let demo = home.rows("demo")[0]["dir"].as_str().unwrap().to_owned();
    let agreeing = home.rows(&format!("gate replay --dir {demo}")).remove(0);
    std::fs::remove_dir_all(demo).unwrap();
    let mut disagreeing = agreeing.clone();
    disagreeing["agrees"] = false.into();
    let url = serve_pages(vec![agreeing, disagreeing]);
    let replayed = home.run(&format!("gate replay --json --server {url}")).exits(1);
    assert_eq!(replayed.rows().len(), 2);
}

#[test]
fn a_run_stands_for_the_levels_that_it_worked_under() {
    let home = Home::empty();
    let demo = home.rows("demo")[0]["dir"].as_str().unwrap().to_owned();
    for command in ["gate history", "gate replay", "gate status"] {
        let rows = |filter: &str| home.rows(&format!("{command} --dir {demo} {filter}")).len();
        assert!(rows("--run release-1.7") > 0, "{command}");
        assert_eq!(rows("--run no-such-run"), 0, "{command}");
    }
}

#[test]
fn a_flag_filters_as_its_parameter_does() {
    let home = Home::empty();
    let demo = home.rows("demo")[0]["dir"].as_str().unwrap().to_owned();
    let rows = |line: &str| home.rows(&format!("{line} --dir {demo}"));
    let of_database = rows("actions --resource postgres://prod/shop");
    let ids: Vec<_> = of_database.iter().map(|row| &row["action"]).collect();
    assert_eq!(ids, ["migrate-1.7", "count-1.7", "restore-1.7"]);
    assert_eq!(rows("tail --index 600 --limit 1")[0]["index"], 600);
}

#[test]
fn a_refused_edit_was_tried_and_a_failed_command_may_have_done_part() {
    let home = Home::empty();
    let calls = [
        ("Edit", json!({"file_path": "/srv/a", "old_string": "x", "new_string": "y"})),
        ("Bash", json!({"command": "rm /srv/b /srv/c"})),
    ];
    let mut transcript = String::new();
    for (tool, input) in calls {
        let call = json!({"type": "tool_use", "id": tool, "name": tool, "input": input});
        let result =
            json!({"type": "tool_result", "tool_use_id": tool, "content": "no", "is_error": true});
        for (role, block) in [("assistant", call), ("user", result)] {
            let message = json!({"role": role, "content": [block]});
            let uuid = format!("{tool}-{role}");
            let line = json!({"type": role, "uuid": uuid, "sessionId": "s", "cwd": "/srv", "message": message});
            transcript += &format!("{line}\n");
        }
    }
    home.write("session.jsonl", transcript);
    home.ok("import session.jsonl");
    assert_eq!(home.rows("who /srv/a")[0]["effect"], "tried");
    assert_eq!(home.rows("who /srv/b")[0]["effect"], "maybe");
    assert_eq!(home.rows("impact Bash")[0]["changes"][0]["effect"], "maybe");
}
