use deedbook::{
    client::{Session, Sink},
    proto::v1::{AuthorizeRequest, Intent, Ruling},
};
use futures_util::future::join_all;
use itertools::Itertools;

use super::{
    levels::{home_under, play},
    script::{self, said},
};
use crate::support::{cast::fields, world::draft};

#[tokio::test]
async fn a_command_is_allowed_only_if_it_would_have_no_finding() {
    let cases = [
        ("start_level = 'approve'", "agent plan; approver granted", "Allow"),
        ("start_level = 'autonomous'", "agent context", "Allow"),
        ("start_level = 'approve'", "agent context", "NeedsApproval no-plan"),
        ("start_level = 'approve'", "agent plan", "NeedsApproval unapproved"),
        (
            "start_level = 'approve'",
            r#"agent plan; approver granted {"expires": "2020-01-01"}"#,
            "NeedsApproval unapproved",
        ),
        (
            "start_level = 'approve'",
            r#"agent plan; approver granted {"environment": "dev"}"#,
            "NeedsApproval unapproved",
        ),
        (
            "start_level = 'approve'",
            "agent plan; approver granted; executor command",
            "NeedsApproval approval-spent",
        ),
        (
            "start_level = 'approve'",
            r#"agent plan {"steps": [{"argv": ["ls"]}]}; approver granted"#,
            "Deny plan-mismatch",
        ),
        ("start_level = 'autonomous'", "agent plan; approver denied", "Deny denied"),
        (
            "start_level = 'autonomous'",
            r#"agent plan; approver denied; agent plan {"steps": []}"#,
            "Deny denied",
        ),
        ("start_level = 'approve'", "approver granted", "NeedsApproval no-plan"),
        ("start_level = 'advise'", "agent plan; approver granted", "Deny above-level"),
        ("start_level = 'autonomous'", "monitor fail", "Deny check-failed"),
        (
            "start_level = 'autonomous'\nrequire_checks = ['tests']",
            "agent plan",
            "Deny check-missing",
        ),
        (
            "start_level = 'autonomous'\nrequire_sandbox = true\nrequire_snapshot = true",
            "agent plan",
            "Deny unsandboxed no-snapshot",
        ),
        (
            "start_level = 'autonomous'\nmax_cost_usd = 1",
            r#"agent plan {"cost_micros": 2000000}"#,
            "Deny over-budget",
        ),
        (
            "start_level = 'autonomous'\nrequire_trusted_context = true",
            r#"agent context {"trusted": false}; agent plan; approver waived"#,
            "NeedsApproval untrusted-context",
        ),
        ("start_level = 'autonomous'", "agent plan; monitor opened", "NeedsApproval unapproved"),
        ("environment = 'dev'", "agent plan; approver granted", "Deny no-rule"),
    ];
    let rules = cases
        .iter()
        .enumerate()
        .map(|(number, case)| format!("[[rule]]\nagent = 'a{number}'\n{}\n", case.0));
    let home = home_under(&rules.collect::<String>());
    let server = home.serve("");
    let session = server.session(&home.key("executor"));
    for (number, (rule, script, expected)) in cases.into_iter().enumerate() {
        let agent = format!("a{number}");
        for (party, text) in script.split("; ").map(|turn| turn.split_once(' ').unwrap()) {
            let mut line = crate::support::world::line("x", fields(text));
            line["agent"] = agent.clone().into();
            home.record(party, [line]).exits(0);
        }
        let mut command = draft("x", fields("command"));
        command.header.agent = agent;
        assert_eq!(
            said(&session.authorize(&mut command).await.unwrap()),
            expected,
            "{rule}: {script}"
        );
    }
    home.ok("freeze --agent a1");
    let mut command = draft("x", fields("command"));
    command.header.agent = "a1".into();
    assert_eq!(said(&session.authorize(&mut command).await.unwrap()), "Deny frozen");
    assert!(server.session(&home.key("monitor")).authorize(&mut command).await.is_err());
}

#[tokio::test]
async fn of_many_racing_executors_one_spends_the_approval_and_a_restart_remembers() {
    let home = home_under("[[rule]]\nstart_level = 'approve'");
    play(&home, &["x"], "agent plan; approver granted");
    let server = home.serve("");
    let race = (0..16).map(async |_| {
        let (session, mut command) =
            (server.session(&home.key("executor")), draft("x", fields("command")));
        (session.authorize(&mut command).await.unwrap().ruling() == Ruling::Allow)
            .then_some(command)
    });
    let winner = join_all(race).await.into_iter().flatten().exactly_one().unwrap();
    drop(server);
    let mut session =
        Session::new(Sink::in_folder(&home.folder()).await.unwrap(), home.key("executor"));
    let again = session.authorize(&mut draft("x", fields("command"))).await.unwrap();
    assert_eq!(said(&again), "NeedsApproval approval-spent");
    session.push(winner).unwrap();
    session.push(draft("x", fields("succeeded"))).unwrap();
    session.send().await.unwrap();
    drop(session);
    home.ok("findings").says("No findings");
    home.ok("verify");
}

