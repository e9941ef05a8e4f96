//! Which shard owns each partition, and the rules for what is produced to it.

use std::rc::Rc;

use ringmill_cluster::Topic;
use ringmill_config::TopicConfig;
use ringmill_rt::ShardId;
use ringmill_wire::batch::{CompressionLevels, ProduceRules};
use ringmill_wire::{ErrorCode, PartitionId, StrBytes, TopicId, TopicRef};
use rustc_hash::FxHashMap;

/// A partition and the shard that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owned {
    /// The partition.
    pub id: PartitionId,
    /// Its shard.
    pub owner: ShardId,
}

/// What any shard needs to know of a topic to pass a request on.
pub struct Route {
    /// The topic's id.
    pub id: TopicId,
    /// Its name, in memory of this shard's own.
    pub name: StrBytes,
    /// What its batches must satisfy.
    pub rules: ProduceRules,
    /// Whether `cleanup.policy` has `compact` without `delete`, so that no record may be deleted by its offset.
    pub is_only_compacted: bool,
    /// `segment.bytes`, which no client's batch may exceed.
    pub segment_bytes: usize,
    owners: Rc<[ShardId]>,
}

impl Route {
    fn new(topic: &Topic, config: &TopicConfig, owners: Rc<[ShardId]>) -> Self {
        let rules = ProduceRules {
            max_message_bytes: config.max_message_bytes,
            max_decompressed_message_bytes: config.max_decompressed_message_bytes,
            require_key: config.compact,
            timestamp_type: config.timestamp_type,
            timestamp_before_max_ms: config.timestamp_before_max_ms,
            timestamp_after_max_ms: config.timestamp_after_max_ms,
            compression: config.compression,
            compression_levels: CompressionLevels {
                gzip: config.gzip_level,
                zstd: config.zstd_level,
                lz4: config.lz4_level,
            },
            ..ProduceRules::default()
        };
        Self {
            id: topic.id(),
            name: StrBytes::from_string(topic.name().to_owned()),
            rules,
            is_only_compacted: config.compact && !config.delete,
            segment_bytes: config.segment_bytes as usize,
            owners,
        }
    }

    /// How many partitions the topic has.
    pub fn partition_count(&self) -> i32 {
        self.owners.len() as i32
    }

    /// One of the topic's partitions. If it has no replica on this node, its shard is the one that says so.
    pub fn partition(&self, index: i32) -> Result<Owned, ErrorCode> {
        let owner = usize::try_from(index).ok().and_then(|index| self.owners.get(index));
        let id = PartitionId { topic: self.id, index };
        owner.map(|&owner| Owned { id, owner }).ok_or(ErrorCode::UnknownTopicOrPartition)
    }
}

#[derive(Default)]
pub(crate) struct Routes {
    by_name: FxHashMap<Box<str>, Rc<Route>>,
    by_id: FxHashMap<TopicId, Rc<Route>>,
}

impl Routes {
    pub(crate) fn get(&self, topic: &TopicRef) -> Result<Rc<Route>, ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.by_name.get(name.as_str()).cloned().ok_or(ErrorCode::UnknownTopicOrPartition),
            TopicRef::Id(id) => self.by_id.get(id).cloned().ok_or(ErrorCode::UnknownTopicId),
        }
    }

    pub(crate) fn insert(&mut self, topic: &Topic, config: &TopicConfig, shards: usize) {
        // A slot never changes, so the owners stay unless the topic has grown.
        let owners = match self.by_id.get(&topic.id()) {
            Some(earlier) if earlier.partition_count() == topic.partition_count() => earlier.owners.clone(),
            _ => topic.partitions().map(|(_, partition)| ShardId(partition.slot.shard(shards))).collect(),
        };
        let route = Rc::new(Route::new(topic, config, owners));
        self.by_name.insert(route.name.as_str().into(), route.clone());
        self.by_id.insert(route.id, route);
    }

    pub(crate) fn remove(&mut self, id: TopicId) {
        if let Some(route) = self.by_id.remove(&id) {
            self.by_name.remove(route.name.as_str());
        }
    }
}
