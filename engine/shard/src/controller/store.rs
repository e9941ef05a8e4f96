//! The metadata store: a directory with the Raft state in one file, `log`.
//!
//! A snapshot replaces that file whole, so no crash can leave a snapshot and a log that disagree. An empty second
//! file, `founded`, is made once the first log is durable, so that a lost log never looks like a new node.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ringmill_cluster::QuorumError;
use ringmill_cluster::log_file::{self, BLOCK_BYTES, Damage, Fault, Layout, Tail};
use ringmill_rt::{BytePosition, Disk, File, Lane, OpenMode, Rt};

use super::ControllerError;

pub(super) const LOG: &str = "log";
const FOUNDED: &str = "founded";
/// A checkpoint is due once the appends outweigh both this and the last checkpoint. So replay stays short, and
/// checkpoints cost no more than the appends did.
pub(super) const MIN_APPENDED_BYTES: usize = 512 * 1024;

/// What a store held when it was opened. All of it is durable.
pub(super) struct Contents {
    pub(super) checkpoint: Bytes,
    pub(super) appends: Vec<Bytes>,
    pub(super) is_new: bool,
}

/// An open store. After any error it must be dropped, since a failed sync cannot be retried.
pub(super) struct Store {
    rt: Rt,
    dir: PathBuf,
    file: File,
    checkpoint_end: usize,
    tail: Tail,
    next_mark: usize,
}

impl Store {
    /// Recovers the store in `dir`. If there has never been one, it starts with `first_checkpoint`.
    pub(super) async fn open(
        rt: &Rt,
        dir: PathBuf,
        first_checkpoint: Option<Vec<u8>>,
    ) -> Result<(Self, Contents), ControllerError> {
        let job_dir = dir.clone();
        let Recovered { file, bytes, layout, is_new } =
            rt.blocking(Lane::Files, move |disk| recover(disk, &job_dir, first_checkpoint)).await?;
        let Layout { checkpoint, appends, tail, next_mark, .. } = layout;
        let store = Self { rt: rt.clone(), dir, file, checkpoint_end: checkpoint.end, tail, next_mark };
        let appends = appends.into_iter().map(|payload| bytes.slice(payload)).collect();
        Ok((store, Contents { checkpoint: bytes.slice(checkpoint), appends, is_new }))
    }

    /// Adds `payload` durably, with one sync.
    pub(super) async fn append(&mut self, payload: &[u8]) -> Result<(), ControllerError> {
        let (frame, tail) = self.tail.frame(payload);
        self.write(self.tail.length, frame).await?;
        self.sync().await?;
        self.tail = tail;

        self.write(self.next_mark * BLOCK_BYTES, log_file::mark(tail.length)).await?;
        self.next_mark = 1 - self.next_mark;
        Ok(())
    }

    pub(super) fn wants_checkpoint(&self) -> bool {
        self.tail.length - self.checkpoint_end > self.checkpoint_end.max(MIN_APPENDED_BYTES)
    }

    /// Replaces everything with `checkpoint`, durably.
    pub(super) async fn replace(&mut self, checkpoint: Vec<u8>) -> Result<(), ControllerError> {
        let dir = self.dir.clone();
        let job = move |disk: &Disk| {
            let (bytes, tail) = log_file::new_file(&checkpoint);
            write_log(disk, &dir, &bytes)?;
            Ok((open_log(disk, &dir)?, tail))
        };
        (self.file, self.tail) = self.rt.blocking(Lane::Files, job).await?;
        self.checkpoint_end = self.tail.length;
        Ok(())
    }

    /// Syncs the last mark, which no later append will.
    pub(super) async fn close(self) -> Result<(), ControllerError> {
        self.sync().await
    }

    /// Blames the log for what the quorum found in it.
    pub(super) fn unusable(&self, cause: QuorumError) -> ControllerError {
        ControllerError::Unusable { path: self.dir.join(LOG), cause }
    }

    async fn write(&self, position: usize, bytes: Vec<u8>) -> Result<(), ControllerError> {
        let written = self.rt.append(&self.file, BytePosition(position as u64), &mut [bytes.into()]).await;
        written.map_err(failed("write", &self.dir.join(LOG)))
    }

    async fn sync(&self) -> Result<(), ControllerError> {
        self.rt.sync(&self.file).await.map_err(failed("sync", &self.dir.join(LOG)))
    }
}

struct Recovered {
    file: File,
    bytes: Bytes,
    layout: Layout,
    is_new: bool,
}

fn recover(disk: &Disk, dir: &Path, first_checkpoint: Option<Vec<u8>>) -> Result<Recovered, ControllerError> {
    let (path, witness) = (dir.join(LOG), dir.join(FOUNDED));
    let read = |path: &Path| disk.read_file(path).map_err(failed("read", path));
    let witnessed = read(&witness)?.is_some();
    let (mut bytes, is_new) = match (read(&path)?, first_checkpoint) {
        (Some(bytes), _) => (bytes, false),
        (None, Some(checkpoint)) if !witnessed => (log_file::new_file(&checkpoint).0, true),
        (None, _) => return Err(ControllerError::Damaged { path, damage: Damage::Missing }),
    };
    let layout = log_file::parse(&bytes).map_err(|fault| match fault {
        Fault::Damaged(damage) => ControllerError::Damaged { path: path.clone(), damage },
        Fault::Unknown(cause) => ControllerError::Unusable { path: path.clone(), cause: cause.into() },
    })?;

    if is_new {
        disk.create_dir(dir).map_err(failed("create", dir))?;
        write_log(disk, dir, &bytes)?;
    } else if bytes.len() > layout.synced {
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
        disk.open(&witness, OpenMode::Create).map_err(failed("create", &witness))?;
        sync_dir(disk, dir)?;
    }
    Ok(Recovered { file: open_log(disk, dir)?, bytes: bytes.into(), layout, is_new })
}

fn write_log(disk: &Disk, dir: &Path, bytes: &[u8]) -> Result<(), ControllerError> {
    let path = dir.join(LOG);
    disk.replace_file(&path, bytes).map_err(failed("write", &path))?;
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
