//! Adding a hook to a host's settings, and leaving the rest of them as they are.

use std::{fs, io::Write, path::Path, time::Duration};

use deedbook_proto::error::{Error, Reason, Result};
use deedbook_sdk::{
    files::{create_folder_for, found, naming, sync_name},
    input,
};
use serde::Serialize;
use serde_json::{Value, json, ser::PrettyFormatter};

use super::hosts::{event_before_call, events};
use crate::import::hooks::Host;

const SETTINGS_BYTES_MAX: u64 = 16 << 20;
/// Hermes shortens a longer one without a word to the hook.
const HERMES_TIMEOUT_MAX: Duration = Duration::from_secs(300);
/// The fields that only an enforcing hook's entry is given.
const ENFORCING_FIELDS: [&str; 3] = ["timeout", "onFailure", "fail_closed"];

/// A hook as a host's settings state it.
pub struct Hook<'a> {
    /// The program whose settings they are.
    pub host: Host,
    /// The word for that host in `command`.
    pub name: &'a str,
    /// The command line to run at each event.
    pub command: &'a str,
    /// The flag by which the command line of an enforcing hook is known.
    pub enforcing_flag: &'a str,
    /// Set if the hook is to enforce.
    pub enforcement: Option<Enforcement>,
}

/// What an enforcing hook needs at the event before a call.
pub struct Enforcement {
    /// What follows the command line there.
    pub flags: String,
    /// How long the host must let the hook run.
    pub timeout: Duration,
}

/// Adds the hook for each event, in place of an earlier install's. Says whether the file changed.
pub fn merge(hook: &Hook, path: &Path) -> Result<bool> {
    let is_hermes = hook.host == Host::Hermes;
    if is_hermes && hook.enforcement.as_ref().is_some_and(|it| it.timeout > HERMES_TIMEOUT_MAX) {
        return Err(
            Error::invalid("Hermes stops a hook after 5 minutes").because(Reason::WaitTooLong)
        );
    }
    // A settings file is often a link into a repository of dotfiles.
    let path = &found(fs::canonicalize(path)).map_err(naming(path))?.unwrap_or(path.to_owned());
    let saved = found(fs::read(path)).map_err(|error| Error::of_named_path(path, error))?;
    let old = saved.as_ref().map(|_| input::read_text(path, SETTINGS_BYTES_MAX)).transpose()?;
    let old = old.unwrap_or_default();
    let new = if is_hermes { hook.in_yaml(&old) } else { hook.in_json(&old) };
    let new = new.map_err(|error| error.at(path.display()).then("nothing was changed"))?;
    let Some(mut new) = new else { return Ok(false) };
    if saved.is_some_and(|bytes| bytes.windows(2).any(|pair| pair == b"\r\n")) {
        new = new.replace('\n', "\r\n");
    }
    replace(path, &new).map_err(|error| Error::of_named_path(path, error))?;
    Ok(true)
}

/// The host sees the old file or the new, and never part of one.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    create_folder_for(&path)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Some(old) = found(path.metadata())? {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    sync_name(&path)
}

/// The value under `name`, which is made `empty` if it is absent, and must be of that type.
fn entry<'a>(parent: &'a mut Value, name: &str, empty: Value) -> Result<&'a mut Value> {
    if !(parent.is_object() || parent.is_null()) {
        return Err(Error::invalid("it does not hold settings by name"));
    }
    let value = &mut parent[name];
    if value.is_null() {
        *value = empty;
    } else if std::mem::discriminant(value) != std::mem::discriminant(&empty) {
        return Err(Error::invalid(format!("`{name}` is not of the type that the host reads")));
    }
    Ok(value)
}

