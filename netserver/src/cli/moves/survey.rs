//! Where every replica is, and where it is going.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::BrokerId;
use ringmill_wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::{Key, words};
use crate::cli::Failure;
use crate::cli::remote::{Cluster, Move, Partition, Remote};
use crate::cli::terminal::plain;

pub(super) struct Survey {
    pub(super) cluster: Cluster,
    pub(super) moves: BTreeMap<Key, Move>,
    /// Of the brokers that answered.
    pub(super) disks: BTreeMap<BrokerId, Disks>,
}

#[derive(Default)]
pub(super) struct Disks {
    /// The directories that work, with their free bytes where those are known.
    pub(super) directories: Vec<(String, Option<u64>)>,
    replicas: BTreeMap<Key, Stored>,
    /// Copies that are being made in another directory.
    futures: BTreeMap<Key, Stored>,
}

struct Stored {
    directory: usize,
    bytes: u64,
}

impl Survey {
    pub(super) fn take(remote: &mut Remote) -> Result<Self, Failure> {
        let list = |remote: &mut Remote| remote.moves().map_err(|fault| fault.during("list the moves under way"));
        // Metadata shows a moving partition's old and new replicas as one list. Asking before and after tells them
        // apart, also for a move that starts or ends in between.
        let mut moves = list(remote)?;
        let cluster = remote.snapshot()?;
        moves.append(&mut list(remote)?);

        let live = cluster.brokers.iter().filter(|(_, broker)| !broker.is_fenced);
        let questions = live.map(|(id, _)| (*id, DescribeLogDirsRequest::default().with_topics(None)));
        let answers = remote.call_each(questions.collect()).into_iter();
        let answered = answers.filter_map(|(id, answer)| Some((id, answer.ok().filter(|one| one.error_code == 0)?)));
        Ok(Self { cluster, moves, disks: answered.map(|(id, answer)| (id, Disks::read(answer))).collect() })
    }

    pub(super) fn partition(&self, (topic, index): &Key) -> Option<&Partition> {
        self.cluster.topics.get(topic)?.partition(*index)
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = (Key, &Partition)> {
        let topics = self.cluster.topics.values();
        topics.flat_map(|topic| topic.partitions.iter().map(|one| ((topic.name.clone(), one.index), one)))
    }

    /// Its replicas, without any that a move is adding.
    pub(super) fn origin(&self, key: &Key) -> Vec<BrokerId> {
        self.replicas_but(key, |moving| &moving.adding)
    }

    /// Its replicas, once any move is over.
    pub(super) fn destination(&self, key: &Key) -> Vec<BrokerId> {
        self.replicas_but(key, |moving| &moving.removing)
    }

    fn replicas_but(&self, key: &Key, left_out: impl Fn(&Move) -> &Vec<BrokerId>) -> Vec<BrokerId> {
        match self.moves.get(key) {
            Some(moving) => moving.replicas.iter().copied().filter(|id| !left_out(moving).contains(id)).collect(),
            None => self.partition(key).map(|partition| partition.replicas.clone()).unwrap_or_default(),
        }
    }

    pub(super) fn is_up(&self, id: BrokerId) -> bool {
        self.cluster.brokers.get(&id).is_some_and(|broker| !broker.is_fenced)
    }

    /// The size of the leader's log.
    pub(super) fn bytes(&self, key: &Key) -> u64 {
        let leader = self.partition(key).and_then(|partition| partition.leader);
        leader.and_then(|leader| self.replica(key, leader)).map_or(0, |(_, bytes)| bytes)
    }

    /// A replica's directory and size.
    pub(super) fn replica(&self, key: &Key, broker: BrokerId) -> Option<(&str, u64)> {
        self.disks.get(&broker).and_then(|disks| Some(disks.show(disks.replicas.get(key)?)))
    }

    /// The same for its copy in another directory, while that is being made.
    pub(super) fn future(&self, key: &Key, broker: BrokerId) -> Option<(&str, u64)> {
        self.disks.get(&broker).and_then(|disks| Some(disks.show(disks.futures.get(key)?)))
    }

    /// Every replica that is moving between a broker's directories.
    pub(super) fn futures(&self) -> impl Iterator<Item = (&Key, BrokerId)> {
        self.disks.iter().flat_map(|(id, disks)| disks.futures.keys().map(|key| (key, *id)))
    }

    pub(super) fn require_topics<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<(), Failure> {
        let Some(name) = names.into_iter().find(|name| !self.cluster.topics.contains_key(*name)) else { return Ok(()) };
        let help = match self.cluster.topics.keys().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => format!("letter case matters, and there is '{}'", plain(known)),
            None => "`ringmill topic list` lists the topics".to_owned(),
        };
        Err(Failure::new(format_args!("there is no topic '{:.300}'", plain(name)), help))
    }

    /// A plan for the whole cluster would pass over the topics that are hidden from us, and call a broker empty.
    pub(super) fn require_full_view(&self, remote: &mut Remote) -> Result<(), Failure> {
        let stored = self.disks.values().flat_map(|disks| disks.replicas.keys()).map(|(topic, _)| topic.as_str());
        let unlisted: BTreeSet<_> = stored.filter(|topic| !self.cluster.topics.contains_key(*topic)).collect();
        if remote.hides_topics(&Vec::from_iter(unlisted))? {
            return Err(Failure::new(
                "this client is denied Describe on some topics, so the plan could leave replicas out",
                "an operator allows it by `ringmill acl add --principal User:NAME --operation Describe --topic '*'`",
            ));
        }
        Ok(())
    }

    pub(super) fn unknown_broker(&self, id: BrokerId) -> Failure {
        let help = format!("the brokers are {}", words::ids(self.cluster.brokers.keys()));
        Failure::new(format_args!("there is no broker {id}"), help)
    }
}

impl Disks {
    fn read(response: DescribeLogDirsResponse) -> Self {
        let mut disks = Self::default();
        for (directory, result) in response.results.into_iter().filter(|result| result.error_code == 0).enumerate() {
            disks.directories.push((result.log_dir.to_string(), result.usable_bytes.try_into().ok()));
            for topic in &result.topics {
                for one in &topic.partitions {
                    let list = if one.is_future_key { &mut disks.futures } else { &mut disks.replicas };
                    let stored = Stored { directory, bytes: one.partition_size.try_into().unwrap_or(0) };
                    list.insert((topic.name.to_string(), one.partition_index), stored);
                }
            }
        }
        disks
    }

    fn show(&self, stored: &Stored) -> (&str, u64) {
        (&self.directories[stored.directory].0, stored.bytes)
    }

    /// Directories that share a file system are each counted, so this is never too low.
    pub(super) fn free_bytes(&self) -> Option<u64> {
        self.directories.iter().try_fold(0u64, |sum, (_, free)| Some(sum.saturating_add((*free)?)))
    }
}
