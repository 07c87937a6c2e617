//! What an importer makes of a transcript, kept within the ledger's limits.

use deedbook_proto::{
    Hash, check_id, hash,
    stream::Draft,
    v1::{Cut, Details},
};

/// A few texts of this size still fit a record's details.
const TEXT_BYTES_MAX: usize = 256 << 10;
const NAME_BYTES_MAX: usize = 4 << 10;

/// A record to be. It cites others by their source digests, as their hashes are not known yet.
pub(super) struct Event {
    pub source: Hash,
    pub draft: Draft,
    pub context: Vec<Hash>,
    pub proposal: Option<Hash>,
}

/// The text itself if it can be an id, and otherwise a digest of it.
pub(super) fn id(text: &str) -> String {
    match check_id("id", text) {
        Ok(()) => text.to_owned(),
        Err(_) => hex::encode(&hash::whole_text(text)[..16]),
    }
}

fn fitted(details: &mut Details, field: &str, text: &str, most: usize) -> String {
    if text.len() > most {
        let digest = hash::whole_text(text).to_vec().into();
        details.cuts.push(Cut { field: field.to_owned(), full_bytes: text.len() as u64, digest });
    }
    text[..text.floor_char_boundary(most)].to_owned()
}

/// Cuts an oversized text, and notes its full length and digest in the details.
pub(super) fn text(details: &mut Details, field: &str, text: &str) -> String {
    fitted(details, field, text, TEXT_BYTES_MAX)
}

/// The same for a path, a tool's name or a label.
pub(super) fn name(details: &mut Details, field: &str, text: &str) -> String {
    fitted(details, field, text, NAME_BYTES_MAX)
}
