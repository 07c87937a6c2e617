//! The observer's own process: one thread traces, and another stores what it reports.

use std::{
    collections::BTreeSet,
    env, io,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use deedbook_observe::{Event, Occurrence};
use deedbook_proto::{error::Result, v1::Kind};
use deedbook_query::governance::Key;
use deedbook_sdk::{Recorder, keys::Identity};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{
    announcement::Ids,
    attribution::Attribution,
    observer::{Assignment, Debrief, receive, send},
    records::{Account, Observation},
    state_files::StateFiles,
};
use crate::{
    actor::check_may_write,
    deliver::{LOCK_TIMEOUT, Target},
};

/// Past this many events that wait to be stored, the traced processes wait too.
const BACKLOG_MAX: usize = 100_000;
const TICK: Duration = Duration::from_millis(500);
/// So many blind spots are told to the user, who can find the others in the ledger.
const WARNINGS_MAX: usize = 5;

/// Observes one command for the `exec` at the other end of standard input, until the last of its
/// processes has ended.
pub fn serve(target: &Target, key: Identity) -> Result<()> {
    let link = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let assignment: Assignment = receive(&link)?;
    let service = Service::new(target, key, assignment);
    send(&link, &service.as_ref().map(drop).map_err(|error| error.to_string()))?;
    let service = service?;

    let (sender, events) = mpsc::sync_channel(BACKLOG_MAX);
    thread::scope(|scope| {
        let link = &link;
        scope.spawn(move || service.store(&events, link));
        Ok(deedbook_observe::trace(link, move |event| drop(sender.send(event)))?)
    })
}

struct Service {
    recorder: Recorder,
    key: Key,
    ids: Ids,
    reports_reads: bool,
    attribution: Attribution,
    warnings: BTreeSet<String>,
    has_lost_record: bool,
}

impl Service {
    fn new(target: &Target, key: Identity, assignment: Assignment) -> Result<Self> {
        deedbook_observe::check_support()?;
        // The command dies with its observer, and must get its own chance to end well.
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        let Assignment { ids, reports_reads } = assignment;
        let recorder = target.recorder(key)?;
        let key = Key::new(recorder.enrolment(LOCK_TIMEOUT)?)?;
        let attribution =
            Attribution::new(ids.clone(), StateFiles::new(target), env::current_exe()?);
        Ok(Self {
            recorder,
            key,
            ids,
            reports_reads,
            attribution,
            warnings: BTreeSet::new(),
            has_lost_record: false,
        })
    }

    fn store(mut self, events: &Receiver<Event>, link: &UnixStream) {
        let Ok(start) = events.recv() else { return };
        let mut root = Some(start.pid);
        self.attribution.add(start);
        loop {
            match events.recv_timeout(TICK) {
                Ok(Event { occurrence: Occurrence::Read(_), .. }) if !self.reports_reads => {}
                Ok(event @ Event { occurrence: Occurrence::Ended, .. })
                    if root == Some(event.pid) =>
                {
                    root = None;
                    self.attribution.add(event);
                    // Nobody may be left to hear it.
                    let _ = send(link, &self.debrief());
                }
                Ok(event) => self.attribution.add(event),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            let due = self.attribution.take_due();
            self.record(due);
        }
        let rest = self.attribution.take_all();
        self.record(rest);
    }

    fn debrief(&mut self) -> Debrief {
        let all = self.attribution.take_all();
        self.record(all);
        let mut warnings: Vec<String> = self.warnings.iter().take(WARNINGS_MAX).cloned().collect();
        if self.attribution.has_running_processes() {
            warnings.push("it left processes running, which stay observed".to_owned());
        }
        Debrief { warnings, is_recorded: !self.has_lost_record && self.recorder.is_delivered() }
    }

    fn record(&mut self, observations: Vec<Observation>) {
        if observations.is_empty() {
            return;
        }
        for mut observation in observations {
            if let Err(error) =
                check_may_write(&self.key, &observation.ids.header(), Kind::Validation)
            {
                self.warnings
                    .insert(format!("the effects of tool calls count as the command's: {error}"));
                observation =
                    Observation { ids: self.ids.clone(), account: Account::Partial, ..observation };
            }
            if self.has_lost_record {
                observation.effects.blind_spots.insert("an earlier record was lost".to_owned());
            }
            let blind_spots = observation.effects.blind_spots.iter();
            self.warnings
                .extend(blind_spots.map(|why| format!("not all could be observed: {why}")));
            for record in observation.into_records() {
                if let Err(error) = self.recorder.keep(record) {
                    self.warnings.insert(format!("a record was lost: {error}"));
                    self.has_lost_record = true;
                    // The records that follow would say that nothing is missing.
                    break;
                }
            }
        }
        // What stays in the spool goes with the next delivery.
        let _ = self.recorder.deliver();
    }
}
