//! Whole files, as they are written and saved.

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringmill_config::{BrokerConfig, NoticeKind, Review, TopicConfig, broker_keys, describe_topic};
use ringmill_wire::BrokerId;

use crate::{SAMPLE, assert_refused, load, notices, refusal};

/// The typed fields alone, since the lines that they came from may differ.
fn fields(bytes: &[u8]) -> (BrokerConfig, TopicConfig) {
    let config = BrokerConfig::load(Some(bytes), &[]).expect("the file loads").config;
    let topic = TopicConfig::resolve(&config, &Default::default());
    (BrokerConfig { settings: Default::default(), ..config }, topic)
}

#[test]
fn the_sample_loads_without_a_notice_and_so_does_each_line_that_it_comments_out() {
    assert_eq!(notices(SAMPLE), [""; 0]);
    let optional = SAMPLE.lines().filter_map(|line| line.strip_prefix('#')).filter(|line| !line.starts_with(' '));
    let overrides: Vec<_> = optional.map(str::to_owned).collect();
    let loaded = BrokerConfig::load(Some(SAMPLE.as_bytes()), &overrides).unwrap();
    assert_eq!((loaded.config.shards, loaded.notices), (Some(4), vec![]));
}

#[test]
fn a_file_for_one_kraft_node_starts() {
    let common = "process.roles=broker,controller\nnode.id=1\ncontroller.listener.names=CONTROLLER\n\
        listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ninter.broker.listener.name=PLAINTEXT\n\
        advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093\n\
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n\
        num.io.threads=8\nshare.coordinator.state.topic.min.isr=1\ntransaction.state.log.min.isr=1\n\
        group.initial.rebalance.delay.ms=0\nlog.retention.hours=168\n";
    for quorum in ["controller.quorum.bootstrap.servers=localhost:9093", "controller.quorum.voters=1@127.0.0.1:9093"] {
        let loaded = load(&format!("{common}{quorum}"));
        assert_eq!((loaded.config.listeners.len(), loaded.config.controller_listeners.len()), (1, 1));
        assert_eq!(loaded.notices.iter().map(|notice| notice.kind).collect::<Vec<_>>(), [NoticeKind::Ignored; 2]);
    }
}

#[test]
fn a_file_from_the_days_of_zookeeper_starts_with_notices() {
    let file = "broker.id=0\nzookeeper.connect=zk:2181\ninter.broker.protocol.version=2.8";
    assert_eq!(load(file).config.node_id, BrokerId(0));
    assert_eq!(
        notices(file),
        [
            "line 2: zookeeper.connect has no effect: Ringmill needs no ZooKeeper, and without \
             `controller.quorum.voters` each node is a cluster of its own",
            "line 3: inter.broker.protocol.version has no effect: Kafka 4.4 no longer has it",
        ]
    );
}

#[test]
fn a_file_that_spells_out_every_default_starts() {
    let lines = broker_keys().filter_map(|key| Some(format!("{}={}\n", key.name, key.default?)));
    assert_eq!(fields(lines.collect::<String>().as_bytes()).1, fields(b"").1);
}

