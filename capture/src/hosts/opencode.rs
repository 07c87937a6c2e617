//! OpenCode, which runs no commands as hooks. A plugin of Deedbook's own runs them.

use std::{env, path::PathBuf};

use deedbook_proto::error::{Error, Result};
use serde_json::{Value, json};

use super::profile::{Profile, system_message};
use crate::install::{Entry, Layout, Line, Owner};

const PLUGIN: &str = include_str!("opencode_plugin.js");
/// Starts the plugin's one line that differs between installs. The rest of that line is JSON.
const HOOKS: &str = "const HOOKS = ";

pub(super) const PROFILE: Profile = Profile {
    name: "opencode",
    agent: "opencode",
    home_variable: ("XDG_CONFIG_HOME", "opencode"),
    usual_home: ".config/opencode",
    settings_file: "plugins/deedbook.js",
    layout: &Plugin,
    events: &[
        "chat.message",
        "tool.execute.before",
        "tool.execute.after",
        "session.idle",
        "plugin.dispose",
    ],
    event_before_call: "tool.execute.before",
    events_between_turns: &["chat.message", "session.idle"],
    has_shell: true,
    shows_errors: true,
    ask_person: None,
    warning: system_message,
    objections: |_, _, _| Ok(Vec::new()),
    transcript: |_, _| database(),
};

/// `OPENCODE_DB` may name another file, in that folder or anywhere.
fn database() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data =
        variable("XDG_DATA_HOME").or_else(|| Some(dirs::home_dir()?.join(".local/share")))?;
    Some(data.join("opencode").join(variable("OPENCODE_DB").unwrap_or("opencode.db".into())))
}

/// A file that holds nothing but Deedbook's plugin.
struct Plugin;

/// What the plugin runs at each event.
fn hooks_in(text: &str) -> Result<Value> {
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    let line = text.lines().find_map(|line| line.strip_prefix(HOOKS));
    let hooks = line.and_then(|line| serde_json::from_str(line.trim_end_matches(';')).ok());
    hooks.ok_or_else(|| Error::invalid("it is not a plugin that Deedbook wrote"))
}

impl Layout for Plugin {
    fn entries(&self, text: &str, owner: Owner) -> Result<Vec<Entry>> {
        let hooks = hooks_in(text)?;
        let entry = |(event, handler): (&String, &Value)| {
            let command = handler["command"].as_str().filter(|it| owner.owns(it))?.to_owned();
            Some(Entry {
                event: event.clone(),
                command,
                handler: handler.clone(),
                ..Entry::default()
            })
        };
        Ok(hooks.as_object().into_iter().flatten().filter_map(entry).collect())
    }

    fn with_lines(&self, text: &str, _: Owner, lines: &[Line]) -> Result<Option<String>> {
        hooks_in(text)?;
        let mut hooks = json!({});
        for line in lines {
            hooks[line.event] = json!({"command": line.command});
            if let Some(enforcement) = line.enforcement {
                hooks[line.event]["enforceWithinSeconds"] = enforcement.timeout.as_secs().into();
            }
        }
        let new = match lines {
            [] => String::new(),
            _ => PLUGIN.replacen(&format!("{HOOKS}{{}};"), &format!("{HOOKS}{hooks};"), 1),
        };
        Ok((new != text.replace("\r\n", "\n")).then_some(new))
    }
}
