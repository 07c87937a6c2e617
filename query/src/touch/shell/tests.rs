use deedbook_proto::v1::Step;

use super::*;
use crate::touch::resource;

/// Pairs of a script and its reading. The file's head gives the notation.
const CASES: &str = include_str!("cases.txt");

fn cases() -> impl Iterator<Item = (String, &'static str)> {
    CASES.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (script, expected) = line.split_once(" ⇒").unwrap();
        (script.replace('⏎', "\n"), expected.trim())
    })
}

fn read_script(script: &str, cwd: &str) -> Reading {
    read(&Step { script: script.into(), ..Step::default() }, cwd)
}

fn show(reading: &Reading) -> String {
    let uses = reading.resources.iter().map(|found| {
        let doubt = if found.is_certain { "" } else { "?" };
        format!("{:?}{doubt} {}", found.verb, resource::display(&found.uri))
    });
    uses.chain(reading.is_opaque.then(|| "opaque".into())).collect::<Vec<_>>().join(", ")
}

#[test]
fn scripts_read_as_expected() {
    let wrong: Vec<String> = cases()
        .filter_map(|(script, expected)| {
            let found = show(&read_script(&script, "/w"));
            (found != expected).then(|| format!("{script:?}\n  want {expected}\n  got  {found}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_comment_changes_nothing_though_it_calls_for_the_parser() {
    for (script, expected) in cases() {
        assert_eq!(show(&read_script(&format!("# é\n{script}"), "/w")), expected, "{script}");
    }
}

#[test]
fn argv_is_not_expanded_unless_a_shell_gets_it() {
    let argv = |words: &[&str]| {
        let argv = words.iter().map(|word| (*word).into()).collect();
        show(&read(&Step { argv, ..Step::default() }, "/w"))
    };
    assert_eq!(argv(&[]), "");
    assert_eq!(argv(&["rm", "$a; b", "~"]), "Delete /w/$a; b, Delete /w/~");
    assert_eq!(argv(&["/bin/zsh", "-lc", "cd /a && rm b"]), "Delete /a/b");
    assert_eq!(argv(&["deploy", "1.4"]), "opaque");
}

#[test]
fn paths_follow_an_unknown_or_windows_directory() {
    assert_eq!(show(&read_script("cd a && rm ../../b c", "")), "Delete ./../b, Delete ./a/c");
    assert_eq!(show(&read_script("cd a && rm b", r"C:\dev")), "Delete /C:/dev/a/b");
}

#[test]
fn input_past_a_limit_is_opaque() {
    let files: String = (0..1_000).map(|number| format!(" f{number}")).collect();
    let many = read_script(&format!("rm{files}"), "/w");
    assert_eq!((many.resources.len(), many.is_opaque), (RESOURCES_MAX, true));
    let scripts = [
        format!("rm {}", "a".repeat(URI_BYTES_MAX)),
        " ".repeat(parse::SCRIPT_BYTES_MAX + 1),
        format!("{}true{}", "( ".repeat(5_000), " )".repeat(5_000)),
        format!("{}true{}", "echo \"$(".repeat(2_000), ")\"".repeat(2_000)),
        format!("{}true", "true && ".repeat(10_000)),
        format!("{}true", "sudo ".repeat(10_000)),
        "cat <<A $(".repeat(300),
        format!("cat <<{0}\n{0}", "A".repeat(1_015)),
        "f() { f; f; f; }; f".into(),
        format!("rm{}", " a".repeat(2_000)),
        format!("kubectl get {}po a", "po,".repeat(10_000)),
        format!("{}true{}", "for a in 1 2 3 4 5 6 7 8; do ".repeat(10), "; done".repeat(10)),
    ];
    for script in scripts {
        assert_eq!(show(&read_script(&script, "/w")), "opaque", "{script:.40}");
    }
}

#[test]
fn mangled_scripts_get_bounded_normal_and_repeatable_readings() {
    let scripts: Vec<Vec<char>> = cases().map(|(script, _)| script.chars().collect()).collect();
    let marks: Vec<char> = "'\"`$(){}[]<>|&;\\\n\r\0 -=*~#é\u{10ffff}".chars().collect();
    let mut draws = 0_u64;
    let mut below = |bound: usize| {
        draws += 1;
        xxhash_rust::xxh3::xxh3_64(&draws.to_le_bytes()) as usize % bound
    };
    let mut mangled = Vec::new();
    for _ in 0..4_000 {
        let mut script = scripts[below(scripts.len())].clone();
        for _ in 0..=below(3) {
            let at = below(script.len() + 1);
            match below(4) {
                0 => drop(script.drain(at..script.len().min(at + 3))),
                1 => drop(script.splice(at..at, scripts[below(scripts.len())].clone())),
                _ => script.insert(at, marks[below(marks.len())]),
            }
        }
        let script: String = script.into_iter().collect();
        let reading = read_script(&script, "/w");
        assert!(reading.resources.len() <= RESOURCES_MAX);
        for found in &reading.resources {
            assert_eq!(resource::normalise(&found.uri, ""), found.uri, "{script:?}");
        }
        mangled.push((script, reading));
    }
    // In another order, so that state left in the parser would show.
    for (script, reading) in mangled.iter().rev() {
        assert_eq!(read_script(script, "/w"), *reading, "{script:?}");
    }
}
