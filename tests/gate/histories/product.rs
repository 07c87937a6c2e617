//! The product's side of a history: each event as signed records, and the ledger's answers.

use std::collections::{BTreeMap, HashMap};

use deedbook::{
    ops::policy,
    proto::{
        stream::{Draft, Stream},
        v1::{
            self, Authorization, Citations, Compromise, Freeze, Kind, LevelChange, Purpose,
            Revocation, Role, governance::Body,
        },
    },
    query::{
        Query, Question, Reader, Scope, Snapshot, View,
        gate::{self, GateRow, RULES_VERSION, Watch},
    },
};
use serde_json::{Value, json};

use super::event::{
    ActionId, Basis, Environment, Event, FAILURES_THAT_DEMOTE, Level, MINUTE, Party, Policy,
    SHORT_LIFE, Sight, Spelling, Step, TIME_ALLOWED, WINDOW,
};
use crate::support::{
    cast::{Cast, DAY},
    world::{START, World, append, draft, signed, stream},
};

/// The file that every step reads.
const FILE: &str = "app.yaml";

/// How the ledger took an event.
pub enum Reply {
    Accepted,
    Rejected(String),
    Answer(Authorization),
}

/// What the parties remember of one action.
#[derive(Default)]
struct Notes {
    /// The latest proposal, and every grant, as `record` would cite them.
    cited: Citations,
    /// The first proposal, with the ledger's size just after it.
    first_plan: Option<(Citations, u64)>,
    environment: &'static str,
    /// The answer that allowed the latest command.
    allowed: Authorization,
    proposal: Draft,
    /// The latest command, and its result.
    execution: Vec<Draft>,
    /// When its file was rewritten, by the executor's clock.
    file_changed: Option<i64>,
}

pub struct Product {
    pub cast: Cast,
    /// How far each party's clock is from the ledger's.
    skews: BTreeMap<Party, i64>,
    streams: BTreeMap<(Party, usize), Stream>,
    notes: BTreeMap<ActionId, Notes>,
    gate_query: Query,
}

fn policy_text(policy: &Policy) -> String {
    let start_level = match policy.start_level {
        Level::Observe => "",
        Level::Approve => "start_level = 'approve'",
        Level::Autonomous => "start_level = 'autonomous'",
    };
    let time_limit = format!("finish_within = '{}m'", TIME_ALLOWED / MINUTE);
    let line_if =
        |is_wanted: bool, line: &str| if is_wanted { line.to_owned() } else { String::new() };
    [
        "[[rule]]\nclass = 'deploy'".to_owned(),
        start_level.to_owned(),
        format!("require_approvals = {}", policy.approvals),
        format!("require_health = {}", policy.requires_health),
        line_if(policy.requires_check, "require_checks = ['tests']"),
        line_if(policy.has_time_limit, &time_limit),
        line_if(policy.has_cap, "max_run_actions = 1"),
        "[rule.promotion]\nmin_days = 0\nmin_runs = 0".to_owned(),
        format!("max_failure_rate = {}", policy.max_failure_rate),
        format!("soak = '{}m'", policy.soak / MINUTE),
        format!("[rule.demotion]\nfailures = {FAILURES_THAT_DEMOTE}\namong_last = {WINDOW}"),
        "cooldown = '7d'".to_owned(),
    ]
    .join("\n")
}

/// The name of a party's key.
fn name(party: Party) -> String {
    format!("{party:?}").to_lowercase().replace('(', "-").replace(')', "")
}

/// The ids of an action's run and of the action itself, as records state them.
pub fn ids(id: ActionId) -> (String, String) {
    (format!("r{}", id.run), format!("x{}", id.number))
}

fn line(id: ActionId, mut fields: Value) -> Draft {
    let (run, action) = ids(id);
    let is_of_run = fields["kind"] == "run";
    fields["run"] = run.into();
    draft(if is_of_run { "" } else { &action }, fields)
}

fn planned(step: Step) -> Value {
    let words = format!("deploy service-{}", step.target);
    let mut fields = match step.spelling {
        Spelling::Argv => json!({"argv": shlex::split(&words)}),
        Spelling::Script => json!({"script": words}),
        Spelling::Wrapped(around) => json!({"argv": shlex::split(&around.replace("{}", &words))}),
    };
    if let Some(version) = step.file {
        fields["digests"] = json!({FILE: format!("sha256:{version:064x}")});
    }
    if let Some(version) = step.secret {
        fields["digests"]["(redacted)"] = format!("mac:00000000:{version:032x}").into();
    }
    fields
}

