//! Kafka's broker keys for machinery that Ringmill has no counterpart of.

use super::{NEVER, NO_TIERED_STORAGE};
use crate::key::{Bounds, Condition, Family, boolean, class, double, ignored, int, list, long, short, string};

pub(super) const JVM: Family = Family {
    title: "Threads and queues",
    keys: &ignored(
        "it tunes Kafka's JVM, and Ringmill is sized by `ringmill.shards` and `ringmill.memory.bytes`",
        [
            int("background.threads").default("10").at_least(1).cluster_wide(),
            int("delete.records.purgatory.purge.interval.requests").default("1"),
            int("fetch.purgatory.purge.interval.requests").default("1000"),
            int("group.coordinator.background.threads").default("2").at_least(1),
            int("group.coordinator.threads").default("4").at_least(1),
            int("num.io.threads").default("8").at_least(1).cluster_wide(),
            int("num.network.threads").default("3").at_least(1).cluster_wide(),
            int("num.recovery.threads.per.data.dir").default("2").at_least(1).cluster_wide(),
            int("num.replica.alter.log.dirs.threads"),
            int("num.replica.fetchers").default("1").at_least(1).cluster_wide(),
            int("producer.purgatory.purge.interval.requests").default("1000"),
            long("queued.max.request.bytes").default("-1"),
            int("queued.max.requests").default("500").at_least(1),
        ],
    ),
};

pub(super) const METRICS: Family = Family {
    title: "Metric reporters",
    keys: &ignored(
        "Ringmill has no JMX, metric reporters or client telemetry",
        [
            long("controller.performance.always.log.threshold.ms").default("2000").at_least(0).internal(),
            long("controller.performance.sample.period.ms").default("60000").at_least(100).internal(),
            int("kafka.metrics.polling.interval.secs").default("10").at_least(1),
            list("kafka.metrics.reporters").default(""),
            list("metric.reporters").default("org.apache.kafka.common.metrics.JmxReporter").cluster_wide(),
            int("metrics.num.samples").default("2").at_least(1),
            string("metrics.recording.level").default("INFO"),
            long("metrics.sample.window.ms").default("30000").at_least(1),
            int("telemetry.max.bytes").default("1048576").at_least(1),
        ],
    ),
};

pub(super) const METADATA_LOG: Family = Family {
    title: "The metadata log",
    keys: &ignored(
        "Ringmill keeps its own kind of metadata log, under `log.dirs`",
        [
            long("internal.metadata.delete.delay.millis").default("60000").internal(),
            int("internal.metadata.log.segment.bytes").internal(),
            int("internal.metadata.max.batch.size.in.bytes").default("8388608").internal(),
            string("metadata.log.dir"),
            long("metadata.log.max.record.bytes.between.snapshots").default("20971520").at_least(1),
            long("metadata.log.max.snapshot.interval.ms").default("3600000").at_least(0),
            int("metadata.log.segment.bytes").default("1073741824").at_least(8_388_608),
            long("metadata.log.segment.ms").default("604800000"),
            int("metadata.max.idle.interval.ms").default("500").at_least(0),
            long("metadata.max.retention.bytes").default("104857600"),
            long("metadata.max.retention.ms").default("604800000"),
        ],
    ),
};

pub(super) const PROVIDERS: Family = Family {
    title: "Config providers",
    keys: &ignored("Ringmill loads no config providers", [list("config.providers").default("").cluster_wide()]),
};

pub(super) const INTERNALS: Family = Family {
    title: "Kafka's internals",
    keys: &ignored(
        "it steers a part of Kafka that Ringmill does not have",
        [
            list("cordoned.log.dirs").default("").per_broker().refused(
                Condition::Changed,
                "Ringmill cannot cordon a directory, so new partitions would still be put there",
            ),
            long("log.dir.failure.timeout.ms").default("30000").at_least(1),
            int("producer.id.expiration.check.interval.ms").default("600000").at_least(1).internal(),
            long("server.max.startup.time.ms").default(NEVER).at_least(0).internal(),
            boolean("unstable.api.versions.enable").default("false").internal(),
            boolean("unstable.feature.versions.enable").default("false").internal(),
        ],
    ),
};

