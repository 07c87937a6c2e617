//! Expanding the parts of a word, with the variables that are known so far.

use super::{
    scope::Scope,
    syntax::Part,
    word::{Knowledge, Word},
};

impl Word {
    /// Joins the parts of a word. The caller follows the substitutions in them.
    pub fn expand(parts: &[Part], scope: &Scope) -> Self {
        let mut word = Self::default();
        let mut has_open_brace = false;
        for (position, part) in parts.iter().enumerate() {
            match part {
                Part::Quoted(text) => word.push(text),
                Part::Bare(text) => {
                    has_open_brace |= text.contains('{');
                    if has_open_brace && (text.contains(',') || text.contains("..")) {
                        word.lose(false);
                    }
                    if position == 0 && text.starts_with("~/") || text == "~" && parts.len() == 1 {
                        word.push_value(scope.variable("HOME"), true);
                        word.push_unquoted(&text[1..]);
                    } else if position == 0 && text.starts_with('~') {
                        word.lose(true);
                    } else {
                        word.push_unquoted(text);
                    }
                }
                Part::Variable { name, is_quoted } => {
                    let splits_oddly = !is_quoted && scope.is_assigned("IFS");
                    word.push_value(scope.variable(name).filter(|_| !splits_oddly), *is_quoted);
                }
                Part::Unknown { is_quoted, .. } => word.lose(*is_quoted),
                Part::Process(_) => word.push("/dev/fd/63"),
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
        // A URI has no way to hold these globs. In a URL they are as good as never globs.
        let is_url = || self.text.contains("://") || text.contains("://");
        if text.contains(['?', '[']) && !is_url() {
            self.lose(false);
        }
        self.is_glob |= text.contains('*');
        self.push(text);
    }

    fn push_value(&mut self, value: Option<Self>, is_quoted: bool) {
        let fits = |value: &Self| {
            let stays_one = !value.text.is_empty() && !value.text.contains([' ', '\t', '\n']);
            (is_quoted || stays_one) && (!value.is_home || self.text.is_empty())
        };
        match value.filter(fits) {
            Some(value) => {
                self.is_home |= value.is_home;
                if is_quoted { self.push(&value.text) } else { self.push_unquoted(&value.text) }
            }
            None => self.lose(is_quoted),
        }
    }

    fn lose(&mut self, is_one_word: bool) {
        let left = if is_one_word { Knowledge::Start } else { Knowledge::Nothing };
        self.knowledge = self.knowledge.max(left);
    }
}
