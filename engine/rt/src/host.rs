//! A machine, and the threads that run on it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use crate::backend::{Machine, ThreadJoin, ThreadMain};
use crate::{Disk, ListenOptions, Listener, Rt};

/// A shard's number on its node, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(pub usize);

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How [`Rt::append`] reaches the page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AppendPath {
    /// Inline, but through the ring for a large write, and for any write while the disk pushes back.
    #[default]
    Auto,
    /// Submitted to io_uring. It never stalls the thread, but the kernel may hand each write to a worker.
    Ring,
    /// One `pwritev` on the thread itself.
    Inline,
}

/// How a file's bytes reach a socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SendPath {
    /// Small ranges are copied, and the rest leave by `sendfile`.
    #[default]
    Auto,
    /// Zero-copy, by `sendfile`.
    Sendfile,
    /// Zero-copy, by `splice` through a pipe that the thread reuses.
    Splice,
    /// Read into memory, then written.
    Copy,
}

impl SendPath {
    /// Up to here, a copy into a write that is made anyway costs less than a system call of its own.
    const AUTO_COPY_MAX_BYTES: usize = 16 * 1024;

    /// Whether a range of this length should be copied rather than given to [`Stream::send_file`](crate::Stream).
    pub fn copies(self, length: usize) -> bool {
        match self {
            Self::Auto => length <= Self::AUTO_COPY_MAX_BYTES,
            Self::Sendfile | Self::Splice => false,
            Self::Copy => true,
        }
    }
}

/// The choices that hold for all threads of a host.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostOptions {
    /// How appends are written.
    pub append_path: AppendPath,
    /// How files are sent.
    pub send_path: SendPath,
}

/// What [`Host::spawn`] starts.
#[derive(Clone, Debug)]
pub struct ThreadOptions {
    /// The name that `top` and `perf` show. Linux keeps 15 bytes of it.
    pub name: String,
    /// The one CPU that the thread may run on.
    pub cpu: Option<usize>,
    /// How long the thread looks for more work before it sleeps.
    pub spin: Duration,
}

impl ThreadOptions {
    /// A thread that is not pinned and never spins.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), cpu: None, spin: Duration::ZERO }
    }

    /// The thread `shard-N`, pinned if there is a `cpu`.
    pub fn shard(shard: ShardId, cpu: Option<usize>) -> Self {
        Self { cpu, ..Self::named(format!("shard-{shard}")) }
    }
}

/// Why a thread could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The kernel lacks io_uring, or a policy forbids it.
    #[error("io_uring is not available: {0}")]
    NoIoUring(io::Error),
    /// The hard limit on locked memory is too low for a ring.
    #[error("io_uring needs {} KiB of locked memory, and the limit is {} KiB", .needed_bytes / 1024, .limit_bytes / 1024)]
    LockedMemory {
        /// What it takes.
        needed_bytes: u64,
        /// What is allowed.
        limit_bytes: u64,
    },
    /// The CPU does not exist, or the process may not use it.
    #[error("cannot pin a thread to CPU {cpu}: this process may run on CPUs {allowed:?}")]
    Cpu {
        /// The CPU that was asked for.
        cpu: usize,
        /// The CPUs to choose from.
        allowed: Vec<usize>,
    },
    /// The system ran out of threads, descriptors or memory.
    #[error("the system refused a thread or its io_uring: {0}")]
    Resources(io::Error),
}

impl StartError {
    /// The cure.
    pub fn help(&self) -> &'static str {
        match self {
            Self::NoIoUring(_) => {
                "use Linux 5.15 or later with `sysctl kernel.io_uring_disabled=0`; in a container, use a seccomp \
                 profile that allows io_uring_setup, io_uring_enter and io_uring_register"
            }
            Self::LockedMemory { .. } => "run `ulimit -l 8192`, or set LimitMEMLOCK=8M in the systemd unit",
            Self::Cpu { .. } => "choose among those CPUs, or turn pinning off",
            Self::Resources(_) => "raise `ulimit -l`, `ulimit -n` and `ulimit -u`, or start fewer shards",
        }
    }
}

/// One machine, real or simulated. Clones are the same machine.
#[derive(Clone)]
pub struct Host {
    machine: Arc<dyn Machine>,
    options: HostOptions,
}

impl Host {
    pub(crate) fn new(machine: Arc<dyn Machine>, options: HostOptions) -> Self {
        Self { machine, options }
    }

    /// This machine, on io_uring. It raises the soft limits on locked memory and open files to the hard ones,
    /// [prepares the process](crate::process::prepare_for_threads), and starts the blocking helpers, so call it from a
    /// thread that is not pinned.
    pub fn uring(options: HostOptions) -> Result<Self, StartError> {
        Ok(Self::new(Arc::new(crate::uring::UringMachine::start()?), options))
    }

    /// Starts a thread that runs `main`. When `main` ends, so does the thread, and its other tasks are dropped.
    pub fn spawn<F>(
        &self,
        options: ThreadOptions,
        main: impl FnOnce(Rt) -> F + Send + 'static,
    ) -> Result<Thread<F::Output>, StartError>
    where
        F: Future<Output: Send + 'static> + 'static,
    {
        let host_options = self.options;
        let result = Arc::new(Mutex::new(None));
        let place = result.clone();
        let main: ThreadMain = Box::new(move |executor| {
            Box::pin(async move {
                let output = main(Rt::new(executor, host_options)).await;
                *lock(&place) = Some(output);
            })
        });
        Ok(Thread { result, join: self.machine.spawn(options, main)? })
    }

    /// Blocking file calls, for use before threads start and after they end.
    pub fn disk(&self) -> Disk {
        self.machine.disk()
    }

    /// Binds a listening socket. A port that is taken is an error: `SO_REUSEPORT` is never set.
    pub fn bind(&self, address: SocketAddr, options: ListenOptions) -> io::Result<Listener> {
        self.machine.bind(address, options).map(Listener::new)
    }

    /// The addresses of a host name or of an address in text. It may block.
    pub fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        self.machine.resolve(name, port)
    }

    /// The CPUs that the process may run on, in order.
    pub fn cpus(&self) -> Vec<usize> {
        self.machine.cpus()
    }

    /// The machine's name.
    pub fn host_name(&self) -> String {
        self.machine.host_name()
    }

    /// How many descriptors the process may hold.
    pub fn open_file_limit(&self) -> usize {
        self.machine.open_file_limit()
    }

    /// Random bits, enough for an id. Not for secrets.
    pub fn random_u128(&self) -> u128 {
        u128::from(self.machine.random_u64()) << 64 | u128::from(self.machine.random_u64())
    }
}

/// A running thread. Dropping this leaves it running.
pub struct Thread<T> {
    result: Arc<Mutex<Option<T>>>,
    join: ThreadJoin,
}

impl<T> Thread<T> {
    /// Blocks until the thread has ended. In a simulation, call it only once [`Thread::is_finished`].
    ///
    /// # Panics
    /// If the thread panicked, or its simulated host crashed.
    pub fn join(self) -> T {
        (self.join)();
        lock(&self.result).take().expect("the thread ended without a result")
    }

    /// Whether the thread's main future has ended.
    pub fn is_finished(&self) -> bool {
        lock(&self.result).is_some()
    }
}

fn lock<T>(result: &Mutex<T>) -> MutexGuard<'_, T> {
    result.lock().expect("nothing that holds it can panic")
}
