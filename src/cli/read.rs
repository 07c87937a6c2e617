//! The commands that ask questions.

use std::path::Path;

use clap::Args;
use deedbook_query::{
    Answer, Cause, Completeness, Query, Question,
    answers::{ActionRow, RunRow, Story, TouchedRow, WhoRow},
    resource,
};

use super::{
    Context, Exit,
    filters::{Filters, resource_here},
    output,
    story::{self, Length},
    tables::{self, Tabular},
};
use crate::{Error, Result, open::Source};

/// A table stops here unless asked for more. JSON never does.
const TABLE_ROWS: usize = 500;

/// How an answer is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Text,
}

impl Format {
    pub fn of(context: &Context) -> Self {
        if context.json { Self::Json } else { Self::Text }
    }
}

#[derive(Args)]
pub(super) struct Touched {
    /// Only this path, URI or glob, and all below it
    resource: Option<String>,
    #[command(flatten)]
    filters: Filters<TouchedRow>,
}

#[derive(Args)]
pub(super) struct Who {
    /// A path, a URI or a glob. A bare name that is not in this folder is looked for in every one
    resource: String,
    #[command(flatten)]
    filters: Filters<WhoRow>,
}

/// Names one action.
#[derive(Args)]
pub(super) struct Named {
    /// A row's ref (agent/run/action), or a run/action or action id, or any prefix, that is unambiguous
    #[arg(value_name = "REF", required = true)]
    reference: Option<String>,
    /// Look for the id only under this agent
    #[arg(long)]
    agent: Option<String>,
    /// Look for the id only in this run
    #[arg(long)]
    run: Option<String>,
    /// Take ids as whole, and never as prefixes
    #[arg(long)]
    exact: bool,
}

#[derive(Args)]
#[command(mut_arg("reference", |it| it.required(false).required_unless_present("commit")))]
pub(super) struct Why {
    #[command(flatten)]
    action: Named,
    /// Instead, tell of the action that made this git commit
    #[arg(long, value_name = "SHA", conflicts_with = "reference")]
    commit: Option<String>,
    /// Show long texts whole
    #[arg(long)]
    full: bool,
}

/// The command that lists what a gap leaves out, to follow its sentence.
fn where_to_look(cause: Cause) -> Option<&'static str> {
    match cause {
        Cause::OpaqueCommand => Some("; `actions --opaque` lists them"),
        _ => None,
    }
}

/// Prints what an answer may be missing, and returns the exit status that follows from that.
pub(super) fn conclude(completeness: &Completeness) -> Exit {
    for note in completeness.notes() {
        let gap = completeness.gaps().iter().find(|gap| gap.message == note);
        let hint = gap.and_then(|gap| where_to_look(gap.cause));
        output::note(&format!("note: {note}{}", hint.unwrap_or_default()));
    }
    output::notes("damage", &completeness.damage());
    if completeness.has(Cause::Damage) {
        output::note(
            "next: this answer may be incomplete; to look for damage, run `deedbook verify`",
        );
    }
    if completeness.has(Cause::Unreconciled) {
        output::note("next: an admin runs `deedbook reconcile`, with --from and any later copy");
    } else if completeness.has(Cause::Withheld) {
        output::note(
            "next: the bundle cannot tell; ask within its filter, or ask for a wider export",
        );
    }
    if completeness.is_conclusive() { Exit::Yes } else { Exit::CouldNotTell }
}

/// The usual reasons for an empty answer that the asker did not expect.
fn near_misses(query: &Query) -> impl Iterator<Item = String> {
    let ids = query.run.as_ref().or(query.agent.as_ref());
    let ids = ids.map(|_| "`deedbook runs` lists the agents and their runs".to_owned());
    ids.into_iter().chain(query.resource.as_deref().map(where_else))
}

fn where_else(uri: &str) -> String {
    const HOST: &str = "; a host that was recorded with no URL is tcp://HOST";
    let mut hint = format!("looked for {uri} and all below it");
    let Some(path) = uri.strip_prefix("file://") else { return hint + HOST };
    let name = path.rsplit('/').next().unwrap_or_default();
    if !path.starts_with("**") && !matches!(name, "" | "*" | "**" | "~" | ".") {
        hint += &format!("; 'file://**/{name}' looks in every folder");
    }
    let may_be_host = name.contains('.') && !name.contains('*') && !name.starts_with('.');
    if may_be_host && resource_here(name).is_ok_and(|here| here == uri) {
        hint += HOST;
    }
    hint
}

