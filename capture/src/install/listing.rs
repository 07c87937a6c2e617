//! The usual layout of settings: a key `hooks`, with a list of handlers for each event.

use std::time::Duration;

use deedbook_proto::error::{Error, Result};
use serde_json::{Value, json};

use super::{
    layout::{Entry, Layout, Line, Owner},
    syntax::Syntax,
};

/// The fields that [`Listing::fail_closed`] may set, which go when the enforcement does.
const ENFORCING_FIELDS: [&str; 3] = ["timeout", "onFailure", "fail_closed"];
/// The flag by which an earlier install's enforcing line is known.
const ENFORCING_WORD: &str = " --enforce";

/// One host's variety of the usual layout.
pub(crate) struct Listing {
    pub syntax: Syntax,
    /// Whether handlers stand in groups, each with a list `hooks`, and not directly in the event's.
    pub has_groups: bool,
    /// Makes a handler wait this long, and block the call if it fails.
    pub fail_closed: fn(&mut Value, Duration),
    /// Lifts any limit elsewhere in the settings that would stop a hook sooner, or refuses.
    pub allow_time: fn(&mut Value, Duration) -> Result<()>,
}

/// The value under `name`, which is made `empty` if it is absent, and must be of that type.
pub(crate) fn field<'a>(parent: &'a mut Value, name: &str, empty: Value) -> Result<&'a mut Value> {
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

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn remove_key(parent: &mut Value, name: &str) {
    if let Some(fields) = parent.as_object_mut() {
        fields.shift_remove(name);
    }
}

fn remove_item(list: &mut Value, position: usize) {
    if let Some(items) = list.as_array_mut() {
        items.remove(position);
    }
}

impl Listing {
    fn entries_of(&self, settings: &Value, owner: Owner) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (event, list) in settings["hooks"].as_object().into_iter().flatten() {
            for (group, item) in items(list).iter().enumerate() {
                let handlers = if self.has_groups {
                    items(&item["hooks"])
                } else {
                    std::slice::from_ref(item)
                };
                for (position, handler) in handlers.iter().enumerate() {
                    if let Some(command) = handler["command"].as_str().filter(|it| owner.owns(it)) {
                        entries.push(Entry {
                            event: event.clone(),
                            command: command.to_owned(),
                            matcher: item["matcher"].as_str().map(str::to_owned),
                            place: (group, position),
                            handler: handler.clone(),
                        });
                    }
                }
            }
        }
        entries
    }

    /// Takes an entry out, with any group, event or `hooks` that it leaves empty.
    fn remove(&self, settings: &mut Value, entry: &Entry) {
        let (group, position) = entry.place;
        let list = &mut settings["hooks"][&entry.event];
        if self.has_groups {
            remove_item(&mut list[group]["hooks"], position);
        }
        if !self.has_groups || items(&list[group]["hooks"]).is_empty() {
            remove_item(list, group);
        }
        if items(list).is_empty() {
            remove_key(&mut settings["hooks"], &entry.event);
        }
        if settings["hooks"] == json!({}) {
            remove_key(settings, "hooks");
        }
    }

    /// Brings a handler up to date.
    fn fill(&self, handler: &mut Value, line: &Line) {
        if handler["command"].as_str().is_some_and(|it| it.contains(ENFORCING_WORD)) {
            for name in ENFORCING_FIELDS {
                remove_key(handler, name);
            }
        }
        handler["command"] = line.command.as_str().into();
        if let Some(enforcement) = line.enforcement {
            (self.fail_closed)(handler, enforcement.timeout);
        }
    }

    /// Puts a line in the place of the event's first entry, or else at the end.
    fn put(&self, settings: &mut Value, owner: Owner, line: &Line) -> Result<()> {
        let earlier =
            self.entries_of(settings, owner).into_iter().find(|it| it.event == line.event);
        let list = field(field(settings, "hooks", json!({}))?, line.event, json!([]))?;
        match earlier.map(|entry| entry.place) {
            Some((group, position)) if self.has_groups => {
                self.fill(&mut list[group]["hooks"][position], line);
            }
            Some((group, _)) => self.fill(&mut list[group], line),
            None => {
                let mut handler =
                    if self.has_groups { json!({"type": "command"}) } else { json!({}) };
                self.fill(&mut handler, line);
                if let Some(list) = list.as_array_mut() {
                    list.push(if self.has_groups { json!({"hooks": [handler]}) } else { handler });
                }
            }
        }
        match line.enforcement {
            Some(enforcement) => (self.allow_time)(settings, enforcement.timeout),
            None => Ok(()),
        }
    }
}

impl Layout for Listing {
    fn entries(&self, text: &str, owner: Owner) -> Result<Vec<Entry>> {
        Ok(self.entries_of(&self.syntax.parse(text)?, owner))
    }

    fn with_lines(&self, text: &str, owner: Owner, lines: &[Line]) -> Result<Option<String>> {
        let old = self.syntax.parse(text)?;
        let mut new = old.clone();
        for line in lines {
            self.put(&mut new, owner, line)?;
        }
        let entries = self.entries_of(&new, owner);
        // From the end, so that a removal moves no entry that is still to be looked at.
        for (position, entry) in entries.iter().enumerate().rev() {
            let is_repeat = entries[..position].iter().any(|it| it.event == entry.event);
            if is_repeat || lines.iter().all(|line| line.event != entry.event) {
                self.remove(&mut new, entry);
            }
        }
        if new == old {
            return Ok(None);
        }
        self.syntax.rewrite(text, &old, &new).map(Some)
    }
}
