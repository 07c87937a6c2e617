//! Erasure, holds and retention.

mod commands;
mod files;
mod findings;
mod masks;
mod remnants;
mod rules;

use std::sync::atomic::Ordering::SeqCst;

use deedbook::{
    Result,
    proto::v1::Batch,
    query::{
        Reader, Scope,
        erasure::{ErasurePlan, Selector},
    },
};

use crate::support::{
    faulty_disk::FaultyDisk,
    home::Home,
    world::{World, append, signed, stream},
};

const SECRET: &str = "quokka-7731-marmalade";

fn run(run: &str) -> Selector {
    Selector::Run { agent: None, run: run.into() }
}

fn plan(world: &World, selector: &Selector) -> ErasurePlan {
    let (snapshot, now) = (world.writer.history(), world.clock.load(SeqCst));
    ErasurePlan::make(Reader { snapshot, scope: &Scope::All, now }, selector).unwrap()
}

fn batch(world: &World, plan: &ErasurePlan, reason: &str) -> Batch {
    signed(&mut stream(&world.admin), deedbook::ops::erasure::drafts(plan, reason).unwrap())
}

fn erase(world: &mut World, selector: &Selector, reason: &str) -> Result<ErasurePlan> {
    let plan = plan(world, selector);
    if !plan.is_empty() {
        let batch = batch(world, &plan, reason);
        append(&mut world.writer, &batch)?;
    }
    world.writer.finish_erasures().map(|()| plan)
}

/// A packed file's content, read by docs/storage.md alone.
fn unpack(file: &[u8]) -> Vec<u8> {
    let number = |at: usize| u32::from_be_bytes(file[at..at + 4].try_into().unwrap()) as usize;
    let footer = file.len() - 16;
    let ends = footer - number(footer + 4).div_ceil(4096) * 4;
    let dictionary = &file[ends - number(footer)..ends];
    let mut zstd = zstd::bulk::Decompressor::with_dictionary(dictionary).unwrap();
    let (mut content, mut start) = (Vec::new(), 0);
    for end in (ends..footer).step_by(4).map(number) {
        content.extend(zstd.decompress(&file[start..end], 4096).unwrap());
        start = end;
    }
    content
}

/// The files that hold `text` as they are, dictionary included, or once decompressed.
fn holding(files: impl Iterator<Item = (String, Vec<u8>)>, text: &[u8]) -> Vec<String> {
    let has = |bytes: &[u8]| memchr::memmem::find(bytes, text).is_some();
    let holds = |(name, bytes): &(String, Vec<u8>)| {
        has(bytes) || (name.ends_with(".packed") && has(&unpack(bytes)))
    };
    files.filter(holds).map(|(name, _)| name).collect()
}

fn on_disk(disk: &FaultyDisk, text: impl AsRef<[u8]>) -> Vec<String> {
    holding(disk.names("").into_iter().map(|name| (name.clone(), disk.bytes(&name))), text.as_ref())
}

/// All of the home folder: the ledger, its spool, and the server's log.
fn in_home(home: &Home, text: &str) -> Vec<String> {
    let entries = walkdir::WalkDir::new(home.path("")).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).filter_map(|entry| {
        Some((entry.path().display().to_string(), std::fs::read(entry.path()).ok()?))
    });
    holding(files, text.as_bytes())
}

const NOWHERE: [&str; 0] = [];
