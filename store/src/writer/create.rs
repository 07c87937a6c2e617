//! Creating a ledger: its first keys and record 0.

use deedbook_proto::{
    LedgerId, Limits, StreamId,
    batch::Envelope,
    checkpoint::Checkpoint,
    error::{Error, Result},
    key_file::KeyFile,
    leaf::Standing,
    stream::{Draft, Stream},
    v1::{Batch, Genesis, Role, governance::Body},
};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    disk::Disk,
    history::open::exists,
    log::{
        frame::{CommitHead, FrameBuilder, Seal},
        names::{FORMAT_FILE, FORMAT_LINE, log_name, raw_name},
        tip::Tip,
    },
    pepper::Pepper,
    secrets::{ADMIN_KEY, put_log_key},
};

/// One governance record, signed in a stream of its own.
pub(crate) fn lone_batch(key: &KeyFile, body: Body) -> Result<Batch> {
    let mut stream =
        Stream::new(key.ledger, key.secret.clone(), StreamId(rand::random()), Limits::default());
    let mut draft = Draft::governance(body, "");
    draft.header.set(deedbook_proto::v1::Flag::Last);
    stream.push(draft, rand::random)?;
    Ok(stream.sign().remove(0))
}

/// Creates a ledger, and returns the admin key, which is also stored. A crash leaves a whole ledger
/// or none.
pub fn create(disk: &(dyn Disk + 'static), time: i64) -> Result<KeyFile> {
    if exists(disk)? {
        return Err(Error::invalid("there is a ledger here already"));
    }
    let ledger = LedgerId(rand::random());
    let admin = KeyFile::from_seed(ledger, "admin", rand::random());
    let log = KeyFile::from_seed(ledger, "ledger", rand::random());
    disk.put(ADMIN_KEY, admin.to_text().as_bytes())?;
    put_log_key(disk, &log)?;
    // Now, so that every backup has it, and names events as the later history does.
    Pepper::create(disk)?;

    let origin = format!("deedbook/{ledger}");
    let genesis = Genesis {
        ledger: ledger.to_bytes(),
        origin: origin.clone(),
        log_key: log.enrolment(Role::Ledger).public_key,
        admin: Some(admin.enrolment(Role::Admin)),
    };
    let batch = lone_batch(&admin, Body::Genesis(genesis))?;
    let envelope = Envelope::of(&batch)?;
    let record = &batch.records[0];
    let mut tip = Tip::empty();
    let head = CommitHead {
        first: 0,
        time,
        previous: tip.chain,
        content: 0..0,
        content_checksum: xxh3_64(&[]),
    };
    let header = deedbook_proto::hash::header(&record.header);
    tip.push(time, Standing::Current, header, envelope.hash(), &mut Vec::new());
    let checkpoint = Checkpoint { origin, size: 1, root: tip.frontier.root() };
    let seal =
        Seal { size: 1, root: checkpoint.root, signature: checkpoint.signature(&log.secret) };

    let mut commit = Vec::new();
    let mut sealing = Vec::new();
    let mut frame = FrameBuilder::commit(&mut commit, 0, &head);
    frame.batch(Standing::Current, &envelope);
    frame.record(0, record);
    let commit = frame.finish();
    let sealing = FrameBuilder::checkpoint(&mut sealing, commit.len() as u64, &seal).finish();
    disk.put(&raw_name(0), &[])?;
    disk.put(&log_name(0), &[commit, sealing].concat())?;
    disk.put(FORMAT_FILE, FORMAT_LINE.as_bytes())?;
    Ok(admin)
}
