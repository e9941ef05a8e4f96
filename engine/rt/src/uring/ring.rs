//! A thread's io_uring for the operations that glommio lacks: vectored writes from shared buffers, range writeback,
//! and readiness that stays armed. The executor sleeps until this ring has completions.

use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_lite::future::poll_fn;
use io_uring::types::{Fd, FsyncFlags};
use io_uring::{IoUring, cqueue, opcode, squeue};
use nix::libc;
use slab::Slab;

use super::file::descriptor;
use crate::backend::LocalFuture;
use crate::{File, StartError};

const SUBMISSION_ENTRIES: u32 = 128;
const COMPLETION_ENTRIES: u32 = 1024;
/// From Linux 6.13 one call posts only 20 of the completions that were held back. This many calls nearly fill the queue.
const MAX_COLLECTING_ROUNDS: u32 = COMPLETION_ENTRIES / 20;
/// The user data of operations whose completion means nothing.
const IGNORED: u64 = u64::MAX;

const HANG_UP_EVENTS: u32 = (libc::POLLRDHUP | libc::POLLHUP | libc::POLLERR) as u32;

/// Finds out whether this process can have an io_uring at all.
pub(super) fn probe() -> Result<(), StartError> {
    let error = match IoUring::new(2) {
        // This feature came with multishot poll, in Linux 5.13.
        Ok(ring) if ring.params().is_feature_resource_tagging() => return Ok(()),
        Ok(_) => io::Error::new(io::ErrorKind::Unsupported, "this kernel's io_uring is too old"),
        Err(error) => error,
    };
    match error.raw_os_error() {
        Some(libc::ENOMEM | libc::EMFILE | libc::ENFILE) => Err(StartError::Resources(error)),
        _ => Err(StartError::NoIoUring(error)),
    }
}

/// A flag that a completion raises and one task waits for.
#[derive(Default)]
pub(super) struct Flag {
    raised: Cell<bool>,
    is_awaited: Cell<bool>,
    /// It stays after a wake, since the same task will most likely wait again, and a clone is an atomic operation.
    waker: Cell<Option<Waker>>,
}

impl Flag {
    pub(super) fn raise(&self) {
        self.raised.set(true);
        if self.is_awaited.take() {
            let waker = self.waker.take();
            waker.iter().for_each(Waker::wake_by_ref);
            self.waker.set(waker);
        }
    }

    pub(super) fn lower(&self) {
        self.raised.set(false);
    }

    pub(super) fn is_raised(&self) -> bool {
        self.raised.get()
    }

    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.raised.get() {
            return Poll::Ready(());
        }
        let kept = self.waker.take().filter(|waker| waker.will_wake(cx.waker()));
        self.waker.set(kept.or_else(|| Some(cx.waker().clone())));
        self.is_awaited.set(true);
        Poll::Pending
    }
}

/// What is known of one descriptor. Its owner lowers a flag when a call shows it to be stale.
#[derive(Default)]
pub(super) struct Readiness {
    pub(super) readable: Flag,
    pub(super) writable: Flag,
    pub(super) hung_up: Flag,
    read_poll: Cell<Option<u64>>,
    write_poll: Cell<Option<u64>>,
}

#[derive(Default)]
struct Outcome {
    done: Flag,
    result: Cell<i32>,
}

/// What must stay alive while the kernel works on a file operation.
struct Borrowed {
    _file: File,
    _buffers: Vec<Bytes>,
    _vectors: Vec<libc::iovec>,
}

enum Operation {
    File(Rc<Outcome>, #[expect(dead_code, reason = "held for the kernel")] Borrowed),
    ReadPoll(Rc<Readiness>, RawFd),
    WritePoll(Rc<Readiness>),
}

pub(super) struct Ring {
    ring: RefCell<IoUring>,
    operations: RefCell<Slab<Operation>>,
    /// Goes into the upper half of the user data, so that a late cancellation cannot hit a reused slot.
    started: Cell<u32>,
    reservations: RefCell<Vec<(RawFd, Rc<Outcome>)>>,
}

impl Ring {
    pub(super) fn new() -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(COMPLETION_ENTRIES);
        // A completion can wait for our next system call rather than interrupt the thread, from Linux 5.19. From 6.1
        // it can wait until it is asked for, which is cheaper still.
        let mut cooperative = builder.clone();
        cooperative.setup_coop_taskrun().setup_taskrun_flag();
        let deferred = cooperative.clone().setup_single_issuer().setup_defer_taskrun().build(SUBMISSION_ENTRIES);
        let ring = deferred.or_else(|_| cooperative.build(SUBMISSION_ENTRIES));
        let ring = ring.or_else(|_| builder.build(SUBMISSION_ENTRIES))?;
        Ok(Self {
            ring: RefCell::new(ring),
            operations: RefCell::default(),
            started: Cell::new(0),
            reservations: RefCell::default(),
        })
    }

