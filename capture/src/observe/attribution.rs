//! Giving each effect to an action: the observed command, or one of the tool calls of an agent in it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    mem::take,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use deedbook_observe::{Change, Event, Occurrence, Pid, Program};

use super::{
    announcement::{Announcement, Call, Ids},
    effects::Effects,
    matching,
    records::{Account, Observation},
    state_files::StateFiles,
};

/// A sandbox's helpers end a moment after its command, and are not left behind for that.
const GRACE: Duration = Duration::from_secs(1);
/// Effects are recorded at least this often, so that a long command can be followed.
const RECORDING_INTERVAL: Duration = Duration::from_secs(30);
/// They are also recorded once there are this many, which bounds the memory.
const UNRECORDED_MAX: usize = 200_000;
const LEFT_BEHIND: &str = "it left a process running";
/// The classes of the calls that may change any file without a command.
const OPEN_ENDED_CLASSES: [&str; 2] = ["mcp", "tool"];

/// Whose effects a process's are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// The observed command's.
    Command,
    /// An agent's, or those of a helper that it started.
    Agent,
    /// The agent started it by a command line that is no call's.
    Shell,
    /// Those of the call with this number.
    Call(u64),
    /// It has outlived its call, or runs what is typed into it.
    Nobody,
}

#[derive(Clone, Copy)]
struct Process {
    owner: Owner,
    /// It is this very program, as a hook is.
    is_deedbook: bool,
    /// It is git at a checkout, or git that was started for one.
    is_checkout: bool,
}

struct OpenCall {
    call: Call,
    effects: Effects,
    /// The living processes that the agent started for it.
    roots: BTreeSet<Pid>,
    /// When the last of those ended, until that has been recorded.
    roots_ended: Option<Instant>,
    was_matched: bool,
    /// Its host has said so. A command in the background may still run.
    has_ended: bool,
}

pub(super) struct Attribution {
    ids: Ids,
    state_files: StateFiles,
    own_binary: PathBuf,
    processes: HashMap<Pid, Process>,
    calls: BTreeMap<u64, OpenCall>,
    calls_begun: u64,
    of_command: Effects,
    unrecorded: Effects,
    last_recorded: Instant,
    is_command_closed: bool,
    due: Vec<Observation>,
}

impl Attribution {
    pub fn new(ids: Ids, state_files: StateFiles, own_binary: PathBuf) -> Self {
        Self {
            ids,
            state_files,
            own_binary,
            processes: HashMap::new(),
            calls: BTreeMap::new(),
            calls_begun: 0,
            of_command: Effects::default(),
            unrecorded: Effects::default(),
            last_recorded: Instant::now(),
            is_command_closed: false,
            due: Vec::new(),
        }
    }

    pub fn add(&mut self, Event { pid, occurrence }: Event) {
        let root = Process { owner: Owner::Command, is_deedbook: false, is_checkout: false };
        let process = self.processes.get(&pid).copied().unwrap_or(root);
        match occurrence {
            Occurrence::Started { parent } => {
                self.processes.insert(pid, self.processes.get(&parent).copied().unwrap_or(root));
            }
            Occurrence::Ended => self.on_end(pid, process),
            Occurrence::Announced(message) => {
                if process.is_deedbook
                    && let Ok(announcement) = serde_json::from_slice(&message)
                {
                    self.on_announcement(process, announcement);
                }
            }
            Occurrence::Ran(ref program) => {
                let owner = self.owner_after(pid, process.owner, program);
                let is_deedbook = program.binary == self.own_binary;
                let is_git = program.binary.ends_with("git");
                let is_checkout = matching::is_checkout(program) || (process.is_checkout && is_git);
                self.processes.insert(pid, Process { owner, is_deedbook, is_checkout });
                self.give(owner, occurrence);
            }
            _ if process.is_deedbook && self.is_recording(process, &occurrence) => {}
            // The files only move into the repository.
            Occurrence::Changed(Change::Deleted, path) if process.is_checkout => {
                self.give(process.owner, Occurrence::Changed(Change::MovedAway, path));
            }
            _ => self.give(process.owner, occurrence),
        }
    }

