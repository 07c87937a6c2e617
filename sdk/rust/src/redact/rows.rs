//! Finds secrets in rows that follow a list of columns, as in SQL's `INSERT` and `COPY` or a
//! result in JSON.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{lines::Piece, marker::Span, names, values};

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
        if text[..at].ends_with(";\n") || text[..at].ends_with(";\r\n") {
            at = find_in_copied(Piece { start: 0, text }.after(at), &kinds, spans);
            continue;
        }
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

/// Adds the secrets in the rows of a `COPY`, whose cells have tabs between them, and returns where
/// those end.
fn find_in_copied(rows: Piece, kinds: &[Option<&'static str>], spans: &mut Vec<Span<'_>>) -> usize {
    for row in rows.split("\n") {
        if row.text.starts_with("\\.") || row.text.split('\t').count() != kinds.len() {
            return row.start;
        }
        for (cell, kind) in row.trim(&['\r']).split("\t").zip(kinds) {
            if let Some(kind) = *kind
                && values::could_be_secret(cell.text)
            {
                spans.push(Span { range: cell.range(), kind });
            }
        }
    }
    rows.range().end
}
