//! Keeps an import or a delivery from repeating records that the ledger cannot find by their events' names.

use bytes::Bytes;
use deedbook_proto::{
    Hash,
    error::Result,
    lookup::LOOKUP_ITEMS_MAX,
    v1::{self, ActionId, ErasedInput, Flag, Header, Kind, Lookup},
};
use deedbook_sdk::{Session, redact::Redactor};
use foldhash::{HashMap, HashSet};

use super::known::{Known, Stored};
use crate::import::{
    event::Event,
    name::{self, Name},
    report::{Doubt, Withheld},
    skipped,
    source::Source,
};

/// How far a hook's time for a prompt may be from the transcript's, in microseconds.
const PROMPT_DELAY_MAX: i64 = 10_000_000;

/// An agent, and one of its runs.
type RunId = (String, String);

/// What an import does with an event that may repeat erased or stored content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDoubt {
    /// It leaves the event out, and reports that.
    #[default]
    Withhold,
    /// It stores the event.
    Store,
}

/// Where some events come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Input {
    /// One reading of one file. A line that it skipped may belong to any of its runs.
    #[default]
    File,
    /// Hooks or a receiver. Their runs have nothing in common, and nobody hears of what is withheld.
    Delivery,
}

/// What one reading of a file, or one delivery, has learnt of the records that it may repeat.
#[derive(Default)]
pub(in crate::import) struct Precedents {
    input: Input,
    on_doubt: OnDoubt,
    /// The file's runs, each with whether the ledger has been asked about it.
    runs: HashMap<RunId, bool>,
    /// The runs whose starts this reading has met. One that goes on from a bookmark meets none.
    started: HashSet<RunId>,
    /// The runs that may be in the ledger under other ids.
    maybe_stored: HashSet<RunId>,
    /// Each with its run, unless it counts against all.
    erased_inputs: Vec<(Option<String>, ErasedInput)>,
    /// The records of release 0.1 whose names may not be found again, by their hashes.
    former_records: Vec<(Bytes, Header)>,
    /// The hashes of the records that are known to be of an event of the file.
    accounted_for: HashSet<Hash>,
    /// The former records that were recognised, by their events' names.
    recognised: HashMap<Hash, Stored>,
    withheld: Option<Withheld>,
}

fn run_of(header: &Header) -> RunId {
    (header.agent.clone(), header.run.clone())
}

/// Whether a former record has all that is left to know an event by.
fn is_alike(former: &Header, event: &Header) -> bool {
    let is_prompt = event.has(Flag::Prompt);
    let delay_max = if is_prompt { PROMPT_DELAY_MAX } else { 0 };
    former.kind == event.kind
        && (former.time - event.time).abs() <= delay_max
        && former.outcome == event.outcome
        && former.has(Flag::Prompt) == is_prompt
        && former.action.is_empty() == event.action.is_empty()
        && former.agent == event.agent
        && (former.kind() != Kind::Context || former.check == event.check)
}

/// The record by which answers know that a run lacks this event, and perhaps later ones.
fn gap_before(source: &Source, event: &Header) -> Event {
    let digest = name::derived(&source.own, &["withheld"]);
    let Header { version, agent, run, time, .. } = event.clone();
    let ids = Header { version, agent, run, time, ..Header::default() };
    let from = "events that were withheld, as they may bring back erased content";
    skipped::record(Name { current: digest, former: digest }, &ids, from, "")
}

async fn look_up(session: &mut Session, runs: &[ActionId]) -> Result<v1::Precedents> {
    let lookup = Lookup { imported_runs: runs.to_vec(), ..Lookup::default() };
    Ok(session.lookup(lookup).await?.precedents.unwrap_or_default())
}

impl Precedents {
    pub fn of_file(on_doubt: OnDoubt) -> Self {
        Self { on_doubt, ..Self::default() }
    }

    pub(super) fn of_delivery() -> Self {
        Self { input: Input::Delivery, ..Self::default() }
    }

    /// What has been left out so far.
    pub fn withheld(&self) -> Option<Withheld> {
        self.withheld
    }

    /// Adds the records that were recognised to what the ledger has found by name.
    pub(super) fn complete(&self, known: &mut Known) {
        known.records.extend(self.recognised.iter().map(|(name, it)| (*name, it.clone())));
    }

