//! What a client can learn of topics.

use ringmill_cluster::acl::Operation::{Create, Delete, Describe, Read, Write};
use ringmill_cluster::acl::ResourceType;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::delete_topics_request::DeleteTopicState;
use ringmill_wire::messages::{ConsumerGroupHeartbeatRequest, DeleteTopicsRequest};

use super::{DENIED, ErrorCode, Guarded, allow, allow_on, missing};
use crate::harness::batches::batch;
use crate::harness::responses::{code, outcomes};
use crate::harness::{Client, ringmill_only, wait_for};

fn listed(client: &mut Client) -> Vec<String> {
    client.call(&requests::metadata(None)).topics.into_iter().flat_map(|it| it.name).map(|it| it.to_string()).collect()
}

#[test]
fn a_denied_client_cannot_tell_a_topic_from_a_name_that_none_has() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[]);
    let (existing, _) = (guarded.topic("existing"), guarded.topic("other"));
    let [of_existing, of_missing] = [existing, missing("missing")].map(|topic| {
        let produced = guarded.client.call_at(12, &requests::produce(&topic, [(0, batch(&["a"]))]));
        let described = guarded.client.describe(&topic.name);
        let deleted = guarded.client.call_at(6, &requests::delete_topic(&topic.name, 6));
        let created = guarded.client.call(&requests::create_topic(&topic.name, 1, 1, &[]));
        assert_eq!((outcomes(produced.clone()), code(described.error_code)), (vec![Err(DENIED)], DENIED));
        format!("{produced:?} {described:?} {deleted:?} {created:?}").replace(&topic.name, "")
    });
    assert_eq!(of_existing, of_missing);
    assert_eq!(listed(&mut guarded.client), [""; 0]);

    guarded.add(allow(Write, "existing"));
    assert_eq!(listed(&mut guarded.client), ["existing"]);
}

#[test]
fn deleting_by_id_takes_the_right_to_and_names_the_topic_only_to_who_may_describe_it() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[]);
    let by_id = DeleteTopicState::default().with_name(None).with_topic_id(guarded.topic("orders").id.0);
    let request = DeleteTopicsRequest::default().with_timeout_ms(30_000).with_topics(vec![by_id]);
    let delete = |client: &mut Client| {
        let result = client.call_at(6, &request).responses.remove(0);
        (code(result.error_code), result.name.map(|name| name.to_string()))
    };
    assert_eq!(delete(&mut guarded.client), (DENIED, None));
    guarded.add(allow(Describe, "orders"));
    assert_eq!(delete(&mut guarded.client), (DENIED, Some("orders".to_owned())));
    assert_eq!(listed(&mut guarded.admin), ["orders"]);

    guarded.add(allow(Delete, "orders"));
    assert_eq!(delete(&mut guarded.client).0, ErrorCode::None);
    assert_eq!(listed(&mut guarded.admin), [""; 0]);
}

#[test]
fn a_malformed_or_repeated_deletion_does_not_get_round_the_acls() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[]);
    let id = guarded.topic("orders").id.0;
    let neither = DeleteTopicState::default().with_name(None);
    let by_name = neither.clone().with_name(Some(requests::topic_name("orders")));
    let both = by_name.clone().with_topic_id(id);
    let request = DeleteTopicsRequest::default().with_topics(vec![neither, both, by_name.clone(), by_name]);

    let results = guarded.client.call_at(6, &request).responses;
    assert_eq!(Vec::from_iter(results.iter().map(|it| code(it.error_code))), [ErrorCode::InvalidRequest; 3]);
    assert_eq!(listed(&mut guarded.admin), ["orders"]);
}

#[test]
fn asking_about_a_topic_creates_it_only_with_the_right_to() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[("auto.create.topics.enable", "true")]);
    guarded.add(allow(Describe, "*"));
    guarded.add(allow(Create, "allowed"));
    let request = requests::metadata(Some(&["allowed", "denied"])).with_allow_auto_topic_creation(true);
    let codes = Vec::from_iter(guarded.client.call(&request).topics.iter().map(|topic| code(topic.error_code)));
    assert_eq!(codes, [ErrorCode::None, DENIED]);
    assert_eq!(listed(&mut guarded.admin), ["allowed"]);
}

#[test]
fn a_subscription_by_expression_follows_the_members_rights() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[("offsets.topic.num.partitions", "1")]);
    let (first, second) = (guarded.topic("first"), guarded.topic("second"));
    guarded.add(allow_on(ResourceType::Group, Read, "group"));
    guarded.add(allow(Read, "first"));
    guarded.admin.call(&requests::metadata(Some(&["__consumer_offsets"])).with_allow_auto_topic_creation(true));
    let join = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text("group").into())
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_regex(Some(text(".*")))
        .with_topic_partitions(Some(Vec::new()));
    let assigned = |client: &mut Client| {
        let assignment = wait_for("the coordinator answers", || client.call(&join).assignment);
        Vec::from_iter(assignment.topic_partitions.iter().map(|topic| topic.topic_id))
    };
    assert_eq!(assigned(&mut guarded.client), [first.id.0]);

    guarded.add(allow(Read, "second"));
    guarded.remove(allow(Read, "first"));
    assert_eq!(assigned(&mut guarded.client), [second.id.0]);
}
