//! Bytes that are shown other than as hex in their order: by `od`, `hexdump` or `xxd`, or as a list of numbers.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::decoded::Decoded;

/// A line of a dump: its offset, and then its cells, which are group 1. In JSON it ends at a `\n`
/// that is no cell.
static DUMP_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let cells = r" (?:  \\\\?[0a-z]|[^\n\\]|\\[^n\n])+";
    Regex::new(&format!(r"(?-u)(?:\b|\\n)[0-9a-f]{{7,8}}:?({cells})"))
        .expect("the pattern is valid")
});
/// The same without an offset, as `od -An -c` has it: only cells of four columns.
static BARE_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m-u)^((?:   [ -~]|  \\[0a-z]| [0-3][0-7]{2})+)").expect("the pattern is valid")
});
/// Three or more numbers that may be bytes, also signed as in Java.
static NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)-?\b\d{1,3}\b(?:[\s,;]{1,24}-?\d{1,3}\b){2,}").expect("the pattern is valid")
});

/// Reads the cells of one line of a dump.
type CellReader = fn(&[u8]) -> Vec<u8>;

fn number(digits: &[u8], radix: u32) -> Option<i32> {
    i32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn words(cells: &[u8]) -> impl Iterator<Item = &[u8]> {
    cells.split(|byte| b" \t\r\n,;".contains(byte)).filter(|word| !word.is_empty())
}

/// As `-c` and `-b` show bytes, each in four columns: a character, an escape, or octal digits.
fn characters(cells: &[u8]) -> Vec<u8> {
    let byte_of = |cell: &[u8]| match cell {
        [b' ', b' ', b' ', character] => Some(*character),
        [b' ', b' ', b'\\', letter] => {
            let position = b"0abtnvfr".iter().position(|known| known == letter)?;
            Some(b"\0\x07\x08\t\n\x0b\x0c\r"[position])
        }
        [b' ', digits @ ..] => number(digits, 8)?.try_into().ok(),
        _ => None,
    };
    // JSON's escapes would widen a cell.
    let cells = String::from_utf8_lossy(cells).replace(r"\\", r"\").replace(r#"\""#, "\"");
    cells.as_bytes().chunks_exact(4).map_while(byte_of).collect()
}

/// As `od -t u1` shows bytes, and most languages do.
fn decimals(cells: &[u8]) -> Vec<u8> {
    let values = words(cells).map_while(|word| number(word, 10));
    values.map(|value| value as u8).collect()
}

/// As `od` shows bytes unless told otherwise: in pairs, the second first.
fn octal_pairs(cells: &[u8]) -> Vec<u8> {
    let pairs = words(cells).take_while(|word| word.len() == 6).map_while(|word| number(word, 8));
    pairs.flat_map(|pair| (pair as u16).to_le_bytes()).collect()
}

/// As `hexdump`, `od -x` and `xxd -e` show bytes: in groups, each from its last byte to its first.
fn reversed_hex(cells: &[u8]) -> Vec<u8> {
    /// What follows is the same as text.
    const LINE_BYTES: usize = 16;
    let groups = words(cells).map_while(|word| hex::decode(word).ok());
    groups.flat_map(|group| group.into_iter().rev()).take(LINE_BYTES).collect()
}

/// As `xxd -b` shows bytes.
fn bits(cells: &[u8]) -> Vec<u8> {
    let values = words(cells).take_while(|word| word.len() == 8).map_while(|word| number(word, 2));
    values.map(|value| value as u8).collect()
}

/// Decodes the lines of a dump as one text.
fn dump(bytes: &[u8], lines: &Regex, read: CellReader) -> Decoded {
    let mut decoded = Decoded::default();
    for line in lines.captures_iter(bytes) {
        let plain = read(&line[1]);
        if !plain.is_empty() {
            let start = decoded.bytes.len();
            decoded.note(line.get_match().range(), start..start + plain.len());
            decoded.bytes.extend(plain);
        }
    }
    decoded
}

/// Decodes each list of numbers onto a line of its own.
fn lists(bytes: &[u8]) -> Decoded {
    let mut decoded = Decoded::default();
    for list in NUMBERS.find_iter(bytes) {
        decoded.push(list.range(), &decimals(list.as_bytes()));
        decoded.bytes.push(b'\n');
    }
    decoded
}

/// Each way to read the dumps and the lists in `bytes` that gives anything.
pub(super) fn readings(bytes: &[u8]) -> Vec<Decoded> {
    let mut readings = vec![lists(bytes), dump(bytes, &BARE_LINE, characters)];
    if DUMP_LINE.is_match(bytes) {
        let readers: [CellReader; 5] = [characters, decimals, octal_pairs, reversed_hex, bits];
        readings.extend(readers.map(|read| dump(bytes, &DUMP_LINE, read)));
    }
    readings.retain(|decoded| !decoded.bytes.is_empty());
    readings
}
