//! A partition's question to a coordinator, before it lets a producer open a transaction.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::Image;
use ringmill_cluster::calls::Errand;
use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::partition_for;
use ringmill_coordinator::transactions::{TransactionRequest, TransactionResponse};
use ringmill_wire::topic::TRANSACTION_STATE;
use ringmill_wire::transaction::{Enrolment, PartitionName, Producer, Protocol};
use ringmill_wire::{ErrorCode, PartitionId};

use crate::Shard;

/// How long a coordinator that is moving is sought. The rest of the producer's connection waits meanwhile.
const SEARCH_PATIENCE: Duration = Duration::from_secs(2);
const BACKOFF: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(200));
/// How long a coordinator waits for the metadata that the partition's leader has already.
const METADATA_PATIENCE: Duration = Duration::from_secs(1);

impl Shard {
    /// Asks a transactional id's coordinator, wherever that is, and gives its code for each partition. If it cannot be
    /// asked, the code is one to retry.
    pub fn enrol(self: &Rc<Self>, enrolment: Enrolment) -> impl Future<Output = Vec<ErrorCode>> + use<> {
        let shard = self.clone();
        async move {
            let count = enrolment.partitions.len();
            let codes = shard.seek_coordinator(enrolment).await.filter(|codes| codes.len() == count);
            codes.unwrap_or_else(|| vec![ErrorCode::CoordinatorNotAvailable; count])
        }
    }

    async fn seek_coordinator(self: &Rc<Self>, enrolment: Enrolment) -> Option<Vec<ErrorCode>> {
        let (home, errand) = address(&self.latest_image(), enrolment)?;
        let (rt, mut backoff) = (self.rt(), BACKOFF.0);
        let deadline = rt.now() + SEARCH_PATIENCE;
        let is_astray =
            |code: &ErrorCode| matches!(code, ErrorCode::NotCoordinator | ErrorCode::CoordinatorLoadInProgress);
        loop {
            let moved = self.lead_moved(home);
            let codes = self.call_leader(home, errand.clone()).await.ok();
            if codes.as_ref().is_some_and(|codes| !codes.iter().any(is_astray)) || rt.now() >= deadline {
                return codes;
            }
            future::or(moved, rt.sleep(backoff)).await;
            backoff = (backoff * 2).min(BACKOFF.1);
        }
    }

    /// The coordinator's side of [`Shard::enrol`], on the shard that owns `home`.
    ///
    /// It takes only partitions that it knows of while it leads. So it and its successors can trust their metadata when
    /// they send the markers: a partition that is not there has been deleted.
    pub(crate) async fn enrol_here(
        &self,
        home: PartitionId,
        transactional_id: Arc<str>,
        producer: Producer,
        partitions: &[PartitionId],
        verify_only: bool,
    ) -> Result<Vec<ErrorCode>, Ending> {
        let is_heard_of = |id: &PartitionId| {
            let image = self.latest_image();
            image.partition(*id).is_some() || image.deleted_topic(id.topic).is_some()
        };
        self.rt().timeout(METADATA_PATIENCE, self.published.until(|| partitions.iter().all(is_heard_of))).await;
        let partitions = {
            let image = self.latest_image();
            image.partition(home).filter(|state| state.leader == self.node_id()).ok_or(Ending::NotCoordinator)?;
            names(&image, partitions).ok_or(Ending::Unavailable)?
        };
        let enrolment = Enrolment { transactional_id, producer, partitions, verify_only };
        match self.coordinate(home, TransactionRequest::Enrol { enrolment, protocol: Protocol::Implicit }).await? {
            TransactionResponse::Enrolled(codes) => Ok(codes),
            _ => unreachable!("an answer is of its request's kind"),
        }
    }
}

/// The coordinator's partition, and what to ask of it.
fn address(image: &Image, enrolment: Enrolment) -> Option<(PartitionId, Errand)> {
    let Enrolment { transactional_id, producer, partitions, verify_only } = enrolment;
    let topic = image.topic(TRANSACTION_STATE)?;
    let home = PartitionId { topic: topic.id(), index: partition_for(&transactional_id, topic.partition_count()) };
    let partitions = partitions.iter().map(|name| id_of(image, name)).collect::<Option<_>>()?;
    Some((home, Errand::Enrol { transactional_id: transactional_id.to_string(), producer, partitions, verify_only }))
}

pub(super) fn id_of(image: &Image, name: &PartitionName) -> Option<PartitionId> {
    let topic = image.topic(&name.topic)?;
    topic.partition(name.index).map(|_| PartitionId { topic: topic.id(), index: name.index })
}

fn names(image: &Image, partitions: &[PartitionId]) -> Option<Vec<PartitionName>> {
    let mut names = Vec::with_capacity(partitions.len());
    for run in partitions.chunk_by(|a, b| a.topic == b.topic) {
        let topic = image.topic_by_id(run[0].topic)?;
        let name = Arc::<str>::from(topic.name());
        for &PartitionId { index, .. } in run {
            topic.partition(index)?;
            names.push(PartitionName { topic: name.clone(), index });
        }
    }
    Some(names)
}
