//! The loop that answers each stop of each task, and reports what came of its calls.

use std::{
    collections::HashMap,
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use libc::c_int;
use walkdir::WalkDir;

use super::{
    attempt::{Attempt, Stopped, blind_spot_of},
    calls::{self, WRITING},
    kernel::{self, Resume},
    opened::{OpenFiles, Stamp},
    sockets::{self, Address, Listeners},
    task::{Place, Task},
};
use crate::event::{BlindSpot, Change, Event, Occurrence, Pid};

/// With `PTRACE_O_TRACESYSGOOD`, the signal of a stop at a call's return.
const RETURN_SIGNAL: c_int = libc::SIGTRAP | 0x80;
const STOP_SIGNALS: [c_int; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const GO_ON: Resume = Resume::Delivering(0);

struct Thread {
    process: Pid,
    /// What its call will have done, if that succeeds.
    attempt: Option<Attempt>,
}

pub(super) struct Tracer<Report> {
    root: Pid,
    threads: HashMap<Pid, Thread>,
    open_files: OpenFiles,
    listeners: Listeners,
    report: Report,
}

impl<Report: FnMut(Event)> Tracer<Report> {
    pub fn new(root: Pid, report: Report) -> Self {
        Self {
            root,
            threads: HashMap::new(),
            open_files: OpenFiles::default(),
            listeners: Listeners::default(),
            report,
        }
    }

    pub fn run(mut self) -> io::Result<()> {
        self.meet(self.root);
        while let Some((task, status)) = kernel::wait()? {
            if libc::WIFSTOPPED(status) {
                let how = self.on_stop(Task(task), libc::WSTOPSIG(status), status >> 16);
                kernel::resume(task, how);
            } else {
                self.on_end(task);
            }
        }
        Ok(())
    }

    fn tell(&mut self, pid: Pid, occurrence: Occurrence) {
        (self.report)(Event { pid, occurrence });
    }

    fn tell_change(&mut self, process: Pid, change: Change, path: PathBuf) {
        self.open_files.forget(&path);
        self.tell(process, Occurrence::Changed(change, path));
    }

    fn tell_written(&mut self, top: &Path) {
        for (process, path) in self.open_files.take_written(top) {
            self.tell_change(process, Change::Updated, path);
        }
    }

    /// Returns a task's process. A new task may stop before its parent's fork is reported, or after.
    fn meet(&mut self, task: Pid) -> Option<Pid> {
        if let Some(known) = self.threads.get(&task) {
            return Some(known.process);
        }
        let lineage = Task(task).lineage()?;
        self.threads.insert(task, Thread { process: lineage.process, attempt: None });
        if lineage.process == task {
            self.open_files.inherit(lineage.parent, task);
            self.tell(task, Occurrence::Started { parent: lineage.parent });
        }
        Some(lineage.process)
    }

    fn on_stop(&mut self, task: Task, signal: c_int, event: c_int) -> Resume {
        let process = self.meet(task.0).unwrap_or(self.root);
        match event {
            libc::PTRACE_EVENT_SECCOMP => return self.on_call(task, process),
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                if let Ok(child) = kernel::other_task(task.0) {
                    self.meet(child);
                }
            }
            libc::PTRACE_EVENT_EXEC => self.on_exec(task),
            libc::PTRACE_EVENT_STOP if STOP_SIGNALS.contains(&signal) => {
                return Resume::WhenContinued;
            }
            0 if signal == RETURN_SIGNAL => self.on_return(task, process),
            0 => return Resume::Delivering(signal),
            _ => {}
        }
        GO_ON
    }

    fn on_end(&mut self, task: Pid) {
        let Some(Thread { process, attempt }) = self.threads.remove(&task) else { return };
        let may_have_changed = match attempt {
            Some(Attempt::Change(..) | Attempt::Rename { .. } | Attempt::Hide(_)) => true,
            Some(Attempt::Open { flags, .. }) => flags & (libc::O_CREAT | libc::O_TRUNC) != 0,
            _ => false,
        };
        if may_have_changed {
            self.tell(process, Occurrence::Hid(BlindSpot::InterruptedCall));
        }
        // The kernel reports a process's first thread last.
        if task == process {
            if process == self.root {
                self.tell_written(Path::new("/"));
            }
            for path in self.open_files.release(process) {
                self.tell_change(process, Change::Updated, path);
            }
            self.tell(process, Occurrence::Ended);
        }
    }

    fn on_exec(&mut self, task: Task) {
        // A thread that runs a program takes over the id of its process.
        if let Ok(former) = kernel::other_task(task.0)
            && former != task.0
        {
            self.threads.remove(&former);
        }
        let Ok(program) = task.program() else {
            return self.tell(task.0, Occurrence::Hid(BlindSpot::Uninspectable));
        };
        let privileged = task.lacks_privileges().then(|| program.binary.clone());
        self.tell(task.0, Occurrence::Ran(program));
        if let Some(binary) = privileged {
            self.tell(task.0, Occurrence::Hid(BlindSpot::Privileged(binary)));
        }
    }

    fn on_call(&mut self, task: Task, process: Pid) -> Resume {
        // It fails only for a task that has been killed, whose call will not run.
        let Ok(info) = kernel::call_info(task.0) else { return GO_ON };
        let number = info.number_or_result;
        let is_x32 =
            (i64::from(calls::FOREIGN_NUMBERS_START)..i64::from(i32::MAX)).contains(&number);
        if info.architecture != calls::ARCHITECTURE || is_x32 {
            self.tell(process, Occurrence::Hid(BlindSpot::ForeignCalls));
            return GO_ON;
        }
        let call = calls::all().find(|(known, _)| *known == number);
        let stopped = Stopped { task, arguments: info.arguments };
        let attempt = match call.and_then(|(_, call)| stopped.attempt(call)) {
            None => return GO_ON,
            Some(Attempt::Announce(message)) => {
                self.tell_written(Path::new("/"));
                self.tell(process, Occurrence::Announced(message));
                return GO_ON;
            }
            Some(Attempt::Debug) => {
                self.tell(process, Occurrence::Hid(BlindSpot::Debugger));
                return GO_ON;
            }
            Some(attempt) => attempt,
        };
        // Afterwards its name would no longer show whether it was written.
        if let Attempt::Change(Change::Deleted, path) | Attempt::Rename { from: path, .. } =
            &attempt
        {
            self.tell_written(path);
        }
        self.threads.insert(task.0, Thread { process, attempt: Some(attempt) });
        Resume::UntilReturn
    }

    fn on_return(&mut self, task: Task, process: Pid) {
        // If the task has been killed, its attempt stays, and is reported as interrupted.
        let Ok(info) = kernel::call_info(task.0) else { return };
        let attempt = self.threads.get_mut(&task.0).and_then(|thread| thread.attempt.take());
        let result = info.number_or_result;
        match attempt {
            Some(Attempt::Reach { descriptor, addresses }) => {
                let is_under_way = result == -i64::from(libc::EINPROGRESS);
                if result >= 0 || (is_under_way && !sockets::has_failed(process, descriptor)) {
                    for address in addresses {
                        self.on_reached(process, address.uri(task, descriptor), &address);
                    }
                }
            }
            _ if result < 0 => {}
            Some(Attempt::Open { flags, before }) => {
                if let Err(error) = self.on_opened(task, process, result as i32, flags, before) {
                    self.tell(process, Occurrence::Hid(blind_spot_of(&error)));
                }
            }
            Some(Attempt::Change(change, path)) => self.tell_change(process, change, path),
            Some(Attempt::Rename { from, to, exchanges: true, .. }) => {
                self.on_exchanged(process, &from, &to);
            }
            Some(Attempt::Rename { from, to, replaces, .. }) => {
                self.on_renamed(process, &from, &to, replaces);
            }
            Some(Attempt::Bind(address)) => {
                if let Address::File(path) = &address {
                    self.tell_change(process, Change::Created, path.clone());
                }
                self.listeners.add_bound(address);
            }
            Some(Attempt::Listen { descriptor }) => {
                self.listeners.add_listening(process, descriptor)
            }
            Some(Attempt::Hide(blind_spot)) => self.tell(process, Occurrence::Hid(blind_spot)),
            Some(Attempt::Announce(_) | Attempt::Debug) | None => {}
        }
    }

    fn on_reached(&mut self, process: Pid, uri: String, address: &Address) {
        if self.listeners.is_daemon(address) && !uri.starts_with("udp:") {
            self.tell(process, Occurrence::Hid(BlindSpot::Daemon(uri.clone())));
        }
        self.tell(process, Occurrence::Connected(uri));
    }

    /// `before` is the file as it was, if it was there and may be written.
    fn on_opened(
        &mut self,
        task: Task,
        process: Pid,
        descriptor: i32,
        flags: i32,
        before: Option<Stamp>,
    ) -> io::Result<()> {
        let link = task.descriptor(descriptor);
        let kind = link.metadata()?.file_type();
        if flags & libc::O_PATH != 0 || !(kind.is_file() || kind.is_block_device()) {
            return Ok(());
        }
        let Place::At(path) = task.locate_open(&link)? else { return Ok(()) };
        let is_kernel_setting = path.starts_with("/proc/sys") || path.starts_with("/sys");
        if path.starts_with("/proc") && !is_kernel_setting {
            if flags & WRITING != 0 && path.ends_with("mem") {
                self.tell(process, Occurrence::Hid(BlindSpot::Debugger));
            }
            return Ok(());
        }
        if flags & libc::O_ACCMODE != libc::O_WRONLY && flags & libc::O_TRUNC == 0 {
            self.tell(process, Occurrence::Read(path.clone()));
        }
        // Writing to a device or to a setting of the kernel moves no time.
        let has_times = kind.is_file() && !is_kernel_setting;
        match before {
            _ if flags & WRITING == 0 => {}
            None if flags & libc::O_CREAT != 0 => self.tell_change(process, Change::Created, path),
            Some(stamp) if flags & libc::O_TRUNC == 0 && has_times && !stamp.is_too_recent() => {
                self.open_files.add(process, path, stamp);
            }
            _ => self.tell_change(process, Change::Updated, path),
        }
        Ok(())
    }

    fn on_renamed(&mut self, process: Pid, from: &Path, to: &Path, replaces: bool) {
        // To rename a file to another name of itself does nothing.
        if replaces && from.symlink_metadata().is_ok() {
            return self.tell_change(process, Change::Updated, to.to_owned());
        }
        self.tell_change(process, Change::MovedAway, from.to_owned());
        let arrival = if replaces { Change::Updated } else { Change::MovedHere };
        self.tell_change(process, arrival, to.to_owned());
        for inner in names_within(to) {
            self.tell_change(process, Change::MovedAway, from.join(&inner));
            self.tell_change(process, Change::MovedHere, to.join(&inner));
        }
    }

    fn on_exchanged(&mut self, process: Pid, one: &Path, other: &Path) {
        let moves = [(one, other, names_within(other)), (other, one, names_within(one))];
        for (from, _, names) in &moves {
            self.tell_change(process, Change::Updated, from.to_path_buf());
            for inner in names {
                self.tell_change(process, Change::MovedAway, from.join(inner));
            }
        }
        for (_, to, names) in &moves {
            for inner in names {
                self.tell_change(process, Change::MovedHere, to.join(inner));
            }
        }
    }
}

/// Lists all that is below a path, relative to it.
fn names_within(top: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(top).min_depth(1).follow_root_links(false).into_iter().flatten();
    entries.filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned())).collect()
}
