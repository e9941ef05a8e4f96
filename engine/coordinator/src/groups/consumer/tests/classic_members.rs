//! Members of the classic protocol in a consumer group.

use bytes::Bytes;
use ringmill_wire::ErrorCode::{
    FencedInstanceId, GroupMaxSizeReached, IllegalGeneration, InconsistentGroupProtocol, MemberIdRequired,
    RebalanceInProgress, UnknownMemberId, UnknownServerError,
};
use ringmill_wire::messages::{JoinGroupRequest, SyncGroupRequest};

use super::classic_client::*;
use super::*;

fn eager_and_a() -> (Scenario, ClassicClient, Client) {
    mixed_group(ClassicClient::eager(), Client::new("a", &["t"]))
}

impl Scenario {
    /// The error that a JoinGroup gets, which must have written nothing.
    fn join_refusal(&mut self, request: JoinGroupRequest) -> ErrorCode {
        let written = self.log.len();
        let response = ask!(self, 3, JoinGroup(request));
        assert_eq!((self.log.len(), response.member_id.as_str()), (written, ""));
        ErrorCode::from_code(response.error_code)
    }

    fn sync_error(&mut self, request: SyncGroupRequest) -> ErrorCode {
        ErrorCode::from_code(ask!(self, 5, SyncGroup(request)).error_code)
    }
}

#[test]
fn a_classic_member_joins_at_once_with_no_leader_and_is_called_back_when_its_partitions_are_free() {
    let (mut scenario, mut a, mut old) = (Scenario::for_migration(), Client::new("a", &["t"]), ClassicClient::eager());
    scenario.beat(&mut a);
    let given = ask!(scenario, 4, JoinGroup(old.join_request(&scenario.image)));
    assert_eq!((given.error_code, scenario.members()), (MemberIdRequired.code(), vec!["a"]));
    old.id = given.member_id.to_string();
    let joined = ask!(scenario, 7, JoinGroup(old.join_request(&scenario.image)));
    assert_eq!((joined.error_code, joined.generation_id, &*joined.leader, joined.members.len()), (0, 3, "", 0));
    assert_eq!((joined.protocol_type.as_deref(), joined.protocol_name.as_deref()), (Some("consumer"), Some("range")));

    old.generation = 3;
    assert_eq!(ask!(scenario, 5, SyncGroup(old.sync_request())).assignment, &b"\0\0\0\0\0\0\xff\xff\xff\xff"[..]);
    scenario.beat(&mut a);
    assert_eq!(old.heartbeat(&mut scenario), ErrorCode::None);
    a.revoke();
    scenario.beat(&mut a);
    assert_eq!(old.heartbeat(&mut scenario), RebalanceInProgress);
    old.join(&mut scenario);
    let two_of_t = b"\0\0\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\x02\0\0\0\x03\xff\xff\xff\xff";
    assert_eq!(ask!(scenario, 5, SyncGroup(old.sync_request())).assignment, &two_of_t[..]);
    assert_eq!((old.generation, old.heartbeat(&mut scenario)), (3, ErrorCode::None));
}

#[test]
fn a_cooperative_member_keeps_its_epoch_and_its_partition_until_it_joins_without_it() {
    let (mut scenario, mut old, mut a) = mixed_group(ClassicClient::cooperative(), Client::new("a", &["t"]));
    let [mut b, mut c] = ["b", "c"].map(|id| Client::new(id, &["t"]));
    let mut others_own = |scenario: &mut Scenario| {
        for _ in 0..3 {
            for client in [&mut a, &mut b, &mut c] {
                scenario.beat(client);
                client.revoke();
            }
        }
        a.owned.len() + b.owned.len() + c.owned.len()
    };
    assert_eq!((others_own(&mut scenario), old.heartbeat(&mut scenario)), (2, RebalanceInProgress));
    old.join(&mut scenario);
    old.sync(&mut scenario);
    assert_eq!((old.generation, old.owned.len(), others_own(&mut scenario)), (3, 1, 2));
    assert_eq!(old.heartbeat(&mut scenario), RebalanceInProgress);
    old.join(&mut scenario);
    assert_eq!((old.generation, others_own(&mut scenario)), (5, 3));
}

#[test]
fn a_join_is_refused_for_its_protocols_its_subscription_or_its_size() {
    let (mut scenario, _, _) = eager_and_a();
    let request = ClassicClient::eager().join_request(&scenario.image);
    let offering = |name, metadata| request.clone().with_protocols(vec![protocol(name, metadata)]);
    let metadata = request.protocols[0].metadata.clone();
    assert_eq!(scenario.join_refusal(request.clone().with_protocol_type(text("connect"))), InconsistentGroupProtocol);
    assert_eq!(scenario.join_refusal(request.clone().with_protocols(Vec::new())), InconsistentGroupProtocol);
    assert_eq!(scenario.join_refusal(offering("sticky", metadata.clone())), InconsistentGroupProtocol);
    for length in 0..metadata.len() {
        assert_eq!(scenario.join_refusal(offering("range", metadata.slice(..length))), UnknownServerError);
    }
    let huge = Bytes::from([&metadata[..], &[0; 10_000]].concat());
    assert_eq!(scenario.join_refusal(offering("range", huge)), UnknownServerError);
    scenario.groups.config.consumer_max_size = 2;
    assert_eq!(scenario.join_refusal(request), GroupMaxSizeReached);
}

