//! Redacts texts, argument vectors and JSON.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, LazyLock},
};

use deedbook_proto::error::Result;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::{
    built_in,
    marker::{Span, replace},
    names,
    own::Own,
    rules::{Check, Rule},
    stand_ins, values,
};

/// The built-in rules, with one user's patterns and the secrets of one environment.
#[derive(Clone, Default)]
pub struct Redactor {
    own: Arc<Own>,
    /// It applies only the stable rules.
    is_stable: bool,
}

/// JSON with more values than about this is redacted as text, as parsing would take much memory.
const JSON_VALUES_MAX: usize = 32 << 10;
/// The fields that hold a name and its value, in small letters.
const NAME_FIELDS: [&str; 3] = ["name", "key", "parameterkey"];
const VALUE_FIELDS: [&str; 2] = ["value", "parametervalue"];
/// The fields in which a browser's tool names an input, and gives what to type there.
const INPUT_FIELDS: [&str; 3] = ["element", "selector", "locator"];
const TYPED_FIELDS: [&str; 2] = ["text", "value"];

static OF_PROCESS: LazyLock<Result<Redactor>> =
    LazyLock::new(|| Own::of_process().map(Redactor::with));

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
        Own::new(patterns, environment).map(Self::with)
    }

    fn with(own: Own) -> Self {
        Self { own: Arc::new(own), is_stable: false }
    }

    /// Returns this redactor without the built-in rules that came after the first release.
    ///
    /// It misses secrets, so it is not for text that is stored. It gives the same result in every
    /// release, which the names of imported events need.
    pub fn stable(&self) -> Self {
        Self { own: self.own.clone(), is_stable: true }
    }

    pub(super) fn salt(&self) -> &str {
        self.own.salt()
    }

    /// Replaces each secret in `text` with a marker. It borrows if there is none.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.spans(text))
    }

    /// Redacts an argument vector. Its words are read together, as a flag's value is the next one.
    pub fn argv(&self, argv: &mut [String]) {
        let in_line = self.spans_across(argv);
        let mut start = 0;
        let mut flag_kind = None;
        for word in argv {
            let end = start + word.len();
            let mut spans = self.spans(word);
            let first = in_line.partition_point(|span| span.range.start < start);
            for Span { range, kind } in
                in_line[first..].iter().take_while(|it| it.range.start < end)
            {
                if range.end <= end {
                    spans.push(Span { range: range.start - start..range.end - start, kind });
                }
            }
            if let Some(kind) = flag_kind
                && values::could_be_argument(word)
                && !self.is_stand_in(word, &(0..word.len()))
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
        if json.bytes().filter(|byte| b",[{".contains(byte)).count() > JSON_VALUES_MAX {
            return self.text(json);
        }
        let Ok(mut value) = serde_json::from_str(json) else { return self.text(json) };
        if self.value("", &mut value) { value.to_string().into() } else { json.into() }
    }

    /// Redacts the value of the field `name`, and says whether it changed.
    fn value(&self, name: &str, value: &mut Value) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) => has_changed = self.named(name, text),
            Value::Number(number) if !self.is_stable && !number.is_f64() => {
                let mut digits = number.to_string();
                has_changed = self.named_number(name, &mut digits);
                if has_changed {
                    *value = digits.into();
                }
            }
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
                let paired = self.paired_name(name, fields);
                let is_typing = !self.is_stable && types_a_password(fields);
                for (mut name, mut value) in std::mem::take(fields) {
                    let known_as = match &paired {
                        _ if is_typing && is_one_of(&name, &TYPED_FIELDS) => "password",
                        Some(paired) if is_one_of(&name, &VALUE_FIELDS) => paired.as_str(),
                        _ => name.as_str(),
                    };
                    has_changed |= self.value(known_as, &mut value);
                    has_changed |= self.named("", &mut name);
                    fields.insert(name, value);
                }
            }
            _ => {}
        }
        has_changed
    }

    /// The secret's name that an object gives its field `value`: in a field `name`, or as its own.
    fn paired_name(&self, own_name: &str, fields: &Map<String, Value>) -> Option<String> {
        let named = fields.iter().filter(|(field, _)| is_one_of(field, &NAME_FIELDS));
        let mut all = named.filter_map(|(_, name)| name.as_str()).chain([own_name]);
        all.find(|name| !self.is_stable && names::kind_of(name).is_some()).map(String::from)
    }

    /// Redacts the digits of the field `name` as they would be in a text, and says whether it did.
    fn named_number(&self, name: &str, digits: &mut String) -> bool {
        if digits.len() < 3 {
            return false;
        }
        let line = format!("{name}: {digits}");
        let start = line.len() - digits.len();
        let Some(span) = self.spans(&line).into_iter().find(|span| span.range.end > start) else {
            return false;
        };
        *digits = replace(digits, vec![Span { range: 0..digits.len(), ..span }]).into_owned();
        true
    }

    /// Redacts the text of the field or label `name`, and says whether it changed.
    pub(super) fn named(&self, name: &str, text: &mut String) -> bool {
        if text.is_empty() {
            return false;
        }
        let mut spans = self.spans(text);
        spans.extend(values::of_field(name, text).filter(|it| !self.is_stand_in(text, &it.range)));
        if !self.is_stable && names::names_hash(name) && values::looks_secret(text) {
            spans.push(Span { range: 0..text.len(), kind: "password" });
        }
        let Cow::Owned(redacted) = replace(text, spans) else {
            return !self.is_stable && values::is_digits(text) && self.named_number(name, text);
        };
        *text = redacted;
        true
    }

    fn spans(&self, text: &str) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        built_in::find(text, |rule| self.applies(rule), &mut spans);
        if !self.is_stable {
            built_in::find_behind_margins(text, &mut spans);
        }
        spans.retain(|span| !self.is_stand_in(text, &span.range));
        self.own.find(text, &mut spans);
        spans
    }

    /// The secrets that show only when the words are read as one line, in their order there.
    fn spans_across(&self, argv: &[String]) -> Vec<Span<'static>> {
        let mut spans = Vec::new();
        let line = argv.join(" ");
        built_in::find(&line, |rule| rule.check == Check::Argument, &mut spans);
        // No shell reads these words, so nothing in one ends it.
        let ends_word = |c: char| c.is_ascii_whitespace() || "\"';&|\\".contains(c);
        let sealed = argv.iter().map(|word| word.replace(ends_word, "_")).join(" ");
        let is_context = |rule: &Rule| matches!(rule.check, Check::Context | Check::WeakContext);
        built_in::find(&sealed, |rule| is_context(rule) && self.applies(rule), &mut spans);
        spans.retain(|span| !self.is_stand_in(&line, &span.range));
        spans.sort_by_key(|span| span.range.start);
        spans
    }

    fn applies(&self, rule: &Rule) -> bool {
        rule.is_stable || !self.is_stable
    }

    fn is_stand_in(&self, text: &str, range: &Range<usize>) -> bool {
        !self.is_stable && stand_ins::is_stand_in(text, range)
    }
}

fn types_a_password(fields: &Map<String, Value>) -> bool {
    let inputs = fields.iter().filter(|(field, _)| is_one_of(field, &INPUT_FIELDS));
    inputs.filter_map(|(_, it)| it.as_str()).any(|it| it.to_ascii_lowercase().contains("password"))
}

fn is_one_of(field: &str, fields: &[&str]) -> bool {
    fields.iter().any(|known| field.eq_ignore_ascii_case(known))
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

    #[test]
    fn the_stable_rules_stay_as_the_first_release_had_them() {
        let stable = Redactor::default().stable();
        assert_eq!(stable.text("API_KEY=your_key"), "API_KEY=[REDACTED:secret]");
        for missed in ["password: |\n  hunter2", r#"{"name":"TOKEN","value":"a1b2","pin":4711}"#] {
            assert_eq!(stable.json(missed), missed);
        }
    }
}
