//! Expanding the parts of a word, with the variables that are known so far.

use std::rc::Rc;

use super::{
    scope::Scope,
    syntax::Part,
    word::{Knowledge, UNKNOWN_PART, Word, leads_to_path},
};

/// Whether the shell splits a value that is not quoted, as it does everywhere but in an assignment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Splitting {
    AtBlanks,
    None,
}

impl Word {
    /// Joins the parts of a word. `outputs` has what each substitution in them printed.
    pub fn expand(parts: &[Part], outputs: &[Self], scope: &Scope, splitting: Splitting) -> Self {
        let mut word = Self::join(parts, outputs, scope, splitting, |value| value);
        if word.known().is_none() {
            let emptied = |value: Self| value.if_empty.as_deref().cloned().unwrap_or(value);
            let if_empty = Self::join(parts, outputs, scope, splitting, emptied);
            // A variable that is not quoted leaves no word at all.
            let may_vanish = matches!(parts, [Part::Variable { name, .. }]
                if emptied(scope.variable(name)).is(""));
            if may_vanish {
                word.if_empty = Some(Rc::default());
            } else if if_empty.known().is_some() {
                word.if_empty = Some(Rc::new(if_empty));
            }
        }
        if word.knowledge == Knowledge::Start && word.text.contains(' ') {
            let filled = |value: Self| match value.known() {
                Some(_) => Self::literal(value.text),
                None => Self::literal(UNKNOWN_PART),
            };
            word.with_gaps =
                Self::join(parts, outputs, scope, splitting, filled).known().map(Rc::from);
        }
        // Between single quotes, a gap was not expanded.
        if let Some(gap) = word.text.find(UNKNOWN_PART) {
            word.text.truncate(gap);
            word.lose(true);
        }
        word
    }

    /// `choose` says which value to take for that of a variable or a substitution.
    fn join(
        parts: &[Part],
        outputs: &[Self],
        scope: &Scope,
        splitting: Splitting,
        choose: fn(Self) -> Self,
    ) -> Self {
        let mut word = Self::default();
        let mut outputs = outputs.iter().cloned();
        let mut has_open_brace = false;
        // An empty value that is not quoted leaves no word, unless other text is joined to it.
        let is_alone = parts.len() == 1;
        for (position, part) in parts.iter().enumerate() {
            let (value, is_quoted) = match part {
                Part::Quoted(text) => {
                    word.push(text);
                    continue;
                }
                Part::Bare(text) => {
                    has_open_brace |= text.contains('{');
                    if has_open_brace && (text.contains(',') || text.contains("..")) {
                        word.lose(false);
                    }
                    if position == 0 && text.starts_with("~/") || text == "~" && is_alone {
                        word.push_value(scope.variable("HOME"), true);
                        word.push_unquoted(&text[1..]);
                    } else if position == 0 && text.starts_with('~') {
                        word.lose(true);
                    } else {
                        word.push_unquoted(text);
                    }
                    continue;
                }
                Part::Variable { name, is_quoted } => (scope.variable(name), *is_quoted),
                Part::Substitution { is_quoted, .. } => {
                    (outputs.next().unwrap_or_else(Self::unknown), *is_quoted)
                }
                Part::Unknown { is_quoted, .. } => (Self::unknown(), *is_quoted),
                Part::Process(_) => (Self::literal("/dev/fd/63"), true),
            };
            let value = choose(value);
            let is_quoted = is_quoted || splitting == Splitting::None;
            if !is_quoted && (scope.is_assigned("IFS") || is_alone && value.is("")) {
                word.lose(false);
            } else {
                word.push_value(value, is_quoted);
            }
        }
        word
    }

    fn push(&mut self, text: &str) {
        if self.knowledge == Knowledge::Whole {
            self.text.push_str(text);
        }
    }

    fn push_unquoted(&mut self, text: &str) {
        // A selector has no classes such as `[[:digit:]]`.
        if text.contains("[[:") {
            self.lose(false);
        }
        // In a URL these are as good as never globs.
        let is_url = || self.text.contains("://") || text.contains("://");
        self.is_glob |= text.contains('*') || text.contains(['?', ']']) && !is_url();
        self.push(text);
    }

    fn push_value(&mut self, value: Self, is_quoted: bool) {
        let is_first = self.is("");
        self.is_temporary |= is_first && value.is_temporary;
        let stays_one = is_quoted || !value.text.contains([' ', '\t', '\n']);
        let starts_path = is_first || (self.known().is_some() && leads_to_path(&self.text));
        if value.known().is_none() || !stays_one || value.is_home && !starts_path {
            return self.lose(is_quoted);
        }
        self.is_home |= value.is_home && is_first;
        self.is_match |= value.is_match;
        self.is_glob |= value.is_match;
        if is_quoted { self.push(&value.text) } else { self.push_unquoted(&value.text) }
    }

    fn lose(&mut self, is_one_word: bool) {
        let left = if is_one_word { Knowledge::Start } else { Knowledge::Nothing };
        self.knowledge = self.knowledge.max(left);
    }
}