#[test]
fn a_classic_request_must_be_from_a_classic_member_in_its_generation() {
    let (mut scenario, old, a) = mixed_group(ClassicClient::eager().of_instance("i"), Client::new("a", &["t"]));
    let impostors = [
        (ClassicClient { generation: 2, ..old.clone() }, IllegalGeneration),
        (ClassicClient { id: "other".into(), ..old.clone() }, FencedInstanceId),
        (old.clone().of_instance("j"), UnknownMemberId),
        (ClassicClient { id: a.id, instance: None, ..old.clone() }, UnknownMemberId),
    ];
    for (client, error) in impostors {
        assert_eq!((client.heartbeat(&mut scenario), scenario.sync_error(client.sync_request())), (error, error));
    }
    let other = Some(text("other"));
    assert_eq!(scenario.sync_error(old.sync_request().with_protocol_name(other.clone())), InconsistentGroupProtocol);
    assert_eq!(scenario.sync_error(old.sync_request().with_protocol_type(other)), InconsistentGroupProtocol);
    assert_eq!(scenario.sync_error(old.sync_request()), ErrorCode::None);
    scenario.beat(&mut Client::new("b", &["t"]));
    assert_eq!(scenario.sync_error(old.sync_request()), RebalanceInProgress);
}

#[test]
fn a_classic_member_commits_at_any_version_and_hears_of_generations() {
    let (mut scenario, old, _) = eager_and_a();
    assert_eq!(scenario.commit(2, &old.id, old.generation, 3), ErrorCode::None);
    assert_eq!(scenario.commit(9, &old.id, old.generation + 1, 3), IllegalGeneration);
    assert_eq!(scenario.commit(9, &old.id, old.generation - 1, 3), IllegalGeneration);
    assert_eq!(scenario.fetch(Some(&old.id), old.generation + 1).0, IllegalGeneration);
    assert_eq!(scenario.fetch(Some(&old.id), old.generation), (ErrorCode::None, vec![7]));
}

#[test]
fn a_classic_member_has_its_own_session_also_after_a_load() {
    let (mut scenario, old, _) = mixed_group(ClassicClient::cooperative(), Client::new("a", &["t"]));
    scenario.advance(SESSION_SECONDS - 1);
    scenario.reload();
    scenario.advance(SESSION_SECONDS - 1);
    let members = ask!(scenario, 1, ConsumerGroupDescribe(text(GROUP))).members;
    let described = members.iter().find(|member| *member.member_id == *old.id).expect("it is a member");
    assert_eq!((described.member_type, described.rack_id.as_deref()), (0, Some("rack")));
    scenario.advance(1);
    assert_eq!(scenario.members(), ["a"]);
}

#[test]
fn heartbeats_do_not_save_a_member_that_never_joins_again_or_never_syncs() {
    for has_joined in [false, true] {
        let (mut scenario, mut old, mut a) = eager_and_a();
        scenario.add_partitions("t", 2);
        assert_eq!(old.heartbeat(&mut scenario), RebalanceInProgress);
        if has_joined {
            scenario.advance(5);
            old.join(&mut scenario);
        }
        for _ in 0..REBALANCE_TIMEOUT_MS / 5000 {
            assert_ne!(old.heartbeat(&mut scenario), UnknownMemberId);
            scenario.beat(&mut a);
            scenario.advance(5);
        }
        assert_eq!(scenario.members(), ["a"]);
    }
}

#[test]
fn a_static_member_changes_protocol_either_way_and_keeps_its_partitions_with_no_rebalance() {
    let (mut scenario, old, a) = mixed_group(ClassicClient::eager().of_instance("i"), Client::new("a", &["t"]));
    let mut new = Client::new("new", &["t"]).of_instance("i");
    scenario.beat(&mut new);
    assert_eq!((new.epoch, &new.owned, old.heartbeat(&mut scenario)), (a.epoch, &old.owned, FencedInstanceId));

    let mut again = ClassicClient::eager().of_instance("i");
    again.join(&mut scenario);
    again.sync(&mut scenario);
    assert_eq!((again.generation, &again.owned), (a.epoch, &old.owned));
    assert_eq!(
        (scenario.refusal(new.request()), scenario.listing()),
        (FencedInstanceId, vec!["consumer Stable".into()])
    );
}
