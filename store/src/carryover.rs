//! The file that holds all that new records need of the sealed segments.
//!
//! Each segment's log and index hold the same. This stands in if damage takes both.

use std::io;

use bytes::Bytes;
use deedbook_proto::{leaf::Standing, v1::Header};
use deedbook_query::Record;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    disk::Disk,
    log::{frame::Seal, names::CARRYOVER_FILE, tip::Tip},
};

/// The end of the sealed segments, their governance records, and the runs that they import.
#[derive(Message)]
pub(crate) struct Carryover {
    /// How many records those segments hold.
    #[prost(uint64, tag = "1")]
    pub end: u64,
    #[prost(bytes = "vec", tag = "2")]
    chain: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    frontier: Vec<u8>,
    /// Of the checkpoint at `end`. Empty if damage had taken it.
    #[prost(bytes = "vec", tag = "4")]
    signature: Vec<u8>,
    #[prost(message, repeated, tag = "5")]
    governance: Vec<GovernanceCopy>,
    /// The term of each imported run that starts in those segments.
    #[prost(fixed64, repeated, tag = "6")]
    pub imported_runs: Vec<u64>,
    /// When it was made. None of those records was stored later.
    #[prost(sint64, tag = "7")]
    pub time: i64,
}

#[derive(Message)]
struct GovernanceCopy {
    #[prost(uint64, tag = "1")]
    index: u64,
    #[prost(sint64, tag = "2")]
    ledger_time: i64,
    #[prost(uint32, tag = "3")]
    standing: u32,
    #[prost(bytes = "bytes", tag = "4")]
    header: Bytes,
}

impl GovernanceCopy {
    fn to_record(&self) -> Option<Record> {
        Some(Record {
            index: self.index,
            ledger_time: self.ledger_time,
            standing: Standing::from_byte(self.standing.try_into().ok()?)?,
            encoded: self.header.clone(),
            header: Header::decode(self.header.clone()).ok()?,
        })
    }
}

impl Carryover {
    /// Reads the file, unless it is missing or damaged.
    pub fn read(disk: &(dyn Disk + 'static)) -> Option<Self> {
        let file = disk.read(CARRYOVER_FILE).ok()??;
        let (body, checksum) = file.split_last_chunk()?;
        if xxh3_64(body) != u64::from_be_bytes(*checksum) {
            return None;
        }
        Self::decode(body).ok()
    }

    pub fn store(&self, disk: &(dyn Disk + 'static)) -> io::Result<()> {
        let mut file = self.encode_to_vec();
        file.extend(xxh3_64(&file).to_be_bytes());
        disk.put(CARRYOVER_FILE, &file)
    }

    /// Moves its end to `tip`. `governance` are the governance records up to there.
    pub fn extend(&mut self, governance: Vec<Record>, tip: &Tip, seal: Option<Seal>) {
        self.governance.extend(governance.into_iter().map(|record| GovernanceCopy {
            index: record.index,
            ledger_time: record.ledger_time,
            standing: record.standing as u32,
            header: record.encoded,
        }));
        self.end = tip.size();
        self.chain = tip.chain.to_vec();
        self.frontier = tip.frontier.roots().concat();
        self.signature = seal.map(|seal| seal.signature.to_vec()).unwrap_or_default();
    }

    pub fn tip(&self) -> Option<Tip> {
        Tip::from_parts(self.end, &self.frontier, &self.chain)
    }

    pub fn seal(&self) -> Option<Seal> {
        self.tip()?.seal(&self.signature)
    }

    pub fn governance(&self) -> impl Iterator<Item = Record> {
        self.governance.iter().filter_map(GovernanceCopy::to_record)
    }
}
