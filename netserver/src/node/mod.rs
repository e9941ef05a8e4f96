//! Starts a node's threads, and waits for them to end.

mod census;
mod dealer;
mod error;
mod listeners;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_channel::oneshot;
use ringmill_cluster::{BrokerDefaults, Endpoint, Registration};
use ringmill_config::{BrokerConfig, ConfigError, TopicConfig};
use ringmill_rt::{AppendPath, Host, HostOptions, Listener, Rt, SendPath, Thread, ThreadOptions};
use ringmill_security::ReadFile;
use ringmill_shard::{
    DataDirs, Keyring, Observer, Shard, ShardLinks, ShardOptions, Supervisor, SupervisorError, Watcher, read_keys,
};

pub(crate) use self::census::{Counted, is_for_brokers};
use self::dealer::Dealer;
pub use self::error::NodeError;
use self::plan::Plan;
use crate::controller_api;
use crate::quotas::Buckets;
use crate::server::Server;

/// The options of the [`Host`] that a node with this configuration is to run on.
pub fn host_options(config: &BrokerConfig) -> HostOptions {
    let append_path = match config.append_path {
        ringmill_config::AppendPath::Auto => AppendPath::Auto,
        ringmill_config::AppendPath::Ring => AppendPath::Ring,
        ringmill_config::AppendPath::Inline => AppendPath::Inline,
    };
    let send_path = match config.send_path {
        ringmill_config::SendPath::Auto => SendPath::Auto,
        ringmill_config::SendPath::Sendfile => SendPath::Sendfile,
        ringmill_config::SendPath::Splice => SendPath::Splice,
        ringmill_config::SendPath::Copy => SendPath::Copy,
    };
    HostOptions { append_path, send_path }
}

/// The CPU of each shard, and the most connections, that a start on such a machine would settle on.
pub(crate) fn foresee(
    config: &BrokerConfig,
    allowed_cpus: &[usize],
    open_file_limit: usize,
) -> Result<(Vec<Option<usize>>, usize), NodeError> {
    Plan::new(config, allowed_cpus, open_file_limit).map(|plan| (plan.cpus, plan.max_connections))
}

/// Loads the stores, logins and key sets as a start would.
pub(crate) fn check_security(config: &BrokerConfig, read: ReadFile) -> Result<(), ConfigError> {
    Keyring::load(Arc::new(config.clone()), read).map(drop)
}

