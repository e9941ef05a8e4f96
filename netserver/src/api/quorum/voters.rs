//! AddRaftVoter and RemoveRaftVoter.

use std::time::Duration;

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{Endpoint, QuorumRequest, QuorumResponse, Voter};
use ringmill_shard::Stopping;
use ringmill_wire::messages::add_raft_voter_request::Listener;
use ringmill_wire::messages::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse,
};
use ringmill_wire::{ApiError, BrokerId, DirectoryId, ErrorCode, StrBytes, Uuid};

use super::QuorumAccess;
use crate::api::config_resource::invalid_request;
use crate::api::error_fields;
use crate::api::waits::{admin_timeout, unanswered};

/// The longest that DNS allows.
const MAX_HOST_BYTES: usize = 255;

pub(crate) async fn add_voter(
    quorum: &impl QuorumAccess,
    request: AddRaftVoterRequest,
    _: i16,
) -> Result<AddRaftVoterResponse, Stopping> {
    let timeout = admin_timeout(request.timeout_ms, quorum.config().request_timeout);
    let named = identify(quorum, request.cluster_id, request.voter_id, request.voter_directory_id);
    let checked = named.and_then(|(node, directory)| {
        let endpoint = Some(endpoint(&request.listeners, &quorum.config().controller_listener)?);
        // The controller gives up first, so that its reason reaches the client.
        Ok(QuorumRequest::AddVoter { voter: Voter { node, directory, endpoint }, timeout: timeout * 3 / 4 })
    });
    let (code, message) = error_fields(&change(quorum, checked, timeout).await?);
    Ok(AddRaftVoterResponse::default().with_error_code(code).with_error_message(message))
}

pub(crate) async fn remove_voter(
    quorum: &impl QuorumAccess,
    request: RemoveRaftVoterRequest,
    _: i16,
) -> Result<RemoveRaftVoterResponse, Stopping> {
    let named = identify(quorum, request.cluster_id, request.voter_id, request.voter_directory_id);
    let checked = named.map(|(node, directory)| QuorumRequest::RemoveVoter { node, directory });
    let (code, message) = error_fields(&change(quorum, checked, quorum.config().request_timeout).await?);
    Ok(RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message))
}

/// The voter that a request names, if the client may change the voters.
fn identify(
    quorum: &impl QuorumAccess,
    cluster: Option<StrBytes>,
    node: i32,
    directory: Uuid,
) -> Result<(BrokerId, DirectoryId), ApiError> {
    quorum.check_cluster(Operation::Alter)?;
    let own = quorum.cluster_name();
    if let Some(other) = cluster.filter(|cluster| cluster.as_str() != own) {
        let message = format!("This is cluster {own}, and the request is for {other}.");
        return Err(ApiError::new(ErrorCode::InconsistentClusterId, message));
    }
    if node < 0 || directory.is_nil() {
        return Err(invalid_request(
            "A voter is named by a node id of 0 or more, and a directory id that is not zero.",
        ));
    }
    Ok((BrokerId(node), DirectoryId(directory)))
}

fn endpoint(listeners: &[Listener], name: &str) -> Result<Endpoint, ApiError> {
    let is_usable = |listener: &&Listener| {
        listener.name.eq_ignore_ascii_case(name)
            && (1..=MAX_HOST_BYTES).contains(&listener.host.len())
            && listener.port != 0
    };
    let listener = listeners.iter().find(is_usable).ok_or_else(|| {
        invalid_request(format!("The voter needs a host and a port for the listener {name}, which the quorum uses."))
    })?;
    Ok(Endpoint { host: listener.host.to_string(), port: listener.port })
}

async fn change(
    quorum: &impl QuorumAccess,
    checked: Result<QuorumRequest, ApiError>,
    timeout: Duration,
) -> Result<Result<(), ApiError>, Stopping> {
    Ok(match checked {
        Err(error) => Err(error),
        Ok(request) => match quorum.ask(request, timeout).await? {
            Some(QuorumResponse::Changed(result)) => result,
            _ => Err(unanswered()),
        },
    })
}
