//! The controller shard: the event loop that runs this node's part in the metadata quorum.
//!
//! It moves bytes between a `ringmill_cluster::Member`, the other nodes and the metadata store, and decides nothing.
//! Writes run beside the loop, so no heartbeat waits for a disk. A node that is alone and has no request to serve
//! sleeps, with no timer.

mod auto_join;
mod chronicle;
mod error;
mod handle;
mod network;
mod reception;
pub(crate) mod reserve;
mod store;

#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use futures_channel::oneshot;
use futures_lite::future;
use ringmill_cluster::{
    ControllerSettings, Delta, Endpoint, Halt, Image, Member, MemberOptions, QuorumEffect, QuorumEvent, Reply, Status,
    Ticket,
};
use ringmill_config::{BrokerConfig, TopicConfig};
use ringmill_net::server::{Admitted, AnswerVersions};
use ringmill_observe::EventKind;
use ringmill_rt::{Host, Instant, Listener, Rt, Signal};
use ringmill_wire::{ClusterId, DirectoryId};

use self::chronicle::Chronicle;
pub use self::error::ControllerError;
pub use self::handle::ControllerHandle;
use self::network::Network;
use self::store::Store;
pub use self::store::{read_store, replace_store};
use crate::Keyring;

/// Serves Kafka's protocol on the controller listener.
pub struct ForeignService {
    /// For a client that has yet to log in.
    pub answer_versions: AnswerVersions,
    /// Takes a connection that is not another node's.
    pub serve: Box<dyn Fn(ControllerHandle, Admitted)>,
}

/// What [`ControllerShard::open`] needs.
pub struct ControllerOptions {
    /// The machine.
    pub host: Host,
    /// The metadata store's own directory. It need not exist, but its parent must, durably.
    pub dir: PathBuf,
    /// The node's configuration.
    pub config: Arc<BrokerConfig>,
    /// Its certificates and logins.
    pub keyring: Arc<Keyring>,
    /// The id of the data directory that holds `dir`.
    pub directory_id: DirectoryId,
    /// The cluster that the data directories have joined. A node that has one never founds another.
    pub cluster: Option<ClusterId>,
    /// The controller listener, and where the other nodes are told to find it.
    pub listener: Option<(Listener, Endpoint)>,
    /// Who serves Kafka's tools on that listener.
    pub foreign: Option<ForeignService>,
}

/// What the tasks of the shard share.
struct Shared {
    rt: Rt,
    member: RefCell<Member>,
    network: Network,
    chronicle: Chronicle,
    /// The latest that has been published.
    image: RefCell<Image>,
    /// Whether the member has been told something since its last poll.
    is_stirred: Cell<bool>,
    stirred: Signal,
    polled: Signal,
    waiting: RefCell<BTreeMap<Ticket, oneshot::Sender<Reply>>>,
    status: Cell<Status>,
    status_changed: Signal,
    is_registered: Cell<bool>,
    is_stopping: Cell<bool>,
    stopped: Signal,
}

/// This node's part in the quorum, with its store and its links.
pub struct ControllerShard {
    shared: Rc<Shared>,
    options: MemberOptions,
    store: Store,
    listener: Option<Listener>,
    foreign: Option<ForeignService>,
}

impl ControllerShard {
    /// Reads the store, if there is one. It waits for no other node.
    pub async fn open(rt: &Rt, options: ControllerOptions) -> Result<Self, ControllerError> {
        let ControllerOptions { host, dir, config, keyring, directory_id: directory, cluster, listener, foreign } =
            options;
        let mut store = Store::new(rt, dir);
        let has_no_peer = config.cluster.founders.is_empty();
        let contents = match config.cluster.is_controller {
            true => store.recover(cluster.is_some() && has_no_peer).await?,
            false => None,
        };

        let (listener, endpoint) = listener.unzip();
        let (settings, incarnation, now) = (settings(&config), rt.random_u128(), rt.now().since_start());
        let network = Network::new(host, keyring, config.cluster.controller_listener.clone());
        let options = MemberOptions { config, settings, directory, incarnation, cluster, endpoint };
        let member = match contents {
            None => Member::new(now, options.clone()),
            Some(contents) => Member::restore(now, options.clone(), &contents.checkpoint, &contents.appends)
                .map_err(|cause| store.unusable(cause))?,
        };
        let shared = Rc::new(Shared {
            rt: rt.clone(),
            member: RefCell::new(member),
            network,
            chronicle: Chronicle::new(options.config.node_id),
            image: RefCell::default(),
            is_stirred: Cell::new(false),
            stirred: Signal::default(),
            polled: Signal::default(),
            waiting: RefCell::default(),
            status: Cell::default(),
            status_changed: Signal::default(),
            is_registered: Cell::new(false),
            is_stopping: Cell::new(false),
            stopped: Signal::default(),
        });
        Ok(Self { shared, options, store, listener, foreign })
    }

    /// A handle for the other tasks of this thread. Requests wait until [`Self::run`] starts.
    pub fn handle(&self) -> ControllerHandle {
        ControllerHandle(self.shared.clone())
    }

