//! The formats, and how each is told from the others. `docs/importing.md` gives their mappings.

mod atif;
pub(super) mod claude_code;
pub(super) mod codex;
pub(super) mod codex_tools;
pub(super) mod hermes;
pub(super) mod hermes_database;
mod obot;
mod openhands;
mod swe_agent;

use std::path::Path;

use deedbook_proto::error::Result;
use serde_json::Value;

use super::{hooks, log::Log, otlp};

/// Turns one file's items into events. An item is a line, a document or an element of an array.
pub(super) trait Reader {
    /// Says whether the item mattered.
    fn read(&mut self, item: &Value, log: &mut Log) -> Result<bool>;

    /// Called when there are no more items for now.
    fn pause(&mut self, _log: &mut Log) {}
}

/// The format's name and its reader, if `item` is of a form that only one format has.
pub(super) fn detect(item: &Value, path: &Path) -> Option<(&'static str, Box<dyn Reader>)> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let file = name_of(path);
    let stem = file.split('.').next().unwrap_or_default();
    Some(if claude_code::recognises(item) {
        (claude_code::NAME, Box::new(claude_code::Transcript::default()))
    } else if codex::recognises(item) {
        // A rollout's name ends in its session's id, which serves if the header is damaged.
        let session = stem.get(stem.len().saturating_sub(36)..).unwrap_or(stem);
        (codex::NAME, Box::new(codex::Rollout::new(session)))
    } else if let Some(host) = hooks::Host::of(item) {
        (host.payloads_name(), Box::new(hooks::Payloads(host)))
    } else if otlp::recognises(item) {
        (otlp::NAME, Box::new(otlp::Exports::default()))
    } else if atif::recognises(item) {
        ("atif", Box::new(atif::Trajectory))
    } else if swe_agent::recognises(item) {
        ("swe-agent", Box::new(swe_agent::Trajectory { file }))
    } else if openhands::recognises(item) {
        // Events lie in a folder that is named after the conversation, or in its `events`.
        let folder = path.canonicalize().ok().filter(|path| path.is_dir()).unwrap_or_default();
        let run = folder.ancestors().map(name_of).find(|name| name != "events").unwrap_or_default();
        ("openhands", Box::new(openhands::Events::new(&run)))
    } else if obot::recognises(item) {
        ("obot", Box::new(obot::AuditLog))
    } else if hermes::recognises(item) {
        (hermes::NAME, Box::new(hermes::Messages::new(stem)))
    } else {
        return None;
    })
}
