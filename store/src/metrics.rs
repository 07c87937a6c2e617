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

pub struct Metrics {
    pub records: Gauge,
    pub ready: Gauge,
    pub appended: Counter,
    pub commit_seconds: Histogram,
    pub refused: Family<Label, Counter>,
    pub connections: Gauge,
    pub damaged: Gauge,
    pub scrubs: Counter,
    pub witnessed: Family<Label, Gauge>,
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
            damaged: Gauge::default(),
            scrubs: Counter::default(),
            witnessed: Family::default(),
            witness_failures: Family::default(),
        }
    }
}

impl Metrics {
    /// In the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut all = Registry::with_prefix("deedbook");
        all.register("records", "Records in the ledger", self.records.clone());
        all.register("ready", "1 while batches are being stored", self.ready.clone());
        all.register("appended_records", "Records stored since the start", self.appended.clone());
        all.register("commit_seconds", "Time to write, sync and sign", self.commit_seconds.clone());
        all.register("refused_batches", "Batches not stored, by cause", self.refused.clone());
        all.register("connections", "Open connections", self.connections.clone());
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
