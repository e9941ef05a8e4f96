//! DescribeCluster: the brokers on a broker's listener, and the voters on a controller's.

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{Broker, Image, Voter};
use ringmill_shard::Stopping;
use ringmill_wire::messages::describe_cluster_response::DescribeClusterBroker;
use ringmill_wire::messages::{DescribeClusterRequest, DescribeClusterResponse};
use ringmill_wire::{BrokerId, ErrorCode, NodeEndpoint};

use super::quorum::QuorumAccess;
use super::view::{self, View};
use super::{Client, error_fields, operations, text};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;
const FIRST_VERSION_WITH_ENDPOINT_TYPE: i16 = 1;

pub(super) async fn handle(
    client: &Client<'_>,
    request: DescribeClusterRequest,
    version: i16,
) -> Result<DescribeClusterResponse, Stopping> {
    let view = View::of(client);
    let describe = |broker: &Broker| {
        let is_fenced = !view::is_live(broker);
        let endpoint = view::endpoint(broker, client.listener)?;
        (request.include_fenced_brokers || !is_fenced).then(|| node(endpoint).with_is_fenced(is_fenced))
    };
    let (brokers, controller) = (view.latest.brokers().filter_map(describe), view.controller(&client.server.shard));
    Ok(respond(&request, version, BROKERS, &view.latest, brokers.collect(), controller, client))
}

/// As in Kafka, this takes the right to alter the cluster, though anyone may learn of the brokers.
pub(crate) fn describe_controllers(
    request: &DescribeClusterRequest,
    version: i16,
    image: &Image,
    active: Option<BrokerId>,
    connection: &impl QuorumAccess,
) -> DescribeClusterResponse {
    if let denied @ Err(_) = connection.check_cluster(Operation::Alter) {
        let (code, message) = error_fields(&denied);
        return DescribeClusterResponse::default().with_error_code(code).with_error_message(message);
    }
    let describe = |voter: &Voter| {
        let endpoint = voter.endpoint.as_ref()?;
        Some(node(NodeEndpoint { id: voter.node, host: text(&endpoint.host), port: endpoint.port, rack: None }))
    };
    let nodes: Vec<_> = image.voters().iter().filter_map(describe).collect();
    let listed = active.filter(|active| nodes.iter().any(|node| node.broker_id.0 == active.0));
    respond(request, version, CONTROLLERS, image, nodes, listed.unwrap_or(BrokerId::NONE), connection)
}

fn node(NodeEndpoint { id, host, port, rack }: NodeEndpoint) -> DescribeClusterBroker {
    DescribeClusterBroker::default().with_broker_id(id.0.into()).with_host(host).with_port(port.into()).with_rack(rack)
}

fn respond(
    request: &DescribeClusterRequest,
    version: i16,
    endpoint_type: i8,
    image: &Image,
    nodes: Vec<DescribeClusterBroker>,
    controller: BrokerId,
    connection: &impl QuorumAccess,
) -> DescribeClusterResponse {
    let refuse = |error: ErrorCode, message| {
        let error = if version >= FIRST_VERSION_WITH_ENDPOINT_TYPE { error } else { ErrorCode::InvalidRequest };
        DescribeClusterResponse::default().with_error_code(error.code()).with_error_message(Some(text(message)))
    };
    let operations = operations::on_cluster_if_asked(request.include_cluster_authorized_operations, connection);
    match request.endpoint_type {
        wanted if wanted == endpoint_type => DescribeClusterResponse::default()
            .with_endpoint_type(endpoint_type)
            .with_cluster_id(text(&image.cluster_name()))
            .with_controller_id(controller.0.into())
            .with_brokers(nodes)
            .with_cluster_authorized_operations(operations),
        BROKERS => refuse(ErrorCode::MismatchedEndpointType, "this is a controller's listener, not a broker's"),
        CONTROLLERS => refuse(ErrorCode::MismatchedEndpointType, "this is a broker's listener, not a controller's"),
        _ => refuse(ErrorCode::UnsupportedEndpointType, "the endpoint type is unknown"),
    }
}
