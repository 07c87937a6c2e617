//! Finds secrets in rows that follow a list of columns, as in SQL's `INSERT` or a result in JSON.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{marker::Span, names, values};

/// One cell, with the bracket that may open its row and the sign that ends it. Its text is group 1
/// or 2 if it is quoted, and group 3 is the sign.
static CELL: LazyLock<Regex> = LazyLock::new(|| {
    let cell = r#"(?-u)^[\s,]*[(\[]?\s*(?:'((?:[^'\n]|'')*)'|\\*"([^"\n]*?)\\*"|[\w$?:.@-]+(?:\([^()]*\))?)\s*([,)\]])"#;
    Regex::new(cell).expect("a tested pattern")
});

/// Adds each quoted cell whose column has a secret's name. `columns` finds the lists of columns.
pub(super) fn find(text: &str, columns: &Regex, spans: &mut Vec<Span<'_>>) {
    let mut at = 0;
    while let Some(groups) = columns.captures_at(text.as_bytes(), at) {
        at = groups.get_match().end();
        let listed = String::from_utf8_lossy(&groups[1]);
        let is_edge = |c: char| c.is_ascii_whitespace() || "\"`\\".contains(c);
        let kinds: Vec<_> =
            listed.split(',').map(|name| names::kind_of(name.trim_matches(is_edge))).collect();
        let mut column = 0;
        while let Some(cell) = CELL.captures(&text.as_bytes()[at..]) {
            if let Some(&Some(kind)) = kinds.get(column)
                && let Some(quoted) = cell.get(1).or(cell.get(2))
            {
                let range = at + quoted.start()..at + quoted.end();
                if values::could_be_secret(&text[range.clone()]) {
                    spans.push(Span { range, kind });
                }
            }
            column = if &cell[3] == b"," { column + 1 } else { 0 };
            at += cell.get_match().end();
        }
    }
}
