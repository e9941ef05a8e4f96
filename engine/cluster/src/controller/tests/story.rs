//! What brokers do and say, and a short way to tell the state of partition 0 of topic `t`.

use ringmill_wire::{LeaderEpoch, Offset};

use super::*;

/// How a broker's last run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Clean,
    Crash,
    /// Its disk has been replaced since.
    Wipe,
}

impl Cluster {
    /// Brokers from 1 to the highest of `replicas`, and on those the one partition of topic `t`.
    pub(super) fn holding(replicas: &[i32], min_isr: u32) -> Self {
        let mut cluster = Self::of(*replicas.iter().max().unwrap());
        let configs = vec![("min.insync.replicas".into(), Some(min_isr.to_string()))];
        cluster.create(NewTopic { assignments: vec![(0, ids(replicas))], configs, ..topic("t", -1) }).unwrap();
        cluster
    }

    pub(super) fn epoch(&self, broker: i32) -> BrokerEpoch {
        self.committed.broker(BrokerId(broker)).unwrap().epoch
    }

    pub(super) fn broker_state(&self, broker: i32) -> BrokerState {
        self.committed.broker(BrokerId(broker)).unwrap().state
    }

    /// What a new start of the broker would send.
    pub(super) fn registration(&mut self, broker: i32, stop: Stop) -> Registration {
        self.random += 1;
        let last = self.committed.broker(BrokerId(broker));
        let kept = last.filter(|_| stop != Stop::Wipe).map(|last| last.directories.clone());
        Registration {
            id: BrokerId(broker),
            incarnation: self.random,
            directories: kept.unwrap_or_else(|| vec![DirectoryId::from_random(self.random)]),
            shards: 4,
            clean_epoch: last.filter(|_| stop == Stop::Clean).map(|last| last.epoch),
            replaces: last.map(|last| last.epoch),
            ..Registration::default()
        }
    }

    pub(super) fn register(&mut self, registration: Registration) -> Result<BrokerEpoch, ApiError> {
        let ControllerResponse::RegisterBroker(epoch) = self.ask(ControllerRequest::RegisterBroker(registration))
        else {
            panic!("the answer is to another request")
        };
        epoch
    }

    /// Registers the broker, which stays fenced.
    pub(super) fn boot(&mut self, broker: i32, stop: Stop) -> &mut Self {
        let registration = self.registration(broker, stop);
        self.register(registration).unwrap();
        self
    }

    pub(super) fn start(&mut self, broker: i32, stop: Stop) -> &mut Self {
        self.boot(broker, stop).activate(broker)
    }

    /// Starts the broker with a registration that `edit` has changed.
    pub(super) fn start_with(&mut self, broker: i32, stop: Stop, edit: impl FnOnce(&mut Registration)) -> &mut Self {
        let mut registration = self.registration(broker, stop);
        edit(&mut registration);
        self.register(registration).unwrap();
        self.activate(broker)
    }

    pub(super) fn activate(&mut self, broker: i32) -> &mut Self {
        self.activate_with(broker, Vec::new(), Vec::new())
    }

    pub(super) fn activate_with(
        &mut self,
        id: i32,
        doubtful: Vec<PartitionId>,
        offline: Vec<PartitionId>,
    ) -> &mut Self {
        let (broker, epoch) = (BrokerId(id), self.epoch(id));
        let answer = self.ask(ControllerRequest::ActivateBroker { broker, epoch, doubtful, offline });
        assert_eq!(answer, ControllerResponse::ActivateBroker(Ok(())));
        self
    }

    pub(super) fn resign(&mut self, broker: i32) -> &mut Self {
        let answer = self.ask(ControllerRequest::ResignBroker { broker: BrokerId(broker), epoch: self.epoch(broker) });
        assert_eq!(answer, ControllerResponse::ResignBroker(Ok(())));
        self
    }

    pub(super) fn fence(&mut self, broker: i32) -> &mut Self {
        let answer = self.ask(ControllerRequest::FenceBroker { broker: BrokerId(broker), epoch: self.epoch(broker) });
        assert_eq!(answer, ControllerResponse::FenceBroker(Ok(())));
        self
    }

    pub(super) fn id(&self) -> PartitionId {
        PartitionId { topic: self.topic("t").id(), index: 0 }
    }

    pub(super) fn partition(&self) -> &Partition {
        self.committed.partition(self.id()).unwrap()
    }