/// Prints up to `limit` rows of an answer, as JSON Lines or as a table.
pub(super) fn print<Row: Tabular>(
    source: &Source,
    mut query: Query,
    limit: Option<usize>,
    format: Format,
) -> Result<Exit> {
    query.limit = match format {
        Format::Json => limit,
        Format::Text => limit.or(Some(TABLE_ROWS)),
    };
    let mut pager = source.pages::<Row>(&query);
    let mut table = Vec::new();
    let mut is_read = true;
    while is_read && let Some(rows) = pager.next_page()? {
        match format {
            Format::Json => is_read = output::json(&rows)?,
            Format::Text => table.extend(rows),
        }
    }
    let mut completeness = pager.completeness().clone();
    if format == Format::Text {
        print_table(&table, &query, &mut completeness)?;
    }
    if is_read && pager.has_more() {
        completeness.hint(
            "more rows follow; narrow the question, raise --limit, or use --json alone for all",
        );
    }
    Ok(conclude(&completeness))
}

fn print_table<Row: Tabular>(
    rows: &[Row],
    query: &Query,
    completeness: &mut Completeness,
) -> Result<()> {
    if !rows.is_empty() {
        return output::lines(tables::render(rows));
    }
    if let Some(why) = completeness.cannot_tell() {
        return output::line(why);
    }
    for hint in near_misses(query) {
        completeness.hint(hint);
    }
    output::line(if query.indirect.is_some() { "Nothing matches." } else { Row::IF_NONE })
}

impl<Row: Tabular> Filters<Row> {
    /// Prints the answer to these filters, and to what `narrow` adds.
    pub fn print(&self, context: &Context, narrow: impl FnOnce(&mut Query)) -> Result<Exit> {
        let mut query = self.query()?;
        narrow(&mut query);
        let limit = query.limit;
        print::<Row>(&context.source()?, query, limit, Format::of(context))
    }

    pub fn list(self, context: &Context) -> Result<Exit> {
        self.print(context, |_| ())
    }
}

impl Touched {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let resource = self.resource.as_deref().map(resource_here).transpose()?;
        self.filters.print(context, |query| query.resource = resource)
    }
}

impl Who {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let here = resource_here(&self.resource)?;
        let is_anywhere = resource::is_bare_name(&self.resource)
            && !Path::new(&self.resource).exists()
            && !is_named(&context.source()?, &here)?;
        let resource = if is_anywhere { self.resource } else { here };
        self.filters.print(context, |query| query.resource = Some(resource))
    }
}

/// Whether any action names this resource, or something below it.
fn is_named(source: &Source, uri: &str) -> Result<bool> {
    let mut query = Query::default();
    query.resource = Some(uri.to_owned());
    query.limit = Some(1);
    Ok(source.pages::<ActionRow>(&query).next_page()?.is_some_and(|rows| !rows.is_empty()))
}

impl Named {
    pub fn query(self) -> Query {
        let mut query = Query::default();
        query.reference = self.reference;
        query.agent = self.agent;
        query.run = self.run;
        query.exact = self.exact.then_some(true);
        query
    }
}

impl Why {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut query = self.action.query();
        query.commit = self.commit;
        let (story, answer) = one::<Story>(&context.source()?, &query)?;
        if context.json {
            output::json(&[story])?;
        } else {
            let length = if self.full { Length::Full } else { Length::Clipped };
            output::lines(story::render(&story, length))?;
        }
        Ok(conclude(&answer.completeness))
    }
}

/// Puts a run's whole id in place of a prefix, for a command whose filter goes on record.
pub(super) fn complete_run(context: &Context, query: &mut Query) -> Result<()> {
    if query.run.is_none() {
        return Ok(());
    }
    let mut asked = Query::default();
    asked.agent.clone_from(&query.agent);
    asked.run.clone_from(&query.run);
    if let Some(row) = context.source()?.ask::<RunRow>(&asked)?.rows.pop() {
        query.run = Some(row.run);
    }
    Ok(())
}

/// Asks a question that has one row. Returns that, and the rest of the answer.
pub(super) fn one<Row: Question>(source: &Source, query: &Query) -> Result<(Row, Answer<Row>)> {
    let mut answer = source.ask::<Row>(query)?;
    let row = answer.rows.pop().ok_or_else(|| Error::unavailable("the answer has no row"))?;
    Ok((row, answer))
}

/// Prints one action's story for people.
pub(super) fn print_story(source: &Source, query: &Query) -> Result<Exit> {
    let (story, answer) = one::<Story>(source, query)?;
    output::lines(story::render(&story, Length::Clipped))?;
    Ok(conclude(&answer.completeness))
}
