//! Seeded mutations of what users and peers hand us. `fuzz/` searches further.

use deedbook::{
    proto::{
        checkpoint::SignedCheckpoint,
        note::{KeyUse, NoteKey},
        proof::{ConsistencyProof, RecordProof},
        tile::Tile,
        trust::Trust,
    },
    record::parse_line,
    verify::verify_proof,
};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::support::{assert_has, home::Home};

fn mutations(text: &str) -> impl Iterator<Item = String> {
    const PIECES: [&str; 10] =
        ["", "\n", "\n\n", " ", "— ", "0", "99999999999999999999", "é", "+", "A"];
    let mut random = SmallRng::seed_from_u64(5);
    let mutate = move |_| {
        let start = text.floor_char_boundary(random.random_range(0..=text.len()));
        let end = text.floor_char_boundary(start + [0, 1, 1, 40][random.random_range(0..4)]);
        [&text[..start], PIECES[random.random_range(0..PIECES.len())], &text[end..]].concat()
    };
    (0..1500).map(mutate).filter(move |mutated| mutated != text)
}

#[test]
fn no_mutated_proof_says_anything_else() {
    let home = Home::with_keys(&["agent"]);
    home.save("old", "checkpoint");
    home.token("t");
    let (trust, old) = (
        home.ok("trust").out.parse().unwrap(),
        std::fs::read_to_string(home.path("old")).unwrap().parse().unwrap(),
    );
    for (proof, old) in
        [(home.ok("prove 1").out, None), (home.ok("prove --from old").out, Some(&old))]
    {
        let honest = verify_proof(&proof, &trust, old).unwrap();
        assert!(honest.ok);
        for mutated in mutations(&proof) {
            let passed = verify_proof(&mutated, &trust, old).ok().filter(|verdict| verdict.ok);
            assert!(passed.is_none_or(|verdict| verdict == honest), "{mutated}");
            assert!(
                mutated
                    .parse::<ConsistencyProof>()
                    .ok()
                    .is_none_or(|parsed| parsed.to_string() == mutated)
            );
            assert!(
                mutated
                    .parse::<RecordProof>()
                    .ok()
                    .is_none_or(|parsed| parsed.to_string().parse() == Ok(parsed))
            );
        }
    }
    for mutated in mutations(&home.ok("checkpoint").out) {
        assert!(
            !mutated
                .parse::<SignedCheckpoint>()
                .is_ok_and(|parsed| parsed.verify_any(trust.logs()).is_ok()),
            "{mutated}"
        );
    }
}

#[test]
fn a_mutated_line_or_tile_path_is_refused_or_sound() {
    let line = r#"{"kind":"approval","agent":"a","run":"r","action":"x","decision":"granted","time":"2026-01-01T00:00:00Z","expires":"10m"}"#;
    assert!(
        mutations(line)
            .filter_map(|line| parse_line(&line).ok())
            .all(|draft| draft.header.check().is_ok())
    );
    assert_eq!(
        Tile::parse("tile/1/x001/x234/067.p/5").unwrap().hashes,
        1_234_067 * 256..1_234_067 * 256 + 5
    );
    assert!(
        mutations("tile/1/x001/x234/067.p/5")
            .filter_map(|path| Tile::parse(&path))
            .all(|tile| !tile.leaves().is_empty())
    );
}

#[test]
fn trust_files_count_each_witness_once() {
    let key = |seed, usage| {
        NoteKey::new(
            "n",
            usage,
            deedbook::proto::SigningKey::from_bytes(&[seed; 32]).verifying_key(),
        )
        .unwrap()
    };
    let lines: String = ["a", "b", "c"]
        .iter()
        .zip(1..)
        .map(|(name, seed)| format!("witness {name} {}\n", key(seed, KeyUse::Witness)))
        .collect();
    let sound = format!("# comment\n{lines}group two 2 a b c\nquorum two\n");
    let trust: Trust = sound.parse().unwrap();
    assert_eq!(
        ["a", "ac", "abc"].map(|names| trust.is_quorum(|witness| names.contains(&witness.name))),
        [false, true, true]
    );
    assert!(
        mutations(&sound)
            .filter_map(|text| text.parse::<Trust>().ok())
            .all(|trust| !trust.is_quorum(|_| false))
    );
    for (rest, cause) in [
        ("group g 2 a a\nquorum g".to_owned(), "line 4: `a` is a member more than once"),
        ("group g any a\ngroup h 2 g a\nquorum h".to_owned(), "more than once"),
        ("group g 0 a\nquorum g".to_owned(), "from 1 to its size"),
        ("quorum later".to_owned(), "not defined above"),
        ("quorum a\nquorum none".to_owned(), "line 5"),
        (String::new(), "`quorum` line is missing"),
        (format!("witness d {}", key(1, KeyUse::Witness)), "listed twice"),
        (format!("witness d {}", key(9, KeyUse::Log)), "not a witness key"),
    ] {
        assert_has(format!("{lines}{rest}").parse::<Trust>().unwrap_err(), cause);
    }
}
