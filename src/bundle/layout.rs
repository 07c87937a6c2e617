//! A bundle's bytes: the first line, the batches, and the manifest with its length.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use bytes::{Buf, BufMut, Bytes};
use deedbook_proto::{
    Hash, KeyId, StreamId, batch::Envelope, leaf::Standing, note::NOTE_BYTES_MAX,
};
use deedbook_query::{export::PeriodRule, text::counted};
use sha2::{Digest, Sha256};

use super::GET_IT_AGAIN;
use crate::{Error, Reason, Result, manifest::SignedManifest};

const MANIFEST_START: &[u8] = b"deedbook export ";
/// How far before the end of a file the end of a bundle is looked for, to explain a failure.
const ADDED_BYTES_MAX: u64 = 4096;
/// A batch's place, its start link and its signature.
const ENVELOPE_BYTES: usize = 138;
/// Stands where a batch has its standing.
const GAP: u8 = 0;
/// These stand where an entry has its header's length.
const STORED_EARLIER: u32 = 0;
const HIDDEN: u32 = u32::MAX;
const RESTATED: u32 = u32::MAX - 1;
/// The largest header or part, so that a false length cannot ask for all memory.
const PIECE_BYTES_MAX: u32 = 256 << 20;

/// The versions of a bundle that this release reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    /// It holds every header and every reason, and selects by producers' times.
    First,
    /// It may be an excerpt, may withhold reasons, and selects by ledger time too.
    Second,
}

impl Version {
    /// The version that this release writes.
    pub const CURRENT: Self = Self::Second;

    pub(super) fn first_line(self) -> &'static [u8] {
        match self {
            Self::First => b"deedbook bundle 1\n",
            Self::Second => b"deedbook bundle 2\n",
        }
    }

    pub fn period_rule(self) -> PeriodRule {
        match self {
            Self::First => PeriodRule::ProducerTime,
            Self::Second => PeriodRule::EitherTime,
        }
    }

    /// Reads a file's first line, or says how it was harmed. `None` if the file is no bundle.
    fn of(start: &[u8]) -> Option<Result<Self>> {
        let harmed = |how| Err(Error::invalid(how).then(GET_IT_AGAIN));
        let known = Self::CURRENT.first_line();
        Some(match start.strip_prefix(b"deedbook bundle ") {
            Some(b"1\n") => Ok(Self::First),
            Some(b"2\n") => Ok(Self::Second),
            Some(b"1\r" | b"2\r") => harmed("its line ends were changed, as by a transfer of text"),
            Some(b"1") => harmed("it was cut short in its first line"),
            _ if known.starts_with(start) => harmed("it was cut short in its first line"),
            Some([b'3'..=b'9', ..] | [b'1' | b'2', b'0'..=b'9']) => {
                let [found, known] = [start, known].map(String::from_utf8_lossy);
                Err(Error::other_format("bundle", found.trim(), known.trim()))
            }
            Some(_) => harmed("its first line was altered"),
            None => return None,
        })
    }
}

/// What comes next in a bundle.
pub(super) enum Item {
    /// A batch, whose entries follow.
    Batch(Box<Head>),
    /// Records of which only the leaves' hashes follow, and then the last one's chain hash.
    Gap { records: u64 },
}

/// One record of a batch.
pub(super) enum Entry {
    /// A new record, whose parts follow.
    Header(Bytes),
    /// The header hash of a record that an earlier batch brought.
    StoredEarlier(Hash),
    /// The header hash of a new record that an excerpt does not show.
    Hidden(Hash),
    /// The hash of the header that was signed, and the one that an excerpt shows. Its parts follow.
    Restated { hash: Hash, header: Bytes },
}

/// What precedes a batch's records.
pub(super) struct Head {
    pub ledger_time: i64,
    pub standing: Standing,
    pub envelope: Envelope,
    envelope_hash: Hash,
}

impl Head {
    pub fn new(ledger_time: i64, standing: Standing, envelope: Envelope) -> Self {
        Self { ledger_time, standing, envelope_hash: envelope.hash(), envelope }
    }

    pub fn envelope_hash(&self) -> Hash {
        self.envelope_hash
    }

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

    fn parse(ledger_time: i64, standing: u8, mut bytes: &[u8]) -> Option<Self> {
        let standing = Standing::from_byte(standing)?;
        let envelope = Envelope {
            key: KeyId::from_slice(bytes.split_off(..16)?)?,
            stream: StreamId::from_slice(bytes.split_off(..16)?)?,
            first: bytes.get_u64(),
            count: bytes.get_u16(),
            start_link: bytes.split_off(..32)?.try_into().ok()?,
            signature: bytes.try_into().ok()?,
        };
        envelope.check().ok().map(|()| Self::new(ledger_time, standing, envelope))
    }
}

