//! A text to erase, in the forms that recording may have given it.

use deedbook_proto::v1::{Details, Header};
use regex::bytes::{Regex, RegexBuilder};

use crate::{answers::fields, error::QueryError, model::index::touches};

/// Room for a private key in PEM.
pub const TEXT_BYTES_MAX: usize = 4096;
/// Anything shorter is in nearly every record.
const TEXT_CHARS_MIN: usize = 3;

/// Finds a text in stored bytes. It has no `Debug`, and no error repeats its text.
pub struct Needle(Regex);

/// One character: plain, escaped as in JSON (any number of times), or percent-encoded.
fn forms(c: char) -> String {
    let plain = regex::escape(c.encode_utf8(&mut [0; 4]));
    if c.is_ascii_alphanumeric() {
        return plain;
    }
    let mut forms = vec![match c {
        '"' | '/' | '\\' => format!(r"\\*{plain}"),
        '\n' => r"\r?\n|(?:\\+r)?\\+n".to_owned(),
        '\t' => r"\t|\\+t".to_owned(),
        _ => plain,
    }];
    let mut units = [0; 2];
    let mut bytes = [0; 4];
    forms.push(c.encode_utf16(&mut units).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect());
    forms.push(c.encode_utf8(&mut bytes).bytes().map(|byte| format!("%{byte:02x}")).collect());
    format!("(?:{})", forms.join("|"))
}

impl Needle {
    /// Prepares to look for `text` in any letter case, as `search` does.
    pub fn new(text: &str) -> Result<Self, QueryError> {
        let bad = |why: String| QueryError::BadQuery(format!("the text {why}"));
        if text.len() > TEXT_BYTES_MAX {
            return Err(bad(format!("is past the limit of {TEXT_BYTES_MAX} bytes")));
        }
        if text.trim().chars().count() < TEXT_CHARS_MIN {
            return Err(bad(format!("needs at least {TEXT_CHARS_MIN} characters")));
        }
        let pattern: String = text.chars().map(forms).collect();
        let built = RegexBuilder::new(&pattern).case_insensitive(true).build();
        built.map(Self).map_err(|_| bad("is too involved to look for; give a part of it".into()))
    }

    /// Whether the text is in `bytes`, in any of its forms.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.0.is_match(bytes)
    }

    /// Whether it is in what is put together from details: a command line, or a resource's name.
    pub fn is_implied_by(&self, header: &Header, details: &Details) -> bool {
        fields(details).iter().any(|(_, text)| self.is_in(text.as_bytes()))
            || touches(header, details).iter().any(|touch| self.is_in(touch.resource.as_bytes()))
    }

    /// For an id that is about to be shown.
    pub(super) fn masking(&self, id: &str) -> String {
        String::from_utf8_lossy(&self.0.replace_all(id.as_bytes(), &b"[text]"[..])).into_owned()
    }
}
