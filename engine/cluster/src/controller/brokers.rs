//! What brokers ask for themselves: an epoch at each start, and producer ids.

use std::ops::Range;

use ringmill_wire::{ApiError, BrokerId, ErrorCode, LeaderEpoch, PartitionId, ProducerId};

use super::Controller;
use crate::{Broker, BrokerEpoch, PartitionChange, PartitionEpoch, Record, Registration};

/// How many producer ids a broker takes at a time.
pub const PRODUCER_ID_BLOCK_SIZE: i64 = 1_000;

impl Controller {
    pub(super) fn register_broker(&mut self, registration: Registration) -> BrokerEpoch {
        let Registration { id, directories, rack, endpoints } = registration;
        let epoch = BrokerEpoch(self.image.brokers().map(|broker| broker.epoch.0).max().unwrap_or(0) + 1);
        self.emit(Record::Broker(Broker { id, epoch, directories, rack, endpoints }));

        // The broker may have lost the end of its logs. In the old epoch it could write other records at the same
        // offsets, and no reader could tell.
        let before = self.image.clone();
        for topic in before.topics() {
            for (index, partition) in topic.partitions().filter(|(_, partition)| partition.leader == id) {
                let change = PartitionChange {
                    isr: partition.isr.clone(),
                    leader: id,
                    leader_epoch: LeaderEpoch(partition.leader_epoch.0 + 1),
                    partition_epoch: PartitionEpoch(partition.partition_epoch.0 + 1),
                };
                self.emit(Record::PartitionChange(PartitionId { topic: topic.id(), index }, change));
            }
        }
        epoch
    }

    pub(super) fn allocate_producer_ids(
        &mut self,
        broker: BrokerId,
        epoch: BrokerEpoch,
    ) -> Result<Range<ProducerId>, ApiError> {
        if self.image.broker(broker).is_none_or(|registered| registered.epoch != epoch) {
            let message = format!("Broker {broker} is not registered with epoch {}.", epoch.0);
            return Err(ApiError::new(ErrorCode::StaleBrokerEpoch, message));
        }
        let start = self.image.next_producer_id();
        let end = ProducerId(start.0 + PRODUCER_ID_BLOCK_SIZE);
        self.emit(Record::ProducerIds(end));
        Ok(start..end)
    }
}
