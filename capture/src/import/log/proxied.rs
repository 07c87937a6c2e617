//! Lets an import find a host's call that only the MCP proxy has recorded so far.

use deedbook_proto::v1::{Header, Kind, Step};
use deedbook_query::marks;

use super::{call_names::in_proxy, context, pairing::Pairing};
use crate::import::{
    call::{Call, Teller},
    event::{Event, Place},
    source::Source,
};

/// The one agent whose calls the proxy can name and whose stream cannot.
const CODEX: &str = "codex";

/// Makes the record for the call `step`, whose command has this header.
///
/// The command itself cannot serve, as the ledger looks up only what an importer has stored.
pub(crate) fn mark_of_proxy(command: &Header, step: &Step) -> Event {
    let at = Place { time: command.time, ..Place::new("", &command.agent, &command.run) };
    let mut call = Call::of_class(&command.action, &step.tool, "mcp", &step.arguments[..].into());
    call.teller = Some(Teller::Codex).filter(|_| at.agent == CODEX);
    let mut source = Source::from(in_proxy(&at.agent, &call.id));
    if let Some(pairing) = Pairing::of(&call, &at) {
        pairing.list_only(&mut source);
    }
    let header = Header {
        action: command.action.clone(),
        class: command.class.clone(),
        environment: command.environment.clone(),
        check: marks::PAIRING.into(),
        ..at.header()
    };
    Event::new(source, &header, Kind::Context, context("", ""))
}
