//! Keeping a text within a record's limits. It is redacted first, so that no cut splits a secret.

use std::collections::VecDeque;

use deedbook_proto::v1::{Cut, Details};
use deedbook_sdk::redact;

const HEAD_BYTES: usize = 128 << 10;
const TAIL_BYTES: usize = 64 << 10;
/// Held beyond each end and dropped after redacting, as it may hold part of a secret.
const MARGIN_BYTES: usize = 16 << 10;

/// The start and the end of a stream of any length.
#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    bytes: u64,
    hasher: blake3::Hasher,
}

impl Excerpt {
    pub const WHOLE_BYTES_MAX: usize = HEAD_BYTES + TAIL_BYTES;

    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut excerpt = Self::default();
        excerpt.add(bytes.as_ref());
        excerpt
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.hasher.update(bytes);
        let room = HEAD_BYTES + MARGIN_BYTES - self.head.len();
        let (head, tail) = bytes.split_at(room.min(bytes.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES + MARGIN_BYTES));
    }

    /// If the middle is left out, `details` gets the stream's full length and digest.
    pub fn into_text(mut self, details: &mut Details, field: &str) -> String {
        let clean = |bytes: &[u8]| redact::text(&String::from_utf8_lossy(bytes)).into_owned();
        let (start, end) = if self.bytes == (self.head.len() + self.tail.len()) as u64 {
            self.head.extend(&self.tail);
            let whole = clean(&self.head);
            if whole.len() <= Self::WHOLE_BYTES_MAX {
                return whole;
            }
            (whole.clone(), whole)
        } else {
            let (mut start, mut end) = (clean(&self.head), clean(self.tail.make_contiguous()));
            start.truncate(start.floor_char_boundary(start.len().saturating_sub(MARGIN_BYTES)));
            (start, end.split_off(end.ceil_char_boundary(MARGIN_BYTES)))
        };
        let digest = self.hasher.finalize().as_bytes().to_vec().into();
        details.cuts.push(Cut { field: field.to_owned(), full_bytes: self.bytes, digest });
        format!(
            "{}\n[cut: {} bytes in all]\n{}",
            &start[..start.floor_char_boundary(HEAD_BYTES)],
            self.bytes,
            &end[end.ceil_char_boundary(end.len().saturating_sub(TAIL_BYTES))..]
        )
    }
}

/// A name or a label, redacted and then shortened.
pub fn short(text: &str) -> String {
    const BYTES_MAX: usize = 1 << 10;
    let text = redact::text(text);
    match text.len() > BYTES_MAX {
        true => format!("{}…", &text[..text.floor_char_boundary(BYTES_MAX)]),
        false => text.into_owned(),
    }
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
            assert_eq!(details.cuts[0].digest[..], deedbook_proto::hash::whole_text(&text));
        }
    }
}
