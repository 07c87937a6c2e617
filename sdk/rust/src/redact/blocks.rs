//! Finds secrets that stand on the lines below their name, as in YAML.

use super::{
    lines::{Piece, lines},
    marker::Span,
    names, values,
};

const QUOTES_AND_SPACES: [char; 5] = ['"', '\'', ' ', '\t', ','];

/// A line that is not blank.
struct Line<'a> {
    /// Counts the dash of a list and the sign of a diff too.
    indent: usize,
    /// What follows the indent.
    content: Piece<'a>,
}

impl<'a> Line<'a> {
    fn all(text: &'a str) -> impl Iterator<Item = Self> {
        lines(text).filter(|line| !line.text.trim_ascii().is_empty()).map(|line| {
            let indent = line.text.len() - line.text.trim_start_matches([' ', '+', '-']).len();
            Self { indent, content: line.after(indent) }
        })
    }

    /// The name and the value of `name: value`.
    fn field(&self) -> Option<(&'a str, Piece<'a>)> {
        let colon = self.content.text.find(':')?;
        let name = self.content.slice(0..colon).trim(&QUOTES_AND_SPACES).text;
        let is_name =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        is_name.then(|| (name, self.content.after(colon + 1).trim(&QUOTES_AND_SPACES)))
    }
}

/// A field with a secret's name, whose value is on the lines below it.
struct Block {
    indent: usize,
    kind: &'static str,
    /// `|` or `>` made those lines text. Otherwise they may be further fields, or code.
    is_text: bool,
}

/// Adds the lines of each block that has a secret's name.
pub(super) fn find_in_yaml(text: &str, spans: &mut Vec<Span<'_>>) {
    let mut open: Option<Block> = None;
    // The kind of secret that the latest `name:` gives to the `value:` after it.
    let mut paired = None;
    for line in Line::all(text) {
        if let Some(block) = open.take().filter(|block| line.indent > block.indent) {
            let value = line.content.trim(&QUOTES_AND_SPACES);
            let is_secret = match block.is_text {
                true => is_secret_line(value.text),
                false => !value.text.contains(':') && values::looks_secret(value.text),
            };
            if is_secret {
                spans.push(Span { range: value.range(), kind: block.kind });
            }
            if block.is_text {
                open = Some(block);
                continue;
            }
        }
        let Some((name, value)) = line.field() else { continue };
        if matches!(name, "name" | "key") {
            paired = names::kind_of(value.text);
        }
        if (value.text.is_empty() || starts_block(value.text))
            && let Some(kind) = if name == "value" { paired } else { names::kind_of(name) }
        {
            open = Some(Block { indent: line.indent, kind, is_text: !value.text.is_empty() });
        }
    }
}

fn starts_block(value: &str) -> bool {
    let options = value.strip_prefix(['|', '>']);
    options.is_some_and(|options| options.bytes().all(|byte| b"+-0123456789".contains(&byte)))
}

/// Whether a block's line could be a secret. To a shell, `name: |` starts a pipeline, so a line that
/// reads as a command stays.
fn is_secret_line(line: &str) -> bool {
    let is_command =
        line.contains(' ') && (line.contains(" -") || line.contains(['/', ';', '|', '&']));
    values::could_be_secret(line) && !is_command
}

/// Adds the values under `data` and `stringData` in each object of the kind `Secret`.
pub(super) fn find_in_kubernetes(text: &str, spans: &mut Vec<Span<'_>>) {
    // An object's kind may come after its data.
    let mut data = Vec::new();
    let mut is_secret = false;
    let mut has_data = false;
    let mut data_indent = None;
    for line in Line::all(text) {
        let field = line.field();
        if data_indent.is_some_and(|indent| line.indent > indent) && !line.content.text.is_empty() {
            let value = field.map_or(line.content.trim(&QUOTES_AND_SPACES), |(_, value)| value);
            if is_secret_line(value.text) {
                data.push(Span { range: value.range(), kind: "secret" });
            }
        } else {
            data_indent = None;
            let (name, value) = field.map_or(("", ""), |(name, value)| (name, value.text));
            match name {
                "kind" => is_secret |= value == "Secret",
                "data" | "stringData" => {
                    data_indent = Some(line.indent);
                    has_data = true;
                }
                // A line of dashes, or the first field of the next object.
                _ if line.content.text.is_empty() || name == "apiVersion" && has_data => {
                    has_data = false;
                    data.clear();
                    is_secret = false;
                }
                _ => {}
            }
        }
        if is_secret {
            spans.append(&mut data);
        }
    }
}
