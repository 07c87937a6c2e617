//! A reader's shell, in a temporary home. It reaches only the servers that it started itself.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use regex::{Captures, Regex};

use crate::support::{eventually, home::Home};

/// No other program is on the `PATH`.
const PROGRAMS: &str = "cat chmod cp curl echo mkdir mv openssl seq sh true";

pub struct Shell {
    /// Before the home, so that they end before it is removed.
    running: Vec<Process>,
    home: Home,
    /// From a port that the docs name to the free one that stands in for it.
    ports: HashMap<String, String>,
    /// All that the commands have printed.
    pub printed: String,
}

/// Killed when dropped.
struct Process(Child, PathBuf);

impl Process {
    fn printed(&self) -> String {
        fs::read_to_string(&self.1).unwrap()
    }

    fn status(&mut self) -> Option<i32> {
        self.0.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

impl Shell {
    pub fn new() -> Self {
        let home = Home::empty();
        home.write("variables", "");
        ["bin", "work"].iter().for_each(|name| fs::create_dir(home.path(name)).unwrap());
        symlink(env!("CARGO_BIN_EXE_deedbook"), home.path("bin/deedbook")).unwrap();
        for name in PROGRAMS.split(' ') {
            if let Some(path) = find_program(name) {
                symlink(path, home.path("bin").join(name)).unwrap();
            }
        }
        Self { running: Vec::new(), home, ports: HashMap::new(), printed: String::new() }
    }

    /// The first working folder is `work`.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path("").join(name)
    }

    /// Variables and the working folder last from one command to the next.
    fn spawn(&self, command: &str) -> Process {
        let script = format!(
            "set -ae; . \"$HOME/variables\"; cd \"${{WORKING:-work}}\"\n{command}\nWORKING=$PWD; export -p > \"$HOME/variables\""
        );
        let path = self.path(format!("printed-{}", self.running.len()));
        let (printed, home) = (File::create(&path).unwrap(), self.path(""));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).current_dir(&home).env_clear();
        shell.env("HOME", &home).env("TMPDIR", &home).env("PATH", self.path("bin"));
        shell.stdin(Stdio::null()).stdout(printed.try_clone().unwrap()).stderr(printed);
        Process(shell.spawn().unwrap(), path)
    }

    /// Points the command at this shell's own servers, and refuses one that could reach further.
    pub fn confined(&self, command: &str) -> Result<String, String> {
        let (code, here_document) = command.split_at(command.find("<<").unwrap_or(command.len()));
        let address = r#"(https?://|(?:--server|--listen|DEEDBOOK_SERVER)[ =]['"]?(?:https?://)?)([^\s/'"]+)"#;
        let mut outside = None;
        let code = pattern(address).replace_all(code, |found: &Captures| {
            let port = found[2].strip_prefix("127.0.0.1:");
            let own = match found[1].starts_with("--listen") {
                true => port.map(|_| "0"),
                false => port.and_then(|port| self.ports.get(port)).map(String::as_str),
            };
            outside = outside.take().or(own.is_none().then(|| found[2].to_owned()));
            format!("{}127.0.0.1:{}", &found[1], own.unwrap_or_default())
        });
        let is_question = code.starts_with("deedbook who ") && !code.contains(['>', '&', ';']);
        let paths = pattern(r#"[\s=>'"](/|\.\./)\S*"#);
        let path = paths.find_iter(&code).find(|it| !is_question && !it.as_str().contains("/CN="));
        match outside.or(path.map(|path| path.as_str().to_owned())) {
            Some(place) => Err(format!("it names `{}`, which is outside the test", place.trim())),
            None => Ok(format!("{code}{here_document}")),
        }
    }

    pub fn run(&mut self, shown: &str) -> Result<(), String> {
        let command = self.confined(shown.trim_end_matches([' ', '&']))?;
        let words: Vec<&str> = command.split_whitespace().collect();
        let listen = |default: &str| {
            let named =
                pattern(r"--listen[ =]\S+:(\d+)").captures(shown).map(|it| it[1].to_owned());
            let flag = if named.is_some() { "" } else { " --listen 127.0.0.1:0" };
            (format!("{command}{flag}"), named.unwrap_or(default.into()))
        };
        match words[..] {
            ["deedbook", "serve", ..] => self.serve(listen("7457")),
            ["deedbook", "witness", ..] if !words.contains(&"--print-key") => {
                self.serve(listen("7458"))
            }
            ["deedbook", "ui", ..] if !command.contains("--port") => {
                self.start(&command, "listening on ").map(drop)
            }
            ["deedbook", ..] if words.contains(&"--follow") => self.start(&command, "").map(drop),
            _ if shown.ends_with('&')
                || pattern(r"deedbook\s.*\b(serve|ui)\b")
                    .is_match(command.split("<<").next().unwrap()) =>
            {
                Err("the test cannot give it a free port, or stop it".into())
            }
            _ => self.finish(&command),
        }
    }

    /// Returns once it has printed a whole line with `sign`.
    fn start(&mut self, command: &str, sign: &str) -> Result<Process, String> {
        let mut process = self.spawn(&format!("exec {command}"));
        let is_ready =
            |text: String| text.split_once(sign).is_some_and(|(_, rest)| rest.contains('\n'));
        eventually(command, || is_ready(process.printed()) || process.status().is_some());
        match process.status() {
            Some(status) => Err(format!("it ended with {status}:\n{}", process.printed())),
            None => Ok(process),
        }
    }

    fn serve(&mut self, (command, named_port): (String, String)) -> Result<(), String> {
        let process = self.start(&command, "listening on ")?;
        let port =
            pattern(r"listening on \S+:(\d+)").captures(&process.printed()).unwrap()[1].to_owned();
        self.ports.insert(named_port, port);
        self.running.push(process);
        Ok(())
    }

    fn finish(&mut self, command: &str) -> Result<(), String> {
        // Without this, curl succeeds whatever the server answers.
        let mut process = self.spawn(&command.replace("curl ", "curl --fail "));
        eventually(command, || process.status().is_some());
        let printed = process.printed();
        match process.status() {
            Some(0) => self.printed += &printed,
            // The reader would answer the question.
            Some(2) if printed.contains("next: add --yes") && !command.contains("--yes") => {
                let flags = pattern(r"next: add (--yes( --plan \d+)?)");
                let flags = &flags.captures(&printed).unwrap()[1];
                return self.finish(&format!("{command} {flags}"));
            }
            status => return Err(format!("it ended with {status:?}:\n{printed}")),
        }
        Ok(())
    }
}

#[test]
fn a_command_that_could_leave_the_test_is_refused() {
    let mut shell = Shell::new();
    shell.ports.insert("7457".into(), "1234".into());
    for command in [
        "curl https://ledger.example/v1/runs",
        "curl http://127.0.0.1:7458/",
        "deedbook runs --server ledger.example:7457",
        "deedbook serve --listen 0.0.0.0:7457",
        "deedbook init --dir /var/lib/deedbook",
    ] {
        assert!(shell.confined(command).is_err(), "{command}");
    }
    assert_eq!(
        shell.confined("curl http://127.0.0.1:7457/a").unwrap(),
        "curl http://127.0.0.1:1234/a"
    );
}
