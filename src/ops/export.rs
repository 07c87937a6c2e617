//! Writing an export to a file, with its manifest.

use std::{
    io::{self, Write},
    path::Path,
};

pub use deedbook_query::export::Sample;
use deedbook_query::{
    Query, Snapshot,
    answers::ActionRow,
    export::{Census, Criteria},
};
use itertools::Itertools;
use serde::Serialize;

use super::operator::Operator;
pub use crate::export::Existing;
use crate::{
    Error, Result,
    bundle::Bundle,
    export::{self, Job, OutputFile, Requester},
    manifest::{Format, SignedManifest, manifest_path},
    open::{Location, Source},
    runtime::block_on,
};

/// How many actions are read for examples of a name.
const ACTIONS_SAMPLED: usize = 1_000;
const NAMES_SHOWN: usize = 8;

/// What to export, and where to.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// What kind of file to write.
    pub format: Format,
    /// The filter. From a bundle, what it leaves unsaid is as in the bundle's own.
    pub query: Query,
    /// The file to write.
    pub path: &'a Path,
    /// What becomes of a file that has that name, or its manifest's.
    pub existing: Existing,
    /// Whether a bundle for an agent or a run holds the headers of all others, and so is provably
    /// complete.
    pub complete: bool,
    /// From a bundle, only these of the selected actions.
    pub sample: Option<Sample>,
}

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
    /// The manifest's file. A bundle holds its own, and what is made from a bundle has none.
    pub manifest: Option<String>,
    /// How many actions it holds, or for OCSF events.
    pub rows: u64,
    /// The size of the ledger that it was made from.
    pub records: u64,
    /// What was selected, with all times fixed.
    pub filter: Criteria,
    /// How many actions the filter left out.
    pub left_out: u64,
    /// How many actions in the period no rule of the policy covers.
    pub no_rule: u64,
    /// Those counts by class and environment.
    pub census: Census,
    /// Whether it is a bundle that has only hashes of the records of other agents and runs.
    pub excerpt: bool,
    /// Whether some of what the filter asks for may be missing: it was erased, or the bundle that
    /// this was made from withholds it.
    pub partial: bool,
    /// The seed, if it is a sample.
    pub seed: Option<String>,
    /// What the filter left out, and what the export cannot show.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// Whether a filter on content may have missed an action, as its content was erased.
fn may_miss_erased(operator: &Operator, filter: &Criteria) -> Result<bool> {
    if !filter.asks_of_content() {
        return Ok(false);
    }
    let mut probe = filter.query();
    probe.limit = Some(1);
    Ok(!operator.source()?.ask::<ActionRow>(&probe)?.completeness.is_conclusive())
}

/// Writes the selected actions to a file. A ledger signs and records that, and a bundle cannot.
pub fn write(
    operator: &Operator,
    request: &Request,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Exported> {
    let mut out = OutputFile::create(request.path, request.existing)?;
    if let Location::Bundle(bundle) = operator.location() {
        return derive(bundle, request, out, progress);
    }
    if request.sample.is_some() {
        return Err(Error::invalid(
            "a sample is drawn from a bundle, so that its maker cannot pick it",
        )
        .then("export a bundle first"));
    }
    let beside = (request.format != Format::Bundle).then(|| manifest_path(request.path));
    let manifest_file = match &beside {
        Some(path) => Some(OutputFile::create(path, request.existing)?),
        None => None,
    };
    let mut asked = export::Request::new(request.format, request.query.clone());
    asked.complete = request.complete;
    let manifest = if let Location::Server(_) = operator.location() {
        let mut counted = Counted { out: &mut out, bytes: 0, progress };
        operator.source()?.download(&asked, &mut counted)?
    } else {
        refuse_own_files(operator, [Some(&out), manifest_file.as_ref()].into_iter().flatten())?;
        make_here(operator, &asked, &mut out, progress)?
    };
    if let Some(mut file) = manifest_file {
        file.write_all(manifest.to_string().as_bytes())?;
        file.publish()?;
    }
    out.publish()?;
    let claim = manifest.claim().clone();
    Ok(Exported {
        manifest: beside.map(|path| path.display().to_string()),
        rows: claim.rows,
        records: manifest.checkpoint().claim().size,
        excerpt: claim.excerpt,
        partial: may_miss_erased(operator, &claim.filter)?,
        notes: claim.notes,
        ..Exported::new(request, claim.filter, claim.census)
    })
}

impl Exported {
    fn new(request: &Request, filter: Criteria, census: Census) -> Self {
        let total = census.total();
        Self {
            format: request.format,
            path: request.path.display().to_string(),
            manifest: None,
            rows: 0,
            records: 0,
            filter,
            left_out: total.left_out,
            no_rule: total.no_rule,
            census,
            excerpt: false,
            partial: false,
            seed: request.sample.as_ref().map(|sample| sample.seed.clone()),
            notes: Vec::new(),
        }
    }
}

/// Refuses to replace a ledger's file, or to write among them, where no erasure looks.
fn refuse_own_files<'a>(
    operator: &Operator,
    files: impl Iterator<Item = &'a OutputFile>,
) -> Result<()> {
    let folder = operator.location().folder()?;
    folder.require_ledger()?;
    for file in files {
        if folder.owns(file.path())? {
            let place = file.path().display();
            return Err(Error::invalid("this is among the ledger's own files").at(place));
        }
    }
    Ok(())
}

fn make_here(
    operator: &Operator,
    request: &export::Request,
    out: &mut OutputFile,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<SignedManifest> {
    let location = operator.location();
    let folder = location.folder()?;
    operator.catch_up();
    let job = Job::prepare(folder.history()?, &*folder.disk(), Requester::OWNER, request)?;
    let append = |request| block_on(async { location.sink().await?.append(request).await });
    job.run(out, &|done, all| progress(Step::Records { done, all }), &append)
}

fn derive(
    bundle: &Path,
    request: &Request,
    mut out: OutputFile,
    progress: &(dyn Fn(Step) + Sync),
) -> Result<Exported> {
    if request.format == Format::Bundle || request.complete {
        return Err(Error::invalid("only a ledger can make a bundle, or complete one"));
    }
    if bundle.canonicalize().is_ok_and(|bundle| bundle == out.path()) {
        return Err(Error::invalid("this is the bundle itself").at(request.path.display()));
    }
    let bundle = Bundle::open(bundle, &|done, all| progress(Step::Records { done, all }))?;
    let sample = request.sample.as_ref();
    let derived = export::derive(&bundle, request.format, &request.query, sample, &mut out)?;
    out.publish()?;
    Ok(Exported {
        rows: derived.rows,
        records: bundle.size(),
        partial: derived.is_partial,
        notes: derived.notes,
        ..Exported::new(request, derived.filter, derived.census)
    })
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
        query.exact = Some(true);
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
