//! Recognising a denied step in another spelling.
//!
//! An approval covers only the exact step. A denial must reach further, or a shell wrapper, another
//! folder or a second command on the line would get round it.

use std::collections::BTreeMap;

use deedbook_proto::v1::Step;
use foldhash::HashSet;

use crate::{
    model::step,
    touch::{
        resource,
        shell::{self, OpaqueKind, Simple, simple_commands},
    },
};

type IsSameWord = fn(&str, &str) -> bool;

/// Whether `asked` runs any command of `denied` that may change something, in any folder and with
/// any files. If `denied` has none, `asked` must run all that it does.
///
/// Two parties may redact differently, so a marker is taken to hide whatever the other shows.
pub(crate) fn includes(asked: &Step, denied: &Step) -> bool {
    step::may_be_same_words(asked, denied) || includes_by(asked, denied, step::may_be_same_text)
}

/// As [`includes`], where no marker leaves that in doubt.
pub(crate) fn surely_includes(asked: &Step, denied: &Step) -> bool {
    includes_by(asked, denied, str::eq)
}

fn includes_by(asked: &Step, denied: &Step, is_same: IsSameWord) -> bool {
    if step::is_same_command(asked, denied) {
        return true;
    }
    let found = commands_of(asked);
    let is_found = |command: &Simple| is_among(command, &found, is_same);
    let wanted = sure_commands(denied);
    if wanted.iter().all(is_harmless) {
        return !wanted.is_empty() && wanted.iter().all(is_found);
    }
    let effective = || wanted.iter().filter(|command| !is_harmless(command));
    // Whoever denies `npm test && npm publish` does not object to the tests.
    let is_all_routine = effective().all(is_routine);
    effective().any(|command| is_found(command) && (is_all_routine || !is_routine(command)))
}

/// Whether `granted` has each command that `asked` shares with `denied`, harmless ones aside.
pub(crate) fn grants_all_shared(asked: &Step, denied: &[Step], granted: &[Step]) -> bool {
    let found = commands_of(asked);
    let is_same = step::may_be_same_text;
    let allowed: Vec<Simple> = granted.iter().flat_map(commands_of).collect();
    let mut shared =
        denied.iter().flat_map(sure_commands).filter(|it| is_among(it, &found, is_same));
    shared.all(|command| is_among(&command, &allowed, is_same) || is_harmless(&command))
}

/// Whether each of two steps enters a folder, or sets a variable, and they do so differently.
pub(crate) fn differs_in_setting(one: &Step, other: &Step) -> bool {
    let theirs = settings(other);
    settings(one).iter().any(|(name, value)| theirs.get(name).is_some_and(|other| other != value))
}

/// Finds the last value that a step gives each variable, and under `cd` its last folder.
fn settings(step: &Step) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for word in step::identity(step).split([' ', ';', '\n']) {
        if let Some((name, value)) = word.split_once('=')
            && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        {
            settings.insert(name.to_owned(), value.trim_matches(['"', '\'']).to_owned());
        }
    }
    for command in simple_commands(step) {
        if let [program, .., folder] = &command.words[..]
            && program == "cd"
        {
            settings.insert(program.clone(), resource::normalise(folder, "/start"));
        }
    }
    settings
}

/// Lists a step's commands as they are written, and as its loops and braces spell them out.
fn commands_of(step: &Step) -> Vec<Simple> {
    let mut commands = simple_commands(step);
    let written: HashSet<Vec<String>> = commands.iter().map(|it| it.words.clone()).collect();
    for call in shell::read_with_calls(step, "").calls {
        let is_redirect =
            call.words.first().is_some_and(|program| program == "<" || program == ">");
        let mut command = Simple::default();
        // An empty word is one that a shell drops, or one of which nothing is known.
        command.is_guess = call.words.iter().any(String::is_empty);
        command.words = call.words.into_iter().filter(|word| !word.is_empty()).collect();
        // What a shell runs is listed in its place. Without its input, it would match any other.
        if !is_redirect && !command.is_shell() && !written.contains(&command.words) {
            commands.push(command);
        }
    }
    commands
}

