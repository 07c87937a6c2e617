//! Writing an export to a file, with its manifest.

use std::{
    io::{self, Write},
    path::Path,
};

use deedbook_query::{Query, Scope, answers::ActionRow, export::Criteria};
use itertools::Itertools;
use serde::Serialize;

use super::operator::Operator;
use crate::{
    Error, Result,
    export::{Job, OutputFile, Request},
    manifest::{Format, SignedManifest, manifest_path},
    open::{Location, Source},
    runtime::block_on,
};

/// How many actions are read for examples of a name.
const ACTIONS_SAMPLED: usize = 1_000;
const NAMES_SHOWN: usize = 8;

/// How far an export has come.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// It is made here.
    Records {
        /// How many records have been read.
        done: u64,
        /// How many there are.
        all: u64,
    },
    /// A server makes it, and this many bytes have arrived.
    Downloaded(u64),
}

/// An export that was written.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// What kind of file it is.
    pub format: Format,
    /// The file.
    pub path: String,
    /// The manifest's file. A bundle holds its own.
    pub manifest: Option<String>,
    /// How many actions it holds, or for OCSF events.
    pub rows: u64,
    /// The size of the ledger that it was made from.
    pub records: u64,
    /// What was selected, with all times fixed.
    pub filter: Criteria,
    /// What the export cannot show.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// Writes the actions that `query` selects to a signed file, and records that in the ledger.
pub fn write(
    operator: &Operator,
    format: Format,
    query: Query,
    path: &Path,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Exported> {
    let request = Request::new(format, query);
    let beside = (format != Format::Bundle).then(|| manifest_path(path));
    let mut out = OutputFile::create(path)?;
    let manifest_file = beside.as_deref().map(OutputFile::create).transpose()?;
    let manifest = match operator.location() {
        Location::Server(_) => {
            let mut counted = Counted { out: &mut out, bytes: 0, progress };
            operator.source()?.download(&request, &mut counted)?
        }
        _ => make_here(operator, request, path, &mut out, progress)?,
    };
    if let Some(mut file) = manifest_file {
        file.write_all(manifest.to_string().as_bytes())?;
        file.publish()?;
    }
    out.publish()?;
    let claim = manifest.claim();
    Ok(Exported {
        format,
        path: path.display().to_string(),
        manifest: beside.map(|path| path.display().to_string()),
        rows: claim.rows,
        records: manifest.checkpoint().claim().size,
        filter: claim.filter.clone(),
        notes: claim.notes.clone(),
    })
}

fn make_here(
    operator: &Operator,
    request: Request,
    path: &Path,
    out: &mut OutputFile,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<SignedManifest> {
    let location = operator.location();
    let folder = location.folder()?;
    operator.catch_up();
    let history = folder.history()?;
    // An export must not replace a ledger's file, nor lie among them where no erasure looks.
    if folder.owns(out.path())? {
        return Err(Error::invalid("this is among the ledger's own files").at(path.display()));
    }
    let job = Job::prepare(history, &*folder.disk(), Scope::All, request)?;
    let append = |request| block_on(async { location.sink().await?.append(request).await });
    job.run(out, &|done, all| progress(Step::Records { done, all }), &append)
}

/// Tells of the bytes that pass.
struct Counted<'a> {
    out: &'a mut dyn Write,
    bytes: u64,
    progress: &'a (dyn Fn(Step) + Sync),
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.bytes += written as u64;
        (self.progress)(Step::Downloaded(self.bytes));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Explains an empty export: a sentence for each name in the filter that no action has.
pub fn unknown_names(source: &Source, filter: &Criteria) -> Result<Vec<String>> {
    type Asked = fn(&mut Query) -> &mut Option<String>;
    type Stated = fn(&ActionRow) -> &String;
    let fields: [(&str, &Option<String>, Asked, Stated); 4] = [
        ("agent", &filter.agent, |it| &mut it.agent, |it| &it.agent),
        ("run", &filter.run, |it| &mut it.run, |it| &it.run),
        ("class", &filter.class, |it| &mut it.class, |it| &it.class),
        ("environment", &filter.environment, |it| &mut it.environment, |it| &it.environment),
    ];
    let mut sentences = Vec::new();
    for (field, name, asked, stated) in fields {
        let Some(name) = name else { continue };
        let mut query = Query::default();
        query.limit = Some(1);
        *asked(&mut query) = Some(name.clone());
        if source.ask::<ActionRow>(&query)?.rows.is_empty() {
            let known = known_names(source, stated)?;
            sentences.push(format!("no action has the {field} `{name}`{known}"));
        }
    }
    Ok(sentences)
}

/// The end of a sentence that lists the values of one field of actions.
fn known_names(source: &Source, stated: fn(&ActionRow) -> &String) -> Result<String> {
    let mut query = Query::default();
    query.limit = Some(ACTIONS_SAMPLED);
    let sample = source.ask::<ActionRow>(&query)?;
    let mut known = sample.rows.iter().map(stated).filter(|name| !name.is_empty()).unique();
    let shown = known.by_ref().take(NAMES_SHOWN).map(|name| format!("`{name}`")).join(", ");
    Ok(if shown.is_empty() {
        String::new()
    } else if known.next().is_some() || sample.next.is_some() {
        format!("; the ledger has, for example, {shown}")
    } else {
        format!("; the ledger has {shown}")
    })
}
