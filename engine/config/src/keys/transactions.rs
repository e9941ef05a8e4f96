//! The broker keys of transactions.

use crate::key::{Family, boolean, ignored, int, long, short};

pub(super) const TRANSACTIONS: Family = Family {
    title: "Transactions",
    keys: &[
        int("transaction.max.timeout.ms")
            .default("900000")
            .at_least(1)
            .about("The longest transaction timeout that a producer may ask for."),
        int("transactional.id.expiration.ms")
            .default("604800000")
            .at_least(1)
            .about("How long a transactional id with no open transaction is remembered."),
        long("ringmill.transactions.memory.bytes").default("268435456").at_least(1).about(
            "The memory for transactional ids, shared equally among the partitions of `__transaction_state`. An id \
             counts as 400 bytes and its length. A partition that is full lets its longest-idle ids expire early.",
        ),
        boolean("transaction.partition.verification.enable").default("true").cluster_wide().about(
            "Whether an older client's first write to a partition is checked with its coordinator, so that a late \
             one cannot open a transaction that nobody ends.",
        ),
        int("add.partitions.to.txn.retry.backoff.ms")
            .default("20")
            .at_least(1)
            .about("How long a write waits to try again, if its producer's last transaction is still ending."),
        int("add.partitions.to.txn.retry.backoff.max.ms")
            .default("100")
            .at_least(0)
            .about("How long such a write goes on trying before it is refused."),
        int("transaction.state.log.num.partitions")
            .default("50")
            .at_least(1)
            .about("The partitions that `__transaction_state` is created with."),
        short("transaction.state.log.replication.factor")
            .default("3")
            .at_least(1)
            .about("Its replicas. In a cluster of one node it gets one."),
        int("transaction.state.log.min.isr").default("2").at_least(1).about("Its `min.insync.replicas`."),
        int("transaction.state.log.segment.bytes").default("104857600").at_least(1).about("Its `segment.bytes`."),
    ],
};

pub(super) const TUNING: Family = Family {
    title: "The transaction coordinator's internals",
    keys: &ignored(
        "Ringmill acts on each deadline when it is due, sizes its own buffers, and has no two-phase commit",
        [
            int("transaction.abort.timed.out.transaction.cleanup.interval.ms").default("10000").at_least(1),
            int("transaction.remove.expired.transaction.cleanup.interval.ms").default("3600000").at_least(1),
            int("transaction.state.log.load.buffer.size").default("5242880").at_least(1),
            boolean("transaction.two.phase.commit.enable").default("false"),
        ],
    ),
};
