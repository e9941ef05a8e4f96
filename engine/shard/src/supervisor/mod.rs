//! The controller thread's other half: a node's life in its cluster, from its start to its stop.
//!
//! `start` joins the cluster and opens the logs, `feed` hands committed metadata to the shards, `standing` keeps the
//! broker active unless `watchdog` finds it hung, and `stop` hands its work over.

mod balance;
mod chores;
mod error;
mod feed;
mod probes;
mod relay;
mod shards;
mod standing;
mod start;
mod stop;
mod watchdog;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;
use ringmill_cluster::{BrokerEpoch, Endpoint, Registration};
use ringmill_config::BrokerConfig;
use ringmill_rt::{Disk, Host, Lane, Listener, Queue, Rt, Signal};

pub use self::error::SupervisorError;
use self::feed::Feed;
use self::shards::Shards;
use self::standing::Standing;
use crate::controller::{ControllerHandle, ControllerOptions, ControllerShard, ForeignService};
use crate::observer::Lookout;
use crate::shard::Phase;
use crate::{DataDirError, DataDirs, Keyring, SupervisorLinks, Watcher};

/// Makes what serves Kafka's protocol on the controller listener.
pub type KafkaService = fn(&Rt, Arc<BrokerConfig>, Arc<Keyring>) -> ForeignService;

/// What the controller's thread needs to run a node.
pub struct Supervisor {
    /// The machine.
    pub host: Host,
    /// The node's configuration.
    pub config: Arc<BrokerConfig>,
    /// Its certificates and logins.
    pub keyring: Arc<Keyring>,
    /// Its data directories.
    pub data_dirs: Arc<DataDirs>,
    /// What it tells the cluster of itself, if it is a broker. The supervisor fills in `clean_epoch` and `replaces`.
    pub registration: Option<Registration>,
    /// Its controller listener, and where the other nodes are told to find that.
    pub listener: Option<(Listener, Endpoint)>,
    /// Who answers Kafka's tools on that listener.
    pub kafka_service: KafkaService,
    /// Its mailboxes.
    pub links: SupervisorLinks,
    /// Who is told of each committed change.
    pub watcher: Option<Arc<dyn Watcher>>,
}

/// Something that happens once.
#[derive(Default)]
struct Latch {
    is_open: Cell<bool>,
    opened: Signal,
}

impl Latch {
    fn open(&self) {
        self.is_open.set(true);
        self.opened.notify();
    }

    fn is_open(&self) -> bool {
        self.is_open.get()
    }

    async fn wait(&self) {
        self.opened.until(|| self.is_open()).await;
    }

    /// The output of `work`, or `None` if this happens first.
    async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let opened = async {
            self.wait().await;
            None
        };
        future::or(opened, async { Some(work.await) }).await
    }
}

/// The output of `work`, with `chore` running for as long as it takes.
///
/// Both are boxed. Each level of nesting would otherwise double the future's size, until it overflowed the stack.
fn beside<T>(chore: impl Future<Output = Infallible>, work: impl Future<Output = T>) -> impl Future<Output = T> {
    let chore = Box::pin(chore);
    future::or(async { match chore.await {} }, Box::pin(work))
}

/// What the parts of the supervisor share.
struct Life {
    rt: Rt,
    config: Arc<BrokerConfig>,
    data_dirs: Arc<DataDirs>,
    controller: ControllerHandle,
    shards: Shards,
    feed: Feed,
    standing: RefCell<Standing>,
    /// Notified when the metadata or the standing changes.
    changed: Signal,
    /// The node is to stop, by request or by a fault.
    ending: Latch,
    /// The failure of a data directory that it cannot do without.
    fault: RefCell<Option<DataDirError>>,
    /// No request to the controller will be answered any more.
    controller_ended: Latch,
}

