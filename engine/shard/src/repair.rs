//! Brings back a replica whose log is damaged, or has failed on a full disk.
//!
//! A damaged log is replaced with an empty one, which then copies the leader like any follower that is behind. Until
//! another replica leads, it may be the best that there is, so it is never replaced, and nobody truncates to match it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::Partition as State;
use ringmill_log::{Log, LogError};
use ringmill_rt::Signal;
use ringmill_wire::{BrokerId, PartitionId};

use crate::hosting::{Site, log_options};
use crate::volumes::Room;
use crate::{Shard, data_dirs};

pub(crate) const HELP: &str = "check the disk. Once another replica leads, this one is set aside and copied afresh. If \
    none can lead, restore the directory from a backup; or, to accept losing every record from the damage on, delete \
    the file `recovery-point` in it and restart";

/// The shortest and the longest time between rounds. It grows while faults come straight back, as under a quota.
const REST: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(16));

/// What is wrong with a log, of the things that can be mended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ailment {
    /// It does not open.
    Damaged,
    /// It opens, and a read has met damage in it.
    Flawed,
    /// A write found the disk full. It opens, and can be read, even while that lasts.
    CutShort,
    /// It could not be opened for lack of room, descriptors or memory.
    Cramped,
}

impl Ailment {
    pub(crate) fn of_failed_log(fault: &LogError) -> Option<Self> {
        // A failed sync may have lost what was acknowledged, which only a restart tells the controller.
        let is_cut_short = fault.is_disk_full() && !fault.is_failed_sync();
        fault.is_damage().then_some(Self::Flawed).or(is_cut_short.then_some(Self::CutShort))
    }

    pub(crate) fn of_unopened_log(fault: &LogError) -> Option<Self> {
        let may_pass = matches!(fault, LogError::Io { source, .. } if data_dirs::is_shortage(source));
        fault.is_damage().then_some(Self::Damaged).or((may_pass && !fault.is_failed_sync()).then_some(Self::Cramped))
    }
}

#[derive(Default)]
pub(crate) struct Repairs {
    ailing: RefCell<BTreeMap<PartitionId, Ailment>>,
    added: Signal,
}

impl Repairs {
    pub(crate) fn set(&self, id: PartitionId, ailment: Option<Ailment>) {
        match ailment {
            Some(ailment) => self.ailing.borrow_mut().insert(id, ailment),
            None => self.ailing.borrow_mut().remove(&id),
        };
        self.added.notify();
    }
}

enum Remedy {
    Replace,
    Reopen,
}

impl Shard {
    pub(crate) async fn repair_logs(self: Rc<Self>) {
        let (ailing, mut rest, mut last_round) = (&self.repairs.ailing, REST.0, None);
        while self.started().await {
            let due: Vec<_> = ailing.borrow().keys().copied().filter(|id| self.remedy(*id).is_some()).collect();
            for id in &due {
                self.repair(*id).await;
            }
            // Room comes back with no change to the metadata.
            let is_short = self.volumes.iter().any(|volume| volume.room() != Room::ForProducers);
            if !due.is_empty() {
                let now = self.rt().now();
                let is_recurring = last_round.replace(now).is_some_and(|last| now - last < 2 * rest);
                rest = if is_recurring { (2 * rest).min(REST.1) } else { REST.0 };
                self.rt().sleep(rest).await;
            } else if is_short && !ailing.borrow().is_empty() {
                self.rt().sleep(REST.0).await;
            } else {
                future::or(self.published.wait(), self.repairs.added.wait()).await;
            }
        }
    }

    /// Whether a log that did not open is damaged, or its disk has failed. Any other may yet open whole.
    pub(crate) fn is_lost(&self, id: PartitionId) -> bool {
        self.repairs.ailing.borrow().get(&id) == Some(&Ailment::Damaged)
            || self.site_of(id).and_then(|site| site.place).is_none_or(|place| self.options.data_dirs.has_failed(place))
    }

    /// The controller must know that the replica is offline, or it might still count on what the log held.
    fn remedy(&self, id: PartitionId) -> Option<(Remedy, Site, State)> {
        let (ailment, site, image) = (*self.repairs.ailing.borrow().get(&id)?, self.site_of(id)?, self.latest_image());
        let state = image.partition(id).filter(|state| state.offline.contains(&self.node_id()))?;
        let place = site.place.filter(|place| !self.options.data_dirs.has_failed(*place))?;
        let has_room = self.volume(place).room() == Room::ForProducers;
        let remedy = match ailment {
            Ailment::Damaged | Ailment::Flawed if state.leader != BrokerId::NONE => {
                has_room.then_some(Remedy::Replace)?
            }
            Ailment::Damaged => return None,
            Ailment::Cramped => has_room.then_some(Remedy::Reopen)?,
            Ailment::Flawed | Ailment::CutShort => Remedy::Reopen,
        };
        Some((remedy, site, state.clone()))
    }

    /// A log that has failed keeps its place until the next one is open, as an election may ask how far it reaches.
    async fn repair(self: &Rc<Self>, id: PartitionId) {
        let _turn = self.hosting_turn.acquire().await;
        // Only once it is closed is it sure to stay in its directory.
        if let Some(failed) = self.partition(id).ok().filter(|_| self.remedy(id).is_some() && !self.is_stopping()) {
            failed.log.abandon().await;
        }
        let Some((remedy, site, state)) = self.remedy(id).filter(|_| !self.is_stopping()) else { return };
        let (options, dir) = (log_options(id, &site, &state), site.dir.display());
        let opened = match remedy {
            Remedy::Reopen => {
                Log::open(&self.store, options).await.inspect(|_| tracing::info!(%dir, "{dir} is open again"))
            }
            Remedy::Replace => Log::open_afresh(&self.store, options).await.map(|(log, aside)| {
                tracing::warn!(
                    %dir,
                    "{dir} is being copied afresh from broker {}\n  help: its damaged files are in {}; delete them \
                     once the replica is in the ISR",
                    state.leader,
                    aside.display()
                );
                log
            }),
        };
        match opened {
            Ok(log) => self.install(id, log, site).await,
            Err(fault) => {
                tracing::error!(%dir, "{dir} stays offline: {fault}\n  help: {}", fault.help());
                site.place.into_iter().for_each(|place| self.volume(place).note_fault(&fault));
                self.repairs.set(id, Ailment::of_unopened_log(&fault));
            }
        }
        self.report_soon(id);
    }
}
