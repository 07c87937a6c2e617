//! The ways in which one text can be spelled: Unicode forms, letter case and escapes.

use unicode_normalization::{UnicodeNormalization, char::canonical_combining_class};

use super::{decoded::Decoded, entities};

const ESC: u8 = 0x1b;
/// A pattern for a line end, with what may start the next line: its number, its file as `grep`
/// shows that, an indent, and the signs of a diff, a quotation or a comment.
pub(super) const LINE_BREAK: &str =
    r"(?-u:[ \t]*\r?\n(?: *(?:[^\s:]+[:-])?\d+(?:\xe2\x86\x92|\t| ?[|:-]))?[\s#/*>+;|-]*)";

/// Whether a character modifies the one before it, as an accent does.
pub(super) fn is_combining(c: char) -> bool {
    canonical_combining_class(c) != 0
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}')
}

/// Folds valid text that starts at `offset` of the source.
fn fold_text(text: &str, offset: usize, folded: &mut Decoded) {
    let mut at = 0;
    let mut letters = String::new();
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let length;
        if first.is_ascii() {
            length = rest.bytes().position(|byte| !byte.is_ascii()).unwrap_or(rest.len());
            folded.bytes.extend_from_slice(&rest.as_bytes()[..length]);
        } else {
            // With its accents, as normalising may reorder them.
            let next = rest.char_indices().skip(1).find(|(_, c)| !is_combining(*c));
            length = next.map_or(rest.len(), |(at, _)| at);
            let visible = rest[..length].nfkd().filter(|c| !is_invisible(*c));
            letters.clear();
            // By way of upper case, `ß` meets `SS`, and both forms of sigma meet.
            letters.extend(visible.flat_map(char::to_uppercase).flat_map(char::to_lowercase));
            folded.push(offset + at..offset + at + length, letters.as_bytes());
        }
        at += length;
    }
}

/// Spells text in Unicode's form NFKD, in lower case, and without invisible characters. Bytes that
/// are no UTF-8 stay as they are.
pub(super) fn fold(bytes: &[u8]) -> Decoded {
    let mut folded = Decoded::default();
    let mut offset = 0;
    for chunk in bytes.utf8_chunks() {
        fold_text(chunk.valid(), offset, &mut folded);
        folded.bytes.extend_from_slice(chunk.invalid());
        offset += chunk.valid().len() + chunk.invalid().len();
    }
    folded.bytes.make_ascii_lowercase();
    folded
}

/// The number that the first `digits` bytes spell in hexadecimal.
fn hexadecimal(bytes: &[u8], digits: usize) -> Option<u32> {
    let add = |sum: u32, byte: &u8| Some(sum * 16 + char::from(*byte).to_digit(16)?);
    bytes.get(..digits)?.iter().try_fold(0, add)
}

/// The byte that three octal digits spell, as in a path that git quotes.
fn octal(bytes: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(bytes.get(..3)?).ok()?, 8).ok()
}

fn is_colour_parameter(byte: &u8) -> bool {
    byte.is_ascii_digit() || matches!(byte, b';' | b':')
}

/// The length of the terminal's colour code that `bytes` start with. `grep` ends each with `ESC[K`.
fn colour(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(&[ESC, b'['])?;
    let parameters = rest.iter().take_while(|byte| is_colour_parameter(byte)).count();
    matches!(rest.get(parameters)?, b'm' | b'K').then_some(parameters + 3)
}

/// Whether folded text ends in a colour code, however its `ESC` is spelled.
pub(super) fn ends_in_colour(bytes: &[u8]) -> bool {
    let [rest @ .., b'm' | b'k'] = bytes else { return false };
    let parameters = rest.iter().rev().take_while(|byte| is_colour_parameter(byte)).count();
    let start = &rest[..rest.len() - parameters];
    start.ends_with(&[ESC, b'[']) || (parameters > 0 && start.ends_with(b"["))
}

fn backslashes(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| **byte == b'\\').count()
}

/// Reads `\uXXXX` with any number of backslashes, and gives its length and its value.
fn utf16_escape(bytes: &[u8]) -> Option<(usize, u16)> {
    let slashes = backslashes(bytes);
    let digits = bytes[slashes..].strip_prefix(b"u").filter(|_| slashes > 0)?;
    Some((slashes + 5, hexadecimal(digits, 4)? as u16))
}

fn utf8(c: char) -> Vec<u8> {
    c.to_string().into_bytes()
}

