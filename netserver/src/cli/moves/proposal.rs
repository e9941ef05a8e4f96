//! The planner, applied to a cluster.

use std::collections::BTreeMap;

use ringmill_wire::BrokerId;

use super::planner::{self, Effort, Role};
use super::survey::Survey;
use super::{Key, Placement, Plan, words};
use crate::cli::Failure;

pub(super) struct Goal<'a> {
    pub(super) covers_topic: &'a dyn Fn(&str) -> bool,
    pub(super) may_use: &'a dyn Fn(BrokerId) -> bool,
    pub(super) replication_factor: Option<usize>,
    pub(super) effort: Effort,
}

pub(super) struct Proposal {
    /// Every partition that the goal covers and that has a leader, whether it moves or not.
    pub(super) plan: Plan,
    /// Those that must move, and have no leader.
    stranded: Vec<Key>,
}

/// A move under way counts as done, so a second run plans nothing new.
pub(super) fn propose(survey: &Survey, goal: &Goal) -> Result<Proposal, Failure> {
    let (covered, others): (Vec<_>, Vec<_>) = survey.partitions().partition(|(key, _)| (goal.covers_topic)(&key.0));
    let mut other_loads = BTreeMap::<_, usize>::new();
    others.iter().flat_map(|(key, _)| survey.destination(key)).for_each(|id| *other_loads.entry(id).or_default() += 1);

    let role = |id: BrokerId| match survey.disks.get(&id) {
        _ if !(goal.may_use)(id) => Role::Leaving,
        Some(disks) if !disks.directories.is_empty() => Role::Open,
        _ => Role::Closed,
    };
    let brokers = survey.cluster.brokers.iter();
    let mut brokers: Vec<_> =
        brokers.map(|(id, one)| planner::Broker { id: id.0, rack: one.rack.as_deref(), role: role(*id) }).collect();
    brokers.sort_by_key(|broker| other_loads.get(&BrokerId(broker.id)).copied());
    let partitions = Vec::from_iter(covered.iter().map(|(key, partition)| {
        let replicas = words::numbers(&survey.destination(key));
        let wanted_replicas = goal.replication_factor.unwrap_or(replicas.len());
        planner::Partition { topic: &key.0, replicas, wanted_replicas, is_frozen: partition.leader.is_none() }
    }));

    let lists = planner::plan(&brokers, &partitions, goal.effort).map_err(|short| {
        let (key, wanted) = (&covered[short.partition].0, partitions[short.partition].wanted_replicas);
        too_few(key, wanted, short.available)
    })?;
    let mut proposal = Proposal { plan: Plan::new(), stranded: Vec::new() };
    for (((key, _), partition), list) in covered.iter().zip(&partitions).zip(lists) {
        let replicas: Vec<_> = list.into_iter().map(BrokerId).collect();
        if !partition.is_frozen {
            proposal.plan.insert(key.clone(), Placement::on(replicas));
        } else if replicas.len() != partition.wanted_replicas || !replicas.iter().all(|id| (goal.may_use)(*id)) {
            proposal.stranded.push(key.clone());
        }
    }
    Ok(proposal)
}

fn too_few(key: &Key, wanted: usize, available: usize) -> Failure {
    let (name, replicas) = (words::name(key), words::counted(wanted, "replica"));
    let message = format!("{name} needs {replicas}, and only {} can take one", words::counted(available, "broker"));
    let help = match available {
        0 => "add a broker".to_owned(),
        _ => format!(
            "use more brokers, or give `ringmill cluster rebalance` --topic and --replication-factor {available}"
        ),
    };
    Failure::new(message, help)
}

impl Proposal {
    /// Fails if anything had to be left out.
    pub(super) fn require_whole(&self) -> Result<(), Failure> {
        if self.stranded.is_empty() {
            return Ok(());
        }
        let names = words::names(&Vec::from_iter(&self.stranded));
        let help = "start a broker that has an in-sync replica, or delete the topic; then run this again";
        Err(Failure::new(format_args!("{names} cannot move, as there is no leader to copy from"), help))
    }
}