    /// Runs until [`ControllerHandle::stop`]. The first delta is a change to the empty image. Each is published before
    /// the answers that waited for it, so whoever hears an answer can already see its effect.
    ///
    /// After an error the node must stop: the requests in hand may or may not have been committed.
    pub async fn run(self, publish: impl FnMut(Delta)) -> Result<(), ControllerError> {
        let handle = self.handle();
        let Self { shared, options, mut store, listener, foreign } = self;
        let path = store.path();
        let serve = async {
            let chores = future::or(shared.accept(listener, foreign), auto_join::run(&handle, &options));
            let served = future::or(shared.serve(publish), async { match chores.await {} }).await;
            // The listener has gone with the chores, so the other nodes know at once that this one has.
            shared.end();
            served.map_err(|halt| ControllerError::halted(halt, path))
        };
        let save = async {
            let saved = shared.save(&mut store).await;
            shared.stop();
            saved
        };
        let (served, saved) = future::zip(serve, save).await;
        saved.and(served)?;
        store.close().await
    }
}

impl Shared {
    async fn serve(self: &Rc<Self>, mut publish: impl FnMut(Delta)) -> Result<(), Halt> {
        while !self.is_stopping.get() {
            self.is_stirred.set(false);
            let (now, unix_ms) = (self.rt.now().since_start(), self.rt.unix_ms());
            let effects = self.member.borrow_mut().poll(now, unix_ms, &mut || self.rt.random_u128())?;
            let (status, deadline) = (self.member.borrow().status(), self.member.borrow().deadline());
            let before = self.status.replace(status);
            if before != status {
                self.status_changed.notify();
            }
            self.take_note(before, status, &effects);
            effects.into_iter().for_each(|effect| self.carry_out(effect, &mut publish));
            self.polled.notify();

            future::yield_now().await;
            let timer = async {
                match deadline {
                    Some(deadline) => self.rt.sleep_until(Instant::ZERO + deadline).await,
                    None => future::pending().await,
                }
            };
            future::or(self.stirred.until(|| self.is_stirred.get()), timer).await;
        }
        Ok(())
    }

    fn take_note(&self, before: Status, after: Status, effects: &[QuorumEffect]) {
        let (now, in_office) = (self.rt.recent(), after.controller.filter(|_| before.controller == after.controller));
        if let (Some(controller), None) = (after.controller, in_office) {
            self.chronicle.handle_controller(now, controller);
        }
        for effect in effects {
            if let QuorumEffect::Publish(delta) = effect {
                self.chronicle.handle_delta(now, delta, in_office);
            }
        }
    }

    fn carry_out(self: &Rc<Self>, effect: QuorumEffect, publish: &mut impl FnMut(Delta)) {
        match effect {
            QuorumEffect::Dial(link, endpoint) => self.dial(link, endpoint),
            QuorumEffect::Send(link, bytes) => self.network.send(link, bytes),
            QuorumEffect::Close(link) => self.network.close(link),
            QuorumEffect::Probe(broker, endpoint) => self.probe(broker, endpoint),
            QuorumEffect::Publish(delta) => {
                self.image.replace(delta.image.clone());
                publish(*delta);
            }
            QuorumEffect::Answer(ticket, reply) => {
                let asker = self.waiting.borrow_mut().remove(&ticket);
                _ = asker.map(|asker| asker.send(reply));
            }
            QuorumEffect::Inform(news) => tracing::info!("{news}"),
            QuorumEffect::Warn(warning) => tracing::warn!("{warning}"),
        }
    }

    /// Stores what the member has to store, one write at a time. A stop lets the write in flight finish.
    async fn save(&self, store: &mut Store) -> Result<(), ControllerError> {
        while !self.is_stopping.get() {
            let write = self.member.borrow_mut().next_write(store.wants_checkpoint());
            match write {
                Some(write) => {
                    let began = self.rt.now();
                    store.write(write).await?;
                    self.chronicle.recorder.event(EventKind::Flush, began..self.rt.now(), || "metadata log".to_owned());
                    self.tell(QuorumEvent::Synced);
                    store.mark().await?;
                }
                None => self.polled.wait().await,
            }
        }
        Ok(())
    }

    fn tell(&self, event: QuorumEvent) {
        self.with_member(|member| member.handle(self.rt.now().since_start(), event));
    }

    /// Every change to the member goes through here, so that a poll follows it.
    fn with_member<T>(&self, change: impl FnOnce(&mut Member) -> T) -> T {
        self.is_stirred.set(true);
        self.stirred.notify();
        change(&mut self.member.borrow_mut())
    }

    fn stop(&self) {
        self.is_stopping.set(true);
        self.is_stirred.set(true);
        [&self.stirred, &self.polled, &self.stopped].into_iter().for_each(Signal::notify);
    }

    /// Drops the links, and the requests that nobody will serve now.
    fn end(&self) {
        self.stop();
        self.network.close_all();
        drop(self.waiting.take());
        self.status.set(Status { has_vote: self.status.get().has_vote, ..Status::default() });
        self.status_changed.notify();
    }
}

async fn forever() -> Infallible {
    future::pending().await
}

fn settings(config: &BrokerConfig) -> ControllerSettings {
    ControllerSettings {
        num_partitions: config.num_partitions,
        default_replication_factor: config.default_replication_factor,
        delete_topic_enable: config.delete_topic_enable,
        unclean_election: TopicConfig::resolve(config, &BTreeMap::new()).unclean_leader_election,
    }
}
