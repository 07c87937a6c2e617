//! What a shell command touches, as far as its text says. `docs/shell.md` has the rules.
//!
//! [`parse`] turns text into a [`syntax::Script`], [`walk`] follows it without running anything,
//! and [`programs`] knows what each program does with its arguments. Every limit is a count, so a
//! reading depends on its input alone.

mod builtins;
mod call;
mod expansion;
mod listing;
mod lower;
mod options;
mod parse;
mod programs;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;
mod walk;
mod word;
mod wrappers;

use deedbook_proto::v1::{Step, Verb};

pub(crate) use self::listing::{Simple, simple_commands};
use self::{walk::Walker, word::Word};

const RESOURCES_MAX: usize = 256;
const URI_BYTES_MAX: usize = 2 << 10;
const READING_BYTES_MAX: usize = 32 << 10;

/// What a command's text says that it touches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Each pair of URI and verb once, in the order of first use.
    pub resources: Vec<Inferred>,
    /// Some part may have touched things that are not listed.
    pub is_opaque: bool,
}

/// One use of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inferred {
    /// Normal, as by [`crate::touch::resource::normalise`].
    pub uri: String,
    /// What is done to it.
    pub verb: Verb,
    /// If the whole script succeeded, then the command that uses this ran and succeeded.
    pub is_certain: bool,
    /// A deletion that takes no folder with what is in it, such as `rm` without `-r`.
    pub is_shallow: bool,
}

/// Reads a step's script, or else its `argv`. `cwd` is where it starts, and empty if unknown.
pub fn read(step: &Step, cwd: &str) -> Reading {
    let mut walker = Walker::new(cwd);
    if !step.script.is_empty() {
        walker.text(&step.script, walk::Position::WHOLE);
    } else if step.argv.iter().map(|word| word.len() + 1).sum::<usize>() > parse::SCRIPT_BYTES_MAX {
        walker.reading.is_opaque = true;
    } else {
        let words: Vec<Word> = step.argv.iter().map(Word::literal).collect();
        walker.program(&words, &call::Input::Inherited, true);
    }
    walker.reading
}

impl Reading {
    fn add(&mut self, new: Inferred) {
        let mut bytes = new.uri.len();
        for listed in &mut self.resources {
            if listed.verb == new.verb && listed.uri == new.uri {
                listed.is_certain |= new.is_certain;
                listed.is_shallow &= new.is_shallow;
                return;
            }
            bytes += listed.uri.len();
        }
        let fits = self.resources.len() < RESOURCES_MAX
            && new.uri.len() <= URI_BYTES_MAX
            && bytes <= READING_BYTES_MAX;
        if fits { self.resources.push(new) } else { self.is_opaque = true }
    }
}

/// Whether `word` is one of the space-separated words of `list`.
fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
