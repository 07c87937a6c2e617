//! PowerShell's text to a script.
//!
//! Commands, pipelines, assignments and blocks are kept. Of an expression, only the commands and
//! method calls in it are. tree-sitter's grammar is not used, as it fails on `rm a, b` and
//! `rm $HOME\a`.

use std::rc::Rc;

use crate::touch::shell::{
    syntax::{Assignment, Body, Joint, LIST_MARK, Part, Parts, Redirect, Script, Statement},
    word::is_among,
};

const DEPTH_MAX: usize = 16;

pub fn parse(text: &str) -> Script {
    let mut script = Script::new();
    let mut parser = Parser { rest: text, depth: 0 };
    // PowerShell runs nothing of a script that it cannot parse, but it parses more than this does.
    if parser.statements(&mut script).is_none() || !parser.rest.is_empty() {
        script.push(Statement::new(Joint::Then, Body::Unreadable));
    }
    script
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || ";|&,(){}".contains(character)
}

fn command(words: Vec<Parts>) -> Statement {
    Statement::new(Joint::Then, Body::Command { assignments: Vec::new(), words })
}

fn unknown(scripts: Vec<Script>) -> Part {
    Part::Unknown { scripts, is_quoted: true }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, is_taken: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|it| !is_taken(it)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// Skips blanks and comments within a line.
    fn skip_blanks(&mut self) {
        loop {
            self.take_while(|it| it.is_whitespace() && it != '\n');
            if self.rest.starts_with('#') {
                self.take_while(|it| it != '\n');
            } else if self.rest.starts_with("<#") && self.take_until("#>").is_some() {
                continue;
            } else if !self.eat("`\n") && !self.eat("`\r\n") {
                return;
            }
        }
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.skip_blanks();
        }
    }

    /// Reads up to the end, or to a closing bracket.
    fn statements(&mut self, script: &mut Script) -> Option<()> {
        let mut joint = Joint::Then;
        loop {
            self.skip_lines();
            if self.rest.is_empty() || self.rest.starts_with([')', '}']) {
                return Some(());
            }
            if self.eat(";") {
                continue;
            }
            let length = self.rest.len();
            let mut statement = Statement { joint, ..self.statement()? };
            (self.rest.len() < length).then_some(())?;
            self.skip_blanks();
            let joints = [("&&", Joint::And), ("||", Joint::Or), ("|", Joint::Pipe)];
            joint = joints.into_iter().find(|it| self.eat(it.0)).map_or(Joint::Then, |it| it.1);
            statement.is_background = joint == Joint::Then && self.eat("&");
            script.push(statement);
        }
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth < DEPTH_MAX).then_some(())?;
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// The statements after an opening bracket.
    fn block(&mut self, close: &str) -> Option<Script> {
        let mut script = Script::new();
        self.deeper(|parser| parser.statements(&mut script))?;
        self.eat(close).then_some(script)
    }

    fn keyword(&self) -> String {
        let end = self.rest.find(ends_word).unwrap_or(self.rest.len());
        self.rest[..end].to_ascii_lowercase()
    }

    fn statement(&mut self) -> Option<Statement> {
        let keyword = self.keyword();
        let body = match keyword.as_str() {
            "if" | "try" => Body::Branches(self.clauses("if elseif else try catch finally")?),
            "while" | "for" | "do" => {
                Body::Loop(self.clauses("do while until for")?.into_iter().flatten().collect())
            }
            "foreach" if self.rest[keyword.len()..].trim_start().starts_with('(') => {
                self.foreach()?
            }
            "function" => {
                self.take_while(is_in_name);
                self.skip_blanks();
                let name = self.take_while(|it| !ends_word(it)).to_owned();
                Body::Function { name, body: Rc::new(self.brackets()?.pop()?) }
            }
            "switch" | "class" | "enum" | "filter" | "trap" | "using" => return None,
            _ => return self.simple(),
        };
        Some(Statement::new(Joint::Then, body))
    }

    /// The conditions and blocks that follow any of these keywords.
    fn clauses(&mut self, keywords: &str) -> Option<Vec<Script>> {
        let mut scripts = Vec::new();
        loop {
            self.take_while(is_in_name);
            scripts.extend(self.brackets()?);
            let before = self.rest;
            self.skip_lines();
            if !is_among(&self.keyword(), keywords) {
                self.rest = before;
                return Some(scripts);
            }
        }
    }

    /// A condition, a block, or both.
    fn brackets(&mut self) -> Option<Vec<Script>> {
        let mut scripts = Vec::new();
        self.skip_lines();
        if self.eat("[") {
            self.take_until("]")?;
        } else if self.eat("(") {
            scripts.push(self.block(")")?);
        }
        self.skip_lines();
        if self.eat("{") {
            scripts.push(self.block("}")?);
        }
        Some(scripts)
    }

    fn foreach(&mut self) -> Option<Body> {
        self.take_until("(")?;
        self.skip_lines();
        self.eat("$").then_some(())?;
        let variable = self.variable_name()?;
        self.skip_lines();
        self.take_while(is_in_name);
        self.skip_lines();
        let is_array = self.eat("@(");
        let values = if self.rest.starts_with(['\'', '"']) {
            let mut values = self.arguments(&mut Vec::new())?;
            values.retain(|parts| !matches!(&parts[..], [Part::Bare(text)] if text == LIST_MARK));
            self.eat(")").then_some(values)?
        } else {
            vec![vec![unknown(vec![self.block(")")?])]]
        };
        (!is_array || self.eat(")")).then_some(())?;
        Some(Body::For { variable, values, body: self.brackets()?.pop()? })
    }

    /// A command, an assignment or an expression.
    fn simple(&mut self) -> Option<Statement> {
        let start = self.rest;
        if self.eat("$")
            && let Some(name) = self.variable_name()
        {
            self.skip_blanks();
            let is_added_to = self.eat("+=") || self.eat("-=");
            if is_added_to || self.eat("=") {
                self.skip_lines();
                let mut value = self.deeper(Self::value)?;
                value.extend(is_added_to.then(|| unknown(Vec::new())));
                // `$HOME` is a constant, so it still names the home folder afterwards.
                let is_constant =
                    name == "HOME" && !start.to_ascii_lowercase().starts_with("$env:");
                let name = if is_constant { "null".into() } else { name };
                let assignments = vec![Assignment { name, value }];
                let body = Body::Command { assignments, words: Vec::new() };
                return Some(Statement::new(Joint::Then, body));
            }
        }
        self.rest = start;
        let is_call = self.eat("&");
        let is_expression = !is_call && self.starts_expression();
        let mut redirects = Vec::new();
        let mut words = self.arguments(&mut redirects)?;
        // What an expression gives is printed.
        if is_expression {
            words.insert(0, vec![Part::Bare("echo".into())]);
            if words.len() > 2 {
                words.push(vec![unknown(Vec::new())]);
            }
        }
        Some(Statement { redirects, ..command(words) })
    }

    fn starts_expression(&self) -> bool {
        self.rest.starts_with(['$', '\'', '"', '(', '[', '@', '-', '!', '{'])
            || self.keyword().parse::<f64>().is_ok()
    }

    /// What is assigned: one pipeline.
    fn value(&mut self) -> Option<Parts> {
        let mut script = vec![self.statement()?];
        loop {
            self.skip_blanks();
            if self.rest.starts_with("||") || !self.eat("|") {
                return Some(vec![Part::Substitution { script, is_quoted: true }]);
            }
            self.skip_lines();
            script.push(Statement { joint: Joint::Pipe, ..self.statement()? });
        }
    }

    fn arguments(&mut self, redirects: &mut Vec<Redirect>) -> Option<Vec<Parts>> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if self.rest.is_empty() || self.rest.starts_with(['\n', ';', '|', '&', ')', '}']) {
                return Some(words);
            }
            let operator = self.rest.strip_prefix(['1', '2', '3', '4', '5', '6', '*']);
            if let Some(rest) = operator.unwrap_or(self.rest).strip_prefix('>') {
                self.rest = rest.strip_prefix('>').unwrap_or(rest);
                self.skip_blanks();
                if self.keyword() == "$null" {
                    self.take_while(|it| !ends_word(it));
                } else if !self.eat("&1") && !self.eat("&2") {
                    let slashes = |part| match part {
                        Part::Quoted(text) => Part::Quoted(text.replace('\\', "/")),
                        other => other,
                    };
                    redirects
                        .push(Redirect::Write(self.word()?.into_iter().map(slashes).collect()));
                }
            } else if self.eat(",") {
                words.push(vec![Part::Bare(LIST_MARK.into())]);
                self.skip_lines();
            } else {
                words.push(self.word()?);
            }
        }
    }

    /// One argument. It takes at least one character, or fails.
    fn word(&mut self) -> Option<Parts> {
        let mut parts = Parts::new();
        if self.eat("@'") {
            parts.push(Part::Quoted(self.take_until("\n'@")?.trim_start().into()));
        } else if self.eat("@\"") {
            let text = self.take_until("\n\"@")?.trim_start();
            Parser { rest: text, depth: self.depth }.expandable(&mut parts, None)?;
        } else if self.rest.starts_with(['\'', '"']) {
            // A word that starts with a quote ends with it.
            self.quoted(&mut parts)?;
        } else if self.eat("(") || self.eat("$(") {
            parts.push(Part::Substitution { script: self.block(")")?, is_quoted: true });
        } else if self.eat("@(") {
            parts.push(unknown(vec![self.block(")")?]));
        } else if self.eat("@{") || self.eat("{") {
            parts.push(unknown(vec![self.block("}")?]));
        } else if self.rest.starts_with('[') && self.keyword().contains("]::") {
            let name = self.take_while(|it| !ends_word(it)).to_ascii_lowercase();
            parts.push(self.method(name.replace("[system.", "["))?);
        } else {
            return self.bare();
        }
        self.members(parts)
    }

    /// Reads the properties and method calls that follow a value.
    fn members(&mut self, mut parts: Parts) -> Option<Parts> {
        while self.rest.starts_with('.') && self.rest[1..].starts_with(char::is_alphabetic) {
            self.next();
            let name = self.take_while(is_in_name).to_ascii_lowercase();
            if !is_among(&name, "fullname path") {
                parts.push(self.method(format!(".{name}"))?);
            }
        }
        Some(parts)
    }

    /// A call becomes a command of that name. Without brackets it is a property.
    fn method(&mut self, name: String) -> Option<Part> {
        if !self.eat("(") {
            return Some(unknown(Vec::new()));
        }
        let mut words = self.deeper(|parser| parser.arguments(&mut Vec::new()))?;
        words.retain(|parts| !matches!(&parts[..], [Part::Bare(text)] if text == LIST_MARK));
        words.insert(0, vec![Part::Quoted(name)]);
        self.eat(")").then(|| unknown(vec![vec![command(words)]]))
    }

    fn bare(&mut self) -> Option<Parts> {
        let mut parts = Parts::new();
        // Splatting hides any number of arguments.
        if self.eat("@") {
            parts.push(Part::Unknown { scripts: Vec::new(), is_quoted: false });
        }
        loop {
            let text = self.take_while(|it| !ends_word(it) && !"'\"`$".contains(it));
            if !text.is_empty() {
                let is_plain = parts.is_empty() && text.chars().all(is_in_name);
                parts.push(if is_plain {
                    Part::Bare(text.into())
                } else {
                    Part::Quoted(text.into())
                });
            }
            if self.rest.starts_with(['\'', '"']) {
                self.quoted(&mut parts)?;
            } else if self.eat("`") {
                parts.push(Part::Quoted(self.next()?.into()));
            } else if self.eat("$") {
                let is_first = parts.is_empty();
                self.dollar(&mut parts)?;
                if is_first {
                    parts = self.members(parts)?;
                }
            } else {
                return (!parts.is_empty()).then_some(parts);
            }
        }
    }

    fn quoted(&mut self, parts: &mut Parts) -> Option<()> {
        if self.next()? == '"' {
            return self.expandable(parts, Some('"'));
        }
        loop {
            parts.push(Part::Quoted(self.take_until("'")?.into()));
            if !self.eat("'") {
                return Some(());
            }
            parts.push(Part::Quoted("'".into()));
        }
    }

    /// Text with variables in it, up to `end`, or else to the end of all.
    fn expandable(&mut self, parts: &mut Parts, end: Option<char>) -> Option<()> {
        loop {
            let text = self.take_while(|it| it != '`' && it != '$' && Some(it) != end);
            parts.push(Part::Quoted(text.into()));
            match self.next() {
                Some('`') => parts.push(Part::Quoted(match self.next()? {
                    'n' => "\n".into(),
                    't' => "\t".into(),
                    other => other.into(),
                })),
                Some('$') => self.dollar(parts)?,
                Some(_) if self.eat("\"") => parts.push(Part::Quoted("\"".into())),
                found => return (found == end).then_some(()),
            }
        }
    }

    /// What follows a `$`.
    fn dollar(&mut self, parts: &mut Parts) -> Option<()> {
        if self.eat("(") {
            parts.push(Part::Substitution { script: self.block(")")?, is_quoted: true });
            return Some(());
        }
        parts.push(match self.variable_name() {
            Some(name) if is_among(&name, "true false") => Part::Quoted(name),
            Some(name) => Part::Variable { name, is_quoted: true },
            None => Part::Quoted("$".into()),
        });
        Some(())
    }

    /// In upper case for one of the environment, and else in lower case.
    fn variable_name(&mut self) -> Option<String> {
        let name = if self.eat("{") {
            self.take_until("}")?
        } else {
            self.take_while(|it| is_in_name(it) || it == ':')
        };
        let name = name.to_ascii_lowercase();
        Some(match (name.as_str(), name.strip_prefix("env:")) {
            ("", _) => return None,
            ("home" | "env:userprofile", _) => "HOME".into(),
            ("pwd", _) => "PWD".into(),
            (_, Some(name)) => name.to_ascii_uppercase(),
            _ => name,
        })
    }
}
