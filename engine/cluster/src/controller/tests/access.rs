//! ACLs, SCRAM credentials and quotas.

use ringmill_wire::{ScramCredential, ScramMechanism};

use super::*;
use crate::acl::{Acl, AclFilter, Operation, PatternType, Permission, ResourceType};
use crate::quota::{QuotaEntity, QuotaKey, Rate};

type Outcome = Result<(), ApiError>;

impl Cluster {
    fn create_acls(&mut self, acls: Vec<Acl>) -> Vec<Outcome> {
        let ControllerResponse::CreateAcls(results) = self.ask(ControllerRequest::CreateAcls(acls)) else {
            panic!("the answer is to another request")
        };
        results
    }

    fn delete_acls(&mut self, filters: Vec<AclFilter>) -> Result<Vec<Vec<Acl>>, ApiError> {
        let ControllerResponse::DeleteAcls(result) = self.ask(ControllerRequest::DeleteAcls(filters)) else {
            panic!("the answer is to another request")
        };
        result
    }

    fn alter_users(&mut self, changes: Vec<CredentialChange>) -> Vec<ErrorCode> {
        let ControllerResponse::AlterCredentials(rows) = self.ask(ControllerRequest::AlterCredentials(changes)) else {
            panic!("the answer is to another request")
        };
        codes(&rows.into_iter().map(|(_, result)| result).collect::<Vec<_>>())
    }

    fn alter_quotas(&mut self, changes: Vec<QuotaChange>, validate_only: bool) -> Vec<Outcome> {
        let request = ControllerRequest::AlterQuotas { changes, validate_only };
        let ControllerResponse::AlterQuotas(rows) = self.ask(request) else {
            panic!("the answer is to another request")
        };
        rows.into_iter().map(|(_, result)| result).collect()
    }
}

fn reading(topic: impl ToString) -> Acl {
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Literal,
        name: topic.to_string(),
        principal: "User:ann".into(),
        host: "*".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    }
}

fn of_topic(name: impl ToString) -> AclFilter {
    AclFilter { name: Some(name.to_string()), ..AclFilter::default() }
}

/// With no iterations, a deletion.
fn user(name: &str, iterations: Option<u32>) -> CredentialChange {
    let credential =
        |iterations| ScramCredential { salt: vec![1], stored_key: vec![2], server_key: vec![3], iterations };
    CredentialChange {
        user: name.into(),
        mechanism: Some(ScramMechanism::Sha512),
        credential: iterations.map(credential),
    }
}

fn quota(entity: &[(&str, &str)], values: &[(&str, Option<f64>)]) -> QuotaChange {
    QuotaChange {
        entity: entity.iter().map(|(kind, name)| (kind.to_string(), Some(name.to_string()))).collect(),
        values: values.iter().map(|(key, value)| (key.to_string(), value.map(Rate::new))).collect(),
    }
}

#[test]
fn an_acl_is_created_once_and_listed_by_every_filter_that_deletes_it() {
    let mut cluster = Cluster::of(1);
    for written in [2, 0] {
        assert_eq!(cluster.create_acls(["a", "a", "b"].map(reading).into()), [Ok(()), Ok(()), Ok(())]);
        assert_eq!(cluster.written, written);
    }
    let filters = vec![of_topic("a"), AclFilter::default()];
    assert_eq!(cluster.delete_acls(filters.clone()), Ok(vec![vec![reading("a")], vec![reading("a"), reading("b")]]));
    assert_eq!(cluster.delete_acls(filters), Ok(vec![vec![], vec![]]));
    assert!(cluster.committed.acls().is_empty());
}

#[test]
fn an_unsound_acl_is_refused_by_itself() {
    let mut cluster = Cluster::of(1);
    for (acl, words) in [
        (reading(""), "empty resource name"),
        (reading("a".repeat(40_000)), "at most 32767 bytes"),
        (Acl { resource_type: ResourceType::Cluster, ..reading("a") }, "kafka-cluster"),
        (Acl { principal: "ann".into(), ..reading("a") }, "Could not parse principal"),
        (Acl { host: "10.0.0.0/33".into(), ..reading("a") }, "CIDR"),
    ] {
        let mut results = cluster.create_acls(vec![acl, reading("sound")]);
        assert_eq!(results.pop(), Some(Ok(())));
        assert_refused(results.remove(0), ErrorCode::InvalidRequest, words);
    }
    assert_eq!(cluster.committed.acls().iter().count(), 1);
}

#[test]
fn a_request_that_is_too_large_changes_no_acl() {
    let mut cluster = Cluster::of(1);
    for acls in [(0..10_001).map(reading).collect(), vec![reading("a".repeat(30_000)); 300]] {
        assert!(codes(&cluster.create_acls(acls)).iter().all(|code| *code == ErrorCode::PolicyViolation));
    }
    cluster.create_acls((0..10_000).map(reading).collect());
    let of_nobody = AclFilter { principal: Some("User:nobody".into()), ..AclFilter::default() };
    for filters in [vec![AclFilter::default(); 20], vec![of_nobody; 300]] {
        assert_refused(cluster.delete_acls(filters), ErrorCode::InvalidRequest, "so many acls");
    }
    cluster.create_acls(vec![reading("one more")]);
    assert_refused(cluster.delete_acls(vec![AclFilter::default()]), ErrorCode::InvalidRequest, "more than 10000 acls");
    assert_eq!(cluster.committed.acls().iter().count(), 10_001);

    cluster.delete_acls((0..10_000).map(of_topic).collect()).unwrap();
    assert!(cluster.committed.acls().iter().eq([&reading("one more")]));
}

