//! Picks faults, their victims and their moments. Each fault cleans up after itself.

mod budget;
mod disks;
mod links;
mod processes;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use ringmill_wire::{BrokerId, PartitionId};

use self::budget::Budget;
use super::moments::{Moment, State};
use super::run::Run;
use crate::harness::{Broker, Death, Scenario, Task, millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash,
    PowerLoss,
    /// Of every node at once.
    Blackout,
    PlannedStop,
    Pause,
    PauseShard,
    ClockJump,
    DiskError,
    FullDisk,
    SlowDisk,
    /// A stopped broker loses its disk, or one segment.
    LostFiles,
    /// From every other node, and not from the clients.
    Isolation,
    /// The same, of a leader until another has taken over.
    Coup,
    /// Of one link, in one direction or both.
    Cut,
    Reset,
    LateDelivery,
}

impl Fault {
    /// Each with its weight.
    const ALL: [(Self, usize); 16] = [
        (Self::Crash, 3),
        (Self::PowerLoss, 3),
        (Self::Blackout, 1),
        (Self::PlannedStop, 2),
        (Self::Pause, 1),
        (Self::PauseShard, 1),
        (Self::ClockJump, 1),
        (Self::DiskError, 1),
        (Self::FullDisk, 1),
        (Self::SlowDisk, 1),
        (Self::LostFiles, 1),
        (Self::Isolation, 1),
        (Self::Coup, 3),
        (Self::Cut, 2),
        (Self::Reset, 1),
        (Self::LateDelivery, 2),
    ];

    pub fn choose_some(world: &Scenario) -> Vec<Self> {
        let always = world.choose(&[Self::Crash, Self::Coup]);
        let all = Self::ALL.into_iter().flat_map(|(fault, weight)| vec![fault; weight]);
        all.filter(|_| world.one_in(2)).chain([always]).collect()
    }
}

/// The states that are worth a fault, because something is half done.
const TRANSITIONS: [State; 7] = [
    State::Elected,
    State::JoinProposed,
    State::Truncated,
    State::LogRestarted,
    State::BelowMinIsr,
    State::BrokerRegistered,
    State::ControllerChanged,
];

const TRANSACTION_STEPS: [State; 3] = [State::TransactionOpening, State::TransactionEnding, State::TransactionDecided];
const MOVES: [State; 3] = [State::ReplicaAdded, State::ReplicaRemoved, State::HeirNamed];
const REBALANCES: [State; 2] = [State::ClassicRebalance, State::ConsumerRebalance];

struct Nemesis {
    run: Rc<Run>,
    budget: RefCell<Budget>,
    /// The nodes whose process or disk some fault has in hand.
    held: RefCell<BTreeSet<BrokerId>>,
    /// The nodes whose disk has been full since they started. A log of theirs may have failed, and wait to be reopened.
    cramped: RefCell<BTreeSet<BrokerId>>,
}

/// The tasks end once the time for faults is up and all are undone.
pub fn start(run: &Rc<Run>) -> Vec<Task<()>> {
    let budget = RefCell::new(Budget::new(run.plan.promise));
    let nemesis = Rc::new(Nemesis { run: run.clone(), budget, held: RefCell::default(), cramped: RefCell::default() });
    let end = run.world.rt.now() + run.plan.fault_time;
    let strike = |nemesis: Rc<Nemesis>| async move {
        while nemesis.world().rt.now() < end {
            nemesis.strike().await;
        }
    };
    (0..run.plan.concurrent_faults).map(|_| run.world.spawn(strike(nemesis.clone()))).collect()
}

impl Nemesis {
    fn world(&self) -> &Scenario {
        &self.run.world
    }

    async fn strike(&self) {
        let (world, plan) = (self.world(), &self.run.plan);
        let (aim, fault) = (self.choose_aim(), world.choose(&plan.faults));
        let is_aim = |moment: &Moment| moment.state == aim || moment.state == State::JoinProposed && world.one_in(4);
        world.sleep(world.pick_time(plan.session_timeout)).await;
        match world.rt.timeout(world.pick_time(plan.session_timeout * 2), self.run.moments.next(is_aim)).await {
            Some(Moment { state: State::JoinProposed, node, peer: Some(joiner), .. }) if !world.one_in(3) => {
                self.hold_proposal(self.node(node), self.node(joiner)).await;
            }
            Some(Moment { state: State::Elected, node, .. }) if world.one_in(2) => {
                self.hold_followers(self.node(node)).await
            }
            Some(Moment { state, node, peer, .. }) if TRANSACTION_STEPS.contains(&state) && world.one_in(3) => {
                self.hold_step(self.node(node), peer.map(|peer| self.node(peer))).await;
            }
            Some(Moment { node, peer, .. }) => {
                self.wait_a_moment().await;
                self.inflict(fault, self.node(peer.filter(|_| world.one_in(2)).unwrap_or(node))).await;
            }
            None => {
                self.run.stirred.notify();
                self.wait_a_moment().await;
                self.inflict(fault, self.victim()).await;
            }
        }
    }

