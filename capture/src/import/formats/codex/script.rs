//! Reads, without running it, which tools a script of Codex's code mode calls.

use foldhash::HashMap;
use serde_json::{Map, Value};

const NESTING_MAX: usize = 16;
const CALLS_MAX: usize = 256;
/// A longer constant is not copied to the places that use it more often than this allows.
const COPIED_BYTES_MAX: usize = 16 << 20;

/// A place where a script calls a tool.
#[derive(Debug, PartialEq)]
pub(super) struct Mention {
    /// Empty if the script picks the tool as it runs.
    pub tool: String,
    /// `None` if the script works it out as it runs.
    pub input: Option<Value>,
}

/// JavaScript, and how much of it is left to read.
struct Scanner<'a> {
    rest: &'a str,
    constants: HashMap<&'a str, (Value, usize)>,
    copied_bytes: usize,
}

/// The calls in a script, in the order of its text. Whether each runs, and how often, is not known.
pub(super) fn mentions(script: &str) -> Vec<Mention> {
    let mut scanner = Scanner { rest: script, constants: HashMap::default(), copied_bytes: 0 };
    let mut mentions = Vec::new();
    while let Some(next) = scanner.peek() {
        if matches!(next, '"' | '\'') {
            scanner.string();
            continue;
        }
        // A template may hold calls, so only one of plain text is passed over.
        if next == '`' && scanner.attempt(Scanner::string).is_some() {
            continue;
        }
        match scanner.word() {
            "" => scanner.rest = &scanner.rest[next.len_utf8()..],
            "const" => _ = scanner.attempt(Scanner::constant),
            "tools" if mentions.len() == CALLS_MAX => {
                mentions.push(Mention { tool: String::new(), input: None });
                break;
            }
            "tools" => mentions.push(scanner.mention()),
            _ => {}
        }
    }
    mentions
}

impl<'a> Scanner<'a> {
    /// The next character after spaces and comments.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.rest = self.rest.trim_start();
            let end = match self.rest.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return self.rest.chars().next(),
            };
            self.rest = self.rest[2..].split_once(end).map_or("", |(_, after)| after);
        }
    }

    fn eat(&mut self, wanted: char) -> bool {
        let is_next = self.peek() == Some(wanted);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    /// Reads with `read`, and goes back if that finds nothing.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.rest;
        let found = read(self);
        if found.is_none() {
            self.rest = start;
        }
        found
    }

    fn word(&mut self) -> &'a str {
        self.peek();
        let is_part = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    /// Reads what follows `tools`.
    fn mention(&mut self) -> Mention {
        let tool = if self.eat('.') { self.word() } else { "" };
        let input = self.attempt(|scanner| {
            scanner.eat('(').then_some(())?;
            if scanner.eat(')') {
                return Some(Value::Object(Map::new()));
            }
            let input = scanner.value(0)?;
            scanner.eat(',');
            scanner.eat(')').then_some(input)
        });
        Mention { tool: tool.to_owned(), input }
    }

    /// Reads what follows `const`, if that is a name for a plain value.
    fn constant(&mut self) -> Option<()> {
        let name = self.word();
        self.constants.remove(name);
        self.eat('=').then_some(())?;
        let before = self.rest.len();
        let value = self.value(0)?;
        let bytes = before - self.rest.len();
        let has_ended = self.peek().is_none_or(|next| next == ';' || next.is_alphabetic());
        has_ended.then(|| drop(self.constants.insert(name, (value, bytes + self.copied_bytes))))
    }

    fn named(&mut self, name: &str) -> Option<Value> {
        let (value, bytes) = self.constants.get(name)?;
        self.copied_bytes = self.copied_bytes.saturating_add(*bytes);
        (self.copied_bytes <= COPIED_BYTES_MAX).then(|| value.clone())
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        match self.peek().filter(|_| depth < NESTING_MAX)? {
            '"' | '\'' | '`' => self.string().map(Value::String),
            '{' => self.object(depth),
            '[' => self.array(depth),
            '-' | '0'..='9' => {
                let end = self.rest.find(|c| !matches!(c, '-' | '.' | '0'..='9'))?;
                let (number, rest) = self.rest.split_at(end);
                self.rest = rest;
                serde_json::from_str(number).ok()
            }
            _ => match self.word() {
                word @ ("true" | "false" | "null") => serde_json::from_str(word).ok(),
                name => self.named(name),
            },
        }
    }

    fn object(&mut self, depth: usize) -> Option<Value> {
        let mut fields = Map::new();
        self.eat('{');
        while !self.eat('}') {
            let key = match self.peek()? {
                '"' | '\'' => self.string()?,
                _ => self.word().to_owned(),
            };
            let value = if self.eat(':') { self.value(depth + 1)? } else { self.named(&key)? };
            fields.insert(key, value);
            (self.eat(',') || self.peek() == Some('}')).then_some(())?;
        }
        Some(Value::Object(fields))
    }

    fn array(&mut self, depth: usize) -> Option<Value> {
        let mut values = Vec::new();
        self.eat('[');
        while !self.eat(']') {
            values.push(self.value(depth + 1)?);
            (self.eat(',') || self.peek() == Some(']')).then_some(())?;
        }
        Some(Value::Array(values))
    }

    /// Reads a quoted text. `None` for a template with a part that is worked out, or one left open.
    fn string(&mut self) -> Option<String> {
        let mut characters = self.rest.chars();
        let quote = characters.next()?;
        let mut units: Vec<u16> = Vec::new();
        self.rest = characters.as_str();
        loop {
            let next = match characters.next()? {
                next if next == quote => break,
                '\n' if quote != '`' => return None,
                '$' if quote == '`' && characters.as_str().starts_with('{') => return None,
                '\\' => match characters.next()? {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    'b' => '\u{8}',
                    'f' => '\u{c}',
                    '\n' => continue,
                    kind @ ('u' | 'x') => {
                        let length = if kind == 'u' { 4 } else { 2 };
                        let digits: String = characters.by_ref().take(length).collect();
                        units.push(u16::from_str_radix(&digits, 16).ok()?);
                        continue;
                    }
                    other => other,
                },
                next => next,
            };
            units.extend(&*next.encode_utf16(&mut [0; 2]));
        }
        self.rest = characters.as_str();
        Some(String::from_utf16_lossy(&units))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn inputs(script: &str) -> Vec<Option<Value>> {
        mentions(script).into_iter().map(|mention| mention.input).collect()
    }

    #[test]
    fn plain_arguments_are_read_and_computed_ones_are_not_guessed() {
        let script = r#"
            // tools.exec_command({cmd: "in a comment"})
            const cmd = 'rm \u00e9';
            text("tools.exec_command({cmd: 'in a string'})");
            await tools.exec_command({cmd, "workdir": `/w`, tty: true, wait: 10,});
            await tools.exec_command({cmd: "rm " + name});
            await tools.exec_command({cmd: `rm ${name}`});
            for (const cmd of all) await tools.exec_command({cmd});
            const others = tools;
        "#;
        let first = json!({"cmd": "rm é", "workdir": "/w", "tty": true, "wait": 10});
        assert_eq!(inputs(script), [Some(first), None, None, None, None]);
    }

    #[test]
    fn a_script_that_is_cut_anywhere_is_read_to_its_end() {
        let script =
            r#"const a = ["é", {b: -1.5}]; /* é */ tools.x({a, c: "\x41\n"}); `${tools.y()}`"#;
        for (end, _) in script.char_indices() {
            assert!(mentions(&script[..end]).len() <= 2);
        }
        assert_eq!(inputs(script)[1], Some(json!({})));
    }
}
