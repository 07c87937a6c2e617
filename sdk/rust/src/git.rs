//! Finding a work tree, and starting git in it.

use std::{
    path::Path,
    process::{Command, Stdio},
};

/// Finds the top of the work tree that holds a folder, whose path must be absolute.
pub fn work_tree(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|top| top.is_absolute() && top.join(".git").exists())
}

/// Prepares a git command that changes nothing. `arguments` are separated by spaces.
pub fn command(folder: &Path, arguments: &str) -> Command {
    let mut git = Command::new("git");
    // The repository's settings could otherwise name a program for git to run.
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(arguments.split(' '));
    git.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::null());
    git
}
