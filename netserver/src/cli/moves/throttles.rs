//! Setting Kafka's throttles for a plan, and putting back what was there.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_config::ConfigSource;
use ringmill_wire::{BrokerId, ErrorCode};

use super::journal::{Edit, Edits, Journal, StateDirectory};
use super::survey::Survey;
use super::{Plan, words};
use crate::cli::Failure;
use crate::cli::remote::{Fault, Remote, Resource, Setting};
use crate::cli::terminal::remark;

pub(super) const DEFAULT_BYTES_PER_SECOND: u64 = 50_000_000;

const LEADER_REPLICAS: &str = "leader.replication.throttled.replicas";
const FOLLOWER_REPLICAS: &str = "follower.replication.throttled.replicas";
const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const DIRECTORY_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
const EVERY_REPLICA: &str = "*";
/// A config's value must fit a string of the protocol.
const LONGEST_LIST: usize = 32_000;

type Settings = BTreeMap<String, Setting>;

/// The keys that a plan needs.
#[derive(Default)]
pub(super) struct Needs<'a> {
    /// The entries of each list.
    topics: BTreeMap<&'a str, BTreeMap<&'static str, Vec<String>>>,
    brokers: BTreeMap<BrokerId, BTreeSet<&'static str>>,
}

impl<'a> Needs<'a> {
    pub(super) fn of(survey: &Survey, plan: &'a Plan) -> Self {
        let mut needs = Self::default();
        for (key, placement) in plan {
            let origin = survey.origin(key);
            let new: Vec<_> = placement.replicas.iter().copied().filter(|id| !origin.contains(id)).collect();
            if !new.is_empty() {
                // Any old replica may come to lead.
                for (list, ids) in [(LEADER_REPLICAS, &origin), (FOLLOWER_REPLICAS, &new)] {
                    let entries = needs.topics.entry(&key.0).or_default().entry(list).or_default();
                    entries.extend(ids.iter().map(|id| format!("{}:{id}", key.1)));
                    ids.iter()
                        .for_each(|id| needs.brokers.entry(*id).or_default().extend([LEADER_RATE, FOLLOWER_RATE]));
                }
            }
            for (id, path) in &placement.log_dirs {
                if survey.replica(key, *id).is_none_or(|(current, _)| current != path) {
                    needs.brokers.entry(*id).or_default().insert(DIRECTORY_RATE);
                }
            }
        }
        needs.brokers.retain(|id, _| survey.disks.contains_key(id));
        needs
    }

    pub(super) fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.brokers.is_empty()
    }
}

/// With no rate given, a broker that has one keeps it.
pub(super) fn impose(
    remote: &mut Remote,
    journal: &mut Journal,
    needs: &Needs,
    rate: Option<u64>,
) -> Result<(), Failure> {
    let failed = |fault: Fault| fault.during("set the throttles");
    let (mut changes, mut kept) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (id, keys) in &needs.brokers {
        let settings = remote.configs(&Resource::Broker(*id), &Vec::from_iter(keys.iter().copied())).map_err(failed)?;
        let (edits, mut values) = (journal.entries.brokers.entry(id.0).or_default(), Vec::new());
        for key in keys {
            let standing = settings.get(*key).filter(|setting| setting.source != ConfigSource::Default);
            match (rate, standing.and_then(|setting| setting.value.as_ref()?.parse::<u64>().ok())) {
                (None, Some(standing)) => _ = kept.entry(standing).or_default().insert(*id),
                _ => values.push((*key, rate.unwrap_or(DEFAULT_BYTES_PER_SECOND).to_string())),
            }
        }
        values.iter().for_each(|(key, value)| note(edits, key, own(&settings, key), value));
        changes.push((Resource::Broker(*id), values));
    }
    let names = Vec::from_iter(needs.topics.keys().copied());
    for (topic, settings) in remote.topic_configs(&names, &[LEADER_REPLICAS, FOLLOWER_REPLICAS]).map_err(failed)? {
        let lists = needs.topics.get(topic.as_str()).into_iter().flatten();
        let values: Vec<_> = lists.map(|(key, entries)| (*key, with_entries(own(&settings, key), entries))).collect();
        let edits = journal.entries.topics.entry(topic.clone()).or_default();
        values.iter().for_each(|(key, value)| note(edits, key, own(&settings, key), value));
        changes.push((Resource::Topic(topic), values));
    }
    journal.save()?;
    for (resource, values) in changes {
        let values: Vec<_> = values.iter().map(|(key, value)| (*key, Some(value.as_str()))).collect();
        alter(remote, &resource, &values).map_err(failed)?;
    }
    for (rate, ids) in kept {
        remark(format_args!("note: the throttle of {}/s on broker {} is kept", words::size(rate), words::ids(&ids)));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Now,
    /// Once nothing that they are for is moving.
    Idle,
    /// The same, with no note of what stays, as the command will lift them again before it ends.
    IdleQuietly,
}

/// Undoes what the journal lists. A broker that is down stays listed.
pub(super) fn lift(remote: &mut Remote, state: &StateDirectory, cluster_id: &str, when: When) -> Result<(), Failure> {
    if !state.has_journal(cluster_id) {
        return Ok(());
    }
    let (mut journal, survey) = (state.open(cluster_id)?, Survey::take(remote)?);
    let (topics, brokers) = (&mut journal.entries.topics, &mut journal.entries.brokers);
    let is_in_use = survey.moves.keys().any(|(topic, _)| topics.contains_key(topic))
        || survey.futures().any(|(_, id)| brokers.get(&id.0).is_some_and(|edits| edits.contains_key(DIRECTORY_RATE)));
    let tell = |note: &str| {
        if when != When::IdleQuietly {
            remark(format_args!("note: {note}"));
        }
    };
    if when != When::Now && is_in_use {
        tell("the throttles stay, as moves are still under way");
        return Ok(());
    }
    let failed = |fault: Fault| fault.during("remove the throttles");
    let names = Vec::from_iter(topics.keys().map(String::as_str));
    for (topic, settings) in remote.topic_configs(&names, &[LEADER_REPLICAS, FOLLOWER_REPLICAS]).map_err(failed)? {
        let edits = topics.remove(&topic).unwrap_or_default();
        undo(remote, &Resource::Topic(topic), &settings, &edits).map_err(failed)?;
    }
    topics.clear();
    for (number, edits) in std::mem::take(brokers) {
        let (id, keys) = (BrokerId(number), Vec::from_iter(edits.keys().map(String::as_str)));
        if survey.disks.contains_key(&id) {
            let settings = remote.configs(&Resource::Broker(id), &keys).map_err(failed)?;
            undo(remote, &Resource::Broker(id), &settings, &edits).map_err(failed)?;
        } else if survey.cluster.brokers.contains_key(&id) {
            tell(&format!("broker {id} is down, so its rate stays set until a later run, and slows nothing"));
            brokers.insert(number, edits);
        }
    }
    journal.save()
}

fn own<'a>(settings: &'a Settings, key: &str) -> Option<&'a str> {
    settings.get(key).filter(|setting| setting.is_own)?.value.as_deref()
}

