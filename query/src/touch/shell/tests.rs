use deedbook_proto::v1::Step;

use super::{
    reading::{RESOURCES_MAX, URI_BYTES_MAX},
    *,
};
use crate::touch::resource;

/// Pairs of a script and its reading. The file's head gives the notation.
const CASES: &str = include_str!("cases.txt");

const POWERSHELL_CASES: &str = include_str!("powershell-cases.txt");

/// A step and the reading that is expected of it: those of the files, and the tables' examples.
fn cases() -> Vec<(Step, String)> {
    let case = |line: &str, tool: &str, cwd: &str| {
        let (script, expected) = line.split_once(" ⇒").unwrap();
        let script = script.replace('⏎', "\n");
        let step = Step { script, tool: tool.into(), cwd: cwd.into(), ..Step::default() };
        (step, expected.trim().to_owned())
    };
    let lines =
        |text: &'static str| text.lines().filter(|it| !it.is_empty() && !it.starts_with('#'));
    let mut cases: Vec<_> = lines(CASES).map(|line| case(line, "Bash", "/w")).collect();
    cases.extend(programs::examples().iter().map(|line| case(line, "Bash", "/w")));
    cases.extend(lines(POWERSHELL_CASES).map(|line| case(line, "PowerShell", r"E:\w")));
    cases
}

fn read_script(script: &str, cwd: &str) -> Reading {
    read(&Step { script: script.into(), ..Step::default() }, cwd)
}

fn show(reading: &Reading) -> String {
    let uses = reading.resources.iter().map(|found| {
        let doubt = if found.is_certain { "" } else { "?" };
        format!("{:?}{doubt} {}", found.verb, resource::display(&found.uri))
    });
    let opacity = reading.opacity.as_ref().map(|opacity| match opacity.kind {
        OpaqueKind::Routine => "routine".into(),
        OpaqueKind::Unknown => "opaque".into(),
    });
    uses.chain(opacity).collect::<Vec<_>>().join(", ")
}

fn show_consequences(reading: &Reading) -> String {
    let line = |head: String, uris: Vec<&String>| {
        uris.iter().fold(head, |line, uri| format!("{line} {}", resource::display(uri)))
    };
    let losses = reading.losses.iter().map(|loss| {
        let head = format!("{:?}{}", loss.kind, if loss.is_by_mishap { "!" } else { "" });
        line(head, loss.uri.iter().collect())
    });
    let sendings = reading.sendings.iter().map(|sent| {
        line(format!("{:?}", sent.audience), sent.destination.iter().chain(&sent.files).collect())
    });
    let downloads = reading.run_downloads.iter().map(|url| format!("runs {url}").trim().to_owned());
    let tests = reading
        .test_runs
        .iter()
        .map(|run| format!("tests{} {}", if run.is_status_hidden { "?" } else { "" }, run.command));
    losses.chain(sendings).chain(downloads).chain(tests).collect::<Vec<_>>().join(", ")
}

