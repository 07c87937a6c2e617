//! A file's contents as JSON values, whether it is text, compressed, protobuf or a database.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::error::{Error, Result};
use deedbook_sdk::input;

use super::{
    compression::{HEAD_BYTES, decompressed, peek},
    documents::{Documents, Position},
    find,
    formats::{self, opencode, otlp},
    item::{ITEM_BYTES_MAX, Item},
    json,
    reader::Store,
    report::FileReport,
    sqlite::Sqlite,
};

const DATABASE_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the reading of a plain JSON Lines file ended.
#[derive(Clone)]
pub(super) struct Bookmark {
    taken: Position,
    /// The bytes just before, which show a file that was rewritten.
    before: Vec<u8>,
}

pub(super) struct Items<'a> {
    path: &'a Path,
    container: Container,
    /// Whether positions in the text are positions in the file.
    is_plain: bool,
    count: u64,
}

enum Container {
    Text(Box<Documents>),
    /// Messages that each follow their length, or else a single one.
    Protobuf {
        bytes: Box<dyn Read>,
        is_framed: bool,
        items: otlp::Pieces,
    },
    Store(Box<dyn Store>),
    /// One event a file.
    Folder(std::vec::IntoIter<PathBuf>),
}

fn bytes_before(file: &File, offset: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; offset.min(HEAD_BYTES) as usize];
    file.read_exact_at(&mut bytes, offset.saturating_sub(HEAD_BYTES)).ok().map(|()| bytes)
}

fn is_database(head: &[u8]) -> bool {
    head.starts_with(b"SQLite format 3\0")
}

impl<'a> Items<'a> {
    fn of(path: &'a Path, container: Container) -> Self {
        Self { path, container, is_plain: false, count: 0 }
    }

    pub fn open(path: &'a Path) -> Result<Self> {
        let unreadable = |error| Error::invalid_from(Error::of_named_path(path, error));
        if let Some(storage) = opencode::folder::storage_of(path) {
            let folder = opencode::folder::Folder::open(storage, path).map_err(unreadable)?;
            return Ok(Self::of(path, Container::Store(Box::new(folder))));
        }
        if path.is_dir() {
            let files = find::event_files(path).map_err(unreadable)?;
            return Ok(Self::of(path, Container::Folder(files.into_iter())));
        }
        let (raw, bytes) = peek(input::open_bytes(path)?).map_err(unreadable)?;
        if is_database(&raw) && path.is_file() {
            let store = Sqlite::open(path, DATABASE_TIMEOUT).and_then(formats::store_of);
            let store = store.map_err(|error| error.at(path.display()))?;
            let nothing = Container::Folder(vec![].into_iter());
            return Ok(Self::of(path, store.map_or(nothing, Container::Store)));
        }
        let (head, bytes) = decompressed((raw.clone(), bytes)).map_err(unreadable)?;
        if is_database(&head) {
            let cause = "a database can be read only from a file that is not compressed";
            return Err(Error::invalid(cause).at(path.display()));
        }
        // An export opens with its field 1, and soon has a field 2, whose tag is no byte of JSON.
        let is_framed = match head[..] {
            [0x0a, ..] if head.contains(&0x12) => Some(false),
            [0..=0x09, _, _, _, 0x0a, ..] if head.contains(&0x12) => Some(true),
            _ => None,
        };
        let is_plain = head == raw && head.first().is_none_or(u8::is_ascii) && path.is_file();
        let container = match is_framed {
            Some(is_framed) => {
                Container::Protobuf { bytes, is_framed, items: Box::new(std::iter::empty()) }
            }
            None => Container::Text(Box::new(Documents::new(bytes, Position::default()))),
        };
        Ok(Self { is_plain, ..Self::of(path, container) })
    }

    /// Opens the file at a bookmark, unless it no longer holds what it held there.
    pub fn resume(path: &'a Path, bookmark: &Bookmark) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        file.seek(SeekFrom::Start(bookmark.taken.bytes)).ok()?;
        if bytes_before(&file, bookmark.taken.bytes)? != bookmark.before {
            return None;
        }
        let documents = Documents::new(Box::new(file), bookmark.taken);
        Some(Self { is_plain: true, ..Self::of(path, Container::Text(Box::new(documents))) })
    }

    /// Where to read on from once the file has grown, if it is plain JSON Lines.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let Container::Text(documents) = &self.container else { return None };
        let taken = documents.taken;
        if documents.is_spread != Some(false) || !self.is_plain || taken.lines <= 1 {
            return None;
        }
        Some(Bookmark { taken, before: bytes_before(&File::open(self.path).ok()?, taken.bytes)? })
    }

    /// The format, if the container alone tells it, or that it is none that can be read.
    pub fn format(&self) -> Option<&'static str> {
        match &self.container {
            Container::Store(store) => Some(store.format()),
            Container::Folder(_) if self.path.is_file() => Some(FileReport::UNKNOWN),
            _ => None,
        }
    }

    /// An error means that the rest of the file cannot be read.
    pub fn next_item(&mut self) -> Result<Option<Item>> {
        let path = self.path;
        let named = |error: Error| Error::invalid_from(error).at(path.display());
        self.count += 1;
        let numbered = |value| Item::new(format!("item {}", self.count), value, 0);
        match &mut self.container {
            Container::Text(documents) => documents.next_item(),
            Container::Store(store) => store.next_item(),
            Container::Folder(files) => Ok(files.next().map(|file| {
                let text = input::read_text(&file, ITEM_BYTES_MAX);
                let bytes = text.as_ref().map_or(0, |text| text.len() as u64);
                let place = file.file_name().unwrap_or_default().display().to_string();
                Item::new(place, text.and_then(|text| json::parse(&text)), bytes)
            })),
            Container::Protobuf { bytes, is_framed, items } => loop {
                if let Some(value) = items.next() {
                    break Ok(Some(numbered(value)));
                }
                match next_message(bytes, *is_framed).map_err(named)? {
                    Some(message) => *items = otlp::decode_either(message.into()).map_err(named)?,
                    None => break Ok(None),
                }
            },
        }
        .map_err(named)
    }
}

fn next_message(bytes: &mut dyn Read, is_framed: bool) -> Result<Option<Vec<u8>>> {
    let mut read = |most: u64| {
        let mut message = Vec::new();
        bytes.take(most).read_to_end(&mut message).map(|_| message)
    };
    let too_large = || Err(input::too_large("message", ITEM_BYTES_MAX));
    let cut_short = || Err(Error::invalid("its last message is cut short"));
    if !is_framed {
        let message = read(ITEM_BYTES_MAX + 1)?;
        let is_too_large = message.len() as u64 > ITEM_BYTES_MAX;
        return if is_too_large {
            too_large()
        } else {
            Ok(Some(message).filter(|it| !it.is_empty()))
        };
    }
    match read(4)?[..] {
        [] => Ok(None),
        [a, b, c, d] => match u64::from(u32::from_be_bytes([a, b, c, d])) {
            length if length > ITEM_BYTES_MAX => too_large(),
            length => match read(length)? {
                message if message.len() as u64 == length => Ok(Some(message)),
                _ => cut_short(),
            },
        },
        _ => cut_short(),
    }
}
