//! The planner, applied to a cluster.

use std::collections::BTreeMap;

use ringmill_wire::BrokerId;

use super::planner::{self, Effort, Role};
use super::survey::Survey;
use super::{Key, Placement, Plan, words};
use crate::cli::Failure;
use crate::cli::terminal::remark;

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
        let replicas = words::numbers(&starting_point(survey, goal, key));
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

/// Where a partition is going. If a move is to a broker that may not be used, a replica that was to go stays instead.
fn starting_point(survey: &Survey, goal: &Goal, key: &Key) -> Vec<BrokerId> {
    let mut replicas = survey.destination(key);
    let Some(moving) = survey.moves.get(key) else { return replicas };
    let rack = |id: &BrokerId| survey.cluster.brokers.get(id).map(|broker| &broker.rack);
    while let Some(place) = replicas.iter().position(|id| !(goal.may_use)(*id)) {
        let is_spare = |id: &&BrokerId| (goal.may_use)(**id) && survey.is_up(**id) && !replicas.contains(id);
        let shares_rack = |id: &&BrokerId| replicas.iter().any(|one| *one != replicas[place] && rack(one) == rack(id));
        let Some(spare) = moving.removing.iter().filter(is_spare).min_by_key(shares_rack) else { break };
        replicas[place] = *spare;
    }
    replicas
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
    /// Before anything moves: fails if all that had to move is left out, and warns if some is.
    pub(super) fn mention_stranded(&self, moves: &Plan) -> Result<(), Failure> {
        match self.require_whole() {
            Err(failure) if !moves.is_empty() => remark(format_args!("warning: {}", failure.message)),
            outcome => outcome?,
        }
        Ok(())
    }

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
