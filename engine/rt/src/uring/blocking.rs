//! The threads that make blocking calls for the executors.

use std::io;

use nix::libc;

use crate::backend::BlockingJob;
use crate::{Disk, Lane};

/// Enough to keep a disk's queue busy; they sleep when there is no work.
const DISK_THREADS: usize = 4;
/// Few, as they compete with the shards for CPUs.
const COMPUTE_THREADS: usize = 2;
/// So that a name which is slow to resolve does not hold up the rest.
const RESOLVER_THREADS: usize = 4;
/// Against a busy shard on its CPU, a thread this nice gets about a tenth of the time.
const LOW_NICENESS: i32 = 10;

/// How a lane's threads fare against a shard that wants their CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Priority {
    Equal,
    /// For work that is heavy on the CPU and can go on for long, as when a consumer replays a log from the disk.
    Low,
}

/// The threads end once this is dropped and their queues are empty.
pub(super) struct BlockingHelpers {
    reads: flume::Sender<BlockingJob>,
    files: flume::Sender<BlockingJob>,
    compute: flume::Sender<BlockingJob>,
    background: flume::Sender<BlockingJob>,
    cleaner: flume::Sender<BlockingJob>,
    names: flume::Sender<BlockingJob>,
    handshakes: flume::Sender<BlockingJob>,
}

impl BlockingHelpers {
    pub(super) fn start(disk: &Disk) -> io::Result<Self> {
        Ok(Self {
            reads: start_lane("io-read", DISK_THREADS, Priority::Low, disk)?,
            files: start_lane("io-file", DISK_THREADS, Priority::Equal, disk)?,
            compute: start_lane("compute", COMPUTE_THREADS, Priority::Equal, disk)?,
            background: start_lane("io-slow", DISK_THREADS, Priority::Equal, disk)?,
            cleaner: start_lane("cleaner", 1, Priority::Low, disk)?,
            names: start_lane("resolver", RESOLVER_THREADS, Priority::Equal, disk)?,
            handshakes: start_lane("handshake", COMPUTE_THREADS, Priority::Equal, disk)?,
        })
    }

    pub(super) fn run(&self, lane: Lane, job: BlockingJob) {
        let queue = match lane {
            Lane::Reads => &self.reads,
            Lane::Files => &self.files,
            Lane::Compute => &self.compute,
            Lane::Background => &self.background,
            Lane::Cleaner => &self.cleaner,
            Lane::Names => &self.names,
            Lane::Handshakes => &self.handshakes,
        };
        assert!(queue.send(job).is_ok(), "every helper of a lane has panicked");
    }
}

/// A batch thread that wakes does not take the CPU from a shard. On Linux, both settings are the calling thread's
/// alone. If they are refused, it works all the same.
fn lower_priority() {
    // SAFETY: zeros are a valid `sched_param`, which the call only reads.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) };
    // SAFETY: the call takes a number, and touches no memory.
    unsafe { libc::nice(LOW_NICENESS) };
}

fn start_lane(name: &str, threads: usize, priority: Priority, disk: &Disk) -> io::Result<flume::Sender<BlockingJob>> {
    let (queue, jobs) = flume::unbounded::<BlockingJob>();
    for number in 0..threads {
        let (jobs, disk) = (jobs.clone(), disk.clone());
        let work = move || {
            if priority == Priority::Low {
                lower_priority();
            }
            jobs.iter().for_each(|job| job(&disk));
        };
        std::thread::Builder::new().name(format!("{name}-{number}")).spawn(work)?;
    }
    Ok(queue)
}
