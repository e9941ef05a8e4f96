use super::*;

#[test]
fn each_resource_is_altered_whole_or_not_at_all_and_a_dry_run_alters_none() {
    let mut cluster = Cluster::of(1);
    cluster.create_all(vec![topic("a", 1), topic("b", 1)], false);
    let edits = vec![
        set(named("a"), &[("retention.ms", "5")]),
        set(named("b"), &[("retention.ms", "5"), ("segment.bytes", "5")]),
        set(named("c"), &[("retention.ms", "5")]),
        set(ConfigResource::Broker(None), &[("log.retention.ms", "6")]),
        set(ConfigResource::Broker(Some(BrokerId(1))), &[("log.retention.ms", "7")]),
        set(ConfigResource::Broker(Some(BrokerId(2))), &[("log.retention.ms", "8")]),
    ];
    use ErrorCode::{BrokerIdNotRegistered, InvalidConfig, None as Done, UnknownTopicOrPartition};
    let expected = [Done, InvalidConfig, UnknownTopicOrPartition, Done, Done, BrokerIdNotRegistered];

    let before = cluster.committed.clone();
    assert_eq!(cluster.alter(edits.clone(), true), expected);
    assert_eq!(cluster.committed, before);

    assert_eq!(cluster.alter(edits, false), expected);
    assert_eq!((cluster.topic("a").configs().len(), cluster.topic("b").configs().len()), (1, 0));
    assert_eq!(cluster.committed.broker_configs(None)["log.retention.ms"], "6");
    assert_eq!(cluster.committed.broker_configs(Some(BrokerId(1)))["log.retention.ms"], "7");
}

#[test]
fn an_edit_that_changes_nothing_writes_nothing() {
    let mut cluster = Cluster::of(1);
    cluster.create(topic("a", 1)).unwrap();
    let edits = vec![set(named("a"), &[("flush.ms", "5")]), set(ConfigResource::Broker(None), &[("log.roll.ms", "5")])];
    let request = ControllerRequest::AlterConfigs { edits, validate_only: false };
    let mut written = || cluster.controller.handle(request.clone(), || 0).records.len();
    assert_eq!((written(), written()), (2, 0));
}

#[test]
fn one_request_cannot_make_an_oversized_entry() {
    let mut cluster = Cluster::of(1);
    let names: Vec<_> = (0..300).map(|number| format!("t{number}")).collect();
    cluster.create_all(names.iter().map(|name| topic(name, 1)).collect(), false);
    let long = "x".repeat(32_000);
    let edits = names.iter().map(|name| set(named(name), &[("message.format.version", &long)]));
    let codes = cluster.alter(edits.collect(), false);
    assert_eq!((codes[0], codes[299]), (ErrorCode::None, ErrorCode::PolicyViolation));
    assert!(cluster.topic("t299").configs().is_empty());
}
