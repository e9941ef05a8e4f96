//! The broker keys that Kafka does not have.

use crate::key::{Family, boolean, int, internal, long, password, string};

pub(super) const RINGMILL: Family = Family {
    title: "Ringmill's own keys",
    keys: &internal([
        int("ringmill.shards").between(1, 1024).about(
            "How many shards run; by default, one for each CPU in use. It may exceed the CPUs, and may change at any \
             restart.",
        ),
        string("ringmill.cpus").about(
            "The CPUs that shards are pinned to, such as `0-3,8`, or `none` for no pinning. By default, or with `all`, \
             those that the process may run on.",
        ),
        string("ringmill.http.listener").default("127.0.0.1:9644").about(
            "The IP address and port of the HTTP endpoints, or `none`. If the default is taken, the broker warns and \
             goes on without them. An address that is not loopback needs `ringmill.http.credentials`.",
        ),
        password("ringmill.http.credentials")
            .critical()
            .about("The `user:password` that the HTTP endpoints ask for, by basic authentication."),
        string("ringmill.log.format").default("text").one_of(&["text", "json"]).about(
            "How the node writes its own messages to standard error. Unlike Kafka's `log.*` keys, it has nothing to do \
             with partitions.",
        ),
        string("ringmill.log.level")
            .default("info")
            .one_of(&["error", "warn", "info", "debug"])
            .about("The least severe of its own messages that the node writes to standard error."),
        string("ringmill.node.principals").critical().about(
            "The principals of the other nodes, written as `super.users` is. It is needed where they differ from this \
             node's own.",
        ),
        password("ringmill.scram.bootstrap.users").about(
            "SCRAM users that may log in while the cluster has no credential of their name, like \
             `SCRAM-SHA-256=[name=admin,password=secret]`, with semicolons between them.",
        ),
        int("ringmill.ssl.reload.interval.ms")
            .default("10000")
            .at_least(-1)
            .about("How often the files of key stores and trust stores are checked for changes, or -1 for never."),
        int("ringmill.handshake.timeout.ms")
            .default("10000")
            .at_least(1)
            .about("How long a new connection has for its TLS handshake and its login."),
        string("ringmill.append.path").default("auto").one_of(&["auto", "ring", "inline"]).about(
            "How records are written: through io_uring (`ring`), by a plain system call (`inline`), or by whichever \
             suits each write (`auto`).",
        ),
        string("ringmill.send.path")
            .default("auto")
            .one_of(&["auto", "sendfile", "splice", "copy"])
            .about("How records reach a socket. `auto` copies small ranges and uses `sendfile` for the rest."),
        int("ringmill.spin.us")
            .default("0")
            .between(0, 1_000_000)
            .about("How long an idle shard spins before it sleeps, in microseconds. It trades CPU for latency."),
        int("ringmill.move.interval.ms")
            .default("1000")
            .at_least(-1)
            .about("How often a connection may move to the shard that owns most of its bytes, or -1 for never."),
        boolean("ringmill.recorder.enable").default("true").about(
            "Whether requests are counted and timed, and the slowest kept. Turn it off only to measure what that costs.",
        ),
        int("ringmill.hang.timeout.ms").default("5000").at_least(1).about(
            "A broker whose shard or disk is stuck for this long hands its partitions to other leaders, until it moves \
             again.",
        ),
        long("ringmill.disk.reserve.bytes").at_least(0).cluster_wide().about(
            "Produce requests are refused for a data directory whose file system has less than this free. By default \
             1 GiB, or a twentieth of a smaller file system.",
        ),
        long("ringmill.memory.bytes")
            .default("268435456")
            .at_least(1_048_576)
            .about("The memory that requests may hold, in the whole process. Past it, sockets are not read."),
    ]),
};
