//! The digest and the age of one file.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use deedbook_proto::digests::PLAIN_PREFIX;
use sha2::{Digest, Sha256};

/// The time of a change to the inode, which unlike that of its content no user can set.
pub(super) fn change_time(metadata: &Metadata) -> i64 {
    metadata.ctime().saturating_mul(1_000_000).saturating_add(metadata.ctime_nsec() / 1000)
}

pub(super) fn as_text(hasher: Sha256) -> String {
    format!("{PLAIN_PREFIX}{}", hex::encode(hasher.finalize()))
}

/// Hashes a file as `sha256sum` does, so that a proposer can state the same.
pub(super) fn file_digest(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(as_text(hasher)),
            read => hasher.update(&buffer[..read]),
        }
    }
}
