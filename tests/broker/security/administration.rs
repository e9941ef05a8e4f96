//! The APIs that describe and change ACLs, SCRAM users and client quotas.

use bytes::Bytes;
use ringmill_cluster::acl::{ANY, Operation, PatternFilter, PatternType, Permission, ResourceType};
use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use ringmill_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use ringmill_wire::messages::create_acls_request::AclCreation;
use ringmill_wire::messages::delete_acls_request::DeleteAclsFilter;
use ringmill_wire::messages::describe_client_quotas_request::ComponentData;
use ringmill_wire::messages::describe_user_scram_credentials_request::UserName;
use ringmill_wire::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest,
    DescribeAclsRequest, DescribeClientQuotasRequest, DescribeUserScramCredentialsRequest,
};

use crate::harness::{Broker, Client, Cluster, eventually, ringmill_only};

const AUTHORIZER: (&str, &str) = ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
const ALL_RIGHTS: [(&str, &str); 2] = [AUTHORIZER, ("super.users", "User:ANONYMOUS")];
const OK: ErrorCode = ErrorCode::None;

/// Each type, with a name or none for the default.
type Entity<'a> = &'a [(&'a str, Option<&'a str>)];
/// Each type, with the code of a kind of match, and a name.
type Components<'a> = &'a [(&'a str, i8, Option<&'a str>)];

/// It lets `User:ann` read the topic of this name, or with a final `+` those that begin so.
fn reading(name: &str) -> AclCreation {
    let pattern_type = if name.ends_with('+') { PatternType::Prefixed } else { PatternType::Literal };
    AclCreation::default()
        .with_resource_type(ResourceType::Topic.code())
        .with_resource_name(text(name.trim_end_matches('+')))
        .with_resource_pattern_type(pattern_type.code())
        .with_principal(text("User:ann"))
        .with_host(text("*"))
        .with_operation(Operation::Read.code())
        .with_permission_type(Permission::Allow.code())
}

fn written(name: &str, pattern_type: i8) -> String {
    format!("{name}{}", if pattern_type == PatternType::Prefixed.code() { "+" } else { "" })
}

fn sorted(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}

fn checked<T>(code: i16, value: T) -> Result<T, ErrorCode> {
    if code == 0 { Ok(value) } else { Err(ErrorCode::from_code(code)) }
}

fn create_acls(client: &mut Client, creations: Vec<AclCreation>) -> Vec<ErrorCode> {
    let results = client.call(&CreateAclsRequest::default().with_creations(creations)).results;
    results.iter().map(|result| ErrorCode::from_code(result.error_code)).collect()
}

fn acls(client: &mut Client, pattern: PatternFilter, name: Option<&str>) -> Result<Vec<String>, ErrorCode> {
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_pattern_type_filter(pattern.code())
        .with_resource_name_filter(name.map(text))
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let response = client.call(&request);
    let each =
        response.resources.iter().flat_map(|it| it.acls.iter().map(|_| written(&it.resource_name, it.pattern_type)));
    checked(response.error_code, sorted(each))
}

/// It picks the ACLs of every name from this host.
fn delete_acls(client: &mut Client, host: &str) -> Result<Vec<String>, ErrorCode> {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(ResourceType::Topic.code())
        .with_pattern_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_principal_filter(Some(text("User:ann")))
        .with_host_filter(Some(text(host)))
        .with_operation(Operation::Read.code())
        .with_permission_type(ANY);
    let result = client.call(&DeleteAclsRequest::default().with_filters(vec![filter])).filter_results.remove(0);
    checked(
        result.error_code,
        sorted(result.matching_acls.iter().map(|it| written(&it.resource_name, it.pattern_type))),
    )
}

/// Each is a user, a mechanism's code, and the iterations, or none for a deletion. The results are in order of name.
fn alter_users(client: &mut Client, changes: &[(&str, i8, Option<i32>)]) -> Vec<ErrorCode> {
    let mut request = AlterUserScramCredentialsRequest::default();
    for &(user, mechanism, iterations) in changes {
        match iterations {
            Some(iterations) => request.upsertions.push(
                ScramCredentialUpsertion::default()
                    .with_name(text(user))
                    .with_mechanism(mechanism)
                    .with_iterations(iterations)
                    .with_salt(Bytes::from_static(b"salt"))
                    .with_salted_password(Bytes::from_static(b"the salted password")),
            ),
            None => request
                .deletions
                .push(ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(mechanism)),
        }
    }
    let mut results = client.call(&request).results;
    results.sort_by(|a, b| a.user.cmp(&b.user));
    results.iter().map(|result| ErrorCode::from_code(result.error_code)).collect()
}

