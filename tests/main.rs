//! Every test that goes through the public API or the command, in one binary.

#![allow(clippy::unwrap_used)]

mod access;
mod api;
mod capture;
mod cli;
mod client;
mod conformance;
mod console;
mod crash;
mod docs;
mod erase;
mod export;
mod gate;
mod golden;
mod harm;
mod import;
mod operate;
mod overload;
mod parsers;
mod pinned;
mod questions;
mod record;
mod recording_goes_on;
mod restore;
mod retention;
mod review;
mod simulation;
mod sink;
mod store;
mod support;
mod tamper;
mod vectors;
mod witness;
