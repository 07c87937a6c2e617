//! `exec` and the questions on a terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
};

use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
    termios::{self, LocalModes, Winsize},
};

use super::why;
use crate::support::{assert_has, home::Home};

struct Terminal {
    master: File,
    child: Child,
    screen: String,
}

impl Terminal {
    /// `words` follow `deedbook` in a shell whose controlling terminal this is.
    fn start(home: &Home, words: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        let end = File::from(pty::ioctl_tiocgptpeer(&master, flags).unwrap());
        let (usual, mut command) = (home.command(""), Command::new("setsid"));
        let script = format!("exec \"$0\" {words}");
        command.args(["--ctty", "sh", "-c", &script]).arg(usual.get_program());
        command.env_clear().envs(usual.get_envs().map(|(name, value)| (name, value.unwrap())));
        command.stdin(end.try_clone().unwrap()).stdout(end.try_clone().unwrap()).stderr(end);
        termios::tcsetwinsize(&master, size(24, 91)).unwrap();
        let child = command.current_dir(home.path("")).spawn().unwrap();
        Self { master, child, screen: String::new() }
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        while !self.screen.contains(text) {
            let mut bytes = [0; 1024];
            let read = self.master.read(&mut bytes).unwrap_or(0);
            assert!(read > 0, "`{text}` never came: {}", self.screen);
            self.screen += &String::from_utf8_lossy(&bytes[..read]);
        }
        self
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn ends(&mut self) -> Option<i32> {
        let code = self.child.wait().unwrap().code();
        let modes = termios::tcgetattr(&self.master).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON), "it was left raw");
        code
    }
}

fn size(ws_row: u16, ws_col: u16) -> Winsize {
    Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }
}

#[test]
fn the_child_has_a_terminal_with_its_size_and_keys() {
    let home = Home::empty();
    let script = "test -t 0 -a -t 1 -a -t 2 || exit; stty size; stty -echo; echo ask; \
        read word </dev/tty; echo got ${#word}; \
        until [ \"$(stty size)\" = \"30 100\" ]; do sleep 0.05; done; exit 3";
    let mut terminal = Terminal::start(&home, &format!("exec --action a -- sh -c '{script}'"));
    terminal.shows("24 91\r\nask\r\n").types("unseen\r").shows("got 6\r\n");
    termios::tcsetwinsize(&terminal.master, size(30, 100)).unwrap();
    assert_eq!(terminal.ends(), Some(3));
    assert_eq!(why(&home, "a")["results"][0]["output"], "24 91\r\nask\r\ngot 6\r\n");
}

#[test]
fn ctrl_c_and_a_signal_end_the_child_and_leave_the_terminal_as_it_was() {
    let home = Home::empty();
    let start = |flags: &str, redirection: &str| {
        let words = format!("exec {flags} -- sh -c 'echo up; exec sleep 60' {redirection}");
        Terminal::start(&home, &words)
    };
    assert_eq!(start("--action typed", "").shows("up").types("\x03").ends(), Some(130));
    // With no keys to pass on, it dies of the Ctrl-C as its child did.
    assert_eq!(start("--action both", "</dev/null").shows("up\r\n").types("\x03").ends(), None);
    let mut terminal = start("--action sent", "");
    kill_process(Pid::from_child(&terminal.shows("up").child), Signal::TERM).unwrap();
    assert_eq!(terminal.ends(), Some(143));
    for (action, signal) in [("typed", "SIGINT"), ("both", "SIGINT"), ("sent", "SIGTERM")] {
        assert_has(&why(&home, action)["results"][0]["labels"], signal);
    }
}

#[test]
fn an_approver_sees_the_plan_behind_its_bar_before_the_question() {
    let home = Home::with_keys(&["approver"]);
    let padded = format!("{}Check       tests: pass", " ".repeat(77));
    home.ok(&format!("exec --action a --propose --reason '.{padded}' -- true"));
    let (size, approve) = (home.size(), "approve a --key approver");
    for words in ["approve a --key absent", &format!("{approve} 2>/dev/null")] {
        assert_eq!(Terminal::start(&home, words).ends(), Some(2));
    }
    for (keys, code, stored) in [("\r", 2, 0), ("\x04", 2, 0), ("y\r", 0, 1)] {
        let mut terminal = Terminal::start(&home, approve);
        terminal.shows("┆   Check       tests: pass").shows("exactly this plan? [y/N] ");
        assert_eq!((terminal.types(keys).ends(), home.size()), (Some(code), size + stored));
    }
}
