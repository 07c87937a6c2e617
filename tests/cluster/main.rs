//! Nodes on a real PostgreSQL and a real object store. Run it through `.ci/cluster`.

#![allow(clippy::unwrap_used)]

mod conformance;
mod engines;
mod erase;
mod failover;
mod faults;
mod keeper;
mod load;
mod migrate;
mod nodes;
mod settings;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
