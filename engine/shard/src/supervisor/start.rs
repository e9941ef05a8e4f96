//! Finds the cluster, registers the broker and opens its logs. A stop ends any wait for other nodes.

use std::convert::Infallible;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{
    Broker, BrokerEpoch, BrokerState, ControllerRequest, ControllerResponse, Endpoint, Registration,
};
use ringmill_wire::ErrorCode;

use super::standing::Standing;
use super::{Life, SupervisorError, beside};
use crate::data_dirs::{self, DataDirs};
use crate::hosting::{Occasion, Opening};
use crate::shard::Phase;

/// An election takes less.
const FIRST_NOTICE: Duration = Duration::from_secs(3);
const NOTICE_INTERVAL: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
const DUPLICATE_RETRY: Duration = Duration::from_millis(200);

impl Life {
    /// Catches up with the metadata, and makes the data directories the cluster's. False if the node stops instead.
    pub(super) async fn join(&self) -> Result<bool, SupervisorError> {
        if self.ask_unless_ending(ControllerRequest::Sync).await.is_none() {
            return Ok(false);
        }
        self.controller.chronicle().handle_caught_up();
        if !self.config.access.has_authorizer && !self.feed.latest().acls().is_empty() {
            tracing::warn!(
                "the cluster has ACLs, and this node enforces none of them\n  help: set \
                 authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
            );
        }
        let cluster = self.feed.latest().cluster_id();
        self.on_disk(move |dirs, disk| dirs.join(disk, cluster)).await?;
        Ok(true)
    }

    /// This start's broker epoch, or `None` if the node stops instead.
    pub(super) async fn register(&self, registration: Registration) -> Result<Option<BrokerEpoch>, SupervisorError> {
        let clean_epoch = self.on_disk(DataDirs::clean_epoch).await;
        let (node, mut refused_since) = (registration.id, None);
        loop {
            let image = self.feed.latest();
            // Asked first, as the other broker's partitions would be taken for the loss of a directory.
            if !image.broker(node).is_some_and(|broker| is_another(broker, &registration)) {
                let replaces = image.broker(node).map(|broker| broker.epoch);
                let mut registration = Registration { clean_epoch, replaces, ..registration.clone() };
                // A directory that cannot be read is not gone yet, and a later start must notice if it is.
                if let Some(last) = image.broker(node).filter(|_| self.data_dirs.unusable().next().is_some()) {
                    let ids = &mut registration.directories;
                    ids.extend(last.directories.iter().filter(|id| !ids.contains(id)).collect::<Vec<_>>());
                }
                let check = move |dirs: &DataDirs, disk: &_| {
                    dirs.check_for_missing(&image).and_then(|()| dirs.settle_namesakes(disk, &image))
                };
                self.on_disk(check).await?;
                let answer = self.ask_unless_ending(ControllerRequest::RegisterBroker(registration)).await;
                let Some(ControllerResponse::RegisterBroker(result)) = answer else { return Ok(None) };
                match result {
                    Ok(epoch) => return Ok(Some(epoch)),
                    // A dead start's request has arrived late. The metadata here shows it by now.
                    Err(error) if error.code == ErrorCode::StaleBrokerEpoch => continue,
                    Err(error) if error.code == ErrorCode::DuplicateBrokerRegistration => {}
                    Err(error) => return Err(SupervisorError::Refused(error)),
                }
            }
            // The other may be this machine's last run, on a disk that has been replaced, and about to be fenced.
            let (address, limit) = (self.registered_address(), self.config.cluster.registration_timeout);
            let since = *refused_since.get_or_insert_with(|| {
                tracing::warn!("node.id {node} is in use by a broker at {address}: waiting {limit:?} for it to go");
                self.rt.now()
            });
            if self.rt.now() - since >= limit {
                return Err(SupervisorError::DuplicateNode { node, address });
            }
            if self.ending.unless(self.rt.sleep(DUPLICATE_RETRY)).await.is_none()
                || self.ask_unless_ending(ControllerRequest::Sync).await.is_none()
            {
                return Ok(None);
            }
        }
    }

