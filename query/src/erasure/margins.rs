//! The margins that tools put before the lines of a file: numbers, paths and the signs of a diff.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::decoded::Decoded;

/// The place of a line, as `grep`, `cat -n`, an editor or an agent's file reader shows it.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    let place = concat!(
        r"(?-u)^(?:[^\s:]+:\d+:|[^\s:]*\.[^\s:]*?-\d+-|[^\s:]*\.\w+[:-]",
        r"| *\d+(?:\xe2\x86\x92| *(?:\||\xe2\x94\x82) ?|[\t :-]))",
    );
    Regex::new(place).expect("the pattern is valid")
});

/// A way to read the margins. `+` and `-` are also digits of base64, so each has to be tried.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    /// The lines are no diff.
    Listing,
    /// The lines of a diff, without those that it adds.
    Before,
    /// The lines of a diff, without those that it removes.
    After,
}

impl Reading {
    pub const ALL: [Self; 3] = [Self::Listing, Self::Before, Self::After];

    /// How many bytes to drop from the start of a line that has no place before it.
    fn dropped(self, line: &[u8]) -> usize {
        match (self, line.first()) {
            (Self::Before, Some(b'-')) | (Self::After, Some(b'+')) => 1,
            (Self::Before, Some(b'+')) | (Self::After, Some(b'-')) => line.len(),
            _ => 0,
        }
    }

    /// The lines without their margins, unless they have none of this reading.
    pub fn strip(self, bytes: &[u8]) -> Option<Decoded> {
        memchr::memchr(b'\n', bytes)?;
        let mut plain = Decoded::default();
        let mut has_signs = false;
        let mut start = 0;
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let place = PLACE.find(line).map_or(0, |found| found.end());
            let dropped = self.dropped(&line[place..]);
            has_signs |= dropped > 0;
            plain.push(start..start + place + dropped, b"");
            plain.bytes.extend_from_slice(&line[place + dropped..]);
            start += line.len();
        }
        let applies = match self {
            Self::Listing => plain.has_edits(),
            Self::Before | Self::After => has_signs,
        };
        applies.then_some(plain)
    }
}
