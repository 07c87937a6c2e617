//! Where on its way a tool call was recorded.

use deedbook_proto::v1::{Details, Header, Kind, Step, details::Body};

use super::marks;

/// A place from which a call is seen. Of two actions for one call, answers list that of the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Vantage {
    /// The agent, or its host.
    Caller,
    /// An MCP call that a program recorded as it made it, or else the proxy of release 0.1, which
    /// left no mark.
    Unmarked,
    Proxy,
    McpClient,
    McpServer,
}

impl Vantage {
    pub const ALL: [Self; 5] =
        [Self::Caller, Self::Unmarked, Self::Proxy, Self::McpClient, Self::McpServer];

    /// `None` for a record that is no call. A call that the proxy refused has only a proposal.
    pub fn of(header: &Header) -> Option<Self> {
        match (header.kind(), &header.check[..]) {
            _ if header.action.is_empty() => None,
            (Kind::Command | Kind::Proposal, marks::MCP_PROXY) => Some(Self::Proxy),
            (Kind::Command, marks::MCP_CLIENT) => Some(Self::McpClient),
            (Kind::Command, marks::MCP_SERVER) => Some(Self::McpServer),
            (Kind::Command, "") if header.class == "mcp" && header.source.is_empty() => {
                Some(Self::Unmarked)
            }
            (Kind::Command, _) => Some(Self::Caller),
            _ => None,
        }
    }
}

/// Stands for the [`last_word`] of a tool whose name has been erased.
pub(crate) const ERASED_WORD: &str = "";

/// The step of a command, or the first of a proposal.
pub(crate) fn call_in(details: &Details) -> Option<&Step> {
    match details.body.as_ref()? {
        Body::Command(command) => command.step.as_ref(),
        Body::Proposal(proposal) => proposal.steps.first(),
        _ => None,
    }
}

/// The words of a tool's name, from the last to the first. A host puts its name for the server before
/// them, and `_` in place of other characters.
pub(crate) fn words_from_end(tool: &str) -> impl Iterator<Item = &str> {
    tool.rsplit(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// The part of a tool's name that is the same from every vantage.
pub(crate) fn last_word(tool: &str) -> &str {
    words_from_end(tool).next().unwrap_or_default()
}
