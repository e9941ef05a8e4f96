//! What an [`Observer`](super::Observer) is answered with. All are copies, and every count is since the node started.

use std::path::PathBuf;
use std::sync::Arc;

use ringmill_cluster::Image;
use ringmill_observe::{Counters, Event, Recorder, SlowRequest, Trace};
use ringmill_rt::{Instant, Rt, ShardId, Space, Usage};
use ringmill_wire::{BrokerId, Offset, PartitionId, TopicId};

use crate::{ReplicaRole, Traffic};

/// One moment on both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// On the clock that requests and events are timed by, which all of a node's threads share.
    pub instant: Instant,
    /// On the wall clock.
    pub unix_ms: i64,
}

impl Moment {
    pub(super) fn now(rt: &Rt) -> Self {
        Self { instant: rt.now(), unix_ms: rt.unix_ms() }
    }

    /// The wall time of another instant. Times that are to be compared must come from the same moment.
    pub fn unix_ms_at(&self, instant: Instant) -> f64 {
        let ns = instant.nanos_since(self.instant) as f64 - self.instant.nanos_since(instant) as f64;
        self.unix_ms as f64 + ns / 1e6
    }
}

/// One shard's figures.
#[derive(Clone, Debug)]
pub struct ShardReport {
    /// Which shard.
    pub id: ShardId,
    /// The CPU that it is pinned to.
    pub cpu: Option<usize>,
    /// When it answered.
    pub at: Moment,
    /// Its requests, connections and events.
    pub counters: Counters,
    /// Its time, and its bytes by path.
    pub usage: Usage,
    /// Of all topics, deleted ones included.
    pub traffic: Traffic,
    /// Of each topic that has had any, in no order.
    pub topics: Vec<(TopicId, Traffic)>,
    /// How many replicas it holds, offline ones included.
    pub replicas: usize,
    /// How many of those lead.
    pub leaders: usize,
}

/// One thread's slowest recent requests and events, in no order.
#[derive(Clone, Debug)]
pub struct TraceReport {
    /// When it answered.
    pub at: Moment,
    /// The controller's thread has none.
    pub requests: Vec<Arc<SlowRequest>>,
    /// Elections and ISR changes are on the controller's thread alone.
    pub events: Vec<Arc<Event>>,
}

impl TraceReport {
    pub(super) fn of(rt: &Rt, recorder: &Recorder) -> Self {
        let at = Moment::now(rt);
        let Trace { requests, events } = recorder.trace(at.instant);
        Self { at, requests, events }
    }
}

/// Changes of leaders and ISRs. What a node learns from a snapshot, or while it catches up at its start, is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Partitions that got a new leader. A partition's first leader was not elected.
    pub elections: u64,
    /// Those of them whose leader was not sure to hold every committed record.
    pub unclean_elections: u64,
    /// Times that the quorum got a new leader.
    pub controller_elections: u64,
    /// Times that a partition's ISR lost a member.
    pub isr_shrinks: u64,
    /// Times that one gained a member.
    pub isr_expands: u64,
}

/// What the controller's thread of a node knows.
#[derive(Clone, Debug)]
pub struct ClusterReport {
    /// When it answered.
    pub at: Moment,
    /// The latest committed metadata, with the brokers and the voters. It is empty until the node has found its cluster.
    pub image: Image,
    /// The active controller, as far as this node knows.
    pub controller: Option<BrokerId>,
    /// Whether this node has heard from a controller within the session timeout.
    pub is_in_contact: bool,
    /// The thread's events: its stalls, the metadata log's syncs, elections and ISR changes.
    pub counters: Counters,
    /// The thread's time.
    pub usage: Usage,
    /// The whole cluster's changes, as this node has seen them.
    pub seen: Changes,
    /// Those that were committed while this node was the controller. Their sum over all nodes has each change once.
    pub decided: Changes,
    /// The data directories.
    pub disks: Vec<DiskReport>,
}

/// One data directory.
#[derive(Clone, Debug)]
pub struct DiskReport {
    /// Its absolute path.
    pub path: PathBuf,
    /// False once it has failed.
    pub is_online: bool,
    /// Its file system, as last measured. Asking has that done, at most once a second.
    pub space: Option<Space>,
}

/// One replica whose log is open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaReport {
    /// Its partition.
    pub id: PartitionId,
    /// What it does.
    pub role: ReplicaRole,
    /// The log start offset.
    pub start: Offset,
    /// The end of what is written.
    pub end: Offset,
    /// The end of what it knows to be committed.
    pub high_watermark: Offset,
    /// The bytes of its segments.
    pub size_bytes: u64,
}

/// Which groups are asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupScope {
    /// Those that this node coordinates.
    Node,
    /// All of the cluster's.
    Cluster,
    /// The one with this id, wherever it is.
    Group(String),
}

/// Some groups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupsReport {
    /// In order of id.
    pub groups: Vec<GroupReport>,
    /// The brokers that did not answer in time, or are still loading groups, in order. Some groups or ends are missing.
    pub unreachable: Vec<BrokerId>,
}

/// One group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupReport {
    /// Its id, which may hold any character.
    pub id: String,
    /// `classic` or `consumer`.
    pub protocol: String,
    /// As ListGroups gives it.
    pub state: String,
    /// How many members it has.
    pub members: usize,
    /// The broker that coordinates it.
    pub coordinator: BrokerId,
    /// In order of topic and partition.
    pub offsets: Vec<OffsetReport>,
}

impl GroupReport {
    /// The sum over the partitions whose end is known, if there is any.
    pub fn lag(&self) -> Option<u64> {
        self.offsets.iter().filter_map(OffsetReport::lag).reduce(u64::saturating_add)
    }
}

/// How far a group has got in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetReport {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number.
    pub partition: i32,
    /// What the group has committed.
    pub committed: Offset,
    /// The leader's high watermark, if there is a leader and it has answered.
    pub end: Option<Offset>,
}

impl OffsetReport {
    /// How many offsets the group has yet to read. A negative commit stands for none, and so has no lag.
    pub fn lag(&self) -> Option<u64> {
        self.end.filter(|_| self.committed.0 >= 0).map(|end| end.0.saturating_sub(self.committed.0).max(0) as u64)
    }
}
