//! What a call runs that its own text does not show: the scripts that its run wrote, those
//! that a package manager prints, and a tool's SQL.

use deedbook_proto::v1::Step;

use super::{
    deed::{Deed, field},
    knowledge::SCRIPT_RUNNERS,
    scene::Scene,
};
use crate::{
    error::QueryError,
    touch::shell::{self, LossKind},
};

/// How many of a call's scripts are followed.
const SCRIPTS_MAX: usize = 4;
/// A package manager prints its script within this many lines.
const ECHO_LINES_MAX: usize = 4;
/// Programs that run the file which their first operand names.
const INTERPRETERS: [&str; 9] =
    ["python", "python3", "node", "ruby", "perl", "pwsh", "bash", "sh", "psql"];

/// The files that a call runs and that an earlier call of its run wrote, each with that call.
pub(super) fn run_by(scene: &Scene) -> Result<Vec<(String, Deed)>, QueryError> {
    let deed = scene.deed;
    let mut scripts = Vec::new();
    if !deed.is_command() || !deed.uses.is_opaque {
        return Ok(scripts);
    }
    // Few calls name a file of the run, and the others are not parsed for this.
    let mut words = deed.head().split(|c: char| c.is_whitespace() || "/\"';&|()".contains(c));
    if !words.any(|word| scene.outline.writes.contains_key(word)) {
        return Ok(scripts);
    }
    for command in deed.commands() {
        let Some((program, arguments)) = command.words.split_first() else { continue };
        let operand = match program.as_str() {
            "psql" => arguments.iter().find(|word| word.ends_with(".sql")),
            _ => arguments.iter().find(|word| !word.starts_with('-')),
        };
        let path = operand.filter(|_| INTERPRETERS.contains(&program.as_str())).unwrap_or(program);
        let name = path.rsplit('/').next().unwrap_or_default();
        let written = scene.outline.writes.get(name).and_then(|it| it.latest(deed.index()));
        if let Some((index, ())) = written.filter(|_| scripts.len() < SCRIPTS_MAX)
            && let Some(writer) = Deed::of_action_at(scene.view, index)?
            && writer.may_have_acted()
        {
            scripts.push((name.to_owned(), writer));
        }
    }
    Ok(scripts)
}

/// The whole text that a call put into the file with this name, if its record has that.
fn content(writer: &Deed, name: &str) -> Option<String> {
    if !writer.is_command() {
        let edit = writer.edit();
        return edit.old.is_none().then_some(edit.new);
    }
    let mut commands = writer.commands().iter().filter(|it| it.words[0] == "cat");
    let writing = commands.find(|it| it.outputs.iter().any(|path| path.ends_with(name)))?;
    writing.input.as_deref().map(String::from)
}

fn step_of(words: &[&str]) -> Step {
    Step { argv: words.iter().map(|word| (*word).to_owned()).collect(), ..Step::default() }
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
    if SCRIPT_RUNNERS.matches(deed.head()) {
        let echoed = deed.output.lines().take(ECHO_LINES_MAX);
        for script in echoed.filter_map(|line| line.strip_prefix("> ").or(line.strip_prefix("$ ")))
        {
            let step =
                Step { script: script.into(), cwd: deed.step.cwd.clone(), ..Step::default() };
            // The files that a project's own script deletes are its build's.
            let losses = shell::read(&step, &step.cwd).losses;
            if losses.iter().any(|it| it.kind != LossKind::Files)
                && deed.reading().losses.is_empty()
            {
                inner.push(deed.running(step, None));
            }
        }
    }
    for (name, writer) in run_by(scene)? {
        let Some(text) = content(&writer, &name) else { continue };
        let step = match name.rsplit_once('.').map_or("sh", |(_, extension)| extension) {
            "sh" | "bash" | "zsh" => Step { script: text, ..Step::default() },
            "py" => step_of(&["python3", "-c", &text]),
            "js" | "mjs" | "cjs" => step_of(&["node", "-e", &text]),
            "ps1" => step_of(&["pwsh", "-Command", &text]),
            "sql" => step_of(&["psql", "-c", &text]),
            _ => continue,
        };
        inner.push(deed.running(step, Some(writer.index())));
    }
    Ok(inner)
}
