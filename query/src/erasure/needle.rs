//! A text or a name to erase, and the ways in which it may be spelled.

use deedbook_proto::hash;
use regex::bytes::{Regex, RegexBuilder};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use super::{
    decoded::Span,
    encodings::Utf16,
    person,
    search::{Found, Sought},
    spelling::{LINE_BREAK, ends_in_colour, fold, is_combining, unescape},
};
use crate::{engine::masked::MARKER, error::QueryError};

/// Room for a private key in PEM.
pub const TEXT_BYTES_MAX: usize = 4096;
/// Anything shorter is in nearly every record.
const TEXT_CHARS_MIN: usize = 3;
/// A search stops once it has more spans than this, which is as many as a mask holds.
pub(super) const SPANS_MAX: usize = 512;
/// The base64 of the shortest gzip, which may hold a text of any length.
const SHORTEST_GZIP_DIGITS: usize = 24;
/// A text with fewer bytes turns up by chance in what a wrong guess at an encoding gives.
const DISTINCT_BYTES_MIN: usize = 6;

/// Finds a text in stored bytes. It has no `Debug`, and no error repeats its text.
#[derive(Clone)]
pub struct Needle {
    /// Matches the text once it is [folded](fold).
    pattern: Regex,
    /// Whether it finds a person, and no mere text.
    pub(super) is_name: bool,
    /// Whether a match must not be a part of a longer word.
    is_whole_word: bool,
    /// Whether it finds what only may be a name, and so must tell that from a sentence.
    is_guess: bool,
    /// Finds the names that are likely of the same person.
    likely: Option<Box<Self>>,
    is_short: bool,
    utf16_signs: Regex,
    base64_digits_min: usize,
}

fn bad(why: String) -> QueryError {
    QueryError::BadQuery(format!("the text {why}"))
}

fn compile(pattern: &str) -> Result<Regex, QueryError> {
    let built = RegexBuilder::new(pattern).size_limit(64 << 20).build();
    built.map_err(|_| bad("is too involved to look for; give a part of it".into()))
}

fn folded(text: &[u8]) -> String {
    String::from_utf8_lossy(&fold(text).bytes).into_owned()
}

/// The plain digests of a text, with and without a line end. Each would confirm a guess at it.
pub(super) fn digests(text: &[u8]) -> Vec<String> {
    let mut digests = Vec::new();
    for form in [text, &[text, b"\n"].concat()] {
        digests.push(hex::encode(Sha256::digest(form)));
        digests.extend(str::from_utf8(form).map(|form| hex::encode(hash::whole_text(form))));
    }
    digests
}

/// A pattern for folded text, in which white space and quotes may be spelled in other ways.
fn literal(text: &str) -> String {
    let is_inner = |at: usize| at > 0 && at + 1 < text.len();
    let is_gap = |at: usize| {
        text[at..].starts_with(char::is_whitespace)
            && !text[..at].trim().is_empty()
            && !text[at..].trim().is_empty()
    };
    let mut pattern = String::new();
    for (at, c) in text.char_indices() {
        match c {
            _ if is_gap(at) && text[..at].ends_with(char::is_whitespace) => {}
            // As in a form's field, between the arguments of an encoded command, and when wrapped.
            _ if is_gap(at) => pattern += &format!(r"(?:[ \t+]+|\n[\x00-\x7f]|{LINE_BREAK})"),
            // Doubled as in SQL and CSV, or quoted as in a shell.
            '\'' | '"' if is_inner(at) => pattern += &format!(r#"{c}["'\\]{{0,4}}"#),
            _ => pattern += &regex::escape(c.encode_utf8(&mut [0; 4])),
        }
    }
    pattern
}

/// Whether a word starts at `at`, within a longer one in camel case.
fn starts_hump(bytes: &[u8], at: usize) -> bool {
    first_char(&bytes[at..]).is_some_and(char::is_uppercase)
        && last_letter(&bytes[..at]).is_some_and(char::is_lowercase)
}

fn first_char(bytes: &[u8]) -> Option<char> {
    bytes[..bytes.len().min(4)].utf8_chunks().next()?.valid().chars().next()
}

/// The last character that is no accent.
fn last_letter(bytes: &[u8]) -> Option<char> {
    let end = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(12)..]);
    end.chars().rfind(|c| !is_combining(*c))
}

