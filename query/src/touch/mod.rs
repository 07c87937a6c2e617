//! Resource names, patterns over them, and reading what a command touches.

pub(crate) mod pattern;
pub mod resource;
pub mod shell;
pub(crate) mod tools;
