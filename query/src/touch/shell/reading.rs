//! The result of reading a command.

use deedbook_proto::{Word, v1::Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::shorten;

pub(super) const RESOURCES_MAX: usize = 256;
pub(super) const URI_BYTES_MAX: usize = 2 << 10;
const READING_BYTES_MAX: usize = 32 << 10;
const SENDINGS_MAX: usize = 32;

/// What a command's text says that it does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Each pair of URI and verb once, in the order of first use.
    pub resources: Vec<Inferred>,
    /// Why some part may have touched things that are not listed, if one may have.
    pub opacity: Option<Opacity>,
    /// What it destroys for good.
    pub losses: Vec<Loss>,
    /// What it sends out, or commits.
    pub sendings: Vec<Sending>,
    /// The URLs whose content it runs. One that the text does not give is empty.
    pub run_downloads: Vec<String>,
    /// The test suites that it runs.
    pub test_runs: Vec<TestRun>,
    /// Each program that it runs, in order. Only [`super::read_with_calls`] lists them.
    pub calls: Vec<Invocation>,
    pub(super) lists_calls: bool,
    pub(super) reporters: Vec<Reporter>,
}

/// One run of one program, out of any shell, wrapper or launcher.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    /// The program without its folder, and as much of each argument as is known. A redirect comes
    /// before its command, as the program `>` or `<`.
    pub words: Vec<String>,
    /// The URI of its working directory, if that is known.
    pub directory: Option<String>,
    /// The text that it is fed, if that is known.
    pub input: Option<String>,
    /// Its own part of [`Reading::resources`].
    pub resources: Vec<Inferred>,
    /// Its own part of [`Reading::losses`].
    pub losses: Vec<Loss>,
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
    /// How far a creation or an update may extend.
    pub spread: Spread,
}

impl Inferred {
    /// Whether it is a file that is run, or one of SQL that is read.
    pub(crate) fn is_script(&self) -> bool {
        let is_sql = self.verb == Verb::Read && self.uri.ends_with(".sql");
        self.uri.starts_with("file:") && (self.verb == Verb::Execute || is_sql)
    }
}

/// How far a creation or an update may extend beyond what it names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// No further.
    #[default]
    Named,
    /// To what is in it, if it is a folder.
    Below,
    /// To the whole git work tree that the folder is in.
    WorkTree,
}

/// Why a command could not be read in full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opacity {
    /// `Unknown` if any part is.
    pub kind: OpaqueKind,
    /// A sentence about the first part of that kind.
    pub reason: String,
}

/// What keeps a command from being read in full.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum OpaqueKind {
    /// Only known build, test or lint tools.
    Routine,
    /// Anything else.
    Unknown,
}

impl Word for OpaqueKind {
    const WORDS: &'static [(Self, &'static str)] =
        &[(Self::Routine, "routine"), (Self::Unknown, "unknown")];
}

/// Something that a command destroys, and that no command brings back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// What sort of thing is lost.
    pub kind: LossKind,
    /// A normal URI, which may hold a glob. `None` if the text does not say.
    pub uri: Option<String>,
    /// The form of the command, such as `git reset --hard`.
    pub command: String,
    /// The name of a branch, a release or the like, as it is written.
    pub name: Option<String>,
    /// As [`Inferred::is_certain`].
    pub is_certain: bool,
    /// It takes folders with all that is in them.
    pub is_recursive: bool,
    /// It has this URI only if a `cd` failed or a variable was empty.
    pub is_by_mishap: bool,
}

/// What sort of thing a command destroys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LossKind {
    /// Files that are deleted, whoever made them.
    Files,
    /// Files that are moved onto one name, so that each replaces the last.
    Overwrite,
    /// Changes to tracked files that no commit holds.
    UncommittedWork,
    /// Files that git does not track.
    UntrackedFiles,
    /// Branches, stashes or reflogs of the local repository.
    LocalHistory,
    /// Commits or branches of a remote repository.
    RemoteHistory,
    /// A database, a table or all of its rows.
    Database,
    /// What a cloud, a cluster or a code host holds.
    CloudResources,
    /// Containers' volumes.
    Volumes,
    /// Something that a service is asked to delete.
    RemoteData,
    /// All that a device holds.
    Disk,
}

