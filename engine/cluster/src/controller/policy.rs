//! The two configs that govern a partition's commits and elections.
//!
//! The topic's own value counts first. Failing that, each replica's broker has a default: its dynamic config, else the
//! cluster's, else its file's. Where those differ, the most careful counts.

use std::collections::BTreeMap;
use std::str::FromStr;

use ringmill_wire::BrokerId;

use super::Controller;
use crate::{BrokerDefaults, Topic};

const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

type Configs = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Policy {
    /// Capped at the replica count.
    pub(super) min_isr: u32,
    pub(super) unclean_election: bool,
}

impl Controller {
    pub(super) fn policy(&self, topic: &Topic, replicas: &[BrokerId]) -> Policy {
        let defaults = || replicas.iter().map(|id| self.defaults_of(*id));
        let min_isr = read(topic.configs(), MIN_ISR).or_else(|| defaults().map(|broker| broker.min_isr).max());
        let unclean_election = read(topic.configs(), UNCLEAN_ELECTION);
        Policy {
            min_isr: min_isr.unwrap_or(1).clamp(1, replicas.len() as u32),
            unclean_election: unclean_election.unwrap_or_else(|| defaults().all(|broker| broker.unclean_election)),
        }
    }

    fn defaults_of(&self, id: BrokerId) -> BrokerDefaults {
        let file = self.image.broker(id).map(|broker| broker.defaults).unwrap_or_default();
        let layers = [self.image.broker_configs(Some(id)), self.image.broker_configs(None)];
        let unclean_election = layers.iter().find_map(|configs| read(configs, UNCLEAN_ELECTION));
        BrokerDefaults {
            min_isr: layers.iter().find_map(|configs| read(configs, MIN_ISR)).unwrap_or(file.min_isr),
            // Kafka reads this one from the controller's file, so it counts there too.
            unclean_election: unclean_election.unwrap_or(file.unclean_election || self.settings.unclean_election),
        }
    }
}

/// Whether going from one set of configs to the other can change a partition's policy.
pub(super) fn differs(before: &Configs, after: &Configs) -> bool {
    [MIN_ISR, UNCLEAN_ELECTION].into_iter().any(|key| before.get(key) != after.get(key))
}

/// A value is stored as the client wrote it, in any case and with any blanks around it.
fn read<T: FromStr>(configs: &Configs, key: &str) -> Option<T> {
    configs.get(key)?.trim_matches(|c| c <= ' ').to_ascii_lowercase().parse().ok()
}
