//! Reading users' files as people really save them: with a byte-order mark, as UTF-16, with CRLF.

mod json;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use deedbook_proto::{
    error::{Error, ErrorKind, Result},
    note::NOTE_BYTES_MAX,
};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use json::{check_density, check_nesting, depths, json_fault, outside_strings, parsed_bytes};

/// Opens a file as UTF-8 with no byte-order mark. `-` is standard input.
fn open(path: &Path) -> Result<impl BufRead + use<>> {
    open_bytes(path).map(decoded)
}

/// Opens a file as it is. `-` is standard input.
pub fn open_bytes(path: &Path) -> Result<Box<dyn Read>> {
    Ok(match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| Error::of_named_path(path, error))?),
    })
}

fn decoded(bytes: Box<dyn Read>) -> impl BufRead {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    BufReader::with_capacity(1 << 16, text)
}

/// The error for a `what`, such as "line", of more than `limit` bytes.
pub fn too_large(what: &str, limit: u64) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the {what} is past the limit of {limit} bytes"))
}

/// Reads a text file of at most `limit` bytes, and gives it `\n` line ends.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)?
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::of_named_path(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(too_large("file", limit).at(path.display()));
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\r') => Ok(text),
        Ok(text) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        Err(error) => Err(Error::invalid(format!("it is not text: {error}")).at(path.display())),
    }
}

/// Reads a checkpoint or a proof, without the blank lines and edge spaces that pasting adds.
pub fn read_note(path: &Path) -> Result<String> {
    let text = read_text(path, NOTE_BYTES_MAX as u64)?;
    Ok(text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

/// Reads a file of settings. An error names the line, and never repeats it.
pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path, 1 << 20)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        Error::invalid(error.message()).at(format!("{}:{line}", path.display()))
    })
}

/// One line of a file.
pub struct Line {
    /// Its place in the file, from 1.
    pub number: u64,
    /// Its text, or an error if it is past the limit or not UTF-8.
    pub text: Result<String>,
    /// False for a last line with no line end, which may be half written.
    pub is_ended: bool,
    /// Its length, with its line end.
    pub bytes: u64,
    /// How much text has been read with this line, blank lines included.
    pub end: u64,
}

/// The lines of a file that are not blank.
pub struct Lines {
    reader: Box<dyn BufRead>,
    limit: u64,
    number: u64,
    offset: u64,
    /// The rest of an overlong line is skipped only if the caller reads on.
    is_mid_line: bool,
}

impl Lines {
    /// Opens a file whose lines may have up to `limit` bytes. `-` is standard input.
    pub fn open(path: &Path, limit: u64) -> Result<Self> {
        Ok(Self::of(open_bytes(path)?, limit))
    }

    /// Reads lines from `bytes`.
    pub fn of(bytes: Box<dyn Read>, limit: u64) -> Self {
        let reader = Box::new(decoded(bytes));
        Self { reader, limit, number: 0, offset: 0, is_mid_line: false }
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        if std::mem::take(&mut self.is_mid_line) {
            self.offset += self.reader.skip_until(b'\n')? as u64;
        }
        let mut bytes = Vec::new();
        while bytes.trim_ascii().is_empty() && bytes.len() as u64 <= self.limit {
            bytes.clear();
            if (&mut self.reader).take(self.limit + 1).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            self.offset += bytes.len() as u64;
        }
        let length = bytes.len() as u64;
        let has_end = bytes.ends_with(b"\n");
        self.is_mid_line = !has_end && length > self.limit;
        let has_bare_returns = !has_end && bytes.windows(3).any(|three| three == b"}\r{");
        let text = match self.is_mid_line {
            true => Err(too_large("line", self.limit)),
            false if has_bare_returns => {
                Err(Error::invalid("its lines end in CR alone; save it with LF or CRLF"))
            }
            false => String::from_utf8(bytes)
                .map_err(|error| Error::invalid(format!("it is not UTF-8: {error}")))
                // Files that were joined together have a mark at the start of each.
                .map(|text| text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)),
        };
        let is_ended = has_end || self.is_mid_line || has_bare_returns;
        Ok(Some(Line { number: self.number, text, is_ended, bytes: length, end: self.offset }))
    }
}

impl Iterator for Lines {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