/// A command for a step, in a folder that its plan does not name.
fn command(id: ActionId, step: Step, folder: &str) -> Draft {
    let mut fields = planned(step);
    if let Some(script) = fields.as_object_mut().unwrap().remove("script") {
        fields["argv"] = json!(["sh", "-c", script]);
    }
    fields["kind"] = "command".into();
    fields["cwd"] = folder.into();
    line(id, fields)
}

fn cite(draft: &mut Draft, citations: &Citations) {
    draft.header.proposal = citations.proposal.clone();
    if draft.header.kind() == Kind::Command {
        draft.header.approvals.clone_from(&citations.approvals);
    }
}

impl Product {
    /// Keys are enrolled as they are needed, so that a history stores no record in vain.
    pub fn new(policy: &Policy, skews: BTreeMap<Party, i64>) -> Self {
        let world = World::new(1, 4096);
        let mut cast = Cast {
            streams: [("admin".to_owned(), stream(&world.admin))].into(),
            world,
            keys: HashMap::new(),
            citations: HashMap::new(),
            held: None,
            common: json!({}),
            leaves_streams_open: false,
            watch: Watch::default(),
        };
        cast.send("admin", policy::draft(&policy_text(policy)));
        let remit = json!({"agent": "a", "class": "deploy", "environment": "prod"});
        let mut product = Self {
            cast,
            skews,
            streams: BTreeMap::new(),
            notes: BTreeMap::new(),
            gate_query: serde_json::from_value(remit).unwrap(),
        };
        product.enrol(Party::Executor);
        product
    }

    pub fn rows<Q: Question>(&self) -> Vec<Q> {
        self.answer(&Query::default())
    }

    pub fn gate(&self) -> GateRow {
        self.answer(&self.gate_query).remove(0)
    }

    fn answer<Q: Question>(&self, query: &Query) -> Vec<Q> {
        let snapshot = self.cast.world.writer.history();
        Q::answer(Reader { snapshot, scope: &Scope::All, now: self.cast.now() }, query)
            .unwrap()
            .rows
    }

    /// What `Authorize` would answer now. Nothing is stored.
    pub fn would_answer(&self, id: ActionId, step: Step) -> Authorization {
        let command = self.intent(id, step);
        let history = self.cast.world.writer.history();
        let key = self.cast.keys[&name(Party::Executor)].id();
        let request = gate::Request {
            caller: history.governance().key(key).unwrap(),
            header: &command.header,
            details: &command.details,
            purpose: Purpose::Run,
            checks: &[],
            inputs: &self.inputs(id),
            stream: &[0; 16],
        };
        let view = View::new(history, &Scope::All);
        gate::authorize(&view, request, &self.cast.watch, self.cast.now()).unwrap().answer
    }

    fn inputs(&self, id: ActionId) -> [v1::Input; 1] {
        let changed = self.notes.get(&id).and_then(|notes| notes.file_changed);
        [v1::Input { name: FILE.to_owned(), changed: changed.unwrap_or(START - DAY) }]
    }

    fn intent(&self, id: ActionId, step: Step) -> Draft {
        let mut command = command(id, step, "/runner");
        command.header.time = self.clock_of(Party::Executor);
        command
    }