/// Whether a node is serving its partitions. Any thread may ask.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// True from when every partition is open and the cluster has taken the broker in, until the node begins to stop.
    /// A dedicated controller is ready once it has caught up with the metadata.
    pub fn is_ready(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Stops a node, when told to or when dropped.
pub struct Stopper(oneshot::Sender<()>);

impl Stopper {
    /// Has the node hand its leaderships over, answer what it has taken, sync its logs and end. It returns at once.
    pub fn stop(self) {
        // The node may have ended by itself.
        let _ = self.0.send(());
    }
}

/// A running node: a controller thread, and a thread for each shard.
pub struct Node {
    controller: Thread<Result<(), SupervisorError>>,
    shards: Vec<Thread<()>>,
    readiness: Readiness,
    observer: Observer,
}

impl Node {
    /// Claims the data directories, binds the ports and starts the threads. The node opens its logs after this has
    /// returned: see [`Node::readiness`].
    pub fn start(host: &Host, config: BrokerConfig) -> Result<(Self, Stopper), NodeError> {
        Self::launch(host, config, None)
    }

    /// The same, with someone who is told of each change to the metadata and to the node's replicas.
    pub fn start_watched(
        host: &Host,
        config: BrokerConfig,
        watcher: Arc<dyn Watcher>,
    ) -> Result<(Self, Stopper), NodeError> {
        Self::launch(host, config, Some(watcher))
    }

    fn launch(
        host: &Host,
        config: BrokerConfig,
        watcher: Option<Arc<dyn Watcher>>,
    ) -> Result<(Self, Stopper), NodeError> {
        let plan = Plan::new(&config, &host.cpus(), host.open_file_limit())?;
        let config = Arc::new(config);
        let keyring = Arc::new(Keyring::load(config.clone(), &|path| read_keys(&host.disk(), path))?);
        keyring.cautions().iter().for_each(|caution| tracing::warn!("{caution}"));
        let data_dirs = Arc::new(DataDirs::claim(host, &config.log_dirs, config.node_id)?);
        let (listeners, endpoints) = listeners::bind(host, &config)?;
        let listener = listeners::bind_controller(host, &config)?;
        announce(&config, &plan, &listeners, &endpoints, listener.as_ref());
        let registration = registration(host, &config, &data_dirs, &plan, endpoints);

        let (links, shard_links) = ringmill_shard::links(&plan.cpus);
        let observer = links.observer();
        let options = ShardOptions { host: host.clone(), config, keyring, data_dirs, store: plan.store, watcher };
        let shards = start_shards(host, &plan, shard_links, listeners, &options)?;

        let ShardOptions { host: machine, config, keyring, data_dirs, watcher, .. } = options;
        let kafka_service = controller_api::service;
        let supervisor = Supervisor {
            host: machine,
            config,
            keyring,
            data_dirs,
            registration,
            listener,
            kafka_service,
            links,
            watcher,
        };
        let (readiness, (stopper, stop)) = (Readiness::default(), oneshot::channel());
        let ready = readiness.0.clone();
        let controller = spawn(host, ThreadOptions::named("controller"), move |rt| async move {
            let stop = async { _ = stop.await };
            supervisor.run(rt.clone(), stop, |is_ready| ready.store(is_ready, Ordering::Release)).await
        })?;
        Ok((Self { controller, shards, readiness, observer }, Stopper(stopper)))
    }

    /// Tells whether the node is serving.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    /// Asks the node for its figures.
    pub fn observer(&self) -> Observer {
        self.observer.clone()
    }

    /// Whether every thread has ended.
    pub fn is_finished(&self) -> bool {
        self.controller.is_finished() && self.shards.iter().all(Thread::is_finished)
    }

    /// Blocks until the node has stopped. In a simulation, call it only once [`Node::is_finished`].
    pub fn join(self) -> Result<(), NodeError> {
        let outcome = self.controller.join();
        self.shards.into_iter().for_each(Thread::join);
        Ok(outcome?)
    }
}

/// What a broker tells the cluster of itself. A dedicated controller does not register.
fn registration(
    host: &Host,
    config: &BrokerConfig,
    data_dirs: &DataDirs,
    plan: &Plan,
    endpoints: BTreeMap<String, Endpoint>,
) -> Option<Registration> {
    let topic = TopicConfig::resolve(config, &BTreeMap::new());
    Some(Registration {
        id: config.node_id,
        peer_listener: config.cluster.inter_broker_listener.clone()?,
        incarnation: host.random_u128(),
        directories: data_dirs.ids(),
        rack: config.rack.clone(),
        endpoints,
        shards: plan.cpus.len() as u32,
        defaults: BrokerDefaults {
            min_isr: topic.min_insync_replicas as u32,
            unclean_election: topic.unclean_leader_election,
        },
        clean_epoch: None,
        replaces: None,
    })
}

/// If one cannot start, the others find the controller's mailboxes closed, and end.
fn start_shards(
    host: &Host,
    plan: &Plan,
    links: Vec<ShardLinks>,
    listeners: Vec<Listener>,
    options: &ShardOptions,
) -> Result<Vec<Thread<()>>, NodeError> {
    let (dealer, seats) = Dealer::new(listeners, links.len(), plan.max_connections);
    let (mut dealer, buckets) = (Some(dealer), Arc::<Buckets>::default());
    let start = |((links, seat), cpu): ((ShardLinks, _), &Option<usize>)| {
        let thread = ThreadOptions { spin: options.config.spin, ..ThreadOptions::shard(links.id(), *cpu) };
        let (options, dealer, memory_bytes) = (options.clone(), dealer.take(), plan.memory_bytes_per_shard);
        let buckets = buckets.clone();
        spawn(host, thread, move |rt| async move {
            let shard = Shard::start(&rt, links, options);
            if shard.started().await {
                dealer.into_iter().for_each(|dealer| dealer.start(&shard));
                Server::new(shard.clone(), memory_bytes, buckets).serve(seat).await;
            }
            shard.finish().await;
        })
    };
    links.into_iter().zip(seats).zip(&plan.cpus).map(start).collect()
}

fn spawn<F>(
    host: &Host,
    options: ThreadOptions,
    main: impl FnOnce(Rt) -> F + Send + 'static,
) -> Result<Thread<F::Output>, NodeError>
where
    F: Future<Output: Send + 'static> + 'static,
{
    let name = options.name.clone();
    host.spawn(options, main).map_err(|source| NodeError::Thread { name, source })
}

fn announce(
    config: &BrokerConfig,
    plan: &Plan,
    listeners: &[Listener],
    endpoints: &BTreeMap<String, Endpoint>,
    controller: Option<&(Listener, Endpoint)>,
) {
    let pins: Vec<_> = plan.cpus.iter().flatten().collect();
    let threads = match plan.cpus.len() {
        0 => "a dedicated controller".to_owned(),
        shards if pins.is_empty() => format!("{shards} shards, not pinned"),
        shards => format!("{shards} shards, pinned to CPUs {pins:?}"),
    };
    tracing::info!("Ringmill {}: {threads}, with data in {:?}", env!("CARGO_PKG_VERSION"), config.log_dirs);
    let tell = |name: &str, bound: &Listener, whom: &str, told: &Endpoint| {
        tracing::info!("listener {name} is on {}, and {whom} are told to connect to {told}", bound.address());
    };
    for (listener, bound) in config.listeners.iter().zip(listeners) {
        tell(&listener.name, bound, "clients", &endpoints[&listener.name]);
    }
    if let Some((listener, (bound, told))) = config.controller_listeners.first().zip(controller) {
        tell(&listener.name, bound, "other nodes", told);
    }
}
