//! The ways in which a person's name is written, as patterns for folded text.
//!
//! What a pattern captures stands between the parts of the name, and is no part of it.

use super::spelling::{LINE_BREAK, is_combining};

/// Between two words: as in prose, an address or a file's name, or in an encoded command.
fn space() -> String {
    format!(r"(?:[\s._+*`-]*|\n[\x00-\x7f]|{LINE_BREAK})")
}

/// Any accents that a letter may have.
const ACCENTS: &str = r"[\u{300}-\u{36f}]*";
/// Initials that the name to erase does not have.
const INITIALS: &str = r"(?:[\s._+-]+(?:\p{Ll}[\u{300}-\u{36f}]*[\s._+-]+)+)";
const APOSTROPHES: [char; 5] = ['\'', '’', '‘', 'ʼ', '`'];
/// An apostrophe: curly, doubled as in SQL, quoted as in a shell, or as in HTML.
const APOSTROPHE: &str = r#"(?:['’‘ʼ`]["'\\]{0,4}| \u{301}|&(?:#0*39|#x27|#8217|apos|rsquo);)"#;
/// Between two cells of CSV, SQL, a drawn table or markup. Prose has a space after its commas.
const CELL_BORDER: &str =
    r#"(?:["']?[,;\t]["']?|["']\s*[,;]\s*["']|[ \t]*[|│][ \t]*|(?:\s*<[^<>]*>)+\s*)"#;
/// The name of a field that holds a part of a person's name.
const NAME_FIELD: &str =
    r"(?:[a-z_.-]*(?:first|given|fore|last|family|sur)[a-z_ -]*|[fl]_?name|sn)";
/// The sign between a field and its value, with their quotes.
const IS: &str = r#"["']?\s*(?:=>|[:=|│])\s*["']?"#;

/// What stands between the parts of a name that is split over cells or fields.
fn split() -> String {
    let cells = format!(r"{CELL_BORDER}(?:(?:\p{{Ll}}\.?)?{CELL_BORDER})?");
    // Only braces show that fields further apart are of one person.
    let of_same_object = format!(r#"["'][^"'{{}}]+["']{IS}[^{{}},]*,\s*"#);
    let middle = format!(r"middle[a-z_ -]*{IS}[^\n,;&]*[\s,;&]+");
    let fields = format!(r#"["']?[\s,;&]+(?:{of_same_object}|{middle})*["']?{NAME_FIELD}{IS}"#);
    // Labels have only a space between a name and its value.
    let labels = r" (?:middle_?name \S+ )?[a-z_.-]*(?:first|given|last|family|sur)[_.-]?name ";
    format!("({cells}|{fields}|{labels})")
}

/// How ASCII spells a letter that is no other letter with an accent.
fn in_ascii(letter: char) -> Option<&'static str> {
    match letter {
        'æ' => Some("ae"),
        'œ' => Some("oe"),
        'ø' => Some("oe?"),
        'ł' => Some("l"),
        'đ' | 'ð' => Some("dj?"),
        'þ' => Some("th"),
        _ => None,
    }
}

/// The letters that ASCII spells as `letter`, other than that with an accent.
fn beyond_ascii(letter: char) -> &'static str {
    match letter {
        'o' => "ø",
        'l' => "ł",
        'd' => "đð",
        _ => "",
    }
}

/// A letter that was given with no accent, and that may stand for one with any.
fn plain_letter(before: Option<char>, letter: char) -> String {
    let pattern = format!("[{letter}{}]{ACCENTS}", beyond_ascii(letter));
    match (before, letter) {
        // `ue` may be `ü`.
        (Some('a' | 'o' | 'u'), 'e') => format!(r"(?:{pattern}|\u{{308}})"),
        _ => pattern,
    }
}

fn escaped(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}

/// One word, whose accents may be dropped or added, and whose apostrophes and hyphens may be dropped.
/// It matches no empty text.
fn word(text: &str) -> String {
    let pattern = letters(text);
    // ASCII spells these letters as two.
    let joined = text.replace("ae", "æ").replace("oe", "ø");
    if joined == text { pattern } else { format!("(?:{pattern}|{})", letters(&joined)) }
}

fn letters(text: &str) -> String {
    let mut pattern = String::new();
    for (position, (at, c)) in text.char_indices().enumerate() {
        let has_accent = text[at + c.len_utf8()..].starts_with(is_combining);
        let is_inner = at > 0 && at + c.len_utf8() < text.len();
        // `OHara` may be what is left of `O'Hara`.
        if position == 1 && c.is_ascii_lowercase() {
            pattern += &format!("{APOSTROPHE}?");
        }
        pattern += &match c {
            // German spells `ü` as `ue`.
            '\u{308}' if at > 0 => format!("[{c}e]?"),
            '\u{300}'..='\u{36f}' if at > 0 => format!("{c}?"),
            '-' | '‐' if is_inner => r"[\s._+‐–-]*".to_owned(),
            _ if is_inner && APOSTROPHES.contains(&c) => format!("(?:{APOSTROPHE}|[ ._-])?"),
            'a'..='z' if !has_accent => plain_letter(text[..at].chars().next_back(), c),
            _ => in_ascii(c).map_or_else(|| escaped(c), |ascii| format!("(?:{c}|{ascii})")),
        };
    }
    pattern
}

