//! The rules of redaction, on the cases that every producer shares.

use deedbook_sdk::redact::Redactor;
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{assert_has, home::Home, outside_data, world::line};

fn cases() -> (Value, Redactor) {
    let cases: Value = serde_json::from_str(include_str!("../golden/redaction.json")).unwrap();
    let environment = cases["environment"].as_object().unwrap().iter();
    let environment = environment.map(|(name, value)| (name.clone(), joined(value)));
    let redactor = Redactor::new(cases["patterns"].as_str().unwrap(), environment).unwrap();
    (cases, redactor)
}

fn joined(text: &Value) -> String {
    match text {
        Value::Array(pieces) => pieces.iter().map(joined).collect(),
        text => text.as_str().unwrap().to_owned(),
    }
}

#[test]
fn the_shared_cases_hold() {
    let (cases, redactor) = cases();
    let mut wrong = Vec::new();
    for section in ["text", "argv", "json", "id"] {
        let read = |value: &Value| match section {
            "argv" => value.as_array().unwrap().iter().map(joined).collect(),
            _ => vec![joined(value)],
        };
        for case in cases[section].as_array().unwrap() {
            let expected = read(case.get("output").unwrap_or(&case["input"]));
            for mut texts in [read(&case["input"]), expected.clone()] {
                match section {
                    "text" => texts[0] = redactor.text(&texts[0]).into_owned(),
                    "json" => texts[0] = redactor.json(&texts[0]).into_owned(),
                    "id" => redactor.id(&mut texts[0]),
                    _ => redactor.argv(&mut texts),
                }
                wrong.extend((texts != expected).then(|| format!("{}: {texts:?}", case["name"])));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_jumble_of_syntax_panics_or_lets_a_token_through() {
    let (token, redactor) = (["gh", "p_a1B2c3D4e5F6g7H8i9J0"].concat(), cases().1);
    let mut pieces = vec![&token[..], "password", "API_KEY", "--token", "curl -u ", "[REDACTED:"];
    pieces.extend("= : \" ' \\ \\n é ✓ $ ( ] @ :// a1b2c3 Authorization Bearer \n".split(' '));
    pieces.extend([
        " ",
        "  ",
        "|",
        ",",
        "\t",
        "1→",
        "- name: ",
        "value: ",
        "kind: Secret",
        "data:",
    ]);
    let mut random = StdRng::seed_from_u64(6);
    for _ in 0..5000 {
        let mut argv: Vec<String> =
            (0..12).map(|_| pieces.choose(&mut random).unwrap().to_string()).collect();
        let text = argv.concat();
        assert!(!redactor.text(&text).contains(&token), "{text}");
        let arguments = redactor.json(&json!({&text: [&text]}).to_string()).into_owned();
        assert!(serde_json::from_str::<Value>(&arguments).is_ok() && !arguments.contains(&token));
        redactor.argv(&mut argv);
        assert!(!argv.contains(&token));
    }
}

#[test]
fn a_patterns_file_is_used_however_it_was_saved_and_a_bad_one_stops_recording() {
    let home = Home::with_keys(&["executor"]);
    let record = |action| {
        home.record("executor", [line(action, json!({"kind": "command", "script": "see TCK-12"}))])
    };
    let utf16 = "\u{feff}# ours\r\n\r\nticket = 'TCK-\\d+'\r\n".encode_utf16();
    home.write(".config/deedbook/redact.toml", Vec::from_iter(utf16.flat_map(u16::to_le_bytes)));
    record("good").exits(0);
    assert_has(home.ok("why good").out, "see [REDACTED:ticket]");

    let size = home.size();
    for (text, cause) in [("a = 'x'\nhunter2", "line 2"), ("a = 'hunter2('", "unclosed group")] {
        home.write(".config/deedbook/redact.toml", text);
        assert!(!record("bad").exits(2).says("redact.toml").says(cause).err.contains("hunter2"));
    }
    assert_eq!(home.size(), size);
}

#[test]
fn no_digest_or_tag_confirms_a_guess_at_a_secret() {
    let run = "run-password=winter26";
    let output = format!("DB_PASSWORD=winter26\n{}", "ok\n".repeat(70_000));
    let runs = [(); 2].map(|()| {
        let home = Home::empty();
        for (action, output) in [("held", &output), ("streamed", &output.repeat(2))] {
            home.write("out.txt", output);
            let words = format!("exec --run {run} --action {action} -- cat out.txt");
            home.ok(&words);
            home.ok(&format!("export --format bundle --out {action}"));
            let bundle = std::fs::read(home.path(action)).unwrap();
            let digest = deedbook::proto::hash::whole_text(output);
            assert_eq!(memchr::memmem::find(&bundle, &digest), None, "{action}");
        }
        // One user's producers agree on the tag.
        let [run] = &home.rows("runs")[..] else { panic!("two runs") };
        run["run"].as_str().unwrap().to_owned()
    });
    assert!(runs[0].starts_with("run-password=[REDACTED:password] ") && runs[0] != runs[1]);
}

/// Every distinct string of the public traces, with JSON inside strings left as it is.
fn strings_of(value: &Value, all: &mut std::collections::BTreeSet<String>) {
    match value {
        Value::String(text) => drop(all.insert(text.clone())),
        Value::Array(items) => items.iter().for_each(|item| strings_of(item, all)),
        Value::Object(fields) => fields.values().for_each(|field| strings_of(field, all)),
        _ => {}
    }
}

/// With `--nocapture`, it prints each line that it would change.
#[test]
fn real_traces_are_left_nearly_whole() {
    let Some(traces) = outside_data("traces") else { return };
    let mut texts = std::collections::BTreeSet::new();
    for file in walkdir::WalkDir::new(traces).into_iter().map(Result::unwrap) {
        let bytes = std::fs::read(file.path()).unwrap_or_default();
        let values = serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>();
        values.map_while(Result::ok).for_each(|value| strings_of(&value, &mut texts));
    }
    let (redactor, mut changed) = (Redactor::default(), std::collections::BTreeSet::new());
    for text in &texts {
        let redacted = redactor.text(text);
        assert_eq!(redactor.text(&redacted), redacted);
        let marked = redacted.lines().filter(|line| !text.contains(line));
        changed.extend(marked.flat_map(|line| {
            line.match_indices("[REDACTED:").map(|(at, _)| {
                let from = line.floor_char_boundary(at.saturating_sub(50));
                line[from..line.floor_char_boundary(at + 40)].to_owned()
            })
        }));
    }
    let bytes: usize = texts.iter().map(String::len).sum();
    println!("{} places in {} texts of {bytes} bytes: {changed:#?}", changed.len(), texts.len());
    assert!(texts.len() > 5000 && changed.len() <= 20);
}
