//! Random histories of one partition, beside a model of its logs.
//!
//! The image refuses every illegal transition as it is applied. What is checked here is that the sets mean what they
//! say: whoever they name holds every committed record.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const BROKERS: [i32; 4] = [1, 2, 3, 4];

#[derive(Clone, Copy, Debug)]
enum Event {
    Write,
    Copy(i32),
    ProposeToAdd(i32),
    ProposeToDrop(i32),
    /// A request that has been made reaches the controller, for the first time or again.
    Deliver(prop::sample::Index),
    Fence(i32),
    Resign(i32),
    Activate(i32),
    Restart(i32, Stop),
    LosePower(i32),
    FailDisk(i32),
    Report(i32),
    SetMinIsr(u32),
    NewController,
    /// To the brokers whose bits are set, or with none back to the origin.
    Move(u8),
    ElectPreferred,
    Abdicate,
}

fn event() -> impl Strategy<Value = Event> {
    let broker = || prop::sample::select(&BROKERS[..]);
    prop_oneof![
        6 => Just(Event::Write),
        8 => broker().prop_map(Event::Copy),
        6 => broker().prop_map(Event::ProposeToAdd),
        2 => broker().prop_map(Event::ProposeToDrop),
        8 => any::<prop::sample::Index>().prop_map(Event::Deliver),
        2 => broker().prop_map(Event::Fence),
        1 => broker().prop_map(Event::Resign),
        8 => broker().prop_map(Event::Activate),
        3 => (broker(), prop::sample::select(&[Stop::Clean, Stop::Crash, Stop::Crash, Stop::Wipe][..]))
            .prop_map(|(broker, stop)| Event::Restart(broker, stop)),
        2 => broker().prop_map(Event::LosePower),
        1 => broker().prop_map(Event::FailDisk),
        4 => broker().prop_map(Event::Report),
        1 => (1..=4u32).prop_map(Event::SetMinIsr),
        1 => Just(Event::NewController),
        2 => (0..16u8).prop_map(Event::Move),
        1 => Just(Event::ElectPreferred),
        3 => Just(Event::Abdicate),
    ]
}

struct Model {
    cluster: Cluster,
    /// A record is the epoch in which it was written.
    logs: BTreeMap<i32, Vec<i32>>,
    committed: Vec<i32>,
    sent: Vec<ControllerRequest>,
    /// The follower that the leader has proposed to add, and the partition epoch that this is good for.
    proposed: Option<(crate::PartitionEpoch, i32)>,
    /// How many more logs may be lost before the next commit: one fewer than the minimum ISR at the last.
    spare_copies: u32,
}

