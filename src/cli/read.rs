//! The commands that ask questions.

use std::num::NonZeroUsize;

use clap::Args;
use deedbook_proto::{Word, v1::Verb};
use deedbook_query::{
    Answer, Query, Question,
    answers::{ActionRow, Story, TouchedRow, WhoRow},
    resource,
};

use super::{
    Context, Exit, output,
    review::word,
    story,
    tables::{self, Tabular},
};
use crate::{Error, Result, open::Source};

/// A table stops here unless asked for more. JSON never does.
const TABLE_ROWS: usize = 500;
const PAGE_ROWS: usize = 10_000;

/// Which actions are meant.
#[derive(Args, Default)]
pub(super) struct Choice {
    /// Only this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only this run
    #[arg(long)]
    run: Option<String>,
    /// Only this class of action, such as shell or deploy
    #[arg(long)]
    class: Option<String>,
    /// Only this environment, such as prod
    #[arg(long)]
    environment: Option<String>,
    /// From this time: RFC 3339, a date (UTC), or a span before now such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time, exclusive
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(Args, Default)]
pub(super) struct Filters {
    #[command(flatten)]
    choice: Choice,
    /// At most this many rows [default: 500 in a table, all with --json]
    #[arg(long, value_name = "ROWS")]
    pub limit: Option<NonZeroUsize>,
}

#[derive(Args)]
pub(super) struct Actions {
    /// Only those with a command that could not be read in full
    #[arg(long)]
    opaque: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Args)]
pub(super) struct Touched {
    /// Only this path, URI or glob, and all below it
    resource: Option<String>,
    /// Only this verb
    #[arg(long, value_parser = word::<Verb>())]
    verb: Option<Verb>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Args)]
pub(super) struct Who {
    /// A path, a URI or a glob. 'file://**/NAME' looks in every folder
    resource: String,
    /// Only this verb
    #[arg(long, value_parser = word::<Verb>())]
    verb: Option<Verb>,
    /// List instead what may have reached it through a folder above or a wildcard
    #[arg(long)]
    indirect: bool,
    #[command(flatten)]
    filters: Filters,
}

/// Names one action.
#[derive(Args)]
pub(super) struct Named {
    /// A row's ref (agent/run/action), or a run/action or action id that is unambiguous
    #[arg(value_name = "REF")]
    reference: String,
    /// Look for the id only under this agent
    #[arg(long)]
    agent: Option<String>,
    /// Look for the id only in this run
    #[arg(long)]
    run: Option<String>,
}

#[derive(Args)]
pub(super) struct Why {
    #[command(flatten)]
    action: Named,
    /// Show long texts whole
    #[arg(long)]
    full: bool,
}

/// Tells what an answer could not see. With damage the answer may be wrong, so it is no "yes".
pub(super) fn caveats(notes: &[String], damage: &[String]) -> Exit {
    output::notes("note", notes);
    if damage.is_empty() {
        return Exit::Yes;
    }
    output::notes("damage", damage);
    output::note("next: this answer may be incomplete; to look for damage, run `deedbook verify`");
    Exit::CouldNotTell
}

/// Stands where an empty answer would, if content that a bundle withholds could have filled it.
pub(super) const CANNOT_TELL: &str = "Cannot tell: this bundle withholds content that bears on it.";

/// As [`caveats`], for an answer that withheld content may have emptied.
pub(super) fn caveats_unless(cannot_tell: bool, notes: &[String], damage: &[String]) -> Exit {
    let exit = caveats(notes, damage);
    if !cannot_tell {
        return exit;
    }
    output::note("next: the bundle cannot tell; ask within its filter, or ask for a wider export");
    Exit::CouldNotTell
}

