//! What a running ledger counts. No label holds recorded content.

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Label = [(&'static str, String); 1];

/// The counters and gauges of one open ledger.
pub struct Metrics {
    /// How many records the ledger holds.
    pub records: Gauge,
    /// 1 while batches are being stored.
    pub ready: Gauge,
    /// How many records were stored since it was opened.
    pub appended: Counter,
    /// How long each commit took to write, sync and sign.
    pub commit_seconds: Histogram,
    /// How many batches were not stored, by cause.
    pub refused: Family<Label, Counter>,
    /// How many connections are open.
    pub connections: Gauge,
    /// How many connections were closed for lack of room.
    pub shed_connections: Counter,
    /// 1 if a scrub or a read met damage.
    pub damaged: Gauge,
    /// How many background verifications have finished.
    pub scrubs: Counter,
    /// The size that each witness last cosigned.
    pub witnessed: Family<Label, Gauge>,
    /// How many rounds brought no cosignature, by witness.
    pub witness_failures: Family<Label, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            records: Gauge::default(),
            ready: Gauge::default(),
            appended: Counter::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_1, 2.0, 16)),
            refused: Family::default(),
            connections: Gauge::default(),
            shed_connections: Counter::default(),
            damaged: Gauge::default(),
            scrubs: Counter::default(),
            witnessed: Family::default(),
            witness_failures: Family::default(),
        }
    }
}

impl Metrics {
    /// Renders all of them in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut all = Registry::with_prefix("deedbook");
        all.register("records", "Records in the ledger", self.records.clone());
        all.register("ready", "1 while batches are being stored", self.ready.clone());
        all.register("appended_records", "Records stored since the start", self.appended.clone());
        all.register("commit_seconds", "Time to write, sync and sign", self.commit_seconds.clone());
        all.register("refused_batches", "Batches not stored, by cause", self.refused.clone());
        all.register("connections", "Open connections", self.connections.clone());
        all.register(
            "shed_connections",
            "Connections closed for lack of room",
            self.shed_connections.clone(),
        );
        all.register("damaged", "1 if a scrub or a read met damage", self.damaged.clone());
        all.register("scrubs", "Finished background verifications", self.scrubs.clone());
        all.register("witnessed_records", "Size last cosigned", self.witnessed.clone());
        all.register(
            "witness_failures",
            "Rounds with no cosignature",
            self.witness_failures.clone(),
        );
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &all);
        text
    }
}