    /// The request by which the leader would ask for this ISR now.
    pub(super) fn proposal(&self, isr: &[i32]) -> ControllerRequest {
        let Partition { leader, leader_epoch, partition_epoch, isr: old, .. } = self.partition().clone();
        let added = ids(isr).into_iter().filter(|id| !old.contains(id)).map(|id| (id, self.epoch(id.0))).collect();
        let proposals =
            vec![IsrProposal { id: self.id(), leader_epoch, partition_epoch, isr: ids(isr), added, abdicates: false }];
        ControllerRequest::AlterIsr { broker: leader, epoch: self.epoch(leader.0), proposals }
    }

    pub(super) fn propose(&mut self, isr: &[i32]) -> &mut Self {
        self.ask(self.proposal(isr));
        self
    }

    /// The request by which a broker would tell now how far its log reaches.
    pub(super) fn log_report(&self, broker: i32, last_epoch: i32, end: i64) -> ControllerRequest {
        let (id, leader_epoch) = (self.id(), self.partition().leader_epoch);
        let logs = vec![LogReport { id, leader_epoch, last_epoch: LeaderEpoch(last_epoch), end: Offset(end) }];
        self.report(broker, ReplicaReport { logs, ..ReplicaReport::default() })
    }

    pub(super) fn tell_log(&mut self, broker: i32, last_epoch: i32, end: i64) -> &mut Self {
        self.ask(self.log_report(broker, last_epoch, end));
        self
    }

    pub(super) fn fail_log(&mut self, broker: i32) -> &mut Self {
        self.ask(self.report(broker, ReplicaReport { offline: vec![self.id()], ..ReplicaReport::default() }));
        self
    }

    pub(super) fn restore_log(&mut self, broker: i32) -> &mut Self {
        self.ask(self.report(broker, ReplicaReport { restored: vec![self.id()], ..ReplicaReport::default() }));
        self
    }

    pub(super) fn reopen_log(&mut self, broker: i32) -> &mut Self {
        self.ask(self.report(broker, ReplicaReport { reopened: vec![self.id()], ..ReplicaReport::default() }));
        self
    }

    pub(super) fn report(&self, broker: i32, report: ReplicaReport) -> ControllerRequest {
        ControllerRequest::ReportReplicas { broker: BrokerId(broker), epoch: self.epoch(broker), report }
    }

    /// With no target, cancels the move.
    pub(super) fn try_to_move(&mut self, target: Option<&[i32]>) -> Result<(), ApiError> {
        let request = ControllerRequest::Reassign { moves: vec![(self.id(), target.map(ids))], keeps_factor: false };
        let ControllerResponse::Reassign(mut results) = self.ask(request) else {
            panic!("the answer is to another request")
        };
        results.remove(0)
    }

    pub(super) fn elect(&mut self, election: Election) -> ErrorCode {
        let request = ControllerRequest::ElectLeaders { partitions: vec![self.id()], election };
        let ControllerResponse::ElectLeaders(results) = self.ask(request) else {
            panic!("the answer is to another request")
        };
        codes(&results)[0]
    }

    /// The request by which the leader would make way for its heir now.
    pub(super) fn abdication(&self) -> ControllerRequest {
        let mut request = self.proposal(&self.partition().isr.iter().map(|id| id.0).collect::<Vec<_>>());
        if let ControllerRequest::AlterIsr { proposals, .. } = &mut request {
            proposals[0].abdicates = true;
        }
        request
    }

    pub(super) fn abdicate(&mut self) -> &mut Self {
        self.ask(self.abdication());
        self
    }

    pub(super) fn configure(&mut self, resource: ConfigResource, key: &str, value: &str) -> &mut Self {
        assert_eq!(self.alter(vec![set(resource, &[(key, value)])], false), [ErrorCode::None]);
        self
    }

    /// Asserts the leader and each set that is not empty, as in `leader 1, isr [1], elr [2, 3]`.
    #[track_caller]
    pub(super) fn shows(&mut self, expected: &str) -> &mut Self {
        let Partition { leader, isr, elr, last_known, offline, .. } = self.partition();
        let mut text = if *leader == BrokerId::NONE { "no leader".to_owned() } else { format!("leader {leader}") };
        for (name, set) in [("isr", isr), ("elr", elr), ("last known", last_known), ("offline", offline)] {
            let mut set: Vec<_> = set.iter().map(|id| id.0).collect();
            set.sort_unstable();
            text.extend((!set.is_empty()).then(|| format!(", {name} {set:?}")));
        }
        text.extend(self.partition().heir.map(|heir| format!(", heir {heir}")));
        assert_eq!(text, expected);
        self
    }
}
