//! One run of one program, through which its reader lists what it touches.

use deedbook_proto::v1::Verb;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Inferred, Reading, URI_BYTES_MAX, scope::Scope, word::Word};
use crate::touch::resource;

/// Stands for a part of a URI that the command leaves to configuration.
pub const UNSTATED: &str = "-";

const SEGMENT_ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':').remove(b'*');

pub struct Call<'a> {
    pub reading: &'a mut Reading,
    pub scope: Scope,
    pub input: &'a Input,
    pub is_certain: bool,
    /// What it deletes is a file or an empty folder.
    pub is_shallow: bool,
}

/// Standard input.
pub enum Input {
    Text(String),
    /// A pipe of paths, each of which matches one of these.
    Paths(Vec<Word>),
    /// Another pipe, a file, or text that is not known.
    Unknown,
    /// Whatever the script itself was given.
    Inherited,
}

impl Call<'_> {
    pub fn opaque(&mut self) {
        self.reading.is_opaque = true;
    }

    pub fn opaque_if(&mut self, condition: bool) {
        self.reading.is_opaque |= condition;
    }

    pub fn file(&mut self, path: &Word, verb: Verb) {
        // In a URI, a `*` that is part of a name would pass for a glob.
        let located = self.scope.locate(path).filter(|_| path.is_glob || !path.text.contains('*'));
        let Some((uri, is_doubtful)) = located else { return self.opaque() };
        if let Some(device) = uri.strip_prefix("file:///dev/") {
            if device.starts_with("tcp/") || device.starts_with("udp/") {
                return self.opaque();
            }
            let is_stream = matches!(device, "null" | "zero" | "tty" | "random" | "urandom")
                || matches!(device, "stdin" | "stdout" | "stderr")
                || device.starts_with("fd/");
            if is_stream && verb != Verb::Delete {
                return;
            }
        }
        // Had the `cd` failed, this would be some other file.
        self.opaque_if(is_doubtful);
        self.add(uri, verb, self.is_certain && !is_doubtful);
    }

    fn add(&mut self, uri: String, verb: Verb, is_certain: bool) {
        let is_shallow = self.is_shallow && verb == Verb::Delete;
        self.reading.add(Inferred { uri, verb, is_certain, is_shallow });
    }

    pub fn files<'w>(&mut self, paths: impl IntoIterator<Item = &'w Word>, verb: Verb) {
        for path in paths {
            self.file(path, verb);
        }
    }

    /// Files, where `-` is standard input or output.
    pub fn streams<'w>(&mut self, paths: impl IntoIterator<Item = &'w Word>, verb: Verb) {
        self.files(paths.into_iter().filter(|path| !path.is("-")), verb);
    }

    /// The working directory.
    pub fn here(&mut self, verb: Verb) {
        self.file(&Word::literal("."), verb);
    }

    pub fn url(&mut self, url: &str, verb: Verb) {
        self.add(resource::normalise(url, ""), verb, self.is_certain);
    }

    /// `scheme://a/b/c`, from names that may hold any character.
    pub fn named(&mut self, scheme: &str, names: &[&str], verb: Verb) {
        let mut uri = format!("{scheme}:/");
        for name in names {
            if matches!(*name, "" | "." | "..") || name.len() > URI_BYTES_MAX {
                return self.opaque();
            }
            uri.push('/');
            uri.extend(utf8_percent_encode(name, SEGMENT_ESCAPES));
        }
        self.url(&uri, verb);
    }
}
