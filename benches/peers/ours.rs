//! Deedbook's release binary as a server, driven over loopback.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use deedbook::{
    keys::Identity,
    net::{Address, ClientTls},
    proto::v1::{AppendRequest, Batch, append_response::Answer},
};
use futures_util::{future::join_all, stream};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{
    Outcome,
    workload::{ROLES, Subject},
};

pub struct Ours {
    home: TempDir,
    server: Option<Child>,
    url: String,
    token: String,
    runtime: Runtime,
    pub keys: Vec<Identity>,
    /// The most anonymous memory that the server was seen to hold.
    pub peak_bytes: u64,
}

/// One kept HTTP/1.1 connection.
pub struct Asker {
    connection: BufReader<TcpStream>,
    token: String,
}

#[derive(Clone, Copy)]
pub enum Question {
    Why,
    TouchedRun,
    Who,
    TouchedAgent,
}

pub const WHO_PAGE: i64 = 50;

impl Ours {
    pub fn start() -> Outcome<Self> {
        Self::start_as(None)
    }

    /// As a node of a cluster, if it is given a `cluster.toml`.
    pub fn start_as(node: Option<&str>) -> Outcome<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (home, url, token, keys) =
            (crate::scratch()?, String::new(), String::new(), Vec::new());
        let mut ours = Self { home, server: None, url, token, runtime, keys, peak_bytes: 0 };
        if let Some(settings) = node {
            fs::create_dir(ours.home.path().join("ledger"))?;
            fs::write(ours.home.path().join("ledger/cluster.toml"), settings)?;
        }
        ours.run(&["init"])?;
        for role in ROLES.map(deedbook::proto::Word::word) {
            ours.run(&["key", "new", role, "--role", role, "--out", role])?;
            ours.keys.push(Identity::load(&ours.home.path().join(role))?);
        }
        ours.token = ours.run(&["token", "new", "bench"])?.trim().to_owned();
        ours.serve().map(|()| ours)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_deedbook"));
        command.current_dir(self.home.path()).args(arguments).args(["--dir", "ledger"]);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome<String> {
        let output = self.command(arguments).output()?;
        if !output.status.success() {
            return Err(format!("deedbook {arguments:?}: {output:?}").into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.home.path().join(name)
    }

    pub fn address(&self) -> Outcome<Address> {
        Ok(Address::parse(&self.url, &ClientTls::default())?)
    }

    /// The most anonymous memory that a command was seen to hold. Its output is dropped.
    pub fn peak_bytes_of(&self, arguments: &[&str]) -> Outcome<u64> {
        let mut child =
            self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut peak = 0;
        while child.try_wait()?.is_none() {
            peak = anonymous_bytes(child.id()).max(peak);
            std::thread::sleep(Duration::from_millis(10));
        }
        child
            .wait()?
            .success()
            .then_some(peak)
            .ok_or(format!("deedbook {arguments:?} failed").into())
    }

    pub fn serve(&mut self) -> Outcome<()> {
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        let server =
            self.server.insert(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let mut line = String::new();
        BufReader::new(server.stdout.take().ok_or("no output")?).read_line(&mut line)?;
        self.url =
            line.trim().strip_prefix("listening on ").ok_or("the server did not start")?.to_owned();
        Ok(())
    }

    pub fn stop(&mut self) -> Outcome<()> {
        if let Some(mut server) = self.server.take() {
            rustix::process::kill_process(
                rustix::process::Pid::from_child(&server),
                rustix::process::Signal::TERM,
            )?;
            server.wait()?;
        }
        Ok(())
    }

    /// Returns when every batch has its receipt, and so is durable and can be queried.
    pub fn ingest(&mut self, batches: Vec<Batch>, producers: usize) -> Outcome<Duration> {
        let (address, records) = (self.address()?, crate::workload::count(&batches));
        let pid = self.server.as_ref().ok_or("no server")?.id();
        // A stream belongs to one producer, as it would in use.
        let (mut queues, mut owners) = (vec![Vec::new(); producers], HashMap::new());
        for batch in batches {
            let next = owners.len() % producers;
            queues[*owners.entry(batch.stream.clone()).or_insert(next)].push(batch);
        }
        let producer = async |queue: Vec<Batch>| -> Outcome<usize> {
            let requests = queue.into_iter().map(request);
            let mut answers =
                address.grpc().append_stream(stream::iter(requests)).await?.into_inner();
            let mut stored = 0;
            while let Some(response) = answers.message().await? {
                match response.answer {
                    Some(Answer::Receipt(receipt)) => stored += receipt.new_records as usize,
                    other => return Err(format!("refused: {other:?}").into()),
                }
            }
            Ok(stored)
        };
        let (started, peak) = (Instant::now(), &mut self.peak_bytes);
        let watch_memory = async {
            loop {
                *peak = anonymous_bytes(pid).max(*peak);
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let stored = self.runtime.block_on(async {
            tokio::select! { stored = join_all(queues.into_iter().map(producer)) => stored, never = watch_memory => never }
        });
        let elapsed = started.elapsed();
        assert_eq!(stored.into_iter().sum::<Outcome<usize>>()?, records);
        Ok(elapsed)
    }

    /// A call that sends one batch and waits for its receipt.
    pub fn appender(&self) -> Outcome<impl FnMut(Batch) -> Outcome<()>> {
        let _inside = self.runtime.enter();
        let mut client = self.address()?.grpc();
        Ok(move |batch| {
            assert_eq!(
                self.runtime.block_on(client.append(request(batch)))?.get_ref().new_records,
                1
            );
            Ok(())
        })
    }

    pub fn asker(&self) -> Outcome<Asker> {
        let connection = TcpStream::connect(self.url.trim_start_matches("http://"))?;
        connection.set_nodelay(true)?;
        Ok(Asker { connection: BufReader::new(connection), token: self.token.clone() })
    }

    /// Waits until only the tail's content is raw.
    pub fn settle(&self) -> Outcome<()> {
        let is_raw = |entry: &fs::DirEntry| {
            entry.path().extension().is_some_and(|suffix| suffix == "content")
        };
        let (segments, started) = (self.home.path().join("ledger/segments"), Instant::now());
        while fs::read_dir(&segments)?.flatten().filter(is_raw).count() > 1 {
            if started.elapsed() > Duration::from_secs(900) {
                return Err("the server did not finish packing".into());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Of all files whose names end so.
    pub fn disk_bytes(&self, suffix: &str) -> u64 {
        folder_bytes(&self.home.path().join("ledger"), suffix)
    }
}

impl Drop for Ours {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}

fn folder_bytes(folder: &Path, suffix: &str) -> u64 {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    let files = files.filter(|entry| entry.file_name().to_string_lossy().ends_with(suffix));
    files.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}

fn request(batch: Batch) -> AppendRequest {
    AppendRequest { batch: Some(batch), known_checkpoint: String::new() }
}

fn anonymous_bytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the server's status");
    let kibibytes = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    // A process that has just ended lists none.
    kibibytes.unwrap_or(0) << 10
}

impl Subject {
    pub fn reference(&self) -> String {
        format!("{}/{}/{}", self.agent, self.run, self.action)
    }
}

impl Asker {
    /// Returns the JSON of the answer.
    pub fn ask(&mut self, question: Question, subject: &Subject) -> Outcome<Vec<u8>> {
        let path = match question {
            Question::Why => format!("why?ref={}", subject.reference()),
            Question::TouchedRun => format!("touched?run={}", subject.run),
            Question::Who => format!("who?resource={}&limit={WHO_PAGE}", subject.resource),
            Question::TouchedAgent => format!("touched?agent={}&limit=100000000", subject.agent),
        };
        self.get(&format!("/v1/{path}"))
    }

    pub fn get(&mut self, path: &str) -> Outcome<Vec<u8>> {
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n",
            self.token
        );
        self.connection.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && self.connection.read_line(&mut head)? > 0 {}
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.filter(|_| head.starts_with("HTTP/1.1 200")).ok_or(head)?];
        self.connection.read_exact(&mut body)?;
        Ok(body)
    }
}
