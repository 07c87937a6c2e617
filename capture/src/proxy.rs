//! Standing between an MCP client and its server. No byte is changed, and a tool call is on disk
//! before the server gets it.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, Read},
    os::fd::AsFd,
    path::Path,
    process::{ChildStdin, Command, Stdio},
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
    v1::{Details, Enrolment, Flag, Header, Kind, Outcome, RunDetails, details::Body},
};
use deedbook_query::{governance::Key, marks};
use deedbook_sdk::{
    Recorder, Refusal, Wait,
    drafts::{Binding, draft, proposal_of, step_of},
    excerpt::short,
    keys::Identity,
    redact::Redactor,
};
use foldhash::HashSet;
use parking_lot::Mutex;
use prost::Message;
use rustix::stdio;
use serde_json::json;

use crate::{
    actor::{Actor, check_ids, check_may_write, stated},
    child::{Supervisor, Tap, exit_code, write_all},
    deliver::Target,
    import::{Memory, Tools},
    machine_name,
    mcp::{self, Conversation, HostCalls, Request, ToolCall},
    origin::{self, Origin},
};

/// A longer line is passed on in pieces of this size, which cannot be read as messages.
const LINE_BYTES_MAX: u64 = 256 << 20;
const HELD_CALLS_MAX: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const ENROLMENT_TIMEOUT: Duration = Duration::from_secs(2);
/// JSON-RPC's "internal error".
const NOT_PASSED_ON: i32 = -32603;

/// An MCP server to run over this process's standard input and output.
pub struct Proxy<'a> {
    /// Where the records go.
    pub target: &'a Target,
    /// The key that signs them.
    pub key: Identity,
    /// Who makes the calls, and where.
    pub actor: Actor,
    /// The server and its arguments.
    pub argv: &'a [OsString],
    /// If the policy is enforced, how long a call may wait for an approval.
    pub approval_timeout: Option<Duration>,
    /// Tells the user of something amiss.
    pub warn: fn(&str),
    /// Says how a call that was refused can be approved.
    pub how_to_approve: fn(&Refusal) -> String,
}

struct Shared {
    conversation: Mutex<Conversation>,
    /// The server's command line.
    server: String,
    /// The ids of the proxy's own actions.
    base: Header,
    /// By agent and run, those that need no record of their origin, or no further one.
    known_runs: Mutex<HashSet<(String, String)>>,
    recorder: Recorder,
    target: Target,
    /// Wakes the thread that delivers. It is gone once the proxy is ending.
    wake: Mutex<Option<SyncSender<()>>>,
    /// The actions whose calls wait for the ledger's word, and have not been cancelled.
    held: Mutex<HashSet<String>>,
    /// Held while a line goes to the client.
    output: Mutex<()>,
    warn: fn(&str),
    how_to_approve: fn(&Refusal) -> String,
}

