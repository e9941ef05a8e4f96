//! Kafka's broker keys that take effect.

use super::{CLEANUP_POLICIES, COMPRESSION_TYPES, NEVER, SECURITY_PROTOCOLS, TIMESTAMP_TYPES};
use crate::key::{Bounds, Family, boolean, int, list, long, string};

pub(super) const NODE: Family = Family {
    title: "The node",
    keys: &[
        int("node.id")
            .default("1")
            .required_by_kafka()
            .at_least(0)
            .about("This node's id. The data directory remembers it."),
        int("broker.id")
            .default("-1")
            .at_least(-1)
            .about("The older name of `node.id`. If both are set, they must agree."),
        string("broker.rack")
            .about("The rack that this node is in. A partition's replicas are spread over as many racks as possible."),
        list("log.dirs").critical().about("The data directories. A relative path starts at the working directory."),
        list("log.dir")
            .default("/tmp/kafka-logs")
            .critical()
            .about("The data directories, when `log.dirs` is not set."),
        int("log.flush.offset.checkpoint.interval.ms")
            .default("60000")
            .at_least(0)
            .about("How often each log's recovery point is written down. Recovery after a crash starts there."),
        int("producer.id.expiration.ms")
            .default("86400000")
            .at_least(1)
            .cluster_wide()
            .about("How long a partition remembers an idempotent producer that has stopped writing to it."),
    ],
};

pub(super) const NETWORK: Family = Family {
    title: "Listeners and requests",
    keys: &[
        list("listeners").default("PLAINTEXT://:9092").per_broker().critical().about(
            "Where to listen, as `NAME://host:port`. An empty host means every interface, and port 0 any free \
                 port. An IPv6 address goes in brackets.",
        ),
        list("advertised.listeners").about(
            "The address that clients are told, for each listener; by default, the one that it listens on. An \
                 empty host means this machine's name, and port 0 the port that was bound. `0.0.0.0` is refused.",
        ),
        string("listener.security.protocol.map")
            .default("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT")
            .per_broker()
            .critical()
            .about(
                "Each listener's security protocol, as `NAME:PROTOCOL`. While it is not set and no listener \
                 is secured, controller listeners are PLAINTEXT.",
            ),
        list("controller.listener.names").default("").required_by_kafka().about(
            "The listeners that belong to the quorum. Nodes use the first. A controller must have each in \
                 `listeners`, and a node that is only a broker must have none there.",
        ),
        string("inter.broker.listener.name")
            .about("The listener that followers reach this broker on. It must be an advertised client listener."),
        string("security.inter.broker.protocol")
            .default("PLAINTEXT")
            .one_of(SECURITY_PROTOCOLS)
            .critical()
            .about("Names the inter-broker listener, when `inter.broker.listener.name` is not set."),
        int("socket.request.max.bytes")
            .default("104857600")
            .at_least(1)
            .about("The largest request. A larger one closes its connection."),
        int("socket.send.buffer.bytes")
            .default("102400")
            .about("Each connection's `SO_SNDBUF`. Unless it is set, and above 0, the kernel tunes the buffer."),
        int("socket.receive.buffer.bytes")
            .default("102400")
            .about("Each connection's `SO_RCVBUF`. Unless it is set, and above 0, the kernel tunes the buffer."),
        int("socket.listen.backlog.size")
            .default("50")
            .at_least(1)
            .about("How many connections may wait to be accepted, on each listener."),
        long("connections.max.idle.ms")
            .default("600000")
            .about("A connection that is silent for this long is closed. Negative means never."),
        int("max.connections")
            .default("2147483647")
            .at_least(0)
            .cluster_wide()
            .about("How many client connections may be open at once. With a listener's prefix, on that listener."),
        int("fetch.max.bytes")
            .default("57671680")
            .at_least(1024)
            .about("The most record bytes in one Fetch answer. The first batch is sent even if it is larger."),
        int("max.incremental.fetch.session.cache.slots")
            .default("1000")
            .at_least(0)
            .about("How many fetch sessions are kept."),
        int("max.request.partition.size.limit")
            .default("2000")
            .at_least(1)
            .about("The most partitions in one DescribeTopicPartitions answer."),
    ],
};

