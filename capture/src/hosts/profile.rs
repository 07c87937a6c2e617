//! What has to be known of a host, to install a hook in it and to answer it.

use std::{
    env,
    path::{Path, PathBuf},
};

use deedbook_proto::error::{Error, Reason, Result};
use serde_json::{Value, json};

use crate::install::{Entry, Layout, Settings};

/// One host, as its hooks see it.
pub struct Profile {
    /// The word for it on the command line.
    pub name: &'static str,
    /// The agent id of its records.
    pub agent: &'static str,
    /// The variable that moves its folder, and that folder within the one which the variable names.
    pub(super) home_variable: (&'static str, &'static str),
    /// Its folder otherwise, under the user's home.
    pub(super) usual_home: &'static str,
    /// The file in that folder that holds its hooks.
    pub(super) settings_file: &'static str,
    /// How that file lists them.
    pub(super) layout: &'static dyn Layout,
    /// The events that are recorded.
    pub events: &'static [&'static str],
    /// The one event that can stop a tool call.
    pub event_before_call: &'static str,
    /// The events at which a turn or a session begins or ends.
    pub events_between_turns: &'static [&'static str],
    /// Whether a shell runs a hook's command line.
    pub has_shell: bool,
    /// Whether the person sees what a hook says when it fails.
    pub shows_errors: bool,
    /// What a hook prints to warn the person, if the host takes a warning at this event.
    pub warning: fn(Notice) -> Option<Value>,
    /// Given a call and a reason, what a hook prints to have the host ask the person about it.
    pub(crate) ask_person: Option<fn(&Value, &str) -> Option<Value>>,
    /// Says why the host would skip these entries of its settings, and what mends that.
    pub(super) objections: fn(&Profile, &Path, &[Entry]) -> Result<Vec<String>>,
    /// Finds the file that holds the reasoning behind a payload.
    pub(super) transcript: fn(&Profile, &Value) -> Option<PathBuf>,
}

/// Something that the person should hear in their session.
#[derive(Clone, Copy)]
pub struct Notice<'a> {
    /// The event at which the hook runs.
    pub event: &'a str,
    /// What to say.
    pub text: &'a str,
}

impl Profile {
    /// The folder of the host's files for this user.
    pub fn home(&self) -> Result<PathBuf> {
        let (variable, inner) = self.home_variable;
        let named = env::var_os(variable).filter(|path| !path.is_empty());
        let usual = || Some(dirs::home_dir()?.join(self.usual_home));
        named.map(|path| Path::new(&path).join(inner)).or_else(usual).ok_or_else(|| {
            Error::invalid("there is no home folder").because(Reason::NoAgentSettings)
        })
    }

    /// The named settings file, or else the one that holds the host's hooks for this user.
    pub fn settings(&self, named: Option<&Path>) -> Result<Settings> {
        let path = match named {
            Some(path) => path.to_owned(),
            None => self.home()?.join(self.settings_file),
        };
        Ok(Settings::new(path, self.name, self.layout))
    }

    /// Says why the host would not run these entries of the file at `path`, a sentence a reason.
    pub fn objections(&self, path: &Path, entries: &[Entry]) -> Result<Vec<String>> {
        (self.objections)(self, path, entries)
    }

    /// Where the reasoning behind a hook's event is.
    pub(crate) fn transcript(&self, payload: &Value) -> Option<PathBuf> {
        (self.transcript)(self, payload)
    }
}

/// The warning of the hosts that follow Claude Code's protocol.
pub(super) fn system_message(notice: Notice) -> Option<Value> {
    Some(json!({"systemMessage": notice.text}))
}

/// The transcript that a payload names.
pub(super) fn named_transcript(_: &Profile, payload: &Value) -> Option<PathBuf> {
    payload["transcript_path"].as_str().map(PathBuf::from)
}
