//! The APIs that describe and change ACLs, SCRAM users and client quotas.

pub(super) mod acls;
pub(super) mod quotas;
pub(super) mod users;

use std::fmt::Display;

use ringmill_cluster::{ControllerRequest, ControllerResponse};
use ringmill_shard::Stopping;
use ringmill_wire::ApiError;

use super::Client;
use super::waits::administer;

/// The controller's answer, or else the refusal in the shape of one.
async fn decide(
    client: &Client<'_>,
    admission: Result<(), ApiError>,
    request: ControllerRequest,
) -> Result<ControllerResponse, Stopping> {
    match admission {
        Ok(()) => administer(client.server, request, 0).await,
        Err(refusal) => Ok(request.refused(refusal)),
    }
}

/// Tells the operator who changed what, in one line for a request.
fn log_changes(client: &Client<'_>, done: &str, mut items: impl Iterator<Item = impl Display>) {
    /// The rest are only counted.
    const MOST_NAMED: usize = 20;
    let named: Vec<_> = items.by_ref().take(MOST_NAMED).map(|item| format!("{:.500}", item.to_string())).collect();
    let more = match items.count() {
        0 => String::new(),
        count => format!("; and {count} more"),
    };
    if !named.is_empty() {
        tracing::info!(
            "{} from {} {done}: {}{more}",
            client.access.principal(),
            client.access.host(),
            named.join("; ")
        );
    }
}
