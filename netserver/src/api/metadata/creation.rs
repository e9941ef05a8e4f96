//! Creates the topics that clients ask about. It waits for them, so that the first answer already names their leaders.
//! One that cannot be made in time stays unknown, and the client asks again.

use std::time::Duration;

use futures_lite::future;
use indexmap::IndexSet;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_cluster::{ControllerRequest, ControllerResponse, MAX_PARTITIONS_PER_OPERATION, NewTopic};
use ringmill_shard::{Shard, Stopping};
use ringmill_wire::{ErrorCode, StrBytes, topic};

use crate::api::Client;
use crate::api::waits::{controller_lost, has_controller};
use crate::server::Server;

const PATIENCE: Duration = Duration::from_secs(5);

/// Creates the topic if it is a coordinator's and does not exist.
pub(in crate::api) async fn create_coordinator_topic(shard: &Shard, name: &str) -> Result<(), Stopping> {
    let created = match name {
        _ if !has_controller(shard) => None,
        topic::CONSUMER_OFFSETS => briefly(shard, shard.create_offsets_topic()).await,
        topic::TRANSACTION_STATE => briefly(shard, shard.create_transactions_topic()).await,
        _ => None,
    };
    created.unwrap_or(Ok(()))
}

/// Creates those of the named topics that are missing. Returns the missing ones that the client may not create.
pub(super) async fn create_missing(
    client: &Client<'_>,
    names: &IndexSet<StrBytes>,
) -> Result<IndexSet<StrBytes>, Stopping> {
    let (shard, access) = (&client.server.shard, &client.access);
    let (mut wanted, mut denied) = (Vec::new(), IndexSet::new());
    let may_create_any = access.would_allow_on_cluster(Operation::Create);
    for name in names {
        if may_create_any {
            wanted.push(name.clone());
        } else if shard.latest_image().topic(name).is_none() {
            if access.allows(Operation::Create, ResourceType::Topic, name) {
                wanted.push(name.clone());
            } else {
                denied.insert(name.clone());
            }
        }
        shard.rt().yield_if_needed().await;
    }
    create(client.server, &wanted).await.map(|()| denied)
}

async fn create(server: &Server, names: &[StrBytes]) -> Result<(), Stopping> {
    let shard = &server.shard;
    for name in names.iter().filter(|name| topic::is_internal(name)) {
        create_coordinator_topic(shard, name).await?;
    }
    let (image, config) = (shard.image(), shard.config());
    let is_missing = |name: &&StrBytes| {
        image.topic(name).is_none() && topic::validate_name(name).is_ok() && !topic::is_internal(name)
    };
    // As in Kafka, this broker's defaults come before the controller's, unless it has left them at 1.
    let new_topic = |name: &StrBytes| NewTopic {
        partitions: if config.num_partitions > 1 { config.num_partitions } else { -1 },
        replication_factor: if config.default_replication_factor > 1 { config.default_replication_factor } else { -1 },
        ..NewTopic::with_defaults(name.as_str())
    };
    let most = (MAX_PARTITIONS_PER_OPERATION / config.num_partitions as usize).max(1);
    let topics: Vec<_> = names.iter().filter(is_missing).take(most).map(new_topic).collect();
    if topics.is_empty() || !has_controller(shard) {
        return Ok(());
    }
    let request = ControllerRequest::CreateTopics { topics, validate_only: false };
    if let Some(ControllerResponse::CreateTopics(results)) =
        briefly(shard, shard.ask_controller(request)).await.transpose()?
    {
        // The client is told only that the topic is unknown, so the reason has to be in the log.
        let mut failures = results.into_iter().filter_map(|topic| Some((topic.name, topic.result.err()?)));
        if let Some((name, error)) = failures.find(|(_, error)| error.code != ErrorCode::TopicAlreadyExists) {
            let cause = error.message_or_default();
            tracing::warn!(topic = %name, "cannot create topic {name}, which a client asked for: {cause}");
        }
    }
    Ok(())
}

/// The output of `work`, unless it takes long or the controller is lost. The requests behind it on the connection need
/// no quorum.
async fn briefly<T>(shard: &Shard, work: impl Future<Output = T>) -> Option<T> {
    let given_up = async {
        shard.rt().timeout(PATIENCE, controller_lost(shard)).await;
        None
    };
    future::or(async { Some(work.await) }, given_up).await
}