    /// Lets the kernel's workers run on any of `cpus`; they would otherwise inherit the thread's pin.
    pub(super) fn spread_workers(&self, cpus: &[usize]) -> io::Result<()> {
        // SAFETY: an all-zero `cpu_set_t` is the empty set.
        let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
        for &cpu in cpus.iter().filter(|&&cpu| cpu < libc::CPU_SETSIZE as usize) {
            // SAFETY: the CPU lies within the set.
            unsafe { libc::CPU_SET(cpu, &mut set) };
        }
        self.ring.borrow().submitter().register_iowq_aff(&set)
    }

    pub(super) fn write(&self, file: &File, position: u64, buffers: &[Bytes]) -> LocalFuture<io::Result<usize>> {
        let buffers = buffers.to_vec();
        let vector =
            |buffer: &Bytes| libc::iovec { iov_base: buffer.as_ptr().cast_mut().cast(), iov_len: buffer.len() };
        let vectors: Vec<_> = buffers.iter().map(vector).collect();
        let entry = opcode::Writev::new(Fd(descriptor(file)), vectors.as_ptr(), vectors.len() as u32).offset(position);
        let outcome = self.start(entry.build(), Borrowed { _file: file.clone(), _buffers: buffers, _vectors: vectors });
        Box::pin(result_of(outcome))
    }

    pub(super) fn sync(&self, file: &File) -> LocalFuture<io::Result<()>> {
        let entry = opcode::Fsync::new(Fd(descriptor(file))).flags(FsyncFlags::DATASYNC);
        let outcome = self.start(entry.build(), Borrowed::file(file));
        Box::pin(async move { result_of(outcome).await.map(drop) })
    }

    /// Only starts the writes. A flag that waits would also consume an error that the next sync must report.
    pub(super) fn start_writeback(&self, file: &File, position: u64, length: u32) {
        let entry = opcode::SyncFileRange::new(Fd(descriptor(file)), length).offset(position);
        self.start(entry.flags(libc::SYNC_FILE_RANGE_WRITE).build(), Borrowed::file(file));
    }

    pub(super) fn start_reserving(&self, file: &File, position: u64, length: u32) {
        let entry = opcode::Fallocate::new(Fd(descriptor(file)), length.into()).offset(position);
        let outcome = self.start(entry.mode(libc::FALLOC_FL_KEEP_SIZE).build(), Borrowed::file(file));
        self.unfinished_reservations().push((descriptor(file), outcome));
    }

    pub(super) fn is_reserving(&self, file: &File) -> bool {
        self.unfinished_reservations().iter().any(|(fd, _)| *fd == descriptor(file))
    }

