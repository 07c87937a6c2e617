//! Globs: over ids in policies and freezes, and over resources in questions.

use foldhash::HashSet;
use globset::{GlobBuilder, GlobMatcher};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::touch::resource;

const GLOB_BYTES_MAX: usize = 1024;
/// Compiling recurses once for each level of braces.
const GLOB_BRACES_MAX: usize = 16;

fn compile(glob: &str, stops_at_slashes: bool) -> Result<GlobMatcher, String> {
    if glob.len() > GLOB_BYTES_MAX || glob.matches('{').count() > GLOB_BRACES_MAX {
        return Err(format!(
            "the glob is past the limit of {GLOB_BYTES_MAX} bytes or {GLOB_BRACES_MAX} braces"
        ));
    }
    let built = GlobBuilder::new(glob).literal_separator(stops_at_slashes).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
}

/// An id or a glob over ids. The empty text matches everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct IdPattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl TryFrom<String> for IdPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_glob = text != "*" && text.contains(['*', '?', '[', '{']);
        let glob = if is_glob { Some(compile(&text, false)?) } else { None };
        Ok(Self { glob, text })
    }
}

impl IdPattern {
    pub fn is_any(&self) -> bool {
        matches!(&self.text[..], "" | "*")
    }

    pub fn matches(&self, id: &str) -> bool {
        self.is_any() || self.text == id || self.glob.as_ref().is_some_and(|glob| glob.is_match(id))
    }

    /// Whether every id that `other` matches surely matches this.
    pub fn covers(&self, other: &Self) -> bool {
        let is_literal = !other.is_any() && other.glob.is_none();
        self.is_any() || self.text == other.text || (is_literal && self.matches(&other.text))
    }
}

/// A normal URI, which may hold a glob, standing for what it matches and all below that.
#[derive(Clone, Debug)]
pub(crate) struct Selector {
    uri: String,
    /// What makes a file's URI a glob.
    marks: &'static [&'static str],
    glob: Option<GlobMatcher>,
}

/// In a file's URI, `?` and `{` are escaped.
const FILE_MARKS: &[&str] = &["*", "[", "%3F", "%7B"];
const FILE_MARKS_BUT_BRACKETS: &[&str] = &["*", "%3F", "%7B"];

/// The folder in which the first of these marks stands. In a URI that is no file's, `?` and `[`
/// belong to queries and addresses.
fn root_before<'a>(uri: &'a str, marks: &[&str]) -> Option<&'a str> {
    let counts = |mark: &&&str| **mark == "*" || uri.starts_with("file:");
    let before = &uri[..marks.iter().filter(counts).filter_map(|mark| uri.find(mark)).min()?];
    let folder = &before[..=before.rfind('/')?];
    Some(if folder.ends_with("//") { folder } else { &folder[..folder.len() - 1] })
}

/// The folder in which a URI's first wildcard stands.
pub(crate) fn wildcard_root(uri: &str) -> Option<&str> {
    root_before(uri, FILE_MARKS)
}

impl Selector {
    /// A name that is no sound glob is taken literally, as files can be named anything.
    pub fn new(uri: String) -> Self {
        Self::with_marks(uri, FILE_MARKS)
    }

    /// As [`Self::new`], but `[id]` stands for itself.
    pub fn with_plain_brackets(uri: String) -> Self {
        Self::with_marks(uri, FILE_MARKS_BUT_BRACKETS)
    }

    /// Nothing in it is a glob.
    pub fn literal(uri: String) -> Self {
        Self::with_marks(uri, &[])
    }

    /// Another URI, read as this one is.
    pub fn like(&self, uri: String) -> Self {
        Self::with_marks(uri, self.marks)
    }

    fn with_marks(uri: String, marks: &'static [&'static str]) -> Self {
        let mut selector = Self { uri, marks, glob: None };
        if root_before(&selector.uri, marks).is_some() {
            selector.glob = compile(&selector.pattern(), true).ok();
        }
        selector
    }

    /// The text of its glob.
    fn pattern(&self) -> String {
        let decoded = percent_decode_str(&self.uri).decode_utf8_lossy();
        if self.marks.contains(&"[") { decoded.into() } else { decoded.replace('[', "[[]") }
    }

    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// All that matches is within this.
    pub fn root(&self) -> &str {
        self.glob.as_ref().and_then(|_| root_before(&self.uri, self.marks)).unwrap_or(&self.uri)
    }

    pub fn matches(&self, uri: &str) -> bool {
        let by_glob = |glob: &GlobMatcher| {
            let decoded = percent_decode_str(uri).decode_utf8_lossy();
            resource::ancestors(&decoded).any(|ancestor| glob.is_match(ancestor))
        };
        resource::is_within(uri, &self.uri)
            || (resource::is_within(uri, self.root()) && self.glob.as_ref().is_some_and(by_glob))
    }
}

/// How a change that names one thing may bear on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// Some path fits both.
    ByName,
    /// Only if what the change names is a folder, and the other is in it.
    Inside,
}

enum Segment {
    Name(String),
    Glob(String, GlobMatcher),
    /// `**`.
    Deep,
}

impl Segment {
    const MARKS: [char; 6] = ['*', '?', '[', ']', '{', '}'];