impl Needle {
    /// Prepares to look for `text`, in any letter case as `search` does, and for its digests.
    pub fn new(text: &str) -> Result<Self, QueryError> {
        if text.trim().chars().count() < TEXT_CHARS_MIN || folded(text.as_bytes()).trim().is_empty()
        {
            return Err(bad(format!("needs at least {TEXT_CHARS_MIN} characters")));
        }
        // Undoing the escapes around the text also undoes what looks like one within it.
        let unescaped = unescape(text.as_bytes()).map(|plain| folded(&plain.bytes));
        let unescaped = unescaped.filter(|it| it.trim().chars().count() >= TEXT_CHARS_MIN);
        let spellings = [folded(text.as_bytes())].into_iter().chain(unescaped);
        Self::of_patterns(text, spellings.map(|it| literal(&it)).collect())
    }

    /// Prepares to look for a person's name: as whole words, also joined as in an address or a
    /// file's name, split over cells or fields, and with the family name first.
    pub fn of_name(name: &str) -> Result<Self, QueryError> {
        let plain = folded(name.as_bytes());
        let patterns = person::patterns(&plain);
        if patterns.is_empty() {
            return Err(QueryError::BadQuery("the person's name is empty".into()));
        }
        // Scripts with no letter case, such as Chinese, often have no spaces between words either.
        let is_whole_word = plain.chars().any(char::is_lowercase);
        let sure =
            Self { is_name: true, is_whole_word, ..Self::of_patterns(name.trim(), patterns)? };
        let patterns = person::likely_patterns(&plain);
        if patterns.is_empty() {
            return Ok(sure);
        }
        let pattern = compile(&patterns.join("|"))?;
        let likely = Self { pattern, is_guess: true, is_short: true, ..sure.clone() };
        Ok(Self { likely: Some(Box::new(likely)), ..sure })
    }

    fn of_patterns(text: &str, mut patterns: Vec<String>) -> Result<Self, QueryError> {
        if text.len() > TEXT_BYTES_MAX {
            return Err(bad(format!("is past the limit of {TEXT_BYTES_MAX} bytes")));
        }
        patterns.extend(digests(text.as_bytes()));
        let start: String = text.chars().take(TEXT_CHARS_MIN + 1).collect();
        let cases = [start.to_lowercase(), start.to_uppercase(), start];
        let starts = cases.iter().flat_map(|it| [it.nfc().collect(), it.nfd().collect()]);
        let chars = text.nfc().filter(|c| !c.is_whitespace()).count();
        Ok(Self {
            pattern: compile(&patterns.join("|"))?,
            is_name: false,
            is_whole_word: false,
            is_guess: false,
            likely: None,
            is_short: text.len() < DISTINCT_BYTES_MIN,
            utf16_signs: compile(&Utf16::signs(&starts.collect::<Vec<String>>()))?,
            base64_digits_min: (chars * 4 / 3).clamp(4, SHORTEST_GZIP_DIGITS),
        })
    }

    /// Finds the text in `bytes`: in any Unicode form, escaped, and in base64, hex, UTF-16, gzip,
    /// zlib or ZIP, also one within another.
    pub fn find(&self, bytes: &[u8]) -> Found {
        let sought = Sought {
            spelled_in: &|plain| self.spelled_in(plain),
            is_short: self.is_short,
            utf16_signs: &self.utf16_signs,
            base64_digits_min: self.base64_digits_min,
        };
        sought.find(bytes)
    }

