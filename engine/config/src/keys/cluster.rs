//! Kafka's broker keys for the quorum, failure detection and replication.

use super::RACK_AWARE_SELECTOR;
use crate::key::{Family, boolean, ignored, int, list, long, string};

pub(super) const QUORUM: Family = Family {
    title: "The quorum",
    keys: &[
        list("process.roles")
            .default("broker,controller")
            .required_by_kafka()
            .one_of(&["broker", "controller"])
            .critical()
            .about("A `broker` serves clients and holds partitions. A `controller` may vote in the quorum."),
        list("controller.quorum.voters").default("").critical().about(
            "The controllers that found the cluster, as `id@host:port`, the same on every node. Once it is founded, \
             the list only says where to look. With neither this key nor the next, the node is a cluster of one.",
        ),
        list("controller.quorum.bootstrap.servers").default("").critical().about(
            "The same list without ids, as `host:port`, when `controller.quorum.voters` is not set. A controller that \
             is not in it joins without a vote.",
        ),
        boolean("controller.quorum.auto.join.enable")
            .default("false")
            .about("Whether a controller that has no vote asks for one by itself."),
        int("controller.quorum.election.timeout.ms")
            .default("1000")
            .at_least(1)
            .about("How long a voter hears nothing from the active controller before it may stand for election."),
        int("request.timeout.ms")
            .default("30000")
            .at_least(1)
            .about("How long a broker waits for the controller, when a client's request names no timeout."),
    ],
};

pub(super) const MEMBERSHIP: Family = Family {
    title: "Joining, leaving and failing",
    keys: &[
        int("initial.broker.registration.timeout.ms").default("60000").at_least(1).about(
            "How long a starting broker waits for another that has its `node.id` to go, before it gives up. For \
                 the quorum it waits without limit, unlike Kafka.",
        ),
        int("broker.heartbeat.interval.ms").default("100").at_least(1).about(
            "How often a broker tells the controller that it is alive. Kafka's default is 2000. Unless it is set, it \
             is at most a fifth of `broker.session.timeout.ms`.",
        ),
        int("broker.session.timeout.ms").default("1500").at_least(1).about(
            "How long a broker may be silent before its partitions get other leaders. A process that dies is noticed \
             at once, by its closed connection. Kafka's default is 9000. Unless it is set, it is at least 4.5 times \
             `broker.heartbeat.interval.ms`.",
        ),
        boolean("controlled.shutdown.enable")
            .default("true")
            .about("Whether a broker that is told to stop first hands its partitions to other leaders."),
    ],
};

pub(super) const REPLICATION: Family = Family {
    title: "Replication",
    keys: &[
        long("replica.lag.time.max.ms")
            .default("30000")
            .at_least(1)
            .about("A follower that has not caught up for this long leaves the ISR."),
        int("replica.fetch.max.bytes")
            .default("1048576")
            .at_least(0)
            .about("The most bytes of one partition that a follower is sent at a time. A larger batch still passes."),
        int("replica.fetch.response.max.bytes")
            .default("10485760")
            .at_least(0)
            .about("The same limit, for all the partitions of a link together."),
        int("replica.socket.timeout.ms")
            .default("30000")
            .at_least(1)
            .about("A link between a follower and a leader that is stuck for this long is made anew."),
        string("replica.selector.class")
            .one_of(&["org.apache.kafka.common.replica.LeaderSelector", RACK_AWARE_SELECTOR])
            .about(
                "Which replica serves a consumer. With `RackAwareReplicaSelector`, one that is in sync and whose \
                 `broker.rack` is the consumer's `client.rack`. Otherwise the leader.",
            ),
        boolean("unclean.leader.election.enable")
            .default("false")
            .cluster_wide()
            .critical()
            .about("The default of the topic key of the same name."),
    ],
};

pub(super) const REBALANCING: Family = Family {
    title: "Leader rebalancing",
    keys: &[
        boolean("auto.leader.rebalance.enable").default("true").about(
            "Whether the controller gives leadership back to each partition's first replica, once that is in sync.",
        ),
        long("leader.imbalance.check.interval.seconds").default("300").at_least(1).about("How often it does so."),
        int("leader.imbalance.per.broker.percentage").default("0").at_least(0).internal().about(
            "It does so only for a broker that has lost more than this share of its leaderships. Kafka 4 has dropped \
             the key, and acts as with 0.",
        ),
    ],
};

pub(super) const THROTTLES: Family = Family {
    title: "Replication throttles",
    keys: &[
        long("follower.replication.throttled.rate").at_least(0).cluster_wide().internal().about(
            "The bytes a second that a broker fetches, in all, for the replicas in \
             `follower.replication.throttled.replicas` that are outside the ISR.",
        ),
        long("leader.replication.throttled.rate").at_least(0).cluster_wide().internal().about(
            "The bytes a second that a broker sends, in all, from the replicas in \
             `leader.replication.throttled.replicas` to followers outside the ISR.",
        ),
        long("replica.alter.log.dirs.io.max.bytes.per.second")
            .at_least(0)
            .cluster_wide()
            .internal()
            .about("The bytes a second that a broker copies, in all, between its data directories."),
    ],
};

pub(super) const POLLING: Family = Family {
    title: "Polling between nodes",
    keys: &ignored(
        "Ringmill's nodes act when something happens, and do not poll",
        [
            int("controller.quorum.append.linger.ms").default("25").at_least(0),
            int("controller.quorum.fetch.timeout.ms").default("2000").at_least(0),
            int("replica.fetch.backoff.ms").default("1000").at_least(0),
            int("replica.fetch.min.bytes").default("1"),
            int("replica.fetch.wait.max.ms").default("500"),
            long("unclean.leader.election.interval.ms").default("300000").at_least(1).internal(),
        ],
    ),
};

pub(super) const LINKS: Family = Family {
    title: "Connections between nodes",
    keys: &ignored(
        "Ringmill's nodes speak a protocol of their own, which sets its own sizes and retries",
        [
            int("controller.quorum.election.backoff.max.ms").default("1000").at_least(0),
            int("controller.quorum.fetch.max.bytes").default("1048576").at_least(1),
            int("controller.quorum.fetch.snapshot.max.bytes").default("1048576").at_least(1),
            int("controller.quorum.request.timeout.ms").default("2000").at_least(0),
            int("controller.quorum.retry.backoff.ms").default("20").at_least(0),
            int("controller.socket.timeout.ms").default("30000"),
            int("replica.socket.receive.buffer.bytes").default("65536"),
            long("socket.connection.setup.timeout.max.ms").default("30000"),
            long("socket.connection.setup.timeout.ms").default("10000"),
        ],
    ),
};

pub(super) const CHECKPOINTS: Family = Family {
    title: "The high watermark's checkpoint",
    keys: &ignored(
        "the high watermark is saved with the recovery point, every `log.flush.offset.checkpoint.interval.ms`",
        [long("replica.high.watermark.checkpoint.interval.ms").default("5000")],
    ),
};
