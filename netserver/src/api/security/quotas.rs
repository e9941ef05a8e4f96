//! DescribeClientQuotas and AlterClientQuotas.

use std::collections::BTreeMap;

use ringmill_cluster::acl::Operation;
use ringmill_cluster::quota::{CLIENT_ID, IP, Limits, QuotaEntity, Rate, USER};
use ringmill_cluster::{ControllerRequest, ControllerResponse, QuotaChange};
use ringmill_shard::Stopping;
use ringmill_wire::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, DescribeClientQuotasRequest, DescribeClientQuotasResponse,
    alter_client_quotas_request, alter_client_quotas_response as altered, describe_client_quotas_response as described,
};
use ringmill_wire::{ApiError, ErrorCode};

use super::{decide, log_changes};
use crate::api::moves::current_image;
use crate::api::{Client, error_fields, text};

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

/// The entities that a client asks about.
struct Filter<'a> {
    /// The types that they must have.
    types: BTreeMap<&'a str, Wanted<'a>>,
    /// Whether they may have no other.
    is_strict: bool,
}

enum Wanted<'a> {
    /// This name, or with none the default.
    Only(Option<&'a str>),
    Any,
}

pub(in crate::api) async fn describe(
    client: &Client<'_>,
    request: DescribeClientQuotasRequest,
    _: i16,
) -> Result<DescribeClientQuotasResponse, Stopping> {
    let admission = client.access.check_cluster(Operation::DescribeConfigs).map_err(ApiError::from);
    let filter = admission.and_then(|()| Filter::read(&request));
    let (code, message) = error_fields(&filter);
    let response = DescribeClientQuotasResponse::default().with_error_code(code).with_error_message(message);
    let Ok(filter) = filter else { return Ok(response.with_entries(None)) };
    let (image, mut entries) = (current_image(client.server).await?, Vec::new());
    for (entity, limits) in image.quotas().iter() {
        entries.extend(filter.matches(&entity).then(|| describe_entity(&entity, limits)));
        client.server.rt().yield_if_needed().await;
    }
    Ok(response.with_entries(Some(entries)))
}

pub(in crate::api) async fn alter(
    client: &Client<'_>,
    request: AlterClientQuotasRequest,
    _: i16,
) -> Result<AlterClientQuotasResponse, Stopping> {
    let admission = client.access.check_cluster(Operation::AlterConfigs).map_err(ApiError::from);
    let (changes, validate_only) = (request.entries.iter().map(read_change).collect(), request.validate_only);
    let asked = ControllerRequest::AlterQuotas { changes, validate_only };
    let ControllerResponse::AlterQuotas(outcomes) = decide(client, admission, asked).await? else {
        unreachable!("an answer is of its request's kind")
    };
    let changed = outcomes.iter().filter(|(_, outcome)| outcome.is_ok() && !validate_only);
    log_changes(client, "changed the quotas of", changed.flat_map(|(parts, _)| QuotaEntity::from_parts(parts)));
    let entries = outcomes.iter().map(|(parts, outcome)| {
        let entity = parts.iter().map(|(kind, name)| {
            altered::EntityData::default().with_entity_type(text(kind)).with_entity_name(name.as_deref().map(text))
        });
        let (code, message) = error_fields(outcome);
        altered::EntryData::default().with_error_code(code).with_error_message(message).with_entity(entity.collect())
    });
    Ok(AlterClientQuotasResponse::default().with_entries(entries.collect()))
}

impl<'a> Filter<'a> {
    fn read(request: &'a DescribeClientQuotasRequest) -> Result<Self, ApiError> {
        let invalid = |message: &str| Err(ApiError::new(ErrorCode::InvalidRequest, message));
        let mut types = BTreeMap::new();
        for component in &request.components {
            let kind = component.entity_type.as_str();
            if kind.is_empty() {
                return invalid("Invalid empty entity type.");
            } else if types.contains_key(kind) {
                return invalid(&format!("Entity type {kind} cannot appear more than once in the filter."));
            } else if ![USER, CLIENT_ID, IP].contains(&kind) {
                return Err(ApiError::new(ErrorCode::UnsupportedVersion, format!("Unsupported entity type {kind}")));
            }
            let wanted = match (component.match_type, component._match.as_deref()) {
                (MATCH_EXACT, name @ Some(_)) | (MATCH_DEFAULT, name @ None) => Wanted::Only(name),
                (MATCH_ANY, None) => Wanted::Any,
                (MATCH_EXACT, None) => return invalid("An exact match needs a name."),
                (MATCH_DEFAULT | MATCH_ANY, Some(_)) => return invalid("Only an exact match takes a name."),
                (unknown, _) => return invalid(&format!("Unknown match type {unknown}")),
            };
            types.insert(kind, wanted);
        }
        if types.contains_key(IP) && types.len() > 1 {
            return invalid("Invalid entity filter component combination: an ip goes with no user and no client-id.");
        }
        Ok(Self { types, is_strict: request.strict })
    }

    fn matches(&self, entity: &QuotaEntity) -> bool {
        let is_wanted = |(kind, name): &(&str, Option<&str>)| match self.types.get(kind) {
            Some(Wanted::Only(wanted)) => wanted == name,
            Some(Wanted::Any) => true,
            None => false,
        };
        entity.parts().filter(is_wanted).count() == self.types.len()
            && (!self.is_strict || entity.parts().count() == self.types.len())
    }
}

fn read_change(entry: &alter_client_quotas_request::EntryData) -> QuotaChange {
    let parts = entry.entity.iter();
    QuotaChange {
        entity: parts.map(|it| (it.entity_type.to_string(), it.entity_name.as_deref().map(str::to_owned))).collect(),
        values: entry.ops.iter().map(|it| (it.key.to_string(), (!it.remove).then(|| Rate::new(it.value)))).collect(),
    }
}

fn describe_entity(entity: &QuotaEntity, limits: &Limits) -> described::EntryData {
    let parts = entity.parts().map(|(kind, name)| {
        described::EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text))
    });
    let values = limits
        .iter()
        .map(|(key, rate)| described::ValueData::default().with_key(text(key.name())).with_value(rate.get()));
    described::EntryData::default().with_entity(parts.collect()).with_values(values.collect())
}
