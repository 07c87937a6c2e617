//! `export`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use clap::Args;
use deedbook_query::{Query, Scope, answers::ActionRow, export::Criteria, text::counted};
use itertools::Itertools;
use serde_json::json;

use super::{
    Context, Exit,
    context::block_on,
    output,
    read::{Choice, resource_here},
};
use crate::{
    Error, Result,
    export::{Job, OutputFile, Request},
    manifest::{Format, SignedManifest, manifest_path},
    open::{CLUSTER_FILE, Folder},
};

/// How many actions are read for examples of a name, and how many names are shown.
const ACTIONS_SAMPLED: usize = 1_000;
const NAMES_SHOWN: usize = 8;

/// Write the chosen actions to a signed file for an auditor, and record that in the ledger
#[derive(Args)]
#[command(after_help = "\
Examples:
  deedbook export --format bundle --environment prod --since 2026-01-01 --until 2026-04-01 --out q1.bundle
  deedbook export --format csv --class deploy --out changes.csv")]
pub(super) struct Export {
    /// The file to write. Except for a bundle, FILE.manifest is written beside it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// What kind of file to write
    #[arg(long, value_enum)]
    format: Format,
    #[command(flatten)]
    choice: Choice,
    /// Only actions that concerned this path, URI or glob. A bundle cannot prove that complete
    #[arg(long)]
    resource: Option<String>,
    /// Only actions with a command that could not be read in full. Nor can it prove that
    #[arg(long)]
    opaque: bool,
}

/// An export must not replace a ledger's file, nor lie among them where no erasure looks.
fn refuse_inside(ledger: &Folder, out: &OutputFile, path: &Path) -> Result<()> {
    let root = ledger.path().canonicalize()?;
    let is_own = |name| out.folder().starts_with(root.join(name));
    let is_marker = out.folder() == root
        && ["FORMAT", "HALTED", CLUSTER_FILE].iter().any(|it| path.ends_with(it));
    let folders = ["aside", "catalog", "index", "keys", "run", "segments", "spool", "witnessed"];
    match is_marker || folders.into_iter().any(is_own) {
        true => Err(Error::invalid("this is among the ledger's own files").at(path.display())),
        false => Ok(()),
    }
}

/// A sentence for each name in the filter that no action has.
fn unknown_names(context: &Context, filter: &Criteria) -> Result<Vec<String>> {
    type Asked = fn(&mut Query) -> &mut Option<String>;
    type Stated = fn(&ActionRow) -> &String;
    let fields: [(&str, &Option<String>, Asked, Stated); 4] = [
        ("agent", &filter.agent, |it| &mut it.agent, |it| &it.agent),
        ("run", &filter.run, |it| &mut it.run, |it| &it.run),
        ("class", &filter.class, |it| &mut it.class, |it| &it.class),
        ("environment", &filter.environment, |it| &mut it.environment, |it| &it.environment),
    ];
    let (source, mut sentences) = (context.source()?, Vec::new());
    for (field, name, asked, stated) in fields {
        let Some(name) = name else { continue };
        let mut query = Query::default();
        query.limit = Some(1);
        *asked(&mut query) = Some(name.clone());
        if !source.ask::<ActionRow>(&query)?.rows.is_empty() {
            continue;
        }
        query.limit = Some(ACTIONS_SAMPLED);
        *asked(&mut query) = None;
        let sample = source.ask::<ActionRow>(&query)?;
        let mut known = sample.rows.iter().map(stated).filter(|it| !it.is_empty()).unique();
        let shown = known.by_ref().take(NAMES_SHOWN).map(|it| format!("`{it}`")).join(", ");
        let shown = match (shown.is_empty(), known.next().is_some() || sample.next.is_some()) {
            (true, _) => String::new(),
            (false, true) => format!("; the ledger has, for example, {shown}"),
            (false, false) => format!("; the ledger has {shown}"),
        };
        sentences.push(format!("no action has the {field} `{name}`{shown}"));
    }
    Ok(sentences)
}

impl Export {
    fn request(&self) -> Result<Request> {
        let mut query = self.choice.query();
        query.resource = self.resource.as_deref().map(resource_here).transpose()?;
        query.opaque = Some(self.opaque);
        Ok(Request::new(self.format, query))
    }

    fn write(
        &self,
        context: &Context,
        request: Request,
        out: &mut OutputFile,
    ) -> Result<SignedManifest> {
        if context.server()?.is_some() {
            let bar = indicatif::ProgressBar::no_length();
            bar.set_style(
                indicatif::ProgressStyle::with_template("{spinner} {bytes}, {bytes_per_sec}")
                    .map_err(Error::invalid_from)?,
            );
            let manifest = context.source()?.download(&request, &mut bar.wrap_write(out));
            bar.finish_and_clear();
            return manifest;
        }
        let folder = context.folder()?;
        context.catch_up();
        let history = folder.history()?;
        refuse_inside(&folder, out, &self.out)?;
        let job = Job::prepare(history, &*folder.disk(), Scope::All, request)?;
        let append = |request| block_on(async { context.sink().await?.append(request).await });
        output::with_progress(|progress| job.run(out, progress, &append))
    }

    pub fn run(self, context: &Context) -> Result<Exit> {
        let (format, request) = (self.format, self.request()?);
        let beside = (format != Format::Bundle).then(|| manifest_path(&self.out));
        let mut out = OutputFile::create(&self.out)?;
        let manifest_file = beside.as_deref().map(OutputFile::create).transpose()?;
        let manifest = self.write(context, request, &mut out)?;
        if let Some(mut file) = manifest_file {
            file.write_all(manifest.to_string().as_bytes())?;
            file.publish()?;
        }
        out.publish()?;

        let (claim, size) = (manifest.claim(), manifest.checkpoint().claim().size);
        let object = json!({
            "format": format,
            "path": self.out.to_string_lossy(),
            "manifest": beside.as_deref().map(Path::to_string_lossy),
            "rows": claim.rows,
            "records": size,
            "filter": claim.filter,
        });
        let (rows, path) = (counted(claim.rows, format.row_noun()), self.out.display());
        let also = beside.map(|it| format!(", and its manifest to {}", it.display()));
        let sentence = format!(
            "Wrote {rows} ({}), from a ledger of {size} records, to {path}{}.",
            claim.filter,
            also.unwrap_or_default()
        );
        output::either(context.json, object, sentence)?;
        if claim.rows == 0 {
            output::note("warning: the filter selects no action");
            // The export is made and on record, so a failure to explain it must not fail it.
            output::notes("warning", &unknown_names(context, &claim.filter).unwrap_or_default());
        }
        output::notes("note", &claim.notes);
        if format == Format::Bundle && claim.filter != Default::default() {
            output::note(
                "note: a bundle also shows the ids, times and outcomes of every record that the filter does not select",
            );
        }
        Ok(Exit::Yes)
    }
}
