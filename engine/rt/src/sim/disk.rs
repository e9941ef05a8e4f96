//! A machine's disk: its faults, its counters, and the calls on names.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

use super::file::SimFile;
use super::inode::Inode;
use super::names::Names;
use super::process::Process;
use super::timeline::Timeline;
use super::world::{Activity, Death, Shared, World};
use crate::backend::{DiskBackend, FileBackend};
use crate::{Entry, Instant, OpenMode};

/// A kind of call on a disk. All but `Read` are file operations: they change its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DiskCall {
    /// Reading or sending a file's bytes.
    Read,
    /// Writing, truncating or preallocating.
    Write,
    /// Syncing a file or a directory.
    Sync,
    /// Creating, renaming or removing a name.
    Name,
}

/// What a machine has asked of its disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskCounts {
    /// File operations, syncs included.
    pub operations: u64,
    /// Syncs of files and directories.
    pub syncs: u64,
    /// Files opened.
    pub opens: u64,
    /// Bytes read or sent, whether or not they were cached.
    pub bytes_read: u64,
    /// Bytes written.
    pub bytes_written: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Error,
    Death(Death),
}

pub(super) type PathFilter = Box<dyn Fn(&Path) -> bool + Send>;

#[derive(Default)]
pub(super) struct Faults {
    /// By the number of the file operation that they strike.
    pub(super) planned: BTreeMap<u64, Fault>,
    pub(super) lasting: Vec<(DiskCall, PathFilter)>,
    pub(super) misdirect_next_write: bool,
}

impl Faults {
    pub(super) fn fails(&self, call: DiskCall, path: &Path) -> bool {
        self.lasting.iter().any(|(failing, matches)| *failing == call && matches(path))
    }
}

pub(super) struct DiskState {
    pub(super) names: Names,
    /// By the number of the handle.
    pub(super) open_files: BTreeMap<u64, Shared<Inode>>,
    pub(super) handles_made: u64,
    pub(super) capacity_bytes: Option<u64>,
    pub(super) sync_latency: RangeInclusive<Duration>,
    pub(super) stalled_until: Instant,
    pub(super) faults: Faults,
    pub(super) operations: u64,
    pub(super) counts: BTreeMap<OsString, DiskCounts>,
    pub(super) cold_reads_on_executors: u64,
    pub(super) changed_after_sending: Option<PathBuf>,
}

impl Default for DiskState {
    fn default() -> Self {
        Self {
            names: Names::default(),
            open_files: BTreeMap::new(),
            handles_made: 0,
            capacity_bytes: None,
            sync_latency: Duration::from_micros(100)..=Duration::from_millis(3),
            stalled_until: Instant::ZERO,
            faults: Faults::default(),
            operations: 0,
            counts: BTreeMap::new(),
            cold_reads_on_executors: 0,
            changed_after_sending: None,
        }
    }
}

impl DiskState {
    pub(super) fn counts_of(&mut self, path: &Path) -> &mut DiskCounts {
        self.counts.entry(path.into()).or_default()
    }

    /// Files with a name or an open handle. One may come more than once.
    pub(super) fn files(&self) -> impl Iterator<Item = &Shared<Inode>> {
        self.names.files().chain(self.open_files.values())
    }

    pub(super) fn used_bytes(&self) -> u64 {
        let sizes: BTreeMap<_, _> = self.files().map(|file| (file.identity(), file.lock().allocated_bytes())).collect();
        sizes.values().sum::<usize>() as u64
    }

    pub(super) fn free_bytes(&self) -> usize {
        self.capacity_bytes.map_or(usize::MAX, |capacity| capacity.saturating_sub(self.used_bytes()) as usize)
    }

    pub(super) fn close_all(&mut self) {
        std::mem::take(&mut self.open_files).values().for_each(|file| file.lock().locked = false);
    }