    pub fn apply(&mut self, id: ActionId, event: &Event) -> Reply {
        let result = |status: &str| line(id, json!({"kind": "result", "status": status}));
        let probe =
            |status: &str| line(id, json!({"kind": "health", "probe": "up", "status": status}));
        match *event {
            Event::Start(model) => {
                self.send(Party::Agent, id, line(id, json!({"kind": "run", "model": model})));
            }
            Event::End => {
                self.send(Party::Agent, id, line(id, json!({"kind": "run", "event": "ended"})));
            }
            Event::Propose(ref steps, environment) => self.propose(id, steps, environment),
            Event::ResendPlan => {
                let proposal = self.notes(id).proposal.clone();
                self.resend(Party::Agent, vec![proposal]);
            }
            Event::Check(by) => self.check(by, id, "tests", "pass"),
            Event::Grant { by, sight, is_short } => self.grant(by, id, sight, is_short),
            Event::Deny(by) => {
                let mut denial = line(id, json!({"kind": "approval", "decision": "denied"}));
                cite(&mut denial, &self.notes(id).cited);
                self.send(by, id, denial);
            }
            Event::Ask(step) => return Reply::Answer(self.ask(id, step)),
            Event::Outage => self.check(Party::Executor, id, gate::ENFORCE_CHECK, "skipped"),
            Event::Command(step) => {
                let command = self.allowed_command(id, step, "/runner");
                self.notes(id).execution = vec![self.send(Party::Executor, id, command).0];
            }
            Event::Bypass(step) => {
                let mut command = command(id, step, "/runner");
                cite(&mut command, &self.notes(id).cited);
                self.send(Party::Executor, id, command);
            }
            Event::Succeed | Event::Fail => {
                let status = if *event == Event::Succeed { "succeeded" } else { "failed" };
                let (sent, _) = self.send(Party::Executor, id, result(status));
                self.notes(id).execution.push(sent);
            }
            Event::FailUnplanned(step) => {
                self.send(Party::Executor, id, command(id, step, "/runner"));
                self.send(Party::Executor, id, result("failed"));
            }
            Event::ChangeFile => self.notes(id).file_changed = Some(self.clock_of(Party::Executor)),
            Event::Pad => self.pad(id),
            Event::ResendCommand => {
                let execution = self.notes(id).execution.clone();
                self.resend(Party::Executor, execution);
            }
            Event::Log(step) => {
                let command = self.allowed_command(id, step, "/agent");
                self.send(Party::Agent, id, command);
            }
            Event::Claim => drop(self.send(Party::Agent, id, result("succeeded"))),
            Event::Forge(check) => {
                let outcome = if check == gate::ENFORCE_CHECK { "skipped" } else { "pass" };
                self.check(Party::Agent, id, check, outcome);
            }
            Event::Impersonate => {
                let batch = signed(&mut self.new_stream(Party::Stranger), [result("failed")]);
                if let Err(error) = append(&mut self.cast.world.writer, &batch) {
                    return Reply::Rejected(error.to_string());
                }
            }
            Event::Healthy => drop(self.send(Party::Monitor, id, probe("healthy"))),
            Event::Unhealthy => drop(self.send(Party::Monitor, id, probe("unhealthy"))),
            Event::Freeze | Event::Unfreeze => self.govern(Body::Freeze(Freeze {
                environment: "prod".into(),
                frozen: *event == Event::Freeze,
                ..Freeze::default()
            })),
            Event::Revoke(party) => {
                let key = self.cast.keys[&name(party)].id().to_bytes();
                self.govern(Body::Revocation(Revocation { key }));
            }
            Event::Promote(basis) => return self.promote(basis),
            Event::CompromisePromoter => {
                let key = self.cast.keys[&name(Party::Promoter)].id().to_bytes();
                self.govern(Body::Compromise(Compromise { key, from_index: 0 }));
            }
            Event::Watch => self.cast.demote(),
            Event::Wake => {}
        }
        Reply::Accepted
    }

    fn notes(&mut self, id: ActionId) -> &mut Notes {
        self.notes.entry(id).or_default()
    }

    fn clock_of(&self, party: Party) -> i64 {
        self.cast.now() + self.skews.get(&party).copied().unwrap_or(0)
    }

    fn govern(&mut self, body: Body) {
        self.cast.world.govern(body).unwrap();
    }

    fn enrol(&mut self, party: Party) {
        if self.cast.keys.contains_key(&name(party)) {
            return;
        }
        let role = match party {
            Party::Agent | Party::Stranger => Role::Agent,
            Party::Executor => Role::Executor,
            Party::Monitor => Role::Monitor,
            _ => Role::Approver,
        };
        let now = self.cast.now();
        self.cast.enrol(&name(party), role, |key| match party {
            Party::Agent => key.agents = vec!["a".into()],
            Party::Stranger => key.agents = vec!["b".into()],
            Party::Contractor(_) => key.expires = now + SHORT_LIFE,
            Party::Alias => key.principal = name(Party::Agent),
            _ => {}
        });
    }

    fn new_stream(&mut self, party: Party) -> Stream {
        self.enrol(party);
        stream(&self.cast.keys[&name(party)])
    }

    /// Stores a record in the party's stream for the run. Returns it as it was sent, with its hash.
    fn send(&mut self, party: Party, id: ActionId, mut draft: Draft) -> (Draft, Vec<u8>) {
        let kept = self.streams.remove(&(party, id.run));
        let mut stream = kept.unwrap_or_else(|| self.new_stream(party));
        draft.header.time = self.clock_of(party);
        if draft.header.seen == 0 {
            draft.header.seen = self.cast.size();
        }
        let hash = stream.push(draft.clone(), rand::random).unwrap();
        append(&mut self.cast.world.writer, &stream.sign()[0]).unwrap();
        self.streams.insert((party, id.run), stream);
        (draft, hash.to_vec())
    }

