//! The batches that brokers write themselves: coordinators' records, and the markers that end transactions.

use std::rc::Rc;

use futures_lite::future::poll_fn;
use ringmill_log::Entry;
use ringmill_wire::batch::ValidBatch;
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::transaction::Marker;
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, PartitionId, topic};

use super::call::{Call, Caller, Producing};
use crate::{Acks, Owned, Sender, Shard, Terms};

impl Shard {
    /// Ends a transaction on a partition that this node leads, in `leader_epoch` unless that is [`LeaderEpoch::NONE`].
    /// It succeeds once the marker is below the high watermark. After an error the marker may be written all the same.
    pub fn write_marker(
        self: &Rc<Self>,
        Owned { id, owner }: Owned,
        leader_epoch: LeaderEpoch,
        marker: Marker,
    ) -> impl Future<Output = ErrorCode> + use<> {
        let asked = self.ask(owner, move |shard| async move {
            if shard.latest_image().topic_by_id(id.topic).is_some_and(|it| it.name() == topic::CONSUMER_OFFSETS) {
                return shard.end_offsets_transaction(id, leader_epoch, marker).await;
            }
            let entry = Entry::marker(marker, shard.rt().unix_ms());
            shard.append_own(id, leader_epoch, Acks::All, entry).await.err().unwrap_or(ErrorCode::None)
        });
        async move { asked.await.unwrap_or(ErrorCode::NotLeaderOrFollower) }
    }

    /// Appends to a partition of this shard, with no check of sequences or transactions and no wait for followers.
    /// Gives the batch's end.
    pub(crate) async fn append_as_coordinator(&self, id: PartitionId, batch: ValidBatch) -> Result<Offset, ErrorCode> {
        self.append_own(id, LeaderEpoch::NONE, Acks::Coordinator, Entry::coordinator(batch)).await
    }

    /// The same for a marker, which is checked. One that repeats another gives the end of that one.
    pub(crate) async fn mark_as_coordinator(&self, id: PartitionId, marker: Marker) -> Result<Offset, ErrorCode> {
        self.append_own(id, LeaderEpoch::NONE, Acks::Coordinator, Entry::marker(marker, self.rt().unix_ms())).await
    }

    async fn append_own(
        &self,
        id: PartitionId,
        leader_epoch: LeaderEpoch,
        acks: Acks,
        entry: Entry,
    ) -> Result<Offset, ErrorCode> {
        let partition = self.partition(id)?;
        partition.check_leader_epoch(leader_epoch)?;
        let (timeout, records) = (self.static_config().cluster.request_timeout, entry.batch().header().record_count);
        let terms = Terms { acks, timeout, sender: Sender::default(), claim: None };
        let responses = vec![PartitionResponse::failed(id.index, ErrorCode::None)];
        let call = Call::new(self.rt(), terms, responses, 1, Caller::local(None));
        partition.enqueue(self, entry, call.ticket(0, false));
        self.note_intake(partition);

        let producing = Producing(call);
        poll_fn(|cx| producing.poll_done(cx)).await;
        match &producing.take_responses()[0] {
            response if response.error.is_error() => Err(response.error),
            response => Ok(response.base_offset + i64::from(records)),
        }
    }
}
