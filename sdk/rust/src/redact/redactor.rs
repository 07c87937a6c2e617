//! Redacts texts, argument vectors and JSON.

use std::{borrow::Cow, sync::LazyLock};

use deedbook_proto::error::Result;
use serde_json::Value;

use super::{
    built_in,
    marker::{Span, replace},
    names,
    own::Own,
    rules::Check,
    values,
};

/// The built-in rules, with one user's patterns and the secrets of one environment.
#[derive(Default)]
pub struct Redactor(Own);

static OF_PROCESS: LazyLock<Result<Redactor>> = LazyLock::new(|| Own::of_process().map(Redactor));

/// Redacts a text with this process's rules, for a producer that must do so before it cuts the
/// text. Signing redacts again, and is what reports a bad patterns file.
pub fn text(text: &str) -> Cow<'_, str> {
    Redactor::of_process().map_or(text.into(), |redactor| redactor.text(text))
}

/// Redacts a tool's arguments, as [`text`] does a text.
pub fn json(json: &str) -> Cow<'_, str> {
    Redactor::of_process().map_or(json.into(), |redactor| redactor.json(json))
}

impl Redactor {
    /// Returns the redactor that signing uses. It knows this process's environment, and the patterns
    /// in the file that `DEEDBOOK_REDACT` names, or else in the user's `deedbook/redact.toml`.
    pub fn of_process() -> Result<&'static Self> {
        OF_PROCESS.as_ref().map_err(Clone::clone)
    }

    /// Makes a redactor from the text of a patterns file, and an environment's names and values.
    pub fn new(
        patterns: &str,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        Own::new(patterns, environment).map(Self)
    }

    /// Replaces each secret in `text` with a marker. It borrows if there is none.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.spans(text))
    }

    /// Redacts an argument vector. Its words are read together, as a flag's value is the next one.
    pub fn argv(&self, argv: &mut [String]) {
        let mut in_line = Vec::new();
        built_in::find(&argv.join(" "), |check| check == Check::Argument, &mut in_line);
        let mut start = 0;
        let mut flag_kind = None;
        for word in argv {
            let end = start + word.len();
            let mut spans = self.spans(word);
            for Span { range, kind } in &in_line {
                if start <= range.start && range.end <= end {
                    spans.push(Span { range: range.start - start..range.end - start, kind });
                }
            }
            if let Some(kind) = flag_kind
                && values::could_be_argument(word)
            {
                spans.push(Span { range: 0..word.len(), kind });
            }
            flag_kind = names::kind_of_flag(word);
            if let Cow::Owned(redacted) = replace(word, spans) {
                *word = redacted;
            }
            start = end + 1;
        }
    }

    /// Redacts JSON, which stays JSON and is written anew only if it held a secret. Anything else
    /// is redacted as text.
    pub fn json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        let Ok(mut value) = serde_json::from_str(json) else { return self.text(json) };
        if self.value("", &mut value) { value.to_string().into() } else { json.into() }
    }

    /// Redacts the value of the field `name`, and says whether it changed.
    fn value(&self, name: &str, value: &mut Value) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) => has_changed = self.named(name, text),
            Value::Array(items) if items.iter().all(Value::is_string) => {
                let words = || items.iter().filter_map(Value::as_str);
                let mut argv: Vec<String> = words().map(String::from).collect();
                self.argv(&mut argv);
                for word in &mut argv {
                    self.named(name, word);
                }
                has_changed = words().ne(&argv);
                *value = argv.into();
            }
            Value::Array(items) => {
                for item in items {
                    has_changed |= self.value(name, item);
                }
            }
            Value::Object(fields) => {
                for (mut name, mut value) in std::mem::take(fields) {
                    has_changed |= self.value(&name, &mut value);
                    has_changed |= self.named("", &mut name);
                    fields.insert(name, value);
                }
            }
            _ => {}
        }
        has_changed
    }

    /// Redacts the text of the field or label `name`, and says whether it changed.
    pub(super) fn named(&self, name: &str, text: &mut String) -> bool {
        if text.is_empty() {
            return false;
        }
        let mut spans = self.spans(text);
        spans.extend(values::of_field(name, text));
        let Cow::Owned(redacted) = replace(text, spans) else { return false };
        *text = redacted;
        true
    }

    fn spans(&self, text: &str) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        built_in::find(text, |_| true, &mut spans);
        self.0.find(text, &mut spans);
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_takes_and_leaves_its_examples() {
        let file: toml::Table = include_str!("../../redaction.toml").parse().expect("TOML");
        let secret = regex::Regex::new("(?s)«.*?»").expect("a pattern");
        let redactor = Redactor::default();
        let mut wrong = Vec::new();
        for rule in file["rule"].as_array().expect("rules") {
            let marker = format!("[REDACTED:{}]", rule["kind"].as_str().expect("a kind"));
            let takes = rule["takes"].as_array().expect("examples");
            let leaves = rule.get("leaves").and_then(toml::Value::as_array).into_iter().flatten();
            for example in takes.iter().chain(leaves) {
                let example = example.as_str().expect("a text").replace('·', "");
                let expected = secret.replace_all(&example, &marker);
                for input in [&example.replace(['«', '»'], ""), &expected[..]] {
                    if redactor.text(input) != expected {
                        wrong.push(format!("{example:?} gave {:?}", redactor.text(input)));
                    }
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
