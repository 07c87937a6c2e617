//! The gRPC sink, as a producer in any language meets it.

use deedbook::proto::{
    Limits, StreamId,
    batch::Envelope,
    hash,
    stream::Stream,
    v1::{AppendRequest, Batch, Lookup, LookupRequest, Record, append_response::Answer},
};
use ed25519_dalek::Signer;
use futures_util::{StreamExt, stream::iter};
use serde_json::json;
use tonic::{Code, transport::Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::support::{
    assert_has,
    home::Home,
    world::{draft, result, signed, stream},
};

pub fn request(batch: Batch) -> AppendRequest {
    AppendRequest { batch: Some(batch), known_checkpoint: String::new() }
}

/// Signs the batch again, after its headers were changed.
fn resigned(key: &deedbook::keys::Identity, mut batch: Batch) -> Batch {
    let envelope = Envelope::of(&batch).unwrap();
    let hashes: Vec<_> = batch.records.iter().map(|record| hash::header(&record.header)).collect();
    batch.signature = key
        .secret
        .sign(&envelope.signed_message(key.ledger, &envelope.last_link(&hashes)))
        .to_bytes()
        .to_vec()
        .into();
    batch
}

#[tokio::test]
async fn a_bad_batch_is_refused_whole_and_by_name() {
    let home = Home::with_keys(&["executor"]);
    home.ok("key new narrow --role executor --agent other --out narrow");
    let (server, key, size) = (home.serve(""), home.key("executor"), home.size());
    let good = || signed(&mut stream(&key), [result(0), result(1)]);
    let changed = |change: &dyn Fn(&mut Batch)| {
        let mut batch = good();
        change(&mut batch);
        batch
    };
    let mut roomy = Limits::default();
    (roomy.details_bytes, roomy.attachment_bytes, roomy.batch_bytes) =
        (64 << 20, 64 << 20, 64 << 20);
    let large = |draft| {
        signed(
            &mut Stream::new(key.ledger, key.secret.clone(), StreamId([1; 16]), roomy),
            [result(0), draft],
        )
    };
    let attached = |sizes: &[usize]| {
        large(deedbook::proto::stream::Draft {
            attachments: sizes.iter().map(|size| vec![0; *size]).collect(),
            ..result(1)
        })
    };
    let stranger = deedbook::keys::Identity::generate(key.ledger, "stranger");
    let mut elsewhere = key.clone();
    elsewhere.ledger = deedbook::proto::LedgerId([0; 32]);
    let approval = draft("1", json!({"kind": "approval", "decision": "granted"}));
    let many_names = json!({"kind": "result", "status": "failed", "cwd": "/d".repeat(100_000), "resources": vec![json!({"uri": "x", "verb": "read"}); 1000]});
    let cases = [
        (
            changed(&|batch| batch.signature = vec![1; 64].into()),
            Code::Unauthenticated,
            "bad signature",
        ),
        (changed(&|batch| batch.records.truncate(1)), Code::Unauthenticated, "bad signature"),
        (signed(&mut stream(&elsewhere), [result(0)]), Code::Unauthenticated, "bad signature"),
        (signed(&mut stream(&stranger), [result(0)]), Code::Unauthenticated, "unknown key"),
        (
            signed(&mut stream(&key), [result(0), approval]),
            Code::PermissionDenied,
            "record 1 of the batch: wrong role",
        ),
        (
            signed(&mut stream(&home.key("narrow")), [result(0)]),
            Code::PermissionDenied,
            "outside its scope",
        ),
        (
            changed(&|batch| batch.records[1].parts[0] = vec![0; 20].into()),
            Code::InvalidArgument,
            "commitment",
        ),
        (changed(&|batch| batch.records.clear()), Code::InvalidArgument, "from 1 to 1,024"),
        (
            resigned(&key, changed(&|batch| batch.records[1].header = vec![0xff; 9].into())),
            Code::InvalidArgument,
            "malformed header",
        ),
        (
            resigned(&key, changed(&|batch| batch.records.swap(0, 1))),
            Code::InvalidArgument,
            "number",
        ),
        (
            changed(&|batch| batch.records.resize(1025, Record::default())),
            Code::OutOfRange,
            "1024 records",
        ),
        (
            large(draft("1", json!({"kind": "context", "text": "x".repeat(1 << 20)}))),
            Code::OutOfRange,
            "details",
        ),
        (large(draft("1", many_names)), Code::OutOfRange, "resource names"),
        (attached(&[(8 << 20) + 1]), Code::OutOfRange, "attachment"),
        (attached(&[8 << 20; 3]), Code::OutOfRange, "too large"),
    ];
    for (batch, code, cause) in cases {
        let status = server.address().grpc().append(request(batch)).await.unwrap_err();
        assert_eq!(status.code(), code, "{status}");
        assert_has(status.message(), cause);
    }
    assert_eq!(home.size(), size);
    server.address().grpc().append(request(attached(&[8 << 20]))).await.unwrap();
    assert_eq!(home.rows("verify")[0]["records"], size + 2);
}

#[tokio::test]
async fn a_stream_answers_in_order_and_outlives_a_refusal() {
    let home = Home::with_keys(&["executor"]);
    let (server, mut own) = (home.serve(""), stream(&home.key("executor")));
    let mut batches: Vec<Batch> = (0..300).map(|nth| signed(&mut own, [result(nth)])).collect();
    batches.insert(100, Batch::default());
    batches.push(batches[0].clone());
    let answers = server
        .address()
        .grpc()
        .append_stream(iter(batches).map(request))
        .await
        .unwrap()
        .into_inner();
    let index = |answer| match answer {
        Answer::Receipt(receipt) => Ok(receipt.indexes[0]),
        Answer::Refusal(refusal) => Err(Code::from(refusal.code)),
        other => panic!("{other:?}"),
    };
    let answers: Vec<_> =
        answers.map(|response| index(response.unwrap().answer.unwrap())).collect().await;
    let expected =
        (2..102).map(Ok).chain([Err(Code::InvalidArgument)]).chain((102..302).chain([2]).map(Ok));
    assert!(answers.into_iter().eq(expected));
    assert_eq!(home.rows("actions").len(), 300);
}

#[tokio::test]
async fn an_unknown_field_or_kind_is_stored_and_an_unknown_critical_field_grants_nothing() {
    let home = Home::with_keys(&["executor"]);
    let (server, key) = (home.serve(""), home.key("executor"));
    let (mut critical, mut unknown) = (result("critical"), result("unknown"));
    (critical.header.critical, unknown.header.kind) = (vec![99], 40);
    let mut batch = signed(&mut stream(&key), [result("plain"), critical, unknown]);
    for record in &mut batch.records {
        record.header = [&record.header[..], b"\x9a\x06\x03new"].concat().into();
    }
    server.address().grpc().append(request(resigned(&key, batch))).await.unwrap();
    assert!(home.rows("actions").iter().map(|row| &row["status"]).eq([
        "succeeded",
        "unknown",
        "unknown"
    ]));
    home.ok("why unknown").says("kind 40");
    home.ok("verify");
}

#[tokio::test]
async fn a_lookup_needs_a_signature_and_stays_in_scope() {
    let home = Home::with_keys(&["agent"]);
    home.ok("key new narrow --role executor --agent other --out narrow");
    home.record("agent", [crate::support::world::line("x", json!({"kind": "proposal"}))]).exits(0);
    let server = home.serve("");
    let action =
        deedbook::proto::v1::ActionId { agent: "a".into(), run: "r".into(), action: "x".into() };
    let lookup = Lookup { actions: vec![action], ..Lookup::default() };
    for (key, cited_bytes) in [("agent", 32), ("narrow", 0)] {
        assert_eq!(
            server.session(&home.key(key)).lookup(lookup.clone()).await.unwrap().actions[0]
                .proposal
                .len(),
            cited_bytes
        );
    }
    let forged = LookupRequest {
        key: home.key("agent").id().to_bytes(),
        ..LookupRequest::sign(&lookup, &home.key("narrow").secret)
    };
    assert_eq!(
        server.address().grpc().lookup(forged).await.unwrap_err().code(),
        Code::Unauthenticated
    );
}

#[tokio::test]
async fn health_and_reflection_answer() {
    let home = Home::empty();
    let server = home.serve("");
    let channel = Endpoint::from_shared(server.url.clone()).unwrap().connect().await.unwrap();
    let health = HealthClient::new(channel.clone())
        .check(HealthCheckRequest { service: "deedbook.v1.Sink".into() })
        .await;
    assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
    let asked = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut answers = ServerReflectionClient::new(channel)
        .server_reflection_info(iter([asked]))
        .await
        .unwrap()
        .into_inner();
    assert_has(format!("{:?}", answers.message().await), "deedbook.v1.Sink");
}
