//! The rows of the benchmark, printed as they are measured.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::Outcome;

/// The ratio that must be reached, and the one aimed for.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64, f64),
    AtMost(f64, f64),
}

pub struct Report {
    pub json: bool,
}

impl Report {
    /// The ratio is `ours` over `against`.
    pub fn compare(&self, row: &str, unit: &str, ours: f64, against: f64, target: Target) {
        let ratio = ours / against;
        let (sign, must, aim, met, aim_met) = match target {
            Target::AtLeast(must, aim) => (">=", must, aim, ratio >= must, ratio >= aim),
            Target::AtMost(must, aim) => ("<=", must, aim, ratio <= must, ratio <= aim),
        };
        if self.json {
            let row = json!({"row": row, "ratio": ratio, "met": met, "aim_met": aim_met, "ours": ours, "against": against,
                "unit": unit, "must": format!("{sign}{must}"), "aim": format!("{sign}{aim}")});
            return println!("{row}");
        }
        let verdict = if aim_met {
            "met, and the aim"
        } else if met {
            "met"
        } else {
            "NOT MET"
        };
        println!(
            "{row:32} {ours:>10.0} / {against:>9.0} {unit:10} = {ratio:6.2}  ({sign} {must}, aim {aim:.2}) {verdict}"
        );
    }

    /// A figure with no target. Beside JSON it goes to standard error, so every row has a ratio.
    pub fn figure(&self, name: &str, value: f64, unit: &str) {
        let line = format!(
            "{name:32} {value:>10.precision$} {unit}",
            precision = if value < 100.0 { 2 } else { 0 }
        );
        if self.json { eprintln!("{line}") } else { println!("{line}") }
    }
}

#[derive(Default)]
pub struct Timings(Vec<Duration>);

impl Timings {
    pub fn time<T>(&mut self, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let started = Instant::now();
        let value = work()?;
        self.0.push(started.elapsed());
        Ok(value)
    }

    /// In microseconds.
    pub fn percentile(&mut self, percent: usize) -> f64 {
        self.0.sort_unstable();
        self.0[self.0.len() * percent / 100].as_secs_f64() * 1e6
    }
}
