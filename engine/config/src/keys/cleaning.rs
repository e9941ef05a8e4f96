//! Kafka's broker keys for retention and compaction.

use super::NEVER;
use crate::key::{Bounds, Family, boolean, double, ignored, int, long};

pub(super) const CLEANING: Family = Family {
    title: "Retention and compaction",
    keys: &[
        long("log.retention.ms").cluster_wide().about("The default of the topic key `retention.ms`."),
        int("log.retention.minutes").about("Stands in for `log.retention.ms`, in minutes."),
        int("log.retention.hours").default("168").about("Stands in for `log.retention.minutes`, in hours."),
        long("log.retention.bytes")
            .default("-1")
            .cluster_wide()
            .about("The default of the topic key `retention.bytes`."),
        long("log.retention.check.interval.ms")
            .default("300000")
            .at_least(1)
            .about("How often logs are checked for segments that are past their retention."),
        long("log.segment.delete.delay.ms")
            .default("60000")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `file.delete.delay.ms`."),
        boolean("log.cleaner.enable").default("true").about("Whether topics with the policy `compact` are compacted."),
        long("log.cleaner.backoff.ms")
            .default("15000")
            .at_least(0)
            .cluster_wide()
            .about("How long compaction rests when no log needs it."),
        long("log.cleaner.dedupe.buffer.size").default("134217728").at_least(1).cluster_wide().about(
            "The memory in which compaction remembers keys, in the whole process, up to 2 GiB. A log with more keys \
             than fit takes several passes.",
        ),
        double("log.cleaner.io.max.bytes.per.second")
            .default("1.7976931348623157E308")
            .cluster_wide()
            .about("How fast compaction may read and write, in the whole process."),
        long("log.cleaner.delete.retention.ms")
            .default("86400000")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `delete.retention.ms`."),
        long("log.cleaner.min.compaction.lag.ms")
            .default("0")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `min.compaction.lag.ms`."),
        long("log.cleaner.max.compaction.lag.ms")
            .default(NEVER)
            .at_least(1)
            .cluster_wide()
            .about("The default of the topic key `max.compaction.lag.ms`."),
        double("log.cleaner.min.cleanable.ratio")
            .default("0.5")
            .within(Bounds::FractionUpTo(1.0))
            .cluster_wide()
            .about("The default of the topic key `min.cleanable.dirty.ratio`."),
    ],
};

pub(super) const THREADS: Family = Family {
    title: "The cleaner's threads",
    keys: &ignored(
        "each shard cleans its own logs, with buffers and checkpoints of its own",
        [
            double("log.cleaner.io.buffer.load.factor").default("0.9").cluster_wide(),
            int("log.cleaner.io.buffer.size").default("524288").at_least(0).cluster_wide(),
            int("log.cleaner.threads").default("1").at_least(0).cluster_wide(),
            int("log.flush.start.offset.checkpoint.interval.ms").default("60000").at_least(0),
            long("log.initial.task.delay.ms").default("30000").at_least(0).internal(),
        ],
    ),
};
