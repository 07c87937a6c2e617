//! One export from start to end: write it, sign its manifest, and record it in the ledger.

use std::io::Write;

use deedbook_query::{
    QueryError,
    export::{Criteria, Disclosure, Extract, Others, Population},
};
use deedbook_store::{Disk, History};
use sha2::Digest;

use super::{
    Request,
    attest::{Append, Attester, Requester},
    document::{Document, Provenance},
    pipe::{self, Passed},
};
use crate::{
    Error, Result, bundle,
    manifest::{Format, Manifest, SignedManifest},
};

/// An export that is ready to be written.
pub(crate) struct Job {
    pub attester: Attester,
    pub format: Format,
    criteria: Criteria,
    others: Others,
}

impl Job {
    /// Prepares an export, and refuses all that can be refused before any of it is given out.
    pub fn prepare(
        history: History,
        disk: &(dyn Disk + 'static),
        requester: Requester,
        request: &Request,
    ) -> Result<Self> {
        let format = request.format;
        if format == Format::Bundle && !requester.scope.is_all() {
            return Err(Error::from(QueryError::OutOfScope).then(
                "a bundle needs a token for every agent; the other formats work with this one",
            ));
        }
        if request.complete && format != Format::Bundle {
            return Err(Error::invalid("only a bundle can be made complete"));
        }
        let attester = Attester::new(history, disk, requester)?;
        let criteria = Criteria::fix(&request.query(), attester.now)?;
        let is_excerpt = format == Format::Bundle && criteria.names_any() && !request.complete;
        let others = if is_excerpt { Others::Hidden } else { Others::Shown };
        Ok(Self { attester, format, criteria, others })
    }

    /// Writes the export. It is whole and recorded only if this returns its manifest.
    ///
    /// `progress` hears how many records are done, and of how many.
    pub fn run(
        &self,
        out: &mut (dyn Write + Send),
        progress: &dyn Fn(u64, u64),
        append: Append,
    ) -> Result<SignedManifest> {
        let attester = &self.attester;
        let size = attester.checkpoint.claim().size;
        let rule = bundle::Version::CURRENT.period_rule();
        let population =
            Population::select(attester.reader(), size, &self.criteria, rule, self.others)?;
        let notes = Extract::new(&population).notes()?;
        let (rows, Passed { bytes, mut hasher }) = pipe::through(out, |pipe| {
            self.write(&population, &notes, pipe, &|done| progress(done, size))
        })?;
        let manifest = attester.sign(&Manifest {
            rows,
            bytes,
            sha256: hex::encode(hasher.clone().finalize()),
            notes,
            census: population.census().clone(),
            excerpt: self.others == Others::Hidden,
            ..attester.blank_manifest(self.format, self.criteria.clone())
        })?;
        if self.format == Format::Bundle {
            let trailer = bundle::trailer(&manifest);
            hasher.update(&trailer);
            out.write_all(&trailer)?;
        }
        out.flush()?;
        attester.record(&manifest, &hasher.finalize(), append)?;
        Ok(manifest)
    }

    /// Writes all but the manifest, and returns the count of rows.
    fn write(
        &self,
        population: &Population,
        notes: &[String],
        out: &mut pipe::Pipe,
        progress: &dyn Fn(u64),
    ) -> Result<u64> {
        let Attester { history, checkpoint, witnessed, now, .. } = &self.attester;
        if self.format == Format::Bundle {
            let disclosure = Disclosure::plan(population, self.others)?;
            bundle::write(history, checkpoint.claim().size, &disclosure, out, progress)?;
            return Ok(population.count());
        }
        let document = Document {
            population,
            provenance: Provenance::Ledger,
            checkpoint,
            cosignatures: witnessed.len(),
            notes,
            now: *now,
        };
        document.write(self.format, out, progress)
    }

    /// Records that some bytes of the export have left the ledger, though not all.
    pub fn record_broken_off(&self, bytes: u64, append: Append) -> Result<()> {
        let note = format!("broken off after {bytes} bytes of the export of {}", self.criteria);
        self.attester.record_broken_off(self.format, &note, append)
    }
}
