//! Finds the secrets that the built-in rules describe.

use std::ops::Range;

use regex::bytes::{Captures, Regex};

use super::{
    blocks,
    margins::{self, Stripped},
    marker::Span,
    names, rows,
    rules::{self, Check, Patterns, Rule},
    tables,
    values::{self, Value},
};

/// Adds what the wanted rules find in `text`.
pub(super) fn find(text: &str, is_wanted: impl Fn(&Rule) -> bool, spans: &mut Vec<Span<'_>>) {
    for candidate in rules::candidates(text, names::may_be_at, is_wanted) {
        let rule = candidate.rule;
        if rule.check == Check::Table {
            // Its pattern says no more than its literals do, and so need not be compiled.
            tables::find(text, spans);
            continue;
        }
        if rule.check == Check::Assignment && !may_assign_secret(text) {
            continue;
        }
        let Patterns { within, pattern } = candidate.patterns();
        match (rule.check, within) {
            (Check::Assignment, _) => find_assigned(text, pattern, spans),
            // For these patterns, `is_match` falls back on a far slower engine than `find` does.
            (Check::Block | Check::Kubernetes, _) if pattern.find(text.as_bytes()).is_none() => {}
            (Check::Rows, _) => rows::find(text, pattern, spans),
            (Check::Block, _) => blocks::find_in_yaml(text, spans),
            (Check::Kubernetes, _) => blocks::find_in_kubernetes(text, spans),
            (_, None) => find_matches(text, 0..text.len(), rule, pattern, spans),
            (_, Some(within)) => {
                for place in within.find_iter(text.as_bytes()) {
                    find_matches(text, place.range(), rule, pattern, spans);
                }
            }
        }
    }
}

/// Adds the secrets that show only without colour codes, or without the margins of `grep` or of a
/// diff.
pub(super) fn find_behind_margins(text: &str, spans: &mut Vec<Span<'_>>) {
    let Some(plain) = margins::without_colours(text) else { return find_in_lines(text, spans) };
    let mut found = Vec::new();
    find(&plain.text, |_| true, &mut found);
    find_in_lines(&plain.text, &mut found);
    spans.extend(in_source(&plain, found));
}

fn find_in_lines(text: &str, spans: &mut Vec<Span<'_>>) {
    use Check::{Block, Context, Kubernetes, Table, WeakContext};
    let reads_context =
        |rule: &Rule| matches!(rule.check, Context | WeakContext | Block | Kubernetes | Table);
    for stripped in margins::strip(text) {
        let mut found = Vec::new();
        find(&stripped.text, reads_context, &mut found);
        spans.extend(in_source(&stripped, found));
    }
}

fn in_source<'a>(stripped: &Stripped, found: Vec<Span<'a>>) -> impl Iterator<Item = Span<'a>> {
    let found = found.into_iter().filter(|span| !span.range.is_empty());
    found.map(|Span { range, kind }| Span { range: stripped.source_of(&range), kind })
}

fn find_matches(
    text: &str,
    place: Range<usize>,
    rule: &Rule,
    pattern: &Regex,
    spans: &mut Vec<Span<'_>>,
) {
    let mut at = place.start;
    while let Some(groups) = pattern.captures_at(&text.as_bytes()[..place.end], at) {
        at = groups.get_match().end();
        spans.extend(checked(text, rule, &groups));
    }
}

/// Whether any `:` or `=` has a secret's name before it. That is far quicker to tell than where the
/// rule's signs start and end.
fn may_assign_secret(text: &str) -> bool {
    memchr::memchr2_iter(b':', b'=', text.as_bytes()).any(|sign| {
        let before = text[..sign].trim_end_matches(['\\', '"', '\'', ']', ' ', '\t']);
        let name = names::name_before(text, before.len());
        !name.is_empty() && names::stable_kind_of(name).is_some()
    })
}

fn find_assigned(text: &str, signs: &Regex, spans: &mut Vec<Span<'_>>) {
    // A secret is read once, however many signs it holds.
    let mut read_to = 0;
    for sign in signs.find_iter(text.as_bytes()) {
        if sign.start() >= read_to
            && let Some(secret) = values::assigned(text, sign.range())
        {
            read_to = secret.range.end;
            spans.push(secret);
        }
    }
}

/// The secret of one match, if it passes its rule's check.
fn checked(text: &str, rule: &Rule, groups: &Captures) -> Option<Span<'static>> {
    if matches!(rule.check, Check::Context | Check::WeakContext) {
        return in_context(text, rule, groups);
    }
    let whole = groups.get_match();
    let range = groups.get(1).unwrap_or(whole).range();
    let found = text.get(range.clone())?;
    match rule.check {
        Check::Flag => {
            let kind = names::stable_kind_of(found)?;
            let range = values::value_at(text, whole.end()).range;
            values::could_be_argument(&text[range.clone()]).then_some(Span { range, kind })
        }
        Check::Token if !is_token(&text[..range.start], found) => None,
        Check::Value | Check::Argument if values::is_placeholder(found) => None,
        _ => Some(Span { range, kind: rule.kind }),
    }
}

/// The value that a match names as a secret, if it could be one.
fn in_context(text: &str, rule: &Rule, groups: &Captures) -> Option<Span<'static>> {
    let name = groups.name("name").and_then(|name| text.get(name.range()));
    let kind = name.map_or(Some(rule.kind), names::kind_of)?;
    let Value { range, is_quoted } = match groups.name("secret") {
        Some(secret) => {
            let is_quoted = text.get(..secret.start())?.ends_with(['"', '\'', '>']);
            Value { range: secret.range(), is_quoted }
        }
        None => values::value_at(text, groups.get_match().end()),
    };
    let value = text.get(range.clone())?;
    let is_secret = match rule.check {
        _ if values::is_digits(value) && name.is_some_and(names::is_count) => false,
        Check::WeakContext => values::looks_secret(value),
        _ if is_quoted => values::could_be_secret(value) && !values::is_after_closing_quote(value),
        // With `@`, many programs read the value from a file.
        _ => {
            values::could_be_argument(value)
                && !values::is_code("", value)
                && !value.starts_with('@')
        }
    };
    is_secret.then_some(Span { range, kind })
}

/// Whether a match starts a word and has a digit or a capital, as `sk-learn-...` has not.
fn is_token(before: &str, token: &str) -> bool {
    let starts_word = match before.as_bytes() {
        // An escaped line end, a percent escape, or the end of a terminal's colour code.
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'[' | b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    };
    starts_word && token.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}
