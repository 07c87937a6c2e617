//! A server, and parties who each sign their own stream to it.

use std::{collections::HashMap, net::Ipv4Addr};

use deedbook::{
    client::Sink,
    folder::Folder,
    keys::Identity,
    net::{Address, ClientTls},
    ops::policy,
    proto::{
        Limits, StreamId,
        stream::{Draft, Stream},
        v1::{AppendRequest, Citations, Freeze, Kind, Role, governance::Body},
    },
    record::parse_line,
    server::{Server, ServerConfig},
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub type Played = Result<(), Box<dyn std::error::Error>>;
/// The flag asks for the clean twin.
pub type Play = fn(&mut Stage, bool) -> Played;

const PARTIES: [(&str, Role); 6] = [
    ("agent", Role::Agent),
    ("on-call", Role::Approver),
    ("runner", Role::Executor),
    ("sandbox", Role::Sandbox),
    ("proxy", Role::Executor),
    ("monitor", Role::Monitor),
];

pub struct Stage<'a> {
    runtime: &'a Runtime,
    sink: Sink,
    /// By party. A copy of one is what a snapshot of that party's machine would hold.
    pub streams: HashMap<&'static str, Stream>,
    ledger_size: u64,
    /// The ids that the next lines are about, and what they cite.
    subject: Value,
    citations: Citations,
}

impl Stage<'_> {
    fn send(&mut self, party: &str, mut draft: Draft) -> Played {
        let (stream, kind) =
            (self.streams.get_mut(party).ok_or("no such party")?, draft.header.kind());
        draft.header.seen = self.ledger_size;
        if matches!(kind, Kind::Validation | Kind::Approval | Kind::Command) {
            draft.header.proposal = self.citations.proposal.clone();
        }
        if kind == Kind::Command {
            draft.header.approvals.clone_from(&self.citations.approvals);
        }
        let hash = stream.push(draft, rand::random)?.to_vec().into();
        match kind {
            Kind::Proposal => self.citations = Citations { proposal: hash, approvals: Vec::new() },
            Kind::Approval => self.citations.approvals.push(hash),
            _ => {}
        }
        let request = AppendRequest { batch: stream.sign().pop(), ..AppendRequest::default() };
        self.ledger_size = self.runtime.block_on(self.sink.append(request))?.indexes[0] + 1;
        Ok(())
    }

    /// Signs and sends one line of `deedbook record` input.
    pub fn say(&mut self, party: &str, mut line: Value) -> Played {
        for (field, value) in self.subject.as_object().into_iter().flatten() {
            line[field] = value.clone();
        }
        self.send(party, parse_line(&line.to_string())?)
    }

    pub fn policy(&mut self, toml: &str) -> Played {
        self.send("admin", policy::draft(toml))
    }

    pub fn freeze(&mut self, environment: &str, reason: &str) -> Played {
        let freeze = Freeze { environment: environment.into(), frozen: true, ..Freeze::default() };
        self.send("admin", Draft::governance(Body::Freeze(freeze), reason))
    }

    /// Starts a run. Until the next action, lines are about the whole run.
    pub fn run(&mut self, id: &str, mut start: Value) -> Played {
        self.subject = json!({"agent": "builder", "run": id});
        start["kind"] = "run".into();
        self.say("agent", start)
    }

    pub fn action(&mut self, id: &str, class: &str, environment: &str) {
        for (field, value) in [("action", id), ("class", class), ("environment", environment)] {
            self.subject[field] = value.into();
        }
        self.citations = Citations::default();
    }
}

pub fn perform(folder: &Folder, play: Play, is_clean: bool) -> Played {
    let runtime = Runtime::new()?;
    let mut config = ServerConfig::default();
    config.listen = (Ipv4Addr::LOCALHOST, 0).into();
    let server = runtime.block_on(Server::start(folder, &config))?;
    let address = Address::parse(server.url(), &ClientTls::default())?;
    let stream = |key: Identity| {
        Stream::new(key.ledger, key.secret, StreamId(rand::random()), Limits::default())
    };
    let admin = folder.admin_key()?;
    let mut stage = Stage {
        runtime: &runtime,
        sink: runtime.block_on(async { Sink::at(&address) }),
        streams: HashMap::from([("admin", stream(admin.clone()))]),
        ledger_size: 1,
        subject: Value::Null,
        citations: Citations::default(),
    };
    for (name, role) in PARTIES {
        let key = Identity::generate(admin.ledger, name);
        stage.send("admin", Draft::governance(Body::Enrolment(key.enrolment(role)), ""))?;
        stage.streams.insert(name, stream(key));
    }
    play(&mut stage, is_clean)?;
    drop(stage);
    Ok(runtime.block_on(server.stop())?)
}
