//! Keyed BLAKE3 of many short inputs at once, one in each SIMD lane.
//!
//! The `blake3` crate spreads one long input over the lanes, and so hashes a record's few hundred
//! bytes in one lane. This is the compression function of the BLAKE3 specification, section 2.2,
//! over whole vectors. The test below holds it to the crate at every length.

use blake3::{
    BLOCK_LEN, CHUNK_LEN,
    hazmat::{Mode, merge_subtrees_non_root, merge_subtrees_root},
};

use crate::Hash;

const LANES: usize = 16;
/// From this length on the crate fills the lanes by itself.
const LONG_BYTES: usize = 16 * CHUNK_LEN;

const IV: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
const CHUNK_START: u32 = 1;
const CHUNK_END: u32 = 2;
const ROOT: u32 = 8;
const KEYED_HASH: u32 = 16;

type Vector = [u32; LANES];

#[derive(Clone, Copy, Default)]
struct Chunk<'a> {
    bytes: &'a [u8],
    counter: u32,
    /// `ROOT` if it is the whole input.
    root: u32,
    /// Where its chaining value goes.
    place: usize,
}

pub(crate) fn keyed_many(key: &[u8; 32], inputs: &[&[u8]]) -> Vec<Hash> {
    let is_short =
        |input: &&[u8]| (1..LONG_BYTES).contains(&input.len()) && inputs.len() >= LANES / 2;
    let mut chunks = Vec::new();
    for input in inputs.iter().copied().filter(is_short) {
        let root = if input.len() <= CHUNK_LEN { ROOT } else { 0 };
        for (counter, bytes) in (0..).zip(input.chunks(CHUNK_LEN)) {
            chunks.push(Chunk { bytes, counter, root, place: chunks.len() });
        }
    }
    // A group takes as long as its longest chunk.
    chunks.sort_unstable_by_key(|chunk| chunk.bytes.len().div_ceil(BLOCK_LEN));
    let mut values = vec![Hash::default(); chunks.len()];
    chunks.chunks(LANES).for_each(|group| hash_group(key, group, &mut values));

    let mut values = &values[..];
    let finish = |input: &&[u8]| match is_short(input) {
        true => merge(
            key,
            values.split_off(..input.len().div_ceil(CHUNK_LEN)).unwrap_or_default(),
            true,
        ),
        false => blake3::keyed_hash(key, input).into(),
    };
    inputs.iter().map(finish).collect()
}

