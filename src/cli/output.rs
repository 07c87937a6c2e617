//! All that reaches the terminal goes through here, where recorded text is made inert.

use std::{
    io::{self, IsTerminal, Write},
    sync::OnceLock,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{Error, Result, json::write_line};

pub(super) use deedbook_query::text::inert;

const DEFAULT_WIDTH: usize = 120;

/// Makes a text inert, and cuts it to at most `width` columns.
pub(super) fn clipped(text: &str, width: usize) -> String {
    // Characters of no width must not make a clipped text long.
    let start = &text[..text.floor_char_boundary(width.saturating_mul(8))];
    let shown = inert(start);
    if start.len() == text.len() && shown.width() <= width {
        return shown.into_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    shown.chars().take_while(fits).chain(['…']).collect()
}

/// As [`clipped`], but a path that ends the text loses its start, and keeps its file's name.
pub(super) fn clipped_keeping_name(text: &str, width: usize) -> String {
    let (start, path) = text.split_once(" /").unwrap_or_default();
    let mut tails = path.match_indices('/').map(|(at, _)| &path[at..]);
    let fitting = tails.find(|tail| start.len() + tail.len() + 2 <= width);
    match fitting.filter(|_| text.len() > width && !path.contains(char::is_whitespace)) {
        Some(tail) => clipped(&format!("{start} …{tail}"), width),
        None => clipped(text, width),
    }
}

/// Makes a text inert, and splits it into pieces that fit the terminal of standard error after `indent` columns.
pub(super) fn folded(text: &str, indent: usize) -> Vec<String> {
    let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
    let room = usize::from(columns).checked_sub(indent + 1).unwrap_or(usize::MAX);
    let mut pieces = Vec::new();
    let mut piece = String::new();
    let mut used = 0;
    for c in inert(text).chars() {
        let width = c.width().unwrap_or(0);
        if used + width > room {
            pieces.push(std::mem::take(&mut piece));
            used = 0;
        }
        piece.push(c);
        used += width;
    }
    pieces.push(piece);
    pieces
}

/// How many columns standard output has.
pub(super) fn width() -> usize {
    let terminal =
        rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| usize::from(size.ws_col));
    terminal.filter(|columns| *columns >= 60).unwrap_or(DEFAULT_WIDTH)
}

/// Writes to standard output, and says whether anyone is still reading. A reader that has had
/// enough, such as `head`, is no failure.
fn write(text: impl AsRef<[u8]>) -> Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true).map_err(|error| Error::from(error).at("standard output")),
    }
}

/// Prints each text as one line.
pub(super) fn lines<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Result<()> {
    lines_while_read(lines).map(drop)
}

/// Prints a text of several lines, which keeps its tabs.
pub(super) fn document(text: &str) -> Result<()> {
    let line = |line: &str| line.split('\t').map(inert).collect::<Vec<_>>().join("\t") + "\n";
    write(text.lines().map(line).collect::<String>()).map(drop)
}

/// Prints a patch, and returns what it printed. That keeps its tabs, form feeds and byte order
/// marks, and the carriage returns that end its lines.
pub(super) fn patch(text: &str) -> Result<String> {
    const KEPT: [char; 3] = ['\t', '\u{c}', '\u{feff}'];
    let mut printed = String::new();
    for line in text.split_inclusive('\n') {
        let content = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
        for piece in content.split_inclusive(KEPT) {
            let plain = piece.strip_suffix(KEPT).unwrap_or(piece);
            printed.push_str(&inert(plain));
            printed.push_str(&piece[plain.len()..]);
        }
        printed.push_str(&line[content.len()..]);
    }
    write(printed.clone())?;
    Ok(printed)
}

/// As [`lines`], and says whether anyone is still reading.
pub(super) fn lines_while_read<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Result<bool> {
    write(lines.into_iter().map(|line| format!("{}\n", inert(line.as_ref()))).collect::<String>())
}

pub(super) fn line(line: impl AsRef<str>) -> Result<()> {
    lines([line])
}

/// Prints JSON Lines, and says whether anyone is still reading. Unsafe characters are escaped,
/// which parsers undo.
pub(super) fn json<T: Serialize>(rows: &[T]) -> Result<bool> {
    let mut lines = Vec::new();
    for row in rows {
        write_line(&mut lines, row)?;
    }
    write(lines)
}

/// Prints a line on standard error.
pub(super) fn note(text: &str) {
    // With standard error closed there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", inert(text));
}

pub(super) fn warning(text: &str) {
    note(&format!("warning: {text}"));
}

/// Prints each text on standard error, after a label.
pub(super) fn notes(label: &str, texts: &[String]) {
    for text in texts {
        note(&format!("{label}: {text}"));
    }
}

/// Prints an error, and what can be done about it.
pub(super) fn report(error: &Error) {
    note(&format!("error: {error}"));
    if let Some(next_step) = super::hints::next_step(error) {
        note(&format!("next: {next_step}"));
    }
}

/// Starts a bar that only a terminal shows. `amounts` is a template such as `{pos}/{len}`.
pub(super) fn progress_bar(amounts: &str) -> ProgressBar {
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr_with_hz(10));
    if let Ok(style) = ProgressStyle::with_template(&format!("{{bar:40}} {amounts}, {{eta}} left"))
    {
        bar.set_style(style);
    }
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

/// Runs `work` under a bar that counts records, from when it first tells of progress.
pub(super) fn with_progress<T>(work: impl FnOnce(&(dyn Fn(u64, u64) + Sync)) -> T) -> T {
    let bar = OnceLock::new();
    let outcome = work(&|done, all| {
        let bar = bar.get_or_init(|| progress_bar("{human_pos} of {human_len} records"));
        bar.set_length(all);
        bar.set_position(done);
    });
    if let Some(bar) = bar.get() {
        bar.finish_and_clear();
    }
    outcome
}

/// Asks a question on the terminal, unless it is confirmed already, and fails unless the answer is yes.
///
/// Standard error must be a terminal too: whoever answers must see what was noted before.
pub(super) fn confirm(question: &str, is_confirmed: bool) -> Result<()> {
    if is_confirmed {
        return Ok(());
    }
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err(
            Error::invalid(format!("there is no terminal to ask on: {question}")).then("add --yes")
        );
    }
    write!(io::stderr(), "{} [y/N] ", inert(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        note("");
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::invalid("not confirmed, so nothing was done")),
    }
}
