//! Parties who record into a ledger in memory, whose clock the test sets.

use std::{collections::HashMap, sync::atomic::Ordering::SeqCst};

use deedbook::{
    keys::Identity,
    ops::policy,
    proto::{
        Limits, StreamId, Word,
        stream::{Draft, Stream},
        v1::{
            self, Authorization, Batch, Citations, Enrolment, Kind, LevelChange, Purpose, Role,
            Ruling, governance::Body,
        },
    },
    query::{
        ActionRef, Query, Question, Reader, Scope, Snapshot, View,
        findings::Finding,
        gate::{self, GateRow, RULES_VERSION, Watch},
    },
};
use deedbook_store::secrets::log_secret;
use serde_json::{Value, json};

use super::world::{World, append, draft, signed, stream};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

pub struct Cast {
    pub world: World,
    pub keys: HashMap<String, Identity>,
    pub streams: HashMap<String, Stream>,
    pub citations: HashMap<ActionRef, Citations>,
    /// If set, batches gather here and are not stored.
    pub held: Option<Vec<Batch>>,
    /// Fields that every line gets unless it has its own.
    pub common: Value,
    /// Unless set, each record says that it is its stream's last, so no party seems to be cut off.
    pub leaves_streams_open: bool,
    /// How far [`Self::demote`] has searched.
    pub watch: Watch,
}

/// A short way to write the usual lines, with more fields after a space: `command {"cwd": "/"}`.
pub fn fields(text: &str) -> Value {
    let (word, more) = text.split_once(' ').unwrap_or((text, "{}"));
    let mut line = match word {
        "run" | "context" => json!({"kind": word}),
        "plan" => json!({"kind": "proposal", "steps": [{"argv": ["deploy"]}]}),
        "command" => json!({"kind": "command", "argv": ["deploy"]}),
        "pass" | "fail" | "skipped" => {
            json!({"kind": "validation", "name": "tests", "result": word})
        }
        "granted" | "denied" | "waived" => json!({"kind": "approval", "decision": word}),
        "succeeded" | "failed" => json!({"kind": "result", "status": word}),
        "healthy" | "degraded" | "unhealthy" => {
            json!({"kind": "health", "probe": "http", "status": word})
        }
        "rollback" => json!({"kind": "rollback", "status": "succeeded"}),
        "opened" | "closed" => {
            json!({"kind": "incident", "incident": "i1", "event": word, "severity": "high"})
        }
        _ => panic!("{word}"),
    };
    line.as_object_mut()
        .unwrap()
        .extend(serde_json::from_str::<serde_json::Map<_, _>>(more).unwrap());
    line
}

/// An action that does all that any rule here asks.
pub const CLEAN: &str = "agent plan; monitor pass; approver granted; executor command; executor succeeded; monitor healthy";

impl Cast {
    /// Each role has a key of its name.
    pub fn new(policy: &str) -> Self {
        let (keys, streams, citations) = Default::default();
        let mut cast = Self {
            world: World::new(1, 4096),
            keys,
            streams,
            citations,
            held: None,
            common: json!({}),
            leaves_streams_open: false,
            watch: Watch::default(),
        };
        cast.streams.insert("admin".into(), stream(&cast.world.admin));
        for role in [Role::Agent, Role::Approver, Role::Executor, Role::Monitor, Role::Importer] {
            cast.enrol(role.word(), role, |_| ());
        }
        if !policy.is_empty() {
            cast.send("admin", policy::draft(policy));
        }
        cast
    }

    pub fn enrol(&mut self, name: &str, role: Role, change: impl FnOnce(&mut Enrolment)) {
        let key = Identity::generate(self.world.admin.ledger, name);
        let mut enrolment = key.enrolment(role);
        change(&mut enrolment);
        self.world.govern(Body::Enrolment(enrolment)).unwrap();
        self.streams.insert(name.into(), stream(&key));
        self.keys.insert(name.into(), key);
    }

    pub fn size(&self) -> u64 {
        self.world.writer.history().size()
    }

    pub fn now(&self) -> i64 {
        self.world.clock.load(SeqCst)
    }

    pub fn wait(&self, micros: i64) {
        self.world.clock.fetch_add(micros, SeqCst);
    }

    /// Cites as `record` does, unless the draft cites something itself.
    pub fn send(&mut self, party: &str, mut draft: Draft) {
        let (seen, header) = (self.size(), &mut draft.header);
        let (kind, cited) =
            (header.kind(), self.citations.entry(ActionRef::of(header)).or_default());
        if !self.leaves_streams_open {
            header.set(v1::Flag::Last);
        }
        if header.seen == 0 {
            header.seen = seen;
        }
        if matches!(kind, Kind::Validation | Kind::Approval | Kind::Command) {
            header.proposal = cited.proposal.clone();
        }
        if kind == Kind::Command && header.approvals.is_empty() {
            header.approvals.clone_from(&cited.approvals);
        }
        let stream = self.streams.get_mut(party).unwrap();
        let hash = stream.push(draft, rand::random).unwrap().to_vec().into();
        match kind {
            Kind::Proposal => *cited = Citations { proposal: hash, approvals: Vec::new() },
            Kind::Approval => cited.approvals.push(hash),
            _ => {}
        }
        let batch = stream.sign().remove(0);
        match &mut self.held {
            Some(held) => held.push(batch),
            None => drop(append(&mut self.world.writer, &batch).unwrap()),
        }
    }