    /// Opens every replica that is assigned here. False if a stop has cut that short.
    pub(super) async fn open_logs(&self, epoch: BrokerEpoch) -> Result<bool, SupervisorError> {
        self.controller.set_broker_epoch(Some(epoch));
        let everything = self.begin_feed(epoch);
        if self.ending.is_open() {
            return Ok(false);
        }
        let (metadata, was_clean) = (everything.clone(), self.on_disk(DataDirs::clean_epoch).await.is_some());
        let prepared =
            self.on_disk(move |dirs, disk| dirs.mark_in_use(disk).and_then(|()| dirs.reconcile(disk, &metadata)));
        prepared.await?.into_iter().for_each(|dir| data_dirs::remove_in_background(&self.rt, dir));

        let interrupt = async {
            self.ending.wait().await;
            self.shards.tell_each(|shard| shard.enter(Phase::Draining));
            future::pending().await
        };
        let all = everything.image.partitions().filter(|(_, it)| it.replicas.contains(&self.config.node_id)).count();
        let meanwhile = future::or(interrupt, self.show_progress(all));
        let opening = beside(meanwhile, self.restructure(everything, Occasion::Start)).await?;
        if self.ending.is_open() {
            return Ok(false);
        }
        announce(&opening);
        // The controller knows that any log's tail may be gone after an unclean stop.
        let doubtful = if was_clean { opening.doubtful } else { opening.created };
        self.standing.replace(Standing::new(doubtful, opening.offline));
        Ok(true)
    }

    async fn show_progress(&self, all: usize) -> Infallible {
        let began = self.rt.now();
        loop {
            self.rt.sleep(PROGRESS_INTERVAL).await;
            let asked =
                self.shards.on_each(|shard| async move { (shard.logs_to_open.get(), shard.store.recovered_bytes()) });
            let (left, bytes) = asked.await.iter().flatten().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
            let (done, seconds) = (all.saturating_sub(left), (self.rt.now() - began).as_secs());
            tracing::info!(
                "recovering: {done} of {all} partitions are open, and {bytes} bytes checked, after {seconds} s"
            );
        }
    }

    async fn ask_unless_ending(&self, request: ControllerRequest) -> Option<ControllerResponse> {
        self.ending.unless(self.patiently(self.controller.ask(request))).await.flatten()
    }

    /// Waits without limit for something that takes a quorum, and says so if that is long.
    pub(super) async fn patiently<T>(&self, work: impl Future<Output = T>) -> T {
        beside(self.explain_wait(), work).await
    }

    async fn explain_wait(&self) -> Infallible {
        let founders = &self.config.cluster.founders;
        if founders.is_empty() {
            return future::pending().await;
        }
        self.rt.sleep(FIRST_NOTICE).await;
        let endpoints = founders.iter().map(|founder| Endpoint { host: founder.host.clone(), port: founder.port });
        let addresses: Vec<_> = endpoints.map(|endpoint| endpoint.to_string()).collect();
        loop {
            tracing::warn!(
                "waiting for the controller quorum at {}\n  help: start a majority of the controllers, or all of \
                 them if the cluster is new, and check that this node can reach them",
                addresses.join(", ")
            );
            self.rt.sleep(NOTICE_INTERVAL).await;
        }
    }

    /// Where the broker that has this node's id can be found, by the latest metadata.
    pub(super) fn registered_address(&self) -> String {
        let image = self.feed.latest();
        let endpoint = image.broker(self.config.node_id).and_then(Broker::peer_endpoint);
        endpoint.map_or_else(|| "an unknown address".to_owned(), Endpoint::to_string)
    }
}

fn is_another(broker: &Broker, registration: &Registration) -> bool {
    broker.state != BrokerState::Fenced && !broker.directories.iter().any(|id| registration.directories.contains(id))
}

fn announce(Opening { opened, offline, recovered, recovered_bytes, .. }: &Opening) {
    match recovered {
        0 => tracing::info!("opened {opened} partitions, no recovery needed"),
        _ => tracing::info!("opened {opened} partitions, and recovered {recovered_bytes} bytes in {recovered} of them"),
    }
    if !offline.is_empty() {
        tracing::error!("{} partitions are offline; the errors above say why", offline.len());
    }
}
