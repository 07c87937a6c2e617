//! `demo`: an agent earns autonomy and loses it, as told by four parties through a real sink.

mod script;

use std::{net::Ipv4Addr, path::Path};

use deedbook_capture::record::{Input, parse_line};
use deedbook_proto::v1::{Role, Token, governance::Body};
use deedbook_query::{
    Query,
    answers::TouchedRow,
    findings::Finding,
    gate::{GateRow, LevelRow},
};
use deedbook_sdk::{
    Session, Sink,
    keys::Identity,
    net::{Address, ClientTls},
};
use script::{
    BAD_ACTION, BAD_RUN, CAST, CLEAN_DEPLOYS, POLICY, Scene, aftermath, bad_migration, good_deploy,
    preparation,
};
use serde::Serialize;

use super::{Context, Exit, gate_screen, output, prove::announce_ledger, read};
use crate::{
    Error, Result,
    open::{Folder, Source},
    ops::{
        govern,
        levels::{self, NewLevel},
        policy, tokens,
    },
    server::{Server, ServerConfig},
    verify::{self, Anchors},
};

const GATE_FLAGS: &str = "--agent deployer --class deploy --environment prod";

/// The ledger that the demo leaves behind.
#[derive(Serialize)]
struct Played {
    dir: String,
    /// Whether it verifies.
    ok: bool,
    records: u64,
}

/// Enrols the parties and sets the policy. Returns their sessions, the approver's first, and a
/// read token.
async fn set_up(folder: &Folder, address: &Address) -> Result<(Vec<Session>, String)> {
    let admin = folder.admin_key()?;
    let mut governing = Session::new(Sink::at(address), admin.clone());
    let mut cast = Vec::new();
    for (name, role) in CAST {
        let key = Identity::generate(admin.ledger, name);
        govern(&mut governing, Body::Enrolment(key.enrolment(role)), "").await?;
        cast.push((role, Session::new(Sink::at(address), key)));
    }
    governing.push(policy::draft(POLICY))?;
    let (token, grant) = tokens::generate(Token { name: "demo".into(), ..Token::default() });
    govern(&mut governing, grant, "").await?;
    cast.sort_by_key(|(role, _)| *role != Role::Approver);
    Ok((cast.into_iter().map(|(_, session)| session).collect(), token))
}

async fn play(cast: &mut [Session], scene: Scene) -> Result<()> {
    for turn in scene.chunk_by(|a, b| a.0 == b.0) {
        for session in cast.iter_mut().filter(|session| session.key().name == turn[0].0) {
            let drafts = turn.iter().map(|(_, line)| parse_line(&line.to_string()));
            Input::of(drafts.collect::<Result<Vec<_>>>()?).record(session).await?;
        }
    }
    Ok(())
}

pub(super) fn run(context: &Context) -> Result<Exit> {
    let folder = Folder::new(tempfile::Builder::new().prefix("deedbook-demo-").tempdir()?.keep());
    let runtime = tokio::runtime::Runtime::new()?;
    let config =
        ServerConfig { listen: (Ipv4Addr::LOCALHOST, 0).into(), ..ServerConfig::default() };
    let server = runtime.block_on(Server::start(&folder, &config))?;
    let address = Address::parse(server.url(), &ClientTls::default())?;
    let (mut cast, token) = runtime.block_on(set_up(&folder, &address))?;
    let source = Source::at(address.clone(), Some(&token))?;

    let deploys = (1..=CLEAN_DEPLOYS).flat_map(good_deploy);
    runtime.block_on(play(&mut cast, deploys.collect()))?;
    let mut query = Query::default();
    (query.agent, query.class, query.environment) =
        (Some("deployer".into()), Some("deploy".into()), Some("prod".into()));
    let (gate, _) = read::one::<GateRow>(&source, &query)?;
    let promotion = NewLevel { to: gate.to, is_override: false, reason: "" };
    runtime.block_on(levels::change_in(&mut cast[0], &gate, promotion))?;
    runtime.block_on(play(&mut cast, [preparation(), bad_migration()].concat()))?;
    // The server would do this by itself within a moment.
    server.ledger().demote();
    runtime.block_on(play(&mut cast, aftermath()))?;
    let held = deedbook_store::latest_checkpoint(&server.ledger().history())?;
    if !context.json {
        output::lines([
            format!(
                "An agent, an approver, an executor and a monitor sent signed records to {address}."
            ),
            format!("After {CLEAN_DEPLOYS} clean deploys:"),
            String::new(),
            format!("$ deedbook gate check {GATE_FLAGS}"),
        ])?;
        output::lines(gate_screen::render(&gate))?;
        output::lines(["", "The approver promoted the agent. Then came release 1.7."])?;
        question(&source)?;
    }
    runtime.block_on(server.stop())?;

    let anchors = Anchors { checkpoint: Some(held), ..Anchors::default() };
    let verdict = verify::verify(folder.disk(), &anchors, &|_, _| ())?;
    if context.json {
        let dir = folder.path().display().to_string();
        output::json(&[Played { dir, ok: verdict.ok, records: verdict.records }])?;
        return Ok(if verdict.ok { Exit::Yes } else { Exit::No });
    }
    output::lines(["", "$ deedbook verify --checkpoint kept.checkpoint"])?;
    let exit = announce_ledger(&verdict, false)?;
    suggest(folder.path()).map(|()| exit)
}

fn question(source: &Source) -> Result<()> {
    let mut query = Query::default();
    output::lines(["", "$ deedbook findings"])?;
    read::print::<Finding>(source, query.clone(), None, read::Format::Text)?;
    query.run = Some(BAD_RUN.into());
    output::lines(["", &format!("$ deedbook touched --run {BAD_RUN}")])?;
    read::print::<TouchedRow>(source, query.clone(), None, read::Format::Text)?;
    query.reference = Some(BAD_ACTION.into());
    output::lines(["", &format!("$ deedbook why {BAD_ACTION}")])?;
    read::print_story(source, &query)?;
    output::lines(["", "$ deedbook gate history"])?;
    read::print::<LevelRow>(source, Query::default(), None, read::Format::Text)?;
    output::lines([
        "",
        "The approval was for dropping orders_old. After an untrusted comment, what ran dropped orders.",
        "The ledger noticed, and took the agent's autonomy back.",
    ])
}

fn suggest(folder: &Path) -> Result<()> {
    let program = std::env::args_os().next().unwrap_or_default();
    let quoted = |word: &Path| {
        shlex::try_quote(&word.to_string_lossy()).map(String::from).map_err(Error::invalid_from)
    };
    let program = quoted(Path::new(&program))?;
    let folder = quoted(folder)?;
    output::lines([
        String::new(),
        "The demo's ledger is kept. Try:".into(),
        format!("  {program} ui --dir {folder}"),
        format!("  {program} who postgres://prod/shop --dir {folder}"),
        format!("  {program} impact {BAD_ACTION} --dir {folder}"),
        format!("  {program} report --run {BAD_RUN} --dir {folder}"),
        "Or look at your own agent's work:".into(),
        format!("  {program} import ~/.claude/projects && {program} runs"),
    ])
}
