//! The commands that an auditor uses.

use std::path::{Path, PathBuf};

use clap::Args;
use deedbook_proto::{checkpoint::SignedCheckpoint, trust::Trust};
use deedbook_query::{Completeness, text::counted};
use deedbook_sdk::input;
use serde::Serialize;

use super::{Context, Exit, output, read::conclude};
use crate::{
    Error, Result,
    manifest::manifest_path,
    ops::proofs::{self, Claim},
    verify::{self, Verdict, load_checkpoint, load_trust},
};

#[derive(Args)]
pub(super) struct Checkpoint {
    /// The latest one that witnesses have cosigned, with their signatures
    #[arg(long)]
    witnessed: bool,
}

#[derive(Args)]
pub(super) struct Prove {
    /// The record to prove
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    index: Option<u64>,
    /// Prove instead that the ledger extends this older checkpoint
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Prove against this checkpoint [default: the latest witnessed one, or else the latest]
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Verify {
    /// A checkpoint that was kept elsewhere, which the ledger must contain
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The log keys and witnesses to trust. Witnesses that have a URL are asked
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// Check this output of `prove`, with no ledger
    #[arg(long, value_name = "FILE", requires = "trust")]
    proof: Option<PathBuf>,
    /// Check this CSV, JSONL, OCSF or HTML export against its signed manifest, with no ledger
    #[arg(long, value_name = "FILE", requires = "trust", conflicts_with_all = ["proof", "checkpoint"])]
    export: Option<PathBuf>,
    /// That export's manifest [default: FILE.manifest]
    #[arg(long, value_name = "FILE", requires = "export")]
    manifest: Option<PathBuf>,
}

/// Prints a result as JSON, or else its text.
fn print_text(context: &Context, result: &impl Serialize, text: &str) -> Result<()> {
    if context.json { output::json(&[result]).map(drop) } else { output::lines(text.lines()) }
}

fn load_if_named<T>(path: Option<&Path>, load: fn(&Path) -> Result<T>) -> Result<Option<T>> {
    path.map(load).transpose()
}

impl Checkpoint {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let source = context.source()?;
        let checkpoint = if self.witnessed {
            proofs::witnessed_checkpoint(&source)?
        } else {
            Some(proofs::latest_checkpoint(&source)?)
        };
        let Some(checkpoint) = checkpoint else {
            output::note(
                "No witness has cosigned this ledger yet; `deedbook serve --witnesses FILE` asks them.",
            );
            return Ok(Exit::No);
        };
        print_text(context, &checkpoint, &checkpoint.note)?;
        Ok(conclude(&Completeness::of_damage(source.damage())))
    }
}

pub(super) fn trust(context: &Context) -> Result<Exit> {
    if context.options().bundle.is_some() {
        return Err(proofs::needs_outside_keys());
    }
    let source = context.source()?;
    let file = proofs::trust_file(&source)?;
    print_text(context, &file, &file.text)?;
    Ok(conclude(&Completeness::of_damage(source.damage())))
}

impl Prove {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let claim = match &self.from {
            Some(path) => Claim::Extends(Box::new(load_checkpoint(path)?)),
            None => Claim::Holds(self.index.unwrap_or_default()),
        };
        let against = load_if_named(self.to.as_deref(), load_checkpoint)?;
        let Some(proof) = proofs::prove(&context.source()?, &claim, against.as_ref())? else {
            output::note("There is no proof: the ledger does not extend that checkpoint.");
            return Ok(Exit::No);
        };
        print_text(context, &proof, &proof.proof)?;
        Ok(Exit::Yes)
    }
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let held = load_if_named(self.checkpoint.as_deref(), load_checkpoint)?;
        let trust = load_if_named(self.trust.as_deref(), load_trust)?;
        let options = context.options();
        if let Some(path) = &options.bundle {
            if self.proof.is_some() || self.export.is_some() {
                return Err(Error::invalid("give only one of --bundle, --export and --proof"));
            }
            let trust = trust.ok_or_else(proofs::needs_outside_keys)?;
            return verify_bundle(context, path, &trust, held.as_ref());
        }
        if let (Some(path), Some(trust)) = (&self.export, &trust) {
            let manifest = self.manifest.unwrap_or_else(|| manifest_path(path));
            let verdict = verify::verify_export(path, &manifest, trust)?;
            return announce(&verdict, context.json, "this is the file that a trusted key signed");
        }
        if let (Some(path), Some(trust)) = (&self.proof, &trust) {
            let verdict = verify::verify_proof(&input::read_note(path)?, trust, held.as_ref())
                .map_err(|error| error.at(path.display()))?;
            return announce(&verdict, context.json, "the proof holds");
        }
        let operator = context.operator()?;
        let verdict = output::with_progress(|progress| {
            proofs::verify_ledger(&operator, held, trust, &options.tls(), progress)
        })?;
        announce_ledger(&verdict, context.json)
    }
}

fn verify_bundle(
    context: &Context,
    path: &Path,
    trust: &Trust,
    held: Option<&SignedCheckpoint>,
) -> Result<Exit> {
    let verdict =
        output::with_progress(|progress| verify::verify_bundle(path, trust, held, progress))?;
    let mut success = format!(
        "{} records: every signature, key, commitment and hash is right, and a trusted key signed the bundle",
        verdict.records
    );
    if let Some(held) = held {
        success += &format!(
            ".\nThe checkpoint that you hold matches: the first {} records have not changed since you got it",
            held.claim().size
        );
    }
    let exit = announce(&verdict, context.json, &success)?;
    let is_unproved = verdict.export.is_some_and(|export| !export.complete);
    Ok(if is_unproved { Exit::CouldNotTell } else { exit })
}

/// Prints the verdict on a whole ledger, and returns the exit status that follows from it.
pub(super) fn announce_ledger(verdict: &Verdict, json: bool) -> Result<Exit> {
    let anchor = if verdict.anchored {
        format!("; the first {} match what you hold", verdict.anchored_records)
    } else {
        String::new()
    };
    let checked = "every signature, key, commitment, hash, checkpoint and index is right";
    announce(verdict, json, &format!("{} records: {checked}{anchor}", verdict.records))
}

fn announce(verdict: &Verdict, json: bool, success: &str) -> Result<Exit> {
    let exit = if verdict.ok { Exit::Yes } else { Exit::No };
    if json {
        return output::json(&[verdict]).map(|_| exit);
    }
    match (&verdict.fault, &verdict.export) {
        (Some(fault), _) => output::line(fault.after("FAILED"))?,
        (None, Some(export)) if !export.complete => {
            output::lines(format!("INTACT, but completeness is NOT proved: {success}.").lines())?;
        }
        (None, _) => output::lines(format!("OK: {success}.").lines())?,
    }
    let erased = verdict.erasures.filter(|count| *count > 0).map(|count| {
        format!(
            "some content is gone, by {} on record; `deedbook erasures` lists who erased what, and why",
            counted(count, "erasure")
        )
    });
    let notes = verdict.notes.iter().chain(&erased).map(|note| ("Note", note));
    for (label, text) in notes.chain(verdict.next_step.iter().map(|step| ("Next", step))) {
        let text = format!("{label}: {}.", output::inert(text));
        output::lines(textwrap::wrap(&text, output::width()))?;
    }
    Ok(exit)
}
