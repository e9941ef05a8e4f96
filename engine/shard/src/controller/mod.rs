//! The controller shard: the one event loop that turns requests into committed metadata.
//!
//! It moves bytes between `ringmill_cluster`'s state machines and the metadata store, and decides nothing. With no
//! request to serve it sleeps, with no timer.

mod error;
mod queue;
mod store;

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use ringmill_cluster::{Controller, ControllerResponse, ControllerSettings, Delta, Image, LogIndex, Quorum, Voter};
use ringmill_config::BrokerConfig;
use ringmill_rt::Rt;
use ringmill_wire::{ClusterId, DirectoryId};

pub use self::error::ControllerError;
pub use self::queue::ControllerQueue;
use self::queue::Reply;
use self::store::Store;

/// What [`ControllerShard::open`] needs.
#[derive(Clone)]
pub struct ControllerOptions {
    /// The metadata store's own directory. It need not exist, but its parent must, durably.
    pub dir: PathBuf,
    /// The node's configuration.
    pub config: Arc<BrokerConfig>,
    /// The id of the data directory that holds `dir`.
    pub directory_id: DirectoryId,
    /// The id with which to found a cluster if the store is empty. `None` says that this node has been part of one,
    /// so that an empty store has been lost, and is refused untouched.
    pub found_as: Option<ClusterId>,
}

/// An answer that may be given once the log is applied up to `after`.
struct Waiting {
    after: LogIndex,
    response: ControllerResponse,
    reply: Reply,
}

/// The metadata store, the quorum and the controller of a cluster of one.
pub struct ControllerShard {
    rt: Rt,
    settings: ControllerSettings,
    store: Store,
    quorum: Quorum,
    queue: ControllerQueue,
    waiting: VecDeque<Waiting>,
    founded: bool,
}

impl ControllerShard {
    /// Replays the store, or founds a cluster if it is empty, and wins this node's election.
    pub async fn open(rt: &Rt, options: ControllerOptions) -> Result<Self, ControllerError> {
        let ControllerOptions { dir, config, directory_id, found_as } = options;
        let voter = Voter { node: config.node_id, directory: directory_id };
        let (store, contents) = Store::open(rt, dir, found_as.map(|cluster| Quorum::found(cluster, voter))).await?;
        let quorum = Quorum::restore(voter, &contents.checkpoint, &contents.appends).map_err(|e| store.unusable(e))?;
        let settings = ControllerSettings {
            num_partitions: config.num_partitions,
            default_replication_factor: config.default_replication_factor,
            delete_topic_enable: config.delete_topic_enable,
        };
        let (queue, waiting) = (ControllerQueue::new(), VecDeque::new());
        let mut shard = Self { rt: rt.clone(), settings, store, quorum, queue, waiting, founded: contents.is_new };
        shard.settle(&mut drop).await?;
        assert!(shard.quorum.is_controller(), "a lone voter wins its election");
        Ok(shard)
    }

    /// Whether [`Self::open`] founded the cluster.
    pub fn founded(&self) -> bool {
        self.founded
    }

    /// The committed metadata. The first delta that [`Self::run`] publishes is a change to this.
    pub fn image(&self) -> &Image {
        self.quorum.image()
    }

    /// A handle for the other tasks of this thread. Requests wait in it until [`Self::run`] starts.
    pub fn queue(&self) -> ControllerQueue {
        self.queue.clone()
    }

    /// Serves requests until [`ControllerQueue::stop`]. Each committed delta is published before the replies that
    /// waited for it are called, so whoever hears an answer can already see its effect.
    ///
    /// After an error the node must stop: the requests in hand may or may not have been committed, and their replies
    /// are dropped uncalled.
    pub async fn run(mut self, mut publish: impl FnMut(Delta)) -> Result<(), ControllerError> {
        let served = self.serve(&mut publish).await;
        self.queue.close();
        served?;
        self.store.close().await
    }

    async fn serve(&mut self, publish: &mut impl FnMut(Delta)) -> Result<(), ControllerError> {
        let mut controller = Controller::new(self.settings, self.image().clone());
        while let Some(batch) = self.queue.next_batch().await {
            for (request, reply) in batch {
                if !self.quorum.accepts_proposals() {
                    self.settle(publish).await?;
                }
                let random = || self.rt.random_u128();
                let decision = controller.handle(request, random);
                let after = self.quorum.propose(&decision.records);
                self.waiting.push_back(Waiting { after, response: decision.response, reply });
                self.rt.yield_if_needed().await;
            }
            self.settle(publish).await?;
        }
        Ok(())
    }

    /// Stores, commits, publishes and answers everything that has been proposed.
    async fn settle(&mut self, publish: &mut impl FnMut(Delta)) -> Result<(), ControllerError> {
        while let Some(progress) = self.quorum.poll().map_err(|error| self.store.unusable(error))? {
            if let Some(delta) = progress.delta {
                publish(delta);
            }
            if let Some(append) = progress.append {
                self.store.append(append.bytes()).await?;
                self.quorum.handle_synced(append);
            }
        }
        let applied = self.quorum.applied();
        let due = self.waiting.partition_point(|waiting| waiting.after <= applied);
        self.waiting.drain(..due).for_each(|waiting| (waiting.reply)(waiting.response));

        if self.store.wants_checkpoint() {
            self.store.replace(self.quorum.compact()).await?;
        }
        Ok(())
    }
}