/// Reads the escape that `bytes` start with, and gives its length and what it stands for. Text that
/// was escaped several times over differs only in its number of backslashes.
fn escape(bytes: &[u8]) -> Option<(usize, Vec<u8>)> {
    if bytes.starts_with(&[ESC]) {
        return Some((colour(bytes)?, Vec::new()));
    }
    if bytes.starts_with(b"&") {
        return entities::read(bytes).map(|(length, text)| (length, text.into_bytes()));
    }
    if let Some(digits) = bytes.strip_prefix(b"%") {
        return Some((3, vec![hexadecimal(digits, 2)? as u8]));
    }
    if let Some((length, unit)) = utf16_escape(bytes) {
        if let Some(c) = char::from_u32(unit.into()) {
            return Some((length, utf8(c)));
        }
        let (more, low) = utf16_escape(&bytes[length..])?;
        return Some((length + more, utf8(char::decode_utf16([unit, low]).next()?.ok()?)));
    }
    let slashes = backslashes(bytes);
    let meant = match bytes.get(slashes)? {
        b'x' => return Some((slashes + 3, vec![hexadecimal(&bytes[slashes + 1..], 2)? as u8])),
        b'0'..=b'3' => return Some((slashes + 3, vec![octal(&bytes[slashes..])?])),
        b'e' if bytes.get(slashes + 1) == Some(&b'[') => ESC,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        same @ (b'"' | b'\'' | b'/' | b' ' | b'$') => *same,
        _ => return None,
    };
    Some((slashes + 1, vec![meant]))
}

/// Undoes percent-encoding, HTML's entities and the backslash escapes of JSON, shells and git, and
/// drops colour codes, unless there are none.
pub(super) fn unescape(bytes: &[u8]) -> Option<Decoded> {
    let find = |bytes: &[u8]| bytes.iter().position(|it| matches!(*it, b'\\' | b'%' | b'&' | ESC));
    let mut next = find(bytes)?;
    let mut plain = Decoded::default();
    let mut done = 0;
    loop {
        plain.bytes.extend_from_slice(&bytes[done..next]);
        let rest = &bytes[next..];
        let Some(first) = rest.first() else { break };
        let (length, meant) = escape(rest).unwrap_or((backslashes(rest).max(1), vec![*first]));
        done = next + length;
        plain.push(next..done, &meant);
        next = find(&bytes[done..]).map_or(bytes.len(), |at| done + at);
    }
    plain.has_edits().then_some(plain)
}

/// Replaces what `read` finds at each offset, with its length, unless it finds nothing.
fn respell(bytes: &[u8], read: impl Fn(usize) -> Option<(usize, Vec<u8>)>) -> Option<Decoded> {
    let mut plain = Decoded::default();
    let mut done = 0;
    for at in 0..bytes.len() {
        if at >= done
            && let Some((length, meant)) = read(at)
        {
            plain.bytes.extend_from_slice(&bytes[done..at]);
            done = at + length;
            plain.push(at..done, &meant);
        }
    }
    if !plain.has_edits() {
        return None;
    }
    plain.bytes.extend_from_slice(&bytes[done..]);
    Some(plain)
}

/// In `C:\\new`, undoing every escape would take the `n` for a line end.
fn single_backslashes(bytes: &[u8]) -> Option<Decoded> {
    memchr::memmem::find(bytes, br"\\")?;
    respell(bytes, |at| {
        let length = backslashes(&bytes[at..]);
        (length > 1).then(|| (length, br"\".to_vec()))
    })
}

/// Undoes the quoted-printable encoding of mail.
fn quoted_printable(bytes: &[u8]) -> Option<Decoded> {
    memchr::memchr(b'=', bytes)?;
    respell(bytes, |at| match bytes[at..].strip_prefix(b"=")? {
        [b'\n', ..] => Some((2, Vec::new())),
        [b'\r', b'\n', ..] => Some((3, Vec::new())),
        digits => Some((3, vec![hexadecimal(digits, 2)? as u8])),
    })
}

/// Whether a byte shows that what is around it is no text.
fn is_binary(byte: &u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace()
}

/// Reads the letters of Latin-1 and Windows-1252, in bytes that are no UTF-8.
fn latin1(bytes: &[u8]) -> Option<Decoded> {
    const REACH_BYTES: usize = 8;
    str::from_utf8(bytes).err()?;
    respell(bytes, |at| {
        let letter = match bytes[at] {
            0x8a | 0x9a => 'š',
            0x8c | 0x9c => 'œ',
            0x8e | 0x9e => 'ž',
            0x92 => '’',
            byte @ 0xa0.. => char::from(byte),
            _ => return None,
        };
        let around = &bytes[at.saturating_sub(REACH_BYTES)..bytes.len().min(at + REACH_BYTES)];
        (!around.iter().any(is_binary)).then(|| (1, utf8(letter)))
    })
}

/// Undoes the reading of UTF-8 as Latin-1, which gives `Ã©` for `é`.
fn mojibake(bytes: &[u8]) -> Option<Decoded> {
    memchr::memchr(0xc3, bytes)?;
    respell(bytes, |at| match bytes[at..] {
        [0xc3, first @ 0x82..=0x85, 0xc2, second, ..] => Some((4, vec![first + 0x40, second])),
        _ => None,
    })
}

/// The other ways to read bytes as text. Each is a guess that would damage other text, so none is
/// decoded further.
pub(super) fn other_readings(bytes: &[u8]) -> impl Iterator<Item = Decoded> {
    [single_backslashes, quoted_printable, latin1, mojibake]
        .into_iter()
        .filter_map(move |read| read(bytes))
}
