//! The scripts that a command runs, where its run has written or read their text.

use deedbook_proto::v1::{Kind, Step, Verb};

use super::{
    action::Action,
    replay::{Replay, here_documents},
    view::View,
};
use crate::{
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Tags, Term},
        record::Record,
        scan::Scan,
    },
    touch::{
        resource,
        shell::{self, Invocation},
    },
};

/// How many of a command's scripts are followed.
const SCRIPTS_MAX: usize = 4;
/// How many of the latest calls on a script are searched for its text.
const CALLS_MAX: usize = 16;
const SQL_CLIENTS: [&str; 4] = ["psql", "mysql", "mariadb", "sqlite3"];

/// A script, as a command that holds its text.
pub(crate) struct Script {
    pub uri: String,
    pub step: Step,
    /// The record that has the text.
    pub index: u64,
    /// The run wrote it, and did not only read it.
    pub was_written: bool,
}

/// Finds the scripts that the `step` of a command record runs.
pub(crate) fn run_by(
    view: &View,
    command: &Record,
    step: &Step,
) -> Result<Vec<Script>, QueryError> {
    let calls = shell::read_with_calls(step, &step.cwd).calls;
    let used = calls.iter().flat_map(|call| call.resources.iter().map(move |used| (call, used)));
    let has_client =
        calls.iter().any(|call| is_sql_client(call) || call.words.contains(&"prisma".into()));
    let run =
        used.filter(|(_, used)| used.is_script() && (used.verb == Verb::Execute || has_client));
    let mut scripts = Vec::new();
    for (call, used) in run.take(SCRIPTS_MAX) {
        let own = here_documents(step).into_iter().find(|(uri, _)| *uri == used.uri);
        let (text, index, was_written) = match own {
            Some((_, text)) => (text, command.index, true),
            None => {
                let Some(held) = earlier_files(view, command, &used.uri)?.files.remove(&used.uri)
                else {
                    continue;
                };
                (held.excerpt.text, held.index, held.was_written)
            }
        };
        let Some(mut inner) = step_of(&used.uri, text, &calls) else { continue };
        if inner.tool == "bash" {
            inner.script.insert_str(0, &setting_arguments(call, &used.uri));
        }
        inner.cwd = match &call.directory {
            Some(directory) => resource::display(directory).into_owned(),
            None => step.cwd.clone(),
        };
        scripts.push(Script { uri: used.uri.clone(), step: inner, index, was_written });
    }
    Ok(scripts)
}

/// A line of shell that sets the arguments which a call gives to a script. It is empty if there are none.
fn setting_arguments(call: &Invocation, script: &str) -> String {
    let name = script.rsplit('/').next().unwrap_or_default();
    let given = call.words.iter().skip_while(|word| !word.ends_with(name)).skip(1);
    // A word that is not known is empty.
    let known: Vec<&str> = given.map(String::as_str).take_while(|it| !it.is_empty()).collect();
    match shlex::try_join(known) {
        Ok(words) if !words.is_empty() => format!("set -- {words}\n"),
        _ => String::new(),
    }
}

/// Goes through the latest calls of a command's run on one file.
pub(crate) fn earlier_files<'a>(
    view: &'a View<'a>,
    command: &Record,
    uri: &str,
) -> Result<Replay<'a>, QueryError> {
    let ids = ActionRef::of(&command.header);
    let terms = [Term::run(&ids.run)];
    let scan = Scan {
        tags: Tags::of(&[Kind::Command]),
        within: Some(uri),
        indexes: 0..command.index,
        newest_first: true,
        ..Scan::terms(&terms)
    };
    let is_earlier = |it: &Record| ids.shares_run(&it.header) && it.header.action != ids.action;
    let mut replay = Replay::new(view);
    for record in view.collect(scan, CALLS_MAX, is_earlier)?.iter().rev() {
        replay.follow(&Action::load(view, ActionRef::of(&record.header))?)?;
    }
    Ok(replay)
}

fn is_sql_client(call: &Invocation) -> bool {
    call.words.first().is_some_and(|program| SQL_CLIENTS.contains(&program.as_str()))
}

/// Restates a file as a command, by the language that its name gives.
fn step_of(uri: &str, text: String, calls: &[Invocation]) -> Option<Step> {
    let name = uri.rsplit('/').next().unwrap_or_default();
    let tool = match name.rsplit_once('.').map_or("sh", |(_, extension)| extension) {
        "sh" | "bash" | "zsh" => "bash",
        "py" => "python",
        "js" | "mjs" | "cjs" | "ts" | "mts" => "node",
        "ps1" => "pwsh",
        "bat" | "cmd" => "cmd",
        "rb" | "php" | "pl" => {
            return Some(Step { argv: vec!["ruby".into(), "-e".into(), text], ..Step::default() });
        }
        "sql" => return Some(fed_with_sql(name, text, calls)),
        _ => return None,
    };
    Some(Step { tool: tool.into(), script: text, ..Step::default() })
}

/// The command's own client with the statements of the file `name`, so that they meet its server.
fn fed_with_sql(name: &str, text: String, calls: &[Invocation]) -> Step {
    let client = calls.iter().find(|call| is_sql_client(call));
    let mut argv = client.map_or_else(|| vec!["psql".into()], |client| client.words.clone());
    argv.retain(|word| !word.ends_with(name) && !matches!(&word[..], "" | "-f" | "--file"));
    match argv.first().map(String::as_str) {
        Some("psql") => argv.push("-c".into()),
        Some("mysql" | "mariadb") => argv.push("-e".into()),
        _ => {}
    }
    // A first line that is a comment would pass for a flag.
    argv.push(format!(" {text}"));
    Step { argv, ..Step::default() }
}
