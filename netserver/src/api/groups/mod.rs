//! The group APIs. The coordinator decides everything; these files only find it, and fit its answers to each version.

pub(super) mod administration;
pub(super) mod membership;
pub(super) mod offsets;

use futures_lite::future;
use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::{Caller, GroupRequest, GroupResponse};
use ringmill_shard::Owned;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{StrBytes, TopicRef};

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

fn caller(client: &Client<'_>, version: i16) -> Caller {
    Caller { version, client_id: client.id.clone(), client_host: format!("/{}", client.stream.peer().ip()) }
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