/// The given names, of which a middle one may be dropped, or cut to its initial.
fn given_names(first: &str, middle: &[&str]) -> String {
    let space = space();
    let mut pattern = word(first);
    for name in middle {
        let whole = word(name);
        pattern += &match name.chars().next().filter(|initial| initial.is_lowercase()) {
            // An initial must not take the start of the next word.
            Some(initial) if name.len() == 1 => format!(r"(?:{space}{initial}(?-u:\b))?"),
            Some(initial) => format!(r"(?:{space}(?:{whole}|{initial}(?-u:\b)))?"),
            None => format!("{space}{whole}"),
        };
    }
    pattern
}

/// Takes the full stop off an initial or a short form.
fn without_stop(word: &str) -> &str {
    word.strip_suffix('.').filter(|rest| !rest.is_empty()).unwrap_or(word)
}

/// The patterns for a folded name. An empty name has none.
pub(super) fn patterns(name: &str) -> Vec<String> {
    let words: Vec<&str> = name.split_whitespace().map(without_stop).collect();
    let [first, middle @ .., family] = &words[..] else {
        return words.into_iter().map(word).collect();
    };
    let given = given_names(first, middle);
    let family = word(family);
    let split = split();
    let space = space();
    let between = if middle.is_empty() { format!("{space}|{INITIALS}") } else { space.clone() };
    vec![
        format!("{given}(?:{between}|{split}){family}"),
        format!(r"{family}(?:,\s*|[._]|{split}){given}"),
        // With nothing between its words, an initial ends none.
        words.into_iter().map(word).collect::<Vec<_>>().join(&space),
    ]
}

/// The patterns for what is likely the same person, and may be another. A single word has none.
pub(super) fn likely_patterns(name: &str) -> Vec<String> {
    let unaccented = name.replace(is_combining, "");
    let words: Vec<&str> = unaccented.split_whitespace().map(without_stop).collect();
    let [first, .., last] = &words[..] else { return Vec::new() };
    let initial = |name: &str| word(&name[..name.ceil_char_boundary(1)]);
    let given = word(first);
    let family = word(last);
    let given_initial = initial(first);
    let family_initial = initial(last);
    let middle = r"[\s._+-]+[(\x22'“]?\p{Ll}[\p{Ll}\p{Mn}]*[)\x22'”]?";
    vec![
        format!(r"{given}(?:{middle}){{0,3}},?[\s._+-]+{family}"),
        format!(r"{family},?[\s+-]*{given}"),
        // Logins.
        format!(
            r"(?:(?:home|users)[/\\]+|~)(?:{given_initial}{family}|{family}[._]?{given_initial})"
        ),
        format!(r"(?:{family}[._]?{given_initial}|{given}[._]?{family_initial})@\w+"),
        format!(r"{given_initial}(?:\.\s*|_){family}|{given_initial}{family}@\w+"),
        format!(r"{family}, {given_initial}\.|{given} {family_initial}\."),
        format!(r"(?:mrs?|ms|mx|miss|dr|prof)\.? {family}"),
        // Fields of one record, with others between them.
        format!(
            r"name\W+(?:{given}\W(?s:.){{0,120}}name\W+{family}|{family}\W(?s:.){{0,120}}name\W+{given})"
        ),
    ]
}

/// Whether a match with a comma may be the halves of two names, as in `Bob Lee, Ana Smith`.
pub(super) fn may_join_two(before: &str, words: &str, after: &str) -> bool {
    let is_name = |word: Option<&str>| {
        word.is_some_and(|it| {
            it.starts_with(char::is_uppercase) && it.ends_with(char::is_lowercase)
        })
    };
    let is_apart = |c: char| !c.is_alphabetic();
    words.contains(", ")
        && is_name(before.strip_suffix(' ').and_then(|it| it.rsplit(is_apart).next()))
        && is_name(after.strip_prefix(' ').and_then(|it| it.split(is_apart).next()))
}

/// Whether the letter case of some words shows a sentence, as in `Ada met Park`, and no name.
pub(super) fn is_sentence(words: &str) -> bool {
    const PARTICLES: [&str; 16] = [
        "al", "bin", "bint", "da", "de", "del", "della", "den", "der", "di", "dos", "du", "el",
        "la", "van", "von",
    ];
    let is_small = |word: &str| word.chars().all(char::is_lowercase) && !PARTICLES.contains(&word);
    let is_of_fields = words.to_lowercase().starts_with("name");
    !is_of_fields && words.contains(char::is_uppercase) && words.split_whitespace().any(is_small)
}