impl Model {
    fn new(min_isr: u32) -> Self {
        let (cluster, logs) = (Cluster::holding(&BROKERS, min_isr), BROKERS.map(|id| (id, Vec::new())).into());
        Self { cluster, logs, committed: Vec::new(), sent: Vec::new(), proposed: None, spare_copies: min_isr - 1 }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Write | Event::Copy(_) | Event::ProposeToAdd(_) | Event::ProposeToDrop(_) | Event::Abdicate => {
                self.lead(event);
            }
            Event::Move(bits) => {
                let target: Vec<_> = BROKERS.into_iter().filter(|id| bits >> (id - 1) & 1 == 1).collect();
                _ = self.cluster.try_to_move(Some(&target[..]).filter(|target| !target.is_empty()));
            }
            Event::ElectPreferred => _ = self.cluster.elect(Election::Preferred),
            Event::Deliver(_) if self.sent.is_empty() => {}
            Event::Deliver(which) => _ = self.cluster.ask(which.get(self.sent.rchunks(3).next().unwrap()).clone()),
            Event::Fence(id) => _ = self.cluster.fence(id),
            Event::Resign(id) => _ = self.cluster.resign(id),
            Event::Activate(id) => _ = self.cluster.activate(id),
            Event::Restart(id, Stop::Wipe) if self.may_lose(id, 0) => _ = self.cluster.fence(id).boot(id, Stop::Wipe),
            Event::LosePower(id) if self.may_lose(id, self.logs[&id].len() / 2) => {
                _ = self.cluster.boot(id, Stop::Crash)
            }
            Event::FailDisk(id) if self.may_lose(id, 0) => _ = self.cluster.fail_log(id),
            Event::Restart(_, Stop::Wipe) | Event::LosePower(_) | Event::FailDisk(_) => {}
            Event::Restart(id, stop) => _ = self.cluster.boot(id, stop),
            Event::Report(id) => self.sent.push(self.report(id)),
            Event::SetMinIsr(min) => _ = self.cluster.configure(named("t"), "min.insync.replicas", &min.to_string()),
            Event::NewController => self.cluster.restart_controller(SETTINGS),
        }
    }

    /// Cuts a log short, unless that would be one loss too many.
    fn may_lose(&mut self, id: i32, kept: usize) -> bool {
        let Some(spare) = self.spare_copies.checked_sub(1) else { return false };
        self.spare_copies = spare;
        self.logs.get_mut(&id).unwrap().truncate(kept);
        true
    }

    fn report(&self, id: i32) -> ControllerRequest {
        self.cluster.log_report(id, self.logs[&id].last().copied().unwrap_or(-1), self.logs[&id].len() as i64)
    }

    fn lead(&mut self, event: Event) {
        let partition = self.cluster.partition().clone();
        let Some(log) = self.logs.get(&partition.leader.0).cloned() else { return };
        let mut isr: Vec<_> = partition.isr.iter().map(|id| id.0).collect();
        let pending = self.proposed.filter(|(epoch, _)| *epoch == partition.partition_epoch).map(|(_, id)| id);
        match event {
            Event::Write => self.logs.get_mut(&partition.leader.0).unwrap().push(partition.leader_epoch.0),
            Event::Abdicate => self.sent.push(self.cluster.abdication()),
            Event::Copy(id)
                if partition.replicas.contains(&BrokerId(id)) && !partition.offline.contains(&BrokerId(id)) =>
            {
                self.logs.insert(id, log.clone());
                let is_everywhere = isr.iter().chain(&pending).all(|member| self.logs[member] == log);
                if is_everywhere && isr.len() >= partition.min_isr as usize {
                    (self.committed, self.spare_copies) = (log, partition.min_isr - 1);
                }
            }
            Event::ProposeToAdd(id) if pending.is_none() && self.logs[&id] == log && !isr.contains(&id) => {
                isr.push(id);
                self.proposed = Some((partition.partition_epoch, id));
                self.sent.push(self.cluster.proposal(&isr));
            }
            Event::ProposeToDrop(id) => {
                isr.retain(|member| *member != id);
                self.sent.push(self.cluster.proposal(&isr));
            }
            _ => {}
        }
    }

    fn check(&mut self) {
        let partition = self.cluster.partition();
        let removed = self.logs.iter_mut().filter(|(id, _)| !partition.replicas.contains(&BrokerId(**id)));
        removed.for_each(|(_, log)| log.clear());
        for id in partition.isr.iter().chain(&partition.elr) {
            assert!(self.logs[&id.0].starts_with(&self.committed), "{id} lacks committed records in {partition:?}");
        }
        // A lower minimum lets the ISR shrink with nobody remembered, so it lowers the promise at once.
        self.spare_copies = self.spare_copies.min(partition.min_isr - 1);

        let can_lead = |id: &BrokerId| self.cluster.broker_state(id.0) == BrokerState::Active;
        let has_heir = partition.isr.iter().chain(&partition.elr).any(can_lead);
        assert!(
            !has_heir || (partition.isr.contains(&partition.leader) && can_lead(&partition.leader)),
            "{partition:?}"
        );
    }

    fn heal(&mut self) {
        for id in BROKERS {
            self.cluster.activate(id).restore_log(id);
            self.check();
        }
        for id in BROKERS {
            self.cluster.ask(self.report(id));
            self.check();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_history_within_the_promise_loses_a_committed_record_or_ends_leaderless(
        min_isr in 1..=4u32,
        events in prop::collection::vec(event(), 0..200),
    ) {
        let mut model = Model::new(min_isr);
        for event in events {
            model.handle(event);
            model.check();
        }
        model.heal();
        prop_assert_ne!(model.cluster.partition().leader, BrokerId::NONE);

        let mut snapshot = Image::default();
        model.cluster.committed.records().iter().for_each(|record| snapshot.apply(record).unwrap());
        prop_assert_eq!(&snapshot, model.cluster.controller.image());
    }
}