    pub(super) fn lose_power(&mut self, timeline: &mut Timeline) {
        self.names.lose_power(timeline);
        self.names.files().for_each(|file| file.lock().lose_power(timeline));
    }
}

impl Process {
    /// Counts one file operation, and strikes it with any fault that is due. `action` is told of the fault, so that
    /// it can do part of its work.
    pub(super) fn operate<T>(
        &self,
        call: DiskCall,
        path: &Path,
        action: impl FnOnce(&mut DiskState, &mut Timeline, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut world = self.enter()?;
        let World { machines, timeline, activity, thread_blocked_until, .. } = &mut *world;
        let disk = &mut machines[self.id.machine].disk;
        timeline.record((self.id.machine, call, path.as_os_str()));
        disk.operations += 1;
        let counts = disk.counts_of(path);
        counts.operations += 1;
        counts.syncs += u64::from(call == DiskCall::Sync);
        if *activity == Activity::Task && timeline.now < disk.stalled_until {
            *thread_blocked_until = Some(disk.stalled_until);
        }

        let lasting = disk.faults.fails(call, path).then_some(Fault::Error);
        let fault = disk.faults.planned.remove(&disk.operations).or(lasting);
        let result = action(disk, timeline, fault);
        if let Some(Fault::Death(death)) = fault {
            world.kill(self.id.machine, death);
            // Unwinding stops the task or job at this very call: it does not even see an error.
            if world.activity != Activity::Test && !std::thread::panicking() {
                drop(world);
                resume_unwind(Box::new(death));
            }
        }
        if fault.is_some() { Err(Errno::EIO.into()) } else { result }
    }

    /// A file operation on which a fault leaves no trace.
    pub(super) fn operate_atomically<T>(
        &self,
        call: DiskCall,
        path: &Path,
        action: impl FnOnce(&mut DiskState) -> io::Result<T>,
    ) -> io::Result<T> {
        self.operate(call, path, |disk, _, fault| if fault.is_some() { Err(Errno::EIO.into()) } else { action(disk) })
    }

    fn open_file(&self, path: &Path, mode: OpenMode) -> io::Result<SimFile> {
        let found = {
            let machine = &self.enter()?.machines[self.id.machine];
            machine.descriptors.check_room()?;
            machine.disk.names.file(path)
        };
        let inode = match found {
            Err(error) if error.kind() == ErrorKind::NotFound && mode == OpenMode::Create => {
                self.operate_atomically(DiskCall::Name, path, |disk| match disk.free_bytes() {
                    0 => Err(Errno::ENOSPC.into()),
                    _ => disk.names.create_file(path),
                })
            }
            found => found,
        };
        SimFile::open(self, path, inode?, mode)
    }
}

impl DiskBackend for Process {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn FileBackend>> {
        Ok(Arc::new(self.open_file(path, mode)?))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.operate_atomically(DiskCall::Name, path, |disk| disk.names.create_dir(path))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        self.enter()?.machines[self.id.machine].disk.names.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.enter()?.timeline.record(from.as_os_str());
        self.operate_atomically(DiskCall::Name, to, |disk| disk.names.rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.operate_atomically(DiskCall::Name, path, |disk| disk.names.remove_file(path))
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.operate_atomically(DiskCall::Name, path, |disk| disk.names.remove_dir(path))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.operate_atomically(DiskCall::Sync, path, |disk| disk.names.sync_dir(path))
    }

    /// A disk with no capacity set always reports a free tebibyte, as adding up its files takes long.
    fn space(&self, path: &Path) -> io::Result<crate::Space> {
        let world = self.enter()?;
        let disk = &world.machines[self.id.machine].disk;
        disk.names.check_directory(path)?;
        let total_bytes = disk.capacity_bytes.unwrap_or(1 << 40);
        Ok(crate::Space { total_bytes, usable_bytes: total_bytes.min(disk.free_bytes() as u64) })
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send>> {
        Ok(Box::new(self.open_file(path, OpenMode::Create)?.lock()?))
    }
}