impl Proxy<'_> {
    /// Runs the server to its end, and returns its exit status. Records may still wait in the spool.
    pub fn run(self) -> Result<u8> {
        let Some((program, arguments)) = self.argv.split_first() else {
            return Err(Error::invalid("there is no server to run"));
        };
        let recorder = self.target.recorder(self.key.clone())?;
        // With a recorder of its own, a delivery that waits for the ledger holds up no call.
        let sender = self.target.recorder(self.key.clone())?;
        Tools::of_process()?;
        let mut memory = Memory::beside(self.target.reserve.as_deref());
        let key = enrolled_key(&recorder)?;
        let is_reachable = key.is_some();
        let key = latest_enrolment(key, &self.key, &mut memory);
        let (base, owns_run) = self.checked_ids(key.as_ref())?;
        let mut known_runs = HashSet::default();
        // A stated run is left to whoever began it.
        if !owns_run && (!is_reachable || recorder.has_run(&base).unwrap_or(true)) {
            known_runs.insert(run_of(&base));
        }
        let host_calls = key.map(|key| HostCalls::new(key, memory));
        let host_calls = match self.approval_timeout {
            // The caps of a stated run count only the actions that are in it.
            Some(_) if !owns_run => host_calls.map(HostCalls::never_joining),
            Some(_) => host_calls.map(HostCalls::enforcing),
            None => host_calls,
        };
        let server = self.server_in_words()?;

        let supervisor = Supervisor::new()?;
        let (ended, ending) = io::pipe()?;
        let (tap, end) = io::pipe()?;
        let spawned =
            Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(end).spawn();
        let mut child = spawned.map_err(|error| Error::of_named_path(program.as_ref(), error))?;
        let (wake, woken) = mpsc::sync_channel(1);
        let shared = Arc::new(Shared {
            conversation: Mutex::new(Conversation::new(base.clone(), host_calls)),
            server,
            base: base.clone(),
            known_runs: Mutex::new(known_runs),
            recorder,
            target: self.target.clone(),
            wake: Mutex::new(Some(wake)),
            held: Mutex::default(),
            output: Mutex::new(()),
            warn: self.warn,
            how_to_approve: self.how_to_approve,
        });
        if let Some(input) = child.stdin.take() {
            let shared = shared.clone();
            let timeout = self.approval_timeout;
            // It is never joined, as it may wait for the client for ever.
            thread::spawn(move || shared.pass_requests(&Mutex::new(input), timeout));
        }
        let status = thread::scope(|scope| {
            let shared = &*shared;
            // Joined with the scope, as ending in the middle of its commit would leave a torn tail.
            scope.spawn(move || shared.deliver_when_woken(&sender, &woken));
            let answers = scope.spawn(|| shared.pass_answers(Tap::new(tap.into(), &ended)));
            let status = supervisor.wait(&mut child, || ());
            drop(ending);
            let _ = answers.join();
            let results = shared.conversation.lock().end();
            for result in results {
                shared.keep_or_warn(result);
            }
            if owns_run && shared.known_runs.lock().contains(&run_of(&base)) {
                shared.keep_or_warn(end_of_run(&base));
            }
            shared.wake.lock().take();
            status
        });
        for warning in self.target.warnings_of(shared.recorder.deliver()) {
            (self.warn)(&warning);
        }
        Ok(exit_code(status?))
    }

    /// Returns the ids that every record has, and whether the run is this proxy's to start and end.
    fn checked_ids(&self, key: Option<&Key>) -> Result<(Header, bool)> {
        let actor = key.map_or(self.actor.clone(), |key| self.actor.limited_by(key));
        let base = actor.header("mcp-proxy", "mcp");
        check_ids(&base, Kind::Run)?;
        if let Some(key) = key {
            check_may_write(key, &base, Kind::Run)?;
        }
        Ok((base, stated(actor.run).is_none()))
    }

    fn server_in_words(&self) -> Result<String> {
        let mut words: Vec<String> =
            self.argv.iter().map(|word| word.to_string_lossy().into()).collect();
        Redactor::of_process()?.argv(&mut words);
        Ok(short(&words.join(" ")))
    }
}

/// The key as the ledger has enrolled it, if the ledger can be asked.
fn enrolled_key(recorder: &Recorder) -> Result<Option<Key>> {
    match recorder.enrolment(ENROLMENT_TIMEOUT) {
        Ok(enrolment) => Ok(Some(Key::new(enrolment)?)),
        Err(error) if error.kind().is_refusal() => Err(error),
        // A ledger that is down or busy stops nothing, as the spool waits for it.
        Err(_) => Ok(None),
    }
}

/// Notes how the ledger has enrolled a key, or during an outage returns what it last said.
fn latest_enrolment(key: Option<Key>, signer: &Identity, memory: &mut Memory) -> Option<Key> {
    let name = ["enrolment", &hex::encode(signer.id().0)];
    if let Some(key) = key {
        memory.write(&name, &hex::encode(key.enrolment().encode_to_vec()));
        return Some(key);
    }
    let noted = hex::decode(memory.read(&name)?).ok()?;
    Key::new(Enrolment::decode(&noted[..]).ok()?).ok()
}

fn run_of(ids: &Header) -> (String, String) {
    (ids.agent.clone(), ids.run.clone())
}