/// Writes a header or a part. An empty part stands for one that is left out.
pub(super) fn put_piece(bytes: &mut Vec<u8>, piece: &[u8]) {
    bytes.put_u32(piece.len() as u32);
    bytes.put_slice(piece);
}

pub(super) fn put_stored_earlier(bytes: &mut Vec<u8>, hash: &Hash) {
    bytes.put_u32(STORED_EARLIER);
    bytes.put_slice(hash);
}

pub(super) fn put_hidden(bytes: &mut Vec<u8>, hash: &Hash) {
    bytes.put_u32(HIDDEN);
    bytes.put_slice(hash);
}

pub(super) fn put_restated(bytes: &mut Vec<u8>, hash: &Hash, header: &[u8]) {
    bytes.put_u32(RESTATED);
    bytes.put_slice(hash);
    put_piece(bytes, header);
}

pub(super) fn put_gap(bytes: &mut Vec<u8>, leaf_hashes: &[Hash], last_chain_hash: &Hash) {
    bytes.put_u64(leaf_hashes.len() as u64);
    bytes.put_u8(GAP);
    bytes.put_slice(leaf_hashes.as_flattened());
    bytes.put_slice(last_chain_hash);
}

/// What ends a bundle: its manifest, and the length of that.
pub(crate) fn trailer(manifest: &SignedManifest) -> Vec<u8> {
    let mut bytes = manifest.to_string().into_bytes();
    bytes.put_u32(bytes.len() as u32);
    bytes
}

/// Reads the batches once, in order, and hashes all that it reads.
pub(super) struct Cursor {
    reader: BufReader<File>,
    hasher: Sha256,
    pub version: Version,
    pub offset: u64,
    /// Where the manifest starts.
    pub end: u64,
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl Cursor {
    /// Opens a bundle, and reads its first line.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |error| Error::of_named_path(path, error);
        let not_one = || {
            Error::invalid("this is not a bundle").at(path.display()).because(Reason::NotABundle)
        };
        let metadata = path.metadata().map_err(unusable)?;
        if !metadata.is_file() {
            return Err(not_one());
        }
        let reader = BufReader::with_capacity(1 << 18, File::open(path).map_err(unusable)?);
        let version = Version::CURRENT;
        let end = metadata.len();
        let mut cursor = Self { reader, hasher: Sha256::new(), version, offset: 0, end };
        let mut start = vec![0; end.min(version.first_line().len() as u64) as usize];
        cursor.fill(&mut start).map_err(unusable)?;
        let version = Version::of(&start).ok_or_else(not_one)?;
        cursor.version = version.map_err(|error| error.at(path.display()))?;
        Ok(cursor)
    }

    pub fn file(&self) -> &File {
        self.reader.get_ref()
    }

    /// Where the manifest starts, if the bundle ends at `end`.
    fn manifest_start(&self, end: u64) -> io::Result<Option<u64>> {
        let mut length = [0; 4];
        let mut first = [0; MANIFEST_START.len()];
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

    /// Reads the manifest, and makes the batches end where it starts.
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
        if length as u64 > self.end - self.offset {
            return Err(malformed("a batch runs past the end of the bundle"));
        }
        Ok(())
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

    pub fn item(&mut self) -> io::Result<Item> {
        let number = self.array()?;
        let [standing] = self.array()?;
        if standing == GAP {
            return match u64::from_be_bytes(number) {
                0 => Err(malformed("a gap is empty")),
                records => Ok(Item::Gap { records }),
            };
        }
        let envelope = self.array::<ENVELOPE_BYTES>()?;
        let head = Head::parse(i64::from_be_bytes(number), standing, &envelope);
        Ok(Item::Batch(Box::new(head.ok_or_else(|| malformed("a batch is malformed"))?)))
    }

    pub fn entry(&mut self) -> io::Result<Entry> {
        Ok(match u32::from_be_bytes(self.array()?) {
            STORED_EARLIER => Entry::StoredEarlier(self.array()?),
            HIDDEN => Entry::Hidden(self.array()?),
            RESTATED => Entry::Restated { hash: self.array()?, header: self.piece()?.into() },
            length => Entry::Header(self.bytes(length)?.into()),
        })
    }

    /// Reads a length, and then that many bytes.
    pub fn piece(&mut self) -> io::Result<Vec<u8>> {
        let length = u32::from_be_bytes(self.array()?);
        self.bytes(length)
    }

    fn bytes(&mut self, length: u32) -> io::Result<Vec<u8>> {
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
