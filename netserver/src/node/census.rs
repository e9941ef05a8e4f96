//! Counts a node's connections, and says which new ones must wait or go.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ringmill_config::BrokerConfig;
use ringmill_rt::Instant;

use crate::quotas::{Bucket, Swept};

/// One in this many of the connections' descriptors is kept for a listener of the brokers' own.
const BROKERS_SHARE: usize = 8;

/// Counts one connection until it is dropped, on whichever shard.
pub(crate) struct Counted {
    _tallies: [Arc<()>; 3],
}

/// How many connections hold it.
#[derive(Default)]
struct Tally(Arc<()>);

impl Tally {
    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// The connections of the node, of a listener or of an address.
#[derive(Default)]
struct Share {
    open: Tally,
    creations: Option<Bucket>,
}

impl Share {
    /// Counts a creation, and says how long the next must wait.
    fn pace(&mut self, now: Instant, per_second: Option<f64>, config: &BrokerConfig) -> Duration {
        let Some(per_second) = per_second else {
            self.creations = None;
            return Duration::ZERO;
        };
        let new = || Bucket::new(now, per_second, &config.limits).forgetful(&config.limits);
        self.creations.get_or_insert_with(new).take(now, per_second, 1.0)
    }
}

/// Why a connection is closed as soon as it is accepted.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Excess {
    #[error("its address has {0} open, which is all that max.connections.per.ip or its override allows")]
    Count(usize),
    #[error("its address is over its connection_creation_rate of {0}")]
    Rate(f64),
}

pub(super) struct Census {
    /// As many as there are descriptors for.
    most: usize,
    node: Share,
    listeners: Vec<Share>,
    addresses: Swept<IpAddr, Share>,
    /// `max.connections.per.ip.overrides`, with its names resolved.
    pub(super) overrides: BTreeMap<IpAddr, usize>,
}

impl Census {
    pub(super) fn new(most: usize, listeners: usize) -> Self {
        let listeners = (0..listeners).map(|_| Share::default()).collect();
        Self { most, node: Share::default(), listeners, addresses: Swept::default(), overrides: BTreeMap::new() }
    }

    /// Why a listener may not accept now.
    pub(super) fn obstacle(&self, config: &BrokerConfig, listener: usize) -> Option<String> {
        let (name, all, own) = (&config.listeners[listener].name, self.node.open.count(), &self.listeners[listener]);
        let most = match config.listeners.len() {
            1 => self.most.min(config.max_connections),
            _ if is_for_brokers(config, listener) => self.most,
            _ => (self.most - self.most / BROKERS_SHARE).min(config.max_connections),
        };
        if all >= most {
            return Some(format!("{all} are open, which is all that max.connections and `ulimit -n` allow"));
        }
        let reached = config.limits_of(name).max_connections.filter(|most| own.open.count() >= *most);
        reached.map(|most| format!("listener {name} has {most} open, which is all that its max.connections allows"))
    }

    /// Counts an accepted connection against the rates of the node and its listener. That then rests for so long.
    pub(super) fn pace(&mut self, now: Instant, config: &BrokerConfig, listener: usize) -> Duration {
        let own_rate = config.limits_of(&config.listeners[listener].name).creation_rate.map(f64::from);
        let mut rest = self.listeners[listener].pace(now, own_rate, config);
        if !is_for_brokers(config, listener) {
            rest = rest.max(self.node.pace(now, config.limits.creation_rate.map(f64::from), config));
        }
        // As in Kafka, so that a rate of 0 still lets in whoever comes to raise it.
        rest.min(config.limits.quota_window)
    }

