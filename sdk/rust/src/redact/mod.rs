//! Removing secrets before a record is signed. `docs/capture.md` gives the rules and their limits.
//!
//! The same text always gives the same result, and redacting that result changes nothing.

mod names;
mod own;
mod records;
mod rules;

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use deedbook_proto::error::Result;
use itertools::Itertools;
use own::Own;
use rules::Test;
use serde_json::Value;

const MARKER_START: &str = "[REDACTED:";

/// The built-in rules, with one user's patterns and the secrets of one environment.
#[derive(Default)]
pub struct Redactor(Own);

/// A secret's place in a text, and its kind.
type Span<'a> = (Range<usize>, &'a str);

static OF_PROCESS: LazyLock<Result<Redactor>> = LazyLock::new(|| Own::of_process().map(Redactor));

/// For a producer that must redact before it cuts. Signing redacts again, and is what reports
/// a bad patterns file.
pub fn text(text: &str) -> Cow<'_, str> {
    Redactor::of_process().map_or(text.into(), |redactor| redactor.text(text))
}

/// The same for a tool's arguments.
pub fn json(json: &str) -> Cow<'_, str> {
    Redactor::of_process().map_or(json.into(), |redactor| redactor.json(json))
}

impl Redactor {
    /// The one that signing uses: this process's environment, and the patterns in the file that
    /// `DEEDBOOK_REDACT` names, or else in `deedbook/redact.toml` in the user's settings folder.
    pub fn of_process() -> Result<&'static Self> {
        OF_PROCESS.as_ref().map_err(Clone::clone)
    }

    /// `patterns` is the text of a patterns file.
    pub fn new(
        patterns: &str,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        Own::new(patterns, environment).map(Self)
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.spans(text))
    }

    /// A flag's value is the next argument, so they are read together.
    pub fn argv(&self, argv: &mut [String]) {
        let line = argv.join(" ");
        let mut in_line = Vec::new();
        find_built_in(&line, |test| test == Test::Argument, &mut in_line);
        let (mut start, mut flag_kind) = (0, None);
        for word in argv {
            let (end, mut spans) = (start + word.len(), self.spans(word));
            let within = in_line.iter().filter(|(at, _)| start <= at.start && at.end <= end);
            spans.extend(within.map(|(at, kind)| (at.start - start..at.end - start, *kind)));
            let whole = flag_kind.filter(|_| names::could_be_argument(word));
            spans.extend(whole.map(|kind| (0..word.len(), kind)));
            let flag = word.strip_prefix("--").filter(|flag| !flag.contains(char::is_whitespace));
            flag_kind = flag.filter(|flag| !flag.contains('=')).and_then(names::kind_of);
            if let Cow::Owned(redacted) = replace(word, spans) {
                *word = redacted;
            }
            start = end + 1;
        }
    }

    /// JSON stays JSON, and is written anew only if it held a secret. Anything else is text.
    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        let Ok(mut value) = serde_json::from_str(json) else { return self.text(json) };
        if self.value("", &mut value) { value.to_string().into() } else { json.into() }
    }

    /// Says whether it changed anything. `name` is the field that holds the value.
    fn value(&self, name: &str, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.named(name, text),
            Value::Array(items) if items.iter().all(Value::is_string) => {
                let words = || items.iter().filter_map(Value::as_str);
                let mut argv: Vec<String> = words().map(String::from).collect();
                self.argv(&mut argv);
                argv.iter_mut().for_each(|word| _ = self.named(name, word));
                let has_changed = words().ne(&argv);
                *value = argv.into();
                has_changed
            }
            Value::Array(items) => {
                items.iter_mut().fold(false, |any, item| self.value(name, item) | any)
            }
            Value::Object(fields) => {
                let mut has_changed = false;
                for (mut name, mut value) in std::mem::take(fields) {
                    has_changed |= self.value(&name, &mut value) | self.named("", &mut name);
                    fields.insert(name, value);
                }
                has_changed
            }
            _ => false,
        }
    }

    /// Redacts the value of a field or a label, and says whether it changed.
    fn named(&self, name: &str, text: &mut String) -> bool {
        if text.is_empty() {
            return false;
        }
        let mut spans = self.spans(text);
        let (from, kind) = match name.to_ascii_lowercase().as_str() {
            "" => (0, None),
            "authorization" | "proxy-authorization" => {
                (text.find(' ').map_or(0, |scheme| scheme + 1), Some("authorization"))
            }
            "cookie" | "set-cookie" => (0, Some("cookie")),
            _ => (0, names::kind_of(name)),
        };
        let kind = kind.filter(|_| names::could_be_secret(&text[from..]));
        spans.extend(kind.map(|kind| (from..text.len(), kind)));
        let Cow::Owned(redacted) = replace(text, spans) else { return false };
        *text = redacted;
        true
    }

    fn spans(&self, text: &str) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        find_built_in(text, |_| true, &mut spans);
        self.0.find(text, &mut spans);
        spans
    }
}

