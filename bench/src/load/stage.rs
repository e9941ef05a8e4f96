//! What the producers and consumers of a run share. They are all on one thread.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ringmill_wire::Offset;
use tokio::sync::Notify;

use super::clock;
use super::cluster::Cluster;
use super::ledger::Ledger;
use super::meter::Meter;
use super::pool::ReadyBatch;
use super::workload::Workload;

pub(super) struct Stage {
    pub workload: Workload,
    pub cluster: Rc<Cluster>,
    pub pool: Vec<ReadyBatch>,
    pub ledger: RefCell<Ledger>,
    pub meter: RefCell<Meter>,
    /// The next offset to read in each partition.
    pub positions: Vec<Cell<Offset>>,
    /// Rung when a consumer has received something.
    pub received: Notify,
    /// The monotonic and the wall clock at one moment, so that a batch's timestamp costs no call.
    origin: (u64, u64),
}

impl Stage {
    pub fn new(workload: Workload, pool: Vec<ReadyBatch>, cluster: Rc<Cluster>, positions: Vec<Offset>) -> Self {
        Self {
            cluster,
            pool,
            ledger: RefCell::new(Ledger::new(workload.writers(), workload.partitions, workload.batch_records)),
            meter: RefCell::new(Meter::new()),
            positions: positions.into_iter().map(Cell::new).collect(),
            received: Notify::new(),
            origin: (clock::now_ns(), clock::unix_ms()),
            workload,
        }
    }

    /// The wall clock at a monotonic time.
    pub fn unix_ms(&self, time_ns: u64) -> u64 {
        self.origin.1 + time_ns.saturating_sub(self.origin.0) / 1_000_000
    }

    /// Whether the consumers have read this far.
    pub fn has_reached(&self, ends: &[Offset]) -> bool {
        self.positions.iter().zip(ends).all(|(position, end)| position.get() >= *end)
    }
}
