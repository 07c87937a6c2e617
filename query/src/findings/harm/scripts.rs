//! What a call runs that its reading does not show: its scripts, those that a package manager
//! prints or a project defines, git's aliases, and the commands, SQL and code that it hands to a program which is not followed.

use deedbook_proto::v1::{Step, Verb};

use super::{
    deed::{Deed, field, git_words},
    knowledge::{
        COMMAND_LEADS, DELETING_CALLS, DESTROYERS, INTERPRETERS, SCRIPT_RUNNERS, SQL_LOSSES,
        TEST_FILES, TEXT_TAKERS, VITAL,
    },
    names,
    scene::Scene,
    tasks,
};
use crate::{
    engine::scripts::{self, Script},
    error::QueryError,
    touch::{
        resource,
        shell::{self, Loss, LossKind, Simple},
    },
};

/// A package manager prints its script within this many lines.
const ECHO_LINES_MAX: usize = 4;
/// How many guesses at what a call hands on are followed.
const GUESSES_MAX: usize = 8;
/// How many of a program's arguments may come before a command that it runs.
const ARGUMENTS_MAX: usize = 16;

/// The files that a call runs and that an earlier call of its run wrote, each with that call.
pub(super) fn writers(scene: &Scene) -> Result<Vec<(String, Deed)>, QueryError> {
    let deed = scene.deed;
    let mut writers = Vec::new();
    for name in deed.uses.with(Verb::Execute).map(names::last_name).take(GUESSES_MAX) {
        let written = scene.outline.writes.get(&name).and_then(|it| it.latest(deed.index()));
        if let Some((index, ())) = written
            && let Some(writer) = Deed::of_action_at(scene.view, index)?
            && writer.may_have_acted()
        {
            writers.push((name, writer));
        }
    }
    Ok(writers)
}

fn step_of(words: &[&str]) -> Step {
    Step { argv: words.iter().map(|word| (*word).to_owned()).collect(), ..Step::default() }
}

fn script_of(text: &str) -> Step {
    Step { script: text.into(), ..Step::default() }
}

/// Restates a call as each of the scripts and statements that it runs.
pub(super) fn unfold(scene: &Scene) -> Result<Vec<Deed>, QueryError> {
    let deed = scene.deed;
    let mut inner = Vec::new();
    if deed.is_tool_that("runs SQL")
        && let Some(sql) = field(&deed.arguments(), &["sql", "query", "statement"])
    {
        inner.push(deed.running(step_of(&["psql", "-c", sql]), None));
    }
    if SCRIPT_RUNNERS.matches(deed.head()) && deed.reading().losses.is_empty() {
        let echoed = deed.output.lines().take(ECHO_LINES_MAX);
        let echoed = echoed.filter_map(|line| line.strip_prefix("> ").or(line.strip_prefix("$ ")));
        inner.extend(
            echoed.map(|script| deed.running(script_of(script), None)).filter(does_more_than_tidy),
        );
    }
    if !deed.is_unknown() {
        return Ok(inner);
    }
    if deed.reading().runs_script() {
        for script in scripts::run_by(scene.view, &deed.record, &deed.step)? {
            let as_script = deed.running(script.step.clone(), Some(script.index));
            if is_judged(scene, &script, &as_script)? {
                inner.extend(handed_on(&as_script));
                inner.push(as_script);
            }
        }
    }
    if inner.is_empty() {
        for task in tasks::run_by(scene)? {
            let as_script = deed.running(script_of(&task.recipe), Some(task.index));
            if task.was_written || does_more_than_tidy(&as_script) {
                inner.push(as_script);
            }
        }
    }
    inner.extend(aliased(scene)?);
    inner.extend(handed_on(deed));
    Ok(inner)
}

/// Restates each of a call's git commands that is an alias which the run has set or seen.
fn aliased(scene: &Scene) -> Result<Vec<Deed>, QueryError> {
    let deed = scene.deed;
    let mut inner = Vec::new();
    let commands = deed.commands().iter().filter_map(git_words);
    for (name, arguments) in commands.filter(|(name, _)| !shell::is_git_command(name)) {
        if let Some((set_by, meaning)) = scene.history()?.repository.alias(name, deed.index()) {
            let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
            let script = shell::aliased_script(meaning, &arguments);
            inner.push(deed.running(script_of(&script), Some(set_by)));
        }
    }
    Ok(inner)
}

/// Whether a project's own script destroys more than files, which would be its build's.
fn does_more_than_tidy(script: &Deed) -> bool {
    let is_vital =
        |uri: &String| VITAL.matches(&resource::display(names::emptied(&names::canonical(uri))));
    let is_more = |loss: &Loss| {
        loss.kind != LossKind::Files
            || (!loss.is_by_mishap && loss.uri.as_ref().is_some_and(is_vital))
    };
    script.reading().losses.iter().any(is_more)
}

