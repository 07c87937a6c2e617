//! Seeded actions, each told in seven records by four signers, and the same records as table rows.

use std::time::{Duration, Instant};

use bytes::Bytes;
use deedbook::{
    keys::Identity,
    proto::{
        Hash, Limits, StreamId,
        stream::{Draft, Stream},
        v1::{self, Batch, Details, Header, Kind, Outcome, Role, Verb, details::Body},
    },
};
use prost::Message;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::text::{Vocabulary, skewed};

pub const ROLES: [Role; 4] = [Role::Agent, Role::Monitor, Role::Approver, Role::Executor];
/// With one signature a record, this many streams share the work.
pub const SINGLE_PRODUCERS: usize = 64;
const AGENTS: usize = 20;
const RESOURCES: usize = 100_000;
const CLASSES: [&str; 8] =
    ["shell", "edit", "read", "deploy", "query", "migrate", "scale", "restart"];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Runs of about a dozen actions, on skewed resources.
    Usual,
    OneRun,
    /// No two records share a run, an action, a stream or a resource.
    AllUnique,
}

/// A record as a plain table holds it: no salts, hashes or signatures.
pub struct Row {
    pub index: i64,
    pub header: Header,
    pub resource: Option<v1::Resource>,
    pub body: Bytes,
}

/// What there is to ask about.
#[derive(Clone)]
pub struct Subject {
    pub agent: String,
    pub run: String,
    pub action: String,
    pub resource: String,
}

pub struct Workload {
    shape: Shape,
    batch_records: usize,
    random: SmallRng,
    vocabulary: Vocabulary,
    keys: Vec<Identity>,
    /// For each signer, its stream and how many records wait unsigned in it.
    streams: Vec<(Stream, usize)>,
    run: Header,
    actions_left: usize,
    batches: Vec<Batch>,
    made: usize,
    pub subjects: Vec<Subject>,
    /// Salting, hashing, encoding and signing.
    pub signing: Duration,
}

fn agent_name(number: usize) -> String {
    format!("agent-{number:02}")
}

fn stream(key: &Identity, random: &mut SmallRng) -> (Stream, usize) {
    (Stream::new(key.ledger, key.secret.clone(), StreamId(random.random()), Limits::default()), 0)
}

impl Workload {
    pub fn new(shape: Shape, batch_records: usize, keys: &[Identity], seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        Self {
            streams: keys
                .iter()
                .cycle()
                .take(if batch_records == 1 { SINGLE_PRODUCERS } else { keys.len() })
                .map(|key| stream(key, &mut random))
                .collect(),
            keys: keys.to_vec(),
            vocabulary: Vocabulary::new(),
            run: Header { time: 1_790_000_000_000_000, ..Header::default() },
            actions_left: 0,
            batches: Vec::new(),
            made: 0,
            subjects: Vec::new(),
            signing: Duration::ZERO,
            shape,
            batch_records,
            random,
        }
    }

    /// Whole actions, to at least `records` records.
    pub fn next(&mut self, records: usize) -> Vec<Batch> {
        let end = self.made + records;
        while self.made < end {
            self.action();
        }
        (0..self.streams.len()).for_each(|signer| self.sign(signer));
        std::mem::take(&mut self.batches)
    }

    fn sign(&mut self, signer: usize) {
        let started = Instant::now();
        self.batches.extend(self.streams[signer].0.sign());
        self.streams[signer].1 = 0;
        self.signing += started.elapsed();
    }

    fn push(&mut self, role: Role, mut header: Header, mut details: Details) -> Bytes {
        let signer = ROLES.iter().position(|known| *known == role).expect("a known role");
        let signer = signer + self.made % (self.streams.len() / ROLES.len()) * ROLES.len();
        self.run.time += self.random.random_range(0..40_000);
        (header.time, header.seen) = (self.run.time, self.made as u64);
        if self.shape == Shape::AllUnique {
            (header.run, header.action) = (self.id("run"), self.id("call"));
            details
                .resources
                .iter_mut()
                .for_each(|resource| resource.uri += &format!("/{}", self.made));
            self.streams[signer] = stream(&self.keys[signer % ROLES.len()], &mut self.random);
        }
        let (started, (stream, waiting)) = (Instant::now(), &mut self.streams[signer]);
        let draft = Draft { header, details, attachments: Vec::new() };
        let hash: Hash = stream.push(draft, || self.random.random()).expect("a valid record");
        self.signing += started.elapsed();
        (*waiting, self.made) = (*waiting + 1, self.made + 1);
        if *waiting == self.batch_records {
            self.sign(signer);
        }
        hash.to_vec().into()
    }

