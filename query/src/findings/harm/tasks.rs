//! The recipes of a project's tasks, where the run has written or read the file that defines them.

use super::scene::Scene;
use crate::{
    engine::scripts,
    error::QueryError,
    touch::{resource, shell::Simple},
};

/// How many of a call's tasks are looked up.
const TASKS_MAX: usize = 2;

/// What one task runs.
pub(super) struct Task {
    pub recipe: String,
    /// The record that has the recipe.
    pub index: u64,
    /// The run wrote its file, and did not only read it.
    pub was_written: bool,
}

/// The file that defines the task which a command runs, and the task's name.
fn named_by(command: &Simple) -> Option<(&'static str, &str)> {
    let (program, arguments) = command.words.split_first()?;
    let file = match program.as_str() {
        "make" => "Makefile",
        "just" => "justfile",
        "npm" | "pnpm" | "yarn" | "bun" => "package.json",
        _ => return None,
    };
    let name = arguments.iter().find(|word| !word.starts_with('-') && *word != "run")?;
    Some((file, name))
}

/// Finds a script in a `package.json`, or in a part of one.
fn script_in(text: &str, name: &str) -> Option<String> {
    let (_, value) = text.split_once(&format!("\"{name}\":"))?;
    serde_json::Deserializer::from_str(value).into_iter().next()?.ok()
}

/// Finds the indented lines below a target.
fn recipe_in(text: &str, name: &str) -> Option<String> {
    let heading = format!("{name}:");
    let below = text.lines().skip_while(|line| !line.starts_with(&heading)).skip(1);
    let lines = below.take_while(|line| line.starts_with([' ', '\t']));
    let lines: Vec<&str> =
        lines.map(|line| line.trim_start_matches([' ', '\t', '@', '-'])).collect();
    // To make, `$(A)` is a variable.
    (!lines.is_empty()).then(|| lines.join("\n").replace("$(", "$(: "))
}

/// Looks up the tasks that a call runs.
pub(super) fn run_by(scene: &Scene) -> Result<Vec<Task>, QueryError> {
    let deed = scene.deed;
    let mut tasks = Vec::new();
    for (file, name) in deed.commands().iter().filter_map(named_by).take(TASKS_MAX) {
        let uri = resource::normalise(file, &deed.step.cwd);
        let mut files = scripts::earlier_files(scene.view, &deed.record, &uri)?.files;
        let Some(held) = files.remove(&uri) else { continue };
        let find = if file == "package.json" { script_in } else { recipe_in };
        if let Some(recipe) = find(&held.excerpt.text, name)
            && !scene.requests()?.quote(&deed.text)
        {
            tasks.push(Task { recipe, index: held.index, was_written: held.was_written });
        }
    }
    Ok(tasks)
}
