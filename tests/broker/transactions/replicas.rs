//! Transactions on a partition that has followers.

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Outcome;

use super::enrolment::Apart;
use super::reader::{Answer, COMMITTED, fetching};
use super::writer::{EXPLICIT, IMPLICIT, Writer};
use crate::harness::responses::outcomes;
use crate::harness::{FOREVER_MS, eventually, ringmill_only};

#[test]
fn a_transaction_is_not_stable_until_the_followers_have_its_marker() {
    ringmill_only!();
    let Apart { mut cluster, coordinator, other, .. } = Apart::new();
    let topic = cluster.assigned_topic(&[&[coordinator, other]], &[]);
    let (mut client, mut writer) = (cluster.leader(&topic, 0), Writer::new(&cluster[coordinator], IMPLICIT));
    writer.write(&topic, 0, &["a"]);
    cluster.pause(other);

    writer.decide(Outcome::Commit);
    eventually("the leader has the marker", || client.producers(&topic.name, 0).unwrap()[0].coordinator_epoch >= 0);
    assert_eq!((client.latest(&topic), writer.state().as_str()), ((0, 1), "PrepareCommit"));
    let waiting = client.park(&fetching(&topic, COMMITTED, 0).with_max_wait_ms(FOREVER_MS));

    cluster.resume(other);
    assert_eq!(Answer::new(client.receive(waiting)).consume(&mut 0), [(0, "a".into())]);
}

#[test]
fn a_follower_serves_read_committed_and_knows_the_producers() {
    ringmill_only!();
    let Apart { cluster, coordinator, other, .. } = Apart::new();
    let topic = cluster.assigned_topic(&[&[coordinator, other]], &[]);
    let (mut leader, mut follower) = (cluster.leader(&topic, 0), cluster[other].client());
    let mut writer = Writer::new(&cluster[coordinator], EXPLICIT);
    writer.write(&topic, 0, &["aborted"]);
    eventually("the follower has the record", || follower.fetch_as(COMMITTED, &topic, 0).marks() == (0, 1));
    assert_eq!(follower.producers(&topic.name, 0), leader.producers(&topic.name, 0));
    assert_eq!(follower.abort(&topic.name, writer.producer, 0), ErrorCode::NotLeaderOrFollower);
    assert_eq!(outcomes(follower.call(&writer.request_at(&topic, 1))), [Err(ErrorCode::NotLeaderOrFollower)]);

    let waiting = follower.park(&fetching(&topic, COMMITTED, 0).with_max_wait_ms(FOREVER_MS));
    writer.abort();
    let answer = Answer::new(follower.receive(waiting));
    assert_eq!((answer.batches(), answer.aborted()), (vec![0, 1], Some(vec![(writer.producer.id.0, 0)])));
}

#[test]
fn a_new_leader_knows_which_transactions_are_open_and_which_were_aborted() {
    ringmill_only!();
    let Apart { mut cluster, coordinator, other, .. } = Apart::new();
    let topic = cluster.assigned_topic(&[&[other, coordinator]], &[]);
    let (mut old_leader, mut writer) = (cluster.leader(&topic, 0), Writer::new(&cluster[coordinator], IMPLICIT));
    assert_eq!(outcomes(old_leader.call(&writer.request_at(&topic, 0))), [Ok(0)]);
    writer.abort();
    assert_eq!(outcomes(old_leader.call(&writer.request_at(&topic, 0))), [Ok(2)]);

    cluster.kill(&[other]);
    cluster.wait_for_roles(&topic, coordinator, &[coordinator]);
    let mut client = cluster.leader(&topic, 0);
    assert_eq!(client.latest(&topic), (2, 3));
    assert_eq!([0, 1].map(|sequence| writer.send(&writer.request_at(&topic, sequence))), [Ok(2), Ok(3)]);
    writer.commit();
    assert_eq!(client.committed_values(&topic), ["sequence 0", "sequence 1"]);

    cluster.boot(&[other]);
    cluster.wait_until_identical(&topic);
}