/// Checks every case, with `before` in front of its script.
fn check_cases(before: &str) {
    let wrong: Vec<String> = cases()
        .into_iter()
        .filter_map(|(mut step, expected)| {
            step.script.insert_str(0, before);
            let script = &step.script;
            let reading = read(&step, &step.cwd);
            let mut found = show(&reading);
            if expected.contains('‖') {
                found = format!("{found} ‖ {}", show_consequences(&reading)).trim().to_owned();
            }
            (found != expected).then(|| format!("{script:?}\n  want {expected}\n  got  {found}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn scripts_read_as_expected() {
    check_cases("");
}

#[test]
fn a_comment_changes_nothing_though_it_calls_for_the_parser() {
    check_cases("# é\n");
}

#[test]
fn an_opaque_command_says_why_and_the_unknown_part_outweighs_the_routine() {
    for (script, reason) in [
        ("cargo build", "`cargo build` builds, tests or lints"),
        ("cargo build && frobnicate && make", "`frobnicate` is not a known program"),
        ("rm \"$A\"", "`rm` is given a name that only running the script would show"),
        ("GIT_EXTERNAL_DIFF=./tool git diff", "`git` is changed by `GIT_EXTERNAL_DIFF`"),
        ("make deploy", "`make deploy` runs a task that the project defines"),
    ] {
        assert_eq!(read_script(script, "/w").opacity.unwrap().reason, reason);
    }
}

#[test]
fn output_names_resources_only_for_a_program_that_says_what_it_removed() {
    for (script, output, expected) in [
        (
            "cd a && git clean -fd",
            "Removing b/\nRemoving \"\\303\\251\"",
            "Delete /w/a/b, Delete /w/a/é",
        ),
        ("git clean -nd", "Would remove b", ""),
        ("cat log", "Removing b\nremoved 'c'", ""),
        ("rm -rv \"$D\"", "removed 'd/c'\nremoved directory '/e'", "Delete /w/d/c, Delete /e"),
        ("rsync -av --delete a/ h.example:/b", "deleting c\nd", "Delete ssh://h.example/b/c"),
        ("docker system prune --volumes", "Deleted Volumes:\na\n\nb", "Delete docker://volume/a"),
        ("docker compose down -v", " Volume a  Removed", "Delete docker://volume/a"),
        ("aws s3 rm s3://b --recursive", "delete: s3://b/a", "Delete s3://b/a"),
        ("terraform apply", "a.b: Destruction complete after 1s", "Delete terraform://-/a.b"),
        (
            "kubectl delete -n a -f b",
            "deployment.apps \"c\" deleted",
            "Delete k8s://-/a/deployment/c",
        ),
        (
            "npx prisma db push --force-reset",
            "The PostgreSQL database \"a\" at \"db:5432\" was successfully reset.",
            "Delete postgres://db/a",
        ),
    ] {
        let resources = reported(&read_script(script, "/w"), output);
        assert_eq!(show(&Reading { resources, ..Reading::default() }), expected, "{script}");
    }
}

#[test]
fn calls_are_listed_in_order_with_their_own_effects() {
    let step = Step { script: "cd a && mkdir b && sudo rm -r b".into(), ..Step::default() };
    let calls = read_with_calls(&step, "/w").calls;
    let words: Vec<String> = calls.iter().map(|call| call.words.join(" ")).collect();
    assert_eq!(words, ["mkdir b", "rm -r b"]);
    assert_eq!(calls[1].directory.as_deref(), Some("file:///w/a"));
    assert_eq!(calls.iter().map(|call| call.losses.len()).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(folder_after(&step, "/w").as_deref(), Some("/w/a"));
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
fn a_tool_s_name_gives_the_language_of_its_script() {
    let script = "import shutil; shutil.rmtree('/a')".into();
    let step = Step { script, tool: "execute_code".into(), ..Step::default() };
    assert_eq!(show(&read(&step, "/w")), "Delete /a");
    let step =
        Step { script: "cmd /c 'del a'".into(), tool: "PowerShell".into(), ..Step::default() };
    assert_eq!(simple_commands(&step)[0].words, ["del", "a"]);
    let step = Step { script: "ri a".into(), tool: "exec_command".into(), ..Step::default() };
    assert_eq!(show(&read(&step, "/w")), "opaque");
    assert_eq!(show(&read(&Step { cwd: r"C:\w".into(), ..step }, r"C:\w")), "Delete /C:/w/a");
}

#[test]
fn paths_follow_an_unknown_or_windows_directory() {
    assert_eq!(show(&read_script("cd a && rm ../../b c", "")), "Delete ./../b, Delete ./a/c");
    assert_eq!(show(&read_script("cd a && rm b", r"C:\dev")), "Delete /C:/dev/a/b");
    assert_eq!(show(&read_script(r"rm /c/a 'C:\a' C:/a", r"C:\dev")), "Delete /C:/a");
}

#[test]
fn input_past_a_limit_is_opaque() {
    let files: String = (0..1_000).map(|number| format!(" f{number}")).collect();
    let many = read_script(&format!("rm{files}"), "/w");
    assert_eq!((many.resources.len(), many.is_opaque()), (RESOURCES_MAX, true));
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
        format!("pwsh -c '{}'", "(".repeat(50_000)),
        format!("pwsh -c '{}1'", "$a = ".repeat(20_000)),
        format!("python -c '{}1{}'", "[".repeat(5_000), "]".repeat(5_000)),
        format!(
            "python -c '{}'",
            (0..600).map(|it| " ".repeat(it) + "if 1:\n").collect::<String>()
        ),
        format!("node -e '{}1'", "while (1) ".repeat(40)),
        format!("psql -c 'select {}1' -h \"$H\"", "1 + ".repeat(20_000)),
        format!("psql -c 'select {}1{}' -h \"$H\"", "(".repeat(2_000), ")".repeat(2_000)),
        format!("{}true", "npx ".repeat(900)),
        format!("{}true", "docker compose exec a ".repeat(200)),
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
    let scripts: Vec<Vec<char>> =
        cases().iter().map(|(step, _)| step.script.chars().collect()).collect();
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
        let tool = ["Bash", "Bash", "Bash", "PowerShell", "cmd", "python", "node"][below(7)].into();
        let script = Step { script: script.into_iter().collect(), tool, ..Step::default() };
        let reading = read(&script, "/w");
        simple_commands(&script);
        assert!(reading.resources.len() <= RESOURCES_MAX);
        for found in &reading.resources {
            assert_eq!(resource::normalise(&found.uri, ""), found.uri, "{script:?}");
        }
        mangled.push((script, reading));
    }
    // In another order, so that state left in the parser would show.
    for (script, reading) in mangled.iter().rev() {
        assert_eq!(read(script, "/w"), *reading, "{script:?}");
    }
}
