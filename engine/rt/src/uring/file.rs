//! Real files, and what can be known of the page cache.

use std::any::Any;
use std::fs;
use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::BytesMut;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, PosixFadviseAdvice, fallocate, fcntl, posix_fadvise};
use nix::libc;
use nix::time::{ClockId, clock_gettime};

use crate::backend::{DiskBackend, FileBackend};
use crate::{Disk, Entry, File, OpenMode, Space};

/// `cachestat` has this number on every architecture.
const SYS_CACHESTAT: libc::c_long = 451;
/// A kernel that does not preempt itself keeps a helper's CPU from a shard for the whole of a call.
const LOAD_PIECE_BYTES: usize = 128 * 1024;
/// A read of up to this much that has just been written is made without first asking whether it is cached.
const TRUSTED_BYTES: usize = 16 * 1024;

pub(super) fn disk() -> io::Result<Disk> {
    let nowhere = Arc::new(fs::OpenOptions::new().write(true).open("/dev/null")?);
    Ok(Disk::new(Arc::new(RealDisk { nowhere })))
}

pub(super) fn borrow_descriptor(file: &File) -> BorrowedFd<'_> {
    let file: &dyn Any = file.backend();
    file.downcast_ref::<RealFile>().expect("a real thread is given only real files").file.as_fd()
}

pub(super) fn descriptor(file: &File) -> RawFd {
    borrow_descriptor(file).as_raw_fd()
}

struct RealDisk {
    /// Opened once: if a cold read needed a descriptor, a lack of them would look like a fault of the disk.
    nowhere: Arc<fs::File>,
}

impl DiskBackend for RealDisk {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn FileBackend>> {
        Ok(Arc::new(RealFile {
            file: open(path, mode)?,
            nowhere: self.nowhere.clone(),
            last_write: LastWrite::default(),
        }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Only a link has its whole path walked again. A dangling one counts as the link itself.
            let follow =
                |own: fs::Metadata| if own.is_symlink() { fs::metadata(entry.path()).unwrap_or(own) } else { own };
            match entry.metadata().map(follow) {
                Ok(metadata) => {
                    let length = if metadata.is_dir() { 0 } else { metadata.len() };
                    entries.push(Entry { name: entry.file_name(), is_dir: metadata.is_dir(), length });
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(entries)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let size = nix::sys::statvfs::statvfs(path)?;
        let (total, usable) = (size.blocks(), size.blocks_available());
        Ok(Space { total_bytes: total * size.fragment_size(), usable_bytes: usable * size.fragment_size() })
    }

    /// An open-file-description lock, since Java's `fcntl` locks see those and do not see `flock`.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send>> {
        let file = open(path, OpenMode::Create)?;
        let whole_file =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
        match fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file)) {
            Ok(_) => Ok(Box::new(file)),
            Err(Errno::EAGAIN | Errno::EACCES) => Err(ErrorKind::WouldBlock.into()),
            Err(errno) => Err(errno.into()),
        }
    }
}

fn open(path: &Path, mode: OpenMode) -> io::Result<fs::File> {
    let mut options = fs::OpenOptions::new();
    options.read(true).write(mode != OpenMode::Read).create(mode == OpenMode::Create).truncate(false).open(path)
}

struct RealFile {
    file: fs::File,
    nowhere: Arc<fs::File>,
    last_write: LastWrite,
}

/// The bytes that a waiting consumer asks for next. It is only a hint, so its parts may be out of step.
#[derive(Default)]
struct LastWrite {
    start: AtomicU64,
    end: AtomicU64,
    second: AtomicU64,
}

impl LastWrite {
    fn set(&self, position: u64, length: usize) {
        self.start.store(position, Relaxed);
        self.end.store(position + length as u64, Relaxed);
        self.second.store(current_second(), Relaxed);
    }

