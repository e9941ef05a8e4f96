//! The group APIs. These files check the rights, find the coordinator, and fit its answers to each version. It decides
//! all else.

pub(super) mod administration;
pub(super) mod membership;
pub(super) mod offsets;

use futures_lite::future;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::{Caller, GroupRequest, GroupResponse};
use ringmill_shard::Owned;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{ErrorCode, StrBytes, TopicRef};

use super::Client;

/// Awaits the answer to a request of this kind about one group.
macro_rules! ask {
    ($client:expr, $version:expr, $group:expr, $kind:ident($request:expr)) => {{
        use ringmill_coordinator::groups::{GroupRequest, GroupResponse};
        let home = super::home($client, $group).await;
        match super::coordinate($client, $version, home, GroupRequest::$kind($request)).await {
            GroupResponse::$kind(response) => response,
            _ => unreachable!("an answer is of its request's kind"),
        }
    }};
}
use ask;

/// The answer that refuses a request of this kind as a whole.
macro_rules! refuse {
    ($version:expr, $error:expr, $kind:ident($request:expr)) => {{
        use ringmill_coordinator::groups::{GroupRequest, GroupResponse};
        match GroupRequest::$kind($request).refusal($version, $error) {
            GroupResponse::$kind(response) => response,
            _ => unreachable!("an answer is of its request's kind"),
        }
    }};
}
use refuse;

/// [`ask`], if the client is allowed this operation on the group.
macro_rules! ask_if_allowed {
    ($client:expr, $version:expr, $operation:ident, $group:expr, $kind:ident($request:expr)) => {{
        match super::check($client, ringmill_cluster::acl::Operation::$operation, $group) {
            Ok(()) => super::ask!($client, $version, $group, $kind($request)),
            Err(denial) => {
                $client.server.rt().yield_if_needed().await;
                super::refuse!($version, denial, $kind($request))
            }
        }
    }};
}
use ask_if_allowed;

fn check(client: &Client<'_>, operation: Operation, group: &str) -> Result<(), ErrorCode> {
    client.access.check(operation, ResourceType::Group, group)
}

fn caller(client: &Client<'_>, version: i16) -> Caller {
    let client_host = format!("/{}", client.stream.peer().ip());
    Caller { version, client_id: client.id.clone(), client_host, sight: client.access.sight() }
}

/// Another broker may have created the offsets topic a moment ago, and sent the client here.
async fn home(client: &Client<'_>, group: &str) -> Option<Owned> {
    let shard = &client.server.shard;
    if let Some(home) = shard.home_of_group(group) {
        return Some(home);
    }
    client.settle(&TopicRef::Name(StrBytes::from_static_str(CONSUMER_OFFSETS))).await;
    shard.home_of_group(group)
}

async fn coordinate(client: &Client<'_>, version: i16, home: Option<Owned>, request: GroupRequest) -> GroupResponse {
    let shard = &client.server.shard;
    let Some(home) = home else { return request.refusal(version, Ending::NotCoordinator.code()) };
    // These wait for other members, which neither a stop nor a client that has gone should do.
    let waits_for_others = matches!(request, GroupRequest::JoinGroup(_) | GroupRequest::SyncGroup(_));
    let given_up = async {
        if !waits_for_others {
            return future::pending().await;
        }
        future::or(shard.stopping(), client.stream.hung_up()).await;
        Err(Ending::NotCoordinator)
    };
    let answer = future::or(shard.ask_groups(home, caller(client, version), request.clone()), given_up).await;
    shard.rt().yield_if_needed().await;
    answer.unwrap_or_else(|ending| request.refusal(version, ending.code()))
}
