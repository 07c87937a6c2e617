//! Writing CSV that is safe to open in a spreadsheet. Exports and the console's downloads use it.

use std::io::{self, Write};

use deedbook_query::text::inert;

/// Without it, Excel reads UTF-8 as the system's code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Spreadsheets hold 32,767 UTF-16 units in a cell, and no character has more units than bytes.
const CELL_BYTES_MAX: usize = 32_000;
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Writes rows of recorded text, each cell as one line that is no formula.
pub(crate) struct CsvWriter<W: Write>(csv::Writer<W>);

impl<W: Write> CsvWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        Ok(Self(csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out)))
    }

    pub fn write_row(
        &mut self,
        cells: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> io::Result<()> {
        Ok(self.0.write_record(cells.into_iter().map(|text| cell(text.as_ref())))?)
    }

    /// Writes out what is still buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// One line that no spreadsheet takes for a formula, also where it splits cells at semicolons.
fn cell(text: &str) -> String {
    let guarded = |piece: &str| {
        let start = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        format!("{}{piece}", if start.starts_with(FORMULA_STARTS) { "'" } else { "" })
    };
    let mut cell: String = inert(text).split_inclusive(';').map(guarded).collect();
    if cell.len() > CELL_BYTES_MAX {
        cell.truncate(cell.floor_char_boundary(CELL_BYTES_MAX));
        cell += &format!("… [cut from {} bytes]", text.len());
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_or_too_long() {
        for (text, shown) in [
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "'  @SUM(A1)"),
            ("\t=1", "\\t=1"),
            ("＝1", "'＝1"),
            ("a;=1; ls -l", "a;'=1; ls -l"),
            ("a;\"+1", "a;'\"+1"),
        ] {
            assert_eq!(cell(text), shown);
        }
        let long = cell(&"é".repeat(40_000));
        assert!(long.len() < 32_767 && long.ends_with("[cut from 80000 bytes]"));
    }

    #[test]
    fn a_file_has_a_byte_order_mark_and_guarded_cells() {
        let mut file = Vec::new();
        let mut writer = CsvWriter::new(&mut file).unwrap();
        writer.write_row(["=1", "a,b"]).unwrap();
        writer.finish().unwrap();
        assert_eq!(String::from_utf8(file).unwrap(), "\u{feff}'=1,\"a,b\"\r\n");
    }
}