    /// Whether the range is in it, is too new to have been evicted, and is so short that little is lost if it was.
    fn holds(&self, position: u64, length: usize) -> bool {
        length <= TRUSTED_BYTES
            && self.start.load(Relaxed) <= position
            && position + length as u64 <= self.end.load(Relaxed)
            && self.second.load(Relaxed) == current_second()
    }
}

/// The coarse clock is a plain read of memory.
fn current_second() -> u64 {
    clock_gettime(ClockId::CLOCK_MONOTONIC_COARSE).expect("Linux has a coarse clock").tv_sec() as u64
}

impl RealFile {
    /// Whether every page of the range is in the cache, or being read into it. `None` where the kernel will not say.
    fn pages_present(&self, position: u64, length: usize) -> Option<bool> {
        let range = [position, length as u64];
        let mut counts = [0u64; 5];
        // SAFETY: the arrays have the layouts of `struct cachestat_range` and `struct cachestat`.
        let result =
            unsafe { libc::syscall(SYS_CACHESTAT, self.file.as_raw_fd(), range.as_ptr(), counts.as_mut_ptr(), 0) };
        // SAFETY: `sysconf` only reads a constant.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let pages = (position + length as u64).div_ceil(page_bytes) - position / page_bytes;
        (result == 0).then_some(counts[0] >= pages)
    }

    /// Fills `into` unless that would wait for the disk.
    fn fill_without_waiting(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> bool {
        let vector = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        // SAFETY: the vector covers `into`, which the kernel only writes.
        let read =
            |flags| Errno::result(unsafe { libc::preadv2(self.file.as_raw_fd(), &vector, 1, position as _, flags) });
        let filled = match read(libc::RWF_NOWAIT) {
            // Some file systems, tmpfs among them, lack the flag.
            Err(Errno::EOPNOTSUPP) if self.pages_present(position, vector.iov_len) == Some(true) => read(0),
            filled => filled,
        };
        filled == Ok(into.len() as isize)
    }
}

impl FileBackend for RealFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, position: u64, into: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(into, position)
    }

    fn write_at(&self, position: u64, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        let written = nix::sys::uio::pwritev(&self.file, buffers, position as _)?;
        self.last_write.set(position, written);
        Ok(written)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.file.set_len(length)
    }

    fn preallocate(&self, length: u64) -> io::Result<()> {
        match fallocate(&self.file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, length as _) {
            Ok(()) | Err(Errno::EOPNOTSUPP) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn drop_cache(&self, position: u64) -> io::Result<()> {
        self.last_write.set(0, 0);
        // The kernel keeps a folio that the range covers only in part, and the largest are 2 MiB.
        let start = position & !(2 * 1024 * 1024 - 1);
        Ok(posix_fadvise(&self.file, start as _, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
    }

    /// `cachestat` counts pages whose read is still in flight, so the last byte is probed as well. This is a
    /// heuristic: a page can still be evicted before it is sent.
    fn is_cached(&self, position: u64, length: usize) -> bool {
        let last_byte = position + length as u64 - 1;
        self.pages_present(position, length) != Some(false)
            && self.fill_without_waiting(last_byte, &mut [MaybeUninit::uninit()])
    }

    fn read_cached(&self, position: u64, length: usize, into: &mut BytesMut) -> bool {
        // A read of cold pages would not wait, but this thread would pay for starting their I/O.
        if !self.last_write.holds(position, length) && self.pages_present(position, length) == Some(false) {
            return false;
        }
        into.reserve(length);
        let filled = self.fill_without_waiting(position, &mut into.spare_capacity_mut()[..length]);
        if filled {
            // SAFETY: the kernel has written these bytes.
            unsafe { into.set_len(into.len() + length) };
        }
        filled
    }

    fn load(&self, position: u64, length: usize) -> io::Result<()> {
        // Read-ahead marks pages so that whoever touches them starts more I/O, and that would be the shard.
        posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM)?;
        for done in (0..length).step_by(LOAD_PIECE_BYTES) {
            let (start, bytes) = (position + done as u64, LOAD_PIECE_BYTES.min(length - done));
            posix_fadvise(&self.file, start as _, bytes as _, PosixFadviseAdvice::POSIX_FADV_WILLNEED)?;
        }
        // Sending the range nowhere waits for each page and copies none.
        let (mut next, end) = (position as libc::off_t, (position + length as u64) as libc::off_t);
        while next < end {
            let remaining = (end - next) as usize;
            if nix::sys::sendfile::sendfile(&*self.nowhere, &self.file, Some(&mut next), remaining)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}
