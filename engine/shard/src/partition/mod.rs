//! One replica on this shard: its log, its role, and those who wait for either.

mod append;
mod faults;
mod flush;
mod follow;
mod gate;
mod lead;
mod opening;
mod read;
mod role;
mod settings;
mod succession;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use ringmill_cluster::replication::History;
use ringmill_log::Log;
use ringmill_rt::{Instant, Rt, Signal};
use ringmill_wire::{LeaderEpoch, Offset, PartitionId};

use self::append::{Intake, Unacknowledged};
use self::flush::Flushing;
use self::gate::Gate;
use self::opening::Arrival;
pub(crate) use self::opening::Opening;
use self::role::Role;
pub(crate) use self::settings::Settings;
use crate::agenda::Listing;
use crate::cleaning::Cleanup;
use crate::data_dirs::Place;
use crate::hosting::Site;
use crate::volumes::Volume;
use crate::{Shard, Traffic};

/// A change to the log's end that is in flight. There is one at most, and no role is taken up until it is done.
#[derive(Clone, Copy, Debug)]
enum Change {
    /// Begun at this time.
    Append(Instant),
    /// It may copy most of a segment, so that its taking long says nothing of the disk.
    Cut,
}

pub(crate) struct Partition {
    rt: Rt,
    shard: Weak<Shard>,
    pub(crate) id: PartitionId,
    pub(crate) log: Log,
    /// To be stirred by every event of a role, and when a write or a sync begins. The log stirs it by itself.
    pub(crate) listing: Rc<Listing>,
    /// The data directory that holds the log.
    place: Cell<Place>,
    role: RefCell<Role>,
    change: Cell<Option<Change>>,
    /// Whether the next leader epoch is to begin once the write that is in flight has ended.
    awaits_renewal: Cell<bool>,
    settings: Cell<Settings>,
    gate: RefCell<Gate<Arrival>>,
    intake: RefCell<Intake>,
    unacknowledged: RefCell<Vec<Unacknowledged>>,
    /// When the unacknowledged batches are next looked over for timeouts.
    next_expiry: Cell<Option<Instant>>,
    flushing: Flushing,
    /// Its topic's.
    traffic: Rc<Cell<Traffic>>,
    is_moving_start: Cell<bool>,
    /// Notified when the high watermark or the log start rises, when the role changes, and when the log fails.
    pub(crate) changed: Signal,
    /// Notified when a role ends or begins.
    pub(crate) role_changed: Signal,
    /// Notified after every event of a leader, and when it steps down.
    replicas_moved: Signal,
    /// A compaction that has failed is not tried again before this.
    pub(crate) compact_after: Cell<Instant>,
    fault_logged: Cell<Option<Instant>>,
    has_failed: Cell<bool>,
    is_watched: bool,
}

impl Partition {
    /// Takes up the role that the latest metadata gives it.
    pub(crate) fn new(shard: &Rc<Shard>, id: PartitionId, log: Log, place: Place, settings: Settings) -> Rc<Self> {
        let listing = Listing::new(&shard.agenda, id);
        let listener = listing.clone();
        log.on_change(move || listener.stir());
        let partition = Rc::new(Self {
            rt: shard.rt().clone(),
            shard: Rc::downgrade(shard),
            id,
            flushing: Flushing::new(log.durable_offset()),
            traffic: shard.traffic.of(id.topic),
            log,
            listing,
            place: Cell::new(place),
            role: RefCell::new(Role::Idle),
            change: Cell::new(None),
            awaits_renewal: Cell::new(false),
            settings: Cell::new(settings),
            gate: RefCell::new(Gate::new()),
            intake: RefCell::default(),
            unacknowledged: RefCell::default(),
            next_expiry: Cell::new(None),
            is_moving_start: Cell::new(false),
            changed: Signal::default(),
            role_changed: Signal::default(),
            replicas_moved: Signal::default(),
            compact_after: Cell::new(Instant::ZERO),
            fault_logged: Cell::new(None),
            has_failed: Cell::new(false),
            is_watched: shard.watcher().is_some(),
        });
        partition.show();
        partition.follow_metadata();
        partition
    }

    fn shard(&self) -> Rc<Shard> {
        self.shard.upgrade().expect("a shard outlives the running of its tasks")
    }

    pub(crate) fn place(&self) -> Place {
        self.place.get()
    }

    /// A follower that stopped fetching for lack of room may have some there.
    pub(crate) fn set_place(self: &Rc<Self>, place: Place) {
        self.place.set(place);
        self.followed();
    }

    pub(crate) fn site(&self) -> Site {
        Site { place: Some(self.place()), dir: self.log.dir().to_path_buf(), settings: self.settings.get() }
    }

    pub(crate) fn volume(&self) -> Rc<Volume> {
        self.shard().volume(self.place()).clone()
    }

    fn history(&self) -> LogHistory<'_> {
        LogHistory(&self.log)
    }

    pub(crate) fn update_settings(self: &Rc<Self>, settings: Settings) {
        self.log.reconfigure(settings.log);
        self.listing.stir();
        let before = self.settings.replace(settings);
        if (before.flush_messages, before.flush_interval) != (settings.flush_messages, settings.flush_interval) {
            self.lead(|leader| leader.handle_sync_mode(settings.syncs_first()));
            self.restart_flushing();
        }
        if (before.throttles_sending, before.throttles_fetching)
            != (settings.throttles_sending, settings.throttles_fetching)
        {
            self.lead(|_| ());
            self.followed();
        }
    }

    pub(crate) fn cleanup(&self) -> Cleanup {
        self.settings.get().cleanup
    }

    /// When the oldest write or sync that is in flight began.
    pub(crate) fn busy_since(&self) -> Option<Instant> {
        let appending = match self.change.get() {
            Some(Change::Append(since)) => Some(since),
            Some(Change::Cut) | None => None,
        };
        appending.into_iter().chain(self.flushing.syncing_since()).min()
    }

    /// Retention or a request has raised the log start offset.
    pub(crate) fn start_moved(self: &Rc<Self>) {
        self.lead(|_| ());
        self.followed();
        self.changed.notify();
    }

    /// Tells those who wait, and the log, which keeps each ended transaction in memory until its marker is committed.
    fn high_watermark_rose(&self, to: Offset) {
        self.log.stable_offset(to);
        self.changed.notify();
    }

    /// Closes the log with no checkpoint, and turns away everyone who waits.
    pub(crate) async fn abandon(&self) {
        self.retire();
        self.log.abandon().await;
    }
}

struct LogHistory<'a>(&'a Log);

impl History for LogHistory<'_> {
    fn start(&self) -> Offset {
        self.0.start_offset()
    }

    fn end(&self) -> Offset {
        self.0.end_offset()
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.0.end_of_epoch(epoch)
    }
}
