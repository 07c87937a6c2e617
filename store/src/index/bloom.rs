//! A blocked Bloom filter, by which a scan passes over a segment without loading its index.
//!
//! Each block has its own checksum, so one small read gives an answer that can be trusted.

use deedbook_query::index::Term;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) const BLOCK_BYTES: usize = 64;
const BITS_BYTES: usize = BLOCK_BYTES - 4;
/// With 8 probes, about one absent term in a thousand passes.
const TERMS_PER_BLOCK: usize = 28;

pub(crate) type Block = [u8; BLOCK_BYTES];

pub(crate) fn block_number(term: Term, blocks: usize) -> usize {
    (((term.0 >> 32) * blocks as u64) >> 32) as usize
}

fn bits(term: Term) -> impl Iterator<Item = (usize, u8)> {
    let mut state = term.0;
    (0..8).map(move |_| {
        state = state.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        let bit = (((state >> 32) * (BITS_BYTES as u64 * 8)) >> 32) as usize;
        (bit / 8, 1 << (bit % 8))
    })
}

fn checksum(block: &Block, number: usize) -> [u8; 4] {
    (xxh3_64_with_seed(&block[..BITS_BYTES], number as u64) as u32).to_be_bytes()
}

pub(crate) fn build(terms: &[Term]) -> Vec<u8> {
    let mut blocks = vec![[0; BLOCK_BYTES]; terms.len() / TERMS_PER_BLOCK + 1];
    for term in terms {
        let number = block_number(*term, blocks.len());
        for (byte, mask) in bits(*term) {
            blocks[number][byte] |= mask;
        }
    }
    for (number, block) in blocks.iter_mut().enumerate() {
        let check = checksum(block, number);
        block[BITS_BYTES..].copy_from_slice(&check);
    }
    blocks.into_flattened()
}

pub(crate) fn is_intact(block: &Block, number: usize) -> bool {
    block[BITS_BYTES..] == checksum(block, number)
}

pub(crate) fn may_hold(block: &Block, term: Term) -> bool {
    bits(term).all(|(byte, mask)| block[byte] & mask != 0)
}
