//! Witnesses, from both sides of the protocol.

use deedbook::proto::{checkpoint::SignedCheckpoint, trust::Trust};

use crate::{
    operate::record,
    support::{
        eventually,
        home::{Home, Running},
    },
};

const GATHER: &str = "witnesses = 'policy'\nwitness_every = '50ms'";

/// Starts the witnesses, and writes the trust file `policy`, which demands all of them.
fn witnesses<const N: usize>(home: &Home) -> [Running; N] {
    home.save("logs", "trust");
    let (mut policy, mut names) =
        (home.ok("trust").out.replace("quorum none\n", ""), String::new());
    let running = std::array::from_fn(|nth| {
        let key = home.ok(&format!("witness --state w{nth} --name w{nth} --print-key")).out;
        let running =
            home.start(&format!("witness --state w{nth} --trust logs --listen 127.0.0.1:0"));
        policy += &format!("witness w{nth} {} {}\n", key.trim(), running.url);
        names += &format!(" w{nth}");
        running
    });
    home.write("policy", format!("{policy}group both all{names}\nquorum both\n"));
    running
}

fn wait_until_witnessed(home: &Home) {
    let size = home.size();
    eventually("cosignatures", || {
        home.run("verify --trust policy --json").rows()[0]["anchored_records"] == size
    });
}

#[test]
fn a_quorum_anchors_the_ledger_and_a_witness_that_is_down_stops_nothing() {
    let home = Home::with_keys(&["executor"]);
    let [_up, down] = witnesses(&home);
    home.run("verify --trust policy").exits(1).says("too few");
    home.run("checkpoint --witnessed").exits(1);
    let (server, token) = (home.serve(GATHER), home.token("t"));
    record(&home, "x").exits(0);
    wait_until_witnessed(&home);
    eventually("both are kept", || {
        home.ok("checkpoint --witnessed").out.matches("\n— ").count() == 3
    });
    eventually("a proof with both", || {
        home.save("proof", "prove 3");
        home.run("verify --proof proof --trust policy").code == 0
    });
    drop(down);
    record(&home, "y").exits(0);
    eventually("the failure metric", || {
        server.get("/metrics", &token).1.contains("witness_failures_total{witness=\"w1\"}")
    });
    home.ok("verify --trust policy")
        .says("the first 4 match")
        .says("witness w1 was not heard from");
    home.save("proof", "prove 4");
    home.run("verify --proof proof --trust policy").exits(1).says("too few");
}

#[test]
fn a_witness_that_is_ahead_or_saw_another_history_stops_the_ledger() {
    for records_after_restoring in [0, 1, 2] {
        let home = Home::with_keys(&["executor"]);
        let _witnesses = witnesses::<1>(&home);
        home.ok("backup copy");
        let server = home.serve(GATHER);
        record(&home, "lost").exits(0);
        wait_until_witnessed(&home);
        server.stop();
        std::fs::remove_dir_all(home.path("ledger")).unwrap();
        home.ok("restore copy --nothing-lost --yes");
        (0..records_after_restoring).for_each(|_| drop(record(&home, "fork").exits(0)));
        home.run("verify --trust policy").exits(1).says("witness w0's checkpoint");

        let server = home.serve(GATHER);
        eventually("the halt", || server.get("/readyz", "").0 == 503);
        record(&home, "x").exits(3).says("witness w0 has cosigned");
        home.ok("succession history-lost --yes");
        record(&home, "x").exits(0);
    }
}

#[test]
fn the_witness_follows_the_protocol_and_remembers_across_a_restart() {
    let (home, stranger) = (Home::with_keys(&["executor"]), Home::with_keys(&[]));
    let [witness] = witnesses(&home);
    home.save("old", "checkpoint");
    let old = home.ok("checkpoint").out;
    record(&home, "x").exits(0);
    let (new, growth) = (home.ok("checkpoint").out, home.ok("prove --from old").out);
    let add = |witness: &Running, body: &str| witness.http("POST", "/add-checkpoint", "", body);
    for (body, status) in [
        ("nonsense".to_owned(), 400),
        (format!("old 0\n\n{}", stranger.ok("checkpoint").out), 404),
        (format!("old 0\n\n{}", old.replace("\n2\n", "\n7\n")), 403),
        (format!("old 3\n\n{old}"), 400),
        (growth.replace("old 2", "old 0"), 422),
        (format!("old 0\n\n{old}"), 200),
        (format!("old 2\n\n{new}"), 422),
        (growth, 200),
        (format!("old 3\n\n{new}"), 200),
    ] {
        assert_eq!(add(&witness, &body).0, status, "{body}");
    }
    witness.stop();
    let [witness] = witnesses(&home);
    assert_eq!(add(&witness, &format!("old 0\n\n{old}")), (409, b"3\n".to_vec()));
}

#[test]
fn a_succession_does_not_hide_what_a_witness_saw() {
    let home = Home::with_keys(&["executor"]);
    let [first] = witnesses(&home);
    home.ok("backup copy");
    let server = home.serve(GATHER);
    record(&home, "lost").exits(0);
    wait_until_witnessed(&home);
    drop((server, first));
    std::fs::remove_dir_all(home.path("ledger")).unwrap();
    home.ok("restore copy --yes");

    let _again = witnesses::<1>(&home);
    let policy = std::fs::read_to_string(home.path("policy")).unwrap();
    home.write("with-old-origin", &policy);
    home.write("policy", policy.split_once('\n').unwrap().1);
    let _server = home.serve(GATHER);
    wait_until_witnessed(&home);
    home.ok("verify --trust policy").says("record 2 declares history lost");
    home.run("verify --trust with-old-origin").exits(1).says("witness w0's checkpoint");
}

/// OpenSSL made the key and the cosignature in these files.
#[test]
fn an_ml_dsa_cosignature_counts_for_its_own_checkpoint_alone() {
    let trust: Trust = include_str!("golden/ml-dsa-44/trust").parse().unwrap();
    let cosigned = include_str!("golden/ml-dsa-44/checkpoint");
    let is_quorum = |text: &str| {
        let checkpoint: SignedCheckpoint = text.parse().unwrap();
        trust.is_quorum(|witness| witness.key.has_cosigned(&checkpoint))
    };
    assert!(is_quorum(cosigned));
    assert!(!is_quorum(&cosigned.replace("\n7\n", "\n8\n")));
    assert!(!is_quorum(&cosigned.replace("log.example", "other.example")));
    assert!(!is_quorum(&cosigned.replace("witness.example", "other.example")));
}

#[test]
fn verify_asks_a_witness_at_its_monitoring_url() {
    let home = Home::with_keys(&["executor"]);
    let [witness] = witnesses(&home);
    let _server = home.serve(GATHER);
    wait_until_witnessed(&home);
    let policy = std::fs::read_to_string(home.path("policy")).unwrap();
    let urls = format!("{0}/submissions-only {0}", witness.url);
    home.write("monitored", policy.replace(&witness.url, &urls));
    assert!(!home.ok("verify --trust monitored").out.contains("not heard from"));
    home.write("unmonitored", policy.replace(&witness.url, &format!("{0} {0}/none", witness.url)));
    home.ok("verify --trust unmonitored").says("not heard from");
}
