//! A group with members changes its protocol.

use bytes::Bytes;
use ringmill_wire::messages::sync_group_request::SyncGroupRequestAssignment;

use super::classic_client::*;
use super::*;

/// Two members with two partitions each.
fn classic_group(member: ClassicClient) -> (Scenario, [ClassicClient; 2]) {
    let (mut scenario, mut members) = (Scenario::for_migration(), [member.clone(), member]);
    scenario.settle_both(&mut members.each_mut(), &mut []);
    assert_eq!(members.each_ref().map(|member| member.owned.len()), [2, 2]);
    (scenario, members)
}

impl Scenario {
    fn leave(&mut self, client: &Client) {
        assert_eq!(self.send(client.brief_request().with_member_epoch(-1)).error_code, 0);
    }

    /// The error and its cause, for an upgrade that must have changed nothing.
    fn refused_upgrade(&mut self) -> (ErrorCode, String) {
        let before = (self.log.len(), self.listing());
        let response = self.send(Client::new("a", &["t"]).request());
        assert_eq!((self.log.len(), self.listing()), before);
        let message = response.error_message.unwrap_or_default();
        let cause = message.trim_start_matches("Cannot upgrade classic group g to consumer group because ");
        (ErrorCode::from_code(response.error_code), cause.to_owned())
    }
}

#[test]
fn a_group_goes_to_the_consumer_protocol_and_back_with_its_members_and_offsets() {
    let (mut scenario, [mut x, mut y]) = classic_group(ClassicClient::cooperative());
    let (ids, generation) = ([x.id.clone(), y.id.clone()], x.generation);
    let mut a = Client::new("a", &["t"]);
    scenario.beat(&mut a);
    assert_eq!((a.epoch, a.owned.len(), scenario.listing()), (generation + 1, 0, vec!["consumer Reconciling".into()]));
    assert_eq!(scenario.commit(8, &x.id, generation, 0), ErrorCode::None);
    scenario.settle_both(&mut [&mut x, &mut y], &mut [&mut a]);
    assert_eq!((a.owned.len(), x.owned.len() + y.owned.len()), (1, 3));

    scenario.leave(&a);
    assert_eq!(scenario.listing(), ["classic PreparingRebalance"]);
    assert_eq!(x.heartbeat(&mut scenario), ErrorCode::RebalanceInProgress);
    scenario.settle_both(&mut [&mut x, &mut y], &mut []);
    assert_eq!(([x.id, y.id], x.owned.len(), y.owned.len()), (ids, 2, 2));
    assert_eq!(scenario.fetch(None, -1).1, [7]);

    scenario.compact(scenario.log.len(), false);
    assert_eq!(scenario.log.len(), 2, "an offset and a classic group are all that is left");
}

#[test]
fn an_upgrade_in_a_rebalance_has_those_who_wait_join_again_and_leaves_no_timer() {
    let (mut scenario, [mut x, mut y]) = classic_group(ClassicClient::eager());
    let mut newcomer = ClassicClient::eager();
    (0..3).for_each(|_| newcomer.step(&mut scenario));
    (0..2).for_each(|_| x.step(&mut scenario));
    let mut a = Client::new("a", &["t"]);
    scenario.beat(&mut a);
    let codes = scenario.mail.values().map(|response| match response {
        GroupResponse::JoinGroup(response) => ErrorCode::from_code(response.error_code),
        other => panic!("{other:?}"),
    });
    assert_eq!(codes.collect::<Vec<_>>(), [ErrorCode::RebalanceInProgress; 2]);
    assert!(!format!("{:?}", scenario.groups.timers).contains("Classic"));

    scenario.settle_both(&mut [&mut x, &mut y, &mut newcomer], &mut [&mut a]);
    assert_eq!([&x.owned, &y.owned, &newcomer.owned, &a.owned].map(BTreeSet::len), [1; 4]);
}

#[test]
fn a_group_is_upgraded_before_its_first_generation() {
    let (mut scenario, mut x, mut a) =
        (Scenario::with_topics(&[("t", 4)]), ClassicClient::eager(), Client::new("a", &["t"]));
    (0..3).for_each(|_| x.step(&mut scenario));
    assert_eq!(scenario.listing(), ["classic PreparingRebalance"]);
    scenario.settle_both(&mut [&mut x], &mut [&mut a]);
    assert_eq!((x.owned.len(), a.owned.len()), (2, 2));
}

