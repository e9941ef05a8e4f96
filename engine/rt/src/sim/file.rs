//! An open simulated file.

use std::any::Any;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::BytesMut;
use nix::errno::Errno;

use super::disk::{DiskCall, DiskState, Fault};
use super::inode::Inode;
use super::process::Process;
use super::world::{Activity, Shared};
use crate::backend::FileBackend;
use crate::{File, OpenMode};

const SHORT_TRANSFER_ODDS: u32 = 16;

pub(super) struct SimFile {
    process: Process,
    /// The name that it was opened by.
    path: PathBuf,
    pub(super) inode: Shared<Inode>,
    handle: u64,
    writable: bool,
    holds_lock: bool,
}

impl SimFile {
    pub(super) fn open(process: &Process, path: &Path, inode: Shared<Inode>, mode: OpenMode) -> io::Result<Self> {
        let machine = &mut process.enter()?.machines[process.id.machine];
        machine.descriptors.take();
        machine.disk.counts_of(path).opens += 1;
        machine.disk.handles_made += 1;
        let (handle, writable) = (machine.disk.handles_made, mode != OpenMode::Read);
        machine.disk.open_files.insert(handle, inode.clone());
        Ok(Self { process: process.clone(), path: path.into(), inode, handle, writable, holds_lock: false })
    }

    pub(super) fn of(file: &File) -> &Self {
        (file.backend() as &dyn Any).downcast_ref().expect("a simulated thread is given only simulated files")
    }

