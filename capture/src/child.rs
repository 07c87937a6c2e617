//! Running a program as if nothing stood between it and its caller, while keeping its output.

use std::{
    cell::{Cell, RefCell},
    ffi::c_int,
    io::{self, IsTerminal, PipeReader, Read},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use deedbook_sdk::excerpt::Excerpt;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, retry_on_intr},
    process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid},
    stdio,
};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

use crate::terminal::{self, Pseudo, RawInput};

const STOPPING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// After a child ends, what it started may still hold its output open. It is read only so far.
const LATE_WAIT: Duration = Duration::from_millis(200);
const LATE_BYTES: usize = 2 << 20;

/// Runs children, and catches signals so that none ends this process between a command and its record.
pub struct Supervisor {
    signals: RefCell<SignalsInfo<WithRawSiginfo>>,
    is_stopped: Cell<bool>,
    was_interrupted: Cell<bool>,
}

pub struct Ended {
    pub status: ExitStatus,
    /// Standard output, then standard error unless both went to one place. None, if they were not kept.
    pub outputs: Vec<Excerpt>,
}

/// The exit status as a shell gives it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// Whether a signal is ignored, as under `nohup`. Catching it here would undo that for the child.
#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        let passed = STOPPING.into_iter().chain([SIGUSR1, SIGUSR2]).filter(|one| !is_ignored(*one));
        let signals = SignalsInfo::new(passed.chain([SIGCHLD, SIGWINCH]))?;
        Ok(Self {
            signals: RefCell::new(signals),
            is_stopped: Cell::new(false),
            was_interrupted: Cell::new(false),
        })
    }

    /// Whether a signal has asked this process to stop.
    pub fn is_stopped(&self) -> bool {
        for signal in self.signals.borrow_mut().pending() {
            if STOPPING.contains(&signal.si_signo) {
                self.is_stopped.set(true);
            }
        }
        self.is_stopped.get()
    }

    /// Whether Ctrl-C was typed, so that the shell which waits for this process has seen it too.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted.get()
    }

    /// Passes signals on until the child ends. Only this thread reaps it, so its id stays its own.
    pub fn wait(&self, child: &mut Child, on_resize: impl Fn()) -> io::Result<ExitStatus> {
        self.wait_watching(child, on_resize, |_| {})
    }

    /// As [`Self::wait`], and calls `on_change` whenever the child may have stopped.
    fn wait_watching(
        &self,
        child: &mut Child,
        on_resize: impl Fn(),
        on_change: impl Fn(Pid),
    ) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            for info in self.signals.borrow_mut().wait() {
                let signal = info.si_signo;
                if STOPPING.contains(&signal) {
                    self.is_stopped.set(true);
                }
                match signal {
                    SIGCHLD => on_change(Pid::from_child(child)),
                    SIGWINCH => on_resize(),
                    // The terminal sent it to the whole group, so the child has it already.
                    SIGINT if info.si_code > 0 => self.was_interrupted.set(true),
                    SIGQUIT if info.si_code > 0 => {}
                    _ => {
                        if let Some(signal) = Signal::from_named_raw(signal) {
                            let _ = kill_process(Pid::from_child(child), signal);
                        }
                    }
                }
            }
        }
    }

    /// Runs the command that was asked for, on this process's own input, outputs and terminal.
    pub fn run(&self, mut command: Command) -> io::Result<Ended> {
        let is_interactive = terminal::is_interactive();
        let is_one_place = is_same_file(stdio::stdout(), stdio::stderr());
        let mut outputs = vec![stdio::stdout()];
        if !is_one_place {
            outputs.push(stdio::stderr());
        }
        let mut taps = Vec::new();
        let mut ends = Vec::new();
        let mut pseudos = Vec::new();
        for real in outputs {
            let (tap, end) = if real.is_terminal() {
                let (pseudo, end) = Pseudo::like(real, is_interactive && taps.is_empty())?;
                let tap = pseudo.master.try_clone()?;
                pseudos.push(pseudo);
                (tap, end)
            } else {
                io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
            };
            taps.push((tap, real));
            ends.push(end);
        }
        command.stdout(ends[0].try_clone()?).stderr(ends[ends.len() - 1].try_clone()?);
        if !is_interactive {
            drop(ends);
            return self.relay(command, taps, &pseudos, None);
        }
        terminal::control_from_input(command.stdin(ends[0].try_clone()?));
        drop(ends);
        let _raw = RawInput::start()?;
        self.relay(command, taps, &pseudos, pseudos.first())
    }

    /// As [`Self::run`], but at a terminal the command gets that very terminal, so that job control,
    /// typing ahead and background jobs are as ever. Its output is then not kept.
    pub fn run_on_real_terminal(&self, mut command: Command) -> io::Result<Ended> {
        if !terminal::is_interactive() {
            return self.run(command);
        }
        let status = self.wait_watching(&mut command.spawn()?, || {}, stop_with)?;
        Ok(Ended { status, outputs: Vec::new() })
    }

    /// Runs a check, a probe or a rollback. It gets no input, and prints to standard error, as
    /// standard input and output are the command's.
    pub fn run_script(&self, script: &str) -> io::Result<Ended> {
        let (tap, end) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stdin(Stdio::null()).stdout(end.try_clone()?).stderr(end);
        self.relay(command, vec![(tap.into(), stdio::stderr())], &[], None)
    }

    /// Runs a child, copies each tap to its real output, and passes typed keys to `keyboard`.
    fn relay(
        &self,
        mut command: Command,
        taps: Vec<(OwnedFd, BorrowedFd<'static>)>,
        pseudos: &[Pseudo],
        keyboard: Option<&Pseudo>,
    ) -> io::Result<Ended> {
        let (ended, ending) = io::pipe()?;
        let mut child = command.spawn()?;
        // It holds the child's ends open.
        drop(command);
        thread::scope(|scope| {
            let ended = &ended;
            let pumps: Vec<_> = (taps.into_iter())
                .map(|(tap, real)| scope.spawn(move || pump(Tap::new(tap, ended), real)))
                .collect();
            if let Some(pseudo) = keyboard {
                scope.spawn(move || pass_keys(pseudo.master.as_fd(), ended));
            }
            let status = self.wait(&mut child, || pseudos.iter().for_each(Pseudo::follow_size));
            drop(ending);
            let outputs = pumps.into_iter().map(|pump| pump.join().unwrap_or_default()).collect();
            Ok(Ended { status: status?, outputs })
        })
    }
}

