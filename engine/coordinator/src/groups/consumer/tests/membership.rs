//! Joining, reconciling, fencing and leaving.

use super::*;

/// A group in which `a` has all four partitions of `t`, and `b` is yet to join.
fn one_member() -> (Scenario, Client, Client) {
    let mut scenario = Scenario::with_topics(&[("t", 4)]);
    let mut a = Client::new("a", &["t"]);
    scenario.beat(&mut a);
    (scenario, a, Client::new("b", &["t"]))
}

#[test]
fn a_partition_is_revoked_before_it_is_reassigned() {
    let (mut scenario, mut a, mut b) = one_member();
    assert_eq!((a.epoch, a.indexes()), (2, vec![0, 1, 2, 3]));

    scenario.beat(&mut b);
    scenario.beat(&mut a);
    scenario.beat(&mut b);
    assert_eq!((a.epoch, a.indexes(), b.epoch, b.indexes()), (2, vec![0, 1], 3, vec![]));
    assert_eq!(scenario.send(a.brief_request()).member_epoch, 2, "saying nothing is not revoking");
    assert_eq!(scenario.group().state_name(), "Reconciling");

    a.revoke();
    scenario.beat(&mut a);
    scenario.beat(&mut b);
    assert_eq!((a.epoch, b.indexes(), scenario.group().state_name()), (3, vec![2, 3], "Stable"));
}

#[test]
fn a_heartbeat_of_nulls_changes_nothing_and_gets_no_assignment() {
    let (mut scenario, a, _) = one_member();
    let written = scenario.log.len();
    let response = scenario.send(a.brief_request());
    assert_eq!((response.error_code, response.heartbeat_interval_ms, response.assignment), (0, 5000, None));
    assert!(scenario.send(a.request()).assignment.is_some());
    assert_eq!(scenario.log.len(), written);
}

#[test]
fn only_version_0_is_given_a_member_id() {
    let mut scenario = Scenario::with_topics(&[]);
    let request = Client::new("", &["t"]).request();
    assert_eq!(scenario.refusal(request.clone()), ErrorCode::InvalidRequest);
    assert_eq!(scenario.send_at(0, request).member_id.map(|id| id.len()), Some(22));
}

#[test]
fn a_bad_first_heartbeat_makes_no_group() {
    let mut scenario = Scenario::with_topics(&[]);
    let good = || Client::new("a", &["t"]).request();
    let many_topics = (0..2000).map(|n| text(&format!("topic-{n}")).into()).collect();
    for (request, code) in [
        (good().with_group_id(text(" ").into()), ErrorCode::InvalidRequest),
        (good().with_instance_id(Some(text(""))), ErrorCode::InvalidRequest),
        (good().with_rack_id(Some(text(""))), ErrorCode::InvalidRequest),
        (good().with_rebalance_timeout_ms(-1), ErrorCode::InvalidRequest),
        (good().with_topic_partitions(None), ErrorCode::InvalidRequest),
        (good().with_subscribed_topic_names(None).with_subscribed_topic_regex(None), ErrorCode::InvalidRequest),
        (good().with_member_epoch(-2), ErrorCode::InvalidRequest),
        (good().with_member_epoch(-3), ErrorCode::InvalidRequest),
        (good().with_member_epoch(-1), ErrorCode::GroupIdNotFound),
        (good().with_member_epoch(1), ErrorCode::GroupIdNotFound),
        (good().with_server_assignor(Some(text("sticky"))), ErrorCode::UnsupportedAssignor),
        (good().with_subscribed_topic_regex(Some(text("["))), ErrorCode::InvalidRegularExpression),
        (good().with_subscribed_topic_names(Some(many_topics)), ErrorCode::UnknownServerError),
    ] {
        assert_eq!(scenario.refusal(request), code);
    }
    scenario.groups.config.consumer_enabled = false;
    assert_eq!(scenario.refusal(good()), ErrorCode::UnsupportedVersion);
    assert!(scenario.groups.groups.is_empty());
}

#[test]
fn a_wrong_epoch_is_fenced_unless_a_response_was_lost() {
    let (mut scenario, mut a, mut b) = one_member();
    let with_everything = a.request();
    scenario.settle(&mut [&mut a, &mut b]);

    assert_eq!(scenario.send(a.request().with_member_epoch(2)).member_epoch, 3);
    for request in [
        with_everything,
        a.brief_request().with_member_epoch(2),
        a.request().with_member_epoch(1),
        a.request().with_member_epoch(4),
    ] {
        assert_eq!(scenario.refusal(request), ErrorCode::FencedMemberEpoch);
    }
    assert_eq!(scenario.refusal(a.request().with_member_id(text("z"))), ErrorCode::UnknownMemberId);
}

#[test]
fn the_partitions_of_a_leaver_go_to_the_others() {
    let (mut scenario, mut a, mut b) = one_member();
    scenario.settle(&mut [&mut a, &mut b]);
    assert_eq!(scenario.send(a.brief_request().with_member_epoch(-1)).member_epoch, -1);
    assert_eq!(scenario.group().state_name(), "Assigning");
    scenario.beat(&mut b);
    assert_eq!(b.indexes(), [0, 1, 2, 3]);
}

