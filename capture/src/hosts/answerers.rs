//! Other hooks that may answer a host's request for permission in the person's place.

use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use super::Profile;
use crate::install::{Owner, Syntax, read_toml};

/// The event at which Claude Code and Codex let a hook answer.
pub(crate) const REQUEST_EVENT: &str = "PermissionRequest";
/// As in `plugins/cache/MARKET/PLUGIN/VERSION/hooks/hooks.json`.
const PLUGIN_DEPTH: usize = 5;
const PLUGIN_FILES_MAX: usize = 2000;

/// The files in which the user, the project and plugins list their hooks.
fn settings_files(profile: &Profile, cwd: &Path) -> Vec<PathBuf> {
    let home = profile.home().ok();
    let of_projects = cwd.ancestors().map(|folder| folder.join(profile.usual_home));
    let names = [profile.settings_file, "settings.local.json", "config.toml"];
    let folders = home.clone().into_iter().chain(of_projects);
    let mut files: Vec<PathBuf> = folders.flat_map(|it| names.map(|name| it.join(name))).collect();
    if let Some(home) = home {
        let walk = WalkDir::new(home.join("plugins/cache")).max_depth(PLUGIN_DEPTH);
        let entries = walk.into_iter().flatten().take(PLUGIN_FILES_MAX);
        files.extend(entries.filter(|it| it.file_name() == "hooks.json").map(|it| it.into_path()));
    }
    files.retain(|path| path.is_file());
    files
}

fn has_answerer(settings: &Value, owner: Owner) -> bool {
    let groups = settings["hooks"][REQUEST_EVENT].as_array().into_iter().flatten();
    let mut handlers = groups.filter_map(|group| group["hooks"].as_array()).flatten();
    // Codex can also put its requests to a model.
    settings["approvals_reviewer"].as_str().is_some_and(|reviewer| reviewer != "user")
        || handlers.any(|it| !it["command"].as_str().is_some_and(|line| owner.owns(line)))
}

/// Whether anything but the person is set up to answer the host's requests in this folder.
pub(crate) fn may_another_answer(profile: &Profile, cwd: &Path) -> bool {
    settings_files(profile, cwd).iter().any(|path| {
        let is_toml = path.extension().is_some_and(|extension| extension == "toml");
        let settings = if is_toml { read_toml(path) } else { Syntax::Json.read(path) };
        settings.is_ok_and(|settings| has_answerer(&settings, Owner { host: profile.name }))
    })
}
