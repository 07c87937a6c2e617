//! The names and forms among a step's `digests` on which producers and readers must agree.

/// The name for the words of a command that redaction hides.
pub const REDACTED_COMMAND: &str = "(redacted)";
/// The name for a tool's arguments, where redaction hides a part of them.
pub const REDACTED_ARGUMENTS: &str = "(redacted arguments)";
/// The names for a field of the step that its record cannot hold whole.
pub const PARTIAL_FIELDS: [&str; 2] = ["argv", "arguments"];
/// Ends the name for all that a word might mean to a proposer which lacked one of its variables. An
/// executor that has the variable states the one file, under the word itself.
pub const GUESSED_ENDING: &str = " (any value)";
/// Ends the name for what git ignores in a folder. That differs between checkouts, so no plan binds
/// it. A command states it, and a change since the proposal needs a grant that accepts it.
pub const IGNORED_ENDING: &str = " (ignored by git)";
/// Starts the digest of a file that anyone may see.
pub const PLAIN_PREFIX: &str = "sha256:";

/// Gives the id of the log key that made a tag, `mac:KEY:VALUE`, or `None` for any other digest.
pub fn key_of_tag(digest: &str) -> Option<&str> {
    let (key, _) = digest.strip_prefix("mac:")?.split_once(':')?;
    Some(key)
}