    fn new(text: &str, may_be_glob: bool) -> Self {
        if !may_be_glob || !text.contains(Self::MARKS) {
            return Self::Name(text.into());
        }
        // A slash within braces leaves pieces that are no globs, and might stand for anything.
        let is_whole = text.matches('{').count() == text.matches('}').count();
        match compile(text, true) {
            Ok(glob) if is_whole && text != "**" => Self::Glob(text.into(), glob),
            _ => Self::Deep,
        }
    }

    /// Whether some name may fit both. Two globs are compared by their ends alone.
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Name(a), Self::Name(b)) => a == b,
            (Self::Name(name), Self::Glob(text, glob))
            | (Self::Glob(text, glob), Self::Name(name)) => name == text || glob.is_match(name),
            (Self::Glob(a, _), Self::Glob(b, _)) => {
                let heads = [a, b].map(|it| it.split(Self::MARKS).next().unwrap_or_default());
                let tails = [a, b].map(|it| it.rsplit(Self::MARKS).next().unwrap_or_default());
                (heads[0].starts_with(heads[1]) || heads[1].starts_with(heads[0]))
                    && (tails[0].ends_with(tails[1]) || tails[1].ends_with(tails[0]))
            }
            _ => false,
        }
    }
}

/// A selector cut at its slashes, so that two globs can be compared.
pub(crate) struct Segments(Vec<Segment>);

impl Segments {
    pub fn of(selector: &Selector) -> Self {
        let decoded = match selector.glob {
            Some(_) => selector.pattern().into(),
            None => percent_decode_str(&selector.uri).decode_utf8_lossy(),
        };
        let texts = decoded.strip_suffix('/').unwrap_or(&decoded).split('/');
        Self(texts.map(|text| Segment::new(text, selector.glob.is_some())).collect())
    }

    /// How a change to `changed` may bear on this.
    pub fn overlap(&self, changed: &Self) -> Option<Overlap> {
        let mut open = vec![(0, 0)];
        let mut seen = HashSet::default();
        let mut overlap = None;
        while let Some((own, other)) = open.pop() {
            if !seen.insert((own, other)) {
                continue;
            }
            let Some(asked) = self.0.get(own) else { return Some(Overlap::ByName) };
            if matches!(asked, Segment::Deep) {
                open.push((own + 1, other));
            }
            match (asked, changed.0.get(other)) {
                (_, None) => overlap = Some(Overlap::Inside),
                (Segment::Deep, Some(_)) => open.push((own, other + 1)),
                (_, Some(Segment::Deep)) => {
                    open.push((own, other + 1));
                    // Or else every `**` would reach every `a.txt`, taking it for a folder.
                    let may_be_folder = matches!(asked, Segment::Name(name) if !name.contains('.'));
                    if own + 1 < self.0.len() || may_be_folder {
                        open.push((own + 1, other));
                    }
                }
                (_, Some(named)) if asked.meets(named) => open.push((own + 1, other + 1)),
                _ => {}
            }
        }
        overlap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_globs_overlap_where_a_path_could_fit_both() {
        let segments = |name| Segments::of(&Selector::new(resource::normalise(name, "")));
        let by_name = Some(Overlap::ByName);
        let inside = Some(Overlap::Inside);
        for (asked, changed, expected) in [
            ("/**/e.log", "/srv/logs/*.log", by_name),
            ("/**/e.log", "/srv/logs/*.txt", inside),
            ("file://**/e.log", "~/*", by_name),
            ("/srv/**/o.bin", "/srv/build", inside),
            ("/srv/*/o.bin", "/srv/a/b", None),
            ("/srv/a*.log", "/srv/*1.log", by_name),
            ("/srv/a*.log", "/srv/b*.log", None),
            ("/srv/{a/b,c}", "/srv/*/b", by_name),
            ("/srv/x", "/srv/*/a.log", by_name),
            ("/srv/x", "/srv/**/*.tmp", by_name),
            ("/srv/x.txt", "/srv/**/*.tmp", None),
        ] {
            assert_eq!(segments(asked).overlap(&segments(changed)), expected, "{asked} {changed}");
        }
    }

    #[test]
    fn globs_match_whole_segments_and_all_below() {
        for (name, uri, is_match) in [
            ("/srv/*.log", "/srv/a b.log", true),
            ("/srv/*.log", "/srv/x/a.log", false),
            ("/srv/**/*.log", "/srv/x/y/a.log", true),
            ("/srv/app-?", "/srv/app-1/src/a.rs", true),
            ("/*/db", "/srv/db", true),
            ("/srv/{a,b}.rs", "/srv/b.rs", true),
            ("/srv/[id].tsx", "/srv/[id].tsx", true),
            ("/srv/[", "/srv/[/a", true),
            ("file://**/.env", "~/app/.env", true),
            ("k8s://*/api", "k8s://prod/api/pods", true),
            ("k8s://*/api", "k8s://prod/apis", false),
            ("https://a.example/b?q", "https://a.example/bxq", false),
        ] {
            let selector = Selector::new(resource::normalise(name, ""));
            assert_eq!(selector.matches(&resource::normalise(uri, "")), is_match, "{name} {uri}");
        }
    }
}
