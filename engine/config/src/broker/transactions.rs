//! What transactions run with.

use std::time::Duration;

use super::settings::Settings;

pub(super) const TRANSACTION_REPLICAS: &str = "transaction.state.log.replication.factor";

/// The settings of transactions and their coordinators. The default is Kafka's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionConfig {
    /// `transaction.max.timeout.ms`.
    pub max_timeout: Duration,
    /// `transactional.id.expiration.ms`.
    pub id_expiration: Duration,
    /// `ringmill.transactions.memory.bytes`.
    pub memory_bytes: usize,
    /// `transaction.partition.verification.enable`, which can change while the broker runs.
    pub verifies_partitions: bool,
    /// `add.partitions.to.txn.retry.backoff.ms`.
    pub enrol_backoff: Duration,
    /// `add.partitions.to.txn.retry.backoff.max.ms`. It may be zero.
    pub enrol_backoff_max: Duration,
    /// How long an answer waits for its records to be committed, which is `offsets.commit.timeout.ms` here too.
    pub commit_timeout: Duration,
    /// `transaction.state.log.num.partitions`.
    pub topic_partitions: i32,
    /// `transaction.state.log.replication.factor`.
    pub topic_replication_factor: i16,
    /// `transaction.state.log.min.isr`.
    pub topic_min_isr: i32,
    /// `transaction.state.log.segment.bytes`.
    pub topic_segment_bytes: u32,
    /// Whether the topic gets one replica, whatever it should have, if no other broker has joined by then.
    pub may_have_one_replica: bool,
}

impl Default for TransactionConfig {
    fn default() -> Self {
        Self::new(&Settings::default(), false)
    }
}

impl TransactionConfig {
    pub(super) fn new(settings: &Settings, may_have_one_replica: bool) -> Self {
        let value = |name| settings.value(name);
        let millis = |name| Duration::from_millis(value(name).number());
        Self {
            max_timeout: millis("transaction.max.timeout.ms"),
            id_expiration: millis("transactional.id.expiration.ms"),
            memory_bytes: value("ringmill.transactions.memory.bytes").number(),
            verifies_partitions: value("transaction.partition.verification.enable").boolean(),
            enrol_backoff: millis("add.partitions.to.txn.retry.backoff.ms"),
            enrol_backoff_max: millis("add.partitions.to.txn.retry.backoff.max.ms"),
            commit_timeout: millis("offsets.commit.timeout.ms"),
            topic_partitions: value("transaction.state.log.num.partitions").number(),
            topic_replication_factor: value(TRANSACTION_REPLICAS).number(),
            topic_min_isr: value("transaction.state.log.min.isr").number(),
            topic_segment_bytes: value("transaction.state.log.segment.bytes").number(),
            may_have_one_replica,
        }
    }
}
