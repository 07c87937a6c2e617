//! The commands that an auditor uses.

use std::path::PathBuf;

use clap::Args;
use deedbook_proto::{
    proof::{ConsistencyProof, RecordProof},
    trust::Trust,
};
use deedbook_query::{Completeness, text::counted};
use deedbook_sdk::input;
use futures_util::future::join_all;
use serde_json::json;

use super::{Context, Exit, context::block_on, output, read::conclude};
use crate::{
    Error, Result,
    manifest::manifest_path,
    verify::{self, Anchors, ProofRequest, Verdict, best_checkpoint, load_checkpoint, load_trust},
    witness,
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

fn print_text(context: &Context, text: &str, object: serde_json::Value) -> Result<()> {
    if context.json { output::json(&[object]).map(drop) } else { output::lines(text.lines()) }
}

impl Checkpoint {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let source = context.source()?;
        let checkpoint =
            best_checkpoint(&source.log()?, if self.witnessed { 0 } else { u64::MAX })?;
        if self.witnessed && checkpoint.note().signatures().len() == 1 {
            output::note(
                "No witness has cosigned this ledger yet; `deedbook serve --witnesses FILE` asks them.",
            );
            return Ok(Exit::No);
        }
        let (claim, note) = (checkpoint.claim(), checkpoint.to_string());
        let object = json!({"origin": claim.origin, "size": claim.size, "root": hex::encode(claim.root), "note": note});
        print_text(context, &note, object)?;
        Ok(conclude(&Completeness::of_damage(source.damage())))
    }
}

fn needs_outside_keys() -> Error {
    Error::invalid("the keys inside a bundle prove nothing, as a forger would put in their own")
        .then("get the output of `deedbook trust` from the ledger's owner, and give it to `verify --trust`")
}

pub(super) fn trust(context: &Context) -> Result<Exit> {
    if context.bundle.is_some() {
        return Err(needs_outside_keys());
    }
    let source = context.source()?;
    let log = source.log()?;
    let text = log.trust_file();
    print_text(context, &text, json!({"logs": log.log_keys, "text": text}))?;
    Ok(conclude(&Completeness::of_damage(source.damage())))
}

impl Prove {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let [from, to] =
            [self.from, self.to].map(|path| path.as_deref().map(load_checkpoint).transpose());
        let (from, to) = (from?, to?);
        let [old_size, size] = [&from, &to].map(|held| held.as_ref().map(|held| held.claim().size));
        let text = context.source()?.prove(ProofRequest {
            index: self.index,
            from: old_size,
            to: size,
        })?;
        // Only sizes were asked with, and another history may have the same ones.
        let against = match from {
            Some(old) => {
                let proof: ConsistencyProof = text.parse().map_err(Error::unavailable_from)?;
                proof.follows(old.claim()).then_some(proof.checkpoint)
            }
            None => Some(text.parse::<RecordProof>().map_err(Error::unavailable_from)?.checkpoint),
        };
        if !against.is_some_and(|own| to.is_none_or(|to| to.claim() == own.claim())) {
            output::note("There is no proof: the ledger does not extend that checkpoint.");
            return Ok(Exit::No);
        }
        print_text(context, &text, json!({"proof": text})).map(|()| Exit::Yes)
    }
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let checkpoint = self.checkpoint.as_deref().map(load_checkpoint).transpose()?;
        let trust = self.trust.as_deref().map(load_trust).transpose()?;
        if let Some(path) = &context.bundle {
            if self.proof.is_some() || self.export.is_some() {
                return Err(Error::invalid("give only one of --bundle, --export and --proof"));
            }
            let trust = trust.ok_or_else(needs_outside_keys)?;
            let verdict = output::with_progress(|progress| {
                verify::verify_bundle(path, &trust, checkpoint.as_ref(), progress)
            })?;
            let checked = "every signature, key, commitment and hash is right, and a trusted key signed the bundle";
            let held = checkpoint.map(|held| {
                format!(
                    ".\nThe checkpoint that you hold matches: the first {} records have not changed since you got it",
                    held.claim().size
                )
            });
            let success =
                format!("{} records: {checked}{}", verdict.records, held.unwrap_or_default());
            return announce(&verdict, context.json, &success);
        }
        if let (Some(path), Some(trust)) = (&self.export, &trust) {
            let manifest = self.manifest.unwrap_or_else(|| manifest_path(path));
            let verdict = verify::verify_export(path, &manifest, trust)?;
            return announce(&verdict, context.json, "this is the file that a trusted key signed");
        }
        if let (Some(path), Some(trust)) = (&self.proof, &trust) {
            let verdict =
                verify::verify_proof(&input::read_note(path)?, trust, checkpoint.as_ref());
            return announce(
                &verdict.map_err(|error| error.at(path.display()))?,
                context.json,
                "the proof holds",
            );
        }
        // Witnesses first: a live ledger is then at least as large as what they say.
        let from_witnesses = trust
            .as_ref()
            .map(|trust| ask_witnesses(trust, context))
            .transpose()?
            .unwrap_or_default();
        let anchors = Anchors { checkpoint, trust, from_witnesses };
        let verdict = output::with_progress(|progress| match context.server()? {
            Some(_) => context.source()?.verify(&anchors, progress),
            None => context.read_folder(|folder| {
                folder.require_ledger()?;
                verify::verify(folder.disk(), &anchors, progress)
            }),
        })?;
        announce_ledger(&verdict, context.json)
    }
}

fn ask_witnesses(
    trust: &Trust,
    context: &Context,
) -> Result<Vec<deedbook_proto::checkpoint::SignedCheckpoint>> {
    let (tls, origins) =
        (context.tls(), itertools::Itertools::unique(trust.logs().iter().map(|log| log.name())));
    let urls = || trust.witnesses().filter_map(|witness| witness.url.as_deref());
    let asked = origins.flat_map(|origin| urls().map(move |url| (url, origin)));
    let answers = join_all(asked.map(|(url, origin)| witness::ask_last(url, origin, &tls)));
    block_on(async { Ok(answers.await.into_iter().flatten().collect()) })
}

pub(super) fn announce_ledger(verdict: &Verdict, json: bool) -> Result<Exit> {
    let anchor = match verdict.anchored {
        true => format!("; the first {} match what you hold", verdict.anchored_records),
        false => String::new(),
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
