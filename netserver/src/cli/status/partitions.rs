//! What is wrong with which partitions.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::BrokerId;
use serde_json::{Value, json};

use crate::cli::Failure;
use crate::cli::remote::{Cluster, Move, Partition, Place, Remote, Topic, listed, numbers, or_dash};
use crate::cli::terminal::Table;

const MIN_ISR_KEY: &str = "min.insync.replicas";

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    Offline,
    LeaderUnreachable,
    UnderMinIsr,
    UnderReplicated,
    Moving,
}

impl Problem {
    fn name(self) -> &'static str {
        match self {
            Self::Offline => "offline",
            Self::LeaderUnreachable => "leader-unreachable",
            Self::UnderMinIsr => "under-min-isr",
            Self::UnderReplicated => "under-replicated",
            Self::Moving => "moving",
        }
    }
}

pub(super) struct Unhealthy<'a> {
    topic: &'a str,
    partition: &'a Partition,
    adding: &'a [BrokerId],
    removing: &'a [BrokerId],
    /// At least one.
    problems: Vec<Problem>,
}

/// How many replicas each broker has, and how many of them lead.
pub(super) fn loads(cluster: &Cluster) -> BTreeMap<BrokerId, (usize, usize)> {
    let mut loads = BTreeMap::<_, (usize, usize)>::new();
    for partition in cluster.topics.values().flat_map(|topic| &topic.partitions) {
        for id in &partition.replicas {
            let (replicas, leads) = loads.entry(*id).or_default();
            *replicas += 1;
            *leads += usize::from(partition.leader == Some(*id));
        }
    }
    loads
}

/// The gravest come first.
pub(super) fn unhealthy<'a>(
    remote: &mut Remote,
    cluster: &'a Cluster,
    moves: &'a BTreeMap<Place, Move>,
    lost_leaders: &BTreeSet<BrokerId>,
) -> Result<Vec<Unhealthy<'a>>, Failure> {
    let lacks_replicas = |topic: &&Topic| topic.partitions.iter().any(|it| it.isr.len() < it.replicas.len());
    let names: Vec<_> = cluster.topics.values().filter(lacks_replicas).map(|topic| topic.name.as_str()).collect();
    let configs =
        remote.topic_configs(&names, &[MIN_ISR_KEY]).map_err(|fault| fault.during("read the topics' configs"))?;
    let mut unhealthy = Vec::new();
    for (name, topic) in &cluster.topics {
        let min_isr = configs.get(name).and_then(|settings| settings.get(MIN_ISR_KEY)?.value.as_ref()?.parse().ok());
        for partition in &topic.partitions {
            let moving = moves.get(&(name.clone(), partition.index));
            let problems = problems(partition, min_isr.unwrap_or(1), moving, lost_leaders);
            let (adding, removing) = moving.map(|it| (&it.adding[..], &it.removing[..])).unwrap_or_default();
            unhealthy.extend((!problems.is_empty()).then_some(Unhealthy {
                topic: name,
                partition,
                adding,
                removing,
                problems,
            }));
        }
    }
    unhealthy.sort_by_key(|partition| partition.problems[0]);
    Ok(unhealthy)
}

fn problems(partition: &Partition, min_isr: usize, moving: Option<&Move>, lost: &BTreeSet<BrokerId>) -> Vec<Problem> {
    // A replica that a move is still filling is not missed.
    let is_missed = |id| !partition.isr.contains(id) && moving.is_none_or(|moving| !moving.adding.contains(id));
    let found = [
        (Problem::Offline, partition.leader.is_none()),
        (Problem::LeaderUnreachable, partition.leader.is_some_and(|leader| lost.contains(&leader))),
        // A broker asks for no more replicas in sync than the partition has.
        (Problem::UnderMinIsr, partition.isr.len() < min_isr.min(partition.replicas.len())),
        (Problem::UnderReplicated, partition.replicas.iter().any(is_missed)),
        (Problem::Moving, moving.is_some()),
    ];
    found.into_iter().filter_map(|(problem, is_so)| is_so.then_some(problem)).collect()
}

pub(super) fn table(unhealthy: &[Unhealthy<'_>]) -> Table {
    let mut table = Table::new(&["TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", "PROBLEMS"]);
    for Unhealthy { topic, partition, adding, removing, problems } in unhealthy {
        let sign = |id| {
            if adding.contains(id) {
                "+"
            } else if removing.contains(id) {
                "-"
            } else {
                ""
            }
        };
        let replicas = listed(partition.replicas.iter().map(|id| format!("{}{id}", sign(id))));
        let problems = listed(problems.iter().map(|problem| problem.name()));
        table.row(&[
            topic,
            &partition.index,
            &or_dash(partition.leader),
            &replicas,
            &listed(&partition.isr),
            &problems,
        ]);
    }
    table
}

impl Unhealthy<'_> {
    pub(super) fn is_only_moving(&self) -> bool {
        self.problems == [Problem::Moving]
    }

    pub(super) fn json(&self) -> Value {
        let Self { topic, partition, adding, removing, problems } = self;
        json!({
            "topic": topic, "partition": partition.index, "leader": partition.leader.map(|id| id.0),
            "replicas": numbers(&partition.replicas), "isr": numbers(&partition.isr),
            "offline_replicas": numbers(&partition.offline),
            "adding_replicas": numbers(adding), "removing_replicas": numbers(removing),
            "problems": problems.iter().map(|problem| problem.name()).collect::<Value>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::LeaderEpoch;

    use super::*;

    #[test]
    fn a_replica_that_is_being_added_is_not_missed_and_one_that_was_there_before_is() {
        let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect::<Vec<_>>();
        let moving = Move { replicas: ids(&[1, 3, 2]), adding: ids(&[3]), removing: ids(&[2]) };
        let with_isr = |isr| {
            let (leader, replicas, isr) = (Some(BrokerId(1)), moving.replicas.clone(), ids(isr));
            let partition =
                Partition { index: 0, leader, leader_epoch: LeaderEpoch(0), replicas, isr, offline: vec![] };
            problems(&partition, 2, Some(&moving), &BTreeSet::new())
        };
        assert_eq!(with_isr(&[1, 2]), [Problem::Moving]);
        assert_eq!(with_isr(&[1]), [Problem::UnderMinIsr, Problem::UnderReplicated, Problem::Moving]);
    }
}
