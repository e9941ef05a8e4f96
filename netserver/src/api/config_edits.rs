//! What AlterConfigs and IncrementalAlterConfigs share: the checks that Kafka makes before it asks the controller.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{ConfigResource, ControllerRequest, ControllerResponse};
use ringmill_config::{
    BrokerConfig, BrokerScope, ConfigEdit, ConfigOperation, alter_broker_configs, alter_group_configs,
};
use ringmill_shard::{Shard, Stopping};
use ringmill_wire::{ApiError, BrokerId, ErrorCode};

use super::Client;
use super::config_resource::{LOG_LEVEL, ROOT_LOGGER, ResourceType, invalid_request, unknown_type};
use super::waits::administer;

pub(super) const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// A resource to alter, as the client named it.
pub(super) struct Resource<'a> {
    pub(super) kind: i8,
    pub(super) name: &'a str,
    pub(super) changes: Vec<Change<'a>>,
}

pub(super) struct Change<'a> {
    pub(super) key: &'a str,
    pub(super) operation: i8,
    pub(super) value: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub(super) replace: bool,
    pub(super) validate_only: bool,
}

/// What became of each resource. By then every shard goes by the new values.
pub(super) async fn alter(
    client: &Client<'_>,
    resources: Vec<Resource<'_>>,
    Manner { replace, validate_only }: Manner,
) -> Result<Vec<Result<(), ApiError>>, Stopping> {
    let (server, mut mentions) = (client.server, BTreeMap::new());
    resources.iter().for_each(|resource| *mentions.entry((resource.kind, resource.name)).or_insert(0) += 1);

    let (mut results, mut places, mut edits) = (Vec::new(), Vec::new(), Vec::new());
    let mut touches_stores = false;
    for resource in &resources {
        let checked = match mentions[&(resource.kind, resource.name)] {
            1 => check(client, resource, replace),
            _ => Err(invalid_request("Each resource must appear at most once.")),
        };
        let checked = match checked {
            Ok(Some((resource @ ConfigResource::Broker(Some(_)), edit))) if edit.may_touch_stores() => {
                touches_stores = true;
                check_stores(&server.shard, &edit).await.map(|()| Some((resource, edit)))
            }
            other => other,
        };
        results.push(checked.map(|edit| {
            places.extend(edit.as_ref().map(|_| results.len()));
            edits.extend(edit);
        }));
        server.rt().yield_if_needed().await;
    }
    if !edits.is_empty() {
        let answer = administer(server, ControllerRequest::AlterConfigs { edits, validate_only }, 0).await?;
        let ControllerResponse::AlterConfigs(decided) = answer else {
            unreachable!("an answer is of its request's kind")
        };
        places.into_iter().zip(decided).for_each(|(place, result)| results[place] = result);
    }
    // As in Kafka, setting a store to the path that it has is the way to have the file read again.
    if touches_stores && !validate_only {
        server.shard.keyring().reload(server.rt(), BrokerConfig::clone(&server.shard.config())).await;
    }
    Ok(results)
}

/// Only this broker can read the key stores and trust stores that an edit of its configs names.
async fn check_stores(shard: &Shard, edit: &ConfigEdit) -> Result<(), ApiError> {
    let image = shard.latest_image();
    let own = alter_broker_configs(image.broker_configs(Some(shard.node_id())), edit, BrokerScope::Broker)?;
    let proposed = shard.static_config().with_dynamic(image.broker_configs(None), &own);
    let fault = shard.keyring().check(shard.rt(), proposed).await;
    fault.map_or(Ok(()), |cause| Err(invalid_request(format!("The stores cannot be used: {cause}"))))
}

/// The edit for the controller, unless it asks for what is so already.
fn check(
    client: &Client<'_>,
    resource: &Resource,
    replace: bool,
) -> Result<Option<(ConfigResource, ConfigEdit)>, ApiError> {
    let (shard, node) = (&client.server.shard, client.server.shard.node_id());
    let (edit, name) = (ConfigEdit { replace, operations: operations(&resource.changes)? }, resource.name);
    let check_node = || match name.parse() {
        Ok(id) if BrokerId(id) == node => Ok(node),
        Ok(_) => Err(invalid_request(format!("Unexpected broker id, expected {node}, but received {name}"))),
        Err(_) => Err(invalid_request(format!("Node id must be an integer, but it is: {name}"))),
    };
    let only_deletes = edit.operations.values().all(|operation| *operation == ConfigOperation::Delete);
    let kind = ResourceType::from_code(resource.kind)?;
    if replace && kind == ResourceType::BrokerLogger {
        return Err(unknown_type(resource.kind));
    }
    kind.check_right(&client.access, Operation::AlterConfigs, name)?;
    match kind {
        ResourceType::Topic => Ok(Some((ConfigResource::Topic(name.to_owned()), edit))),
        ResourceType::Broker if name.is_empty() => Ok(Some((ConfigResource::Broker(None), edit))),
        ResourceType::Broker => Ok(Some((ConfigResource::Broker(Some(check_node()?)), edit))),
        ResourceType::BrokerLogger => check_node().and_then(|_| check_loggers(&edit)).map(|()| None),
        ResourceType::ClientMetrics if name.is_empty() => Err(invalid_request("Subscription name can't be empty")),
        ResourceType::ClientMetrics if only_deletes => Ok(None),
        ResourceType::ClientMetrics => Err(ApiError::new(
            ErrorCode::InvalidConfig,
            "Ringmill has no client telemetry, so it keeps no subscriptions.",
        )),
        ResourceType::Group if name.is_empty() => Err(invalid_request("Default group resources are not allowed.")),
        ResourceType::Group => {
            // The limits are the brokers', which a dedicated controller need not know.
            shard.config().groups.check(&alter_group_configs(shard.image().group_configs(name), &edit)?)?;
            Ok(Some((ConfigResource::Group(name.to_owned()), edit)))
        }
    }
}

fn operations(changes: &[Change]) -> Result<BTreeMap<String, ConfigOperation>, ApiError> {
    if changes.iter().map(|change| change.key).collect::<BTreeSet<_>>().len() < changes.len() {
        return Err(invalid_request("Error due to duplicate config keys"));
    }
    let nulls = changes.iter().filter(|change| change.value.is_none() && change.operation != DELETE);
    let nulls: Vec<_> = nulls.map(|change| change.key).collect();
    if !nulls.is_empty() {
        return Err(invalid_request(format!("Null value not supported for : {}", nulls.join(", "))));
    }
    let operation = |change: &Change| {
        let value = change.value.unwrap_or_default().to_owned();
        let operation = match change.operation {
            SET => ConfigOperation::Set(value),
            DELETE => ConfigOperation::Delete,
            APPEND => ConfigOperation::Append(value),
            SUBTRACT => ConfigOperation::Subtract(value),
            other => return Err(invalid_request(format!("Unknown operations type {other}"))),
        };
        Ok((change.key.to_owned(), operation))
    };
    changes.iter().map(operation).collect()
}

fn check_loggers(edit: &ConfigEdit) -> Result<(), ApiError> {
    edit.operations.iter().try_for_each(|(logger, operation)| {
        let message = match operation {
            _ if logger != ROOT_LOGGER => format!("Logger {logger} does not exist!"),
            ConfigOperation::Set(level) if level == LOG_LEVEL => return Ok(()),
            _ => format!("Ringmill logs at {LOG_LEVEL}, and that cannot be changed."),
        };
        Err(ApiError::new(ErrorCode::InvalidConfig, message))
    })
}
