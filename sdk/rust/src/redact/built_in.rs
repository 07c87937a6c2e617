//! Finds the secrets that the built-in rules describe.

use regex::bytes::{Captures, Regex};

use super::{
    marker::Span,
    names,
    rules::{self, Check, Rule},
    values,
};

/// Adds what the rules with a wanted check find in `text`.
pub(super) fn find(text: &str, is_wanted: impl Fn(Check) -> bool, spans: &mut Vec<Span<'_>>) {
    for (rule, pattern) in rules::candidates(text, is_wanted) {
        if rule.check == Check::Assignment {
            find_assigned(text, pattern, spans);
        } else {
            let matches = pattern.captures_iter(text.as_bytes());
            spans.extend(matches.filter_map(|groups| checked(text, rule, &groups)));
        }
    }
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
    let whole = groups.get_match();
    let range = groups.get(1).unwrap_or(whole).range();
    let found = text.get(range.clone())?;
    match rule.check {
        Check::Flag => {
            let kind = names::kind_of(found)?;
            let range = values::value_at(text, whole.end()).range;
            values::could_be_argument(&text[range.clone()]).then_some(Span { range, kind })
        }
        Check::Token if !is_token(&text[..range.start], found) => None,
        Check::Value | Check::Argument if values::is_placeholder(found) => None,
        _ => Some(Span { range, kind: rule.kind }),
    }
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
