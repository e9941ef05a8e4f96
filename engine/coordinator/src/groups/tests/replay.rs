//! Random workloads, after which the log must say what the live state says.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::scenario::*;
use crate::Record;
use crate::groups::record::GroupRecord;
use crate::groups::{GroupRequest, GroupResponse, Groups, text};

const TOPICS: [&str; 2] = ["t", "u"];

/// Does one thing, with `pick` choosing who does it and how.
fn act(group: &mut Scenario, action: u8, pick: usize) {
    let members = group.describe(5, GROUP).members;
    let member =
        members.get(pick % members.len().max(1)).map(|member| member.member_id.to_string()).unwrap_or_default();
    let generation = group.replies.values().rev().find_map(|reply| match reply {
        GroupResponse::JoinGroup(joined) if joined.error_code == 0 => Some(joined.generation_id),
        _ => None,
    });
    let generation = generation.unwrap_or(0);
    let topic = TOPICS[pick % 2];
    let names: &[&str] = [&["range", "sticky"][..], &["sticky", "range"], &["range"], &["sticky"]][pick / 2 % 4];
    let offered = protocols(names, &subscription(&[topic]));
    let simple = format!("simple-{}", pick % 3);
    match action {
        0 => _ = group.join(pick as i16 % 6, consumer("").with_protocols(offered)),
        1 => _ = group.join(5 + pick as i16 % 5, instance(["a", "b", "c"][pick % 3]).with_protocols(offered)),
        2 => _ = group.join(9, consumer(&member).with_protocols(offered)),
        3 | 4 => members.iter().for_each(|member| {
            group.join(9, consumer(&member.member_id).with_protocols(offered.clone()));
        }),
        5..=7 => members.iter().for_each(|each| _ = group.sync(&each.member_id, generation, &[(&member, topic)])),
        8 => _ = group.leave(&member),
        9 => _ = group.commit_as(&member, generation, topic, pick as i64),
        10 => _ = group.commit(&simple, topic, pick as i64),
        11 => {
            _ = group.commit_all(2, commit(&simple, topic, [offset_at(1, 7)]).with_retention_time_ms(pick as i64 * 99))
        }
        12 => _ = group.delete_offset([GROUP, &simple][pick / 2 % 2], topic, 0),
        13 => _ = group.send(2, GroupRequest::DeleteGroup(text([GROUP, &simple][pick % 2]))),
        14 => {
            group.delete_topic(topic);
            group.create_topic(topic);
        }
        15 => group.restart(),
        _ => group.advance(secs(pick as u64 % 8)),
    }
}

/// The last record of each key, in the log's order.
fn compacted(log: &[Record], keep_tombstones: bool) -> Vec<Record> {
    let last: BTreeMap<_, _> = log.iter().enumerate().map(|(index, record)| (&record.key, index)).collect();
    let kept = log.iter().enumerate().filter(|(index, record)| last[&record.key] == *index);
    kept.map(|(_, record)| record.clone()).filter(|record| keep_tombstones || record.value.is_some()).collect()
}

fn assert_same(live: &Groups, loaded: &Groups, log: &[Record]) {
    assert_eq!(live.offsets, loaded.offsets);
    assert!(loaded.groups.keys().all(|id| live.groups.contains_key(id)));
    for (id, group) in &live.groups {
        let Some(other) = loaded.groups.get(id) else {
            // A simple group has no record of its own, so compaction ends it with its last offset.
            let key = GroupRecord::Classic(id.clone(), None).encode().key;
            assert!(log.iter().rfind(|record| record.key == key).is_none_or(|record| record.value.is_none()));
            continue;
        };
        // A rebalance under way is not stored.
        if matches!(group.state_name(), "Empty" | "Stable") {
            assert_eq!(group.as_classic().unwrap().describe(), other.as_classic().unwrap().describe());
            assert_eq!(group.retention_start(), other.retention_start());
            assert_eq!(
                TOPICS.map(|name| group.is_subscribed_to(name)),
                TOPICS.map(|name| other.is_subscribed_to(name))
            );
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn replay_gives_the_live_state_and_in_the_end_nothing_is_left(
        steps in prop::collection::vec((0..20u8, 0..240usize), 1..120),
    ) {
        let mut group = Scenario::with(|config| {
            config.offsets_retention = secs(40);
            config.offsets_retention_check_interval = secs(5);
            config.classic_max_size = 4;
        });
        for (action, pick) in steps {
            act(&mut group, action, pick);
            for log in [group.log.clone(), compacted(&group.log, true), compacted(&group.log, false)] {
                assert_same(&group.groups, &group.replayed(&log), &group.log);
            }
        }
        group.advance(secs(600));
        prop_assert!(group.waiting.is_empty());
        prop_assert!(group.groups.groups.is_empty());
        prop_assert_eq!(compacted(&group.log, false), []);
    }
}