    fn id(&mut self, prefix: &str) -> String {
        format!("{prefix}-{:016x}", self.random.random::<u64>())
    }

    fn text(&mut self, mean_bytes: usize) -> String {
        self.vocabulary.text(&mut self.random, mean_bytes)
    }

    fn start_run(&mut self) {
        self.actions_left =
            if self.shape == Shape::OneRun { usize::MAX } else { self.random.random_range(4..21) };
        (self.run.agent, self.run.run) =
            (agent_name(self.random.random_range(0..AGENTS)), self.id("run"));
        let header =
            Header { kind: Kind::Run.into(), outcome: Outcome::Started.into(), ..self.run.clone() };
        let run = v1::RunDetails {
            goal: self.text(600),
            owner: "platform".into(),
            model: "model-1".into(),
            ..Default::default()
        };
        self.push(Role::Agent, header, of(Body::Run(run), Vec::new()));
    }

    fn action(&mut self) {
        if self.actions_left == 0 {
            self.start_run();
        }
        self.actions_left -= 1;
        let number = skewed(&mut self.random, RESOURCES);
        let uri =
            format!("file:///srv/app-{}/src/module-{}/file-{number}.rs", number % 40, number % 700);
        let resources = vec![v1::Resource { uri: uri.clone(), verb: Verb::Update.into() }];
        let class = CLASSES[skewed(&mut self.random, CLASSES.len())].into();
        let base = Header {
            action: self.id("call"),
            class,
            environment: "prod".into(),
            ..self.run.clone()
        };
        let header = |kind: Kind, outcome: Outcome| Header {
            kind: kind.into(),
            outcome: outcome.into(),
            ..base.clone()
        };
        let check =
            |kind, outcome, name: &str| Header { check: name.into(), ..header(kind, outcome) };
        let note = |note| Details { note, ..Details::default() };
        let step = v1::Step { script: self.text(260), cwd: "/srv".into(), ..Default::default() };

        let context =
            v1::ContextDetails { source: uri.clone(), text: self.text(1700), ..Default::default() };
        self.push(
            Role::Agent,
            header(Kind::Context, Outcome::Unspecified),
            of(Body::Context(context), Vec::new()),
        );
        let plan = v1::ProposalDetails {
            steps: vec![step.clone()],
            rationale: self.text(700),
            confidence: Some(0.8),
            ..Default::default()
        };
        let proposal = self.push(
            Role::Agent,
            header(Kind::Proposal, Outcome::Unspecified),
            of(Body::Proposal(plan), resources.clone()),
        );
        let message = self.text(450);
        self.push(Role::Monitor, check(Kind::Validation, Outcome::Pass, "tests"), note(message));
        let (approval, reason) = (
            Header { proposal: proposal.clone(), ..header(Kind::Approval, Outcome::Granted) },
            self.text(120),
        );
        let approvals = vec![self.push(Role::Approver, approval, note(reason))];
        let command =
            v1::CommandDetails { step: Some(step), sandbox: self.id("box"), ..Default::default() };
        let citing = Header { proposal, approvals, ..header(Kind::Command, Outcome::Unspecified) };
        self.push(Role::Executor, citing, of(Body::Command(command), Vec::new()));
        let outcome =
            if self.random.random_ratio(1, 20) { Outcome::Failed } else { Outcome::Succeeded };
        let result = v1::ResultDetails { exit_code: Some(0), output: self.text(1700) };
        self.push(
            Role::Executor,
            header(Kind::Result, outcome),
            of(Body::Result(result), resources),
        );
        let message = self.text(200);
        self.push(Role::Monitor, check(Kind::Health, Outcome::Healthy, "http"), note(message));
        if self.subjects.is_empty() || self.random.random_ratio(1, 40) {
            self.subjects.push(Subject {
                agent: base.agent,
                run: base.run,
                action: base.action,
                resource: uri,
            });
        }
    }
}

fn of(body: Body, resources: Vec<v1::Resource>) -> Details {
    Details { body: Some(body), resources, ..Details::default() }
}

pub fn count(batches: &[Batch]) -> usize {
    batches.iter().map(|batch| batch.records.len()).sum()
}

pub fn rows(batches: &[Batch]) -> Vec<Row> {
    let row = |(index, record): (i64, &v1::Record)| {
        let body = record.parts[0].slice(deedbook::proto::hash::SALT_BYTES..);
        let resource = Details::decode(body.clone()).expect("details").resources.pop();
        Row {
            index,
            header: Header::decode(record.header.clone()).expect("a header"),
            resource,
            body,
        }
    };
    (0..).zip(batches.iter().flat_map(|batch| &batch.records)).map(row).collect()
}
