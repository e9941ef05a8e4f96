//! What a plan would change, for a person and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::BrokerId;
use serde_json::{Value, json};

use super::survey::Survey;
use super::{Key, Placement, Plan, plan_file, words};
use crate::cli::terminal::Table;

const MOST_ROWS: usize = 40;

pub(super) struct Preview<'a> {
    pub(super) survey: &'a Survey,
    /// The partitions that are not yet where they should be.
    pub(super) moves: &'a Plan,
}

/// Before and after.
#[derive(Default)]
struct Load {
    replicas: [usize; 2],
    leaders: [usize; 2],
}

impl Preview<'_> {
    pub(super) fn bytes_left(&self) -> u64 {
        self.moves.iter().map(|(key, placement)| self.survey.bytes_left(key, placement)).sum()
    }

    pub(super) fn text(&self) -> String {
        let mut moves = Table::new(&["PARTITION", "FROM", "TO", "TO COPY", ""]);
        for (key, placement) in self.moves.iter().take(MOST_ROWS) {
            let (from, to) = (words::ids(&self.survey.origin(key)), words::ids(&placement.replicas));
            let bytes = words::size(self.survey.bytes_left(key, placement));
            let elsewhere = |(id, path): &(&BrokerId, &String)| {
                self.survey.replica(key, **id).is_none_or(|(current, _)| current != *path)
            };
            let directories = placement.log_dirs.iter().filter(elsewhere).map(|(id, path)| format!("{id} in {path}"));
            let remarks = directories.chain(self.is_under_way(key, placement).then(|| "under way".to_owned()));
            moves.row(&[&words::name(key), &from, &to, &bytes, &Vec::from_iter(remarks).join(", ")]);
        }
        let more = match self.moves.len().saturating_sub(MOST_ROWS) {
            0 => String::new(),
            more => format!("\nand {more} more, which --json lists"),
        };
        let mut brokers = Table::new(&["BROKER", "REPLICAS", "PREFERRED LEADERS"]);
        let change = |[old, new]: [usize; 2]| if old == new { old.to_string() } else { format!("{old} -> {new}") };
        for (id, load) in self.loads() {
            let broker = if self.survey.is_up(id) { id.to_string() } else { format!("{id} (down)") };
            brokers.row(&[&broker, &change(load.replicas), &change(load.leaders)]);
        }
        format!("{moves}{more}\n\n{brokers}\n")
    }

    pub(super) fn json(&self) -> Value {
        let moves = self.moves.iter().map(|(key, placement)| {
            json!({
                "topic": key.0,
                "partition": key.1,
                "from": words::numbers(&self.survey.origin(key)),
                "to": words::numbers(&placement.replicas),
                "log_dirs": plan_file::log_dirs(placement),
                "bytes_to_copy": self.survey.bytes_left(key, placement),
                "under_way": self.is_under_way(key, placement),
            })
        });
        let change = |[before, after]: [usize; 2]| json!({"before": before, "after": after});
        let brokers = self.loads().into_iter().map(|(id, load)| {
            json!({"id": id.0, "replicas": change(load.replicas), "preferred_leaders": change(load.leaders)})
        });
        json!({"moves": Vec::from_iter(moves), "bytes_to_copy": self.bytes_left(), "brokers": Vec::from_iter(brokers)})
    }

    /// What would be less safe afterwards.
    pub(super) fn warnings(&self) -> Vec<String> {
        let racks = |ids: &[BrokerId]| {
            let racks = ids.iter().filter_map(|id| Some(&self.survey.cluster.brokers.get(id)?.rack));
            BTreeSet::from_iter(racks).len()
        };
        let (mut fewer_replicas, mut fewer_racks) = (Vec::new(), Vec::new());
        for (key, Placement { replicas, .. }) in self.moves {
            let origin = self.survey.origin(key);
            if replicas.len() < origin.len() {
                fewer_replicas.push(key);
            } else if racks(replicas) < racks(&origin) {
                fewer_racks.push(key);
            }
        }
        let kinds = [(fewer_replicas, "have fewer replicas"), (fewer_racks, "be in fewer racks")];
        let found = kinds.into_iter().filter(|(keys, _)| !keys.is_empty());
        found.map(|(keys, loss)| format!("warning: {} will {loss}", words::names(&keys))).collect()
    }

    fn is_under_way(&self, key: &Key, placement: &Placement) -> bool {
        let is_copying =
            |(id, path): (&BrokerId, &String)| self.survey.future(key, *id).is_some_and(|(to, _)| to == path);
        self.survey.destination(key) == placement.replicas
            && (self.survey.moves.contains_key(key) || placement.log_dirs.iter().any(is_copying))
    }

    fn loads(&self) -> BTreeMap<BrokerId, Load> {
        let mut loads: BTreeMap<_, _> = self.survey.cluster.brokers.keys().map(|id| (*id, Load::default())).collect();
        for (key, _) in self.survey.partitions() {
            let after = self.moves.get(&key).map_or_else(|| self.survey.destination(&key), |one| one.replicas.clone());
            for (time, replicas) in [self.survey.origin(&key), after].into_iter().enumerate() {
                for (rank, id) in replicas.into_iter().enumerate() {
                    let load = loads.entry(id).or_default();
                    load.replicas[time] += 1;
                    load.leaders[time] += usize::from(rank == 0);
                }
            }
        }
        loads
    }
}
