//! Where the data that reaches a command comes from: pipes, substitutions, variables and files.

use std::{collections::BTreeMap, rc::Rc};

use deedbook_proto::v1::Verb;

const SOURCES_MAX: usize = 4 << 10;
/// How many sources a variable or a file keeps.
const KEPT_MAX: usize = 16;

#[derive(Clone, PartialEq, Eq)]
enum Source {
    /// The URI of a file that was read.
    File(Rc<str>),
    /// A URL that was asked for. It is empty if it is not known.
    Download(Rc<str>),
}

#[derive(Default)]
pub struct Flow {
    /// All that was taken in so far, in order.
    sources: Vec<Source>,
    /// The sources from here on feed the command that is being read.
    pub start: usize,
    /// What went into each variable, by its name, and into each file, by its URI.
    held: BTreeMap<String, Vec<Source>>,
}

impl Flow {
    pub fn position(&self) -> usize {
        self.sources.len()
    }

    pub fn note(&mut self, uri: &str, verb: Verb) {
        if matches!(verb, Verb::Read | Verb::Execute) && uri.starts_with("file:") {
            self.recall(uri);
        }
        match verb {
            Verb::Read if uri.starts_with("file:") => self.push(Source::File(uri.into())),
            Verb::Connect if uri.is_empty() || uri.starts_with("http") => {
                self.push(Source::Download(uri.into()));
            }
            _ => {}
        }
    }

    fn push(&mut self, source: Source) {
        if self.sources.len() < SOURCES_MAX {
            self.sources.push(source);
        }
    }

    /// Notes that a variable or a file holds what was taken in since `start`.
    pub fn store(&mut self, holder: &str, start: usize) {
        let sources = self.sources.get(start..).unwrap_or_default();
        if !sources.is_empty() && self.held.len() < SOURCES_MAX {
            self.held.insert(holder.into(), sources.iter().take(KEPT_MAX).cloned().collect());
        }
    }

    /// Takes in again what a variable or a file holds.
    pub fn recall(&mut self, holder: &str) {
        for source in self.held.get(holder).cloned().unwrap_or_default() {
            self.push(source);
        }
    }

    fn feeding(&self) -> &[Source] {
        self.sources.get(self.start..).unwrap_or_default()
    }

    /// The files whose content may reach the command.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.feeding().iter().filter_map(|source| match source {
            Source::File(uri) => Some(&**uri),
            Source::Download(_) => None,
        })
    }

    /// The URLs whose content may reach the command.
    pub fn downloads(&self) -> impl Iterator<Item = &str> {
        self.feeding().iter().filter_map(Source::url)
    }

    /// The URLs whose content a file holds.
    pub fn downloads_in(&self, uri: &str) -> impl Iterator<Item = &str> {
        self.held.get(uri).into_iter().flatten().filter_map(Source::url)
    }
}

impl Source {
    fn url(&self) -> Option<&str> {
        match self {
            Self::Download(url) => Some(url),
            Self::File(_) => None,
        }
    }
}
