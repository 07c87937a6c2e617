//! The encodings that can wrap a text: base64, hex, UTF-16 and compression.

use std::{io::Read, sync::LazyLock};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use regex::bytes::Regex;

use super::decoded::{Decoded, Span};

/// Takes any run of digits, as it may have been cut out of a longer one.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// After a line this long, quotes, commas or a comment's mark may come before the next.
const LONG_LINE_DIGITS: usize = 32;
const DECORATION_BYTES_MAX: usize = 16;
/// No encoder wraps its lines sooner.
const FULL_LINE_DIGITS_MIN: usize = 24;

/// How gzip, a file in a ZIP archive and zlib start. That of zlib is short, so it counts only at
/// the start of a line, where PDF has it too. The last are formats that nothing here can open:
/// Zstandard, xz, bzip2, 7z, LZ4 and RAR.
static COMPRESSED: LazyLock<Regex> = LazyLock::new(|| {
    let starts = concat!(
        r"(?m-u)\x1f\x8b\x08[\x00-\x1f]|PK\x03\x04|^x[\x01\x9c\xda]",
        r"|^(?:\x28\xb5\x2f\xfd|\xfd7zXZ\x00|BZh[1-9]1AY&SY|7z\xbc\xaf\x27\x1c|\x04\x22\x4d\x18|Rar!\x1a\x07)",
    );
    Regex::new(starts).expect("the pattern is valid")
});

fn is_base64_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// Whether `gap` may be where base64 was wrapped, after a line of so many digits.
fn is_wrap(digits: usize, gap: &[u8]) -> bool {
    let is_line_end = gap.contains(&b'\n') && gap.iter().all(u8::is_ascii_whitespace);
    let is_decorated = digits >= LONG_LINE_DIGITS && gap.len() <= DECORATION_BYTES_MAX;
    is_line_end || (is_decorated && !gap.contains(&b'='))
}

/// The stretches that may be base64 of at least `digits_min` digits, each as its lines.
pub(super) fn base64_runs(bytes: &[u8], digits_min: usize) -> Vec<Vec<Span>> {
    let is_long = |lines: &[Span]| lines.iter().map(Span::len).sum::<usize>() >= digits_min;
    let mut runs = Vec::new();
    let mut lines: Vec<Span> = Vec::new();
    let mut start = 0;
    for word in bytes.split(|byte| !is_base64_digit(*byte)) {
        if !word.is_empty() {
            if lines.last().is_some_and(|last| !is_wrap(last.len(), &bytes[last.end..start])) {
                if is_long(&lines) {
                    runs.push(lines.clone());
                }
                lines.clear();
            }
            lines.push(start..start + word.len());
        }
        start += word.len() + 1;
    }
    if is_long(&lines) {
        runs.push(lines);
    }
    runs
}

/// Whether one of a run's lines is long enough to have been wrapped.
pub(super) fn has_full_line(lines: &[Span]) -> bool {
    lines.iter().any(|line| line.len() >= FULL_LINE_DIGITS_MIN)
}

/// Decodes each run without its first `skipped` digits, onto a line of its own. One of the four
/// values of `skipped` meets the encoder's groups, whatever came before them.
pub(super) fn base64(bytes: &[u8], runs: &[Vec<Span>], skipped: usize) -> Decoded {
    let standard = |byte: &u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    };
    let mut decoded = Decoded::default();
    let mut digits = Vec::new();
    for lines in runs {
        digits.clear();
        digits
            .extend(lines.iter().flat_map(|line| &bytes[line.clone()]).skip(skipped).map(standard));
        if digits.len() % 4 == 1 {
            digits.pop();
        }
        let Ok(plain) = BASE64.decode(&digits) else { continue };
        let base = decoded.bytes.len();
        let mut before = 0_usize;
        for line in lines {
            let start = before.saturating_sub(skipped) * 3 / 4;
            before += line.len();
            let end = (before.saturating_sub(skipped) * 3).div_ceil(4).min(plain.len());
            let padding = bytes[line.end..].iter().take(2).take_while(|it| **it == b'=').count();
            decoded.note(line.start..line.end + padding, base + start.min(end)..base + end);
        }
        decoded.bytes.extend(plain);
        decoded.bytes.push(b'\n');
    }
    decoded
}

/// A line of `xxd`, `hexdump -C` or `od`: an offset, its bytes, and perhaps the same as text.
static DUMP_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)\b[0-9a-f]{6,8}:? +((?:[0-9a-f]{2} {0,2}){1,16})[^\n]*")
        .expect("the pattern is valid")
});
/// Hex digits, perhaps wrapped, or in groups such as `4a:6f` and `0x4a, 0x6f`.
static HEX_RUN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)[0-9a-f]{2}(?:(?:[\s:,-]{0,8}(?:0x)?)[0-9a-f]){4,}")
        .expect("the pattern is valid")
});

