//! Defaults, precedence and the typed fields.

use std::path::PathBuf;
use std::time::Duration;

use ringmill_config::{
    AppendPath, Assignor, BrokerConfig, CleaningConfig, Cpus, GroupConfig, HttpListener, Loaded, Origin, SendPath,
};
use ringmill_wire::BrokerId;

use crate::{assert_refused, load};

#[test]
fn with_no_file_one_node_serves_loopback_and_has_nothing_to_say() {
    let loaded = BrokerConfig::load(None, &[]).unwrap();
    let listener = &loaded.config.listeners[0];
    assert_eq!((listener.host.as_str(), listener.port), ("127.0.0.1", 9092));
    assert_eq!(loaded.config.log_dirs, [PathBuf::from("./ringmill-data")]);
    assert_eq!(loaded.config.settings.get("offsets.topic.replication.factor").unwrap().text(), Some("1"));
    assert_eq!(loaded.notices, []);
}

#[test]
fn an_empty_file_has_kafkas_defaults_and_says_so() {
    let Loaded { config, notices } = load("");
    assert!(notices[0].message.starts_with("the file sets nothing"));
    assert_eq!(config.node_id, BrokerId(1));
    assert_eq!((config.listeners[0].host.as_str(), &config.listeners[0].advertised_host), ("", &None));
    assert_eq!(config.log_dirs, [PathBuf::from("/tmp/kafka-logs")]);
    assert_eq!((config.socket_request_max_bytes, config.fetch_max_bytes), (104_857_600, 57_671_680));
    assert_eq!(config.connections_max_idle, Some(Duration::from_secs(600)));
    assert_eq!((config.shards, config.cpus, config.memory_bytes), (None, Cpus::Allowed, 256 << 20));
    let address = "127.0.0.1:9644".parse().unwrap();
    assert_eq!(config.http_listener, Some(HttpListener { address, is_default: true, credentials: None }));
}

#[test]
fn an_override_beats_the_file_and_the_built_in_settings() {
    let loaded = BrokerConfig::load(Some(b"num.partitions=2"), &["num.partitions=5".to_owned()]).unwrap();
    assert_eq!((loaded.config.num_partitions, loaded.notices), (5, vec![]));
    assert_eq!(loaded.config.settings.get("num.partitions").unwrap().origin, Origin::Override);
    for text in ["log.dir=/x", "log.dirs=/x"] {
        assert_eq!(BrokerConfig::load(None, &[text.to_owned()]).unwrap().config.log_dirs, [PathBuf::from("/x")]);
    }
}

#[test]
fn log_dirs_beats_log_dir_and_names_each_directory_once() {
    assert_eq!(load("log.dirs=/a,/b,/a/\nlog.dir=/c").config.log_dirs, [PathBuf::from("/a"), PathBuf::from("/b")]);
}

#[test]
fn socket_buffers_are_left_to_the_kernel_unless_set() {
    let config = load("socket.send.buffer.bytes=102400").config;
    assert_eq!((config.socket_send_buffer_bytes, config.socket_receive_buffer_bytes), (Some(102_400), None));
    assert_eq!(load("socket.send.buffer.bytes=-1").config.socket_send_buffer_bytes, None);
}

#[test]
fn a_negative_idle_time_means_never() {
    assert_eq!(load("connections.max.idle.ms=-1").config.connections_max_idle, None);
}

#[test]
fn the_keys_of_groups_and_cleaning_are_read() {
    assert_eq!(GroupConfig::default().offsets_retention, Duration::from_secs(7 * 86_400));
    assert_eq!(CleaningConfig::default().io_max_bytes_per_second, None);
    let config = load(
        "group.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor,uniform\n\
         group.coordinator.rebalance.protocols=classic\ngroup.initial.rebalance.delay.ms=-1\n\
         log.cleaner.io.max.bytes.per.second=0.5",
    )
    .config;
    assert_eq!(config.groups.consumer_assignors, [Assignor::Range, Assignor::Uniform]);
    assert_eq!(
        (config.groups.consumer_enabled, config.groups.classic_initial_rebalance_delay),
        (false, Duration::ZERO)
    );
    assert_eq!(config.cleaning.io_max_bytes_per_second, Some(1));
}

#[test]
fn our_own_keys_are_read() {
    let config = load(
        "ringmill.shards=4\nringmill.cpus=8, 0-2\nringmill.http.listener=[::1]:0\nringmill.append.path=ring\n\
         ringmill.send.path=copy\nringmill.spin.us=50\nringmill.memory.bytes=1048576",
    )
    .config;
    assert_eq!((config.shards, config.cpus), (Some(4), Cpus::List(vec![8, 0, 1, 2])));
    assert_eq!(
        config.http_listener,
        Some(HttpListener { address: "[::1]:0".parse().unwrap(), is_default: false, credentials: None })
    );
    assert_eq!((config.append_path, config.send_path), (AppendPath::Ring, SendPath::Copy));
    assert_eq!((config.spin, config.memory_bytes), (Duration::from_micros(50), 1 << 20));

    let config = load("ringmill.cpus=none\nringmill.http.listener=None").config;
    assert_eq!((config.cpus, config.http_listener), (Cpus::Unpinned, None));
}

#[test]
fn our_own_keys_are_checked() {
    assert_refused(&[
        ("ringmill.shards=0", "at least 1"),
        ("ringmill.cpus=3-1", "like 0-3,8"),
        ("ringmill.cpus=0-1,1", "distinct"),
        ("ringmill.cpus=0-99999999999", "below 1024"),
        ("ringmill.http.listener=9644", "like 127.0.0.1:9644"),
        ("ringmill.send.path=mmap", "auto, sendfile, splice, copy"),
        ("ringmill.memory.bytes=1048575", "at least 1048576"),
    ]);
}
