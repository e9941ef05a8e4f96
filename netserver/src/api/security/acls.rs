//! DescribeAcls, CreateAcls and DeleteAcls.

use ringmill_cluster::acl::{ANY, Acl, AclFilter, Operation, PatternFilter, PatternType, Permission, ResourceType};
use ringmill_cluster::{ControllerRequest, ControllerResponse};
use ringmill_shard::Stopping;
use ringmill_wire::messages::create_acls_request::AclCreation;
use ringmill_wire::messages::create_acls_response::AclCreationResult;
use ringmill_wire::messages::delete_acls_request::DeleteAclsFilter;
use ringmill_wire::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use ringmill_wire::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use ringmill_wire::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse,
};
use ringmill_wire::{ApiError, ErrorCode, StrBytes};

use super::{decide, log_changes};
use crate::api::moves::current_image;
use crate::api::{Client, error_fields, text};

pub(in crate::api) async fn describe(
    client: &Client<'_>,
    request: DescribeAclsRequest,
    _: i16,
) -> Result<DescribeAclsResponse, Stopping> {
    let asked = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    let filter = admit(client, Operation::Describe).and_then(|()| read_filter(&asked));
    let (code, message) = error_fields(&filter);
    let mut response = DescribeAclsResponse::default().with_error_code(code).with_error_message(message);
    if let Ok(filter) = filter {
        let image = current_image(client.server).await?;
        let acls: Vec<_> = image.acls().matching(&filter).collect();
        let patterns = acls
            .chunk_by(|a, b| (a.resource_type, a.pattern_type, &a.name) == (b.resource_type, b.pattern_type, &b.name));
        for acls in patterns {
            response.resources.push(describe_pattern(acls));
            client.server.rt().yield_if_needed().await;
        }
    }
    Ok(response)
}

pub(in crate::api) async fn create(
    client: &Client<'_>,
    request: CreateAclsRequest,
    _: i16,
) -> Result<CreateAclsResponse, Stopping> {
    let admission = admit(client, Operation::Alter);
    let acls: Vec<_> = request.creations.iter().map(|it| admission.clone().and_then(|()| read_acl(it))).collect();
    let asked = ControllerRequest::CreateAcls(acls.iter().flatten().cloned().collect());
    let ControllerResponse::CreateAcls(outcomes) = decide(client, admission, asked).await? else {
        unreachable!("an answer is of its request's kind")
    };
    let mut outcomes = outcomes.into_iter();
    let settle = |acl: Result<Acl, ApiError>| {
        acl.and_then(|acl| outcomes.next().expect("each ACL has its outcome").map(|()| acl))
    };
    let created: Vec<_> = acls.into_iter().map(settle).collect();
    log_changes(client, "created ACLs", created.iter().flatten());
    let results = created.iter().map(error_fields);
    let results =
        results.map(|(code, message)| AclCreationResult::default().with_error_code(code).with_error_message(message));
    Ok(CreateAclsResponse::default().with_results(results.collect()))
}

pub(in crate::api) async fn delete(
    client: &Client<'_>,
    request: DeleteAclsRequest,
    _: i16,
) -> Result<DeleteAclsResponse, Stopping> {
    let admission = admit(client, Operation::Alter);
    let filters: Vec<_> = request.filters.iter().map(|it| admission.clone().and_then(|()| read_filter(it))).collect();
    let asked = ControllerRequest::DeleteAcls(filters.iter().flatten().cloned().collect());
    let ControllerResponse::DeleteAcls(outcome) = decide(client, admission, asked).await? else {
        unreachable!("an answer is of its request's kind")
    };
    log_changes(client, "deleted ACLs", outcome.iter().flatten().flatten());
    let mut lists = outcome.map(Vec::into_iter);
    let results = filters.into_iter().map(|filter| {
        let deleted = filter.and_then(|_| match &mut lists {
            Ok(lists) => Ok(lists.next().expect("each filter has its list")),
            Err(error) => Err(error.clone()),
        });
        let (code, message) = error_fields(&deleted);
        DeleteAclsFilterResult::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_matching_acls(deleted.iter().flatten().map(describe_deleted).collect())
    });
    Ok(DeleteAclsResponse::default().with_filter_results(results.collect()))
}

fn admit(client: &Client<'_>, operation: Operation) -> Result<(), ApiError> {
    if !client.access.has_authorizer() {
        let message = "No Authorizer is configured on the broker. Set authorizer.class.name in its properties to \
                       org.apache.kafka.metadata.authorizer.StandardAuthorizer.";
        return Err(ApiError::new(ErrorCode::SecurityDisabled, message));
    }
    Ok(client.access.check_cluster(operation)?)
}

fn read_acl(creation: &AclCreation) -> Result<Acl, ApiError> {
    Ok(Acl {
        resource_type: read_code("resourceType", creation.resource_type, ResourceType::from_code)?,
        pattern_type: read_code("patternType", creation.resource_pattern_type, PatternType::from_code)?,
        name: creation.resource_name.to_string(),
        principal: creation.principal.to_string(),
        host: creation.host.to_string(),
        operation: read_code("operation", creation.operation, Operation::from_code)?,
        permission: read_code("permissionType", creation.permission_type, Permission::from_code)?,
    })
}

fn read_filter(filter: &DeleteAclsFilter) -> Result<AclFilter, ApiError> {
    fn unless_any<T>(field: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<Option<T>, ApiError> {
        (code != ANY).then(|| read_code(field, code, from_code)).transpose()
    }
    let owned = |text: &Option<StrBytes>| text.as_deref().map(str::to_owned);
    Ok(AclFilter {
        resource_type: unless_any("resourceType", filter.resource_type_filter, ResourceType::from_code)?,
        pattern: read_code("patternType", filter.pattern_type_filter, PatternFilter::from_code)?,
        name: owned(&filter.resource_name_filter),
        principal: owned(&filter.principal_filter),
        host: owned(&filter.host_filter),
        operation: unless_any("operation", filter.operation, Operation::from_code)?,
        permission: unless_any("permissionType", filter.permission_type, Permission::from_code)?,
    })
}

fn read_code<T>(field: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, ApiError> {
    from_code(code).ok_or_else(|| ApiError::new(ErrorCode::InvalidRequest, format!("Invalid {field} {code}")))
}

/// `acls` are those of one pattern, and at least one.
fn describe_pattern(acls: &[&Acl]) -> DescribeAclsResource {
    let describe = |acl: &&Acl| {
        AclDescription::default()
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation.code())
            .with_permission_type(acl.permission.code())
    };
    DescribeAclsResource::default()
        .with_resource_type(acls[0].resource_type.code())
        .with_resource_name(text(&acls[0].name))
        .with_pattern_type(acls[0].pattern_type.code())
        .with_acls(acls.iter().map(describe).collect())
}

fn describe_deleted(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type.code())
        .with_resource_name(text(&acl.name))
        .with_pattern_type(acl.pattern_type.code())
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation.code())
        .with_permission_type(acl.permission.code())
}