#[test]
fn each_user_is_altered_or_refused_by_itself() {
    use ErrorCode::{DuplicateResource, ResourceNotFound, UnacceptableCredential, UnsupportedSaslMechanism};
    let mut cluster = Cluster::of(1);
    let (changes, expected): (Vec<_>, Vec<_>) = [
        (user("ann", Some(4096)), ErrorCode::None),
        (user("twice", Some(4096)), DuplicateResource),
        (user("missing", None), ResourceNotFound),
        (user("", Some(4096)), UnacceptableCredential),
        (user("weak", Some(4095)), UnacceptableCredential),
        (user("slow", Some(16_385)), UnacceptableCredential),
        (CredentialChange { mechanism: None, ..user("odd", Some(4096)) }, UnsupportedSaslMechanism),
    ]
    .into_iter()
    .unzip();
    assert_eq!(cluster.alter_users([changes, vec![user("twice", Some(8192))]].concat()), expected);
    assert!(cluster.committed.scram_users().eq(["ann"]));
    assert_eq!(cluster.committed.scram_credential("ann", ScramMechanism::Sha256), None);

    assert_eq!((cluster.alter_users(vec![user("ann", Some(4096))]), cluster.written), (vec![ErrorCode::None], 0));
    assert_eq!(cluster.alter_users(vec![user("ann", None)]), [ErrorCode::None]);
    assert_eq!(cluster.committed.scram_users().len(), 0);
}

#[test]
fn an_entitys_quotas_change_key_by_key() {
    let (mut cluster, ann) = (Cluster::of(1), [("user", "ann")]);
    let both = quota(&ann, &[("producer_byte_rate", Some(5.0)), ("consumer_byte_rate", Some(6.0))]);
    for (validate_only, written) in [(true, 0), (false, 1), (false, 0)] {
        assert_eq!((cluster.alter_quotas(vec![both.clone()], validate_only), cluster.written), (vec![Ok(())], written));
    }
    cluster.alter_quotas(vec![quota(&ann, &[("producer_byte_rate", None), ("never_set", None)])], false);
    let limits = cluster.committed.quotas().limits_of(&QuotaEntity::User("ann".into()));
    assert_eq!(*limits, [(QuotaKey::ConsumerByteRate, Rate::new(6.0))].into());
}

#[test]
fn an_unsound_quota_changes_nothing_of_its_entity() {
    let (mut cluster, ann, sound) = (Cluster::of(1), [("user", "ann")], ("consumer_byte_rate", Some(1.0)));
    let producing = |rate| quota(&ann, &[sound, ("producer_byte_rate", Some(rate))]);
    for (changes, words) in [
        (vec![quota(&[], &[sound])], "empty client quota entity"),
        (vec![quota(&[("group", "g")], &[sound])], "Unhandled client quota entity type"),
        (vec![quota(&[("user", "")], &[sound])], "Empty user"),
        (vec![quota(&[("user", "ann"), ("ip", "::1")], &[sound])], "combination"),
        (vec![quota(&[("ip", "gateway")], &[])], "not a valid IP"),
        (vec![quota(&[("ip", "::1")], &[sound])], "Invalid configuration key"),
        (vec![quota(&ann, &[("connection_creation_rate", Some(1.0))])], "Invalid configuration key"),
        (vec![quota(&ann, &[sound, sound])], "Duplicate quota key"),
        (vec![producing(1.0), producing(2.0)], "duplicate entity"),
        (vec![producing(0.0)], "greater than 0"),
        (vec![producing(f64::NAN)], "greater than 0"),
        (vec![producing(1.5)], "fractional"),
        (vec![producing(f64::INFINITY)], "too large"),
    ] {
        let [result] = &cluster.alter_quotas(changes, false)[..] else { panic!("an entity has one result") };
        assert_refused(result.clone(), ErrorCode::InvalidRequest, words);
    }
    assert!(cluster.committed.quotas().is_empty());
}

#[test]
fn a_setting_that_does_nothing_is_kept_with_a_warning() {
    let mut cluster = Cluster::of(1);
    cluster.create_acls(["a", "b"].map(|name| Acl { host: "gate\nway".into(), ..reading(name) }).into());
    cluster.alter_quotas(vec![quota(&[("client-id", "app")], &[("request_percentage", Some(0.5))])], false);
    let [acls, quota] = &cluster.notices[..] else { panic!("{:?}", cluster.notices) };
    assert!(acls.contains(r#"from "gate\nway""#) && acls.contains("and 1 more"), "{acls}");
    assert!(quota.starts_with(r#"request_percentage of client-id "app" is stored, but"#), "{quota}");
    assert_eq!((cluster.committed.acls().iter().count(), cluster.committed.quotas().iter().count()), (2, 1));
}
