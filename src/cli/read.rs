//! The commands that ask questions.

use std::num::NonZeroUsize;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use deedbook_proto::{Word, v1::Verb};
use deedbook_query::{
    Answer, Cause, Completeness, Query, Question,
    answers::{ActionRow, Story, TouchedRow, WhoRow},
    resource,
};

use super::{
    Context, Exit, output,
    story::{self, Length},
    tables::{self, Tabular},
};
use crate::{Error, Result, open::Source};

/// A table stops here unless asked for more. JSON never does.
const TABLE_ROWS: usize = 500;

/// Parses a flag whose values are an enum's words.
pub(super) fn word<T: Word + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::WORDS.iter().map(|(_, word)| word))
        .try_map(|word| T::from_word(&word).ok_or("unknown word"))
}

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

/// Prints what an answer may be missing, and returns the exit status that follows from that.
pub(super) fn conclude(completeness: &Completeness) -> Exit {
    output::notes("note", &completeness.notes());
    output::notes("damage", &completeness.damage());
    if completeness.has(Cause::Damage) {
        output::note(
            "next: this answer may be incomplete; to look for damage, run `deedbook verify`",
        );
    }
    if completeness.has(Cause::Withheld) {
        output::note(
            "next: the bundle cannot tell; ask within its filter, or ask for a wider export",
        );
    }
    if completeness.is_conclusive() { Exit::Yes } else { Exit::CouldNotTell }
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

impl Choice {
    pub fn query(&self) -> Query {
        let mut query = Query::default();
        query.agent = self.agent.clone();
        query.run = self.run.clone();
        query.class = self.class.clone();
        query.environment = self.environment.clone();
        query.since = self.since.clone();
        query.until = self.until.clone();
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
        print::<Row>(
            &context.source()?,
            query,
            self.limit.map(NonZeroUsize::get),
            Format::of(context),
        )
    }

    pub fn list<Row: Tabular>(self, context: &Context) -> Result<Exit> {
        self.print::<Row>(context, |_| ())
    }
}

/// Normalises a resource that the user named. A relative path starts from the working folder.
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
            query.resource = resource;
            query.verb = self.verb.map(|verb| verb.word().into());
        })
    }
}

impl Who {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let resource = resource_here(&self.resource)?;
        self.filters.print::<WhoRow>(context, |query| {
            query.resource = Some(resource);
            query.verb = self.verb.map(|verb| verb.word().into());
            query.indirect = self.indirect.then_some(true);
        })
    }
}

impl Named {
    pub fn query(self) -> Query {
        let mut query = Query::default();
        query.reference = Some(self.reference);
        query.agent = self.agent;
        query.run = self.run;
        query
    }
}

impl Why {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (story, answer) = one::<Story>(&context.source()?, &self.action.query())?;
        if context.json {
            output::json(&[story])?;
        } else {
            let length = if self.full { Length::Full } else { Length::Clipped };
            output::lines(story::render(&story, length))?;
        }
        Ok(conclude(&answer.completeness))
    }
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