/// Decodes hex digits without the first `skipped`, and without what stands between them.
fn unhex(text: &[u8], skipped: usize) -> Vec<u8> {
    let is_prefix = |at: usize| matches!(text[at..], [b'0', b'x' | b'X', ..]);
    let digits = (0..text.len()).filter(|at| !is_prefix(*at));
    let digits = digits.filter_map(|at| char::from(text[at]).to_digit(16));
    let digits: Vec<u32> = digits.skip(skipped).collect();
    digits.chunks_exact(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()
}

/// Decodes each run of hex without its first `skipped` digits, onto a line of its own.
fn hex_runs(bytes: &[u8], skipped: usize) -> Decoded {
    let mut decoded = Decoded::default();
    for run in HEX_RUN.find_iter(bytes) {
        decoded.push(run.range(), &unhex(run.as_bytes(), skipped));
        decoded.bytes.push(b'\n');
    }
    decoded
}

/// Decodes the lines of a hex dump as one text.
fn hex_dump(bytes: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    for line in DUMP_LINE.captures_iter(bytes) {
        decoded.push(line.get_match().range(), &unhex(&line[1], 0));
    }
    decoded
}

/// Each way to read the hex in `bytes`. A word before it may have lent it a digit.
pub(super) fn hex(bytes: &[u8]) -> Vec<Decoded> {
    if !HEX_RUN.is_match(bytes) {
        return Vec::new();
    }
    vec![hex_runs(bytes, 0), hex_runs(bytes, 1), hex_dump(bytes)]
}

/// One of the four ways to read bytes as UTF-16.
#[derive(Clone, Copy)]
pub(super) struct Utf16 {
    /// The offset of the first unit: 0 or 1.
    start: usize,
    unit: fn([u8; 2]) -> u16,
}

impl Utf16 {
    pub const ALL: [Self; 4] = [
        Self { start: 0, unit: u16::from_le_bytes },
        Self { start: 1, unit: u16::from_le_bytes },
        Self { start: 0, unit: u16::from_be_bytes },
        Self { start: 1, unit: u16::from_be_bytes },
    ];

    /// A pattern for what shows that bytes hold UTF-16: a byte order mark, some ASCII characters,
    /// or one of `texts`.
    pub fn signs(texts: &[String]) -> String {
        // UTF-32 has more zeros, and reads as UTF-16 within UTF-16.
        let mut signs =
            String::from(r"(?m-u)^\xff\xfe|^\xfe\xff|(?:[\t-~]\x00(?:\x00\x00)?){2}[\t-~]");
        for text in texts {
            for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
                signs.push('|');
                let bytes = text.encode_utf16().flat_map(bytes_of);
                signs.extend(bytes.map(|byte| format!(r"\x{byte:02x}")));
            }
        }
        signs
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        let pairs = bytes.get(self.start..).unwrap_or_default().chunks_exact(2);
        let chars = char::decode_utf16(pairs.map(|pair| (self.unit)([pair[0], pair[1]])));
        chars.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }

    /// The span of the source that a span of what [`Self::decode`] gave came from.
    pub fn source_of(self, text: &str, span: &Span) -> Span {
        let offset = |at: usize| self.start + 2 * text[..at].encode_utf16().count();
        offset(text.floor_char_boundary(span.start))..offset(text.ceil_char_boundary(span.end))
    }
}

/// Compressed data, as far as it could be read.
pub(super) struct Inflated {
    /// Where it lies.
    pub source: Span,
    pub bytes: Vec<u8>,
    /// Whether there may be more in it.
    pub is_partial: bool,
}

/// Reads the header of a file in a ZIP archive: how it is compressed, and where its data starts.
fn zip_data(entry: &[u8]) -> Option<(u16, usize)> {
    let field = |at: usize| Some(u16::from_le_bytes(*entry.get(at..)?.first_chunk()?));
    let is_encrypted = field(6)? & 1 == 1;
    let method = if is_encrypted { u16::MAX } else { field(8)? };
    let start = 30 + usize::from(field(26)?) + usize::from(field(28)?);
    (start <= entry.len()).then_some((method, start))
}

/// Reads the first compressed data at or after `from`, up to `bytes_max` bytes of it.
pub(super) fn inflate(bytes: &[u8], from: usize, bytes_max: usize) -> Option<Inflated> {
    const STORED: u16 = 0;
    const DEFLATED: u16 = 8;
    let start = COMPRESSED.find_at(bytes, from)?.start();
    let mut rest = &bytes[start..];
    let mut plain = Vec::new();
    let mut read = |decoder: &mut dyn Read| {
        decoder.take(bytes_max as u64).read_to_end(&mut plain).is_ok_and(|read| read < bytes_max)
    };
    let is_whole = match rest[0] {
        0x1f => read(&mut GzDecoder::new(&mut rest)),
        b'x' => read(&mut ZlibDecoder::new(&mut rest)),
        b'P' => match zip_data(rest) {
            Some((DEFLATED, data)) => {
                rest = &rest[data..];
                read(&mut DeflateDecoder::new(&mut rest))
            }
            Some((STORED, _)) => true,
            _ => false,
        },
        _ => false,
    };
    // Such starts also turn up by chance in other binary data. One that gave nothing is believed
    // only where data begins, and that of zlib is too short even for that.
    let begins_data = start == 0 || bytes[start - 1] == b'\n';
    let is_believed = if bytes[start] == b'x' {
        plain.len() >= bytes_max
    } else {
        begins_data || !plain.is_empty()
    };
    let end = (bytes.len() - rest.len()).max(start + 1);
    Some(Inflated { source: start..end, bytes: plain, is_partial: !is_whole && is_believed })
}
