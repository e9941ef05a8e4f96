//! A broker's life: registration, activation, resignation, fencing and removal.
//! Each moves all its partitions in one decision.

use std::collections::BTreeSet;
use std::ops::Range;

use ringmill_wire::{ApiError, BrokerId, ErrorCode, PartitionId, ProducerId};

use super::Controller;
use super::revision::Loss;
use crate::{Broker, BrokerEpoch, BrokerState, Record, Registration};

/// How many producer ids a broker takes at a time.
pub const PRODUCER_ID_BLOCK_SIZE: i64 = 1_000;

impl Controller {
    pub(super) fn register_broker(&mut self, registration: Registration) -> Result<BrokerEpoch, ApiError> {
        let id = registration.id;
        if let Some(last) = self.image.broker(id) {
            if last.incarnation == registration.incarnation {
                return Ok(last.epoch);
            }
            check_succession(last, &registration)?;
            let loss = loss_since(last, &registration);
            self.revise_all_of(id, |_, revision| {
                revision.exclude(id);
                // It will say afresh which of its logs it cannot use.
                revision.reopen(id);
                if let Some(loss) = loss {
                    revision.distrust(id, loss);
                }
            });
        } else if registration.replaces.is_some() {
            let message = format!("Broker {id} has been unregistered since this request was made.");
            return Err(ApiError::new(ErrorCode::StaleBrokerEpoch, message));
        }
        let epoch = BrokerEpoch(self.image.last_broker_epoch().0 + 1);
        self.emit(Record::Broker(Broker::new(registration, epoch)));
        // Its file may have new topic defaults.
        self.revise_all_of(id, |_, _| {});
        Ok(epoch)
    }

    pub(super) fn activate_broker(
        &mut self,
        id: BrokerId,
        epoch: BrokerEpoch,
        doubtful: Vec<PartitionId>,
        offline: Vec<PartitionId>,
    ) -> Result<(), ApiError> {
        let state = self.state_of(id, epoch)?;
        if state != BrokerState::Active {
            self.emit(Record::BrokerState(id, BrokerState::Active));
        }
        let (doubtful, offline) = (BTreeSet::from_iter(doubtful), BTreeSet::from_iter(offline));
        self.revise_all_of(id, |partition, revision| {
            if offline.contains(&partition) {
                revision.take_offline(id);
            } else if state == BrokerState::Fenced && doubtful.contains(&partition) {
                revision.distrust(id, Loss::Some);
            }
        });
        Ok(())
    }

    pub(super) fn resign_broker(&mut self, id: BrokerId, epoch: BrokerEpoch) -> Result<(), ApiError> {
        if self.state_of(id, epoch)? == BrokerState::Active {
            self.emit(Record::BrokerState(id, BrokerState::Resigned));
            self.revise_all_of(id, |_, revision| revision.stop_following(id));
        }
        Ok(())
    }

    pub(super) fn fence_broker(&mut self, id: BrokerId, epoch: BrokerEpoch) -> Result<(), ApiError> {
        if self.state_of(id, epoch)? != BrokerState::Fenced {
            self.revise_all_of(id, |_, revision| revision.exclude(id));
            self.emit(Record::BrokerState(id, BrokerState::Fenced));
        }
        Ok(())
    }

    /// Kafka also forgets a broker that runs or has replicas, which takes those out of service for good.
    pub(super) fn unregister_broker(&mut self, id: BrokerId) -> Result<(), ApiError> {
        let Some(broker) = self.image.broker(id) else {
            return Err(ApiError::new(ErrorCode::BrokerIdNotRegistered, format!("Broker {id} is not registered.")));
        };
        let obstacle = match self.holdings.of(id).replicas() {
            0 if broker.state == BrokerState::Fenced => {
                self.emit(Record::BrokerRemoval(id));
                return Ok(());
            }
            0 => format!("Broker {id} is running. Stop it first."),
            count => {
                format!("Broker {id} has {count} replica(s). Move them first, as `ringmill cluster drain {id}` does.")
            }
        };
        Err(ApiError::new(ErrorCode::InvalidRequest, obstacle))
    }

    pub(super) fn allocate_producer_ids(
        &mut self,
        broker: BrokerId,
        epoch: BrokerEpoch,
    ) -> Result<Range<ProducerId>, ApiError> {
        self.state_of(broker, epoch)?;
        let start = self.image.next_producer_id();
        let end = ProducerId(start.0 + PRODUCER_ID_BLOCK_SIZE);
        self.emit(Record::ProducerIds(end));
        Ok(start..end)
    }

    /// The broker's state, if `epoch` is that of its latest start.
    pub(super) fn state_of(&self, id: BrokerId, epoch: BrokerEpoch) -> Result<BrokerState, ApiError> {
        let broker = self.image.broker(id).filter(|broker| broker.epoch == epoch);
        broker.map(|broker| broker.state).ok_or_else(|| {
            let message = format!("Broker {id} is not registered with epoch {}.", epoch.0);
            ApiError::new(ErrorCode::StaleBrokerEpoch, message)
        })
    }
}

/// A start that holds the lock on one of the last start's directories proves that one dead. Any other has to wait.
fn check_succession(last: &Broker, next: &Registration) -> Result<(), ApiError> {
    let id = last.id;
    if last.state != BrokerState::Fenced && !last.directories.iter().any(|dir| next.directories.contains(dir)) {
        let place = last.peer_endpoint().map_or_else(String::new, |endpoint| format!(" at {endpoint}"));
        let message = format!(
            "node.id {id} is in use by a running broker{place}, which has other data directories. Give this node an \
             id of its own, or stop the other broker."
        );
        return Err(ApiError::new(ErrorCode::DuplicateBrokerRegistration, message));
    }
    if next.replaces != Some(last.epoch) {
        let message = format!("Broker {id} has registered with epoch {} since this request was made.", last.epoch.0);
        return Err(ApiError::new(ErrorCode::StaleBrokerEpoch, message));
    }
    Ok(())
}

/// What the broker's logs may have lost between two starts.
fn loss_since(last: &Broker, next: &Registration) -> Option<Loss> {
    match last.directories.iter().filter(|dir| next.directories.contains(dir)).count() {
        0 => Some(Loss::All),
        kept if kept < last.directories.len() => Some(Loss::Some),
        _ => (next.clean_epoch != Some(last.epoch)).then_some(Loss::Possible),
    }
}