#[test]
fn an_upgrade_gives_nobody_what_a_cooperative_member_has_yet_to_give_up() {
    let (mut scenario, mut x, mut y) =
        (Scenario::for_migration(), ClassicClient::cooperative(), ClassicClient::cooperative());
    scenario.settle_both(&mut [&mut x], &mut []);
    (0..3).for_each(|_| y.step(&mut scenario));
    x.join(&mut scenario);
    // The leader's assignment is stored, and it has not acted on it.
    x.step(&mut scenario);
    let mut a = Client::new("a", &["t"]);
    (0..2).for_each(|_| scenario.beat(&mut a));
    assert_eq!((x.owned.len(), a.owned.len()), (4, 0));
    scenario.settle_both(&mut [&mut x, &mut y], &mut [&mut a]);
    assert_eq!(count_owned([&x.owned, &y.owned, &a.owned].into_iter()), 4);
}

#[test]
fn an_upgrade_is_refused_in_kafkas_words_and_changes_nothing() {
    let not_found = |cause: &str| (ErrorCode::GroupIdNotFound, cause.to_owned());
    let (mut scenario, [x, _]) = classic_group(ClassicClient::eager());
    scenario.groups.config.consumer_max_size = 2;
    assert_eq!(scenario.refused_upgrade().0, ErrorCode::GroupMaxSizeReached);
    scenario.groups.config.consumer_max_size = 1;
    assert_eq!(scenario.refused_upgrade(), not_found("the group size exceeds the consumer group maximum size."));
    scenario.groups.config.may_upgrade = false;
    assert_eq!(scenario.refused_upgrade(), not_found("online upgrade is disabled."));
    assert_eq!(x.heartbeat(&mut scenario), ErrorCode::None);

    let led_alone = |protocol_type, assignment: &'static [u8]| {
        let (mut scenario, mut x) = (Scenario::for_migration(), ClassicClient::eager());
        let request = x.join_request(&scenario.image).with_protocol_type(text(protocol_type));
        x.phase = Phase::Waiting(scenario.post(3, GroupRequest::JoinGroup(request)));
        scenario.advance(0);
        x.step(&mut scenario);
        let own = SyncGroupRequestAssignment::default().with_member_id(text(&x.id));
        let sync = x.sync_request().with_assignments(vec![own.with_assignment(Bytes::from_static(assignment))]);
        ask!(scenario, 4, SyncGroup(sync.with_protocol_type(None)));
        scenario.refused_upgrade()
    };
    assert_eq!(led_alone("connect", b""), not_found("the group does not use the consumer embedded protocol."));
    assert_eq!(led_alone("consumer", b"all"), not_found("the embedded consumer protocol is malformed."));
    assert!(
        led_alone("consumer", b"\0\0\0\0\0\0\0\0\0\x01x").1.starts_with("an unsupported custom assignor is in use.")
    );
}

#[test]
fn a_change_that_does_not_fit_one_batch_is_not_made() {
    let (mut scenario, mut members) = (Scenario::for_migration(), vec![ClassicClient::eager(); 60]);
    scenario.settle_both(&mut members.iter_mut().collect::<Vec<_>>(), &mut []);
    assert_eq!(scenario.refused_upgrade().0, ErrorCode::UnknownServerError);

    let (mut scenario, mut members) = (Scenario::for_migration(), vec![ClassicClient::eager(); 60]);
    let mut a = Client::new("a", &["t"]);
    scenario.beat(&mut a);
    scenario.settle_both(&mut members.iter_mut().collect::<Vec<_>>(), &mut [&mut a]);
    scenario.leave(&a);
    scenario.settle_both(&mut members.iter_mut().collect::<Vec<_>>(), &mut []);
    assert_eq!(scenario.listing(), ["consumer Stable"]);
    assert_eq!(count_owned(members.iter().map(|member| &member.owned)), 4);
}

