//! The group coordinator, on `__consumer_offsets`.

mod transactions;

use std::rc::Rc;

use ringmill_cluster::inquiry::GroupPage;
use ringmill_config::BrokerConfig;
use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::{Caller, GroupRequest, GroupResponse, Groups, Survey};
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{LeaderEpoch, PartitionId};

use super::registry::{Coordinator, Settings};
use crate::{Owned, Shard, Stopping};

impl Coordinator for Groups {
    const TOPIC: &'static str = CONSUMER_OFFSETS;

    fn settings(config: &BrokerConfig) -> Settings {
        Settings {
            partitions: config.groups.offsets_topic_partitions,
            replication_factor: config.groups.offsets_topic_replication_factor,
            may_have_one_replica: config.cluster.may_have_one_offsets_replica,
            segment_bytes: config.groups.offsets_topic_segment_bytes,
            configs: vec![("compression.type", "producer".to_owned())],
            codec: config.groups.offsets_topic_codec,
            commit_timeout: config.groups.offsets_commit_timeout,
        }
    }

    fn empty(config: &BrokerConfig, _epoch: LeaderEpoch) -> Self {
        Self::new(&config.groups)
    }
}

impl Shard {
    /// Creates `__consumer_offsets` if it does not exist.
    pub async fn create_offsets_topic(&self) -> Result<(), Stopping> {
        self.coordinators.groups.create_topic(self).await
    }

    /// The partition that holds a group, once there is an offsets topic.
    pub fn home_of_group(&self, group: &str) -> Option<Owned> {
        self.coordinators.groups.home_of(self, group)
    }

    /// The partitions that hold groups and that this node leads.
    pub fn homes_of_groups(&self) -> Vec<Owned> {
        self.coordinators.groups.led_homes(self)
    }

    /// Fills a page from those of `homes` that this shard coordinates.
    pub(crate) async fn survey_groups(&self, homes: &[PartitionId], mut survey: Survey) -> GroupPage {
        for home in homes {
            match self.coordinators.groups.driver(*home) {
                Ok(driver) => driver.read(|groups| survey.visit(home.index, groups)),
                Err(_) => survey.visit(home.index, None),
            }
            self.rt().yield_if_needed().await;
        }
        survey.finish()
    }

    /// Puts a request to a partition's group coordinator. Dropping the future may not take the request back.
    pub async fn ask_groups(
        self: &Rc<Self>,
        home: Owned,
        caller: Caller,
        request: GroupRequest,
    ) -> Result<GroupResponse, Ending> {
        let asked = self.ask(home.owner, move |shard| async move {
            let driver = shard.coordinators.groups.driver(home.id)?;
            match request {
                // Once made, its record would hold back every later reply of the partition.
                GroupRequest::OffsetCommit(_) if !driver.may_commit() => Err(Ending::Unavailable),
                GroupRequest::TxnOffsetCommit(commit) => shard.commit_in_transaction(home.id, caller, commit).await,
                GroupRequest::OffsetFetch(_) => driver.ask_confirmed(&shard, (caller, request)).await,
                _ => driver.ask(&shard, (caller, request)).await,
            }
        });
        asked.await.unwrap_or(Err(Ending::NotCoordinator))
    }
}
