//! The geometry of the charts. Templates draw them as SVG.

use deedbook_proto::Word;
use deedbook_query::{
    Level,
    answers::ActivityRow,
    gate::{GateRow, LevelRow, successes_needed},
};
use itertools::Itertools;

use super::{link::Link, text};

pub(super) struct Tick {
    pub at: String,
    pub label: String,
}

pub(super) struct Slice {
    pub y: String,
    pub height: String,
    pub tone: &'static str,
}

pub(super) struct Bar {
    pub x: String,
    pub label: String,
    pub link: Link,
    pub slices: Vec<Slice>,
}

/// Places across are percentages, so that it fills any width.
pub(super) struct Activity {
    pub bars: Vec<Bar>,
    pub bar_width: String,
    pub ticks: Vec<Tick>,
    pub most: u64,
    /// Each status, its tone and its count.
    pub totals: Vec<(&'static str, &'static str, u64)>,
}

const STATUSES: [&str; 4] = ["succeeded", "unknown", "denied", "failed"];

fn counts(row: &ActivityRow) -> [u64; 4] {
    [row.succeeded, row.unknown, row.denied, row.failed]
}

impl Activity {
    pub fn new(rows: &[ActivityRow], actions: &Link) -> Self {
        const FLOOR: f64 = 130.0;
        const TALLEST: f64 = 108.0;
        // One failure among thousands must still be seen.
        const THINNEST: f64 = 3.0;
        let most = rows.iter().map(|row| counts(row).iter().sum::<u64>()).max().unwrap_or(0);
        let pitch = 100.0 / rows.len().max(12) as f64;
        let mut bars = Vec::new();
        let mut ticks = Vec::new();
        for (position, row) in rows.iter().enumerate() {
            let x = position as f64 * pitch;
            let mut y = FLOOR;
            let present = || STATUSES.into_iter().zip(counts(row)).filter(|(_, count)| *count > 0);
            let slice = |(status, count): (&str, u64)| {
                let height = (count as f64 / most as f64 * TALLEST).max(THINNEST);
                y -= height;
                Slice {
                    y: format!("{y:.1}"),
                    height: format!("{height:.1}"),
                    tone: text::tone(status),
                }
            };
            let slices: Vec<_> = present().map(slice).collect();
            let told = present().map(|(status, count)| format!("{count} {status}")).join(", ");
            if !slices.is_empty() {
                bars.push(Bar {
                    x: format!("{:.2}%", x + pitch * 0.1),
                    label: format!("{}: {told}", text::when(&row.start)),
                    link: actions.clone().with("since", row.start).with("until", row.end),
                    slices,
                });
            }
            if position % rows.len().max(12).div_ceil(5) == 0 && x < 90.0 {
                let format = match row.end.as_second() - row.start.as_second() {
                    ..60 => "%b %-d, %H:%M:%S",
                    60..86_400 => "%b %-d, %H:%M",
                    _ => "%Y-%m-%d",
                };
                let label = row.start.strftime(format).to_string();
                ticks.push(Tick { at: format!("{:.2}%", x + pitch * 0.1), label });
            }
        }
        let total = |(position, status): (usize, &'static str)| {
            (status, text::tone(status), rows.iter().map(|row| counts(row)[position]).sum())
        };
        let totals = STATUSES.into_iter().enumerate().map(total).collect();
        Self { bars, bar_width: format!("{:.2}%", pitch * 0.8), ticks, most, totals }
    }
}

const LEFT: f64 = 84.0;
const RIGHT: f64 = 500.0;
const TOP: f64 = 14.0;

fn polyline(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).join(" ")
}

/// Successes run across and failures up. The gate's count is met in the shaded part.
pub(super) struct Evidence {
    pub threshold: String,
    pub enough: String,
    pub path: String,
    pub end: (String, String),
    pub across: Vec<Tick>,
    pub up: Vec<Tick>,
    pub label: String,
}

impl Evidence {
    pub fn new(gate: &GateRow) -> Option<Self> {
        const BOTTOM: f64 = 150.0;
        const STEPS_MAX: u64 = 200;
        let rate = gate.max_failure_rate?;
        let rows = gate.failures + 3;
        let needed = |failures| successes_needed(failures, rate);
        let widest = needed(rows - 1).max(gate.successes) as f64 * 1.12;
        let x = |successes: u64| LEFT + successes as f64 / widest * (RIGHT - LEFT);
        let pitch = (BOTTOM - TOP) / rows as f64;
        let y = |failures: u64| BOTTOM - (failures as f64 + 0.5) * pitch;
        let stride = rows.div_ceil(STEPS_MAX) as usize;
        let stair =
            |it| [(x(needed(it)), y(it) + pitch / 2.0), (x(needed(it)), y(it) - pitch / 2.0)];
        let stairs: Vec<_> = (0..rows).step_by(stride).flat_map(stair).collect();
        let turns = (0..).zip(&gate.successes_before_failures).step_by(stride);
        let turns = turns.flat_map(|(it, before)| [(x(*before), y(it)), (x(*before), y(it + 1))]);
        let end = (x(gate.successes), y(gate.failures));
        let tick =
            |at: f64, count: u64| Tick { at: format!("{at:.1}"), label: text::number(&count) };
        let marked = || (0..rows).step_by(rows.div_ceil(5) as usize);
        Some(Self {
            threshold: polyline(stairs.iter().copied()),
            enough: polyline(stairs.into_iter().chain([(RIGHT, TOP), (RIGHT, BOTTOM)])),
            path: polyline([(x(0), y(0))].into_iter().chain(turns).chain([end])),
            end: (format!("{:.1}", end.0), format!("{:.1}", end.1)),
            across: marked().map(needed).chain([0]).map(|it| tick(x(it), it)).collect(),
            up: marked().map(|it| tick(y(it), it)).collect(),
            label: format!(
                "{} of the {} successes needed beside {} failures",
                gate.successes,
                needed(gate.failures),
                gate.failures
            ),
        })
    }
}

pub(super) struct Change {
    pub x: String,
    pub y: String,
    pub tone: &'static str,
    pub label: String,
    pub link: Link,
}

/// A level over time, with its changes evenly spaced.
pub(super) struct Levels {
    pub path: String,
    pub changes: Vec<Change>,
    pub up: Vec<Tick>,
}

impl Levels {
    pub fn new(changes: &[&LevelRow]) -> Option<Self> {
        let y = |level: Level| TOP + 12.0 + f64::from(Level::Autonomous as u8 - level as u8) * 38.0;
        let x = |position: usize| {
            LEFT + (RIGHT - LEFT) * (position + 1) as f64 / (changes.len() + 1) as f64
        };
        let placed = || changes.iter().enumerate().map(|(position, change)| (x(position), change));
        let turns = placed().flat_map(|(x, change)| [(x, y(change.from)), (x, y(change.to))]);
        let start = (LEFT, y(changes.first()?.from));
        let end = (RIGHT, y(changes.last()?.to));
        let point = |(x, change): (f64, &&LevelRow)| Change {
            x: format!("{x:.1}"),
            y: format!("{:.1}", y(change.to)),
            tone: if change.to > change.from { "good" } else { "bad" },
            label: format!("{}: to {}", text::when(&change.time), change.to.word()),
            link: Link::to("level").with("index", change.index),
        };
        let tick = |(level, word): &(Level, &str)| Tick {
            at: format!("{:.1}", y(*level)),
            label: (*word).to_owned(),
        };
        Some(Self {
            path: polyline([start].into_iter().chain(turns).chain([end])),
            changes: placed().map(point).collect(),
            up: Level::WORDS.iter().map(tick).collect(),
        })
    }
}
