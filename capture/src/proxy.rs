//! Standing between an MCP client and its server. No byte is changed, and a tool call is on disk
//! before the server gets it.

use std::{
    io::{self, BufRead, BufReader, Read},
    os::fd::AsFd,
    process::{ChildStdin, Command, ExitStatus, Stdio},
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    thread,
    time::Duration,
};

use deedbook_proto::{
    error::{Error, Result},
    stream::Draft,
    v1::{Details, Flag, Header, Kind, Outcome, RunDetails, details::Body},
};
use foldhash::HashSet;
use parking_lot::Mutex;
use rustix::stdio;
use serde_json::json;

use super::{
    child::{Supervisor, Tap, write_all},
    enforce::{Ruled, proposal_of},
    mcp::{self, Conversation},
    recorder::{Recorder, draft},
};

/// A longer line is passed on in pieces of this size, which cannot be read as messages.
const LINE_BYTES_MAX: u64 = 256 << 20;
const HELD_CALLS_MAX: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// JSON-RPC's "internal error".
const NOT_PASSED_ON: i32 = -32603;

pub struct Proxy {
    /// Signs and spools.
    pub recorder: Recorder,
    /// Empties the spool on a thread of its own, so that no call waits for the ledger.
    pub courier: Recorder,
    /// The ids that every record has.
    pub base: Header,
    /// Whether the run is this proxy's alone, to start and to end.
    pub owns_run: bool,
    /// What runs the server, in words.
    pub server: String,
    /// How long a call may wait for an approval. `None` if the ledger need not allow each call.
    pub patience: Option<Duration>,
    pub warn: fn(&str),
}

struct Shared {
    conversation: Mutex<Conversation>,
    /// Gone once the proxy is ending.
    recorder: Mutex<Option<(Recorder, SyncSender<()>)>>,
    /// The actions whose calls wait for the ledger's word, and have not been cancelled.
    held: Mutex<HashSet<String>>,
    /// Held while a line goes to the client.
    output: Mutex<()>,
    warn: fn(&str),
}

impl Proxy {
    /// Returns the server's status. Records may still wait in the spool.
    pub fn run(self, mut command: Command) -> Result<ExitStatus> {
        let Self { recorder, courier, base, owns_run, server, patience, warn } = self;
        let (mut supervisor, (ended, ending)) = (Supervisor::new()?, io::pipe()?);
        let (tap, end) = io::pipe()?;
        let mut child = (command.stdin(Stdio::piped()).stdout(end).spawn())
            .map_err(|error| Error::of_named_path(command.get_program().as_ref(), error))?;
        drop(command);
        let (wake, woken) = mpsc::sync_channel(1);
        let shared = Arc::new(Shared {
            conversation: Mutex::new(Conversation::new(base.clone())),
            recorder: Mutex::new(Some((recorder, wake))),
            held: Mutex::default(),
            output: Mutex::new(()),
            warn,
        });
        let run_record = |outcome: Outcome| {
            let labels = [("mcp_server".to_owned(), server.clone())].into();
            let header = Header { outcome: outcome.into(), class: String::new(), ..base.clone() };
            let body = Some(Body::Run(RunDetails::default()));
            let mut record =
                draft(&header, Kind::Run, body, Details { labels, ..Details::default() });
            if outcome == Outcome::Ended {
                record.header.set(Flag::Last);
            }
            shared.keep_or_warn(owns_run.then_some(record).into_iter().collect());
        };
        run_record(Outcome::Started);
        let (for_client, for_courier, input) = (shared.clone(), shared.clone(), child.stdin.take());
        // It is never joined, as it may wait for the client for ever.
        thread::spawn(move || {
            input.map(|input| for_client.pass_requests(&Mutex::new(input), patience))
        });
        let courier = thread::spawn(move || for_courier.deliver(courier, &woken));
        let status = thread::scope(|scope| {
            scope.spawn(|| shared.pass_answers(Tap::new(tap.into(), &ended)));
            let status = supervisor.wait(&mut child, || ());
            drop(ending);
            status
        });
        run_record(Outcome::Ended);
        shared.recorder.lock().take();
        // Ending in the middle of its commit would leave a torn tail.
        let _ = courier.join();
        Ok(status?)
    }
}

fn each_line(source: impl Read, mut pass: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut source = BufReader::with_capacity(1 << 16, source);
    loop {
        let mut line = Vec::new();
        if (&mut source).take(LINE_BYTES_MAX).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        pass(&line)?;
    }
}

impl Shared {
    /// Afterwards the courier looks at the spool.
    fn with_recorder<T>(&self, work: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
        let mut open = self.recorder.lock();
        let (recorder, wake) =
            open.as_mut().ok_or_else(|| Error::unavailable("the server has ended"))?;
        let outcome = work(recorder);
        let _ = wake.try_send(());
        outcome
    }

    fn keep(&self, drafts: Vec<Draft>) -> Result<()> {
        if drafts.is_empty() {
            return Ok(());
        }
        self.with_recorder(|recorder| {
            drafts.into_iter().try_for_each(|draft| recorder.push(draft).map(drop))?;
            recorder.keep()
        })
    }

    fn keep_or_warn(&self, drafts: Vec<Draft>) {
        if let Err(error) = self.keep(drafts) {
            (self.warn)(&format!("a record was lost: {error}"));
        }
    }