    /// Counts it as open, and says how long it must wait to be served, by the `rate` of its address.
    pub(super) fn count(
        &mut self,
        now: Instant,
        config: &BrokerConfig,
        listener: usize,
        (address, rate): (IpAddr, Option<f64>),
    ) -> Result<(Counted, Duration), Excess> {
        let is_settled = |bucket: &Bucket| bucket.is_settled(now, &config.limits);
        let is_done_with = |share: &Share| share.open.count() == 0 && share.creations.as_ref().is_none_or(is_settled);
        let share = self.addresses.entry(address, Share::default, is_done_with);
        if share.open.count() >= self.overrides.get(&address).copied().unwrap_or(config.limits.per_address) {
            return Err(Excess::Count(share.open.count()));
        }
        let wait = share.pace(now, rate, config);
        if let Some((bucket, rate)) = share.creations.as_mut().zip(rate).filter(|_| wait > config.limits.quota_window) {
            bucket.give_back(1.0);
            return Err(Excess::Rate(rate));
        }
        let tallies = [&self.node, &self.listeners[listener], share].map(|share| share.open.0.clone());
        Ok((Counted { _tallies: tallies }, wait))
    }
}

/// Whether it is the inter-broker listener, and clients have another. As in Kafka, those cannot crowd it out.
pub(crate) fn is_for_brokers(config: &BrokerConfig, listener: usize) -> bool {
    config.listeners.len() > 1
        && config.cluster.inter_broker_listener.as_ref() == Some(&config.listeners[listener].name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn config(overrides: &[&str]) -> BrokerConfig {
        let two =
            ["listeners=PLAINTEXT://a:1,OUT://a:2", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUT:PLAINTEXT"];
        let overrides: Vec<_> = two.iter().chain(overrides).map(ToString::to_string).collect();
        BrokerConfig::load(None, &overrides).unwrap().config
    }

    fn address(last: u8) -> IpAddr {
        [10, 0, 0, last].into()
    }

    #[test]
    fn an_address_has_its_own_limit_or_else_the_common_one() {
        let (config, mut census) = (config(&["max.connections.per.ip=1"]), Census::new(100, 2));
        census.overrides.insert(address(2), 0);
        let mut count = |last| census.count(Instant::ZERO, &config, 1, (address(last), None));
        let first = count(1).unwrap();
        assert_eq!([1, 2, 3].map(|last| count(last).err()), [Some(Excess::Count(1)), Some(Excess::Count(0)), None]);
        drop(first);
        assert!(count(1).is_ok());
    }

    #[test]
    fn an_address_over_its_rate_waits_up_to_a_window_and_is_then_refused() {
        let (config, mut census) = (config(&[]), Census::new(100, 2));
        let mut wait = |now| census.count(now, &config, 1, (address(1), Some(2.0))).map(|(_, wait)| wait.as_millis());
        assert_eq!([0; 5].map(|_| wait(Instant::ZERO)), [Ok(0), Ok(0), Ok(500), Ok(1000), Err(Excess::Rate(2.0))]);
        assert_eq!(wait(Instant::ZERO + SECOND), Ok(500));
    }

    #[test]
    fn clients_cannot_crowd_out_or_slow_down_the_brokers_listener() {
        let config = config(&["max.connections=1", "max.connection.creation.rate=0"]);
        let mut census = Census::new(100, 2);
        let _open = census.count(Instant::ZERO, &config, 1, (address(1), None));
        assert_eq!([0, 1].map(|listener| census.obstacle(&config, listener).is_some()), [false, true]);
        assert_eq!([0, 1].map(|listener| census.pace(Instant::ZERO, &config, listener)), [Duration::ZERO, SECOND]);
    }

    #[test]
    fn a_listener_keeps_to_its_own_limit() {
        let (config, mut census) = (config(&["listener.name.out.max.connections=1"]), Census::new(100, 2));
        let _open = census.count(Instant::ZERO, &config, 0, (address(1), None));
        assert_eq!(census.obstacle(&config, 1), None);
        let _open = census.count(Instant::ZERO, &config, 1, (address(1), None));
        assert!(census.obstacle(&config, 1).unwrap().contains("listener OUT has 1 open"));
    }
}
