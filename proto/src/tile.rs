//! The paths of C2SP tiles.

use std::ops::Range;

use crate::note::parse_number;

const WIDTH: u64 = 256;

/// Up to 256 consecutive hashes of one level of the tree, or as many leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tile {
    /// Whether it holds the leaves themselves, and not hashes.
    pub holds_entries: bool,
    /// How many leaves lie below each of its hashes.
    pub leaves_per_hash: u64,
    /// Positions in the tile's level.
    pub hashes: Range<u64>,
}

impl Tile {
    /// Takes a path such as `tile/0/x001/234.p/5`. Each tile has one spelling only.
    pub fn parse(path: &str) -> Option<Self> {
        let (level, rest) = path.strip_prefix("tile/")?.split_once('/')?;
        let holds_entries = level == "entries";
        let level = if holds_entries { 0 } else { parse_number(level).ok()? };
        let leaves_per_hash = WIDTH.checked_pow(u32::try_from(level).ok()?)?;
        let (groups, width) = match rest.split_once(".p/") {
            Some((groups, width)) => {
                (groups, parse_number(width).ok().filter(|width| (1..WIDTH).contains(width))?)
            }
            None => (rest, WIDTH),
        };
        let number: u64 = groups.replace(['x', '/'], "").parse().ok()?;
        if spell(number) != groups {
            return None;
        }
        let start = number.checked_mul(WIDTH)?;
        let end = start.checked_add(width)?;
        end.checked_mul(leaves_per_hash)?;
        Some(Self { holds_entries, leaves_per_hash, hashes: start..end })
    }

    /// The indexes of the records below it.
    pub fn leaves(&self) -> Range<u64> {
        self.hashes.start * self.leaves_per_hash..self.hashes.end * self.leaves_per_hash
    }
}

fn spell(mut number: u64) -> String {
    let mut path = format!("{:03}", number % 1000);
    while number >= 1000 {
        number /= 1000;
        path = format!("x{:03}/{path}", number % 1000);
    }
    path
}
