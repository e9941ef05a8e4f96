//! `controller.quorum.auto.join.enable`: a controller that starts without a vote asks for one.

use std::convert::Infallible;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{MemberOptions, QuorumRequest, QuorumResponse, Voter};
use ringmill_wire::ApiError;

use super::{ControllerHandle, forever};

const RETRY: Duration = Duration::from_secs(1);

/// It stops asking once it has had a vote, so that an operator can take that away.
pub(super) async fn run(handle: &ControllerHandle, options: &MemberOptions) -> Infallible {
    let (shared, cluster) = (&handle.0, &options.config.cluster);
    if !(cluster.auto_join && cluster.is_controller) {
        return forever().await;
    }
    loop {
        // A broker's registration shows that no other running node has its id.
        let may_ask = || handle.is_in_contact() && (shared.is_registered.get() || !cluster.is_broker);
        shared.polled.until(may_ask).await;
        if handle.has_vote() {
            return forever().await;
        }
        if let Some(Err(refusal)) = take_step(handle, options).await {
            tracing::warn!("cannot join the quorum yet: {}", refusal.message_or_default());
            shared.rt.sleep(RETRY).await;
        }
        future::yield_now().await;
    }
}

/// Removes the vote of this node's former directory if there is one, and otherwise adds this one's.
async fn take_step(handle: &ControllerHandle, options: &MemberOptions) -> Option<Result<(), ApiError>> {
    let QuorumResponse::Describe(status) = handle.ask_quorum(QuorumRequest::Describe).await? else { return None };
    let (node, directory, endpoint) = (options.config.node_id, options.directory, options.endpoint.clone());
    let request = match status.voters.iter().find(|voter| voter.node == node) {
        Some(old) if old.directory == directory => return None,
        Some(old) => QuorumRequest::RemoveVoter { node, directory: old.directory },
        None => {
            let timeout = options.config.cluster.request_timeout;
            QuorumRequest::AddVoter { voter: Voter { node, directory, endpoint }, timeout }
        }
    };
    let QuorumResponse::Changed(result) = handle.ask_quorum(request).await? else { return None };
    Some(result)
}