#[test]
fn a_silent_member_expires_a_whole_session_after_a_load() {
    let (mut scenario, _, _) = one_member();
    scenario.advance(44);
    scenario.reload();
    scenario.advance(44);
    assert_eq!(scenario.members(), ["a"]);
    scenario.advance(1);
    assert_eq!(scenario.group().state_name(), "Empty");
}

#[test]
fn a_group_goes_by_its_own_session_and_interval_from_the_next_heartbeat() {
    let (mut scenario, a, _) = one_member();
    let own = [("consumer.session.timeout.ms", "60000"), ("consumer.heartbeat.interval.ms", "7000")];
    let own = own.map(|(key, value)| (key.to_owned(), value.to_owned()));
    scenario.image.apply(&Change::GroupConfigs(GROUP.into(), own.into())).unwrap();
    assert_eq!(scenario.send(a.brief_request()).heartbeat_interval_ms, 7000);
    scenario.advance(59);
    assert_eq!(scenario.members(), ["a"]);
    scenario.advance(1);
    assert_eq!(scenario.group().state_name(), "Empty");
}

#[test]
fn heartbeats_do_not_save_a_member_that_will_not_revoke() {
    let (mut scenario, mut a, mut b) = one_member();
    for _ in 0..3 {
        scenario.beat(&mut b);
        scenario.beat(&mut a);
        scenario.advance(10);
    }
    scenario.beat(&mut b);
    assert_eq!((scenario.members(), b.indexes()), (vec!["b"], vec![0, 1, 2, 3]));
}

#[test]
fn a_static_member_restarts_with_no_rebalance_even_in_a_full_group() {
    let mut scenario = Scenario::with_topics(&[("t", 4)]);
    scenario.groups.config.consumer_max_size = 2;
    let [mut old, mut new] = ["old", "new"].map(|id| Client::new(id, &["t"]).of_instance("i"));
    let mut b = Client::new("b", &["t"]);
    scenario.settle(&mut [&mut old, &mut b]);
    assert_eq!(scenario.refusal(Client::new("c", &["t"]).request()), ErrorCode::GroupMaxSizeReached);
    assert_eq!(scenario.refusal(new.request()), ErrorCode::UnreleasedInstanceId);

    assert_eq!(scenario.send(old.brief_request().with_member_epoch(-2)).member_epoch, -2);
    scenario.beat(&mut b);
    scenario.beat(&mut new);
    assert_eq!((new.epoch, &new.assigned, b.indexes()), (old.epoch, &old.assigned, vec![2, 3]));
    assert_eq!(scenario.refusal(old.request()), ErrorCode::FencedInstanceId);
    assert_eq!(scenario.refusal(b.request().with_instance_id(Some(text("j")))), ErrorCode::UnknownMemberId);
}

#[test]
fn a_static_member_may_repeat_a_join_whose_response_was_lost() {
    let mut scenario = Scenario::with_topics(&[("t", 4)]);
    let request = Client::new("a", &["t"]).of_instance("i").request();
    assert_eq!(scenario.send(request.clone()), scenario.send(request));
}

#[test]
fn the_assignment_follows_topics_that_come_grow_and_go() {
    for restarts in [false, true] {
        let mut scenario = Scenario::with_topics(&[("other", 1)]);
        let mut a = Client { regex: "log-.*", ..Client::new("a", &["t"]) };
        scenario.beat(&mut a);
        let mut after = |change: &dyn Fn(&mut Scenario)| {
            change(&mut scenario);
            if restarts {
                scenario.reload();
            }
            scenario.settle(&mut [&mut a]);
            (a.epoch, a.indexes())
        };
        assert_eq!(after(&|scenario| scenario.add_partitions("t", 1)), (3, vec![0]));
        assert_eq!(after(&|scenario| scenario.add_partitions("t", 1)), (4, vec![0, 1]));
        assert_eq!(after(&|scenario| scenario.add_partitions("my-log-1", 1)), (4, vec![0, 1]));
        assert_eq!(after(&|scenario| scenario.add_partitions("log-1", 1)), (5, vec![0, 1, 0]));
        assert_eq!(after(&|scenario| scenario.delete_topic("t")), (6, vec![0]));
        assert_eq!(after(&|scenario| scenario.delete_topic("log-1")), (7, vec![]));
    }
}

#[test]
fn the_assignor_that_members_ask_for_takes_over() {
    let mut scenario = Scenario::with_topics(&[("t", 3), ("u", 3)]);
    let [mut a, mut b] = ["a", "b"].map(|id| Client::new(id, &["t", "u"]));
    scenario.settle(&mut [&mut a, &mut b]);
    assert_eq!(a.indexes().len(), 3);
    b.assignor = Some("range");
    scenario.settle(&mut [&mut a, &mut b]);
    assert_eq!((a.indexes(), b.indexes()), (vec![0, 1, 0, 1], vec![2, 2]));
}

#[test]
fn a_member_gets_its_named_topics_first_and_those_of_a_new_pattern_at_its_next_heartbeat() {
    let mut scenario = Scenario::with_topics(&[("named", 1), ("matched", 2)]);
    let mut a = Client { regex: "m.*", ..Client::new("a", &["named"]) };
    let owned = [(); 2].map(|()| {
        scenario.beat(&mut a);
        a.owned.len()
    });
    assert_eq!((owned, scenario.group().state_name()), ([1, 3], "Stable"));
}
