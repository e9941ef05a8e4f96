//! The real back end: glommio executors on Linux.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this module is the way to the world")]
#![allow(unsafe_code, reason = "io_uring and a few system calls have no safe wrapper")]

mod blocking;
mod events;
mod executor;
mod file;
mod ring;
mod socket;
mod wakes;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::RawFd;
use std::sync::Arc;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::blocking::BlockingHelpers;
use crate::backend::{BoundBackend, Machine, ThreadJoin, ThreadMain};
use crate::{Disk, ListenOptions, StartError, ThreadOptions};

/// glommio refuses to start with less.
const MIN_LOCKED_BYTES: u64 = 512 * 1024;
/// Room for this many takes 2 MiB of the kernel's memory.
const PREPARED_DESCRIPTORS: u64 = 256 * 1024;

pub(crate) struct UringMachine {
    helpers: Arc<BlockingHelpers>,
    disk: Disk,
    cpus: Vec<usize>,
    open_file_limit: u64,
}

impl UringMachine {
    pub(crate) fn start() -> Result<Self, StartError> {
        let limit_bytes = raise_limit(Resource::RLIMIT_MEMLOCK)?;
        if limit_bytes < MIN_LOCKED_BYTES {
            return Err(StartError::LockedMemory { needed_bytes: MIN_LOCKED_BYTES, limit_bytes });
        }
        let open_file_limit = raise_limit(Resource::RLIMIT_NOFILE)?;
        prepare_for_threads();
        ring::probe()?;
        let cpus = core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect();
        let disk = file::disk().map_err(StartError::Resources)?;
        let helpers = Arc::new(BlockingHelpers::start(&disk).map_err(StartError::Resources)?);
        Ok(Self { helpers, disk, cpus, open_file_limit })
    }
}

/// See [`crate::process::prepare_for_threads`].
pub(crate) fn prepare_for_threads() {
    // glommio registers for `membarrier`.
    glommio::early_init();
    // The table of descriptors grows to hold the highest, and never shrinks. A failure here only costs time later.
    let room = raise_limit(Resource::RLIMIT_NOFILE).unwrap_or(0).min(PREPARED_DESCRIPTORS) as RawFd;
    if let Ok(copy) = fcntl(io::stderr(), FcntlArg::F_DUPFD_CLOEXEC(room - 1)) {
        _ = nix::unistd::close(copy);
    }
}

/// Raises a soft limit to the hard one where that is allowed, and returns the limit in force.
fn raise_limit(resource: Resource) -> Result<u64, StartError> {
    let (soft, hard) = getrlimit(resource).map_err(|errno| StartError::Resources(errno.into()))?;
    Ok(setrlimit(resource, hard, hard).map_or(soft, |()| hard))
}

impl Machine for UringMachine {
    fn spawn(&self, options: ThreadOptions, main: ThreadMain) -> Result<ThreadJoin, StartError> {
        if let Some(cpu) = options.cpu.filter(|cpu| !self.cpus.contains(cpu)) {
            return Err(StartError::Cpu { cpu, allowed: self.cpus.clone() });
        }
        executor::spawn(options, self.cpus.clone(), self.helpers.clone(), main)
    }

    fn disk(&self) -> Disk {
        self.disk.clone()
    }

    fn bind(&self, address: SocketAddr, options: ListenOptions) -> io::Result<Box<dyn BoundBackend>> {
        Ok(Box::new(socket::Bound::new(address, options)?))
    }

    fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok((name, port).to_socket_addrs()?.collect())
    }

    fn cpus(&self) -> Vec<usize> {
        self.cpus.clone()
    }

    fn host_name(&self) -> String {
        nix::unistd::gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
    }

    fn open_file_limit(&self) -> usize {
        self.open_file_limit.try_into().unwrap_or(usize::MAX)
    }

    fn random_u64(&self) -> u64 {
        rand::TryRngCore::try_next_u64(&mut rand::rngs::OsRng).expect("the kernel supplies random bytes")
    }
}