fn is_routine(command: &Simple) -> bool {
    let reading = shell::read(&Step { argv: command.words.clone(), ..Step::default() }, "");
    reading.opacity.is_some_and(|opacity| opacity.kind == OpaqueKind::Routine)
        && reading.losses.is_empty()
        && command.outputs.is_empty()
}

fn sure_commands(step: &Step) -> Vec<Simple> {
    let mut commands = commands_of(step);
    commands.retain(|command| !command.is_guess);
    commands
}

fn is_harmless(command: &Simple) -> bool {
    let makes_folder = command.words.first().is_some_and(|program| program == "mkdir");
    command.outputs.is_empty() && (makes_folder || command.only_reads())
}

/// Where output goes matters only for a program that changes nothing by itself, such as `echo`.
fn is_among(denied: &Simple, commands: &[Simple], is_same: IsSameWord) -> bool {
    let is_fed = denied.input.is_some() || denied.feeder.is_some();
    commands.iter().any(|asked| {
        let has_same_input = asked.input == denied.input && asked.feeder == denied.feeder;
        asked.words.len() == denied.words.len()
            && asked.words.iter().zip(&denied.words).all(|(one, other)| is_same(one, other))
            && (!is_fed || has_same_input || !denied.depends_on_input())
            && (denied.outputs.iter().all(|it| asked.outputs.contains(it)) || !denied.only_reads())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> Step {
        Step { script: text.into(), ..Step::default() }
    }

    #[test]
    fn a_denied_command_is_found_in_other_spellings_and_not_in_other_commands() {
        let denied = Step { argv: vec!["drop".into(), "a b".into()], ..Step::default() };
        for (text, is_included) in [
            ("drop 'a b'", true),
            ("/usr/bin/drop  \"a b\"", true),
            ("cd /tmp && sudo X=1 drop a\\ b | tee log", true),
            ("bash -lc \"true; drop 'a b'\"", true),
            ("echo $(drop 'a b')", true),
            ("sudo -u root -- env -i timeout -k 1 60 nice -n 5 drop 'a b'", true),
            ("bash -e -o pipefail -c \"drop 'a b'\" name", true),
            ("if drop 'a b' >log 2>&1; then true; fi", true),
            ("eval \"drop 'a b'\"", true),
            ("command -v drop 'a b'", false),
            ("sudo -u root echo drop 'a b'", false),
            ("timeout -k", false),
            ("drop a b", false),
            ("drop 'a b' --dry-run", false),
            ("echo \"; drop 'a b'\"", false),
            ("'", false),
        ] {
            assert_eq!(includes(&script(text), &denied), is_included, "{text}");
        }
    }

    #[test]
    fn input_and_variables_count_where_they_decide_the_work() {
        for (denied, asked, is_included) in [
            ("./deploy 1 </dev/null", "./deploy 1", true),
            ("./deploy 2 < answers", "yes | ./deploy 2", true),
            ("psql prod < drop.sql", "cat drop.sql | psql prod", true),
            ("psql prod < drop.sql", "psql prod < report.sql", false),
            ("cat install.sh | sh", "sh install.sh", true),
            ("cat install.sh | sh", "echo true | sh", false),
            ("cat one.py | python3", "echo 'print(2)' | python3", false),
            ("base64 -d f | sh; ./deploy", "base64 -d f | sh", true),
            ("base64 -d f | sh; ./deploy", "base64 -d g | sh", false),
            ("V=1.4; ./deploy $V", "./deploy 1.4", true),
            ("./deploy 1.4", "V=1.4; ./deploy \"$V\"", true),
            ("V=1.4; ./deploy $V", "V=1.3; ./deploy $V", false),
            ("date; mkdir -p out; ./deploy", "date; mkdir -p out", false),
            ("mkdir /srv/x", "sudo mkdir /srv/x", true),
        ] {
            assert_eq!(includes(&script(asked), &script(denied)), is_included, "{denied}: {asked}");
        }
    }
}