fn merge(key: &[u8; 32], values: &[Hash], is_root: bool) -> Hash {
    if let [only] = values {
        return *only;
    }
    let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
    let (left, right, mode) =
        (merge(key, left, false), merge(key, right, false), Mode::KeyedHash(key));
    if is_root {
        merge_subtrees_root(&left, &right, mode).into()
    } else {
        merge_subtrees_non_root(&left, &right, mode)
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
fn hash_group(key: &[u8; 32], group: &[Chunk], values: &mut [Hash]) {
    let mut chaining = [[0; LANES]; 8];
    for (vector, word) in chaining.iter_mut().zip(key.as_chunks().0) {
        *vector = [u32::from_le_bytes(*word); LANES];
    }
    let longest = group.iter().map(|chunk| chunk.bytes.len()).max().unwrap_or(0);
    let (mut message, mut counters) = ([[0; LANES]; 16], [0; LANES]);
    for start in (0..longest).step_by(BLOCK_LEN) {
        let (mut lengths, mut flags) = ([0; LANES], [0; LANES]);
        for (lane, chunk) in group.iter().enumerate().take(LANES) {
            let Some(rest @ [_, ..]) = chunk.bytes.get(start..) else { continue };
            let mut padded = [0; BLOCK_LEN];
            let block = rest.first_chunk().unwrap_or_else(|| {
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            });
            for (vector, word) in message.iter_mut().zip(block.as_chunks().0) {
                vector[lane] = u32::from_le_bytes(*word);
            }
            (lengths[lane], counters[lane]) = (rest.len().min(BLOCK_LEN) as u32, chunk.counter);
            let first = if start == 0 { CHUNK_START } else { 0 };
            flags[lane] = KEYED_HASH
                | first
                | if rest.len() <= BLOCK_LEN { CHUNK_END | chunk.root } else { 0 };
        }
        compress(&mut chaining, &message, [&counters, &lengths, &flags]);
    }
    for (lane, chunk) in group.iter().enumerate().take(LANES) {
        for (word, vector) in values[chunk.place].as_chunks_mut().0.iter_mut().zip(&chaining) {
            *word = vector[lane].to_le_bytes();
        }
    }
}

/// One scalar compression in a loop over the lanes, which the compiler turns into vector code.
/// A lane with a length of zero has ended, and keeps its value.
#[inline(always)]
fn compress(
    chaining: &mut [Vector; 8],
    message: &[Vector; 16],
    [counters, lengths, flags]: [&Vector; 3],
) {
    for lane in 0..LANES {
        let (mut state, mut words) = ([0; 16], [0; 16]);
        (0..8).for_each(|at| state[at] = chaining[at][lane]);
        state[8..12].copy_from_slice(&IV);
        (state[12], state[14], state[15]) = (counters[lane], lengths[lane], flags[lane]);
        (0..16).for_each(|at| words[at] = message[at][lane]);
        // Written out, as only the innermost loop is vectorised.
        round(&mut state, &mut words);
        round(&mut state, &mut words);
        round(&mut state, &mut words);
        round(&mut state, &mut words);
        round(&mut state, &mut words);
        round(&mut state, &mut words);
        round(&mut state, &mut words);
        let kept = if lengths[lane] == 0 { u32::MAX } else { 0 };
        for at in 0..8 {
            chaining[at][lane] =
                (chaining[at][lane] & kept) | ((state[at] ^ state[at + 8]) & !kept);
        }
    }
}

#[inline(always)]
fn round(state: &mut [u32; 16], words: &mut [u32; 16]) {
    mix(state, [0, 4, 8, 12], words[0], words[1]);
    mix(state, [1, 5, 9, 13], words[2], words[3]);
    mix(state, [2, 6, 10, 14], words[4], words[5]);
    mix(state, [3, 7, 11, 15], words[6], words[7]);
    mix(state, [0, 5, 10, 15], words[8], words[9]);
    mix(state, [1, 6, 11, 12], words[10], words[11]);
    mix(state, [2, 7, 8, 13], words[12], words[13]);
    mix(state, [3, 4, 9, 14], words[14], words[15]);
    let before = *words;
    for at in 0..16 {
        words[at] = before[PERMUTATION[at]];
    }
}

#[inline(always)]
fn mix(state: &mut [u32; 16], [a, b, c, d]: [usize; 4], x: u32, y: u32) {
    state[a] = state[a].wrapping_add(state[b]).wrapping_add(x);
    state[d] = (state[d] ^ state[a]).rotate_right(16);
    state[c] = state[c].wrapping_add(state[d]);
    state[b] = (state[b] ^ state[c]).rotate_right(12);
    state[a] = state[a].wrapping_add(state[b]).wrapping_add(y);
    state[d] = (state[d] ^ state[a]).rotate_right(8);
    state[c] = state[c].wrapping_add(state[d]);
    state[b] = (state[b] ^ state[c]).rotate_right(7);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_hashes_as_the_crate_does() {
        let (key, mut bytes) = ([9; 32], vec![0; LONG_BYTES + 300]);
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        // Stepping by a prime mixes the lengths within each call.
        let lengths = (0..LONG_BYTES + 3).map(|nth| nth * 7919 % (LONG_BYTES + 3));
        let inputs: Vec<&[u8]> = lengths.map(|length| &bytes[length % 251..][..length]).collect();
        for some in inputs.chunks(37).chain([&inputs[..3], &[]]) {
            let expected = some.iter().map(|input| Hash::from(blake3::keyed_hash(&key, input)));
            assert!(keyed_many(&key, some).into_iter().eq(expected));
        }
    }
}
