//! Values of a header's `check` by which importers, hooks and observers mark their records.
//!
//! A mark is in the header, so it outlasts erasure and can be read without the content.

use deedbook_proto::v1::{Header, Kind};

/// On context: what the agent told its user at the end of a turn.
pub const CLOSING_MESSAGE: &str = "closing-message";

/// On context: the tokens that the run has used so far, as labels, and their cost in the header.
pub const USAGE: &str = "usage";

/// The same from a stream. Streams come in any order, and a fork's counts its parent's use too.
pub const STREAMED_USAGE: &str = "streamed-usage";

/// The same from a fork's transcript, which leaves its parent's use out.
pub const FORK_USAGE: &str = "fork-usage";

/// On context: the tokens of one turn in a stream, without those of earlier turns or of a parent.
pub const TURN_USAGE: &str = "turn-usage";

/// Whether a record is marked as one of those four.
pub fn is_usage(header: &Header) -> bool {
    matches!(&header.check[..], USAGE | STREAMED_USAGE | FORK_USAGE | TURN_USAGE)
}

/// The labels of a record of [`USAGE`]: the tokens that went into the model, and those that came out.
pub const TOKEN_LABELS: [&str; 2] = ["input_tokens", "output_tokens"];

/// The label of a record of [`USAGE`] that counts the input tokens which were read from a cache.
pub const CACHED_TOKENS_LABEL: &str = "cached_tokens";

/// On context that has no content: it lets an importer find a call that another source told of
/// under another id.
pub const PAIRING: &str = "pairing";

/// The same, and a call of a stream in this run was paired by what it does.
pub const PAIRED_STREAM: &str = "paired-stream";

/// The same, and the call's turn states no tokens that a transcript's could be compared with.
pub const PAIRED_UNCOUNTED: &str = "paired-uncounted";

/// On a command or its proposal: the MCP proxy recorded the call on its way.
pub const MCP_PROXY: &str = "mcp-proxy";

/// On a command: an MCP client's span told of it.
pub const MCP_CLIENT: &str = "mcp-client";

/// On a command: an MCP server's span, or a gateway's log, told of it.
pub const MCP_SERVER: &str = "mcp-server";

/// The label of a record of [`MCP_PROXY`] that holds the host's own `agent/run/action` for the call.
pub const HOST_ACTION_LABEL: &str = "host_action";

/// An argument that Gemini CLI adds to every tool, and does not pass on to a server.
pub const HOSTS_OWN_ARGUMENT: &str = "wait_for_previous";

/// On a run's start: it is from telemetry, which knows least of whose the run is.
pub const TELEMETRY: &str = "telemetry";

/// On a command: the person ran it in the agent's session, and the agent did not.
pub const BY_PERSON: &str = "by-person";

/// On a command: this is what ran, in place of its action's other commands. Another hook rewrote
/// the call, or the first account of it was a poorer one.
pub const AS_RUN: &str = "as-run";

/// On a failed result: the host dropped the call before it started.
pub const NOT_STARTED: &str = "not-started";

/// On a successful result: the exit code was not 0, which the host took for no error.
pub const NONZERO_EXIT: &str = "nonzero-exit";

/// On a result: its action is a fork's copy of a call, and the run that made the call has it too.
pub const COPY: &str = "copy";

/// On a validation: its resources are effects of the action that the kernel saw.
pub const OBSERVED: &str = "observed-effects";

/// The same, and it is the last for one command, of which nothing went unseen.
pub const OBSERVED_IN_FULL: &str = "observed-in-full";

/// On a validation: something may have gone unseen, and its note says why.
pub const OBSERVED_IN_PART: &str = "observed-in-part";

/// As [`OBSERVED`], for the two ends of renames and for what a checkout removes: nothing is lost.
pub const OBSERVED_MOVES: &str = "observed-moves";

/// As [`OBSERVED`], for effects around an agent that none of its calls accounts for.
pub const OBSERVED_UNRECORDED: &str = "observed-unrecorded";

/// On a validation: its resources differ in the work tree after the action, and its attachments are
/// their diffs. Another process may have changed them.
pub const COMPARED: &str = "compared-work-tree";

/// The same, for files that a commit holds as they were, so that nothing of them is lost.
pub const COMPARED_COMMITTED: &str = "compared-committed";

/// As the last part of a path in an observation: some of the files below that folder.
pub const SOME_BELOW: &str = "**";

/// Whether a record has one of the marks of an observation, or of a comparison.
pub(crate) fn is_observation(header: &Header) -> bool {
    let marks = [OBSERVED, OBSERVED_IN_FULL, OBSERVED_IN_PART, OBSERVED_MOVES, OBSERVED_UNRECORDED];
    (header.kind() == Kind::Validation && marks.contains(&&header.check[..]))
        || is_comparison(header)
}

/// Whether a record is a comparison of the work tree.
pub(crate) fn is_comparison(header: &Header) -> bool {
    header.kind() == Kind::Validation && matches!(&header.check[..], COMPARED | COMPARED_COMMITTED)
}

/// Whether a record is marked as one of pairing, and so tells a reader nothing.
pub(crate) fn is_pairing(header: &Header) -> bool {
    matches!(&header.check[..], PAIRING | PAIRED_STREAM | PAIRED_UNCOUNTED)
        && header.kind() == Kind::Context
        && !header.source.is_empty()
}

/// Whether a record is an imported command that replaces the others of its action.
pub(crate) fn is_as_run(header: &Header) -> bool {
    header.check == AS_RUN && header.kind() == Kind::Command && !header.source.is_empty()
}
