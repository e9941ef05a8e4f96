use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use ringmill_wire::Principal;

use super::*;

const NAMES: [&str; 9] = ["*", "*a", "a", "ab", "abc", "ad", "b", "é", "éa"];
const CLIENTS: [&str; 4] = ["10.0.0.1", "::ffff:10.0.0.1", "10.0.1.2", "::1"];
/// Each spelling of a host, with the clients that it takes in.
const HOSTS: [(&str, &[&str]); 9] = [
    ("*", &CLIENTS),
    ("10.0.0.1", &["10.0.0.1", "::ffff:10.0.0.1"]),
    ("::FFFF:a00:1", &["10.0.0.1", "::ffff:10.0.0.1"]),
    ("10.0.1.0/24", &["10.0.1.2"]),
    ("::ffff:10.0.0.0/104", &["10.0.0.1", "::ffff:10.0.0.1", "10.0.1.2"]),
    ("0:0:0:0:0:0:0:1", &["::1"]),
    ("[::1%lo]", &["::1"]),
    ("::/0", &["::1"]),
    ("localhost", &[]),
];
const OPERATIONS: [Operation; 6] = {
    use Operation::*;
    [All, Read, Write, Describe, AlterConfigs, DescribeConfigs]
};
const TYPES: [ResourceType; 2] = [ResourceType::Topic, ResourceType::Group];

prop_compose! {
    fn any_acl()(
        resource_type in select(&TYPES[..]),
        pattern_type in select(&PatternType::ALL[..]),
        name in select(&NAMES[..]),
        principal in select(&["User:ann", "User:anna", "User:*", "Group:ann"][..]),
        host in prop_oneof![Just(HOSTS[0]), select(&HOSTS[..])],
        operation in select(&OPERATIONS[..]),
        is_denial in prop::bool::weighted(0.3),
    ) -> Acl {
        let permission = if is_denial { Permission::Deny } else { Permission::Allow };
        let (name, principal, host) = (name.into(), principal.into(), host.0.into());
        Acl { resource_type, pattern_type, name, principal, host, operation, permission }
    }
}

/// The same ACLs twice, after additions and removals: as they are kept, and as a plain set.
fn any_acls() -> impl Strategy<Value = (Acls, BTreeSet<Acl>)> {
    let steps = prop::collection::vec((any_acl(), prop::option::weighted(0.3, any::<Index>())), 0..40);
    steps.prop_map(|steps| {
        let (mut acls, mut model) = (Acls::default(), BTreeSet::new());
        for (acl, removal) in steps {
            assert_eq!(acls.add(&acl).is_ok(), model.insert(acl));
            if let Some(doomed) = removal.and_then(|place| model.iter().nth(place.index(model.len())).cloned()) {
                assert!(model.remove(&doomed) && acls.remove(&doomed).is_ok() && acls.remove(&doomed).is_err());
            }
        }
        (acls, model)
    })
}

fn covers(acl: &Acl, name: &str) -> bool {
    match acl.pattern_type {
        PatternType::Literal => acl.name == name || acl.name == "*",
        PatternType::Prefixed => name.starts_with(&acl.name),
    }
}

/// Whether it speaks of `User:ann` at this address.
fn concerns(acl: &Acl, client: &str) -> bool {
    ["User:ann", "User:*"].contains(&acl.principal.as_str())
        && HOSTS.iter().any(|(host, clients)| *host == acl.host && clients.contains(&client))
}

fn naive_decision(model: &BTreeSet<Acl>, client: &str, asked: Operation, kind: ResourceType, name: &str) -> Decision {
    use Operation::*;
    let covering: Vec<_> = model.iter().filter(|acl| acl.resource_type == kind && covers(acl, name)).collect();
    let has = |permission, operations: &[Operation]| {
        let says = |acl: &&Acl| acl.permission == permission && operations.contains(&acl.operation);
        covering.iter().copied().filter(says).any(|acl| concerns(acl, client))
    };
    let sufficient = match asked {
        Describe => vec![All, Describe, Read, Write, Delete, Alter],
        DescribeConfigs => vec![All, DescribeConfigs, AlterConfigs],
        _ => vec![All, asked],
    };
    match () {
        () if covering.is_empty() => Decision::NoAcl,
        () if has(Permission::Allow, &sufficient) && !has(Permission::Deny, &[All, asked]) => Decision::Allowed,
        () => Decision::Denied,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_decision_is_what_a_look_at_every_acl_gives((acls, model) in any_acls(), client in select(&CLIENTS[..])) {
        let (ann, address) = (Principal::user("ann"), client.parse().unwrap());
        for name in NAMES.into_iter().chain(["", "abcd", "z"]) {
            for (operation, kind) in OPERATIONS[1..].iter().flat_map(|operation| TYPES.map(|kind| (*operation, kind))) {
                let expected = naive_decision(&model, client, operation, kind, name);
                prop_assert_eq!(acls.decide(&ann, address, operation, kind, name), expected, "{} {} {}", operation, kind, name);
            }
        }
    }

    #[test]
    fn some_resource_is_allowed_exactly_if_a_search_finds_one(
        (acls, model) in any_acls(),
        client in select(&CLIENTS[..]),
    ) {
        let (ann, address) = (Principal::user("ann"), client.parse().unwrap());
        // Each pattern covers one of these, and the longer ones escape every literal but the wildcard.
        let names: Vec<_> = NAMES.into_iter().flat_map(|name| [name.to_owned(), format!("{name}z")]).chain(["z".into()]).collect();
        for (operation, kind) in [Operation::Read, Operation::Write].into_iter().flat_map(|it| TYPES.map(|kind| (it, kind))) {
            let found = names.iter().any(|name| naive_decision(&model, client, operation, kind, name) == Decision::Allowed);
            prop_assert_eq!(acls.allows_any(&ann, address, operation, kind), found, "{} {}", operation, kind);
        }
    }

    #[test]
    fn a_filter_finds_by_the_index_all_that_it_matches((acls, model) in any_acls(), name in select(&NAMES[..])) {
        prop_assert_eq!(acls.is_empty(), model.is_empty());
        for (pattern, name) in (1..=4).flat_map(|code| [None, Some(name)].map(|name| (code, name))) {
            let pattern = PatternFilter::from_code(pattern).unwrap();
            let filter = AclFilter { pattern, name: name.map(Into::into), ..AclFilter::default() };
            let mut found: Vec<_> = acls.matching(&filter).collect();
            found.sort();
            let is_picked = |acl: &&Acl| match pattern {
                PatternFilter::Match => name.is_none_or(|name| covers(acl, name)),
                PatternFilter::Any => name.is_none_or(|name| acl.name == name),
                PatternFilter::Exactly(kind) => acl.pattern_type == kind && name.is_none_or(|name| acl.name == name),
            };
            prop_assert_eq!(found, model.iter().filter(is_picked).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_clone_is_the_same_until_a_change_and_does_not_see_it((mut acls, model) in any_acls(), acl in any_acl()) {
        let before = acls.clone();
        prop_assert!(before.is_same(&acls));
        let is_new = acls.add(&acl).is_ok();
        prop_assert_eq!(before.is_same(&acls), !is_new);
        prop_assert_eq!(before.iter().cloned().collect::<BTreeSet<_>>(), model);
    }
}

#[test]
fn names_are_read_as_kafkas_tools_and_people_write_them() {
    for name in ["CLUSTER_ACTION", "ClusterAction", "cluster-action "] {
        assert_eq!(Operation::from_name(name), Some(Operation::ClusterAction));
    }
    assert_eq!((Operation::from_name("any"), Operation::from_code(ANY)), (None, None));
}
