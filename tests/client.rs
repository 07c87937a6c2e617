//! The Rust client and its spool.

use std::{process::Command, thread, time::Duration};

use deedbook::{
    ErrorKind,
    client::{Invocation, Producer, Recorder, Refusal, Report, Sink, Trust, Wait},
    net::{Address, ClientTls},
};
use deedbook_sdk::origin;
use serde_json::json;

use crate::support::{
    assert_has,
    home::Home,
    world::{draft, line, result, signed, stream},
};

#[test]
fn a_program_takes_an_action_from_its_proposal_to_its_rollback() {
    let home = Home::with_keys(&["approver", "executor", "monitor"]);
    home.write("policy.toml", "[[rule]]\nstart_level = 'approve'\nrequire_checks = ['tests']");
    home.ok("policy set policy.toml");
    let server = home.serve("");
    let open = |key| Recorder::open(home.path(key), &server.url, home.path("spool")).unwrap();
    let mut run = open("executor").run("a", "r").in_environment("prod").with_model("m-1");
    run.start("ship 1.4").unwrap();
    run.context("https://wiki.example/runbook", "deploy, then probe", Trust::Trusted).unwrap();
    let invocation = Invocation::argv(["echo", "deployed"]);
    let mut deploy = run.action("deploy", "d", invocation).because("1.4 fixes the leak");

    let error = deploy.run(|| -> Report { panic!("it ran unasked") }).unwrap_err();
    let objections = &Refusal::behind(&error).unwrap().objections;
    assert!(objections.iter().any(|objection| objection.code == "check-missing"));
    thread::scope(|scope| {
        let wait = Wait::up_to(Duration::from_secs(60)).on_start(|refusal| {
            assert_eq!(refusal.reference, "a/r/d");
            scope.spawn(|| home.decide("approve", "d", "--key approver").exits(0));
        });
        deploy.authorize(&["tests"], wait).unwrap();
    });
    deploy.check("tests", Report::success()).unwrap();
    assert!(deploy.run(|| Command::new("echo").arg("deployed").output()).unwrap());
    assert!(!deploy.probe(&open("monitor"), "up", Report::failure().with_output("502")).unwrap());
    assert!(deploy.roll_back(Report::success()).unwrap());
    let spent = deploy.start().map(drop).unwrap_err();
    assert!(Refusal::behind(&spent).unwrap().needs_approval);
    run.end().unwrap();

    let run = home.rows("runs").remove(0);
    assert!(run["machine"].is_string());
    let checkout = origin::Checkout::around(&std::env::current_dir().unwrap());
    assert_eq!(run["person"], json!(origin::person(checkout.as_ref())));
    let story = home.rows("why d").remove(0);
    assert_eq!([&story["goal"], &story["rationale"]], ["ship 1.4", "1.4 fixes the leak"]);
    assert_eq!(story["context"][0]["source"], "https://wiki.example/runbook");
    assert_eq!(story["approvals"][0]["cited"], true);
    assert_eq!(story["results"][0]["output"], "deployed\n");
    assert_eq!([&story["health"][0]["signer"], &story["health"][0]["note"]], ["monitor", "502"]);
    assert_eq!(story["rollbacks"][0]["status"], "succeeded");
    let findings = home.rows("findings");
    assert_eq!(findings.iter().map(|it| &it["code"]).collect::<Vec<_>>(), ["unhealthy"]);
}

#[test]
fn a_run_does_not_end_well_while_its_records_wait() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("");
    let open = |url: &str| Recorder::open(home.path("executor"), url, home.path("spool")).unwrap();
    let run = open(&server.url).run("a", "r");
    let mut action = run.action("shell", "d", Invocation::script("true")).unenforced();
    let running = action.start().unwrap();
    drop(server);
    running.finish(Report::success()).unwrap();
    assert_eq!(run.end().unwrap_err().kind(), ErrorKind::Unavailable);

    let server = home.serve("");
    assert_eq!(open(&server.url).deliver().receipts.len(), 2);
    assert_eq!(home.rows("why d")[0]["status"], "succeeded");
    assert!(home.rows("findings").is_empty());
}

#[tokio::test]
async fn five_thousand_records_outlast_an_outage_and_a_restart_of_their_producer() {
    let home = Home::with_keys(&["executor"]);
    let (key, server) = (home.key("executor"), home.serve(""));
    let mut producer = Producer::new(server.session(&key), &home.path("spool"));
    drop(server);
    for hundred in 0..50 {
        for nth in 0..100 {
            producer.push(result(hundred * 100 + nth)).unwrap();
        }
        let delivery = producer.flush().await.unwrap();
        assert_eq!(
            (delivery.waiting, delivery.held_up_by.unwrap().kind()),
            (hundred + 1, ErrorKind::Unavailable)
        );
    }
    drop(producer);
    // A copy stands for a batch whose acknowledgement was lost.
    let first = std::fs::read_dir(home.path("spool")).unwrap().next().unwrap().unwrap().path();
    std::fs::copy(first, home.path("spool/9-again.batch")).unwrap();

    let server = home.serve("");
    let delivery = Producer::new(server.session(&key), &home.path("spool")).flush().await.unwrap();
    assert_eq!(
        (delivery.waiting, delivery.receipts.len(), delivery.receipts[50].new_records),
        (0, 51, 0)
    );
    assert!(
        home.rows("actions")
            .iter()
            .map(|row| row["action"].as_str().unwrap().parse::<u32>().unwrap())
            .eq(0..5000)
    );
}

