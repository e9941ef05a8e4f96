//! A thread's handle on tasks, time, helpers and files.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_channel::oneshot;
use futures_lite::future;

use crate::append::Appender;
use crate::backend::Executor;
use crate::{AppendPath, BytePosition, Disk, File, HostOptions, Instant, SendPath, Sleep, Stream, Usage};

/// A task queue. When several have work, they share the thread in a fixed proportion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Work that a client waits for.
    Requests,
    /// Work that other nodes wait for. Its share equals that of requests.
    Replication,
    /// Work that nobody waits for. Its share is a tenth of that.
    Background,
}

/// A set of blocking helper threads. A job never queues behind those of another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Reads that missed the page cache.
    Reads,
    /// Opening, creating and renaming, which writers wait for.
    Files,
    /// Computing that would hold a shard for too long, and cannot yield.
    Compute,
    /// Slow work that nobody waits for: checkpoints, unlinking, closing.
    Background,
    /// Long computing that nobody waits for, on one thread of low priority.
    Cleaner,
    /// Resolving host names, which can take seconds.
    Names,
    /// The cryptography of TLS handshakes and logins, which anybody who can connect can ask for.
    Handshakes,
}

/// Room for one task, for [`Rt::run_or_spawn_in`].
pub struct Spare<F>(Option<Pin<Box<F>>>);

impl<F> Default for Spare<F> {
    fn default() -> Self {
        Self(None)
    }
}

struct Shared {
    executor: Rc<dyn Executor>,
    appender: Appender,
    send_path: SendPath,
}

/// The current thread's runtime. Clones are cheap, and stay on the thread.
#[derive(Clone)]
pub struct Rt(Rc<Shared>);

impl Rt {
    pub(crate) fn new(executor: Rc<dyn Executor>, options: HostOptions) -> Self {
        Self(Rc::new(Shared { executor, appender: Appender::new(options.append_path), send_path: options.send_path }))
    }

    pub(crate) fn executor(&self) -> &dyn Executor {
        &*self.0.executor
    }

    /// The monotonic clock, which all threads of a host share.
    pub fn now(&self) -> Instant {
        self.executor().now()
    }

    /// The same clock as it was last read, which costs nothing. The thread reads it before each task runs, around each
    /// inline append, and whenever a task offers to yield.
    pub fn recent(&self) -> Instant {
        self.executor().recent()
    }

    /// What the thread has done so far.
    pub fn usage(&self) -> Usage {
        self.executor().meter().usage(self.now())
    }

    /// Has `listener` told of each of the thread's [stalls](crate::STALL), as it ends. It must not hold an [`Rt`].
    pub fn on_stall(&self, listener: impl Fn(Range<Instant>) + 'static) {
        self.executor().meter().listen(Box::new(listener));
    }

