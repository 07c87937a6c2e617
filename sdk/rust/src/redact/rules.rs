//! The rules and words of `redaction.toml`, which explains each field.
//!
//! A pattern is compiled only when one of its rule's literals turns up, as a hook call has no time
//! to compile them all.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};

pub(super) mod words {
    include!(concat!(env!("OUT_DIR"), "/words.rs"));
}

/// What a match must pass besides its pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    None,
    Token,
    Value,
    Argument,
    Flag,
    Assignment,
}

pub(super) struct Rule {
    pub kind: &'static str,
    pub check: Check,
    literals: &'static [&'static str],
    pattern: &'static str,
}

const RULES: &[Rule] = &include!(concat!(env!("OUT_DIR"), "/rules.rs"));

static COMPILED: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

/// Finds the literals of all rules in one pass.
struct Literals {
    searcher: AhoCorasick,
    /// For each literal, the position of its rule.
    owners: Vec<usize>,
}

static LITERALS: LazyLock<Literals> = LazyLock::new(|| {
    let searcher = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        // A DFA would take longer to build than a hook's texts take to search.
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .prefilter(false)
        .build(RULES.iter().flat_map(|rule| rule.literals))
        .expect("a few short literals");
    let owners = (0..RULES.len()).flat_map(|rule| RULES[rule].literals.iter().map(move |_| rule));
    Literals { searcher, owners: owners.collect() }
});

/// The wanted rules that could match in `text`, in order, each with its compiled pattern.
pub(super) fn candidates(
    text: &str,
    is_wanted: impl Fn(Check) -> bool,
) -> impl Iterator<Item = (&'static Rule, &'static Regex)> {
    let mut has_literal = [false; RULES.len()];
    for found in LITERALS.searcher.find_overlapping_iter(text) {
        has_literal[LITERALS.owners[found.pattern()]] = true;
    }
    (0..RULES.len())
        .filter(move |&position| has_literal[position] && is_wanted(RULES[position].check))
        .map(|position| (&RULES[position], compiled(position)))
}

fn compiled(position: usize) -> &'static Regex {
    COMPILED[position].get_or_init(|| {
        RegexBuilder::new(RULES[position].pattern).unicode(false).build().expect("a tested pattern")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles_and_is_found_by_its_literals() {
        let all: String = RULES.iter().map(|rule| rule.literals[0].to_uppercase() + "\n").collect();
        assert_eq!(candidates(&all, |_| true).count(), RULES.len());
        assert_eq!(candidates("cargo build --release", |_| true).count(), 0);
    }
}