    fn unfinished_reservations(&self) -> RefMut<'_, Vec<(RawFd, Rc<Outcome>)>> {
        let mut reservations = self.reservations.borrow_mut();
        reservations.retain(|(_, outcome)| !outcome.done.is_raised());
        reservations
    }

    fn start(&self, entry: squeue::Entry, borrowed: Borrowed) -> Rc<Outcome> {
        let outcome = Rc::new(Outcome::default());
        self.push(&entry.user_data(self.register(Operation::File(outcome.clone(), borrowed))));
        outcome
    }

    /// Reports each arrival on `fd` to `readiness`, until `forget`.
    pub(super) fn watch_readable(&self, fd: RawFd, readiness: &Rc<Readiness>) {
        let id = self.register(Operation::ReadPoll(readiness.clone(), fd));
        readiness.read_poll.set(Some(id));
        let events = libc::POLLIN as u32 | HANG_UP_EVENTS;
        self.push(&opcode::PollAdd::new(Fd(fd), events).multi(true).build().user_data(id));
    }

    /// Reports once that `fd` has room.
    pub(super) fn watch_writable(&self, fd: RawFd, readiness: &Rc<Readiness>) {
        if readiness.write_poll.get().is_none() {
            let id = self.register(Operation::WritePoll(readiness.clone()));
            readiness.write_poll.set(Some(id));
            self.push(&opcode::PollAdd::new(Fd(fd), libc::POLLOUT as u32).build().user_data(id));
        }
    }

    /// Call it before closing the descriptor: a poll holds the socket open, and a queued one names it by number.
    pub(super) fn forget(&self, readiness: &Readiness) {
        for id in [readiness.read_poll.take(), readiness.write_poll.take()].into_iter().flatten() {
            self.push(&opcode::AsyncCancel::new(id).build().user_data(IGNORED));
        }
        self.submit();
    }

    fn register(&self, operation: Operation) -> u64 {
        self.started.set(self.started.get().wrapping_add(1));
        u64::from(self.started.get()) << 32 | self.operations.borrow_mut().insert(operation) as u64
    }

    fn push(&self, entry: &squeue::Entry) {
        // SAFETY: whatever the entry points to is owned by its `Operation`, which stays in the slab until the
        // completion arrives, and `drop` waits for that.
        while unsafe { self.ring.borrow_mut().submission().push(entry) }.is_err() {
            self.submit();
        }
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.ring.borrow_mut().submission().is_empty()
    }

    /// Submits what is queued, and has the kernel post the completions that it holds back.
    pub(super) fn submit(&self) {
        let mut rounds = 0;
        loop {
            let (is_queued, is_held_back) = {
                let mut ring = self.ring.borrow_mut();
                let submission = ring.submission();
                (!submission.is_empty(), submission.taskrun() || submission.cq_overflow())
            };
            if !(is_queued || is_held_back && rounds < MAX_COLLECTING_ROUNDS) {
                return;
            }
            self.enter(0);
            rounds += 1;
        }
    }

    /// Submits, and sleeps until there is a completion. It may return without one.
    pub(super) fn submit_and_wait(&self) {
        self.enter(1);
    }

    fn enter(&self, completions: u32) {
        let mut ring = self.ring.borrow_mut();
        let (queued, flags) = (ring.submission().len() as u32, io_uring::EnterFlags::GETEVENTS.bits());
        // SAFETY: no argument is passed, and the queued entries are valid, as `push` says.
        let entered = unsafe { ring.submitter().enter::<libc::sigset_t>(queued, completions, flags, None) };
        drop(ring);
        match entered {
            Ok(_) => {}
            // A signal came, or the kernel is short of memory or of room for completions. Reaping frees both.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN | libc::EBUSY)) => {
                self.reap();
            }
            Err(error) => panic!("io_uring refused a submission: {error}"),
        }
    }

    /// Hands out the completions that have arrived.
    pub(super) fn reap(&self) {
        let count = self.ring.borrow_mut().completion().len();
        for _ in 0..count {
            let completion = self.ring.borrow_mut().completion().next();
            match completion {
                Some(completion) if completion.user_data() != IGNORED => self.complete(&completion),
                _ => {}
            }
        }
    }

    fn complete(&self, completion: &cqueue::Entry) {
        let (id, result) = (completion.user_data(), completion.result());
        let slot = id as u32 as usize;
        if let Operation::ReadPoll(readiness, _) = &self.operations.borrow()[slot] {
            if result > 0 && result as u32 & HANG_UP_EVENTS != 0 {
                readiness.hung_up.raise();
            }
            readiness.readable.raise();
        }
        if cqueue::more(completion.flags()) {
            return;
        }
        let operation = self.operations.borrow_mut().remove(slot);
        match operation {
            Operation::File(outcome, _) => {
                outcome.result.set(result);
                outcome.done.raise();
            }
            // The kernel ends a multishot poll when completions overflow.
            Operation::ReadPoll(readiness, fd) if readiness.read_poll.get() == Some(id) => {
                self.watch_readable(fd, &readiness);
            }
            Operation::ReadPoll(..) => {}
            Operation::WritePoll(readiness) => {
                readiness.write_poll.set(None);
                readiness.writable.raise();
            }
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        while self.operations.get_mut().iter().any(|(_, operation)| matches!(operation, Operation::File(..))) {
            self.submit_and_wait();
            self.reap();
        }
    }
}

impl Borrowed {
    fn file(file: &File) -> Self {
        Self { _file: file.clone(), _buffers: Vec::new(), _vectors: Vec::new() }
    }
}

async fn result_of(outcome: Rc<Outcome>) -> io::Result<usize> {
    poll_fn(|cx| outcome.done.poll(cx)).await;
    usize::try_from(outcome.result.get()).map_err(|_| io::Error::from_raw_os_error(-outcome.result.get()))
}
