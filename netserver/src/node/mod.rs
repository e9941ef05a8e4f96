//! Starts a node's threads, and waits for them to end.

mod dealer;
mod error;
mod listeners;
mod plan;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ringmill_cluster::Registration;
use ringmill_config::BrokerConfig;
use ringmill_rt::{AppendPath, Host, HostOptions, Listener, Rt, SendPath, Thread, ThreadOptions};
use ringmill_shard::{DataDirs, Shard, ShardLinks, ShardOptions, Supervisor, SupervisorError};
use ringmill_wire::ClusterId;

use self::dealer::Dealer;
pub use self::error::NodeError;
use self::plan::Plan;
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

/// Whether a node is serving its partitions. Any thread may ask.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// True from when every partition is open until the node begins to stop.
    pub fn is_ready(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Stops a node, when told to or when dropped.
pub struct Stopper(oneshot::Sender<()>);

impl Stopper {
    /// Has the node answer what it has taken, sync its logs and end. It returns at once.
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
}

impl Node {
    /// Claims the data directories, binds the ports and starts the threads. The node opens its logs after this has
    /// returned: see [`Node::readiness`].
    pub fn start(host: &Host, config: BrokerConfig) -> Result<(Self, Stopper), NodeError> {
        let plan = Plan::new(&config, &host.cpus(), host.open_file_limit())?;
        let data_dirs = Arc::new(DataDirs::claim(host, &config.log_dirs, config.node_id)?);
        let (listeners, endpoints) = listeners::bind(host, &config)?;
        let registration =
            Registration { id: config.node_id, directories: data_dirs.ids(), rack: config.rack.clone(), endpoints };
        announce(&config, &plan, &listeners, &registration);

        let config = Arc::new(config);
        let (links, shard_links) = ringmill_shard::links(plan.cpus.len());
        let options = ShardOptions { config: config.clone(), data_dirs: data_dirs.clone(), store: plan.store };
        let shards = start_shards(host, &plan, shard_links, listeners, &options)?;

        let new_cluster_id = ClusterId::from_random(host.random_u128());
        let supervisor = Supervisor { config, data_dirs, registration, new_cluster_id, links };
        let (readiness, (stopper, stop)) = (Readiness::default(), oneshot::channel());
        let ready = readiness.0.clone();
        let controller = spawn(host, ThreadOptions::named("controller"), move |rt| async move {
            let stop = async { _ = stop.await };
            supervisor.run(rt.clone(), stop, |is_ready| ready.store(is_ready, Ordering::Release)).await
        })?;
        Ok((Self { controller, shards, readiness }, Stopper(stopper)))
    }

    /// Tells whether the node is serving.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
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

/// If one cannot start, the others find the controller's mailboxes closed, and end.
fn start_shards(
    host: &Host,
    plan: &Plan,
    links: Vec<ShardLinks>,
    listeners: Vec<Listener>,
    options: &ShardOptions,
) -> Result<Vec<Thread<()>>, NodeError> {
    let (dealer, seats) = Dealer::new(listeners, links.len(), plan.max_connections);
    let mut dealer = Some(dealer);
    let start = |((links, seat), cpu): ((ShardLinks, _), &Option<usize>)| {
        let thread = ThreadOptions { spin: options.config.spin, ..ThreadOptions::shard(links.id(), *cpu) };
        let (options, dealer, memory_bytes) = (options.clone(), dealer.take(), plan.memory_bytes_per_shard);
        spawn(host, thread, move |rt| async move {
            let shard = Shard::start(&rt, links, options);
            if shard.started().await {
                dealer.into_iter().for_each(|dealer| dealer.start(&shard));
                Server::new(shard.clone(), memory_bytes).serve(seat).await;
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

fn announce(config: &BrokerConfig, plan: &Plan, listeners: &[Listener], registration: &Registration) {
    let pins: Vec<_> = plan.cpus.iter().flatten().collect();
    let placement = if pins.is_empty() { "not pinned".to_owned() } else { format!("pinned to CPUs {pins:?}") };
    let (version, shards) = (env!("CARGO_PKG_VERSION"), plan.cpus.len());
    tracing::info!("Ringmill {version}: {shards} shards, {placement}, with data in {:?}", config.log_dirs);
    for (listener, bound) in config.listeners.iter().zip(listeners) {
        let (name, told) = (&listener.name, &registration.endpoints[&listener.name]);
        let host = if told.host.contains(':') { format!("[{}]", told.host) } else { told.host.clone() };
        tracing::info!(
            "listener {name} is on {}, and clients are told to connect to {host}:{}",
            bound.address(),
            told.port
        );
    }
}
