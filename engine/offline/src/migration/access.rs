//! Carries over ACLs, SCRAM credentials and quotas. None is dropped: that could let clients do what Kafka denied them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ringmill_cluster::Record;
use ringmill_cluster::acl::{Acl, WILDCARD};
use ringmill_cluster::quota::{Limits, QuotaEntity, QuotaKey};

use super::AdoptedAccess;
use super::error::Findings;
use super::kraft::KafkaAccess;

pub(super) fn records(access: &KafkaAccess, findings: &mut Findings) -> (Vec<Record>, AdoptedAccess) {
    if !access.delegation_tokens.is_empty() {
        findings.refuse(
            format_args!("Kafka has delegation tokens ({}), which Ringmill lacks", access.delegation_tokens.len()),
            "give the tokens' clients another login, and expire the tokens with kafka-delegation-tokens.sh",
        );
    }
    let (acls, quotas) = (acls(access, findings), quotas(access, findings));
    let users: BTreeSet<_> = access.credentials.keys().map(|(user, _)| user).collect();
    let adopted = AdoptedAccess { acls: acls.len(), scram_users: users.len(), quota_entities: quotas.len() };

    let mut records: Vec<_> = acls.into_iter().cloned().map(Record::Acl).collect();
    for ((user, mechanism), credential) in &access.credentials {
        records.push(Record::Credential(user.clone(), *mechanism, Some(credential.clone())));
    }
    records.extend(quotas.into_iter().map(|(entity, limits)| Record::Quotas(entity, limits)));
    (records, adopted)
}

/// Kafka may have one ACL under several ids.
fn acls<'a>(access: &'a KafkaAccess, findings: &mut Findings) -> BTreeSet<&'a Acl> {
    let acls: BTreeSet<_> = access.acls.values().collect();
    if !acls.is_empty() {
        findings.note("the ACLs are enforced only if authorizer.class.name is set in the file that starts Ringmill");
    }
    for acl in acls.iter().filter(|acl| acl.has_usable_host() && !is_spelt_as_by_java(&acl.host)) {
        findings
            .note(format_args!("this ACL takes effect, though Kafka may have matched no client to its host: {acl}"));
    }
    acls
}

/// Kafka compares a host as text with what Java prints for the client's address, and knows ranges only since 4.4.
fn is_spelt_as_by_java(host: &str) -> bool {
    match host.parse() {
        Ok(IpAddr::V6(address)) if address.to_ipv4_mapped().is_none() => {
            address.segments().map(|segment| format!("{segment:x}")).join(":") == host
        }
        Ok(address) => address.is_ipv4(),
        Err(_) => host == WILDCARD,
    }
}

fn quotas(access: &KafkaAccess, findings: &mut Findings) -> BTreeMap<QuotaEntity, Limits> {
    let mut quotas = BTreeMap::<_, Limits>::new();
    for ((parts, name), rate) in &access.quotas {
        let checked =
            QuotaEntity::from_parts(parts).and_then(|entity| Ok((QuotaKey::checked(name, *rate, &entity)?, entity)));
        match checked {
            Ok((key, entity)) => {
                if !key.is_enforced() {
                    findings.note(format_args!("{name} of {entity} is kept, but Ringmill does not enforce it"));
                }
                quotas.entry(entity).or_default().insert(key, *rate);
            }
            Err(error) => {
                let entity =
                    parts.iter().map(|(kind, name)| format!("{kind} {}", name.as_deref().unwrap_or("<default>")));
                let (entity, why) = (entity.collect::<Vec<_>>().join(" with "), error.message_or_default());
                findings.refuse(
                    format_args!("the quota {name} of {entity} cannot be kept: {why}"),
                    "start Kafka, change or delete that quota with kafka-configs.sh, and stop it",
                );
            }
        }
    }
    quotas
}
