//! Whole clusters under random load and random faults. The seed picks all three.
//!
//! A run follows its `plan`. While the `workload` and the `faults` go on, the `invariants` are checked at every change
//! on every node. The `ending` heals the cluster, demands progress, and hands what the clients saw to `history`.

mod ending;
mod faults;
mod history;
mod invariants;
mod moments;
mod plan;
mod run;
mod scripted;
mod sweep;
mod workload;

use std::rc::Rc;

use self::moments::Reached;
use self::run::Run;
use crate::harness::{Scenario, Task};

#[test]
fn clusters_keep_their_promises_under_random_faults() {
    sweep::sweep(200, |seed| Scenario::run(seed, campaign));
}

/// What is left of a run that passed.
#[derive(Debug, PartialEq, Eq)]
struct Summary {
    trace_hash: u64,
    reached: Reached,
    acknowledged: usize,
}

async fn campaign(world: Scenario) -> Summary {
    let run = Rc::new(Run::new(&world));
    run.cluster.start().await;
    let clients = workload::start(&run).await;
    Task::join_all(faults::start(&run)).await;
    ending::heal_and_check(&run, clients).await;

    let acknowledged = run.subjects.borrow().iter().map(|subject| subject.history.borrow().acknowledged()).sum();
    Summary { trace_hash: world.sim.trace_hash(), reached: run.moments.reached(), acknowledged }
}
