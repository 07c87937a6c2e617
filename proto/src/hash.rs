//! Every BLAKE3 hash of format 1. Each is keyed with its own domain string.

/// A BLAKE3 or SHA-256 digest.
pub type Hash = [u8; 32];

/// The length of the random prefix of each content part.
pub const SALT_BYTES: usize = 16;

/// The link before a stream's first record, and the chain value before the ledger's first leaf.
pub const ZERO: Hash = [0; 32];

/// A domain string, padded with zeros to a BLAKE3 key. Unlike a prefix, a key costs no block.
const fn domain(name: &str) -> [u8; 32] {
    let mut key = [0; 32];
    key.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
    key
}

const HEADER: [u8; 32] = domain("deedbook v1 header");
const CONTENT: [u8; 32] = domain("deedbook v1 content");
const LINK: [u8; 32] = domain("deedbook v1 link");
const ENVELOPE: [u8; 32] = domain("deedbook v1 envelope");
const CHAIN: [u8; 32] = domain("deedbook v1 chain");
const KEY: [u8; 32] = domain("deedbook v1 key");
const TOKEN: [u8; 32] = domain("deedbook v1 token");
const PERSONAL_TOKEN: [u8; 32] = domain("deedbook v1 personal token");
const SOURCE: [u8; 32] = domain("deedbook v1 source");

fn keyed(domain: &[u8; 32], bytes: &[u8]) -> Hash {
    blake3::keyed_hash(domain, bytes).into()
}

/// Names a record: other records cite it by this hash.
pub fn header(encoded: &[u8]) -> Hash {
    keyed(&HEADER, encoded)
}

/// Commits to a content part, given as its salt followed by its bytes.
pub fn commitment(salted: &[u8]) -> Hash {
    keyed(&CONTENT, salted)
}

/// Extends a stream by one record.
pub fn link(previous: &Hash, header: &Hash) -> Hash {
    keyed(&LINK, [*previous, *header].as_flattened())
}

/// What a read token is stored as.
pub fn token(token: &str) -> Hash {
    // A release that would not keep a person's token to their runs must not recognise it.
    let is_personal = token.starts_with("dbk_") && token.contains('.');
    keyed(if is_personal { &PERSONAL_TOKEN } else { &TOKEN }, token.as_bytes())
}

/// Identifies an imported event by the pieces of its id at the source.
pub fn source(pieces: &[&str]) -> Hash {
    let mut hasher = blake3::Hasher::new_keyed(&SOURCE);
    for piece in pieces {
        hasher.update(&(piece.len() as u64).to_be_bytes());
        hasher.update(piece.as_bytes());
    }
    hasher.finalize().into()
}

/// Plain BLAKE3, which anyone can recompute from a text that was cut.
pub fn whole_text(text: &str) -> Hash {
    blake3::hash(text.as_bytes()).into()
}

pub(crate) fn envelope(encoded: &[u8]) -> Hash {
    keyed(&ENVELOPE, encoded)
}

pub(crate) fn chain(leaf: &[u8]) -> Hash {
    keyed(&CHAIN, leaf)
}

pub(crate) fn key(public_key: &[u8; 32]) -> Hash {
    keyed(&KEY, public_key)
}
