//! The calls that a hook has blocked for want of an approval.
//!
//! A host gives an agent's next try another id, so this is how the try finds an approval that came late.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::{
    hash,
    stream::Draft,
    v1::{Header, details::Body},
};
use deedbook_sdk::files;
use itertools::Itertools;

const FOLDER: &str = "run/blocked";
const TRIES_MAX: usize = 16;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// The earlier tries of one call: the same tool, arguments and folder, in the same run.
///
/// Forgetting them costs only another approval, so no failure here is an error.
#[derive(Clone)]
pub(crate) struct Tries {
    /// Holds their action ids, one a line.
    path: PathBuf,
}

impl Tries {
    /// The tries of a command, for the spool in `home`.
    pub fn of(home: &Path, command: &Draft) -> Self {
        let Header { agent, run, environment, .. } = &command.header;
        let step = match &command.details.body {
            Some(Body::Command(command)) => command.step.clone().unwrap_or_default(),
            _ => Default::default(),
        };
        let argv = step.argv.join("\0");
        let name = hash::source(&[
            agent,
            run,
            environment,
            &step.tool,
            &step.cwd,
            &step.script,
            &step.arguments,
            &argv,
        ]);
        Self { path: home.join(FOLDER).join(hex::encode(&name[..16])) }
    }

    /// Their action ids, oldest first.
    pub fn actions(&self) -> Vec<String> {
        let bytes = files::read(&self.path).ok().flatten().unwrap_or_default();
        String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect()
    }

    /// Adds a try, and forgets the calls of long ago.
    pub fn add(&self, action: &str) {
        let mut actions = self.actions();
        actions.retain(|known| known != action);
        actions.push(action.to_owned());
        let _ = files::replace(&self.path, actions.iter().tail(TRIES_MAX).join("\n").as_bytes());
        let folder = self.path.parent().unwrap_or(&self.path);
        for name in files::list(folder).unwrap_or_default() {
            let path = folder.join(name);
            if files::age(&path).is_some_and(|age| age > KEPT_FOR) {
                let _ = files::remove(&path);
            }
        }
    }

    /// Forgets a try whose approval is spent.
    pub fn remove(&self, action: &str) {
        let others = self.actions().into_iter().filter(|known| known != action).join("\n");
        let _ = files::replace(&self.path, others.as_bytes());
    }
}