#[tokio::test]
async fn a_refused_batch_is_kept_aside_and_the_rest_goes_on() {
    let home = Home::with_keys(&["executor"]);
    let server = home.serve("");
    let mut producer = Producer::new(server.session(&home.key("executor")), &home.path("spool"));
    home.write("spool/0-damaged.batch", [0xff; 9]);
    producer.push(draft("x", json!({"kind": "approval", "decision": "granted"}))).unwrap();
    let refused = producer.flush().await.unwrap().refused;
    assert_has(&refused[0].1, "damaged");
    assert_has(&refused[1].1, "wrong role");
    assert!(refused.iter().all(|(file, _)| home.path("spool").join(file).exists()));
    producer.push(result("y")).unwrap();
    assert_eq!(producer.flush().await.unwrap().receipts[0].indexes, [2]);
}

#[tokio::test]
async fn a_ledger_restored_from_an_old_copy_signs_no_second_history() {
    let home = Home::with_keys(&["executor"]);
    let copy = |from, to| {
        assert!(
            std::process::Command::new("cp")
                .arg("-r")
                .args([home.path(from), home.path(to)])
                .status()
                .unwrap()
                .success()
        )
    };
    copy("ledger", "last-night");
    let (key, server) = (home.key("executor"), home.serve(""));
    let mut producer = Producer::new(server.session(&key), &home.path("spool"));
    producer.push(result("lost")).unwrap();
    assert_eq!(producer.flush().await.unwrap().receipts.len(), 1);
    drop(server);
    std::fs::remove_dir_all(home.path("ledger")).unwrap();
    copy("last-night", "ledger");

    let server = home.serve("");
    let mut producer = Producer::new(server.session(&key), &home.path("spool"));
    producer.push(result("later")).unwrap();
    let cause = producer.flush().await.unwrap().held_up_by.unwrap();
    assert_eq!(cause.kind(), ErrorKind::Halted);
    assert_has(&cause, "checkpoint of 3 records");
    let record =
        || home.record("executor", [line("other", json!({"kind": "result", "status": "failed"}))]);
    record().exits(3).says("stopped signing");
    assert_eq!(server.get("/readyz", "").0, 503);
    drop(server);
    record().exits(3).says("succession history-lost");
    home.run("succession rotation --yes").exits(3);
    assert_eq!(home.size(), 2);

    let server = home.serve("");
    home.ok("succession history-lost --yes");
    let delivery = Producer::new(server.session(&key), &home.path("spool")).flush().await.unwrap();
    assert_eq!(delivery.receipts[0].indexes, [3]);
    assert_has(&delivery.notices[0], "lost history");
    home.ok("verify");
}

#[tokio::test]
async fn a_forged_checkpoint_does_not_stop_the_ledger() {
    let (home, other) =
        (Home::with_keys(&["executor"]), Home::with_keys(&["executor", "agent", "monitor"]));
    let (server, key) = (home.serve(""), home.key("executor"));
    let own = home.ok("checkpoint").out;
    for forged in [own.replace("\n2\n", "\n9\n"), other.ok("checkpoint").out] {
        let batch = signed(&mut stream(&key), [result("x")]);
        let request =
            deedbook::proto::v1::AppendRequest { batch: Some(batch), known_checkpoint: forged };
        Sink::at(&server.address()).append(request).await.unwrap();
    }
}

#[test]
fn an_address_needs_a_scheme_and_a_host() {
    for url in ["127.0.0.1:7457", "ftp://127.0.0.1", "http://", ""] {
        assert_eq!(
            Address::parse(url, &ClientTls::default()).err().unwrap().kind(),
            ErrorKind::Invalid
        );
    }
}

#[test]
fn a_port_that_cannot_be_read_is_not_taken_for_the_usual_one() {
    let parses = |url| Address::parse(url, &ClientTls::default()).is_ok();
    assert!(
        ["http://a", "http://a:1/b", "http://[::1]", "http://[::1]:1,http://b"].map(parses)
            == [true; 4]
    );
    assert!(
        ["http://a:1x", "http://a:", "http://a:65536", "http://a:1,http://b:x"].map(parses)
            == [false; 4]
    );
}
