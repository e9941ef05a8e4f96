//! Shares out the machine's CPUs, descriptors and memory among the shards.

use ringmill_config::{BrokerConfig, Cpus};
use ringmill_log::StoreOptions;

use super::NodeError;

/// For listeners, locks, the metadata log, HTTP, and the files that helpers open for a moment.
const FIXED_DESCRIPTORS: usize = 96;
/// An executor's rings, its alarm, its doorbell and its pipe.
const DESCRIPTORS_PER_THREAD: usize = 12;
/// A node of a cluster sets descriptors aside for this many others: a link from each shard, and a few for the quorum.
/// The links that others open to the shards count as connections.
const EXPECTED_PEERS: usize = 16;
const QUORUM_DESCRIPTORS_PER_PEER: usize = 4;
const MIN_OPEN_SEGMENTS_PER_SHARD: usize = 8;
const INDEX_CACHE_BYTES_PER_SHARD: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct Plan {
    /// By shard. A dedicated controller has none.
    pub(super) cpus: Vec<Option<usize>>,
    pub(super) store: StoreOptions,
    pub(super) memory_bytes_per_shard: usize,
    /// As many as there are descriptors for. `max.connections` may be lower, and may change.
    pub(super) max_connections: usize,
}

impl Plan {
    pub(super) fn new(
        config: &BrokerConfig,
        allowed_cpus: &[usize],
        open_file_limit: usize,
    ) -> Result<Self, NodeError> {
        let pins = match &config.cpus {
            Cpus::Allowed => allowed_cpus,
            Cpus::List(cpus) => cpus,
            Cpus::Unpinned => &[],
        };
        let shards = config.shards.unwrap_or(if pins.is_empty() { allowed_cpus.len() } else { pins.len() }).max(1);
        let running = if config.cluster.is_broker { shards } else { 0 };
        let cpus = (0..running).map(|shard| shard.checked_rem(pins.len()).map(|place| pins[place])).collect();
        let peers = if config.cluster.founders.is_empty() { 0 } else { EXPECTED_PEERS };

        // Segments and connections get half each, so that a flood of connections never keeps a log from its file.
        let reserved = FIXED_DESCRIPTORS
            + DESCRIPTORS_PER_THREAD * (running + 1)
            + peers * (running + QUORUM_DESCRIPTORS_PER_PEER);
        let needed = reserved + 2 * MIN_OPEN_SEGMENTS_PER_SHARD * running;
        if open_file_limit < needed {
            return Err(NodeError::OpenFiles { shards: running, needed, limit: open_file_limit });
        }
        let half = (open_file_limit - reserved) / 2;
        Ok(Self {
            cpus,
            store: StoreOptions {
                max_open_files: half / shards,
                index_cache_bytes: INDEX_CACHE_BYTES_PER_SHARD,
                ..StoreOptions::default()
            },
            memory_bytes_per_shard: config.memory_bytes / shards,
            max_connections: half,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(overrides: &[&str], open_file_limit: usize) -> Result<Plan, NodeError> {
        let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
        Plan::new(&BrokerConfig::load(None, &overrides).unwrap().config, &[2, 3, 5], open_file_limit)
    }

    #[test]
    fn each_allowed_cpu_gets_a_shard_unless_the_keys_say_otherwise() {
        let cpus = |overrides| plan(overrides, 4096).unwrap().cpus;
        assert_eq!(cpus(&[]), [Some(2), Some(3), Some(5)]);
        assert_eq!(cpus(&["ringmill.cpus=none"]), [None; 3]);
        assert_eq!(cpus(&["ringmill.cpus=5"]), [Some(5)]);
        assert_eq!(cpus(&["ringmill.shards=4"]), [Some(2), Some(3), Some(5), Some(2)]);
    }

    #[test]
    fn segments_and_connections_together_stay_within_the_limit() {
        let shared = plan(&[], 4096).unwrap();
        assert_eq!((shared.store.max_open_files, shared.max_connections), (658, 1976));
        assert!(matches!(plan(&[], 191), Err(NodeError::OpenFiles { needed: 192, .. })));
    }
}
