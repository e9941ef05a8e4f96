//! Gathers groups from their coordinators, and then their partitions' ends from the leaders.
//!
//! The sorting and matching run on the asker's thread. A shard only fills a page, or passes one on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ringmill_cluster::Image;
use ringmill_cluster::calls::{Errand, Reply};
use ringmill_cluster::inquiry::{Bookmark, GroupEntry, Inquiry, MAX_ENDS};
use ringmill_coordinator::groups::partition_for;
use ringmill_rt::ShardId;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{BrokerId, Offset, PartitionId};

use super::{GroupReport, GroupScope, GroupsReport, Observer, OffsetReport};

/// How long one inquiry may take.
pub(crate) const INQUIRY_PATIENCE: Duration = Duration::from_secs(1);

/// What one shard of a broker has told.
struct Gathered<T> {
    broker: BrokerId,
    found: Vec<T>,
    is_whole: bool,
}

impl Observer {
    /// Groups with their offsets and lag. A broker that is silent costs up to two seconds, and is named in the report.
    /// A dedicated controller has no way to the brokers, so it finds all that it would ask unreachable.
    pub async fn groups(&self, scope: GroupScope) -> Option<GroupsReport> {
        let (node, image) = self.controller.ask(|lookout| async move { lookout.bearings() }).await?;
        let homes = homes(&image, node, &scope);
        let mut unreachable = absent_holders(&image, &homes);
        let only = if let GroupScope::Group(id) = scope { Some(id) } else { None };

        let mut asked = Vec::new();
        for ((broker, _), homes) in by_shard(&image, homes) {
            asked.push(self.gather_groups(broker, homes, only.clone()));
        }
        let mut groups = keep_found(join_all(asked).await, &mut unreachable);
        groups.sort_unstable_by(|one, other| one.id.cmp(&other.id));

        let mut asked = Vec::new();
        for ((broker, _), ids) in by_shard(&image, committed_partitions(&image, &groups)) {
            asked.push(self.gather_ends(broker, ids));
        }
        let ends = BTreeMap::from_iter(keep_found(join_all(asked).await, &mut unreachable));
        for offset in groups.iter_mut().flat_map(|group| &mut group.offsets) {
            offset.end = partition_of(&image, offset).and_then(|id| ends.get(&id).copied());
        }
        Some(GroupsReport { groups, unreachable: unreachable.into_iter().collect() })
    }

    /// Has one of this node's shards answer.
    pub(crate) async fn look_up(&self, shard: ShardId, inquiry: Inquiry) -> Option<Reply> {
        self.shards.get(shard.0)?.ask(|shard| async move { shard.answer_inquiry(inquiry).await }).await
    }

    /// Has the shard that leads a partition answer, on any broker. Shard 0 makes every call, so one link serves them.
    async fn inquire(&self, partition: PartitionId, inquiry: Inquiry) -> Option<Reply> {
        let asked = self.shards.first()?.ask(move |shard| async move {
            let called = shard.send_errand(partition, Errand::Inquire(inquiry));
            shard.rt().timeout(INQUIRY_PATIENCE, called).await?.ok()
        });
        asked.await.flatten()
    }

    async fn gather_groups(
        &self,
        broker: BrokerId,
        homes: Vec<PartitionId>,
        only: Option<String>,
    ) -> Gathered<GroupReport> {
        let (mut found, mut from, mut has_gap) = (Vec::new(), Bookmark::default(), false);
        let is_whole = loop {
            let inquiry = Inquiry::Groups { homes: homes.clone(), from: from.clone(), only: only.clone() };
            let Some(Reply::Groups(page)) = self.inquire(homes[0], inquiry).await else {
                // A group with only some of its offsets would show too little lag.
                found.pop_if(|last: &mut GroupReport| last.id == from.group);
                break false;
            };
            page.groups.into_iter().for_each(|entry| add_entry(&mut found, broker, entry));
            has_gap |= page.has_gap;
            match page.next {
                Some(next) if next > from => from = next,
                next => break next.is_none() && !has_gap,
            }
        };
        Gathered { broker, found, is_whole }
    }

