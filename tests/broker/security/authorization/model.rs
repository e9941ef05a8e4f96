//! Which ACLs count, and from when.

use ringmill_cluster::acl::Operation::{All, ClusterAction, Describe, Read, Write};
use ringmill_cluster::acl::{PatternType, ResourceType};
use ringmill_net::client::requests::{self, text};
use ringmill_wire::Offset;
use ringmill_wire::messages::FetchRequest;

use super::{DENIED, ErrorCode, Guarded, allow, allow_on, allow_on_cluster, deny};
use crate::harness::batches::{batch, sequenced, with_header};
use crate::harness::responses::{code, fetch_errors, fetched_offsets, outcomes};
use crate::harness::ringmill_only;

#[test]
fn an_acl_counts_for_its_pattern_principal_host_and_operation_and_a_denial_beats_all_but_a_super_user() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[]);
    let (orders, other) = (guarded.topic("orders"), guarded.topic("other"));
    guarded.add(allow(Write, "orders").with_host(text("192.0.2.1")));
    guarded.add(allow(Write, "orders").with_principal(text("User:anonymous")));
    guarded.add(allow(Write, "order"));
    guarded.add(allow(Describe, "orders"));
    guarded.add(allow_on(ResourceType::Group, All, "orders"));
    assert_eq!(guarded.write(&orders), Err(DENIED));

    guarded
        .add(allow(Write, "or").with_resource_pattern_type(PatternType::Prefixed.code()).with_host(text("127.0.0.1")));
    assert_eq!(
        [guarded.write(&orders), guarded.read(&orders), guarded.write(&other)],
        [Ok(()), Err(DENIED), Err(DENIED)]
    );

    guarded.add(allow(All, "*").with_principal(text("User:*")));
    guarded.add(deny(Write, "orders").with_host(text("192.0.2.1")));
    assert_eq!([guarded.write(&orders), guarded.read(&orders), guarded.write(&other)], [Ok(()); 3]);

    guarded.add(deny(Write, "orders").with_principal(text("User:*")));
    assert_eq!([guarded.write(&orders), guarded.read(&orders), guarded.write(&other)], [Err(DENIED), Ok(()), Ok(())]);
    assert_eq!(guarded.admin.produce(&orders, 0, batch(&["a"])), 2);
}

#[test]
fn everyone_may_be_allowed_only_what_no_acl_of_anybody_covers() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[("allow.everyone.if.no.acl.found", "true")]);
    let (open, covered) = (guarded.topic("open"), guarded.topic("covered"));
    assert_eq!(guarded.write(&covered), Ok(()));

    guarded.add(allow(Read, "covered").with_principal(text("User:ann")));
    assert_eq!([guarded.write(&open), guarded.write(&covered)], [Ok(()), Err(DENIED)]);
}

#[test]
fn a_right_that_is_withdrawn_ends_on_an_open_connection_and_in_an_open_session() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[]);
    let topic = guarded.topic("orders");
    for version in [12, 18] {
        guarded.add(allow(All, "orders"));
        let end = guarded.client.produce(&topic, 0, batch(&["a"])) + 1;
        let opening = requests::fetch(&topic, [(0, Offset(end))]).with_session_epoch(0);
        let going_on = FetchRequest::default().with_session_id(guarded.client.call_at(version, &opening).session_id);

        guarded.remove(allow(All, "orders"));
        guarded.admin.produce(&topic, 0, batch(&["secret"]));
        assert_eq!(guarded.write(&topic), Err(DENIED));
        assert_eq!(fetch_errors(guarded.client.call_at(version, &going_on.clone().with_session_epoch(1))), [DENIED]);

        guarded.add(allow(Read, "orders"));
        assert_eq!(fetched_offsets(guarded.client.call_at(version, &going_on.with_session_epoch(2))), [(0, vec![end])]);
        guarded.remove(allow(Read, "orders"));
    }
}

#[test]
fn a_claim_to_be_a_replica_takes_the_right_of_a_node() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[]);
    let topic = guarded.topic("orders");
    guarded.add(allow(All, "*"));
    let as_replica = requests::fetch(&topic, [(0, Offset(0))]).with_replica_id(2.into()).with_max_wait_ms(0);
    assert_eq!(fetch_errors(guarded.client.call_at(12, &as_replica)), [DENIED]);

    guarded.add(allow_on_cluster(ClusterAction));
    assert_eq!(fetch_errors(guarded.client.call_at(12, &as_replica)), [ErrorCode::None]);
}

#[test]
fn the_right_to_write_one_topic_is_enough_for_an_idempotent_producer_and_not_for_a_transactional_one() {
    ringmill_only!();
    const TRANSACTIONAL: i16 = 0x10;
    let mut guarded = Guarded::start(&[]);
    let topic = guarded.topic("orders");
    let refused = guarded.client.call(&requests::init_producer_id());
    assert_eq!(code(refused.error_code), ErrorCode::ClusterAuthorizationFailed);

    guarded.add(allow(Write, "orders"));
    let records = sequenced(guarded.client.new_producer(), 0, &["a"]);
    assert_eq!([(); 2].map(|()| guarded.client.produce(&topic, 0, records.clone())), [0, 0]);

    let records = with_header(&records, |header| header.attributes |= TRANSACTIONAL);
    let request = requests::produce(&topic, [(0, records)]).with_transactional_id(Some(text("mine").into()));
    assert_eq!(outcomes(guarded.client.call(&request)), [Err(ErrorCode::TransactionalIdAuthorizationFailed)]);
}
