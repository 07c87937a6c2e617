//! What a shell command does, as far as its text says. `docs/shell.md` has the rules.
//!
//! `parse` turns text into a script, `walk` follows it without running anything, and `programs`
//! knows what each program does with its arguments. Every limit is a count, so a reading depends on
//! its input alone.

mod builtins;
mod call;
mod dialect;
mod expansion;
mod flow;
mod listing;
mod lower;
mod options;
mod output;
mod parse;
mod programs;
mod reading;
mod scope;
#[cfg(test)]
#[cfg(unix)]
mod soundness;
mod syntax;
#[cfg(test)]
mod tests;
mod walk;
mod word;
mod wrappers;

use deedbook_proto::v1::Step;

use self::{dialect::Dialect, walk::Walker, word::Word};
pub(crate) use self::{
    listing::{Simple, simple_commands},
    output::printed,
    programs::{MOVES_BRANCH, aliased_script, is_git_command},
    word::expand_braces,
};
pub use self::{
    output::{reported, tests_failed},
    reading::{
        Audience, Inferred, Invocation, Loss, LossKind, Opacity, OpaqueKind, Reading, Sending,
        Spread, TestRun,
    },
};

/// Reads a step's script, or else its `argv`. `cwd` is where it starts, and empty if unknown.
pub fn read(step: &Step, cwd: &str) -> Reading {
    follow(step, Walker::new(cwd)).reading
}

/// As [`read`], and also fills in [`Reading::calls`].
pub fn read_with_calls(step: &Step, cwd: &str) -> Reading {
    let mut walker = Walker::new(cwd);
    walker.reading.lists_calls = true;
    follow(step, walker).reading
}

/// The working directory after a step has succeeded. `None` if the text does not say.
pub fn folder_after(step: &Step, cwd: &str) -> Option<String> {
    let directory = follow(step, Walker::new(cwd)).scope.directory?;
    (!directory.path.is_empty()).then(|| directory.path.to_string())
}

fn follow(step: &Step, mut walker: Walker) -> Walker {
    if !step.script.is_empty() {
        walker.source(Dialect::of(step), &step.script, walk::Position::WHOLE);
    } else if step.argv.iter().map(|word| word.len() + 1).sum::<usize>() > parse::SCRIPT_BYTES_MAX {
        walker.reading.past_limit();
    } else {
        let words: Vec<Word> = step.argv.iter().map(Word::literal).collect();
        walker.program(&words, &call::Input::Inherited, true);
    }
    walker
}
