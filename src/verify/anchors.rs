//! Holding a ledger to what its operator cannot change: a kept checkpoint, and witnesses.

use std::path::Path;

use deedbook_proto::{
    checkpoint::{Checkpoint, SignedCheckpoint},
    note::{NOTE_BYTES_MAX, NoteKey},
    trust::{Trust, Witness},
};
use deedbook_query::text::counted;
use deedbook_sdk::input;
use deedbook_store::{
    LogView,
    fault::{Fault, Rule},
};

use super::Verdict;
use crate::{Error, Result};

const UNANCHORED: &str = "unanchored, which means that no checkpoint from outside was compared: all of this rests on the ledger's signature alone, so whoever holds its keys could have rebuilt it, or dropped its last records; keep the output of `deedbook checkpoint` elsewhere, and verify against it";

/// What the verifier got from somewhere else than the ledger's folder.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Anchors {
    /// A checkpoint that was kept elsewhere, which the ledger must contain.
    pub checkpoint: Option<SignedCheckpoint>,
    /// The log keys and witnesses to trust.
    pub trust: Option<Trust>,
    /// The latest checkpoints that witnesses themselves gave out.
    pub from_witnesses: Vec<SignedCheckpoint>,
}

/// Reads a trust file.
pub fn load_trust(path: &Path) -> Result<Trust> {
    input::read_text(path, NOTE_BYTES_MAX as u64)?.parse().map_err(|error| {
        Error::invalid_from(error)
            .at(path.display())
            .then("`deedbook trust` prints a trust file to start from")
    })
}

/// Reads a signed checkpoint. Its signatures are not checked yet.
pub fn load_checkpoint(path: &Path) -> Result<SignedCheckpoint> {
    input::read_note(path)?.parse().map_err(|error| {
        Error::invalid(format!("this is not a checkpoint: {error}"))
            .at(path.display())
            .then("give a file that holds the output of `deedbook checkpoint`")
    })
}

/// Says whether the ledger begins with the tree that a checkpoint describes.
type Contains<'a> = &'a dyn Fn(&Checkpoint) -> Result<bool>;

fn not_contained(records: u64, checkpoint: &Checkpoint, whose: &str) -> Fault {
    match checkpoint.size {
        size if size > records => {
            let what =
                format!("{whose} checkpoint covers {size} records, and the ledger has {records}");
            Fault::new(records, Rule::Anchor, what)
        }
        size => {
            let what = format!("the first {size} records are not those of {whose} checkpoint");
            Fault::new(0, Rule::Anchor, what)
        }
    }
}

impl Anchors {
    /// Holds a ledger that passed its own checks to the anchors, and adds the outcome to `verdict`.
    pub(crate) fn judge(
        &self,
        verdict: &mut Verdict,
        log: &LogView,
        contains: Contains,
    ) -> Result<()> {
        let records = verdict.records;
        for index in &log.history_lost_at {
            verdict.notes.push(format!("record {index} declares history lost: other records may once have followed the first {index}"));
        }
        let by_holder = self.held(records, log, contains)?;
        let by_witnesses = self.witnessed(verdict, log, contains)?;
        match by_holder.and_then(|held| Ok(held.max(by_witnesses?))) {
            Err(fault) => *verdict = Verdict::new(records, Some(fault)),
            Ok(0) => verdict.notes.push(UNANCHORED.to_owned()),
            Ok(size) => {
                verdict.anchored = true;
                verdict.anchored_records = size;
                if size < records {
                    let is_held =
                        self.checkpoint.as_ref().is_some_and(|it| it.claim().size == size);
                    verdict.notes.push(format!(
                        "{} vouches for the first {size} records; what follows them, {}, rests on the ledger's signature alone, so whoever holds its keys could have rebuilt or shortened that part",
                        if is_held { "your checkpoint" } else { "the witnesses' checkpoint" },
                        counted(records - size, "record"),
                    ));
                }
            }
        }
        Ok(())
    }

    /// How many records the supplied checkpoint vouches for.
    fn held(&self, records: u64, log: &LogView, contains: Contains) -> Result<Result<u64, Fault>> {
        let Some(held) = &self.checkpoint else { return Ok(Ok(0)) };
        let origin = &held.claim().origin;
        if log.keys().iter().all(|key| key.name() != origin) {
            let what = format!("the supplied checkpoint is for another origin, {origin}");
            return Ok(Err(Fault::new(0, Rule::Anchor, what)));
        }
        if !contains(held.claim())? {
            return Ok(Err(not_contained(records, held.claim(), "the supplied")));
        }
        Ok(held.verify_any(&log.keys()).map(|held| held.size).map_err(|error| {
            Fault::new(
                0,
                Rule::Anchor,
                format!("the supplied checkpoint is not this ledger's: {error}"),
            )
        }))
    }

    /// How many records a quorum of the trust file's witnesses vouches for.
    fn witnessed(
        &self,
        verdict: &mut Verdict,
        log: &LogView,
        contains: Contains,
    ) -> Result<Result<u64, Fault>> {
        let Some(trust) = &self.trust else { return Ok(Ok(0)) };
        let Some(latest) = log.latest().and_then(|latest| latest.verify_any(trust.logs()).ok())
        else {
            let key = log.log_keys.last().map_or("", String::as_str);
            let what =
                format!("the trust file does not list the key that this ledger signs with, {key}");
            return Ok(Err(Fault::new(0, Rule::Trust, what)));
        };
        let stored = log.cosigned();
        let keys = log.keys();
        let mut sizes = Vec::new();
        for witness in trust.witnesses() {
            let is_cosigned = |cosigned: &&SignedCheckpoint| {
                let is_listed =
                    |logs: &[NoteKey]| logs.iter().any(|log| log.name() == cosigned.claim().origin);
                is_listed(trust.logs())
                    && is_listed(&keys)
                    && witness.key.has_cosigned(cosigned)
                    && cosigned.verify_any(keys.iter().chain(trust.logs())).is_ok()
            };
            let all = self.from_witnesses.iter().chain(&stored).chain(&self.checkpoint);
            for cosigned in all.filter(is_cosigned).map(SignedCheckpoint::claim) {
                if !contains(cosigned)? {
                    let whose = format!("witness {}'s", witness.name);
                    let mut fault = not_contained(verdict.records, cosigned, &whose);
                    if cosigned.origin != latest.origin {
                        fault.detail += "; the ledger has declared that history lost, and to accept that, take the old origin's `log` lines out of the trust file";
                    }
                    return Ok(Err(fault));
                }
                sizes.push((witness, cosigned.size));
            }
            if !self
                .from_witnesses
                .iter()
                .any(|cosigned| is_cosigned(&cosigned) && cosigned.claim().origin == latest.origin)
            {
                verdict.notes.push(format!("witness {} was not heard from, so it may have cosigned a later checkpoint than the ledger shows", witness.name));
            }
        }
        if !trust.demands_quorum() {
            return Ok(Ok(0));
        }
        let vouches =
            |who: &Witness, least| sizes.iter().any(|(by, size)| *by == who && *size >= least);
        let candidates = sizes.iter().map(|(_, size)| *size);
        let agreed = candidates.filter(|least| trust.is_quorum(|who| vouches(who, *least))).max();
        let what = "too few of the trust file's witnesses have cosigned this ledger";
        Ok(agreed.ok_or_else(|| Fault::new(0, Rule::Trust, what)))
    }
}