    /// Recognises the events that release 0.1 stored under other names, and takes out those that
    /// are in doubt.
    pub(super) async fn sift(
        &mut self,
        session: &mut Session,
        events: &mut Vec<Event>,
        known: &mut Known,
    ) -> Result<()> {
        self.complete(known);
        let new = self.note(events, known);
        if new.is_empty() {
            return Ok(());
        }
        self.ask(session).await?;
        let mut is_kept = vec![true; events.len()];
        let mut gaps = HashMap::default();
        for (position, source) in new {
            let header = &events[position].0.header;
            let is_ruled_out = known.rules_out(&source, header);
            if !is_ruled_out && let Some(stored) = self.recognise(header) {
                self.recognised.insert(source.own, stored);
            } else if let Some(cause) = self.doubt(header)
                && self.on_doubt == OnDoubt::Withhold
            {
                // Also if it is ruled out, as what it needs may be about to be stored.
                is_kept[position] = false;
                if !is_ruled_out {
                    self.withheld.get_or_insert(Withheld { records: 0, cause }).records += 1;
                    gaps.entry(run_of(header)).or_insert_with(|| gap_before(&source, header));
                }
            }
        }
        let mut is_kept = is_kept.into_iter();
        events.retain(|_| is_kept.next().unwrap_or(true));
        self.complete(known);
        if self.input == Input::Delivery {
            let sources = gaps.values().filter_map(|it| Source::from_bytes(&it.0.header.source));
            let names: Vec<Hash> = sources.map(|source| source.own).collect();
            known.ask(session, names.into_iter()).await?;
            events.extend(gaps.into_values());
        }
        Ok(())
    }

    /// Notes the runs and the records of some events, and returns the position and the name of each
    /// that is new.
    fn note(&mut self, events: &[Event], known: &Known) -> Vec<(usize, Source)> {
        let mut new = Vec::new();
        let mut latest_run = None;
        for (position, Event(draft)) in events.iter().enumerate() {
            let header = &draft.header;
            if latest_run.replace(&header.run) != Some(&header.run) {
                self.runs.entry(run_of(header)).or_default();
            }
            if header.kind() == Kind::Run && self.input == Input::File {
                self.started.insert(run_of(header));
            }
            let Some(source) = Source::from_bytes(&header.source) else { continue };
            match known.record(&source) {
                Some(Stored { hash, ids }) => {
                    // A fork repeats another run, and a damaged file may have had to guess its own.
                    if ids.run != header.run && !ids.run.is_empty() {
                        self.runs.entry((ids.agent.clone(), ids.run.clone())).or_default();
                    }
                    self.accounted_for.extend(Hash::try_from(&hash[..]).ok());
                }
                None => new.push((position, source)),
            }
        }
        new
    }

    /// Asks the ledger about the runs that it has not been asked about.
    async fn ask(&mut self, session: &mut Session) -> Result<()> {
        let mut runs = Vec::new();
        for ((agent, run), was_asked) in self.runs.iter_mut().filter(|(_, was_asked)| !**was_asked)
        {
            *was_asked = true;
            let mut ids =
                ActionId { agent: agent.clone(), run: run.clone(), action: String::new() };
            Redactor::of_process()?.id(&mut ids.agent);
            Redactor::of_process()?.id(&mut ids.run);
            runs.push(ids);
        }
        for some in runs.chunks(LOOKUP_ITEMS_MAX) {
            let found = look_up(session, some).await?;
            if self.input == Input::File {
                self.erased_inputs.extend(found.erased_inputs.into_iter().map(|it| (None, it)));
            } else if !found.erased_inputs.is_empty() {
                // The answer does not say which run each belongs to.
                for ids in some {
                    let inputs = look_up(session, std::slice::from_ref(ids)).await?.erased_inputs;
                    self.erased_inputs
                        .extend(inputs.into_iter().map(|it| (Some(ids.run.clone()), it)));
                }
            }
            let records = found.former_records.into_iter();
            self.former_records.extend(records.filter_map(|it| Some((it.hash, it.header?))));
        }
        Ok(())
    }

    /// The first former record of the event's run that is like it, and is no other event's.
    fn recognise(&mut self, event: &Header) -> Option<Stored> {
        let (hash, former) = self.former_records.iter().find(|(hash, former)| {
            former.run == event.run
                && is_alike(former, event)
                && !self.accounted_for.contains(&hash[..])
        })?;
        // Without a time, only its order tells a record, and that takes the whole run.
        if event.time == 0 && !self.started.contains(&run_of(event)) {
            return None;
        }
        self.accounted_for.extend(Hash::try_from(&hash[..]).ok());
        let Header { agent, run, action, .. } = former.clone();
        Some(Stored { hash: hash.clone(), ids: ActionId { agent, run, action } })
    }

    /// Why a new event may repeat something, if it may.
    fn doubt(&mut self, event: &Header) -> Option<Doubt> {
        let may_be_its_start = |(hash, former): &(Bytes, Header)| {
            is_alike(former, event) && !self.accounted_for.contains(&hash[..])
        };
        if event.kind() == Kind::Run && self.former_records.iter().any(may_be_its_start) {
            self.maybe_stored.insert(run_of(event));
        }
        if !self.maybe_stored.is_empty() && self.maybe_stored.contains(&run_of(event)) {
            return Some(Doubt::FormerRun);
        }
        // While the file has the skipped line as it was, no event comes from that line.
        let (_, input) = self.erased_inputs.iter().find(|(run, input)| {
            run.as_ref().is_none_or(|run| *run == event.run)
                && event.time <= input.until
                && !self.accounted_for.contains(&input.record[..])
        })?;
        Some(if input.record.is_empty() { Doubt::Damage } else { Doubt::ErasedLine })
    }
}