fn note(edits: &mut Edits, key: &str, current: Option<&str>, after: &str) {
    let current = current.map(str::to_owned);
    let before = edits.get(key).map_or_else(|| current.clone(), |edit| without_edit(key, current.as_deref(), edit));
    let replaced = current.filter(|current| before.as_ref() != Some(current));
    edits.insert(key.to_owned(), Edit { before, after: after.to_owned(), replaced });
}

/// The value that a key would have, had we never touched it. What someone else has changed since is theirs.
fn without_edit(key: &str, current: Option<&str>, edit: &Edit) -> Option<String> {
    let current = current?;
    if current == edit.after || edit.replaced.as_deref() == Some(current) {
        return edit.before.clone();
    }
    if ![LEADER_REPLICAS, FOLLOWER_REPLICAS].contains(&key) {
        return Some(current.to_owned());
    }
    let before: BTreeSet<_> = entries(edit.before.as_deref()).collect();
    let ours: BTreeSet<_> = entries(Some(&edit.after)).filter(|entry| !before.contains(entry)).collect();
    let theirs: Vec<_> = entries(Some(current)).filter(|entry| !ours.contains(entry)).collect();
    (!theirs.is_empty()).then(|| theirs.join(","))
}

fn entries(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

fn with_entries(list: Option<&str>, added: &[String]) -> String {
    let all: BTreeSet<_> = entries(list).chain(added.iter().map(String::as_str)).collect();
    let joined = Vec::from_iter(all.iter().copied()).join(",");
    if all.contains(EVERY_REPLICA) || joined.len() > LONGEST_LIST { EVERY_REPLICA.to_owned() } else { joined }
}

fn undo(remote: &mut Remote, resource: &Resource, settings: &Settings, edits: &Edits) -> Result<(), Fault> {
    let values: Vec<_> = edits.iter().map(|(key, edit)| (key, without_edit(key, own(settings, key), edit))).collect();
    let values = values.iter().map(|(key, value)| (key.as_str(), value.as_deref()));
    alter(remote, resource, &Vec::from_iter(values.filter(|(key, value)| *value != own(settings, key))))
}

fn alter(remote: &mut Remote, resource: &Resource, values: &[(&str, Option<&str>)]) -> Result<(), Fault> {
    if values.is_empty() {
        return Ok(());
    }
    match remote.alter_configs(resource, values) {
        Err(fault) if fault.code() == Some(ErrorCode::UnknownTopicOrPartition) => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_run_remembers_what_was_there_before_the_first() {
        let mut edits = Edits::new();
        note(&mut edits, LEADER_RATE, Some("1"), "2");
        note(&mut edits, LEADER_RATE, Some("2"), "3");
        let undone = |current| without_edit(LEADER_RATE, current, &edits[LEADER_RATE]);

        assert_eq!(undone(Some("3")).as_deref(), Some("1"));
        assert_eq!(undone(Some("2")).as_deref(), Some("1"));
        assert_eq!(undone(Some("9")).as_deref(), Some("9"));
        assert_eq!(undone(None), None);
    }

    #[test]
    fn only_our_entries_leave_a_list_that_someone_has_changed() {
        let mut edits = Edits::new();
        let after = with_entries(Some("0:1, 5:1"), &["0:1".to_owned(), "0:2".to_owned()]);
        note(&mut edits, LEADER_REPLICAS, Some("0:1, 5:1"), &after);
        let undone = |current| without_edit(LEADER_REPLICAS, Some(current), &edits[LEADER_REPLICAS]);

        assert_eq!(undone("0:1,0:2,5:1").as_deref(), Some("0:1, 5:1"));
        assert_eq!(undone("0:1,0:2,5:1,7:7").as_deref(), Some("0:1,5:1,7:7"));
        assert_eq!(undone("*").as_deref(), Some("*"));
    }

    #[test]
    fn a_list_that_is_too_long_or_has_every_replica_is_a_star() {
        let many = Vec::from_iter((0..10_000).map(|index| format!("{index}:1")));
        assert_eq!(with_entries(None, &many), "*");
        assert_eq!(with_entries(Some("*"), &many[..1]), "*");
    }
}
