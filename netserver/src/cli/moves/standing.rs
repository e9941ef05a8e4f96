//! How far a partition is from its placement, and what stands in its way.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_wire::BrokerId;

use super::survey::Survey;
use super::{Key, Placement, Plan, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Done,
    Deleted,
    Moving,
    Blocked(Obstacle),
    /// It is neither there nor on its way.
    Elsewhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    NoLeader,
    Down(BrokerId),
    FailedDisk(BrokerId),
    FullDisk(BrokerId),
}

impl Survey {
    pub(super) fn standing(&self, key: &Key, placement: &Placement) -> Standing {
        if self.partition(key).is_none() {
            return Standing::Deleted;
        }
        if self.destination(key) != placement.replicas {
            return Standing::Elsewhere;
        }
        if self.moves.contains_key(key) {
            let obstacle = self.obstacle(key, &placement.replicas).or_else(|| self.absentee(key, &placement.replicas));
            return obstacle.map_or(Standing::Moving, Standing::Blocked);
        }
        let of_directory = |(id, path): (&BrokerId, &String)| match self.future(key, *id) {
            _ if !self.disks.contains_key(id) => Standing::Blocked(Obstacle::Down(*id)),
            Some((future, _)) if future == path => Standing::Moving,
            None if self.replica(key, *id).is_some_and(|(current, _)| current == path) => Standing::Done,
            _ => Standing::Elsewhere,
        };
        placement.log_dirs.iter().map(of_directory).max().unwrap_or(Standing::Done)
    }

    /// Why the new ones of these replicas cannot be filled.
    pub(super) fn obstacle(&self, key: &Key, replicas: &[BrokerId]) -> Option<Obstacle> {
        let (partition, origin) = (self.partition(key)?, self.origin(key));
        replicas.iter().filter(|id| !origin.contains(id)).find_map(|&id| {
            let disks = self.disks.get(&id);
            if partition.leader.is_none() {
                Some(Obstacle::NoLeader)
            } else if !self.is_up(id) {
                Some(Obstacle::Down(id))
            } else if partition.offline.contains(&id) || disks.is_some_and(|disks| disks.directories.is_empty()) {
                Some(Obstacle::FailedDisk(id))
            } else {
                (disks?.free_bytes()? < self.bytes_to_fill(key, id)).then_some(Obstacle::FullDisk(id))
            }
        })
    }

    /// Once the new replicas are in sync, a move can only be waiting for one that stays.
    fn absentee(&self, key: &Key, replicas: &[BrokerId]) -> Option<Obstacle> {
        let (partition, origin) = (self.partition(key)?, self.origin(key));
        let lagging = || replicas.iter().copied().filter(|id| !partition.isr.contains(id));
        if lagging().any(|id| !origin.contains(&id)) {
            return None;
        }
        let of = |id| if self.is_up(id) { Obstacle::FailedDisk(id) } else { Obstacle::Down(id) };
        let absent = lagging().find(|id| !self.is_up(*id) || partition.offline.contains(id)).map(of);
        absent.or(partition.leader.is_none().then_some(Obstacle::NoLeader))
    }

    /// What a broker lacks of a partition.
    pub(super) fn bytes_to_fill(&self, key: &Key, id: BrokerId) -> u64 {
        if self.partition(key).is_some_and(|partition| partition.isr.contains(&id)) {
            return 0;
        }
        self.bytes(key).saturating_sub(self.replica(key, id).map_or(0, |(_, bytes)| bytes))
    }

    /// What a placement has yet to copy, to new replicas and between directories.
    pub(super) fn bytes_left(&self, key: &Key, placement: &Placement) -> u64 {
        let origin = self.origin(key);
        let new = placement.replicas.iter().filter(|id| !origin.contains(id)).map(|id| self.bytes_to_fill(key, *id));
        let misplaced = placement.log_dirs.iter().filter_map(|(id, path)| {
            let (_, bytes) = self.replica(key, *id).filter(|(current, _)| current != path)?;
            Some(bytes.saturating_sub(self.future(key, *id).map_or(0, |(_, copied)| copied)))
        });
        new.chain(misplaced).sum()
    }

    pub(super) fn standings<'a>(&self, plan: &'a Plan) -> Standings<'a> {
        let mut standings = Standings::new();
        plan.iter().for_each(|(key, placement)| standings.entry(self.standing(key, placement)).or_default().push(key));
        standings
    }
}

impl Standing {
    /// One word, for tables and JSON.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Deleted => "deleted",
            Self::Moving => "moving",
            Self::Blocked(_) => "blocked",
            Self::Elsewhere => "elsewhere",
        }
    }

    pub(super) fn obstacle(self) -> Option<Obstacle> {
        if let Self::Blocked(obstacle) = self { Some(obstacle) } else { None }
    }
}

impl Obstacle {
    pub(super) fn cure(self) -> String {
        match self {
            Self::NoLeader => "start a broker that has an in-sync replica".to_owned(),
            Self::Down(id) => format!("start broker {id}, or replace it by `ringmill cluster drain {id}`"),
            Self::FailedDisk(id) => format!("mend the disk and restart broker {id}"),
            Self::FullDisk(id) => format!("make room on broker {id}"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLeader => out.write_str("there is no leader to copy from"),
            Self::Down(id) => write!(out, "broker {id} is down"),
            Self::FailedDisk(id) => write!(out, "a disk of broker {id} has failed"),
            Self::FullDisk(id) => write!(out, "broker {id} has too little free space"),
        }
    }
}

/// The partitions that have each standing.
pub(super) type Standings<'a> = BTreeMap<Standing, Vec<&'a Key>>;

/// Each obstacle, with what it blocks.
pub(super) fn blockages(standings: &Standings) -> impl Iterator<Item = (Obstacle, String)> {
    let blocked = standings.iter().filter_map(|(standing, keys)| Some((standing.obstacle()?, keys)));
    blocked.map(|(obstacle, keys)| (obstacle, format!("{} cannot move, as {obstacle}", words::names(keys))))
}