/// The usual reasons for an empty answer that the asker did not expect.
fn near_misses(query: &Query) -> impl Iterator<Item = String> {
    let ids = query.run.as_ref().or(query.agent.as_ref());
    let ids = ids.map(|_| "ids must be given whole; `deedbook runs` lists them".to_owned());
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

/// Follows the pages of one answer up to `limit`.
pub(super) fn print<Row: Tabular>(
    source: &Source,
    mut query: Query,
    limit: Option<usize>,
    json: bool,
) -> Result<Exit> {
    let mut wanted = limit.unwrap_or(if json { usize::MAX } else { TABLE_ROWS });
    let (mut rows, mut notes, mut damage) = (Vec::new(), Vec::new(), Vec::new());
    let (mut is_partial, mut has_rows) = (false, false);
    while wanted > 0 {
        query.limit = Some(if Row::IS_AGGREGATE { wanted } else { wanted.min(PAGE_ROWS) });
        let page = source.ask::<Row>(&query)?;
        wanted = wanted.saturating_sub(page.rows.len());
        (is_partial, has_rows) = (is_partial || page.is_partial, has_rows || !page.rows.is_empty());
        for (all, new) in [(&mut notes, page.notes), (&mut damage, page.damage)] {
            let unseen: Vec<String> = new.into_iter().filter(|text| !all.contains(text)).collect();
            all.extend(unseen);
        }
        let is_read = !json || output::json(&page.rows)?;
        rows.extend(page.rows.into_iter().filter(|_| !json));
        query.cursor = page.next.filter(|_| is_read);
        if query.cursor.is_none() {
            break;
        }
    }
    match rows.is_empty() {
        true if !json && is_partial => output::line(CANNOT_TELL)?,
        true if !json => {
            output::line(if query.indirect.is_some() { "Nothing matches." } else { Row::IF_NONE })?;
            notes.extend(near_misses(&query));
        }
        true => {}
        false => output::lines(tables::render(&rows))?,
    }
    if query.cursor.is_some() {
        notes.push(
            "more rows follow; narrow the question, raise --limit, or use --json alone for all"
                .into(),
        );
    }
    Ok(caveats_unless(is_partial && !has_rows, &notes, &damage))
}

impl Choice {
    pub fn query(&self) -> Query {
        let mut query = Query::default();
        (query.agent, query.run) = (self.agent.clone(), self.run.clone());
        (query.class, query.environment) = (self.class.clone(), self.environment.clone());
        (query.since, query.until) = (self.since.clone(), self.until.clone());
        query
    }
}

impl Filters {
    pub fn query(&self) -> Query {
        self.choice.query()
    }

    /// Prints the answer to these filters, and to what `narrow` adds.
    pub fn print<Row: Tabular>(
        &self,
        context: &Context,
        narrow: impl FnOnce(&mut Query),
    ) -> Result<Exit> {
        let mut query = self.query();
        narrow(&mut query);
        print::<Row>(&context.source()?, query, self.limit.map(NonZeroUsize::get), context.json)
    }

    pub fn list<Row: Tabular>(self, context: &Context) -> Result<Exit> {
        self.print::<Row>(context, |_| ())
    }
}

/// A relative path starts from the working folder.
pub(super) fn resource_here(name: &str) -> Result<String> {
    if name.is_empty() {
        return Err(Error::invalid("the resource is empty")
            .then("name a path or a URI, or `.` for this folder"));
    }
    Ok(resource::normalise(name, &std::env::current_dir().unwrap_or_default().to_string_lossy()))
}

impl Actions {
    pub fn run(self, context: &Context) -> Result<Exit> {
        self.filters.print::<ActionRow>(context, |query| query.opaque = self.opaque.then_some(true))
    }
}

impl Touched {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let resource = self.resource.as_deref().map(resource_here).transpose()?;
        self.filters.print::<TouchedRow>(context, |query| {
            (query.resource, query.verb) = (resource, self.verb.map(|verb| verb.word().into()));
        })
    }
}

impl Who {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let resource = resource_here(&self.resource)?;
        self.filters.print::<WhoRow>(context, |query| {
            (query.resource, query.verb) =
                (Some(resource), self.verb.map(|verb| verb.word().into()));
            query.indirect = self.indirect.then_some(true);
        })
    }
}

impl Named {
    pub fn query(self) -> Query {
        let mut query = Query::default();
        (query.reference, query.agent, query.run) = (Some(self.reference), self.agent, self.run);
        query
    }
}

impl Why {
    pub fn run(self, context: &Context) -> Result<Exit> {
        tell(&context.source()?, &self.action.query(), context.json, self.full)
    }
}

/// The row of a question that has one, with its notes and damage.
pub(super) fn one<Row: Question>(source: &Source, query: &Query) -> Result<(Row, Answer<Row>)> {
    let mut answer = source.ask::<Row>(query)?;
    let row = answer.rows.pop().ok_or_else(|| Error::unavailable("the answer has no row"))?;
    Ok((row, answer))
}

pub(super) fn tell(source: &Source, query: &Query, json: bool, is_full: bool) -> Result<Exit> {
    let answer = source.ask::<Story>(query)?;
    match json {
        true => drop(output::json(&answer.rows)?),
        false => output::lines(answer.rows.iter().flat_map(|told| story::render(told, is_full)))?,
    }
    Ok(caveats_unless(answer.is_partial, &answer.notes, &answer.damage))
}