fn end_of_run(base: &Header) -> Draft {
    let mut header =
        Header { outcome: Outcome::Ended.into(), class: String::new(), ..base.clone() };
    header.set(Flag::Last);
    draft(&header, Kind::Run, Some(Body::Run(RunDetails::default())), Details::default())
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
    /// Syncs a record to the spool, and has it delivered.
    fn keep(&self, record: Draft) -> Result<()> {
        let wake = self.wake.lock();
        let wake = wake.as_ref().ok_or_else(|| Error::unavailable("the server has ended"))?;
        self.recorder.keep(record)?;
        let _ = wake.try_send(());
        Ok(())
    }

    fn keep_or_warn(&self, record: Draft) {
        if let Err(error) = self.keep(record) {
            (self.warn)(&format!("a record was lost: {error}"));
        }
    }

    /// Records whose a call's run is, before the first call in it, so that no run is without a call.
    fn introduce(&self, call: &ToolCall) {
        let ids = &call.command.header;
        let is_own = run_of(ids) == run_of(&self.base);
        let is_hooked = !is_own && call.of_host.as_ref().is_some_and(|action| action.is_hooked);
        if !is_hooked && self.known_runs.lock().insert(run_of(ids)) {
            // Only the host can say that its run starts, or starts again.
            let outcome = if is_own { Outcome::Started } else { Outcome::Unspecified };
            let origin = machine_name::with_that_of_hooks(Origin::default(), &self.target);
            let mut record = origin::of_run_here(ids, outcome, &origin);
            record.details.labels.insert("mcp_server".into(), self.server.clone());
            self.keep_or_warn(record);
        }
    }

    /// Moves a call that is to be enforced to the host's action, unless the ledger holds it up
    /// under the proxy's own ids. Otherwise a client could borrow the level of the agent that it names.
    fn join_host(&self, call: &mut ToolCall) {
        let Some(action) = &call.of_host else { return };
        if self.bound(call).and_then(|(it, binding)| self.recorder.preview(it, &binding)).is_ok() {
            self.conversation.lock().move_call(&mut call.command, &action.ids);
        }
    }

    /// Returns a call's command with its hidden values and the files that it names, as they are now.
    fn bound(&self, call: &ToolCall) -> Result<(Draft, Binding)> {
        let mut binding =
            Binding::of_hidden_values(&call.step)?.with_files(&call.step, Path::new("."));
        let mut command = call.command.clone();
        // The user's settings may say that an argument is a command.
        if let Some(step) = step_of(&mut command).filter(|step| !step.script.is_empty()) {
            binding = binding.with_files(step, &Path::new(".").join(&step.cwd));
        }
        self.recorder.bind(&mut command, &binding)?;
        Ok((command, binding))
    }

    /// Returns the command of a call that is not enforced. One that names its action cites that
    /// action's plan and approvals, and fails if a person has denied it.
    fn cited(&self, call: ToolCall) -> Result<Draft> {
        self.introduce(&call);
        if !call.names_action {
            return Ok(call.command);
        }
        let cited = self.recorder.citations(&call.command.header).and_then(|cited| {
            let (mut command, _) = self.bound(&call)?;
            self.recorder.check_denials(&command)?;
            command.header.proposal = cited.proposal;
            command.header.approvals = cited.approvals;
            Ok(command)
        });
        match cited {
            Err(error) if Refusal::behind(&error).is_none() => {
                (self.warn)(&format!("a call cites no approval: {error}"));
                Ok(call.command)
            }
            ruled => ruled,
        }
    }

    /// Returns a call's command if the ledger allows it, and else sees that the block is on record.
    /// `turn` is dropped if the call has to wait, which lets later lines pass it.
    fn allowed(
        &self,
        mut call: ToolCall,
        timeout: Duration,
        turn: &mut Option<Sender<()>>,
    ) -> Result<Draft> {
        self.join_host(&mut call);
        self.introduce(&call);
        let ids = &call.command.header;
        let has_room = self.held.lock().len() < HELD_CALLS_MAX;
        self.held.lock().insert(ids.action.clone());
        let wait = Wait::up_to(if has_room { timeout } else { Duration::ZERO })
            .on_start(|refusal| {
                let advice = (self.how_to_approve)(refusal);
                (self.warn)(&format!("waiting, as {refusal}: {advice}"));
                drop(turn.take());
            })
            .unless(|| !self.held.lock().contains(&ids.action));
        let outcome = self.authorize(&call, wait);
        let is_wanted = self.held.lock().remove(&ids.action);
        let outcome = match outcome {
            Ok(_) if !is_wanted => Err(Error::invalid("the client withdrew it")),
            outcome => outcome,
        };
        if let Err(error) = &outcome
            && let Err(lost) = self.recorder.keep_not_run(ids, error)
        {
            (self.warn)(&format!("a record was lost: {lost}"));
        }
        outcome
    }

    fn authorize(&self, call: &ToolCall, wait: Wait) -> Result<Draft> {
        let (command, binding) = self.bound(call)?;
        // A host's own proposal holds only reasoning, or spells the call as the host does.
        if !call.names_action || self.recorder.citations(&command.header)?.proposal.is_empty() {
            let mut proposal = proposal_of(&command);
            // If the call is refused, only this record tells of it.
            let host_action = command.details.labels.get_key_value(marks::HOST_ACTION_LABEL);
            proposal
                .details
                .labels
                .extend(host_action.map(|(name, it)| (name.clone(), it.clone())));
            self.keep(proposal)?;
        }
        let mut first = Some((command, binding));
        wait.retry(|| {
            // A file may change during the wait.
            let (command, binding) = first.take().map_or_else(|| self.bound(call), Ok)?;
            self.recorder.authorize(command, &binding)
        })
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
        let kept = commands.and_then(|all| all.into_iter().try_for_each(|it| self.keep(it)));
        let Err(error) = kept else { return write_all(server.lock().as_fd(), line) };
        self.conversation.lock().forget(line);
        self.refuse(line, &error)
    }

    /// Answers each request on a line with an error, in the server's place.
    fn refuse(&self, line: &[u8], error: &Error) -> io::Result<()> {
        let next_step = match Refusal::behind(error) {
            Some(it) if it.needs_approval => Some((self.how_to_approve)(it)),
            _ => error.next_step().map(String::from),
        };
        let next_step = next_step.map(|step| format!("; {step}")).unwrap_or_default();
        let message = format!("Deedbook did not pass the call on: {error}{next_step}");
        (self.warn)(&message);
        mcp::request_ids(line).into_iter().try_for_each(|id| {
            let error = json!({"code": NOT_PASSED_ON, "message": message});
            let answer = json!({"jsonrpc": "2.0", "id": id, "error": error});
            self.tell_client(format!("{answer}\n").as_bytes())
        })
    }

    /// Fails for a line by which a client could get round the ledger's ruling.
    fn admit(&self, line: &[u8]) -> Result<()> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        mcp::check_unambiguous(line)?;
        self.conversation.lock().claim_ids(line)
    }

    /// Returns the tool calls on a line of the client's, and records its cancellations.
    fn calls_in(&self, line: &[u8]) -> Vec<ToolCall> {
        let requests = self.conversation.lock().hear_client(line);
        let mut calls = Vec::new();
        for request in requests {
            match request {
                Request::Call(call) => calls.push(*call),
                // A held call never reached the server, and the ledger has its refusal.
                Request::Cancellation(result) if self.held.lock().remove(&result.header.action) => {
                }
                Request::Cancellation(result) => self.keep_or_warn(*result),
            }
        }
        calls
    }

    fn pass_requests(
        &self,
        server: &Mutex<ChildStdin>,
        approval_timeout: Option<Duration>,
    ) -> io::Result<()> {
        thread::scope(|scope| {
            let outcome = each_line(io::stdin(), |line| {
                if approval_timeout.is_some()
                    && let Err(error) = self.admit(line)
                {
                    return self.refuse(line, &error);
                }
                let calls = self.calls_in(line);
                let Some(timeout) = approval_timeout.filter(|_| !calls.is_empty()) else {
                    let commands = calls.into_iter().map(|call| self.cited(call));
                    return self.pass(line, commands.collect(), server);
                };
                // Later lines overtake only a call that waits for an approval.
                let (turn, turn_ends) = mpsc::channel();
                let line = line.to_vec();
                scope.spawn(move || {
                    let mut turn = Some(turn);
                    let commands =
                        calls.into_iter().map(|call| self.allowed(call, timeout, &mut turn));
                    self.pass(&line, commands.collect(), server)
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
            let results = self.conversation.lock().hear_server(line);
            for result in results {
                self.keep_or_warn(result);
            }
            self.tell_client(line)
        })
    }

    fn deliver_when_woken(&self, sender: &Recorder, woken: &Receiver<()>) {
        let mut was_held_up = false;
        loop {
            match woken.recv_timeout(RETRY_PAUSE) {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if !was_held_up => continue,
                _ => {}
            }
            let mut delivery = sender.deliver();
            let is_held_up = delivery.held_up_by.is_some();
            if was_held_up {
                delivery.held_up_by = None;
            }
            for warning in self.target.warnings_of(delivery) {
                (self.warn)(&warning);
            }
            was_held_up = is_held_up;
            self.recorder.learn_from(sender);
        }
    }
}