fn find_built_in(text: &str, is_wanted: impl Fn(Test) -> bool, spans: &mut Vec<Span<'_>>) {
    for (rule, pattern) in rules::candidates(text, is_wanted) {
        if rule.test == Test::Assignment {
            // A secret is read once, however many signs it holds.
            let mut read_to = 0;
            for sign in pattern.find_iter(text.as_bytes()).map(|sign| sign.range()) {
                if sign.start >= read_to
                    && let Some(secret) = names::assigned(text, sign)
                {
                    read_to = secret.0.end;
                    spans.push(secret);
                }
            }
            continue;
        }
        for groups in pattern.captures_iter(text.as_bytes()) {
            let whole = groups.get_match().range();
            let at = groups.get(1).map_or(whole.clone(), |secret| secret.range());
            let Some(found) = text.get(at.clone()) else { continue };
            spans.extend(match rule.test {
                Test::Flag => names::kind_of(found).and_then(|kind| {
                    let at = names::value_at(text, whole.end).range;
                    names::could_be_argument(&text[at.clone()]).then_some((at, kind))
                }),
                Test::Token if !is_token(&text[..at.start], found) => None,
                Test::Value | Test::Argument if names::is_placeholder(found) => None,
                _ => Some((at, rule.kind)),
            });
        }
    }
}

fn is_token(before: &str, token: &str) -> bool {
    let starts_word = match before.as_bytes() {
        // An escaped line end, a percent escape, or the end of a terminal's colour code.
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'[' | b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    };
    starts_word && token.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

/// Spans that overlap become one, of the kind of the first. What lies in a marker stays.
fn replace<'a>(text: &'a str, mut spans: Vec<Span<'_>>) -> Cow<'a, str> {
    if !spans.is_empty() {
        let markers = markers_in(text);
        spans.retain(|(at, _)| {
            let next = markers.partition_point(|marker| marker.start <= at.start);
            !at.is_empty() && markers[..next].last().is_none_or(|marker| marker.end < at.end)
        });
    }
    if spans.is_empty() {
        return text.into();
    }
    let (mut redacted, mut done) = (String::with_capacity(text.len()), 0);
    for (at, kind) in spans.into_iter().sorted_by_key(|(at, _)| at.start) {
        if at.start >= done {
            redacted.extend([&text[done..at.start], MARKER_START, kind, "]"]);
        }
        done = done.max(at.end);
    }
    (redacted + &text[done..]).into()
}

fn is_kind_part(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '-' | '_')
}

fn markers_in(text: &str) -> Vec<Range<usize>> {
    let marker = |(start, _)| {
        let after = text[start + MARKER_START.len()..].trim_start_matches(is_kind_part);
        Some(start..text.len() - after.strip_prefix(']')?.len())
    };
    text.match_indices(MARKER_START).filter_map(marker).collect()
}