#[test]
fn encodings_line_endings_blanks_and_letter_case_change_nothing() {
    let file = "node.id=7\nlog.dirs=/données/a,/b\nlog.message.timestamp.type=LogAppendTime\n\
                listeners=PLAINTEXT://h:1\ndelete.topic.enable=false\nringmill.send.path=splice\n";
    let expected = fields(file.as_bytes());
    assert_eq!(expected.0.log_dirs, [PathBuf::from("/données/a"), PathBuf::from("/b")]);

    let marked = format!("\u{feff}{file}");
    let variants = [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        file.chars().map(|c| u8::try_from(c).unwrap()).collect(),
        file.replace('é', "\\u00e9").replace(':', "\\:").into_bytes(),
        file.replace('\n', "\r\n").into_bytes(),
        file.replace('\n', "\r").into_bytes(),
        file.replace('\n', " \t\n\n  ").into_bytes(),
        file.replace('=', "\u{a0}=\u{a0}").replace('\n', "\u{200b}\n\u{a0}").replace(',', ",\u{a0}").into_bytes(),
        file.replace('=', ": ").replace(',', ", \\\n    ").into_bytes(),
        file.replace("log.", "Log.").replace("false", "FALSE").replace("splice", "Splice").into_bytes(),
        file.replace("LogAppendTime", "logappendtime").replace("PLAINTEXT", "plaintext").into_bytes(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(fields(variant), expected, "variant {index}");
    }
}

#[test]
fn what_is_no_properties_file_is_refused() {
    assert_refused(&[
        ("n\0o\0d\0e\0", "save the file as UTF-8"),
        (&"#".repeat((1 << 20) + 1), "larger than 1 MiB"),
        (&"a\n".repeat(5_001), "more than 5000 settings"),
    ]);
}

#[test]
fn an_error_names_the_line_the_key_the_value_and_the_cure() {
    assert_eq!(
        refusal("# sizes\nlog.segment.bytes=1GB"),
        "line 2: log.segment.bytes=1GB: not a number of type INT; write a whole number of bytes up to 2147483647, in \
         digits alone: no unit, separator or comment"
    );
}

#[test]
fn a_habit_whose_meaning_is_plain_is_read_as_meant_with_a_notice() {
    for (written, meant) in [
        ("num.partitions=3 # three", "num.partitions=3"),
        ("num.partitions=3#three", "num.partitions=3"),
        ("num.partitions=3 ; it's three", "num.partitions=3"),
        ("num.partitions=3;", "num.partitions=3"),
        ("num.partitions=“3”", "num.partitions=3"),
        ("delete.topic.enable='false' ! for now", "delete.topic.enable=false"),
        ("compression.type=\"LZ4\"", "compression.type=lz4"),
        ("broker.rack=a // east", "broker.rack=a"),
        ("log.dirs=/data # log.dirs=/old", "log.dirs=/data"),
        ("log.dirs=\"/data\" #fast", "log.dirs=/data"),
        ("log.dirs=[/a, /b]", "log.dirs=/a,/b"),
        ("log.dirs=[\"/a\", \"/b\"]", "log.dirs=/a,/b"),
        ("listeners=PLAINTEXT://[::1]:1\t# local", "listeners=PLAINTEXT://[::1]:1"),
        ("num.partitions=", ""),
        ("log.retention.hours= # to do", ""),
    ] {
        assert_eq!(fields(written.as_bytes()), fields(meant.as_bytes()), "{written}");
        assert_eq!(load(written).notices[0].kind, NoticeKind::Caution, "{written}");
    }
    assert_eq!(load("broker.rack=a#1").config.rack.as_deref(), Some("a#1"));
    assert_eq!(load("num.io.threads=8 # cores").notices.len(), 2);
}

#[test]
fn the_sample_means_the_same_with_every_value_quoted_or_commented() {
    for (before, after) in [("\"", "\""), (" '", "'"), ("", " # why"), ("", "\t; why"), ("\"", "\"; # why")] {
        let dress = |line: &str| match line.split_once('=') {
            Some((key, value)) => format!("{key}={before}{value}{after}\r\n"),
            None => format!("{line}\r\n"),
        };
        assert_eq!(fields(SAMPLE.lines().map(dress).collect::<String>().as_bytes()), fields(SAMPLE.as_bytes()));
    }
}

#[test]
fn a_habit_whose_meaning_is_in_doubt_is_refused() {
    assert_refused(&[
        ("log.dirs=/mnt/disk #2", "a line of its own"),
        ("log.dirs=\"/data", "remove the quotes"),
        ("log.dirs=/a ; /b", "semicolon"),
        ("log.dirs=/a;/b", "semicolon"),
        ("log.dirs=/a /b", "with a comma"),
        ("log.dirs=/a,", "stray comma"),
        ("log.dirs==/a", "a single `=`"),
        ("log.dirs=~/data", "the full path"),
        ("log.dirs=", "no directory"),
        ("min.insync.replicas=", "the value is empty"),
        ("log.dirs= # to do", "no directory"),
        ("log.dirs=C:\\kafka\\temp", "forward slashes"),
        ("log.dirs=/data\\\nnode.id=2", "runs on into node.id"),
        ("export log.dirs=/data", "other text stands before log.dirs"),
        ("log.dirs=${env:DATA}", "does not expand"),
        ("authorizer.class.name=${env:AUTHORIZER}", "does not expand"),
        ("message.max.bytes=1,000,000", "digits alone"),
        ("log.retention.hours=7d", "whole number of hours"),
        ("log.cleaner.min.cleanable.ratio=0,5", "decimal point"),
        ("auto.create.topics.enable=no", "true or false"),
        ("num.io.threads=0", "at least 1"),
    ]);
}

#[test]
fn a_placeholder_passes_where_the_key_has_no_effect() {
    let loaded = load("config.providers=file\nssl.key.password=${file:/s:k}\nnum.io.threads=${env:THREADS}");
    assert_eq!(loaded.notices.iter().map(|notice| notice.kind).collect::<Vec<_>>(), [NoticeKind::Ignored; 3]);
}

#[test]
fn the_last_duplicate_wins_with_a_notice() {
    let file = "num.partitions=x\n\nnum.partitions=4";
    assert_eq!(load(file).config.num_partitions, 4);
    assert_eq!(notices(file), ["line 1: num.partitions is set again on line 3, which wins"]);
}

#[test]
fn a_misspelt_key_gets_a_suggestion() {
    for (written, meant) in [
        ("num.partition", "num.partitions"),
        ("KAFKA_NUM_PARTITIONS", "num.partitions"),
        ("ringmill.shard", "ringmill.shards"),
        ("retention.ms", "log.retention.ms"),
    ] {
        let expected = format!("line 1: {written} is not a broker key, and is ignored; did you mean {meant}?");
        assert_eq!(notices(&format!("{written}=3")), [expected]);
    }
    assert_eq!(notices("acme.colour=red"), ["line 1: acme.colour is not a broker key, and is ignored"]);
    assert_eq!(load(";log.dirs=/old").notices[0].kind, NoticeKind::Unknown);
}

#[test]
fn no_message_shows_a_secret() {
    for file in [
        "ssl.key.password=hunter2\nssl.key.password=hunter2",
        "ssl.key.pasword=hunter2",
        "ssl.key.passwordhunter2",
        "ssl.key.password=\\uhunter2",
        "ssl.keystore.key=-----BEGIN\nhunter2==\nhunter2.hunter2 x",
        "listener.name.a.plain.sasl.jaas.config=Module required\n  hunter2.user=\"hunter2\";",
        "zookeeper.ssl.keystore.password=hunter2",
        "num.partitions=3 ssl.key.password=hunter2",
        "listeners=PLAINTEXT://:1,\\\nacme.token=hunter2",
    ] {
        let outcome =
            format!("{:?}", (BrokerConfig::load(Some(file.as_bytes()), &[]), Review::of(file.as_bytes(), &[])));
        assert!(!outcome.contains("hunter2"), "{outcome}");
    }
    let error = BrokerConfig::load(None, &["ssl.key.password:hunter2".to_owned()]).unwrap_err();
    assert_eq!(error.to_string(), "--override ssl.key.password is not of the form key=value");
}

fn any_line() -> impl Strategy<Value = String> {
    let pieces = [
        "",
        "0",
        "1",
        "-1",
        "-9223372036854775808",
        "9223372036854775807",
        "2147483647",
        "0.5",
        "true",
        ",",
        ":",
        "\\",
        "\\u",
        "${a}",
        "é",
        "[",
        "@",
        "=",
        " ",
        "PLAINTEXT://",
        "::1",
        "broker",
        "compact",
        "-",
        " #",
        "\"",
        ";",
    ];
    // Half the draws are applied keys, which have the most code behind them.
    let all: Vec<_> = broker_keys().map(|key| key.name).collect();
    let applied: Vec<_> = broker_keys().filter(|key| !key.description.is_empty()).map(|key| key.name).collect();
    let name = prop_oneof![prop::sample::select(all), prop::sample::select(applied)];
    let value = prop::collection::vec(prop::sample::select(pieces.to_vec()), 1..3);
    (name, value).prop_map(|(name, value)| format!("{name}={}\n", value.concat()))
}

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_setting_gives_a_usable_config_or_an_error_with_a_cure(lines in prop::collection::vec(any_line(), 1..3)) {
        let loaded = BrokerConfig::load(Some(lines.concat().as_bytes()), &[]);
        prop_assert_eq!(Review::of(lines.concat().as_bytes(), &[]).starts(), loaded.is_ok());
        match loaded {
            Ok(loaded) => {
                prop_assert!(TopicConfig::resolve(&loaded.config, &Default::default()).segment_ms > 0);
                prop_assert_eq!(describe_topic(&loaded.config, &Default::default()).len(), 37);
            }
            Err(error) => prop_assert!(!error.help().is_empty()),
        }
    }
}