    /// Stores a record that the ledger itself signs.
    fn send_own(&mut self, id: StreamId, draft: Draft) {
        let log_key = self.world.writer.history().governance().log_key();
        let key = log_secret(&*self.world.disk.shared(), log_key).unwrap().unwrap();
        let mut stream = Stream::new(key.ledger, key.secret, id, Limits::default());
        append(&mut self.world.writer, &signed(&mut stream, [draft])).unwrap();
    }

    /// Asks about a command as the `Authorize` call does, and stores the permit or the refusal.
    pub fn authorize(
        &mut self,
        party: &str,
        command: &Draft,
        purpose: Purpose,
        checks: &[String],
    ) -> Authorization {
        self.authorize_with_inputs(party, command, purpose, checks, &[])
    }

    /// As [`Self::authorize`], for a command that depends on files or hidden values.
    pub fn authorize_with_inputs(
        &mut self,
        party: &str,
        command: &Draft,
        purpose: Purpose,
        checks: &[String],
        inputs: &[v1::Input],
    ) -> Authorization {
        let id = StreamId(rand::random());
        let history = self.world.writer.history();
        let request = gate::Request {
            caller: history.governance().key(self.keys[party].id()).unwrap(),
            header: &command.header,
            details: &command.details,
            purpose,
            checks,
            inputs,
            stream: &id.0,
        };
        let view = View::new(history, &Scope::All);
        let cleared = gate::authorize(&view, request, &self.watch, self.now()).unwrap();
        if let Some(record) = cleared.record {
            self.send_own(id, record);
        }
        cleared.answer
    }

    /// Asks, and if the command is allowed records it with the citations of the answer.
    pub fn run(&mut self, party: &str, mut command: Draft) -> Authorization {
        let answer = self.authorize(party, &command, Purpose::Run, &[]);
        if answer.ruling() == Ruling::Allow {
            let cited = answer.citations.clone().unwrap();
            command.header.proposal = cited.proposal;
            command.header.approvals = cited.approvals;
            command.header.seen = answer.ledger_size;
            command.header.set(v1::Flag::Last);
            let batch = signed(self.streams.get_mut(party).unwrap(), [command]);
            append(&mut self.world.writer, &batch).unwrap();
        }
        answer
    }

    /// Records the demotions that are due, as a server does within a moment.
    pub fn demote(&mut self) {
        let history = self.world.writer.history();
        let root = history.checkpoint().unwrap().claim().root;
        let look = self.watch.look(&View::new(history, &Scope::All), self.now()).unwrap();
        self.watch = Watch::decode(&look.watch.encode()).unwrap();
        for due in look.demotions {
            self.send_own(StreamId(rand::random()), due.draft(&root));
        }
    }

    /// Stores a promotion of the usual remit by one level, whatever the gate says.
    pub fn promote(&mut self, party: &str, alter: impl FnOnce(&mut LevelChange)) {
        let query = json!({"agent": "a", "class": "deploy", "environment": "prod"});
        let gate: GateRow = serde_json::from_value(self.rows::<GateRow>(query).remove(0)).unwrap();
        let root = self.world.writer.history().checkpoint().unwrap().claim().root;
        let mut change = LevelChange {
            from: v1::Level::from(gate.level).into(),
            to: v1::Level::from(gate.to).into(),
            checkpoint_size: gate.ledger_size,
            checkpoint_root: root.to_vec().into(),
            policy_index: gate.policy_index.unwrap(),
            as_of: self.now(),
            rules_version: RULES_VERSION,
            ..LevelChange::default()
        };
        alter(&mut change);
        let mut draft = Draft::governance(Body::Level(change), "a reason");
        gate.remit.label(&mut draft.header);
        draft.header.model_epoch = gate.model_epoch.unwrap_or_default();
        self.send(party, draft);
    }

    /// Plays `party line; party line; …` about one action, or with an empty id about the run.
    pub fn act(&mut self, id: &str, script: &str) {
        for turn in script.split("; ") {
            let (party, text) = turn.split_once(' ').unwrap();
            let mut line = self.common.clone();
            line.as_object_mut().unwrap().extend(fields(text).as_object().unwrap().clone());
            self.send(party, draft(id, line));
        }
    }

    pub fn answer<Q: Question>(&self, query: Value) -> Value {
        let query: Query = serde_json::from_value(query).unwrap();
        let (snapshot, now) = (self.world.writer.history(), self.world.clock.load(SeqCst));
        json!(Q::answer(Reader { snapshot, scope: &Scope::All, now }, &query).unwrap())
    }

    pub fn rows<Q: Question>(&self, query: Value) -> Vec<Value> {
        self.answer::<Q>(query)["rows"].as_array().unwrap().clone()
    }

    /// Sorted, with `?` after an uncertain one.
    pub fn codes(&self) -> String {
        let code = |row: &Value| {
            format!(
                "{}{}",
                row["code"].as_str().unwrap(),
                if row["uncertain"] == true { "?" } else { "" }
            )
        };
        let mut codes: Vec<String> = self.rows::<Finding>(json!({})).iter().map(code).collect();
        codes.sort();
        codes.join(" ")
    }
}

/// One field of each row.
pub fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}
