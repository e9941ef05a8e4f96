//! How much of each data directory is in use, and by which partitions.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use ringmill_rt::{Lane, ShardId, Space};
use ringmill_wire::PartitionId;

use crate::{Shard, Stopping};

/// One data directory.
pub struct DirUsage {
    /// Its absolute path.
    pub path: PathBuf,
    /// The size of its file system.
    pub space: io::Result<Space>,
    /// The bytes of each partition's segments, in the order of the ids.
    pub partitions: Vec<(PartitionId, u64)>,
}

impl Shard {
    /// Asks every shard and every data directory.
    pub async fn disk_usage(self: &Rc<Self>) -> Result<Vec<DirUsage>, Stopping> {
        let ask = |shard| self.ask(ShardId(shard), |shard| async move { shard.partition_sizes().await });
        let asked: Vec<_> = (0..self.shard_count()).map(ask).collect();
        let dirs = self.config().log_dirs.clone();
        let measure = move |disk: &ringmill_rt::Disk| {
            let usage = |dir: PathBuf| {
                let space = disk.space(&dir);
                DirUsage { path: std::path::absolute(&dir).unwrap_or(dir), space, partitions: Vec::new() }
            };
            dirs.into_iter().map(usage).collect()
        };
        let mut all: Vec<DirUsage> = self.rt().blocking(Lane::Files, measure).await;
        for answer in asked {
            answer.await?.into_iter().for_each(|(dir, id, bytes)| all[dir].partitions.push((id, bytes)));
        }
        all.iter_mut().for_each(|usage| usage.partitions.sort_unstable());
        Ok(all)
    }

    /// With each, the place of its data directory in `log.dirs`.
    async fn partition_sizes(&self) -> Vec<(usize, PartitionId, u64)> {
        let ids: Vec<_> = self.partitions.borrow().keys().copied().collect();
        let mut sizes = Vec::with_capacity(ids.len());
        for id in ids {
            if let Ok(partition) = self.partition(id) {
                let dir = self.config().log_dirs.iter().position(|dir| partition.log.dir().parent() == Some(dir));
                sizes.extend(dir.map(|dir| (dir, id, partition.log.size_bytes())));
            }
            self.rt().yield_if_needed().await;
        }
        sizes
    }
}
