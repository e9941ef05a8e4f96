//! The transaction coordinator, on `__transaction_state`.

mod enrolment;
mod markers;

use std::rc::Rc;

use ringmill_config::BrokerConfig;
use ringmill_coordinator::Ending;
use ringmill_coordinator::transactions::{TransactionRequest, TransactionResponse, Transactions};
use ringmill_wire::batch::Codec;
use ringmill_wire::topic::TRANSACTION_STATE;
use ringmill_wire::transaction::Enrolment;
use ringmill_wire::{LeaderEpoch, PartitionId};

use super::driver::Driver;
use super::registry::{Coordinator, Settings};
use crate::{Owned, Shard, Stopping};

impl Coordinator for Transactions {
    const TOPIC: &'static str = TRANSACTION_STATE;

    fn settings(config: &BrokerConfig) -> Settings {
        let config = &config.transactions;
        Settings {
            partitions: config.topic_partitions,
            replication_factor: config.topic_replication_factor,
            may_have_one_replica: config.may_have_one_replica,
            segment_bytes: config.topic_segment_bytes,
            configs: vec![
                ("compression.type", "uncompressed".to_owned()),
                ("min.insync.replicas", config.topic_min_isr.to_string()),
                ("unclean.leader.election.enable", "false".to_owned()),
            ],
            codec: Codec::None,
            commit_timeout: config.commit_timeout,
        }
    }

    fn empty(config: &BrokerConfig, epoch: LeaderEpoch) -> Self {
        Self::new(&config.transactions, epoch)
    }

    async fn accompany(shard: &Rc<Shard>, driver: &Rc<Driver<Self>>) {
        markers::carry_out_decisions(shard, driver).await;
    }
}

impl Shard {
    /// Creates `__transaction_state` if it does not exist.
    pub async fn create_transactions_topic(&self) -> Result<(), Stopping> {
        self.coordinators.transactions.create_topic(self).await
    }

    /// The partition that holds a transactional id, once there is a topic for that.
    pub fn home_of_transaction(&self, transactional_id: &str) -> Option<Owned> {
        self.coordinators.transactions.home_of(self, transactional_id)
    }

    /// The partitions that hold transactional ids and that this node leads.
    pub fn homes_of_transactions(&self) -> Vec<Owned> {
        self.coordinators.transactions.led_homes(self)
    }

    /// Puts a client's request to a partition's transaction coordinator, and supplies any producer id that it needs.
    /// Dropping the future may not take the request back.
    pub async fn ask_transactions(
        self: &Rc<Self>,
        home: Owned,
        request: TransactionRequest,
    ) -> Result<TransactionResponse, Ending> {
        let asked = self.ask(home.owner, move |shard| async move { shard.coordinate(home.id, request).await });
        asked.await.unwrap_or(Err(Ending::NotCoordinator))
    }

    /// The same, on the partition's own shard.
    ///
    /// A coordinator that has been replaced, and does not know it, could vouch for a transaction that has ended, or take
    /// the commit of a new one for a retry. So every answer comes with proof that it still led when it was asked.
    async fn coordinate(&self, home: PartitionId, request: TransactionRequest) -> Result<TransactionResponse, Ending> {
        use TransactionRequest::{Describe, Enrol, List};
        let driver = self.coordinators.transactions.driver(home)?;
        match &request {
            List(_) => driver.ask(self, request).await,
            Describe(_) | Enrol { enrolment: Enrolment { verify_only: true, .. }, .. } => {
                driver.ask_confirmed(self, request).await
            }
            _ => self.change_transaction(&driver, request).await,
        }
    }

    /// Most of these requests make a record, whose commit is the proof.
    async fn change_transaction(
        &self,
        driver: &Driver<Transactions>,
        mut request: TransactionRequest,
    ) -> Result<TransactionResponse, Ending> {
        use TransactionRequest::{End, Init};
        let partition = driver.partition();
        let (epoch, end) = (partition.led_epoch(), partition.log.end_offset());
        let response = loop {
            // Once made, its record would hold back every later reply of the partition.
            if !driver.may_commit() {
                return Err(Ending::Unavailable);
            }
            match (driver.ask(self, request.clone()).await?, &mut request) {
                (TransactionResponse::NeedsProducerId, Init { spare_id, .. } | End { spare_id, .. }) => {
                    *spare_id = Some(self.new_producer_id().await.map_err(|_| Ending::Loading)?);
                }
                (response, _) => break response,
            }
        };
        if partition.ask_leader(|leader| leader.high_watermark() > end) != Some(true) {
            driver.confirm(self).await?;
        }
        if partition.led_epoch() == epoch { Ok(response) } else { Err(Ending::NotCoordinator) }
    }
}
