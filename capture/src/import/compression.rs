//! Tells gzip and zstd by their first bytes, and reads through them.

use std::io::{self, Cursor, Read};

/// How much of a file's start is looked at.
pub(super) const HEAD_BYTES: u64 = 4096;

/// The start of some bytes, and all of them.
pub(super) type Peeked = (Vec<u8>, Box<dyn Read>);

pub(super) fn peek(mut bytes: Box<dyn Read>) -> io::Result<Peeked> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

/// Decompresses the bytes, if they are compressed.
pub(super) fn decompressed((head, bytes): Peeked) -> io::Result<Peeked> {
    match head[..] {
        [0x1f, 0x8b, ..] => peek(Box::new(flate2::read::MultiGzDecoder::new(bytes))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            peek(Box::new(zstd::Decoder::new(bytes)?))
        }
        _ => Ok((head, bytes)),
    }
}