pub(super) const SHARE_GROUPS: Family = Family {
    title: "Share groups",
    keys: &ignored(
        "Ringmill has no share groups",
        [
            boolean("errors.deadletterqueue.auto.create.topics.enable").default("false").cluster_wide(),
            string("errors.deadletterqueue.topic.name.prefix").default("dlq.").cluster_wide(),
            int("group.share.assignment.interval.ms").default("1000").at_least(0).cluster_wide(),
            boolean("group.share.assignor.offload.enable").default("true").cluster_wide().internal(),
            list("group.share.assignors").default("simple"),
            int("group.share.delivery.count.limit").default("5").between(2, 10),
            string("group.share.dlq.manager.class.name")
                .default("org.apache.kafka.server.share.dlq.DefaultShareGroupDLQManager")
                .internal(),
            int("group.share.heartbeat.interval.ms").default("5000").at_least(1),
            int("group.share.initialize.retry.interval.ms").default("30000").at_least(1).internal(),
            int("group.share.max.assignment.interval.ms").default("15000").at_least(0),
            int("group.share.max.delivery.count.limit").default("10").between(5, 25),
            int("group.share.max.heartbeat.interval.ms").default("15000").at_least(1),
            int("group.share.max.partition.max.record.locks").default("4000").between(2000, 10_000),
            int("group.share.max.record.lock.duration.ms").default("60000").between(30_000, 3_600_000),
            int("group.share.max.session.timeout.ms").default("60000").at_least(1),
            int("group.share.max.share.sessions").default("2000").at_least(1),
            int("group.share.max.size").default("200").between(1, 1000),
            int("group.share.min.assignment.interval.ms").default("0").at_least(0),
            int("group.share.min.delivery.count.limit").default("2").between(2, 5),
            int("group.share.min.heartbeat.interval.ms").default("5000").at_least(1),
            int("group.share.min.partition.max.record.locks").default("100").between(100, 2000),
            int("group.share.min.record.lock.duration.ms").default("15000").between(1000, 30_000),
            int("group.share.min.session.timeout.ms").default("45000").at_least(1),
            int("group.share.partition.max.record.locks").default("2000").between(100, 10_000),
            string("group.share.persister.class.name")
                .default("org.apache.kafka.server.share.persister.DefaultStatePersister")
                .internal(),
            int("group.share.record.lock.duration.ms").default("30000").between(1000, 3_600_000),
            int("group.share.session.timeout.ms").default("45000").at_least(1),
            int("share.coordinator.append.linger.ms").default("-1").at_least(-1),
            int("share.coordinator.cached.buffer.max.bytes").default("1048588").at_least(524_288).cluster_wide(),
            int("share.coordinator.cold.partition.snapshot.interval.ms").default("300000").at_least(1).internal(),
            int("share.coordinator.load.buffer.size").default("5242880").at_least(1),
            int("share.coordinator.snapshot.update.records.per.snapshot").default("500").between(0, 500),
            int("share.coordinator.state.topic.compression.codec").default("0").between(0, 4),
            short("share.coordinator.state.topic.min.isr").default("2").at_least(1),
            int("share.coordinator.state.topic.num.partitions").default("50").at_least(1),
            int("share.coordinator.state.topic.prune.interval.ms").default("300000").at_least(1).internal(),
            short("share.coordinator.state.topic.replication.factor").default("3").at_least(1),
            int("share.coordinator.state.topic.segment.bytes").default("104857600").at_least(1),
            int("share.coordinator.threads").default("1").at_least(1),
            int("share.coordinator.write.timeout.ms").default("5000").at_least(1),
            int("share.fetch.purgatory.purge.interval.requests").default("1000"),
        ],
    ),
};

