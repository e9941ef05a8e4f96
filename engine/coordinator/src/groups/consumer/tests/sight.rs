//! Regular expressions of members that may not describe every topic.

use std::net::Ipv4Addr;

use ringmill_cluster::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use ringmill_wire::Principal;

use super::classic_client::ClassicClient;
use super::*;

fn reading(user: &str, topic: &str) -> Acl {
    Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Literal,
        name: topic.into(),
        principal: format!("User:{user}"),
        host: "*".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    }
}

/// It subscribes to everything, as the user whose name is its id.
fn member(id: &str) -> Client {
    Client { regex: ".*", ..Client::new(id, &[]) }
}

impl Scenario {
    fn with_rights(rights: &[(&str, &str)]) -> Self {
        let mut scenario = Self::with_topics(&[("x", 1), ("y", 1), ("secret", 1)]);
        rights.iter().for_each(|(user, topic)| scenario.image.apply(&Change::Acl(reading(user, topic))).unwrap());
        scenario
    }

    /// The topics that it is assigned after a heartbeat.
    fn beat_as_itself(&mut self, client: &mut Client) -> Vec<String> {
        let (principal, host) = (Principal::user(&client.id), Ipv4Addr::LOCALHOST.into());
        let caller = Caller { sight: Sight::Limited { principal, host, sees_unguarded: false }, ..caller(1) };
        let request = (caller, GroupRequest::ConsumerGroupHeartbeat(client.request()));
        match self.event(|groups, context| groups.handle_request(context, ReplyTo(0), request)) {
            Some(GroupResponse::ConsumerGroupHeartbeat(response)) if response.error_code == 0 => client.hear(&response),
            other => panic!("{other:?}"),
        }
        client.revoke();
        client.assigned.iter().map(|id| self.image.topic_by_id(id.topic).unwrap().name().to_owned()).collect()
    }
}

#[test]
fn members_of_one_expression_each_get_only_what_they_may_describe_across_a_load() {
    let mut scenario = Scenario::with_rights(&[("a", "x"), ("b", "y")]);
    let (mut a, mut b, mut c) = (member("a"), member("b"), member("c"));
    for _ in 0..3 {
        let assigned = [&mut c, &mut a, &mut b].map(|client| scenario.beat_as_itself(client));
        assert_eq!(assigned, [&[][..], &["x"], &["y"]]);
        scenario.reload();
    }
}

#[test]
fn neither_a_hidden_topic_nor_a_load_nor_anothers_acl_starts_a_rebalance() {
    let (mut scenario, mut a) = (Scenario::with_rights(&[("a", "x")]), member("a"));
    scenario.beat_as_itself(&mut a);
    let written = scenario.log.len();

    scenario.add_partitions("another-secret", 1);
    scenario.beat_as_itself(&mut a);
    scenario.reload();
    scenario.beat_as_itself(&mut a);
    scenario.image.apply(&Change::Acl(reading("b", "y"))).unwrap();
    assert_eq!(scenario.beat_as_itself(&mut a), ["x"]);
    assert_eq!(scenario.log.len(), written);
}

#[test]
fn a_topic_passes_to_the_member_that_the_right_passes_to() {
    let mut scenario = Scenario::with_rights(&[("a", "x")]);
    let (mut a, mut b) = (member("a"), member("b"));
    assert_eq!([&mut a, &mut b].map(|client| scenario.beat_as_itself(client)), [&["x"][..], &[]]);

    scenario.image.apply(&Change::AclRemoval(reading("a", "x"))).unwrap();
    scenario.image.apply(&Change::Acl(reading("b", "x"))).unwrap();
    assert_eq!(scenario.beat_as_itself(&mut a), [""; 0]);
    scenario.beat_as_itself(&mut a);
    assert_eq!(scenario.beat_as_itself(&mut b), ["x"]);
}

#[test]
fn a_classic_member_is_subscribed_only_to_what_it_may_describe() {
    let partitions_left_to_the_other = |rights: &[(&str, &str)]| {
        let (mut scenario, mut other) = (Scenario::for_migration(), Client::new("other", &["t"]));
        rights.iter().for_each(|(user, topic)| scenario.image.apply(&Change::Acl(reading(user, topic))).unwrap());
        scenario.settle_both(&mut [], &mut [&mut other]);
        let (principal, host) = (Principal::user("old"), Ipv4Addr::LOCALHOST.into());
        let caller = Caller { sight: Sight::Limited { principal, host, sees_unguarded: false }, ..caller(3) };
        let request = (caller, GroupRequest::JoinGroup(ClassicClient::eager().join_request(&scenario.image)));
        scenario.event(|groups, context| groups.handle_request(context, ReplyTo(0), request));
        scenario.beat(&mut other);
        other.revoke();
        other.assigned.len()
    };
    assert_eq!([partitions_left_to_the_other(&[]), partitions_left_to_the_other(&[("old", "t")])], [4, 2]);
}
