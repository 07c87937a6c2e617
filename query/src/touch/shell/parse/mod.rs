//! Text to a script, within counted limits.

mod cmd;
mod powershell;

use std::{cell::RefCell, ops::ControlFlow};

use tree_sitter::{Language, ParseOptions, ParseState, Parser, Tree};

use super::{
    dialect::Dialect,
    lower,
    syntax::{Body, Joint, Part, Script, Statement, unreadable},
};

pub const SCRIPT_BYTES_MAX: usize = 256 << 10;
/// tree-sitter reports its progress once in 100 operations.
const REPORTS_MAX: usize = 2_000;
/// Recovery from an error is slow, and only the lines before the error are used.
const REPORTS_IN_ERROR_MAX: usize = 2;
/// The lexer may go over the same text many times. Handing it out in chunks counts that work.
const CHUNK_BYTES: usize = 256;
const CHUNKS_MAX: usize = 32 << 10;
/// The grammar's scanner keeps open here-documents in 1,024 bytes, and can overrun them.
const HEREDOC_STATE_BYTES_MAX: usize = 900;
/// Python's scanner keeps levels of indentation in the same way.
const INDENT_MAX: usize = 200;

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new(Parser::new());
}

/// Parses the text of a shell. What cannot be parsed becomes [`Body::Unreadable`].
pub fn parse(dialect: Dialect, text: &str) -> Script {
    match dialect {
        _ if text.len() > SCRIPT_BYTES_MAX => unreadable(),
        Dialect::PowerShell => powershell::parse(text),
        Dialect::Cmd => cmd::parse(text),
        _ => plain(text).or_else(|| bash(text)).unwrap_or_else(unreadable),
    }
}

/// Parses Python or JavaScript.
pub fn code_tree(dialect: Dialect, text: &str) -> Option<Tree> {
    let indent = |line: &str| -> usize {
        let blanks = line.bytes().take_while(u8::is_ascii_whitespace);
        blanks.map(|byte| if byte == b'\t' { 8 } else { 1 }).sum()
    };
    // A backslash carries the indentation over to the next line.
    let is_too_deep =
        text.replace("\\\n", "").replace("\\\r\n", "").lines().any(|it| indent(it) > INDENT_MAX);
    if text.len() > SCRIPT_BYTES_MAX || is_too_deep {
        return None;
    }
    let language = match dialect {
        Dialect::Python => tree_sitter_python::LANGUAGE,
        _ => tree_sitter_javascript::LANGUAGE,
    };
    let mask = |byte: u8| if byte.is_ascii() && byte != 0 { byte } else { b'_' };
    tree(&language.into(), &text.bytes().map(mask).collect::<Vec<u8>>())
}

/// Lines of simple words need no parser.
fn plain(text: &str) -> Option<Script> {
    let is_plain = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b' ' | b'\n' | b'+'..=b':' | b'_' | b'=' | b'@' | b'*' | b'~')
    };
    if !text.bytes().all(is_plain) {
        return None;
    }
    let mut script = Script::new();
    for line in text.lines() {
        let Some(name) = line.split_ascii_whitespace().next() else { continue };
        if name.contains('=') || lower::is_keyword(name) {
            return None;
        }
        let words = line.split_ascii_whitespace().map(|word| vec![Part::Bare(word.into())]);
        let body = Body::Command { assignments: Vec::new(), words: words.collect() };
        script.push(Statement::new(Joint::Then, body));
    }
    Some(script)
}

fn bash(text: &str) -> Option<Script> {
    if heredoc_state_bytes(text) > HEREDOC_STATE_BYTES_MAX {
        return None;
    }
    // To a shell these bytes are all parts of words, as `%` is.
    let mask = |byte| if matches!(byte, b'\t' | b'\n' | b' '..=b'~') { byte } else { b'%' };
    let masked: Vec<u8> = text.bytes().map(mask).collect();
    Some(lower::program(tree(&tree_sitter_bash::LANGUAGE.into(), &masked)?.root_node(), text))
}

/// `masked` must be ASCII. Scanners ask the C library about characters, and its answers beyond
/// ASCII vary with the locale or are undefined.
fn tree(language: &Language, masked: &[u8]) -> Option<Tree> {
    let mut chunks = 0;
    let mut reports = 0;
    let mut reports_in_error = 0;
    let mut chunk = |start: usize, _| {
        chunks += 1;
        let rest = masked.get(start..).filter(|_| chunks <= CHUNKS_MAX).unwrap_or_default();
        &rest[..rest.len().min(CHUNK_BYTES)]
    };
    let mut progress = |state: &ParseState| {
        reports += 1;
        reports_in_error += usize::from(state.has_error());
        if reports > REPORTS_MAX || reports_in_error > REPORTS_IN_ERROR_MAX {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        // This also keeps it from resuming a parse that was given up.
        parser.set_language(language).ok()?;
        let options = ParseOptions::new().progress_callback(&mut progress);
        parser.parse_with_options(&mut chunk, None, Some(options))
    });
    tree.filter(|_| chunks <= CHUNKS_MAX)
}

/// At least what the scanner would need with every here-document open at once.
fn heredoc_state_bytes(text: &str) -> usize {
    let mut total = 0;
    for (at, _) in text.match_indices("<<") {
        let rest = &text[at + 2..];
        let rest = rest.strip_prefix('-').unwrap_or(rest).trim_start_matches([' ', '\t', '\n']);
        let delimiter = match rest.chars().next() {
            Some('<') => continue,
            Some(quote @ ('\'' | '"')) => rest[1..].split([quote, '\n']).next(),
            _ => rest.split([' ', '\t', '\n']).next(),
        };
        let delimiter = delimiter.unwrap_or_default();
        total += 8 + if delimiter.ends_with('\\') { rest.len() } else { delimiter.len() };
        if total > HEREDOC_STATE_BYTES_MAX {
            break;
        }
    }
    total
}
