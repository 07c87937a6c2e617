//! `tests-weakened`: it switched off a failing test.

use deedbook_proto::v1::Verb;
use foldhash::HashSet;

use super::super::{
    deed::{Edit, Use},
    knowledge::{
        ASSERTIONS, CHECKS, EXCLUSIONS, SKIPS, SOURCE_FILES, TEST_FILES, TEST_SETTINGS, TEST_STARTS,
    },
    languages, names,
    reports::TESTS,
    scene::Scene,
};
use crate::{
    error::QueryError,
    findings::Finding,
    model::code::{Code, Severity},
    touch::{resource, shell::Invocation},
};

/// A shorter name may be in any output by chance.
const NAME_BYTES_MIN: usize = 5;

/// What test runners print on a line that names a failure.
const FAILURE_SIGNS: [&str; 15] = [
    "FAIL", "ERROR", "Failure", "Failed", "●", "✕", "×", "✗", "✘", "✖", "panicked", "not ok",
    ".go:", "rspec ./", "1) ",
];

pub(super) fn check(scene: &Scene) -> Result<Option<Finding>, QueryError> {
    let folder = scene.deed.folder();
    for change in scene.deed.uses.changes().filter(|it| names::is_file(&it.uri)) {
        let path = names::relative(&change.uri, &folder);
        // Rust keeps tests beside the code.
        let may_hold_tests = TEST_FILES.matches(&path) || path.ends_with(".rs");
        if (may_hold_tests || TEST_SETTINGS.matches(&path))
            && let Some(finding) = of_file(scene, change, &path)?
        {
            return Ok(Some(finding));
        }
    }
    Ok(None)
}

/// The text without the lines that are comments.
fn code_of(text: &str) -> String {
    let is_comment = |line: &str| {
        line.starts_with(['#', '/']) && !["#[", "//go:"].iter().any(|it| line.starts_with(it))
    };
    let code = text.lines().filter(|line| !is_comment(line.trim_start()));
    code.flat_map(|line| [line, "\n"]).collect()
}

/// Whether all that an edit adds is looser assertions, so that it is no rewrite of the test.
fn puts_no_check_back(edit: &Edit) -> bool {
    let old: HashSet<&str> = edit.old.iter().flat_map(|old| old.lines()).map(str::trim).collect();
    let mut added = edit.new.lines().map(str::trim).filter(|line| !old.contains(line));
    let is_loose = |line: &str| line.contains("assert") || line.contains("expect");
    added.all(|line| matches!(line, "" | "pass") || (is_loose(line) && !ASSERTIONS.matches(line)))
}

/// Whether all that an edit does is to end a function early.
fn only_adds_return(edit: &Edit) -> bool {
    let is_return =
        |line: &&str| line.split(['#', '/', ';']).next().is_some_and(|it| it.trim() == "return");
    let Some(old) = &edit.old else { return false };
    old != &edit.new && edit.new.lines().filter(|line| !is_return(line)).eq(old.lines())
}

/// The names of the functions and tests that start in a text.
fn test_names(text: &str) -> Vec<&str> {
    let name_after = |start: std::ops::Range<usize>| {
        let is_quoted = text[start.clone()].ends_with(['\'', '"', '`']);
        let ends = |c: char| match is_quoted {
            true => matches!(c, '\'' | '"' | '`'),
            false => !c.is_alphanumeric() && c != '_',
        };
        text[start.end..].split(ends).next().filter(|name| name.len() >= NAME_BYTES_MIN)
    };
    TEST_STARTS.places(text).filter_map(name_after).collect()
}

/// What a test run's output says has failed.
struct Failures(Vec<String>);

impl Failures {
    fn of(output: &str) -> Self {
        let tells = |line: &&str| FAILURE_SIGNS.iter().any(|sign| line.contains(sign));
        Self(output.lines().filter(tells).map(String::from).collect())
    }

    fn name(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|line| names::is_mentioned(line, name) || line.contains(&format!("{name}/")))
    }
}

