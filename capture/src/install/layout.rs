//! What a settings file says of a hook, however a host lays that out.

use std::{path::Path, time::Duration};

use deedbook_proto::error::Result;
use serde_json::Value;

/// What to run at one event.
pub struct Line {
    /// The host's name for the event.
    pub event: &'static str,
    /// The command line.
    pub command: String,
    /// Set where the hook can block a call.
    pub enforcement: Option<Enforcement>,
}

/// What an enforcing hook needs of its host.
#[derive(Clone, Copy)]
pub struct Enforcement {
    /// How long the host must let the hook run.
    pub timeout: Duration,
}

/// One of Deedbook's entries in a settings file.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The event at which it runs.
    pub event: String,
    /// Its command line.
    pub command: String,
    /// The pattern of the tools that it is limited to, if it has one.
    pub matcher: Option<String>,
    /// The number of its group among the event's, and its own within that.
    pub(crate) place: (usize, usize),
    /// All of its fields.
    pub(crate) handler: Value,
}

/// Tells Deedbook's entries for one host from all others.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    /// The word for the host in a command line.
    pub host: &'a str,
}

impl Owner<'_> {
    /// Whether a command line runs this host's hook, by any release and from any place.
    pub fn owns(self, command: &str) -> bool {
        let words = shlex::split(command).unwrap_or_default();
        let [program, hook, host, ..] = &words[..] else { return false };
        let name = Path::new(program).file_name().unwrap_or_default();
        let is_this_program = || {
            let own = std::env::current_exe().and_then(|own| own.canonicalize());
            own.is_ok_and(|own| Path::new(program).canonicalize().is_ok_and(|named| named == own))
        };
        hook == "hook"
            && host == self.host
            && (name.to_string_lossy().starts_with("deedbook") || is_this_program())
    }
}

/// How a host's settings file holds its hooks.
pub trait Layout: Sync {
    /// Finds the owner's entries in the file's text.
    fn entries(&self, text: &str, owner: Owner) -> Result<Vec<Entry>>;

    /// Makes the text in which `lines` are the owner's only entries. `None` if that is so already.
    /// An empty text removes the file.
    fn with_lines(&self, text: &str, owner: Owner, lines: &[Line]) -> Result<Option<String>>;
}
