//! The console over plain HTTP. `tests/outside/test_console.py` drives it in a browser.

mod access;
mod pages;
mod person;

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::support::{assert_has, home::Running};

#[derive(Debug)]
struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Reply {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.head, self.body);
        self
    }

    #[track_caller]
    fn says(self, part: &str) -> Self {
        assert_has(&self.body, part);
        self
    }

    #[track_caller]
    fn omits(self, part: &str) -> Self {
        assert!(!self.body.contains(part), "`{part}` is in: {}", self.body);
        self
    }

    fn header(&self, name: &str) -> &str {
        let start = format!("{name}: ");
        self.head.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_default()
    }

    /// The targets of the links whose tag holds `mark`.
    fn links(&self, mark: &str) -> Vec<String> {
        let tags = self.body.split("<a ").skip(1).filter_map(|rest| rest.split('>').next());
        let targets = tags.filter(|tag| tag.contains(mark)).filter_map(|tag| {
            Some(tag.split_once("href=\"")?.1.split('"').next()?.replace("&#38;", "&"))
        });
        targets.collect()
    }
}

/// Sends the cookie that it was last given.
struct Browser {
    address: String,
    host: String,
    cookie: String,
}

impl Browser {
    fn at(running: &Running) -> Self {
        let address = running.url.split('/').nth(2).unwrap().to_owned();
        Self { host: address.clone(), address, cookie: String::new() }
    }

    fn signed_in(server: &Running, token: &str) -> Self {
        let mut browser = Self::at(server);
        browser.post("/ui/sign-in", "", &format!("token={token}")).is(303);
        browser
    }

    /// Follows the link that `deedbook ui` printed.
    fn on_local(ui: &Running) -> Self {
        let mut browser = Self::at(ui);
        browser.get(&ui.url[ui.url.find("/ui/").unwrap()..]).is(303);
        browser
    }

    fn send(&mut self, start: &str, headers: &str, body: &str) -> Reply {
        let mut connection = TcpStream::connect(&self.address).unwrap();
        let (Self { host, cookie, .. }, length) = (&self, body.len());
        let request = format!(
            "{start} HTTP/1.1\r\nHost: {host}\r\nCookie: other=é; {cookie}\r\nConnection: close\r\n{headers}Content-Length: {length}\r\n\r\n{body}"
        );
        connection.write_all(request.as_bytes()).unwrap();
        let mut bytes = Vec::new();
        connection.read_to_end(&mut bytes).unwrap();
        // A download may be an archive.
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let reply =
            Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() };
        if let Some((cookie, _)) = reply.header("set-cookie").split_once(';') {
            self.cookie = cookie.into();
        }
        reply
    }

    fn get(&mut self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), "", "")
    }

    fn post(&mut self, path: &str, headers: &str, form: &str) -> Reply {
        self.send(&format!("POST {path}"), headers, form)
    }
}
