//! Finds secrets in tables: below a heading that names them, or beside such a name.

use super::{
    lines::{Piece, lines, position},
    marker::Span,
    names, values,
};

/// The first of these that a line holds separates its cells.
const SEPARATORS: [&str; 6] = ["|", "│", "\t", "  ", ",", ";"];
const CELL_EDGES: [char; 5] = [' ', '\t', '"', '\'', '`'];
const CELLS_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 64;

struct Row<'a> {
    separator: &'static str,
    cells: Vec<Piece<'a>>,
}

/// What the first row says of those below it.
struct Table {
    separator: &'static str,
    /// For each column, the kind of secret that it holds.
    kinds: Vec<Option<&'static str>>,
}

/// Adds each cell that its table names as a secret.
pub(super) fn find(text: &str, spans: &mut Vec<Span<'_>>) {
    let mut table: Option<Table> = None;
    for line in lines(text).filter(|line| !is_border(line.text)) {
        let line = line.trim(&[' ', '\t']);
        let usual = table.as_ref().map(|table| table.separator);
        let Some(row) = Row::of(line, usual) else {
            table = None;
            continue;
        };
        let fits = |table: &&Table| {
            table.separator == row.separator && table.kinds.len() == row.cells.len()
        };
        match table.as_ref().filter(fits) {
            Some(table) => {
                row.find_below(table, spans);
                row.find_beside(|_| true, spans);
            }
            None => {
                row.find_beside(|name| name.contains('_') && names::is_capitals(name), spans);
                // A row with an empty cell does not end a table of secrets.
                let kinds = row.as_headings();
                let has_secrets = |kinds: &[Option<&str>]| kinds.iter().any(Option::is_some);
                if has_secrets(&kinds) || table.as_ref().is_none_or(|it| !has_secrets(&it.kinds)) {
                    table = Some(Table { separator: row.separator, kinds });
                }
            }
        }
    }
}

/// Whether a line is only drawn, as `+---+` is.
fn is_border(line: &str) -> bool {
    !line.bytes().any(|byte| byte.is_ascii_alphanumeric()) && line.contains(['-', '=', '─'])
}

fn kind_of_heading(heading: &str) -> Option<&'static str> {
    // Tables of settings have a column `KEY`.
    if matches!(heading, "KEY" | "AUTH") {
        None
    } else {
        names::kind_of(&heading.replace(' ', "_"))
    }
}

fn is_name(cell: &str) -> bool {
    cell.len() <= NAME_BYTES_MAX
        && cell.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-. #".contains(&byte))
}

impl<'a> Row<'a> {
    /// Splits a line, by the `usual` separator if it has that.
    fn of(line: Piece<'a>, usual: Option<&'static str>) -> Option<Self> {
        let mut separators = usual.into_iter().chain(SEPARATORS);
        let separator = separators.find(|it| position(line.text, it).is_some())?;
        let mut cells: Vec<Piece> = Vec::new();
        let is_csv = matches!(separator, "," | ";");
        let mut is_in_quotes = false;
        for cell in line.split(separator).take(CELLS_MAX) {
            match cells.last_mut() {
                Some(last) if is_in_quotes => {
                    *last = line.slice(last.start - line.start..cell.range().end - line.start);
                }
                _ if separator == "  " && cell.text.is_empty() => {}
                _ => cells.push(cell),
            }
            is_in_quotes ^= is_csv && cell.text.matches('"').count() % 2 == 1;
        }
        // Code and prose have a space after a comma, or only one word before it.
        let is_one_word = matches!(cells[..], [_, last] if last.text.is_empty());
        if is_csv && (is_one_word || cells.iter().any(|cell| cell.text.starts_with(' '))) {
            return None;
        }
        Some(Self { separator, cells: cells.iter().map(|cell| cell.trim(&CELL_EDGES)).collect() })
    }

    /// Whether it is surely a table's, and no code that is laid out with spaces.
    fn is_ruled(&self) -> bool {
        self.separator != "  " && self.separator != "\t"
    }

    /// Whether it may be a shell's pipeline, whose words must stay.
    fn may_be_pipeline(&self) -> bool {
        self.separator == "|"
            && !self.cells[0].text.is_empty()
            && self.cells.iter().any(|cell| cell.text.contains(' '))
    }

    fn as_headings(&self) -> Vec<Option<&'static str>> {
        let is_heading = |cell: &Piece| {
            is_name(cell.text)
                && !values::looks_secret(cell.text)
                && cell.text.matches(' ').count() < 4
        };
        let are_headings = self.cells.iter().all(is_heading) && !self.may_be_pipeline();
        let kind = |cell: &Piece| if are_headings { kind_of_heading(cell.text) } else { None };
        self.cells.iter().map(kind).collect()
    }

    fn find_below(&self, table: &Table, spans: &mut Vec<Span<'_>>) {
        // The first column may instead hold names, of which the first was a secret's.
        let first = self.cells.iter().position(|cell| !cell.text.is_empty());
        for (column, (cell, kind)) in self.cells.iter().zip(&table.kinds).enumerate() {
            let Some(kind) = *kind else { continue };
            let takes_words = kind == "password" && self.is_ruled() && Some(column) != first;
            if is_secret(cell.text, kind) || takes_words && is_secret_word(cell.text) {
                spans.push(Span { range: cell.range(), kind });
            }
        }
    }

    /// `is_no_heading` says whether a row with this name is sure to hold a value.
    fn find_beside(&self, is_no_heading: impl Fn(&str) -> bool, spans: &mut Vec<Span<'_>>) {
        let is_pair = self.cells.iter().filter(|cell| !cell.text.is_empty()).count() == 2;
        for (name, value) in self.cells.iter().zip(&self.cells[1..]) {
            if !is_name(name.text) || self.may_be_pipeline() {
                continue;
            }
            let Some(kind) = kind_of_heading(name.text) else { continue };
            let takes_words = is_pair && self.is_ruled() && is_no_heading(name.text);
            if is_secret(value.text, kind) || takes_words && is_secret_word(value.text) {
                spans.push(Span { range: value.range(), kind });
            }
        }
    }
}

/// Whether a cell looks like a secret. Beside `token`, a number is more often a count.
fn is_secret(cell: &str, kind: &str) -> bool {
    values::looks_secret(cell) && (kind == "password" || !values::is_digits(cell))
}

fn is_secret_word(cell: &str) -> bool {
    !cell.contains(' ') && values::could_be_argument(cell) && !values::is_code("", cell)
}