impl Supervisor {
    /// Runs the node until `stop` ends. `set_ready` is told when it begins to serve, and when that ends.
    pub async fn run(
        self,
        rt: Rt,
        stop: impl Future<Output = ()>,
        set_ready: impl Fn(bool),
    ) -> Result<(), SupervisorError> {
        let Self { host, config, keyring, data_dirs, registration, listener, kafka_service, links, watcher } = self;
        data_dirs.check_unusable(config.cluster.is_controller)?;
        let feed = Feed::new(watcher);
        let options = ControllerOptions {
            host,
            dir: data_dirs.metadata_dir(),
            config: config.clone(),
            keyring: keyring.clone(),
            directory_id: data_dirs.metadata_directory_id(),
            cluster: data_dirs.cluster_id(),
            listener,
            foreign: Some(kafka_service(&rt, config.clone(), keyring.clone())),
        };
        let controller = ControllerShard::open(&rt, options).await?;
        links.desk.open(&rt, Lookout::new(&rt, config.node_id, controller.handle(), data_dirs.clone()));
        let life = Rc::new(Life {
            rt: rt.clone(),
            config,
            data_dirs,
            controller: controller.handle(),
            shards: Shards::new(links.to_shards.into_iter().map(|to| to.open(&rt)).collect()),
            feed,
            standing: RefCell::default(),
            changed: Signal::default(),
            ending: Latch::default(),
            fault: RefCell::default(),
            controller_ended: Latch::default(),
        });
        for (shard, inbox) in links.from_shards.into_iter().enumerate() {
            rt.spawn(Queue::Requests, life.clone().relay_calls(shard, inbox));
        }

        // Shards are stopped whichever of the two ends first, so that logs are closed after a metadata fault too.
        let decide = async {
            let ended = controller.run(|delta| life.handle_delta(delta)).await;
            life.controller_ended.open();
            life.ending.open();
            ended
        };
        let listen = async {
            stop.await;
            life.ending.open();
            future::pending().await
        };
        let supervise = async {
            let lived =
                beside(future::or(listen, life.keep_keys_current(&keyring)), life.live(registration, &set_ready)).await;
            life.shards.dismiss();
            life.controller.stop();
            lived
        };
        let (decided, lived) = future::zip(decide, supervise).await;
        life.fault.take().map_or(Ok(()), Err)?;
        decided?;
        lived
    }
}

impl Life {
    async fn live(&self, registration: Option<Registration>, set_ready: &impl Fn(bool)) -> Result<(), SupervisorError> {
        if !self.join().await? {
            return Ok(());
        }
        let serve = async {
            let Some(registration) = registration else {
                self.serve_as_controller(set_ready).await;
                return Ok(());
            };
            match self.register(registration).await? {
                Some(epoch) => beside(self.tell_of_contact(), self.serve_as_broker(epoch, set_ready)).await,
                None => Ok(()),
            }
        };
        beside(future::or(self.offer_as_voter(), self.return_leaderships()), serve).await
    }

    async fn serve_as_controller(&self, set_ready: &impl Fn(bool)) {
        let (node, cluster) = (self.config.node_id, self.feed.latest().cluster_name());
        tracing::info!("node {node} is ready, as a controller of cluster {cluster}");
        set_ready(true);
        self.ending.wait().await;
        set_ready(false);
    }

    /// Metadata keeps flowing while clients drain, as their requests may wait for it.
    async fn serve_as_broker(&self, epoch: BrokerEpoch, set_ready: &impl Fn(bool)) -> Result<(), SupervisorError> {
        let is_open = self.open_logs(epoch).await?;
        let drained = Latch::default();
        let serve = async {
            if is_open {
                let active = beside(self.keep_standing(epoch), self.serve_once_active(epoch, set_ready));
                self.ending.unless(active).await.transpose()?;
                set_ready(false);
                self.hand_over(epoch).await?;
            }
            self.drain().await?;
            drained.open();
            Ok(())
        };
        let distribute = async { if is_open { self.distribute(&drained).await } else { Ok(()) } };
        future::try_zip(serve, distribute).await?;
        self.close_logs(epoch).await
    }

    async fn serve_once_active(
        &self,
        epoch: BrokerEpoch,
        set_ready: &impl Fn(bool),
    ) -> Result<Infallible, crate::Stopping> {
        self.patiently(self.changed.until(|| self.standing.borrow().has_been_active())).await;
        self.shown_everywhere().await?;
        self.shards.on_each(|shard| async move { shard.enter(Phase::Serving) }).await?;
        let (node, cluster) = (self.config.node_id, self.feed.latest().cluster_name());
        tracing::info!("node {node} is ready, in cluster {cluster} with broker epoch {}", epoch.0);
        set_ready(true);
        Ok(beside(self.report_deletions(epoch), self.watch_for_hangs()).await)
    }

    async fn keep_keys_current(&self, keyring: &Arc<Keyring>) -> Infallible {
        let dynamic =
            || [None, Some(self.config.node_id)].map(|whose| self.feed.latest().broker_configs(whose).clone());
        let seen = RefCell::default();
        let config = || {
            seen.replace(dynamic());
            let [cluster, own] = &*seen.borrow();
            self.config.with_dynamic(cluster, own)
        };
        keyring.keep_current(&self.rt, config, async || self.changed.until(|| *seen.borrow() != dynamic()).await).await
    }

    async fn on_disk<T: Send + 'static>(&self, job: impl FnOnce(&DataDirs, &Disk) -> T + Send + 'static) -> T {
        let dirs = self.data_dirs.clone();
        self.rt.blocking(Lane::Files, move |disk| job(&dirs, disk)).await
    }
}