    async fn gather_ends(&self, broker: BrokerId, ids: Vec<PartitionId>) -> Gathered<(PartitionId, Offset)> {
        let mut found = Vec::new();
        for ids in ids.chunks(MAX_ENDS) {
            let Some(Reply::Ends(ends)) = self.inquire(ids[0], Inquiry::Ends(ids.to_vec())).await else {
                return Gathered { broker, found, is_whole: false };
            };
            found.extend(ids.iter().zip(ends).filter_map(|(id, end)| Some((*id, end?))));
        }
        Gathered { broker, found, is_whole: true }
    }
}

/// The partitions of `__consumer_offsets` that hold the groups, in order.
fn homes(image: &Image, node: BrokerId, scope: &GroupScope) -> Vec<PartitionId> {
    let Some(topic) = image.topic(CONSUMER_OFFSETS) else { return Vec::new() };
    let wanted = topic.partitions().filter(|(index, partition)| match scope {
        GroupScope::Node => partition.leader == node,
        GroupScope::Cluster => true,
        GroupScope::Group(id) => *index == partition_for(id, topic.partition_count()),
    });
    wanted.map(|(index, _)| PartitionId { topic: topic.id(), index }).collect()
}

/// The brokers that hold those of the homes which have no leader.
fn absent_holders(image: &Image, homes: &[PartitionId]) -> BTreeSet<BrokerId> {
    let leaderless = homes.iter().filter_map(|id| image.partition(*id)).filter(|it| it.leader == BrokerId::NONE);
    leaderless.flat_map(|partition| partition.replicas.iter().copied()).collect()
}

/// The partitions that have a leader, by that broker and its shard.
fn by_shard(image: &Image, ids: Vec<PartitionId>) -> BTreeMap<(BrokerId, ShardId), Vec<PartitionId>> {
    let mut sorted = BTreeMap::<_, Vec<_>>::new();
    for id in ids {
        if let Some(partition) = image.partition(id)
            && let Some(leader) = image.broker(partition.leader)
        {
            let shard = ShardId(partition.slot.shard(leader.shards.max(1) as usize));
            sorted.entry((leader.id, shard)).or_default().push(id);
        }
    }
    sorted
}

/// Each once.
fn committed_partitions(image: &Image, groups: &[GroupReport]) -> Vec<PartitionId> {
    let offsets = groups.iter().flat_map(|group| &group.offsets);
    offsets.filter_map(|offset| partition_of(image, offset)).collect::<BTreeSet<_>>().into_iter().collect()
}

fn partition_of(image: &Image, offset: &OffsetReport) -> Option<PartitionId> {
    Some(PartitionId { topic: image.topic(&offset.topic)?.id(), index: offset.partition })
}

fn keep_found<T>(all: Vec<Gathered<T>>, unreachable: &mut BTreeSet<BrokerId>) -> Vec<T> {
    unreachable.extend(all.iter().filter(|gathered| !gathered.is_whole).map(|gathered| gathered.broker));
    all.into_iter().flat_map(|gathered| gathered.found).collect()
}

/// A group that goes on from the page before stays one.
fn add_entry(groups: &mut Vec<GroupReport>, coordinator: BrokerId, entry: GroupEntry) {
    let GroupEntry { id, protocol, state, members, offsets } = entry;
    let offsets = offsets.into_iter().flat_map(|(topic, partitions)| {
        let topic = Arc::<str>::from(topic);
        let report =
            move |(partition, committed)| OffsetReport { topic: topic.clone(), partition, committed, end: None };
        partitions.into_iter().map(report)
    });
    match groups.last_mut().filter(|last| last.id == id) {
        Some(last) => last.offsets.extend(offsets),
        None => {
            let (members, offsets) = (members as usize, offsets.collect());
            groups.push(GroupReport { id, protocol, state, members, coordinator, offsets });
        }
    }
}