pub(super) const TOPICS: Family = Family {
    title: "Topics",
    keys: &[
        boolean("auto.create.topics.enable")
            .default("true")
            .about("Whether a client that asks for a missing topic may have it created."),
        boolean("delete.topic.enable").default("true").about("Whether topics may be deleted."),
        int("num.partitions").default("1").at_least(1).about("The partitions of a topic whose creator names no count."),
        int("default.replication.factor")
            .default("1")
            .between(1, 32_767)
            .critical()
            .about("The replicas of a topic whose creator names no count. Creating it takes as many running brokers."),
    ],
};

pub(super) const LOG: Family = Family {
    title: "Defaults for topics",
    keys: &[
        int("log.segment.bytes")
            .default("1073741824")
            .at_least(1_048_576)
            .cluster_wide()
            .about("The default of the topic key `segment.bytes`."),
        long("log.roll.ms").at_least(1).cluster_wide().about("The default of the topic key `segment.ms`."),
        int("log.roll.hours").default("168").at_least(1).about("Stands in for `log.roll.ms`, in hours."),
        long("log.roll.jitter.ms")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `segment.jitter.ms`."),
        int("log.roll.jitter.hours").default("0").at_least(0).about("Stands in for `log.roll.jitter.ms`, in hours."),
        int("log.index.size.max.bytes")
            .default("10485760")
            .at_least(4)
            .cluster_wide()
            .about("The default of the topic key `segment.index.bytes`."),
        int("log.index.interval.bytes")
            .default("4096")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `index.interval.bytes`."),
        boolean("log.preallocate").default("false").cluster_wide().about("The default of the topic key `preallocate`."),
        long("log.flush.interval.messages")
            .default(NEVER)
            .at_least(1)
            .cluster_wide()
            .critical()
            .about("The default of the topic key `flush.messages`."),
        long("log.flush.interval.ms")
            .at_least(0)
            .cluster_wide()
            .critical()
            .about("The default of the topic key `flush.ms`."),
        long("log.flush.scheduler.interval.ms")
            .default(NEVER)
            .at_least(0)
            .about("Stands in for `log.flush.interval.ms`."),
        int("message.max.bytes")
            .default("1048588")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `max.message.bytes`."),
        int("max.decompressed.message.bytes")
            .default("2147483639")
            .between(1, 2_147_483_639)
            .cluster_wide()
            .about("The default of the topic key of the same name."),
        string("compression.type")
            .default("producer")
            .one_of(COMPRESSION_TYPES)
            .cluster_wide()
            .about("The default of the topic key `compression.type`."),
        int("compression.gzip.level")
            .default("-1")
            .within(Bounds::GzipLevel)
            .cluster_wide()
            .about("The default of the topic key `compression.gzip.level`."),
        int("compression.lz4.level")
            .default("9")
            .between(1, 17)
            .cluster_wide()
            .about("The default of the topic key `compression.lz4.level`."),
        int("compression.zstd.level")
            .default("3")
            .between(-131_072, 22)
            .cluster_wide()
            .about("The default of the topic key `compression.zstd.level`."),
        string("log.message.timestamp.type")
            .default("CreateTime")
            .one_of(TIMESTAMP_TYPES)
            .cluster_wide()
            .about("The default of the topic key `message.timestamp.type`."),
        long("log.message.timestamp.before.max.ms")
            .default(NEVER)
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `message.timestamp.before.max.ms`."),
        long("log.message.timestamp.after.max.ms")
            .default("3600000")
            .at_least(0)
            .cluster_wide()
            .about("The default of the topic key `message.timestamp.after.max.ms`."),
        int("min.insync.replicas")
            .default("1")
            .at_least(1)
            .cluster_wide()
            .critical()
            .about("The default of the topic key `min.insync.replicas`."),
        list("log.cleanup.policy")
            .default("delete")
            .one_of(CLEANUP_POLICIES)
            .cluster_wide()
            .about("The default of the topic key `cleanup.policy`."),
    ],
};
