//! Moves this shard's replicas between the node's data directories, one at a time, while they serve.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use ringmill_log::{LogError, directory};
use ringmill_rt::{Lane, Signal};
use ringmill_wire::{ErrorCode, PartitionId};

use crate::data_dirs::{self, Place};
use crate::partition::Partition;
use crate::throttle::Flow;
use crate::volumes::Room;
use crate::{Owned, Shard, Stopping};

/// A truncation or a deletion waits for one step at most.
const STEP_BYTES: usize = 4 << 20;

/// A replica that is wanted in another directory.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) place: Place,
    /// What the copy has, and about how many offsets it lacks.
    pub(crate) progress: Option<(u64, i64)>,
}

#[derive(Default)]
pub(crate) struct Relocations {
    wanted: RefCell<BTreeMap<PartitionId, Arrival>>,
    added: Signal,
}

impl Relocations {
    pub(crate) fn arrival(&self, id: PartitionId) -> Option<Arrival> {
        self.wanted.borrow().get(&id).copied()
    }

    pub(crate) fn forget(&self, id: PartitionId) {
        self.wanted.borrow_mut().remove(&id);
    }
}

impl Shard {
    /// Begins to move this node's replica of a partition to the data directory `dir`, or ends its move if it is there.
    /// A replica that is not here yet gets Kafka's error, and is put there when it comes.
    pub async fn relocate(
        self: &Rc<Self>,
        partition: Option<Owned>,
        dir: &Path,
    ) -> Result<Result<(), ErrorCode>, Stopping> {
        let dirs = &self.options.data_dirs;
        let is_named = |path: &Path| dir.is_absolute() && std::path::absolute(path).is_ok_and(|path| path == dir);
        let place = match dirs.paths().iter().position(|path| is_named(path)).map(Place) {
            Some(place) if !dirs.has_failed(place) => place,
            None if !dirs.unusable().any(is_named) => return Ok(Err(ErrorCode::LogDirNotFound)),
            _ => return Ok(Err(ErrorCode::KafkaStorageError)),
        };
        let Some(Owned { id, owner }) = partition else { return Ok(Err(ErrorCode::UnknownTopicOrPartition)) };
        self.ask(owner, move |shard| async move { shard.want_in(id, place) }).await
    }

    fn want_in(&self, id: PartitionId, place: Place) -> Result<(), ErrorCode> {
        let partition = match self.partition(id) {
            Err(ErrorCode::NotLeaderOrFollower) => {
                let name = self.latest_image().topic_by_id(id.topic).map(|it| directory::name(it.name(), id.index));
                name.into_iter().for_each(|name| self.options.data_dirs.wish(name, place));
                return Err(ErrorCode::ReplicaNotAvailable);
            }
            found => found?,
        };
        let is_there = partition.place() == place;
        if partition.log.health().is_err() || !(is_there || self.volume(place).room() == Room::ForProducers) {
            return Err(ErrorCode::KafkaStorageError);
        }
        // A wish for where it is gets its turn too, as the move that it cancels may be past stopping.
        if self.relocations.arrival(id).map_or(!is_there, |arrival| arrival.place != place) {
            self.relocations.wanted.borrow_mut().insert(id, Arrival { place, progress: None });
            self.relocations.added.notify();
        }
        Ok(())
    }

    pub(crate) async fn relocate_continually(self: Rc<Self>) {
        let Relocations { wanted, added } = &self.relocations;
        loop {
            added.until(|| !wanted.borrow().is_empty()).await;
            let (id, place) = wanted.borrow().first_key_value().map(|(id, it)| (*id, it.place)).expect("there is one");
            if let Some(partition) = self.partition(id).ok().filter(|partition| partition.place() != place)
                && let Err(fault) = self.move_log(&partition, place).await
                && !matches!(fault, LogError::Closed)
            {
                let dir = partition.log.dir();
                tracing::error!(
                    dir = %dir.display(),
                    "{} could not be moved: {fault}\n  help: check both disks, and ask again",
                    dir.display()
                );
                self.volume(place).note_fault(&fault);
                partition.log.health().err().into_iter().for_each(|fault| _ = partition.report(&fault));
            }
            if self.relocations.arrival(id).is_some_and(|arrival| arrival.place == place) {
                self.relocations.forget(id);
            }
            self.rt().yield_if_needed().await;
        }
    }

    async fn move_log(self: &Rc<Self>, partition: &Rc<Partition>, place: Place) -> Result<(), LogError> {
        let (dirs, origin, volume) = (&self.options.data_dirs, partition.log.dir(), self.volume(place));
        let name = origin.file_name().unwrap_or_default().to_string_lossy();
        let target = dirs.path(place).join(&*name);
        if !self.is_there(place).await {
            return Ok(());
        }
        let mut relocation = partition.log.relocation(target.clone());
        let is_wanted = || {
            let is_asked = self.relocations.arrival(partition.id).is_some_and(|arrival| arrival.place == place);
            is_asked && !self.is_stopping() && !partition.is_retired() && !dirs.has_failed(place)
        };
        let copy = async {
            while let Some(grant) = self.grant(Flow::BetweenDisks, STEP_BYTES, is_wanted).await {
                if volume.room() != Room::ForProducers {
                    let source = std::io::Error::from(std::io::ErrorKind::StorageFull).into();
                    return Err(LogError::Io { action: "write", path: target.clone(), source });
                }
                let (bytes, has_caught_up) = relocation.step(grant.bytes() as u64).await?;
                grant.spend(bytes as usize);
                volume.note_written(bytes as usize);
                if has_caught_up {
                    return Ok(self.is_there(place).await && is_wanted());
                }
                if let Some(arrival) = self.relocations.wanted.borrow_mut().get_mut(&partition.id) {
                    arrival.progress = (arrival.place == place).then(|| relocation.progress());
                }
            }
            Ok(false)
        };
        let copied = copy.await;
        if !matches!(copied, Ok(true)) {
            relocation.cancel().await;
            return copied.map(drop);
        }
        let finished = relocation.finish().await;
        if *partition.log.dir() == target {
            partition.set_place(place);
            dirs.record(&name, Some(place));
        }
        let original = finished?;
        if dirs.has_failed(place) {
            let (source, tag) =
                (std::io::Error::other("its data directory has failed").into(), self.rt().random_u128());
            partition.condemn(LogError::Io { action: "use", path: target, source });
            let aside = self.rt().blocking(Lane::Files, move |disk| directory::set_aside(disk, &original, tag)).await?;
            tracing::error!("{name} has moved to a directory that failed just then. Its records are also in {aside:?}");
            return Ok(());
        }
        data_dirs::remove_in_background(self.rt(), original);
        tracing::info!("{} has moved to {}", origin.display(), target.display());
        Ok(())
    }
}
