//! DescribeConfigs.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ringmill_cluster::acl::Operation;
use ringmill_config::{
    ConfigEntry, describe_broker, describe_client_metrics, describe_cluster_defaults, describe_group, describe_topic,
};
use ringmill_shard::Stopping;
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use ringmill_wire::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Listed, DescribeConfigsResult, DescribeConfigsSynonym,
};
use ringmill_wire::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use ringmill_wire::topic::validate_name;
use ringmill_wire::{ApiError, ErrorCode, StrBytes, TopicRef};

use super::config_resource::{LOG_LEVEL, ROOT_LOGGER, ResourceType, invalid_request};
use super::{Client, error_fields};

/// A short request can ask for a long answer. This much memory lists every key of some 10,000 topics.
const MAX_ANSWER_BYTES: usize = 128 << 20;
const LOGGER_SOURCE: i8 = 6;

pub(super) async fn handle(
    client: &Client<'_>,
    request: DescribeConfigsRequest,
    _: i16,
) -> Result<DescribeConfigsResponse, Stopping> {
    let shard = &client.server.shard;
    let (mut response, mut bytes) = (DescribeConfigsResponse::default(), 0);
    for resource in &request.resources {
        let listing = match bytes {
            ..MAX_ANSWER_BYTES => describe(client, resource, &request).await,
            _ => Err(ApiError::new(ErrorCode::PolicyViolation, "The answer is full. Ask for fewer resources or keys.")),
        };
        // Kafka sends an empty message, and not a null, wherever it has nothing to add to the code.
        let has_message = listing.as_ref().is_err_and(|error| error.message.is_some());
        let (code, message) = error_fields(&listing);
        let configs = listing.unwrap_or_default();
        bytes += configs.iter().map(memory).sum::<usize>();
        response.results.push(
            DescribeConfigsResult::default()
                .with_error_code(code)
                .with_error_message(Some(message.filter(|_| has_message).unwrap_or_default()))
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name.clone())
                .with_configs(configs),
        );
        shard.rt().yield_if_needed().await;
    }
    Ok(response)
}

async fn describe(
    client: &Client<'_>,
    resource: &DescribeConfigsResource,
    request: &DescribeConfigsRequest,
) -> Result<Vec<Listed>, ApiError> {
    let (kind, name) = (ResourceType::from_code(resource.resource_type)?, resource.resource_name.as_str());
    kind.check_right(&client.access, Operation::DescribeConfigs, name)?;
    if kind == ResourceType::Topic {
        client.settle(&TopicRef::Name(resource.resource_name.clone())).await;
    }
    let (shard, config) = (&client.server.shard, client.server.shard.config());
    let keys: BTreeSet<_> = resource.configuration_keys.iter().flatten().map(StrBytes::as_str).collect();
    let is_wanted = |key: &str| keys.is_empty() || keys.contains(key);
    let check_node = |expected: &str| match name.parse::<i32>() {
        Ok(id) if id == config.node_id.0 => Ok(()),
        Ok(_) => Err(invalid_request(format!(
            "Unexpected broker id, expected {}{expected} but received {name}",
            config.node_id
        ))),
        Err(_) => Err(invalid_request(format!("Broker id must be an integer, but it is: {name}"))),
    };
    let entries = match (kind, name) {
        (ResourceType::Topic, _) => {
            validate_name(name)
                .map_err(|reason| ApiError::new(ErrorCode::InvalidTopicException, reason.message(name)))?;
            describe_topic(&config, shard.image().topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)?.configs())
        }
        (ResourceType::Broker, "") => describe_cluster_defaults(&config),
        (ResourceType::Broker, _) => check_node(" or empty string,").map(|()| describe_broker(&config))?,
        (ResourceType::BrokerLogger, "") => return Err(invalid_request("Broker id must not be empty")),
        (ResourceType::BrokerLogger, _) => {
            check_node("")?;
            let root = Listed::default().with_name(ROOT_LOGGER.into()).with_value(Some(LOG_LEVEL.into()));
            return Ok(Vec::from_iter(is_wanted(ROOT_LOGGER).then(|| root.with_config_source(LOGGER_SOURCE))));
        }
        (ResourceType::ClientMetrics, "") => {
            return Err(invalid_request("Client metrics subscription name must not be empty"));
        }
        (ResourceType::ClientMetrics, _) => describe_client_metrics(),
        (ResourceType::Group, "") => return Err(invalid_request("Group name must not be empty")),
        (ResourceType::Group, _) => describe_group(&config, shard.image().group_configs(name)),
    };
    Ok(entries.into_iter().filter(|entry| is_wanted(&entry.name)).map(|entry| listed(entry, request)).collect())
}

fn listed(entry: ConfigEntry, request: &DescribeConfigsRequest) -> Listed {
    let synonyms = entry.synonyms.into_iter().filter(|_| request.include_synonyms).map(|synonym| {
        DescribeConfigsSynonym::default()
            .with_name(name(synonym.name))
            .with_value(synonym.value.map(StrBytes::from_string))
            .with_source(synonym.source.code())
    });
    Listed::default()
        .with_name(name(entry.name))
        .with_value(entry.value.map(StrBytes::from_string))
        .with_read_only(entry.read_only)
        .with_config_source(entry.source.code())
        .with_is_sensitive(entry.key.is_sensitive())
        .with_synonyms(synonyms.collect())
        .with_config_type(entry.key.config_type.code())
        .with_documentation(request.include_documentation.then(|| StrBytes::from_string(entry.key.documentation())))
}

fn name(name: Cow<'static, str>) -> StrBytes {
    match name {
        Cow::Borrowed(name) => StrBytes::from_static_str(name),
        Cow::Owned(name) => StrBytes::from_string(name),
    }
}

fn memory(listed: &Listed) -> usize {
    let length = |text: &Option<StrBytes>| text.as_ref().map_or(0, |text| text.len());
    let synonyms = listed.synonyms.iter().map(|synonym| size_of_val(synonym) + length(&synonym.value));
    size_of_val(listed)
        + listed.name.len()
        + length(&listed.value)
        + length(&listed.documentation)
        + synonyms.sum::<usize>()
}
