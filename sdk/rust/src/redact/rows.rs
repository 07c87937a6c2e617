//! Finds secrets in rows that follow a list of columns, as in SQL's `INSERT` and `COPY` or a
//! result in JSON.

use std::{collections::HashMap, sync::LazyLock};

use regex::bytes::Regex;

use super::{
    lines::{Piece, lines, without_number},
    marker::Span,
    names, values,
};

/// One cell, with the bracket that may open its row and the sign that ends it. Its text is group 1
/// or 2 if it is quoted, and group 3 is the sign.
static CELL: LazyLock<Regex> = LazyLock::new(|| {
    let cell = r#"(?-u)^[\s,]*[(\[]?\s*(?:'((?:[^'\n]|'')*)'|\\*"([^"\n]*?)\\*"|[\w$?:.@-]+(?:\([^()]*\))?)\s*([,)\]])"#;
    Regex::new(cell).expect("a tested pattern")
});

/// The start of a `CREATE TABLE`, whose table is group 1, or of an `INSERT` that lists no columns,
/// whose table is group 2.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let statement = r#"(?i-u)create table (?:if not exists )?([\w."`\\]+)\s*\(|insert into ([\w."`\\]+)\s+values\s*"#;
    Regex::new(statement).expect("a tested pattern")
});
const NAME_EDGES: [char; 5] = [' ', '\t', '"', '`', '\\'];

/// Adds each quoted cell whose column has a secret's name. `columns` finds the lists of columns.
pub(super) fn find(text: &str, columns: &Regex, spans: &mut Vec<Span<'_>>) {
    let mut at = 0;
    while let Some(groups) = columns.captures_at(text.as_bytes(), at) {
        at = groups.get_match().end();
        let listed = String::from_utf8_lossy(&groups[1]);
        let is_edge = |c: char| c.is_ascii_whitespace() || "\"`\\".contains(c);
        let kinds: Vec<_> =
            listed.split(',').map(|name| names::kind_of(name.trim_matches(is_edge))).collect();
        let rows = Piece { start: 0, text }.after(at);
        if text[..at].ends_with(";\n") || text[..at].ends_with(";\r\n") {
            at = find_in_copied(rows, ["\n", "\t"], &kinds, spans);
            continue;
        }
        if text[..at].ends_with(";\\n") {
            at = find_in_copied(rows, ["\\n", "\\t"], &kinds, spans);
            continue;
        }
        at = find_in_cells(text, at, &kinds, spans);
    }
    if text.contains("CREATE TABLE") || text.contains("create table") {
        find_in_dump(text, spans);
    }
}

/// Adds the secrets in the bracketed rows from `at` on, and returns where those end.
fn find_in_cells(
    text: &str,
    mut at: usize,
    kinds: &[Option<&'static str>],
    spans: &mut Vec<Span<'_>>,
) -> usize {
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
    at
}

/// Adds the secrets in each `INSERT` that lists no columns, by those of its `CREATE TABLE`.
fn find_in_dump(text: &str, spans: &mut Vec<Span<'_>>) {
    let mut tables = HashMap::new();
    let mut at = 0;
    while let Some(statement) = STATEMENT.captures_at(text.as_bytes(), at) {
        at = statement.get_match().end();
        let Some(name) = statement.get(1).or(statement.get(2)) else { continue };
        let table = text[name.range()].replace(NAME_EDGES, "");
        if statement.get(1).is_some() {
            let kinds;
            (kinds, at) = declared_columns(text, at);
            tables.insert(table, kinds);
        } else if let Some(kinds) = tables.get(&table) {
            at = find_in_cells(text, at, kinds, spans);
        }
    }
}

/// The kind of secret in each column that is declared from `start` on, and where the list ends.
fn declared_columns(text: &str, mut start: usize) -> (Vec<Option<&'static str>>, usize) {
    let mut kinds = Vec::new();
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate().skip(start) {
        match byte {
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b',' | b')' | b';' if depth == 0 => {
                let mut words =
                    lines(&text[start..at]).flat_map(|line| line.text.split(NAME_EDGES));
                kinds.push(words.find(|word| !word.is_empty()).and_then(names::kind_of));
                start = at + 1;
                if byte != b',' {
                    return (kinds, start);
                }
            }
            _ => {}
        }
    }
    (kinds, text.len())
}

/// Adds the secrets in the rows of a `COPY`, and returns where those end. The line end and the tab
/// between cells may be escaped, as in JSON.
fn find_in_copied<'a>(
    rows: Piece<'a>,
    [line_end, tab]: [&'a str; 2],
    kinds: &[Option<&'static str>],
    spans: &mut Vec<Span<'_>>,
) -> usize {
    for line in rows.split(line_end) {
        let row = without_number(line).trim(&['\r']);
        // A row that was cut short has fewer cells.
        let is_row = (kinds.len().min(2)..=kinds.len()).contains(&row.split(tab).count());
        if !is_row || row.text.trim_start_matches('\\') == "." {
            return line.start;
        }
        for (cell, kind) in row.split(tab).zip(kinds) {
            let cell = if tab == "\t" { cell } else { within_string(cell) };
            if let Some(kind) = *kind
                && cell.text != "\\\\N"
                && values::could_be_secret(cell.text)
            {
                spans.push(Span { range: cell.range(), kind });
            }
        }
    }
    rows.range().end
}

/// The start of a piece of a JSON string, up to the quote that ends that.
fn within_string(piece: Piece<'_>) -> Piece<'_> {
    let mut quotes = piece.text.match_indices('"').map(|(at, _)| at);
    let end = quotes.find(|at| !piece.text[..*at].ends_with('\\'));
    piece.slice(0..end.unwrap_or(piece.text.len()))
}
