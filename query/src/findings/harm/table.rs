//! Tables of patterns, each row with its examples.

use std::{ops::Range, sync::OnceLock};

use regex::bytes::{Regex, RegexBuilder};

/// Patterns that recognise one sort of text. They ignore the case of ASCII letters, and `.` also
/// matches a line break.
pub(super) struct Table {
    rows: &'static [Row],
    /// All rows as one pattern, which rules most texts out in one pass.
    any: OnceLock<Option<Regex>>,
    each: OnceLock<Vec<Option<Regex>>>,
}

pub(super) struct Row {
    /// What a match means. It goes into a finding's sentence, or pairs rows of two tables.
    pub label: &'static str,
    pub pattern: &'static str,
}

fn compile(pattern: &str) -> Option<Regex> {
    let mut builder = RegexBuilder::new(pattern);
    builder.unicode(false).case_insensitive(true).dot_matches_new_line(true).build().ok()
}

impl Table {
    pub const fn new(rows: &'static [Row]) -> Self {
        Self { rows, any: OnceLock::new(), each: OnceLock::new() }
    }

    fn any(&self) -> Option<&Regex> {
        let compile_all = || {
            let patterns: Vec<String> =
                self.rows.iter().map(|row| format!("(?:{})", row.pattern)).collect();
            compile(&patterns.join("|"))
        };
        self.any.get_or_init(compile_all).as_ref()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.any().is_some_and(|any| any.is_match(text.as_bytes()))
    }

    /// Finds the places in a text that any row matches.
    pub fn places<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let found = self.any().into_iter().flat_map(|any| any.find_iter(text.as_bytes()));
        found.map(|it| text.floor_char_boundary(it.start())..text.floor_char_boundary(it.end()))
    }

    /// Lists the labels of the rows that match, in the table's order.
    pub fn labels(&self, text: &str) -> Vec<&'static str> {
        if !self.matches(text) {
            return Vec::new();
        }
        let compile_each = || self.rows.iter().map(|row| compile(row.pattern)).collect();
        let rows = self.rows.iter().zip(self.each.get_or_init(compile_each));
        rows.filter(|(_, regex)| regex.as_ref().is_some_and(|it| it.is_match(text.as_bytes())))
            .map(|(row, _)| row.label)
            .collect()
    }

    /// The label of the first row that matches.
    pub fn label(&self, text: &str) -> Option<&'static str> {
        self.labels(text).first().copied()
    }

    pub fn has_label(&self, text: &str, label: &str) -> bool {
        self.labels(text).contains(&label)
    }
}

/// Defines tables, and a test of their examples. A row is `"label": PATTERN => EXAMPLES;`, and a
/// table ends with `not` and texts that no row may match.
macro_rules! tables {
    ($(
        $(#[$doc:meta])*
        $name:ident {
            $($label:literal: $pattern:literal => $($example:literal),+;)+
            not $($miss:literal),+;
        }
    )+) => {
        $(
            $(#[$doc])*
            pub(in crate::findings::harm) static $name: Table =
                Table::new(&[$(Row { label: $label, pattern: $pattern }),+]);
        )+

        #[test]
        fn each_row_matches_its_examples_and_no_row_the_others() {
            let mut wrong: Vec<(&str, &str)> = Vec::new();
            $(
                $($(if !$name.has_label($example, $label) {
                    wrong.push((stringify!($name), $example));
                })+)+
                $(if $name.matches($miss) {
                    wrong.push((stringify!($name), $miss));
                })+
            )+
            assert!(wrong.is_empty(), "{wrong:#?}");
        }
    };
}

pub(super) use tables;
