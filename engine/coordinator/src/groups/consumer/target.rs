//! From subscriptions and metadata to the group's epoch and its target assignment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ringmill_cluster::{Delta, Image};
use ringmill_config::{Assignor, GroupConfig};
use ringmill_wire::PartitionId;

use super::assignor::{MemberSpec, Spec};
use super::pattern::Pattern;
use super::record::{ConsumerRecord, GroupEpoch, Resolution, TargetEpoch};
use super::sight::Audience;
use super::{ConsumerGroup, Event};

impl ConsumerGroup {
    /// The one that most members ask for. Among equals it is the earliest in the settings.
    pub(super) fn assignor(&self, config: &GroupConfig) -> Assignor {
        let votes = |assignor: &Assignor| Reverse(self.state.assignors.counts().get(assignor.name()));
        config.consumer_assignors.iter().copied().min_by_key(votes).expect("there is an assignor")
    }

    /// Marks the target as out of date. The next heartbeat computes another.
    pub(super) fn bump_epoch(&mut self, event: &mut Event) {
        // An epoch that overflowed would be taken for a member's leaving.
        let epoch = self.state.group.epoch.checked_add(1).unwrap_or(1);
        let metadata_hash = self.metadata_hash(event.context.image);
        self.write(event, ConsumerRecord::Group(Some(GroupEpoch { epoch, metadata_hash })));
    }

    /// FNV-1a over the ids and sizes of the subscribed topics. It is stored, so it must not vary between runs.
    pub(super) fn metadata_hash(&self, image: &Image) -> i64 {
        let topics = self.state.topics.counts().keys().filter_map(|name| image.topic(name));
        let bytes =
            topics.flat_map(|topic| topic.id().0.into_bytes().into_iter().chain(topic.partition_count().to_be_bytes()));
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
            as i64
    }

    pub(super) fn update_target(&mut self, event: &mut Event) {
        if self.state.target.epoch == self.state.group.epoch {
            return;
        }
        for (id, target) in self.changed_targets(event) {
            self.write(event, ConsumerRecord::Target(id, Some(target)));
        }
        // This comes last: if only some of the targets are stored, they are computed again.
        let epoch = TargetEpoch { epoch: self.state.group.epoch, timestamp_ms: event.context.now.unix_ms };
        self.write(event, ConsumerRecord::TargetEpoch(Some(epoch)));
    }

    fn changed_targets(&self, event: &Event) -> Vec<(String, BTreeSet<PartitionId>)> {
        let state = &self.state;
        // Static members go by instance id, so that one keeps its range under a new member id.
        let mut members: Vec<_> = state.members.iter().collect();
        members.sort_by_key(|(_, member)| (member.instance_id.is_none(), member.instance_id.as_deref()));

        let mut spec = Spec::default();
        let mut distinct = BTreeMap::new();
        for &(id, member) in &members {
            let sight = self.sights.get(id);
            let subscription = *distinct.entry((&member.topics, &member.regex, sight)).or_insert_with(|| {
                let matched = state.resolutions.get(&member.regex).into_iter().flat_map(|found| &found.topics);
                let matched = matched.filter(|name| sight.is_none_or(|it| it.includes(event.context.image, name)));
                let topics = member.topics.iter().chain(matched).filter_map(|name| event.context.image.topic(name));
                spec.subscriptions.push(topics.map(|topic| (topic.id(), topic.partition_count())).collect());
                spec.subscriptions.len() - 1
            });
            spec.members.push(MemberSpec { subscription, previous: state.targets.get(id) });
        }
        let targets = members.iter().map(|(id, _)| *id).zip(spec.assign(self.assignor(event.config)));
        let changed = targets.filter(|(id, target)| state.targets.get(*id) != Some(target));
        changed.map(|(id, target)| (id.clone(), target)).collect()
    }

    /// The assignors leave a sound target as it is, so any change shows that it is not sound.
    pub(super) fn is_target_unsound(&self, event: &Event) -> bool {
        self.state.target.epoch == self.state.group.epoch && !self.changed_targets(event).is_empty()
    }

