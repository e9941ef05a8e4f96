//! DescribeCluster.

use ringmill_cluster::Broker;
use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::describe_cluster_response::DescribeClusterBroker;
use ringmill_wire::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::{Client, operations, text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn handle(
    client: &Client<'_>,
    request: DescribeClusterRequest,
    _: i16,
) -> Result<DescribeClusterResponse, Stopping> {
    let refuse = |error: ErrorCode, message| {
        Ok(DescribeClusterResponse::default().with_error_code(error.code()).with_error_message(Some(text(message))))
    };
    match request.endpoint_type {
        BROKERS => {}
        CONTROLLERS => {
            return refuse(ErrorCode::MismatchedEndpointType, "this is a broker's listener, not a controller's");
        }
        _ => return refuse(ErrorCode::UnsupportedEndpointType, "the endpoint type is unknown"),
    }
    let image = client.server.shard.image();
    let describe = |broker: &Broker| {
        let endpoint = broker.endpoints.get(client.listener)?;
        let described =
            DescribeClusterBroker::default().with_broker_id(broker.id.0.into()).with_host(text(&endpoint.host));
        Some(described.with_port(endpoint.port.into()).with_rack(broker.rack.as_deref().map(text)))
    };
    let operations = operations::if_asked(request.include_cluster_authorized_operations, operations::ON_CLUSTER);
    Ok(DescribeClusterResponse::default()
        .with_cluster_id(text(&image.cluster_id().to_string()))
        .with_controller_id(client.server.shard.config().node_id.0.into())
        .with_brokers(image.brokers().filter_map(describe).collect())
        .with_cluster_authorized_operations(operations))
}
