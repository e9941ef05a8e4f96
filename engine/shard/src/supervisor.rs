//! The controller thread's other half: it starts the node, hands committed metadata to the shards, and stops them.
//!
//! A change reaches clients in steps, each finished on every shard before the next: owners delete, owners open, and
//! only then do all shards route by it. So no request ever finds a partition that its owner has not heard of, which
//! would let a producer's later batch in ahead of an earlier one.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use futures_lite::future;
use ringmill_cluster::{ControllerRequest, ControllerResponse, Delta, Image, Registration};
use ringmill_config::BrokerConfig;
use ringmill_rt::mailbox::{Inbox, Sender};
use ringmill_rt::{Lane, Queue, Rt, Signal};
use ringmill_wire::ClusterId;

use crate::controller::{ControllerError, ControllerOptions, ControllerQueue, ControllerShard};
use crate::hosting::Opening;
use crate::links::{ControllerCall, Message, question};
use crate::shard::Phase;
use crate::{DataDirError, DataDirs, Shard, Stopping, SupervisorLinks, data_dirs};

/// Why a node stopped, other than by request.
#[derive(Debug, thiserror::Error)]
pub enum SupervisorError {
    /// The metadata cannot be read or written.
    #[error(transparent)]
    Controller(#[from] ControllerError),
    /// A data directory does not go with the metadata.
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    /// Some logs could not be synced on the way out.
    #[error("{0} partitions could not be closed cleanly")]
    UncleanStop(usize),
    /// A shard's thread has gone.
    #[error("a shard has stopped")]
    ShardGone(#[from] Stopping),
}

impl SupervisorError {
    /// The cure.
    pub fn help(&self) -> String {
        match self {
            Self::Controller(error) => error.help().to_string(),
            Self::DataDir(error) => error.help(),
            Self::UncleanStop(_) => "see the errors above; the next start recovers those partitions".into(),
            Self::ShardGone(_) => "see the errors above".into(),
        }
    }
}

/// What the controller has decided, in order.
enum Decided {
    Change(Delta),
    /// Given once the changes before it are visible on every shard.
    Answer(oneshot::Sender<ControllerResponse>, ControllerResponse),
    Registered,
}

#[derive(Default)]
struct Decisions {
    queue: RefCell<VecDeque<Decided>>,
    added: Signal,
}

impl Decisions {
    fn push(&self, decided: Decided) {
        self.queue.borrow_mut().push_back(decided);
        self.added.notify();
    }

    async fn next(&self) -> Decided {
        loop {
            if let Some(decided) = self.queue.borrow_mut().pop_front() {
                return decided;
            }
            self.added.wait().await;
        }
    }

    async fn image_once_registered(&self) -> Image {
        let mut latest = None;
        while let Decided::Change(delta) = self.next().await {
            latest = Some(delta.image);
        }
        latest.expect("a registration changes the metadata")
    }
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

    async fn then<T>(&self, value: T) -> T {
        self.opened.until(|| self.is_open.get()).await;
        value
    }
}

/// What the controller's thread needs to run a node.
pub struct Supervisor {
    /// The node's configuration.
    pub config: Arc<BrokerConfig>,
    /// Its data directories.
    pub data_dirs: Arc<DataDirs>,
    /// What it tells the cluster of itself.
    pub registration: Registration,
    /// The id that the cluster gets if this start founds it.
    pub new_cluster_id: ClusterId,
    /// Its mailboxes.
    pub links: SupervisorLinks,
}

impl Supervisor {
    /// Runs the node until `stop` ends. `set_ready` is told when every partition is served, and when that ends.
    pub async fn run(
        self,
        rt: Rt,
        stop: impl Future<Output = ()>,
        set_ready: impl Fn(bool),
    ) -> Result<(), SupervisorError> {
        let Self { config, data_dirs, registration, new_cluster_id, links } = self;
        let options = ControllerOptions {
            dir: data_dirs.metadata_dir(),
            directory_id: data_dirs.metadata_directory_id(),
            found_as: data_dirs.cluster_id().is_none().then_some(new_cluster_id),
            config: config.clone(),
        };
        let controller = ControllerShard::open(&rt, options).await?;
        let (dirs, image) = (data_dirs.clone(), controller.image().clone());
        let unwanted = rt.blocking(Lane::Files, move |disk| dirs.reconcile(disk, &image)).await?;
        unwanted.into_iter().for_each(|dir| data_dirs::remove_in_background(&rt, dir));

        let (queue, decisions) = (controller.queue(), Rc::new(Decisions::default()));
        let registered = decisions.clone();
        queue.submit(ControllerRequest::RegisterBroker(registration), move |_| registered.push(Decided::Registered));
        for inbox in links.from_shards {
            rt.spawn(Queue::Requests, pass_on_requests(rt.clone(), inbox, queue.clone(), decisions.clone()));
        }
        let shards = Shards { all: links.to_shards.into_iter().map(|to| to.open(&rt)).collect() };

        // Shards are stopped whichever of the two ends first, so that logs are closed after a metadata fault too.
        let controller_ended = Latch::default();
        let decide = async {
            let ended = controller.run(|delta| decisions.push(Decided::Change(delta))).await;
            controller_ended.open();
            ended
        };
        let supervise = async {
            let stopped = async {
                let registered = async { Some(decisions.image_once_registered().await) };
                let Some(image) = future::or(registered, controller_ended.then(None)).await else { return Ok(()) };
                shards.start(image, &config).await?;
                set_ready(true);
                shards.serve(&decisions, future::or(stop, controller_ended.then(())), || set_ready(false)).await
            };
            let stopped = stopped.await;
            queue.stop();
            stopped
        };
        let (decided, supervised) = future::zip(decide, supervise).await;
        decided?;
        supervised
    }
}

async fn pass_on_requests(rt: Rt, mut inbox: Inbox<ControllerCall>, queue: ControllerQueue, decisions: Rc<Decisions>) {
    while let Some((request, reply)) = inbox.recv().await {
        let decisions = decisions.clone();
        queue.submit(request, move |response| decisions.push(Decided::Answer(reply, response)));
        rt.yield_if_needed().await;
    }
}

struct Shards {
    all: Vec<Sender<Message>>,
}

impl Shards {
    /// Opens every partition, under the leader epochs that this start's registration gave them.
    async fn start(&self, image: Image, config: &BrokerConfig) -> Result<(), SupervisorError> {
        let (cluster, epoch) = (image.cluster_id(), image.broker(config.node_id).map_or(-1, |broker| broker.epoch.0));
        let changed = image.topics().map(|topic| topic.id()).collect();
        let Opening { opened, offline, recovered, recovered_bytes } =
            self.apply(Delta { image, changed, removed: Vec::new(), broker_configs_changed: true }).await?;
        match recovered {
            0 => tracing::info!("opened {opened} partitions, no recovery needed"),
            _ => tracing::info!(
                "opened {opened} partitions, and recovered {recovered_bytes} bytes in {recovered} of them"
            ),
        }
        if offline > 0 {
            tracing::error!("{offline} partitions are offline; the errors above say why");
        }
        self.on_each(|shard| async move { shard.enter(Phase::Serving) }).await?;
        tracing::info!("node {} is ready, in cluster {cluster} with broker epoch {epoch}", config.node_id);
        Ok(())
    }

    /// Metadata keeps flowing while clients drain, as their requests may wait for it.
    async fn serve(
        &self,
        decisions: &Decisions,
        stop: impl Future<Output = ()>,
        stopping: impl FnOnce(),
    ) -> Result<(), SupervisorError> {
        let drain = |shard: Rc<Shard>| async move {
            shard.enter(Phase::Draining);
            shard.reached(Phase::Drained).await;
        };
        let drained = Latch::default();
        let until_drained = async {
            stop.await;
            stopping();
            let outcome = self.on_each(drain).await;
            drained.open();
            outcome.map(drop)
        };
        let distribute = async {
            while let Some(decided) = future::or(async { Some(decisions.next().await) }, drained.then(None)).await {
                match decided {
                    Decided::Change(delta) => _ = self.apply(delta).await?,
                    Decided::Answer(reply, response) => drop(reply.send(response)),
                    Decided::Registered => {}
                }
            }
            Ok(())
        };
        future::try_zip(until_drained, distribute).await?;

        let closed = self.on_each(|shard| async move { shard.close_logs().await }).await?;
        match closed.into_iter().sum() {
            0 => Ok(()),
            failures => Err(SupervisorError::UncleanStop(failures)),
        }
    }

    async fn apply(&self, delta: Delta) -> Result<Opening, Stopping> {
        let delta = Arc::new(delta);
        let mut total = Opening::default();
        if delta.broker_configs_changed {
            let delta = delta.clone();
            self.on_each(move |shard| async move { shard.reconfigure(&delta.image) }).await?;
        }
        if !delta.removed.is_empty() {
            let delta = delta.clone();
            self.on_each(move |shard| async move { shard.delete(&delta).await }).await?;
        }
        if !delta.changed.is_empty() {
            let delta = delta.clone();
            let openings = self.on_each(move |shard| async move { shard.host(&delta).await }).await?;
            openings.into_iter().for_each(|opening| total += opening);
        }
        self.on_each(move |shard| async move { shard.publish(&delta).await }).await?;
        Ok(total)
    }

    async fn on_each<T, F>(
        &self,
        work: impl FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
    ) -> Result<Vec<T>, Stopping>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        let ask = |shard: &Sender<Message>| {
            let (message, answer) = question(work.clone());
            shard.send(message);
            answer
        };
        let mut answers = Vec::with_capacity(self.all.len());
        for answer in self.all.iter().map(ask).collect::<Vec<_>>() {
            answers.push(answer.await?);
        }
        Ok(answers)
    }
}
