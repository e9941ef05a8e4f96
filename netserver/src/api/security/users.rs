//! DescribeUserScramCredentials and AlterUserScramCredentials.

use std::collections::BTreeMap;

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{ControllerRequest, ControllerResponse, CredentialChange, Image};
use ringmill_security::sasl::scram;
use ringmill_shard::Stopping;
use ringmill_wire::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use ringmill_wire::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use ringmill_wire::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use ringmill_wire::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
};
use ringmill_wire::{ApiError, ErrorCode, ScramCredential, ScramMechanism};

use super::{decide, log_changes};
use crate::api::moves::current_image;
use crate::api::{Client, error_fields, text};

pub(in crate::api) async fn describe(
    client: &Client<'_>,
    request: DescribeUserScramCredentialsRequest,
    _: i16,
) -> Result<DescribeUserScramCredentialsResponse, Stopping> {
    let admission = client.access.check_cluster(Operation::Describe).map_err(ApiError::from);
    let (code, message) = error_fields(&admission);
    let mut response =
        DescribeUserScramCredentialsResponse::default().with_error_code(code).with_error_message(message);
    let named = request.users.unwrap_or_default();
    if let Err(refusal) = admission {
        response.results = named.iter().map(|user| describe_user(&user.name, Err(refusal.clone()))).collect();
        return Ok(response);
    }
    let image = current_image(client.server).await?;
    let mut mentions = BTreeMap::<&str, usize>::new();
    let everyone = named.is_empty().then(|| image.scram_users()).into_iter().flatten();
    named
        .iter()
        .map(|user| user.name.as_str())
        .chain(everyone)
        .for_each(|user| *mentions.entry(user).or_default() += 1);
    for (user, count) in mentions {
        response.results.push(describe_user(user, credentials(&image, user, count)));
        client.server.rt().yield_if_needed().await;
    }
    Ok(response)
}

pub(in crate::api) async fn alter(
    client: &Client<'_>,
    request: AlterUserScramCredentialsRequest,
    _: i16,
) -> Result<AlterUserScramCredentialsResponse, Stopping> {
    let admission = client.access.check_cluster(Operation::Alter).map_err(ApiError::from);
    let change = |user: &str, mechanism, credential| CredentialChange {
        user: user.to_owned(),
        mechanism: ScramMechanism::from_code(mechanism),
        credential,
    };
    let mut changes: Vec<_> = request.deletions.iter().map(|it| change(&it.name, it.mechanism, None)).collect();
    for upsertion in &request.upsertions {
        // Nothing is hashed for a client that is refused.
        let credential = admission.is_ok().then(|| credential(upsertion));
        changes.push(change(&upsertion.name, upsertion.mechanism, credential));
        client.server.rt().yield_if_needed().await;
    }
    let asked = ControllerRequest::AlterCredentials(changes);
    let ControllerResponse::AlterCredentials(outcomes) = decide(client, admission, asked).await? else {
        unreachable!("an answer is of its request's kind")
    };
    let altered = outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(user, _)| format!("{user:?}"));
    log_changes(client, "changed the SCRAM credentials of", altered);
    let results = outcomes.iter().map(|(user, outcome)| {
        let (code, message) = error_fields(outcome);
        AlterUserScramCredentialsResult::default()
            .with_user(text(user))
            .with_error_code(code)
            .with_error_message(message)
    });
    Ok(AlterUserScramCredentialsResponse::default().with_results(results.collect()))
}

/// The salted password would let its holder log in, so it goes no further than this. With none, or with an unknown
/// mechanism, the credential has no keys, and the controller refuses it.
fn credential(upsertion: &ScramCredentialUpsertion) -> ScramCredential {
    let ScramCredentialUpsertion { salt, salted_password, .. } = upsertion;
    let iterations = upsertion.iterations.try_into().unwrap_or(0);
    match ScramMechanism::from_code(upsertion.mechanism).filter(|_| !salted_password.is_empty()) {
        Some(mechanism) => scram::credential(mechanism, salted_password, salt, iterations),
        None => ScramCredential { salt: Vec::new(), stored_key: Vec::new(), server_key: Vec::new(), iterations },
    }
}

fn credentials(image: &Image, user: &str, mentions: usize) -> Result<Vec<CredentialInfo>, ApiError> {
    if mentions > 1 {
        let message = format!("Cannot describe SCRAM credentials for the same user twice in a single request: {user}");
        return Err(ApiError::new(ErrorCode::DuplicateResource, message));
    }
    let describe = |mechanism| {
        let iterations = image.scram_credential(user, mechanism)?.iterations.cast_signed();
        Some(CredentialInfo::default().with_mechanism(mechanism as i8).with_iterations(iterations))
    };
    let found: Vec<_> = ScramMechanism::ALL.into_iter().filter_map(describe).collect();
    if found.is_empty() {
        let message = format!("Attempt to describe a user credential that does not exist: {user}");
        return Err(ApiError::new(ErrorCode::ResourceNotFound, message));
    }
    Ok(found)
}

fn describe_user(user: &str, found: Result<Vec<CredentialInfo>, ApiError>) -> DescribeUserScramCredentialsResult {
    let (code, message) = error_fields(&found);
    DescribeUserScramCredentialsResult::default()
        .with_user(text(user))
        .with_error_code(code)
        .with_error_message(message)
        .with_credential_infos(found.unwrap_or_default())
}
