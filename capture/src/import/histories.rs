//! Where each agent keeps its history for this user.

use std::{
    env,
    path::{Path, PathBuf},
};

use deedbook_sdk::files;
use itertools::Itertools;

/// One agent's files.
struct Home {
    /// A variable that moves them, and their folder within the one that it names.
    variable: Option<(&'static str, &'static str)>,
    /// Their folders within the user's home.
    usual: &'static [&'static str],
    /// The files and folders in there that hold transcripts. `*` stands for any part of a name.
    histories: &'static [&'static str],
}

const HOMES: [Home; 10] = [
    Home {
        variable: Some(("CLAUDE_CONFIG_DIR", "")),
        usual: &[".claude", ".config/claude"],
        histories: &["projects"],
    },
    Home {
        variable: Some(("CODEX_HOME", "")),
        usual: &[".codex"],
        histories: &["sessions", "archived_sessions"],
    },
    Home {
        variable: Some(("COPILOT_HOME", "")),
        usual: &[".copilot"],
        histories: &["session-state/*.jsonl", "session-state/*/events.jsonl"],
    },
    Home { variable: None, usual: &[".cursor"], histories: &["projects/*/agent-transcripts"] },
    Home {
        variable: Some(("GEMINI_CLI_HOME", ".gemini")),
        usual: &[".gemini"],
        histories: &["tmp/*/chats"],
    },
    Home {
        variable: Some(("HERMES_HOME", "")),
        usual: &[".hermes"],
        histories: &["state.db", "sessions", "profiles/*/state.db"],
    },
    Home {
        variable: Some(("OPENCLAW_STATE_DIR", "")),
        usual: &[".openclaw", ".clawdbot"],
        histories: &["agents/*/sessions", "agents/*/agent/openclaw-agent.sqlite"],
    },
    Home {
        variable: Some(("XDG_DATA_HOME", "opencode")),
        usual: &[".local/share/opencode"],
        histories: &["opencode*.db", "storage/message", "project/*/storage/session/message"],
    },
    Home {
        variable: None,
        usual: &[".openhands"],
        histories: &["conversations/*/events", "sessions/*/events"],
    },
    Home {
        variable: Some(("PI_CODING_AGENT_DIR", "")),
        usual: &[".pi/agent"],
        histories: &["sessions"],
    },
];

impl Home {
    /// The usual folders count even if the variable is set, as it may not always have been.
    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let moved = self.variable.and_then(|(variable, inner)| {
            let named = env::var_os(variable).filter(|path| !path.is_empty())?;
            Some(Path::new(&named).join(inner))
        });
        let usual = self.usual.iter().filter_map(|folder| Some(dirs::home_dir()?.join(folder)));
        moved.into_iter().chain(usual)
    }
}

/// The entries of a folder that one part of a pattern names. A folder that cannot be listed stands
/// for them, so that the import reports it.
fn matching(folder: &Path, part: &str) -> Vec<PathBuf> {
    let Some((start, end)) = part.split_once('*') else { return vec![folder.join(part)] };
    let Ok(names) = files::list(folder) else {
        return Vec::from_iter(folder.is_dir().then(|| folder.join(part)));
    };
    let matches = |name: &&String| name.strip_prefix(start).is_some_and(|it| it.ends_with(end));
    names.iter().filter(matches).map(|name| folder.join(name)).collect()
}

/// Whether something is there, or may be and is out of the user's reach.
fn may_exist(path: &Path) -> bool {
    match path.metadata() {
        Ok(_) => true,
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    }
}

/// The files and folders on this machine in which the user's agents keep their transcripts.
pub fn histories() -> Vec<PathBuf> {
    let mut found = Vec::new();
    for home in &HOMES {
        for (folder, pattern) in home.folders().cartesian_product(home.histories) {
            let mut paths = vec![folder];
            for part in pattern.split('/') {
                paths = paths.iter().flat_map(|path| matching(path, part)).collect();
            }
            found.extend(paths.into_iter().filter(|path| may_exist(path)));
        }
    }
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    found.into_iter().unique_by(real).collect()
}
