//! A bundle's bytes: the first line, the batches, and the manifest with its length.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use bytes::{Buf, BufMut};
use deedbook_proto::{KeyId, StreamId, batch::Envelope, leaf::Standing, note::NOTE_BYTES_MAX};
use deedbook_query::text::counted;
use sha2::{Digest, Sha256};

use super::GET_IT_AGAIN;
use crate::{Error, Reason, Result, manifest::SignedManifest};

pub(super) const FIRST_LINE: &[u8] = b"deedbook bundle 1\n";
const MANIFEST_START: &[u8] = b"deedbook export ";
/// How far before the file's end the bundle's own is looked for, to explain a failure.
const ADDED_BYTES_MAX: u64 = 4096;
const HEAD_BYTES: usize = 147;
/// Of one header or part, so that a false length cannot ask for all memory.
const PIECE_BYTES_MAX: u32 = 256 << 20;

/// What precedes a batch's records.
pub(super) struct Head {
    pub ledger_time: i64,
    pub standing: Standing,
    pub envelope: Envelope,
}

impl Head {
    pub fn put(&self, bytes: &mut Vec<u8>) {
        bytes.put_i64(self.ledger_time);
        bytes.put_u8(self.standing as u8);
        bytes.put_slice(&self.envelope.key.0);
        bytes.put_slice(&self.envelope.stream.0);
        bytes.put_u64(self.envelope.first);
        bytes.put_u16(self.envelope.count);
        bytes.put_slice(&self.envelope.start_link);
        bytes.put_slice(&self.envelope.signature);
    }

    fn parse(mut bytes: &[u8]) -> Option<Self> {
        let (ledger_time, standing) = (bytes.get_i64(), Standing::from_byte(bytes.get_u8())?);
        let envelope = Envelope {
            key: KeyId::from_slice(bytes.split_off(..16)?)?,
            stream: StreamId::from_slice(bytes.split_off(..16)?)?,
            first: bytes.get_u64(),
            count: bytes.get_u16(),
            start_link: bytes.split_off(..32)?.try_into().ok()?,
            signature: bytes.try_into().ok()?,
        };
        envelope.check().ok().map(|()| Self { ledger_time, standing, envelope })
    }
}

/// A header or a part. An empty one stands for a record stored earlier, or a part left out.
pub(super) fn put_piece(bytes: &mut Vec<u8>, piece: &[u8]) {
    bytes.put_u32(piece.len() as u32);
    bytes.put_slice(piece);
}

pub(crate) fn trailer(manifest: &SignedManifest) -> Vec<u8> {
    let mut bytes = manifest.to_string().into_bytes();
    bytes.put_u32(bytes.len() as u32);
    bytes
}

/// Reads the batches once, in order, and hashes all that it reads.
pub(super) struct Cursor {
    reader: BufReader<File>,
    hasher: Sha256,
    pub offset: u64,
    /// Where the manifest starts.
    pub end: u64,
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl Cursor {
    /// Stands after the first line.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |error| Error::of_named_path(path, error);
        let not_one = || {
            Error::invalid("this is not a bundle of format 1")
                .at(path.display())
                .because(Reason::NotABundle)
        };
        let metadata = path.metadata().map_err(unusable)?;
        if !metadata.is_file() {
            return Err(not_one());
        }
        let reader = BufReader::with_capacity(1 << 18, File::open(path).map_err(unusable)?);
        let mut cursor = Self { reader, hasher: Sha256::new(), offset: 0, end: metadata.len() };
        let mut start = vec![0; cursor.end.min(FIRST_LINE.len() as u64) as usize];
        cursor.fill(&mut start).map_err(unusable)?;
        let harmed = |how| Err(Error::invalid(how).at(path.display()).then(GET_IT_AGAIN));
        match start.strip_prefix(b"deedbook bundle ") {
            Some(b"1\n") => Ok(cursor),
            Some(b"1\r") => harmed("its line ends were changed, as by a transfer of text"),
            _ if FIRST_LINE.starts_with(&start) => harmed("it was cut short in its first line"),
            Some([b'2'..=b'9', ..] | [b'1', b'0'..=b'9']) => {
                let [found, known] = [&start[..], FIRST_LINE].map(String::from_utf8_lossy);
                Err(Error::other_format("bundle", found.trim(), known.trim()).at(path.display()))
            }
            Some(_) => harmed("its first line was altered"),
            None => Err(not_one()),
        }
    }

    pub fn file(&self) -> &File {
        self.reader.get_ref()
    }

    /// Where the manifest starts, if the bundle ends at `end`.
    fn manifest_start(&self, end: u64) -> io::Result<Option<u64>> {
        let (mut length, mut first) = ([0; 4], [0; MANIFEST_START.len()]);
        self.file().read_exact_at(&mut length, end - 4)?;
        let length = u32::from_be_bytes(length) as usize;
        let start = (end - 4).checked_sub(length as u64).filter(|start| *start >= self.offset);
        let Some(start) = start.filter(|_| (first.len()..=NOTE_BYTES_MAX).contains(&length)) else {
            return Ok(None);
        };
        self.file().read_exact_at(&mut first, start)?;
        Ok((first == MANIFEST_START).then_some(start))
    }

    fn why_no_manifest(&self) -> io::Result<String> {
        for added in 1..=ADDED_BYTES_MAX.min(self.end - self.offset) {
            if self.manifest_start(self.end - added)?.is_some() {
                return Ok(format!("the bundle has {} more after its end", counted(added, "byte")));
            }
        }
        Ok(format!(
            "the bundle's {} bytes do not end in a manifest, so it was cut short, or its end was altered",
            self.end
        ))
    }

    pub fn take_manifest(&mut self) -> io::Result<SignedManifest> {
        let Some(start) = self.manifest_start(self.end)? else {
            return Err(malformed(&self.why_no_manifest()?));
        };
        let mut text = vec![0; (self.end - 4 - start) as usize];
        self.file().read_exact_at(&mut text, start)?;
        self.end = start;
        let text = String::from_utf8(text).map_err(|_| malformed("the manifest is not text"))?;
        text.parse().map_err(|error: Error| malformed(&error.to_string()))
    }

    fn require(&self, length: usize) -> io::Result<()> {
        match length as u64 <= self.end - self.offset {
            true => Ok(()),
            false => Err(malformed("a batch runs past the end of the bundle")),
        }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.require(bytes.len())?;
        self.reader.read_exact(bytes)?;
        self.hasher.update(&*bytes);
        self.offset += bytes.len() as u64;
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn head(&mut self) -> io::Result<Head> {
        Head::parse(&self.array::<HEAD_BYTES>()?).ok_or_else(|| malformed("a batch is malformed"))
    }

    pub fn piece(&mut self) -> io::Result<Vec<u8>> {
        let length = u32::from_be_bytes(self.array()?);
        if length > PIECE_BYTES_MAX {
            return Err(malformed("a header or part is past the limit of 256 MiB"));
        }
        self.require(length as usize)?;
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// The file, and the SHA-256 of what was read, in hex.
    pub fn finish(self) -> (File, String) {
        (self.reader.into_inner(), hex::encode(self.hasher.finalize()))
    }
}