pub(super) const STREAMS_GROUPS: Family = Family {
    title: "Streams groups",
    keys: &ignored(
        "Ringmill does not speak the streams group protocol",
        [
            long("group.streams.acceptable.recovery.lag").default("10000").at_least(0).internal(),
            int("group.streams.assignment.interval.ms").default("1000").at_least(0).cluster_wide(),
            boolean("group.streams.assignor.offload.enable").default("true").cluster_wide().internal(),
            list("group.streams.assignors").default("sticky"),
            int("group.streams.heartbeat.interval.ms").default("5000").at_least(1),
            int("group.streams.initial.rebalance.delay.ms").default("3000").at_least(0),
            int("group.streams.max.assignment.interval.ms").default("15000").at_least(0),
            int("group.streams.max.heartbeat.interval.ms").default("15000").at_least(1),
            int("group.streams.max.session.timeout.ms").default("60000").at_least(1),
            int("group.streams.max.size").default("2147483647").at_least(1),
            int("group.streams.max.standby.replicas").default("2").at_least(0),
            int("group.streams.max.warmup.replicas").default("20").at_least(0).internal(),
            int("group.streams.min.assignment.interval.ms").default("0").at_least(0),
            int("group.streams.min.heartbeat.interval.ms").default("5000").at_least(1),
            int("group.streams.min.session.timeout.ms").default("45000").at_least(1),
            int("group.streams.min.task.offset.interval.ms").default("15000").at_least(1).internal(),
            int("group.streams.num.standby.replicas").default("0").at_least(0),
            int("group.streams.num.warmup.replicas").default("2").at_least(0).internal(),
            list("group.streams.rack.aware.assignment.tags").default(""),
            int("group.streams.session.timeout.ms").default("45000").at_least(1),
            int("group.streams.task.offset.interval.ms").default("60000").at_least(1).internal(),
            class("group.streams.topology.description.plugin.class"),
        ],
    ),
};

pub(super) const TIERED_STORAGE: Family = Family {
    title: "Tiered storage",
    keys: &ignored(
        NO_TIERED_STORAGE,
        [
            boolean("follower.fetch.last.tiered.offset.enable").default("false").cluster_wide(),
            long("log.local.retention.bytes").default("-2").at_least(-2).cluster_wide(),
            long("log.local.retention.ms").default("-2").at_least(-2).cluster_wide(),
            long("log.remote.copy.lag.bytes").default("-1").at_least(-1).cluster_wide(),
            long("log.remote.copy.lag.ms").default("0").at_least(-1).cluster_wide(),
            int("remote.fetch.max.wait.ms").default("500").at_least(1).cluster_wide(),
            long("remote.list.offsets.request.timeout.ms").default("30000").at_least(1).cluster_wide(),
            long("remote.log.index.file.cache.total.size.bytes").default("1073741824").at_least(1).cluster_wide(),
            long("remote.log.index.file.cache.ttl.ms").default("900000").at_least(-1).internal(),
            int("remote.log.manager.copier.thread.pool.size").default("10").at_least(1).cluster_wide(),
            long("remote.log.manager.copy.max.bytes.per.second").default(NEVER).at_least(1).cluster_wide(),
            int("remote.log.manager.copy.quota.window.num").default("11").at_least(1),
            int("remote.log.manager.copy.quota.window.size.seconds").default("1").at_least(1),
            int("remote.log.manager.expiration.thread.pool.size").default("10").at_least(1).cluster_wide(),
            long("remote.log.manager.fetch.max.bytes.per.second").default(NEVER).at_least(1).cluster_wide(),
            int("remote.log.manager.fetch.quota.window.num").default("11").at_least(1),
            int("remote.log.manager.fetch.quota.window.size.seconds").default("1").at_least(1),
            int("remote.log.manager.follower.thread.pool.size").default("2").at_least(1).cluster_wide(),
            long("remote.log.manager.task.interval.ms").default("30000").at_least(1),
            long("remote.log.manager.task.retry.backoff.max.ms").default("30000").at_least(1).internal(),
            long("remote.log.manager.task.retry.backoff.ms").default("500").at_least(1).internal(),
            double("remote.log.manager.task.retry.jitter").default("0.2").within(Bounds::FractionUpTo(0.5)).internal(),
            int("remote.log.manager.thread.pool.size").default("2").at_least(1),
            int("remote.log.metadata.custom.metadata.max.bytes").default("128").at_least(0),
            string("remote.log.metadata.manager.class.name")
                .default("org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager"),
            string("remote.log.metadata.manager.class.path"),
            string("remote.log.metadata.manager.impl.prefix").default("rlmm.config."),
            string("remote.log.metadata.manager.listener.name"),
            int("remote.log.reader.max.pending.tasks").default("100").at_least(1),
            int("remote.log.reader.threads").default("10").at_least(1).cluster_wide(),
            string("remote.log.storage.manager.class.name"),
            string("remote.log.storage.manager.class.path"),
            string("remote.log.storage.manager.impl.prefix").default("rsm.config."),
            boolean("remote.log.storage.system.enable").default("false").refused(
                Condition::Changed,
                "Ringmill has no tiered storage, so no segment would be copied to remote storage",
            ),
        ],
    ),
};
