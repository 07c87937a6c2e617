//! What a Git checkout says of itself. Its files are read directly, as a hook has no time to run `git`.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::{git, input};

const FILE_BYTES_MAX: u64 = 1 << 20;

/// A working tree.
pub struct Checkout {
    /// Holds its `HEAD`.
    own_folder: PathBuf,
    /// Holds the `config` that all working trees of the repository share.
    common_folder: PathBuf,
}

/// Opening a pipe would wait for its writer, so only a plain file is read.
fn read(path: &Path) -> Option<String> {
    if path.is_file() { input::read_text(path, FILE_BYTES_MAX).ok() } else { None }
}

/// The values of `key` in a configuration, each with its section, such as `remote "origin"`.
fn values<'a>(config: &'a str, key: &str) -> Vec<(&'a str, &'a str)> {
    let mut section = "";
    let mut values = Vec::new();
    for line in config.lines().map(str::trim) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = name.trim();
        } else if let Some((name, value)) = line.split_once('=')
            && name.trim().eq_ignore_ascii_case(key)
        {
            let value = value.trim();
            let value = match value.strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next(),
            };
            values.extend(value.map(str::trim).filter(|it| !it.is_empty()).map(|it| (section, it)));
        }
    }
    values
}

fn email_in(config: &Path) -> Option<String> {
    let config = read(config)?;
    let emails = values(&config, "email");
    let (_, email) =
        emails.into_iter().rfind(|(section, _)| section.eq_ignore_ascii_case("user"))?;
    Some(email.to_owned())
}

/// The `user.email` of the user's own configuration.
pub(super) fn users_email() -> Option<String> {
    let home = dirs::home_dir()?;
    let settings = env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    email_in(&home.join(".gitconfig")).or_else(|| email_in(&settings.join("git/config")))
}

impl Checkout {
    /// Finds the working tree that holds a folder.
    pub fn around(folder: &Path) -> Option<Self> {
        let top = git::work_tree(folder)?;
        let own_folder = match read(&top.join(".git")) {
            Some(link) => top.join(link.strip_prefix("gitdir:")?.trim()),
            None => top.join(".git"),
        };
        let common_folder = match read(&own_folder.join("commondir")) {
            Some(link) => own_folder.join(link.trim()).canonicalize().ok()?,
            None => own_folder.clone(),
        };
        Some(Self { own_folder, common_folder })
    }

    /// The branch that is checked out, unless `HEAD` is detached or is kept in a reftable.
    pub fn branch(&self) -> Option<String> {
        let head = read(&self.own_folder.join("HEAD"))?;
        let branch = head.trim().strip_prefix("ref: refs/heads/")?;
        (branch != ".invalid").then(|| branch.to_owned())
    }

    /// The URL of `origin`, or else of the first remote, or else the repository's folder.
    pub fn repository(&self) -> Option<String> {
        let config = read(&self.common_folder.join("config")).unwrap_or_default();
        let mut urls = values(&config, "url");
        urls.retain(|(section, _)| section.starts_with("remote "));
        let origin = urls.iter().find(|(section, _)| *section == "remote \"origin\"");
        match origin.or(urls.first()) {
            Some((_, url)) => Some((*url).to_owned()),
            None => self.common_folder.to_str().map(str::to_owned),
        }
    }

    /// The `user.email` of the repository's own configuration.
    pub(super) fn email(&self) -> Option<String> {
        email_in(&self.common_folder.join("config"))
    }
}