#[tokio::test]
async fn a_request_sent_again_gets_its_answer_again_and_each_step_has_its_turn() {
    let home = home_under("[[rule]]\nstart_level = 'approve'");
    play(
        &home,
        &["x"],
        r#"agent plan {"steps": [{"argv": ["deploy"]}, {"argv": ["tag"]}]}; approver granted"#,
    );
    let (sink, key) = (Sink::in_folder(&home.folder()).await.unwrap(), home.key("executor"));
    let mut answers = Vec::new();
    for (nonce, program) in [(1, "deploy"), (1, "deploy"), (1, "tag"), (2, "deploy")] {
        let command = draft("x", fields(&format!(r#"command {{"argv": ["{program}"]}}"#)));
        let (ledger, nonce) = (key.ledger.to_bytes(), vec![nonce; 16].into());
        let intent = Intent {
            ledger,
            nonce,
            header: Some(command.header),
            details: Some(command.details),
            ..Intent::default()
        };
        let mut request = AuthorizeRequest::sign(&intent, &key.secret);
        answers.push(said(&sink.authorize(request.clone()).await.unwrap()));
        request.key = home.key("agent").id().to_bytes();
        assert!(sink.authorize(request).await.is_err());
    }
    assert_eq!(answers, ["Allow", "Allow", "Deny step-unfinished", "NeedsApproval approval-spent"]);
}

#[tokio::test]
async fn a_compromised_keys_pass_is_no_pass() {
    let home = home_under("[[rule]]\nstart_level = 'autonomous'\nrequire_checks = ['tests']");
    play(&home, &["x"], "agent plan; monitor pass");
    let ask = async || {
        let session =
            Session::new(Sink::in_folder(&home.folder()).await.unwrap(), home.key("executor"));
        said(&session.authorize(&mut draft("x", fields("command"))).await.unwrap())
    };
    assert_eq!(ask().await, "Allow");
    home.ok("key compromise monitor --from 0");
    assert_eq!(ask().await, "Deny check-missing unapproved");
}

#[tokio::test]
async fn untrusted_input_counts_if_only_the_command_cites_it() {
    let home = home_under("[[rule]]\nstart_level = 'autonomous'\nrequire_trusted_context = true");
    play(&home, &["x"], "agent plan");
    let mut session =
        Session::new(Sink::in_folder(&home.folder()).await.unwrap(), home.key("executor"));
    let read = session.push(draft("", fields(r#"context {"run": "other", "trusted": false}"#)));
    session.send().await.unwrap();
    let mut command = draft("x", fields("command"));
    assert_eq!(said(&session.authorize(&mut command).await.unwrap()), "Allow");
    command.header.context.push(read.unwrap().to_vec().into());
    assert_eq!(said(&session.authorize(&mut command).await.unwrap()), "NeedsApproval unapproved");
}

#[tokio::test]
async fn spending_an_approval_is_no_test_in_an_auditors_report() {
    let home = home_under("[[rule]]\nstart_level = 'approve'");
    play(&home, &["x"], "agent plan; approver granted");
    let session =
        Session::new(Sink::in_folder(&home.folder()).await.unwrap(), home.key("executor"));
    let answer = session.authorize(&mut draft("x", fields("command"))).await.unwrap();
    assert_eq!(said(&answer), "Allow");
    drop(session);
    play(&home, &["x"], "executor command; executor succeeded");
    home.ok("export --format html --out report.html");
    let report = std::fs::read_to_string(home.path("report.html")).unwrap();
    assert!(report.contains("Ran with no passed check on record"));
}

#[test]
fn a_step_that_states_no_folder_is_spent_in_any() {
    let steps = r#"[{"argv": ["deploy"]}, {"argv": ["deploy"], "cwd": "/a"}]"#;
    let script = format!(
        r#"agent plan {{"steps": {steps}}}; approver granted
           runs deploy {{"cwd": "/a"}} => Allow; executor succeeded; agent command
           runs deploy {{"cwd": "/b"}} => NeedsApproval approval-spent
           runs deploy {{"cwd": "/a"}} => Allow; executor succeeded
           runs deploy {{"cwd": "/a"}} => NeedsApproval approval-spent"#
    );
    script::play(&mut script::under(""), &script);
}

#[tokio::test]
async fn of_many_racing_actions_no_more_than_the_cap_are_allowed() {
    let home = home_under("[[rule]]\nstart_level = 'autonomous'\nmax_run_actions = 2");
    let server = home.serve("");
    let race = (0..12).map(async |number| {
        let mut command = draft(&format!("x{number}"), fields("command"));
        said(&server.session(&home.key("executor")).authorize(&mut command).await.unwrap())
    });
    let answers = join_all(race).await.into_iter().counts();
    assert_eq!(answers, [("Allow".into(), 2), ("Deny over-budget".into(), 10)].into());
    home.ok("export --format csv --out changes.csv");
    let csv = std::fs::read_to_string(home.path("changes.csv")).unwrap();
    let refused = |line: &&str| line.contains("refused-over-budget") && line.contains(",denied,");
    assert_eq!(csv.lines().filter(refused).count(), 10);
}
