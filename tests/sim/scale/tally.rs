//! The counts, and how a story reads them.

use std::cell::Cell;
use std::ops::{Div, Mul, Sub};
use std::rc::Rc;

use ringmill_cluster::visits;
use ringmill_rt::sim::WorkCounts;

use crate::harness::{Cluster, Scenario, secs};

/// The first five are the nodes' alone. Allocations include those of the simulation and the client, on the same thread.
pub const COLUMNS: [&str; 8] =
    ["messages", "sends", "polls", "loop turns", "file ops", "visits", "allocations", "KiB allocated"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally(pub [f64; COLUMNS.len()]);

impl Tally {
    pub fn of(&self, column: &str) -> f64 {
        self.0[COLUMNS.iter().position(|name| *name == column).unwrap()]
    }

    pub fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|column| self.0[column].max(other.0[column])))
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|column| self.0[column] - other.0[column]))
    }
}

impl Mul<f64> for Tally {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|count| count * factor))
    }
}

impl Div<f64> for Tally {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        Self(self.0.map(|count| count / divisor))
    }
}

/// Allocations can be read only between two stretches of the simulation, so a story that wants them ends a stretch.
#[derive(Default)]
pub struct Counters {
    is_wanted: Cell<bool>,
    allocations: Cell<u64>,
    allocated_bytes: Cell<u64>,
}

impl Counters {
    pub fn run<T: 'static>(story: impl AsyncFnOnce(Scenario, Rc<Self>) -> T + 'static) -> T {
        let (counters, output) = (Rc::new(Self::default()), Rc::new(Cell::new(None)));
        let (own, slot) = (counters.clone(), output.clone());
        let sim = Scenario::launch(0, async move |world| {
            slot.set(Some(story(world, own.clone()).await));
            own.is_wanted.set(true);
        });
        loop {
            let stretch = || assert!(sim.run_until(secs(3600), || counters.is_wanted.take()), "the story is stuck");
            let allocated = allocation_counter::measure(stretch);
            counters.allocations.update(|sum| sum + allocated.count_total);
            counters.allocated_bytes.update(|sum| sum + allocated.bytes_total);
            if let Some(output) = output.take() {
                return output;
            }
        }
    }

    /// The sums over all nodes so far.
    pub async fn read(&self, cluster: &Cluster) -> Tally {
        self.is_wanted.set(true);
        futures_lite::future::yield_now().await;
        let sum = |count: fn(WorkCounts) -> u64| -> u64 {
            cluster.nodes().map(|node| count(node.machine.work_counts())).sum()
        };
        let counts = [
            sum(|work| work.messages),
            sum(|work| work.sends),
            sum(|work| work.polls),
            sum(|work| work.loop_turns),
            cluster.nodes().map(|node| node.machine.file_operations()).sum(),
            visits::so_far(),
            self.allocations.get(),
            self.allocated_bytes.get() / 1024,
        ];
        Tally(counts.map(|count| count as f64))
    }
}
