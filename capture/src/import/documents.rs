//! The JSON values in a text: one a line, or each spread over many lines.

use std::collections::VecDeque;

use deedbook_proto::error::{Error, Result};
use deedbook_sdk::input::{self, Line, Lines};

use super::{
    item::{ITEM_BYTES_MAX, Item},
    joined::{self, Joined},
};

/// How much of a text has been read.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub lines: u64,
    pub bytes: u64,
}

pub(super) struct Documents {
    lines: Lines,
    /// Lines that were read to learn the layout.
    ahead: VecDeque<Line>,
    /// A line of several values that is being read, and its place.
    joined: Option<(String, Joined)>,
    /// Whether values are spread over lines, once that is known.
    pub is_spread: Option<bool>,
    /// What an earlier reading took.
    skipped: Position,
    /// The end of the last value that was whole.
    pub taken: Position,
}

fn depth_after(json: &str, before: usize) -> usize {
    input::depths(json, before).last().map_or(before, |(_, depth)| depth)
}

fn is_open(line: &Line) -> bool {
    let is_open = |text: &str| text.starts_with(['{', '[']) && depth_after(text, 0) > 0;
    line.text.as_ref().is_ok_and(|text| is_open(text.trim_start()))
}

impl Documents {
    pub fn new(bytes: Box<dyn std::io::Read>, skipped: Position) -> Self {
        let lines = Lines::of(bytes, ITEM_BYTES_MAX);
        let ahead = VecDeque::new();
        Self {
            lines,
            ahead,
            joined: None,
            is_spread: (skipped.bytes > 0).then_some(false),
            skipped,
            taken: skipped,
        }
    }

    fn line(&mut self) -> Result<Option<Line>> {
        self.ahead
            .pop_front()
            .map(Ok)
            .or_else(|| self.lines.next())
            .transpose()
            .map_err(Error::invalid_from)
    }

    /// Says whether values are spread over lines. A first line that stays open starts a document,
    /// unless a whole object follows: then it is torn.
    fn learn_layout(&mut self) -> Result<bool> {
        let Some(first) = self.line()? else { return Ok(false) };
        let second = if is_open(&first) { self.line()? } else { None };
        fn text(line: &Line) -> &str {
            line.text.as_deref().unwrap_or_default()
        }
        let is_spread = second.as_ref().is_some_and(|second| {
            let second = text(second);
            text(&first).trim_start().starts_with('[')
                || !second.starts_with('{')
                || !joined::ends_whole(second)
        });
        self.ahead.extend([first].into_iter().chain(second));
        Ok(is_spread)
    }

    /// The lines from `first` to the one that closes it. After an error, nothing that follows is sound.
    fn document(&mut self, first: Line) -> Result<String> {
        let mut document = String::new();
        let mut depth = 0;
        let mut next = Some(first);
        while let Some(line) = next {
            let at = |error: Error| Error::invalid_from(error).at(format!("line {}", line.number));
            let text = line.text.map_err(at)?;
            depth = depth_after(&text, depth);
            document.push_str(&text);
            if document.len() as u64 > ITEM_BYTES_MAX {
                return Err(at(input::too_large("document", ITEM_BYTES_MAX)));
            }
            next = if depth > 0 { self.line()? } else { None };
        }
        Ok(document)
    }

    pub fn next_item(&mut self) -> Result<Option<Item>> {
        if let Some(item) = self.next_joined() {
            return Ok(Some(item));
        }
        let is_spread = match self.is_spread {
            Some(known) => known,
            None => self.learn_layout()?,
        };
        self.is_spread = Some(is_spread);
        let Some(line) = self.line()? else { return Ok(None) };
        let number = self.skipped.lines + line.number;
        let place = format!("line {number}");
        if is_spread {
            let document = self.document(line)?;
            return Ok(Some(Item::parse(place, &document)));
        }
        let may_be_json =
            line.text.as_ref().map_or(number > 1, |text| text.trim_start().starts_with(['{', '[']));
        let mut item = match &line.text {
            Ok(text) => Item::parse(place.clone(), text),
            Err(error) => Item::new(place.clone(), Err(error.clone()), line.bytes),
        };
        if let (Err(_), Ok(text)) = (&item.value, &line.text)
            && (line.is_ended || joined::ends_whole(text))
        {
            self.joined = Joined::of(text).map(|joined| (place, joined));
        }
        item.is_half_written =
            item.value.is_err() && self.joined.is_none() && !line.is_ended && may_be_json;
        if !item.is_half_written {
            self.taken = Position {
                lines: number - u64::from(!line.is_ended),
                bytes: self.skipped.bytes + line.end,
            };
        }
        Ok(self.next_joined().or(Some(item)))
    }

    fn next_joined(&mut self) -> Option<Item> {
        let (place, joined) = self.joined.as_mut()?;
        let item = joined.next_piece().map(|piece| Item::parse(place.clone(), piece));
        if item.is_none() {
            self.joined = None;
        }
        item
    }
}
