//! The commands that open and close incidents.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use deedbook_proto::{
    stream::Draft,
    v1::{Details, Header, Kind, Outcome, Role, Severity},
};
use deedbook_query::{
    Query,
    answers::{IncidentRow, RunRow, Story},
    text::counted,
};
use deedbook_sdk::clock;
use itertools::Itertools;
use serde_json::json;

use super::{
    Context, Exit,
    context::{block_on, store_in},
    output,
    read::{self, Filters, word},
};
use crate::{
    Error, ErrorKind, Result,
    open::{Source, own_key},
};

#[derive(Subcommand)]
pub(super) enum IncidentCommand {
    /// Open an incident on some actions, or on a whole run. It blocks promotion, and may demote
    #[command(
        after_help = "Examples:\n  deedbook incident open migrate-1.7 --id inc-88 --reason 'orders is gone'\n  deedbook incident open --run release-1.7 --severity critical",
        group = ArgGroup::new("subject").required(true).multiple(true)
    )]
    Open {
        /// Refs (agent/run/action), or action ids that are unambiguous
        #[arg(value_name = "REF", group = "subject")]
        references: Vec<String>,
        /// The whole run, or the run to look for the ids in
        #[arg(long, group = "subject")]
        run: Option<String>,
        /// Look only under this agent
        #[arg(long)]
        agent: Option<String>,
        /// The incident's id. Give it again to add to the incident [default: a new one]
        #[arg(long)]
        id: Option<String>,
        /// How bad it is
        #[arg(long, value_parser = word::<Severity>(), default_value = "high")]
        severity: Severity,
        #[command(flatten)]
        witness: Witness,
    },
    /// Close an incident. Its actions still count against the agent
    #[command(
        after_help = "Example:\n  deedbook incident close inc-88 --reason 'restored from backup'"
    )]
    Close {
        id: String,
        #[command(flatten)]
        witness: Witness,
    },
    /// List the incidents
    #[command(after_help = "Example:\n  deedbook incident list --since 30d")]
    List(Filters),
}

#[derive(Args)]
pub(super) struct Witness {
    /// What happened, or how it was resolved
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
    /// An approver's or a monitor's key [default: one that the local ledger makes, which never attests]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

impl Witness {
    /// Returns the first record's index.
    fn sign(
        self,
        context: &Context,
        id: &str,
        event: Outcome,
        subjects: Vec<Header>,
    ) -> Result<u64> {
        let draft = |subject| {
            let (kind, outcome, incident) = (Kind::Incident.into(), event.into(), id.to_owned());
            let header = Header { kind, outcome, incident, time: clock::now(), ..subject };
            Draft {
                header,
                details: Details { note: self.reason.clone(), ..Details::default() },
                ..Draft::default()
            }
        };
        let drafts = subjects.into_iter().map(draft);
        if self.key.is_some() || context.server()?.is_some() {
            return context.store(self.key.as_deref(), drafts);
        }
        block_on(async {
            let sink = context.sink().await?;
            let folder = context.folder()?;
            let key = own_key(&folder, &sink, Role::Monitor).await?;
            store_in(context.session_on(sink, key), drafts).await
        })
    }
}

fn subjects(source: &Source, mut query: Query, references: Vec<String>) -> Result<Vec<Header>> {
    if references.is_empty() {
        return match &source.ask::<RunRow>(&query)?.rows[..] {
            [] => Err(Error::new(ErrorKind::NotFound, "no such run is known")
                .then("`deedbook runs` lists them")),
            [only] => Ok(vec![Header {
                agent: only.agent.clone(),
                run: only.run.clone(),
                ..Header::default()
            }]),
            _ => Err(Error::invalid("several agents have a run of this id").then("add --agent")),
        };
    }
    let subject = |reference| {
        query.reference = Some(reference);
        let row = read::one::<Story>(source, &query)?.0.action;
        let (agent, run, action, class, environment) =
            (row.agent, row.run, row.action, row.class, row.environment);
        Ok(Header { agent, run, action, class, environment, ..Header::default() })
    };
    references.into_iter().map(subject).collect()
}

fn find(context: &Context, id: &str) -> Result<IncidentRow> {
    let mut query = Query::default();
    query.incident = Some(id.to_owned());
    context.source()?.ask(&query)?.rows.pop().ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no incident is known as `{id}`"))
            .then("`deedbook incident list` shows them")
    })
}

fn close(context: &Context, id: &str, witness: Witness) -> Result<Exit> {
    let open =
        find(context, id)?.subjects.into_iter().filter(|subject| subject.closed_at.is_none());
    let open = open
        .map(|it| (it.agent, it.run, it.action.unwrap_or_default(), it.class, it.environment))
        .unique();
    let subjects: Vec<Header> = open
        .map(|(agent, run, action, class, environment)| Header {
            agent,
            run,
            action,
            class,
            environment,
            ..Header::default()
        })
        .collect();
    if subjects.is_empty() {
        return Err(Error::invalid(format!("the incident `{id}` is closed already")));
    }
    let index = witness.sign(context, id, Outcome::Closed, subjects)?;
    if find(context, id)?.open {
        let message = format!("the incident `{id}` stays open: a more trusted party opened it");
        return Err(Error::new(ErrorKind::Forbidden, message)
            .then("close it with --key and an independent approver's or monitor's key"));
    }
    let sentence = format!("Closed the incident {id}, at index {index}.");
    output::either(context.json, json!({"incident": id, "index": index}), sentence)
        .map(|()| Exit::Yes)
}

impl IncidentCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Open { references, run, agent, id, severity, witness } => {
                let mut query = Query::default();
                (query.run, query.agent) = (run, agent);
                let noun = if references.is_empty() { "run" } else { "action" };
                let mut subjects = subjects(&context.source()?, query, references)?;
                subjects.iter_mut().for_each(|subject| subject.set_severity(severity));
                let new_id = || format!("inc-{}", hex::encode(rand::random::<[u8; 4]>()));
                let id = id.filter(|id| !id.is_empty()).unwrap_or_else(new_id);
                let about = counted(subjects.len() as u64, noun);
                let index = witness.sign(context, &id, Outcome::Opened, subjects)?;
                let sentence = format!("Opened the incident {id} on {about}, at index {index}.");
                output::either(context.json, json!({"incident": id, "index": index}), sentence)
                    .map(|()| Exit::Yes)
            }
            Self::Close { id, witness } => close(context, &id, witness),
            Self::List(filters) => filters.list::<IncidentRow>(context),
        }
    }
}