fn users(client: &mut Client, names: &[&str]) -> Result<Vec<String>, ErrorCode> {
    let names = names.iter().map(|name| UserName::default().with_name(text(name))).collect();
    let response = client.call(&DescribeUserScramCredentialsRequest::default().with_users(Some(names)));
    let each = response.results.iter().map(|result| {
        let credentials =
            sorted(result.credential_infos.iter().map(|it| format!("{}x{}", it.mechanism, it.iterations)));
        let found = checked(result.error_code, credentials.join(" "));
        format!("{}: {}", result.user.as_str(), found.unwrap_or_else(|code| format!("{code:?}")))
    });
    checked(response.error_code, sorted(each))
}

fn alter_quota(client: &mut Client, entity: Entity<'_>, key: &str, value: Option<f64>) -> ErrorCode {
    let parts = entity
        .iter()
        .map(|(kind, name)| EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text)));
    let change = OpData::default().with_key(text(key)).with_value(value.unwrap_or(0.0)).with_remove(value.is_none());
    let entry = EntryData::default().with_entity(parts.collect()).with_ops(vec![change]);
    ErrorCode::from_code(
        client.call(&AlterClientQuotasRequest::default().with_entries(vec![entry])).entries[0].error_code,
    )
}

fn quotas(client: &mut Client, components: Components<'_>, strict: bool) -> Result<Vec<String>, ErrorCode> {
    let components = components.iter().map(|(kind, match_type, name)| {
        ComponentData::default().with_entity_type(text(kind)).with_match_type(*match_type).with_match(name.map(text))
    });
    let response =
        client.call(&DescribeClientQuotasRequest::default().with_components(components.collect()).with_strict(strict));
    let each = response.entries.iter().flatten().map(|entry| {
        let names = entry
            .entity
            .iter()
            .map(|it| format!("{}={}", it.entity_type.as_str(), it.entity_name.as_deref().unwrap_or("")));
        let values = entry.values.iter().map(|it| format!("{}={}", it.key.as_str(), it.value));
        [sorted(names), sorted(values)].concat().join(" ")
    });
    checked(response.error_code, sorted(each))
}

#[test]
fn acls_users_and_quotas_are_described_as_they_were_left_also_after_a_crash() {
    ringmill_only!();
    let mut broker = Broker::start_with(&ALL_RIGHTS);
    let client = &mut broker.client();
    let local = |name| reading(name).with_host(text("10.0.0.1"));
    let creations =
        vec![reading("orders"), reading("ord+"), reading("*"), reading("other"), local("orders"), local("x+")];
    assert_eq!(create_acls(client, creations), [OK; 6]);
    assert_eq!(delete_acls(client, "10.0.0.1").unwrap(), ["orders", "x+"]);
    assert_eq!(alter_users(client, &[("ann", 1, Some(4096)), ("bob", 1, Some(4096))]), [OK; 2]);
    assert_eq!(alter_users(client, &[("ann", 2, Some(8192)), ("bob", 1, None)]), [OK; 2]);
    let (ann, default_client) = (("user", Some("ann")), ("client-id", None));
    for (entity, key, value) in [
        (&[ann][..], "producer_byte_rate", Some(1.0)),
        (&[ann, default_client], "consumer_byte_rate", Some(2.0)),
        (&[("user", None)], "request_percentage", Some(0.5)),
        (&[("ip", Some("10.0.0.1"))], "connection_creation_rate", Some(3.0)),
        (&[("ip", Some("10.0.0.1"))], "connection_creation_rate", None),
    ] {
        assert_eq!(alter_quota(client, entity, key, value), OK);
    }
    eventually("it warns", || broker.logged(&["request_percentage of the default user", "does not enforce"]));
    eventually("it tells", || broker.logged(&["User:ANONYMOUS from 127.0.0.1 deleted ACLs", "PREFIXED TOPIC \"x\""]));
    assert!(!broker.log().contains("the salted password"));

    let [own, paired, default] =
        ["user=ann producer_byte_rate=1", "client-id= user=ann consumer_byte_rate=2", "user= request_percentage=0.5"];
    let check = |client: &mut Client| {
        assert_eq!(acls(client, PatternFilter::Any, None).unwrap(), ["*", "ord+", "orders", "other"]);
        assert_eq!(acls(client, PatternFilter::Match, Some("orders")).unwrap(), ["*", "ord+", "orders"]);
        assert_eq!(acls(client, PatternFilter::Any, Some("ord")).unwrap(), ["ord+"]);
        assert_eq!(users(client, &[]).unwrap(), ["ann: 1x4096 2x8192"]);
        assert_eq!(users(client, &["ann", "bob", "ann"]).unwrap(), ["ann: DuplicateResource", "bob: ResourceNotFound"]);
        assert_eq!(quotas(client, &[], false).unwrap(), [paired, default, own]);
        assert_eq!(quotas(client, &[("user", 0, Some("ann"))], false).unwrap(), [paired, own]);
        assert_eq!(quotas(client, &[("user", 1, None)], false).unwrap(), [default]);
        assert_eq!(quotas(client, &[("user", 2, None)], true).unwrap(), [default, own]);
    };
    check(client);
    broker.kill();
    broker.boot();
    check(&mut broker.client());
}