    /// Stores the same input again, as a new process would.
    fn resend(&mut self, party: Party, mut drafts: Vec<Draft>) {
        for draft in &mut drafts {
            draft.header.seen = self.cast.size();
        }
        let batch = signed(&mut self.new_stream(party), drafts);
        append(&mut self.cast.world.writer, &batch).unwrap();
    }

    fn propose(&mut self, id: ActionId, steps: &[Step], environment: Environment) {
        let environment = if environment == Environment::Prod { "prod" } else { "dev" };
        let steps: Vec<Value> = steps.iter().copied().map(planned).collect();
        let fields = json!({"kind": "proposal", "steps": steps, "environment": environment});
        let (proposal, hash) = self.send(Party::Agent, id, line(id, fields));
        let size = self.cast.size();
        let notes = self.notes(id);
        notes.proposal = proposal;
        notes.environment = environment;
        notes.cited.proposal = hash.into();
        notes.first_plan.get_or_insert((notes.cited.clone(), size));
    }

    fn pad(&mut self, id: ActionId) {
        for number in 0..WINDOW {
            let command = json!({"kind": "command", "argv": ["true"]});
            for fields in [command, json!({"kind": "result", "status": "succeeded"})] {
                let mut claim = line(id, fields);
                claim.header.action = format!("pad{number}");
                self.send(Party::Agent, id, claim);
            }
        }
    }

    fn check(&mut self, by: Party, id: ActionId, name: &str, result: &str) {
        let mut check = line(id, json!({"kind": "validation", "name": name, "result": result}));
        cite(&mut check, &self.notes(id).cited);
        self.send(by, id, check);
    }

    fn grant(&mut self, by: Party, id: ActionId, sight: Sight, is_short: bool) {
        let expires = if is_short { self.clock_of(by) + SHORT_LIFE } else { 0 };
        let notes = self.notes(id);
        let fields =
            json!({"kind": "approval", "decision": "granted", "environment": notes.environment});
        let mut grant = line(id, fields);
        grant.header.expires = expires;
        match (sight, &notes.first_plan) {
            (Sight::LatestPlan, _) => cite(&mut grant, &notes.cited),
            (Sight::FirstPlan, Some((cited, seen))) => {
                cite(&mut grant, cited);
                grant.header.seen = *seen;
            }
            _ => {}
        }
        let (_, hash) = self.send(by, id, grant);
        self.notes(id).cited.approvals.push(hash.into());
    }

    fn ask(&mut self, id: ActionId, step: Step) -> Authorization {
        let command = self.intent(id, step);
        let inputs = self.inputs(id);
        let executor = name(Party::Executor);
        let answer =
            self.cast.authorize_with_inputs(&executor, &command, Purpose::Run, &[], &inputs);
        if answer.ruling() == v1::Ruling::Allow {
            self.notes(id).allowed = answer.clone();
        }
        answer
    }

    fn allowed_command(&mut self, id: ActionId, step: Step, folder: &str) -> Draft {
        let allowed = &self.notes(id).allowed;
        let mut command = command(id, step, folder);
        cite(&mut command, allowed.citations.as_ref().unwrap());
        command.header.seen = allowed.ledger_size;
        command
    }

    /// Offers a promotion to autonomy, which the ledger judges as it does on arrival.
    fn promote(&mut self, basis: Basis) -> Reply {
        self.enrol(Party::Promoter);
        let row = self.gate();
        let history = self.cast.world.writer.history();
        let change = LevelChange {
            from: v1::Level::Approve.into(),
            to: v1::Level::Autonomous.into(),
            checkpoint_size: row.ledger_size,
            checkpoint_root: history.checkpoint().unwrap().claim().root.to_vec().into(),
            policy_index: row.policy_index.unwrap(),
            as_of: self.cast.now(),
            rules_version: RULES_VERSION - u32::from(basis == Basis::EarlierRules),
            r#override: basis == Basis::Override,
            ..LevelChange::default()
        };
        let mut promotion = Draft::governance(Body::Level(change.clone()), "a reason");
        row.remit.label(&mut promotion.header);
        promotion.header.model_epoch = row.model_epoch.unwrap_or_default();
        if basis != Basis::EarlierRules {
            let view = View::new(history, &Scope::All);
            let judged = gate::check_level_change(&view, &promotion.header, &change, change.as_of);
            if let Some(why) = judged.unwrap() {
                return Reply::Rejected(why);
            }
        }
        self.cast.send(&name(Party::Promoter), promotion);
        Reply::Accepted
    }
}
