//! How much of each data directory is in use, and by which replicas.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use ringmill_rt::{Disk, Lane, ShardId, Space};
use ringmill_wire::PartitionId;

use crate::data_dirs::Place;
use crate::{Shard, Stopping};

/// One data directory.
pub struct DirUsage {
    /// Its absolute path.
    pub path: PathBuf,
    /// The size of its file system, unless it has failed.
    pub space: Option<Space>,
    /// In the order of their ids.
    pub replicas: Vec<ReplicaUsage>,
}

/// One replica in a data directory.
pub struct ReplicaUsage {
    /// Its partition.
    pub id: PartitionId,
    /// The bytes of its segments.
    pub bytes: u64,
    /// If it is still being moved here from another directory, about how many offsets it lacks.
    pub arrival_lag: Option<i64>,
}

impl Shard {
    /// Asks every shard and every data directory.
    pub async fn disk_usage(self: &Rc<Self>) -> Result<Vec<DirUsage>, Stopping> {
        let ask = |shard| self.ask(ShardId(shard), |shard| async move { shard.replica_sizes().await });
        let asked: Vec<_> = (0..self.shard_count()).map(ask).collect();
        let dirs = self.options.data_dirs.clone();
        let measure = move |disk: &Disk| {
            let usage = |dir: &Path, is_sound: bool| DirUsage {
                path: std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned()),
                space: is_sound.then(|| disk.space(dir).ok()).flatten(),
                replicas: Vec::new(),
            };
            let claimed = (0..).map(Place).zip(dirs.paths()).map(|(place, dir)| usage(&dir, !dirs.has_failed(place)));
            claimed.chain(dirs.unusable().map(|dir| usage(dir, false))).collect()
        };
        let mut all: Vec<DirUsage> = self.rt().blocking(Lane::Files, measure).await;
        for answer in asked {
            answer.await?.into_iter().for_each(|(place, replica)| all[place.0].replicas.push(replica));
        }
        all.iter_mut().for_each(|usage| usage.replicas.sort_unstable_by_key(|replica| replica.id));
        Ok(all)
    }

    async fn replica_sizes(&self) -> Vec<(Place, ReplicaUsage)> {
        let mut sizes = Vec::new();
        for partition in self.online_partitions() {
            let (id, log) = (partition.id, &partition.log);
            sizes.push((partition.place(), ReplicaUsage { id, bytes: log.size_bytes(), arrival_lag: None }));
            if let Some(arrival) = self.relocations.arrival(id).filter(|arrival| arrival.place != partition.place()) {
                let (bytes, lag) = arrival.progress.unwrap_or((0, log.end_offset() - log.start_offset()));
                sizes.push((arrival.place, ReplicaUsage { id, bytes, arrival_lag: Some(lag) }));
            }
            self.rt().yield_if_needed().await;
        }
        sizes
    }
}
