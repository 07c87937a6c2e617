//! Moving a ledger between folders and clusters, so that at no moment both places can sign.
//!
//! The destination is halted, then the source, both naming the same random ticket. Files are copied
//! and verified, and only then is the destination let go. Any step can be done again.

use std::sync::Arc;

use deedbook_proto::{
    checkpoint::Checkpoint,
    error::{Error, ErrorKind, Result},
};
use deedbook_query::Snapshot;
use deedbook_store::{
    Disk, Halt, History, PEPPER_FILE, WITNESSED, Writer, WriterOptions,
    folder::{Folder, WriterLock},
    latest_checkpoint, secrets,
};

use super::{Cluster, cluster_of, disk::segment_of, node::Node};

/// The first log comes last of all, so that a copy that was cut short never opens.
const FOLDERS: [&str; 5] = ["keys", "aside", WITNESSED, "index", "segments"];

/// What a migration did.
#[non_exhaustive]
pub struct Migrated {
    /// The ledger's last checkpoint, which both places now hold.
    pub checkpoint: Checkpoint,
    /// How many files this attempt copied.
    pub copied_files: usize,
    /// How many files an earlier attempt had copied.
    pub kept_files: usize,
}

fn lock(folder: &Folder) -> Result<WriterLock> {
    folder.try_writer_lock()?.ok_or_else(|| {
        Error::invalid(format!("another process is writing to {}", folder.path().display()))
            .then("stop its server first")
    })
}

fn names(disk: &(dyn Disk + 'static)) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if disk.read(PEPPER_FILE)?.is_some() {
        names.push(PEPPER_FILE.to_owned());
    }
    for folder in FOLDERS {
        let mut files = disk.list(folder)?;
        files.sort_unstable_by(|a, b| b.cmp(a));
        files.retain(|file| !file.ends_with(".tmp"));
        names.extend(files.iter().map(|file| format!("{folder}/{file}")));
    }
    names.sort_by_key(|name| segment_of(name) == Some(0) && name.ends_with(".log"));
    Ok(names)
}

fn keeping<T>(cluster: Option<&Arc<Cluster>>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    match cluster {
        Some(cluster) => cluster.keep(work),
        None => work(),
    }
}

/// Recovers the source, which leaves every record signed, and stops it for good.
fn stop(source: &Folder, ticket: &str) -> Result<()> {
    let moved = Halt::MovedAway { ticket: ticket.to_owned() };
    let stop = |writer: &mut Writer| match writer.obstacle() {
        Some(error) if writer.has_failed() || writer.halted() != Some(&moved) => Err(error),
        _ => writer.halt(moved.clone()),
    };
    match cluster_of(source)? {
        Some(cluster) => {
            let (mut node, mut writer) = Node::join(cluster, &WriterOptions::default())?;
            node.write(&mut writer, stop)?
        }
        None => stop(&mut Writer::open(source.disk(), WriterOptions::default())?),
    }
}

fn ticket(source: &Folder, destination: &Folder, origin: &str) -> Result<String> {
    let disk = destination.disk();
    let has_ledger = destination.has_ledger()?;
    if let Some(Halt::Arriving { ticket }) = Halt::read(&*disk, origin)? {
        return Ok(ticket);
    }
    let mark = cluster_of(destination)?.map(|cluster| cluster.mark()).transpose()?.flatten();
    if has_ledger || mark.is_some() || disk.read(Halt::FILE)?.is_some() {
        let place = destination.path().display();
        return Err(Error::invalid(format!("{place} holds a ledger already"))
            .then("name a new folder, or give the cluster another `name`"));
    }
    if let Some(reason) = Halt::read(&*source.disk(), origin)? {
        return Err(Error::new(ErrorKind::Halted, format!("the ledger cannot be moved: {reason}")));
    }
    let ticket = hex::encode(rand::random::<[u8; 8]>());
    Halt::Arriving { ticket: ticket.clone() }.store(&*disk, origin)?;
    Ok(ticket)
}

fn copy(from: &Folder, to: &Folder, history: &History) -> Result<(usize, usize)> {
    let (source, destination, cluster) = (from.disk(), to.disk(), cluster_of(to)?);
    let (wanted, mut copied) = (names(&*source)?, 0);
    let is_wanted: foldhash::HashSet<&String> = wanted.iter().collect();
    for stale in names(&*destination)?.iter().filter(|name| !is_wanted.contains(name)) {
        destination.remove(stale)?;
    }
    for name in wanted.iter().map(String::as_str).chain(["FORMAT"]) {
        let Some(bytes) = source.read(name)? else { continue };
        if destination.read(name)?.as_ref() == Some(&bytes) {
            continue;
        }
        // Within a turn a file goes to the database, where the tail belongs.
        let is_tail = segment_of(name) == Some(history.tail_start());
        let turn = cluster.filter(|_| is_tail).map(|cluster| cluster.turn()).transpose()?;
        destination.put(name, &bytes)?;
        turn.map(|turn| turn.end()).transpose()?;
        copied += 1;
    }
    Ok((copied, (wanted.len() + 1).saturating_sub(copied)))
}

/// Moves a ledger. Either side may be a cluster's node. The source never signs again.
pub fn migrate(
    from: &Folder,
    to: &Folder,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Result<Migrated> {
    let origin = from.history()?.governance().log_key().name().to_owned();
    to.make_private()?;
    if std::fs::canonicalize(from.path())? == std::fs::canonicalize(to.path())? {
        return Err(Error::invalid("the source and the destination are the same folder"));
    }
    let _locks = (lock(from)?, lock(to)?);
    stop(from, &ticket(from, to, &origin)?)?;
    // As their keeper, so that no node replaces a file meanwhile.
    let (history, (copied_files, kept_files)) = keeping(cluster_of(from)?, || {
        let history = from.history()?;
        keeping(cluster_of(to)?, || copy(from, to, &history)).map(|counts| (history, counts))
    })?;
    let checkpoint = latest_checkpoint(&history)?;
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let checked = deedbook_store::verify(to.disk(), threads, progress)?;
    let is_same_ledger = match (checked.history, checked.fault) {
        (Some(copy), None) => copy.size() == history.size() && copy.contains(checkpoint.claim())?,
        _ => false,
    };
    if !is_same_ledger {
        return Err(Error::damaged("the copy does not verify, so it stays halted"));
    }
    cluster_of(to)?.map(|cluster| cluster.put_first_mark(&history)).transpose()?;
    let destination = to.disk();
    Halt::lift(&*destination)?;
    destination.sync_folder("")?;
    // So that lifting the source's halt cannot make it sign a second history.
    secrets::remove_log_key(&*from.disk(), history.governance().log_key().public_key())?;
    Ok(Migrated { checkpoint: checkpoint.claim().clone(), copied_files, kept_files })
}
