//! What hosts give their hooks, live or saved one a line.

mod gemini_ids;
mod listener;
mod notice;
mod open_calls;

use std::path::Path;

use deedbook_proto::error::Result;
use serde_json::Value;

pub(in crate::import) use self::notice::{Notice, place_of};
pub(crate) use self::open_calls::{McpCall, OpenCall};
pub use self::{listener::Listener, notice::Host};
use crate::import::{
    log::Log,
    reader::{Format, Reader},
};

pub(super) fn detect(item: &Value, _: &Path) -> Option<Format> {
    Host::of(item).map(|host| Format::new(host.payloads_name(), Listener::new(host)))
}

impl Reader for Listener {
    fn read(&mut self, payload: &Value, log: &mut Log) -> Result<bool> {
        let payload = &*self.completed(payload, None);
        let mut at = place_of(self.host, payload, 0)?;
        let before = log.events.len();
        let notice = self.host.notice(payload, &at);
        self.place(&notice, &mut at);
        self.tell(notice, &at, log);
        Ok(log.events.len() > before)
    }
}
