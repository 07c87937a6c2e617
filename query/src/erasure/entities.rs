//! The character references of HTML and XML.

/// Room for the longest name here, and for a number with some zeros before it.
const NAME_BYTES_MAX: usize = 12;

/// The accent that a name such as `eacute` gives to its first letter.
fn accent(name: &str) -> Option<char> {
    Some(match name {
        "grave" => '\u{300}',
        "acute" => '\u{301}',
        "circ" => '\u{302}',
        "tilde" => '\u{303}',
        "macr" => '\u{304}',
        "breve" => '\u{306}',
        "dot" => '\u{307}',
        "uml" => '\u{308}',
        "ring" => '\u{30a}',
        "dblac" => '\u{30b}',
        "caron" => '\u{30c}',
        "cedil" => '\u{327}',
        "ogon" => '\u{328}',
        _ => return None,
    })
}

/// The character of a name in small letters. A search does not heed case.
fn named(name: &str) -> Option<char> {
    Some(match name {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        "nbsp" | "ensp" | "emsp" | "thinsp" => ' ',
        "shy" => '\u{ad}',
        "lsquo" => '‘',
        "rsquo" => '’',
        "ldquo" => '“',
        "rdquo" => '”',
        "ndash" => '–',
        "mdash" => '—',
        "euro" => '€',
        "pound" => '£',
        "sect" => '§',
        "szlig" => 'ß',
        "aelig" => 'æ',
        "oelig" => 'œ',
        "oslash" => 'ø',
        "lstrok" => 'ł',
        "dstrok" => 'đ',
        "eth" => 'ð',
        "thorn" => 'þ',
        _ => return None,
    })
}

fn numbered(digits: &str) -> Option<char> {
    let number = match digits.strip_prefix('x') {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    char::from_u32(number.ok()?)
}

/// Reads the reference that `bytes` start with, and gives its length and what it stands for.
pub(super) fn read(bytes: &[u8]) -> Option<(usize, String)> {
    let rest = bytes.strip_prefix(b"&")?;
    let length = rest.iter().take(NAME_BYTES_MAX).position(|byte| *byte == b';')?;
    let name = str::from_utf8(&rest[..length]).ok()?.to_ascii_lowercase();
    let text = match name.strip_prefix('#').map_or_else(|| named(&name), numbered) {
        Some(c) => c.to_string(),
        None => {
            let (letter, rest) = name.split_at_checked(1)?;
            format!("{letter}{}", accent(rest)?)
        }
    };
    Some((length + 2, text))
}
