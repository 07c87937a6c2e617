//! What differs between the programs that run hooks. Each has a file here, and a line in [`ALL`].

pub(crate) mod answerers;
mod claude_code;
mod codex;
mod gemini;
mod hermes;
mod opencode;
mod profile;

pub use profile::{Notice, Profile};

use crate::import::hooks::Host;

/// Every host that a hook can be installed in.
pub const ALL: &[&Profile] = &[
    &claude_code::PROFILE,
    &codex::PROFILE,
    &gemini::PROFILE,
    &hermes::PROFILE,
    &opencode::PROFILE,
];

/// What is known of a host.
pub fn profile(host: Host) -> &'static Profile {
    match host {
        Host::ClaudeCode => &claude_code::PROFILE,
        Host::Codex => &codex::PROFILE,
        Host::Gemini => &gemini::PROFILE,
        Host::Hermes => &hermes::PROFILE,
        Host::OpenCode => &opencode::PROFILE,
    }
}