    /// Whether the text is in `bytes`, in any of its forms.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        !self.find(bytes).spans.is_empty()
    }

    /// Whether `text` is the name and no more, or a full name with or in a mail address.
    pub(super) fn identifies(&self, text: &str) -> bool {
        let text = text.trim().as_bytes();
        let is_full_name = self.likely.is_some();
        self.spelled_in(text).iter().any(|span| match (&text[..span.start], &text[span.end..]) {
            ([], []) => true,
            ([], [b'@', ..] | [b' ', b'<', ..]) | ([.., b'<'], [b'@', ..]) => is_full_name,
            _ => false,
        })
    }

    /// Whether `bytes` have a name that is likely the person's, and that [`Self::find`] leaves.
    pub(super) fn leaves_likely_name(&self, bytes: &[u8]) -> bool {
        let Some(likely) = &self.likely else { return false };
        let guesses = likely.find(bytes).spans;
        if guesses.is_empty() {
            return false;
        }
        let sure = self.find(bytes).spans;
        let is_taken =
            |it: &Span| sure.iter().any(|span| span.start < it.end && it.start < span.end);
        !guesses.iter().all(is_taken)
    }

    /// As [`Self::find`], in records that cannot be decoded. The bytes of their framing may look
    /// like letters, so a name counts wherever it stands.
    pub fn find_in_raw(&self, bytes: &[u8]) -> Found {
        let anywhere = Self { is_whole_word: false, ..self.clone() };
        let mut found = anywhere.find(bytes);
        if let Some(first) = found.spans.get(SPANS_MAX - 1).map(|span| span.start) {
            // The search stopped short, so the rest may hold more.
            found.spans.truncate(SPANS_MAX - 1);
            found.spans.push(first..bytes.len());
        }
        found
    }

    /// Finds the text as it stands, in any Unicode form and letter case.
    pub(super) fn spelled_in(&self, bytes: &[u8]) -> Vec<Span> {
        let folded = fold(bytes);
        let text = &folded.bytes[..];
        let mut spans = Vec::new();
        let mut from = 0;
        while spans.len() <= SPANS_MAX
            && let Some(found) = self.pattern.find_at(text, from)
        {
            let next = first_char(&text[found.end()..]);
            let is_letter = |c: Option<char>| c.is_some_and(char::is_lowercase);
            let before = &text[..found.start()];
            let follows_letter = is_letter(last_letter(before)) && !ends_in_colour(before);
            let source = folded.source_of(&found.range());
            // In base64, a short name would often stand between two capitals.
            let is_hump = |at: usize| found.len() >= DISTINCT_BYTES_MIN && starts_hump(bytes, at);
            let is_within_word = self.is_whole_word
                && (is_letter(next) && !is_hump(source.end)
                    || follows_letter && !is_hump(source.start));
            if is_within_word || self.is_other(bytes, source) || next.is_some_and(is_combining) {
                from = found.start() + 1;
            } else {
                spans.extend(self.parts(text, found.range()).iter().map(|it| folded.source_of(it)));
                from = found.end();
            }
        }
        spans
    }

    /// Whether the letter case in and around a match of a name shows that it may be none.
    fn is_other(&self, bytes: &[u8], found: Span) -> bool {
        const REACH_BYTES: usize = 32;
        let text = |span: Span| String::from_utf8_lossy(&bytes[span]);
        if self.is_guess {
            return person::is_sentence(&text(found));
        }
        let before = text(found.start.saturating_sub(REACH_BYTES)..found.start);
        let after = text(found.end..bytes.len().min(found.end + REACH_BYTES));
        self.is_name && person::may_join_two(&before, &text(found), &after)
    }

    /// A match, without what stands between the parts of a name that is split.
    fn parts(&self, text: &[u8], found: Span) -> Vec<Span> {
        let groups = self.pattern.captures_at(text, found.start);
        match groups.and_then(|groups| groups.iter().skip(1).flatten().next()) {
            Some(gap) => vec![found.start..gap.start(), gap.end()..found.end],
            None => vec![found],
        }
    }

    /// For an id that is about to be shown.
    pub(super) fn masking(&self, id: &str) -> String {
        if self.is_in(id.as_bytes()) { MARKER.to_owned() } else { id.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::{
        Engine,
        prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
    };
    use flate2::{Compression, write::GzEncoder};

    use super::{super::search::DEPTH_MAX, *};

    const TEXT: &str = "José Núñez?>~";

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn wrapped(bytes: &[u8]) -> Vec<u8> {
        BASE64_STANDARD.encode(bytes).as_bytes().chunks(10).collect::<Vec<_>>().join(&b"\r\n  "[..])
    }

    fn utf16(bytes: &[u8], unit: fn(u16) -> [u8; 2]) -> Option<Vec<u8>> {
        Some(str::from_utf8(bytes).ok()?.encode_utf16().flat_map(unit).collect())
    }

    type Encoder = fn(&[u8]) -> Option<Vec<u8>>;
    const ENCODERS: [Encoder; 9] = [
        |bytes| Some(hex::encode(bytes).into()),
        |bytes| Some(BASE64_STANDARD.encode([b"a", bytes].concat()).into()),
        |bytes| {
            Some(format!("/k/{}", BASE64_URL_SAFE_NO_PAD.encode([b"ab", bytes].concat())).into())
        },
        |bytes| Some(wrapped(bytes)),
        |bytes| Some(gzip(&bytes.repeat(2))),
        |bytes| utf16(bytes, u16::to_le_bytes),
        |bytes| utf16(bytes, u16::to_be_bytes),
        |bytes| Some(serde_json::to_vec(str::from_utf8(bytes).ok()?).unwrap()),
        |bytes| {
            let escaped =
                percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC);
            Some(escaped.to_string().into())
        },
    ];

    #[test]
    fn a_text_is_found_within_any_two_encodings_and_its_spans_cover_it() {
        let needle = Needle::new(TEXT).unwrap();
        let plain = format!("for {}.", TEXT.to_uppercase().nfd());
        for (first, inner) in ENCODERS.iter().enumerate() {
            for (second, outer) in ENCODERS.iter().enumerate() {
                let Some(encoded) = inner(plain.as_bytes()).and_then(|it| outer(&it)) else {
                    continue;
                };
                let mut bytes = [b"keep: ", &encoded[..], b" ; this"].concat();
                let found = needle.find(&bytes);
                assert!(!found.spans.is_empty() && !found.is_partial, "{first} within {second}");
                for span in found.spans {
                    bytes[span].fill(b'*');
                }
                assert!(bytes.starts_with(b"keep:") && bytes.ends_with(b"; this"));
                assert!(!needle.is_in(&bytes), "{first} within {second}");
            }
        }
    }

    #[test]
    fn spellings_of_one_text_meet_and_others_do_not() {
        for (text, stored, is_found) in [
            ("Straße 1", "STRASSE+1", true),
            ("abc-123", "ａｂｃ－１２３", true),
            ("hunter2", "hun\u{200b}ter2", true),
            ("한국어", "\u{1112}\u{1161}\u{11ab}국어", true),
            ("a😀b", r"a\ud83d\ude00b", true),
            (r"C:\new\table", r#""C:\\new\\table""#, true),
            ("p%41\"x", r#"p%41\"x"#, true),
            ("abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", true),
            ("hunter2", "68:75:6E:74:65:72:32", true),
            ("hunter2", "code{0x68, 0x75, 0x6e, 0x74, 0x65, 0x72, 0x32}", true),
            ("hunter2", "00000000: 2e68 756e  .hun\n00000004: 7465 7232  ter2", true),
            ("Tr0ub&dor<3", "Tr0ub&amp;dor&lt;3", true),
            ("José Núñez", "Jos&eacute;&nbsp;N&#xFA;&#241;ez", true),
            ("José Núñez", r"'Jos\xe9 N\xfa\xf1ez'", true),
            ("José Núñez", "Jos=C3=A9 N=C3=BA=\r\n=C3=B1ez", true),
            ("12 Elm St\nDover", "     1\t12 Elm St\n     2\tDover", true),
            ("12 Elm St\nDover", "+  12 Elm St\r\n+  Dover", true),
            ("12 Elm St\nDover", "a.md:1:12 Elm St\na.md-2-Dover", true),
            ("9 Oak Lane", "// at 9 Oak\n// Lane", true),
            ("9 Oak Lane", "9 Oak\nTree Lane", false),
            ("it's-me", r"'it'\''s-me'", true),
            ("it's-me", r#"'it'"'"'s-me'"#, true),
            ("it's-me", "('it''s-me')", true),
            ("Jose", "José", false),
            ("Jose", "Jose\u{301}", false),
        ] {
            assert_eq!(Needle::new(text).unwrap().is_in(stored.as_bytes()), is_found, "{stored}");
        }
    }

    #[test]
    fn a_text_is_masked_in_dumps_and_lists_of_its_bytes() {
        let needle = Needle::new("Zoë Quill").unwrap();
        for shown in [
            "0000000   t   o  \\t   t   h   e       D   r       Z   o 303 253       Q\n\
             0000020   u   i   l   l  \\n\n\
             0000025\n",
            "0000000 164 157 011 164 150 145 040 104 162 040 132 157 303 253 040 121\n\
             0000020 165 151 154 154 012\n\
             0000025\n",
            "0000000 067564 072011 062550 042040 020162 067532 125703 050440\n\
             0000020 064565 066154 000012\n\
             0000025\n",
            "0000000 6f74 7409 6568 4420 2072 6f5a abc3 5120\n\
             0000020 6975 6c6c 000a\n\
             0000025\n",
            "0000000 116 111   9 116 104 101  32  68 114  32  90 111 195 171  32  81\n\
             0000020 117 105 108 108  10\n\
             0000025\n",
            "00000000: 74096f74 44206568 6f5a2072 5120abc3  to.the Dr Zo.. Q\n\
             00000010: 6c6c6975       0a                    uill.\n",
            "00000000: 01110100 01101111 00001001 01110100 01101000 01100101  to.the\n\
             00000006: 00100000 01000100 01110010 00100000 01011010 01101111   Dr Zo\n\
             0000000c: 11000011 10101011 00100000 01010001 01110101 01101001  .. Qui\n\
             00000012: 01101100 01101100 00001010                             ll.\n",
            "[90, 111, 195, 171, 32, 81, 117, 105, 108, 108]",
            "[\n  90,\n  111,\n  -61,\n  -85,\n  32,\n  81,\n  117,\n  105,\n  108,\n  108\n]",
        ] {
            for stored in [shown.to_owned(), serde_json::to_string(shown).unwrap()] {
                let left = masked(&needle, &format!("keep.\n{stored}\nthis."));
                assert!(left.starts_with("keep.") && left.ends_with("this."), "{left}");
                assert!(left.contains('*') && !needle.is_in(left.as_bytes()), "{left}");
            }
        }
    }

    #[test]
    fn a_name_is_found_as_whole_words() {
        let needle = Needle::of_name("Ada Park").unwrap();
        for stored in ["ada.park@x.example", "/home/adapark/", "Park, Ada", r"x\nAda  Park's"] {
            assert!(needle.is_in(stored.as_bytes()), "{stored}");
        }
        for stored in ["Ada Parker", "Nevada Park", "Ada, Park"] {
            assert!(!needle.is_in(stored.as_bytes()), "{stored}");
        }
        assert!(Needle::of_name("王伟").unwrap().is_in("请王伟来".as_bytes()));
    }

    fn masked(needle: &Needle, stored: &str) -> String {
        let mut masked = stored.to_owned();
        for span in needle.find(stored.as_bytes()).spans.into_iter().rev() {
            masked.replace_range(span, "*");
        }
        masked
    }

    #[test]
    fn a_name_is_masked_however_it_is_written_and_what_is_around_it_stays() {
        let mut wrong = Vec::new();
        let marks = Regex::new("(?s)«.*?»").unwrap();
        for (name, marked) in [
            ("Ada Park", "by\x1b[32m«Ada Park»\x1b[0m"),
            ("Ada Park", r"\e[1;32m«Ada Park»"),
            ("Ada Park", "\x1b[31m\x1b[K«Ada\x1b[m\x1b[K Park»"),
            ("Ada Park", r"«Ada\u001b[0m Park»"),
            ("Ada Park", "7,«Ada»,«Park»,1980"),
            ("Ada Park", "«Ada»,M,«Park»"),
            ("Ada Park", "('«Park»', '«Ada»')"),
            ("Ada Park", "| «Ada» | «Park» |"),
            ("Ada Park", "<td>«Ada»</td> <td>«Park»</td>"),
            ("Ada Park", r#"{"first":"«Ada»","last":"«Park»"}"#),
            ("Ada Park", r#"{"familyName": "«Park»", "id": 7, "givenName": "«Ada»"}"#),
            ("Ada Park", "first_name: «Ada»\nlast_name: «Park»"),
            ("Ada Park", "«Ada M. Park», «ada.m.park»@x.example"),
            ("Ada Marie Park", "«Ada M. Park»; «Ada Park» and «Park, Ada» met Ada J. Park"),
            ("Ada M. Park", "«adampark» and «Ada M Park»"),
            ("Sean O'Hara", "«Sean O’Hara» '«Sean O''Hara»' «sean.ohara»@x.example"),
            ("Sean O’Hara", r"'«Sean O'\''Hara»' «Sean O&#39;Hara»"),
            ("Zoë Quill", r#"«zoe.quill»@x.example "hr/«Zo\303\253 Quill».pdf""#),
            ("Søren Müller-Lee", "«soren.mueller.lee»@x.example"),
            ("Ada Park", "Ada,Parker [Mada Park] Ada met Park"),
            ("Ada Park", r#"[{"first":"Ada","last":"Lee"},{"first":"Bo","last":"Park"}]"#),
            ("Ada Park", r#"{"first":"Ada","street":"Park"}"#),
            ("Zoë Quill", "Zoé Quill"),
            ("Jose Nunez", "«José Núñez» and «Núñez, José»"),
            ("José Núñez", "«JosÃ© NÃºÃ±ez»"),
            ("Soren Mueller", "«Søren Müller»"),
            ("José Núñez", "=?UTF-8?Q?«Jos=C3=A9_N=C3=BA=C3=B1ez»?="),
            ("Ada Park", "     1\tthanks to «Ada\n     2\tPark» for it"),
            ("Ada Park", "first_name | «Ada»\nlast_name  | «Park»"),
            ("Ada Park", "first_name «Ada» last_name «Park»"),
            ("Ada Park", "export«AdaPark»File **«Ada** Park»"),
        ] {
            let expected = marks.replace_all(marked.as_bytes(), &b"*"[..]);
            let got = masked(&Needle::of_name(name).unwrap(), &marked.replace(['«', '»'], ""));
            if got.as_bytes() != &expected[..] {
                wrong.push(format!("{marked:?} gave {got:?}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn what_may_be_the_same_person_is_told_from_what_surely_is_or_is_not() {
        let needle = Needle::of_name("Adá Park").unwrap();
        let likely = "Ada Marie Park|ada.marie.park@x|Ada van der Park|PARK Ada|A. Park|apark@x.example\
            |/home/apark/x|park.a@x|Bo Park, Ada Lee|Park, A.|Ada P.|Dr Park|Adà Park|first_name Ada id 7 last_name Park";
        for stored in likely.split('|') {
            assert!(needle.leaves_likely_name(stored.as_bytes()), "{stored}");
        }
        for stored in ["Ada Park", "Ada M. Park", "Ada met Park", "Ada Parker", "a park", "Bo Park"]
        {
            assert!(!needle.leaves_likely_name(stored.as_bytes()), "{stored}");
        }
    }

    #[test]
    fn wrapped_base64_is_found_behind_any_margin() {
        let needle = Needle::new("Marblewick").unwrap();
        // The text lies across two lines. The third starts with a `+` of its own.
        let plain = [&[b'a'; 52][..], b"Marblewick", &[b'z'; 52], b"\xf8", &[b'z'; 9]].concat();
        let encoded = BASE64_STANDARD.encode(plain);
        let lines = [&encoded[..76], &encoded[76..152], &encoded[152..]];
        let margins = ["+", "-", "+  ", "     #\t", "#→", "#:", "a/b.pem:#:", "b.pem-#-", "#\t+"];
        for margin in margins.into_iter().chain(["b.pem:", "\x1b[32m+\x1b[m"]) {
            let shown = |at: usize| margin.replace('#', &(at + 9).to_string()) + lines[at];
            let left = masked(&needle, &format!("keep.\n{}", [0, 1, 2].map(shown).join("\n")));
            assert!(left.starts_with("keep.") && left.ends_with(lines[2]), "{margin}: {left}");
            assert!(!left.contains(lines[0]) && !left.contains(lines[1]), "{margin}: {left}");
        }
        let other = "A".repeat(76);
        for (old, new) in [(lines[1], &other[..]), (&other[..], lines[1])] {
            assert!(needle.is_in(format!(" {}\n-{old}\n+{new}\n", lines[0]).as_bytes()));
        }
    }

    #[test]
    fn whole_base64_with_lines_that_start_with_a_plus_is_searched_in_full() {
        let noise: Vec<u8> = (0..400_u32).flat_map(|it| Sha256::digest(it.to_be_bytes())).collect();
        let encoded = BASE64_STANDARD.encode(gzip(&noise));
        let stored = encoded.as_bytes().chunks(64).collect::<Vec<_>>().join(&b'\n');
        assert!(stored.windows(2).any(|pair| pair == b"\n+"));
        assert_eq!(Needle::new(TEXT).unwrap().find(&stored), Found::default());
    }

    #[test]
    fn what_cannot_be_decoded_within_the_limits_is_partial() {
        let needle = Needle::new(TEXT).unwrap();
        let deep = (0..=DEPTH_MAX).fold(TEXT.as_bytes().to_vec(), |bytes, _| {
            gzip(&[&[b'.'; 99][..], &bytes, &[b'.'; 99]].concat())
        });
        let whole = gzip("harmless ".repeat(99).as_bytes());
        assert_eq!(needle.find(&whole), Found::default());
        for bytes in [&deep[..], &whole[..whole.len() - 9], b"\x28\xb5\x2f\xfd\x00"] {
            assert!(needle.find(bytes).is_partial);
        }
    }
}