    fn choose_aim(&self) -> State {
        let (world, plan) = (self.world(), &self.run.plan);
        match world.pick(0..8) {
            0..3 if plan.has_transactions() => world.choose(&TRANSACTION_STEPS),
            3 if plan.group.is_some() => world.choose(&REBALANCES),
            4..6 if plan.has_moves => world.choose(&MOVES),
            _ => world.choose(&TRANSITIONS),
        }
    }

    async fn inflict(&self, fault: Fault, node: &Broker) {
        tracing::info!("{fault:?} at node {}", node.id);
        match fault {
            Fault::Isolation => self.isolate(node).await,
            Fault::Coup => self.depose().await,
            Fault::Cut => self.cut(node).await,
            Fault::Reset => self.reset(node),
            Fault::LateDelivery => self.deliver_late(node).await,
            Fault::ClockJump => {
                self.run.has_clock_jumped.set(true);
                node.machine.shift_wall_clock(self.world().choose(&[-20_000, -50, 50, 20_000]));
            }
            Fault::Blackout => self.black_out().await,
            Fault::Crash => self.holding(node, self.kill(node, Death::Crash)).await,
            Fault::PowerLoss => self.holding(node, self.kill(node, Death::PowerLoss)).await,
            Fault::PlannedStop => self.holding(node, self.stop_and_start(node)).await,
            Fault::Pause => self.holding(node, self.pause(node)).await,
            Fault::PauseShard => self.holding(node, self.pause_shard(node)).await,
            Fault::DiskError => self.holding(node, self.fail_disk(node)).await,
            Fault::FullDisk => self.holding(node, self.fill_disk(node)).await,
            Fault::SlowDisk => self.holding(node, self.slow_disk(node)).await,
            Fault::LostFiles => self.holding(node, self.lose_files(node)).await,
        }
    }

    /// Does nothing if another fault has the node in hand.
    async fn holding(&self, node: &Broker, fault: impl Future<Output = ()>) {
        if self.held.borrow_mut().insert(node.id) {
            assert!(node.is_running(), "node {} has ended by itself: {:?}", node.id, node.take_outcome());
            fault.await;
            self.held.borrow_mut().remove(&node.id);
        }
    }

    fn node(&self, id: BrokerId) -> &Broker {
        self.run.cluster.node(id)
    }

    /// One that clients work on, or a coordinator's.
    fn any_partition(&self) -> PartitionId {
        match self.world().pick(0..6) {
            0 => self.run.offsets_log(),
            1..3 if self.run.plan.has_transactions() => self.run.transactions_log(),
            _ => self.world().choose(&self.run.subjects.borrow()).id,
        }
    }

    /// A leader, the controller, or any node.
    fn victim(&self) -> &Broker {
        match (self.world().pick(0..6), self.run.leader_of(self.any_partition())) {
            (0..2, Some(leader)) => self.node(leader),
            (2, _) => self.node(self.run.invariants.likely_controller()),
            _ => self.world().choose(&self.run.cluster.nodes().collect::<Vec<_>>()),
        }
    }

    /// For anything up to a round trip or a sync.
    async fn wait_a_moment(&self) {
        self.world().sleep(self.world().pick_time(self.world().choose(&[Duration::ZERO, millis(1), millis(4)]))).await;
    }

    /// A blip, or something on either side of the timeouts.
    fn span(&self) -> Duration {
        let (world, timeout) = (self.world(), self.run.plan.session_timeout);
        world.choose(&[Duration::ZERO, timeout / 2, timeout])
            + world.pick_time(world.choose(&[timeout / 20, timeout, timeout * 2]))
    }

    async fn linger(&self) {
        self.world().sleep(self.span()).await;
    }
}
