//! Files and directories, by calls that block.

use std::any::Any;
use std::ffi::OsString;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::{Add, Sub};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, slice};

use crate::backend::{DiskBackend, FileBackend};

const CANNOT_SYNC: [ErrorKind; 3] =
    [ErrorKind::PermissionDenied, ErrorKind::InvalidInput, ErrorKind::ReadOnlyFilesystem];

/// A place in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BytePosition(pub u64);

impl Add<usize> for BytePosition {
    type Output = BytePosition;

    fn add(self, bytes: usize) -> BytePosition {
        BytePosition(self.0 + bytes as u64)
    }
}

impl Sub for BytePosition {
    type Output = usize;

    fn sub(self, earlier: BytePosition) -> usize {
        self.0.checked_sub(earlier.0).expect("positions are subtracted in order") as usize
    }
}

impl fmt::Display for BytePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An open file, which any thread may use. It closes when its last clone is dropped; closing a large unlinked file
/// is slow, so drop that one on a helper.
#[derive(Clone)]
pub struct File(Arc<dyn FileBackend>);

impl File {
    pub(crate) fn backend(&self) -> &dyn FileBackend {
        &*self.0
    }

    /// Whether another clone exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// For reading. It must exist.
    Read,
    /// For reading and writing. It must exist.
    Write,
    /// For reading and writing. It is created if it is missing, and kept as it is otherwise.
    Create,
}

/// One name in a directory. Symbolic links are followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name, with no path.
    pub name: OsString,
    /// Whether it is a directory.
    pub is_dir: bool,
    /// A file's length, or 0 for a directory.
    pub length: u64,
}

/// The size of a file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// All of it.
    pub total_bytes: u64,
    /// What an ordinary user can still fill.
    pub usable_bytes: u64,
}

/// Holds a lock until it is dropped or the process ends.
pub struct DiskLock(#[expect(dead_code, reason = "held for its destructor")] Box<dyn Any + Send>);

/// Blocking calls on the file system. Nothing is durable until it is synced: a file's bytes by [`Disk::sync`], and a
/// created, renamed or removed name by [`Disk::sync_dir`] on its parent.
#[derive(Clone)]
pub struct Disk(Arc<dyn DiskBackend>);

impl Disk {
    pub(crate) fn new(backend: Arc<dyn DiskBackend>) -> Self {
        Self(backend)
    }

    /// Opens a file.
    pub fn open(&self, path: &Path, mode: OpenMode) -> io::Result<File> {
        self.0.open(path, mode).map(File)
    }

    /// A file's length.
    pub fn length(&self, file: &File) -> io::Result<u64> {
        file.0.length()
    }

    /// Exactly `length` bytes from `position`, or `UnexpectedEof`.
    pub fn read_exact(&self, file: &File, position: BytePosition, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let mut filled = 0;
        while filled < length {
            match file.0.read_at(position.0 + filled as u64, &mut bytes[filled..])? {
                0 => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the file is shorter than expected")),
                read => filled += read,
            }
        }
        Ok(bytes)
    }

    /// Writes all of `bytes` at `position`.
    pub fn write_all(&self, file: &File, position: BytePosition, bytes: &[u8]) -> io::Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match file.0.write_at(position.0 + written as u64, slice::from_ref(&IoSlice::new(&bytes[written..])))? {
                0 => return Err(ErrorKind::WriteZero.into()),
                more => written += more,
            }
        }
        Ok(())
    }

    /// Sets a file's length. Never cut bytes that may have been sent: a socket holds their pages, not a copy.
    pub fn truncate(&self, file: &File, length: u64) -> io::Result<()> {
        file.0.truncate(length)
    }

    /// Reserves space for the first `length` bytes, where the file system can, and leaves the length as it is.
    pub fn preallocate(&self, file: &File, length: u64) -> io::Result<()> {
        file.0.preallocate(length)
    }

    /// Makes a file's bytes and length durable. Never retry it: see [`Rt::sync`](crate::Rt::sync).
    pub fn sync(&self, file: &File) -> io::Result<()> {
        file.0.sync()
    }

    /// Forgets the clean cached pages from `position` on. After a failed sync they can show bytes that the disk lacks.
    pub fn drop_cache(&self, file: &File, position: BytePosition) -> io::Result<()> {
        file.0.drop_cache(position.0)
    }

    /// A whole file, or `None` if there is none.
    pub fn read_file(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        match self.open(path, OpenMode::Read) {
            Ok(file) => self.read_exact(&file, BytePosition(0), self.length(&file)? as usize).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gives `path` these bytes by way of a synced `path.tmp`, so that a crash leaves the old content or the new.
    /// The new one is durable once the directory is synced.
    pub fn replace_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut temporary = path.as_os_str().to_owned();
        temporary.push(".tmp");
        let file = self.open(temporary.as_ref(), OpenMode::Create)?;
        if self.length(&file)? > 0 {
            self.truncate(&file, 0)?;
        }
        self.write_all(&file, BytePosition(0), bytes)?;
        self.sync(&file)?;
        self.rename(temporary.as_ref(), path)
    }

    /// Creates a directory and any missing parents, durably.
    pub fn create_dir(&self, path: &Path) -> io::Result<()> {
        let parent = path.parent().map(|parent| if parent.as_os_str().is_empty() { ".".as_ref() } else { parent });
        let mut created = self.0.create_dir(path);
        if let (Err(error), Some(parent)) = (&created, parent)
            && error.kind() == ErrorKind::NotFound
            && parent != path
        {
            self.create_dir(parent)?;
            created = self.0.create_dir(path);
        }
        let existed = match created {
            Ok(()) => false,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => true,
            Err(error) => return Err(error),
        };
        // A directory that exists may be the unsynced work of a process that was killed.
        match parent.map_or(Ok(()), |parent| self.sync_dir(parent)) {
            // A parent that cannot be opened or synced at all, such as a read-only root, is not that work.
            Err(error) if existed && CANNOT_SYNC.contains(&error.kind()) => Ok(()),
            synced => synced,
        }
    }

    /// A directory's entries, sorted by name.
    pub fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = self.0.list(path)?;
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Renames a file or directory, replacing a file at `to`.
    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }

    /// Unlinks a file, if there is one. Open handles go on working.
    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        match self.0.remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Removes a directory that holds only files, and those files.
    pub fn remove_dir(&self, path: &Path) -> io::Result<()> {
        for entry in self.list(path)? {
            self.remove_file(&path.join(entry.name))?;
        }
        self.0.remove_dir(path)
    }

    /// Makes a directory's names durable.
    pub fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.0.sync_dir(path)
    }

    /// The size of the file system that holds a directory.
    pub fn space(&self, path: &Path) -> io::Result<Space> {
        self.0.space(path)
    }

    /// Locks a file, which is created if need be, against other holders, Java's included. It fails with `WouldBlock`
    /// while there is one.
    pub fn lock(&self, path: &Path) -> io::Result<DiskLock> {
        self.0.lock(path).map(DiskLock)
    }
}