    /// The output of `work`, and how long it has waited for jobs on [`Lane::Reads`].
    pub async fn timing_cold_reads<T>(&self, mut work: Pin<&mut impl Future<Output = T>>) -> (T, Duration) {
        let (meter, mut cold) = (self.executor().meter(), Duration::ZERO);
        // A wait is counted by the poll that ends it, so what is counted during a poll of `work` is its own.
        let poll = |cx: &mut Context<'_>| {
            let before = meter.cold_time();
            let progress = work.as_mut().poll(cx);
            cold += meter.cold_time() - before;
            progress
        };
        (future::poll_fn(poll).await, cold)
    }

    /// The wall clock, which may jump.
    pub fn unix_ms(&self) -> i64 {
        self.executor().unix_ms()
    }

    /// Random bits. Not for secrets.
    pub fn random_u64(&self) -> u64 {
        self.executor().random_u64()
    }

    /// Random bits, enough for an id. Not for secrets.
    pub fn random_u128(&self) -> u128 {
        u128::from(self.random_u64()) << 64 | u128::from(self.random_u64())
    }

    /// Runs `task` on this thread, starting after the current one has yielded.
    pub fn spawn(&self, queue: Queue, task: impl Future<Output = ()> + 'static) {
        self.executor().spawn(queue, Box::pin(task));
    }

    /// Runs `task` here and now, up to its first wait. Only if it has one does it become a task.
    pub fn run_or_spawn(&self, queue: Queue, task: impl Future<Output = ()> + 'static) {
        self.run_or_spawn_in(&mut Spare::default(), queue, task);
    }

    /// The same, in the memory of the last task that ended at once, so that such tasks allocate nothing.
    pub fn run_or_spawn_in<F: Future<Output = ()> + 'static>(&self, spare: &mut Spare<F>, queue: Queue, task: F) {
        let mut place = match spare.0.take() {
            Some(mut place) => {
                place.set(task);
                place
            }
            None => Box::pin(task),
        };
        match place.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(()) => spare.0 = Some(place),
            Poll::Pending => self.executor().spawn(queue, place),
        }
    }

    /// Lets other tasks run, if this one has had the thread for its time slice. Every long loop calls it.
    pub async fn yield_if_needed(&self) {
        if self.should_yield() {
            future::yield_now().await;
        }
    }

    /// Whether this task has had its time slice. If so, it must yield next.
    pub fn should_yield(&self) -> bool {
        self.executor().should_yield()
    }

    /// Lets the other tasks of this one's queue run, those included whose events have only just come.
    pub async fn yield_to_events(&self) {
        self.executor().look_for_events();
        future::yield_now().await;
    }

    /// Ends after `duration`.
    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }

    /// Ends at `deadline`.
    pub fn sleep_until(&self, deadline: Instant) -> Sleep {
        Sleep::new(self.clone(), deadline)
    }

    /// The output of `work`, or `None` if `duration` passes first.
    pub async fn timeout<T>(&self, duration: Duration, work: impl Future<Output = T>) -> Option<T> {
        let expired = async {
            self.sleep(duration).await;
            None
        };
        future::or(async { Some(work.await) }, expired).await
    }

    /// Runs `job` on a helper thread. It is queued by this call, and runs whether or not the result is awaited.
    /// Jobs are not ordered against each other, nor against writes in flight.
    pub fn blocking<T: Send + 'static, J: FnOnce(&Disk) -> T + Send + 'static>(
        &self,
        lane: Lane,
        job: J,
    ) -> impl Future<Output = T> + use<T, J> {
        let (sender, result) = oneshot::channel();
        self.executor().run_blocking(lane, Box::new(move |disk| drop(sender.send(job(disk)))));
        let cold_read = (lane == Lane::Reads).then(|| (self.clone(), self.now()));
        async move {
            let output = result.await.expect("a blocking job panicked");
            if let Some((rt, started)) = cold_read {
                let waited = rt.now() - started;
                rt.executor().meter().count(|usage| {
                    usage.cold_reads += 1;
                    usage.cold_time += waited;
                });
            }
            output
        }
    }

    /// Writes `buffers` end to end at `position`, and returns once they are all in the page cache.
    /// After an error any part of them may be there.
    pub async fn append(&self, file: &File, position: BytePosition, buffers: &mut [Bytes]) -> io::Result<()> {
        self.0.appender.append(self.executor(), file, position.0, buffers).await
    }

    /// The same, through the ring whatever the host's append path, for a thread that must never wait for a disk.
    pub async fn append_by_ring(&self, file: &File, position: BytePosition, buffers: &mut [Bytes]) -> io::Result<()> {
        Appender::new(AppendPath::Ring).append(self.executor(), file, position.0, buffers).await
    }

    /// As [`Rt::append`], if the write is one to make inline. If not, this does nothing and gives `None`.
    pub fn append_inline(&self, file: &File, position: BytePosition, buffers: &mut [Bytes]) -> Option<io::Result<()>> {
        self.0.appender.append_inline(self.executor(), file, position.0, buffers)
    }

    /// Makes the writes that completed before this call durable, by `fdatasync` through the ring.
    /// Never retry it: after a failure, Linux reports success for pages that it did not write.
    pub fn sync(&self, file: &File) -> impl Future<Output = io::Result<()>> + use<> {
        self.executor().ring_sync(file)
    }

    /// Asks the kernel to start writing a range out. It promises nothing, and keeps dirty pages from piling up until
    /// the kernel throttles a writer.
    pub fn start_writeback(&self, file: &File, position: BytePosition, length: u32) {
        self.executor().start_writeback(file, position.0, length);
    }

    /// Asks the file system to set space aside past a file's end, which makes writing there cheaper. It promises
    /// nothing. Truncating the file to its own length gives back what is unused.
    pub fn start_reserving(&self, file: &File, position: BytePosition, length: u32) {
        self.executor().start_reserving(file, position.0, length);
    }

    /// Appends exactly `length` bytes of the file to `into`. If they are cold, a helper reads them.
    pub async fn read(
        &self,
        file: &File,
        position: BytePosition,
        length: usize,
        into: &mut BytesMut,
    ) -> io::Result<()> {
        if length > 0 && !file.backend().read_cached(position.0, length, into) {
            let file = file.clone();
            // A plain read would leave read-ahead marks, which this thread would later trip.
            let read = move |disk: &Disk| {
                file.backend().load(position.0, length)?;
                disk.read_exact(&file, position, length)
            };
            let bytes = self.blocking(Lane::Reads, read).await?;
            into.extend_from_slice(&bytes);
        }
        Ok(())
    }

    /// The same, for bytes that go to a socket by [`SendPath::Copy`].
    pub async fn read_to_send(
        &self,
        file: &File,
        position: BytePosition,
        length: usize,
        into: &mut BytesMut,
    ) -> io::Result<()> {
        self.read(file, position, length, into).await?;
        self.executor().meter().count(|usage| usage.copied_bytes += length as u64);
        Ok(())
    }

    /// The host's choice of send path.
    pub fn send_path(&self) -> SendPath {
        self.0.send_path
    }

    /// Opens a TCP connection.
    pub async fn connect(&self, address: SocketAddr) -> io::Result<Stream> {
        Ok(crate::Socket::new(self.executor().connect(address).await?).open(self))
    }
}
