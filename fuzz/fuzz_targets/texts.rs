//! Notes, proofs, trust files, tile paths and record input.

#![no_main]

use std::{fmt::Debug, str::FromStr};

use deedbook::proto::{
    checkpoint::SignedCheckpoint,
    note::NoteKey,
    proof::{ConsistencyProof, RecordProof},
    tile::Tile,
    trust::Trust,
};

fn round_trip<T: FromStr + ToString + PartialEq + Debug>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert_eq!(parsed.to_string().parse().ok(), Some(parsed));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<NoteKey>(text);
    round_trip::<SignedCheckpoint>(text);
    round_trip::<ConsistencyProof>(text);
    round_trip::<RecordProof>(text);
    if let Ok(trust) = text.parse::<Trust>() {
        assert_eq!(trust.is_quorum(|_| false), !trust.demands_quorum());
    }
    assert!(Tile::parse(text).is_none_or(|tile| !tile.leaves().is_empty()));
    if let Ok(draft) = deedbook::record::parse_line(text) {
        deedbook::query::index::IndexEntry::of(&draft.header, || [0; 32], Some(&draft.details));
    }
});