    /// Takes the observations that are due.
    pub fn take_due(&mut self) -> Vec<Observation> {
        let is_overdue = |call: &OpenCall| call.roots_ended.is_some_and(|it| it.elapsed() > GRACE);
        for number in self.numbers_of(is_overdue) {
            self.close(number);
        }
        let of_calls = self.calls.values().map(|call| call.effects.count()).sum::<usize>();
        let count = self.of_command.count() + self.unrecorded.count() + of_calls;
        if count > UNRECORDED_MAX || self.last_recorded.elapsed() > RECORDING_INTERVAL {
            self.record_all();
        }
        take(&mut self.due)
    }

    /// Takes all that there is, as the command's own process has ended, or the last one has.
    pub fn take_all(&mut self) -> Vec<Observation> {
        for number in self.numbers_of(|call| call.roots_ended.is_some()) {
            self.close(number);
        }
        if !self.has_running_processes() && !self.is_command_closed {
            self.is_command_closed = true;
            let effects = take(&mut self.of_command);
            self.due.push(Observation { ids: self.ids.clone(), effects, account: Account::Final });
        }
        self.record_all();
        take(&mut self.due)
    }

    pub fn has_running_processes(&self) -> bool {
        self.processes.values().any(|process| !process.is_deedbook)
    }

    fn record_all(&mut self) {
        let mut record = |ids: &Ids, effects: &mut Effects, account| {
            if !effects.is_empty() {
                self.due.push(Observation { ids: ids.clone(), effects: take(effects), account });
            }
        };
        record(&self.ids, &mut self.of_command, Account::Partial);
        record(&self.ids, &mut self.unrecorded, Account::Unrecorded);
        for open in self.calls.values_mut() {
            record(&open.call.ids, &mut open.effects, Account::Partial);
        }
        self.last_recorded = Instant::now();
    }

    fn numbers_of(&self, is_wanted: impl Fn(&OpenCall) -> bool) -> Vec<u64> {
        self.calls.iter().filter(|(_, call)| is_wanted(call)).map(|(number, _)| *number).collect()
    }

    /// Whether it is only part of a hook's way to the ledger.
    fn is_recording(&self, process: Process, occurrence: &Occurrence) -> bool {
        match occurrence {
            Occurrence::Changed(_, path) => self.state_files.is_deedbooks(path),
            _ => matches!(process.owner, Owner::Agent | Owner::Shell),
        }
    }

    /// Says whose a process is once it runs `program`.
    fn owner_after(&mut self, pid: Pid, before: Owner, program: &Program) -> Owner {
        match before {
            Owner::Command if matching::is_agent(program) => return Owner::Agent,
            Owner::Agent | Owner::Shell => {}
            _ => return before,
        }
        let candidates = self.calls.iter_mut().filter(|(_, open)| !open.has_ended);
        let ranked = candidates.filter_map(|(number, open)| {
            let command = &open.call.command;
            let likeness = matching::likeness(command, &program.argv)?;
            Some(((likeness, command.len(), !open.was_matched, Reverse(*number)), open))
        });
        match ranked.max_by_key(|(rank, _)| *rank) {
            Some((_, open)) if matching::is_interactive(&open.call.command) => {
                open.was_matched = true;
                Owner::Nobody
            }
            Some(((.., Reverse(number)), open)) => {
                open.was_matched = true;
                open.roots.insert(pid);
                open.roots_ended = None;
                Owner::Call(number)
            }
            None if matching::is_shell_command(program) => Owner::Shell,
            None => before,
        }
    }

    fn give(&mut self, owner: Owner, occurrence: Occurrence) {
        let number = match (owner, &occurrence) {
            (Owner::Call(number), _) => Some(number),
            (Owner::Agent | Owner::Shell, Occurrence::Changed(_, path)) => {
                self.call_for(owner, path)
            }
            _ => None,
        };
        let is_unrecorded = match (owner, &occurrence) {
            (Owner::Command, _) | (Owner::Agent, Occurrence::Connected(_)) => false,
            (_, Occurrence::Changed(_, path)) => !self.state_files.is_agents(path),
            (_, Occurrence::Connected(address)) => address.starts_with("tcp:"),
            _ => false,
        };
        match number.and_then(|number| self.calls.get_mut(&number)) {
            Some(open)
                if is_unrecorded && matches!(owner, Owner::Call(_)) && open.roots.is_empty() =>
            {
                open.effects.blind_spots.insert(LEFT_BEHIND.to_owned());
                self.unrecorded.add(occurrence);
            }
            Some(open) => open.effects.add(occurrence),
            None if is_unrecorded => self.unrecorded.add(occurrence),
            None => self.of_command.add(occurrence),
        }
    }