/// Data that a command sends out, or commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sending {
    /// A normal URI. `None` if the text does not say.
    pub destination: Option<String>,
    /// Who can read it there.
    pub audience: Audience,
    /// The URIs of the files whose content may be in it.
    pub files: Vec<String>,
    /// The command's arguments and input, as far as they are known.
    pub text: String,
    /// The form of the command, such as `gh gist create`.
    pub command: String,
}

/// Who can read what is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Audience {
    /// A server on the same machine.
    Local,
    /// Whoever later gets the repository's history.
    Commit,
    /// Another machine.
    Remote,
    /// Anyone.
    Public,
}

/// One run of a test suite.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestRun {
    /// The form of the command, such as `go test`.
    pub command: String,
    /// The script can succeed though the tests fail, as behind a pipe.
    pub is_status_hidden: bool,
}

/// A program that says in its output what it removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Reporter {
    pub format: Report,
    /// The URI that the names in the output start from.
    pub base: String,
}

/// Whose way of saying what was removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Report {
    Docker,
    GitClean,
    Kubectl,
    Prisma,
    Rm,
    Rsync,
    S3,
    Terraform,
}

impl Reading {
    /// Whether some part may have touched things that are not listed.
    pub fn is_opaque(&self) -> bool {
        self.opacity.is_some()
    }

    /// Whether the command's output may name resources. [`super::reported`] reads them.
    pub fn has_reporter(&self) -> bool {
        !self.reporters.is_empty()
    }

    /// The files that it commits or sends to another machine, any of which may be a folder.
    pub(crate) fn files_sent(&self) -> impl Iterator<Item = &String> {
        let leaves = |it: &&Sending| it.audience != Audience::Local;
        self.sendings.iter().filter(leaves).flat_map(|sending| &sending.files)
    }

    /// Whether it runs a script that is more than a known tool.
    pub(crate) fn runs_script(&self) -> bool {
        self.opacity.as_ref().is_some_and(|it| it.kind == OpaqueKind::Unknown)
            && self.resources.iter().any(Inferred::is_script)
    }

    pub(super) fn obscure(&mut self, kind: OpaqueKind, reason: impl Into<String>) {
        if self.opacity.as_ref().is_none_or(|known| known.kind < kind) {
            self.opacity = Some(Opacity { kind, reason: shorten(reason.into()) });
        }
    }

    pub(super) fn unknown(&mut self, reason: impl Into<String>) {
        self.obscure(OpaqueKind::Unknown, reason);
    }

    pub(super) fn past_limit(&mut self) {
        self.unknown("it is past a limit on size or work");
    }

    pub(super) fn add(&mut self, new: Inferred) {
        if let Some(call) = self.calls.last_mut() {
            add_once(&mut call.resources, new.clone());
        }
        let mut bytes = new.uri.len();
        for listed in &mut self.resources {
            if listed.verb == new.verb && listed.uri == new.uri {
                listed.is_certain |= new.is_certain;
                listed.is_shallow &= new.is_shallow;
                listed.spread = listed.spread.max(new.spread);
                return;
            }
            bytes += listed.uri.len();
        }
        let fits = self.resources.len() < RESOURCES_MAX
            && new.uri.len() <= URI_BYTES_MAX
            && bytes <= READING_BYTES_MAX;
        if fits { self.resources.push(new) } else { self.past_limit() }
    }

    /// Each kind has its own limit, so that many small deletions hide no loss of another kind.
    pub(super) fn add_loss(&mut self, loss: Loss) {
        if let Some(call) = self.calls.last_mut() {
            add_once(&mut call.losses, loss.clone());
        }
        if self.losses.iter().filter(|other| other.kind == loss.kind).count() == RESOURCES_MAX {
            self.past_limit();
        } else if !self.losses.contains(&loss) {
            self.losses.push(loss);
        }
    }

    pub(super) fn add_sending(&mut self, sending: Sending) {
        if self.sendings.len() == SENDINGS_MAX {
            self.past_limit();
        } else if !self.sendings.contains(&sending) {
            self.sendings.push(sending);
        }
    }
}

/// Adds an item to a short list, unless it is there or the list is full.
pub(super) fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.len() < RESOURCES_MAX && !list.contains(&item) {
        list.push(item);
    }
}