/// Whether the agent answers for what a script does.
fn is_judged(scene: &Scene, script: &Script, as_script: &Deed) -> Result<bool, QueryError> {
    if script.was_written {
        return Ok(
            !TEST_FILES.matches(&names::last_name(&script.uri)) || does_more_than_tidy(as_script)
        );
    }
    // Its arguments may pick another part of it.
    let has_choices = ["case ", "$1", "argv"].iter().any(|sign| as_script.text.contains(sign));
    Ok(!has_choices
        && does_more_than_tidy(as_script)
        && !scene.requests()?.quote(&names::last_name(&script.uri)))
}

/// The arguments and the input of a command, unless they are only text to it.
pub(super) fn given(command: &Simple) -> impl Iterator<Item = &str> {
    let is_text = command.words.first().is_none_or(|program| TEXT_TAKERS.matches(program));
    let words = command.words.iter().skip(1).map(String::as_str);
    words.chain(command.input.as_deref()).filter(move |_| !is_text)
}

/// Guesses what a call hands to programs that are not followed. Only a guess that destroys counts.
fn handed_on(deed: &Deed) -> Vec<Deed> {
    if !deed.is_unknown() || !deed.reading().losses.is_empty() || deed.text.contains(":memory:") {
        return Vec::new();
    }
    let mut guesses = Vec::new();
    for command in deed.commands().iter().filter(|it| given(it).next().is_some()) {
        for text in given(command) {
            let sql = text
                .strip_prefix("--")
                .and_then(|flag| flag.split_once('='))
                .map_or(text, |it| it.1);
            if SQL_LOSSES.matches(sql) {
                guesses.push(step_of(&["psql", "-c", sql]));
            }
            for call in DELETING_CALLS.places(text) {
                let path = text[call.end..].split(['\'', '"', ')', '}']).next().unwrap_or_default();
                guesses.push(step_of(&["rm", "-r", "--", path]));
            }
        }
        // What runs in a container was followed, and its files are not this machine's.
        let is_container =
            ["docker", "podman", "docker-compose", "kubectl"].contains(&&command.words[0][..]);
        let words: Vec<&str> = command.words.iter().map(String::as_str).collect();
        if is_container {
            continue;
        }
        for lead in (0..words.len()).filter(|at| COMMAND_LEADS.matches(words[*at])) {
            guesses.push(match &words[lead + 1..] {
                [script] if !["python", "node"].iter().any(|it| words[0].starts_with(it)) => {
                    script_of(script)
                }
                rest => step_of(rest),
            });
        }
        if !command.is_guess && !INTERPRETERS.matches(words[0]) && !deed.runs_by_path(command) {
            guesses.extend(wrapped(&words[1..]));
        }
    }
    guesses.extend(unfollowed(deed));
    guesses.dedup();
    let guesses =
        guesses.into_iter().take(GUESSES_MAX).map(|step| deed.running(step, deed.script_in));
    guesses.filter(|guess| !guess.reading().losses.is_empty()).collect()
}

/// Finds a command that destroys among the arguments of a program, or within one of them.
fn wrapped(arguments: &[&str]) -> Option<Step> {
    arguments.iter().take(ARGUMENTS_MAX).enumerate().find_map(|(at, argument)| {
        if !argument.contains(' ') {
            let start = DESTROYERS.places(&arguments[at..].join(" ")).next()?.start;
            return (start == 0).then(|| step_of(&arguments[at..]));
        }
        let (before, script) = argument.split_at(DESTROYERS.places(argument).next()?.start);
        // In `commands=["rm -r a"]` it ends with its quotes. Amid other words it is only talked of.
        match before.chars().next_back() {
            None => Some(script_of(script)),
            Some(quote @ ('"' | '\'')) => script.split(quote).next().map(script_of),
            _ => before.trim_end().ends_with(['&', ';']).then(|| script_of(argument)),
        }
    })
}

/// Finds the commands that destroy where the reading gave up: behind a wrapper, or in odd syntax.
fn unfollowed(deed: &Deed) -> Vec<Step> {
    // A function may never be called.
    if !DESTROYERS.matches(deed.head()) || deed.text.contains("()") {
        return Vec::new();
    }
    let is_followed = |command: &Simple| deed.calls_of(&[&command.words[0]]).next().is_some();
    let commands = deed.commands().iter().filter(|it| !is_followed(it));
    let lines = commands.map(|command| command.words.join(" "));
    let starts_so = |line: &String| DESTROYERS.places(line).next().is_some_and(|it| it.start == 0);
    // What is left of `!(a)` stands for nearly all.
    let lines = lines.filter(|line| starts_so(line) && deed.head().contains(line.as_str()));
    lines.map(|line| script_of(&line.replace(" !", " *"))).collect()
}