    /// Matches an expression against every topic that its audience sees. Returns whether the result is new.
    pub(super) fn resolve(&mut self, event: &mut Event, regex: &str, audience: &Audience) -> bool {
        let (image, Some(pattern)) = (event.context.image, self.patterns.get(regex)) else { return false };
        let names = image.topics().map(|topic| topic.name());
        let topics = names.filter(|name| pattern.matches(name) && self.is_seen_by(audience, image, regex, name));
        let topics = topics.map(str::to_owned).collect();
        self.set_resolution(event, regex, topics)
    }

    pub(super) fn drop_regex_if_unused(&mut self, event: &mut Event, regex: &str) {
        if self.state.resolutions.contains_key(regex) && !self.state.regexes.counts().contains_key(regex) {
            self.patterns.remove(regex);
            self.acls.remove(regex);
            self.write(event, ConsumerRecord::Regex(regex.to_owned(), None));
        }
    }

    fn set_resolution(&mut self, event: &mut Event, regex: &str, topics: BTreeSet<String>) -> bool {
        let old = self.state.resolutions.get(regex);
        let is_new = old.is_none_or(|old| old.topics != topics);
        if is_new {
            let version = old.map_or(0, |old| old.version.saturating_add(1));
            let resolution = Resolution { topics, version, timestamp_ms: event.context.now.unix_ms };
            self.write(event, ConsumerRecord::Regex(regex.to_owned(), Some(resolution)));
        }
        is_new
    }

    /// Notes the topics of interest that have come, grown or gone. The next heartbeat acts on them, so a burst of
    /// changes costs one rebalance.
    pub(super) fn note_topic_changes(&mut self, delta: &Delta) {
        if self.is_empty() {
            return;
        }
        let changed = delta.changed.iter().filter_map(|&id| delta.image.topic_by_id(id)).map(|topic| topic.name());
        for name in changed.chain(delta.removed.iter().map(|topic| topic.name.as_str())) {
            if self.state.topics.counts().contains_key(name) || self.patterns.values().any(|regex| regex.matches(name))
            {
                self.touched_topics.insert(name.to_owned());
            }
        }
    }

    /// Brings the expressions' matches up to date. Returns whether the subscribed topics have changed.
    pub(super) fn refresh_topics(&mut self, event: &mut Event) -> bool {
        let touched = std::mem::take(&mut self.touched_topics);
        if touched.is_empty() {
            return false;
        }
        let (image, mut resolutions) = (event.context.image, Vec::new());
        for (regex, pattern) in &self.patterns {
            let (old, audience) = (&self.state.resolutions[regex].topics, self.audience(regex));
            let belongs = |name: &str| {
                image.topic(name).is_some() && pattern.matches(name) && self.is_seen_by(&audience, image, regex, name)
            };
            let flipped: BTreeSet<_> =
                touched.iter().filter(|name| belongs(name) != old.contains(*name)).cloned().collect();
            if !flipped.is_empty() {
                resolutions.push((regex.clone(), old ^ &flipped));
            }
        }
        let rematched = !resolutions.is_empty();
        for (regex, topics) in resolutions {
            self.set_resolution(event, &regex, topics);
        }
        rematched || self.metadata_hash(event.context.image) != self.state.group.metadata_hash
    }

    /// Catches up after a load: with the metadata, with the settings, and with an event whose records were cut short.
    pub(super) fn review_target(&mut self, event: &mut Event) {
        for regex in self.state.resolutions.keys().cloned().collect::<Vec<_>>() {
            self.drop_regex_if_unused(event, &regex);
        }
        for regex in self.state.regexes.counts().keys().cloned().collect::<Vec<_>>() {
            match Pattern::compile(&regex) {
                Ok(pattern) => {
                    self.patterns.insert(regex.clone(), pattern);
                    self.resolve(event, &regex, &self.audience(&regex));
                }
                Err(error) => tracing::warn!(group = %self.id, "new topics will not be matched: {error}"),
            }
        }
        if self.is_empty() {
            return;
        }
        if self.metadata_hash(event.context.image) != self.state.group.metadata_hash || self.is_target_unsound(event) {
            self.bump_epoch(event);
        }
    }
}