/// If a child has stopped, stops this process too, as that is what the shell waits for.
fn stop_with(child: Pid) {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
    if waitid(WaitId::Pid(child), options).is_ok_and(|stopped| stopped.is_some()) {
        let _ =
            kill_process(getpid(), Signal::TSTP).and_then(|()| kill_process(child, Signal::CONT));
    }
}

fn is_same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
    identity(one).is_some_and(|file| Some(file) == identity(other))
}

/// Waits until `fd` is ready, and says false if the child has ended.
fn is_ready(fd: BorrowedFd, flags: PollFlags, ended: &PipeReader) -> io::Result<bool> {
    let mut both = [PollFd::new(&fd, flags), PollFd::new(ended, PollFlags::IN)];
    retry_on_intr(|| poll(&mut both, None))?;
    Ok(both[1].revents().is_empty())
}

/// A child's output. It ends soon after the child does, even if something else holds it open.
pub struct Tap<'a> {
    fd: OwnedFd,
    /// Its other end is closed when the child ends.
    ended: &'a PipeReader,
    wait_left: Duration,
    bytes_left: usize,
}

impl<'a> Tap<'a> {
    pub fn new(fd: OwnedFd, ended: &'a PipeReader) -> Self {
        Self { fd, ended, wait_left: LATE_WAIT, bytes_left: LATE_BYTES }
    }
}

impl Read for Tap<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_late = !is_ready(self.fd.as_fd(), PollFlags::IN, self.ended)?;
        if is_late {
            let started = Instant::now();
            let wait = Timespec::try_from(self.wait_left).ok();
            let mut own = [PollFd::new(&self.fd, PollFlags::IN)];
            if retry_on_intr(|| poll(&mut own, wait.as_ref()))? == 0 || self.bytes_left == 0 {
                self.bytes_left = 0;
                return Ok(0);
            }
            self.wait_left = self.wait_left.saturating_sub(started.elapsed());
        }
        let read = match retry_on_intr(|| rustix::io::read(&self.fd, &mut *buffer)) {
            // A pseudo-terminal's way of ending.
            Err(Errno::IO) => 0,
            // Passing keys makes it non-blocking.
            Err(Errno::AGAIN) => return Err(io::ErrorKind::Interrupted.into()),
            other => other?,
        };
        self.bytes_left = self.bytes_left.saturating_sub(if is_late { read } else { 0 });
        Ok(read)
    }
}

/// Writes unbuffered, and waits for a descriptor that its other users made non-blocking.
pub fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match retry_on_intr(|| rustix::io::write(fd, bytes)) {
            Err(Errno::AGAIN) => {
                retry_on_intr(|| poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None))?;
            }
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

fn pump(mut tap: Tap, real: BorrowedFd) -> Excerpt {
    let mut excerpt = Excerpt::default();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let read = match tap.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => break,
            Ok(read) => read,
        };
        excerpt.add(&buffer[..read]);
        // Closing the pipe tells the child that its reader has gone. A terminal hangs up instead,
        // and until then the child must not block.
        if write_all(real, &buffer[..read]).is_err() && !tap.fd.is_terminal() {
            return excerpt;
        }
    }
    if tap.bytes_left == 0 && !tap.fd.is_terminal() {
        // What the child left running would die of a closed pipe, so `cat` takes over.
        let _ = real.try_clone_to_owned().and_then(|real| {
            Command::new("cat").stdin(tap.fd).stdout(real).stderr(Stdio::null()).spawn()
        });
    }
    excerpt
}

/// Passes typed keys to the child. It never blocks past the child's end, so that no key meant for
/// the next program is taken.
fn pass_keys(master: BorrowedFd, ended: &PipeReader) -> io::Result<()> {
    rustix::io::ioctl_fionbio(master, true)?;
    let mut buffer = [0; 4096];
    while is_ready(stdio::stdin(), PollFlags::IN, ended)? {
        let read = retry_on_intr(|| rustix::io::read(stdio::stdin(), &mut buffer))?;
        let mut keys = &buffer[..read];
        while !keys.is_empty() && is_ready(master, PollFlags::OUT, ended)? {
            match rustix::io::write(master, keys) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                written => keys = &keys[written?..],
            }
        }
        if read == 0 {
            break;
        }
    }
    Ok(())
}
