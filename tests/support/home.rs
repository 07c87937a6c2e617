//! The real binary, run in a home folder of its own.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use deedbook::{
    client::{Session, Sink},
    folder::Folder,
    keys::Identity,
    net::{Address, ClientTls},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub struct Home(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Killed when dropped.
pub struct Running {
    child: Child,
    pub url: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        super::assert_has(format!("{}{}", self.out, self.err), part);
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Home {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With a ledger, and a key file for each role, named after it.
    pub fn with_keys(roles: &[&str]) -> Self {
        let home = Self::empty();
        home.ok("init");
        roles.iter().for_each(|role| {
            drop(home.ok(&format!("key new {role} --role {role} --all-agents --out {role}")))
        });
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn folder(&self) -> Folder {
        Folder::new(self.path("ledger"))
    }

    pub fn key(&self, name: &str) -> Identity {
        Identity::load(&self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_deedbook"));
        command.args(shlex::split(words).unwrap()).current_dir(self.0.path()).env_clear();
        command
            .env("HOME", self.0.path())
            .env("TMPDIR", self.0.path())
            .env("DEEDBOOK_DIR", "ledger");
        let credentials = ["DEEDBOOK_CLUSTER_", "DEEDBOOK_POSTGRES_", "DEEDBOOK_S3_"];
        if cfg!(feature = "cluster") {
            command.envs(
                std::env::vars()
                    .filter(|(name, _)| credentials.iter().any(|it| name.starts_with(it))),
            );
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn feed(&self, words: &str, input: &[u8]) -> Ran {
        let mut child = self.command(words).spawn().unwrap();
        // The command may refuse before it has read all.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }

    pub fn run(&self, words: &str) -> Ran {
        self.feed(words, b"")
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> Ran {
        self.run(words).exits(0)
    }

    #[track_caller]
    pub fn rows(&self, words: &str) -> Vec<Value> {
        self.ok(&format!("{words} --json")).rows()
    }

    #[track_caller]
    pub fn save(&self, name: &str, words: &str) {
        self.write(name, self.ok(words).out);
    }

    /// `key` may be followed by more flags.
    pub fn record(&self, key: &str, lines: impl IntoIterator<Item = Value>) -> Ran {
        let input: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
        self.feed(&format!("record --json - --key {key}"), input.as_bytes())
    }

    /// Runs `approve` or `deny` on an action's latest plan, without being asked.
    pub fn decide(&self, verb: &str, action: &str, flags: &str) -> Ran {
        let story = self.rows(&format!("why {action}")).remove(0);
        let plan = &story["proposals"].as_array().unwrap().last().unwrap()["index"];
        self.run(&format!("{verb} {action} --yes --plan {plan} {flags}"))
    }

    pub fn size(&self) -> u64 {
        self.rows("checkpoint")[0]["size"].as_u64().unwrap()
    }

    pub fn token(&self, flags: &str) -> String {
        self.ok(&format!("token new {flags}")).out.trim().to_owned()
    }

    /// Its log goes to the file `server.log`.
    pub fn start(&self, words: &str) -> Running {
        let log =
            fs::File::options().create(true).append(true).open(self.path("server.log")).unwrap();
        let mut child = self.command(words).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("listening on ").map(String::from);
        Running {
            child,
            url: url.unwrap_or_else(|| panic!("{:?}", fs::read_to_string(self.path("server.log")))),
        }
    }

    pub fn serve(&self, config: &str) -> Running {
        self.write("server.toml", config);
        self.start("serve --listen 127.0.0.1:0 --config server.toml")
    }
}

impl Running {
    pub fn address(&self) -> Address {
        Address::parse(&self.url, &ClientTls::default()).unwrap()
    }

    pub fn session(&self, key: &Identity) -> Session {
        Session::new(Sink::at(&self.address()), key.clone())
    }

    pub fn host(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }

    pub fn http(&self, method: &str, path: &str, token: &str, body: &str) -> (u16, Vec<u8>) {
        let mut connection = TcpStream::connect(self.host()).unwrap();
        let authorization = if token.is_empty() {
            String::new()
        } else {
            format!("Authorization: Bearer {token}\r\n")
        };
        let length = body.len();
        write!(connection, "{method} {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{authorization}Content-Length: {length}\r\n\r\n{body}").unwrap();
        let mut answer = Vec::new();
        connection.read_to_end(&mut answer).unwrap();
        let body_at = answer.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4;
        (String::from_utf8_lossy(&answer[9..12]).parse().unwrap(), answer.split_off(body_at))
    }

    pub fn get(&self, path: &str, token: &str) -> (u16, String) {
        let (status, body) = self.http("GET", path, token, "");
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    #[track_caller]
    pub fn json(&self, path: &str, token: &str) -> Value {
        let (status, body) = self.get(path, token);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
