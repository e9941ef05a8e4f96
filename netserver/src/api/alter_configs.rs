//! AlterConfigs, which replaces all of a resource's configs.

use ringmill_shard::Stopping;
use ringmill_wire::messages::alter_configs_response::AlterConfigsResourceResponse;
use ringmill_wire::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::config_edits::{Change, Manner, Resource, SET, alter};
use super::{Client, error_fields};

pub(super) async fn handle(
    client: &Client<'_>,
    request: AlterConfigsRequest,
    _: i16,
) -> Result<AlterConfigsResponse, Stopping> {
    let resources = request.resources.iter().map(|resource| {
        let changes = resource.configs.iter().map(|config| Change {
            key: &config.name,
            operation: SET,
            value: config.value.as_deref(),
        });
        Resource { kind: resource.resource_type, name: &resource.resource_name, changes: changes.collect() }
    });
    let manner = Manner { replace: true, validate_only: request.validate_only };
    let results = alter(client, resources.collect(), manner).await?;
    let responses = request.resources.into_iter().zip(results).map(|(resource, result)| {
        let (code, message) = error_fields(&result);
        AlterConfigsResourceResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    Ok(AlterConfigsResponse::default().with_responses(responses.collect()))
}
