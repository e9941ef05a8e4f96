//! Transactions, as their partitions and their consumers see them.

pub mod reader;
pub mod writer;

mod compaction;
mod enrolment;
mod fencing;
mod isolation;
mod operator;
mod replicas;
mod restarts;
mod writes;

use crate::harness::Broker;

const SETTINGS: &[(&str, &str)] = &[
    ("offsets.topic.replication.factor", "1"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "100"),
    ("log.cleaner.backoff.ms", "50"),
];

fn shared_broker() -> Broker {
    Broker::shared_with(SETTINGS)
}
