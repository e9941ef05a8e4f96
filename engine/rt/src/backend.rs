//! What a back end provides. The public types add the policy that both share, and the contract suite in `tests/`
//! holds both to the same behaviour.

use std::any::Any;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};

use crate::meter::Meter;
use crate::time::Timers;
use crate::{
    Disk, Entry, File, Instant, Lane, ListenOptions, OpenMode, Queue, SendError, Space, StartError, ThreadOptions,
};

pub(crate) type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;
pub(crate) type ThreadMain = Box<dyn FnOnce(Rc<dyn Executor>) -> LocalFuture<()> + Send>;
/// Blocks until a thread whose main future has ended has also dropped its other tasks.
pub(crate) type ThreadJoin = Box<dyn FnOnce() + Send>;
pub(crate) type BlockingJob = Box<dyn FnOnce(&Disk) + Send>;

/// One machine.
pub(crate) trait Machine: Send + Sync {
    fn spawn(&self, options: ThreadOptions, main: ThreadMain) -> Result<ThreadJoin, StartError>;
    fn disk(&self) -> Disk;
    fn bind(&self, address: SocketAddr, options: ListenOptions) -> io::Result<Box<dyn BoundBackend>>;
    fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>>;
    fn cpus(&self) -> Vec<usize>;
    fn host_name(&self) -> String;
    fn open_file_limit(&self) -> usize;
    fn random_u64(&self) -> u64;
}

/// One thread. When its main future ends, its other tasks are dropped.
pub(crate) trait Executor {
    fn now(&self) -> Instant;
    /// The last reading of the clock, which is never from before the last task ran.
    fn recent(&self) -> Instant;
    fn unix_ms(&self) -> i64;
    fn random_u64(&self) -> u64;
    fn spawn(&self, queue: Queue, task: LocalFuture<()>);

    /// The thread's deadlines, which the back end fires.
    fn timers(&self) -> &Timers;
    /// The thread's figures. The back end tells it of rests and stalls.
    fn meter(&self) -> &Meter;

    /// Whether the running task has had its time slice.
    fn should_yield(&self) -> bool;
    /// Wakes the tasks whose events have come, without waiting for the time slice to end.
    fn look_for_events(&self);
    /// A task is sending to a mailbox. Only the simulation counts that.
    fn note_message(&self) {}
    fn run_blocking(&self, lane: Lane, job: BlockingJob);

    /// One write through the ring, which may be short. Dropping the future does not undo it.
    fn ring_write(&self, file: &File, position: u64, buffers: &[Bytes]) -> LocalFuture<io::Result<usize>>;
    /// `fdatasync` through the ring. It covers the writes that completed before this call.
    fn ring_sync(&self, file: &File) -> LocalFuture<io::Result<()>>;
    /// Starts writing dirty pages out, and promises nothing.
    fn start_writeback(&self, file: &File, position: u64, length: u32);
    /// Starts reserving space without changing the file's length, and promises nothing.
    fn start_reserving(&self, file: &File, position: u64, length: u32);
    /// Whether that is still going on. It holds the file's lock meanwhile, and may be waiting for the disk.
    fn is_reserving(&self, file: &File) -> bool;

    fn connect(&self, address: SocketAddr) -> LocalFuture<io::Result<Box<dyn SocketBackend>>>;
    fn adopt(&self, socket: Box<dyn SocketBackend>) -> Box<dyn StreamBackend>;
    fn listen(&self, bound: Box<dyn BoundBackend>) -> Box<dyn AcceptBackend>;
}

/// Blocking calls on names. Each is one system call's worth; none syncs unless it says so.
pub(crate) trait DiskBackend: Send + Sync {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn FileBackend>>;
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn list(&self, path: &Path) -> io::Result<Vec<Entry>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    fn space(&self, path: &Path) -> io::Result<Space>;
    /// Creates the file if need be. Fails with `WouldBlock` while another holds the lock.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send>>;
}

/// Calls on an open file. All may block, except `is_cached` and `read_cached`.
pub(crate) trait FileBackend: Any + Send + Sync {
    fn length(&self) -> io::Result<u64>;
    /// May be short; 0 is the end of the file.
    fn read_at(&self, position: u64, into: &mut [u8]) -> io::Result<usize>;
    /// May be short.
    fn write_at(&self, position: u64, buffers: &[IoSlice<'_>]) -> io::Result<usize>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    /// Reserves space without changing the length.
    fn preallocate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Forgets the clean cached pages from `position` on.
    fn drop_cache(&self, position: u64) -> io::Result<()>;

    /// Whether the range can be read without waiting for the disk.
    fn is_cached(&self, position: u64, length: usize) -> bool;
    /// Appends the whole range to `into` if that takes no wait for the disk, and otherwise nothing.
    fn read_cached(&self, position: u64, length: usize, into: &mut BytesMut) -> bool;
    /// Brings the range into the page cache.
    fn load(&self, position: u64, length: usize) -> io::Result<()>;
}

/// A listening socket that no thread has taken yet.
pub(crate) trait BoundBackend: Any + Send {
    fn address(&self) -> SocketAddr;
}

pub(crate) trait AcceptBackend {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn SocketBackend>>>;
}

/// A connection that no thread has taken yet. Dropping it closes it.
pub(crate) trait SocketBackend: Any + Send {
    fn peer(&self) -> SocketAddr;
}

/// The `try_` calls fail with `WouldBlock` rather than wait; the `poll_` calls say when to try again.
pub(crate) trait StreamBackend {
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize>;
    fn try_write(&self, bytes: &[u8], more: bool) -> io::Result<usize>;
    /// Queues the file's pages, not a copy of them. `Ok(0)` means that the range starts past the file's end.
    fn try_send_file(&self, file: &File, position: u64, length: usize, splice: bool) -> Result<usize, SendError>;
    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()>;
    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()>;
    /// Ready once the peer has closed or reset its side, whether or not unread bytes remain.
    fn poll_hung_up(&self, cx: &mut Context<'_>) -> Poll<()>;
    fn set_cork(&self, corked: bool);
    /// How long ago the machine last received bytes on it, to within a few milliseconds.
    fn quiet_for(&self) -> Duration;
    /// Unties the connection from its thread. Nothing that it has received or been given to send is lost.
    fn release(self: Box<Self>, peer: SocketAddr) -> Box<dyn SocketBackend>;
}