#[test]
fn an_unsound_item_is_refused_by_itself() {
    use ErrorCode::{InvalidRequest, UnacceptableCredential, UnsupportedSaslMechanism, UnsupportedVersion};
    ringmill_only!();
    let broker = Broker::start_with(&ALL_RIGHTS);
    let client = &mut broker.client();
    let creations = vec![reading("a").with_operation(ANY), reading("b"), reading("c").with_principal(text("ann"))];
    assert_eq!(create_acls(client, creations), [InvalidRequest, OK, InvalidRequest]);
    assert_eq!(acls(client, PatternFilter::Any, None).unwrap(), ["b"]);
    let changes = [("a", 9, Some(4096)), ("b", 1, Some(4096)), ("c", 1, Some(-4096))];
    assert_eq!(alter_users(client, &changes), [UnsupportedSaslMechanism, OK, UnacceptableCredential]);
    assert_eq!(alter_quota(client, &[("user", None)], "producer_rate", Some(1.0)), InvalidRequest);
    for (components, code) in [
        (&[("group", 2, None)][..], UnsupportedVersion),
        (&[("user", 2, None), ("user", 1, None)], InvalidRequest),
        (&[("user", 2, None), ("ip", 2, None)], InvalidRequest),
        (&[("user", 0, None)], InvalidRequest),
        (&[("user", 1, Some("ann"))], InvalidRequest),
        (&[("user", 3, None)], InvalidRequest),
    ] {
        assert_eq!(quotas(client, components, false), Err(code), "{components:?}");
    }
}

#[test]
fn with_no_authorizer_only_acls_are_out_of_reach() {
    let broker = Broker::start();
    let client = &mut broker.client();
    assert_eq!(create_acls(client, vec![reading("a")]), [ErrorCode::SecurityDisabled]);
    assert_eq!(acls(client, PatternFilter::Any, None), Err(ErrorCode::SecurityDisabled));
    assert_eq!(delete_acls(client, "*"), Err(ErrorCode::SecurityDisabled));
    assert_eq!(alter_users(client, &[("ann", 1, Some(4096))]), [OK]);
    assert_eq!(alter_quota(client, &[("user", Some("ann"))], "producer_byte_rate", Some(1.0)), OK);
}

#[test]
fn a_client_that_has_locked_itself_out_is_refused_from_the_answer_on() {
    const REFUSED: ErrorCode = ErrorCode::ClusterAuthorizationFailed;
    ringmill_only!();
    let broker = Broker::start_with(&[AUTHORIZER, ("allow.everyone.if.no.acl.found", "true")]);
    let mut clients = [(); 4].map(|()| broker.client());
    let only_ann = reading("kafka-cluster").with_resource_type(ResourceType::Cluster.code());
    assert_eq!(create_acls(&mut clients[0], vec![only_ann]), [OK]);
    for client in clients.iter_mut().rev() {
        assert_eq!(create_acls(client, vec![reading("a"), reading("b").with_operation(ANY)]), [REFUSED; 2]);
        assert_eq!(alter_users(client, &[("ann", 1, Some(4096))]), [REFUSED]);
        assert_eq!(alter_quota(client, &[("user", None)], "producer_byte_rate", Some(1.0)), REFUSED);
        let described = [acls(client, PatternFilter::Any, None), users(client, &[]), quotas(client, &[], false)];
        assert!(described.into_iter().chain([delete_acls(client, "*")]).all(|answer| answer == Err(REFUSED)));
    }
}

#[test]
fn a_change_made_through_one_broker_is_described_by_the_next_at_once() {
    ringmill_only!();
    let cluster = Cluster::combined(&ALL_RIGHTS);
    let clients: Vec<_> = cluster.addresses().into_values().map(|address| Client::try_open(address).unwrap()).collect();
    let Ok([first, second, third]) = &mut <[Client; 3]>::try_from(clients) else { panic!("there are three nodes") };
    assert_eq!(create_acls(first, vec![reading("orders")]), [OK]);
    assert_eq!(acls(second, PatternFilter::Any, None).unwrap(), ["orders"]);
    assert_eq!(alter_users(second, &[("ann", 2, Some(4096))]), [OK]);
    assert_eq!(users(third, &[]).unwrap(), ["ann: 2x4096"]);
    assert_eq!(alter_quota(third, &[("user", None)], "consumer_byte_rate", Some(5.0)), OK);
    assert_eq!(quotas(first, &[], false).unwrap(), ["user= consumer_byte_rate=5"]);
}