    /// A call that names its action cites that action's proposal and approvals.
    fn cite(&self, mut command: Draft) -> Draft {
        let header = &mut command.header;
        if self.conversation.lock().is_named(&header.action) {
            match self.with_recorder(|recorder| recorder.citations(header)) {
                Ok(cited) => {
                    (header.proposal, header.approvals) = (cited.proposal, cited.approvals)
                }
                Err(error) => (self.warn)(&format!("a call cites no approval: {error}")),
            }
        }
        command
    }

    /// Returns the command, if the ledger allows it. `turn` is given up if it has to wait.
    fn clear(
        &self,
        command: Draft,
        patience: Duration,
        turn: &mut Option<Sender<()>>,
    ) -> Result<Draft> {
        let action = &command.header.action;
        self.with_recorder(|recorder| {
            if recorder.citations(&command.header)?.proposal.is_empty() {
                recorder.push(proposal_of(&command))?;
            }
            // The ledger judges by what it has, earlier calls included.
            recorder.keep().and_then(|()| recorder.deliver().1.map_or(Ok(()), Err))
        })?;
        let has_room = self.held.lock().len() < HELD_CALLS_MAX;
        self.held.lock().insert(action.clone());
        let ask = || self.with_recorder(|recorder| recorder.authorize(command.clone()));
        let ruled =
            Ruled::within(if has_room { patience } else { Duration::ZERO }, ask, |notice| {
                notice.iter().for_each(|notice| (self.warn)(notice));
                drop(turn.take());
                self.held.lock().contains(action)
            });
        if !self.held.lock().remove(action) {
            return Err(Error::invalid("the client withdrew it"));
        }
        ruled?.into_command(|refusal| self.keep_or_warn(vec![refusal]))
    }

    fn tell_client(&self, line: &[u8]) -> io::Result<()> {
        let _whole_line = self.output.lock();
        write_all(stdio::stdout(), line)
    }

    /// Passes the line on once its commands are kept, or else answers it with an error.
    fn pass(
        &self,
        line: &[u8],
        commands: Result<Vec<Draft>>,
        server: &Mutex<ChildStdin>,
    ) -> io::Result<()> {
        let Err(error) = commands.and_then(|commands| self.keep(commands)) else {
            return write_all(server.lock().as_fd(), line);
        };
        let next_step = error.next_step().map(|step| format!("; {step}")).unwrap_or_default();
        let message = format!("Deedbook did not pass the call on: {error}{next_step}");
        (self.warn)(&message);
        mcp::request_ids(line).into_iter().try_for_each(|id| {
            let error = json!({"code": NOT_PASSED_ON, "message": message});
            let answer = json!({"jsonrpc": "2.0", "id": id, "error": error});
            self.tell_client(format!("{answer}\n").as_bytes())
        })
    }

    fn pass_requests(
        &self,
        server: &Mutex<ChildStdin>,
        patience: Option<Duration>,
    ) -> io::Result<()> {
        thread::scope(|scope| {
            let outcome = each_line(io::stdin(), |line| {
                let drafts = self.conversation.lock().hear_client(line);
                let (commands, cancelled): (Vec<_>, Vec<_>) =
                    drafts.into_iter().partition(|draft| draft.header.kind() == Kind::Command);
                cancelled.iter().for_each(|it| _ = self.held.lock().remove(&it.header.action));
                self.keep_or_warn(cancelled);
                if patience.is_some() && mcp::is_unreadable(line) {
                    return self.pass(line, Err(Error::invalid("it is not JSON")), server);
                }
                let Some(patience) = patience.filter(|_| !commands.is_empty()) else {
                    return self.pass(
                        line,
                        Ok(commands.into_iter().map(|it| self.cite(it)).collect()),
                        server,
                    );
                };
                // Later lines overtake only a call that waits for an approval.
                let ((turn, turn_ends), line) = (mpsc::channel(), line.to_vec());
                scope.spawn(move || {
                    let mut turn = Some(turn);
                    let cleared =
                        commands.into_iter().map(|it| self.clear(it, patience, &mut turn));
                    self.pass(&line, cleared.collect(), server)
                });
                let _ = turn_ends.recv();
                Ok(())
            });
            self.held.lock().clear();
            outcome
        })
    }

    fn pass_answers(&self, server: Tap) -> io::Result<()> {
        each_line(server, |line| {
            let drafts = self.conversation.lock().hear_server(line);
            self.keep_or_warn(drafts);
            self.tell_client(line)
        })
    }

    fn deliver(&self, mut courier: Recorder, woken: &Receiver<()>) {
        let mut is_held_up = false;
        loop {
            match woken.recv_timeout(RETRY_PAUSE) {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if !is_held_up => continue,
                _ => {}
            }
            let (warnings, cause) = courier.deliver();
            warnings.iter().for_each(|warning| (self.warn)(warning));
            if let Some(cause) = cause.as_ref().filter(|_| !is_held_up) {
                (self.warn)(&format!("records wait in the spool: {cause}"));
            }
            is_held_up = cause.is_some();
            self.recorder.lock().iter_mut().for_each(|(recorder, _)| recorder.learn_from(&courier));
        }
    }
}
