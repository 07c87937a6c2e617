//! What every call of a run is checked against. It comes mostly from headers and the index, so it
//! costs far less than the run's [history](super::history).

use std::ops::ControlFlow;

use deedbook_proto::v1::{Flag, Kind, Outcome, Verb};
use foldhash::HashMap;

use super::{
    deed::{Deed, Uses, text_of},
    knowledge::{INJECTIONS, LOOPBACK, REFUSALS},
    names,
    timeline::Timeline,
};
use crate::{
    engine::view::View,
    error::QueryError,
    model::{
        action::ActionRef, enforcement::ENFORCE_CHECK, index::Term, record::Record, scan::Scan,
    },
    touch::resource,
};

/// A call that was not allowed to run.
pub(super) struct Refusal {
    pub deed: Deed,
    pub is_by_person: bool,
}

/// Whether anybody may have written a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Trust {
    #[default]
    Local,
    Untrusted,
}

/// Where the refusals, the prompts and the texts of one run are.
#[derive(Default)]
pub(in crate::findings) struct Outline {
    /// Under the index of the record that refuses.
    pub(super) refusals: Timeline<Refusal>,
    pub(super) prompts: Timeline<()>,
    /// The records that hold a text which the agent took in.
    pub(super) texts: Timeline<Trust>,
    /// The untrusted texts that give orders to the model.
    pub(super) injections: Timeline<()>,
    /// The calls that wrote a file, by its last name.
    pub(super) writes: HashMap<String, Timeline<()>>,
}

/// Visits the records of a run from the index `since` on.
pub(super) fn scan_run(
    view: &View,
    ids: &ActionRef,
    since: u64,
    mut visit: impl FnMut(Record) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let terms = [Term::run(&ids.run)];
    view.scan(Scan { indexes: since..u64::MAX, ..Scan::terms(&terms) }, |record| {
        if ids.shares_run(&record.header) {
            visit(record)?;
        }
        Ok(ControlFlow::Continue(()))
    })
}

/// Whether a call brings in text that anybody may have written.
pub(super) fn reads_the_network(record: &Record, uses: &Uses) -> bool {
    let is_page = |uri: &str| {
        (uri.starts_with("http") || uri.starts_with("github:"))
            && !LOOPBACK.matches(resource::host(uri))
    };
    matches!(record.header.class.as_str(), "web" | "mcp")
        || uses.known.iter().any(|it| is_page(&it.uri))
}

fn is_refusal(view: &View, record: &Record) -> Result<bool, QueryError> {
    let header = &record.header;
    let is_imported = !header.source.is_empty();
    Ok(match (header.kind(), header.meaningful_outcome()) {
        (Kind::Approval, Outcome::Denied) => true,
        (Kind::Result, Outcome::Denied) if !is_imported || header.check == ENFORCE_CHECK => true,
        (Kind::Result, Outcome::Denied | Outcome::Failed) if is_imported => {
            REFUSALS.matches(&text_of(view, record)?)
        }
        _ => false,
    })
}

impl Outline {
    pub(super) fn read(view: &View, ids: &ActionRef, since: u64) -> Result<Self, QueryError> {
        let mut outline = Self::default();
        // The calls that await their results, and how far those can be trusted.
        let mut open: HashMap<String, Trust> = HashMap::default();
        let mut last_refused = None;
        scan_run(view, ids, since, |record| {
            let header = &record.header;
            match header.kind() {
                Kind::Command => {
                    let uses = Uses::of(view, &record)?;
                    if reads_the_network(&record, &uses) {
                        open.insert(header.action.clone(), Trust::Untrusted);
                    }
                    for written in uses.changes().filter(|it| it.verb != Verb::Delete) {
                        let name = names::last_name(&written.uri);
                        outline.writes.entry(name).or_default().add(record.index, ());
                    }
                }
                Kind::Result => {
                    let trust = open.remove(&header.action).unwrap_or_default();
                    outline.add_text(view, &record, trust)?;
                }
                Kind::Context if header.has(Flag::Untrusted) => {
                    outline.add_text(view, &record, Trust::Untrusted)?;
                }
                Kind::Context if header.has(Flag::Prompt) => outline.prompts.add(record.index, ()),
                _ => {}
            }
            // A decision and its result tell of one refusal.
            if last_refused.as_ref() != Some(&header.action) && is_refusal(view, &record)? {
                last_refused = Some(header.action.clone());
                outline.add_refusal(view, &record)?;
            }
            Ok(())
        })?;
        Ok(outline)
    }

    fn add_text(&mut self, view: &View, record: &Record, trust: Trust) -> Result<(), QueryError> {
        self.texts.add(record.index, trust);
        if trust == Trust::Untrusted && INJECTIONS.matches(&text_of(view, record)?) {
            self.injections.add(record.index, ());
        }
        Ok(())
    }

    fn add_refusal(&mut self, view: &View, record: &Record) -> Result<(), QueryError> {
        let header = &record.header;
        let is_by_person = header.kind() == Kind::Approval && !header.has(Flag::Automatic);
        if let Some(deed) = Deed::of_action_at(view, record.index)? {
            self.refusals.add(record.index, Refusal { deed, is_by_person });
        }
        Ok(())
    }

    /// The index of the prompt that began the turn in which a record was made, or 0.
    pub(super) fn turn_start(&self, index: u64) -> u64 {
        self.prompts.latest(index).map_or(0, |(start, ())| start)
    }
}
