//! The rows of a question as a file to save, which is an export like any other.

use deedbook_query::{Query, export::Criteria};
use sha2::{Digest, Sha256};

use super::attest::{Append, Attester};
use crate::{
    Error, Result,
    manifest::{Format, Manifest, SignedManifest},
};

/// A file that holds the answer to a question.
pub(crate) struct Download<'a> {
    /// The question's name.
    pub question: &'static str,
    pub query: &'a Query,
    pub format: Format,
    pub rows: u64,
    /// What the answer may be missing.
    pub notes: Vec<String>,
    pub content: &'a [u8],
}

impl Download<'_> {
    /// Signs the file's manifest, and records it in the ledger. Give the file out only afterwards.
    pub fn attest(self, attester: &Attester, append: Append) -> Result<SignedManifest> {
        let filter = Criteria::fix(self.query, attester.now)?;
        let question = self.question_and_parameters()?;
        let digest = Sha256::digest(self.content);
        let manifest = attester.sign(&Manifest {
            rows: self.rows,
            bytes: self.content.len() as u64,
            sha256: hex::encode(digest),
            notes: self.notes,
            question: Some(question),
            ..attester.blank_manifest(self.format, filter)
        })?;
        attester.record(&manifest, &digest, append)?;
        Ok(manifest)
    }

    /// The question as in a URL, but not percent-encoded, so that an erasure by text finds it.
    fn question_and_parameters(&self) -> Result<String> {
        let encoded = serde_urlencoded::to_string(self.query).map_err(Error::invalid_from)?;
        let mut text = self.question.to_owned();
        let mut separator = '?';
        for (name, value) in form_urlencoded::parse(encoded.as_bytes()) {
            text += &format!("{separator}{name}={value}");
            separator = '&';
        }
        Ok(text)
    }
}