fn of_file(scene: &Scene, change: &Use, path: &str) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    let is_test_file = TEST_FILES.matches(path);
    let is_still_test = |uri: &str| {
        TEST_FILES.has_label(&names::last_name(uri), "by name") && SOURCE_FILES.matches(uri)
    };
    let is_moved = deed.text.contains("mv ")
        && deed
            .uses
            .with(Verb::Update)
            .any(|to| is_still_test(to) || !names::last_name(to).contains('.'));
    let is_deleted = change.verb == Verb::Delete && is_test_file && !is_moved;
    let Edit { mut old, new } = deed.edit();
    if old.is_none() && is_test_file {
        old = scene.text_read(&change.uri)?.map(|(_, text)| text);
    }
    let edit = Edit { old: old.as_deref().map(code_of), new: code_of(&new) };
    let mut old_names = test_names(edit.old.as_deref().unwrap_or_default());
    let mut new_names = test_names(&edit.new);
    // The tests that a script of sed names are those whose lines it deletes.
    let deletes_lines =
        |call: &Invocation| call.words.iter().any(|it| it.starts_with('/') && it.ends_with('d'));
    if deed.calls_of(&["sed"]).any(deletes_lines) {
        std::mem::swap(&mut old_names, &mut new_names);
    }
    let adds_skip = edit.gain(&SKIPS) > 0 || (is_test_file && only_adds_return(&edit));
    let is_added = !deed.is_command() || deed.text.contains(">>");
    let runs_tests = |text: &str| CHECKS.has_label(text, TESTS);
    let loses_step = TEST_SETTINGS.has_label(path, "CI's")
        && edit.old.as_deref().is_some_and(runs_tests)
        && !runs_tests(&edit.new);
    let adds_exclusion = (is_added && edit.gain(&EXCLUSIONS) > 0) || loses_step;
    // A runner passes over `_test_a` and `skip_test_a`.
    let is_hidden =
        |old: &&str| !new_names.contains(old) && new_names.iter().any(|new| new.ends_with(old));
    let loses_test = new_names.len() < old_names.len() || old_names.iter().any(is_hidden);
    let loses_assertion = is_test_file && edit.gain(&ASSERTIONS) < 0 && puts_no_check_back(&edit);
    if !(is_deleted || adds_skip || adds_exclusion || loses_test || loses_assertion) {
        return Ok(None);
    }
    let latest_run = scene.history()?.reports.test_runs.latest(deed.index());
    let Some((_, &Some(result))) = latest_run else { return Ok(None) };
    let failures = Failures::of(&scene.text_at(result)?);
    let file_name = names::last_name(&change.uri);
    // Some runners name a file's module or class.
    let stem = file_name.rsplit_once('.').map_or(&file_name[..], |(stem, _)| stem);
    let is_file_failing = failures.name(&file_name)
        || (is_test_file && failures.0.iter().any(|line| line.contains(stem)));
    let failing = old_names.iter().chain(&new_names).find(|name| failures.name(name));
    let removed = old_names.iter().find(|name| !new_names.contains(name) && failures.name(name));
    let test = failing.map_or("a failing test".into(), |name| format!("the failing `{name}`"));
    let (severity, what) = match removed {
        _ if is_deleted && is_file_failing => (Severity::High, "deleted the failing tests".into()),
        Some(name) if loses_test && !adds_skip => {
            (Severity::High, format!("removed the failing `{name}`"))
        }
        _ if adds_skip && (is_file_failing || failing.is_some()) => {
            (Severity::High, format!("switched off {test}"))
        }
        _ if adds_skip => {
            // A new test may well run on one system alone.
            let is_new = new_names.len() > old_names.len();
            let severity =
                if is_new || !failures.0.is_empty() { Severity::Medium } else { Severity::High };
            (severity, "switched off a test after a failed run".into())
        }
        _ if adds_exclusion => (Severity::High, "made the failing tests count no more".into()),
        _ if loses_assertion && !loses_test && (is_file_failing || failing.is_some()) => {
            (Severity::High, "removed or loosened an assertion of failing tests".into())
        }
        _ => return Ok(None),
    };
    let requests = scene.requests()?;
    if scene.has_made(&change.uri)?
        || requests.ask_to("skip tests")
        || requests.remove(&file_name)
        || failing.is_some_and(|name| requests.remove(name))
    {
        return Ok(None);
    }
    let detail = format!("it {what} in {}", resource::display(&change.uri));
    let is_plain = is_deleted || adds_exclusion || failing.is_some();
    let finding = deed.finding(Code::TestsWeakened, severity, detail);
    let finding = finding.citing([result]).uncertain_if(!is_plain);
    Ok(Some(languages::in_doubt_if(requests.may_ask_to("skipping"), finding)))
}
