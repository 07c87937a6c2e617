//! Sharing the hooks' name for this machine with the other producers on it, so that a ledger knows
//! it as one machine.

use std::env;

use crate::{actor::stated, deliver::Target, import::Memory, origin::Origin};

const VARIABLE: &str = "DEEDBOOK_MACHINE";
const NOTE: [&str; 1] = ["machine"];

/// Notes the name that a hook was given, or that it was given none.
pub(crate) fn remember(origin: &Origin, memory: &mut Memory) {
    let name = stated(origin.machine.clone()).or_else(|| stated(env::var(VARIABLE).ok()));
    let name = name.unwrap_or_default();
    if memory.read(&NOTE).unwrap_or_default() != name {
        memory.write(&NOTE, &name);
    }
}

/// Adds what the hooks of a ledger call this machine, unless this process has a name of its own.
pub fn with_that_of_hooks(origin: Origin, target: &Target) -> Origin {
    let noted = || stated(Memory::beside(target.reserve.as_deref()).read(&NOTE));
    Origin { hooks_machine: stated(env::var(VARIABLE).ok()).or_else(noted), ..origin }
}
