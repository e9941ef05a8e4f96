//! ListConfigResources.

use ringmill_cluster::acl::Operation;
use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::list_config_resources_response::ConfigResource;
use ringmill_wire::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::config_resource::ResourceType;
use super::{Client, text};

/// A group is listed if it has configs of its own. There are no subscriptions to client metrics.
pub(super) async fn handle(
    client: &Client<'_>,
    request: ListConfigResourcesRequest,
    version: i16,
) -> Result<ListConfigResourcesResponse, Stopping> {
    let (shard, types) = (&client.server.shard, request.resource_types);
    let mut response = ListConfigResourcesResponse::default();
    if let Err(denial) = client.access.check_cluster(Operation::DescribeConfigs) {
        return Ok(response.with_error_code(denial.code()));
    }
    if types.iter().any(|code| ResourceType::from_code(*code).is_err()) {
        return Ok(response.with_error_code(ErrorCode::UnsupportedVersion.code()));
    }
    // Version 0 is about client metrics alone.
    let is_wanted = |kind: &ResourceType| version > 0 && (types.is_empty() || types.contains(&(*kind as i8)));
    let resource =
        |kind, name: &str| ConfigResource::default().with_resource_type(kind as i8).with_resource_name(text(name));
    let image = shard.image();
    for kind in [ResourceType::BrokerLogger, ResourceType::Broker].into_iter().filter(is_wanted) {
        let brokers = image.brokers().filter(|broker| broker.endpoints.contains_key(client.listener));
        response.config_resources.extend(brokers.map(|broker| resource(kind, &broker.id.to_string())));
    }
    let groups = is_wanted(&ResourceType::Group).then(|| image.configured_groups().map(|id| (ResourceType::Group, id)));
    let topics = is_wanted(&ResourceType::Topic).then(|| image.topics().map(|it| (ResourceType::Topic, it.name())));
    for (kind, name) in groups.into_iter().flatten().chain(topics.into_iter().flatten()) {
        response.config_resources.push(resource(kind, name));
        shard.rt().yield_if_needed().await;
    }
    Ok(response)
}
