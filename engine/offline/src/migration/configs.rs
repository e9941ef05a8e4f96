//! Holds Kafka's stored configs to the checks that a client's would meet.
//!
//! A key that Ringmill does not know means nothing to it, and is left out. One that it knows and cannot honour is
//! refused, as the default that took its place might delete records or drop a listener's protection.

use std::collections::BTreeMap;

use ringmill_cluster::{DynamicConfigs, Record};
use ringmill_config::{
    BrokerScope, ConfigEdit, ConfigOperation, alter_broker_configs, alter_group_configs, broker_key, topic_key,
    validate_topic_config,
};
use ringmill_wire::BrokerId;

use super::error::Findings;
use super::kraft::{ConfigOwner, KafkaMetadata};

type Configs = BTreeMap<String, String>;

const CHANGE_IT: &str = "start Kafka, change or delete that config with kafka-configs.sh, and stop it";
const MOVE_IT: &str = "put that config into server.properties if the broker needs it; then start Kafka, delete the \
    dynamic one with kafka-configs.sh, and stop it";
const SPARED_ADDRESSES: &str = "max.connections.per.ip.overrides";

/// They follow the records of the topics.
pub(super) fn records(metadata: &KafkaMetadata, node: BrokerId, findings: &mut Findings) -> Vec<Record> {
    let topic_ids: BTreeMap<_, _> = metadata.topics.iter().map(|(id, topic)| (&topic.name, *id)).collect();
    let mut records = Vec::new();
    for (owner, configs) in metadata.configs.iter().filter(|(_, configs)| !configs.is_empty()) {
        match owner {
            ConfigOwner::Topic(name) => {
                records
                    .extend(topic_ids.get(name).map(|id| Record::TopicConfigs(*id, of_topic(name, configs, findings))));
            }
            ConfigOwner::Broker(id) if id.is_empty() => {
                records.push(Record::BrokerConfigs(None, of_broker(BrokerScope::Cluster, configs, findings)));
            }
            ConfigOwner::Broker(id) if id.parse() == Ok(node.0) => {
                records.push(Record::BrokerConfigs(Some(node), of_broker(BrokerScope::Broker, configs, findings)));
            }
            ConfigOwner::Broker(id) => findings.note(format_args!("the configs of broker {id} are left out")),
            ConfigOwner::Group(id) => records.push(Record::GroupConfigs(id.clone(), of_group(id, configs, findings))),
            ConfigOwner::Other(name) => {
                findings.note(format_args!("the configs of {name:?} are left out: it is no topic, broker or group"));
            }
        }
    }
    records
}

fn of_topic(topic: &str, configs: &Configs, findings: &mut Findings) -> Configs {
    let mut kept = Configs::new();
    for (key, value) in configs {
        let alone = Configs::from([(key.clone(), value.clone())]);
        match validate_topic_config(&alone) {
            Ok(()) => kept.extend(alone),
            Err(_) if topic_key(key).is_none() => {
                findings.note(format_args!("topic {topic} has the unknown config {key}, which is left out"));
            }
            Err(_) if key == "remote.storage.enable" => findings.refuse(
                format_args!("topic {topic} has tiered storage, so some of its records are not on this disk"),
                "move a tiered topic by the MirrorMaker recipe in docs/migration.md",
            ),
            Err(error) => findings.refuse(format_args!("topic {topic} cannot keep its {key}: {error}"), CHANGE_IT),
        }
    }
    kept
}

fn of_broker(scope: BrokerScope, configs: &Configs, findings: &mut Findings) -> DynamicConfigs {
    let mut kept = Configs::new();
    for (key, value) in configs {
        // A limit of no connections is valid only with the addresses that are spared it.
        let spared = configs.get_key_value(SPARED_ADDRESSES).filter(|_| key == "max.connections.per.ip");
        let beside = spared.map(|(key, value)| (key.clone(), value.clone())).into_iter().collect();
        // No client may set it on one broker, but one that Kafka stored earlier is honoured.
        let scope = if key == "min.insync.replicas" { BrokerScope::Cluster } else { scope };
        match alter_broker_configs(&beside, &setting(key, value), scope) {
            Ok(alone) => kept.extend(alone),
            Err(_) if broker_key(key).is_none() && !key.starts_with("listener.name.") => {
                findings.note(format_args!("the broker has the unknown config {key}, which is left out"));
            }
            Err(error) => {
                let why = error.message_or_default();
                findings.refuse(format_args!("the broker cannot keep its dynamic config {key}: {why}"), MOVE_IT);
            }
        }
    }
    DynamicConfigs(kept)
}

/// No config of a group guards anything that lasts.
fn of_group(group: &str, configs: &Configs, findings: &mut Findings) -> Configs {
    let mut kept = Configs::new();
    for (key, value) in configs {
        match alter_group_configs(&Configs::new(), &setting(key, value)) {
            Ok(alone) => kept.extend(alone),
            Err(error) => {
                findings.note(format_args!("{key} of group {group:?} is left out: {}", error.message_or_default()));
            }
        }
    }
    kept
}

fn setting(key: &str, value: &str) -> ConfigEdit {
    ConfigEdit { replace: false, operations: [(key.to_owned(), ConfigOperation::Set(value.to_owned()))].into() }
}
