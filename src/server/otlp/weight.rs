//! Refuses an export of so many spans and values that it would keep other senders waiting. A unit of
//! weight is about the work of one value.

use deedbook_sdk::input;
use prost::encoding::decode_varint;

use crate::{Error, ErrorKind, Result};

/// Real exports spend more bytes than this on each unit.
const BYTES_PER_UNIT: usize = 8;
const UNITS_MIN: usize = 1 << 16;
/// Down to spans and log records, messages are large structures.
const LARGE_DEPTH: usize = 2;
const LARGE_UNITS: usize = 4;
/// The decoder goes no deeper.
const DEPTH_MAX: usize = 100;

pub(super) fn check(export: &[u8], is_json: bool, bytes_max: usize) -> Result<()> {
    let units = if is_json { of_json(export) } else { of_message(export, 0) };
    if units <= UNITS_MIN.max(bytes_max / BYTES_PER_UNIT) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::TooLarge, "the export is past the limit of spans and values")
        .then("send smaller batches, or raise `otlp_bytes`"))
}

fn of_json(export: &[u8]) -> usize {
    let units = |(_, byte)| match byte {
        b'{' | b'[' => 2,
        byte => usize::from(byte == b','),
    };
    str::from_utf8(export).map_or(0, |json| input::outside_strings(json).map(units).sum())
}

/// With no schema, a text is read as a message too. It soon stops parsing, and adds little.
fn of_message(mut rest: &[u8], depth: usize) -> usize {
    let mut units = 0;
    while let Some(field) = next_delimited(&mut rest).filter(|_| depth <= DEPTH_MAX) {
        units += if depth <= LARGE_DEPTH { LARGE_UNITS } else { 1 } + of_message(field, depth + 1);
    }
    units
}

/// `None` at the end, or where the decoder would stop too.
fn next_delimited<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    while !rest.is_empty() {
        match decode_varint(rest).ok()? & 7 {
            0 => _ = decode_varint(rest).ok()?,
            1 => _ = rest.split_off(..8)?,
            2 => {
                let length = decode_varint(rest).ok()?.try_into().ok()?;
                return rest.split_off(..length);
            }
            // The edges of a group.
            3 | 4 => {}
            5 => _ = rest.split_off(..4)?,
            _ => break,
        }
    }
    None
}
