//! Keeping a text within a record's limits. It is redacted first, so that no cut splits a secret.

use std::collections::VecDeque;

use bytes::Bytes;
use deedbook_proto::{
    hash,
    v1::{Cut, Details},
};

use crate::redact;

const HEAD_BYTES: usize = 128 << 10;
const TAIL_BYTES: usize = 64 << 10;
/// Held beyond each end and dropped after redacting, as it may hold part of a secret.
const MARGIN_BYTES: usize = 16 << 10;
const SHORT_BYTES_MAX: usize = 1 << 10;

/// The start and the end of a stream of any length.
#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    bytes: u64,
}

impl Excerpt {
    /// The longest text that is kept whole.
    pub const WHOLE_BYTES_MAX: usize = HEAD_BYTES + TAIL_BYTES;

    /// Makes the excerpt of bytes that are all at hand.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut excerpt = Self::default();
        excerpt.add(bytes.as_ref());
        excerpt
    }

    /// Appends the next piece of the stream.
    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        let room = HEAD_BYTES + MARGIN_BYTES - self.head.len();
        let (head, tail) = bytes.split_at(room.min(bytes.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES + MARGIN_BYTES));
    }

    /// Returns the redacted text. If its middle is left out, `details` notes a cut of `field`.
    pub fn into_text(mut self, details: &mut Details, field: &str) -> String {
        let is_all_held = self.bytes == (self.head.len() + self.tail.len()) as u64;
        if is_all_held {
            self.head.extend(&self.tail);
            let whole = redacted(&self.head);
            if whole.len() <= Self::WHOLE_BYTES_MAX {
                return whole;
            }
            details.cuts.push(self.cut(field, hash::whole_text(&whole).to_vec().into()));
            return self.join(&whole, &whole);
        }
        let start = redacted(&self.head);
        let start = &start[..start.floor_char_boundary(start.len().saturating_sub(MARGIN_BYTES))];
        let end = redacted(self.tail.make_contiguous());
        let end = &end[end.ceil_char_boundary(MARGIN_BYTES)..];
        // The middle was never redacted, so its digest could confirm a guess at a secret.
        details.cuts.push(self.cut(field, Bytes::new()));
        self.join(start, end)
    }

    fn cut(&self, field: &str, digest: Bytes) -> Cut {
        Cut { field: field.to_owned(), full_bytes: self.bytes, digest }
    }

    fn join(&self, start: &str, end: &str) -> String {
        format!(
            "{}\n[cut: {} bytes in all]\n{}",
            &start[..start.floor_char_boundary(HEAD_BYTES)],
            self.bytes,
            &end[end.ceil_char_boundary(end.len().saturating_sub(TAIL_BYTES))..]
        )
    }
}

fn redacted(bytes: &[u8]) -> String {
    redact::text(&String::from_utf8_lossy(bytes)).into_owned()
}

/// Redacts a name or a label, and then shortens it.
pub fn short(text: &str) -> String {
    let text = redact::text(text);
    if text.len() <= SHORT_BYTES_MAX {
        return text.into_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(SHORT_BYTES_MAX)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_leaves_part_of_a_secret() {
        let token = [" gh", "p_", &"Q7".repeat(18), " "].concat();
        let total = 300 << 10;
        let edges = [HEAD_BYTES, HEAD_BYTES + MARGIN_BYTES, total - TAIL_BYTES];
        for edge in edges.into_iter().chain([total - TAIL_BYTES - MARGIN_BYTES]) {
            let mut text = "-".repeat(total);
            text.replace_range(edge - 12..edge - 12 + token.len(), &token);
            let mut details = Details::default();
            assert!(!Excerpt::of(&text).into_text(&mut details, "output").contains("Q7"));
            assert!(details.cuts[0].digest.is_empty());
        }
    }

    #[test]
    fn a_cuts_digest_is_the_same_whatever_the_secret_was() {
        let digest = |secret: &str| {
            let text = format!("password={secret}\n{}", "-".repeat(Excerpt::WHOLE_BYTES_MAX));
            let mut details = Details::default();
            Excerpt::of(text).into_text(&mut details, "output");
            details.cuts.remove(0).digest
        };
        assert_eq!(digest("hunter22").len(), 32);
        assert_eq!(digest("hunter22"), digest("hunter23"));
    }
}
