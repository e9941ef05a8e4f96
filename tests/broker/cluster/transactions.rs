//! Transactions over partitions on three nodes, whose coordinator is killed.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::topic::TRANSACTION_STATE;
use ringmill_wire::transaction::Outcome::{self, Abort, Commit};

use super::MIN_ISR_2;
use crate::harness::batches::now_ms;
use crate::harness::responses::outcomes;
use crate::harness::{Cluster, persist, ringmill_only};
use crate::transactions::writer::{EXPLICIT, IMPLICIT, Writer, find_coordinator};

/// Three combined nodes, each of which leads one topic at first. One coordinates every transaction.
struct Shop {
    cluster: Cluster,
    topics: [Topic; 3],
    committed: Vec<String>,
}

impl Shop {
    fn new() -> Self {
        let cluster = Cluster::combined(&[("transaction.state.log.num.partitions", "1")]);
        let topics = [[1, 2, 3], [2, 3, 1], [3, 1, 2]].map(|replicas| cluster.assigned_topic(&[&replicas], MIN_ISR_2));
        find_coordinator(&mut cluster.client(), &text("any").into());
        Self { cluster, topics, committed: Vec::new() }
    }

    /// Once every live node is in the ISR of the transactions' log.
    fn coordinator(&self) -> i32 {
        self.cluster.wait_until_in_sync(TRANSACTION_STATE)[0].leader
    }

    /// A new producer with a record in each topic, which it will end with `outcome`.
    fn begin(&mut self, version: i16, outcome: Outcome) -> Writer {
        let mut writer = Writer::new(&self.cluster[self.coordinator()], version);
        let value = format!("{outcome:?} by {}", writer.id.as_str());
        for topic in &self.topics {
            writer.add(topic, &[0]);
            let request = writer.request(topic, [(0, writer.batch(0, now_ms(), &[&value]))]);
            persist("the write succeeds", || outcomes(self.cluster.leader(topic, 0).call_at(version, &request))[0]);
        }
        self.committed.extend(Some(value).filter(|_| outcome == Commit));
        writer
    }

    /// Waits until no transaction is open.
    #[track_caller]
    fn assert_settled(&self) {
        for topic in &self.topics {
            let mut leader = self.cluster.leader(topic, 0);
            persist("no transaction is open", || match leader.latest(topic) {
                (stable, end) if stable == end => Ok(()),
                latest => Err(latest),
            });
            assert_eq!(leader.committed_values(topic), self.committed);
        }
    }

    fn restart(&mut self, nodes: &[i32]) {
        self.cluster.boot(nodes);
        self.topics.iter().for_each(|topic| self.cluster.wait_until_identical(topic));
    }
}

#[test]
fn a_transaction_over_three_nodes_is_seen_whole_or_not_at_all() {
    ringmill_only!();
    let mut shop = Shop::new();
    for (version, outcome) in [(EXPLICIT, Commit), (EXPLICIT, Abort), (IMPLICIT, Abort), (IMPLICIT, Commit)] {
        let before = shop.committed.clone();
        let mut writer = shop.begin(version, outcome);
        assert!(shop.topics.iter().all(|topic| shop.cluster.leader(topic, 0).committed_values(topic) == before));

        writer.decide(outcome);
        shop.assert_settled();
    }
}

#[test]
fn transactions_that_are_open_or_just_decided_outlive_their_coordinator() {
    ringmill_only!();
    let mut shop = Shop::new();
    for (version, outcome) in [(EXPLICIT, Commit), (IMPLICIT, Abort), (IMPLICIT, Commit)] {
        let (mut open, mut decided) = (shop.begin(version, outcome), shop.begin(version, Commit));
        let coordinator = shop.coordinator();
        decided.decide(Commit);
        shop.cluster.kill(&[coordinator]);

        open.reconnect(&shop.cluster[shop.coordinator()]);
        assert_eq!(open.state(), "Ongoing");
        open.decide(outcome);
        shop.assert_settled();
        shop.restart(&[coordinator]);
    }
}

#[test]
fn transactions_outlive_the_kill_of_all_three_nodes() {
    ringmill_only!();
    let mut shop = Shop::new();
    let (mut open, mut decided) = (shop.begin(EXPLICIT, Commit), shop.begin(IMPLICIT, Commit));
    let abandoned = shop.begin(IMPLICIT, Abort);
    decided.decide(Commit);
    shop.cluster.kill(&[1, 2, 3]);
    shop.restart(&[1, 2, 3]);

    let coordinator = &shop.cluster[shop.coordinator()];
    open.reconnect(coordinator);
    open.commit();
    abandoned.successor(coordinator);
    shop.assert_settled();
}
