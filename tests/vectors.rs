//! The tree and note code against published vectors.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use deedbook::proto::{
    Hash, SigningKey,
    checkpoint::SignedCheckpoint,
    note::{Note, NoteKey},
    tile::Tile,
    tree,
};
use ed25519_dalek::Signer;
use serde_json::Value;

use crate::support::outside_data;

fn each_row(name: &str, count: usize, check: impl Fn(&Value)) {
    if let Some(path) = outside_data(&format!("vectors/{name}.jsonl")) {
        let text = std::fs::read_to_string(path).unwrap();
        assert_eq!(text.lines().count(), count);
        text.lines().for_each(|line| check(&serde_json::from_str(line).unwrap()));
    }
}

fn bytes(value: &Value) -> Vec<u8> {
    BASE64.decode(value.as_str().unwrap_or_default()).unwrap()
}

/// A hash of another length cannot even be given to the checks.
fn hash(value: &Value) -> Option<Hash> {
    bytes(value).try_into().ok()
}

fn proof(row: &Value) -> Option<Vec<Hash>> {
    row["proof"].as_array().into_iter().flatten().map(hash).collect()
}

#[test]
fn inclusion_proofs() {
    each_row("rfc6962-inclusion", 98, |row| {
        let (index, size) = (row["leafIdx"].as_u64().unwrap(), row["treeSize"].as_u64().unwrap());
        let holds = || {
            Some(tree::check_inclusion(
                &hash(&row["leafHash"])?,
                index,
                size,
                &hash(&row["root"])?,
                &proof(row)?,
            ))
        };
        assert_eq!(holds() != Some(true), row["wantErr"], "{}", row["name"]);
    });
}

#[test]
fn consistency_proofs() {
    each_row("rfc6962-consistency", 98, |row| {
        let (old, new) = (row["size1"].as_u64().unwrap(), row["size2"].as_u64().unwrap());
        // Rows of equal sizes use short stand-ins for roots.
        let root = |value: &Value| {
            if old == new { Some(tree::leaf_hash(&bytes(value))) } else { hash(value) }
        };
        let holds = || {
            Some(tree::check_consistency(
                old,
                &root(&row["root1"])?,
                new,
                &root(&row["root2"])?,
                &proof(row)?,
            ))
        };
        assert_eq!(holds() != Some(true), row["wantErr"], "{}", row["name"]);
    });
}

#[test]
fn signed_notes() {
    each_row("signed-note", 4, |row| {
        let text = row["note"].as_str().unwrap();
        let note: Note = text.parse().unwrap();
        assert_eq!(note.to_string(), text);
        if let Some(key) = row["vkey"].as_str().map(|key| key.parse::<NoteKey>().unwrap()) {
            note.verify(&key).unwrap();
            assert!(format!("x{text}").parse::<Note>().unwrap().verify(&key).is_err());
        }
    });
}

#[test]
fn another_logs_checkpoints_and_tiles() {
    each_row("tlog-tiles-log", 16, |row| {
        let signed: SignedCheckpoint = row["checkpoint"].as_str().unwrap().parse().unwrap();
        let checkpoint = signed.verify(&row["vkey"].as_str().unwrap().parse().unwrap()).unwrap();
        let mut hashes: Vec<Hash> = Vec::new();
        for (path, content) in row["files_base64"].as_object().into_iter().flatten() {
            let tile = Tile::parse(path).unwrap();
            assert_eq!(tile.leaves(), 0..checkpoint.size);
            if !tile.holds_entries {
                hashes = bytes(content).as_chunks().0.to_vec();
            }
        }
        assert_eq!(tree::root_of(&hashes), checkpoint.root);
    });
}

#[test]
fn ed25519_signatures() {
    each_row("ed25519-sign", 128, |row| {
        let field = |name: &str| hex::decode(row[name].as_str().unwrap()).unwrap();
        let key = SigningKey::from_bytes(&field("seed").try_into().unwrap());
        assert_eq!(key.verifying_key().as_bytes()[..], field("public"));
        assert_eq!(key.sign(&field("message")).to_bytes()[..], field("signature"));
    });
}

#[test]
fn every_proof_of_a_small_tree_holds_and_no_altered_one() {
    let leaves: Vec<Hash> = (0..33_u8).map(|nth| tree::leaf_hash(&[nth])).collect();
    let root = |size: u64| tree::root_of(&leaves[..size as usize]);
    for (old, new) in (1..=33).flat_map(|new| (1..=new).map(move |old| (old, new))) {
        let includes = |proof: &[Hash]| {
            tree::check_inclusion(&leaves[old as usize - 1], old - 1, new, &root(new), proof)
        };
        let extends =
            |proof: &[Hash]| tree::check_consistency(old, &root(old), new, &root(new), proof);
        let Ok(inclusion) = tree::prove_inclusion(&leaves[..], old - 1, new);
        let Ok(consistency) = tree::prove_consistency(&leaves[..], old, new);
        for (proof, holds) in
            [(inclusion, &includes as &dyn Fn(&[Hash]) -> bool), (consistency, &extends)]
        {
            assert!(holds(&proof) && !holds(&[&proof[..], &[root(1)]].concat()));
            for at in 0..proof.len() {
                let mut altered = proof.clone();
                altered[at][0] ^= 1;
                assert!(!holds(&altered) && !holds(&proof[..at]));
            }
        }
    }
}
