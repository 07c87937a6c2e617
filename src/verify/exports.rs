//! Checking an export with no ledger at hand.

use std::{cmp::Ordering, fs::File, io::Read, path::Path};

use deedbook_proto::{checkpoint::SignedCheckpoint, trust::Trust};
use deedbook_query::{
    export::{Census, Criteria},
    text::counted,
    time,
};
use deedbook_sdk::input;
use deedbook_store::fault::{Fault, Rule};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Anchors, Verdict};
use crate::{
    Error, Reason, Result, bundle,
    manifest::{Format, SignedManifest},
};

/// What an export that passed was shown to hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// What kind of file it is.
    pub format: Format,
    /// What was selected.
    pub filter: Criteria,
    /// How many actions it holds, or for OCSF events.
    pub rows: u64,
    /// The indexes that the filter was applied to. The end is exclusive.
    pub range: [u64; 2],
    /// Whether it is proved, and not only signed, that no row in that range is missing.
    pub complete: bool,
    /// What the filter selected and left out, on the ledger's signed word.
    #[serde(default)]
    pub census: Census,
}

/// The verdict on a file that contradicts itself or its manifest.
fn harmed(fault: Fault) -> Verdict {
    Verdict { next_step: Some(bundle::GET_IT_AGAIN.into()), ..Verdict::new(0, Some(fault)) }
}

/// The verdict on a manifest that no trusted key signed, if this is one.
fn untrusted(manifest: &SignedManifest, trust: &Trust) -> Option<Verdict> {
    let what = "no log key of the trust file signed the manifest and its checkpoint";
    let is_trusted = trust.logs().iter().any(|log| manifest.is_signed_by(log));
    (!is_trusted).then(|| Verdict::new(0, Some(Fault::of_whole(Rule::Trust, what))))
}

/// Adds what the export holds to a verdict. `doubt` says why that is not proved to be all.
fn covering(mut verdict: Verdict, manifest: &SignedManifest, doubt: Option<&str>) -> Verdict {
    let claim = manifest.claim();
    let size = manifest.checkpoint().claim().size;
    verdict.export = Some(Coverage {
        format: claim.format,
        filter: claim.filter.clone(),
        rows: claim.rows,
        range: [0, size],
        complete: doubt.is_none(),
        census: claim.census.clone(),
    });
    let selected = match &claim.question {
        Some(question) => format!("{} for `{question}`", counted(claim.rows, "row")),
        None => format!("{} for {}", counted(claim.rows, claim.format.row_noun()), claim.filter),
    };
    let last = size.saturating_sub(1);
    let made = time::timestamp(claim.time);
    let stated = format!("{selected}, from records 0 to {last}, as of {made:.0}");
    let first = match doubt {
        None => format!(
            "completeness is proved: {stated}; the filter selects no other among those records"
        ),
        Some(doubt) => {
            format!("completeness is NOT proved, as {doubt}; the ledger states {stated}")
        }
    };
    verdict.notes.insert(0, first);
    if claim.rows == 0 {
        verdict
            .notes
            .insert(1, "the filter selects no action, as a misspelt name would too".into());
    }
    verdict.notes.extend(claim.notes.iter().cloned());
    verdict
}

/// Verifies a bundle, and holds it to a trust file and perhaps a kept checkpoint.
///
/// A verdict that is `ok` may still not prove the bundle [complete](Coverage::complete). No witness
/// is asked: only the cosignatures in the bundle and on `held` count.
pub fn verify_bundle(
    path: &Path,
    trust: &Trust,
    held: Option<&SignedCheckpoint>,
    progress: &dyn Fn(u64, u64),
) -> Result<Verdict> {
    let checked = match bundle::check(path, progress)? {
        Ok(checked) => checked,
        Err(fault) => return Ok(harmed(fault)),
    };
    let manifest = &checked.manifest;
    let size = checked.size();
    if let Some(verdict) = untrusted(manifest, trust) {
        return Ok(verdict);
    }
    if let Some(later) = held.map(|held| held.claim().size).filter(|later| *later > size) {
        let what =
            format!("the bundle ends at {size} records, before the supplied checkpoint of {later}");
        let next_step = Some("supply one from before the export, or ask for a new export".into());
        let fault = Fault::new(size, Rule::Anchor, what);
        return Ok(Verdict { next_step, ..Verdict::new(size, Some(fault)) });
    }
    let anchors = Anchors {
        checkpoint: held.cloned(),
        trust: Some(trust.clone()),
        from_witnesses: Vec::new(),
    };
    let mut verdict = Verdict::passed(size, &checked.governance);
    anchors.judge(&mut verdict, &checked.log(), &|checkpoint| Ok(checked.contains(checkpoint)))?;
    if verdict.ok && checked.governance.has_level_changes() {
        if checked.withheld.is_excerpt {
            verdict
                .notes
                .push("promotions were not replayed, as that needs a complete bundle".into());
        } else {
            // Only a replay needs the bundle's index, which takes a second reading.
            verdict = super::promotions::replay(&bundle::Bundle::open(path, &|_, _| ())?, verdict)?;
        }
    }
    if !verdict.ok {
        return Ok(verdict);
    }
    if checked.restated > 0 {
        verdict.notes.push(format!(
            "it restates {} without other agents' names, on the ledger's signed word",
            counted(checked.restated, "governance record")
        ));
    }
    let doubt = if checked.withheld.is_excerpt {
        verdict.next_step = Some("ask the ledger's owner for a complete bundle".into());
        Some("it is an excerpt, which has only hashes of the records that it takes for others'")
    } else if manifest.claim().filter.asks_of_content() {
        verdict.next_step = Some("ask for a bundle whose filter reads no content".into());
        Some("the filter reads content, and that of other actions is withheld")
    } else {
        None
    };
    Ok(covering(verdict, manifest, doubt))
}

/// Checks an export of any format but a bundle against its signed manifest.
pub fn verify_export(path: &Path, manifest_path: &Path, trust: &Trust) -> Result<Verdict> {
    let mut file = File::open(path).map_err(|error| Error::of_named_path(path, error))?;
    let text =
        input::read_note(manifest_path).map_err(|error| error.because(Reason::NoManifest))?;
    let manifest: SignedManifest =
        text.parse().map_err(|error: Error| error.at(manifest_path.display()))?;
    if let Some(verdict) = untrusted(&manifest, trust) {
        return Ok(verdict);
    }
    let mut hasher = Sha256::new();
    let mut bytes = 0;
    let mut chunk = vec![0; 1 << 16];
    while bytes <= manifest.claim().bytes {
        match file.read(&mut chunk).map_err(|error| Error::of_named_path(path, error))? {
            0 => break,
            length => {
                hasher.update(&chunk[..length]);
                bytes += length as u64;
            }
        }
    }
    if hex::encode(hasher.finalize()) != manifest.claim().sha256 {
        let how = match bytes.cmp(&manifest.claim().bytes) {
            Ordering::Less => "is shorter than",
            Ordering::Equal => "is not",
            Ordering::Greater => "is longer than",
        };
        let what = format!("the file {how} the one that the manifest describes");
        return Ok(harmed(Fault::of_whole(Rule::Checksum, what)));
    }
    let mut verdict = Verdict::new(manifest.checkpoint().claim().size, None);
    if trust.demands_quorum() {
        verdict.notes.push("witnesses were not considered, as that needs a bundle".into());
    }
    Ok(covering(verdict, &manifest, Some("only a bundle can prove it")))
}
