//! The bytes of format 1. If one of these fails, the change breaks stored ledgers.

use deedbook::proto::{
    LedgerId, Limits, SigningKey, StreamId,
    batch::Envelope,
    checkpoint::Checkpoint,
    hash,
    leaf::{Leaf, Standing},
    note::{KeyUse, NoteKey},
    stream::Stream,
    tree,
};
use serde_json::{Value, json};

use crate::support::world::{START, draft, result};

fn vectors() -> Value {
    let (ledger, [key, log]) =
        (LedgerId([1; 32]), [[2; 32], [3; 32]].map(|seed| SigningKey::from_bytes(&seed)));
    let mut stream = Stream::new(ledger, key.clone(), StreamId([4; 16]), Limits::default());
    let command = json!({"kind": "command", "argv": ["ls"], "time": "2026-01-01T00:00:00Z", "attachments": [{"name": "n", "text": "t"}]});
    let (mut batches, mut hashes, mut previous) = (Vec::new(), Vec::new(), hash::ZERO);
    for drafts in [
        vec![draft("x", command), result("x")],
        vec![draft("x", json!({"kind": "health", "probe": "p", "status": "healthy"}))],
    ] {
        for draft in drafts {
            stream.push(draft, || [5; 16]).unwrap();
        }
        let batch = stream.sign().remove(0);
        let envelope = Envelope::of(&batch).unwrap().hash();
        let record = |record: &deedbook::proto::v1::Record| {
            let (index, header) = (hashes.len() as u64, hash::header(&record.header));
            let leaf = Leaf {
                index,
                time: START,
                standing: Standing::Current,
                header,
                envelope,
                previous,
            }
            .encode();
            previous = leaf.chain();
            hashes.push(leaf.tree_hash());
            let parts: Vec<String> = record.parts.iter().map(hex::encode).collect();
            json!({"header": hex::encode(&record.header), "parts": parts, "header_hash": hex::encode(header), "leaf": hex::encode(leaf.0)})
        };
        let records: Vec<Value> = batch.records.iter().map(record).collect();
        let [key, stream, start_link, signature] =
            [batch.key, batch.stream, batch.start_link, batch.signature].map(hex::encode);
        batches.push(json!({"key": key, "stream": stream, "first": batch.first, "start_link": start_link, "signature": signature, "records": records}));
    }
    let log_key = NoteKey::new("example.com/ledger", KeyUse::Log, log.verifying_key()).unwrap();
    let checkpoint =
        Checkpoint { origin: log_key.name().into(), size: 3, root: tree::root_of(&hashes) };
    let signature = checkpoint.signature(&log);
    json!({
        "ledger": ledger.to_string(),
        "public_key": hex::encode(key.verifying_key()),
        "ledger_time": START,
        "batches": batches,
        "log_key": log_key.to_string(),
        "checkpoint": checkpoint.with_signature(&log_key, &signature).to_string(),
        "token": {"text": "dbk_example", "digest": hex::encode(hash::token("dbk_example"))},
        "source": {"pieces": ["a", "bc"], "digest": hex::encode(hash::source(&["a", "bc"]))},
    })
}

#[test]
fn signed_and_hashed_bytes_are_pinned() {
    let pinned: Value = serde_json::from_str(include_str!("golden/format-1.json")).unwrap();
    assert_eq!(vectors(), pinned, "\n{:#}\n", vectors());
}
