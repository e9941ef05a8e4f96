//! The metadata store: a directory with the Raft state in one file, `log`.
//!
//! A snapshot replaces that file whole, so no crash can leave a snapshot and a log that disagree. An empty second
//! file, `founded`, is made once the first log is durable, so that a lost log never looks like a new node.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ringmill_cluster::log_file::{self, BLOCK_BYTES, Damage, Fault, Layout, Tail};
use ringmill_cluster::{QuorumError, StoppedVoter, Write};
use ringmill_rt::{BytePosition, Disk, File, Lane, OpenMode, Rt};

use super::{ControllerError, reserve};

pub(super) const LOG: &str = "log";
/// A copy of the log that was last replaced while the node was stopped. Nothing reads it.
const REPLACED_LOG: &str = "log.replaced";
const FOUNDED: &str = "founded";
/// A checkpoint is due once the appends outweigh both this and the last checkpoint. So replay stays short, and
/// checkpoints cost no more than the appends did.
pub(super) const MIN_APPENDED_BYTES: usize = 512 * 1024;

/// What a store held when it was opened. All of it is durable.
pub(super) struct Contents {
    pub(super) checkpoint: Bytes,
    pub(super) appends: Vec<Bytes>,
}

struct OpenLog {
    file: File,
    checkpoint_end: usize,
    tail: Tail,
    /// The length that the newer mark gives.
    marked: usize,
    next_mark: usize,
}

/// A node's store, which has no log until the node has a seat. After any error it must be dropped, since a failed sync
/// cannot be retried.
pub(super) struct Store {
    rt: Rt,
    dir: PathBuf,
    log: Option<OpenLog>,
}

impl Store {
    pub(super) fn new(rt: &Rt, dir: PathBuf) -> Self {
        Self { rt: rt.clone(), dir, log: None }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.dir.join(LOG)
    }

    /// Opens the log, if there has ever been one.
    pub(super) async fn recover(&mut self, must_exist: bool) -> Result<Option<Contents>, ControllerError> {
        let dir = self.dir.clone();
        let recovered = self.rt.blocking(Lane::Files, move |disk| recover(disk, &dir, must_exist)).await?;
        let Some(Recovered { file, bytes, layout }) = recovered else { return Ok(None) };
        let Layout { checkpoint, appends, tail, next_mark, .. } = layout;
        self.log = Some(OpenLog { file, checkpoint_end: checkpoint.end, tail, marked: tail.length, next_mark });
        let appends = appends.into_iter().map(|payload| bytes.slice(payload)).collect();
        Ok(Some(Contents { checkpoint: bytes.slice(checkpoint), appends }))
    }

    /// Makes `write` durable. An append takes one sync.
    pub(super) async fn write(&mut self, write: Write) -> Result<(), ControllerError> {
        let path = self.path();
        match (write, &mut self.log) {
            (Write::Checkpoint(checkpoint), _) => self.replace(checkpoint).await,
            (Write::Append(payload), Some(log)) => {
                let (frame, tail) = log.tail.frame(&payload);
                let append = async || {
                    put(&self.rt, &log.file, log.tail.length, frame.clone()).await.map_err(failed("write", &path))
                };
                let mut appended = append().await;
                if reserve::is_needed(&appended) {
                    let dir = self.dir.clone();
                    self.rt.blocking(Lane::Files, move |disk| reserve::give_up(disk, &dir)).await;
                    appended = append().await;
                }
                appended?;
                log.tail = tail;
                self.rt.sync(&log.file).await.map_err(failed("sync", &path))
            }
            (Write::Append(_), None) => unreachable!("a log begins with a checkpoint"),
        }
    }

    /// Records how much is synced, for the next sync to cover.
    pub(super) async fn mark(&mut self) -> Result<(), ControllerError> {
        let path = self.path();
        let Some(log) = self.log.as_mut().filter(|log| log.marked < log.tail.length) else { return Ok(()) };
        let (position, mark) = (log.next_mark * BLOCK_BYTES, log_file::mark(log.tail.length));
        (log.marked, log.next_mark) = (log.tail.length, 1 - log.next_mark);
        put(&self.rt, &log.file, position, mark).await.map_err(failed("write", &path))
    }

    pub(super) fn wants_checkpoint(&self) -> bool {
        let is_long = |log: &OpenLog| log.tail.length - log.checkpoint_end > log.checkpoint_end.max(MIN_APPENDED_BYTES);
        self.log.as_ref().is_some_and(is_long)
    }

    async fn replace(&mut self, checkpoint: Vec<u8>) -> Result<(), ControllerError> {
        let (dir, old) = (self.dir.clone(), self.log.take());
        let job = move |disk: &Disk| {
            let (bytes, tail) = log_file::new_file(&checkpoint);
            if old.is_some() {
                write_log(disk, &dir, &bytes)?;
            } else {
                disk.create_dir(&dir).map_err(failed("create", &dir))?;
                write_log(disk, &dir, &bytes)?;
                witness(disk, &dir)?;
            }
            reserve::take(disk, &dir, bytes.len())?;
            Ok(OpenLog {
                file: open_log(disk, &dir)?,
                checkpoint_end: tail.length,
                tail,
                marked: tail.length,
                next_mark: 0,
            })
        };
        self.log = Some(self.rt.blocking(Lane::Files, job).await?);
        Ok(())
    }