#[test]
fn the_last_other_member_downgrades_the_group_however_it_goes() {
    let ways: [fn(&mut Scenario, &ClassicClient, &Client); 3] = [
        |scenario, _, a| scenario.leave(a),
        |scenario, _, a| _ = ClassicClient { id: a.id.clone(), ..ClassicClient::eager() }.leave(scenario),
        |scenario, x, _| {
            for _ in 0..9 {
                x.heartbeat(scenario);
                scenario.advance(5);
            }
        },
    ];
    for go in ways {
        let (mut scenario, mut x, a) = mixed_group(ClassicClient::eager(), Client::new("a", &["t"]));
        go(&mut scenario, &x, &a);
        assert_eq!(scenario.listing(), ["classic PreparingRebalance"]);
        assert!(!format!("{:?}", scenario.groups.timers).contains("Consumer"));
        scenario.settle_both(&mut [&mut x], &mut []);
        assert_eq!(x.owned.len(), 4);
    }
}

#[test]
fn a_coordinator_that_loads_a_downgraded_group_finishes_its_rebalance() {
    let (mut scenario, mut x, a) = mixed_group(ClassicClient::eager(), Client::new("a", &["t"]));
    scenario.leave(&a);
    scenario.reload();
    scenario.settle_both(&mut [&mut x], &mut []);
    assert_eq!(x.owned.len(), 4);
    scenario.reload();
    assert_eq!(scenario.listing(), ["classic Stable"]);
}

#[test]
fn a_static_member_that_restarts_as_a_classic_one_downgrades_the_group_and_a_leader_is_told() {
    let (mut scenario, mut x, _) = mixed_group(ClassicClient::eager(), Client::new("a", &["t"]).of_instance("i"));
    let mut y = ClassicClient::eager().of_instance("i");
    y.join(&mut scenario);
    assert_eq!(scenario.listing(), ["classic PreparingRebalance"]);
    scenario.settle_both(&mut [&mut x, &mut y], &mut []);
    assert_eq!((x.owned.len(), y.owned.len()), (2, 2));
}

#[test]
fn a_downgrade_between_a_join_and_its_sync_has_the_member_join_again_whichever_assignor_it_was_told() {
    let (mut scenario, _, a) = mixed_group(ClassicClient::eager(), Client::new("a", &["t"]));
    let mut y = ClassicClient { id: "y".into(), ..ClassicClient::eager() };
    let mut join = y.join_request(&scenario.image);
    join.protocols.insert(0, protocol("sticky", join.protocols[0].metadata.clone()));
    let joined = ask!(scenario, 7, JoinGroup(join));
    y.generation = joined.generation_id;
    scenario.leave(&a);
    let synced = ask!(scenario, 5, SyncGroup(y.sync_request().with_protocol_name(joined.protocol_name)));
    assert_eq!(ErrorCode::from_code(synced.error_code), ErrorCode::RebalanceInProgress);
}

#[test]
fn a_classic_member_that_was_removed_cannot_join_with_its_partitions() {
    let (mut scenario, x, _) = mixed_group(ClassicClient::cooperative(), Client::new("a", &["t"]));
    x.leave(&mut scenario);
    let joined = ask!(scenario, 5, JoinGroup(x.join_request(&scenario.image)));
    assert_eq!(ErrorCode::from_code(joined.error_code), ErrorCode::UnknownMemberId);
}

#[test]
fn where_a_downgrade_is_not_allowed_the_coordinator_goes_on_assigning_to_classic_members() {
    let limits: [fn(&mut GroupConfig); 2] =
        [|config| config.may_downgrade = false, |config| config.classic_max_size = 0];
    for limit in limits {
        let (mut scenario, mut x, a) = mixed_group(ClassicClient::eager(), Client::new("a", &["t"]));
        limit(&mut scenario.groups.config);
        scenario.leave(&a);
        scenario.settle_both(&mut [&mut x], &mut []);
        assert_eq!((x.owned.len(), scenario.listing()), (4, vec!["consumer Stable".into()]));
        scenario.add_partitions("t", 1);
        scenario.settle_both(&mut [&mut x], &mut []);
        assert_eq!(x.owned.len(), 5);
    }
}