impl Hook<'_> {
    /// Brings a handler up to date. Hosts run a call whose hook fails, unless told otherwise.
    fn fill(&self, handler: &mut Value, event: &str) {
        if let Value::Object(fields) = handler
            && fields
                .get("command")
                .and_then(Value::as_str)
                .is_some_and(|it| it.contains(&format!(" {}", self.enforcing_flag)))
        {
            fields.retain(|name, _| !ENFORCING_FIELDS.contains(&&name[..]));
        }
        let enforcement =
            self.enforcement.as_ref().filter(|_| event == event_before_call(self.host));
        let Some(Enforcement { flags, timeout }) = enforcement else {
            handler["command"] = self.command.into();
            return;
        };
        // Hermes alone uses no shell.
        let or_block = if self.host == Host::Hermes { "" } else { " || exit 2" };
        handler["command"] = format!("{} {flags}{or_block}", self.command).into();
        handler["timeout"] = timeout.as_secs().into();
        match self.host {
            Host::ClaudeCode => handler["onFailure"] = "block".into(),
            Host::Hermes => handler["fail_closed"] = true.into(),
            Host::Codex => {}
        }
    }

    fn is_earlier_install(&self, handler: &Value) -> bool {
        let line = handler["command"].as_str().unwrap_or_default();
        let words = shlex::split(line).unwrap_or_default();
        let is_ours =
            |program: &str| Path::new(program).file_name().is_some_and(|name| name == "deedbook");
        line.starts_with(self.command)
            || matches!(&words[..], [program, hook, host, ..] if is_ours(program) && hook == "hook" && host == self.name)
    }

    fn merged(&self, mut settings: Value) -> Result<Value> {
        // JSON hosts put their handlers in groups. Hermes lists them directly.
        let has_groups = self.host != Host::Hermes;
        let hooks = entry(&mut settings, "hooks", json!({}))?;
        for event in events(self.host) {
            let Value::Array(list) = entry(hooks, event, json!([]))? else { continue };
            let mut handlers = list.iter_mut().flat_map(|item| match has_groups {
                true => item
                    .get_mut("hooks")
                    .and_then(Value::as_array_mut)
                    .map_or(&mut [][..], |all| all),
                false => std::slice::from_mut(item),
            });
            if let Some(handler) = handlers.find(|handler| self.is_earlier_install(handler)) {
                self.fill(handler, event);
                continue;
            }
            let mut handler = if has_groups { json!({"type": "command"}) } else { json!({}) };
            self.fill(&mut handler, event);
            list.push(if has_groups { json!({"hooks": [handler]}) } else { handler });
        }
        Ok(settings)
    }

    /// `None` if there is nothing to change.
    fn in_json(&self, text: &str) -> Result<Option<String>> {
        let old: Value = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
            .map_err(|error| Error::invalid(format!("it is not JSON: {error}")))?;
        let new = self.merged(old.clone())?;
        let indents = text.lines().map(|line| &line[..line.len() - line.trim_start().len()]);
        let indent = indents.into_iter().find(|indent| !indent.is_empty()).unwrap_or("  ");
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent.as_bytes());
        new.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))
            .map_err(Error::invalid_from)?;
        Ok((new != old).then(|| format!("{}\n", String::from_utf8_lossy(&bytes))))
    }

    /// Edits the text, so that comments stay, and checks with another parser what it now says.
    fn in_yaml(&self, text: &str) -> Result<Option<String>> {
        let read = |text: &str| {
            let yaml: serde_norway::Value = serde_norway::from_str(text)
                .map_err(|error| Error::invalid(format!("it is not YAML: {error}")))?;
            serde_json::to_value(yaml).map_err(Error::invalid_from)
        };
        let old = read(text)?;
        let new = self.merged(old.clone())?;
        if new == old {
            return Ok(None);
        }
        let block = serde_norway::to_string(&json!({"hooks": new["hooks"]}))
            .map_err(Error::invalid_from)?;
        let edited = match old["hooks"].as_object().filter(|hooks| !hooks.is_empty()) {
            Some(_) => self.edit_yaml(text, &old["hooks"], &new["hooks"]),
            None => {
                let mut lines: Vec<&str> = text.lines().collect();
                match lines.iter().position(|line| line.starts_with("hooks:")) {
                    Some(at) => lines[at] = block.trim_end(),
                    None => lines.push(block.trim_end()),
                }
                Some(lines.join("\n") + "\n")
            }
        };
        let edited = edited.filter(|edited| read(edited).is_ok_and(|said| said == new));
        edited.map(Some).ok_or_else(|| {
            Error::invalid(format!(
                "its layout cannot be kept; by hand, make `hooks` say {}",
                new["hooks"]
            ))
        })
    }

    fn edit_yaml(&self, text: &str, old: &Value, new: &Value) -> Option<String> {
        let file: yaml_edit::YamlFile = text.parse().ok()?;
        let hooks = file.documents().next()?.get_mapping("hooks")?;
        // JSON is YAML too, and on one line it fits at any depth.
        let node = |value: &Value| value.to_string().parse::<yaml_edit::Document>().ok();
        for event in events(self.host).iter().copied().filter(|event| old[event] != new[event]) {
            let Some(handlers) = old[event].as_array().filter(|list| !list.is_empty()) else {
                hooks.set(event, node(&new[event])?.as_sequence()?);
                continue;
            };
            let list = hooks.get_sequence(event)?;
            let Some(at) = handlers.iter().position(|handler| self.is_earlier_install(handler))
            else {
                list.push(node(&new[event][handlers.len()])?.as_mapping()?);
                continue;
            };
            let item = list.get(at)?;
            let handler = item.as_mapping()?;
            for name in ["command"].into_iter().chain(ENFORCING_FIELDS) {
                match &new[event][at][name] {
                    value if *value == handlers[at][name] => {}
                    Value::String(text) => handler.set(name, &text[..]),
                    Value::Bool(flag) => handler.set(name, *flag),
                    Value::Number(number) => handler.set(name, number.as_i64()?),
                    _ => drop(handler.remove(name)),
                }
            }
        }
        Some(file.to_string())
    }
}
