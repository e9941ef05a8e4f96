//! UnregisterBroker.

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{ControllerRequest, ControllerResponse};
use ringmill_shard::Stopping;
use ringmill_wire::BrokerId;
use ringmill_wire::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::api::waits::administer;
use crate::api::{Client, error_fields};

pub(in crate::api) async fn handle(
    client: &Client<'_>,
    request: UnregisterBrokerRequest,
    _: i16,
) -> Result<UnregisterBrokerResponse, Stopping> {
    let outcome = match client.access.check_cluster(Operation::Alter) {
        Ok(()) => {
            let asked = ControllerRequest::UnregisterBroker(BrokerId(request.broker_id.0));
            let ControllerResponse::UnregisterBroker(outcome) = administer(client.server, asked, 0).await? else {
                unreachable!("an answer is of its request's kind")
            };
            outcome
        }
        Err(denial) => Err(denial.into()),
    };
    let (code, message) = error_fields(&outcome);
    Ok(UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message))
}
