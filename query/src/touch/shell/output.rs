//! What programs say in their output: what they removed, and that tests failed.

use std::sync::LazyLock;

use deedbook_proto::v1::Verb;
use regex::Regex;

use super::{
    call::named_uri,
    reading::{Inferred, Reading, Report, Reporter, Spread},
};
use crate::touch::resource;

const REPORTED_MAX: usize = 4 << 10;

/// A line in which a test runner says that tests failed, and an example of each.
const FAILURES: &[(&str, &str)] = &[
    (r"^=* ?(\d+ \w+, )*[1-9]\d* failed(,| in |$)", "==== 7 failed, 34 passed in 1.2s ===="),
    (r"^=* ?(\d+ \w+, )*[1-9]\d* errors? in [0-9.]+s", "2 errors in 0.31s"),
    (r"^(FAILED|ERROR) \S+(::|\.py\b)", "FAILED tests/test_a.py::test_b"),
    (r"^FAILED \((failures|errors)=", "FAILED (failures=2)"),
    (r"^(\[\S+\] )?(--- FAIL: |FAIL\s+\S|FAIL$)", "--- FAIL: TestParse (0.00s)"),
    (
        r"^(test result: FAILED|error: test (run )?failed)",
        "test result: FAILED. 1 passed; 1 failed",
    ),
    (r"^(Tests|Test Suites|Test Files):?\s+.*\b[1-9]\d* failed", "Tests:  1 failed, 4 passed"),
    (r"^[1-9]\d* (failing|fail)$", "2 failing"),
    (r"^(#|ℹ) fail [1-9]", "# fail 1"),
    (
        r"^\d+ (examples?|tests?|runs), (\d+ assertions, )?[1-9]\d* failures?",
        "9 examples, 1 failure",
    ),
    (r"Tests run: \d+, Failures: ([1-9]|0, Errors: [1-9])", "[ERROR] Tests run: 4, Failures: 1"),
    (r"^\d+ tests completed, [1-9]\d* failed", "12 tests completed, 2 failed"),
    (r"^(Failed! +- Failed: +[1-9]|FAILURES!$)", "Failed!  - Failed:     1, Passed:     3"),
    (r"^\d+% tests passed, [1-9]\d* tests failed", "50% tests passed, 1 tests failed out of 2"),
];

static FAILURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let patterns: Vec<&str> = FAILURES.iter().map(|(pattern, _)| *pattern).collect();
    // Classes of ASCII alone compile many times faster.
    let pattern = patterns.join("|").replace(r"\w", "[a-z]").replace(r"\b", r"(?-u:\b)");
    Regex::new(&pattern.replace(r"\d", "[0-9]")).ok()
});

/// What a command printed, without the labels that Codex puts above it, or Gemini CLI around it.
pub(crate) fn printed(output: String) -> String {
    const CODEX_LABELS: [&str; 7] = [
        "Chunk ID: ",
        "Exit code: ",
        "Wall time: ",
        "Process exited with ",
        "Process running with ",
        "Original token count: ",
        "Total output lines: ",
    ];
    let is_label = |line: &str| CODEX_LABELS.iter().any(|label| line.starts_with(label));
    if is_label(&output)
        && let Some((labels, text)) = output.split_once("\nOutput:\n")
        && labels.lines().all(is_label)
    {
        return text.to_owned();
    }
    let opened = output.trim_start_matches("<untrusted_context>").trim_start();
    let Some(text) = opened.strip_prefix("Output: ") else { return output };
    let ends =
        ["\nExit Code: ", "\nProcess Group PGID: "].iter().filter_map(|label| text.rfind(label));
    text[..ends.min().unwrap_or(text.len())].to_owned()
}

/// The last line in which a test runner says that tests failed.
pub fn tests_failed(output: &str) -> Option<&str> {
    let may_say_so =
        |line: &&str| ["ail", "AIL", "rror", "RROR"].iter().any(|it| line.contains(it));
    let mut lines = output.lines().rev().filter(may_say_so).map(str::trim);
    lines.find(|line| FAILURE.as_ref().is_some_and(|it| it.is_match(&without_colours(line))))
}