    /// Syncs the last mark, which no later append will.
    pub(super) async fn close(self) -> Result<(), ControllerError> {
        let Some(log) = &self.log else { return Ok(()) };
        self.rt.sync(&log.file).await.map_err(failed("sync", &self.path()))
    }

    /// Blames the log for what the quorum found in it.
    pub(super) fn unusable(&self, cause: QuorumError) -> ControllerError {
        ControllerError::Unusable { path: self.path(), cause }
    }
}

/// Even a write to the page cache can stall, and this thread sends the heartbeats.
async fn put(rt: &Rt, file: &File, position: usize, bytes: Vec<u8>) -> io::Result<()> {
    rt.append_by_ring(file, BytePosition(position as u64), &mut [bytes.into()]).await
}

struct Recovered {
    file: File,
    bytes: Bytes,
    layout: Layout,
}

fn recover(disk: &Disk, dir: &Path, must_exist: bool) -> Result<Option<Recovered>, ControllerError> {
    let path = dir.join(LOG);
    let read = |path: &Path| disk.read_file(path).map_err(failed("read", path));
    let witnessed = read(&dir.join(FOUNDED))?.is_some();
    let mut bytes = match read(&path)? {
        Some(bytes) => bytes,
        None if witnessed || must_exist => return Err(ControllerError::Damaged { path, damage: Damage::Missing }),
        None => return Ok(None),
    };
    let layout = parse(&path, &bytes)?;

    if bytes.len() > layout.synced {
        // Whole frames beyond the mark may have been acknowledged, so they stay. But after a failed sync they may be
        // in the page cache alone, and only writing them again makes sure of them.
        if bytes.len() > layout.tail.length {
            let torn = bytes.len() - layout.tail.length;
            tracing::warn!("cutting {torn} bytes that were never synced from the end of {}", path.display());
        }
        bytes.truncate(layout.tail.length);
        log_file::seal(&mut bytes);
        write_log(disk, dir, &bytes)?;
    } else {
        // A process that was killed may have renamed this log into place without syncing the name.
        sync_dir(disk, dir)?;
    }
    if !witnessed {
        witness(disk, dir)?;
    }
    reserve::take(disk, dir, bytes.len())?;
    Ok(Some(Recovered { file: open_log(disk, dir)?, bytes: bytes.into(), layout }))
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Layout, ControllerError> {
    log_file::parse(bytes).map_err(|fault| match fault {
        Fault::Damaged(damage) => ControllerError::Damaged { path: path.to_owned(), damage },
        Fault::Unknown(cause) => ControllerError::Unusable { path: path.to_owned(), cause: cause.into() },
    })
}

/// Reads the store in `dir`, if it has a log, and changes nothing. Its node must be stopped.
pub fn read_store(disk: &Disk, dir: &Path) -> Result<Option<StoppedVoter>, ControllerError> {
    let path = dir.join(LOG);
    let Some(bytes) = disk.read_file(&path).map_err(failed("read", &path))? else { return Ok(None) };
    let Layout { checkpoint, appends, .. } = parse(&path, &bytes)?;
    let appends: Vec<_> = appends.into_iter().map(|payload| &bytes[payload]).collect();
    StoppedVoter::read(&bytes[checkpoint], &appends)
        .map(Some)
        .map_err(|cause| ControllerError::Unusable { path, cause })
}

/// Durably makes `checkpoint` all that the store in `dir` holds. A crash leaves that or what it held. Its node must be
/// stopped.
pub fn replace_store(disk: &Disk, dir: &Path, checkpoint: &[u8]) -> Result<(), ControllerError> {
    let (path, copy) = (dir.join(LOG), dir.join(REPLACED_LOG));
    disk.create_dir(dir).map_err(failed("create", dir))?;
    if let Some(old) = disk.read_file(&path).map_err(failed("read", &path))? {
        disk.replace_file(&copy, &old).map_err(failed("write", &copy))?;
        sync_dir(disk, dir)?;
    }
    write_log(disk, dir, &log_file::new_file(checkpoint).0)?;
    witness(disk, dir)
}

fn witness(disk: &Disk, dir: &Path) -> Result<(), ControllerError> {
    let path = dir.join(FOUNDED);
    disk.open(&path, OpenMode::Create).map_err(failed("create", &path))?;
    sync_dir(disk, dir)
}

fn write_log(disk: &Disk, dir: &Path, bytes: &[u8]) -> Result<(), ControllerError> {
    let path = dir.join(LOG);
    reserve::draw_on(disk, dir, || disk.replace_file(&path, bytes).map_err(failed("write", &path)))?;
    sync_dir(disk, dir)
}

fn open_log(disk: &Disk, dir: &Path) -> Result<File, ControllerError> {
    let path = dir.join(LOG);
    disk.open(&path, OpenMode::Write).map_err(failed("open", &path))
}

fn sync_dir(disk: &Disk, dir: &Path) -> Result<(), ControllerError> {
    disk.sync_dir(dir).map_err(failed("sync", dir))
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> ControllerError {
    move |cause| ControllerError::Io { action, path: path.to_owned(), cause }
}