    pub(super) fn lock(mut self) -> io::Result<Self> {
        self.holds_lock = !std::mem::replace(&mut self.inode.lock().locked, true);
        if self.holds_lock { Ok(self) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    pub(super) fn change_count(&self) -> u64 {
        self.inode.lock().change_count()
    }

    /// Syncs the first `count` changes ever made to the file.
    pub(super) fn sync_first(&self, count: u64) -> io::Result<()> {
        self.process.operate(DiskCall::Sync, &self.path, |_, _, fault| {
            match fault {
                None => self.inode.lock().sync(count),
                Some(Fault::Error) => self.inode.lock().fail_sync(count),
                Some(Fault::Death(_)) => {}
            }
            Ok(())
        })
    }

    /// Brings the part of a range that exists into the cache, and returns that part.
    pub(super) fn fetch(&self, position: u64, length: usize) -> io::Result<Range<usize>> {
        let mut world = self.process.enter()?;
        world.timeline.record((self.handle, position, length));
        let on_executor = world.activity == Activity::Task;
        let disk = &mut world.machines[self.process.id.machine].disk;
        if disk.faults.fails(DiskCall::Read, &self.path) {
            return Err(Errno::EIO.into());
        }
        let mut inode = self.inode.lock();
        let range = inode.clamp(position, length);
        if !inode.is_cached(range.clone()) {
            disk.cold_reads_on_executors += u64::from(on_executor);
            inode.warm(range.clone());
        }
        Ok(range)
    }

    pub(super) fn count_sent(&self, range: Range<usize>) {
        self.count_read(range.len());
        let mut inode = self.inode.lock();
        inode.sent_end = inode.sent_end.max(range.end);
    }

    fn note_change(&self, disk: &mut DiskState, position: usize) {
        if position < self.inode.lock().sent_end {
            disk.changed_after_sending.get_or_insert_with(|| self.path.clone());
        }
    }

    fn count_read(&self, bytes: usize) {
        self.process.world.lock().machines[self.process.id.machine].disk.counts_of(&self.path).bytes_read +=
            bytes as u64;
    }

    fn check_writable(&self, otherwise: Errno) -> io::Result<()> {
        if self.writable { Ok(()) } else { Err(otherwise.into()) }
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        if let Ok(mut world) = self.process.enter() {
            let machine = &mut world.machines[self.process.id.machine];
            machine.descriptors.open -= 1;
            machine.disk.open_files.remove(&self.handle);
            self.inode.lock().locked &= !self.holds_lock;
        }
    }
}

impl FileBackend for SimFile {
    fn length(&self) -> io::Result<u64> {
        self.process.enter().map(|_| self.inode.lock().bytes().len() as u64)
    }

    fn read_at(&self, position: u64, into: &mut [u8]) -> io::Result<usize> {
        let length = self.process.enter()?.timeline.maybe_shorten(into.len(), SHORT_TRANSFER_ODDS);
        let range = self.fetch(position, length)?;
        self.count_read(range.len());
        into[..range.len()].copy_from_slice(&self.inode.lock().bytes()[range.clone()]);
        Ok(range.len())
    }

    fn write_at(&self, position: u64, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        self.check_writable(Errno::EBADF)?;
        let position = position as usize;
        let mut bytes = buffers.iter().map(|buffer| &**buffer).collect::<Vec<&[u8]>>().concat();
        self.process.operate(DiskCall::Write, &self.path, |disk, timeline, fault| {
            let room = disk.free_bytes().saturating_add(self.inode.lock().allocated_bytes()).saturating_sub(position);
            if room == 0 && !bytes.is_empty() {
                return Err(Errno::ENOSPC.into());
            }
            let length = match fault {
                Some(_) => timeline.pick(0..=bytes.len()),
                None => timeline.maybe_shorten(bytes.len(), SHORT_TRANSFER_ODDS),
            };
            let length = length.min(room);
            bytes.truncate(length);
            timeline.record((position, &bytes));
            self.note_change(disk, position);
            disk.counts_of(&self.path).bytes_written += length as u64;
            match length {
                0 => {}
                _ if std::mem::take(&mut disk.faults.misdirect_next_write) => {
                    self.inode.lock().write_misdirected(timeline, position, bytes);
                }
                _ => self.inode.lock().write(position, bytes),
            }
            Ok(length)
        })
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.check_writable(Errno::EINVAL)?;
        self.process.enter()?.timeline.record(length);
        self.process.operate_atomically(DiskCall::Write, &self.path, |disk| {
            self.note_change(disk, length as usize);
            self.inode.lock().truncate(length as usize);
            Ok(())
        })
    }

    fn preallocate(&self, length: u64) -> io::Result<()> {
        self.check_writable(Errno::EBADF)?;
        self.process.operate_atomically(DiskCall::Write, &self.path, |disk| {
            let (free, mut inode) = (disk.free_bytes(), self.inode.lock());
            match length as usize {
                0 => return Err(Errno::EINVAL.into()),
                length if length.saturating_sub(inode.allocated_bytes()) > free => return Err(Errno::ENOSPC.into()),
                length => inode.reserved_bytes = inode.reserved_bytes.max(length),
            }
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_first(self.change_count())
    }

    fn drop_cache(&self, position: u64) -> io::Result<()> {
        self.process.enter().map(|_| self.inode.lock().evict_clean(position as usize))
    }

    /// A file whose reads fail counts as cold, so that the error comes by the path that it really takes.
    fn is_cached(&self, position: u64, length: usize) -> bool {
        let Ok(world) = self.process.enter() else { return false };
        let inode = self.inode.lock();
        let range = inode.clamp(position, length);
        range.len() == length
            && inode.is_cached(range)
            && !world.machines[self.process.id.machine].disk.faults.fails(DiskCall::Read, &self.path)
    }

    fn read_cached(&self, position: u64, length: usize, into: &mut BytesMut) -> bool {
        let cached = self.is_cached(position, length).then(|| self.fetch(position, length));
        let Some(Ok(range)) = cached else { return false };
        self.count_read(length);
        into.extend_from_slice(&self.inode.lock().bytes()[range]);
        true
    }

    fn load(&self, position: u64, length: usize) -> io::Result<()> {
        if self.fetch(position, length)?.len() == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}