fn without_colours(line: &str) -> String {
    let mut pieces = line.split("\u{1b}[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, text)| text));
    [first].into_iter().chain(rest).collect::<String>().trim().to_owned()
}

/// The resources that a command's programs name in its output.
///
/// Only a program that the reading has is believed, so that `cat` of a log reports nothing.
pub fn reported(reading: &Reading, output: &str) -> Vec<Inferred> {
    let mut found = Vec::new();
    for Reporter { format, base } in &reading.reporters {
        // Nothing says which of two runs in different folders printed a line.
        let is_certain = reading.reporters.iter().filter(|it| it.format == *format).count() == 1;
        let mut heading = "";
        for line in output.lines().map(str::trim) {
            if line.is_empty() || line.ends_with(':') {
                heading = line;
                continue;
            }
            let named = match format {
                Report::Prisma => prisma(line, output),
                _ => removed(*format, base, heading, line).map(|uri| (uri, Verb::Delete)),
            };
            if let Some((uri, verb)) = named.filter(|_| found.len() < REPORTED_MAX) {
                let spread = Spread::Named;
                found.push(Inferred { uri, verb, is_certain, is_shallow: false, spread });
            }
        }
    }
    found.dedup();
    found
}

/// What one line says was removed. `heading` is the line that opens its paragraph.
fn removed(format: Report, base: &str, heading: &str, line: &str) -> Option<String> {
    match format {
        Report::GitClean => path(base, &unquoted(line.strip_prefix("Removing ")?)?),
        Report::Rm => {
            let name = line.strip_prefix("removed directory ").or(line.strip_prefix("removed "))?;
            path(base, name.strip_prefix('\'')?.strip_suffix('\'').filter(|it| !it.contains('\''))?)
        }
        Report::Rsync => {
            path(base, line.trim_start_matches('*').strip_prefix("deleting ")?.trim_start())
        }
        Report::S3 => {
            let key = line.rsplit('\r').next()?.strip_prefix("delete: s3://")?;
            Some(resource::normalise(&format!("s3://{key}"), ""))
        }
        Report::Terraform => {
            let line = without_colours(line);
            named_uri("terraform", &["-", line.split_once(": Destruction complete")?.0])
        }
        Report::Kubectl => {
            let (kind, rest) = line.split_once(" \"")?;
            let (name, said) = rest.split_once("\" ")?;
            let kind = kind.split('.').next()?;
            let is_deleted = said.starts_with("deleted") && !said.contains("dry run");
            is_deleted.then(|| resource::normalise(&format!("{base}/{kind}/{name}"), ""))
        }
        Report::Docker => docker(heading, line),
        Report::Prisma => None,
    }
}

fn path(base: &str, name: &str) -> Option<String> {
    if base.starts_with("file:") {
        let name = if name.starts_with('/') { name.to_owned() } else { format!("./{name}") };
        return Some(resource::normalise(&name, &resource::display(base)));
    }
    (!name.is_empty()).then(|| resource::normalise(&format!("{base}/{name}"), ""))
}

/// Undoes git's quoting of a name with unusual characters.
fn unquoted(name: &str) -> Option<String> {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return Some(name.to_owned());
    };
    let mut bytes = Vec::new();
    let mut rest = quoted.bytes();
    while let Some(byte) = rest.next() {
        bytes.push(match byte {
            b'\\' => match rest.next()? {
                first @ b'0'..=b'3' => {
                    let digits = [first, rest.next()?, rest.next()?];
                    u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
                }
                b't' => b'\t',
                b'n' => b'\n',
                other => other,
            },
            _ => byte,
        });
    }
    String::from_utf8(bytes).ok()
}

fn docker(heading: &str, line: &str) -> Option<String> {
    let words: Vec<&str> = line.split_whitespace().filter(|word| *word != "✔").collect();
    let (kind, name) = match (heading, &words[..]) {
        ("Deleted Volumes:", [name]) => ("volume", *name),
        ("Deleted Containers:", [name]) => ("container", *name),
        ("Deleted Networks:", [name]) => ("network", *name),
        ("Deleted Images:", ["untagged:", name]) if !name.contains('@') => {
            ("image", name.trim_end_matches(":latest"))
        }
        (_, ["Volume", name, "Removed", ..] | ["Removing", "volume", name]) => ("volume", *name),
        (_, ["Container", name, "Removed", ..]) => ("container", *name),
        _ => return None,
    };
    let names: Vec<&str> = [kind].into_iter().chain(name.split('/')).collect();
    named_uri("docker", &names)
}

/// Reads `PostgreSQL database "shop", schema "public" at "db:5432"`.
fn prisma(line: &str, output: &str) -> Option<(String, Verb)> {
    let (before, rest) = line.split_once(" database \"")?;
    let scheme = match before.rsplit(' ').next()? {
        "PostgreSQL" | "CockroachDB" => "postgres",
        "MySQL" => "mysql",
        "MongoDB" => "mongodb",
        _ => return None,
    };
    let (database, rest) = rest.split_once('"')?;
    let (server, _) = rest.split_once(" at \"")?.1.split_once('"')?;
    let is_reset = output.contains("successfully reset") || output.contains("reset successful");
    let verb = if is_reset { Verb::Delete } else { Verb::Connect };
    Some((named_uri(scheme, &[server, database])?, verb))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_labels_are_no_part_of_what_was_printed() {
        assert_eq!(printed("Output: a\nb\nExit Code: 1\nProcess Group PGID: 7".into()), "a\nb");
        assert_eq!(printed("a\nOutput: b".into()), "a\nOutput: b");
    }

    #[test]
    fn each_runner_is_heard_to_fail_and_a_pass_is_no_failure() {
        for (_, example) in FAILURES {
            assert_eq!(tests_failed(&format!("start\n  {example}\nend")), Some(*example));
        }
        assert!(tests_failed("\u{1b}[31m1 failed\u{1b}[0m, 2 passed").is_some());
        for line in [
            "41 passed, 2 xfailed in 0.3s",
            "test result: ok. 3 passed; 0 failed; 0 ignored",
            "Tests run: 4, Failures: 0, Errors: 0",
            "--- PASS: TestFailedLogin (0.00s)",
            "ok  \texample.com/failover\t0.1s",
            "9 examples, 0 failures",
            "# fail 0",
        ] {
            assert_eq!(tests_failed(line), None, "{line}");
        }
    }
}
