//! The rules and words of `redaction.toml`, which explains each field.
//!
//! A pattern is compiled only when one of its rule's literals turns up, as a hook call has no time
//! to compile them all.

use std::{
    ops::Range,
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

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
    Context,
    WeakContext,
    Block,
    Table,
    Rows,
    Kubernetes,
}

pub(super) struct Rule {
    pub kind: &'static str,
    pub check: Check,
    pub is_stable: bool,
    literals: &'static [&'static str],
    /// Its pattern holds a secret's name, so the text must hold one of their stems.
    needs_name: bool,
    within: Option<&'static str>,
    pattern: &'static str,
}

/// A rule's patterns, compiled.
pub(super) struct Patterns {
    pub within: Option<Regex>,
    pub pattern: Regex,
}

const RULES: &[Rule] = &include!(concat!(env!("OUT_DIR"), "/rules.rs"));

static COMPILED: [OnceLock<Patterns>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

/// A DFA searches some three times as fast, but takes longer to build than this much text takes to
/// search without one. A hook seldom gets that far.
const BYTES_BEFORE_DFA: usize = 512 << 10;

/// For each literal, the position of its rule. The stems of names come after them.
static OWNERS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    (0..RULES.len()).flat_map(|rule| RULES[rule].literals.iter().map(move |_| rule)).collect()
});

/// Returns what finds the literals of all rules in one pass over `text`.
fn searcher_for(text: &str) -> &'static AhoCorasick {
    static NFA: LazyLock<AhoCorasick> = LazyLock::new(|| searcher(AhoCorasickKind::ContiguousNFA));
    static DFA: LazyLock<AhoCorasick> = LazyLock::new(|| searcher(AhoCorasickKind::DFA));
    static BYTES_SEARCHED: AtomicUsize = AtomicUsize::new(0);
    if BYTES_SEARCHED.load(Relaxed) >= BYTES_BEFORE_DFA {
        return &DFA;
    }
    BYTES_SEARCHED.fetch_add(text.len(), Relaxed);
    &NFA
}

fn searcher(kind: AhoCorasickKind) -> AhoCorasick {
    AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .kind(Some(kind))
        .prefilter(false)
        .build(RULES.iter().flat_map(|rule| rule.literals).chain(words::NAME_STEMS))
        .expect("a few short literals")
}

/// The wanted rules that could match in `text`, in order. `is_name_at` says whether a stem may be
/// part of a secret's name.
pub(super) fn candidates(
    text: &str,
    is_name_at: impl Fn(&str, Range<usize>) -> bool,
    is_wanted: impl Fn(&Rule) -> bool,
) -> impl Iterator<Item = Candidate> {
    let mut has_literal = [false; RULES.len()];
    let mut has_name = false;
    for found in searcher_for(text).find_overlapping_iter(text) {
        match OWNERS.get(found.pattern().as_usize()) {
            Some(&owner) => has_literal[owner] = true,
            None => has_name = has_name || is_name_at(text, found.range()),
        }
    }
    // Most texts are ids, with neither.
    let rules = if has_name || has_literal.contains(&true) { RULES } else { &[] };
    (rules.iter().enumerate())
        .filter(move |(position, rule)| {
            (has_literal[*position] || rule.literals.is_empty())
                && (has_name || !rule.needs_name)
                && is_wanted(rule)
        })
        .map(|(position, rule)| Candidate { rule, compiled: &COMPILED[position] })
}

/// A rule that could match.
pub(super) struct Candidate {
    pub rule: &'static Rule,
    compiled: &'static OnceLock<Patterns>,
}

impl Candidate {
    pub fn patterns(&self) -> &'static Patterns {
        self.compiled.get_or_init(|| self.rule.compile())
    }
}

impl Rule {
    fn compile(&self) -> Patterns {
        let compile =
            |pattern| RegexBuilder::new(pattern).unicode(false).build().expect("a tested pattern");
        Patterns { within: self.within.map(compile), pattern: compile(self.pattern) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles_and_is_found_by_its_literals() {
        let all: String = RULES
            .iter()
            .flat_map(|rule| rule.literals.first())
            .map(|it| it.to_uppercase() + "\n")
            .collect();
        assert_eq!(
            candidates(&all, |_, _| true, |_| true).inspect(|it| _ = it.patterns()).count(),
            RULES.len()
        );
        assert_eq!(candidates("cargo build --release", |_, _| true, |_| true).count(), 0);
    }
}