    /// Finds the call for which the agent itself, or a helper of its, changed a file.
    fn call_for(&self, owner: Owner, path: &Path) -> Option<u64> {
        // A tool writes a temporary file beside its target, and makes the folders above.
        let is_meant = |named: &PathBuf| {
            let name = named.file_name().unwrap_or_default().to_string_lossy();
            let is_beside = path.parent() == named.parent()
                && path.file_name().is_some_and(|own| own.to_string_lossy().contains(&*name));
            named.starts_with(path) || is_beside
        };
        let latest_first = || self.calls.iter().rev().filter(|(_, open)| !open.has_ended);
        let is_file_tool = |open: &OpenCall| open.call.command.is_empty();
        let naming =
            latest_first().find(|(_, it)| is_file_tool(it) && it.call.files.iter().any(is_meant));
        if naming.is_some() || self.state_files.is_agents(path) {
            return naming.map(|(number, _)| *number);
        }
        let may_have_done_it = |open: &OpenCall| match owner {
            // A host may keep one shell, and hand it each command.
            Owner::Shell => !is_file_tool(open) && !open.was_matched,
            _ => OPEN_ENDED_CLASSES.contains(&open.call.ids.class.as_str()),
        };
        latest_first().find(|(_, open)| may_have_done_it(open)).map(|(number, _)| *number)
    }

    fn on_end(&mut self, pid: Pid, process: Process) {
        self.processes.remove(&pid);
        let Owner::Call(number) = process.owner else { return };
        let Some(open) = self.calls.get_mut(&number) else { return };
        if open.roots.remove(&pid) && open.roots.is_empty() {
            open.roots_ended = Some(Instant::now());
        }
        if open.roots.is_empty() && self.processes.values().all(|it| it.owner != process.owner) {
            self.close(number);
        }
    }

    fn on_announcement(&mut self, hook: Process, announcement: Announcement) {
        // It is an agent under a name that is not known.
        if hook.owner == Owner::Command {
            for process in self.processes.values_mut().filter(|it| it.owner == Owner::Command) {
                process.owner = Owner::Agent;
            }
        }
        let Announcement { begun, ended, is_between_turns } = announcement;
        for open in self.calls.values_mut() {
            let is_begun_again = begun.as_ref().is_some_and(|it| it.ids == open.call.ids);
            open.has_ended |= is_between_turns
                || is_begun_again
                || ended.iter().any(|ids| ids.is_same_action(&open.call.ids));
        }
        let is_over =
            |open: &OpenCall| open.has_ended && open.roots.is_empty() && open.roots_ended.is_none();
        for number in self.numbers_of(is_over) {
            self.close(number);
        }
        if let Some(call) = begun {
            self.calls_begun += 1;
            let open = OpenCall {
                call,
                effects: Effects::default(),
                roots: BTreeSet::new(),
                roots_ended: None,
                was_matched: false,
                has_ended: false,
            };
            self.calls.insert(self.calls_begun, open);
        }
    }

    /// Records a call that runs no longer. It stays known until it ends, as a host may try it again.
    fn close(&mut self, number: u64) {
        let Some(open) = self.calls.get_mut(&number) else { return };
        let mut effects = take(&mut open.effects);
        for process in self.processes.values_mut().filter(|it| it.owner == Owner::Call(number)) {
            process.owner = Owner::Nobody;
            effects.blind_spots.insert(LEFT_BEHIND.to_owned());
        }
        let has_run = open.roots_ended.take().is_some();
        if has_run || !effects.is_empty() {
            let account = if has_run { Account::Final } else { Account::Partial };
            self.due.push(Observation { ids: open.call.ids.clone(), effects, account });
        }
        if open.has_ended {
            self.calls.remove(&number);
        }
    }
}
